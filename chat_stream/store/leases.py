"""Who holds a live run, who wants it stopped, and what happens when its worker is gone."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.db.models.functions import Now
from django.utils import translation
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.db import atomic, database, hold, locked, retrying
from chat_stream.errors import ChatError
from chat_stream.models import Chat, Run
from chat_stream.protocol import loads
from chat_stream.store import log
from chat_stream.store.journal import Journal, Write


def live_runs() -> QuerySet[Run]:
    # SQLite uses the index for a range, but not always for "is not null".
    return Run.objects.filter(live_chat__gt=0)


def _to_lock(run_ids: Collection[int]) -> QuerySet[Run]:
    """Live runs by primary key alone. Through another index, MySQL would deadlock with a run's ending."""
    return Run.objects.filter(pk__in=run_ids, ended_at=None)


def interruption() -> ChatError:
    return ChatError("interrupted", _("The answer was interrupted. Please try again."))


def _expired() -> Q:
    return Q(renewed_at__lt=Now() - timedelta(seconds=conf().LEASE_SECONDS))


def renew(run_ids: Collection[int]) -> None:
    _touch(run_ids, "renewed_at")


def mark_watched(run_ids: Collection[int]) -> set[int]:
    """Returns the runs that were marked."""
    return _touch(run_ids, "watched_at")


def _touch(run_ids: Collection[int], column: str) -> set[int]:
    """A run that is locked waits for the next time, as its holder may be slow or frozen."""
    with atomic():
        held = set(hold(_to_lock(run_ids), wait=False))
        Run.objects.filter(pk__in=held).update(**{column: Now()})
    return held


def request_stop(run_id: int, reason: str) -> None:
    retrying(lambda: _to_lock([run_id]).filter(stop_reason="").update(stop_reason=reason))


def states(worker: str) -> dict[int, tuple[str, datetime | None]]:
    """The stop reason and remote reader's mark of each run that this worker holds."""
    with database().cursor() as cursor:
        # Asked several times a second, and the marks are only compared with one another.
        cursor.execute(
            f"SELECT id, stop_reason, watched_at FROM {Run._meta.db_table} "
            "WHERE live_chat_id > 0 AND worker = %s",
            [worker],
        )
        return {row[0]: row[1:] for row in cursor.fetchall()}


def count_live(owner_key: str) -> int:
    with database().cursor() as cursor:
        cursor.execute(
            f"SELECT COUNT(*) FROM {Run._meta.db_table} run JOIN {Chat._meta.db_table} chat "
            "ON chat.id = run.live_chat_id WHERE chat.owner = %s",
            [owner_key],
        )
        return int(cursor.fetchone()[0])


def expiry(run_ids: Collection[int] | None = None) -> dict[int, bool]:
    """For each of these runs (or of all) that is live: whether its lease has run out."""
    runs = live_runs() if run_ids is None else live_runs().filter(pk__in=run_ids)
    return dict(runs.values_list("pk", ExpressionWrapper(_expired(), BooleanField())))


def recover(run_id: int) -> Write | None:
    """End a run whose lease has run out, from its log alone. None if it needs no help after all."""
    with atomic():
        run = locked(_to_lock([run_id]).filter(_expired()), wait=False).first()
        if run is None:
            return None
        entries = log.read({run_id: 0})[run_id]
        journal = Journal(run, (loads(data) for _seq, data in entries), next_seq=entries[-1][0] + 1)
        if run.stop_reason:
            journal.transcript.close("stopped")
        else:
            run.error = f"The worker {run.worker} stopped renewing its lease."
            with translation.override(loads(run.context)["language"]):
                journal.transcript.close("interrupted", interruption(), run.error)
        write = journal.take()
        log.apply([write])
        # Should its worker wake, it must find nothing here that is still its own.
        Run.objects.filter(pk=run_id).update(worker="")
        return write
