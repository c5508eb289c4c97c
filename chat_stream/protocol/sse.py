"""Server-sent events, as the AI SDK reads them."""

HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache, no-transform",
    # A declared encoding keeps compressing middleware and proxies from holding frames back.
    "Content-Encoding": "identity",
    "X-Accel-Buffering": "no",
    "X-Vercel-AI-UI-Message-Stream": "v1",
}

DONE = b"data: [DONE]\n\n"
HEARTBEAT = b": keep-alive\n\n"


def frame(data: bytes, id: int | None = None) -> bytes:
    """One event. `data` must be a single line, as compact JSON is."""
    if id is None:
        return b"data: %b\n\n" % data
    return b"id: %d\ndata: %b\n\n" % (id, data)
