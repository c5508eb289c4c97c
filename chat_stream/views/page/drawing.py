"""A chat's rows as HTML for its owner."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.safestring import SafeString, mark_safe

from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.models import Chat, Message, Status
from chat_stream.rendering import LiveMessage, Viewer, draw_message
from chat_stream.runtime.frames import url_for
from chat_stream.store import tree

PAGE_SIZE = 20


def api_url(assistant: Assistant) -> str:
    return url_for(assistant.name, "api").rstrip("/")


def newest(rows: QuerySet[Message], count: int = PAGE_SIZE) -> list[Message]:
    """The last messages of some stretch of the active path, in order."""
    return list(rows.defer("text").reverse()[:count])[::-1]


class Drawing:
    """Some consecutive messages of the active path."""

    def __init__(self, assistant: Assistant, chat: Chat, rows: list[Message]) -> None:
        self._rows = rows
        self._versions = tree.versions(rows)
        self._context = {"api": api_url(assistant), "chat": chat.key}
        self._viewer = Viewer(
            lambda uuid: url_for(assistant.name, "file", UUID(uuid)), image_prefixes=conf().IMAGE_PREFIXES
        )

    def html(self) -> SafeString:
        return self._draw(self._rows)

    def live(self) -> LiveMessage:
        """For when the last message is still being written."""
        *before, last = self._rows
        return LiveMessage(self._viewer, before=self._draw(before), **self._context_of(last))

    def _draw(self, rows: list[Message]) -> SafeString:
        html = []
        for row in rows:
            message = row.ui_message
            if row.status == Status.STREAMING:
                message["parts"] = []  # Its stream brings them all at once.
            html.append(draw_message(message, self._viewer, status=row.status, **self._context_of(row)))
        return mark_safe("".join(html))

    def _context_of(self, row: Message) -> dict[str, Any]:
        version, versions = self._versions.get(row.pk, (1, 1))
        # As strings, which a site's number format leaves alone.
        place = {"row": str(row.pk), "parent": str(row.parent_id or "")}
        return {**self._context, **place, "feedback": row.feedback, "version": version, "versions": versions}
