"""The medications that a patient's documents mention. Nothing here decides what the patient takes now."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact
from chartsift.apps.charts.patients.group_rows import GroupRow, group_rows
from chartsift.apps.charts.patients.sources import FactSources

DRUG = "med_drug"
_STATUS_LABELS = {"taking": "Was taking"}


@dataclass(frozen=True)
class DrugMention:
    row: GroupRow

    @property
    def dose(self) -> str:
        return self.row.text("med_dose")

    @property
    def route(self) -> str:
        return self.row.text("med_route")

    @property
    def frequency(self) -> str:
        return self.row.text("med_frequency")

    @property
    def status(self) -> str:
        return self.row.option("med_status")

    @property
    def label(self) -> str:
        """In the past tense, since it is what one report said."""
        said = _STATUS_LABELS.get(self.status, self.row.text("med_status")) or "Mentioned"
        details = ", ".join(filter(None, (self.dose, self.route.lower(), self.frequency)))
        return f"{said}: {details}" if details else said


@dataclass(frozen=True)
class MentionedDrug:
    name: str
    mentions: list[DrugMention]
    """Newest first, with the undated last."""

    @property
    def is_allergy(self) -> bool:
        return any(mention.status == "allergy" for mention in self.mentions)


def mentioned_drugs(form: Form, facts: Iterable[Fact], sources: FactSources) -> list[MentionedDrug]:
    """Those that any document calls an allergy come first, and then the others by name."""
    by_drug = defaultdict(list)
    rows = group_rows(form, facts, sources, DRUG)
    for row in sorted(rows, key=lambda row: row.source.date or date.min, reverse=True):
        by_drug[row.text(DRUG)].append(DrugMention(row))
    drugs = (MentionedDrug(name, mentions) for name, mentions in by_drug.items())
    return sorted(drugs, key=lambda drug: (not drug.is_allergy, drug.name.casefold()))
