"""Seeded Markdown of the kinds that models write, for tests and benchmarks."""

import random
import re

TEXT = "the order was shipped on time and your refund will reach an account within three working days"
WORDS = TEXT.split()


def sentence(rng):
    words = rng.choices(WORDS, k=rng.randint(6, 16))
    if rng.random() < 0.4:
        at = rng.randrange(len(words))
        style = rng.choice(["**{} now**", "*{}*", "`{}_id`", "[{}](https://example.com/help)"])
        words[at] = style.format(words[at])
    return " ".join(words).capitalize() + "."


def paragraph(rng, size):
    return " ".join(sentence(rng) for _ in range(size))


def chinese(rng, size):
    return "".join(
        rng.choice(["您的订单已经发货，", "**退款（已完成）**请查收。", "三天内到账。"]) for _ in range(size)
    )


def bullets(rng, size):
    return "\n".join(f"- {sentence(rng)}" for _ in range(size))


def nested_list(rng, size):
    return "1. Steps\n" + "\n".join(f"   - {sentence(rng)}" for _ in range(size))


def quote(rng, size):
    return "\n>\n".join(f"> {sentence(rng)}" for _ in range(size))


def table(rng, size):
    rows = (
        f"| {row} | {' '.join(rng.choices(WORDS, k=4))} | ${rng.randint(1, 99)}.00 |" for row in range(size)
    )
    return "| Order | Note | Total |\n|---|:-:|--:|\n" + "\n".join(rows)


def code(rng, size):
    lines = (
        f'    {rng.choice(WORDS)}_total = add("{rng.choice(WORDS)}", {row})  # a < b' for row in range(size)
    )
    return "```python\ndef total():\n" + "\n".join(lines) + "\n```"


def nested_code(rng, size):
    return "1. Run this:\n\n" + "\n".join(f"   {line}" for line in code(rng, size).split("\n"))


def mixed(rng, size):
    blocks = []
    for section in range(size // 16 + 1):
        blocks += [f"## Part {section}", paragraph(rng, 4), bullets(rng, 4), paragraph(rng, 3)]
        blocks.append(code(rng, 5) if section % 2 else table(rng, 4))
    return "\n\n".join(blocks)


SHAPES = {
    shape.__name__: shape
    for shape in (mixed, paragraph, chinese, bullets, nested_list, quote, table, code, nested_code)
}


def tokenise(text):
    """Split roughly as a model's tokeniser does: words with their leading space, and runs of punctuation."""
    return re.findall(r" ?[A-Za-z]+| ?\d{1,3}| ?[^\w\s]{1,3}\n*|\s+|.", text)


def answer(shape, tokens):
    """Return this many tokens of one shape."""
    return tokenise(SHAPES[shape](random.Random(0), tokens // 3))[:tokens]
