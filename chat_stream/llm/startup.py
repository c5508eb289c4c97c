"""Quietens LiteLLM, and pays for its lazy imports before a visitor has to."""

import asyncio
import contextlib
import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import litellm

from chat_stream.engine.model import ModelError, ModelRequest
from chat_stream.llm.model import LiteLLMModel
from chat_stream.llm.routes import Router

_OPENAI = {
    "choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
}
_ANSWERS: dict[str, list[dict[str, Any]]] = {
    "openai/gpt-4o-mini": [_OPENAI],
    "anthropic/claude-haiku-4-5": [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    ],
    "gemini/gemini-2.5-flash": [
        {"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]}
    ],
}
_TOOL = {"type": "function", "function": {"name": "tool", "parameters": {"type": "object", "properties": {}}}}


def start() -> LiteLLMModel:
    litellm.suppress_debug_info = True  # or it prints advice with each error
    litellm.disable_hf_tokenizer_download = True
    for name in ("LiteLLM", "openai", "botocore.parsers"):
        # Their debug records hold prompts or answers, and would follow the level of the site's root logger.
        logger = logging.getLogger(name)
        if logger.level == logging.NOTSET and "LITELLM_LOG" not in os.environ:
            logger.setLevel(logging.WARNING)
    model = LiteLLMModel()
    litellm.token_counter("gpt-4o-mini", text="Hi")
    if not _site_watches_calls():
        # In a thread of its own, in case the caller's has a running loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _rehearse(model)).result()
    return model


def _site_watches_calls() -> bool:
    """Whether a made-up call would show in the site's logs, or be changed by its settings."""
    callbacks = litellm.callbacks or litellm.input_callback or litellm.success_callback
    rules = litellm.pre_call_rules or litellm.post_call_rules
    return bool(callbacks or rules or litellm.cache or litellm.aclient_session or litellm.model_alias_map)


async def _rehearse(model: LiteLLMModel) -> None:
    """Make one call in each format, answered from memory."""
    for name, events in _ANSWERS.items():
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        transport = httpx.MockTransport(lambda _, body=body: httpx.Response(200, text=body))
        options: dict[str, Any] = {"api_key": "none", "api_base": "http://rehearsal.invalid", "no-log": True}
        request = ModelRequest(name, [{"role": "user", "content": "Hi"}], [_TOOL], options=options)
        async with httpx.AsyncClient(transport=transport) as http:
            options["client"] = Router(http).route(request).client
            # The site may have set LiteLLM up so that this model cannot be called.
            with contextlib.suppress(ModelError):
                async for _ in model.stream(request):
                    pass
