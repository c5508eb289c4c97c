"""Feeds for runs that other workers hold, filled from the database by one poll for all of them."""

import threading
import time

from chat_stream.models import Message, Run
from chat_stream.protocol import dumps, loads, unfold
from chat_stream.runtime.feed import Feed, wake
from chat_stream.store import chats, leases, log
from chat_stream.store.journal import Entry

MARK_INTERVAL = 1.0
"""How often a run's own worker is told that it has readers here."""
ENDINGS = ("finish", "abort", "error")


class Follower:
    def __init__(self) -> None:
        self.feeds: frozenset[Feed] = frozenset()
        self._changing = threading.Lock()
        self._marked_at: dict[int, float] = {}

    def find(self, run_id: int) -> Feed | None:
        return next((feed for feed in self.feeds if feed.run.pk == run_id), None)

    def adopt(self, feed: Feed) -> None:
        """Keep a feed filled for as long as it has readers."""
        with self._changing:
            self.feeds |= {feed}

    def poll(self) -> tuple[list[int], list[int]]:
        """Bring the feeds up to date. Returns the newly watched runs, and those whose lease has run out."""
        with self._changing:
            feeds = self.feeds = frozenset(feed for feed in self.feeds if feed.readers and not feed.ended)
        if not feeds:
            return [], []
        cursors = {feed.run.pk: feed.last_seq for feed in sorted(feeds, key=lambda feed: -feed.last_seq)}
        # Asked in this order, a run that has ended has all its chunks in the second answer.
        live = leases.expiry(cursors)
        entries = log.read(cursors)
        waiters = []
        for feed in feeds:
            fresh = [entry for entry in entries[feed.run.pk] if entry[0] > feed.last_seq]
            if feed.run.pk not in live:
                waiters += feed.publish(_with_ending(feed, fresh), end=True)
            elif fresh:
                waiters += feed.publish(fresh)
        wake(waiters)
        watched = {feed.run.pk for feed in feeds if feed.is_watched and not feed.ended}
        return self._mark(watched), [pk for pk, expired in live.items() if expired]

    def _mark(self, watched: set[int]) -> list[int]:
        now = time.monotonic()
        known = {pk: at for pk, at in self._marked_at.items() if pk in watched}
        due = [pk for pk in watched if pk not in known or now - known[pk] >= MARK_INTERVAL]
        marked = leases.mark_watched(due) if due else set()
        self._marked_at = known | dict.fromkeys(marked, now)
        return list(marked - known.keys())


def load(run: Run) -> Feed:
    entries = log.read({run.pk: 0})[run.pk]
    if entries:
        return Feed(run, entries, ended=not run.is_live)
    if not (message := Message.objects.filter(pk=run.message_id).first()):
        raise chats.not_found()
    # Its chunks were pruned, so the message stands in for them. They get no numbers to resume from.
    chunks = [*unfold(message.ui_message), {"type": "finish"}]
    return Feed(run, [(0, dumps(chunk)) for chunk in chunks], ended=True)


def _with_ending(feed: Feed, fresh: list[Entry]) -> list[Entry]:
    """A run that was deleted left no ending, and its readers still need one."""
    seq, data = (fresh or feed.entries or [(0, b'{"type":""}')])[-1]
    return fresh if loads(data)["type"] in ENDINGS else [*fresh, (seq + 1, dumps({"type": "abort"}))]
