"""What to show of Markdown that is still being written, so that its syntax never flashes by."""

import re
from typing import NamedTuple

# Anything unfinished for longer than this is taken to be ordinary text.
MAX_HIDDEN_CHARS = 600

# A line that may yet become a marker, a rule, a fence or a table row.
_UNDECIDED_LINE = re.compile(r"[\s>*+\-#\d.)_|:]*(?:(?:```|~~~).*)?|[\s>]*\|.*")
_SYNTAX = re.compile(
    r"\\.|`+|\*+|_+|~~|!?\[|\]"
    # An ending that may be part of a bare URL, an autolink or a table's head.
    rf"|(?:https?://[!-~]{{0,{MAX_HIDDEN_CHARS}}}|<[a-z]+:[^\s>]{{0,{MAX_HIDDEN_CHARS}}}|^\|.*)\Z",
    re.MULTILINE,
)
_DESTINATION = re.compile(r"\((?:[^()]|\([^()]*\))*\)")


class Mended(NamedTuple):
    text: str
    #: Nothing that follows can change how the text is read.
    settled: bool
    #: The end of the text is left out.
    shortened: bool = False


def decided(source: str) -> str:
    """Return `source` without an ending whose meaning depends on what comes next."""
    source = source.rstrip(" \t*_~`\\")
    start = source.rfind("\n") + 1
    if len(source) - start < MAX_HIDDEN_CHARS and _UNDECIDED_LINE.fullmatch(source, start):
        return source[:start].rstrip(" \t\n")
    return source


def mend(text: str, may_shorten: bool = True) -> Mended:
    """Close the open emphasis and code of a paragraph, and leave out a half-written link."""
    emphasis: list[str] = []
    brackets: list[int] = []
    settled = True
    hide_from = None
    position = 0
    while hide_from is None and (match := _SYNTAX.search(text, position)):
        mark, (start, position) = match[0], match.span()
        if mark[0] == "`":
            if not (closer := re.compile(f"(?<!`){mark}(?!`)").search(text, position)):
                return Mended(text + mark + "".join(reversed(emphasis)), settled=False)
            position = closer.end()
        elif mark[0] in "*_~":
            settled &= _pair(emphasis, mark, text[start - 1 : start], text[position : position + 1])
        elif mark[-1] == "[" and mark[0] in "![":
            brackets.append(start)
        elif mark == "]":
            if destination := _DESTINATION.match(text, position):
                position = destination.end()
            elif brackets and text[position : position + 1] in ("", "("):
                break
            del brackets[-1:]
        elif mark[0] != "\\":
            hide_from = start
    if brackets:
        hide_from = brackets[0]
    if may_shorten and hide_from is not None and len(text) - hide_from < MAX_HIDDEN_CHARS:
        shown = mend(text[:hide_from].rstrip(" \n*_~"), may_shorten=False)
        return Mended(shown.text, settled=False, shortened=True)
    return Mended(text + "".join(reversed(emphasis)), settled and not emphasis and hide_from is None)


def _pair(emphasis: list[str], mark: str, before: str, after: str) -> bool:
    """Open or close emphasis with a run of marks. Return False if its role is unclear."""
    if mark[0] == "_" and before.isalnum() and after.isalnum():
        return True
    while before.strip() and emphasis and mark and emphasis[-1][0] == mark[0]:
        opener = emphasis.pop()
        if unclosed := opener[len(mark) :]:
            emphasis.append(unclosed)
        mark = mark[len(opener) :]
    if mark and after.strip():
        if before.isascii() and before.isalnum():
            return False  # More likely 2*3 than the start of emphasis.
        emphasis.append(mark)
    return True
