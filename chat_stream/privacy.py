"""Exporting a user's data, erasing it, and applying retention."""

from datetime import timedelta
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

from django.db import transaction
from django.utils import timezone

from chat_stream.conf import conf
from chat_stream.db import begin_writing, database
from chat_stream.models import ApprovalRequest, Chat, Run
from chat_stream.runtime import turns
from chat_stream.store import archive, erasure, files, log, quotas

__all__ = ["apply_retention", "erase_user", "export_user"]


def export_user(user: Any) -> IO[bytes]:
    """A ZIP archive of all that is kept about a user, in a temporary file that goes when it is closed."""
    file = TemporaryFile()  # noqa: SIM115
    archive.write(_saved(user), file)
    file.seek(0)
    return file


def erase_user(user: Any) -> int:
    """Erase all that is kept about a user, but not their account. Returns the number of chats deleted."""
    count = turns.delete_chats(Chat.objects.filter(user=_saved(user).pk))
    for approval in erasure.reasons_given(user):
        if live := erasure.retract_reason(approval):
            transaction.on_commit(partial(_stop_and_retract, live, approval), database().alias)
    erasure.forget(user)
    return count


def apply_retention(older_than: timedelta | None = None) -> int:
    """Delete what has expired. Returns how many chats had been idle for `older_than` or `CHAT_RETENTION`."""
    age = conf().CHAT_RETENTION if older_than is None else older_than
    count = 0 if age is None else _delete_idle_chats(age)
    while log.prune():
        pass
    files.prune_unsent()
    quotas.prune()
    return count


def erase_deleted_user(instance: Any, **kwargs: Any) -> None:
    """Receives `pre_delete`, so that a user's data goes however their account does."""
    begin_writing()
    # Most chats go before the lock: a turn that waits for it may hold a quota that their runs need.
    turns.delete_chats(Chat.objects.filter(user=instance.pk))
    erasure.bar_new_data(instance)
    erase_user(instance)


def _saved(user: Any) -> Any:
    # A null key would select every guest's rows.
    if user.pk is None:
        raise ValueError("The user must be a saved one: not anonymous, and not already deleted.")
    return user


def _stop_and_retract(run: Run, approval: ApprovalRequest) -> None:
    """A live run has the reason in its memory, and would write it again."""
    turns.stop(run)
    erasure.retract_reason(approval)


def _delete_idle_chats(age: timedelta) -> int:
    if age <= timedelta():
        raise ValueError(f"The retention period must be positive, not {age}.")
    idle = Chat.objects.filter(updated_at__lt=timezone.now() - age, live_run=None)
    return turns.delete_chats(idle)
