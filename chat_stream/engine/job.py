"""One run as the engine sees it, and what it needs from the process around it."""

import logging
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from traceback import format_tb
from typing import Any, Protocol
from uuid import NAMESPACE_OID, uuid5

from django.core.exceptions import ObjectDoesNotExist, PermissionDenied

from chat_stream.engine.agent import Agent, masked, overrides
from chat_stream.engine.context import Context, ToolCall
from chat_stream.engine.model import Model, ModelError
from chat_stream.engine.redaction import redact
from chat_stream.engine.tools import Tool
from chat_stream.engine.transcript import Transcript
from chat_stream.errors import ChatError, ToolError
from chat_stream.protocol import Json


class Host(Protocol):
    log: logging.LoggerAdapter[logging.Logger]

    async def load_model(self) -> Model: ...

    async def invoke(self, function: Callable[..., Any], /, *args: Any, slow: bool = False) -> Any:
        """Run the site's code, sync or async. `slow` work has threads of its own."""

    async def commit(self) -> None:
        """Return once everything written so far is stored and the run is known to be still ours."""

    async def check_quota(self) -> None: ...

    async def read_file(self, url: str) -> bytes | None: ...

    async def record_late(self, chunk: Json) -> None:
        """Keep the result of a tool that outlived the run."""

    def pace(self) -> Awaitable[None] | None: ...


@dataclass(slots=True)
class Job:
    agent: Agent
    context: Context
    transcript: Transcript
    host: Host
    tools: dict[str, Tool] = field(default_factory=dict)

    async def hook(self, name: str, *args: Any, context: Context | None = None) -> Any:
        if not overrides(self.agent, name):
            return None
        return await self.host.invoke(getattr(self.agent, name), context or self.context, *args)

    async def notify(self, name: str, *args: Any, context: Context | None = None) -> Any:
        """Call a hook whose failure must not change what has already happened."""
        try:
            return await self.hook(name, *args, context=context)
        except Exception as error:
            self.log_failure(f"The {name} hook failed", error, "hook_failed")
            return None

    def log_failure(self, what: str, error: Exception, event: str, level: int = logging.ERROR) -> None:
        detail = redact(str(error), [*self.context.messages, self.transcript.fold.message])
        # The frames alone, as `exc_info` would print the exception's own text.
        frames = (
            ""
            if isinstance(error, ChatError | ModelError)
            else "\n" + "".join(format_tb(error.__traceback__))
        )
        self.host.log.log(
            level, "%s: %s: %s%s", what, type(error).__name__, detail, frames, extra={"event": event}
        )

    async def explain(self, error: Exception, context: Context) -> ChatError:
        public = masked(error, in_tool=bool(context.tool_call_id))
        return ChatError(
            public.code, await self.notify("error_message", error, context=context) or public.message
        )

    async def explain_tool_error(self, call: ToolCall, error: Exception) -> str:
        if not isinstance(error, ToolError | ObjectDoesNotExist | PermissionDenied):
            self.log_failure(f"The tool {call.name} failed", error, "tool_failed")
        return (await self.explain(error, self.context_for(call))).message

    def context_for(self, call: ToolCall) -> Context:
        key = str(uuid5(NAMESPACE_OID, f"{self.transcript.fold.message['id']}:{call.id}"))
        return replace(self.context, tool_call_id=call.id, idempotency_key=key, stopped=threading.Event())


def describe(error: BaseException) -> str:
    """An error in full, for staff."""
    return f"{type(error).__name__}: {error}"[:10_000]
