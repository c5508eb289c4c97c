"""The HTML stream. It redraws a chat from the row `?after=` on, and then follows any live answer.

Sending, reloading, reconnecting and catching up with another tab all come down to that. If the row is no
longer on the active path, or is more than a page back, the stream's one patch is ["reload"].
"""

from contextlib import closing

from django.db.models import Subquery
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

from chat_stream.models import Chat, Message, Run, Status
from chat_stream.protocol import DONE, HEADERS, dumps, frame, loads
from chat_stream.rendering import LiveMessage
from chat_stream.runtime import turns
from chat_stream.store import chats, tree
from chat_stream.store.journal import Entry
from chat_stream.views import bodies
from chat_stream.views.page.base import FragmentView
from chat_stream.views.page.drawing import Drawing, newest
from chat_stream.views.streaming import Seat, event_stream


class HtmlStream(FragmentView):
    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self._stream(self.chat(), self.query.after, Seat(self.owner.key))

    def post(self, request: HttpRequest) -> HttpResponseBase:
        after, seat = self.query.after, Seat(self.owner.key)
        with bodies.read_turn(request, self.assistant, self.owner) as turn:
            reader = turns.start(turn)
        # This reader only keeps the run watched until ours, which starts from the first chunk, takes over.
        with closing(reader):
            return self._stream(reader.feed.run.chat, after, seat, reader.feed.run)

    def _stream(self, chat: Chat, after: int | None, seat: Seat, run: Run | None = None) -> HttpResponseBase:
        rows = _rows_after(chat, after)
        if rows is None:
            return _only("reload")
        if not rows:
            return HttpResponse(status=204)
        drawing = Drawing(self.assistant, chat, rows)
        if rows[-1].status != Status.STREAMING:
            return _only("messages", drawing.html())
        run = run if run and run.is_live else chats.last_run(chat)
        if not run or run.message_id != rows[-1].pk:
            return _only("reload")
        reader = turns.follow(run)
        return event_stream(self.request, reader, _Encoder(drawing.live(), reader.feed.entries[:]), seat)


class _Encoder:
    """Draws the replay at once, in the request's thread. A long one would hold up a server's event loop."""

    def __init__(self, live: LiveMessage, replay: list[Entry]) -> None:
        self._live = live
        self._unsent = self._draw(replay)
        self._skip = len(replay)

    def __call__(self, batch: list[Entry]) -> bytes:
        # A reader's first batch holds at least the replay.
        frames = self._unsent + self._draw(batch[self._skip :])
        self._unsent, self._skip = b"", 0
        return frames

    def _draw(self, entries: list[Entry]) -> bytes:
        return self._live.frame(loads(data) for _seq, data in entries) if entries else b""


def _rows_after(chat: Chat, after: int | None) -> list[Message] | None:
    path = tree.active_path(chat)
    if after is None:
        rows = newest(path)
        return None if rows and rows[0].position else rows
    known = Message.objects.filter(chat=chat, pk=after).values("position")
    rows = newest(path.filter(position__gte=Subquery(known)))
    return rows[1:] if rows and rows[0].pk == after else None


def _only(*patch: str) -> HttpResponse:
    return HttpResponse(frame(dumps([patch])) + DONE, headers=HEADERS)
