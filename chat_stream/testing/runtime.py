"""The real runtime, with a stand-in for the model and a way to wait until it has nothing left to do."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from asgiref.sync import sync_to_async

from chat_stream.assistants import Assistant
from chat_stream.engine.model import Model
from chat_stream.runtime.process import Runtime
from chat_stream.runtime.threads import Threads
from chat_stream.testing.database import SharedConnections

T = TypeVar("T")

POLL = 0.001


class BorrowingThreads(Threads):
    def __init__(self, shared: SharedConnections) -> None:
        super().__init__()
        self._shared = shared

    def on_log(self, function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
        return super().on_log(self._borrowing, function, *args)

    async def invoke(self, function: Callable[..., Any], /, *args: Any, slow: bool = False) -> Any:
        wrapper = self._borrowing_async if inspect.iscoroutinefunction(function) else self._borrowing
        return await super().invoke(wrapper, function, *args, slow=slow)

    def _borrowing(self, function: Callable[..., T], *args: Any) -> T:
        self._shared.borrow()
        return function(*args)

    async def _borrowing_async(self, function: Callable[..., Any], *args: Any) -> Any:
        # The async ORM sends all of this call's queries to the thread that this runs on.
        await sync_to_async(self._shared.borrow)()
        return await function(*args)


class ScriptedRuntime(Runtime):
    def __init__(self, shared: SharedConnections, model_for: Callable[[Assistant | None], Model]) -> None:
        self._model_for = model_for
        self._duties: list[Coroutine[Any, Any, None]] = []
        self._held: list[asyncio.Event] = []
        super().__init__(BorrowingThreads(shared))

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        """No leases, pruning or channel layer: there is no other worker."""
        self._duties = [self.writer.serve(), self.keeper.watch()]
        return self._duties

    def load_model(self, assistant: Assistant | None = None) -> Model:
        return self._model_for(assistant)

    async def model_for(self, assistant: Assistant) -> Model:
        return self._model_for(assistant)

    async def hold(self, released: asyncio.Event) -> None:
        self._held.append(released)
        try:
            await released.wait()
        finally:
            self._held.remove(released)

    def settle(self, timeout: float) -> bool:
        """Wait until every run is held or has ended, with its chunks stored and its signals sent."""
        return self.submit(self._settle(time.monotonic() + timeout)).result()

    async def _settle(self, deadline: float) -> bool:
        while self._is_busy():
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(POLL)
        return True

    def _is_busy(self) -> bool:
        held = sum(not released.is_set() for released in self._held)
        working = sum(task.get_coro() not in self._duties for task in self._tasks)
        return working > held or any(run.journal.is_unsaved for run in self.runs)
