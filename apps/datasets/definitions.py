"""What a manager chooses to put in a dataset."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Question
from chartsift.errors import UserError, did_you_mean

SPLITS = ("train", "validation", "test")
UNITS = {Level.DOCUMENT.value: "A row for each document", Level.PATIENT.value: "A row for each patient"}
REPLACEMENTS = {"labels": "Labels, such as [NAME]", "surrogates": "Realistic surrogates"}
PLAIN, DETAILED = "plain", "detailed"
LAYOUTS = {PLAIN: "Plain: one column for each question", DETAILED: "Detailed: with status and provenance columns"}
AGGREGATIONS = {
    "first": "First",
    "latest": "Latest",
    "highest": "Highest",
    "any": "Any",
    "count": "Count",
    "nearest": "Nearest to the index date",
}
SEPARATOR = "; "  # between the entries of a cell in the plain layout
MAX_DAYS = 36_500
MAX_COLUMNS = 500
MAX_SHIFT_DAYS = 365
AGE_CAP = 90
SAFE_HARBOR_SUFFIX = " (safe harbor)"
FREE_TEXT_KINDS = (Kind.TEXT, Kind.CODE)  # a code may be typed freely

_BY_PEOPLE = (*Fact.BY_PEOPLE, Fact.State.RULE, Fact.State.SENT)
PROVENANCES: dict[str, tuple[str, Sequence[str]]] = {
    "confirmed": (
        "Values that two people agreed on, or that a reviewer decided",
        (Fact.State.ADJUDICATED, Fact.State.AGREED, Fact.State.RULE),
    ),
    "people": ("People's values", _BY_PEOPLE),
    "accepted": ("People's values, and a model's where they were accepted", (*_BY_PEOPLE, Fact.State.AUTO_ACCEPTED)),
    "suggested": ("People's values, and every suggestion of a model", (*_BY_PEOPLE, *Fact.BY_MODEL)),
}


@dataclass(frozen=True)
class ColumnChoice:
    """A property of a document or a patient that a manager can add as a column."""

    label: str
    is_of_patient: bool = False
    is_free_text: bool = False
    identifies: bool = False


COLUMN_CHOICES = {
    "date": ColumnChoice("Date", is_of_patient=True),
    "age": ColumnChoice("Age", is_of_patient=True),
    "sex": ColumnChoice("Sex", is_of_patient=True),
    "birth_date": ColumnChoice("Birth date", is_of_patient=True),
    "pages": ColumnChoice("Number of pages"),
    "report_status": ColumnChoice("Report status"),
    "text": ColumnChoice("Text, with spans", is_free_text=True),
    "title": ColumnChoice("Title or file name", is_free_text=True),
    "name": ColumnChoice("Patient's name", is_of_patient=True, identifies=True),
    "record_number": ColumnChoice("Record number", is_of_patient=True, identifies=True),
    "source_id": ColumnChoice("Report number", identifies=True),
    "scans": ColumnChoice("Scans, in a ZIP", identifies=True),
}
METADATA, ATTRIBUTE = "meta.", "patient."


@dataclass(frozen=True)
class Window:
    """Days from the index date, which is day 0. Both ends are included, and either may be open."""

    start: int | None = None
    end: int | None = None

    def __bool__(self) -> bool:
        return (self.start, self.end) != (None, None)

    def __str__(self) -> str:
        return f"{self.short}, where the index date is day 0" if self else ""

    @property
    def short(self) -> str:
        if self.start is None or self.end is None:
            return f"from day {self.start}" if self.start is not None else f"up to day {self.end}" if self else ""
        return f"day {self.start}" if self.start == self.end else f"days {self.start} to {self.end}"

    @property
    def suffix(self) -> str:
        """For a column's name."""
        words = self.short.replace("days ", "").replace("day ", "").replace("-", "minus")
        return "".join(f"_{word}" for word in words.split())

    def holds(self, day: dt.date, index_date: dt.date | None) -> bool:
        if not self or index_date is None:
            return not self
        days = (day - index_date).days
        return (self.start is None or days >= self.start) and (self.end is None or days <= self.end)


@dataclass(frozen=True)
class Aggregation:
    """How a patient's row gets one value from a question about documents."""

    question: str
    by: str
    option: str = ""
    """For `count`, the key of the option that is counted."""
    from_day: int | None = None
    to_day: int | None = None

    @property
    def window(self) -> Window:
        """If it has none, the dataset's holds."""
        return Window(self.from_day, self.to_day)


@dataclass(frozen=True)
class DatasetDefinition:
    unit: str = Level.DOCUMENT.value
    questions: Sequence[str] = ()
    columns: Sequence[str] = ("date",)
    """Keys of `COLUMN_CHOICES`, or `meta.KEY` for documents' metadata and `patient.KEY` for patients' attributes."""
    provenance: str = "people"
    only_answered: bool = False
    with_answers: bool = False
    is_identified: bool = False
    safe_harbor: bool = False
    replacement: str = "labels"
    ages: Sequence[str] = ()
    years: Sequence[str] = ()
    """With `ages`, keys of number questions. Validation adds those that it infers, apart from `plain_numbers`."""
    plain_numbers: Sequence[str] = ()
    validation_share: float = 0.1
    test_share: float = 0.1
    layout: str = DETAILED
    index_date: str = ""
    """`patient.KEY`. Without it, the index date is that of the cohort that the search names."""
    from_day: int | None = None
    to_day: int | None = None
    with_days: bool = False
    aggregations: Sequence[dict[str, Any]] = ()
    """Each has the fields of an `Aggregation`."""
    skips_unanswered: bool = False
    has_index: bool = False
    column_types: dict[str, str] = field(default_factory=dict)
    """Of the imported columns that hold numbers or dates. Validation sets it, and `has_index`."""

    @property
    def is_plain(self) -> bool:
        return self.layout == PLAIN

    @property
    def window(self) -> Window:
        return Window(self.from_day, self.to_day)

    @property
    def is_by_patient(self) -> bool:
        return self.unit == Level.PATIENT

    @property
    def has_text(self) -> bool:
        return "text" in self.columns

    @property
    def states(self) -> list[str]:
        """The states of the facts that are included."""
        return [*PROVENANCES[self.provenance][1], Fact.State.DISPUTED]

    @property
    def has_model_values(self) -> bool:
        return Fact.State.AUTO_ACCEPTED in self.states

    def pseudonym_purpose(self, unit: str) -> str:
        """Safe Harbor tables have their own pseudonyms: joined to shifted dates, true years would narrow the shift."""
        return f"{unit}{SAFE_HARBOR_SUFFIX}" if self.safe_harbor else unit

    def get_questions(self, form: Form) -> list[Question]:
        """With those that are aggregated."""
        keys = (*self.questions, *(one["question"] for one in self.aggregations))
        return list(dict.fromkeys(find_question(form, key) for key in keys))


def find_question(form: Form, key: str) -> Question:
    if question := form.question(key):
        return question
    problem = f"There is no question “{key}”. {did_you_mean(key, [question.key for question in form.live()])}"
    raise UserError(problem, field="questions")
