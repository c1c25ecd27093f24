"""Redaction misses things, so a manager reviews the text and marks what was missed before anyone else sees it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from django.db import transaction
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import AuditEvent, Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets import storage, versions
from chartsift.apps.datasets.deidentification import marks, phrases, rare_words, recheck
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset, DatasetFile
from chartsift.apps.datasets.row_search import scan
from chartsift.apps.datasets.validation import with_number_roles
from chartsift.errors import ConflictError


@dataclass(frozen=True)
class PreviewPage:
    rows: list[marks.MarkedRow]
    next: int | None


def preview(member: Member, dataset_id: int, *, query: str = "", start: int = 0, limit: int = 10) -> PreviewPage:
    """The free text of rows as it would be released: the likeliest misses first, or a search's matches in order."""
    member.require(Right.MANAGE)
    dataset = versions.require_preview(versions.get_dataset(member, dataset_id))
    ranked = dataset.redacted_rows.order_by("-risk", "position").values_list("position", flat=True)
    uses_values = bool(marks.text_questions(dataset))
    # A draft from an earlier release has no ranking.
    if query.strip() or not ranked.exists():
        found = scan(dataset, query, start, limit, marks.text_columns(dataset))
        positions, following, uses_values = found.positions, found.next, uses_values or found.uses_values
    else:
        start = min(start, dataset.sheet["rows"])
        positions = list(ranked[start : start + limit])
        following = start + limit if start + limit < dataset.sheet["rows"] else None
    rows = marks.read_marked_rows(dataset, positions)
    if uses_values:
        record_exposure(member, dataset, [row.id for row in rows])
    if rows:
        audit.record(member, "dataset.previewed", dataset, checksum=dataset.checksum, rows=len(rows))
    return PreviewPage(rows, following)


@transaction.atomic
def mark_words(
    member: Member, dataset_id: int, *, identifiers: Sequence[str] = (), harmless: Sequence[str] = ()
) -> Dataset:
    """Identifiers are redacted at the next pass, and in later datasets. Harmless words are no longer pointed at."""
    dataset = versions.require_redacted(versions.lock_dataset(member, dataset_id))
    phrases.set_phrases(dataset, [*dataset.phrases, *identifiers])
    phrases.clear_words(member.project, set(harmless) - set(identifiers))
    audit.record(member, "dataset.words_marked", dataset, identifiers=len(identifiers), harmless=len(harmless))
    return dataset


@transaction.atomic
def redact_again(member: Member, dataset_id: int, missed: Sequence[str]) -> Dataset:
    """With `missed` as the whole list of phrases. The rows and their facts stay the same."""
    dataset = versions.require_preview(versions.lock_dataset(member, dataset_id))
    phrases.set_phrases(dataset, missed)
    dataset.state, dataset.checksum, dataset.needs_redaction = Dataset.State.FREEZING, "", False
    dataset.choices = asdict(with_number_roles(form_of(member.project_id), dataset.definition))
    dataset.save(update_fields=["state", "checksum", "needs_redaction", "choices"])
    storage.delete_files(dataset.files.all())
    audit.record(member, "dataset.redacted_again", dataset, phrases=len(dataset.phrases))
    versions.enqueue_build(dataset)
    return dataset


@transaction.atomic
def approve(member: Member, dataset_id: int, checksum: str) -> Dataset:
    """`checksum` names the draft that the manager saw."""
    dataset = versions.lock_dataset(member, dataset_id)
    if dataset.state == Dataset.State.FROZEN and checksum == dataset.checksum:
        return dataset
    if checksum != versions.require_preview(dataset).checksum:
        raise ConflictError("The text has been redacted again since you saw it. Preview it again.")
    if dataset.needs_redaction:
        raise ConflictError("Some marked identifiers may still be in the text. Redact it again first.")
    previews = AuditEvent.objects.filter(action="dataset.previewed", target_type="dataset", target_id=dataset.pk)
    if not previews.filter(user=member.user_id, details__checksum=checksum).exists():
        raise ConflictError("Preview the redacted text before you approve it.")
    dataset.state, dataset.frozen_at = Dataset.State.FROZEN, timezone.now()
    dataset.sheet["unreviewed_words"] = len(rare_words.undecided_words(dataset))
    dataset.save(update_fields=["state", "frozen_at", "sheet"])
    storage.delete_files(dataset.files.filter(format=DatasetFile.RARE_WORDS))
    audit.record(member, "dataset.approved", dataset, checksum=checksum)
    recheck.enqueue_for_new_phrases(dataset)
    return dataset
