"""The order of results. A row's position is one number, highest first, which is also the cursor of the next page."""

import datetime as dt
from typing import Any

from django.db.models import BigIntegerField, Case, ExpressionWrapper, F, Func, IntegerField, Value, When
from django.db.models.functions import Cast, Coalesce, Greatest, Least

from chartsift.apps.search.engine import Search
from chartsift.apps.search.models import SavedSearch

Order = SavedSearch.Order
# A position is a rank and then an id. Together they stay below 2**53, so JavaScript reads a cursor exactly.
IDS, RANKS = 10**10, 400_000
_FIRST_DAY = dt.date(1800, 1, 1)


def position(rank: Any, order: str) -> Any:
    """Among equal ranks, the latest arrival is first."""
    number = IDS - F("pk") if order == Order.OLDEST else Cast(rank, BigIntegerField()) * IDS + F("pk")
    # Django would take it for a 32-bit integer, and drop a comparison with any larger cursor.
    return ExpressionWrapper(number, BigIntegerField())


def rank(search: Search, order: str) -> Any:
    """A document's rank. Undated documents come last in both date orders."""
    if order == Order.RELEVANCE:
        sought = (search.compiler.expand(words).patterns() for words in search.words)
        return Least(sum(map(_mentions, filter(None, sought)), Value(0)), RANKS)
    if order in (Order.LATEST_DATE, Order.EARLIEST_DATE):
        days = Func("clinical_date", Value(_FIRST_DAY), arg_joiner=" - ", function="", output_field=IntegerField())
        ranked = days if order == Order.LATEST_DATE else RANKS - days
        return Case(When(clinical_date=None, then=0), default=Least(Greatest(ranked, 1), RANKS))
    return Value(0)


def _mentions(patterns: list[str]) -> Any:
    count = Func(
        "index_entry__sequence", Value("|".join(patterns)), function="regexp_count", output_field=IntegerField()
    )
    return Coalesce(count, 0)
