"""Merging for Bedrock, whose JSON events come in binary frames.

A frame is its length, its headers' length and a checksum of those two, then the headers, the event, and a
checksum of it all.
"""

import struct
from zlib import crc32

from chat_stream.llm.frames import Merger, Run

MEDIA_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")
_BEFORE, _AFTER = b"data:", b"\n\n"


class BinaryMerger:
    """Shows a `Merger` the deltas as if they were server-sent events."""

    def __init__(self) -> None:
        self.rest = bytearray()
        self._merger = Merger()
        self._delta_headers = b""

    def feed(self, data: bytes) -> list[Run | bytes]:
        self.rest += data
        frames: list[Run | bytes] = []
        deltas: list[bytes] = []
        while frame := self._take_frame():
            if event := self._delta_in(frame):
                deltas += (_BEFORE, event, _AFTER)
            else:
                frames += (*self._merge(deltas), frame)
                deltas = []
        return frames + self._merge(deltas)

    def encode(self, frame: Run | bytes) -> bytes:
        return self._wrap(bytes(frame)) if isinstance(frame, Run) else frame

    def _take_frame(self) -> bytes:
        if len(self.rest) < _PRELUDE.size:
            return b""
        length, _, checksum = _PRELUDE.unpack_from(self.rest)
        if checksum != crc32(self.rest[:8]) or length < _PRELUDE.size:
            length = len(self.rest)  # It is no frame, as LiteLLM will say.
        if len(self.rest) < length:
            return b""
        frame = bytes(self.rest[:length])
        del self.rest[:length]
        return frame

    def _delta_in(self, frame: bytes) -> bytes | None:
        start = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        headers, event = frame[_PRELUDE.size : start], frame[start:-4]
        if not self._delta_headers and b"contentBlockDelta" in headers:
            self._delta_headers = headers
        is_intact = crc32(frame[:-4]) == int.from_bytes(frame[-4:])
        is_delta = headers and headers == self._delta_headers
        return event if is_delta and is_intact and b"\n" not in event else None

    def _merge(self, deltas: list[bytes]) -> list[Run | bytes]:
        merged = self._merger.feed(b"".join(deltas))
        return [each if isinstance(each, Run) else self._wrap(each) for each in merged]

    def _wrap(self, sent_event: bytes) -> bytes:
        body = self._delta_headers + sent_event[len(_BEFORE) : -len(_AFTER)]
        lengths = struct.pack(">II", _PRELUDE.size + len(body) + 4, len(self._delta_headers))
        frame = lengths + crc32(lengths).to_bytes(4) + body
        return frame + crc32(frame).to_bytes(4)
