"""Attachments in the site's storage."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.core.files.base import ContentFile
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.db import atomic, hold, in_groups, locked
from chat_stream.errors import ChatError
from chat_stream.models import Attachment, Chat
from chat_stream.protocol import Json, clean_text
from chat_stream.store.owners import Owner

SCHEME = "attachment:"
UNSENT_LIFETIME = timedelta(days=1)


@dataclass(frozen=True)
class NewFile:
    content: bytes
    media_type: str
    filename: str

    @cached_property
    def digest(self) -> str:
        return sha256(self.content).hexdigest()

    @property
    def size(self) -> int:
        return len(self.content)


def safe_name(filename: str) -> str:
    name = re.split(r"[/\\]", clean_text(filename))[-1]
    return "".join(filter(str.isprintable, name))[-255:].strip() or "file"


def save(file: NewFile, owner: Owner, chat: Chat | None = None) -> Attachment:
    """Store a file. One without a chat is an upload, which goes unless it is sent within a day."""
    attachment = Attachment(
        chat=chat,
        owner=owner.key,
        user_id=owner.user_id,
        filename=safe_name(file.filename),
        media_type=file.media_type,
        size=file.size,
        digest=file.digest,
    )
    attachment.file.save("content", ContentFile(file.content), save=False)
    try:
        with atomic():
            if chat:
                # Since the run began, a guest may have logged in, or the chat's deletion may have started.
                now = locked(Chat.objects.all()).values_list("owner", "user").get(pk=chat.pk)
                attachment.owner, attachment.user_id = now
            attachment.save(force_insert=True)
    except BaseException:
        attachment.file.delete(save=False)
        raise
    return attachment


def upload(file: NewFile, owner: Owner) -> Attachment:
    if unsent().filter(owner=owner.key).count() >= conf().MAX_UNSENT_UPLOADS:
        raise ChatError("too_many_uploads", _("Too many files are waiting to be sent."), status=429)
    return save(file, owner)


def unsent() -> QuerySet[Attachment]:
    return Attachment.objects.filter(chat=None)


def attach(upload: Attachment, chat: Chat) -> bool:
    """Give an unsent upload to a chat, in a transaction. False if it has gone, or been sent elsewhere."""
    # By its key first. Through the index of chats, MySQL would deadlock with `discard`.
    held = hold(Attachment.objects.filter(pk=upload.pk))
    return bool(unsent().filter(pk__in=held).update(chat=chat))


def find(owner: Owner, attachment_id: UUID) -> Attachment | None:
    return Attachment.objects.filter(pk=attachment_id, owner=owner.key).select_related("chat").first()


def as_part(file: Attachment | NewFile) -> Json:
    """A file that is not stored goes into the part whole."""
    if isinstance(file, Attachment):
        url = f"{SCHEME}{file.pk}"
    else:
        url = f"data:{file.media_type};base64,{b64encode(file.content).decode()}"
    facts = {"mediaType": file.media_type, "filename": file.filename, "private": {"size": file.size}}
    return {"type": "file", "url": url, **facts}


def read(url: str) -> bytes | None:
    """The content behind a file part's URL, or None if it has gone."""
    if url.startswith("data:"):
        return b64decode(url.partition(",")[2])
    attachment = url.startswith(SCHEME) and Attachment.objects.filter(pk=url.removeprefix(SCHEME)).first()
    return content_of(attachment) if attachment else None


def content_of(attachment: Attachment) -> bytes | None:
    if not attachment.file.storage.exists(str(attachment.file.name)):
        return None
    with suppress(FileNotFoundError), attachment.file.open("rb") as file:
        content: bytes = file.read()
        return content
    return None


def discard(uploads: QuerySet[Attachment]) -> None:
    """Delete unsent uploads, but not one that a turn is taking at this moment."""
    for group in in_groups(list(uploads.values_list("pk", flat=True))):
        with atomic():
            held = hold(Attachment.objects.filter(pk__in=group), wait=False)
            uploads.filter(pk__in=held).delete()


def prune_unsent() -> None:
    discard(unsent().filter(created_at__lt=timezone.now() - UNSENT_LIFETIME))


def delete_content(instance: Attachment, using: str, **kwargs: Any) -> None:
    """Receives `post_delete`, so that a file goes however its row does."""
    transaction.on_commit(partial(instance.file.storage.delete, str(instance.file.name)), using, robust=True)
