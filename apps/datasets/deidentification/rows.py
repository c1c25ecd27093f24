"""How one row's ids, dates, ages and free text are released: unchanged, de-identified, or under Safe Harbor."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from chartsift.apps.datasets import headings
from chartsift.apps.datasets.definitions import AGE_CAP, MAX_SHIFT_DAYS
from chartsift.apps.datasets.deidentification import pseudonyms
from chartsift.apps.datasets.deidentification.deidentifier import Deidentifier
from chartsift.apps.datasets.deidentification.identifying_questions import is_of_kind
from chartsift.apps.datasets.deidentification.known_identifiers import MIN_DIGITS, is_plain_wording
from chartsift.apps.datasets.deidentification.marks import SUSPECT, Mark, RowMarks, text_digest
from chartsift.apps.datasets.deidentification.phrases import word_key
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.text import JoinedText, ReadingSpan
from chartsift.deid import replacements
from chartsift.deid.known_identifiers import Known, ProjectIdentifiers
from chartsift.deid.replacements import OLD_AGE, Redacted, Span
from chartsift.deid.surrogates import Surrogates
from chartsift.errors import UserError
from chartsift.text.dates import parse_date

FIRST_YEAR, LAST_YEAR = 1800, 2200
_OLD_AGE = re.compile(r"(?<![\d.])(9\d|1[0-2]\d)(?!\d)")
_WRITTEN_AGE = re.compile(
    r"(?i)(?P<label>\baged?\W{0,3})?(?<![\d.])(?P<age>\d\d)(?!\d)"
    r"(?(label)|(?=[ /-]?(?:y(?:ears?|rs?|o)?[mf]?\b|[mf]\b|세)))"
)
_DECIMAL = re.compile(r"\d{1,3}\.\d{1,3}")
_YEAR = re.compile(r"(?<!\d)(1[89]|20)\d\d(?!\d)")


class IdentifiedRow:
    """Releases everything unchanged. In a subclass, a method that returns None withholds the value."""

    def __init__(self, row: SnapshotRow) -> None:
        self.row = row

    def own_id(self) -> int | str:
        return self.row.key

    def patient_id(self) -> int | str | None:
        return self.row.patient_id

    def date(self, day: dt.date | None) -> dt.date | int | None:
        return day

    def days_from_index(self, day: dt.date | None) -> int | None:
        """Withheld with either date, since days from a birth date are an age."""
        index_date = self.row.index_date
        if not (day and index_date and self.date(day) and self.date(index_date)):
            return None
        return (day - index_date).days

    def year(self, value: float) -> float | None:
        """A number that holds a calendar year, or a date written like 20240305."""
        return value

    def age(self, age: float, units_per_year: float = 1) -> float | None:
        return age

    def number(self, value: float) -> float | None:
        """A number without a unit, which could be an id."""
        return value

    def free_text(self, text: str, kind: str = "") -> str | None:
        """A field's value or a title. With `kind`, the whole text is an identifier."""
        return text

    def cell(self, heading: str, cell: str, *, is_number: bool = False) -> str | None:
        """Text whose heading may show that it is an age, a year or a date. With `is_number`, it is no date."""
        return cell

    @property
    def text(self) -> Redacted:
        return Redacted(self.row.text, ())

    @cached_property
    def pages(self) -> JoinedText:
        """Of the original text."""
        return self.row.joined


class DeidentifiedRow(IdentifiedRow):
    def __init__(self, row: SnapshotRow, deidentifier: Deidentifier) -> None:
        self.row, self.deidentifier = row, deidentifier
        self.marks: RowMarks = {}
        self.removed: list[str] = []
        """The words that were taken out of the released texts."""
        self._suspects: dict[str, float] = {}
        self._redacted: dict[tuple[str, str, bool], str] = {}

    @property
    def risk(self) -> float:
        """The chance that at least one suspect is an identifier, if their scores were independent probabilities."""
        return 1 - math.prod(1 - score for score in self._suspects.values())

    def own_id(self) -> str:
        return pseudonyms.format_pseudonym(self.deidentifier.definition.unit, self.row.key)

    def patient_id(self) -> str | None:
        purpose = self.deidentifier.definition.pseudonym_purpose("patient")
        patient_id = self.row.patient_id
        return pseudonyms.pseudonym(self.deidentifier.project, purpose, patient_id) if patient_id else None

    def date(self, day: dt.date | None) -> dt.date | int | None:
        return day - self._shift if day and day >= self.deidentifier.earliest_date else None

    def year(self, value: float) -> float | None:
        if FIRST_YEAR <= value <= LAST_YEAR:
            year = int(value)
            if self.date(dt.date(year, 1, 1)) is None:
                return None
            return value - year + (dt.date(year, 7, 1) - self._shift).year
        if FIRST_YEAR <= value // 10_000 <= LAST_YEAR:
            with suppress(ValueError):
                day = self.date(dt.date.fromisoformat(f"{value:.0f}"))
                return float(f"{day:%Y%m%d}") if isinstance(day, dt.date) else day
        # Any other long number may be a date in another order, such as 5032024 or 202403.
        return None if abs(value) >= 10_000 else value

    def age(self, age: float, units_per_year: float = 1) -> float | None:
        if units_per_year == 1 and FIRST_YEAR <= age <= LAST_YEAR:  # as in "Age or year at diagnosis"
            return self.year(age)
        if abs(age) >= AGE_CAP * units_per_year:  # Days to birth are negative.
            return AGE_CAP * units_per_year * (-1 if age < 0 else 1)
        return None if self._reaches_age_cap else age

    @property
    def _reaches_age_cap(self) -> bool:
        """If so, an earlier age and the time between two rows would add up to the age that was capped."""
        born, last_day = self.row.birth_date, self.row.last_day
        return bool(born and last_day and years_between(born, last_day) >= AGE_CAP)

    def number(self, value: float) -> float | None:
        is_long = value.is_integer() and value >= 10 ** (MIN_DIGITS - 1)
        return None if is_long and self.deidentifier.is_number_on_file(int(value)) else value

    @cached_property
    def text(self) -> Redacted:
        is_released = self.deidentifier.definition.has_text
        more = [*self._marked_ages_and_years(), *self._earlier_ages()]
        return self._redact(self.row.text, self._known[0], more, is_released=is_released)

    def free_text(self, text: str, kind: str = "") -> str | None:
        # Alone, 1.05 looks like a date. In its document, the words around it showed whether it is one.
        is_in_text = bool(_DECIMAL.fullmatch(text)) and text in self.row.text
        return self._value(text, kind, is_in_text and not any(text in words for _, words in self._found_in_text))

    def _value(self, text: str, kind: str, is_number: bool) -> str:
        if (text, kind, is_number) not in self._redacted:
            # A value lacks the context that identified it in the document, so the document's finds are added.
            found = [
                (its_kind, words) for its_kind, words in self._found_in_text if its_kind == "name" or words in text
            ]
            known = self._known[0]
            known = replace(known, names=[*known.names, *(words for its_kind, words in found if its_kind == "name")])
            spans = [Span(0, len(text), kind)] if is_of_kind(kind, text) else []
            spans += [
                Span(*match.span(), its_kind)
                for its_kind, words in found
                for match in re.finditer(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", text)
            ]
            self._redacted[text, kind, is_number] = self._redact(text, known, spans, is_number=is_number).text
        return self._redacted[text, kind, is_number]

    def cell(self, heading: str, cell: str, *, is_number: bool = False) -> str | None:
        words = headings.heading_words(heading)
        if headings.AGE.search(words) and (numbers := re.findall(r"\d+(?:\.\d+)?", cell)):
            stated = max(map(float, numbers))
            if (age := self.age(stated, headings.units_per_year(cell, heading))) != stated or cell in numbers:
                return self._converted(cell, age)
        if headings.YEAR.search(words) and re.fullmatch(r"[12]\d{3}(\d{4})?(\.0)?", cell):
            return self._converted(cell, self.year(float(cell)))
        with suppress(UserError):
            if not cell.isdigit() and (day := parse_date(cell, None)):
                return self._converted(cell, self.date(day))
        redacted = self._value(cell, headings.identifier_kind(heading), is_number)
        return self._with_years_shifted(redacted) if redacted and headings.YEAR.search(words) else redacted

    def _with_years_shifted(self, text: str) -> str | None:
        """For the years that redaction left as they were, as in "about 2015". A surrogate is shifted already."""
        marks = self.marks.get(text_digest(text), [])
        for year in _YEAR.finditer(text):
            if not any(mark.kind != SUSPECT and mark.start <= year.start() < mark.end for mark in marks):
                if not (shifted := self._converted(year[0], self.year(float(year[0])))):
                    return None
                text = text[: year.start()] + shifted + text[year.end() :]
        if marks:
            self.marks[text_digest(text)] = marks
        return text

    def _converted(self, cell: str, value: dt.date | float | None) -> str | None:
        written = None if value is None else str(value) if isinstance(value, dt.date) else f"{value:.15g}"
        if written != cell:
            self.removed.append(cell)
        if written and isinstance(value, dt.date):  # Or else a reviewer would take it for a true date.
            self.marks[text_digest(written)] = [Mark(0, len(written), "date", 0)]
        return written

    def _marked_ages_and_years(self) -> Iterator[Span]:
        """A span would otherwise point from a capped age or a shifted year to the true one."""
        ages, years = self.deidentifier.age_and_year_questions
        for fact in self.row.facts:
            if fact.question in ages or fact.question in years:
                number, kind = (_OLD_AGE, OLD_AGE) if fact.question in ages else (_YEAR, "date")
                for place in filter(None, (self.pages.range_of(ReadingSpan(**span)) for span in fact.spans or ())):
                    for match in number.finditer(self.row.text, *place):
                        if match[0] in fact.text:
                            yield Span(*match.span(), kind)

    def _earlier_ages(self) -> Iterator[Span]:
        """What `age` withholds from the table also goes from the text."""
        if self._reaches_age_cap and self.row.birth_date and self.row.day:
            own = years_between(self.row.birth_date, self.row.day)
            for match in _WRITTEN_AGE.finditer(self.row.text):
                if abs(int(match["age"]) - own) <= 1 and int(match["age"]) < AGE_CAP:
                    yield Span(*match.span("age"), "redacted")

    def _places(self, text: str) -> Iterator[Span]:
        """A town called Normal or Reading does not take "normal" or "reading" out of the text."""
        for span in ProjectIdentifiers(addresses=self._known[1]).find(text) if self._known[1] else ():
            if not is_plain_wording(text[span.start : span.end]):
                yield span

    def _redact(
        self, text: str, known: Known, more: Iterable[Span], *, is_released: bool = True, is_number: bool = False
    ) -> Redacted:
        detection = self.deidentifier.detect(self.row, text, known, is_number=is_number)
        more = (span for span in more if not (is_number and span.kind == "date"))
        redacted = replacements.replace(text, [*more, *self._places(text), *detection.spans], self._surrogates)
        if is_released:
            self.deidentifier.counts.update(f"replaced {one.kind}" for one in redacted.replacements)
            self.removed += [text[one.start : one.end] for one in redacted.replacements]
            if marks := self.deidentifier.marks(text, detection, redacted):
                self.marks[text_digest(redacted.text)] = marks
            for start, end, _, score, _ in (mark for mark in marks if mark.kind == SUSPECT):
                key = word_key(redacted.text[start:end])
                self._suspects[key] = max(score, self._suspects.get(key, 0))
        return redacted

    @cached_property
    def _known(self) -> tuple[Known, list[str]]:
        return self.deidentifier.row_identifiers(self.row)

    @cached_property
    def _found_in_text(self) -> list[tuple[str, str]]:
        original = self.row.text
        found = self.text.replacements if original else ()
        return list(dict.fromkeys((one.kind, original[one.start : one.end]) for one in found))

    @cached_property
    def _surrogates(self) -> Surrogates | None:
        shared = self.deidentifier
        if shared.definition.replacement != "surrogates":
            return None
        key = shared.project.keyed_hash("surrogates", str(self._owner))
        return Surrogates(key, -self._shift, shared.day_first, shared.earliest_date)

    @property
    def _owner(self) -> int:
        return self.row.patient_id or -(self.row.document_id or 0)

    @property
    def _shift(self) -> dt.timedelta:
        return dt.timedelta(
            1 + pseudonyms.key_of(self.deidentifier.project, "date shift", self._owner) % MAX_SHIFT_DAYS
        )


class SafeHarborRow(DeidentifiedRow):
    """True years in place of shifted dates, and no free text (45 CFR 164.514(b)(2))."""

    def date(self, day: dt.date | None) -> int | None:
        return day.year if day and day.replace(month=1, day=1) >= self.deidentifier.earliest_date else None

    def age(self, age: float, units_per_year: float = 1) -> float | None:
        years_since = self.deidentifier.today.year - (self.row.day or self.deidentifier.today).year
        # With the row's year, such an age would give a year of birth that is withheld.
        if abs(age) / units_per_year < AGE_CAP <= abs(age) / units_per_year + years_since:
            return None
        return super().age(age, units_per_year)

    def free_text(self, text: str, kind: str = "") -> None:
        """Only a code that is not in its vocabulary gets here."""

    def cell(self, heading: str, cell: str, *, is_number: bool = False) -> None:
        """As `free_text`."""

    @property
    def _shift(self) -> dt.timedelta:
        return dt.timedelta(0)


def years_between(born: dt.date, day: dt.date) -> int:
    return day.year - born.year - ((day.month, day.day) < (born.month, born.day))
