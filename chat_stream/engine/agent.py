"""The settings and hooks that steer the step loop."""

from collections.abc import Callable, Sequence
from inspect import ismethod
from typing import Any

from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.template import Context as TemplateContext
from django.template.loader import get_template
from django.utils.translation import gettext as _
from pydantic import BaseModel

from chat_stream.engine.context import Context, Step, StepResult, ToolCall
from chat_stream.engine.model import ModelError, ModelRequest
from chat_stream.engine.tools import Tool, signature
from chat_stream.engine.transcript import Result
from chat_stream.errors import ChatError, ToolError
from chat_stream.protocol import Json


class Agent:
    """Each hook may be overridden with `def` or `async def`. A sync one runs in a thread, so it may query."""

    model: str = ""
    fallback_models: Sequence[str] = ()
    options: dict[str, Any] = {}
    """Passed to LiteLLM: `temperature`, `max_tokens`, `reasoning_effort` and so on."""
    instructions: Any = ""
    """Text, or a function of the user."""
    instructions_template: str = ""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    """Tools defined elsewhere. Methods marked with `@tool` need not be listed."""
    output: type[BaseModel] | None = None

    max_steps: int = 20
    max_retries: int = 2
    context_window: int | None = None
    max_tool_output_chars: int = 40_000

    first_token_timeout: float = 120
    idle_timeout: float = 120
    tool_timeout: float = 120
    total_timeout: float = 1800

    def get_instructions(self, ctx: Context) -> Any:
        """Return the system prompt."""
        if self.instructions_template:
            page: Any = get_template(self.instructions_template)
            # A prompt is not HTML, so nothing in it is escaped.
            return page.template.render(TemplateContext({"ctx": ctx, "user": ctx.user}, autoescape=False))
        source = self.instructions
        if ismethod(source) and not signature(source).parameters:
            source = source.__func__  # A function of the user, which Python took for a method.
        return source(ctx.user) if callable(source) else source

    def get_tools(self, ctx: Context) -> Any:
        """Return further tools for this run."""

    def respond(self, ctx: Context) -> Any:
        """Return True after answering through `ctx.writer`, and no model is called."""

    def prepare_step(self, ctx: Context, step: Step) -> Any:
        """Change `step` in place."""

    def should_stop(self, ctx: Context, steps: list[StepResult]) -> Any:
        """Return True to end the run though the model has tool results to read."""

    def repair_tool_call(self, ctx: Context, call: ToolCall) -> Any:
        """Return better arguments for a call that failed validation with `call.error`, or None."""

    def error_message(self, ctx: Context, error: Exception) -> Any:
        """Word a failed run, or a failed tool when `ctx.tool_call_id` is set. None keeps the default."""

    def on_start(self, ctx: Context) -> Any: ...

    def on_step_start(self, ctx: Context, step: Step) -> Any: ...

    def on_model_start(self, ctx: Context, request: ModelRequest) -> Any: ...

    def on_model_end(self, ctx: Context, step: StepResult) -> Any: ...

    def on_tool_start(self, ctx: Context, call: ToolCall) -> Any: ...

    def on_tool_end(self, ctx: Context, call: ToolCall) -> Any: ...

    def on_step_end(self, ctx: Context, step: StepResult) -> Any: ...

    def on_chunk(self, ctx: Context, chunk: Json) -> Any: ...

    def on_abort(self, ctx: Context, result: Result) -> Any: ...

    def on_error(self, ctx: Context, error: Exception) -> Any: ...

    def on_end(self, ctx: Context, result: Result) -> Any: ...


def overrides(agent: Agent, hook: str) -> bool:
    """Hooks left alone are skipped, which saves a trip to a thread."""
    return getattr(getattr(agent, hook), "__func__", None) is not getattr(Agent, hook)


def masked(error: Exception, *, in_tool: bool) -> ChatError:
    """What a visitor may know of an error."""
    if isinstance(error, ChatError):
        return error
    if isinstance(error, ToolError):
        return ChatError("tool_failed", str(error))
    if in_tool and isinstance(error, ObjectDoesNotExist):
        return ChatError("tool_failed", _("Not found."))
    if in_tool and isinstance(error, PermissionDenied):
        return ChatError("tool_failed", _("Not allowed."))
    if in_tool:
        return ChatError("tool_failed", _("The tool failed."))
    if isinstance(error, ModelError) and error.too_long:
        return ChatError("too_long", _("This message is too long for the assistant."))
    if isinstance(error, ModelError):
        return ChatError("model_failed", _("The assistant could not answer. Please try again."))
    return ChatError("internal_error", _("Something went wrong. Please try again."))
