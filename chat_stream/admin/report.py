"""Model calls, added up by day, model and user."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from decimal import Decimal
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.db.models import Case, Count, Expression, F, Q, QuerySet, Sum, Value, When

from chat_stream.admin.filters import start_of
from chat_stream.models import ModelCall

SUMS = {
    "calls": Count("*"),
    "errors": Count("pk", filter=Q(failed=True)),
    "estimates": Count("pk", filter=Q(estimated=True)),
    "priced": Count("cost"),
    "usd": Sum("cost"),
    "input": Sum("input_tokens"),
    "output": Sum("output_tokens"),
    "cached": Sum("cached_tokens"),
    "reasoning": Sum("reasoning_tokens"),
    "answered": Count("first_token_ms"),
    "waited_ms": Sum("first_token_ms"),
    "spent_ms": Sum("duration_ms"),
}
CSV_FIGURES = {
    "calls": "calls",
    "failed_calls": "errors",
    "estimated_calls": "estimates",
    "unpriced_calls": "unpriced",
    "cost_usd": "cost",
    "input_tokens": "input",
    "output_tokens": "output",
    "cached_tokens": "cached",
    "reasoning_tokens": "reasoning",
    "mean_first_token_ms": "first_token_ms",
    "mean_duration_ms": "duration_ms",
}


@dataclass(frozen=True, slots=True)
class Totals:
    calls: int = 0
    errors: int = 0
    estimates: int = 0
    priced: int = 0
    usd: Decimal = Decimal()
    input: int = 0
    output: int = 0
    cached: int = 0
    reasoning: int = 0
    answered: int = 0
    waited_ms: int = 0
    spent_ms: int = 0

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{name: row[name] for name in SUMS if row[name]})

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def cost(self) -> Decimal | None:
        """An unknown price is not a price of nothing."""
        return None if self.calls and not self.priced else round(Decimal(self.usd), 10)

    @property
    def unpriced(self) -> int:
        return self.calls - self.priced

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def first_token_ms(self) -> int | None:
        return round(self.waited_ms / self.answered) if self.answered else None

    @property
    def duration_ms(self) -> int | None:
        return round(self.spent_ms / self.calls) if self.calls else None


Series = dict[str, list[Totals]]
"""For each model, its totals on each day."""


def total(parts: Iterable[Totals]) -> Totals:
    return sum(parts, Totals())


def by_model_and_day(calls: QuerySet[ModelCall], days: Sequence[date]) -> Series:
    """The dearest model comes first."""
    series: Series = defaultdict(lambda: [Totals()] * len(days))
    for row in calls.order_by().values("model", day=_day_number(days)).annotate(**SUMS):
        series[row["model"]][row["day"]] += Totals.of(row)
    sums = {model: total(each) for model, each in series.items()}
    return {model: series[model] for model in sorted(sums, key=lambda m: (-sums[m].usd, -sums[m].tokens, m))}


def by_user(calls: QuerySet[ModelCall], limit: int) -> list[tuple[Any, Totals]]:
    """The dearest users. None stands for guests, erased users and the site's own calls."""
    ranked = (
        calls.values("user")
        .annotate(**SUMS)
        .order_by(F("usd").desc(nulls_last=True), F("input").desc(), "user_id")
    )
    rows = list(ranked[:limit])
    users = get_user_model()._base_manager.in_bulk([row["user"] for row in rows if row["user"] is not None])
    return [(users.get(row["user"]), Totals.of(row)) for row in rows]


def write_csv(calls: QuerySet[ModelCall], days: Sequence[date], file: Any) -> None:
    """A line for each day, assistant, model and user, from which a pivot table makes any other view."""
    groups = ("assistant", "model", f"user__{get_user_model().USERNAME_FIELD}")
    rows = calls.values(*groups, day=_day_number(days)).annotate(**SUMS).order_by("day", *groups)
    # Without this mark Excel does not read the file as UTF-8.
    file.write("\ufeff")
    writer = csv.writer(file)
    writer.writerow(["day", "assistant", "model", "user", *CSV_FIGURES])
    for row in rows.iterator():
        totals = Totals.of(row)
        figures = (_as_figure(getattr(totals, name)) for name in CSV_FIGURES.values())
        writer.writerow([days[row["day"]], *(_as_text(row[name]) for name in groups), *figures])


def _day_number(days: Sequence[date], first: int = 0) -> Expression:
    """A call's place in `days`. `TruncDate` needs time zone tables on MySQL, and is slow on SQLite."""
    if len(days) == 1:
        return Value(first)
    half = len(days) // 2
    earlier = When(created_at__lt=start_of(days[half]), then=_day_number(days[:half], first))
    return Case(earlier, default=_day_number(days[half:], first + half))


def _as_text(value: object) -> str:
    """A spreadsheet would take `=1+1` for a formula and `007` for a number."""
    text = "" if value is None else str(value)
    return text if text[:1].isalpha() or not text else f"'{text}"


def _as_figure(value: Decimal | int | None) -> str | int | None:
    return f"{value:f}" if isinstance(value, Decimal) else value
