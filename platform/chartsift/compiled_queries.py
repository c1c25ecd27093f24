"""Querysets that are turned into SQL once, and prepared once on each connection.

The ORM takes several times as long to build a small query as PostgreSQL takes to run it. Use this for the queries of
frequent requests, where one plan suits all values:

    @compiled
    def _flags(subject_ids: Iterable[int], user_id: int) -> QuerySet[Flag]:
        return Flag.objects.filter(among("subject", subject_ids), user=user_id)

    _flags([7, 8], 3)  # a list of flags

The function is called with placeholders, so it must do nothing but build the queryset, and take all that varies as an
argument, the time too. True, False and None are passed as they are, and each combination of them is compiled apart.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import BooleanField, Expression, F, Func, QuerySet, Value
from django.db.models.base import ModelState
from django.db.models.query import FlatValuesListIterable, get_related_populators
from django.db.transaction import TransactionManagementError

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")
MAX_PREPARED_IDS = 100  # More are planned anew, since a plan from when a table was small could be very slow for them.


class _Placeholder(Expression):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return f"${self.number}", []


def among(column: str, ids: Iterable[int]) -> Func:
    """Like `column__in`, but it takes a placeholder, and is faster to build and to plan for thousands of ids."""
    listed = ids if isinstance(ids, _Placeholder) else Value(_array(ids))
    return Func(
        F(column), listed, template="%(expressions)s::bigint[])", arg_joiner=" = ANY(", output_field=BooleanField()
    )


def compiled(build: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, list[Row]]:
    """For a queryset of models or a `values_list`. Its arguments are positional, and any collection holds ids."""

    @cache
    def statement(*shape: Any) -> _Statement:
        numbers = iter(range(1, len(shape) + 1))
        return _Statement(build(*(_Placeholder(next(numbers)) if one is ... else one for one in shape)))  # type: ignore[call-arg,arg-type]

    @wraps(build)
    def run(*arguments: Any) -> list[Row]:
        shape = [one if one is None or isinstance(one, bool) else ... for one in arguments]
        values = [one for one, kind in zip(arguments, shape, strict=True) if kind is ...]
        return statement(*shape).run(values)

    return run  # type: ignore[return-value]


def run_prepared(sql: str, *values: Any) -> list[Any]:
    """Run a statement whose values are $1, $2 and so on, and return any rows. A collection becomes an array of ids."""
    sent, is_small = list(values), True
    for position, value in enumerate(values):
        if isinstance(value, Iterable) and not isinstance(value, str):
            sent[position] = _array(value)
            is_small &= sent[position].count(",") < MAX_PREPARED_IDS
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        cursor = (_PreparingCursor if is_small else _PlanningCursor)(database.connection)
    with database._prepare_cursor(cursor) as wrapped:
        wrapped.execute(sql, sent)
        return cursor.fetchall() if cursor.rownumber is not None else []


class _Statement:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        self.compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS, elide_empty=False)
        sql, constants = self.compiler.as_sql()
        # With its constants written out, the one plan can use partial indexes.
        self.sql = connection.ops.compose_sql(sql, constants)  # type: ignore[attr-defined]
        self.converters = self.compiler.get_converters([column for column, *_ in self.compiler.select])
        self.is_flat = queryset._iterable_class is FlatValuesListIterable
        self.is_of_models = queryset._fields is None  # type: ignore[attr-defined]

    def run(self, values: list[Any]) -> list[Any]:
        if self.compiler.query.select_for_update and not connection.in_atomic_block:
            raise TransactionManagementError("A lock outside a transaction would hold nothing.")
        rows: Iterable[Any] = run_prepared(self.sql, *values)
        if self.converters:
            rows = map(tuple, self.compiler.apply_converters(rows, self.converters))
        return list(self._models(rows) if self.is_of_models else (row[0] for row in rows) if self.is_flat else rows)

    def _models(self, rows: Iterable[Any]) -> Iterator[Any]:
        compiler = self.compiler
        model, positions = compiler.klass_info["model"], compiler.klass_info["select_fields"]
        own = slice(positions[0], positions[-1] + 1)
        names = [column.target.attname for column, *_ in compiler.select[own]]
        related = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]
        for row in rows:
            # As unpickling does, in a fifth of the time of `from_db`. No model has an `__init__` of its own.
            instance, state = model.__new__(model), ModelState()
            state.adding, state.db = False, DEFAULT_DB_ALIAS
            vars(instance).update(zip(names, row[own], strict=True), _state=state)
            for populator in related:
                populator.populate(row, instance)
            for name, position in compiler.annotation_col_map.items():
                setattr(instance, name, row[position])
            yield instance


class _PreparingCursor(psycopg.RawCursor[Any]):
    prepares = True

    def execute(self, query: Any, params: Any = None, **_: Any) -> Any:
        return super().execute(query, params, prepare=self.prepares)


class _PlanningCursor(_PreparingCursor):
    prepares = False


def _array(ids: Iterable[int]) -> str:
    return "{" + ",".join(map(str, ids)) + "}"
