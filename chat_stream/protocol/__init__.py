"""The AI SDK's UI Message Stream protocol, with no I/O and no Django."""

from .chunks import Chunk, ProtocolError, check_chunk, parse_chunk
from .fold import Fold
from .jsontext import MAX_DEPTH, Json, clean, clean_text, dumps, loads
from .messages import UIMessage, is_tool, steps, text_of, tool_name
from .profiles import ATTACHMENT, Profile
from .sse import DONE, HEADERS, HEARTBEAT, frame
from .unfold import unfold

__all__ = [
    "ATTACHMENT",
    "DONE",
    "HEADERS",
    "HEARTBEAT",
    "MAX_DEPTH",
    "Chunk",
    "Fold",
    "Json",
    "Profile",
    "ProtocolError",
    "UIMessage",
    "check_chunk",
    "clean",
    "clean_text",
    "dumps",
    "frame",
    "is_tool",
    "loads",
    "parse_chunk",
    "steps",
    "text_of",
    "tool_name",
    "unfold",
]
