"""The manual, parsed."""

import re
from dataclasses import dataclass, field
from functools import cache

import pytest
from markdown_it import MarkdownIt

from chat_stream import ChatError
from tests.support.servers import ROOT

DOCS = ROOT / "docs"


@dataclass
class Section:
    examples: list = field(default_factory=list)
    """Its Python blocks."""
    tables: list = field(default_factory=list)
    """Each is a list of rows of Markdown, the header first."""
    links: list = field(default_factory=list)


@cache
def sections(page):
    """A page's sections by heading."""
    tokens = MarkdownIt("commonmark").enable("table").parse((DOCS / page).read_text())
    found, section = {}, Section()
    for before, token in zip([tokens[0], *tokens], tokens, strict=False):
        if token.type == "inline" and before.type == "heading_open":
            section = found.setdefault(token.content, Section())
        elif token.type == "inline" and before.type in ("th_open", "td_open"):
            section.tables[-1][-1].append(token.content)
        elif token.type == "table_open":
            section.tables.append([])
        elif token.type == "tr_open":
            section.tables[-1].append([])
        elif token.type == "fence" and token.info == "python":
            # Padded, so that a traceback gives the page's line numbers.
            section.examples.append("\n" * (token.map[0] + 1) + token.content)
        for child in token.children or ():
            if target := child.attrGet("href") or child.attrGet("src"):
                section.links.append(target)
    return found


def rows(page, heading, table=0):
    return sections(page)[heading].tables[table][1:]


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def names(page, heading, table=0):
    """The code in a table's first column, without any brackets after it."""
    return {code.partition("(")[0] for row in rows(page, heading, table) for code in code_in(row[0])}


tested = set()


def example(page, heading):
    """Marks a test as the one for a section's example."""

    def mark(test):
        test.example = (page, heading)
        tested.add(test.example)
        return test

    return mark


def untested(*names):
    pages = [f"{name}.md" for name in names]
    return {
        (page, heading) for page in pages for heading, each in sections(page).items() if each.examples
    } - tested


def refusal(action, *args, **kwargs):
    with pytest.raises(ChatError) as raised:
        action(*args, **kwargs)
    return raised.value.code
