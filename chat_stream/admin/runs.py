"""Runs: the list, the timeline with its chunk log, and stopping."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from chat_stream.admin import filters, formats, timeline, transcript
from chat_stream.admin.base import ReadOnlyAdmin
from chat_stream.models import Chat, ChunkBatch, Run
from chat_stream.runtime import turns

BATCHES_PER_PAGE = 200
STOP_REASON = "staff"


def may_stop(request: HttpRequest) -> bool:
    return request.user.has_perm("chat_stream.stop_run")


class RunAdmin(ReadOnlyAdmin):
    list_display = (
        "number",
        "chat_title",
        "visitor",
        "state",
        "tokens",
        "cost",
        "took",
        "started",
    )
    list_display_links = ("number", "chat_title")
    list_filter = (
        filters.UserFilter,
        filters.AssistantFilter,
        "status",
        filters.CalledModelFilter,
        filters.FeedbackFilter,
        filters.PeriodFilter,
    )
    paths = {
        "user": "chat__user",
        "assistant": "chat__assistant",
        "model": "run",
        "feedback": "runs",
        "date": "started_at",
    }
    ordering = ("-started_at",)
    search_fields = ("error", "chat__title", "chat__user")
    search_help_text = _("Words from an error or a chat's title, a user, or a run's number.")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return super().get_queryset(request).defer("trace", "context").prefetch_related("chat__user")

    def matching(self, term: str) -> Q:
        return super().matching(term) | (Q(pk=int(term)) if term.isdecimal() else Q())

    def complete(self, rows: list[Any]) -> None:
        usage = transcript.with_usage(Run.objects.filter(pk__in=[row.pk for row in rows]))
        by_pk = {each["pk"]: each for each in usage}
        for row in rows:
            row.usage = by_pk.get(row.pk, {})

    @admin.display(description=_("run"), ordering="pk")
    def number(self, run: Run) -> str:
        return str(run.pk)

    @admin.display(description=_("chat"))
    def chat_title(self, run: Run) -> str:
        return formats.name(run.chat)

    @admin.display(description=_("user"))
    def visitor(self, run: Run) -> str:
        return self.owner_link(run.chat)

    @admin.display(description=_("status"))
    def state(self, run: Run) -> str:
        return formats.badge(run.status, run.get_status_display())

    @admin.display(description=_("tokens"))
    def tokens(self, run: Any) -> str:
        return formats.count(run.usage.get("tokens"))

    @admin.display(description=_("cost"))
    def cost(self, run: Any) -> str:
        return formats.money(run.usage.get("cost"))

    @admin.display(description=_("duration"))
    def took(self, run: Run) -> str:
        return formats.duration(((run.ended_at or timezone.now()) - run.started_at).total_seconds() * 1000)

    @admin.display(description=_("started"), ordering="started_at")
    def started(self, run: Run) -> str:
        return formats.moment(run.started_at)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<object_id>/stop/", self.stop_view, "stop"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        run = self.find(request, object_id)
        self.complete([run])
        batches = ChunkBatch.objects.filter(run=run).order_by("first_seq")
        page = Paginator(batches, BATCHES_PER_PAGE).get_page(request.GET.get("p"))
        facts = {
            _("Status"): self.state(run),
            _("Stop reason"): run.stop_reason,
            _("User"): self.visitor(run),
            _("Assistant"): run.chat.assistant,
            _("Trigger"): run.get_trigger_display(),
            _("Started"): self.started(run),
            _("Duration"): self.took(run),
            _("Tokens"): self.tokens(run),
            _("Cost"): self.cost(run),
            _("Worker"): run.worker,
        }
        return self.page(
            request,
            "run",
            run,
            title=capfirst(str(run)),
            subtitle=str(run.chat),
            facts=facts,
            timeline=timeline.of(run),
            chunk_page=page,
            chunks=[entry for batch in page for entry in enumerate(batch.data.split("\n"), batch.first_seq)],
            may_view_chats=self.may_view(request, Chat),
            stoppable=run if run.is_live and may_stop(request) else None,
        )

    def stop_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        if not may_stop(request):
            raise PermissionDenied
        run = self.find(request, object_id)
        if run.is_live:
            turns.stop(run, STOP_REASON)
            self.log_change(request, run, "Stopped.")
            self.message_user(request, _("The run was told to stop."), "success")
        else:
            self.message_user(request, _("The run had already ended."), "warning")
        back = (Chat, run.chat_id) if "to_chat" in request.POST else (Run, run.pk)
        return HttpResponseRedirect(self.url(back[0], "change", back[1]))
