"""Re-importing an upload's file: a preview of what would change, and then the change itself.

Documents are corrected in place and keep their answers. A changed text is a new reading, so no span moves.
"""

from itertools import groupby
from operator import itemgetter

from django.db import transaction
from django.db.models import QuerySet

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import ocr_jobs
from chartsift.apps.documents.importing import feeds, progress, reimport_changes, uploads
from chartsift.apps.documents.models import Change, Page, Upload
from chartsift.errors import ConflictError
from chartsift.jobs import queue
from chartsift.jobs.models import Job, Priority, State
from chartsift.ocr.pages import ReadPage
from chartsift.parsers.decoding import codec_of

PREVIEW, PREVIEW_PAGES = "documents.preview", "documents.preview_pages"
PREVIEWS = "preview"  # the group of both kinds of job
KINDS = ("document", "table", *feeds.KINDS)


def files_of(upload: Upload) -> QuerySet[Upload]:
    """The upload or its ZIP's members, where they can be re-imported."""
    found = uploads.with_members(upload).filter(kind__in=KINDS, state__in=[Upload.State.DONE, Upload.State.FAILED])
    return found.exclude(file="").exclude(kind="table", mapping__isnull=True)


def named_encoding(upload: Upload) -> str:
    return ((upload.mapping or {}).get("encoding") or "") if upload.kind == "table" else upload.chosen_encoding


def changes_of(upload: Upload) -> QuerySet[Change]:
    return Change.objects.filter(upload__in=uploads.with_members(upload))


def state_of(upload: Upload) -> str:
    """`previewing`, `failed`, `previewed`, or empty if no preview waits for a decision."""
    if not uploads.with_members(upload).filter(preview_encoding__isnull=False).exists():
        return ""
    states = set(progress.jobs_of(upload, PREVIEWS).values_list("state", flat=True).distinct())
    if states & {State.WAITING, State.RUNNING}:
        return "previewing"
    return "failed" if states - {State.DONE} else "previewed"


def error_of(upload: Upload) -> str:
    failed = progress.jobs_of(upload, PREVIEWS).filter(state=State.FAILED).first()
    return failed.error if failed else ""


@transaction.atomic
def preview(member: Member, upload: Upload, *, encoding: str | None = None) -> None:
    """Queue the preview of a re-import. With no `encoding`, the one chosen before is kept."""
    member.require(Right.MANAGE)
    encoding = encoding and codec_of(encoding)
    discard(member, upload)
    if not (files := list(files_of(upload).select_for_update(no_key=True))):
        raise ConflictError("This upload has no file that can be read again, or is still being read.")
    for file in files:
        file.preview_encoding = named_encoding(file) if encoding is None else encoding
    Upload.objects.bulk_update(files, ["preview_encoding"], batch_size=2000)
    changes_of(upload).delete()
    how = {"project_id": member.project_id, "group": progress.group_of(upload, PREVIEWS), "priority": Priority.NORMAL}
    queue.enqueue_many(PREVIEW, payloads=({"upload": file.pk} for file in files), **how)  # type: ignore[arg-type]
    with_text = uploads.pages_of(upload).filter(ocr_jobs.HAS_OWN_TEXT).order_by("document", "number")
    pages = with_text.values_list("document__upload", "document", "number")
    slices = (
        {"upload": upload_id, **one}
        for (upload_id, document), theirs in groupby(pages, itemgetter(0, 1))
        for one in ocr_jobs.slices_of({document: [number for *_, number in theirs]})
    )
    queue.enqueue_many(PREVIEW_PAGES, payloads=slices, **how)  # type: ignore[arg-type]
    audit.record(member, "upload.reread_previewed", upload)


def preview_pages(job: Job) -> None:
    assert job.project_id
    options, found = ocr_jobs.read_options(job.project_id), []
    for page in ocr_jobs.pages_of(job).select_related("reading", "document"):
        read = ocr_jobs.read_from_file(page, options, images=False)
        if isinstance(read, ReadPage) and page.reading and read.text != page.reading.text:
            diff = reimport_changes.diff_of(page.reading.text, read.text)
            about = {"summary": f"The text of page {page.number}", "diff": diff}
            found.append(Change(upload_id=job.payload["upload"], document=page.document, page=page, **about))
    with transaction.atomic():
        job.report()
        Change.objects.filter(upload=job.payload["upload"], page__in=[one.page for one in found]).delete()
        Change.objects.bulk_create(found)


@transaction.atomic
def discard(member: Member, upload: Upload) -> None:
    member.require(Right.MANAGE)
    queue.cancel(progress.jobs_of(upload, PREVIEWS))
    progress.jobs_of(upload, PREVIEWS).update(group="")
    previewed = uploads.with_members(upload).filter(preview_encoding__isnull=False)
    Change.objects.filter(upload__in=previewed).delete()
    previewed.update(preview_encoding=None)


@transaction.atomic
def apply(member: Member, upload: Upload) -> None:
    member.require(Right.MANAGE)
    files = list(files_of(upload).filter(preview_encoding__isnull=False).select_for_update(no_key=True))
    if not files or state_of(upload) != "previewed":
        raise ConflictError("Preview the changes first, and wait until the preview is complete.")
    listed = changes_of(upload)
    pages = Page.objects.filter(pk__in=listed.values("page"), is_waiting=False, document__superseded_at=None)
    ocr_jobs.enqueue_reread(member.project_id, pages)
    listed.filter(page=None).delete()  # The re-import records them again.
    progress.jobs_of(upload, PREVIEWS).update(group="")
    for file in files:
        uploads.take_preview_settings(file)
        uploads.restart_import(file)
    audit.record(member, "upload.reread", upload)
