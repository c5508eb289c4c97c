"""The usage page: charts and totals above the model calls that they add up, and the same as CSV."""

from datetime import date, timedelta
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.http import content_disposition_header
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from chat_stream.admin import charts, filters, formats, report
from chat_stream.admin.base import ReadOnlyAdmin
from chat_stream.models import ModelCall, Run

DEFAULT_DAYS = 30
MAX_DAYS = 366
TOP_USERS = 10


class UsagePeriodFilter(filters.PeriodFilter):
    """A chart needs both ends."""

    presets = {
        1: _("Today"),
        7: _("Past 7 days"),
        30: _("Past 30 days"),
        90: _("Past 90 days"),
        365: _("Past year"),
    }
    days: list[date]

    def settle(self, since: date | None, until: date | None) -> tuple[date, date]:
        until = until or filters.today()
        since = since or until - timedelta(DEFAULT_DAYS - 1)
        super().settle(since, until)
        if (length := (until - since).days + 1) > MAX_DAYS:
            raise ValidationError(_("Choose a period of at most %d days.") % MAX_DAYS)
        self.days = [since + timedelta(number) for number in range(length)]
        return since, until


class UsageAdmin(ReadOnlyAdmin):
    change_list_template = "admin/chat_stream/usage.html"
    list_display = ("created", "visitor", "model_name", "tokens", "price", "first_token", "took", "notes")
    list_filter = (
        UsagePeriodFilter,
        filters.UserFilter,
        filters.AssistantFilter,
        filters.ModelFilter,
        "failed",
    )
    paths = {"date": "created_at", "user": "user", "assistant": "assistant", "model": "model"}
    exclude = ("run", "user")
    list_per_page = 20
    ordering = ("-created_at",)
    search_fields = ("user",)
    search_help_text = _("A user's name or email address.")
    max_matches = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[ModelCall]:
        return super().get_queryset(request).prefetch_related("user")

    @admin.display(description=_("time"), ordering="created_at")
    def created(self, call: ModelCall) -> str:
        return formats.moment(call.created_at)

    @admin.display(description=_("user"))
    def visitor(self, call: ModelCall) -> str | None:
        return self.user_link(call.user) if call.user else None

    @admin.display(description=_("model"))
    def model_name(self, call: ModelCall) -> str:
        return formats.name(call.model)

    @admin.display(description=_("tokens"))
    def tokens(self, call: ModelCall) -> str:
        return formats.count(call.input_tokens + call.output_tokens)

    @admin.display(description=_("cost"), ordering="cost")
    def price(self, call: ModelCall) -> str:
        return formats.money(call.cost)

    @admin.display(description=_("first token"), ordering="first_token_ms")
    def first_token(self, call: ModelCall) -> str:
        return formats.duration(call.first_token_ms)

    @admin.display(description=_("duration"), ordering="duration_ms")
    def took(self, call: ModelCall) -> str:
        return formats.duration(call.duration_ms)

    @admin.display(description=_("notes"))
    def notes(self, call: ModelCall) -> str:
        failed = formats.badge("failed", _("failed")) if call.failed else ""
        return format_html(
            "{} {}", failed, formats.badge("estimated", _("estimated")) if call.estimated else ""
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.route("export/", self.export_view, "export"), *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        """A call is best read in its run. Without that, there is its own record."""
        call = self.find(request, object_id)
        if call.run_id and self.may_view(request, Run):
            return HttpResponseRedirect(self.url(Run, "change", call.run_id))
        return super().change_view(request, object_id, *args, **kwargs)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, {"title": _("Usage"), **(extra_context or {})})
        context = getattr(response, "context_data", {})
        if "cl" in context:
            context.update(self._summary(context["cl"]))
        return response

    def export_view(self, request: HttpRequest) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            changelist = self.get_changelist_instance(request)
        except IncorrectLookupParameters:
            return HttpResponseRedirect(self.url(ModelCall, "changelist"))
        days = _days(changelist)
        disposition = content_disposition_header(True, f"chat-usage-{days[0]}-to-{days[-1]}.csv")
        response = HttpResponse(
            content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
        )
        report.write_csv(changelist.queryset.prefetch_related(None), days, response)
        return response

    def _summary(self, changelist: Any) -> dict[str, Any]:
        days, calls = _days(changelist), changelist.queryset
        if not (series := report.by_model_and_day(calls, days)):
            return {"days": days}
        drawn = charts.within_palette(series)
        by_model = [(model, report.total(each)) for model, each in series.items()]
        by_user = [
            (self._name(user, changelist), totals) for user, totals in report.by_user(calls, TOP_USERS)
        ]
        return {
            "days": days,
            "page": changelist.paginator.get_page(changelist.page_num),
            "totals": report.total(totals for _model, totals in by_model),
            "legend": list(drawn),
            "measures": charts.MEASURES,
            "charts": [charts.daily(measure, drawn, days) for measure in charts.MEASURES],
            "rankings": [
                (_("By model"), _("Model"), charts.ranking(by_model)),
                (_("The users who cost most"), _("User"), charts.ranking(by_user)),
            ],
        }

    def _name(self, user: Any, changelist: Any) -> str:
        if user is None:
            return gettext("Guests and others")
        return self.user_link(user, changelist.get_query_string({"user": user.pk}))


def _days(changelist: Any) -> list[date]:
    return next(spec.days for spec in changelist.filter_specs if isinstance(spec, UsagePeriodFilter))
