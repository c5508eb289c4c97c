"""Markdown from a model, as safe HTML: whole, or as edits while it is being written."""

from .html import render_markdown
from .stream import MarkdownStream
from .tree import Edit

__all__ = ["Edit", "MarkdownStream", "render_markdown"]
