"""An original fax is deleted with any patient in it. Other patients' pages move out first, and can be refiled."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db.models import F, Q

from chartsift.apps.documents.models import Document, Page
from chartsift.apps.erasure.rewritten_files import RewrittenFiles
from chartsift.apps.erasure.scope import ErasureScope, ids_of
from chartsift.apps.mailroom import schedule
from chartsift.apps.mailroom.models import Fax, SetAsideReason, Sheet


@dataclass(frozen=True)
class FaxPartition:
    fax: Fax
    staying: list[Sheet]
    going: list[Sheet]

    @property
    def lost_aside(self) -> list[int]:
        return [sheet.number for sheet in self.going if sheet.aside]


def partition_faxes(scope: ErasureScope) -> Iterator[FaxPartition]:
    """Each fax that has a page in a document to be deleted."""
    ids = scope.document_ids
    hit = ids_of(Sheet.objects.filter(original_page__document__in=ids), "fax")
    hit |= ids_of(Sheet.objects.filter(page__document__in=ids), "fax")
    for fax in Fax.objects.filter(Q(pk__in=hit) | Q(document__in=ids)).order_by("pk"):
        rows = fax.sheets.select_related("original_page__document", "page__document", "page__reading")
        sheets = list(rows.defer("features", "page__reading__words").order_by("number"))
        staying = set(_staying(scope, sheets))
        yield FaxPartition(fax, [s for s in sheets if s in staying], [s for s in sheets if s not in staying])


def _staying(scope: ErasureScope, sheets: Sequence[Sheet]) -> list[Sheet]:
    """A page that was set aside and names nobody is attributed to the patient of the page before."""
    staying, is_shared, follows_another = [], False, False
    for sheet in sheets:
        document, text = sheet.page.document, sheet.page.reading.text if sheet.page.reading else None
        is_here = scope.document_ids.isdisjoint([document.pk, sheet.original_page.document_id])
        if is_here or not document.superseded_at:
            stays = follows_another = document.pk not in scope.document_ids
        elif sheet.named_patient_id:
            is_theirs = sheet.named_patient_id in scope.patient_ids or scope.likely_identifiers.are_in(text or "")
            stays = follows_another = not is_theirs
        elif text is None or document.patient_id in scope.patient_ids or scope.possible_identifiers.are_in(text):
            stays = follows_another = False
        else:
            # A page that was sent twice may be a copy of any patient's.
            stays = sheet.aside in (SetAsideReason.COVER, SetAsideReason.BLANK) or (
                follows_another and sheet.aside != SetAsideReason.REPEAT
            )
        is_shared |= follows_another
        staying += [sheet] * stays
    return staying if is_shared else []


def pages_that_stay(scope: ErasureScope) -> dict[str, list[int]]:
    """The page numbers to keep, for each stored file that will be deleted."""
    numbers = defaultdict(set)
    for page in (sheet.original_page for one in partition_faxes(scope) for sheet in one.staying):
        if page.document_id in scope.document_ids and page.document.file:
            numbers[page.document.file.name or ""].add(page.number)
    return {name: sorted(theirs) for name, theirs in numbers.items()}


def keep_others_pages(scope: ErasureScope, rewritten: RewrittenFiles) -> None:
    """Call this before reading `scope.page_ids`, which is cached."""
    for one in list(partition_faxes(scope)):
        if one.staying:
            _move_out(scope, one, rewritten)
    # Keep the sheets that name them in another patient's document, or refiling it would drop those pages.
    naming = Sheet.objects.filter(named_patient__in=scope.patient_ids, page__document__superseded_at=None)
    naming.exclude(page__document__in=scope.document_ids).update(named_patient=None, reason="")


def _move_out(scope: ErasureScope, one: FaxPartition, rewritten: RewrittenFiles) -> None:
    by_document = defaultdict(list)
    for sheet in one.staying:
        if sheet.original_page.document_id in scope.document_ids:
            by_document[sheet.original_page.document].append(sheet)
    for old, sheets in by_document.items():
        excerpt = rewritten.get(old.file.name or "")
        # A page is read by its number. One that could not be copied comes after the file's last.
        copied = excerpt["pages"] if excerpt else []
        sheets.sort(key=lambda sheet: (sheet.original_page.number not in copied, sheet.original_page.number))
        fits = excerpt and copied == [sheet.original_page.number for sheet in sheets[: len(copied)]]
        file = excerpt["stored"] if excerpt and fits else ""
        remainder = _remainder_document(old, one.fax, len(sheets), scope.patient_ids, file)
        pages = [sheet.original_page for sheet in sheets]
        for number, page in enumerate(pages, 1):
            page.document, page.number, page.is_waiting = remainder, number, False
        Page.objects.bulk_update(pages, ["document", "number", "is_waiting"], 500)
        remainder.superseded_by.add(*{sheet.page.document_id for sheet in sheets} - scope.document_ids)
    staying = Sheet.objects.filter(pk__in=[sheet.pk for sheet in one.staying])
    staying.filter(page__document__in=scope.document_ids).update(page=F("original_page"))
    # A page's features depend on its neighbours, so the fax is analysed again.
    staying.update(features=None, reason="")
    one.fax.proposals.all().delete()
    document_id = one.fax.document_id
    if document_id in scope.document_ids:
        document_id = one.staying[0].original_page.document_id
    Fax.objects.filter(pk=one.fax.pk).update(document=document_id, signature=[], draft=None, version=F("version") + 1)
    schedule.enqueue_for_fax(schedule.ANALYSE, one.fax)


def _remainder_document(old: Document, fax: Fax, pages: int, erased: list[int], file: str) -> Document:
    """The old title and metadata are not copied, since they may name the patient."""
    return Document.objects.create(
        **{name: getattr(old, name) for name in ("project_id", "upload_id", "received_at", "superseded_at", "mail")},
        patient_id=None if old.patient_id in erased else old.patient_id,
        identity=(identity := uuid.uuid4()),
        content_hash=identity,
        title=f"Fax {fax.pk}, without an erased patient's pages",
        file=file,
        page_count=pages,
        state=Document.State.READY,
        is_audit=old.is_audit,
    )
