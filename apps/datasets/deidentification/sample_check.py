"""A manager reads a random sample of rows, which measures the share that still hold an identifier."""

import math
import secrets
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.deidentification import marks, phrases
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset, SampleCheck
from chartsift.errors import ConflictError, UserError

CONFIDENCE = 0.95
SIZES = (60, 100, 300)
DEFAULT_SIZE = 100
MAX_SIZE = 3000


@dataclass(frozen=True)
class SampleItem:
    number: int
    """From 1."""
    row: marks.MarkedRow
    has_identifier: bool | None


def upper_bound(found: int, size: int, population: int) -> float:
    """The exact one-sided 95% upper bound on a share, from a sample drawn without replacement.

    It is the largest count in the population at which `found` or fewer still has a hypergeometric probability
    above 5%, as a share that is rounded up to 0.1%. A sample of the whole population leaves no margin.
    """
    from scipy.stats import hypergeom

    def is_ruled_out(count: int) -> bool:
        return bool(hypergeom.cdf(found, population, count, size) <= 1 - CONFIDENCE)

    largest = bisect_left(range(population + 1), True, key=is_ruled_out) - 1
    return math.ceil(1000 * largest / population) / 1000


def current_check(dataset: Dataset) -> SampleCheck | None:
    return dataset.sample_checks.filter(checksum=dataset.checksum).first()


def summary(dataset: Dataset) -> dict[str, Any] | None:
    """For the data sheet: the check of this text, or else the latest finished one of a draft that redacted less."""
    own = current_check(dataset)
    earlier = dataset.sample_checks.filter(bounds_later_drafts=True, finished_at__isnull=False)
    earlier = earlier.filter(redactor_version=dataset.sheet.get("redactor_version", ""))
    if not (check := own or earlier.order_by("pk").last()):
        return None
    size, found = len(check.positions), check.verdicts.count(True)
    return {
        "size": size,
        "checked": size - check.verdicts.count(None),
        "with_identifier": found,
        "share": found / size if check.finished_at else None,
        "upper_bound": check.upper_bound,
        "confidence": CONFIDENCE,
        "is_of_earlier_draft": own is None,
        "finished_at": check.finished_at,
    }


@transaction.atomic
def start_check(member: Member, dataset_id: int, size: int = DEFAULT_SIZE) -> Dataset:
    """A text gets one sample, of a size fixed in advance. Redrawing or stopping early would bias the bound."""
    dataset = versions.require_redacted(versions.lock_dataset(member, dataset_id))
    if not 0 < size <= MAX_SIZE:
        raise UserError(f"A sample has 1 to {MAX_SIZE:,} rows.", field="size")
    if not current_check(dataset):
        rows = dataset.sheet["rows"]
        positions = secrets.SystemRandom().sample(range(rows), min(size, rows))
        dataset.sample_checks.create(
            checksum=dataset.checksum,
            redactor_version=dataset.sheet.get("redactor_version", ""),
            positions=positions,
            verdicts=[None] * len(positions),
        )
        audit.record(member, "dataset.sample_drawn", dataset, size=len(positions))
    return dataset


def read_item(member: Member, dataset_id: int, number: int | None = None) -> SampleItem | None:
    """The sample's row with this number, or else the first without a verdict."""
    member.require(Right.MANAGE)
    dataset = versions.require_redacted(versions.get_dataset(member, dataset_id))
    check = current_check(dataset)
    if not check or (not number and check.finished_at):
        return None
    number = number or check.verdicts.index(None) + 1
    [row] = marks.read_marked_rows(dataset, [check.positions[_index(check, number)]])
    if marks.text_questions(dataset):
        record_exposure(member, dataset, [row.id])
    audit.record(member, "dataset.previewed", dataset, checksum=dataset.checksum, rows=1)
    return SampleItem(number, row, check.verdicts[number - 1])


@transaction.atomic
def record_verdict(
    member: Member, dataset_id: int, *, checksum: str, number: int, has_identifier: bool, missed: Sequence[str] = ()
) -> Dataset:
    """`checksum` names the text that was read. `missed` are the identifiers that were left, to be redacted later."""
    dataset = versions.require_redacted(versions.lock_dataset(member, dataset_id))
    if checksum != dataset.checksum or not (check := current_check(dataset)):
        raise ConflictError("This text has no sample, or was redacted again since you read it. Open the check again.")
    missed = [phrase for phrase in missed if phrase.strip()]
    if missed and not has_identifier:
        raise UserError("You noted an identifier in this row. Say that one is left, or delete the note.")
    if check.finished_at and check.verdicts[_index(check, number)] and not has_identifier:
        raise ConflictError("The check is finished, so a miss can be added but not taken back.")
    phrases.set_phrases(dataset, [*dataset.phrases, *missed])
    check.verdicts[_index(check, number)] = has_identifier
    if None not in check.verdicts:
        check.finished_at = check.finished_at or timezone.now()
        check.upper_bound = upper_bound(check.verdicts.count(True), len(check.verdicts), dataset.sheet["rows"])
    check.save(update_fields=["verdicts", "finished_at", "upper_bound"])
    audit.record(member, "dataset.sample_checked", dataset, number=number, has_identifier=has_identifier)
    return dataset


def _index(check: SampleCheck, number: int) -> int:
    if not 0 < number <= len(check.positions):
        raise UserError(f"The sample has rows 1 to {len(check.positions)}.")
    return number - 1
