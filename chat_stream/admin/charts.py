"""The shapes of the usage page's SVG. Places are percentages, so a chart stretches and its text does not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from chat_stream.admin import formats
from chat_stream.admin.formats import percent
from chat_stream.admin.report import Series, Totals, total

COLOURS = 6
GRID_LINES = 4
DAY_LABELS = 3
BAR_SHARE = 0.74

Shape = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Measure:
    title: Any
    name: str
    format: Callable[[Any], str]
    adds_up: bool = True
    smallest_step: float = 1

    def value(self, totals: Totals) -> float | None:
        value = getattr(totals, self.name)
        return None if value is None else float(value)

    def text(self, totals: Totals) -> str:
        return self.format(getattr(totals, self.name))


MEASURES = (
    Measure(_("Cost"), "cost", formats.money, smallest_step=0.00001),
    Measure(_("Tokens"), "tokens", formats.count),
    Measure(_("Failed calls"), "errors", formats.count),
    Measure(_("Mean time to first token"), "first_token_ms", formats.duration, adds_up=False),
)


def within_palette(series: Series) -> Series:
    """Models that would have no colour of their own are drawn as one."""
    if len(series) <= COLOURS:
        return series
    named, others = list(series)[: COLOURS - 1], list(series.values())[COLOURS - 1 :]
    merged = [total(day) for day in zip(*others, strict=True)]
    return {**{model: series[model] for model in named}, gettext("Other models"): merged}


def daily(measure: Measure, series: Series, days: Sequence[date]) -> Shape:
    """Stacked bars for a measure that adds up, and otherwise a line for each model."""
    values = [[measure.value(totals) for totals in each] for each in series.values()]
    combine = sum if measure.adds_up else max
    highest = max(combine(value or 0 for value in day) for day in zip(*values, strict=True))
    step = formats.round_step(max(highest / GRID_LINES, measure.smallest_step))
    top = step * GRID_LINES
    every = -(-len(days) // DAY_LABELS)
    labels = [formats.day(day) for day in days]
    return {
        "title": measure.title,
        "total": measure.text(total(map(total, series.values()))),
        "grid": [(percent(1 - n / GRID_LINES), measure.format(step * n)) for n in range(GRID_LINES + 1)],
        "days": [(percent((n + 0.5) / len(days)), labels[n]) for n in range(every // 2, len(days), every)],
        "bars": list(_bars(values, top)) if measure.adds_up else [],
        "lines": [] if measure.adds_up else list(_lines(values, top)),
        "tips": list(_tips(measure, series, labels)),
        "day_width": percent(1 / len(days)),
        "bar_width": percent(BAR_SHARE / len(days)),
    }


def ranking(rows: Sequence[tuple[str, Totals]]) -> list[Shape]:
    """Table rows in which each measure has a bar, as long as its share of the column's highest."""
    highest = [max((each.value(totals) or 0 for _name, totals in rows), default=0) or 1 for each in MEASURES]
    return [
        {
            "name": name,
            "calls": formats.count(totals.calls),
            "duration": formats.duration(totals.duration_ms),
            "cells": [
                (each.text(totals), percent((each.value(totals) or 0) / top))
                for each, top in zip(MEASURES, highest, strict=True)
            ],
        }
        for name, totals in rows
    ]


def _bars(values: list[list[float | None]], top: float) -> Iterator[Shape]:
    for number, day in enumerate(zip(*values, strict=True)):
        x, stacked = percent((number + (1 - BAR_SHARE) / 2) / len(values[0])), 0.0
        for colour, value in enumerate(day):
            if value:
                stacked += value
                yield {
                    "colour": colour,
                    "x": x,
                    "y": percent(1 - stacked / top),
                    "height": percent(value / top),
                }


def _lines(values: list[list[float | None]], top: float) -> Iterator[Shape]:
    for colour, days in enumerate(values):
        points = [
            None if value is None else (percent((number + 0.5) / len(days)), percent(1 - value / top))
            for number, value in enumerate(days)
        ]
        segments = [(*start, *end) for start, end in pairwise(points) if start and end]
        yield {"colour": colour, "points": list(filter(None, points)), "segments": segments}


def _tips(measure: Measure, series: Series, labels: list[str]) -> Iterator[tuple[str, str]]:
    for number, label in enumerate(labels):
        used = (
            f"{model}: {measure.text(days[number])}" for model, days in series.items() if days[number].calls
        )
        yield percent(number / len(labels)), "\n".join([label, *used])
