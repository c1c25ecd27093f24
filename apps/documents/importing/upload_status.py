"""Uploads as their sender or a manager sees them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Min, Q, QuerySet, Sum

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.importing import progress, uploads
from chartsift.apps.documents.models import Document, Page, Problem, Upload
from chartsift.jobs.models import Job, seconds_left

OUTCOMES = ("added", "skipped", "superseded", "updated")
LISTED = 100


@dataclass(frozen=True)
class Summary:
    """`counts` has only what the member may know."""

    upload: Upload
    counts: dict[str, int]
    filing: Job | None = None  # while a table's rows are being filed

    @property
    def seconds_left(self) -> float | None:
        if self.filing:
            return self.filing.seconds_left
        upload = self.upload
        return seconds_left(upload.pages_read, upload.pages, upload.started_at) if upload.is_active else None

    @property
    def can_retry(self) -> bool:
        return self.upload.state in (Upload.State.FAILED, Upload.State.CANCELLED) or bool(self.counts["failed_pages"])


@dataclass(frozen=True)
class UploadBacklog:
    files: int
    pages: int
    pages_read: int
    seconds_left: float | None


def summaries(member: Member, shown: Sequence[Upload]) -> list[Summary]:
    ids = [upload.pk for upload in shown if upload.pages]
    troubled = Page.objects.exclude(trouble="").filter(document__superseded_at=None)
    troubled = troubled.filter(document__upload__in=Upload.objects.filter(Q(pk__in=ids) | Q(archive__in=ids)))
    troubles: dict[int, Counter[str]] = defaultdict(Counter)
    grouped = troubled.values_list("document__upload", "document__upload__archive", "trouble").annotate(Count("pk"))
    for own, archive, trouble, count in grouped:
        troubles[own][trouble] += count
        troubles[archive][trouble] += count
    filing = _filing_jobs(shown)
    return [Summary(upload, _counts(member, upload, troubles[upload.pk]), filing.get(upload.pk)) for upload in shown]


def _filing_jobs(shown: Sequence[Upload]) -> dict[int, Job]:
    tables = [upload for upload in shown if upload.kind == "table" and upload.is_active and not upload.is_opened]
    jobs = Job.objects.filter(kind=uploads.IMPORT_JOB, group__in=[progress.group_of(upload) for upload in tables])
    return {job.payload["upload"]: job for job in jobs.filter(total__gt=0, finished_at=None)}


def _counts(member: Member, upload: Upload, troubles: Counter[str]) -> dict[str, int]:
    outcomes = {name: getattr(upload, name) for name in OUTCOMES}
    return {
        "accepted": sum(outcomes.values()),
        # A skipped or superseding row would reveal a document that someone else sent.
        **(outcomes if member.may(Right.BROWSE) else {}),
        **{name: getattr(upload, name) for name in ("failed", "warnings", "labels", "pages", "pages_read")},
        **{f"{trouble}_pages": troubles[trouble] for trouble in Page.Trouble.values},
    }


def backlog(member: Member) -> UploadBacklog:
    """Progress of the unfinished batches. Their finished files count too, so that the bar never goes back."""
    theirs = Upload.objects.visible_to(member)
    return backlog_of(theirs.filter(batch__in=theirs.active().values("batch")))


def backlog_of(found: QuerySet[Upload]) -> UploadBacklog:
    counted = found.filter(archive=None).exclude(state=Upload.State.CANCELLED)
    totals = counted.aggregate(
        files=Count("pk", filter=Q(state__in=[Upload.State.WAITING, Upload.State.READING])),
        all_pages=Sum("pages", default=0),
        read=Sum("pages_read", default=0),
        since=Min("started_at"),
    )
    left = seconds_left(totals["read"], totals["all_pages"], totals["since"])
    return UploadBacklog(totals["files"], totals["all_pages"], totals["read"], left)


def needing_attention(found: QuerySet[Upload]) -> QuerySet[Upload]:
    troubled = Page.objects.filter(uploads.POORLY_READ, document__superseded_at=None)
    return found.filter(
        Q(state__in=[Upload.State.FAILED, Upload.State.MAPPING])
        | Q(failed__gt=0)
        | Q(warnings__gt=0)
        | Q(pk__in=troubled.values("document__upload"))
    )


def problems(upload: Upload) -> QuerySet[Problem]:
    return Problem.objects.filter(upload__in=uploads.with_members(upload)).select_related("upload")


def troubled_pages(upload: Upload) -> QuerySet[Page]:
    found = uploads.pages_of(upload).exclude(trouble="").select_related("document__upload", "reading")
    return found.defer("reading__text", "reading__words")


def documents(member: Member, upload: Upload) -> QuerySet[Document]:
    return Document.objects.visible_to(member).filter(upload__in=uploads.with_members(upload))


def top_level(found: QuerySet[Upload]) -> QuerySet[Upload]:
    return found.filter(Q(archive=None) | Q(state=Upload.State.MAPPING))


def poor_pages(member: Member) -> QuerySet[Page]:
    """Those that were read poorly or not at all, and are not being read again."""
    return Page.objects.filter(
        uploads.POORLY_READ, document__in=Document.objects.visible_to(member).current(), is_waiting=False
    )
