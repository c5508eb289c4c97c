"""A chat's tree of messages, and the active path through it."""

from collections import defaultdict

from django.db.models import QuerySet

from chat_stream.db import in_groups
from chat_stream.engine.transcript import Transcript
from chat_stream.models import Chat, Message, Status
from chat_stream.protocol import Json, loads, unfold
from chat_stream.store import log, rows


def active_path(chat: Chat) -> QuerySet[Message]:
    return Message.objects.filter(chat=chat, active=True).order_by("position")


def history(chat: Chat, before: int) -> list[Json]:
    return [
        loads(row) for row in active_path(chat).filter(position__lt=before).values_list("content", flat=True)
    ]


def with_key(chat: Chat, key: str) -> list[Message]:
    """The messages that have this id: the active one first, then the newest."""
    return sorted(
        Message.objects.filter(chat=chat, key=key), key=lambda each: (each.active, each.pk), reverse=True
    )


def siblings(message: Message) -> QuerySet[Message]:
    """A message's versions, itself included, oldest first."""
    return Message.objects.filter(
        chat_id=message.chat_id, position=message.position, parent_id=message.parent_id
    ).order_by("pk")


def versions(messages: list[Message]) -> dict[int, tuple[int, int]]:
    """For each of these active messages that has other versions: which it is, from 1, and of how many."""
    if not messages:
        return {}
    positions = [message.position for message in messages]
    others = Message.objects.filter(
        chat_id=messages[0].chat_id, active=False, position__range=(min(positions), max(positions))
    )
    by_parent: dict[int | None, list[int]] = defaultdict(list)
    for pk, parent in others.values_list("pk", "parent_id"):
        by_parent[parent].append(pk)
    groups = {each.pk: sorted({each.pk, *by_parent[each.parent_id]}) for each in messages}
    return {pk: (group.index(pk) + 1, len(group)) for pk, group in groups.items() if len(group) > 1}


def add(chat: Chat, parent: Message | None, message: Json, digest: str = "") -> Message:
    """Add a message at the end of the active path, which must be `parent`."""
    row = Message(
        chat=chat,
        parent=parent,
        position=parent.position + 1 if parent else 0,
        key=message["id"],
        role=message["role"],
        digest=digest,
        **log.message_fields(message),
    )
    return rows.insert(row)


def cut_back_to(chat: Chat, message: Message | None) -> None:
    """Make the active path end at this message. What came after it is kept, as another branch."""
    if message and not message.active:
        _activate(chat, message, to_leaf=False)
    else:
        active_path(chat).filter(position__gt=message.position if message else -1).update(active=False)


def show(chat: Chat, message: Message) -> None:
    """Make the active path run through this message, and on to its newest descendant."""
    _activate(chat, message, to_leaf=True)


def _activate(chat: Chat, message: Message, *, to_leaf: bool) -> None:
    nodes = list(Message.objects.filter(chat=chat).order_by("pk").values_list("pk", "parent_id", "active"))
    parents = {pk: parent for pk, parent, _ in nodes}
    below = {message.pk}
    if to_leaf:
        # A parent is older than its children, so one pass finds every descendant.
        for pk, parent, _ in nodes:
            if parent in below:
                below.add(pk)
    path = set()
    step: int | None = max(below)
    while step:
        path.add(step)
        step = parents[step]
    changes = defaultdict(list)
    for pk, _, active in nodes:
        if active != (pk in path):
            changes[not active].append(pk)
    for active, pks in changes.items():
        for group in in_groups(pks):
            Message.objects.filter(pk__in=group).update(active=active)


def reopen(message: Message) -> Transcript:
    """A transcript for changing a message that has no live run."""
    return Transcript.of(unfold(message.ui_message))


def move_on_from(leaf: Message | None) -> None:
    """Settle whatever a paused answer was waiting for."""
    if leaf and leaf.status == Status.PAUSED:
        transcript = reopen(leaf)
        transcript.close("completed")
        log.save_message(leaf.pk, transcript.fold.message)
        log.withdraw_approvals(leaf.pk)
