"""Attachments in a prompt."""

from base64 import b64encode

from chat_stream.engine.job import Host
from chat_stream.engine.model import ModelInfo, PromptMessage
from chat_stream.protocol import Json


def takes(info: ModelInfo, media_type: str) -> bool:
    if media_type.startswith("image/"):
        return info.takes_images
    return info.takes_pdfs if media_type == "application/pdf" else media_type.startswith("text/")


async def with_files(messages: list[PromptMessage], info: ModelInfo, host: Host) -> list[PromptMessage]:
    """Swap `attachment` parts for their content."""
    return [
        {**message, "content": [await _read(part, info, host) for part in message["content"]]}
        if isinstance(message.get("content"), list)
        else message
        for message in messages
    ]


def without_old_media(messages: list[PromptMessage]) -> list[PromptMessage]:
    """Swap the images and PDFs of earlier turns for a note."""
    questions = [index for index, message in enumerate(messages) if message["role"] == "user"]
    end = questions[-1] if questions else 0
    return [
        {**message, "content": [_note(part) if _is_media(part) else part for part in message["content"]]}
        if index < end and isinstance(message.get("content"), list)
        else message
        for index, message in enumerate(messages)
    ]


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
