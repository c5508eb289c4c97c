"""Helpers for a site's own tests: a scripted model, and a client for the real views."""

from chat_stream.engine.model import Usage
from chat_stream.testing.client import ChatClient, Reply, ToolUse
from chat_stream.testing.model import ScriptedModel
from chat_stream.testing.script import Call, Fail, Hold, Prompt, Think

__all__ = [
    "Call",
    "ChatClient",
    "Fail",
    "Hold",
    "Prompt",
    "Reply",
    "ScriptedModel",
    "Think",
    "ToolUse",
    "Usage",
]
