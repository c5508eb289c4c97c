"""Bounds on Markdown that would cost far more to draw than to write."""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_core import StateCore

MAX_MISSING_CELLS = 8
MAX_EMPHASIS_DEPTH = 20


def limits(parser: MarkdownIt) -> None:
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
    parser.core.ruler.push("limit_emphasis", _limit_emphasis)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A row that lacks many cells ends the table. Padding it would make megabytes of a kilobyte."""

    def bars(line: int) -> int:
        return state.src.count("|", state.bMarks[line], state.eMarks[line])

    if not table(state, start, end, True):
        return False
    if not silent and (least := bars(start + 1) - MAX_MISSING_CELLS) > 0:
        end = next((line for line in range(start + 2, end) if bars(line) < least), end)
    return table(state, start, end, silent)


def _limit_emphasis(state: StateCore) -> None:
    """The parser limits the nesting of everything else."""
    for block in state.tokens:
        depth = 0
        for token in block.children or ():
            if token.tag in ("em", "strong", "s"):
                depth += token.nesting
                token.hidden = depth + (token.nesting < 0) > MAX_EMPHASIS_DEPTH
