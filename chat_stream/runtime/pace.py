"""How long to let tokens gather. Most of the cost is per batch, so a busy process takes larger ones."""

import asyncio
from collections.abc import Awaitable, Callable

SECONDS_PER_RUN = 0.00075
"""Each live run adds this to every run's wait, which keeps the number of batches a second constant."""
SHORTEST = 0.004
SLOT = 0.02
"""Waits end on a shared grid, so that one timer, one commit and one wake-up serve many runs."""
KNEE = 0.18
KNEE_RUNS = 600
"""People notice waits above the knee, so they grow again only past this many runs."""


class Pacer:
    def __init__(self, count_runs: Callable[[], int]) -> None:
        self._count_runs = count_runs
        self._slots: dict[int, list[asyncio.Future[None]]] = {}

    @property
    def interval(self) -> float:
        runs = self._count_runs()
        return min(runs * SECONDS_PER_RUN, KNEE * max(runs / KNEE_RUNS, 1))

    def wait(self) -> Awaitable[None] | None:
        interval = self.interval
        if interval < SHORTEST:
            return None
        if interval < SLOT:
            return asyncio.sleep(interval)
        loop = asyncio.get_running_loop()
        slot = round((loop.time() + interval) / SLOT)
        if slot not in self._slots:
            self._slots[slot] = []
            loop.call_at(slot * SLOT, self._release, slot)
        self._slots[slot].append(future := loop.create_future())
        return future

    def _release(self, slot: int) -> None:
        for future in self._slots.pop(slot):
            if not future.done():
                future.set_result(None)
