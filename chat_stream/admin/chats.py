"""Chats: the list, the transcript with its files and live answer, and deletion."""

from contextlib import nullcontext
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.db import router
from django.db.models import (
    Count,
    Exists,
    OuterRef,
    ProtectedError,
    Q,
    QuerySet,
    RestrictedError,
    Subquery,
    Sum,
)
from django.db.models.deletion import Collector
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from chat_stream.admin import filters, formats, transcript
from chat_stream.admin.base import ReadOnlyAdmin
from chat_stream.admin.runs import may_stop
from chat_stream.db import atomic
from chat_stream.errors import ChatError
from chat_stream.models import ApprovalRequest, Attachment, Chat, Message, ModelCall, Run, Status
from chat_stream.protocol import loads
from chat_stream.rendering import LiveMessage, Viewer
from chat_stream.runtime import turns
from chat_stream.store import chats
from chat_stream.store.search import mentions
from chat_stream.views.files import file_response
from chat_stream.views.streaming import event_stream

NAMED_IN_DELETION = 20


class ChatAdmin(ReadOnlyAdmin):
    list_display = ("name", "visitor", "assistant", "status", "feedback", "cost", "updated")
    list_filter = (
        filters.UserFilter,
        filters.AssistantFilter,
        filters.AnswerStatusFilter,
        filters.CalledModelFilter,
        filters.FeedbackFilter,
        filters.PeriodFilter,
    )
    paths = {
        "user": "user",
        "assistant": "assistant",
        "status": "chat",
        "model": "run__chat",
        "feedback": "chat",
        "date": "updated_at",
    }
    list_select_related = ("user",)
    ordering = ("-updated_at",)
    search_fields = ("title", "user")
    search_help_text = _("Words or a quoted phrase from any message, a user, or a chat's id.")

    def matching(self, term: str) -> Q:
        said = Message.objects.filter(mentions("text", term), chat=OuterRef("pk"))
        return super().matching(term) | Q(key=term) | Q(Exists(said))

    def complete(self, rows: list[Any]) -> None:
        last = Run.objects.filter(chat=OuterRef("pk")).order_by("-pk").values("message__status")[:1]
        calls = ModelCall.objects.filter(run__chat=OuterRef("pk")).values("run__chat")
        page = Chat.objects.filter(pk__in=[row.pk for row in rows])
        facts = page.values("pk").annotate(
            length=Count("messages"),
            good=Count("messages", filter=Q(messages__feedback=1)),
            bad=Count("messages", filter=Q(messages__feedback=-1)),
        )
        latest = page.values("pk").annotate(
            status=Subquery(last), cost=Subquery(calls.annotate(total=Sum("cost")).values("total"))
        )
        by_pk = {row.pk: row for row in rows}
        for row in rows:
            # Another request may delete it between the queries.
            row.facts = {"length": 0, "good": 0, "bad": 0, "status": None, "cost": None}
        for found in (*facts, *latest):
            by_pk[found["pk"]].facts |= found

    @admin.display(description=_("title"))
    def name(self, chat: Chat) -> str:
        return formats.name(chat)

    @admin.display(description=_("user"))
    def visitor(self, chat: Chat) -> str:
        return self.owner_link(chat)

    @admin.display(description=_("last answer"))
    def status(self, chat: Any) -> str | None:
        status = chat.facts["status"]
        return formats.badge(status, Status(status).label) if status else None

    @admin.display(description=_("feedback"))
    def feedback(self, chat: Any) -> str:
        labels = {"good": gettext("%d good"), "bad": gettext("%d bad")}
        given = [
            formats.badge(kind, label % chat.facts[kind])
            for kind, label in labels.items()
            if chat.facts[kind]
        ]
        return format_html_join(" ", "{}", zip(given))

    @admin.display(description=_("cost"))
    def cost(self, chat: Any) -> str:
        return formats.money(chat.facts["cost"])

    @admin.display(description=_("updated"), ordering="updated_at")
    def updated(self, chat: Chat) -> str:
        return formats.moment(chat.updated_at)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<object_id>/files/<uuid:file_id>/", self.file_view, "file"),
            self.route("<object_id>/watch/<int:message_id>/", self.watch_view, "watch"),
            *super().get_urls(),
        ]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        chat = self.find(request, object_id)
        self.complete([chat])
        asked = request.GET.get("message", "")[:20]
        through = int(asked) if asked.isdecimal() else None
        shown = transcript.read(chat, self._viewer(chat), through=through, page_number=request.GET.get("p"))
        may_view_runs = self.may_view(request, Run)
        pending = ApprovalRequest.objects.filter(
            message__chat=chat, state=ApprovalRequest.State.PENDING, expires_at__gt=timezone.now()
        )
        facts = {
            _("User"): self.visitor(chat),
            _("Assistant"): chat.assistant,
            _("Last answer"): self.status(chat),
            _("Messages"): formats.count(chat.facts["length"]),
            _("Cost"): self.cost(chat),
            _("Created"): formats.moment(chat.created_at),
            _("Id"): chat.key,
        }
        return self.page(
            request,
            "chat",
            chat,
            facts=facts,
            transcript=shown,
            through=through,
            may_view_runs=may_view_runs,
            stoppable=chats.live_run(chat) if may_view_runs and may_stop(request) else None,
            pending=pending if self.may_view(request, ApprovalRequest) else (),
            files=Attachment.objects.filter(chat=chat).order_by("created_at"),
        )

    def file_view(self, request: HttpRequest, object_id: str, file_id: UUID) -> HttpResponse:
        attachment = get_object_or_404(Attachment, chat=self.find(request, object_id), pk=file_id)
        try:
            return file_response(attachment)
        except ChatError:
            raise Http404 from None

    def watch_view(self, request: HttpRequest, object_id: str, message_id: int) -> HttpResponseBase:
        """Staff do not count as readers, so they keep no abandoned answer going."""
        chat = self.find(request, object_id)
        run = Run.objects.filter(chat=chat, message__pk=message_id).order_by("-pk").first()
        if run is None:
            return HttpResponse(status=204)
        live = LiveMessage(self._viewer(chat))
        reader = turns.follow(run, watching=False)
        return event_stream(request, reader, lambda batch: live.frame(loads(data) for _seq, data in batch))

    def _viewer(self, chat: Chat) -> Viewer:
        # The live view asks outside the request, where a site's script prefix or language is not known.
        stand_in = str(UUID(int=0))
        url = self.url(Chat, "file", chat.pk, stand_in)
        return Viewer(lambda file_id: url.replace(stand_in, file_id), staff=True)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return admin.ModelAdmin.has_delete_permission(self, request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Counts instead of every row. Leave to delete a chat covers what is in it."""
        doomed = (
            objs if isinstance(objs, QuerySet) else Chat.objects.filter(pk__in=[each.pk for each in objs])
        )
        counts = {
            Chat._meta.verbose_name_plural: doomed.count(),
            Message._meta.verbose_name_plural: Message.objects.filter(chat__in=doomed).count(),
            _("files"): Attachment.objects.filter(chat__in=doomed).count(),
        }
        names = [str(chat) for chat in doomed[:NAMED_IN_DELETION]]
        if more := counts[Chat._meta.verbose_name_plural] - len(names):
            names.append(ngettext("and %d more chat", "and %d more chats", more) % more)
        return names, counts, set(), _protectors(doomed)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """A title is its owner's words, which must not outlast the chat in the admin's log."""
        return super().log_deletions(request, [Chat(pk=chat.pk, key=f"#{chat.pk}") for chat in queryset])  # type: ignore[arg-type]

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        # Django's own transaction reads first, so SQLite would fail it while any answer is being written.
        with atomic() if request.method == "POST" else nullcontext():
            return super().delete_view(request, object_id, extra_context)

    def delete_model(self, request: HttpRequest, obj: Chat) -> None:
        turns.delete_chats(Chat.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Chat]) -> None:
        turns.delete_chats(queryset)


def _protectors(doomed: QuerySet[Chat]) -> list[str]:
    """The site's own rows that forbid the deletion."""
    try:
        Collector(router.db_for_write(Chat)).collect(doomed)
    except (ProtectedError, RestrictedError) as error:
        return [f"{row._meta.verbose_name}: {row}" for row in error.args[1]]
    return []
