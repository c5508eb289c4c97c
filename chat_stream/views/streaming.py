"""A reader as an HTTP response, under ASGI or WSGI."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.db import release_connections
from chat_stream.errors import ChatError
from chat_stream.protocol import DONE, HEADERS, HEARTBEAT, dumps, frame
from chat_stream.runtime.feed import Reader
from chat_stream.store.journal import Entry

logger = logging.getLogger("chat_stream")

RUN_HEADER = "X-Chat-Run"
BROKEN = frame(dumps({"type": "error", "errorText": "The stream failed."}))

Encoder = Callable[[list[Entry]], bytes]


class Seat:
    """One of an owner's open streams. It is free again once it is left or forgotten."""

    _taken: WeakValueDictionary[str, WeakSet["Seat"]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __init__(self, owner_key: str) -> None:
        with self._lock:
            self._row = self._taken.setdefault(owner_key, WeakSet())
            if len(self._row) >= conf().MAX_READERS_PER_OWNER:
                message = _("Too many of your chats are open at once. Close some tabs.")
                raise ChatError("too_many_readers", message, status=429, retry_after=5)
            self._row.add(self)

    def leave(self) -> None:
        self._row.discard(self)


def event_stream(
    request: HttpRequest, reader: Reader, encode: Encoder, seat: Seat | None = None
) -> StreamingHttpResponse:
    """Server-sent events. `encode` runs outside the request, so it has no language and must not query."""
    body = Body(reader, lambda batch: (batch and encode(batch)) or HEARTBEAT, seat, last=DONE, broken=BROKEN)
    return body.response(request, {**HEADERS, RUN_HEADER: str(reader.feed.run.first_seq)})


class Body:
    def __init__(
        self,
        reader: Reader,
        encode: Encoder,
        seat: Seat | None = None,
        *,
        last: bytes = b"",
        broken: bytes = b"",
    ) -> None:
        self._reader = reader
        self._encode = encode
        self._seat = seat
        self._last = last
        self._broken = broken

    def response(self, request: HttpRequest, headers: dict[str, str]) -> StreamingHttpResponse:
        # Each kind of server would buffer the other kind of iterator whole.
        content = self._for_asgi() if isinstance(request, ASGIRequest) else self._for_wsgi()
        return StreamingHttpResponse(content, headers=headers)

    def _for_wsgi(self) -> Iterator[bytes]:
        try:
            release_connections()
            yield from map(self._encode, self._reader)
            yield self._ending()
        except Exception:
            yield self._failed()
        finally:
            self._close()

    async def _for_asgi(self) -> AsyncIterator[bytes]:
        if task := asyncio.current_task():
            # Django does not close this generator if the client leaves while a piece is being sent.
            task.add_done_callback(self._close)
        try:
            # Only now has the middleware finished with the request's connection.
            await sync_to_async(release_connections)()
            async for batch in self._reader:
                yield self._encode(batch)
            yield self._ending()
        except Exception:
            # An exception that escapes from here stops daphne from ever cleaning up a request again.
            yield self._failed()
        finally:
            self._close()

    def _ending(self) -> bytes:
        """A reader that was dismissed early must not be told that it has everything."""
        return self._last if self._reader.is_complete else b""

    def _failed(self) -> bytes:
        logger.exception(
            "A stream failed", extra={"event": "stream_failed", "run_id": self._reader.feed.run.pk}
        )
        return self._broken

    def _close(self, *args: Any) -> None:
        self._reader.close()
        if self._seat:
            self._seat.leave()
