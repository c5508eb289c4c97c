import gzip
import json
import re
from pathlib import Path

import pytest
from django.contrib.staticfiles import finders
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.template import Context, Template
from django.test.utils import CaptureQueriesContext

from chat_stream.models import Chat, Message
from tests.page.seed import chat_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def ann(client):
    chat = chat_of("ann", "mine", ["Secret question", "Secret answer"])
    client.force_login(chat.user)
    return chat


def patches(response):
    return json.loads(response.content.split(b"\n")[0].removeprefix(b"data: "))


def test_the_demo_gives_a_guest_its_cookies_under_a_strict_csp(client):
    response = client.get("/")
    assert {"sessionid", "csrftoken"} <= set(response.cookies)
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "The model is scripted" in response.text


def test_a_page_for_members_sends_guests_to_sign_in(client):
    assert client.get("/members/?chat=a").url == "/admin/login/?next=/members/%3Fchat%3Da"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/lab/?"),
        ("GET", "/api/lab/-/thread?"),
        ("GET", "/api/lab/-/thread?before=1&"),
        ("POST", "/api/lab/-/thread?message=m0&version=1&"),
        ("GET", "/api/lab/-/html?"),
        ("POST", "/api/lab/-/chats?"),
        ("DELETE", "/api/lab/-/chats?"),
    ],
)
def test_someone_elses_chat_is_an_unknown_one(client, ann, method, path):
    client.force_login(chat_of("bob", "his", []).user)
    response = client.generic(method, f"{path}chat=mine", "title=Taken", "application/x-www-form-urlencoded")
    assert response.status_code == 404
    assert "Secret" not in response.text
    assert Chat.objects.get(pk=ann.pk).title == "mine"


@pytest.mark.parametrize("query", ["before=x", "before=-1", f"after={2**70}"])
def test_a_bad_number_is_named(client, ann, query):
    response = client.get(f"/api/lab/-/thread?chat=mine&{query}")
    assert response.status_code == 400
    assert query.partition("=")[0] in response.json()["error"]["message"]


def test_a_stream_brings_what_follows_a_row_or_else_asks_for_a_reload(client, ann):
    question, answer = ann.messages.order_by("position")
    [[name, html]] = patches(client.get(f"/api/lab/-/html?chat=mine&after={question.pk}"))
    assert (name, "Secret answer" in html, "Secret question" in html) == ("messages", True, False)
    assert client.get(f"/api/lab/-/html?chat=mine&after={answer.pk}").status_code == 204
    Message.objects.filter(pk=answer.pk).update(active=False)
    assert patches(client.get(f"/api/lab/-/html?chat=mine&after={answer.pk}")) == [["reload"]]


def test_a_long_chat_takes_the_same_queries_and_html_as_a_short_one(client, ann):
    costs = set()
    for length in (22, 200):
        chat_of("ann", f"of-{length}", ["Text"] * length)
        with CaptureQueriesContext(connection) as queries:
            html = client.get(f"/lab/?chat=of-{length}").text
        costs.add((len(queries), html.count(">Text<")))
    assert costs == {(6, 20)}


def test_the_assets_carry_the_nonce():
    html = Template("{% load chat_stream %}{% chat_stream_assets %}").render(Context({"csp_nonce": "abc"}))
    assert html.count('nonce="abc"') == 2


def test_the_tag_says_that_it_needs_a_request():
    with pytest.raises(ImproperlyConfigured, match="rendered with its request"):
        Template('{% load chat_stream %}{% chat_stream "lab" %}').render(Context())


def test_all_that_the_page_loads_of_ours_is_under_15_kb_gzipped(client):
    wanted, sizes = set(re.findall(r"/static/chat_stream/([\w.]+)", client.get("/lab/").text)), {}
    while wanted := wanted - set(sizes):
        source = Path(finders.find(f"chat_stream/{(name := wanted.pop())}")).read_text()
        sizes[name] = len(gzip.compress(source.encode(), compresslevel=6))
        wanted |= set(re.findall(r'from "\./(.+?)"', source))
    assert {"chat.css", "chat.js", "thread.js"} <= set(sizes)
    assert sum(sizes.values()) < 15_000
