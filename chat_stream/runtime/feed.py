"""A run's committed chunks in memory, and the readers that follow them from any thread or loop."""

import asyncio
import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from weakref import ref

from chat_stream.conf import conf
from chat_stream.models import Run
from chat_stream.store.journal import Entry

SYNC_HEARTBEAT = 2.0
"""A WSGI server notices that its client has gone only when it writes."""

Waiter = asyncio.Future[None] | threading.Event


class Feed:
    """Readers share one list and hold only a position in it, so a stalled one costs no memory here."""

    def __init__(self, run: Run, entries: list[Entry], *, ended: bool = False) -> None:
        self.run = run
        self.entries = entries
        self.ended = ended
        self.readers: dict[int, ref[Reader]] = {}
        """Weak, as a server may drop a response without closing it."""

    @property
    def last_seq(self) -> int:
        return self.entries[-1][0] if self.entries else 0

    @property
    def is_watched(self) -> bool:
        return any(reader.watching for reader in self._readers())

    def publish(self, entries: list[Entry], *, end: bool = False) -> list[Waiter]:
        """Add committed chunks, and return the readers to pass to `wake`."""
        self.entries += entries
        self.ended = self.ended or end
        return [reader.waiter for reader in self._readers() if reader.waiter]

    def dismiss_readers(self) -> None:
        for reader in self._readers():
            reader.close()

    def _readers(self) -> list["Reader"]:
        return [reader for weak in list(self.readers.values()) if (reader := weak())]


def wake(waiters: Iterable[Waiter]) -> None:
    """Wake readers, with one call across threads for each event loop."""
    by_loop = defaultdict(list)
    for waiter in waiters:
        if isinstance(waiter, threading.Event):
            waiter.set()
        else:
            by_loop[waiter.get_loop()].append(waiter)
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # That loop has closed.
            loop.call_soon_threadsafe(_resolve, futures)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


class Reader:
    """Yields batches of chunks, sync or async, until the run ends. An empty one is a heartbeat."""

    def __init__(
        self, feed: Feed, after: int = 0, *, lead: Iterable[Entry] = (), watching: bool = True
    ) -> None:
        self.feed = feed
        self.watching = watching
        """Whether it keeps an unwatched run from being stopped."""
        self.waiter: Waiter | None = None
        self.closed = False
        self.is_complete = False
        self._after = after
        self._index = 0
        self._lead = list(lead)
        key, readers = id(self), feed.readers
        readers[key] = ref(self, lambda _: readers.pop(key, None))

    def close(self) -> None:
        self.closed = True
        self.feed.readers.pop(id(self), None)
        if self.waiter:
            wake([self.waiter])

    def _take(self) -> tuple[list[Entry], bool]:
        # Read in this order, no chunk can slip in between the batch and the end.
        self.is_complete = self.feed.ended
        ended = self.is_complete or self.closed
        batch = self.feed.entries[self._index :]
        self._index += len(batch)
        if self._after:
            batch = batch[bisect_right(batch, self._after, key=itemgetter(0)) :]
            self._after = 0 if batch else self._after
        if self._lead:
            batch, self._lead = self._lead + batch, []
        return batch, ended

    def __iter__(self) -> Iterator[list[Entry]]:
        self.waiter = event = threading.Event()
        quiet = min(conf().HEARTBEAT_SECONDS, SYNC_HEARTBEAT)
        try:
            while True:
                event.clear()
                batch, ended = self._take()
                if batch:
                    yield batch
                if ended:
                    return
                if not event.wait(quiet):
                    yield []
        finally:
            self.close()

    async def __aiter__(self) -> AsyncIterator[list[Entry]]:
        loop, interval = asyncio.get_running_loop(), conf().HEARTBEAT_SECONDS
        beat_due = False
        timer: asyncio.TimerHandle

        def beat() -> None:
            nonlocal timer, beat_due
            if not self.closed:
                timer, beat_due = loop.call_later(interval, beat), True
                _resolve([future])

        timer = loop.call_later(interval, beat)
        try:
            while True:
                self.waiter = future = loop.create_future()
                batch, ended = self._take()
                if batch or beat_due:
                    beat_due = False
                    yield batch
                if ended:
                    return
                await future
        finally:
            timer.cancel()
            self.close()
