"""The edits that turn one piece of HTML into the next.

An edit counts from the end of the document, so it applies equally to a long document in the browser and to
the short ending of it that the server keeps.
"""

import re
from collections.abc import Iterator, Sequence
from html import escape, unescape
from itertools import takewhile
from operator import eq
from typing import NamedTuple, TypeAlias

_TAG = re.compile(r'(<(?:[^>"]|"[^"]*")*>)')
_VOID = ("<br", "<hr", "<img")

#: As `Edit.remove`: empty the element.
EVERYTHING = -1


class Element(NamedTuple):
    start_tag: str
    children: list["Node"]

    @property
    def name(self) -> str:
        return self.start_tag[1:-1].partition(" ")[0]


Node: TypeAlias = Element | str


class Edit(NamedTuple):
    #: Go to the last child this many times.
    depth: int
    #: Take this much off its end. An element counts as one, and so does a UTF-16 unit of text.
    remove: int
    #: Then append this.
    html: str


def parse(html: str) -> list[Node]:
    """Read the sanitiser's output, which is always well formed."""
    stack: list[list[Node]] = [[]]
    for piece in _TAG.split(html):
        if piece.startswith("</"):
            stack.pop()
        elif piece.startswith("<"):
            element = Element(piece, [])
            stack[-1].append(element)
            if not piece.startswith(_VOID):
                stack.append(element.children)
        elif piece:
            stack[-1].append(unescape(piece))
    return stack[0]


def serialise(nodes: list[Node]) -> str:
    return "".join(escape(node, quote=False) if isinstance(node, str) else _markup(node) for node in nodes)


def _markup(element: Element) -> str:
    if element.start_tag.startswith(_VOID):
        return element.start_tag
    return f"{element.start_tag}{serialise(element.children)}</{element.name}>"


def right_edge(nodes: list[Node]) -> list[Element]:
    """Return the last node, its last child and so on, as far as they are elements."""
    edge = []
    while nodes and isinstance(last := nodes[-1], Element):
        edge.append(last)
        nodes = last.children
    return edge


def _common_length(old: Sequence[Node], new: Sequence[Node]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def diff(old: list[Node], new: list[Node], depth: int = 0) -> Iterator[Edit]:
    same = _common_length(old, new)
    old, new = old[same:], new[same:]
    match old, new:
        case [Element() as before, *removed], [Element() as after, *added] if (
            before.start_tag == after.start_tag
        ):
            yield from diff(removed, [], depth)
            yield from diff(before.children, after.children, depth + 1)
            yield from diff([], added, depth)
            return
        case [str() as old_text, *_], [str() as new_text, *_]:
            kept = len(old_text) if new_text.startswith(old_text) else _common_length(old_text, new_text)
            old[0], new[0] = old_text[kept:], new_text[kept:]
    if old or new:
        size = sum(len(node.encode("utf-16-le")) // 2 if isinstance(node, str) else 1 for node in old)
        yield Edit(depth, size, serialise(new))
