"""What a manager chooses to put in a dataset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Question
from chartsift.apps.search.query.comparisons import did_you_mean, slug
from chartsift.errors import UserError

SPLITS = ("train", "validation", "test")
UNITS = {Level.DOCUMENT.value: "A row for each document", Level.PATIENT.value: "A row for each patient"}
MAX_COLUMNS = 500
FREE_TEXT_KINDS = (Kind.TEXT, Kind.CODE)  # a code may be typed freely

_BY_PEOPLE = (*Fact.BY_PEOPLE, Fact.State.RULE)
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
    """Something of a document or a patient that can be a column."""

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
# What the heading of an imported column says about its cells.
NAMING = re.compile(
    r"\b((?<!test )(?<!exam )(?<!drug )(?<!procedure )(sur|first|last)?name|doctor|physician|provider|author|kin"
    r"|surgeon|pathologist|radiologist|guardian|signed)\b|이름|성명"
)
IDENTIFYING = re.compile(
    rf"{NAMING.pattern}|\b(address|street|city|town|county|zip(code)?|post(code|al)|(tele)?phone|tel|mobile|fax|e ?mail"
    r"|ssn|mrn|id|accession|account|passport|licen[cs]e)\b|주소|전화|번호"
)
AGE = re.compile(r"(?<!gestational )\b(aged?|how old)\b|나이|연령")
# How many of each make a year.
_AGE_UNITS = {"y|yrs?|years?|세": 1, "mos?|months?|개월": 12, "wks?|weeks?": 52, "d|days?": 365}


@dataclass(frozen=True)
class DatasetDefinition:
    unit: str = Level.DOCUMENT.value
    questions: Sequence[str] = ()
    columns: Sequence[str] = ("date",)
    """Keys of `COLUMN_CHOICES`, or a key of documents' metadata or patients' attributes behind its prefix."""
    provenance: str = "people"
    only_answered: bool = False
    with_answers: bool = False
    is_identified: bool = False
    ages: Sequence[str] | None = None
    """The number questions that hold a patient's age. None leaves it to their names and units."""
    validation_share: float = 0.1
    test_share: float = 0.1

    @property
    def is_by_patient(self) -> bool:
        return self.unit == Level.PATIENT

    @property
    def has_text(self) -> bool:
        return "text" in self.columns

    @property
    def states(self) -> list[str]:
        """Of the facts that count."""
        return [*PROVENANCES[self.provenance][1], Fact.State.DISPUTED]

    @property
    def has_model_values(self) -> bool:
        return Fact.State.AUTO_ACCEPTED in self.states

    def get_questions(self, form: Form) -> list[Question]:
        return [find_question(form, key) for key in self.questions]


@lru_cache(maxsize=1024)
def heading_words(heading: str) -> str:
    return slug(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)).replace("_", " ")


def is_called_age(question: Question) -> bool:
    return any(AGE.search(heading_words(name)) for name in (question.key, question.name))


def units_per_year(written: str, heading: str) -> int:
    """A year's length in the unit of an age `written` like "120 days", or else under a heading like "Age in months".

    In doubt, as with "Age at 30 days", it is in years, so that no age over 89 gets through.
    """
    for names, length in _AGE_UNITS.items():
        if re.fullmatch(rf"[\d ]*({names})( old)?", heading_words(written)):
            return length
    named = re.search(r"\bin (months|weeks|days)\b|(?<!\d )\b(months|weeks|days)$", heading_words(heading))
    return units_per_year(named[1] or named[2], "") if named else 1


def find_question(form: Form, key: str) -> Question:
    if question := form.question(key):
        return question
    problem = f"There is no question “{key}”. {did_you_mean(key, [question.key for question in form.live()])}"
    raise UserError(problem, fields={"questions": problem})
