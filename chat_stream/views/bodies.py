"""Reading a request's JSON. Only the parts that are used are checked, and nothing else is trusted."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote_to_bytes
from uuid import UUID

from django.core import signing
from django.http import HttpRequest
from django.utils.translation import gettext as _
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.engine.tools import describe_problems
from chat_stream.errors import ChatError
from chat_stream.models import KEY_LENGTH, Attachment
from chat_stream.protocol import Json, UIMessage, clean, dumps
from chat_stream.protocol.messages import FilePart, TextPart, ToolPart
from chat_stream.runtime import attachments, setting
from chat_stream.store import files
from chat_stream.store.owners import Owner
from chat_stream.store.turns import (
    Continue,
    Decision,
    Question,
    Regenerate,
    ToolResult,
    Turn,
    check_key,
    check_texts,
)
from chat_stream.views.access import body_too_large

B = TypeVar("B", bound=BaseModel)

MAX_CONTAINERS = 1_000_000
"""Empty lists take twenty times their length in memory."""
MAX_PARTS = 5_000
MAX_METADATA_BYTES = 16 * 1024
MAX_REASON_CHARS = 2_000
ABOUT_SALT = "chat_stream.about"
FILE_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
OUR_FILE = re.compile(rf"/-/files/({FILE_ID})/?\Z")


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True)


class TurnBody(Shape):
    id: str
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    message: UIMessage | None = None
    about: str | None = None
    request_id: Annotated[str, Field(max_length=KEY_LENGTH)] | None = None


OUR_FIELDS = {"messages", *map(to_camel, TurnBody.model_fields)}


def invalid(message: str) -> ChatError:
    return ChatError("invalid_request", message)


def read_json(request: HttpRequest) -> Json:
    # `request.body` has a limit that is meant for forms, and that one attachment would pass.
    raw = request.read(conf().MAX_BODY_BYTES + 1)
    if len(raw) > conf().MAX_BODY_BYTES:
        raise body_too_large()
    if raw.count(b"[") + raw.count(b"{") > MAX_CONTAINERS:
        raise ChatError("too_large", _("The JSON has too many lists and objects."), status=413)
    try:
        body = json.loads(raw or b"{}")
    except RecursionError:
        raise ChatError("invalid_json", _("The JSON is nested too deeply.")) from None
    except ValueError as error:
        raise ChatError("invalid_json", _("The body is not valid JSON: %s") % error) from None
    if not isinstance(body, dict):
        raise invalid(_("The body must be a JSON object."))
    return body


def cleaned(body: Json) -> Json:
    try:
        result: Json = clean(body)
    except ValueError:
        raise ChatError("invalid_json", _("The JSON is nested too deeply.")) from None
    return result


def validated(shape: type[B], body: Json) -> B:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        raise invalid(describe_problems(error)) from None


def read(request: HttpRequest, shape: type[B]) -> B:
    return validated(shape, cleaned(read_json(request)))


def sign_about(about: Any, assistant_name: str, owner: Owner) -> str:
    """Page context for one visitor to send back as the body's `about`. They can read it but not change it."""
    return signing.dumps(setting.refer_to(about), salt=f"{ABOUT_SALT}:{assistant_name}:{owner.key}")


@contextmanager
def read_turn(request: HttpRequest, assistant: Assistant, owner: Owner) -> Iterator[Turn]:
    """The turn that a request asks for. Files that it brought are removed again unless it starts."""
    fields = cleaned(_last_message_only(read_json(request)))
    body = validated(TurnBody, fields)
    chat_key = check_key(body.id, "id")
    if body.message_id is not None:
        check_key(body.message_id, "messageId")
    extra = {name: value for name, value in fields.items() if name not in OUR_FIELDS}
    context = setting.capture(assistant, extra, _about(body.about, assistant, owner))
    again = Regenerate(body.message_id, request_id=body.request_id)
    turn = Turn(assistant, owner, chat_key, again, from_browser=True, context=context)
    message, regenerating = body.message, body.trigger == "regenerate-message"
    if regenerating and not (message and message.role == "user" and body.message_id in (None, message.id)):
        yield turn
    elif message is None:
        raise invalid(_("The body needs `messages` or `message`."))
    elif message.role == "assistant":
        yield replace(turn, action=_answers(message))
    else:
        question = _question(message, is_edit=not regenerating and body.message_id == message.id)
        offered = [_file(part, owner) for part in message.parts if isinstance(part, FilePart)]
        with attachments.staged(attachments.examine(offered, assistant), owner) as stored:
            question = replace(question, files=stored)
            yield replace(turn, action=replace(again, question=question) if regenerating else question)


def _last_message_only(body: Json) -> Json:
    """The history is ours to know. Of the client's copy, only the message that it acted on counts."""
    history = body.pop("messages", None)
    if history is None or body.get("message") is not None:
        return body
    if not isinstance(history, list):
        raise invalid(_("`messages` must be a list."))
    wanted = body.get("messageId") if body.get("trigger") != "regenerate-message" else None
    named = [each for each in history if wanted and isinstance(each, dict) and each.get("id") == wanted]
    return {**body, "message": (named or history or [None])[-1]}


def _about(signed: str | None, assistant: Assistant, owner: Owner) -> Json | None:
    if not signed:
        return None
    try:
        about: Json = signing.loads(signed, salt=f"{ABOUT_SALT}:{assistant.name}:{owner.key}")
    except signing.BadSignature:
        raise ChatError("stale_page", _("This page is out of date. Reload it.")) from None
    return about


def _question(message: UIMessage, *, is_edit: bool) -> Question:
    if message.role != "user":
        raise invalid(_("The last message must be a user's."))
    if len(message.parts) > MAX_PARTS or len(dumps(message.metadata)) > MAX_METADATA_BYTES:
        raise ChatError("too_large", _("The message has too many parts or too much metadata."), status=413)
    texts = [part.text for part in message.parts if isinstance(part, TextPart)]
    check_texts(texts, has_files=any(isinstance(part, FilePart) for part in message.parts))
    return Question(check_key(message.id, "message.id"), texts, metadata=message.metadata, is_edit=is_edit)


def _file(part: FilePart, owner: Owner) -> attachments.RawFile | Attachment:
    name = part.filename or "file"
    if part.url.startswith("data:"):
        head, _comma, data = part.url.partition(",")
        try:
            return name, b64decode(data, validate=True) if head.endswith(";base64") else unquote_to_bytes(
                data
            )
        except ValueError:
            raise ChatError("invalid_attachment", _("A file's data URL is not valid base64.")) from None
    if (ours := OUR_FILE.search(part.url)) and (attachment := files.find(owner, UUID(ours[1]))):
        return attachment
    raise ChatError("invalid_attachment", _("A file must be a data URL or one of your uploads."))


def _answers(message: UIMessage) -> Continue:
    """Only a message's last step can be waiting for anything."""
    starts = [index for index, part in enumerate(message.parts) if part.type == "step-start"]
    calls = [part for part in message.parts[max(starts, default=0) :] if isinstance(part, ToolPart)]
    decisions = [
        Decision(approval.id, approval.approved, (approval.reason or "")[:MAX_REASON_CHARS], part.input)
        for part in calls
        if part.state == "approval-responded"
        and (approval := part.approval)
        and approval.approved is not None
    ]
    results = [
        ToolResult(
            part.tool_call_id, part.output, part.error_text or "" if part.state == "output-error" else None
        )
        for part in calls
        if part.state in ("output-available", "output-error")
    ]
    return Continue(check_key(message.id, "message.id"), decisions, results)
