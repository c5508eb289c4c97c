"""Turns LiteLLM's chunks into model events, and gathers what the provider will want back."""

import base64
from collections.abc import Iterator
from typing import Any

from chat_stream.engine.model import (
    CallDelta,
    CallEnd,
    CallStart,
    File,
    FinishReason,
    ModelEvent,
    ProviderResult,
    Reasoning,
    Source,
    Text,
)
from chat_stream.llm.calls import Calls
from chat_stream.llm.replay import Replay

_REASONS: dict[str, FinishReason] = {
    "stop": "stop",
    "length": "length",
    "content_filter": "content-filter",
    "tool_calls": "tool-calls",
    "function_call": "tool-calls",
}
# The providers' own reasons, where LiteLLM's nearest one misleads.
_NATIVE_REASONS: dict[str, FinishReason] = {
    "pause_turn": "other",
    "MALFORMED_FUNCTION_CALL": "error",
    "error": "error",
}


class Reader:
    def __init__(self, origin: str) -> None:
        self.calls = Calls(origin)
        self.replay = Replay(origin)
        self._reason: FinishReason = "other"
        self._native_reason: FinishReason | None = None
        self._sources: set[str] = set()
        self._provider_calls: set[str] = set()
        self._provider_results: set[str] = set()

    @property
    def reason(self) -> FinishReason:
        reason = self._native_reason or self._reason
        if reason in ("stop", "tool-calls"):
            return "tool-calls" if self.calls else "stop"
        return reason

    def read(self, chunk: Any) -> list[ModelEvent]:
        # A missing attribute is slow on LiteLLM's models, so their fields are read as dicts.
        events: list[ModelEvent] = []
        for choice in chunk.choices:
            if not choice.index:
                events += self._read_delta(_fields(choice.delta))
                if choice.finish_reason:
                    self._reason = _REASONS.get(choice.finish_reason, "other")
                    self._note_reason(_fields(choice).get("provider_specific_fields") or {})
        fields = _fields(chunk)
        for page in fields.get("search_results") or ():
            events += self._source(page.get("url"), page.get("title"))
        for url in fields.get("citations") or ():
            if isinstance(url, str):
                events += self._source(url, None)
        return events

    def _read_delta(self, delta: dict[str, Any]) -> Iterator[ModelEvent]:
        self.replay.add(delta)
        if reasoning := delta.get("reasoning_content"):
            yield Reasoning(reasoning)
        if text := delta.get("content"):
            yield Text(text)
        if delta.get("refusal"):
            self._native_reason = "content-filter"
        for fragment in delta.get("tool_calls") or ():
            yield from self.calls.add(fragment)
        for annotation in delta.get("annotations") or ():
            page = annotation.get("url_citation") or annotation
            yield from self._source(page.get("url"), page.get("title") or page.get("filename"))
        for image in delta.get("images") or ():
            header, _, content = image["image_url"]["url"].partition(";base64,")
            if content:
                yield File(base64.b64decode(content), header.removeprefix("data:"))
        if extra := delta.get("provider_specific_fields"):
            self._note_reason(extra)
            yield from self._read_provider_tools(extra)
            if citation := extra.get("citation"):
                title = citation.get("title") or citation.get("document_title")
                media_type = "application/pdf" if citation.get("type") == "page_location" else "text/plain"
                yield from self._source(citation.get("url"), title, media_type)

    def _read_provider_tools(self, extra: dict[str, Any]) -> Iterator[ModelEvent]:
        # LiteLLM repeats the whole list each time it grows.
        for call in extra.get("server_tool_calls") or ():
            if call["id"] not in self._provider_calls:
                self._provider_calls.add(call["id"])
                yield CallStart(call["id"], call["function"]["name"], by_provider=True)
                yield CallDelta(call["id"], call["function"]["arguments"] or "{}")
                yield CallEnd(call["id"])
        for block in (*(extra.get("web_search_results") or ()), *(extra.get("tool_results") or ())):
            call_id, content = block.get("tool_use_id"), block.get("content")
            if call_id in self._provider_calls and call_id not in self._provider_results:
                self._provider_results.add(call_id)
                failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
                yield ProviderResult(call_id, _readable(content), failed)
                for page in content if isinstance(content, list) else ():
                    yield from self._source(page.get("url"), page.get("title"))

    def _source(self, url: str | None, title: str | None, media_type: str = "text/plain") -> Iterator[Source]:
        key = url or title
        if key and key not in self._sources:
            self._sources.add(key)
            yield Source(url or None, title or None, media_type)

    def _note_reason(self, extra: dict[str, Any]) -> None:
        native = extra.get("stop_reason") or extra.get("native_finish_reason")
        self._native_reason = _NATIVE_REASONS.get(str(native), self._native_reason)


def _fields(model: Any) -> dict[str, Any]:
    return {**vars(model), **(model.model_extra or {})}


def _readable(content: Any) -> Any:
    """A result without its encrypted parts, which are large and only for the provider."""
    if isinstance(content, list):
        return [_readable(item) for item in content]
    if isinstance(content, dict):
        return {key: _readable(value) for key, value in content.items() if not key.startswith("encrypted_")}
    return content
