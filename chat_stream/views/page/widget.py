"""The chat element, alone on a page or set into one of the site's."""

from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.request import HttpHeaders
from django.http.response import HttpResponseBase
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from chat_stream.assistants import Assistant
from chat_stream.conf import MEGABYTE, conf
from chat_stream.errors import ChatError
from chat_stream.runtime import setting
from chat_stream.store import chats
from chat_stream.store.owners import Owner
from chat_stream.views import bodies
from chat_stream.views.access import FORMER_GUEST_KEY
from chat_stream.views.page.base import FragmentView
from chat_stream.views.page.drawing import api_url
from chat_stream.views.page.thread import thread_context


def login_url(request: HttpRequest) -> str:
    return redirect_to_login(request.get_full_path()).url


def widget_context(
    request: HttpRequest, assistant: Assistant, owner: Owner, about: Any = None, name: str = ""
) -> dict[str, Any]:
    """The context of `chat_stream/chat.html`, showing a new chat. It makes no queries."""

    def scope(owner_key: str) -> str:
        """Names a visitor's drafts in the browser's storage, without saying who they are."""
        facts = repr((assistant.name, owner_key, name, setting.refer_to(about)))
        return "chat-stream:" + salted_hmac("chat_stream.scope", facts, algorithm="sha256").hexdigest()[:16]

    rules = assistant.attachments
    return {
        "assistant": assistant,
        "api": api_url(assistant),
        "chat": "",
        "about": "" if about is None else bodies.sign_about(about, assistant.name, owner),
        "scope": scope(owner.key),
        "guest_scope": scope(getattr(request, "session", {}).get(FORMER_GUEST_KEY, owner.key)),
        "csrf": {
            "header": HttpHeaders.parse_header_name(settings.CSRF_HEADER_NAME),
            "cookie": "" if settings.CSRF_USE_SESSIONS else settings.CSRF_COOKIE_NAME,
            "token": get_token(request),
        },
        "login_url": login_url(request),
        "silence_ms": round(conf().HEARTBEAT_SECONDS * 2000) + 2000,
        "max_bytes": rules and round(rules.max_mb * MEGABYTE),
    }


class Page(FragmentView):
    def get(self, request: HttpRequest) -> HttpResponse:
        key = self.query.chat
        chat = self.find_chat(key) if key else None
        missing = bool(key and not chat)
        found, cursor = chats.page(self.assistant.name, self.owner)
        context = {
            **widget_context(request, self.assistant, self.owner),
            **thread_context(self.assistant, chat),
            "page": request.path,
            "missing": missing,
            "chats": found,
            "cursor": cursor,
        }
        return render(request, "chat_stream/page.html", context, status=404 if missing else 200)

    def refuse(self, error: ChatError) -> HttpResponseBase:
        if error.status == 401:
            return redirect_to_login(self.request.get_full_path())
        if error.status == 403:
            raise PermissionDenied(error.message)
        return super().refuse(error)
