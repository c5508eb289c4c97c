"""The threads on which blocking work is done."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from asgiref.sync import ThreadSensitiveContext, iscoroutinefunction, sync_to_async
from django.db import Error, InterfaceError, OperationalError

from chat_stream.conf import conf
from chat_stream.db import leave_pool, release_connections

T = TypeVar("T")


class Threads:
    """Three pools, so that slow tools starve neither hooks nor the log and its leases."""

    def __init__(self) -> None:
        self._log = ThreadPoolExecutor(1, "chat_stream.log", leave_pool)
        self._hooks = ThreadPoolExecutor(conf().TOOL_THREADS, "chat_stream.hook")
        self._tools = ThreadPoolExecutor(conf().TOOL_THREADS, "chat_stream.tool")

    def on_log(self, function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
        """Do short work on the one thread that keeps its connection."""
        return asyncio.get_running_loop().run_in_executor(self._log, self._keeping_connection, function, args)

    async def invoke(self, function: Callable[..., Any], /, *args: Any, slow: bool = False) -> Any:
        """Call a sync or async function that may use the ORM, and leave no connection behind."""
        if iscoroutinefunction(function):
            return await self._await(lambda: function(*args))
        pool = self._tools if slow else self._hooks
        in_thread = sync_to_async(self._tidily, thread_sensitive=False, executor=pool)
        # Unshielded, a cancelled caller would have to wait for the thread.
        result = await asyncio.shield(in_thread(function, args))
        # An async function looks sync when a sync decorator wraps it.
        return await self._await(lambda: result) if inspect.isawaitable(result) else result

    async def _await(self, start: Callable[[], Awaitable[T]]) -> T:
        # Without this, the async ORM calls of all runs would queue for one thread.
        async with ThreadSensitiveContext():
            try:
                with _contained():
                    return await start()
            finally:
                await sync_to_async(release_connections)()

    def close(self) -> None:
        self._log.submit(release_connections)
        self._log.shutdown()
        for pool in (self._hooks, self._tools):
            pool.shutdown(wait=False, cancel_futures=True)

    def _tidily(self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        try:
            with _contained():
                return function(*args)
        finally:
            release_connections()

    def _keeping_connection(self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        try:
            return function(*args)
        except Error:
            release_connections()
            raise


@contextmanager
def _contained() -> Iterator[None]:
    """These would end the event loop, or hang a future. A management command raises the first."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt, StopIteration) as error:
        raise RuntimeError(f"The function raised {error!r}.") from None


def is_outage(error: Exception) -> bool:
    """Whether the same statement may work later."""
    return isinstance(error, OperationalError | InterfaceError)
