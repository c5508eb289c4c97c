"""What the four admins share: they are read-only, searchable, and have pages of their own."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from chat_stream.admin import formats, search
from chat_stream.models import Chat
from chat_stream.store.search import mentions
from chat_stream.views.access import never_atomic

SHOWN_OF_TOKEN = 6
"""Enough of a guest's token to tell guests apart."""


class PageChangeList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.model_admin.complete(list(self.result_list))  # type: ignore[attr-defined]


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    change_list_template = "admin/chat_stream/list.html"
    empty_value_display = formats.UNKNOWN
    list_per_page = 50
    # Each of these would count a whole table again.
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    paths: dict[str, str]
    """For each filter, the lookup that it uses on this model."""
    max_matches: int | None = 500
    """A search reads every row, so it is made once, and stops at this many."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return PageChangeList

    def complete(self, rows: list[Any]) -> None:
        """Add to the rows of one page what would be too dear to work out for a whole table."""

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if not (terms := search.terms_of(search_term)):
            return queryset, False
        matches = queryset.filter(*map(self.matching, terms))
        if self.max_matches is None:
            return matches, False
        found = list(matches.values_list("pk", flat=True)[: self.max_matches + 1])
        if len(found) > self.max_matches:
            notice = _("Only the first %d matches are listed. Add a word or a filter to see others.")
            self.message_user(request, notice % self.max_matches, "warning")
        return queryset.filter(pk__in=found[: self.max_matches]), False

    def matching(self, term: str) -> Q:
        """The rows that one word of a search finds."""
        user = self.paths["user"]
        fields = (mentions(field, term) for field in self.search_fields if field != user)
        return Q(search.names_user(user, term), *fields, _connector=Q.OR)

    def route(self, pattern: str, view: Callable[..., Any], name: str) -> URLPattern:
        """A view for staff that runs outside `ATOMIC_REQUESTS`, as a run's worker must see what it writes."""
        view = never_atomic(self.admin_site.admin_view(view))
        return path(pattern, view, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def url(self, model: type[Model], name: str, *args: object) -> str:
        view = f"admin:{model._meta.app_label}_{model._meta.model_name}_{name}"
        return reverse(view, args=args, current_app=self.admin_site.name)

    def may_view(self, request: HttpRequest, model: type[Model]) -> bool:
        site = self.admin_site
        return site.is_registered(model) and site.get_model_admin(model).has_view_permission(request)

    def find(self, request: HttpRequest, object_id: str) -> Any:
        row = self.get_object(request, unquote(object_id))
        if not self.has_view_permission(request, row):
            raise PermissionDenied
        if row is None:
            raise Http404
        return row

    def page(self, request: HttpRequest, template: str, row: Model, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        shared = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "original": row,
            "has_view_permission": True,
            "title": str(row),
            "may_delete": self.has_delete_permission(request, row),
        }
        return TemplateResponse(request, f"admin/chat_stream/{template}.html", shared | context)

    def user_link(self, user: Any, query: str = "") -> str:
        """A user's name, which leads to their rows. `str(user)` might make a query for each."""
        url = self.url(self.model, "changelist") + (query or f"?{urlencode({'user': user.pk})}")
        return format_html('<a href="{}">{}</a>', url, formats.name(user.get_username()))

    def owner_link(self, chat: Chat) -> str:
        if chat.user:
            return self.user_link(chat.user)
        token = chat.owner.partition(":")[2][:SHOWN_OF_TOKEN]
        return format_html('<span class="quiet">{}</span>', _("Guest %s") % token)
