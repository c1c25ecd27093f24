"""The jobs that run OCR, on a few pages each. Every page is committed separately."""

import mimetypes
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from django.core.files.base import ContentFile
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.dispatch import receiver

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import signals, stored_files
from chartsift.apps.documents.bulk_writes import copy_rows
from chartsift.apps.documents.importing import progress
from chartsift.apps.documents.models import NOT_READ, Document, Page, Problem, Reading, ReadingSettings, Upload
from chartsift.jobs.models import Job, State
from chartsift.jobs.queue import Priority, enqueue_many, retry
from chartsift.jobs.signals import worker_idle
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import POOR_QUALITY, FailedPage, ReadOptions, ReadPage, UnreadableFileError

READ, READ_AGAIN = "documents.read", "documents.read_again"
SLICE_PAGES = 4
# Below everything else, so that what has been read is indexed and exported while a backlog lasts.
BACKLOG = Priority.LOW - 1
# A page with a PDF's own text, unless the mail room has rotated it so that it no longer matches its file.
HAS_OWN_TEXT = Q(reading__method__startswith="pdf") & (
    Q(origin=None, document__file__gt="") | Q(origin__image=F("image"), origin__document__file__gt="")
)
PRIORITIES = ((25, Priority.HIGH), (250, Priority.NORMAL))  # for up to so many pages


@cache
def ocr_client() -> OcrClient:
    """This worker's OCR client, which keeps its models loaded."""
    return OcrClient()


def read_options(project_id: int | None = None, profile: str = "") -> ReadOptions:
    settings = ReadingSettings.of(project_id) if project_id else ReadingSettings()
    return ReadOptions(profile or settings.profile, tuple(settings.languages))


def add_pages(upload: Upload, document_id: int, count: int) -> None:
    numbers = range(1, count + 1)
    columns = ("document_id", "number", "is_waiting", "image", "width", "height", "error")
    copy_rows(Page, columns, [(document_id, number, True, "", 0, 0, "") for number in numbers])
    priority = BACKLOG if upload.is_backlog else _priority(count)
    _enqueue(READ, upload.project_id, progress.group_of(upload), priority, {document_id: numbers}, upload=upload.pk)


def resume_cancelled(document_ids: Collection[int]) -> None:
    """Resume the cancelled OCR of a file that has been sent again."""
    if document_ids:
        retry(Job.objects.filter(kind=READ, state=State.CANCELLED, payload__document__in=list(document_ids)))


@transaction.atomic
def read_again(member: Member, pages: QuerySet[Page], *, profile: str = "") -> int:
    """Give scanned pages new readings, and return how many. Older readings stay, so no span moves.

    Anyone who uploads may try a failed page again. The rest is for managers.
    """
    member.require(Right.UPLOAD)
    read_options(member.project_id, profile)
    pages = pages.filter(document__in=Document.objects.visible_to(member).current(), is_waiting=False)
    pages = pages.filter(~Q(image="") | (Q(reading=None) & ~Q(document__file="", origin=None)))
    if not member.may(Right.MANAGE):
        pages = pages.filter(reading=None)
    numbers = enqueue_reread(member.project_id, pages, profile)
    if count := sum(map(len, numbers.values())):
        audit.record(member, "pages.read_again", pages=count, documents=list(numbers)[:100], profile=profile)
    return count


def enqueue_reread(project_id: int, pages: QuerySet[Page], profile: str = "") -> dict[int, list[int]]:
    """Returns the pages' numbers, by document."""
    rows = list(pages.order_by("document", "number").values_list("document", "number", "pk"))
    Page.objects.filter(pk__in=[row[2] for row in rows]).update(is_waiting=True)
    numbers = {document: [row[1] for row in theirs] for document, theirs in groupby(rows, itemgetter(0))}
    _enqueue(READ_AGAIN, project_id, "", _priority(len(rows)), numbers, profile=profile)
    return numbers


def _priority(pages: int) -> int:
    return next((priority for most, priority in PRIORITIES if pages <= most), BACKLOG)


def slices_of(numbers: dict[int, Any]) -> list[dict[str, Any]]:
    return [
        {"document": document, "pages": list(theirs[start : start + SLICE_PAGES])}
        for document, theirs in numbers.items()
        for start in range(0, len(theirs), SLICE_PAGES)
    ]


def _enqueue(kind: str, project_id: int, group: str, priority: int, numbers: dict[int, Any], **more: str | int) -> None:
    slices: list[dict[str, Any]] = [one | more for one in slices_of(numbers)]
    for total in sorted({len(one["pages"]) for one in slices}, reverse=True):
        payloads = [one for one in slices if len(one["pages"]) == total]
        enqueue_many(kind, project_id=project_id, payloads=payloads, priority=priority, total=total, group=group)


def pages_of(job: Job) -> QuerySet[Page]:
    return Page.objects.filter(document=job.payload["document"], number__in=job.payload["pages"]).order_by("number")


def read_slice(job: Job) -> None:
    assert job.project_id
    options = read_options(job.project_id, job.payload.get("profile", ""))
    for page in pages_of(job).filter(is_waiting=True).select_related("document__upload"):
        outcome = _read(page, options)
        if isinstance(outcome, ReadPage) and outcome.image and not page.image:
            suffix = mimetypes.guess_extension(outcome.image_type) or f".{outcome.image_type.partition('/')[2]}"
            page.image = stored_files.save_file(job.project_id, "pages", ContentFile(outcome.image), suffix)
            page.width, page.height = outcome.width, outcome.height
        with transaction.atomic():
            job.report(done=min(job.done + 1, job.total))
            _store(page, outcome)


def read_from_file(page: Page, options: ReadOptions, *, images: bool = True) -> ReadPage | FailedPage:
    first = page.origin or page
    return next(ocr_client().read(_source(first.document.file.name), [first.number], options, images=images))


def _read(page: Page, options: ReadOptions) -> ReadPage | FailedPage:
    # OCR of a PDF's image would include struck text, and join an exponent to its number.
    if not page.image or Page.objects.filter(HAS_OWN_TEXT, pk=page.pk).exists():
        return read_from_file(page, options)
    try:
        with page.image.open("rb") as image:
            return ocr_client().read_stored_image(image.read(), options)
    except UnreadableFileError as error:
        return FailedPage(page.number, str(error))


_copies = ExitStack()


@lru_cache(maxsize=1)
def _source(name: str) -> Path:
    """Kept until another is asked for, so that a bundle in a remote store is fetched once by each worker."""
    _drop_copy()
    return _copies.enter_context(stored_files.local_path(name))


@receiver(worker_idle)
def _drop_copy(**_: object) -> None:
    """An idle worker must not keep a file whose patient may be erased."""
    _source.cache_clear()
    _copies.close()


def _store(page: Page, outcome: ReadPage | FailedPage | None) -> None:
    """Store a page's result and mark it as no longer waiting. With no outcome, its text is unchanged."""
    locking = Document.objects.filter(pk=page.document_id).select_for_update(no_key=True)
    state, upload = locking.values_list("state", flat=True).get(), page.document.upload
    row = Page.objects.filter(pk=page.pk, is_waiting=True)
    if not row.exists():
        return
    is_first = not page.reading_id and not page.error
    changes: dict[str, Any] = {"is_waiting": False}
    if isinstance(outcome, ReadPage):
        changes |= {"image": page.image.name or "", "width": page.width, "height": page.height, "error": ""}
        changes |= {"reading": _add_reading(page, outcome), "trouble": _trouble(outcome)}
        changes |= {"has_unread_ink": bool(outcome.unread_ink)}
    elif outcome and not page.reading_id:
        changes |= {"error": outcome.error, "trouble": Page.Trouble.FAILED}
    row.update(**changes)
    not_read = _note_not_read(page, outcome.not_read) if isinstance(outcome, ReadPage) else []
    is_last = not Page.objects.filter(document=page.document_id, is_waiting=True).exists()
    failure = _finish(page.document, state) if is_last else ""
    if upload is None:
        return
    if isinstance(outcome, FailedPage) and page.reading_id:
        cause = f"Page {page.number} could not be read again, and keeps its text. {outcome.error}"
        progress.report(upload, [Problem(part=page.document.title, cause=cause, is_warning=True)])
    progress.report(upload, [Problem(part=page.document.title, cause=cause, is_warning=True) for cause in not_read])
    progress.count(upload, pages_read=is_first)
    if is_last:
        if upload.kind == "document":
            progress.resume(upload)
            if failure:
                progress.stop(upload, Upload.State.FAILED, failure)
                _fail_duplicate_uploads(upload, failure)
        progress.finish_if_complete(upload)


def _fail_duplicate_uploads(upload: Upload, failure: str) -> None:
    """Fail the uploads that were skipped as duplicates of this one while it waited for OCR."""
    same = Upload.objects.filter(project=upload.project_id, sha256=upload.sha256, kind="document")
    for repeat in same.filter(state=Upload.State.DONE, skipped=1).order_by("pk"):
        progress.resume(repeat)
        progress.count(repeat, skipped=-1)
        progress.stop(repeat, Upload.State.FAILED, failure)


def _note_not_read(page: Page, sentences: Sequence[str]) -> list[str]:
    """Add warnings to the document, whose row is locked. Returns those that are new."""
    if not sentences:
        return []
    document = Document.objects.filter(pk=page.document_id)
    metadata = document.values_list("metadata", flat=True).get()
    said = metadata.get(NOT_READ, "")
    new = [sentence for sentence in sentences if sentence not in said]
    document.update(metadata=metadata | {NOT_READ: " ".join([said, *new]).strip()})
    return new


def _add_reading(page: Page, read: ReadPage) -> Reading:
    words = [
        [w.start, w.end, *(round(share, 4) for share in (w.left, w.top, w.right, w.bottom)), round(w.confidence, 3)]
        for w in read.words
    ]
    details = {"method": read.method, "quality": read.quality, "is_blank": read.is_blank}
    marks = {"doubtful": read.doubtful, "unread_ink": read.unread_ink}
    return Reading.objects.create(page=page, text=read.text, words=words, **details, **marks)


def _trouble(read: ReadPage) -> str:
    if read.is_blank:
        return Page.Trouble.BLANK
    return Page.Trouble.POOR if read.quality is not None and read.quality < POOR_QUALITY else ""


def _finish(document: Document, state: str) -> str:
    """Set the document's state and signal it. Returns the error if no page could be read."""
    is_readable = document.pages.filter(reading__isnull=False).exists()
    new_state = Document.State.READY if is_readable else Document.State.UNREADABLE
    Document.objects.filter(pk=document.pk).update(state=new_state)
    signal = signals.documents_ready if state == Document.State.READING else signals.documents_reread
    signal.send(None, project_id=document.project_id, document_ids=[document.pk])
    return "" if is_readable else document.pages.earliest("number").error


def on_job_stopped(job: Job) -> None:
    """Release the pages of a failed or cancelled job, so that the document does not wait for ever."""
    for page in pages_of(job).filter(is_waiting=True).select_related("document__upload"):
        _store(page, FailedPage(page.number, job.error) if job.state == State.FAILED else None)


def on_job_retried(job: Job) -> None:
    """Mark the job's unfinished pages as waiting again."""
    pages = pages_of(job)
    left = pages.filter(reading=None) if job.kind == READ else pages.filter(number__in=job.payload["pages"][job.done :])
    left.update(is_waiting=True)
