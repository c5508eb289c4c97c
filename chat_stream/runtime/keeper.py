"""The process's periodic duties: stops, leases, unwatched runs, other workers' runs, and pruning."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from chat_stream.conf import conf
from chat_stream.runtime.follower import MARK_INTERVAL, Follower
from chat_stream.runtime.hints import Hints
from chat_stream.runtime.run import LOST, LiveRun
from chat_stream.runtime.threads import Threads, is_outage
from chat_stream.store import files, leases, log, quotas
from chat_stream.store.journal import Write

logger = logging.getLogger("chat_stream")

T = TypeVar("T")

POLL = 0.2
PRUNE_INTERVAL = 60


class Keeper:
    def __init__(
        self,
        worker: str,
        runs: set[LiveRun],
        follower: Follower,
        threads: Threads,
        on_recovered: Callable[[Write], None],
    ) -> None:
        self.hints = Hints(worker, self._on_hint)
        self.look_now = asyncio.Event()
        self._worker = worker
        self._runs = runs
        self._follower = follower
        self._threads = threads
        self._on_recovered = on_recovered
        self._hinted = False
        self._patient_until = 0.0

    async def watch(self) -> None:
        """Follow other workers' runs, and learn what they want of ours."""
        checked_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL):
                    await self.look_now.wait()
            self.look_now.clear()
            if self._hinted or time.monotonic() - checked_at >= POLL * 0.9:
                self._hinted, checked_at = False, time.monotonic()
                await self._attempt(self._check_own_runs)
            if self._follower.feeds:
                await self._attempt(self._follow)

    async def tend_leases(self) -> None:
        while True:
            await self._attempt(self._renew_and_recover)
            await asyncio.sleep(conf().LEASE_SECONDS / 5)

    async def prune(self) -> None:
        while True:
            await asyncio.sleep(min(PRUNE_INTERVAL, max(conf().CHUNK_RETENTION.total_seconds(), 1)))
            await self._attempt(self._prune)

    def _own(self) -> dict[int, LiveRun]:
        return {run.row.pk: run for run in self._runs if run.row.pk and not run.journal.transcript.closed}

    def _on_hint(self, run_ids: list[int]) -> None:
        ours = not self._own().keys().isdisjoint(run_ids)
        if ours or not {feed.run.pk for feed in self._follower.feeds}.isdisjoint(run_ids):
            self._hinted |= ours
            self.look_now.set()

    async def _check_own_runs(self) -> None:
        if not (runs := self._own()):
            return
        states = await self._query(leases.states, self._worker)
        now = time.monotonic()
        for pk, run in runs.items():
            if run.journal.transcript.closed:
                continue
            stop_reason, mark = states.get(pk, (LOST, None))
            if mark != run.remote_mark:
                # Its readers on another worker count as present until their next mark is overdue.
                run.remote_mark, run.seen_at = mark, now + MARK_INTERVAL * 2
                self.hints.send([pk])
            if run.feed.is_watched or (mark and now < self._patient_until):
                run.seen_at = max(run.seen_at, now)
            patience = run.turn.assistant.unwatched_timeout if run.turn.from_browser else None
            if stop_reason or (patience is not None and now - run.seen_at > patience):
                run.stop(stop_reason or "unwatched")

    async def _follow(self) -> None:
        newly_watched, expired = await self._query(self._follower.poll)
        self.hints.send(newly_watched)
        await self._recover(expired)

    async def _renew_and_recover(self) -> None:
        if held := [run.row.pk for run in self._runs if run.row.pk and not run.lost]:
            await self._query(leases.renew, held)
        expiry = await self._query(leases.expiry)
        await self._recover([pk for pk, expired in expiry.items() if expired])

    async def _recover(self, run_ids: list[int]) -> None:
        if time.monotonic() >= self._patient_until:
            for run_id in run_ids:
                await self._attempt(partial(self._recover_one, run_id))

    async def _recover_one(self, run_id: int) -> None:
        if write := await self._query(leases.recover, run_id):
            ids = {"run_id": run_id, "chat_id": write.run.chat_id, "event": "run_recovered"}
            logger.warning("Ended a run whose worker was gone", extra=ids)
            self._on_recovered(write)
            self.hints.send([run_id])
            self.look_now.set()

    async def _prune(self) -> None:
        while await self._threads.invoke(log.prune):
            await asyncio.sleep(0.1)
        await self._threads.invoke(files.prune_unsent)
        await self._threads.invoke(quotas.prune)

    async def _attempt(self, duty: Callable[[], Awaitable[None]]) -> None:
        try:
            await duty()
        except Exception as error:
            extra = {"event": "keeper_failed"}
            logger.warning("Housekeeping failed: %r", error, exc_info=not is_outage(error), extra=extra)
            if is_outage(error):
                self._be_patient()
            await asyncio.sleep(POLL)

    async def _query(self, function: Callable[..., T], *args: object) -> T:
        began = time.monotonic()
        result = await self._threads.on_log(function, *args)
        if time.monotonic() - began > conf().LEASE_SECONDS / 3:
            self._be_patient()
        return result

    def _be_patient(self) -> None:
        """While the database was away, healthy workers could renew no lease and mark no reader."""
        self._patient_until = time.monotonic() + conf().LEASE_SECONDS
