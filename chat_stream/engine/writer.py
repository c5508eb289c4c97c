"""How tools and hooks add to the answer."""

import asyncio
from secrets import token_urlsafe
from typing import Any

from chat_stream.engine.serialize import to_json
from chat_stream.engine.transcript import Transcript
from chat_stream.protocol import Json

OUR_METADATA = ("status", "error", "errorCode")
RESERVED = ("start", "finish", "abort", "error", "reset-step", "tool-approval-request")


class Writer:
    """Call its methods from sync or async code. Once the run has ended they do nothing."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._loop = asyncio.get_running_loop()

    def text(self, text: str) -> None:
        """Add a whole text part."""
        part = {"id": token_urlsafe(6)}
        self._send(
            {"type": "text-start", **part},
            {"type": "text-delta", **part, "delta": str(text)},
            {"type": "text-end", **part},
        )

    def data(self, name: str, data: Any, *, id: str | None = None, transient: bool = False) -> None:
        """Add a `data-<name>` part, or replace the one with this `id`. Transient data is not stored."""
        self._send({"type": f"data-{name}", "id": id, "data": to_json(data), "transient": transient or None})

    def source(self, url: str, title: str | None = None) -> None:
        self._send({"type": "source-url", "sourceId": token_urlsafe(6), "url": url, "title": title})

    def document(self, title: str, media_type: str = "text/plain", filename: str | None = None) -> None:
        """Cite a source that has no URL."""
        fields = {"title": title, "mediaType": media_type, "filename": filename}
        self._send({"type": "source-document", "sourceId": token_urlsafe(6), **fields})

    def file(self, url: str, media_type: str, filename: str | None = None) -> None:
        """Show a file. `ctx.save_file()` gives a URL for content of your own."""
        self._send({"type": "file", "url": url, "mediaType": media_type, "filename": filename})

    def metadata(self, **values: Any) -> None:
        """Merge values into the message's metadata."""
        self.chunk({"type": "message-metadata", "messageMetadata": to_json(values)})

    def chunk(self, chunk: Json) -> None:
        """Write any chunk of the protocol but those that begin and end a run."""
        kind = str(chunk.get("type"))
        if kind in RESERVED or kind.startswith("model-call") or "private" in chunk:
            raise ValueError(f"Only chat_stream itself writes this {kind!r} chunk.")
        metadata = chunk.get("messageMetadata", {})
        if not isinstance(metadata, dict) or metadata.keys() & OUR_METADATA:
            raise ValueError(f"Message metadata is a dict without the keys {', '.join(OUR_METADATA)}.")
        self._send(chunk)

    def _send(self, *chunks: Json) -> None:
        if asyncio._get_running_loop() is self._loop:
            self._emit(chunks)
        else:
            # Waiting keeps the order, and raises a bad chunk's error in the code that wrote it.
            asyncio.run_coroutine_threadsafe(self._emit_on_loop(chunks), self._loop).result()

    async def _emit_on_loop(self, chunks: tuple[Json, ...]) -> None:
        self._emit(chunks)

    def _emit(self, chunks: tuple[Json, ...]) -> None:
        if not self._transcript.closed:
            for chunk in chunks:
                self._transcript.emit(chunk)
