"""Mounting an assistant in a site's URLs."""

import re

from django.urls import URLPattern, URLResolver, include, path, re_path

from chat_stream.assistants import Assistant, get_assistant
from chat_stream.runtime.frames import namespace
from chat_stream.store.turns import KEY
from chat_stream.views import api, files, probe
from chat_stream.views.access import AssistantView
from chat_stream.views.bodies import FILE_ID
from chat_stream.views.page import ChatList, HtmlStream, Page, Thread

CHAT = f"(?P<key>{KEY})"

ROUTES: list[tuple[str, str, type[AssistantView]]] = [
    ("api", "", api.Chats),
    ("upload", "-/files", files.Upload),
    ("file", f"-/files/(?P<file_id>{FILE_ID})", files.Download),
    ("probe", "-/probe", probe.Probe),
    ("html-chats", "-/chats", ChatList),
    ("html-thread", "-/thread", Thread),
    ("html-stream", "-/html", HtmlStream),
    ("chat", CHAT, api.OneChat),
    ("stream", f"{CHAT}/stream", api.Stream),
    ("messages", f"{CHAT}/messages", api.Messages),
    ("stop", f"{CHAT}/stop", api.Stop),
    ("versions", f"{CHAT}/versions", api.Versions),
    ("feedback", f"{CHAT}/feedback", api.Feedback),
]


def mount(route: str, assistant: str | type[Assistant], *, page: str | None = None) -> URLResolver:
    """Serve an assistant's API at `route` and, if `page` is given, its full chat page there."""
    assistant = get_assistant(assistant)
    root = re.escape(route.strip("/"))
    patterns: list[URLPattern] = []
    if page is not None:
        patterns.append(path(page, Page.as_view(assistant_class=assistant), name="page"))
    for name, tail, view in ROUTES:
        # Clients whose `api` ends in a slash double it. A redirect would turn their POST into a GET.
        between = "//?" if root and tail else ""
        patterns.append(
            re_path(f"^{root}{between}{tail}/?\\Z", view.as_view(assistant_class=assistant), name=name)
        )
    return path("", include((patterns, namespace(assistant.name))))
