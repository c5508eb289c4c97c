"""The class that a site subclasses, and the registry that finds it again by name."""

from collections.abc import Sequence
from typing import Any, ClassVar

from asgiref.sync import iscoroutinefunction
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest
from django.utils.functional import Promise
from django.utils.text import camel_case_to_spaces, slugify
from pydantic import BaseModel

from chat_stream.conf import Attachments, Quota
from chat_stream.engine.agent import Agent

registry: dict[str, type["Assistant"]] = {}


class Assistant(Agent):
    """Subclass this in an app's `assistants.py`. An instance serves one request or run."""

    name: ClassVar[str]
    """Stored with each chat. By default the class's name as a slug."""

    title: str | Promise = ""
    greeting: str | Promise = ""
    suggestions: Sequence[str | Promise] = ()
    title_model: str = ""
    """A model that names new chats. Without one, a chat is named by its first message."""

    allow_guests: bool = False
    quotas: Sequence[Quota] = ()
    attachments: Attachments | None = Attachments()
    extra: type[BaseModel] | None = None
    unwatched_timeout: float | None = 30
    """Seconds without a reader before a run that a browser started is stopped. None lets it finish."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = vars(cls).get("name") or slugify(camel_case_to_spaces(cls.__name__))
        other = registry.get(cls.name, cls)
        if (other.__module__, other.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ImproperlyConfigured(
                f"{other!r} and {cls!r} are both named {cls.name!r}. Set `name` on one."
            )
        for hook in ("authenticate", "has_permission", "get_quotas"):
            # A coroutine that nobody awaits is true, which would let everyone in.
            if iscoroutinefunction(getattr(cls, hook)):
                raise ImproperlyConfigured(
                    f"{cls.__name__}.{hook}() runs in the view, so it cannot be async."
                )
        registry[cls.name] = cls

    def authenticate(self, request: HttpRequest) -> Any:
        """Return the user that a request's token names, or None to go by the session."""
        return None

    def has_permission(self, request: HttpRequest, user: Any) -> bool:
        """Whether this user, who is anonymous only if guests are allowed, may use the assistant."""
        return True

    def get_quotas(self, user: Any) -> Sequence[Quota]:
        return self.quotas


def get_assistant(name: str | type[Assistant]) -> type[Assistant]:
    if not isinstance(name, str):
        return name
    try:
        return registry[name]
    except KeyError:
        known = ", ".join(sorted(registry)) or "none"
        raise LookupError(f"No assistant is named {name!r}. Known assistants: {known}.") from None
