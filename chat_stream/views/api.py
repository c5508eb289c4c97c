"""The routes that `useChat` talks to."""

from functools import partial
from typing import Annotated, Literal

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.middleware.csrf import get_token
from django.utils.translation import gettext as _
from pydantic import StringConstraints

from chat_stream.models import TITLE_LENGTH, Chat, Status
from chat_stream.protocol import Json, Profile, dumps, loads
from chat_stream.runtime import turns
from chat_stream.runtime.frames import profile_for, to_frames
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.store import chats, tree
from chat_stream.store.turns import check_key
from chat_stream.views import bodies
from chat_stream.views.access import AssistantView
from chat_stream.views.streaming import RUN_HEADER, Encoder, Seat, event_stream

VERSION_HEADER = "X-AI-SDK-Version"


def json_response(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(dumps(value), content_type="application/json", status=status)


def _number(text: str | None, name: str) -> int | None:
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise bodies.invalid(_("%s must be a whole number.") % name)
    return int(text)


def _summary(chat: Chat) -> Json:
    return {"id": chat.key, "title": chat.title, "createdAt": chat.created_at, "updatedAt": chat.updated_at}


class ApiView(AssistantView):
    def profile(self) -> Profile:
        version = self.request.headers.get(VERSION_HEADER)
        if version not in (None, "5", "6", "7"):
            raise bodies.invalid(_("%s must be 5, 6 or 7.") % VERSION_HEADER)
        return profile_for(self.assistant.name, int(version or 0))

    def encoder(self) -> Encoder:
        return partial(to_frames, self.profile())

    def send(self) -> HttpResponseBase:
        encode, seat = self.encoder(), Seat(self.owner.key)
        with bodies.read_turn(self.request, self.assistant, self.owner) as turn:
            reader = turns.start(turn)
        return event_stream(self.request, reader, encode, seat)

    def resume(self, key: str) -> HttpResponseBase:
        query, encode = self.request.GET, self.encoder()
        after = _number(self.request.headers.get("Last-Event-ID") or query.get("lastSeq"), "Last-Event-ID")
        named = _number(query.get("run"), "run")
        chat = self.find_chat(key)
        run = chat and turns.resumable(chat, after=after, named=named)
        if not run:
            return HttpResponse(status=204)
        seat = Seat(self.owner.key)
        return event_stream(self.request, turns.follow(run, after or 0), encode, seat)

    def history(self, chat: Chat) -> HttpResponse:
        profile = self.profile()
        rows = list(tree.active_path(chat).values_list("content", "status"))
        response = json_response(
            [profile.message(loads(row)) for row, status in rows if status != Status.STREAMING]
        )
        withheld = any(status == Status.STREAMING for _row, status in rows[-1:])
        if run := chats.last_run(chat):
            chats.owe_replay(run, owed=withheld)
            if withheld:
                get_runtime()  # Its keeper ends the run, should that run's worker be dead.
                response[RUN_HEADER] = run.first_seq
        return response


class Chats(ApiView):
    def get(self, request: HttpRequest) -> HttpResponse:
        get_token(request)  # A page that Django did not serve can get its CSRF cookie here.
        cursor, search = request.GET.get("cursor", ""), request.GET.get("q", "")
        found, following = chats.page(self.assistant.name, self.owner, cursor=cursor, search=search)
        return json_response({"chats": [_summary(chat) for chat in found], "next": following})

    def post(self, request: HttpRequest) -> HttpResponseBase:
        if "chatId" in request.GET:
            return self.resume(check_key(request.GET["chatId"], "chatId"))
        return self.send()


class OneChat(ApiView):
    class Rename(bodies.Shape):
        title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=TITLE_LENGTH)]

    def get(self, request: HttpRequest, key: str) -> HttpResponse:
        return json_response(_summary(self.get_chat(key)))

    def patch(self, request: HttpRequest, key: str) -> HttpResponse:
        chat = self.get_chat(key)
        chats.rename(chat, bodies.read(request, self.Rename).title)
        return json_response(_summary(chat))

    def delete(self, request: HttpRequest, key: str) -> HttpResponse:
        turns.delete_chats(Chat.objects.filter(pk=self.get_chat(key).pk))
        return HttpResponse(status=204)


class Stream(ApiView):
    def get(self, request: HttpRequest, key: str) -> HttpResponseBase:
        return self.resume(key)


class Messages(ApiView):
    def get(self, request: HttpRequest, key: str) -> HttpResponse:
        get_token(request)
        return self.history(self.get_chat(key))


class Stop(ApiView):
    class Which(bodies.Shape):
        run: int | str | None = None

    def post(self, request: HttpRequest, key: str) -> HttpResponse:
        named = bodies.read(request, self.Which).run if request.content_type == "application/json" else None
        chat = self.find_chat(key)
        run = chat and chats.live_run(chat)
        if not run or (named and str(named) != str(run.first_seq)):
            return json_response({"stopped": False})
        turns.stop(run)
        return json_response({"stopped": True})


class Versions(ApiView):
    class Switch(bodies.Shape):
        message_id: str
        version: int

    def get(self, request: HttpRequest, key: str) -> HttpResponse:
        path = list(tree.active_path(self.get_chat(key)).only("chat", "parent", "position", "key"))
        found = tree.versions(path)
        return json_response(
            {
                each.key: dict(zip(("version", "count"), found[each.pk], strict=True))
                for each in path
                if each.pk in found
            }
        )

    def post(self, request: HttpRequest, key: str) -> HttpResponse:
        chat, body = self.get_chat(key), bodies.read(request, self.Switch)
        chats.switch_version(chat, body.message_id, body.version)
        return self.history(chat)


class Feedback(ApiView):
    class Verdict(bodies.Shape):
        message_id: str
        value: Literal[1, -1] | None

    def post(self, request: HttpRequest, key: str) -> HttpResponse:
        chat, body = self.get_chat(key), bodies.read(request, self.Verdict)
        chats.set_feedback(chat, body.message_id, body.value)
        return HttpResponse(status=204)
