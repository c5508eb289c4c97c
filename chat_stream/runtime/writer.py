"""The one writer of a process: it commits the waiting chunks of all runs together, then publishes them."""

import asyncio
import logging
from typing import Literal, Protocol

from chat_stream.runtime.feed import Feed, wake
from chat_stream.runtime.pace import Pacer
from chat_stream.runtime.threads import Threads, is_outage
from chat_stream.store import log
from chat_stream.store.journal import Journal, Write

logger = logging.getLogger("chat_stream")

LONGEST_OUTAGE = 120
LONGEST_GATHER = 0.02
BUSY_PAUSE = 0.01

Fate = Literal["kept", "lost", "busy"]


class Writable(Protocol):
    journal: Journal
    feed: Feed
    lost: bool

    def written(self, write: Write, *, kept: bool) -> None: ...


class LogWriter:
    def __init__(self, worker: str, threads: Threads, pacer: Pacer) -> None:
        self._worker = worker
        self._threads = threads
        self._pacer = pacer
        self._waiting: dict[Writable, None] = {}
        self._wanted = asyncio.Event()

    def want(self, run: Writable) -> None:
        self._waiting[run] = None
        self._wanted.set()

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        postponed: dict[Writable, Write] = {}
        retry: asyncio.TimerHandle | None = None
        while await self._wanted.wait():
            self._wanted.clear()
            began = loop.time()
            # A run's later chunks stay in its journal until its postponed ones are in.
            batch = postponed | {run: run.journal.take() for run in self._waiting if run not in postponed}
            self._waiting = {run: None for run in postponed if run in self._waiting}
            fates = await self._commit(batch)
            postponed = {run: write for run, write in batch.items() if fates[run] == "busy"}
            for run, write in batch.items():
                if run not in postponed:
                    run.written(write, kept=fates[run] == "kept")
            if retry:
                retry.cancel()
            if postponed:
                retry = loop.call_later(BUSY_PAUSE, self._wanted.set)
            elif self._waiting:
                self._wanted.set()
            # The busier the process, the more each commit should carry.
            if (rest := began + min(self._pacer.interval / 4, LONGEST_GATHER) - loop.time()) > 0.001:
                await asyncio.sleep(rest)

    async def _commit(self, batch: dict[Writable, Write], *, again: bool = False) -> dict[Writable, Fate]:
        waited, pause = 0.0, 0.02
        while True:
            try:
                return await self._threads.on_log(self._save, batch, again)
            except Exception as error:
                if len(batch) > 1 and not is_outage(error):
                    # One run's bad write must not take the others with it.
                    return {run: (await self._commit({run: batch[run]}, again=True))[run] for run in batch}
                if waited >= LONGEST_OUTAGE or (again and not is_outage(error)):
                    logger.exception("Chunks could not be saved", extra={"event": "write_failed"})
                    return dict.fromkeys(batch, "lost")
                if not again:
                    logger.warning(
                        "Saving chunks failed, and will be retried: %r",
                        error,
                        extra={"event": "write_retried"},
                    )
            await asyncio.sleep(pause)
            waited, pause, again = waited + pause, min(pause * 2, 1), True

    def _save(self, batch: dict[Writable, Write], again: bool) -> dict[Writable, Fate]:
        given_up = {run.feed.run.pk for run in batch if run.lost}
        lost, busy = log.save(self._worker, list(batch.values()), given_up=given_up, again=again)
        fates: dict[Writable, Fate] = {}
        waiters = []
        for run, write in batch.items():
            fates[run] = "lost" if write.run.pk in lost else "busy" if write.run.pk in busy else "kept"
            if fates[run] == "kept":
                waiters += run.feed.publish(write.entries, end=write.trace is not None)
        wake(waiters)
        return fates
