"""Figures and states as the admin shows them."""

from datetime import datetime
from decimal import Decimal

from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

UNKNOWN = "–"


def count(value: float | Decimal | None) -> str:
    return UNKNOWN if value is None else formats.number_format(round(value), force_grouping=True)


def money(usd: float | Decimal | None) -> str:
    """Cents, or as many places as show two digits of a smaller sum."""
    if usd is None:
        return UNKNOWN
    amount = Decimal(str(usd))
    places = max(2, 1 - amount.adjusted()) if amount else 2
    return _("$%s") % formats.number_format(round(amount, places), places, force_grouping=True)


def duration(ms: float | Decimal | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 1000:
        return _("%s ms") % count(ms)
    return _("%s s") % formats.number_format(round(ms / 1000, 1), 1, force_grouping=True)


def moment(when: datetime) -> str:
    return formats.date_format(timezone.template_localtime(when), "SHORT_DATETIME_FORMAT")  # type: ignore[attr-defined]


def badge(state: str, label: object) -> SafeString:
    return format_html('<span class="csa-badge" data-state="{}">{}</span>', state, label)


def percent(fraction: float) -> str:
    """An SVG length, which must not be localised."""
    return f"{fraction:.2%}"
