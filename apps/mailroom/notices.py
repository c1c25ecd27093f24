"""Notices about failed uploads and incomplete faxes, shown until someone dismisses them."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import signals
from chartsift.apps.documents.importing.filing import lock_project
from chartsift.apps.documents.models import NOT_READ, Document, Page, Upload
from chartsift.apps.mailroom import daily_counts, leases
from chartsift.apps.mailroom.models import DUPLICATE_REASONS, DismissedUpload, Fax, SetAsideReason, Sheet

RECENT = timedelta(days=7)


def files_without_fax(member: Member) -> QuerySet[Upload]:
    """Failed uploads, and the member's own recent ones that produced no fax, such as tables and duplicates."""
    member.require(Right.FILE)
    ended = Upload.objects.filter(project=member.project_id, is_mail=True).exclude(pk__in=Upload.objects.active())
    gave_fax = Document.objects.filter(upload=OuterRef("pk")).exclude(mail="")
    is_own = Q(uploaded_by=member.user_id, created_at__gt=timezone.now() - RECENT) & ~Q(kind="zip")
    is_refused = Q(kind="document", state=Upload.State.FAILED)
    is_lost = daily_counts.UNOPENED | Q(kind="zip", problems__is_warning=False)
    found = ended.filter(is_lost | ((is_own | is_refused) & ~Exists(gave_fax)))
    first_copy = Fax.objects.filter(project=member.project_id, document__upload__sha256=OuterRef("sha256"))
    found = Upload.objects.filter(pk__in=found).exclude(Exists(DismissedUpload.objects.filter(upload=OuterRef("pk"))))
    return found.annotate(earlier_fax=Subquery(first_copy.order_by("pk").values("pk")[:1]))


def incomplete_faxes(member: Member) -> QuerySet[Fax]:
    """Filed faxes with an unreadable page, unless a later fax has replaced that part."""
    previous = Sheet.objects.filter(fax=OuterRef("fax"), number=OuterRef("number") - 1)
    failed = Sheet.objects.filter(page__trouble=Page.Trouble.FAILED).exclude(aside__in=DUPLICATE_REASONS)
    failed = failed.filter(~Exists(previous.filter(aside=SetAsideReason.REPLACED)))
    filed = leases.faxes_of(member).filter(state=Fax.State.FILED, is_warning_dismissed=False)
    return filed.filter(pk__in=failed.values("fax"))


def documents_with_warnings(fax: Fax) -> QuerySet[Document]:
    holding_pages = Document.objects.current().filter(pk__in=fax.sheets.values("page__document"))
    return holding_pages.filter(metadata__has_key=NOT_READ).order_by("pk")


def warnings_of(fax: Fax) -> list[str]:
    """Warnings about the fax's missing and unreadable pages."""
    found = list(dict.fromkeys(document.metadata[NOT_READ] for document in documents_with_warnings(fax)))
    failed = fax.sheets.filter(page__trouble=Page.Trouble.FAILED).order_by("number")
    if first := failed.values_list("number", "page__error").first():
        more = failed.count() - 1
        found.append(f"Page {first[0]}{f' and {more:,} more' if more else ''} could not be read. {first[1]}")
    return found


@transaction.atomic
def clear_warnings(member: Member, fax_id: int) -> None:
    """Remove the missing-page warnings from a filed fax's documents. Unreadable pages stay marked."""
    lock_project(member.project_id)
    fax = leases.locked(member, fax_id)
    leases.check_available(member, fax)
    documents = list(documents_with_warnings(fax).filter(mail=Document.Mail.FILED))
    for document in documents:
        del document.metadata[NOT_READ]
        document.save(update_fields=["metadata"])
    if ids := [document.pk for document in documents]:
        Fax.objects.filter(pk=fax.pk).update(is_warning_dismissed=True)
        audit.record(member, "fax.warnings_cleared", fax, documents=ids)
        signals.documents_changed.send(None, project_id=member.project_id, document_ids=ids)


@transaction.atomic
def dismiss(member: Member, *, upload_ids: Collection[int], fax_ids: Collection[int]) -> None:
    """Dismiss notices. The daily count and the documents keep their own warnings."""
    uploads = list(files_without_fax(member).filter(pk__in=upload_ids).values_list("pk", flat=True))
    faxes = list(incomplete_faxes(member).filter(pk__in=fax_ids).values_list("pk", flat=True))
    DismissedUpload.objects.bulk_create([DismissedUpload(upload_id=pk) for pk in uploads], ignore_conflicts=True)
    Fax.objects.filter(pk__in=faxes).update(is_warning_dismissed=True)
    if uploads or faxes:
        audit.record(member, "mail.warnings_dismissed", uploads=uploads, faxes=faxes)
