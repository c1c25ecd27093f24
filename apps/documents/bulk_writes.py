"""Writes thousands of rows in one statement, several times faster than the ORM."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, cast

from django.db import connection
from django.db.models import Field, Model
from django.db.models.expressions import RawSQL

from chartsift.compiled_queries import run_prepared
from chartsift.sql import execute


def text_list(values: Iterable[str]) -> RawSQL:
    """For an `__in` lookup: one parameter in place of thousands."""
    return RawSQL("SELECT json_array_elements_text(%s::json)", [json.dumps([*values])])


def new_ids(model: type[Model], count: int) -> list[int]:
    """Reserve ids, so that rows can refer to each other before they are written."""
    if not count:
        return []
    rows = run_prepared(
        "SELECT nextval(name) FROM (SELECT pg_get_serial_sequence($1, 'id')::regclass AS name OFFSET 0) sequence,"
        " generate_series(1, $2::int)",
        model._meta.db_table,
        count,
    )
    return [pk for (pk,) in rows]


def copy_rows(model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    if not rows:
        return
    statement = f"COPY {model._meta.db_table} ({', '.join(columns)}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types([_column_type(model, name) for name in columns])
        for row in rows:
            copy.write_row(row)


@cache
def _column_type(model: type[Model], name: str) -> str:
    return str(cast(Field, model._meta.get_field(name)).db_type(connection)).partition("(")[0]


def update_rows(model: type[Model], columns: Sequence[str], changed: Collection[Any]) -> None:
    """Each of `changed` has an `id`, and an attribute for each column."""
    if not changed:
        return
    table = model._meta.db_table
    rows = [{name: getattr(one, name) for name in ("id", *columns)} for one in changed]
    execute(
        f"UPDATE {table} SET {', '.join(f'{name} = new.{name}' for name in columns)}"
        f" FROM jsonb_populate_recordset(NULL::{table}, %s) new WHERE {table}.id = new.id",
        [json.dumps(rows, default=str)],
    )
