"""Whose chats these are."""

from dataclasses import dataclass
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.contrib.auth.models import AnonymousUser

from chat_stream.models import Chat


@dataclass(frozen=True, slots=True)
class Owner:
    key: str
    user: Any
    """An `AnonymousUser` for a guest."""

    @classmethod
    def for_user(cls, user: Any) -> Self:
        return cls(f"user:{user.pk}", user)

    @classmethod
    def for_guest(cls, token: str) -> Self:
        return cls(f"guest:{token}", AnonymousUser())

    @classmethod
    def of(cls, chat: Chat) -> Self:
        return cls(chat.owner, chat.user or AnonymousUser())

    @property
    def user_id(self) -> Any:
        return self.user.pk

    def was_deleted(self) -> bool:
        return self.user_id is not None and not user_exists(self.user_id)


def user_exists(user_id: Any) -> bool:
    return get_user_model()._base_manager.filter(pk=user_id).exists()


NOBODY = Owner("", AnonymousUser())
"""The owner of work that the site does for itself."""
