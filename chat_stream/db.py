"""Transactions that behave alike on every backend."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.apps import apps
from django.db import IntegrityError, OperationalError, connections, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model, QuerySet

from chat_stream.conf import conf

M = TypeVar("M", bound=Model)
T = TypeVar("T")

RETRIES = 3
ROWS_PER_STATEMENT = 250

one_writer = threading.RLock()


def database() -> BaseDatabaseWrapper:
    return connections[router.db_for_write(apps.get_model("chat_stream", "Run"))]


@contextmanager
def atomic() -> Iterator[None]:
    connection: Any = database()
    # Inside the site's own transaction, it may already hold what the holder of our lock is waiting for.
    if not connection.allow_thread_sharing and (connection.vendor != "sqlite" or connection.in_atomic_block):
        is_ours = not connection.in_atomic_block
        with transaction.atomic(connection.alias):
            if is_ours and connection.vendor == "postgresql":
                _bound_pauses(connection)
            yield
        return
    # SQLite takes one writer, and makes the others sleep and try again. A lock hands over at once.
    # A connection that threads share, as they do in a `TestCase`, needs the same.
    with one_writer:
        connection.ensure_connection()
        mode = getattr(connection, "transaction_mode", None)
        # Otherwise SQLite fails a transaction that reads and then writes, instead of making it wait.
        connection.transaction_mode = "IMMEDIATE"
        try:
            with transaction.atomic(connection.alias):
                yield
        finally:
            connection.transaction_mode = mode


def begin_writing() -> None:
    """Call first in the site's transaction. SQLite waits for its turn only if nothing was read yet."""
    if (connection := database()).vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("DELETE FROM chat_stream_run WHERE 0")


def retrying(work: Callable[[], T]) -> T:
    """Do work in a transaction, and again if a parallel one inserted the same row or deadlocked with it."""
    for _attempt in range(RETRIES):
        try:
            with atomic():
                return work()
        except (IntegrityError, OperationalError):
            # The database is away and not merely contended, or has undone the site's transaction too.
            if database().connection is None or database().needs_rollback:
                raise
    with atomic():
        return work()


def _bound_pauses(connection: BaseDatabaseWrapper) -> None:
    """A worker that freezes or is cut off in a transaction would otherwise keep its locks for good."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {conf().LEASE_SECONDS * 1000:.0f}")


def locked(rows: QuerySet[M], *, wait: bool = True) -> QuerySet[M]:
    """Lock rows until the commit. Others may still refer to them. Without `wait`, busy rows are left out."""
    features = database().features
    return rows.select_for_update(
        no_key=features.has_select_for_no_key_update,
        skip_locked=not wait and features.has_select_for_update_skip_locked,
    )


def hold(rows: QuerySet[M], *, wait: bool = True) -> list[Any]:
    """Lock rows and return their keys. Always going by key rules out a deadlock within one table."""
    return list(locked(rows.order_by("pk"), wait=wait).values_list("pk", flat=True))


def in_groups(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, ROWS_PER_STATEMENT)), [])


def leave_pool() -> None:
    """Give this thread a connection of its own, which it need not queue for behind requests and tools."""
    connection = database()
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}


def release_connections() -> None:
    """Close this thread's connections, or give them back to their pool."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()
