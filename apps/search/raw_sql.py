"""SQL for large sets of ids, where the ORM is too slow."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import BooleanField, F, Func, QuerySet, Value
from numpy.typing import NDArray

Ids = NDArray[np.int64]


def sql_of(rows: QuerySet[Any, Any]) -> tuple[str, Any]:
    """By default Django raises an error for a query that can match nothing, such as one for an empty list of ids."""
    return rows.query.get_compiler(connection=connection, elide_empty=False).as_sql()


def among(column: str, ids: Iterable[int]) -> Func:
    """Like `column__in`, but faster to build and to plan for thousands of ids."""
    listed = Value("{" + ",".join(map(str, ids)) + "}")
    return Func(
        F(column), listed, template="%(expressions)s::bigint[])", arg_joiner=" = ANY(", output_field=BooleanField()
    )


def as_arrays(rows: QuerySet[Any, Any], columns: int) -> list[Ids]:
    """Integer columns, fetched as bytes because 100,000 rows would take longer to receive than to find."""
    sql, values = sql_of(rows)
    names = [f"c{number}" for number in range(columns)]
    packed = ", ".join(f"string_agg(int8send({name}), '')" for name in names)
    with connection.cursor() as cursor:
        # Without OFFSET 0, PostgreSQL looks up each row's facts in turn, where it could hash them once.
        cursor.execute(f"SELECT {packed} FROM ({sql} OFFSET 0) found ({', '.join(names)})", values)
        return [np.frombuffer(column or b"", ">i8").astype(np.int64) for column in cursor.fetchone()]
