"""The half of the fold that keeps tool parts."""

from dataclasses import dataclass, field

import pydantic_core

from .chunks import ProtocolError
from .jsontext import Json, clean, dumps, pick, without
from .messages import is_tool, tool_name

INVALID_INPUT = "invalidInput"
"""The private mark of a call that ended in `tool-input-error`, which older clients fold differently."""

APPROVAL_KEYS = {
    "approvalId": "id",
    "approvalDescriptor": "descriptor",
    "inputSchemaInput": "inputSchemaInput",
    "reason": "requestReason",
    "isAutomatic": "isAutomatic",
    "signature": "signature",
}
"""The keys of an approval request, and their names in the part's `approval`."""

_PAYLOAD = ("input", "output", "errorText", "rawInput", "inputEncoding", "preliminary")
"""The keys of a part that each update replaces."""

_REPEATED = ("toolCallId", "toolName", "dynamic", "inputEncoding", "title", "toolMetadata")
"""The keys of `tool-input-start` that hold for its deltas too."""


@dataclass(slots=True)
class _Input:
    """A call's arguments as they arrive."""

    start: Json
    pieces: list[str] = field(default_factory=list)


class Calls:
    """Applies tool chunks to a list of parts that it shares with the fold."""

    def __init__(self, parts: list[Json]) -> None:
        self._parts = parts
        self._by_id: dict[str, list[Json]] = {}
        self._in_step: dict[str, list[Json]] = {}
        self._inputs: dict[str, _Input] = {}
        self._unread: dict[int, tuple[Json, _Input]] = {}
        for part in parts:
            if part["type"] == "step-start":
                self.start_step()
            elif is_tool(part):
                self._index(part)
        for call_id, (*_, part) in self._in_step.items():
            if part["state"] == "input-streaming":
                start = pick(part, *_REPEATED) | naming(part)
                self._inputs[call_id] = _Input(start, [part.get("rawInput", "")])

    def start_step(self) -> None:
        self.read_inputs()
        self._in_step = {}

    def find(self, call_id: str) -> Json | None:
        """Providers reuse ids, so a call of the current step wins over an earlier one."""
        if call_id in self._in_step:
            return self._in_step[call_id][0]
        return self._by_id[call_id][-1] if call_id in self._by_id else None

    def apply(self, chunk: Json) -> None:
        if chunk["type"] != "tool-input-delta":
            self.read_inputs()
        private = chunk.get("private")
        match chunk["type"]:
            case "tool-input-start":
                self._inputs[chunk["toolCallId"]] = _Input(pick(chunk, *_REPEATED))
                part = self._open(chunk, "input-streaming", pick(chunk, "inputEncoding"))
            case "tool-input-delta":
                part = self._add_input(chunk)
            case "tool-input-available":
                part = self._open(chunk, "input-available", {"input": chunk.get("input")})
            case "tool-input-error":
                part = self._refuse_input(chunk)
                private = {**(private or {}), INVALID_INPUT: True}
            case "tool-approval-request":
                part = self._request_approval(chunk)
                private = private and without(private, "approved")
            case "tool-approval-response":
                part = self._record_decision(chunk)
            case "tool-output-available":
                part = self._get(chunk)
                payload = {"output": chunk.get("output"), **pick(chunk, "preliminary")}
                _update(part, chunk, "output-available", _kept(part, "input") | payload)
            case "tool-output-error":
                part = self._get(chunk)
                kept = _kept(part, "input") if _is_dynamic(part) else _kept(part, "input", "rawInput")
                _update(part, chunk, "output-error", kept | {"errorText": chunk["errorText"]})
            case "tool-output-denied":
                part = self._get(chunk)
                part["state"] = "output-denied"
            case unknown:
                raise ProtocolError(f"Unknown chunk type {unknown!r}.")
        if part["state"] != "input-streaming":
            _drop_echo(part)
        if private:
            part["private"] = part.get("private", {}) | private

    def read_inputs(self) -> None:
        """Bring `input` and `rawInput` up to date. Put off until needed, so that a delta costs O(1)."""
        for part, streamed in self._unread.values():
            text = "".join(streamed.pieces)
            streamed.pieces[:] = [text]
            part["rawInput"] = text
            part.update({"input": text} if part.get("inputEncoding") == "text" else _parse(text))
        self._unread.clear()

    def _index(self, part: Json) -> None:
        self._by_id.setdefault(part["toolCallId"], []).append(part)
        self._in_step.setdefault(part["toolCallId"], []).append(part)

    def _get(self, chunk: Json) -> Json:
        part = self.find(chunk["toolCallId"])
        if part is None:
            raise ProtocolError(f"{chunk['type']} names the unknown call {chunk['toolCallId']!r}.")
        return part

    def _open(self, chunk: Json, state: str, payload: Json) -> Json:
        """Update this step's part for the call, adding one if there is none."""
        dynamic = bool(chunk.get("dynamic"))
        name = chunk["toolName"]
        identity = {"type": "dynamic-tool", "toolName": name} if dynamic else {"type": f"tool-{name}"}
        for part in self._in_step.get(chunk["toolCallId"], ()):
            if _is_dynamic(part) == dynamic:
                part.update(identity)
                break
        else:
            part = {**identity, "toolCallId": chunk["toolCallId"]}
            self._parts.append(part)
            self._index(part)
        _update(part, chunk, state, payload)
        return part

    def _add_input(self, chunk: Json) -> Json:
        streamed = self._inputs.get(chunk["toolCallId"])
        if streamed is None:
            raise ProtocolError(f"tool-input-delta for {chunk['toolCallId']!r} has no tool-input-start.")
        streamed.pieces.append(chunk["inputTextDelta"])
        part = self._open(streamed.start, "input-streaming", pick(streamed.start, "inputEncoding"))
        self._unread[id(part)] = (part, streamed)
        return part

    def _refuse_input(self, chunk: Json) -> Json:
        chunk = without(chunk, "title")
        if begun := self._in_step.get(chunk["toolCallId"]):
            chunk["dynamic"] = _is_dynamic(begun[0])
        return self._open(chunk, "output-error", {"input": chunk.get("input"), **pick(chunk, "errorText")})

    def _request_approval(self, chunk: Json) -> Json:
        part = self._get(chunk)
        fields = pick(chunk, *APPROVAL_KEYS)
        if not fields.get("isAutomatic"):
            fields.pop("isAutomatic", None)
        part["state"] = "approval-requested"
        part["approval"] = {APPROVAL_KEYS[key]: value for key, value in fields.items()}
        return part

    def _record_decision(self, chunk: Json) -> Json:
        for part in self._parts:
            if is_tool(part) and part.get("approval", {}).get("id") == chunk["approvalId"]:
                part["state"] = "approval-responded"
                part["approval"] = part["approval"] | pick(chunk, "approved", "reason")
                part.update(pick(chunk, "providerExecuted"))
                if chunk.get("providerMetadata") is not None:
                    part["callProviderMetadata"] = chunk["providerMetadata"]
                return part
        raise ProtocolError(f"tool-approval-response names the unknown approval {chunk['approvalId']!r}.")


def naming(part: Json) -> Json:
    """The keys by which an input chunk names this part's call."""
    keys = {"toolCallId": part["toolCallId"], "toolName": tool_name(part)}
    return keys | {"dynamic": True} if _is_dynamic(part) else keys


def _is_dynamic(part: Json) -> bool:
    return bool(part["type"] == "dynamic-tool")


def _kept(part: Json, *keys: str) -> Json:
    return {key: part[key] for key in keys if key in part}


def _update(part: Json, chunk: Json, state: str, payload: Json) -> None:
    for key in _PAYLOAD:
        part.pop(key, None)
    part.update(state=state, **payload, **pick(chunk, "title", "toolMetadata", "providerExecuted"))
    if chunk.get("providerMetadata") is not None:
        key = "resultProviderMetadata" if state.startswith("output-") else "callProviderMetadata"
        part[key] = chunk["providerMetadata"]


def _parse(text: str) -> Json:
    """As much of the arguments as can be read so far."""
    try:
        value = pydantic_core.from_json(text, allow_inf_nan=False, allow_partial="trailing-strings")
        return {"input": clean(value)}
    except ValueError:
        return {}


def _drop_echo(part: Json) -> None:
    """Forget a `rawInput` that only repeats `input`.

    The client keeps it, but a replay spells out the arguments of settled calls in this way,
    and must fold back into the message that it came from.
    """
    if "rawInput" in part and "input" in part and part["rawInput"] == dumps(part["input"]).decode():
        del part["rawInput"]
