"""The calls that LiteLLM turns into calls to OpenAI's Responses API."""

import functools
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.responses.bridge_check import chat_request_ends_in_responses_api
from litellm.types.utils import CallTypes

from chat_stream.engine.model import ModelRequest
from chat_stream.llm.http import current_feed
from chat_stream.protocol import dumps, loads

ORIGIN = "/responses"
"""Ends the origin of such a call, as Chat Completions cannot read its replay data."""

_DECIDING_OPTIONS = ("api_base", "base_model", "custom_llm_provider", "reasoning_effort", "reasoning_summary")


class Lender(CustomLogger):
    """LiteLLM drops `client=` on the way, so this puts it back."""

    def __init__(self, handler: AsyncHTTPHandler) -> None:
        super().__init__()
        self._handler = handler

    def install(self) -> None:
        """Only for a site that needs it, as every later call in the process pays a little for it."""
        if self not in litellm.callbacks:
            litellm.callbacks.append(self)

    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: CallTypes | None
    ) -> dict[str, Any] | None:
        if current_feed.get() and call_type is CallTypes.aresponses and kwargs.get("stream"):
            return {**kwargs, "client": self._handler}
        return None


def bridged_name(request: ModelRequest, provider: str, name: str) -> str | None:
    """The model to ask LiteLLM for, if this request belongs on the Responses API."""
    # LiteLLM looks only at the name of an Azure deployment, which its owner chose.
    base = request.options.get("base_model") if provider == "azure" else None
    if _is_bridged(request, request.model):
        model = request.model
    elif base and _is_bridged(request, f"azure/{base.removeprefix('azure/')}"):
        model = f"azure/responses/{name}"
    else:
        return None
    _make_known(provider, name.removeprefix("responses/"))
    return model


@functools.lru_cache(maxsize=256)
def _make_known(provider: str, name: str) -> None:
    """LiteLLM would wait for the whole answer of a model that is not in its catalogue."""
    if litellm.model_cost.keys().isdisjoint([name, f"{provider}/{name}"]):
        litellm.register_model({f"{provider}/{name}": {"litellm_provider": provider, "mode": "chat"}})


def _is_bridged(request: ModelRequest, model: str) -> bool:
    deciding = {name: request.options[name] for name in _DECIDING_OPTIONS if name in request.options}
    tools = [{"type": "function", "name": "any"}] if request.tools else None
    return _ask_litellm(dumps({**deciding, "model": model, "tools": tools}))


@functools.lru_cache(maxsize=256)
def _ask_litellm(arguments: bytes) -> bool:
    return chat_request_ends_in_responses_api(loads(arguments))
