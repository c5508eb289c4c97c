"""Taking in the files of a message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import overload

from chat_stream.assistants import Assistant
from chat_stream.models import Attachment
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.store import files, intake
from chat_stream.store.files import NewFile
from chat_stream.store.owners import Owner

RawFile = tuple[str, bytes]
"""A file's name and content."""


@overload
def examine(offered: Sequence[RawFile], assistant: Assistant) -> Sequence[NewFile]: ...
@overload
def examine(
    offered: Sequence[RawFile | Attachment], assistant: Assistant
) -> Sequence[NewFile | Attachment]: ...
def examine(offered: Sequence[RawFile | Attachment], assistant: Assistant) -> Sequence[NewFile | Attachment]:
    """Check a message's files, alone and together. Nothing is stored."""
    if not offered:
        return []
    intake.rules_of(assistant, len(offered))
    info = get_runtime().load_model(assistant).info(assistant.options.get("base_model", assistant.model))
    checked = [
        each if isinstance(each, Attachment) else intake.examine(each[1], each[0], assistant, info)
        for each in offered
    ]
    intake.check_total([(each.media_type, each.size) for each in checked], assistant, info)
    return checked


@contextmanager
def staged(checked: Sequence[NewFile | Attachment], owner: Owner) -> Iterator[list[Attachment]]:
    """Store new files for a turn, and remove those that the turn does not take up."""
    new: list[Attachment] = []

    def stored(file: NewFile | Attachment) -> Attachment:
        if isinstance(file, NewFile):
            new.append(file := files.save(file, owner))
        return file

    try:
        yield [stored(file) for file in checked]
    finally:
        if new:
            files.discard(files.unsent().filter(pk__in=[file.pk for file in new]))
