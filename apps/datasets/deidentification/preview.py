"""Redaction misses things, so a manager reads redacted text, and adds what was missed, before anyone else can."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent, Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import storage, versions
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.row_search import RowPage, scan
from chartsift.errors import ConflictError, UserError

MAX_PHRASES = 2000
MAX_PHRASE_LENGTH = 200


def preview(member: Member, dataset_id: int, *, query: str = "", start: int = 0, limit: int = 10) -> RowPage:
    """The free text of rows, as it would be released. Their order is as good as random."""
    member.require(Right.MANAGE)
    dataset = _in_preview(versions.get_dataset(member, dataset_id))
    free = {column["name"]: column["question"] for column in dataset.sheet["columns"] if column["is_free_text"]}
    questions = set(filter(None, free.values()))
    # A rater may have typed something that never became a fact.
    with_answers = bool(questions) and dataset.definition.with_answers
    page = scan(dataset, query, start, limit, [*free, "answers"] if with_answers else [*free])
    for row in page.rows if with_answers else ():
        row["answers"] = [said["value"] for said in row["answers"] if said["question"] in questions and said["value"]]
    if page.uses_values or questions:
        record_exposure(member, dataset, page.keys)
    if page.rows:
        audit.record(member, "dataset.previewed", dataset, checksum=dataset.checksum, rows=len(page.rows))
    return page


@transaction.atomic
def redact_again(member: Member, dataset_id: int, phrases: Sequence[str]) -> Dataset:
    """With these in place of the phrases that were added before. The rows and their facts stay the same."""
    dataset = _in_preview(versions.lock_dataset(member, dataset_id))
    tidied = list(dict.fromkeys(filter(None, (" ".join(phrase.split()) for phrase in phrases))))
    if len(tidied) > MAX_PHRASES or any(not 1 < len(phrase) <= MAX_PHRASE_LENGTH for phrase in tidied):
        problem = f"Give at most {MAX_PHRASES:,} phrases, each of 2 to {MAX_PHRASE_LENGTH} characters."
        raise UserError(problem, fields={"phrases": problem})
    dataset.phrases, dataset.state, dataset.checksum = tidied, Dataset.State.FREEZING, ""
    dataset.save(update_fields=["phrases", "state", "checksum"])
    storage.delete_files(dataset.files.all())
    audit.record(member, "dataset.redacted_again", dataset, phrases=len(tidied))
    versions.enqueue_build(dataset)
    return dataset


@transaction.atomic
def approve(member: Member, dataset_id: int, checksum: str) -> Dataset:
    """`checksum` names the draft that the manager saw."""
    dataset = versions.lock_dataset(member, dataset_id)
    if dataset.state == Dataset.State.FROZEN and checksum == dataset.checksum:
        return dataset
    if checksum != _in_preview(dataset).checksum:
        raise ConflictError("The text has been redacted again since you saw it. Preview it again.")
    previews = AuditEvent.objects.filter(action="dataset.previewed", target_type="dataset", target_id=dataset.pk)
    if not previews.filter(user=member.user_id, details__checksum=checksum).exists():
        raise ConflictError("Preview the redacted text before you approve it.")
    dataset.state, dataset.frozen_at = Dataset.State.FROZEN, timezone.now()
    dataset.save(update_fields=["state", "frozen_at"])
    audit.record(member, "dataset.approved", dataset, checksum=checksum)
    return dataset


def _in_preview(dataset: Dataset) -> Dataset:
    if dataset.state != Dataset.State.PREVIEW:
        raise ConflictError(versions.NOT_FROZEN.get(dataset.state, "This dataset is frozen. Freeze a new version."))
    return dataset
