"""How one row's ids, dates, ages and free text are shown: as they are, or de-identified."""

import datetime as dt
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from chartsift.accounts.models import Project
from chartsift.apps.datasets.definitions import AGE, heading_words, units_per_year
from chartsift.apps.datasets.deidentification import pseudonyms
from chartsift.apps.datasets.deidentification.erased_phrases import ErasedPhrases
from chartsift.apps.datasets.deidentification.known_identifiers import merged_patients, row_identifiers
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.models import Patient
from chartsift.apps.documents.text import JoinedText
from chartsift.deid.known_identifiers import Known
from chartsift.deid.redactor import Redactor
from chartsift.deid.replacements import Redacted
from chartsift.errors import UserError
from chartsift.text.dates import parse_date

MAX_SHIFT_DAYS = 365  # days
AGE_CAP = 90
BIRTH = re.compile(r"\b(birth\w*|born|[dy]ob)\b|출생|생년")


@dataclass(frozen=True)
class Deidentifier:
    """What all the rows of a de-identified dataset share."""

    project: Project
    phrases: list[str]
    erased_phrases: ErasedPhrases
    today: dt.date
    counts: Counter[str]
    releases_text: bool

    @cached_property
    def longest_ago(self) -> dt.date:
        """An earlier date, such as a birth date, could show an age over 89."""
        return self.today - dt.timedelta(AGE_CAP * 365.25 - 1)

    @cached_property
    def merged(self) -> dict[int, list[Patient]]:
        return merged_patients(self.project.pk)

    def redact(self, text: str, known: Known, *, is_released: bool = True) -> Redacted:
        if erased := self.erased_phrases.found_in(text):
            known = replace(known, phrases=[*known.phrases, *erased])
        redacted = self._redactor.redact(text, known)
        self.counts[f"redactor {self._redactor.description}"] += 1
        self.counts.update(f"replaced {replacement.kind}" for replacement in redacted.replacements if is_released)
        return redacted

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor()


class IdentifiedRow:
    def __init__(self, row: SnapshotRow) -> None:
        self.row = row

    def own_id(self) -> int | str:
        return self.row.key

    def patient_id(self) -> int | str | None:
        return self.row.patient_id

    def day(self, day: dt.date | None) -> dt.date | None:
        return day

    def age(self, age: float, year: float = 1) -> float | None:
        """`year` is a year's length in the age's unit."""
        return age

    def free_text(self, text: str) -> str:
        """A field's value, a title or an imported cell."""
        return text

    def imported(self, heading: str, cell: str) -> str | None:
        return cell

    @property
    def text(self) -> Redacted:
        return Redacted(self.row.text, ())

    @cached_property
    def pages(self) -> JoinedText:
        """The original's."""
        return self.row.joined


class DeidentifiedRow(IdentifiedRow):
    def __init__(self, row: SnapshotRow, deidentifier: Deidentifier) -> None:
        self.row, self.deidentifier = row, deidentifier
        self._redacted: dict[str, str] = {}

    def own_id(self) -> str:
        return pseudonyms.format_pseudonym("document" if self.row.document_id else "patient", self.row.key)

    def patient_id(self) -> str | None:
        patient_id = self.row.patient_id
        return pseudonyms.pseudonym(self.deidentifier.project, "patient", patient_id) if patient_id else None

    def day(self, day: dt.date | None) -> dt.date | None:
        return day - self._shift if day and day > self.deidentifier.longest_ago else None

    def age(self, age: float, year: float = 1) -> float | None:
        if age >= AGE_CAP * year:
            return AGE_CAP * year
        # An earlier age and the time between two rows would add up to the age that was grouped.
        born, last_day = self.row.birth_date, self.row.last_day
        return None if born and last_day and years_between(born, last_day) >= AGE_CAP else age

    @cached_property
    def text(self) -> Redacted:
        return self.deidentifier.redact(self.row.text, self._known, is_released=self.deidentifier.releases_text)

    def free_text(self, text: str) -> str:
        if text not in self._redacted:
            # Alone, a value lacks the words around it that showed the redactor what it was.
            found = [(kind, words) for kind, words in self._found_in_text if kind == "name" or words in text]
            names = [*self._known.names, *(words for kind, words in found if kind == "name")]
            phrases = [*self._known.phrases, *(words for kind, words in found if kind != "name")]
            self._redacted[text] = self.deidentifier.redact(
                text, replace(self._known, names=names, phrases=phrases)
            ).text
        return self._redacted[text]

    def imported(self, heading: str, cell: str) -> str | None:
        if AGE.search(heading_words(heading)) and (numbers := re.findall(r"\d+(?:\.\d+)?", cell)):
            stated = max(map(float, numbers))
            if (age := self.age(stated, units_per_year(cell, heading))) != stated or cell in numbers:
                return None if age is None else f"{age:g}"
        if BIRTH.search(heading_words(heading)) and re.fullmatch(r"[12]\d{3}", cell):
            return cell if self.day(dt.date(int(cell), 1, 1)) else None  # an early year tells an age over 89
        with suppress(UserError):
            if not cell.isdigit() and (day := parse_date(cell, None)):
                shifted = self.day(day)
                return shifted.isoformat() if shifted else None
        return self.free_text(cell)

    @cached_property
    def _known(self) -> Known:
        return row_identifiers(
            self.row, self.deidentifier.merged.get(self.row.patient_id or 0, ()), self.deidentifier.phrases
        )

    @cached_property
    def _found_in_text(self) -> list[tuple[str, str]]:
        original = self.row.text
        return [(found.kind, original[found.start : found.end]) for found in self.text.replacements] if original else []

    @property
    def _shift(self) -> dt.timedelta:
        owner = self.row.patient_id or -(self.row.document_id or 0)
        return dt.timedelta(1 + pseudonyms.key_of(self.deidentifier.project, "date shift", owner) % MAX_SHIFT_DAYS)


def years_between(born: dt.date, day: dt.date) -> int:
    return day.year - born.year - ((day.month, day.day) < (born.month, born.day))
