"""A whole message, drawn by its template."""

from collections.abc import Iterable
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from chat_stream.protocol import Json, text_of

from .parts import Viewer, describe_file, describe_sources, draw_part


def draw_message(message: Json, viewer: Viewer, **context: Any) -> SafeString:
    """Draw a stored `UIMessage`. The template also gets `context`, in which `status` overrides its own."""
    context = message_context(message, viewer, context)
    if message["role"] == "user":
        files = [describe_file(part, viewer) for part in message["parts"] if part["type"] == "file"]
        return mark_safe(render_to_string("chat_stream/question.html", {**context, "files": files}).strip())
    parts = (draw_part(part, key, context["status"], viewer) for key, part in enumerate(message["parts"]))
    return draw_answer(parts, context)


def draw_answer(parts: Iterable[str], context: dict[str, Any]) -> SafeString:
    html = render_to_string("chat_stream/answer.html", {**context, "parts": mark_safe("".join(parts))})
    return mark_safe(html.strip())


def draw_ending(context: dict[str, Any]) -> SafeString:
    return mark_safe(render_to_string("chat_stream/ending.html", context).strip())


def message_context(message: Json, viewer: Viewer, extra: dict[str, Any]) -> dict[str, Any]:
    metadata = message.get("metadata") or {}
    return {
        "id": message["id"],
        "metadata": metadata,
        "status": status_of(message),
        "text": text_of(message["parts"]),
        "sources": describe_sources(message["parts"]),
        "staff": viewer.staff,
        **extra,
    }


def status_of(message: Json, default: str = "completed") -> str:
    status: str = (message.get("metadata") or {}).get("status", default)
    return status
