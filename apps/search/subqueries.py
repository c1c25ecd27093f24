"""A queryset as SQL, for a statement to be written around it."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet


def sql_of(rows: QuerySet[Any, Any]) -> tuple[str, Any]:
    """By default Django raises an error for a query that can match nothing, such as one for an empty list of ids."""
    return rows.query.get_compiler(connection=connection, elide_empty=False).as_sql()
