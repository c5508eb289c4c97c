"""One attempt at a model call, through LiteLLM."""

import inspect
from collections.abc import AsyncGenerator
from typing import Any

import litellm
from litellm.constants import REPEATED_STREAMING_CHUNK_LIMIT
from litellm.types.utils import ModelResponseStream, StreamingChoices

from chat_stream.engine.model import (
    CallDelta,
    Finish,
    ModelError,
    ModelEvent,
    ModelInfo,
    ModelRequest,
    Reasoning,
    Text,
)
from chat_stream.llm.arguments import arguments_for
from chat_stream.llm.errors import model_error
from chat_stream.llm.feed import Feed
from chat_stream.llm.http import Client, current_feed
from chat_stream.llm.prices import info_for, usage_of
from chat_stream.llm.reader import Reader
from chat_stream.llm.routes import Route, Router
from chat_stream.llm.surrogates import Surrogates

_DELTAS = (Text, Reasoning, CallDelta)


class LiteLLMModel:
    def __init__(self) -> None:
        self._http = Client()
        self._router = Router(self._http)

    def info(self, name: str) -> ModelInfo:
        return info_for(name)

    async def aclose(self) -> None:
        await self._http.close_pool()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        attempt = _Attempt(request)
        surrogates = Surrogates()
        try:
            await attempt.open(self._router.route(request))
            while events := await attempt.next_events():
                for event in events:
                    if isinstance(event, _DELTAS):
                        surrogates.mend(event)
                        if not event.delta:
                            continue
                    yield event
            ending = attempt.ending()
        except ModelError:
            raise
        except Exception as error:
            raise model_error(error, attempt.feed, began=attempt.last_chunk is not None) from error
        finally:
            await attempt.close()
        for event in ending:
            yield event


class _Attempt:
    def __init__(self, request: ModelRequest) -> None:
        self.feed = Feed(timed="timeout" in request.options)
        self.last_chunk: Any = None
        self._request = request
        self._stream: Any = None
        self._unread: Any = None
        self._has_output = False
        self._example: Text | Reasoning | CallDelta | None = None
        """What LiteLLM made of the frame it has now, while later frames like it can be read ahead."""
        self._last_text = ""
        self._repeats = 0

    async def open(self, route: Route) -> None:
        self._reads_ahead = route.reads_ahead
        self._reader = Reader(route.origin)
        token = current_feed.set(self.feed if route.client else None)
        try:
            self._stream = await litellm.acompletion(**arguments_for(self._request, route))
            if inspect.isasyncgen(self._stream):
                raise ModelError(
                    "This kind of model is not supported: LiteLLM reports no usage or ending for it."
                )
            # To send a usage chunk LiteLLM would assemble and price the whole response twice.
            self._stream.send_stream_usage = False
            # Some providers are not called until the first read.
            self._unread = await anext(self._stream, None)
        finally:
            current_feed.reset(token)

    async def next_events(self) -> list[ModelEvent]:
        """Return nothing once the response has ended."""
        if like := self._example:
            if (text := await self.feed.read_ahead()) is not None:
                return [CallDelta(like.id, text) if isinstance(like, CallDelta) else type(like)(text)]
            self._example = None

        while (chunk := self._unread or await anext(self._stream, None)) is not None:
            self._unread, self.last_chunk = None, chunk
            events = self._reader.read(chunk)
            if self.feed.catching_up:
                events = [event for event in events if not isinstance(event, _DELTAS)]
            if self._stream.sent_last_chunk:
                self.feed.pace = lambda: None
            elif events:
                self.feed.pace = self._request.pace
            if events:
                self._has_output = True
                self._study(events)
                return events
        return []

    def ending(self) -> list[ModelEvent]:
        stream, reason = self._stream, self._reader.reason
        # LiteLLM makes up a finish reason for some streams that simply stop.
        if not (stream.received_finish_reason or stream.received_any_finish_reason or stream.is_mock):
            raise ModelError("The response ended before it was complete.", retryable=True)
        if not self._has_output and reason != "content-filter":
            raise ModelError(
                f"The response was empty (finish reason: {reason}).", retryable=reason != "length"
            )
        counted = any(
            getattr(getattr(chunk, "usage", None), "total_tokens", 0) for chunk in stream.chunks[::-1]
        )
        usage = usage_of(
            self._request.model,
            self.last_chunk._hidden_params["usage"],
            stream.hidden_params.get("response_cost"),
            estimated=not counted,
        )
        calls = self._reader.calls.end(complete=reason == "tool-calls")
        return [*calls, Finish(reason, usage, self._reader.replay.result())]

    async def close(self) -> None:
        self.feed.close()
        if self._stream is not None:
            await self._stream.aclose()

    def _study(self, events: list[ModelEvent]) -> None:
        first = events[0]
        if isinstance(first, Text):
            self._excuse_repeats(first.delta)
        alone = len(events) == 1 and self._reads_ahead
        if alone and isinstance(first, _DELTAS) and self.feed.handed_just(first.delta):
            self._example = first

    def _excuse_repeats(self, text: str) -> None:
        """LiteLLM fails after 100 equal chunks, as in a long table. An empty one restarts its count."""
        self._repeats = self._repeats + 1 if text == self._last_text else 0
        self._last_text = text
        if self._repeats >= REPEATED_STREAMING_CHUNK_LIMIT // 2:
            self._repeats = 0
            self._stream.chunks.append(
                ModelResponseStream(id=self.last_chunk.id, choices=[StreamingChoices()])
            )
