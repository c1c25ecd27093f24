"""What in a project waits for a person."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.apps.annotation.review.lists import list_subjects
from chartsift.apps.charts.triage.inbox import open_inbox
from chartsift.apps.charts.triage.rules import rules_of
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.documents.importing.upload_status import needing_attention
from chartsift.apps.documents.models import Upload
from chartsift.apps.mailroom.models import DismissedUpload, Fax
from chartsift.jobs import project_jobs
from chartsift.jobs.models import State

UPLOAD_DAYS = 14


@dataclass(frozen=True)
class Notice:
    count: int
    text: str
    url: str


def notices(member: Member) -> list[Notice]:
    """The most urgent first."""
    urgent = possibly_urgent = broken_rules = 0
    if rules_of(member):
        inbox = open_inbox(member)
        urgent = sum(len(tray.ids) for tray in inbox.trays if tray.is_urgent)
        possibly_urgent = sum(len(tray.ids) for tray in inbox.trays if tray.key == "possibly-urgent")
        broken_rules = len(inbox.broken)
    faxes = Fax.objects.filter(project=member.project_id, state=Fax.State.WAITING)
    uploads = _uploads_to_check(member)
    datasets = Dataset.objects.visible_to(member).filter(state=Dataset.State.PREVIEW)
    # A failed import is already counted as an upload.
    failed_jobs = project_jobs.visible_to(member, state=State.FAILED).exclude(group__startswith="upload:")
    disputed, held, comments = (list_subjects(member, name).count() for name in ("disputed", "held", "comments"))
    rows = (
        (urgent, "urgent document,urgent documents", "to sign off", "inbox", ""),
        (possibly_urgent, "document,documents", "that may be urgent", "inbox", ""),
        (broken_rules, "triage rule,triage rules", "no longer working", "inbox", ""),
        (faxes.count(), "fax,faxes", "to file", "mail", ""),
        (uploads.count(), "upload,uploads", f"to check from the last {UPLOAD_DAYS} days", "uploads", "?show=attention"),
        (disputed, "disagreement,disagreements", "to adjudicate", "review", "?list=disputed"),
        (held, "item,items", "flagged or held", "review", "?list=held"),
        (comments, "item,items", "with new comments", "review", "?list=comments"),
        (datasets.count(), "dataset,datasets", "to check before release", "datasets", ""),
        (failed_jobs.count(), "job,jobs", "that failed", "jobs", ""),
    )
    return [
        Notice(count, f"{pluralize(count, nouns)} {text}", reverse(page, args=[member.project.slug]) + query)
        for count, nouns, text, page, query in rows
        if count
    ]


def _uploads_to_check(member: Member) -> QuerySet[Upload]:
    """Recent ones, unless the mail room has dismissed them or the same file has since been imported cleanly."""
    recent = Upload.objects.visible_to(member).filter(created_at__gt=timezone.now() - timedelta(days=UPLOAD_DAYS))
    troubled = needing_attention(recent)
    # A copy whose documents were all skipped as duplicates has repaired nothing.
    clean = recent.filter(state=Upload.State.DONE, added__gt=0).exclude(pk__in=troubled)
    resent = clean.filter(sha256=OuterRef("sha256"), pk__gt=OuterRef("pk"))
    return troubled.exclude(Exists(resent)).exclude(pk__in=DismissedUpload.objects.values("upload"))
