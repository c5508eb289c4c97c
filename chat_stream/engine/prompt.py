"""UI messages to the messages that a model reads."""

from collections.abc import Iterable
from typing import Any

from chat_stream.engine.model import PromptMessage
from chat_stream.engine.transcript import is_open
from chat_stream.protocol import Json, dumps, is_tool, steps, text_of, tool_name

BEFORE_REASON = " Reason: "
ENDED_EARLY = "(The answer ended here.)"


def to_prompt(messages: Iterable[Json], max_tool_chars: int) -> list[PromptMessage]:
    """Convert stored messages. The same messages always give the same bytes, so providers' caches hit.

    A user's or a tool's file becomes an `attachment` part, which is read only if it survives fitting.
    """
    prompt: list[PromptMessage] = []
    for message in messages:
        if message["role"] == "assistant":
            for step in steps(message["parts"]):
                prompt += _step(step, max_tool_chars)
            continue
        if prompt and prompt[-1]["role"] == "tool":
            # Some providers refuse a user message straight after a tool result.
            prompt.append({"role": "assistant", "content": ENDED_EARLY})
        prompt.append({"role": message["role"], "content": _user_content(message["parts"])})
    return prompt


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]}\n[{len(text) - limit} characters left out]\n{text[len(text) - tail :]}"


def model_files(part: Json) -> list[Json]:
    """What a tool showed the model beside its result."""
    files: list[Json] = part.get("private", {}).get("modelFiles", [])
    return files


def _user_content(parts: list[Json]) -> str | list[Json]:
    return _content(text_of(parts), [part for part in parts if part["type"] == "file"])


def _content(text: str, files: Iterable[Json]) -> str | list[Json]:
    attachments = [{**file, "type": "attachment"} for file in files]
    if not attachments:
        return text
    return [*attachments, {"type": "text", "text": text}] if text.strip() else attachments


def _step(parts: list[Json], max_tool_chars: int) -> list[PromptMessage]:
    text = text_of(parts)
    calls = [part for part in parts if is_tool(part) and _is_for_prompt(part)]
    if not text.strip() and not calls:
        return []
    message: PromptMessage = {"role": "assistant", "content": text if text.strip() else None}
    if reasoning := "".join(part["text"] for part in parts if part["type"] == "reasoning"):
        message["reasoning"] = reasoning
    if parts[0]["type"] == "step-start" and (replay := parts[0].get("private", {}).get("replay")):
        message["replay"] = replay
    if calls:
        message["tool_calls"] = [_call(part) for part in calls]
    results = [
        {
            "role": "tool",
            "tool_call_id": _provider_id(part),
            "content": _content(shorten(_result(part), max_tool_chars), model_files(part)),
        }
        for part in calls
    ]
    return [message, *results]


def _is_for_prompt(part: Json) -> bool:
    return not (is_open(part) or part.get("providerExecuted") or "unfinished" in part.get("private", ()))


def _provider_id(part: Json) -> str:
    return str(part.get("private", {}).get("providerId", part["toolCallId"]))


def _call(part: Json) -> Json:
    arguments = part["input"] if isinstance(part.get("input"), dict) else {}
    function = {"name": tool_name(part), "arguments": dumps(arguments).decode()}
    call = {"id": _provider_id(part), "type": "function", "function": function}
    replay = part.get("private", {}).get("replay")
    return {**call, "replay": replay} if replay else call


def _result(part: Json) -> str:
    if part["state"] == "output-denied":
        reason = part.get("approval", {}).get("reason")
        return "This call was denied and did not run." + (BEFORE_REASON + reason if reason else "")
    if part["state"] == "output-error":
        return f"Error: {part['errorText']}"
    output: Any = part.get("private", {}).get("modelOutput", part.get("output"))
    return output if isinstance(output, str) and output.strip() else dumps(output).decode()
