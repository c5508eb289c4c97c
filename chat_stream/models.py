"""The tables. Read them freely; `chat_stream.store` is their only writer.

JSON is kept as text: a JSON column would reorder keys, which changes a prompt's bytes.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar
from uuid import uuid4

from django.conf import settings
from django.core.files.storage import Storage, storages
from django.db import models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat_stream.conf import conf
from chat_stream.db import hold, in_groups, retrying
from chat_stream.protocol import Json, loads

KEY_LENGTH = 128
TITLE_LENGTH = 200

ERASED_FIRST = models.DO_NOTHING
"""Deleting a user erases their data first. A cascade would have the admin list every message and run."""

M = TypeVar("M", bound=models.Model)


class PrimaryManager(models.Manager[M]):
    """Never reads from a replica, whose lag would lose chunks and messages."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or router.db_for_write(self.model))


class KeyField(models.CharField):
    """An identifier that is compared exactly, on MySQL and MariaDB too."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        exact = {"collation": "utf8mb4_bin"} if connection.vendor == "mysql" else {}
        return {**super().db_parameters(connection), **exact}


class Status(models.TextChoices):
    STREAMING = "streaming", _("streaming")
    COMPLETED = "completed", _("completed")
    PAUSED = "paused", _("paused")
    STOPPED = "stopped", _("stopped")
    INTERRUPTED = "interrupted", _("interrupted")
    FAILED = "failed", _("failed")


class Trigger(models.TextChoices):
    MESSAGE = "message", _("message")
    REGENERATE = "regenerate", _("regenerate")
    CONTINUE = "continue", _("continue")


class ChatQuerySet(models.QuerySet["Chat"]):
    def delete(self) -> tuple[int, dict[str, int]]:
        def delete_all() -> tuple[int, dict[str, int]]:
            counts: Counter[str] = Counter()
            for group in in_groups(_keep_writers_out(self.values_list("pk", flat=True))):
                counts.update(models.QuerySet.delete(self.filter(pk__in=group))[1])
            return counts.total(), dict(counts)

        self._result_cache = None
        return retrying(delete_all)


class ChatManager(PrimaryManager["Chat"]):
    _queryset_class = ChatQuerySet


def _keep_writers_out(chat_ids: Iterable[int]) -> list[int]:
    """Lock chats and then their runs. Whoever adds a row holds one of them, so a cascade misses none."""
    held: list[int] = []
    run_ids: list[int] = []
    for group in in_groups(sorted(set(chat_ids))):
        held += hold(Chat.objects.filter(pk__in=group))
        run_ids += Run.objects.filter(chat__in=group).values_list("pk", flat=True)
    for group in in_groups(sorted(run_ids)):
        hold(Run.objects.filter(pk__in=group))
    return held


class Chat(models.Model):
    assistant = models.CharField(_("assistant"), max_length=100)
    owner = KeyField(_("owner"), max_length=200)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, ERASED_FIRST, null=True, related_name="+", verbose_name=_("user")
    )
    key = KeyField(_("key"), max_length=KEY_LENGTH)
    """The id that the client chose. It means something only within one owner's chats."""
    title = models.CharField(_("title"), max_length=TITLE_LENGTH, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now, db_index=True)

    objects = ChatManager()

    class Meta:
        verbose_name = _("chat")
        verbose_name_plural = _("chats")
        constraints = [models.UniqueConstraint(fields=["owner", "assistant", "key"], name="chat_stream_key")]
        indexes = [models.Index(fields=["owner", "assistant", "updated_at"], name="chat_stream_recent")]

    def __str__(self) -> str:
        return self.title or self.key

    def delete(self, using: Any = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        pk = self.pk

        def delete_it() -> tuple[int, dict[str, int]]:
            self.pk = pk  # Django clears it before the commit, which may fail.
            _keep_writers_out([pk])
            return models.Model.delete(self, using, keep_parents)

        return retrying(delete_it)


class Message(models.Model):
    """A node of a chat's tree. The `active` ones, by `position`, are the conversation as it stands."""

    chat = models.ForeignKey(Chat, models.CASCADE, related_name="messages", db_index=False)
    # Messages go only with their chat, and a cascade down a long chain would be a deep recursion.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    position = models.PositiveIntegerField()
    active = models.BooleanField(default=True)
    key = KeyField(max_length=KEY_LENGTH)
    """The message's id in the protocol. The versions of an edited message share it."""
    role = models.CharField(_("role"), max_length=16)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.COMPLETED)
    content = models.TextField()
    text = models.TextField(_("text"), blank=True)
    """Its text parts, for search."""
    digest = models.CharField(max_length=64, blank=True)
    """Of a user's text and files, to tell a retry from an edit."""
    feedback = models.SmallIntegerField(
        _("feedback"), null=True, choices=[(1, _("good")), (-1, _("bad"))], db_index=True
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    objects = PrimaryManager["Message"]()

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        indexes = [
            models.Index(fields=["chat", "position"], name="chat_stream_position"),
            models.Index(fields=["chat", "key"], name="chat_stream_message_key"),
        ]

    def __str__(self) -> str:
        return f"{self.role} {self.key}"

    @property
    def ui_message(self) -> Json:
        """The `UIMessage`, with the `private` data that never goes to a client."""
        message: Json = loads(self.content)
        return message


class Run(models.Model):
    """One stretch of work on an answer. An answer that pauses for an approval has several."""

    chat = models.ForeignKey(Chat, models.CASCADE, related_name="runs", verbose_name=_("chat"))
    message = models.ForeignKey(Message, models.CASCADE, related_name="runs")
    live_chat = models.OneToOneField(Chat, models.CASCADE, null=True, related_name="live_run")
    """Set only while the run is live, so the database allows one live run a chat."""
    status = models.CharField(
        _("status"), max_length=16, choices=Status, default=Status.STREAMING, db_index=True
    )
    trigger = models.CharField(_("trigger"), max_length=16, choices=Trigger)
    context = models.TextField()
    """JSON: the language, time zone and page context, the meters to charge and the calls answered."""

    first_seq = models.PositiveBigIntegerField()
    """Chunks are numbered through the whole chat, so a number also names its run."""
    fresh_seq = models.PositiveBigIntegerField()
    """Chunks before this one only rebuild the message as it stood when the run began."""
    last_seq = models.PositiveBigIntegerField(null=True)

    worker = models.CharField(_("worker"), max_length=100)
    renewed_at = models.DateTimeField()
    """The lease, by the database's clock."""
    watched_at = models.DateTimeField(null=True)
    """When another worker last had a reader."""
    stop_reason = models.CharField(_("stop reason"), max_length=16, blank=True)
    replays_owed = models.PositiveIntegerField(default=0)
    """How many clients were sent a history without this answer and have yet to resume."""

    error = models.TextField(_("error"), blank=True)
    trace = models.TextField(default="[]")
    """JSON: a record of each model call and tool call."""
    started_at = models.DateTimeField(_("started"), default=timezone.now, db_index=True)
    ended_at = models.DateTimeField(_("ended"), null=True)
    prune_at = models.DateTimeField(null=True, db_index=True)
    """When its chunks may go. Null while it is live, and once they have gone."""

    objects = PrimaryManager["Run"]()

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        permissions = [("stop_run", "Can stop a live run")]

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}"

    @property
    def is_live(self) -> bool:
        return self.status == Status.STREAMING


class ChunkBatch(models.Model):
    """The chunks of one run that were committed together, one JSON object a line."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="batches", db_index=False)
    first_seq = models.PositiveBigIntegerField()
    data = models.TextField()

    objects = PrimaryManager["ChunkBatch"]()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "first_seq"], name="chat_stream_seq")]

    def __str__(self) -> str:
        return f"{self.run_id}:{self.first_seq}"


class ApprovalRequest(models.Model):
    class State(models.TextChoices):
        PENDING = "pending", _("pending")
        APPROVED = "approved", _("approved")
        DENIED = "denied", _("denied")
        EXPIRED = "expired", _("expired")
        WITHDRAWN = "withdrawn", _("withdrawn")

    key = KeyField(max_length=64, unique=True)
    message = models.ForeignKey(Message, models.CASCADE, related_name="approvals")
    tool_call_id = models.CharField(max_length=64)
    tool_name = models.CharField(_("tool"), max_length=64)
    arguments = models.TextField(_("arguments"))
    prompt = models.TextField(_("question"), blank=True)
    permission = models.CharField(_("permission"), max_length=255, blank=True)
    """What a decider needs. Empty when the chat's owner decides."""
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.PENDING, db_index=True)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", verbose_name=_("decided by")
    )
    decided_at = models.DateTimeField(_("decided"), null=True)
    reason = models.TextField(_("reason"), blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires"))

    objects = PrimaryManager["ApprovalRequest"]()

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")

    def __str__(self) -> str:
        return self.prompt or self.tool_name


class ModelCall(models.Model):
    """What one call to a model used. It holds no text, and outlives its chat and its user."""

    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="calls")
    # Checking a constraint would make every stream wait for a tool that has locked its user's row.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        related_name="+",
        db_constraint=False,
        verbose_name=_("user"),
    )
    assistant = models.CharField(_("assistant"), max_length=100)
    model = models.CharField(_("model"), max_length=200, db_index=True)
    input_tokens = models.PositiveIntegerField(_("input tokens"))
    output_tokens = models.PositiveIntegerField(_("output tokens"))
    cached_tokens = models.PositiveIntegerField(_("cached tokens"))
    reasoning_tokens = models.PositiveIntegerField(_("reasoning tokens"))
    cost = models.DecimalField(_("cost"), max_digits=18, decimal_places=10, null=True)
    """US dollars at the price of the day. Null when the price was unknown."""
    estimated = models.BooleanField(_("estimated"))
    failed = models.BooleanField(_("failed"))
    first_token_ms = models.PositiveIntegerField(_("first token (ms)"), null=True)
    duration_ms = models.PositiveIntegerField(_("duration (ms)"))
    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)

    objects = PrimaryManager["ModelCall"]()

    class Meta:
        verbose_name = _("model call")
        verbose_name_plural = _("usage")

    def __str__(self) -> str:
        return self.model


class Meter(models.Model):
    """What has been used of a quota in its current period. Deleting chats does not wind it back."""

    key = KeyField(max_length=320, unique=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, ERASED_FIRST, null=True, related_name="+", db_constraint=False
    )
    resets_at = models.DateTimeField()
    messages = models.PositiveIntegerField(default=0)
    tokens = models.PositiveBigIntegerField(default=0)
    usd = models.DecimalField(max_digits=18, decimal_places=10, default=0)

    objects = PrimaryManager["Meter"]()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


def attachment_storage() -> Storage:
    return storages[conf().STORAGE]


def attachment_path(instance: models.Model, filename: str) -> str:
    # Unguessable and without an extension, in case the site serves this storage to the public.
    return f"chat-attachments/{uuid4().hex}"


class Attachment(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)
    chat = models.ForeignKey(Chat, models.CASCADE, null=True, related_name="attachments")
    """Null for an upload that has not been sent yet."""
    owner = KeyField(max_length=200, db_index=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, ERASED_FIRST, null=True, related_name="+")
    file = models.FileField(storage=attachment_storage, upload_to=attachment_path)
    filename = models.CharField(_("file name"), max_length=255)
    media_type = models.CharField(_("media type"), max_length=100)
    size = models.PositiveIntegerField(_("size"))
    digest = models.CharField(max_length=64)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    objects = PrimaryManager["Attachment"]()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.filename
