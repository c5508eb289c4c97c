"""What tools and hooks are given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from chat_stream.engine.model import FinishReason, PromptMessage, Usage
from chat_stream.engine.writer import Writer
from chat_stream.protocol import Json


def _outside_a_tool(content: bytes, media_type: str, filename: str) -> str:
    raise RuntimeError("Only a running tool can call ctx.show_model().")


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    user: Any
    """The chat's owner; an `AnonymousUser` for a guest."""
    owner: str
    """A stable key for the owner, guests included."""
    chat: Any
    """The `Chat`, or None when nothing is stored."""
    language: str
    timezone: tzinfo
    writer: Writer
    save_file: Callable[[bytes, str, str], str]
    """Takes content, a media type and a file name, and returns a URL for `writer.file()`. Synchronous."""
    show_model: Callable[[bytes, str, str], str] = _outside_a_tool
    """In a tool: as `save_file`, and the model is given the image or PDF with this call's result."""
    messages: list[Json] = field(default_factory=list, repr=False)
    """The UI messages before this answer, the question last."""
    extra: Any = None
    """The request's extra fields, as an instance of the assistant's `extra` model."""
    about: Any = None
    """What the template tag was given as `about`."""
    tool_call_id: str = ""
    idempotency_key: str = ""
    """In a tool: a key for this one call, to pass to a payment provider or the like."""
    stopped: threading.Event = field(default_factory=threading.Event)
    """Set once the result is no longer wanted. A slow sync tool should check it."""


@dataclass(slots=True)
class Step:
    """The next model call. `prepare_step` may change any field, for this step alone."""

    number: int
    model: str
    instructions: str
    messages: list[PromptMessage]
    tools: list[str]
    options: dict[str, Any]
    tool_choice: str | None = None
    """"auto", "none", "required" or a tool's name."""


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Any
    """The model's JSON, or its raw text when that was not valid."""
    output: Any = None
    error: Exception | None = None


@dataclass(slots=True)
class StepResult:
    number: int
    model: str
    finish_reason: FinishReason
    usage: Usage
    text: str
    calls: list[ToolCall]
