"""Some providers cut an emoji between its two UTF-16 halves. Half of one cannot be stored or sent."""

import re

from chat_stream.engine.model import CallDelta, Reasoning, Text

_SURROGATE = re.compile("[\ud800-\udfff]")


class Surrogates:
    def __init__(self) -> None:
        self._held: dict[object, str] = {}

    def mend(self, event: Text | Reasoning | CallDelta) -> None:
        """Hold a trailing first half for the next delta of its kind. Replace halves with no partner."""
        if not self._held and (event.delta.isascii() or not _SURROGATE.search(event.delta)):
            return
        kind = event.id if isinstance(event, CallDelta) else type(event)
        text = self._held.pop(kind, "") + event.delta
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._held[kind] = text[:-1], text[-1]
        event.delta = joined(text)


def joined(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
