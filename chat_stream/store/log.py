"""Writing and reading the chunk log."""

from collections.abc import Mapping
from datetime import datetime
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from chat_stream.conf import conf
from chat_stream.db import ROWS_PER_STATEMENT, atomic, database, hold, in_groups
from chat_stream.models import ApprovalRequest, ChunkBatch, Message, Run, Status, Trigger
from chat_stream.protocol import Json, clean_text, dumps, loads, text_of, tool_name
from chat_stream.store import ledger, rows
from chat_stream.store.journal import Entry, Write


class Unsaved(NamedTuple):
    lost: set[int]
    """The runs that are no longer this worker's."""
    busy: set[int]
    """Those that another transaction holds, which may be the site's and may be long."""


def save(worker: str, writes: list[Write], *, given_up: set[int], again: bool) -> Unsaved:
    """Commit the writes of many runs at once, waiting for none of them.

    A run in `given_up` has a write missing, so nothing more of it is kept.
    `again` says that an earlier attempt failed, perhaps after it had committed.
    """
    with atomic():
        saved = {write.run.pk for write in writes if again and _is_saved(worker, write)} - given_up
        run_ids = {write.run.pk for write in writes if write.run.pk} - saved
        held = _own(worker, run_ids, lock=True)
        busy = _own(worker, run_ids - held, lock=False)
        lost = run_ids - busy - (held - given_up)
        skipped = lost | busy | saved
        kept = [write for write in writes if write.run.pk not in skipped]
        apply([*kept, *_orphans([write for write in writes if write.run.pk in lost])])
    return Unsaved(lost, busy)


def apply(writes: list[Write]) -> None:
    """Write, inside a transaction that holds the runs."""
    stored = [write for write in writes if write.run.pk]
    _insert([write for write in stored if write.stored])
    for write in stored:
        if write.message:
            save_message(write.run.message_id, write.message)
        if write.message and write.trace is not None:
            _end(write, write.message)
    ledger.record(writes)


def message_fields(message: Json) -> dict[str, str]:
    status = message["metadata"]["status"] if message["role"] == "assistant" else Status.COMPLETED
    return {"content": dumps(message).decode(), "text": text_of(message["parts"]), "status": status}


def save_message(message_id: int, message: Json) -> None:
    rows.update(Message, message_id, **message_fields(message))


def read(cursors: Mapping[int, int]) -> dict[int, list[Entry]]:
    """The chunks of each run that come after its cursor, which is where an earlier read ended."""
    entries: dict[int, list[Entry]] = {run_id: [] for run_id in cursors}
    for group in in_groups(cursors.items()):
        wanted = reduce(or_, (Q(run_id=run_id, first_seq__gt=after) for run_id, after in group))
        batches = ChunkBatch.objects.filter(wanted).order_by("run_id", "first_seq")
        for run_id, first_seq, data in batches.values_list("run_id", "first_seq", "data"):
            entries[run_id] += enumerate(data.encode().split(b"\n"), first_seq)
    return entries


def prune(limit: int = ROWS_PER_STATEMENT) -> int:
    """Delete the chunks of some runs that are past retention, and say how many runs that was."""
    due = list(Run.objects.filter(prune_at__lt=timezone.now()).values_list("pk", flat=True)[:limit])
    if due:
        with atomic():
            due = hold(Run.objects.filter(pk__in=due), wait=False)
            Run.objects.filter(pk__in=due).update(prune_at=None)
            ChunkBatch.objects.filter(run_id__in=due).delete()
    return len(due)


# The next two run for every token on an idle server, where the ORM would cost more than all the rest.


def _own(worker: str, run_ids: set[int], *, lock: bool) -> set[int]:
    """Those of the runs that are still this worker's. Once they are locked, nobody ends them under us."""
    found: set[int] = set()
    connection = database()
    features = connection.features
    locking = ""
    if lock and features.has_select_for_update:
        locking = connection.ops.for_update_sql(skip_locked=features.has_select_for_update_skip_locked)
    for group in in_groups(sorted(run_ids)):
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT id FROM {Run._meta.db_table} WHERE worker = %s AND ended_at IS NULL "
                f"AND id IN ({', '.join(['%s'] * len(group))}) ORDER BY id {locking}",
                [worker, *group],
            )
            found.update(row[0] for row in cursor.fetchall())
    return found


def _insert(writes: list[Write]) -> None:
    with database().cursor() as cursor:
        for group in in_groups(writes):
            batches = [(write.run.pk, write.first_seq, b"\n".join(write.stored).decode()) for write in group]
            cursor.execute(
                f"INSERT INTO {ChunkBatch._meta.db_table} (run_id, first_seq, data) "
                f"VALUES {', '.join(['(%s, %s, %s)'] * len(batches))}",
                [value for row in batches for value in row],
            )


def _is_saved(worker: str, write: Write) -> bool:
    return ChunkBatch.objects.filter(run=write.run.pk, run__worker=worker, first_seq=write.first_seq).exists()


def _orphans(lost: list[Write]) -> list[Write]:
    """A run that was deleted still spent money. One that was taken over is counted by whoever took it."""
    orphans = []
    for write in lost:
        if write.calls and not Run.objects.filter(pk=write.run.pk).exists():
            # Its user may have been erased.
            context = dumps({**loads(write.run.context), "user": None}).decode()
            orphans.append(Write(Run(context=context), write.first_seq, calls=write.calls))
    return orphans


def _end(write: Write, message: Json) -> None:
    run, now = write.run, timezone.now()
    fields = {
        "status": message["metadata"]["status"],
        "live_chat": None,
        "last_seq": write.first_seq + len(write.stored) - 1,
        "stop_reason": run.stop_reason,
        "error": clean_text(run.error),
        "trace": dumps(write.trace).decode(),
        "ended_at": now,
        "prune_at": now + conf().CHUNK_RETENTION,
    }
    rows.update(Run, run.pk, **fields)
    for name, value in fields.items():
        setattr(run, name, value)
    if run.status == Status.PAUSED:
        write.approvals = _request_approvals(run, message)
    elif run.trigger == Trigger.CONTINUE:
        withdraw_approvals(run.message_id)


def withdraw_approvals(message_id: int) -> None:
    pending = ApprovalRequest.objects.filter(message_id=message_id, state=ApprovalRequest.State.PENDING)
    pending.update(state=ApprovalRequest.State.WITHDRAWN, decided_at=timezone.now())


def _request_approvals(run: Run, message: Json) -> list[ApprovalRequest]:
    known = set(ApprovalRequest.objects.filter(message_id=run.message_id).values_list("key", flat=True))
    return [
        ApprovalRequest.objects.create(
            key=part["approval"]["id"],
            message_id=run.message_id,
            tool_call_id=part["toolCallId"],
            tool_name=tool_name(part),
            arguments=dumps(part["input"]).decode(),
            prompt=part["approval"].get("requestReason", ""),
            permission=part["private"]["permission"],
            expires_at=datetime.fromisoformat(part["private"]["expiresAt"]),
        )
        for part in message["parts"]
        if part.get("state") == "approval-requested" and part["approval"]["id"] not in known
    ]
