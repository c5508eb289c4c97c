"""Errors for the log. They often quote a message, and a log cannot be erased with its user."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from chat_stream.protocol import Json

LOGGED_CHARS = 1_000
SEARCHED_CHARS = 200_000
SHARED_RUN = 10
"""This many characters in common with the chat count as a quotation."""
QUOTED = re.compile(r"(?<=['\"“])[^'\"“”]+(?=['\"”])")


def redact(text: str, messages: list[Json]) -> str:
    """Blank out whatever the text repeats of the messages."""
    text = text[:LOGGED_CHARS]
    parts = [part for message in messages for part in message["parts"]]
    said = [
        each
        for part in parts
        for key in ("text", "input", "output", "data")
        for each in _values(part.get(key))
    ]
    chat = "\n".join(said)[-SEARCHED_CHARS:]
    spans = [(at, at + SHARED_RUN) for at in range(len(text) - SHARED_RUN + 1)]
    spans += [match.span() for match in QUOTED.finditer(text)]
    spans += [(at, at + len(each)) for each in said if len(each) > 3 and (at := text.find(each)) >= 0]
    hidden = {index for start, end in spans if text[start:end] in chat for index in range(start, end)}
    pieces = groupby(enumerate(text), key=lambda pair: pair[0] in hidden)
    return "".join("[…]" if is_hidden else "".join(char for _, char in run) for is_hidden, run in pieces)


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield str(value)
