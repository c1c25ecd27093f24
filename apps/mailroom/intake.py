"""Turns incoming scans into faxes, and updates faxes when their documents change elsewhere."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import F
from django.http import Http404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right, Role
from chartsift.apps.documents.bulk_writes import update_rows
from chartsift.apps.documents.importing.filing import lock_project
from chartsift.apps.documents.models import Document
from chartsift.apps.mailroom import leases, schedule
from chartsift.apps.mailroom.models import Fax, MailSettings, SetAsideReason, Sheet
from chartsift.apps.mailroom.outbound import deliveries
from chartsift.errors import ConflictError, UserError


def is_expected(member: Member) -> bool:
    intake = MailSettings.of(member.project_id).intake
    return intake == MailSettings.Intake.ALL or (intake == MailSettings.Intake.CLERKS and Role.CLERK in member.roles)


def add_faxes(document_ids: list[int], **_: Any) -> None:
    for document in Document.objects.filter(pk__in=document_ids, mail="").select_for_update(no_key=True):
        _add_fax(document, Document.Mail.WAITING, Fax.State.READING)


def after_ocr(project_id: int, document_ids: list[int], **_: Any) -> None:
    waiting = Document.objects.filter(project=project_id, mail=Document.Mail.WAITING)
    if ids := set(waiting.values_list("pk", flat=True)).intersection(document_ids):
        for fax in Fax.objects.filter(document__in=ids).only("project"):
            schedule.enqueue_for_fax(schedule.ANALYSE, fax)


def after_change(document_ids: list[int], **_: Any) -> None:
    """Discard drafts, which would otherwise restore the document's old patient or date."""
    changed = Sheet.objects.filter(page__document__in=document_ids, page__document__mail=Document.Mail.FILED)
    Fax.objects.filter(pk__in=changed.values("fax")).update(draft=None, version=F("version") + 1)


def after_replacement(project_id: int, document_ids: list[int], is_regrouped: bool = False, **_: Any) -> None:
    """Set pages aside when an import corrects or withdraws their document, or a later fax replaces it."""
    sheets = Sheet.objects.filter(page__document__in=document_ids, aside="")
    if is_regrouped or not (fax_ids := set(sheets.values_list("fax", flat=True))):
        return
    faxes = Fax.objects.filter(pk__in=fax_ids)
    faxes.update(draft=None, version=F("version") + 1)
    sheets.update(aside=SetAsideReason.REPLACED)
    Document.objects.filter(pk__in=document_ids, mail=Document.Mail.WAITING).update(mail=Document.Mail.SORTED)
    faxes.exclude(sheets__page__document__mail=Document.Mail.WAITING).update(state=Fax.State.FILED)
    deliveries.queue_deliveries(project_id, [], document_ids)


@transaction.atomic
def open_as_fax(member: Member, document_ids: Sequence[int]) -> Fax:
    """Combine scans into one fax, in order, to split or join them. Each brings the rest of its own fax."""
    member.require(Right.FILE)
    lock_project(member.project_id)
    found = Document.objects.visible_to(member).in_bulk(document_ids)
    if found.keys() != set(document_ids):
        raise Http404
    documents = [found[pk] for pk in dict.fromkeys(document_ids)]
    fax, *others = dict.fromkeys(_fax_containing(member, document) for document in documents)
    if others:
        _join(member, fax, others, documents)
    audit.record(member, "fax.taken_in", fax, documents=list(found))
    return fax


def _add_fax(document: Document, mail: str, state: str) -> Fax:
    Document.objects.filter(pk=document.pk).update(mail=mail)
    fax = Fax.objects.create(
        project_id=document.project_id, document=document, received_at=document.received_at, state=state
    )
    pages = document.pages.values_list("pk", "number")
    Sheet.objects.bulk_create(Sheet(fax=fax, number=n, original_page_id=pk, page_id=pk) for pk, n in pages)
    if document.state != Document.State.READING:
        schedule.enqueue_for_fax(schedule.ANALYSE, fax)
    return fax


def _fax_containing(member: Member, document: Document) -> Fax:
    sheets = Sheet.objects.values_list("fax", flat=True)
    fax_id = sheets.filter(page__document=document).first() or sheets.filter(original_page__document=document).first()
    if fax_id:
        return leases.locked(member, fax_id)
    if document.superseded_at:
        raise ConflictError("This document has been superseded. Open the one that took its place.")
    if not document.is_scan:
        raise UserError("Only a scan can be split or joined.")
    if document.state == Document.State.READING:
        raise ConflictError("This document is still being processed. Try again when it is ready.")
    return _add_fax(document, Document.Mail.FILED, Fax.State.FILED)


def _join(member: Member, fax: Fax, others: list[Fax], documents: list[Document]) -> None:
    faxes = [fax, *others]
    for one in faxes:
        leases.check_available(member, one)
    all_sheets = Sheet.objects.filter(fax__in=faxes).select_related("page").defer("features")
    sheets = sorted(all_sheets, key=lambda sheet: (faxes.index(Fax(pk=sheet.fax_id)), sheet.number))
    positions = {document.pk: place for place, document in enumerate(documents, 1)}
    first = next((n for n, sheet in enumerate(sheets) if sheet.page.document_id == documents[0].pk), 0)
    before, after = {sheet.pk for sheet in sheets[:first]}, len(positions) + 1
    sheets.sort(key=lambda sheet: positions.get(sheet.page.document_id, 0 if sheet.pk in before else after))
    for number, sheet in enumerate(sheets, 1):
        sheet.fax_id, sheet.number = fax.pk, number
    update_rows(Sheet, ("fax_id", "number"), sheets)
    if any(one.state == Fax.State.WAITING for one in others):
        fax.state = Fax.State.WAITING
    fax.received_at, fax.draft, fax.version = min(one.received_at for one in faxes), None, fax.version + 1
    fax.repeats = None
    fax.save()
    fax.proposals.all().delete()
    Fax.objects.filter(pk__in=[one.pk for one in others]).delete()
    schedule.enqueue_for_fax(schedule.PROPOSE, fax)
