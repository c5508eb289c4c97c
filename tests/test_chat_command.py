import io
import signal
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from chat_stream.models import Chat
from chat_stream.testing import Call, Fail, ScriptedModel, Think
from project.shop.models import Refund
from tests.site.assistants import Lab
from tests.support import provider as wire
from tests.support.servers import ROOT


@pytest.fixture
def talk(db, monkeypatch, capsys, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path

    def talk(typed, *arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        call_command("chat", *(arguments or ["lab"]), no_color=True)
        return capsys.readouterr().out.partition("\n")[2]

    return talk


def test_text_reasoning_and_tools_are_shown(talk):
    with ScriptedModel([Think("Easy."), "Adding.", Call(Lab.add, a=1, b=2)], "It is 3.", "Bye.") as model:
        shown = talk("1 + 2?\n\nThanks\n")
    assert shown == '> Easy.\nAdding.\n-> add {"a":1,"b":2}\n<- {"sum":3}\nIt is 3.\n> > Bye.\n> \n'
    assert "It is 3." in model.prompts[2]


def test_sources_files_and_failures_are_shown(talk):
    with ScriptedModel([Call(Lab.decorate), Call(Lab.fail, politely=True)], Fail()):
        shown = talk("Go\n")
    for line in (
        "Source: A page https://example.com/a",
        "File: /api/lab/-/files/",
        "Out of stock.",
        "could not",
    ):
        assert line in shown


@pytest.mark.parametrize(("answer", "refunds"), [("y", 1), ("YES", 1), ("", 0), ("no", 0)])
def test_an_approval_is_asked_for(talk, answer, refunds):
    with ScriptedModel(["One moment.", Call(Lab.refund, order_id=1)], "Done."):
        shown = talk(f"Refund\n{answer}\n")
    assert 'refund {"order_id":1}\nRefund order 1? [y/N]' in shown
    assert (shown.count("One moment."), shown.count("Done.")) == (1, 1)
    assert Refund.objects.count() == refunds


def test_an_approval_needs_its_permission(talk, admin_user):
    with ScriptedModel(Call(Lab.pay_out, amount=30), Call(Lab.pay_out, amount=30), "Paid."):
        assert "Someone else has to approve this." in talk("Pay\ny\n")
        assert Refund.objects.count() == 0
        assert "Paid." in talk("Pay\ny\n", "lab", "--user", admin_user.username)
    assert Refund.objects.count() == 1


def test_a_users_chat_is_carried_on(talk, admin_user):
    with ScriptedModel("Noted.", "Green.") as model:
        talk("I like green\n", "members", "--user", "admin")
        talk("What do I like?\n", "members", "--user", "admin", "--chat", Chat.objects.get().key)
    assert "I like green" in model.prompts[1]


def test_a_refusal_does_not_end_the_session(talk, settings):
    settings.CHAT_STREAM = {"MAX_MESSAGE_CHARS": 5}
    with ScriptedModel("Hello."):
        assert talk("Far too long\nHi\n") == "> The message is longer than 5 characters.\n> Hello.\n> \n"


def test_nothing_from_a_model_or_tool_controls_the_terminal(talk):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b1m\rover\x08\x7f\u202e"
    with ScriptedModel([Think(hostile), hostile, Call("mirror", text=hostile), Call(hostile)], "茶 🍵"):
        shown = talk("Go\n")
    assert all(line.isprintable() for line in shown.split("\n"))
    assert r"\x1b[2J" in shown
    assert "茶 🍵" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name an assistant.*lab"),
        (["nobody"], "No assistant is named 'nobody'"),
        (["members"], "--user"),
        (["lab", "--chat", "x"], "--user"),
        (["lab", "--user", "ghost"], "no user 'ghost'"),
        (["lab", "--user", "admin", "--chat", "x"], "admin has no chat 'x'"),
    ],
)
def test_mistakes_are_named(admin_user, arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("chat", *arguments)


def test_ctrl_c_stops_the_answer_and_not_the_chat(site, provider):
    script = provider.script([wire.Say("Once upon"), wire.Hold()], [wire.Say("Still here.")])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # A suite that is run in the background would hand down its deafness to SIGINT.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [sys.executable, "manage.py", "chat", "lab"], cwd=ROOT, env=site.env, **pipes
    ) as chat:
        try:
            print(script.marker, file=chat.stdin, flush=True)
            chat.stdout.readline()
            assert chat.stdout.read(11) == "> Once upon"
            chat.send_signal(signal.SIGINT)
            assert script.requests[0].closed.wait(15)
            assert chat.communicate("Hello?\n", timeout=30)[0] == "\nStopped.\n> Still here.\n> \n"
        finally:
            chat.kill()
    assert chat.returncode == 0
