"""Removing the traces that a user leaves outside their own chats."""

from typing import Any

from django.db import transaction

from chat_stream.db import atomic, database, hold, locked
from chat_stream.engine.prompt import BEFORE_REASON
from chat_stream.models import ApprovalRequest, Attachment, Chat, ChunkBatch, Message, Meter, ModelCall, Run
from chat_stream.protocol import dumps, loads
from chat_stream.store import chats, log

QUOTED_CHARS = 200
"""A recorded prompt may be cut short, so a reason is recognised by its beginning."""


def bar_new_data(user: Any) -> None:
    """Until this transaction ends, no new row can refer to the user."""
    account = type(user)._base_manager.using(database().alias).filter(pk=user.pk)
    list(account.select_for_update().values_list("pk"))


def forget(user: Any) -> None:
    """Delete their uploads and meters, and take their name off usage records and decisions."""
    meters = Meter.objects.filter(user=user.pk)
    with atomic():
        Attachment.objects.filter(user=user.pk).delete()
        # A turn may hold a meter while it waits for a chat that is being erased. That one goes afterwards.
        Meter.objects.filter(pk__in=hold(meters, wait=False)).delete()
        transaction.on_commit(meters.delete, database().alias)
        ModelCall.objects.filter(user=user.pk).update(user=None)
        ApprovalRequest.objects.filter(decided_by=user.pk).update(decided_by=None, reason="")


def reasons_given(user: Any) -> list[ApprovalRequest]:
    return list(ApprovalRequest.objects.filter(decided_by=user.pk).exclude(reason=""))


def retract_reason(approval: ApprovalRequest) -> Run | None:
    """Take a decider's words out of a chat. Returns its live run, if any, which may still hold them."""
    row = Message.objects.filter(pk=approval.message_id)
    with atomic():
        chat = locked(Chat.objects.filter(pk__in=row.values("chat"))).first()
        if chat is None:
            return None
        message = locked(row).get().ui_message
        for part in message["parts"]:
            if part.get("approval", {}).get("id") == approval.key:
                part["approval"].pop("reason", None)
        log.save_message(approval.message_id, message)
        later = Run.objects.filter(chat=chat, live_chat=None, message__gte=approval.message_id)
        for run in later.only("trace"):
            _retract_from_run(run, BEFORE_REASON + approval.reason[:QUOTED_CHARS])
        return chats.live_run(chat)


def _retract_from_run(run: Run, quoted: str) -> None:
    trace = loads(run.trace)
    for record in trace:
        for sent in record.get("request", {}).get("messages", ()):
            if sent["role"] == "tool" and quoted in sent["content"]:
                sent["content"] = sent["content"].partition(quoted)[0]
    # Its chunks go early: the message stands in for them, as it does once they are pruned.
    Run.objects.filter(pk=run.pk).update(trace=dumps(trace).decode(), prune_at=None)
    ChunkBatch.objects.filter(run=run).delete()
