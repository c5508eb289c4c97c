"""Transactions that behave alike on every backend."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import connections, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model, QuerySet

from chat_stream.models import Run

M = TypeVar("M", bound=Model)

_one_writer = threading.RLock()


def database() -> BaseDatabaseWrapper:
    return connections[router.db_for_write(Run)]


@contextmanager
def atomic() -> Iterator[None]:
    connection: Any = database()
    if connection.vendor != "sqlite" and not connection.allow_thread_sharing:
        with transaction.atomic(connection.alias):
            yield
        return
    # SQLite takes one writer, and makes the others sleep and try again. A lock hands over at once.
    # A connection that threads share, as they do in a `TestCase`, needs the same.
    with _one_writer:
        connection.ensure_connection()
        mode = getattr(connection, "transaction_mode", None)
        # Otherwise SQLite fails a transaction that reads and then writes, instead of making it wait.
        connection.transaction_mode = "IMMEDIATE"
        try:
            with transaction.atomic(connection.alias):
                yield
        finally:
            connection.transaction_mode = mode


def locked(rows: QuerySet[M]) -> QuerySet[M]:
    """Lock rows until the commit, while other transactions may still refer to them."""
    return rows.select_for_update(no_key=database().features.has_select_for_no_key_update)


def release_connections() -> None:
    """Close this thread's connections, or give them back to their pool."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()
