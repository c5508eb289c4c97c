"""The HTTP client that we lend LiteLLM for our own calls."""

import asyncio
import contextlib
import functools
import os
import ssl
import urllib.request
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import aiohttp
import httpx
import litellm
import yarl
from litellm.llms.custom_httpx.aiohttp_transport import map_aiohttp_exceptions
from litellm.llms.custom_httpx.http_handler import get_default_headers, get_ssl_configuration

from chat_stream.llm.feed import Feed

current_feed: ContextVar[Feed | None] = ContextVar("current_feed", default=None)
"""Set while a call that we lend our client to is being opened."""

_NO_TIMEOUT = aiohttp.ClientTimeout()
_IDLE_CONNECTION_SECONDS = 30


class Client(httpx.AsyncClient):
    """Sends straight through aiohttp, on a pool for each event loop, and streams into the current feed."""

    def __init__(self) -> None:
        # Compression would make a provider hold tokens back.
        headers = {**get_default_headers(), "Accept-Encoding": "identity"}
        super().__init__(headers=headers, transport=httpx.AsyncBaseTransport(), trust_env=False)
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}
        self._ssl: Any = get_ssl_configuration()
        certificate = os.environ.get("SSL_CERTIFICATE", litellm.ssl_certificate)
        if certificate and isinstance(self._ssl, ssl.SSLContext):
            self._ssl.load_cert_chain(certificate)

    async def send(self, request: httpx.Request, *, stream: bool = False, **_: Any) -> httpx.Response:
        feed = current_feed.get() or Feed(timed=True)
        feed.requested = True
        url = yarl.URL(str(request.url), encoded=True)
        if request.headers.get("host") == request.url.netloc.decode():
            del request.headers["host"]  # aiohttp writes it, for a redirect too.
        with map_aiohttp_exceptions(), _noting_failure(feed):
            feed.response = response = await self._session().request(
                request.method,
                url,
                headers=request.headers.multi_items(),
                data=await request.aread(),
                proxy=_proxy_for(url.scheme, url.host),
                timeout=_timeout_of(request) if feed.timed else _NO_TIMEOUT,
            )
            # aiohttp has already undone any compression.
            headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
            if not stream or not response.ok:
                content = await response.read()
                return httpx.Response(response.status, headers=headers, content=content, request=request)
        return httpx.Response(response.status, headers=headers, stream=feed, request=request)

    async def close_pool(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

    def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for closed in [other for other in list(self._sessions) if other.is_closed()]:
                self._sessions.pop(closed, None)
            connector = aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_IDLE_CONNECTION_SECONDS, ssl=self._ssl
            )
            self._sessions[loop] = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar()
            )
        return self._sessions[loop]


@contextlib.contextmanager
def _noting_failure(feed: Feed) -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        feed.failure = error
        raise


def _timeout_of(request: httpx.Request) -> aiohttp.ClientTimeout:
    seconds = request.extensions.get("timeout", {})
    return aiohttp.ClientTimeout(sock_connect=seconds.get("connect"), sock_read=seconds.get("read"))


@functools.lru_cache(maxsize=64)
def _proxy_for(scheme: str, host: str) -> str | None:
    # aiohttp's own `trust_env` does this in a thread for every request.
    if litellm.disable_aiohttp_trust_env or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
