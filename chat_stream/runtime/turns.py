"""Starting, following and stopping runs. These block, and are called from a request's thread."""

import time

from django.db.models import QuerySet
from django.db.transaction import TransactionManagementError
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.db import database, release_connections
from chat_stream.errors import ChatError
from chat_stream.models import Chat, Run
from chat_stream.protocol import Json, dumps, loads
from chat_stream.runtime import follower
from chat_stream.runtime.feed import Feed, Reader
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.runtime.run import LOST, LiveRun
from chat_stream.runtime.titles import name_chat
from chat_stream.store import admission, chats, leases
from chat_stream.store.turns import Announce, Continue, Question, Regenerate, Turn

STOP_WAIT = 3.0


def start(turn: Turn) -> Reader:
    """Start the turn's run, or join the one that already answers it."""
    runtime = get_runtime()
    if database().in_atomic_block and not database().allow_thread_sharing:
        raise TransactionManagementError(
            "A run cannot start inside a transaction, where its worker would not see it. "
            "Use transaction.on_commit(), or chat_stream.testing in a TestCase."
        )
    _check_capacity()
    # Long enough for the lease of a dead worker to run out.
    deadline = time.monotonic() + conf().LEASE_SECONDS + 5
    if isinstance(turn.action, Announce):
        deadline += turn.assistant.total_timeout
    while isinstance(outcome := admission.admit(turn, runtime.worker), admission.Blocked):
        if isinstance(turn.action, Question | Regenerate):
            _request_stop(outcome.run, "superseded")
        if not _wait_for_end(outcome.run, deadline):
            raise chats.busy()
        _check_capacity()
    continuing = isinstance(turn.action, Continue)
    if isinstance(outcome, admission.Known):
        return follow(outcome.run, fresh_only=continuing)
    live = LiveRun(turn, outcome, runtime)
    reader = _reader(live.feed, fresh_only=continuing)
    runtime.launch(live)
    if turn.assistant.title_model and outcome.chat and outcome.run.first_seq == 1 and outcome.history:
        name_chat(runtime, turn, outcome.chat, outcome.history[0])
    return reader


def start_unstored(turn: Turn, history: list[Json]) -> LiveRun:
    _check_capacity()
    runtime = get_runtime()
    live = LiveRun(turn, admission.admit_unstored(turn, history), runtime)
    runtime.launch(live)
    return live


def follow(run: Run, after: int = 0, *, fresh_only: bool = False, watching: bool = True) -> Reader:
    """Read any run, whoever holds it: its whole message, or what comes after a chunk."""
    runtime = get_runtime()
    live = runtime.by_id.get(run.pk)
    feed = live.feed if live else runtime.follower.find(run.pk) or follower.load(run)
    reader = _reader(feed, after, fresh_only=fresh_only, watching=watching)
    # Asked again now that it has a reader, in case the run has just been lost and its feed dropped as unread.
    if not feed.ended and not (live and run.pk in runtime.by_id):
        runtime.follower.adopt(feed)
        runtime.nudge()
    return reader


def resumable(chat: Chat, *, after: int | None = None, named: int | None = None) -> Run | None:
    """The run that a client should be sent, given the last chunk or the run that it has seen."""
    if after:
        run = chats.run_holding(chat, after)
        return run if run and (run.is_live or (run.prune_at and after < (run.last_seq or 0))) else None
    if named:
        # The message may have gone on in a later run, which replays all of it.
        run = chats.run_holding(chat, named)
        run = run and Run.objects.filter(message=run.message_id).order_by("-pk").first()
        if run:
            chats.claim_replay(run)
        return run
    run = chats.last_run(chat)
    return run if run and (chats.claim_replay(run) or after == 0) else None


def stop(run: Run, reason: str = "requested") -> None:
    """Stop a run on whichever worker, and wait a moment for its ending to be stored."""
    _request_stop(run, reason)
    _wait_for_end(run, time.monotonic() + STOP_WAIT)


def delete_chats(doomed: QuerySet[Chat]) -> int:
    """Delete chats. Their live runs stop at once here, and at their next poll on other workers."""
    live = list(leases.live_runs().filter(chat__in=doomed).values_list("pk", flat=True))
    count = chats.delete(doomed)
    for run_id in live:
        get_runtime().stop(run_id, LOST)
        get_runtime().nudge(run_id)
    return count


def _request_stop(run: Run, reason: str) -> None:
    runtime = get_runtime()
    runtime.stop(run.pk, reason)
    leases.request_stop(run.pk, reason)
    runtime.nudge(run.pk)


def _wait_for_end(run: Run, deadline: float) -> bool:
    try:
        reader = follow(run, watching=False)
    except ChatError:  # Its chat has been deleted.
        return True
    release_connections()
    for _batch in reader:
        if time.monotonic() > deadline:
            return False
    return reader.is_complete and time.monotonic() <= deadline


def _reader(feed: Feed, after: int = 0, *, fresh_only: bool, watching: bool = True) -> Reader:
    run = feed.run
    if not fresh_only:
        return Reader(feed, after, watching=watching)
    # The client holds the message already. It needs a `start`, and then only what is new.
    start = (run.fresh_seq - 1, dumps({"type": "start", "messageId": loads(feed.entries[0][1])["messageId"]}))
    return Reader(feed, run.fresh_seq - 1, lead=[start], watching=watching)


def _check_capacity() -> None:
    runtime = get_runtime()
    if runtime.draining or len(runtime.runs) >= conf().MAX_RUNS_PER_PROCESS:
        raise ChatError(
            "overloaded", _("The assistant is busy. Try again shortly."), status=503, retry_after=2
        )
