"""Cuts a provider's event stream into frames, and joins neighbours that differ only in their text.

A frame's *shape* is its bytes with the text, and the values that change from frame to frame, blanked out.
A shape is parsed once, to see that it carries nothing but a piece of text, and is then compiled into a
pattern. Frames of any other shape are passed on byte for byte.
"""

import json
import re
from dataclasses import dataclass

from chat_stream.llm.deltas import sole_text

_STRING = rb'[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*)*'
_TEXT_KEYS = rb"arguments|content|delta|input|partial_json|reasoning|reasoning_content|text|thinking"
# Some servers leave out the blank line between frames.
_FRAME_END = re.compile(rb"\n(?:\r?\n|(?<=\}\n)(?=data:))")
_CHANGING = re.compile(
    rb'("(?:%s)": ?")(?!")%s(?=")'
    rb'|("(?:id|item_id|responseId|createTime|system_fingerprint)": ?")[^"\\]+(?=")'
    rb'|("(?:obfuscation|p)": ?")[^"\\]*(?=")'
    rb'|("(?:created|sequence_number|\w*_tokens|\w*[tT]okenCount)": ?)\d+' % (_TEXT_KEYS, _STRING)
)
# Anthropic pads each frame with a random number of spaces.
_PADDING = re.compile(rb" *\} *(?=\r?\n\r?\n\Z)")
# For each group of _CHANGING: its blank in a shape, the pattern for it, and a sample value.
_TEXT, _SAMPLE = b"\x01", "sample text"
_BLANKS = {
    _TEXT: (b"(%s)" % _STRING, _SAMPLE.encode()),
    b"\x02": (rb'[^"\\]+', b"id"),
    b"\x03": (rb'[^"\\]*', b""),
    b"\x04": (rb"\d+", b"1"),
    b"\x05": (rb" *\} *", b"}"),
}
_LONGEST_SHAPE = 4096
_MOST_SHAPES = 512
_patterns: dict[bytes, re.Pattern[bytes] | None] = {}


@dataclass(slots=True)
class Run:
    """Neighbouring frames of one shape."""

    pattern: re.Pattern[bytes]
    body: bytes
    """Their texts, joined and still escaped."""
    head: bytes
    tail: bytes
    """What stands round the text in the last of them, which has the latest token counts."""

    def __bytes__(self) -> bytes:
        return self.head + self.body + self.tail

    @property
    def text(self) -> str:
        text = self.body.decode(errors="replace")
        return json.loads(f'"{text}"') if "\\" in text else text


class Merger:
    def __init__(self) -> None:
        self.rest = bytearray()
        """The start of a frame whose end has not come yet."""
        self._pattern: re.Pattern[bytes] | None = None
        self._last_shape = b""

    def feed(self, data: bytes) -> list[Run | bytes]:
        """Return the frames that `data` completes."""
        if self.rest:
            searched = max(len(self.rest) - 6, 0)
            self.rest += data
            if not _FRAME_END.search(self.rest, searched):
                return []
            data = bytes(self.rest)
            self.rest.clear()

        frames: list[Run | bytes] = []
        position = 0
        while position < len(data):
            first = self._pattern and self._pattern.match(data, position)
            if not first:
                if not (end := _FRAME_END.search(data, position)):
                    self.rest += data[position:]
                    break
                frame = data[position : end.end()]
                pattern = self._pattern_for(frame)
                first = pattern and pattern.match(data, position)
                if not first:
                    frames.append(frame)
                    position = end.end()
                    continue
                self._pattern = pattern
            run, position = _run_from(first)
            frames.append(run)
        return frames

    def encode(self, frame: Run | bytes) -> bytes:
        return bytes(frame)

    def _pattern_for(self, frame: bytes) -> re.Pattern[bytes] | None:
        if len(frame) > _LONGEST_SHAPE:
            return None
        shape = _PADDING.sub(b"\x05", _CHANGING.sub(_blank, frame))
        # Compiling costs more than LiteLLM spends on a frame, so wait until a shape repeats.
        if shape == self._last_shape and shape not in _patterns:
            if len(_patterns) >= _MOST_SHAPES:
                _patterns.clear()
            _patterns[shape] = _compile(shape)
        self._last_shape = shape
        return _patterns.get(shape)


def _run_from(last: re.Match[bytes]) -> tuple[Run, int]:
    data, match = last.string, last.re.match
    texts = [last[1]]
    while following := match(data, last.end()):
        last = following
        texts.append(last[1])
    head, tail = data[last.start() : last.start(1)], data[last.end(1) : last.end()]
    return Run(last.re, b"".join(texts), head, tail), last.end()


def _blank(found: re.Match[bytes]) -> bytes:
    group = found.lastindex or 0
    return found[group] + bytes([group])


def _compile(shape: bytes) -> re.Pattern[bytes] | None:
    pattern, sample = re.escape(shape), shape
    for blank, (expression, value) in _BLANKS.items():
        pattern, sample = pattern.replace(blank, expression), sample.replace(blank, value)
    if shape.count(_TEXT) != 1 or not shape.endswith((b"\n\n", b"\n\r\n")):
        return None
    return re.compile(pattern) if sole_text(sample.partition(b"data:")[2]) == _SAMPLE else None
