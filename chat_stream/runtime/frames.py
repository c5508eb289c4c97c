"""The log as one client sees it."""

from collections.abc import Iterable
from uuid import UUID

from django.urls import NoReverseMatch, reverse

from chat_stream.conf import conf
from chat_stream.engine.transcript import DELTA_KEYS
from chat_stream.protocol import Profile, dumps, frame, loads
from chat_stream.store.files import SCHEME
from chat_stream.store.journal import Entry

DELTAS = tuple(b'{"type":"%b"' % kind.encode() for kind in DELTA_KEYS)


def namespace(assistant_name: str) -> str:
    return f"chat_stream-{assistant_name}"


def url_for(assistant_name: str, route: str, *args: object) -> str:
    return reverse(f"{namespace(assistant_name)}:{route}", args=args)


def profile_for(assistant_name: str, version: int | None = None) -> Profile:
    def file_url(uuid: str) -> str:
        try:
            return url_for(assistant_name, "file", UUID(uuid))
        except NoReverseMatch:  # An assistant that is used only from Python serves no files.
            return f"{SCHEME}{uuid}"

    return Profile(version or conf().SDK_VERSION, file_url)


def to_frames(profile: Profile, entries: Iterable[Entry]) -> bytes:
    frames = []
    for seq, data in entries:
        # Deltas are the same for every client, and are nearly all of a stream.
        if not data.startswith(DELTAS):
            if (chunk := profile.chunk(loads(data))) is None:
                continue
            data = dumps(chunk)
        frames.append(frame(data, seq or None))
    return b"".join(frames)


class TextView:
    """The answer's text alone, with a blank line between its parts."""

    def __init__(self) -> None:
        self._gap = ""
        self._has_text = False

    def __call__(self, entries: Iterable[Entry]) -> str:
        pieces = []
        for _seq, data in entries:
            chunk = loads(data)
            if chunk["type"] == "text-start" and self._has_text:
                self._gap = "\n\n"
            elif chunk["type"] == "text-delta" and chunk["delta"]:
                pieces.append(self._gap + chunk["delta"])
                self._gap, self._has_text = "", True
        return "".join(pieces)
