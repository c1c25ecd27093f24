"""Writes a long document's table of contents, by proposing splits, dates and types as for a fax."""

from django.db import transaction

from chartsift.apps.charts.models import ContentsEntry
from chartsift.apps.charts.patients.contents import queue_descriptions
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import texts_of
from chartsift.apps.mailroom import page_labels
from chartsift.apps.mailroom.models import Fax, Sheet
from chartsift.apps.mailroom.page_analysis import image_loader
from chartsift.apps.mailroom.proposal_models import classify_pages
from chartsift.apps.mailroom.proposals import SLICE_SECONDS, PartProposer
from chartsift.apps.models.online.model_cache import TimeSlice
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue
from chartsift.linkage.page_text.titles import page_title
from chartsift.linkage.splitting.boundary_features import fax_features
from chartsift.linkage.splitting.page_features import FaxPageInput

ENTRIES_AT_ONCE = 50
MIN_TYPE_CONFIDENCE = 0.5


def split(job: Job) -> None:
    """A blank page stays with the report before it."""
    document = Document.objects.filter(pk=job.payload["document"]).first()
    if document is None:
        return
    pages = document.pages.order_by("number")
    sheets = [Sheet(number=page.number, page=page) for page in pages]
    rows = pages.values_list("reading__text", "reading__words", "image").iterator(100)
    features = fax_features(FaxPageInput(text or "", words or (), image_loader(name)) for text, words, name in rows)
    for sheet, found in zip(sheets, features, strict=True):
        sheet.features = found
    classify_pages(document.project_id, sheets)
    texts = {page.number: page.text for page in texts_of([document.pk])[document.pk].pages}
    entries: list[ContentsEntry] = []
    for sheet in sheets:
        is_cover, follows_cover = sheet.guess == page_labels.COVER, bool(entries) and entries[-1].is_cover
        starts = sheet.guess == page_labels.STARTS or (follows_cover and sheet.guess != page_labels.BLANK)
        if is_cover or starts or not entries:
            entries.append(ContentsEntry(document=document, first_page=sheet.number, is_cover=is_cover))
        entries[-1].last_page = sheet.number
        entries[-1].title = entries[-1].title or (
            "Cover sheet" if is_cover else page_title(texts.get(sheet.number, ""))
        )
    with transaction.atomic():
        job.report()
        ContentsEntry.objects.filter(document=document).delete()
        ContentsEntry.objects.bulk_create(entries)
        queue_descriptions(document.project_id)


def describe(job: Job) -> None:
    """Propose the date and type of the project's pending entries, newest first."""
    pending = ContentsEntry.objects.filter(is_pending=True, document__project=job.project_id)
    # The proposer needs only a fax's project and its time of arrival.
    fax = Fax(pk=0, project_id=job.project_id or 0)
    proposer, time_slice = PartProposer(fax), TimeSlice(SLICE_SECONDS)
    for entry in pending.select_related("document").order_by("-pk")[:ENTRIES_AT_ONCE]:
        fax.received_at, patient_id = entry.document.received_at, entry.document.patient_id
        pages = entry.document.pages.filter(number__range=(entry.first_page, entry.last_page)).order_by("number")
        sheets = [Sheet(number=page.number, page=page) for page in pages]
        found = proposer.propose(sheets, {"pages": [sheet.number for sheet in sheets], "patient": patient_id}).details
        proposed = found.get("type")
        is_typed = proposed and proposed["values"] and proposed["confidence"] >= MIN_TYPE_CONFIDENCE
        with transaction.atomic():
            job.report()
            pending.filter(pk=entry.pk, document__patient=patient_id).update(
                is_pending=False,
                clinical_date=found["date"],
                type=proposed["values"][0]["option"] if is_typed and not entry.is_cover else None,
                other_patient_pages=found["strangers"].get(str(patient_id), []),
            )
        if time_slice.is_over:
            break
    if pending.exists():
        raise Continue
