"""Attachments in a prompt."""

from base64 import b64encode

from chat_stream.engine.job import Host
from chat_stream.engine.model import ModelInfo, PromptMessage
from chat_stream.protocol import Json

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Images that cannot hold a script, and so may be shown in a page."""
MEDIA_TYPES = (*IMAGE_TYPES, "application/pdf")


def takes(info: ModelInfo, media_type: str) -> bool:
    if media_type.startswith("image/"):
        return info.takes_images
    return info.takes_pdfs if media_type == "application/pdf" else media_type.startswith("text/")


async def with_files(messages: list[PromptMessage], info: ModelInfo, host: Host) -> list[PromptMessage]:
    """Swap `attachment` parts for their content."""
    return [
        _with_parts(message, [await _read(part, info, host) for part in message["content"]])
        if isinstance(message.get("content"), list)
        else message
        for message in messages
    ]


def without_old_media(messages: list[PromptMessage], keep_bytes: int = 0) -> list[PromptMessage]:
    """Swap images and PDFs for a note, once later ones fill `keep_bytes`. The last question keeps its own."""
    kept = []
    question = next((each for each in reversed(messages) if each["role"] == "user"), None)
    for message in reversed(messages):
        if isinstance(content := message.get("content"), list):
            keep_bytes -= sum(part.get("private", {}).get("size", 1) for part in content if _is_media(part))
            if keep_bytes < 0 and message is not question:
                message = {
                    **message,
                    "content": [_note(part) if _is_media(part) else part for part in content],
                }
        kept.append(message)
    return kept[::-1]


def as_plain_text(parts: list[Json]) -> str:
    return "\n".join((part if part["type"] == "text" else _note(part))["text"] for part in parts)


def _with_parts(message: PromptMessage, parts: list[Json]) -> PromptMessage:
    # Many providers take a tool's result only as a string.
    is_plain = message["role"] == "tool" and all(part["type"] == "text" for part in parts)
    return {**message, "content": as_plain_text(parts) if is_plain else parts}


def _is_media(part: Json) -> bool:
    return part["type"] == "attachment" and not part["mediaType"].startswith("text/")


def _note(part: Json) -> Json:
    return {"type": "text", "text": f"[The attached file {part.get('filename', '')!r} cannot be shown.]"}


async def _read(part: Json, info: ModelInfo, host: Host) -> Json:
    if part["type"] != "attachment":
        return part
    media_type, name = part["mediaType"], part.get("filename", "")
    content = await host.read_file(part["url"]) if takes(info, media_type) else None
    if content is None:
        return _note(part)
    if media_type.startswith("text/"):
        return {"type": "text", "text": f"<file name={name!r}>\n{content.decode()}\n</file>"}
    url = f"data:{media_type};base64,{b64encode(content).decode()}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url, "filename": name}}
