"""The examples that define an assistant are run, and do what their pages say."""

import os
import sys

from django.contrib.auth.models import AnonymousUser, Permission
from django.core import signing
from django.core.files.uploadedfile import SimpleUploadedFile

from chat_stream.generation import ask, decide
from chat_stream.models import ApprovalRequest, Chat
from chat_stream.signals import approval_requested
from chat_stream.testing import Call, ChatClient, Fail, ScriptedModel, Usage
from project.shop.models import Order, Refund
from tests.docs.manual import example, refusal, untested
from tests.support.provider import Say
from tests.support.servers import ROOT, Process, free_port


def test_every_example_has_a_test():
    assert not untested("assistants", "tools", "approvals", "parts", "attachments")


@example("assistants.md", "Steering the loop")
def test_steering(chat_with):
    with ScriptedModel(Call("classify", topic="tea"), Call("hand_over", summary="Tea.")) as model:
        assert chat_with().send("Help").status == "completed"
    first, second = model.prompts
    assert (first.model, first.tool_choice["function"]["name"]) == ("openai/gpt-4o-mini", "classify")
    assert (second.model, second.tools, second.options) == (
        "openai/gpt-4o",
        ["hand_over"],
        {"temperature": 0},
    )


@example("assistants.md", "Context from the page")
def test_extra_fields(chat_with):
    with ScriptedModel("Hello.") as model:
        chat_with().send("Hi", section="cart", other=1)
        assert refusal(chat_with().send, "Hi", section="admin") == "invalid_request"
    assert model.prompts[0].instructions == "The user is in the cart. Answer in the language en."


@example("assistants.md", "Who may chat")
def test_tokens_and_permission(chat_with, admin_user):
    def bearer(token):
        chat = chat_with(None, headers={"Authorization": f"Bearer {token}"})
        chat.http.handler.enforce_csrf_checks = True
        return chat

    with ScriptedModel("Hello."):
        bearer(signing.dumps(admin_user.pk, salt="chat")).send("Hi")
        assert refusal(bearer("wrong").send, "Hi") == "bad_token"
        assert refusal(chat_with().send, "Hi") == "forbidden"
    assert Chat.objects.get().user == admin_user


@example("assistants.md", "Errors, retries and timeouts")
def test_errors(chat_with, admin_user):
    with ScriptedModel(*[Fail(503)] * 4) as model:
        assert chat_with().send("Hi").error == "no_email"
        assert "help@example.com" in chat_with(admin_user).send("Hi").message["metadata"]["error"]
    assert [each.model.partition("/")[0] for each in model.prompts] == ["anthropic"] * 2 + ["openai"] * 2


@example("tools.md", "Showing the model an image")
def test_an_image_for_the_model(chat_with, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    (tmp_path / "sizes.png").write_bytes(b"\x89PNG")
    with ScriptedModel(Call("size_chart"), "Medium.") as model:
        assert chat_with().send("What fits?").parts("file") == []
    assert model.prompts[1].messages[-1]["content"][0]["type"] == "image_url"
    assert model.prompts[1].last == "The chart is in centimetres."


@example("tools.md", "Defining a tool")
def test_tools(chat_with):
    with ScriptedModel(
        [Call("orders", status="shipped"), *(Call("cancel", number=n) for n in (2, 3, 9))], "Ok."
    ):
        reply = chat_with().send("Go")
    assert [call.error or call.output for call in reply.tools] == [
        [{"number": 2, "total": "19.50"}],
        "That order has already left the warehouse.",
        "Cancelled.",
        "Not found.",
    ]


@example("tools.md", "Progress, and a shorter result for the model")
def test_progress(chat_with):
    with ScriptedModel(Call("check_stock", item="tea"), "Yes.") as model:
        reply = chat_with().send("Any tea?")
    assert [len(chunk["output"]["checked"]) for chunk in reply.chunks if "output" in chunk] == [1, 2, 2]
    assert model.prompts[1].last == "2 warehouses have it."


@example("tools.md", "Tools that run in the browser")
def test_browser_tools(chat_with):
    chat = chat_with()
    with ScriptedModel(Call("locate"), lambda prompt: f"In {prompt.last}."):
        chat.send("Where am I?")
        assert chat.give_result("Lyon").text == "In Lyon."


@example("tools.md", "Tools chosen at run time")
def test_dynamic_tools(chat_with, admin_user):
    with ScriptedModel("No.", Call("leave_request", reason="Tea"), "Yes.") as model:
        chat_with().send("Leave?")
        assert chat_with(admin_user).send("Leave?").tools[0].output == {"received": ["reason"]}
    assert model.prompts[0].tools == []


@example("tools.md", "MCP servers")
def test_mcp(chat_with, settings, monkeypatch, tmp_path, request):
    port, server = free_port(), ROOT / "tests/support/mcp_server.py"
    wiki = Process([sys.executable, server, str(port)], port, tmp_path / "log")
    request.addfinalizer(wiki.kill)
    settings.WIKI_MCP_URL = f"{wiki.url}/mcp"
    (tmp_path / "notes-server").write_text(f"#!/bin/sh\nexec '{sys.executable}' '{server}'\n")
    (tmp_path / "notes-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with ScriptedModel([Call("wiki_search", query="tea"), Call("wipe")], timeout=60) as model:
        search, wipe = chat_with().send("Go").tools
    assert model.prompts[0].tools == ["wiki_search", "notes_add", "wipe"]
    assert (search.output, wipe.prompt) == ("Nothing on tea.", "Delete every note?")


@example("tools.md", "Repairing a call")
def test_repair(chat_with):
    with ScriptedModel(Call("track", number="#12"), "Soon."):
        assert chat_with().send("Track it").tools[0].output == "Parcel 12 is on its way."


@example("approvals.md", "Asking")
def test_approvals(chat_with, admin_user):
    chat, refunds = chat_with(), [Call("refund", number=1, amount=amount) for amount in ("5", "30")]
    with ScriptedModel(*refunds, Call("cancel", number=3), "Done."):
        assert [call.prompt for call in chat.send("Go").tools] == [None, "Refund $30 on order 1?"]
        assert refusal(chat.approve) == "not_approver"
        chat.approve(by=admin_user)
        chat.approve()
    assert sorted(Refund.objects.values_list("amount", flat=True)) == [5, 30]
    assert Order.objects.get(status="cancelled").number == 3


@example("approvals.md", "Deciding")
def test_deciding(run, ann, django_user_model, rf, settings, mailoutbox, request):
    settings.MANAGERS = [("Manager", "manager@example.com")]
    page, manager = run(), django_user_model.objects.create_user("manager")
    request.addfinalizer(lambda: approval_requested.disconnect(page.tell_managers))
    manager.user_permissions.add(Permission.objects.get(codename="add_refund"))

    def approve(user):
        post = rf.post("/")
        post.user = user
        return page.approve(post, ApprovalRequest.objects.get().key).status_code

    with ScriptedModel(Call("pay_out", amount=30), "Paid."):
        ChatClient("lab", ann).send("Pay")
        assert [approve(user) for user in (AnonymousUser(), ann, manager)] == [403, 403, 204]
        assert [approve(user) for user in (AnonymousUser(), manager)] == [403, 204]
        denial = refusal(decide, ApprovalRequest.objects.get(), approved=False, by=manager)
        assert denial == "nothing_to_continue"
    assert [mail.body for mail in mailoutbox] == ["Pay out 30?"]
    assert Refund.objects.count() == 1


@example("parts.md", "Reasoning and the provider's own tools")
def test_provider_options(runtime, run, provider):
    script = provider.script([Say("Hello.")])
    assert ask(run().Thinker, script.marker).result().status == "completed"
    sent = script.requests[0].body
    assert (sent["thinking"]["type"], sent["tools"][0]["name"]) == ("enabled", "web_search")


@example("parts.md", "The writer")
def test_the_writer(chat_with):
    chat = chat_with()
    with ScriptedModel([Call("report"), Usage(output_tokens=3)], ["Here.", Usage(output_tokens=4)]):
        reply = chat.send("Report")
    assert [part["data"] for part in reply.parts("data-progress")] == [{"percent": 100}]
    assert chat.http.get(reply.parts("file")[0]["url"]).content == b"month,total\nMay,120\n"
    assert reply.parts("source-url")[0]["title"] == "Sales figures"
    assert chat.messages[-1]["metadata"]["tokens"] == 7


@example("parts.md", "Answering without a model")
def test_respond(chat_with):
    with ScriptedModel("Hello."):
        assert chat_with().send("/hours").text == "We are open from 9 to 5."
        assert chat_with().send("Hi").text == "Hello."


@example("attachments.md", "Limits")
def test_attachment_limits(chat_with):
    def send(name, content, count=1):
        return chat_with().send("Read", files=[SimpleUploadedFile(name, content) for _ in range(count)])

    with ScriptedModel("Read.") as model:
        send("a.csv", "thé,1\r\n".encode("utf-16"))
        assert refusal(send, "a.txt", b"Tea") == "unsupported_file"
        assert refusal(send, "a.csv", b"a,b", 4) == "too_many_files"
        assert refusal(send, "a.csv", b"a" * 3_000_000) == "file_too_large"
    assert "thé,1" in model.prompts[0]


@example("attachments.md", "Reading a file in a tool")
def test_reading_an_attachment(chat_with):
    with ScriptedModel(Call("count_rows"), "Two."):
        reply = chat_with().send("Count", files=[SimpleUploadedFile("a.csv", b"a,b\nc,d\n")])
    assert reply.tools[0].output == 2
