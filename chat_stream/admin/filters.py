"""The filters beside the lists. None of them needs the database to know about time zones."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat_stream.models import Chat, Message, ModelCall, Run, Status
from chat_stream.protocol import clean_text

Choices = Iterable[tuple[Any, Any]]


class Choice(admin.SimpleListFilter):
    """A filter that serves several lists. Each list's `paths` says how its rows reach the column."""

    parameter_name: str

    def __init__(self, request: HttpRequest, params: Any, model: Any, model_admin: Any) -> None:
        self.path: str = model_admin.paths[self.parameter_name]
        super().__init__(request, params, model, model_admin)

    def has_output(self) -> bool:
        # The admin ignores a filter that has no output, and would list every row.
        return bool(self.lookup_choices) or self.value() is not None

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (value := self.value()) is None:
            return queryset
        if value not in {str(choice) for choice, _label in self.lookup_choices}:
            return queryset.none()
        return queryset.filter(self.matching(value))

    def matching(self, value: str) -> Q:
        return Q(**{self.path: value})


def _distinct(rows: QuerySet[Any], column: str) -> Choices:
    return rows.values_list(column, column).order_by(column).distinct()


class AssistantFilter(Choice):
    title = _("assistant")
    parameter_name = "assistant"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        # Usage outlives chats, and some assistants keep none.
        return _distinct((ModelCall if model_admin.model is ModelCall else Chat).objects.all(), "assistant")


class ModelFilter(Choice):
    title = _("model")
    parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return _distinct(ModelCall.objects.all(), "model")


class CalledModelFilter(ModelFilter):
    """For rows that have many model calls. The path leads from a call to the row."""

    def matching(self, value: str) -> Q:
        return Q(pk__in=ModelCall.objects.filter(model=value).values(self.path))


class AnswerStatusFilter(Choice):
    title = _("status")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return Status.choices

    def matching(self, value: str) -> Q:
        # Runs have the index. A run stays paused for ever, but its answer may have gone on since.
        runs = Run.objects.filter(status=value)
        waiting = runs.filter(message__status=value) if value == Status.PAUSED else runs
        return Q(pk__in=waiting.values(self.path))


class FeedbackFilter(Choice):
    title = _("feedback")
    parameter_name = "feedback"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return Message._meta.get_field("feedback").flatchoices

    def matching(self, value: str) -> Q:
        return Q(pk__in=Message.objects.filter(feedback=int(value)).values(self.path))


class UserFilter(Choice):
    """Set by clicking a name in a list. There may be too many users to offer them all."""

    title = _("user")
    parameter_name = "user"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        if not (value := self.value()):
            return []
        try:
            users = get_user_model()._base_manager.filter(pk=clean_text(value))
        except (ValidationError, ValueError):
            return []
        # Naming a user who has no rows here would let staff read the list of accounts.
        rows = model_admin.get_queryset(request)
        return [
            (value, user.get_username()) for user in users if rows.filter(**{self.path: user.pk}).exists()
        ]


def today() -> date:
    return timezone.localdate() if settings.USE_TZ else date.today()


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone() if settings.USE_TZ else None)


def _day_field(label: Any) -> forms.DateField:
    limits = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(9000, 1, 1))]
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    return forms.DateField(label=label, required=False, validators=limits, widget=widget)


class PeriodForm(forms.Form):
    since = _day_field(_("From"))
    until = _day_field(_("To"))


class PeriodFilter(admin.ListFilter):
    """Whole days in the current time zone, both ends included."""

    title = _("date")
    template = "admin/chat_stream/includes/period_filter.html"
    presets = {0: _("Any date"), 1: _("Today"), 7: _("Past 7 days"), 30: _("Past 30 days")}

    def __init__(self, request: HttpRequest, params: Any, model: Any, model_admin: Any) -> None:
        super().__init__(request, params, model, model_admin)
        self.path: str = model_admin.paths["date"]
        given = {name: params.pop(name)[-1] for name in self.expected_parameters() if name in params}
        form = PeriodForm(given)
        try:
            if not form.is_valid():
                raise ValidationError(_("Give dates as YYYY-MM-DD, from 1970 on."))
            self.since, self.until = self.settle(form.cleaned_data["since"], form.cleaned_data["until"])
        except ValidationError as error:
            messages.error(request, error.messages[0])
            raise IncorrectLookupParameters from error
        self.form = PeriodForm(initial={"since": self.since, "until": self.until}, label_suffix="")
        replaced = {*self.expected_parameters(), "p", "e"}
        self.others = [(name, value) for name, value in request.GET.items() if name not in replaced]

    def settle(self, since: date | None, until: date | None) -> tuple[date | None, date | None]:
        if since and until and since > until:
            raise ValidationError(_("The period ends before it begins."))
        return since, until

    def has_output(self) -> bool:
        return True

    def expected_parameters(self) -> list[str]:  # type: ignore[override]
        return list(PeriodForm.base_fields)

    def choices(self, changelist: Any) -> Iterator[Any]:
        for days, label in self.presets.items():
            since = today() - timedelta(days - 1) if days else None
            yield {
                "selected": (self.since, self.until or today()) == (since, today()),
                "query_string": changelist.get_query_string({"since": since, "until": None}),
                "display": label,
            }

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.since:
            queryset = queryset.filter(**{f"{self.path}__gte": start_of(self.since)})
        if self.until:
            queryset = queryset.filter(**{f"{self.path}__lt": start_of(self.until + timedelta(1))})
        return queryset
