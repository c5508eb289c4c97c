"""One part of a message, drawn by its template."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import capfirst

from chat_stream.engine.files import IMAGE_TYPES
from chat_stream.protocol import ATTACHMENT, Json, is_tool, tool_name

from .markdown import render_markdown

MAX_RESULT_CHARS = 4_000
TEXT_TYPES = ("text", "reasoning")

_TEMPLATE_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_WEB_URL = re.compile(r"https?://(?:[^/?#\\]*@)?(?:www\.)?([^/?#\\]+)|/(?![/\\\s])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Viewer:
    """Who the HTML is for."""

    file_url: Callable[[str], str]
    """Gives the URL of a stored file, from its id."""
    staff: bool = False
    """Staff get no controls, and see durations and unmasked errors."""
    image_prefixes: Sequence[str] = ()
    """Where an answer's images may load from."""


def draw_part(part: Json, key: int, status: str, viewer: Viewer, markdown: str | None = None) -> SafeString:
    """Draw an assistant's part, or nothing if it has no template. `key` is its place in the message."""
    kind: str = part["type"]
    context: dict[str, Any]
    if kind in TEXT_TYPES:
        if markdown is None:
            markdown = render_markdown(part["text"], viewer.image_prefixes)
        names, context = [f"parts/{kind}"], {"html": mark_safe(markdown)}
    elif is_tool(part):
        names = [*_override("tools", tool_name(part)), "parts/tool"]
        context = _tool_context(part, status, viewer)
    elif kind.startswith("data-"):
        name = kind.removeprefix("data-")
        names = [*_override("data", name), "parts/data"]
        context = {
            "name": name,
            "data": part.get("data"),
            "json": viewer.staff and as_text(part.get("data")),
        }
    elif kind in ("file", "reasoning-file"):
        names, context = ["parts/file"], {"file": describe_file(part, viewer)}
    else:
        return SafeString()
    public = {name: value for name, value in part.items() if name != "private"}
    html = render_to_string(
        [f"chat_stream/{name}.html" for name in names], {"part": public, "staff": viewer.staff, **context}
    ).strip()
    busy = " data-busy" if part.get("state") == "streaming" and status == "streaming" else ""
    return mark_safe(f'<div class="cs-part" data-part="{key}"{busy}>{html}</div>')


def describe_file(part: Json, viewer: Viewer) -> Json:
    url: str = part["url"]
    stored = ATTACHMENT.fullmatch(url)
    return {
        "url": viewer.file_url(stored[1]) if stored else web_url(url),
        "name": part.get("filename", ""),
        "media_type": part["mediaType"],
        # Only our own files load unasked.
        "is_image": bool(stored) and part["mediaType"] in IMAGE_TYPES,
    }


def describe_sources(parts: Sequence[Json]) -> list[Json]:
    sources: dict[str, Json] = {}
    for part in parts:
        if part["type"] in ("source-url", "source-document"):
            url = part.get("url", "")
            host = (match := _WEB_URL.match(url)) and match[1]
            title = part.get("title") or part.get("filename") or url
            sources.setdefault(url or part["sourceId"], {"url": web_url(url), "title": title, "host": host})
    return list(sources.values())


def web_url(url: str) -> str:
    """Return `url` if it is safe to link to, and otherwise nothing."""
    return url if _WEB_URL.match(url) else ""


def tool_phase(part: Json, status: str) -> str:
    """Name what a call is doing, which also depends on whether its answer is still running."""
    match part["state"]:
        case "output-available" if not part.get("preliminary"):
            return "done"
        case "output-error":
            return "failed"
        case "output-denied":
            return "denied"
        case "approval-responded" if not part["approval"].get("approved"):
            return "denied"
        case "approval-requested":
            return "approval" if status == "paused" else "asking"
        case _:
            return {"streaming": "running", "paused": "waiting"}.get(status, "unfinished")


def _tool_context(part: Json, status: str, viewer: Viewer) -> dict[str, Any]:
    private = part.get("private", {})
    arguments = None if part["state"] == "input-streaming" else part.get("input")
    named = arguments if isinstance(arguments, dict) else {} if arguments is None else {"": arguments}
    result = as_text(part["output"]) if "output" in part else ""
    if len(result) > MAX_RESULT_CHARS and not viewer.staff:
        result = result[:MAX_RESULT_CHARS] + "…"
    expires = parse_datetime(private.get("expiresAt") or "")
    return {
        "name": tool_name(part),
        "label": part.get("title") or capfirst(tool_name(part).replace("_", " ")),
        "phase": tool_phase(part, status),
        "input": arguments,
        "output": part.get("output"),
        "arguments": [(name, as_text(value)) for name, value in named.items()],
        "result": result,
        "progress": _progress(part["output"]) if part.get("preliminary") else "",
        "staff_decides": bool(private.get("permission")),
        "expired": expires is not None and expires <= timezone.now(),
        "private": private if viewer.staff else {},
    }


def _progress(output: Any) -> str:
    values = output.values() if isinstance(output, dict) else [output]
    return " · ".join(str(value) for value in values if isinstance(value, str | int | float))[:200]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _override(folder: str, name: str) -> list[str]:
    # The model chooses a tool's name, so it must not be able to name a path.
    return [f"{folder}/{name}"] if _TEMPLATE_NAME.fullmatch(name) else []
