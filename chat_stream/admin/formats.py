"""Figures and states as the admin shows them."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from math import floor, log10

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
    return _("%s s") % formats.number_format(round(float(ms) / 1000, 1), 1, force_grouping=True)


def day(when: date) -> str:
    # Translators: a short month and day, in the syntax of Django's `date` filter.
    return formats.date_format(when, _("M j"))


def moment(when: datetime) -> SafeString:
    """Short enough for a column, with the whole date and time as its tooltip."""
    local = timezone.localtime(when) if timezone.is_aware(when) else when
    is_recent = timezone.now() - when < timedelta(days=300)
    short = f"{day(local)}, {local:%H:%M}" if is_recent else formats.date_format(local, "SHORT_DATE_FORMAT")
    whole = formats.date_format(local, "DATETIME_FORMAT")
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(), whole, short)


def name(text: object) -> SafeString:
    """Someone's words, in any direction, cut to the width of their column."""
    return format_html('<bdi class="csa-name" title="{0}">{0}</bdi>', text)


def badge(state: str, label: object) -> SafeString:
    return format_html('<span class="csa-badge" data-state="{}">{}</span>', state, label)


def percent(fraction: float) -> str:
    """An SVG length, which must not be localised."""
    return f"{fraction:.2%}"


def round_step(least: float) -> float:
    """The gap between an axis's marks: 1, 2, 3 or 5 times a power of ten, and at least this much."""
    power = floor(log10(least))
    return next(step for digit in (1, 2, 3, 5, 10) if (step := float(f"{digit}e{power}")) >= least)
