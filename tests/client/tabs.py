"""A browser tab with a real `ai` client in it, open on a live server."""

from dataclasses import dataclass, replace

import pytest

from chat_stream.protocol import is_tool, text_of
from tests.support.messages import without_echo
from tests.support.node import Node
from tests.support.servers import until
from tests.support.visitor import Visitor

CLIENTS = {"5": 5, "6.0.0": None, "6": 6, "7": 7}
"""The releases under test, and the version that each names in its requests."""

with_approvals = pytest.mark.parametrize("release", ["6.0.0", "6", "7"])
newest_only = pytest.mark.parametrize("release", ["7"])


@dataclass
class Tab:
    node: Node
    visitor: Visitor
    """The same person, for looking at the server directly."""
    release: str
    version: int | None
    connection: dict | None = None
    """Options for client.js. Without them the transport is the stock one."""
    url: str | None = None
    tools: dict | None = None
    automatic: bool = True

    def __post_init__(self):
        cookies = "; ".join(f"{name}={value}" for name, value in self.visitor.http.cookies.items())
        options = {"headers": {"Cookie": cookies}, "tools": self.tools or {}}
        if self.connection is None:
            options["headers"] |= self._version_header
            options["messages"] = self.stored
        else:
            options["connection"] = {"version": self.version, **self.connection}
        self._handle = self.node.call(
            "open",
            release=self.release,
            api=(self.url or self.visitor.url) + self.visitor.api,
            id=self.visitor.chat,
            csrfToken=self.visitor.csrf_token,
            automatic=self.automatic,
            **options,
        )

    def another(self, **changes):
        """A second tab on the same chat, which has loaded the history and not yet resumed."""
        return replace(self, **changes)

    def reload(self, **changes):
        self.do("stop")
        return self.another(**changes).start("resumeStream")

    def start(self, method, *args):
        self.node.call("start", tab=self._handle, method=method, args=args)
        return self

    def wait(self):
        until(lambda: self.report["idle"], timeout=40)
        return self

    def wait_for(self, text):
        until(lambda: text in "".join(self.texts[-1:]), timeout=40)
        return self

    def do(self, method, *args):
        return self.start(method, *args).wait()

    def ask(self, text, **fields):
        return self.start("sendMessage", {"text": text, **fields})

    def say(self, text, **fields):
        return self.ask(text, **fields).wait()

    def decide(self, approved, *, call=0, **fields):
        approval = {"id": self.calls[call]["approval"]["id"], "approved": approved, **fields}
        return self.start("addToolApprovalResponse", approval)

    @property
    def report(self):
        return self.node.call("report", tab=self._handle)

    @property
    def messages(self):
        return self.report["messages"]

    @property
    def texts(self):
        return [text_of(message["parts"]) for message in self.messages]

    @property
    def parts(self):
        return self.messages[-1]["parts"]

    @property
    def calls(self):
        return list(filter(is_tool, self.parts))

    @property
    def states(self):
        return [call["state"] for call in self.calls]

    @property
    def status(self):
        """How the last answer ended."""
        return self.messages[-1]["metadata"]["status"]

    @property
    def posts(self):
        return [request["body"] for request in self.report["requests"] if request["method"] == "POST"]

    @property
    def stored(self):
        reply = self.visitor.route("GET", "messages", headers=self._version_header)
        return [] if reply.status == 404 else reply.json()

    @property
    def _version_header(self):
        return {"X-AI-SDK-Version": str(self.version)} if self.version else {}

    def assert_matches_the_server(self, *, error=None):
        report = self.report
        assert report["error"] == error
        assert list(map(without_echo, report["messages"])) == list(map(without_echo, self.stored))


def prompt(script, role=None):
    """The messages of the model's latest request, but for the instructions."""
    messages = script.requests[-1].body["messages"]
    return [
        message for message in messages if message["role"] != "system" and role in (None, message["role"])
    ]


def contents(script, role=None):
    return [message["content"] for message in prompt(script, role)]
