import random

import pytest

from chat_stream.rendering.markdown import MarkdownStream, render_markdown, stream, tree
from tests.rendering.answers import SHAPES, answer
from tests.rendering.browser import apply_edits

PIECES = [
    *("\n", "\n", "\n\n", "\r\n", "- ", "1. ", "> ", "  ", "   ", "    ", "\t", "# ", "---", " ", "\\"),
    *("```", "```py\n", "~~~", "\n```\n", "| a | b |\n", "|---|---|\n", "a | b", "-|-", "**", "*", "_", "~~"),
    *("`", "[", "![", "](http://x.y)", "]", "(", ")", "<b>", "&amp;", "https://a.b/c"),
    *("word ", "two words", "中文字", "，", "😀"),
]


def drawn(pieces, close=True):
    markdown, nodes = MarkdownStream(), []
    for piece in pieces:
        apply_edits(nodes, markdown.feed(piece))
    if close:
        apply_edits(nodes, markdown.close())
    return nodes


def assert_adds_up(pieces):
    assert drawn(pieces) == tree.parse(render_markdown("".join(pieces))), pieces


@pytest.mark.parametrize("shape", SHAPES)
def test_the_edits_add_up_to_the_stored_html(shape):
    tokens, rng = answer(shape, 900), random.Random(1)
    assert_adds_up(tokens)
    cuts = sorted(rng.sample(range(len(text := "".join(tokens))), 60))
    assert_adds_up([text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])


def test_they_add_up_for_any_jumble_of_syntax(monkeypatch):
    monkeypatch.setattr(stream, "WORTH_SHORTENING", 1)
    for seed in range(600):
        rng = random.Random(seed)
        pieces = rng.choices(PIECES, k=rng.randint(3, 30))
        assert_adds_up(list("".join(pieces)) if seed % 2 else pieces)


def test_a_long_line_may_still_turn_out_to_head_a_table():
    assert_adds_up(["Before.\n\n", *["a long ", "`cell` "] * 40, "| b\n", "-|-\n", "1|2\n"])


@pytest.mark.parametrize(
    ("so_far", "shown"),
    [
        ("It is **very go", "<p>It is <strong>very go</strong></p>"),
        ("It is **", "<p>It is</p>"),
        ("Run `make de", "<p>Run <code>make de</code></p>"),
        ("See [the help](https://exam", "<p>See</p>"),
        ("See https://exam", "<p>See</p>"),
        ("2*3 is a_b", "<p>2*3 is a_b</p>"),
        ("Steps\n-", "<p>Steps</p>"),
        ("Rows\n| a | b |\n|--", "<p>Rows</p>"),
    ],
)
def test_half_written_syntax_is_not_shown(so_far, shown):
    assert tree.serialise(drawn(so_far, close=False)).replace(' dir="auto"', "") == shown


def test_code_is_highlighted_when_its_fence_closes():
    assert "cs-keyword" not in tree.serialise(drawn("```python\nif a:\n", close=False))
    assert "cs-keyword" in tree.serialise(drawn("```python\nif a:\n```\n", close=False))


def test_finished_blocks_are_sent_once():
    markdown = MarkdownStream()
    edits = [edit for piece in ["Unique words.\n\n", *answer("mixed", 600)] for edit in markdown.feed(piece)]
    assert sum("Unique" in edit.html for edit in edits) == 1


def work(pieces, monkeypatch):
    """Characters parsed and sent, for each character of text."""
    counts, document = [], stream.Document
    with monkeypatch.context() as patch:
        patch.setattr(
            stream, "Document", lambda text, *rest: counts.append(len(text)) or document(text, *rest)
        )
        markdown = MarkdownStream()
        sent = sum(len(edit.html) for piece in pieces for edit in markdown.feed(piece))
    return sum(counts) / len("".join(pieces)), sent / len("".join(pieces))


@pytest.mark.parametrize("shape", SHAPES)
def test_work_does_not_grow_with_the_answer(shape, monkeypatch):
    short, long = work(answer(shape, 1000), monkeypatch), work(answer(shape, 4000), monkeypatch)
    assert long[0] <= 1.5 * short[0] + 1
    assert long[1] <= 1.5 * short[1]


@pytest.mark.parametrize(("opening", "piece"), [("**", "a `b` "), ("# ", "*a* "), ("", "[a "), ("", "|\n")])
def test_nor_when_no_block_ever_finishes(opening, piece, monkeypatch):
    monkeypatch.setattr(stream, "LONG_WINDOW", 200)
    short, long = (work([opening, *[piece] * count], monkeypatch)[0] for count in (300, 1200))
    assert long <= 1.5 * short
    assert_adds_up([opening, *[piece] * 300])
