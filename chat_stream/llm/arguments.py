"""Turns a request into the keyword arguments of `litellm.acompletion`."""

import hashlib
import re
from typing import Any

from chat_stream.engine.model import ModelRequest, PromptMessage
from chat_stream.llm.routes import Route
from chat_stream.protocol import dumps, loads

# These want an assistant message's reasoning back as text. Others refuse the field.
_TAKE_REASONING = frozenset(
    {"dashscope", "deepseek", "fireworks_ai", "hosted_vllm", "litellm_proxy", "minimax", "moonshot", "openai"}
    | {"openrouter", "together_ai", "zai"}
)


def arguments_for(request: ModelRequest, route: Route) -> dict[str, Any]:
    arguments = {
        **request.options,
        "model": route.model,
        "messages": [_message(message, route) for message in request.messages],
        "stream": True,
        "stream_options": {"include_usage": True, **(request.options.get("stream_options") or {})},
        "max_retries": 0,
        "num_retries": 0,
    }
    if route.client is not None:
        arguments["client"] = route.client
    if "claude" in request.model:
        arguments.setdefault("enable_prompt_caching", True)

    tools = [*request.tools, *(arguments.pop("tools", None) or ())]
    # Bedrock has no way to offer tools and forbid them.
    if tools and (route.provider, request.tool_choice) != ("bedrock", "none"):
        arguments["tools"] = tools
        if request.tool_choice is not None:
            arguments["tool_choice"] = request.tool_choice
    else:
        # Providers refuse these in a request that has no tools.
        arguments.pop("tool_choice", None)
        arguments.pop("parallel_tool_calls", None)
        # Anthropic wants tools beside earlier calls, so LiteLLM makes one up. The model must not call it.
        has_calls = any(message.get("tool_calls") for message in request.messages)
        if has_calls and route.provider == "anthropic" and "response_format" not in arguments:
            arguments["tool_choice"] = "none"
    return arguments


def _message(message: PromptMessage, route: Route) -> PromptMessage:
    message = dict(message)
    reasoning = message.pop("reasoning", None)
    if replay := _take_replay(message, route):
        message.update(replay["fields"])
        if reasoning and replay.get("reasoning") and route.provider in _TAKE_REASONING:
            message["reasoning_content"] = reasoning
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [_call(call, route) for call in calls]
    if "tool_call_id" in message:
        message["tool_call_id"] = _call_id(message["tool_call_id"], route)
    return message


def _call(call: dict[str, Any], route: Route) -> dict[str, Any]:
    call = {**call, "id": _call_id(call["id"], route)}
    if replay := _take_replay(call, route):
        call.update(replay["fields"])
        written = replay.get("arguments")
        if written and dumps(loads(written)).decode() == call["function"]["arguments"]:
            call["function"] = {**call["function"], "arguments": written}
    return call


def _call_id(call_id: str, route: Route) -> str:
    """Mistral refuses any id but nine letters and digits, and a history may hold another provider's."""
    if route.provider != "mistral" or re.fullmatch("[a-zA-Z0-9]{9}", call_id):
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]


def _take_replay(holder: dict[str, Any], route: Route) -> dict[str, Any] | None:
    replay = holder.pop("replay", None)
    return replay if replay and replay.get("origin") == route.origin else None
