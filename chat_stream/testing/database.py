"""Letting a run's threads work inside the test's transaction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from itertools import islice
from typing import Any, Self
from unittest.mock import patch

from django.db import connections, transaction
from django.db.backends.utils import CursorWrapper

from chat_stream.db import one_writer as one_writer


class SharedConnections(ExitStack):
    """Lends the test's connections to other threads, which take turns with them.

    Savepoints form one stack per connection. So a thread has the connection to itself for the whole of an
    atomic block, or its rollback would undo what other threads had written meanwhile.
    """

    def __init__(self) -> None:
        super().__init__()
        self._shared = [each for each in connections.all() if _is_private(each)]
        self._test_thread = threading.current_thread()
        self._depth = 0

    def __enter__(self) -> Self:
        for connection in self._shared:
            connection.inc_thread_sharing()
            self.callback(connection.dec_thread_sharing)
            self.enter_context(connection.execute_wrapper(_execute))
            # To record a query for `assertNumQueries`, SQLite runs another.
            record = partial(_in_turn, connection.ops.last_executed_query)
            self.enter_context(patch.object(connection.ops, "last_executed_query", record))
        if self._shared:
            self._patch_transactions()
            # MySQL's driver also uses the connection to close a cursor.
            self.enter_context(patch.multiple(CursorWrapper, create=True, close=_close, __exit__=_close))
        return self

    def borrow(self) -> None:
        """Make the test's connections this thread's."""
        for connection in self._shared:
            connections[connection.alias] = connection

    def _is_borrower(self) -> bool:
        return threading.current_thread() is not self._test_thread

    def _patch_transactions(self) -> None:
        begin, end = transaction.Atomic.__enter__, transaction.Atomic.__exit__
        mark_for_rollback = transaction.mark_for_rollback_on_error

        def enter(block: transaction.Atomic) -> None:
            with one_writer:
                if not self._is_borrower():
                    # The test may wait for a run inside its block, so it cannot keep the turn.
                    return begin(block)
                block.savepoint = block.savepoint or not self._depth
                begin(block)
                self._depth += 1
                one_writer.acquire()
                return None

        def leave(block: transaction.Atomic, *error: Any) -> None:
            with one_writer:
                if self._is_borrower():
                    self._depth -= 1
                    one_writer.release()
                end(block, *error)

        def guard(using: str | None = None) -> AbstractContextManager[None]:
            # On a server, a tool's failed write would spoil no transaction but its own.
            return transaction.atomic(using, False) if self._is_borrower() else mark_for_rollback(using)

        self.enter_context(patch.multiple(transaction.Atomic, __enter__=enter, __exit__=leave))
        self.enter_context(patch.object(transaction, "mark_for_rollback_on_error", guard))


def _is_private(connection: Any) -> bool:
    """Whether a second connection would not see what this one holds."""
    return bool(
        connection.in_atomic_block or (connection.vendor == "sqlite" and connection.is_in_memory_db())
    )


def _close(wrapper: CursorWrapper, *error: Any) -> None:
    with one_writer, suppress(wrapper.db.Database.Error):
        wrapper.cursor.close()


def _in_turn(function: Callable[..., Any], *args: Any) -> Any:
    with one_writer:
        return function(*args)


def _execute(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    wrapper = context["cursor"]
    with one_writer:
        result = execute(sql, params, many, context)
        if wrapper.db.vendor != "sqlite":
            return result
        with wrapper.db.wrap_database_errors:
            wrapper.cursor = _Fetched(getattr(wrapper.cursor, "source", wrapper.cursor))
        return wrapper.cursor


class _Fetched:
    """An SQLite cursor, read to its end. Until then its statement is still running, outside anyone's turn."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._rows: Iterator[Any] = iter(source.fetchall())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Any]:
        return list(self._rows)
