"""The one writer of a process: it commits the waiting chunks of all runs together, then publishes them."""

import asyncio
import logging
from typing import Protocol

from chat_stream.runtime.feed import Feed, wake
from chat_stream.runtime.pace import Pacer
from chat_stream.runtime.threads import Threads, is_outage
from chat_stream.store import log
from chat_stream.store.journal import Journal, Write

logger = logging.getLogger("chat_stream")

LONGEST_OUTAGE = 120
LONGEST_GATHER = 0.02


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
        clock = asyncio.get_running_loop().time
        while await self._wanted.wait():
            self._wanted.clear()
            began = clock()
            batch = {run: run.journal.take() for run in self._waiting}
            self._waiting.clear()
            lost = await self._commit(batch)
            for run, write in batch.items():
                run.written(write, kept=run not in lost)
            # The busier the process, the more each commit should carry.
            if (rest := began + min(self._pacer.interval / 4, LONGEST_GATHER) - clock()) > 0.001:
                await asyncio.sleep(rest)

    async def _commit(self, batch: dict[Writable, Write], *, again: bool = False) -> list[Writable]:
        """Returns the runs whose chunks were not kept."""
        waited, pause = 0.0, 0.02
        while True:
            try:
                return await self._threads.on_log(self._save, batch, again)
            except Exception as error:
                if len(batch) > 1 and not is_outage(error):
                    # One run's bad write must not take the others with it.
                    return [
                        run for each in batch for run in await self._commit({each: batch[each]}, again=True)
                    ]
                if waited >= LONGEST_OUTAGE or (again and not is_outage(error)):
                    logger.exception("Chunks could not be saved", extra={"event": "write_failed"})
                    return list(batch)
                if not again:
                    logger.warning(
                        "Saving chunks failed, and will be retried: %r",
                        error,
                        extra={"event": "write_retried"},
                    )
            await asyncio.sleep(pause)
            waited, pause, again = waited + pause, min(pause * 2, 1), True

    def _save(self, batch: dict[Writable, Write], again: bool) -> list[Writable]:
        given_up = {run.feed.run.pk for run in batch if run.lost}
        lost_ids = log.save(self._worker, list(batch.values()), given_up=given_up, again=again)
        kept = {run: write for run, write in batch.items() if write.run.pk not in lost_ids}
        wake(
            [
                each
                for run, write in kept.items()
                for each in run.feed.publish(write.entries, end=write.trace is not None)
            ]
        )
        return [run for run in batch if run not in kept]
