"""Pages of a dataset's rows. A search runs on the released file alone, so it reveals no more than the file does."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.datasets import exports, versions
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.row_filter import RowFilter

SCAN_SECONDS = 5.0
MAX_PAGE_BYTES = 8_000_000


@dataclass(frozen=True)
class RowPage:
    rows: list[dict[str, Any]]
    """Each begins with its id."""
    positions: list[int]
    next: int | None
    """The position to continue from. A slow search stops early, so even an empty page may have a next."""
    uses_values: bool


def read_rows(member: Member, dataset_id: int, *, query: str = "", start: int = 0, limit: int = 100) -> RowPage:
    dataset = versions.get_frozen(member, dataset_id)
    page = scan(dataset, query, start, limit)
    record_exposure(member, dataset, [next(iter(row.values())) for row in page.rows])
    action = "dataset.identified_read" if dataset.definition.is_identified else "dataset.read"
    audit.record(member, action, dataset, rows=len(page.rows), start=start, is_search=bool(query))
    return page


def scan(dataset: Dataset, query: str, start: int, limit: int, columns: Sequence[str] | None = None) -> RowPage:
    search = RowFilter(dataset.sheet, query)
    names = [column["name"] for column in dataset.sheet["columns"]]
    shown = names if columns is None else [names[0], *columns]
    rows: list[dict[str, Any]] = []
    positions: list[int] = []
    size, until = 0, time.monotonic() + SCAN_SECONDS
    for batch in exports.read_batches(dataset, start=start):
        found = []
        for place, row in enumerate(batch.select(search.columns or names[:1]).to_pylist()):
            if search.matches(row):
                found.append(place)
                positions.append(start)
            start += 1
            if is_over := len(positions) == limit or time.monotonic() > until:
                break
        if found:
            taken = batch.select(shown).take(found)
            rows, size = rows + taken.to_pylist(), size + taken.nbytes
        if is_over or size > MAX_PAGE_BYTES:
            break
    return RowPage(rows, positions, start if start < dataset.sheet["rows"] else None, search.uses_values)
