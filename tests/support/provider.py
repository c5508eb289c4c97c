"""A scripted model provider on loopback, speaking the stream formats of the main providers.

    with Provider() as provider:
        hold = Hold()
        script = provider.script(
            [Think("Let me ", "look."), Call("lookup_order", {"order_id": 1})],  # the first request's reply
            [HttpError(429, retry_after=1)],  # the second's
            [Say("It has "), hold, Say("shipped", ".", gap=0.05)],  # the third's, and any after it
        )
        ask(f"Where is my order? {script.marker}")
        hold.reached.wait(5)
        hold.release()
        script.requests[-1].body  # the JSON that was sent
        script.requests[-1].closed.wait(5)  # set if the caller hung up before the reply ended

A request follows the script whose marker comes last in its body, so concurrent tests and chats can share
one provider. With no marker it follows `provider.default`, which you may replace with another script.

Point LiteLLM at it with `provider.env` (environment variables) or `provider.options(model)` (keyword
arguments). `MODELS` names a priced model for each format. The URL of a request decides its format.
"""

import asyncio
import contextlib
import itertools
import json
import re
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.provider_formats import Call, End, Say, Think, format_for

__all__ = [
    "MODELS",
    "Bytes",
    "Call",
    "Cut",
    "Empty",
    "End",
    "Hold",
    "HttpError",
    "Provider",
    "Raw",
    "Say",
    "Sleep",
    "Think",
]

MODELS = {
    "openai": "openai/gpt-4o-mini",
    "anthropic": "anthropic/claude-haiku-4-5",
    "gemini": "gemini/gemini-2.5-flash",
    "responses": "openai/responses/gpt-5",
    "azure": "azure/gpt-4o-mini",
    "bedrock": "bedrock/anthropic.claude-haiku-4-5-20251001-v1:0",
}
MARKER = re.compile(r"script-[0-9a-f]{12}")


@dataclass
class Sleep:
    seconds: float


@dataclass
class Hold:
    """Waits until released. As a reply's first step it holds back the response headers too."""

    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()


@dataclass
class HttpError:
    """Refuses the request. Only `Sleep` and `Hold` may come before it."""

    status: int
    message: str = "The provider refused."
    retry_after: float | str | None = None


@dataclass
class Cut:
    """Ends with no finish reason: by dropping the socket, or with a well-formed end of the HTTP body."""

    clean: bool = False


@dataclass
class Empty:
    """A 200 response with no events."""


@dataclass
class Raw:
    """Events as JSON lines or dicts, such as a recording. A reply that starts with it gets no opening
    events, and one that ends with it gets no finish."""

    events: list


@dataclass
class Bytes:
    """Exactly these bytes, under the same rules as `Raw`."""

    content: bytes


@dataclass
class Request:
    path: str
    """As it was sent, with its query."""
    headers: Mapping
    content: bytes
    body: dict
    port: int
    """The caller's port, which is the same for requests on one connection."""
    closed: threading.Event = field(default_factory=threading.Event)
    closed_at: float | None = None
    """By `time.monotonic()`."""
    finished: threading.Event = field(default_factory=threading.Event)
    """Set once the whole reply is written."""


@dataclass
class Script:
    replies: tuple
    marker: str = field(default_factory=lambda: f"script-{uuid.uuid4().hex[:12]}")
    requests: list = field(default_factory=list)


class Provider:
    def __init__(self, ssl_context=None):
        self._ssl_context = ssl_context
        self.requests = []
        self._scripts = {}
        self.default = self.script([Say("Hello ", "there.")])

    def script(self, *replies):
        """Each reply is a list of steps. Requests take them in order, and the last one repeats."""
        script = Script(replies)
        self._scripts[script.marker] = script
        return script

    def options(self, model):
        path = "" if model.startswith(("anthropic/", "azure/", "bedrock/")) else "/v1"
        return {"api_base": self.url + path, "api_key": "test-key"}

    @property
    def env(self):
        return {
            f"{name.upper()}_{key.upper()}": value
            for name in ("openai", "anthropic", "gemini", "azure")
            for key, value in self.options(MODELS[name]).items()
        }

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="provider", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exc_info):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096, ssl_context=self._ssl_context).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._ssl_context else 'http'}://127.0.0.1:{self.port}"

    async def _handle(self, http):
        text = await http.text()
        known = [marker for marker in MARKER.findall(text) if marker in self._scripts]
        script = self._scripts[known[-1]] if known else self.default
        steps = script.replies[min(len(script.requests), len(script.replies) - 1)]
        port = http.transport.get_extra_info("peername")[1]
        request = Request(http.raw_path, http.headers, await http.read(), json.loads(text), port)
        script.requests.append(request)
        self.requests.append(request)
        try:
            response = await _reply(http, format_for(http.path, request.body), steps)
        except (asyncio.CancelledError, ConnectionError):
            request.closed_at = time.monotonic()
            request.closed.set()
            raise asyncio.CancelledError from None
        request.finished.set()
        return response


def _is_wait(step):
    return isinstance(step, Sleep | Hold)


async def _wait(step):
    if isinstance(step, Sleep):
        await asyncio.sleep(step.seconds)
        return
    step.reached.set()
    while not step.released.is_set():
        await asyncio.sleep(0.005)


async def _reply(http, wire, steps):
    for step in itertools.takewhile(_is_wait, steps):
        await _wait(step)
    steps = list(itertools.dropwhile(_is_wait, steps)) or [End()]
    if isinstance(error := steps[0], HttpError):
        headers = {} if error.retry_after is None else {"Retry-After": str(error.retry_after)}
        return web.json_response(
            wire.error(error.status, error.message), status=error.status, headers=headers
        )

    response = web.StreamResponse(headers={"Content-Type": wire.content_type})
    await response.prepare(http)
    if not isinstance(steps[0], Raw | Bytes | Empty):
        await response.write(wire.frames(wire.open()))
    if not isinstance(steps[-1], Raw | Bytes | Empty | Cut | End):
        steps.append(End())
    for step in steps:
        match step:
            case Sleep() | Hold():
                await _wait(step)
            case Say() | Think() | Call():
                for position, event in enumerate(wire.events(step)):
                    if position and step.gap:
                        await asyncio.sleep(step.gap)
                    await response.write(wire.frames([event]))
            case End():
                await response.write(wire.frames(wire.close(step)) + wire.done)
            case Raw(events):
                await response.write(wire.frames(events) + (wire.done if step is steps[-1] else b""))
            case Bytes(content):
                await response.write(content)
            case Cut(clean=False):
                http.transport.close()
                return response
    with contextlib.suppress(ConnectionError):
        await response.write_eof()
    return response
