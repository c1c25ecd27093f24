"""What differs between two versions. Both are in the order of their ids, so they are read side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.apps.datasets import exports, versions
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset
from chartsift.errors import UserError

MAX_EXAMPLES = 50


@dataclass(frozen=True)
class CellChange:
    id: str
    column: str
    before: Any
    after: Any


@dataclass(frozen=True)
class VersionComparison:
    before: Dataset
    after: Dataset
    added: int
    removed: int
    changed: int
    unchanged: int
    columns_added: list[str]
    columns_removed: list[str]
    changes_by_column: dict[str, int]
    examples: list[CellChange]
    """The first few changes."""


def compare(member: Member, before_id: int, after_id: int) -> VersionComparison:
    before, after = versions.get_frozen(member, before_id), versions.get_frozen(member, after_id)
    if len({(one.unit, one.is_identified, one.safe_harbor) for one in (before.definition, after.definition)}) > 1:
        raise UserError("These two have different kinds of id, so their rows cannot be matched.")
    old, new = ([column["name"] for column in dataset.sheet["columns"]] for dataset in (before, after))
    shared = [name for name in new if name in old]
    by_column: Counter[str] = Counter()
    examples: list[CellChange] = []
    shown_ids, matched, changed = [], 0, 0
    for was, now in _common_rows(exports.read_batches(before, shared), exports.read_batches(after, shared)):
        matched += len(now)
        differing: dict[str | int, list[CellChange]] = defaultdict(list)
        for name in shared:
            if not was[name].equals(now[name]):
                for row_id, one, other in zip(*(c.to_pylist() for c in (now[0], was[name], now[name])), strict=True):
                    if one != other:
                        differing[row_id].append(CellChange(str(row_id), name, one, other))
                        by_column[name] += 1
        changed += len(differing)
        for row_id in sorted(differing):
            if len(examples) < MAX_EXAMPLES:
                examples += differing[row_id]
                shown_ids.append(row_id)
    for dataset in (before, after):
        record_exposure(member, dataset, shown_ids)
    audit.record(member, "dataset.compared", after, other=before.pk)
    return VersionComparison(
        before,
        after,
        added=after.sheet["rows"] - matched,
        removed=before.sheet["rows"] - matched,
        changed=changed,
        unchanged=matched - changed,
        columns_added=[name for name in new if name not in old],
        columns_removed=[name for name in old if name not in new],
        changes_by_column=dict(by_column.most_common()),
        examples=examples,
    )


def _common_rows(olds: Iterator[Any], news: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Batches of the rows that both have."""
    import pyarrow.compute as pc

    old, new = next(olds, None), next(news, None)
    while old is not None and new is not None:
        yield old.filter(pc.is_in(old[0], new[0])), new.filter(pc.is_in(new[0], old[0]))
        if old[0][-1].as_py() < new[0][-1].as_py():
            old = next(olds, None)
        else:
            new = next(news, None)
