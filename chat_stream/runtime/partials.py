"""A structured answer while it is being written."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from chat_stream.protocol import clean, loads
from chat_stream.store.journal import Entry

GROWTH = 1.02
"""Each parse reads all the text. Waiting for it to grow by a share keeps the total in proportion."""


class PartialView:
    """The JSON of the current step's text, whenever it has changed."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._parsed_size = 0
        self._last: Any = None

    def __call__(self, entries: Iterable[Entry]) -> Iterator[Any]:
        for _seq, data in entries:
            chunk = loads(data)
            if chunk["type"] == "start-step":
                self._text, self._parsed_size = bytearray(), 0
            elif chunk["type"] == "text-delta":
                self._text += chunk["delta"].encode()
            elif chunk["type"] == "text-end":
                yield from self._parse()
        if len(self._text) > self._parsed_size * GROWTH:
            yield from self._parse()

    def _parse(self) -> list[Any]:
        self._parsed_size = len(self._text)
        # Words before a tool call are not JSON. `result()` reports an answer that never becomes valid.
        with suppress(ValueError):
            value = from_json(self._text, allow_partial="trailing-strings", allow_inf_nan=False)
            if isinstance(value, dict | list) and value != self._last:
                self._last = value
                return [clean(value)]
        return []
