"""The HTML view of a run's chunks: the patches that keep a page up to date.

["messages", html]                    the whole answer, after any messages that lead up to it
["part", key, html]                   a new or changed part
["text", key, depth, remove, html]    an edit to the Markdown of a part
["done", key]                         that Markdown is complete
["data", name, value]                 transient data, for the page's own scripts
["end", status, html]                 the ending: sources, how it ended, and controls
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.utils import translation

from chat_stream.protocol import Fold, Json, dumps, frame, is_tool

from .markdown import MarkdownStream
from .messages import draw_answer, draw_ending, message_context, status_of
from .parts import TEXT_TYPES, Viewer, draw_part, tool_phase

Patch = tuple[Any, ...]

_DELTAS = {"text-delta": "text", "reasoning-delta": "reasoning"}
_STARTS = {"text-start": "text", "reasoning-start": "reasoning"}
_ENDINGS = {"finish": "completed", "abort": "stopped", "error": "failed"}
_UNSEEN = {"tool-input-delta", "start-step", "finish-step", "model-call-start", "model-call-end"}


class LiveMessage:
    """Fed a run's log from its start, in batches. It does no I/O, and keeps the language it was made in.

    The first batch is drawn whole, however long it is. `before` is the HTML of messages to send ahead
    of it, and `context` goes to the templates as in `draw_message()`.
    """

    def __init__(self, viewer: Viewer, *, before: str = "", **context: Any) -> None:
        self._viewer = viewer
        self._before = before
        self._context = context
        self._language = translation.get_language()
        self._fold = Fold()
        self._ending: str | None = None
        #: The key of the part that a kind and id of text belong to.
        self._keys: dict[tuple[str, str], int] = {}
        #: The Markdown of the parts that are still being written.
        self._streams: dict[int, MarkdownStream] = {}
        #: Each part as it was last drawn, or None until the message is.
        self._drawn: list[object] | None = None

    def frame(self, chunks: Iterable[Json]) -> bytes:
        """Return a batch's patches as one server-sent event, or nothing if there are none."""
        patches = self.feed(chunks)
        return frame(dumps(patches)) if patches else b""

    def feed(self, chunks: Iterable[Json]) -> list[Patch]:
        texts: defaultdict[int, str] = defaultdict(str)
        events: list[Patch] = []
        reshaped = self._drawn is None
        for chunk in chunks:
            self._fold.apply(chunk)
            kind = chunk["type"]
            if kind in _DELTAS:
                if self._drawn is not None:
                    texts[self._keys[_DELTAS[kind], chunk["id"]]] += chunk["delta"]
            elif chunk.get("transient"):
                events.append(("data", kind.removeprefix("data-"), chunk["data"]))
            elif kind not in _UNSEEN:
                reshaped = True
                self._note(chunk)
        if not reshaped:
            return self._write(texts) + events
        with translation.override(self._language):
            return self._redraw(texts) + events

    def _note(self, chunk: Json) -> None:
        kind = chunk["type"]
        if kind in _STARTS:
            self._keys[_STARTS[kind], chunk["id"]] = len(self._fold.message["parts"]) - 1
        elif kind in _ENDINGS:
            self._ending = _ENDINGS[kind]
        elif kind == "reset-step":
            self._drawn = None

    def _write(self, texts: dict[int, str]) -> list[Patch]:
        return [("text", key, *edit) for key, text in texts.items() for edit in self._streams[key].feed(text)]

    def _redraw(self, texts: dict[int, str]) -> list[Patch]:
        message = self._fold.message
        status = "streaming"
        if self._ending:
            status = status_of(message, self._ending).replace("streaming", self._ending)
        context = {**self._context, "status": status}

        if self._drawn is None:
            self._streams.clear()
            self._drawn = [_appearance(part, status) for part in message["parts"]]
            parts = [self._draw(part, key, status) for key, part in enumerate(message["parts"])]
            answer = draw_answer(parts, message_context(message, self._viewer, context))
            return [("messages", f"{self._before}{answer}")]

        patches: list[Patch] = []
        for key, part in enumerate(message["parts"]):
            appearance = _appearance(part, status)
            if key in self._streams:
                patches += self._continue(key, texts.get(key, ""), _is_open(part, status))
            elif self._drawn[key : key + 1] != [appearance] and (html := self._draw(part, key, status)):
                patches.append(("part", key, html))
            self._drawn[key : key + 1] = [appearance]
        if self._ending:
            patches.append(("end", status, draw_ending(message_context(message, self._viewer, context))))
        return patches

    def _draw(self, part: Json, key: int, status: str) -> str:
        markdown = None
        if _is_open(part, status):
            self._streams[key] = MarkdownStream(self._viewer.image_prefixes)
            markdown = self._streams[key].start(part["text"])
        return draw_part(part, key, status, self._viewer, markdown)

    def _continue(self, key: int, text: str, is_open: bool) -> list[Patch]:
        if is_open:
            return self._write({key: text}) if text else []
        return [*(("text", key, *edit) for edit in self._streams.pop(key).close(text)), ("done", key)]


def _is_open(part: Json, status: str) -> bool:
    return part["type"] in TEXT_TYPES and part["state"] == status == "streaming"


def _appearance(part: Json, status: str) -> object:
    return (part, tool_phase(part, status)) if is_tool(part) else part
