"""A message is the fold of its chunks. This follows `processUIMessageStream` of the newest `ai` 7."""

from dataclasses import dataclass, field

from .calls import Calls
from .chunks import ProtocolError, family
from .jsontext import Json, pick, without
from .messages import is_tool

WHOLE_PARTS = ("file", "reasoning-file", "source-url", "source-document", "custom", "steering-message")
"""The chunks that are a part just as they stand."""


@dataclass(slots=True)
class _OpenText:
    part: Json
    unjoined: list[str] = field(default_factory=list)

    def join(self) -> None:
        self.part["text"] += "".join(self.unjoined)
        self.unjoined.clear()


class Fold:
    """Builds an assistant message from nothing, or carries on from a stored one.

    It changes neither the chunks nor the message that it is given. What it returns is a snapshot,
    whose nested values (a tool's output, say) are shared and must not be changed.
    """

    def __init__(self, message: Json | None = None) -> None:
        message = message or {"id": "", "role": "assistant", "parts": []}
        self._head = pick(message, "id", "role", "metadata")
        self._begin([dict(part) for part in message["parts"]])

    def _begin(self, parts: list[Json]) -> None:
        self._parts = parts
        self._calls = Calls(parts)
        self._open: dict[tuple[str, str], _OpenText] = {}
        self._data = {
            (part["type"], part["id"]): part
            for part in reversed(parts)
            if family(part["type"]) == "data-*" and "id" in part
        }

    @property
    def message(self) -> Json:
        self._catch_up()
        return {**self._head, "parts": [dict(part) for part in self._parts]}

    @property
    def open_parts(self) -> list[tuple[str, str]]:
        """The kind (`text` or `reasoning`) and id of each part that has begun and not ended."""
        return list(self._open)

    def tool(self, call_id: str) -> Json | None:
        self._calls.read_inputs()
        part = self._calls.find(call_id)
        return None if part is None else dict(part)

    def apply(self, chunk: Json) -> None:
        """Fold in a well-formed chunk. One that is out of place raises and changes nothing."""
        type_name: str = chunk["type"]
        match type_name:
            case "text-delta":
                self._continue("text", chunk).unjoined.append(chunk["delta"])
            case "reasoning-delta":
                self._continue("reasoning", chunk).unjoined.append(chunk["delta"])
            case "text-start" | "reasoning-start":
                self._start_text(type_name.removesuffix("-start"), chunk)
            case "text-end" | "reasoning-end":
                self._end_text(type_name.removesuffix("-end"), chunk)
            case "start" | "finish" | "message-metadata":
                self._describe(chunk)
            case "start-step":
                self._parts.append({"type": "step-start", **pick(chunk, "private")})
                self._calls.start_step()
            case "finish-step":
                self._note_late_calls(chunk)
            case "reset-step":
                self._catch_up()
                self._begin(self._parts[: self._step_index() + 1])
            case "model-call-end":
                self._keep_replay(chunk)
            case "model-call-start" | "abort" | "error":
                pass
            case _ if type_name.startswith("tool-"):
                self._calls.apply(chunk)
            case _ if type_name.startswith("data-"):
                self._put_data(chunk)
            case _ if type_name in WHOLE_PARTS:
                self._parts.append(dict(chunk) if type_name == "file" else without(chunk, "private"))
            case _:
                raise ProtocolError(f"Unknown chunk type {type_name!r}.")

    def _catch_up(self) -> None:
        self._calls.read_inputs()
        for text in self._open.values():
            text.join()

    def _start_text(self, kind: str, chunk: Json) -> None:
        if abandoned := self._open.pop((kind, chunk["id"]), None):
            abandoned.join()
        part = {"type": kind, "text": "", "state": "streaming", **pick(chunk, "providerMetadata")}
        if kind == "reasoning":
            part["id"] = chunk["id"]
        self._parts.append(part)
        self._open[kind, chunk["id"]] = _OpenText(part)

    def _continue(self, kind: str, chunk: Json) -> _OpenText:
        text = self._open.get((kind, chunk["id"]))
        if text is None:
            raise ProtocolError(f"{chunk['type']} for {chunk['id']!r} has no {kind}-start.")
        if chunk.get("providerMetadata") is not None:
            text.part["providerMetadata"] = chunk["providerMetadata"]
        return text

    def _end_text(self, kind: str, chunk: Json) -> None:
        text = self._continue(kind, chunk)
        text.join()
        text.part.update(state="done", **pick(chunk, "citations"))
        del self._open[kind, chunk["id"]]

    def _describe(self, chunk: Json) -> None:
        if chunk.get("messageId") is not None:
            self._head["id"] = chunk["messageId"]
        if (metadata := chunk.get("messageMetadata")) is not None:
            known = self._head.get("metadata")
            self._head["metadata"] = metadata if known is None else _merge(known, metadata)

    def _put_data(self, chunk: Json) -> None:
        if chunk.get("transient"):
            return
        part = without(chunk, "private")
        if "id" in part and (known := self._data.setdefault((part["type"], part["id"]), part)) is not part:
            known["data"] = part["data"]
        else:
            self._parts.append(part)

    def _step_index(self, before: int | None = None) -> int:
        """Where the last `step-start` is, or -1."""
        indexes = reversed(range(len(self._parts) if before is None else before))
        return next((index for index in indexes if self._parts[index]["type"] == "step-start"), -1)

    def _keep_replay(self, chunk: Json) -> None:
        if chunk.get("replay") is not None and (index := self._step_index()) >= 0:
            step = self._parts[index]
            step["private"] = step.get("private", {}) | {"replay": chunk["replay"]}

    def _note_late_calls(self, chunk: Json) -> None:
        for result in chunk.get("runningToolResults", ()):
            calls = (
                index
                for index, part in enumerate(self._parts)
                if is_tool(part) and part["toolCallId"] == result["toolCallId"]
            )
            self._extend_step(self._step_index(before=max(calls, default=0)), "runningToolResults", [result])
        if "lateToolCallIds" in chunk:
            self._extend_step(self._step_index(), "lateToolCallIds", chunk["lateToolCallIds"])

    def _extend_step(self, index: int, key: str, items: list[object]) -> None:
        if index >= 0:
            self._parts[index][key] = [*self._parts[index].get(key, ()), *items]


def _merge(base: Json, overrides: Json) -> Json:
    """Objects merge and anything else replaces. Like the client, skip keys that could pollute a prototype."""
    merged = dict(base)
    for key, value in without(overrides, "__proto__", "constructor", "prototype").items():
        both_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_objects else value
    return merged
