"""Plain statements for the path that every turn takes, where building a queryset costs more than its query.

Values still go through their model's fields, and rows are matched only by equality.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model
from django.db.models.functions import Now
from django.db.models.sql import Query

from chat_stream.db import database

M = TypeVar("M", bound=Model)

NOW: Any = object()
"""As a value: the time by the database's clock."""


def find(model: type[M], *, lock: bool = False, **equal: Any) -> M | None:
    """The row with these values, if there is one. `lock` is as `db.locked`."""
    connection = database()
    fields = model._meta.concrete_fields
    matches, values = _equalities(connection, model, equal)
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    sql = f"SELECT {columns} FROM {model._meta.db_table} WHERE {' AND '.join(matches)}"
    if lock and connection.features.has_select_for_update:
        sql += " " + connection.ops.for_update_sql(no_key=connection.features.has_select_for_no_key_update)
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        row = cursor.fetchone()
    if row is None:
        return None
    converted = [_from_database(connection, field, value) for field, value in zip(fields, row, strict=True)]
    return model.from_db(connection.alias, [field.attname for field in fields], converted)


def insert(instance: M) -> M:
    """Add a row with an automatic key."""
    connection, meta = database(), instance._meta
    fields = [field for field in meta.concrete_fields if field is not meta.pk]
    marks, values = _marks(connection, fields, [getattr(instance, field.attname) for field in fields])
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    returning = connection.features.can_return_columns_from_insert
    with connection.cursor() as cursor:
        sql = f"INSERT INTO {meta.db_table} ({columns}) VALUES ({', '.join(marks)})"
        cursor.execute(sql + " RETURNING id" * returning, values)
        instance.pk = cursor.fetchone()[0] if returning else cursor.lastrowid
    instance._state.adding, instance._state.db = False, connection.alias
    return instance


def update(model: type[Model], pk: int, **changes: Any) -> None:
    connection = database()
    assignments, values = _equalities(connection, model, changes)
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {model._meta.db_table} SET {', '.join(assignments)} WHERE id = %s", [*values, pk]
        )


def _equalities(
    connection: BaseDatabaseWrapper, model: type[Model], values: dict[str, Any]
) -> tuple[list[str], list[Any]]:
    fields: list[Any] = [model._meta.get_field(name) for name in values]
    marks, prepared = _marks(connection, fields, list(values.values()))
    quote = connection.ops.quote_name
    return [f"{quote(field.column)} = {mark}" for field, mark in zip(fields, marks, strict=True)], prepared


def _marks(
    connection: BaseDatabaseWrapper, fields: Sequence["Field[Any, Any]"], values: list[Any]
) -> tuple[list[str], list[Any]]:
    marks = [_now(connection.alias) if value is NOW else "%s" for value in values]
    pairs = zip(fields, values, strict=True)
    return marks, [field.get_db_prep_save(value, connection) for field, value in pairs if value is not NOW]


@cache
def _now(alias: str) -> str:
    return str(Query(None).get_compiler(alias).compile(Now())[0])


def _from_database(connection: BaseDatabaseWrapper, field: "Field[Any, Any]", value: Any) -> Any:
    column = field.cached_col
    for convert in (*connection.ops.get_db_converters(column), *column.get_db_converters(connection)):
        value = convert(value, column, connection)
    return value
