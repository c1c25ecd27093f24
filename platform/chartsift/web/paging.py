"""Paging by id, which costs the same on the last page as on the first."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.dispatch import Signal
from django.http import HttpRequest

PAGE_SIZE = 50
rows_listed = Signal()
"""Sent with the `request` and the `rows` of each page of a list, for the audit trail."""


@dataclass(frozen=True)
class Listing:
    rows: list[Any]
    older: int | None
    """The `before` parameter of the next page."""


def parse_int(text: str | None) -> int | None:
    """A parameter that should be an id or a count, or None if it is anything else."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 19 else None


def newest_first(request: HttpRequest, rows: QuerySet[Any]) -> Listing:
    if before := parse_int(request.GET.get("before")):
        rows = rows.filter(pk__lt=before)
    found = list(rows.order_by("-pk")[: PAGE_SIZE + 1])
    rows_listed.send(None, request=request, rows=found[:PAGE_SIZE])
    return Listing(found[:PAGE_SIZE], found[PAGE_SIZE - 1].pk if len(found) > PAGE_SIZE else None)
