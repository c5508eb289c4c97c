"""The chunks of one run as they are written, and the one way in which a run ends."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, Self

from django.utils.translation import gettext as _
from pydantic import BaseModel

from chat_stream.engine.model import FinishReason, Usage
from chat_stream.engine.usage import BYTES_PER_TOKEN, total, usage_from_json, usage_to_json
from chat_stream.errors import ChatError
from chat_stream.protocol import Fold, Json, check_chunk, clean, clean_text, dumps, is_tool, steps, text_of

Status = Literal["completed", "paused", "stopped", "interrupted", "failed"]
Sink = Callable[[Json, bytes], None]

DELTA_KEYS = {"text-delta": "delta", "reasoning-delta": "delta", "tool-input-delta": "inputTextDelta"}

OUTCOME_UNKNOWN = "The answer ended while this tool was running: outcome unknown."
NOT_RUN = "The answer ended before this tool was run."
NO_RESULT = "The browser gave no result."
NOT_DECIDED = "The conversation moved on without a decision."


@dataclass(frozen=True, slots=True)
class Result:
    """How a run ended."""

    status: Status
    message: Json
    usage: Usage
    finish_reason: FinishReason | None = None
    output: Any = None
    """The parsed answer, when structured output was asked for."""

    @property
    def text(self) -> str:
        return text_of(self.message["parts"])


def is_open(part: Json) -> bool:
    """Whether this is a tool call without its final result."""
    return is_tool(part) and (not part["state"].startswith("output-") or bool(part.get("preliminary")))


def is_waiting(part: Json) -> bool:
    """Whether this is a tool call that waits for a person or a browser."""
    return is_open(part) and (part["state"] == "approval-requested" or "client" in part.get("private", ()))


def about(part: Json) -> Json:
    """The keys that every chunk about this call repeats."""
    flags = {"dynamic": part["type"] == "dynamic-tool", "providerExecuted": part.get("providerExecuted")}
    return {"toolCallId": part["toolCallId"], **{flag: True for flag, value in flags.items() if value}}


class Transcript:
    """Checks each chunk, folds it into the message and hands it to the sink."""

    def __init__(self, sink: Sink, earlier: Iterable[Json] = (), *, max_bytes: float = float("inf")) -> None:
        self.fold = Fold()
        self.closed = False
        self.finish_reason: FinishReason | None = None
        self.trace: list[Json] = []
        """A record of each model call and tool call, for staff."""
        self.begun: set[str] | None = None
        """The calls that have begun to run. Only the run's own worker knows."""
        self._sink = sink
        self._room = max_bytes
        self._in_step = False
        self._open_call: Json | None = None
        self._output_bytes = 0
        for chunk in earlier:
            self.absorb(chunk)

    @classmethod
    def of(cls, chunks: Iterable[Json]) -> Self:
        """A transcript of these chunks that writes to no log."""
        return cls(lambda chunk, data: None, chunks)

    @property
    def parts(self) -> list[Json]:
        parts: list[Json] = self.fold.message["parts"]
        return parts

    def emit(self, chunk: Json) -> None:
        self._write(check_chunk(clean(chunk)))

    def emit_delta(self, kind: str, id_key: str, part_id: str, delta: str) -> None:
        """The fast path: these chunks are right by construction."""
        self._write({"type": kind, id_key: part_id, DELTA_KEYS[kind]: clean_text(delta)})

    def _write(self, chunk: Json) -> None:
        data = dumps(chunk)
        if len(data) > self._room:
            raise ChatError("answer_too_large", _("The answer grew too large."))
        self.absorb(chunk)
        self._room -= len(data)
        self._sink(chunk, data)

    def absorb(self, chunk: Json) -> None:
        """Take in a chunk that is already in the log."""
        self.fold.apply(chunk)
        kind = chunk["type"]
        if key := DELTA_KEYS.get(kind):
            self._output_bytes += len(chunk[key].encode())
        elif kind in ("start-step", "finish-step"):
            self._in_step = kind == "start-step"
        elif kind == "model-call-start":
            self._open_call, self._output_bytes = chunk, 0
        elif kind == "model-call-end" and self._open_call:
            facts = {key: chunk.get(key) for key in ("model", "finishReason", "usage")}
            self.trace.append({"kind": "model", **facts, **self._open_call["private"], **chunk["private"]})
            self._open_call = None
        elif kind == "finish":
            self.finish_reason = chunk.get("finishReason")
        elif "durationMs" in chunk.get("private", ()) and not self._is_replayed():
            self.trace.append({"kind": "tool", "toolCallId": chunk["toolCallId"], **chunk["private"]})

    def _is_replayed(self) -> bool:
        """A continued message is rebuilt before it is marked as streaming; those calls are not this run's."""
        return bool(self.fold.message.get("metadata", {}).get("status") != "streaming")

    def end_parts(self) -> None:
        for kind, part_id in list(self.fold.open_parts):
            self.emit({"type": f"{kind}-end", "id": part_id})

    def end_model_call(
        self, usage: Usage | None = None, *, fields: Json | None = None, **private: Any
    ) -> None:
        """Record the open model call, if any. Without `usage` it is estimated from what was seen."""
        if not self._open_call:
            return
        duration = round((time.time() - self._open_call["private"]["startedAt"]) * 1000)
        self.emit(
            {
                "type": "model-call-end",
                "model": self._open_call["model"],
                "usage": usage_to_json(usage or self._estimate(self._open_call["private"])),
                "private": {"durationMs": duration, **private},
                **(fields or {}),
            }
        )

    def _estimate(self, call: Json) -> Usage:
        tokens = (call["inputEstimate"], -(-self._output_bytes // BYTES_PER_TOKEN))
        prices = call["prices"]
        cost = Decimal(prices[0]) * tokens[0] + Decimal(prices[1]) * tokens[1] if prices else None
        return Usage(*tokens, cost=cost, estimated=True)

    def begin(self, call_id: str) -> None:
        self.begun = {call_id, *(self.begun or ())}

    def deny(self, part: Json, reason: str | None) -> None:
        if part["state"] == "approval-requested":
            decision = {"approvalId": part["approval"]["id"], "approved": False, "reason": reason}
            self.emit({"type": "tool-approval-response", **decision})
        self.emit({"type": "tool-output-denied", **about(part)})

    def close(self, status: Status, error: ChatError | None = None, detail: str = "") -> None:
        """End the run, leaving a message that clients can show and providers will take back."""
        self._room = float("inf")
        self.end_parts()
        self.end_model_call(error=detail if error else None)
        for part in [part for part in self.parts if is_open(part)]:
            if not (status == "paused" and is_waiting(part)):
                self._settle(part)
        if self._in_step:
            self.emit({"type": "finish-step"})
        if status != "paused" and self._ends_on_tool():
            # A client that resends whenever the last step's tools have results would never stop.
            self.emit({"type": "start-step"})
            self.emit({"type": "finish-step"})
        metadata: Json = {"status": status}
        if error:
            metadata |= {"error": error.message, "errorCode": error.code}
        if status in ("completed", "paused"):
            reason = "tool-calls" if status == "paused" else self.finish_reason or "stop"
            self.emit({"type": "finish", "finishReason": reason, "messageMetadata": metadata})
        else:
            # Clients apply nothing after an error chunk, so the metadata goes first.
            self.emit({"type": "message-metadata", "messageMetadata": metadata})
            self.emit({"type": "error", "errorText": error.message} if error else {"type": "abort"})
        self.closed = True

    def _ends_on_tool(self) -> bool:
        return any(is_tool(part) for step in steps(self.parts)[-1:] for part in step)

    def _settle(self, part: Json) -> None:
        failure = {"type": "tool-output-error", **about(part)}
        if part["state"] == "input-streaming":
            self.emit({**failure, "errorText": NOT_RUN, "private": {"unfinished": True}})
        elif part["state"] == "approval-requested" or part.get("approval", {}).get("approved") is False:
            self.deny(part, NOT_DECIDED)
        elif is_waiting(part):
            self.emit({**failure, "errorText": NO_RESULT})
        else:
            maybe_ran = (
                self.begun is None or part["toolCallId"] in self.begun or "providerExecuted" in failure
            )
            self.emit({**failure, "errorText": OUTCOME_UNKNOWN if maybe_ran else NOT_RUN})

    def result(self, status: Status, output: type[BaseModel] | None = None) -> Result:
        """Raises `ValidationError` if a completed answer does not have the shape of `output`."""
        parsed = None
        if output and status == "completed":
            parsed = output.model_validate_json(next(filter(None, map(text_of, steps(self.parts)[::-1])), ""))
        usage = total(usage_from_json(each["usage"]) for each in self.trace if each["kind"] == "model")
        return Result(status, self.fold.message, usage, self.finish_reason, parsed)
