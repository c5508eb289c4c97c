"""A model that follows a script, and stands in for every real one while its block lasts."""

import re
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, ClassVar, Self

from asgiref.sync import sync_to_async
from django.utils.asyncio import async_unsafe

from chat_stream.assistants import Assistant
from chat_stream.engine import model as events
from chat_stream.engine.model import Model, ModelError, ModelEvent, ModelInfo, ModelRequest, Usage
from chat_stream.engine.tools import Tool
from chat_stream.engine.window import estimate
from chat_stream.protocol import dumps
from chat_stream.runtime import lifecycle
from chat_stream.testing.database import SharedConnections
from chat_stream.testing.runtime import ScriptedRuntime
from chat_stream.testing.script import Call, Fail, Hold, Line, Piece, Prompt, Think, pieces_of

WORD = re.compile(r"\s*\S+|\s+")
NO_BACKOFF = 0.001


class _OfflineModel:
    """A model with no price and no limits, which says nothing."""

    def info(self, name: str) -> ModelInfo:
        return ModelInfo()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        yield events.Finish("stop", Usage())

    async def aclose(self) -> None:
        pass


class ScriptedModel(_OfflineModel):
    """Gives each model call the next reply. An unscripted call or an unused reply fails the test."""

    current: ClassVar["ScriptedModel | None"] = None

    def __init__(self, *replies: Line, timeout: float = 10) -> None:
        if bare := next((each for each in replies if isinstance(each, Tool)), None):
            raise TypeError(f"To have the model call a tool, write Call({bare.name}, ...).")
        self.prompts: list[Prompt] = []
        self._script = deque(each if callable(each) else pieces_of(each) for each in replies)
        self._timeout = timeout
        self._failure: Exception | None = None
        self._call_ids = (f"call_{number}" for number in count(1))

    @async_unsafe("In an async test, write `async with ScriptedModel(...)`.")
    def __enter__(self) -> Self:
        if ScriptedModel.current:
            raise RuntimeError("Another ScriptedModel is in use. Put all the replies in one.")
        with ExitStack() as stack:
            self._runtime = ScriptedRuntime(stack.enter_context(SharedConnections()), self._model_for)
            stack.enter_context(lifecycle.use(self._runtime))
            self._cleanup = stack.pop_all()
        ScriptedModel.current = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        ScriptedModel.current = None
        with self._cleanup:
            if error is None:
                self.wait()
        # What went wrong in the script explains whatever went wrong in the test.
        if self._failure and error is not self._failure:
            raise self._failure
        if self._script and error is None:
            raise AssertionError(f"The model was never asked for these replies: {list(self._script)}")

    async def __aenter__(self) -> Self:
        return await sync_to_async(self.__enter__)()

    async def __aexit__(self, *error: Any) -> None:
        await sync_to_async(self.__exit__)(*error)

    def wait(self) -> None:
        """Wait until every answer has ended or is at a `Hold`."""
        settled = self._runtime.settle(self._timeout)
        if self._failure:
            raise self._failure
        if not settled:
            raise AssertionError(f"An answer is still being written after {self._timeout:g} seconds.")

    async def stream(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        pieces = await self._next_reply(Prompt.of(request))
        usage = Usage(input_tokens=estimate(request.messages))
        for piece in pieces:
            match piece:
                case Hold():
                    piece.on_release = partial(self._release, piece)
                    await self._runtime.hold(piece.released)
                case Fail(status):
                    passing = status in (408, 409, 429) or status >= 500
                    detail = f"A scripted failure with status {status}."
                    raise ModelError(detail, status=status, retryable=passing, retry_after=NO_BACKOFF)
                case str() | Think() | Call():
                    for event in self._events(piece):
                        usage = replace(usage, output_tokens=usage.output_tokens + 1)
                        yield event
        yield events.Finish("stop", next((each for each in pieces if isinstance(each, Usage)), usage))

    def _model_for(self, assistant: Assistant | None) -> Model:
        # A bare `Assistant` writes titles. Its call races the first answer's, so it has no place in a script.
        return _OfflineModel() if type(assistant) is Assistant else self

    def _release(self, hold: Hold) -> None:
        self._runtime.soon(hold.released.set)
        self.wait()

    async def _next_reply(self, prompt: Prompt) -> Sequence[Piece]:
        self.prompts.append(prompt)
        try:
            if not self._script:
                raise AssertionError(
                    f"Model call {len(self.prompts)} is not in the script. Its last message: {prompt.last!r}"
                )
            line = self._script.popleft()
            pieces = pieces_of(await self._runtime.threads.invoke(line, prompt)) if callable(line) else line
            for piece in pieces:
                if isinstance(piece, Call) and piece.must_exist and piece.name not in prompt.tools:
                    raise AssertionError(f"The script calls {piece.name}, but was offered {prompt.tools}.")
        except Exception as error:
            # The run would mask it, so it is kept for the test's own thread to raise.
            self._failure = self._failure or error
            raise
        return pieces

    def _events(self, piece: str | Think | Call) -> list[ModelEvent]:
        if isinstance(piece, str):
            return [events.Text(word) for word in WORD.findall(piece)]
        if isinstance(piece, Think):
            return [events.Reasoning(word) for word in WORD.findall(piece.text)]
        call_id = next(self._call_ids)
        arguments = events.CallDelta(call_id, dumps(piece.arguments).decode())
        return [events.CallStart(call_id, piece.name), arguments, events.CallEnd(call_id)]
