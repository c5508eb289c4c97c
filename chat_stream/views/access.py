"""Who is asking, and whether they may. Every route goes through here."""

import logging
from collections.abc import Callable
from secrets import token_hex
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.db import IntegrityError, InterfaceError, OperationalError, connections, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.http.response import HttpResponseBase
from django.middleware.csrf import CsrfViewMiddleware
from django.utils.translation import gettext as _
from django.views import View
from django.views.decorators.csrf import csrf_exempt

from chat_stream import signals
from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.errors import ChatError
from chat_stream.models import Chat
from chat_stream.store import chats
from chat_stream.store.owners import Owner

logger = logging.getLogger("chat_stream")

GUEST_KEY = "chat_stream_guest"
FORMER_GUEST_KEY = "chat_stream_former_guest"

_csrf = CsrfViewMiddleware(lambda request: HttpResponse())


def identify(request: HttpRequest, assistant: Assistant, *, check_csrf: bool = True) -> Owner:
    """The owner of this request's chats. A guest is given a session."""
    token_user = assistant.authenticate(request)
    user = token_user or request.user
    if not (user.is_authenticated or assistant.allow_guests):
        raise _login_required()
    # Another site can make a browser send its cookies, but not a token.
    by_cookie = settings.SESSION_COOKIE_NAME in request.COOKIES and "Authorization" not in request.headers
    needs_csrf = check_csrf and (by_cookie or not token_user)
    if needs_csrf and _csrf.process_view(request, identify, (), {}):  # type: ignore[arg-type]
        raise ChatError("csrf_failed", _("The CSRF token is missing or wrong. Reload the page."), status=403)
    if not assistant.has_permission(request, user):
        raise ChatError("forbidden", _("You may not use this assistant."), status=403)
    if user.is_authenticated:
        return Owner.for_user(user)
    return Owner.for_guest(request.session.setdefault(GUEST_KEY, token_hex(16)))


def _login_required() -> ChatError:
    return ChatError("login_required", _("Please sign in."), status=401)


def adopt_guest_chats(request: HttpRequest | None, user: Any, **kwargs: Any) -> None:
    """Receives `user_logged_in`."""
    if request and hasattr(request, "session") and (token := request.session.pop(GUEST_KEY, None)):
        guest = Owner.for_guest(token)
        chats.adopt(guest, Owner.for_user(user))
        # Their drafts are in the browser, where only the page can take them over.
        request.session[FORMER_GUEST_KEY] = guest.key
        signals.guest_logged_in.send(Chat, guest=guest.key, user=user)


def error_response(error: ChatError) -> JsonResponse:
    body: dict[str, Any] = {"code": error.code, "message": error.message}
    headers = {}
    if error.retry_after:
        body["retryAfter"] = headers["Retry-After"] = error.retry_after
    return JsonResponse({"error": body}, status=error.status, headers=headers)


def body_too_large() -> ChatError:
    message = _("The request is larger than %(limit)d bytes.") % {"limit": conf().MAX_BODY_BYTES}
    return ChatError("too_large", message, status=413)


def never_atomic(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Exempt a view from `ATOMIC_REQUESTS`, under which a run would start before its rows were committed."""
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return view


class AssistantView(View):
    """These views are synchronous so that a client who leaves cannot cancel one halfway through a turn."""

    assistant_class: type[Assistant] = Assistant
    assistant: Assistant
    owner: Owner

    @classmethod
    def as_view(cls, **initkwargs: Any) -> Callable[..., HttpResponseBase]:
        # `identify` checks the login and CSRF itself, to answer with JSON and never with a redirect.
        return never_atomic(csrf_exempt(login_not_required(super().as_view(**initkwargs))))

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            length = request.headers.get("Content-Length", "")
            if length.isdecimal() and int(length[:20]) > conf().MAX_BODY_BYTES:
                raise body_too_large()
            self.assistant = self.assistant_class()
            self.owner = identify(request, self.assistant)
            response = super().dispatch(request, *args, **kwargs)
        except ChatError as error:
            response = self.refuse(error)
        except (MultiPartParserError, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent) as error:
            response = self.refuse(ChatError("invalid_request", str(error)))
        except IntegrityError:
            if not (hasattr(self, "owner") and self.owner.was_deleted()):
                raise
            response = self.refuse(_login_required())
        except (OperationalError, InterfaceError):
            logger.exception("The database is unavailable", extra={"event": "database_unavailable"})
            message = _("The assistant is unavailable. Try again shortly.")
            response = self.refuse(ChatError("unavailable", message, status=503, retry_after=2))
        response.headers.setdefault("Cache-Control", "private, no-store")
        return response

    def refuse(self, error: ChatError) -> HttpResponseBase:
        return error_response(error)

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        response = self.refuse(
            ChatError("method_not_allowed", _("That method is not allowed here."), status=405)
        )
        response["Allow"] = super().http_method_not_allowed(request)["Allow"]
        return response

    def find_chat(self, key: str) -> Chat | None:
        return chats.find(self.assistant.name, self.owner, key)

    def get_chat(self, key: str) -> Chat:
        if chat := self.find_chat(key):
            return chat
        raise chats.not_found()
