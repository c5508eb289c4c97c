"""Recognises, in each provider's format, the events that are safe to merge."""

import json
from typing import Any

_RESPONSES_DELTAS = [
    f"response.{kind}.delta" for kind in ("output_text", "reasoning_summary_text", "function_call_arguments")
]
_RESPONSES_KEYS = {"item_id", "content_index", "summary_index", "sequence_number", "obfuscation"}


def sole_text(data: bytes) -> Any:
    """The piece of text, reasoning or tool arguments in an event that says nothing else, or None."""
    try:
        return _text_of(json.loads(data, object_hook=_without_empty_values))
    except ValueError:
        return None


def _without_empty_values(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def _text_of(event: Any) -> Any:
    match event:
        case {"error": _}:
            return None
        case {"choices": [{"delta": {**delta}, **rest}]} if rest.keys() <= {
            "index",
            "content_filter_results",
        }:
            delta.pop("role", None)
            return _text_of_delta(delta) if len(delta) == 1 else None
        case {"type": "content_block_delta", "delta": {"type": kind, **rest}} if len(rest) == 1:
            keys = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
            return rest.get(keys.get(str(kind)))
        case {"candidates": [{"content": {"parts": [{"text": text, **part}]}, **rest}]}:
            return text if part.keys() <= {"thought"} and rest.keys() <= {"index", "safetyRatings"} else None
        case {"type": kind, "delta": text, "output_index": _, **rest} if kind in _RESPONSES_DELTAS:
            return text if rest.keys() <= _RESPONSES_KEYS else None
        case {"contentBlockIndex": _, "delta": {**delta}, **rest} if rest.keys() <= {"p"}:
            return _text_of_bedrock_delta(delta) if len(delta) == 1 else None
    return None


def _text_of_delta(delta: Any) -> Any:
    match delta:
        case {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}:
            return text
        case {"content": text} | {"reasoning_content": text} | {"reasoning": text}:
            return text
        case {"tool_calls": [{"function": {"arguments": text, **function}, **call}]}:
            return text if not function and call.keys() <= {"index", "type"} else None
    return None


def _text_of_bedrock_delta(delta: Any) -> Any:
    match delta:
        case {"text": text}:
            return text
        case {"reasoningContent": {"text": text, **rest}} | {"toolUse": {"input": text, **rest}} if not rest:
            return text
    return None
