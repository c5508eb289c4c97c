"""Markdown that arrives piece by piece, at a cost per piece that does not grow with the text."""

import re
from collections.abc import Sequence
from html import escape

from django.utils.translation import gettext

from .html import Document
from .tree import EVERYTHING, Edit, Element, Node, diff, parse, right_edge
from .unfinished import decided
from .window import shorten

# Shortening the window takes a parse of its own, so it has to save at least this much.
WORTH_SHORTENING = 120
# A window that stays longer than this is parsed only each time it has grown by an eighth.
LONG_WINDOW = 2_000

_PROSE_SYNTAX = re.compile(r"[\n*_~`\[\]<>&\\|]|:/|^/")
_CODE_SYNTAX = re.compile(r"[`~]")
_INDENTED_CODE_SYNTAX = re.compile(r"[`~\n]")


class MarkdownStream:
    """Turns each new piece of text into edits to the HTML so far.

    Only a window on the end of the text is parsed, and plain words are appended with no parse at all.
    After `close()` the edits add up to `render_markdown()` of the whole text.
    """

    def __init__(self, image_prefixes: Sequence[str] = ()) -> None:
        self._copy_label = gettext("Copy")
        self._image_prefixes = tuple(image_prefixes)
        self._pieces: list[str] = []

        self._window = ""
        self._earlier_code = ""
        self._tree: list[Node] = []
        #: The way to the elements of which the browser holds more than `_tree` does.
        self._partial: list[tuple[int, str]] = []
        self._may_shorten = True

        #: Text that was appended to the last element since the window was parsed, and text not yet shown.
        self._appended: list[str] = []
        self._waiting = ""
        #: What the next piece must be free of to be appended like that, and where it would go.
        self._syntax: re.Pattern[str] | None = None
        self._depth = 0

    def start(self, text: str) -> str:
        """Take the text so far and return its HTML, which later edits apply to."""
        return "".join(edit.html for edit in self.feed(text))

    def feed(self, text: str) -> list[Edit]:
        text = text.replace("\r", "")
        self._pieces.append(text)
        text = self._waiting + text
        if self._syntax and not self._syntax.search(text):
            shown = text.rstrip(" \t\n")
            self._waiting = text[len(shown) :]
            self._appended.append(shown)
            return [Edit(self._depth, 0, escape(shown, quote=False))] if shown else []

        self._waiting = text
        self._take_appended()
        if len(self._window) > LONG_WINDOW and len(text) < len(self._window) // 8:
            return []
        source = self._window + text
        shown = decided(source)
        if len(shown) <= len(self._window):
            return []
        self._waiting = source[len(shown) :]
        document, edits = self._draw(shown, unfinished=True)
        self._plan_appending(document)
        if self._may_shorten:
            self._shorten(document)
        return edits

    def close(self, text: str = "") -> list[Edit]:
        text = text.replace("\r", "")
        self._pieces.append(text)
        self._take_appended()
        source, self._waiting = self._window + self._waiting + text, ""
        return self._draw(source, unfinished=False)[1]

    def _parse(self, source: str, earlier_code: str, unfinished: bool) -> Document:
        return Document(source, self._copy_label, self._image_prefixes, unfinished, earlier_code)

    def _draw(self, source: str, unfinished: bool) -> tuple[Document, list[Edit]]:
        document = self._parse(source, self._earlier_code, unfinished)
        tree = parse(document.html)
        if _leads_through(tree, self._partial):
            edits = list(diff(self._tree, tree))
        else:
            # A late line changed the kind of a block, as when a long line turns out to head a table.
            source = "".join(self._pieces).removesuffix(self._waiting)
            self._partial, self._earlier_code, self._may_shorten = [], "", False
            document = self._parse(source, "", unfinished)
            tree = parse(document.html)
            edits = [Edit(0, EVERYTHING, document.html)]
        self._window, self._tree = source, tree
        return document, edits

    def _take_appended(self) -> None:
        if text := "".join(self._appended):
            self._window += text
            children = right_edge(self._tree)[-1].children
            children[-1] = f"{children[-1]}{text}"
        self._appended.clear()

    def _plan_appending(self, document: Document) -> None:
        edge = right_edge(self._tree)
        self._syntax, self._depth = None, len(edge)
        if not (edge and edge[-1].children and str(edge[-1].children[-1]).endswith(self._window[-1])):
            return
        if document.last and document.last.map and document.is_open_fence(document.last):
            first_line = self._window.split("\n")[document.last.map[0]]
            self._syntax = _CODE_SYNTAX if first_line[0] in "`~" else _INDENTED_CODE_SYNTAX
        elif document.mended and not document.mended.shortened and not edge[-1].start_tag.startswith("<a "):
            self._syntax = _PROSE_SYNTAX

    def _shorten(self, document: Document) -> None:
        if len(self._window) < WORTH_SHORTENING and not self._earlier_code:
            return
        window = shorten(document)
        if window is None or (
            len(self._window) - len(window.source) < WORTH_SHORTENING
            and bool(window.earlier_code) >= bool(self._earlier_code)
        ):
            return
        tree = parse(self._parse(window.source, window.earlier_code, unfinished=True).html)
        edge = right_edge(tree)[: window.depth]
        if _names(edge) != _names(right_edge(self._tree)[: window.depth]):
            return
        self._window, self._earlier_code, self._tree = window.source, window.earlier_code, tree
        siblings = [tree, *(element.children for element in edge)]
        self._partial = [
            (len(nodes) - 1, element.start_tag) for nodes, element in zip(siblings, edge, strict=False)
        ]


def _names(elements: list[Element]) -> list[str]:
    return [element.name for element in elements]


def _leads_through(nodes: list[Node], path: list[tuple[int, str]]) -> bool:
    for index, start_tag in path:
        node = nodes[index] if index < len(nodes) else None
        if not isinstance(node, Element) or node.start_tag != start_tag:
            return False
        nodes = node.children
    return True
