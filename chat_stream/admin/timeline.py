"""A run's model calls and tool calls, placed in time."""

import time
from dataclasses import dataclass
from math import ceil

from django.utils.translation import gettext as _

from chat_stream.admin import formats
from chat_stream.engine.transcript import Transcript
from chat_stream.engine.usage import usage_from_json
from chat_stream.models import Run
from chat_stream.protocol import Json, is_tool, loads
from chat_stream.rendering import as_text
from chat_stream.store import log

TICKS = 5


@dataclass(frozen=True, slots=True)
class Step:
    record: Json
    name: str
    duration: str
    bar: dict[str, str]
    """Its `x` and `width`, and the `wait` for its first token."""
    facts: dict[str, str]
    texts: dict[str, str]


@dataclass(frozen=True, slots=True)
class Timeline:
    steps: list[Step]
    ticks: list[tuple[str, str]]
    """Each one's place and label."""


def of(run: Run) -> Timeline:
    records, parts = _so_far(run) if run.is_live else (loads(run.trace), run.message.ui_message["parts"])
    calls = {part["toolCallId"]: part for part in parts if is_tool(part)}
    records.sort(key=lambda record: record["startedAt"])
    began = min([run.started_at.timestamp(), *(record["startedAt"] for record in records)])
    ends = [(record["startedAt"] - began) * 1000 + record["durationMs"] for record in records]
    gap = formats.round_step(max([*ends, TICKS]) / TICKS)
    marks = ceil(max([*ends, 1]) / gap)
    span = gap * marks
    steps = []
    for record in records:
        bar = {
            "x": formats.percent((record["startedAt"] - began) * 1000 / span),
            "width": formats.percent(max(record["durationMs"] / span, 0.004)),
            "wait": formats.percent((record.get("firstTokenMs") or 0) / span),
        }
        is_model = record["kind"] == "model"
        steps.append(
            Step(
                record,
                record["model" if is_model else "name"],
                formats.duration(record["durationMs"]),
                bar,
                _model_facts(record) if is_model else {},
                {} if is_model else _tool_texts(calls.get(record["toolCallId"], {})),
            )
        )
    ticks = [(formats.percent(n / marks), formats.duration(gap * n)) for n in range(marks + 1)]
    return Timeline(steps, ticks)


def _so_far(run: Run) -> tuple[list[Json], list[Json]]:
    """A trace is stored when its run ends. Until then the log has it, with the call under way."""
    chunks = [loads(data) for _seq, data in log.read({run.pk: 0})[run.pk]]
    transcript = Transcript.of(chunks)
    marks = [chunk for chunk in chunks if chunk["type"].startswith("model-call-")]
    if marks and (call := marks[-1])["type"] == "model-call-start":
        elapsed = round((time.time() - call["private"]["startedAt"]) * 1000)
        transcript.trace.append(
            {"kind": "model", "model": call["model"], "durationMs": elapsed, **call["private"]}
        )
    return transcript.trace, transcript.parts


def _model_facts(record: Json) -> dict[str, str]:
    if "usage" not in record:
        return {}
    usage = usage_from_json(record["usage"])
    cost = formats.money(usage.cost)
    return {
        _("First token"): formats.duration(record.get("firstTokenMs")),
        _("Input tokens"): formats.count(usage.input_tokens),
        _("Cached"): formats.count(usage.cached_tokens),
        _("Output tokens"): formats.count(usage.output_tokens),
        _("Reasoning"): formats.count(usage.reasoning_tokens),
        _("Cost"): _("%s (estimated)") % cost if usage.estimated else cost,
        _("Finish reason"): record.get("finishReason") or formats.UNKNOWN,
    }


def _tool_texts(part: Json) -> dict[str, str]:
    labels = {"input": _("Arguments"), "output": _("Result"), "errorText": _("Shown as")}
    return {label: as_text(part[key]) for key, label in labels.items() if key in part}
