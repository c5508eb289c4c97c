"""Lends our HTTP client to the calls that LiteLLM turns into calls to OpenAI's Responses API.

LiteLLM drops `client=` on that way, so a callback puts it back.
"""

import functools
from contextvars import ContextVar
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.responses.bridge_check import chat_request_ends_in_responses_api
from litellm.types.utils import CallTypes

from chat_stream.engine.model import ModelRequest
from chat_stream.protocol import dumps, loads

lent_handler: ContextVar[AsyncHTTPHandler | None] = ContextVar("lent_handler", default=None)

_DECIDING_OPTIONS = ("api_base", "base_model", "custom_llm_provider", "reasoning_effort", "reasoning_summary")


class _Lender(CustomLogger):
    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: CallTypes | None
    ) -> dict[str, Any] | None:
        handler = lent_handler.get()
        if handler and call_type is CallTypes.aresponses and kwargs.get("stream"):
            return {**kwargs, "client": handler}
        return None


_lender = _Lender()


def add_callback() -> None:
    """Only for a site that needs it, as every later call in the process pays a little for it."""
    if _lender not in litellm.callbacks:
        litellm.callbacks.append(_lender)


def is_bridged(request: ModelRequest) -> bool:
    deciding = {name: request.options[name] for name in _DECIDING_OPTIONS if name in request.options}
    tools = [{"type": "function"}] if request.tools else None
    return _is_bridged(dumps({**deciding, "model": request.model, "tools": tools}))


@functools.lru_cache(maxsize=256)
def _is_bridged(arguments: bytes) -> bool:
    return chat_request_ends_in_responses_api(loads(arguments))
