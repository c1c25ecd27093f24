"""Runs the mail room's date finder on documents that came another way, such as from a chart."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.utils import timezone

from chartsift.apps.charts.patients.date_proposals import ProposedDate
from chartsift.apps.documents.models import Document, Page, ReadingSettings
from chartsift.linkage.page_text.identifiers import MAX_PAGES
from chartsift.linkage.service_date import find_service_date

MAX_PAGE_CHARACTERS = 20_000  # characters; a text file is one page, however long
MAX_LABEL_CHARACTERS = 40


def find_dates(documents: Sequence[Document], **_: Any) -> dict[int, ProposedDate]:
    pages = Page.objects.filter(document__in=documents, number__lte=MAX_PAGES, reading__isnull=False)
    texts: dict[int, list[str]] = defaultdict(list)
    for document_id, text in pages.order_by("number").values_list("document", "reading__text"):
        texts[document_id].append(text[:MAX_PAGE_CHARACTERS])
    day_first = ReadingSettings.of(documents[0].project_id).day_first
    return {document.pk: _proposal(document, texts[document.pk], day_first) for document in documents}


def _proposal(document: Document, texts: list[str], day_first: bool | None) -> ProposedDate:
    born = document.patient.birth_date if document.patient else None
    found = find_service_date(
        texts, received=timezone.localdate(document.received_at), day_first=day_first, birth_date=born
    )
    quote = ""
    if found.evidence:
        page, start, end = found.evidence
        cells = texts[page][max(0, start - MAX_LABEL_CHARACTERS) : end].splitlines()[-1].split("\t")
        # A caption may stand in the cell before the date's.
        quote = cells[-1] if ":" in cells[-1] else " ".join(cells[-2:])
    return ProposedDate([found.date] if found.date else found.choices, found.reason, quote.strip())
