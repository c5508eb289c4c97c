import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from chat_stream import Assistant
from chat_stream.models import Chat, Message, Run
from project.shop.models import Refund
from tests.support.provider import Call, Hold, Say
from tests.support.visitor import Visitor, user_message

ROUTES = [
    ("GET", "", None),
    ("PATCH", "", {"title": "Mine now"}),
    ("DELETE", "", None),
    ("GET", "messages", None),
    ("GET", "stream", None),
    ("GET", "stream?lastSeq=1", None),
    ("GET", "stream?run=1", None),
    ("POST", "stop", None),
    ("GET", "versions", None),
    ("POST", "versions", {"messageId": "q", "version": 1}),
    ("POST", "feedback", {"messageId": "q", "value": 1}),
]


@pytest.mark.parametrize("name", [None, "other", "staff"])
def test_someone_elses_chat_looks_like_an_unknown_one(runtime, provider, name):
    owner, other = Visitor(name="owner"), Visitor(name=name)
    script = provider.script([Say("Secret"), hold := Hold()])
    live = owner.send(script.marker, id="q").until(text="Secret")

    def probe(other_chat):
        other.chat = other_chat
        replies = [other.route(*route) for route in ROUTES]
        replies.append(other.request("POST", f"{other.api}?chatId={other_chat}"))
        return [(reply.status, reply.content) for reply in replies]

    assert probe(owner.chat) == probe("unknown")
    assert other.request("GET", other.api).json()["chats"] == []
    hold.release()
    assert live.read().types[-1] == "finish"
    assert owner.texts() == [script.marker, "Secret"]


def test_using_someone_elses_ids_starts_a_chat_of_ones_own(visitor, provider):
    script = provider.script([Call("refund", {"order_id": 1})])
    paused = visitor.send(script.marker, id="q").read().message
    other = Visitor()
    other.chat = visitor.chat

    assert other.decide(paused).refusal == (404, "not_found")
    other.send("Hi", id="q").read()

    assert script.marker not in str(provider.requests[-1].body)
    assert (Chat.objects.count(), Refund.objects.count()) == (2, 0)
    assert visitor.history()[1] == paused


def test_assistants_do_not_share_chats(visitor):
    visitor.send("Hi").read()
    visitor.api = "/api/patient"

    assert visitor.route("GET", "messages").status == 404


def test_login_is_required_by_default_and_never_by_redirect(runtime, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]

    assert Visitor(api="/api/members").send("Hi").refusal == (401, "login_required")
    assert Visitor(api="/api/members", name="member").send("Hi").read().text


def test_csrf_is_checked_even_without_the_middleware(runtime, settings):
    visitor = Visitor()
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "Csrf" not in each]
    visitor.http.handler.load_middleware()

    assert visitor.send("Hi", headers={"X-CSRFToken": ""}).refusal == (403, "csrf_failed")
    assert visitor.send("Hi", headers={"Origin": "http://elsewhere.test"}).refusal == (403, "csrf_failed")
    assert not Chat.objects.exists()


def test_a_token_needs_no_csrf_but_a_cookie_still_does(runtime, lab):
    user = User.objects.create(username="bot")
    lab(
        authenticate=lambda self, request: (
            user if request.headers.get("Authorization") == "Bearer t" else None
        )
    )
    body = {"id": "c", "message": user_message("Hi")}
    post = Client(enforce_csrf_checks=True).post

    good = post("/api/members", body, "application/json", headers={"Authorization": "Bearer t"})
    assert b"finish" in good.getvalue() and Chat.objects.get().user == user
    assert post("/api/members", body, "application/json", headers={"Authorization": "x"}).status_code == 401

    lab(authenticate=lambda self, request: request.user)
    assert Visitor(name="bot").send("Hi", headers={"X-CSRFToken": ""}).refusal == (403, "csrf_failed")


def test_the_permission_hook_guards_every_route(runtime, lab):
    visitor = Visitor(name="member")
    lab(has_permission=lambda self, request, user: user.is_staff)

    assert {visitor.route(*route).refusal for route in ROUTES} == {(403, "forbidden")}
    assert visitor.send("Hi").refusal == (403, "forbidden")


def test_a_guests_chats_follow_them_when_they_log_in(visitor):
    earlier = Visitor(name="member")
    earlier.chat = visitor.chat
    earlier.send("As a member").read()
    visitor.send("As a guest").read()

    visitor.request("GET", "/sign-in/member")

    titles = [chat["title"] for chat in visitor.request("GET", visitor.api).json()["chats"]]
    assert titles == ["As a guest", "As a member"]
    assert set(Chat.objects.values_list("user__username", flat=True)) == {"member"}
    assert (Message.objects.count(), Run.objects.count()) == (4, 2)


def test_an_async_permission_hook_is_refused():
    with pytest.raises(ImproperlyConfigured, match="cannot be async"):

        class Careless(Assistant):
            async def has_permission(self, request, user):
                return False
