"""All that is kept about a user, as a ZIP archive: JSON for programs, and plain text for people."""

import json
import re
from collections.abc import Iterable, Iterator
from shutil import copyfileobj
from typing import IO, Any
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from chat_stream.models import ApprovalRequest, Attachment, Chat, Message, Meter, ModelCall, Run
from chat_stream.protocol import Json, Profile, is_tool, loads, tool_name
from chat_stream.protocol.jsontext import pick

NAME_BYTES = 200
"""File systems take 255 bytes, where a file name has up to 255 characters."""

DECISION = ("tool_name", "state", "reason", "decided_at")
APPROVAL = (*DECISION, "message", "prompt", "arguments", "created_at")
RUN = ("message", "trigger", "status", "started_at", "ended_at")
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
USAGE = ("created_at", "assistant", "model", *TOKENS, "cost", "estimated", "failed")


def write(user: Any, file: IO[bytes]) -> None:
    """Memory holds one chat at a time."""
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", _readme(user))
        stored = [_add_file(archive, each) for each in Attachment.objects.filter(user=user.pk)]
        paths = {each["id"]: each["path"] for each in stored}
        profile = Profile(7, lambda uuid: paths.get(UUID(uuid)) or "")
        for number, chat in enumerate(Chat.objects.filter(user=user.pk).order_by("pk"), 1):
            record = _chat(chat, profile)
            archive.writestr(f"chats/{number:04}.json", _as_json(record, indent=2))
            archive.writestr(f"chats/{number:04}.txt", "\n\n".join(_as_text(record)) + "\n")
        meters = Meter.objects.filter(user=user.pk)
        _add_list(archive, "files.json", stored)
        _add_list(archive, "usage.json", _rows(ModelCall.objects.filter(user=user.pk), USAGE))
        _add_list(archive, "quotas.json", _rows(meters, ("key", "resets_at", "messages", "tokens", "usd")))
        # Without the arguments: those of a decision made for someone else are that person's.
        _add_list(
            archive, "decisions.json", _rows(ApprovalRequest.objects.filter(decided_by=user.pk), DECISION)
        )


def _readme(user: Any) -> str:
    contents = {
        "chats/*.txt": _("Each chat, to read. Edited and regenerated messages are all there."),
        "chats/*.json": _("The same chats in full, for programs."),
        "files/": _("The files that you uploaded, and those made for you."),
        "files.json": _("A list of those files."),
        "decisions.json": _("The requests that you approved or declined."),
        "usage.json": _("Each call to a model that was made for you."),
        "quotas.json": _("What you have used of your limits."),
    }
    title = _("The chat data of %(name)s, as of %(date)s")
    lines = [title % {"name": user.get_username(), "date": f"{timezone.now():%Y-%m-%d}"}, ""]
    return "\n".join([*lines, *(f"{name:16}{meaning}" for name, meaning in contents.items()), ""])


def _add_file(archive: ZipFile, attachment: Attachment) -> Json:
    """The path is null for a file that the storage has lost."""
    path = None
    if attachment.file.storage.exists(str(attachment.file.name)):
        name = attachment.filename.encode()[-NAME_BYTES:].decode(errors="ignore")
        name = re.sub(r'[<>:"|?*/\\]|\.\Z', "_", name)
        path = f"files/{attachment.pk}/{name}"
        with attachment.file.open("rb") as source, archive.open(path, "w") as target:
            copyfileobj(source, target)
    facts = {
        name: getattr(attachment, name) for name in ("id", "filename", "media_type", "size", "created_at")
    }
    return {**facts, "path": path}


def _add_list(archive: ZipFile, name: str, rows: Iterable[Json]) -> None:
    with archive.open(name, "w", force_zip64=True) as file:
        file.write(b"[")
        for index, row in enumerate(rows):
            file.write(f"{',' if index else ''}\n  {_as_json(row)}".encode())
        file.write(b"\n]\n")


def _rows(rows: QuerySet[Any], fields: Iterable[str]) -> Iterator[Json]:
    return rows.order_by("pk").values(*fields).iterator()


def _chat(chat: Chat, profile: Profile) -> Json:
    runs = list(_rows(Run.objects.filter(chat=chat), (*RUN, "context")))
    for run in runs:
        run["context"] = pick(loads(run["context"]), "language", "timezone", "extra", "about")
    messages = [
        {
            "number": message.pk,
            "parent": message.parent_id,
            "active": message.active,
            "feedback": message.feedback,
            "created_at": message.created_at,
            **profile.message(message.ui_message),
        }
        for message in Message.objects.filter(chat=chat).order_by("position", "pk")
    ]
    return {
        "id": chat.key,
        **{name: getattr(chat, name) for name in ("assistant", "title", "created_at", "updated_at")},
        "messages": messages,
        "runs": runs,
        "approvals": list(_rows(ApprovalRequest.objects.filter(message__chat=chat), APPROVAL)),
    }


def _as_text(chat: Json) -> Iterator[str]:
    yield f"{chat['title']}\n{chat['assistant']}, {chat['id']}"
    for message in chat["messages"]:
        heading = [
            f"#{message['number']}",
            _("You") if message["role"] == "user" else _("Assistant"),
            f"{message['created_at']:%Y-%m-%d %H:%M %Z}".strip(),
        ]
        if not message["active"]:
            heading.append(_("another version"))
            heading += [_("follows #%d") % message["parent"]] if message["parent"] else []
        if message["feedback"]:
            heading.append(_("rated good") if message["feedback"] > 0 else _("rated bad"))
        yield f"--- {' · '.join(heading)} ---"
        yield from filter(None, map(_part_as_text, message["parts"]))


def _part_as_text(part: Json) -> str:
    if part["type"] == "text":
        return str(part["text"])
    if is_tool(part):
        label, facts = tool_name(part), _as_json(pick(part, "input", "output", "errorText"))
    else:
        values = pick(part, "text", "title", "filename", "url", "data").values()
        label = capfirst(part["type"])
        facts = " ".join(each if isinstance(each, str) else _as_json(each) for each in values)
    return facts and f"[{label}] {facts}"


def _as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False, indent=indent)
