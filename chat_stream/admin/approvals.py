"""The queue of tool calls that wait for a decision."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timeuntil
from django.utils.translation import gettext_lazy as _

from chat_stream.admin import filters, formats
from chat_stream.admin.base import ReadOnlyAdmin
from chat_stream.assistants import registry
from chat_stream.errors import ChatError
from chat_stream.generation import decide
from chat_stream.models import ApprovalRequest, Chat
from chat_stream.protocol import loads
from chat_stream.rendering import as_text
from chat_stream.store.approvals import may_decide
from chat_stream.store.owners import Owner

State = ApprovalRequest.State

MAX_REASON_CHARS = 2_000


def state_of(approval: ApprovalRequest) -> ApprovalRequest.State:
    """A request that runs out of time is not written to until someone answers it."""
    is_late = approval.state == State.PENDING and approval.expires_at <= timezone.now()
    return State.EXPIRED if is_late else State(approval.state)


class StateFilter(filters.Choice):
    """Pending, unless another state is asked for."""

    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> filters.Choices:
        return [*State.choices, ("any", _("all"))]

    def value(self) -> str:
        return super().value() or State.PENDING

    def choices(self, changelist: Any) -> Iterator[Any]:
        _unfiltered, *choices = super().choices(changelist)
        return iter(choices)

    def matching(self, value: str) -> Q:
        late = Q(state=State.PENDING, expires_at__lte=timezone.now())
        if value == State.EXPIRED:
            return Q(state=value) | late
        return Q() if value == "any" else Q(state=value) & ~late


class DeciderFilter(filters.Choice):
    title = _("decider")
    parameter_name = "decider"

    def lookups(self, request: HttpRequest, model_admin: Any) -> filters.Choices:
        return [("staff", _("staff")), ("visitor", _("the visitor"))]

    def matching(self, value: str) -> Q:
        return ~Q(permission="") if value == "staff" else Q(permission="")


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", _("Approve")), ("deny", _("Decline"))])
    reason = forms.CharField(
        label=_("Reason"),
        help_text=_("Optional. The visitor can read it, and the model is told why a call was declined."),
        required=False,
        max_length=MAX_REASON_CHARS,
        widget=forms.Textarea({"rows": 3}),
    )


class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ("question", "tool_name", "visitor", "status", "decider", "created", "time_left")
    list_filter = (
        StateFilter,
        DeciderFilter,
        filters.UserFilter,
        filters.AssistantFilter,
        filters.PeriodFilter,
    )
    paths = {
        "state": "state",
        "decider": "permission",
        "user": "message__chat__user",
        "assistant": "message__chat__assistant",
        "date": "created_at",
    }
    search_fields = ("prompt", "tool_name", "arguments", "message__chat__user")
    search_help_text = _("Words from a question or its arguments, a tool, or a user.")

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApprovalRequest]:
        rows = super().get_queryset(request).select_related("message__chat__user", "decided_by")
        return rows.defer("message__content", "message__text")

    def get_ordering(self, request: HttpRequest) -> tuple[str]:
        """The queue has the oldest first, and the records the newest."""
        return ("pk",) if request.GET.get("state", State.PENDING) == State.PENDING else ("-pk",)

    @admin.display(description=_("question"))
    def question(self, approval: ApprovalRequest) -> str:
        return formats.name(approval)

    @admin.display(description=_("user"))
    def visitor(self, approval: ApprovalRequest) -> str:
        return self.owner_link(approval.message.chat)

    @admin.display(description=_("state"))
    def status(self, approval: ApprovalRequest) -> str:
        state = state_of(approval)
        return formats.badge(state, state.label)

    @admin.display(description=_("decider"))
    def decider(self, approval: ApprovalRequest) -> str:
        if approval.decided_by:
            return str(approval.decided_by.get_username())
        return (
            format_html("<code>{}</code>", approval.permission)
            if approval.permission
            else str(_("the visitor"))
        )

    @admin.display(description=_("asked"), ordering="created_at")
    def created(self, approval: ApprovalRequest) -> str:
        return formats.moment(approval.created_at)

    @admin.display(description=_("expires in"))
    def time_left(self, approval: ApprovalRequest) -> str | None:
        return timeuntil(approval.expires_at, depth=1) if state_of(approval) == State.PENDING else None

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<object_id>/decide/", self.decide_view, "decide"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._show(request, self.find(request, object_id), DecisionForm())

    def decide_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        approval = self.find(request, object_id)
        if not _is_decider(request, approval):
            raise PermissionDenied
        form = DecisionForm(request.POST)
        if not form.is_valid():
            return self._show(request, approval, form)
        try:
            self._decide(
                request, approval, form.cleaned_data["decision"] == "approve", form.cleaned_data["reason"]
            )
        except ChatError as error:
            self.message_user(request, error.message, "error")
            return HttpResponseRedirect(self.url(ApprovalRequest, "change", approval.pk))
        return HttpResponseRedirect(self.url(ApprovalRequest, "changelist"))

    def _decide(self, request: HttpRequest, approval: ApprovalRequest, approved: bool, reason: str) -> None:
        if (name := approval.message.chat.assistant) not in registry:
            raise ChatError("not_found", _("The assistant %s no longer exists.") % name)
        was_pending = approval.state == State.PENDING
        if was_pending:
            decide(approval, approved=approved, by=request.user, reason=reason)
            approval.refresh_from_db()
        # A late decision is no error to `decide`, so the record says whether this one counted.
        wanted = State.APPROVED if approved else State.DENIED
        if not was_pending or (approval.state, approval.decided_by_id) != (wanted, request.user.pk):
            late = _("Your decision was not used: the request was already %s.")
            raise ChatError("nothing_to_continue", late % approval.get_state_display())
        done = _("Approved. The answer is going on.") if approved else _("Declined. The answer is going on.")
        self.message_user(request, done, "success")

    def _show(self, request: HttpRequest, approval: ApprovalRequest, form: DecisionForm) -> HttpResponse:
        facts = {
            _("State"): self.status(approval),
            _("User"): self.visitor(approval),
            _("Assistant"): approval.message.chat.assistant,
            _("Decider"): self.decider(approval),
            _("Asked"): self.created(approval),
            _("Expires in"): self.time_left(approval),
            _("Decided"): approval.decided_at and formats.moment(approval.decided_at),
        }
        return self.page(
            request,
            "approval",
            approval,
            facts=facts,
            arguments=as_text(loads(approval.arguments)),
            is_pending=state_of(approval) == State.PENDING,
            form=form if _is_decider(request, approval) else None,
            may_view_chats=self.may_view(request, Chat),
        )


def _is_decider(request: HttpRequest, approval: ApprovalRequest) -> bool:
    return may_decide(approval, approval.message.chat, Owner.for_user(request.user))
