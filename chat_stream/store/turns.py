"""What a client or the site asks of a chat."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any

from django.utils.translation import gettext as _

from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.errors import ChatError
from chat_stream.models import KEY_LENGTH, Attachment
from chat_stream.protocol import Json, dumps
from chat_stream.store.owners import Owner

KEY = rf"(?!(?:-|\.\.?)(?:/|\Z))[^\s/\x00-\x1f\x7f\ud800-\udfff\ufffd]{{1,{KEY_LENGTH}}}"
"""What a client may use as an id. It has to work as one segment of a URL."""


def check_key(key: object, what: str) -> str:
    if not (isinstance(key, str) and re.fullmatch(KEY, key)):
        message = _("%(what)s must be 1 to %(length)d characters, without spaces or slashes.")
        raise ChatError("invalid_request", message % {"what": what, "length": KEY_LENGTH})
    return key


def check_texts(texts: Sequence[str], *, has_files: bool) -> None:
    if sum(map(len, texts)) > conf().MAX_MESSAGE_CHARS:
        message = _("The message is longer than %(limit)d characters.") % {"limit": conf().MAX_MESSAGE_CHARS}
        raise ChatError("message_too_long", message, status=413)
    if not has_files and not any(text.strip() for text in texts):
        raise ChatError("empty_message", _("The message is empty."))


@dataclass(frozen=True)
class Question:
    """A user's message: a new one, an edit of one with the same id, or a retry."""

    id: str
    texts: Sequence[str]
    files: Sequence[Attachment] = ()
    metadata: Any = None
    is_edit: bool = False

    @cached_property
    def digest(self) -> str:
        return sha256(dumps([self.texts, [file.digest for file in self.files]])).hexdigest()


@dataclass(frozen=True, slots=True)
class Regenerate:
    message_id: str | None
    """The answer to replace, or the question to answer again. None for the last."""
    question: Question | None = None
    """The client's last message, in case it never reached us."""
    request_id: str | None = None
    """The same when a request is sent again."""


@dataclass(frozen=True, slots=True)
class Decision:
    approval_id: str
    approved: bool
    reason: str = ""
    arguments: Any = None
    """What the decider says they were shown."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    output: Any = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Continue:
    """Answers to what a paused message waits for."""

    message_id: str
    decisions: Sequence[Decision] = ()
    results: Sequence[ToolResult] = ()
    decider: Any = None
    """Who decides, when that is not the chat's owner."""


@dataclass(frozen=True, slots=True)
class Announce:
    """An assistant message that answers no question."""


Action = Question | Regenerate | Continue | Announce


@dataclass(frozen=True, slots=True)
class Turn:
    assistant: Assistant
    owner: Owner
    chat_key: str
    action: Action
    from_browser: bool = False
    context: Json = field(default_factory=dict)
    """The `language`, `timezone`, `extra` and `about` for the run."""
