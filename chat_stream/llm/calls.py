"""Assembles the tool calls of one response from their fragments."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from chat_stream.engine.model import CallDelta, CallEnd, CallStart, ModelEvent
from chat_stream.llm import bridge
from chat_stream.llm.surrogates import joined
from chat_stream.protocol import loads

# LiteLLM appends Gemini's signature to the call's id. It travels in `provider_specific_fields` too.
_SIGNATURE_SEPARATOR = "__thought__"


@dataclass(slots=True)
class _Call:
    id: str
    given_id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    def is_repeated_by(self, function: Any) -> bool:
        """Some providers send a whole call again, and it must not run twice."""
        return (
            function.name == self.name and function.arguments == "".join(self.arguments) and self.is_whole()
        )

    def is_whole(self) -> bool:
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return False
        return True


class Calls:
    """Providers omit, reuse and repeat both ids and indexes, so neither alone tells calls apart."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._calls: dict[str, _Call] = {}
        self._at_index: dict[int, _Call] = {}

    def __bool__(self) -> bool:
        return any(call.name for call in self._calls.values())

    def add(self, fragment: Any) -> Iterator[ModelEvent]:
        function = getattr(fragment, "function", None)
        if function is None:
            return
        given_id = (fragment.id or "").partition(_SIGNATURE_SEPARATOR)[0]
        known = self._calls.get(given_id)
        if known and known.is_repeated_by(function):
            return
        call = self._call_for(fragment.index, given_id, function)
        for holder in (fragment, function):
            if fields := getattr(holder, "provider_specific_fields", None):
                call.fields["provider_specific_fields"] = fields
        # Gemini's signature, when it is called through its OpenAI-style endpoint.
        if extra := getattr(fragment, "extra_content", None):
            call.fields["extra_content"] = extra

        delta = function.arguments or ""
        call.arguments.append(delta)
        if function.name and not call.name:
            call.name = function.name
            yield CallStart(call.id, call.name)
            delta = "".join(call.arguments)
        if delta and call.name:
            yield CallDelta(call.id, delta)

    def end(self, *, complete: bool) -> Iterator[ModelEvent]:
        for call in self._calls.values():
            if call.name:
                if complete and not any(call.arguments):
                    yield CallDelta(call.id, "{}")
                yield CallEnd(call.id, self._replay(call))

    def _replay(self, call: _Call) -> dict[str, Any] | None:
        replay = {"origin": self._origin, "fields": call.fields}
        # LiteLLM sends a response's items back in order only while its arguments are spelled as they came.
        if self._origin.endswith(bridge.ORIGIN):
            with suppress(ValueError):
                loads(written := joined("".join(call.arguments)))
                return {**replay, "arguments": written}
        return replay if call.fields else None

    def _call_for(self, index: int, given_id: str, function: Any) -> _Call:
        call = self._at_index.get(index)
        if call and given_id and given_id != call.given_id:
            # Only a fragment with a name can begin a call.
            call = None if function.name else self._calls.get(given_id, call)
        elif call and call.name and function.name:
            is_another = function.name != call.name or (function.arguments and call.is_whole())
            call = None if is_another else call
        if call is None:
            usable = given_id and given_id not in self._calls
            call = _Call(given_id if usable else f"call_{secrets.token_hex(12)}", given_id)
            self._calls[call.id] = call
        self._at_index[index] = call
        return call
