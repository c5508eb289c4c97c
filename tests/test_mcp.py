import os
import signal
import sys

import pytest
from mcp import StdioServerParameters

from chat_stream import Approval, Assistant
from chat_stream.mcp import MCPTools
from chat_stream.models import Run
from chat_stream.testing import Call, ChatClient, ScriptedModel
from chat_stream.urls import mount
from tests.support.servers import ROOT, Process, free_port, until

SERVER = ["-m", "tests.support.mcp_server"]
STDIO = StdioServerParameters(command=sys.executable, args=SERVER, cwd=ROOT)


class Scribe(Assistant):
    allow_guests = True
    server = None

    async def get_tools(self, ctx):
        return await self.server.load()


urlpatterns = [mount("scribe", Scribe)]


@pytest.fixture(scope="module")
def http_server(tmp_path_factory):
    port = free_port()
    server = Process([sys.executable, *SERVER, str(port)], port, tmp_path_factory.mktemp("mcp") / "log")
    yield server
    server.kill()


@pytest.fixture
def url(http_server):
    return f"{http_server.url}/mcp"


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return STDIO if request.param == "stdio" else request.getfixturevalue("url")


@pytest.fixture
def connect(db, settings, monkeypatch, tmp_path):
    settings.ROOT_URLCONF, settings.MEDIA_ROOT = __name__, tmp_path

    def connect(server, **options):
        monkeypatch.setattr(Scribe, "server", MCPTools(server, **options))
        return ChatClient(Scribe)

    return connect


def script(*replies):
    return ScriptedModel(*replies, timeout=60)


def has_exited(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_allowed_tools_are_offered_and_called_and_approvals_wait(connect, server):
    chat = connect(server, allow=["notes.add", "wipe"], prefix="my_", approvals={"wipe": Approval("Wipe?")})
    with script(Call("my_notes_add", text="茶"), Call("my_crash"), Call("my_wipe"), "Done.") as model:
        added, crash, wipe = chat.send("Note it, then wipe").tools
        assert (added.output, added.part["type"]) == ({"count": 1}, "dynamic-tool")
        assert added.part["title"] == "Adding a note"
        assert "There is no tool" in crash.error
        assert (wipe.state, wipe.prompt) == ("approval-requested", "Wipe?")
        assert chat.approve().tools[2].output == {"wiped": 1}
    assert model.prompts[0].tools == ["my_notes_add", "my_wipe"]


def test_errors_and_bad_arguments_reach_the_model(connect, url):
    chat = connect(url, allow=["refuse", "notes.add"])
    with script([Call("refuse"), Call("notes_add", words="x")], "Sorry."):
        refused, invalid = chat.send("Try").tools
    assert "The notebook is full." in refused.error
    assert "text" in invalid.error


def test_an_image_becomes_a_file(connect, url):
    chat = connect(url, allow=["draw"])
    with script(Call("draw"), "There.") as model:
        [file] = chat.send("Draw").parts("file")
    assert chat.http.get(file["url"]).content == b"\x89PNG dot"
    image, text = model.prompts[1].messages[-1]["content"]
    assert image["image_url"]["url"] == "data:image/png;base64,iVBORyBkb3Q="
    assert text["text"] == "A dot.\n[A file of type image/png was shown to the user.]"


def test_headers_are_sent(connect, url):
    chat = connect(url, allow=["token"], headers={"Authorization": "Bearer abc"})
    with script(Call("token"), "Done."):
        assert chat.send("Who am I?").tools[0].output == "Bearer abc"


def test_a_tool_that_the_server_lacks_is_left_out(connect, url, caplog):
    chat = connect(url, allow=["pid", "gone"])
    with script("Hello.") as model:
        chat.send("Hi")
    assert model.prompts[0].tools == ["pid"]
    assert "['gone']" in caplog.text


def test_a_slow_call_times_out_and_the_connection_goes_on(connect, url, monkeypatch):
    monkeypatch.setattr(Scribe, "tool_timeout", 1)
    chat = connect(url, allow=["dawdle", "pid"])
    with script(Call("dawdle"), Call("pid"), "Done."):
        slow, after = chat.send("Wait").tools
    assert "took too long" in slow.error
    assert after.output.isdigit()


def test_runs_share_a_process_which_is_replaced_if_it_dies_and_ends_with_the_runtime(connect):
    chat = connect(STDIO, allow=["pid", "crash"])
    with script(*[Call("pid"), "Done."] * 3, Call("crash"), Call("pid"), "Done."):
        first, second = (int(chat.send("Which?").tools[0].output) for _ in range(2))
        assert first == second
        os.kill(first, signal.SIGKILL)
        until(lambda: has_exited(first))
        assert int(chat.send("And now?").tools[0].output) != first
        crash, last = chat.send("Crash").tools
        assert crash.error == "The tool failed."
    until(lambda: has_exited(int(last.output)))


def test_an_idle_process_is_ended(connect):
    chat = connect(STDIO, allow=["pid"], keep_alive=0.3)
    with script(Call("pid"), "Done."):
        pid = int(chat.send("Which?").tools[0].output)
        until(lambda: has_exited(pid))


def test_a_server_that_is_down_fails_the_answer_until_it_is_back(connect, url, http_server):
    chat = connect(url, allow=["pid"])
    with script("One.", "Two."):
        chat.send("Hi")
        http_server.kill()
        try:
            assert chat.send("Still there?").error == "internal_error"
        finally:
            http_server.start()
        assert chat.send("Now?").text == "Two."


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["/no/such/program"], "FileNotFoundError"), ([sys.executable, "-c", "input(); input()"], "Timeout")],
)
def test_a_command_that_does_not_serve_fails_the_answer(connect, command, cause):
    chat = connect(StdioServerParameters(command=command[0], args=command[1:]), allow=["pid"], timeout=0.5)
    with script():
        assert chat.send("Hi").status == "failed"
    assert cause in Run.objects.get().error


@pytest.mark.parametrize(
    ("server", "options", "message"),
    [
        (STDIO, {"allow": "pid"}, "list of tool names"),
        ("python server.py", {"allow": []}, "http"),
        (STDIO, {"allow": [], "headers": {"a": "b"}}, "takes `env`"),
        (STDIO, {"allow": ["wipe"], "approvals": {"wpie": Approval()}}, "not in `allow`: wpie"),
        (STDIO, {"allow": ["a.b", "a_b"]}, "share a name"),
    ],
)
def test_mistakes_are_named(server, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MCPTools(server, **options)
