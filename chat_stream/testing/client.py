"""A visitor to an assistant's real views."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from django.core.files import File
from django.test import Client

from chat_stream import generation
from chat_stream.assistants import Assistant, get_assistant
from chat_stream.errors import ChatError
from chat_stream.models import ApprovalRequest
from chat_stream.protocol import Fold, Json, is_tool, loads, text_of, tool_name
from chat_stream.runtime.follower import ENDINGS
from chat_stream.runtime.frames import url_for
from chat_stream.testing.model import ScriptedModel
from chat_stream.views.access import identify
from chat_stream.views.api import VERSION_HEADER
from chat_stream.views.bodies import sign_about
from chat_stream.views.streaming import RUN_HEADER


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A tool call as the visitor saw it."""

    name: str
    arguments: Any
    state: str
    output: Any
    error: str | None
    prompt: str | None
    """The question that its approval asks."""
    part: Json = field(repr=False)
    message_id: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer as it stood when it ended or reached a `Hold`."""

    message: Json
    chunks: list[Json] = field(repr=False)

    @property
    def text(self) -> str:
        return text_of(self.message["parts"])

    @property
    def status(self) -> str:
        return str(self.message["metadata"]["status"])

    @property
    def error(self) -> str | None:
        """The error code of a failed answer."""
        code: str | None = self.message["metadata"].get("errorCode")
        return code

    @property
    def tools(self) -> list[ToolUse]:
        return [
            ToolUse(
                tool_name(part),
                part.get("input"),
                part["state"],
                part.get("output"),
                part.get("errorText"),
                part.get("approval", {}).get("requestReason"),
                part,
                self.message["id"],
            )
            for part in filter(is_tool, self.message["parts"])
        ]

    def parts(self, kind: str) -> list[Json]:
        return [part for part in self.message["parts"] if part["type"] == kind]


class ChatClient:
    """One chat of one visitor, who is a guest unless `user` is given. A refusal raises `ChatError`."""

    def __init__(
        self,
        assistant: str | type[Assistant],
        user: Any = None,
        *,
        id: str | None = None,
        about: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.id = id or uuid4().hex
        # Only the newest profile leaves nothing out of a message.
        self.http = Client(headers={VERSION_HEADER: "7", **(headers or {})})
        if user is not None:
            self.http.force_login(user)
        self._assistant = get_assistant(assistant)
        self._about = about
        self._run = ""
        self._open: Any = None

    @property
    def messages(self) -> list[Json]:
        """The stored conversation, without an answer that is still being written."""
        messages: list[Json] = _checked(self.http.get(self._url("messages"))).json()
        return messages

    def send(self, text: str, *, files: "Sequence[File[bytes]]" = (), **extra: Any) -> Reply:
        """`extra` are further fields of the request's body."""
        return _folded(self._post(message=_question(uuid4().hex, text, files), **extra))

    def edit(self, text: str, message: Json | None = None) -> Reply:
        """Replace one of the visitor's `messages`, by default the last."""
        key = (message or [each for each in self.messages if each["role"] == "user"][-1])["id"]
        return _folded(self._post(message=_question(key, text), messageId=key))

    def regenerate(self, message: Json | None = None) -> Reply:
        """Answer again, by default the last question."""
        return _folded(self._post(trigger="regenerate-message", messageId=message and message["id"]))

    def approve(self, call: ToolUse | None = None, *, by: Any = None) -> Reply:
        """Approve a call, by default the first that waits. `by` is someone other than the visitor."""
        return self._decide(call, True, "", by)

    def deny(self, call: ToolUse | None = None, *, reason: str = "", by: Any = None) -> Reply:
        return self._decide(call, False, reason, by)

    def give_result(self, output: Any = None, call: ToolUse | None = None, *, error: str = "") -> Reply:
        """Answer a client-side tool, by default the first that waits."""
        failure = {"state": "output-error", "errorText": error}
        changes = failure if error else {"state": "output-available", "output": output}
        return self._answer(call or self._waiting("input-available"), changes)

    def stop(self) -> Reply:
        _checked(self.http.post(self._url("stop")))
        return self.resume()

    def disconnect(self) -> None:
        """Drop the open stream, as closing the tab would."""
        if self._open:
            # Unlike `response.close()`, this leaves the test's database connection open.
            self._open._iterator.close()
            self._open = None

    def resume(self) -> Reply:
        """Read the answer again from its start: the live one, or else the last that this client saw."""
        _model().wait()
        response = _checked(self.http.get(self._url("stream")))
        if not response.streaming and self._run:
            response = _checked(self.http.get(self._url("stream"), {"run": self._run}))
        if not response.streaming:
            raise AssertionError("There is no answer to resume.")
        return _folded(self._read(response))

    def _url(self, route: str) -> str:
        return url_for(self._assistant.name, route, self.id)

    def _post(self, **fields: Any) -> list[Json]:
        _model()
        url = url_for(self._assistant.name, "api")
        if self._about is not None:
            owner = identify(_checked(self.http.get(url)).wsgi_request, self._assistant())
            fields["about"] = sign_about(self._about, self._assistant.name, owner)
        return self._read(_checked(self.http.post(url, {"id": self.id, **fields}, "application/json")))

    def _read(self, response: Any) -> list[Json]:
        _model().wait()
        # Nothing more is on its way, so the first piece holds every chunk so far.
        lines = next(response.streaming_content).split(b"\n")
        chunks = [loads(line.removeprefix(b"data: ")) for line in lines if line.startswith(b"data: ")]
        self.disconnect()
        self._open, self._run = response, response[RUN_HEADER]
        if chunks[-1]["type"] in ENDINGS:
            self.disconnect()
        return chunks

    def _waiting(self, state: str) -> ToolUse:
        for call in Reply(self.messages[-1], []).tools:
            if call.state == state:
                return call
        raise AssertionError(f"No tool call of the last answer is in the state {state!r}.")

    def _decide(self, call: ToolUse | None, approved: bool, reason: str, by: Any) -> Reply:
        call = call or self._waiting("approval-requested")
        approval = {"id": call.part["approval"]["id"], "approved": approved, "reason": reason}
        if by is None:
            return self._answer(call, {"state": "approval-responded", "approval": approval})
        _model()
        request = ApprovalRequest.objects.get(key=approval["id"])
        self._run = self._run or str(request.message.runs.latest("pk").first_seq)
        generation.decide(request, approved=approved, by=by, reason=reason)
        return self.resume()

    def _answer(self, call: ToolUse, changes: Json) -> Reply:
        message = {"id": call.message_id, "role": "assistant", "parts": [{**call.part, **changes}]}
        chunks = self._post(message=message, messageId=call.message_id)
        # That response holds only what is new.
        return replace(self.resume(), chunks=chunks)


def _model() -> ScriptedModel:
    if ScriptedModel.current is None:
        raise RuntimeError(
            "Use a ChatClient inside `with ScriptedModel(...)`, or it would call a real model."
        )
    return ScriptedModel.current


def _checked(response: Any) -> Any:
    if response.status_code < 300:
        return response
    if response.get("Content-Type") != "application/json":
        raise AssertionError(f"The site answered in the assistant's place: {response!r}")
    error = response.json()["error"]
    raise ChatError(
        error["code"], error["message"], status=response.status_code, retry_after=error.get("retryAfter")
    )


def _folded(chunks: list[Json]) -> Reply:
    fold = Fold()
    for chunk in chunks:
        fold.apply(chunk)
    return Reply(fold.message, chunks)


def _question(key: str, text: str, files: "Sequence[File[bytes]]" = ()) -> Json:
    kind = "application/octet-stream"  # The server goes by the content.
    urls = [(file.name, f"data:{kind};base64,{b64encode(file.read()).decode()}") for file in files]
    parts = [{"type": "file", "mediaType": kind, "filename": name, "url": url} for name, url in urls]
    return {"id": key, "role": "user", "parts": [*parts, {"type": "text", "text": text}]}
