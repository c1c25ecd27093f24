"""The table of contents of a long document. The mail room's jobs write it: see `mailroom/contents.py`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import blind_subject_ids, record_exposure
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject
from chartsift.apps.charts.models import ContentsEntry
from chartsift.apps.documents.models import Document
from chartsift.jobs.models import Job, State
from chartsift.jobs.queue import Priority, enqueue

SPLIT, DESCRIBE = "contents.split", "contents.describe"
MIN_PAGES = 4


@dataclass(frozen=True)
class Contents:
    """Any document has one. That of a short document has no entries."""

    document: Document
    entries: list[ContentsEntry] = field(default_factory=list)
    is_pending: bool = False
    proposed_date: date | None = None
    """Of an undated document that has no entries."""

    @property
    def is_worth_showing(self) -> bool:
        return len(self.entries) > 1 or any(entry.other_patient_pages for entry in self.entries)

    def entry_at(self, page: int | None) -> ContentsEntry | None:
        found = bisect_right(self.entries, page or 0, key=lambda entry: entry.first_page)
        return self.entries[found - 1] if found else None

    def date_at(self, page: int | None) -> tuple[date | None, bool]:
        """A page's date, and whether it is a proposal. A document's date cannot stand for reports of several days."""
        own, entry = self.document.clinical_date, self.entry_at(page)
        if self.proposed_date:
            return self.proposed_date, True
        if entry is None or (own and len({one.clinical_date for one in self.entries} - {None}) < 2):
            return own, False
        return entry.clinical_date, entry.clinical_date not in (None, own)


def contents_of(member: Member, documents: Collection[Document]) -> dict[int, Contents]:
    """Pass only documents that the member may open. Those that lack their contents are queued for it."""
    long = {d.pk for d in documents if d.page_count >= MIN_PAGES and d.state == Document.State.READY}
    stored = list(ContentsEntry.objects.filter(document__in=long).order_by("first_page")) if long else []
    _resolve_types(member, [entry for entry in stored if entry.type_id])
    entries = defaultdict(list)
    for entry in stored:
        entries[entry.document_id].append(entry)
    queued = _queue_missing(member.project_id, long - entries.keys())
    return {
        d.pk: Contents(d, entries[d.pk], d.pk in queued or any(entry.is_pending for entry in entries[d.pk]))
        for d in documents
    }


def _resolve_types(member: Member, typed: list[ContentsEntry]) -> None:
    """A proposed type is a model's value, so it is hidden from anyone who may yet label its document blind."""
    if not typed:
        return
    subjects = dict(Subject.objects.filter(document__in={e.document_id for e in typed}).values_list("pk", "document"))
    hidden = {subjects[pk] for pk in blind_subject_ids(member, subjects)}
    record_exposure(member.user_id, (pk for pk, document_id in subjects.items() if document_id not in hidden))
    form = form_of(member.project_id)
    for entry in typed:
        entry.type = None if entry.document_id in hidden else form.resolve(entry.type_id or 0)


def _queue_missing(project_id: int, document_ids: set[int]) -> set[int]:
    """Returns those that now have a job. One whose job failed waits for a manager to retry it."""
    if not document_ids:
        return set()
    jobs = Job.objects.filter(project=project_id, kind=SPLIT, key__in=map(_job_key, document_ids))
    states = dict(jobs.order_by("pk").values_list("payload__document", "state"))
    queued = {pk for pk in document_ids if states.get(pk) != State.FAILED}
    for pk in sorted(queued):
        if states.get(pk) != State.RUNNING:
            _queue(project_id, pk, Priority.HIGH)
    return queued


def _job_key(document_id: int) -> str:
    return f"contents:{document_id}"


def _queue(project_id: int, document_id: int, priority: int) -> None:
    enqueue(
        SPLIT, project_id=project_id, key=_job_key(document_id), payload={"document": document_id}, priority=priority
    )


def queue_descriptions(project_id: int) -> None:
    enqueue(DESCRIBE, project_id=project_id, key=f"contents-of-project:{project_id}")


def after_ocr(project_id: int, document_ids: list[int], **_: Any) -> None:
    """A backlog's documents, and faxes that a clerk is about to split, get theirs when someone first opens them."""
    long = Document.objects.filter(pk__in=document_ids, page_count__gte=MIN_PAGES)
    for pk, is_backlog, mail in long.values_list("pk", "upload__is_backlog", "mail"):
        had_contents, _deleted = ContentsEntry.objects.filter(document=pk).delete()
        if had_contents or not (is_backlog or mail == Document.Mail.WAITING):
            _queue(project_id, pk, Priority.NORMAL)


def after_change(project_id: int, document_ids: list[int], **_: Any) -> None:
    """Which pages name someone else depends on the document's patient."""
    if ContentsEntry.objects.filter(document__in=document_ids).update(is_pending=True):
        queue_descriptions(project_id)


def after_settings_change(project_id: int, **_: Any) -> None:
    """The order of day and month may have changed."""
    if ContentsEntry.objects.filter(document__project=project_id).update(is_pending=True):
        queue_descriptions(project_id)
