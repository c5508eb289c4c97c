"""The body of one streamed response, on its way from the socket to LiteLLM."""

import asyncio
import contextlib
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import aiohttp
import httpx

from chat_stream.llm.binary_frames import MEDIA_TYPE, BinaryMerger
from chat_stream.llm.frames import Merger, Run

_GATHERED_BYTES = 32 * 1024


class Feed(httpx.AsyncByteStream):
    """Reads at the server's pace, merges what arrived, and hands it to LiteLLM a frame at a time.

    LiteLLM's cost is by the frame. So once it has shown what a shape of frame means, `read_ahead()` takes
    the texts of further frames of that shape, and LiteLLM gets them all as one frame when the shape changes.
    """

    def __init__(self, *, timed: bool = False) -> None:
        self.timed = timed
        """Whether the request's own timeouts apply."""
        self.pace: Callable[[], Awaitable[None] | None] = lambda: None
        self.requested = False
        self.response: aiohttp.ClientResponse | None = None
        self.failure: Exception | None = None
        """What broke the connection. LiteLLM's own error may not say."""
        self.catching_up = False
        """Whether the frame that LiteLLM has now is the one with the texts that were read ahead."""
        self._merger: Merger | BinaryMerger = Merger()
        self._frames: deque[Run | bytes] = deque()
        self._handed: Run | bytes = b""
        self._ahead: Run | None = None
        self._ahead_bodies: list[bytes] = []
        self._ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self.response and self.response.content_type == MEDIA_TYPE:
            self._merger = BinaryMerger()
        while self._ahead or self._frames or await self._fill():
            self.catching_up = self._ahead is not None
            if self._ahead:
                self._ahead.body = b"".join(self._ahead_bodies)
                self._handed, self._ahead, self._ahead_bodies = self._ahead, None, []
            else:
                self._handed = self._frames.popleft()
            yield self._merger.encode(self._handed)
        self.catching_up = False
        if self.failure:
            raise httpx.ReadError(str(self.failure)) from self.failure

    def handed_just(self, text: str) -> bool:
        """Whether the frame that LiteLLM has now holds this text and nothing else."""
        return isinstance(self._handed, Run) and self._handed.text == text

    async def read_ahead(self) -> str | None:
        """Take the next text, if its frames have the shape of the one that LiteLLM has now."""
        if not self._frames and not await self._fill():
            return None
        run, handed = self._frames[0], self._handed
        if not (isinstance(run, Run) and isinstance(handed, Run) and run.pattern is handed.pattern):
            return None
        self._frames.popleft()
        self._ahead = run
        self._ahead_bodies.append(run.body)
        return run.text

    async def aclose(self) -> None:
        self.close()

    def close(self) -> None:
        """Hang up, unless the response has ended and its connection is back in the pool."""
        if self.response is not None:
            if transport := self._transport():
                transport.abort()  # A polite close would wait for the TLS peer.
            self.response.close()

    def _transport(self) -> asyncio.Transport | None:
        connection = self.response.connection if self.response else None
        return connection.transport if connection else None

    async def _fill(self) -> bool:
        assert self.response is not None
        content = self.response.content
        paced = False
        while not self._frames and not self._ended:
            try:
                if not paced and not content.is_eof() and (wait := self.pace()) is not None:
                    paced = True
                    data = await self._read_after(wait, content)
                else:
                    data = await content.readany()
            except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
                # Raised later, so that LiteLLM first gets what was read ahead.
                self.failure, data = error, b""
            if data:
                self._frames.extend(self._merger.feed(data))
            else:
                self._ended = True
                if self._merger.rest and not self.failure:
                    self._frames.append(bytes(self._merger.rest))
        return bool(self._frames)

    async def _read_after(self, wait: Awaitable[None], content: aiohttp.StreamReader) -> bytes:
        """Let frames gather in the kernel, where they cost the loop nothing, then take them all."""
        transport = self._transport()
        early = b"" if content.exception() else content.read_nowait()
        with _paused(transport) if transport else contextlib.nullcontext():
            await wait
        if not early:
            return await content.readany()
        # Nothing more may come for a while, so only give the loop the two turns it needs to read the socket.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return early if content.exception() else early + content.read_nowait()


@contextlib.contextmanager
def _paused(transport: asyncio.Transport) -> Iterator[None]:
    # A paused TLS transport still wakes for every packet, unless the kernel is told to wait for more bytes.
    secure = sys.platform == "linux" and transport.get_extra_info("ssl_object") and not transport.is_closing()
    raw = transport.get_extra_info("socket") if secure else None
    transport.pause_reading()
    if raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _GATHERED_BYTES)
    try:
        yield
    finally:
        if raw:
            with contextlib.suppress(OSError, ValueError):  # The socket may have closed meanwhile.
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
        if not transport.is_closing():
            transport.resume_reading()
