"""Naming a user on the command line."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.core.management import CommandError


def find_user(username: str) -> Any:
    model = get_user_model()
    try:
        # A site's default manager may hide the closed accounts that most need erasing.
        return model._base_manager.get(**{model.USERNAME_FIELD: username})
    except (ObjectDoesNotExist, ValidationError, ValueError):
        raise CommandError(f"No user has the {model.USERNAME_FIELD} {username!r}.") from None
