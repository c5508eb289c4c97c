import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat_stream.admin.transcript import PAGE_SIZE
from chat_stream.generation import ask
from chat_stream.models import Attachment, Chat, Message, ModelCall, Run
from chat_stream.runtime.lifecycle import get_runtime
from tests.admin.rows import ROOT, add_chat, add_message, notices, staff_client
from tests.support.provider import Call, Hold, Say
from tests.support.visitor import Visitor

MARKUP = "<img src=x onerror=alert(1)>"


def page_of(chat):
    return f"{ROOT}/chat/{chat.pk}/change/"


def start_answer(owner, provider, **options):
    hold = Hold()
    script = provider.script([Say("So far"), hold, Say(", so good.")])
    answer = ask("lab", f"Private words {script.marker}", user=owner, chat="c", **options)
    next(iter(answer.text()))
    return script, hold, answer


def test_a_transcript_shows_tools_files_and_feedback(owner, boss, provider):
    script = provider.script([Call("add", {"a": 1200, "b": 34}), Call("fail", {})], [Say("It is **big**.")])
    ask("lab", script.marker, user=owner, chat="c", files=[ContentFile(b"Notes", "notes.txt")]).result()
    Message.objects.filter(role="assistant").update(feedback=-1)

    html = boss.get(page_of(Chat.objects.get())).text

    for shown in ("1200", "1234", "secret detail", "<strong>big</strong>", "notes.txt", "rated bad"):
        assert shown in html
    assert re.search(r"\d+ ms", html)
    assert "data-action" not in html
    [link] = set(re.findall(r'href="([^"]+/files/[^"]+)"', html))
    assert boss.get(link).content == b"Notes"
    assert staff_client("view_run").get(link).status_code == 403
    assert boss.get(f"{ROOT}/chat/{add_chat().pk}/files/{Attachment.objects.get().pk}/").status_code == 404


def test_other_versions_can_be_read_without_changing_the_chat(runtime, boss):
    visitor = Visitor(name="owner")
    visitor.send("Start").read()
    visitor.send("First try", id="q").read()
    visitor.send("Follow-up").read()
    visitor.send("Second try", id="q", messageId="q").read()
    before, page = visitor.texts(), page_of(Chat.objects.get())

    current = boss.get(page).text
    earlier = boss.get(page + re.search(r'href="(\?message=\d+)', current)[1]).text

    words = ("Start", "First try", "Follow-up", "Second try", "not the version")
    assert [each in current for each in words] == [True, False, False, True, False]
    assert [each in earlier for each in words] == [True, True, True, False, True]
    assert visitor.texts() == before


def test_a_long_chat_is_paged_at_no_cost_in_queries(boss):
    chat = add_chat("Opening")
    first, last = chat.messages.order_by("pk")
    with CaptureQueriesContext(connection) as short:
        boss.get(page_of(chat))
    expected = len(short)
    for _ in range(PAGE_SIZE - 1):
        last = add_message(chat, last, "user", "More")
    add_message(chat, last, "assistant", "Closing")

    with CaptureQueriesContext(connection) as long:
        opening = boss.get(page_of(chat), {"message": first.pk}).text
    assert len(long) == expected
    assert "Opening" in opening and "Closing" not in opening
    for query in ({}, {"p": 2}, {"message": "x" * 9}, {"message": "9" * 99}):
        assert "Closing" in boss.get(page_of(chat), query).text


def test_text_stays_text_on_every_page(runtime, boss, provider):
    user = User.objects.create(username=MARKUP)
    script = provider.script([Say(MARKUP), Call("mirror", {MARKUP: MARKUP}), Call("refund", {"order_id": 1})])
    ask("lab", f"{MARKUP} {script.marker}", user=user, chat="c").result()
    chat, run = Chat.objects.get(), Run.objects.get()
    Run.objects.update(error=MARKUP)
    ModelCall.objects.update(model=MARKUP)
    run.message.approvals.update(prompt=MARKUP, arguments=f'"{MARKUP}"')
    details = [f"chat/{chat.pk}/change/", f"chat/{chat.pk}/delete/", f"run/{run.pk}/change/"]
    approval = f"approvalrequest/{run.message.approvals.get().pk}/change/"

    for page in ["chat/", "run/", "approvalrequest/", "modelcall/", approval, *details]:
        html = boss.get(f"{ROOT}/{page}").text
        assert "&lt;img src=x" in html and MARKUP not in html, page


def test_staff_watch_an_answer_without_keeping_it_alive(owner, boss, provider, either_transaction_mode):
    _, hold, answer = start_answer(owner, provider)
    feed = get_runtime().by_id[Run.objects.get().pk].feed
    url = re.search(r'data-follow="([^"]+)"', boss.get(page_of(Chat.objects.get())).text)[1]
    readers = set(feed.readers)

    stream = boss.get(url).streaming_content

    assert b"So far" in next(stream)
    assert [feed.readers[key]().watching for key in set(feed.readers) - readers] == [False]
    hold.release()
    rest = b"".join(stream)
    assert b"so good" in rest and rest.endswith(b"[DONE]\n\n")
    assert staff_client("view_run").get(url).status_code == 403
    assert answer.result().status == "completed"


def test_stopping_needs_its_permission(owner, provider, either_transaction_mode):
    script, _, answer = start_answer(owner, provider)
    page, stop = page_of(Chat.objects.get()), f"{ROOT}/run/{Run.objects.get().pk}/stop/"
    reader, stopper = staff_client("view_chat", "view_run"), staff_client("view_chat", "view_run", "stop_run")

    assert (stop in reader.get(page).text, stop in stopper.get(page).text) == (False, True)
    assert (reader.post(stop).status_code, stopper.get(stop).status_code) == (403, 405)
    assert Run.objects.get().is_live

    response = stopper.post(stop, {"to_chat": ""}, follow=True)

    assert "This answer was stopped." in response.text
    assert script.requests[0].closed.wait(5)
    assert (answer.result().text, Run.objects.get().stop_reason) == ("So far", "staff")
    assert notices(stopper.post(stop, follow=True)) == ["The run had already ended."]


@pytest.mark.parametrize("how", ["chat", "selected chats", "user", "selected users"])
def test_deleting_is_brief_stops_the_run_and_removes_files(
    owner, provider, settings, either_transaction_mode, how
):
    script, _, _ = start_answer(owner, provider, files=[ContentFile(b"Notes", "notes.txt")])
    chat = Chat.objects.get()
    name, root, pk = ("user", "/admin/auth", owner.pk) if "user" in how else ("chat", ROOT, chat.pk)
    admin = staff_client(f"view_{name}", f"delete_{name}")
    if "selected" in how:
        url, data = f"{root}/{name}/", {"action": "delete_selected", "_selected_action": pk}
    else:
        url, data = f"{root}/{name}/{pk}/delete/", {}

    asked = admin.post(url, data)
    assert not asked.context["perms_lacking"]
    assert len(asked.context.get("deleted_objects") or asked.context["deletable_objects"][0]) == 1
    assert admin.post(url, {**data, "post": "yes"}).status_code == 302

    assert script.requests[0].closed.wait(5)
    assert not (Chat.objects.exists() or Message.objects.exists() or list(settings.MEDIA_ROOT.glob("*/*")))
    assert "Private" not in str(LogEntry.objects.values().get())


def test_deleting_many_chats_names_only_some(boss):
    pks = [add_chat().pk for _ in range(23)]

    html = boss.post(f"{ROOT}/chat/", {"action": "delete_selected", "_selected_action": pks}).text

    assert (html.count("<li>A chat"), "and 3 more chats" in html, "Messages: 46" in html) == (20, True, True)
