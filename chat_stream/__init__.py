"""A streaming, stored, resumable, tool-using AI chat for Django sites."""

from chat_stream.assistants import Assistant
from chat_stream.conf import Attachments, Quota
from chat_stream.engine.context import Context, Step, StepResult, ToolCall
from chat_stream.engine.tools import Approval, Tool, tool
from chat_stream.engine.transcript import Result
from chat_stream.errors import ChatError, ToolError

__all__ = [
    "Approval",
    "Assistant",
    "Attachments",
    "ChatError",
    "Context",
    "Quota",
    "Result",
    "Step",
    "StepResult",
    "Tool",
    "ToolCall",
    "ToolError",
    "tool",
]
