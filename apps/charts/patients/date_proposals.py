"""The date that an undated document prints, for a person to confirm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import cast

from django.dispatch import Signal

from chartsift.apps.documents.models import Document
from chartsift.apps.documents.patients import date_problem

MAX_DOCUMENTS = 20  # for one page

# The date finder belongs to the mail room, which is a layer above. Carries `documents`, of one project.
# The receiver returns a `ProposedDate` for each id.
dates_wanted = Signal()


@dataclass(frozen=True)
class ProposedDate:
    days: Sequence[date]
    """Two, if it cannot be told whether the day comes first."""
    reason: str
    quote: str


def propose_dates(documents: Sequence[Document]) -> dict[int, ProposedDate]:
    """A fax that waits for a clerk may hold several documents, and gets its dates when it is filed."""
    undated = [
        document
        for document in documents
        if not document.clinical_date and not document.superseded_at and document.mail != Document.Mail.WAITING
    ][:MAX_DOCUMENTS]
    if not undated:
        return {}
    found = cast(dict[int, ProposedDate], dates_wanted.send(None, documents=undated)[0][1])
    return {
        document.pk: replace(found[document.pk], days=days)
        for document in undated
        if (days := [day for day in found[document.pk].days if not date_problem(day, document.patient)])
    }
