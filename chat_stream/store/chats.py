"""Finding and changing chats, outside a turn."""

from datetime import timedelta
from secrets import token_hex

from django.core import signing
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from chat_stream.db import atomic, hold, in_groups
from chat_stream.errors import ChatError
from chat_stream.models import KEY_LENGTH, TITLE_LENGTH, Attachment, Chat, Message, Run
from chat_stream.protocol import Json, clean_text, dumps, loads
from chat_stream.store import log, rows, tree
from chat_stream.store.owners import Owner
from chat_stream.store.search import mentions

PAGE_SIZE = 30
CURSOR_SALT = "chat_stream.cursor"
REPLAY_WINDOW = timedelta(seconds=60)
"""How long after a run's end a client that was sent the history without it may still come to resume."""


def owned(assistant: str, owner: Owner) -> QuerySet[Chat]:
    return Chat.objects.filter(owner=owner.key, assistant=assistant)


def find(assistant: str, owner: Owner, key: str, *, lock: bool = False) -> Chat | None:
    """The one owner check: every route finds its chat through this."""
    return rows.find(Chat, lock=lock, owner=owner.key, assistant=assistant, key=key)


def page(
    assistant: str, owner: Owner, *, cursor: str = "", search: str = ""
) -> tuple[list[Chat], str | None]:
    """Some chats, the latest first, and the cursor for the next ones."""
    mine = owned(assistant, owner).order_by("-updated_at", "-pk")
    if search := clean_text(search).strip()[:TITLE_LENGTH]:
        saying = Message.objects.filter(mentions("text", search), chat=OuterRef("pk"))
        mine = mine.filter(mentions("title", search) | Exists(saying))
    if cursor:
        try:
            moment, pk = signing.loads(cursor, salt=CURSOR_SALT)
        except signing.BadSignature:
            raise ChatError("invalid_request", _("That is not a cursor from this list.")) from None
        mine = mine.filter(Q(updated_at__lt=moment) | Q(updated_at=moment, pk__lt=pk))
    found = list(mine[: PAGE_SIZE + 1])
    if len(found) <= PAGE_SIZE:
        return found, None
    last = found[PAGE_SIZE - 1]
    return found[:PAGE_SIZE], signing.dumps([last.updated_at.isoformat(), last.pk], salt=CURSOR_SALT)


def not_found() -> ChatError:
    return ChatError("not_found", _("There is no such chat or message."), status=404)


def busy() -> ChatError:
    return ChatError(
        "busy", _("An answer is still being written. Try again shortly."), status=409, retry_after=1
    )


def last_run(chat: Chat) -> Run | None:
    return Run.objects.filter(chat=chat).defer("trace").order_by("-pk").first()


def live_run(chat: Chat) -> Run | None:
    return rows.find(Run, live_chat=chat.pk)


def run_holding(chat: Chat, seq: int) -> Run | None:
    return Run.objects.filter(chat=chat, first_seq__lte=seq).defer("trace").order_by("-pk").first()


def owe_replay(run: Run, *, owed: bool) -> None:
    """Note whether a history has just gone out without this run's answer."""
    if owed or run.replays_owed:
        with atomic():
            Run.objects.filter(pk=run.pk).update(replays_owed=F("replays_owed") + 1 if owed else 0)


def claim_replay(run: Run) -> bool:
    """Whether a client that asks to resume is waiting for this run, which may have ended meanwhile."""
    if not run.replays_owed or (run.ended_at and run.ended_at < timezone.now() - REPLAY_WINDOW):
        return run.is_live
    with atomic():
        claimed = Run.objects.filter(pk=run.pk, replays_owed__gt=0).update(replays_owed=F("replays_owed") - 1)
    return run.is_live or bool(claimed)


def as_title(text: str, length: int = TITLE_LENGTH) -> str:
    return Truncator(" ".join(clean_text(text[: length * 10]).split())).chars(length)[:TITLE_LENGTH]


def rename(chat: Chat, title: str, *, only_from: str | None = None) -> None:
    chat.title = as_title(title)
    unchanged = Chat.objects.filter(pk=chat.pk, **({} if only_from is None else {"title": only_from}))
    with atomic():
        unchanged.update(title=chat.title)


def delete(chats: QuerySet[Chat]) -> int:
    """Delete chats with all that they hold. A live run finds its row gone, and stops."""
    groups = in_groups(list(chats.values_list("pk", flat=True)))
    # A transaction for each group, so that a large job does not keep answers waiting.
    return sum(chats.filter(pk__in=group).delete()[1].get(Chat._meta.label, 0) for group in groups)


def get_message(chat: Chat, key: str) -> Message:
    for message in tree.with_key(chat, key):
        return message
    raise not_found()


def switch_version(chat: Chat, key: str, version: int) -> None:
    """Show another version of a message, counting from 1."""
    with atomic():
        hold(Chat.objects.filter(pk=chat.pk))
        if live_run(chat):
            raise busy()
        versions = list(tree.siblings(get_message(chat, key)))
        if not 1 <= version <= len(versions):
            raise not_found()
        if not versions[version - 1].active:
            tree.move_on_from(tree.active_path(chat).last())
            tree.show(chat, versions[version - 1])


def set_feedback(chat: Chat, key: str, value: int | None) -> None:
    with atomic():
        hold(Chat.objects.filter(pk=chat.pk))
        if not Message.objects.filter(chat=chat, key=key, role="assistant").update(feedback=value):
            raise not_found()


def record_late_result(run: Run, chunk: Json) -> bool:
    """Put a tool's result into a message whose run ended without it. False while the run is still ending."""
    with atomic():
        hold(Chat.objects.filter(pk=run.chat_id))
        if Run.objects.filter(live_chat=run.chat_id, message=run.message_id).exists():
            return False
        for saved in Run.objects.filter(pk=run.pk, worker=run.worker).select_related("message"):
            transcript = tree.reopen(saved.message)
            transcript.emit(chunk)
            log.save_message(run.message_id, transcript.fold.message)
            record = {"kind": "tool", "toolCallId": chunk["toolCallId"], **chunk["private"], "late": True}
            Run.objects.filter(pk=run.pk).update(trace=dumps([*loads(saved.trace), record]).decode())
    return True


def adopt(guest: Owner, owner: Owner) -> None:
    """Give a guest's chats and uploads to the user who has just logged in."""
    with atomic():
        taken = set(Chat.objects.filter(owner=owner.key).values_list("assistant", "key"))
        for chat in Chat.objects.filter(owner=guest.key):
            clash = (chat.assistant, chat.key) in taken
            key = f"{chat.key[: KEY_LENGTH - 9]}-{token_hex(4)}" if clash else chat.key
            Chat.objects.filter(pk=chat.pk).update(owner=owner.key, user=owner.user_id, key=key)
        Attachment.objects.filter(owner=guest.key).update(owner=owner.key, user=owner.user_id)
