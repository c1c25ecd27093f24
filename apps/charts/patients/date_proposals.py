"""Proposes the date that an undated document prints, for a person to confirm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from django.db.models import Count
from django.utils import timezone

from chartsift.apps.charts.models import ContentsEntry
from chartsift.apps.charts.patients.contents import Contents
from chartsift.apps.documents.models import Document, Page, ReadingSettings
from chartsift.apps.documents.patients import date_problem
from chartsift.linkage.page_text.identifiers import MAX_PAGES
from chartsift.linkage.service_date import find_service_date

MAX_DOCUMENTS = 100  # for one request
MAX_PAGE_CHARACTERS = 20_000  # A text file is one page, however long.
MAX_LABEL_CHARACTERS = 40


@dataclass(frozen=True)
class ProposedDate:
    days: Sequence[date]
    """Two, if it is unclear whether the day or the month comes first."""
    reason: str
    quote: str


def propose_dates(documents: Sequence[Document]) -> dict[int, ProposedDate]:
    """Faxes in the mail room are skipped, as are documents that hold reports of several days."""
    undated = [
        document
        for document in documents
        if not document.clinical_date and not document.superseded_at and document.mail != Document.Mail.WAITING
    ][:MAX_DOCUMENTS]
    if not undated:
        return {}
    entries = ContentsEntry.objects.filter(document__in=undated).values("document")
    several = entries.annotate(dates=Count("clinical_date", distinct=True)).filter(dates__gt=1)
    mixed = set(several.values_list("document", flat=True))
    pages = Page.objects.filter(document__in=undated, number__lte=MAX_PAGES, reading__isnull=False)
    texts: dict[int, list[str]] = defaultdict(list)
    for document_id, text in pages.order_by("number").values_list("document", "reading__text"):
        texts[document_id].append(text[:MAX_PAGE_CHARACTERS])
    day_first = ReadingSettings.of(undated[0].project_id).day_first
    proposals = {
        document.pk: _proposal(document, texts[document.pk], day_first)
        for document in undated
        if document.pk not in mixed
    }
    return {pk: proposal for pk, proposal in proposals.items() if proposal.days}


def with_proposed_dates(contents: Mapping[int, Contents]) -> dict[int, Contents]:
    """Dates a short undated document by what it prints, as its table of contents dates the reports of a long one."""
    short = (one.document for one in contents.values() if not one.entries and not one.is_pending)
    proposals = propose_dates(sorted(short, key=lambda document: -document.pk))
    days = {pk: proposal.days[0] for pk, proposal in proposals.items() if len(proposal.days) == 1}
    return {pk: replace(one, proposed_date=days[pk]) if pk in days else one for pk, one in contents.items()}


def _proposal(document: Document, texts: list[str], day_first: bool | None) -> ProposedDate:
    born = document.patient.birth_date if document.patient else None
    received = timezone.localdate(document.received_at)
    found = find_service_date(texts, received=received, day_first=day_first, birth_date=born)
    quote = ""
    if found.evidence:
        page, start, end = found.evidence
        cells = texts[page][max(0, start - MAX_LABEL_CHARACTERS) : end].splitlines()[-1].split("\t")
        # The label may be in the cell before the date's.
        quote = cells[-1] if ":" in cells[-1] else " ".join(cells[-2:])
    days = [day for day in ([found.date] if found.date else found.choices) if not date_problem(day, document.patient)]
    return ProposedDate(days, found.reason, quote.strip())
