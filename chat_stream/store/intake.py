"""Checking what people attach. A file is known by its content, as its stated type is often wrong."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch

import chardet
import filetype
from django.utils.translation import gettext as _

from chat_stream.assistants import Assistant
from chat_stream.conf import MEGABYTE, Attachments
from chat_stream.engine.files import takes
from chat_stream.engine.model import ModelInfo
from chat_stream.engine.usage import BYTES_PER_TOKEN
from chat_stream.engine.window import prompt_budget
from chat_stream.errors import ChatError
from chat_stream.protocol import clean_text
from chat_stream.store.files import NewFile, safe_name

BINARY = "application/octet-stream"
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5"),
]
"""Unicode, and what Windows saves in each region."""
PLAIN_TYPES = {".csv": "text/csv", ".tsv": "text/tab-separated-values", ".md": "text/markdown"}


def rules_of(assistant: Assistant, count: int = 1) -> Attachments:
    rules = assistant.attachments
    if rules is None:
        raise ChatError("attachments_off", _("This assistant does not take files."), status=415)
    if count > rules.max_count:
        message = _("A message can have at most %(count)d files.") % {"count": rules.max_count}
        raise ChatError("too_many_files", message, status=413)
    return rules


def check_size(rules: Attachments, filename: str, size: int) -> None:
    if size > rules.max_mb * MEGABYTE:
        message = _("“%(name)s” is larger than %(limit)g MB.") % {
            "name": safe_name(filename),
            "limit": rules.max_mb,
        }
        raise ChatError("file_too_large", message, status=413)


def examine(content: bytes, filename: str, assistant: Assistant, info: ModelInfo) -> NewFile:
    """Return the file as it will be kept, text as UTF-8, or refuse it."""
    rules, name = rules_of(assistant), {"name": safe_name(filename)}
    check_size(rules, filename, len(content))
    if not content:
        raise ChatError("empty_file", _("“%(name)s” is empty.") % name)
    file = _identify(content, name["name"])
    if not any(fnmatch(file.media_type, pattern) for pattern in rules.types):
        raise ChatError(
            "unsupported_file", _("“%(name)s” is not a kind of file that can be attached.") % name, status=415
        )
    if not takes(info, file.media_type):
        raise ChatError(
            "unsupported_file", _("This assistant cannot read files like “%(name)s”.") % name, status=415
        )
    return file


def check_total(files: Sequence[tuple[str, int]], assistant: Assistant, info: ModelInfo) -> None:
    """Refuse text, given as media types and sizes, that could never fit the model's context window."""
    size = sum(size for media_type, size in files if media_type.startswith("text/"))
    if size // BYTES_PER_TOKEN > prompt_budget(assistant.context_window or info.context_window):
        raise ChatError(
            "file_too_long", _("The attached text is too long for the assistant to read."), status=413
        )


def _identify(content: bytes, name: str) -> NewFile:
    media_type = filetype.guess_mime(content) or BINARY
    # "GIF" and "%PDF" are all that `filetype` looks for, and "GIFT" may begin a CSV file.
    if media_type in Attachments().types and not re.match(rb"GIF(?!8[79]a)|%PDF(?!-)", content):
        return NewFile(content, media_type, name)
    # Other signatures count for less than being text: "BM", "MZ" and "ID3" also begin ordinary words.
    if encoding := chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"]:
        text = clean_text(content.decode(encoding, errors="replace"))
        suffix = name[name.rfind(".") :].lower()
        return NewFile(text.encode(), PLAIN_TYPES.get(suffix, "text/plain"), name)
    return NewFile(content, media_type, name)
