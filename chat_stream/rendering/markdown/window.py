"""Shorten Markdown to the little that decides how more text will be read.

Finished blocks go. What stays is the marker of each open list item, the head of an open table or code
fence, and the last line or the last few words.
"""

import re
from typing import NamedTuple

from markdown_it.token import Token

from .html import Document
from .unfinished import MAX_HIDDEN_CHARS, mend

_MARKERS = re.compile(r"(?:[ \t]*(?:>|(?:[-+*]|\d{1,9}[.)])(?=[ \t])))*[ \t]*")
# The last word, or the last two characters of a script that is written without spaces.
_LAST_WORD = re.compile(r"(?:(?<=\S) \S+|[^\W\x00-\u0dff]{2}[^\s\w]*)\Z")
_CONTAINERS = {"blockquote_open", "bullet_list_open", "ordered_list_open", "list_item_open"}
# An empty heading stands in for finished content, since no later line can join it.
_FILLER = "#"


class Window(NamedTuple):
    source: str
    #: How many elements down the right edge have lost content, and so must not be replaced.
    depth: int
    #: The lines left out of a code fence that is still open.
    earlier_code: str = ""


def shorten(document: Document) -> Window | None:
    containers = _open_blocks(document.tokens)
    if not containers or (block := containers.pop()).map is None:
        return None
    lines = document.source.split("\n")
    first, end = block.map
    items = {token.map[0] for token in containers if token.map and token.type == "list_item_open"}
    context = [_markers(lines[line]) + _FILLER for line in sorted(items) if line < first]
    kept, depth, earlier_code = lines[first:end], len(containers), ""

    if document.is_open_fence(block):
        # The code left out so far belongs to the window's first fence.
        if sum(token.type == "fence" for token in document.tokens) == 1:
            earlier_code = document.earlier_code
        if len(kept) > 2 and "|" not in block.info:  # With a bar, the two lines could read as a table.
            code = block.content.removesuffix("\n")
            earlier_code += code[: code.rfind("\n") + 1]
            kept = [kept[0], kept[-1]]
    elif block.type == "fence":
        kept = [_markers(kept[0]) + _FILLER]
    elif block.type == "table_open" and len(kept) > 3:
        kept, depth = [*kept[:2], kept[-1]], depth + 3
    elif block.type == "paragraph_open" and (ending := _last_words(document, kept[-1])):
        kept, depth = [f"{_markers(kept[0])}x{ending}"], depth + 1
    return Window("\n".join([*context, *kept, *lines[end:]]), depth, earlier_code)


def _open_blocks(tokens: list[Token]) -> list[Token]:
    """Return the last block, after the lists and quotes that hold it."""
    blocks: list[Token] = []
    for token in tokens:
        if token.nesting >= 0 and (token.level == 0 or _holds(blocks, token.level)):
            blocks[token.level :] = [token]
    return blocks if blocks and blocks[-1].type not in _CONTAINERS else []


def _holds(blocks: list[Token], level: int) -> bool:
    return level <= len(blocks) and blocks[level - 1].type in _CONTAINERS


def _markers(line: str) -> str:
    match = _MARKERS.match(line)
    return match[0] if match else ""


def _last_words(document: Document, last_line: str) -> str:
    """Return an ending of the last paragraph that can be read without the text before it."""
    if not (document.last and document.mended and document.mended.settled):
        return ""
    if "|" in last_line and len(last_line) < MAX_HIDDEN_CHARS:
        return ""  # The next line may make this one the head of a table.
    text = document.last.content
    match = _LAST_WORD.search(text, max(len(text) - 80, 0))
    if match and last_line.endswith(match[0]) and mend(text[: match.start()] + "x").settled:
        return match[0] if mend("x" + match[0]).settled else ""
    return ""
