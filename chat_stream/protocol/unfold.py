"""The inverse of the fold: the chunks that replay a stored message."""

from collections.abc import Iterator

from .calls import APPROVAL_KEYS, INVALID_INPUT, naming
from .jsontext import Json, dumps, pick
from .messages import is_tool, steps


def unfold(message: Json) -> list[Json]:
    """A `start` and the chunks that rebuild the message. The caller adds the ending."""
    start = {"type": "start", "messageId": message["id"], "messageMetadata": message.get("metadata")}
    chunks = [pick(start, *start)]
    blocks = steps(message["parts"])
    for block in blocks:
        for part in block:
            chunks.extend(_part(part, spare_id=f"replay-{len(chunks)}"))
        if block[0]["type"] == "step-start":
            late_calls = pick(block[0], "runningToolResults", "lateToolCallIds")
            if late_calls or block is not blocks[-1]:
                chunks.append({"type": "finish-step", **late_calls})
    return chunks


def _part(part: Json, spare_id: str) -> Iterator[Json]:
    if part["type"] == "step-start":
        yield {"type": "start-step", **pick(part, "private")}
    elif part["type"] in ("text", "reasoning"):
        yield from _text(part, part.get("id", spare_id))
    elif is_tool(part):
        yield from _call(part)
    else:
        yield dict(part)


def _text(part: Json, part_id: str) -> Iterator[Json]:
    kind = part["type"]
    yield {"type": f"{kind}-start", "id": part_id, **pick(part, "providerMetadata")}
    if part["text"]:
        yield {"type": f"{kind}-delta", "id": part_id, "delta": part["text"]}
    if part.get("state") != "streaming":
        yield {"type": f"{kind}-end", "id": part_id, **pick(part, "citations")}


def _call(part: Json) -> Iterator[Json]:
    opening = naming(part) | pick(part, "title", "toolMetadata", "providerExecuted", "private")
    opening |= _provider_metadata(part, "callProviderMetadata")
    if part["state"] == "input-available":
        yield {"type": "tool-input-available", **opening, "input": part.get("input")}
        return

    # `tool-input-available` would make the browser run the tool again, so the input goes as a delta.
    was_plain_text = isinstance(part.get("input"), str) and part["input"] == part.get("rawInput")
    encoding = {"inputEncoding": "text"} if was_plain_text else pick(part, "inputEncoding")
    yield {"type": "tool-input-start", **opening, **encoding}
    if part["state"] == "output-error" and part.get("private", {}).get(INVALID_INPUT):
        refusal = {"input": part.get("input"), "errorText": part["errorText"]}
        result = _provider_metadata(part, "resultProviderMetadata")
        yield {"type": "tool-input-error", **naming(part), **refusal, **result}
        return
    if "rawInput" in part or "input" in part:
        text = part["rawInput"] if "rawInput" in part else dumps(part["input"]).decode()
        yield {"type": "tool-input-delta", "toolCallId": part["toolCallId"], "inputTextDelta": text}
    if "approval" in part:
        yield from _approval(part["toolCallId"], part["approval"])
    yield from _outcome(part)


def _approval(call_id: str, approval: Json) -> Iterator[Json]:
    request = {"type": "tool-approval-request", "toolCallId": call_id}
    request |= {key: approval[name] for key, name in APPROVAL_KEYS.items() if name in approval}
    yield {**request, "private": {"approved": True}} if approval.get("approved") else request
    if "approved" in approval:
        decision = pick(approval, "approved", "reason")
        yield {"type": "tool-approval-response", "approvalId": approval["id"], **decision}


def _outcome(part: Json) -> Iterator[Json]:
    call = pick(naming(part), "toolCallId", "dynamic")
    result = call | _provider_metadata(part, "resultProviderMetadata")
    match part["state"]:
        case "output-available":
            output = {"output": part.get("output"), **pick(part, "preliminary")}
            yield {"type": "tool-output-available", **result, **output}
        case "output-error":
            yield {"type": "tool-output-error", **result, "errorText": part["errorText"]}
        case "output-denied":
            yield {"type": "tool-output-denied", **call}


def _provider_metadata(part: Json, key: str) -> Json:
    return {"providerMetadata": part[key]} if key in part else {}
