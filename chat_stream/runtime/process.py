"""The background loop of this process, and everything that lives on it."""

import asyncio
import contextvars
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from secrets import token_hex
from typing import Any, TypeVar

from chat_stream import llm, signals
from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.engine.model import Model
from chat_stream.models import ApprovalRequest, Run
from chat_stream.runtime.feed import Feed, wake
from chat_stream.runtime.follower import Follower
from chat_stream.runtime.keeper import Keeper
from chat_stream.runtime.pace import Pacer
from chat_stream.runtime.run import SHUTDOWN, LiveRun
from chat_stream.runtime.threads import Threads
from chat_stream.runtime.writer import LogWriter
from chat_stream.store.journal import Write

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

logger = logging.getLogger("chat_stream")

T = TypeVar("T")

LAST_WORDS = 3
"""Seconds for interrupted runs to store their endings."""


class Runtime:
    """Its public methods may be called from any thread."""

    def __init__(self, threads: Threads | None = None) -> None:
        self.worker = f"{socket.gethostname()[:60]}:{os.getpid()}:{token_hex(4)}"
        self.runs: set[LiveRun] = set()
        self.by_id: dict[int, LiveRun] = {}
        self.draining = False
        self.threads = threads or Threads()
        self.pacer = Pacer(self.runs.__len__)
        self.writer = LogWriter(self.worker, self.threads, self.pacer)
        self.follower = Follower()
        self.keeper = Keeper(self.worker, self.runs, self.follower, self.threads, self._announce)
        self._past_deadline = False
        self._model: Model | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="chat_stream", daemon=True)
        self._thread.start()
        for duty in self.duties():
            self.soon(self.spawn, duty)

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        keeper = self.keeper
        return [
            self.writer.serve(),
            keeper.hints.serve(),
            keeper.watch(),
            keeper.tend_leases(),
            keeper.prune(),
        ]

    def soon(self, function: Callable[..., object], *args: Any) -> None:
        # In the request's context, the ORM would go looking for the request's thread, which will be gone.
        self._loop.call_soon_threadsafe(function, *args, context=contextvars.Context())

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def load_model(self, assistant: Assistant | None = None) -> Model:
        """Blocks for a second or two the first time."""
        self._model = llm.load()
        return self._model

    def launch(self, run: LiveRun) -> None:
        if run.row.pk:
            self.by_id[run.row.pk] = run
        self.soon(self.spawn, self._drive(run))

    def stop(self, run_id: int, reason: str) -> None:
        if run := self.by_id.get(run_id):
            self.soon(run.stop, reason)

    def nudge(self, run_id: int | None = None) -> None:
        """Have this worker, and the one that holds the run, look at the database now."""
        self.soon(self.keeper.look_now.set)
        if run_id:
            self.soon(self.hint, run_id)

    def drain(self, seconds: float | None = None) -> None:
        """Refuse new runs, give the live ones time to finish, and end the rest as interrupted."""
        self.draining = True
        if self._thread.is_alive():
            self.submit(self._drain(conf().SHUTDOWN_SECONDS if seconds is None else seconds)).result()

    def close(self, seconds: float | None = None) -> None:
        if self._thread.is_alive():
            self.drain(seconds)
            self.submit(self._cancel_all()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self.threads.close()

    # The rest runs on the loop.

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def model_for(self, assistant: Assistant) -> Model:
        return self._model or await asyncio.to_thread(self.load_model, assistant)

    def hint(self, run_id: int) -> None:
        self.keeper.hints.send([run_id])

    async def _drive(self, run: LiveRun) -> None:
        self.runs.add(run)
        if self._past_deadline:
            run.stop(SHUTDOWN)
        try:
            await run.drive()
        except Exception:
            run.log.exception(
                "The run could not be ended; its lease will run out", extra={"event": "run_crashed"}
            )
        finally:
            self.runs.discard(run)
            self.by_id.pop(run.row.pk, None)
        if run.feed.ended and run.last_write:
            self._announce(run.last_write)
        else:
            self._hand_over(run.feed)

    def _hand_over(self, feed: Feed) -> None:
        """Let the readers of a run that we lost get its ending from the database."""
        if feed.run.pk is None:
            wake(feed.publish([], end=True))
            return
        self.follower.adopt(feed)
        self.keeper.look_now.set()

    def _announce(self, write: Write) -> None:
        if write.run.pk and (write.approvals or signals.run_finished.has_listeners(Run)):
            self.spawn(self.threads.invoke(_send_signals, write))

    async def _drain(self, seconds: float) -> None:
        await self._until_idle(seconds)
        self._past_deadline = True
        for run in self.runs:
            run.stop(SHUTDOWN)
        await self._until_idle(LAST_WORDS)
        # Those who follow other workers' runs would hold the server open. They will reconnect elsewhere.
        for feed in self.follower.feeds:
            feed.dismiss_readers()

    async def _until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.runs and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def _cancel_all(self) -> None:
        if self._model:
            await self._model.aclose()
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)


def _send_signals(write: Write) -> None:
    for approval in write.approvals:
        signals.approval_requested.send_robust(ApprovalRequest, approval=approval)
    signals.run_finished.send_robust(Run, run=write.run)
