"""Optional help for a site's `asgi.py` or `wsgi.py`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from django.core.signals import request_started
from django.urls import get_resolver

from chat_stream import llm
from chat_stream.runtime import lifecycle

__all__ = ["warm_up", "with_lifespan"]

Application = Callable[[Any, Any, Any], Awaitable[None]]


def warm_up() -> None:
    """Load LiteLLM now, so that the first visitor does not wait for it, and let runs finish on SIGTERM."""
    get_resolver().reverse_dict  # noqa: B018 (This imports every view.)
    llm.load()
    lifecycle.drain_on_sigterm()
    # The server may yet fork, so no thread is started and no connection opened until a request comes.
    request_started.connect(_start)


def _start(**kwargs: Any) -> None:
    lifecycle.get_runtime()
    request_started.disconnect(_start)


def with_lifespan(application: Application) -> Application:
    """Let runs finish when a server with lifespan events, such as uvicorn, shuts down."""

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            await application(scope, receive, send)
            return
        while (await receive())["type"] == "lifespan.startup":
            lifecycle.drain_on_sigterm()
            await send({"type": "lifespan.startup.complete"})
        await asyncio.to_thread(lifecycle.close)
        await send({"type": "lifespan.shutdown.complete"})

    return wrapped
