"""A chat's messages, a page at a time."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from chat_stream.assistants import Assistant
from chat_stream.models import Chat
from chat_stream.store import chats, tree
from chat_stream.views.page.base import FragmentView
from chat_stream.views.page.drawing import Drawing, newest


def thread_context(assistant: Assistant, chat: Chat | None, before: int | None = None) -> dict[str, Any]:
    """The newest messages, or those before a position. Without a chat, the start of a new one."""
    if chat is None:
        return {"chat": ""}
    path = tree.active_path(chat)
    rows = newest(path if before is None else path.filter(position__lt=before))
    older = str(rows[0].position) if rows and rows[0].position else ""
    return {"chat": chat.key, "html": Drawing(assistant, chat, rows).html(), "older": older}


class Thread(FragmentView):
    def get(self, request: HttpRequest) -> HttpResponse:
        chat, before = self.chat() if self.query.chat else None, self.query.before
        context = thread_context(self.assistant, chat, before)
        return self.fragment("thread" if before is None else "messages", **context)

    def post(self, request: HttpRequest) -> HttpResponse:
        """Switch to another version of a message."""
        chat = self.chat()
        chats.switch_version(chat, self.query.message, self.query.version)
        return self.fragment("thread", **thread_context(self.assistant, chat))
