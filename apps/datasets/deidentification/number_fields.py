"""Works out which number questions hold an age or a calendar year, from their names, units and values."""

import re
from collections.abc import Iterable
from typing import Any

from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Question, Status
from chartsift.apps.datasets import headings
from chartsift.apps.documents.models import Page

AGE, YEAR = "age", "year"
SAMPLE_VALUES = 200
SAMPLE_TEXTS = 20
MIN_YEAR_SHARE = 0.8
MIN_AGE_SHARE = 0.5
MAX_AGE = 125
UNKNOWN_CODES = (0, 99, 999, 9999)


def source_question(form: Form, question: Question) -> Question:
    """The question that it rolls up, or else itself."""
    return form.questions.get(question.rollup_of_id or 0, question)


def has_heading(form: Form, question: Question, pattern: re.Pattern[str]) -> bool:
    """A calculated value can give its inputs away, so their names count too."""
    source = source_question(form, question)
    names = (name for one in (question, source, *form.inputs_of(source)) for name in (one.key, one.name))
    return any(pattern.search(headings.heading_words(name)) for name in names)


def infer_roles(form: Form, questions: Iterable[Question]) -> dict[str, str]:
    """Maps each number question's key to `AGE`, `YEAR` or an empty string."""
    return {question.key: _role(form, question) for question in questions if question.kind == Kind.NUMBER}


def _role(form: Form, question: Question) -> str:
    unit = headings.heading_words(question.unit)
    is_in_years = bool(re.fullmatch(r"(y|yrs?|years?) ?(o|old)?|yyyy|세|년", unit))
    is_called_age = has_heading(form, question, headings.AGE)
    per_year = headings.units_per_year(question.unit, question.name)
    if unit and not is_in_years and (is_called_age or per_year == 1):
        return AGE if is_called_age else ""
    facts = Fact.objects.filter(question=source_question(form, question).pk, status=Status.GIVEN)
    # Ordered, or else the index on `number` would give only the smallest values.
    sample = list(
        facts.annotate(value=Coalesce("number", "high", "low"))
        .filter(~Q(value__in=UNKNOWN_CODES), value__isnull=False)
        .order_by("-pk")
        .values_list("value", "document", "document__clinical_date", "document__patient__birth_date")[:SAMPLE_VALUES]
    )
    if per_year > 1:
        return AGE if is_called_age or _matches_patients_age(sample, per_year) else ""
    last_year = timezone.localdate().year + 10
    years = [value.is_integer() and 1900 <= value <= last_year for value, *_ in sample]
    if _share(years) >= MIN_YEAR_SHARE:
        return YEAR
    if is_called_age:
        return AGE
    if has_heading(form, question, headings.YEAR) and (not sample or any(value > 1800 for value, *_ in sample)):
        return YEAR
    if is_in_years or has_heading(form, question, headings.YEARS):
        return AGE
    written = {row[1]: row[0] for row in sample[:SAMPLE_TEXTS]}
    return AGE if _matches_patients_age(sample, 1) or _is_written_as_age(written) else ""


def _matches_patients_age(sample: list[Any], units_per_year: int) -> bool:
    """To within a year. Registries count days to birth backwards, so the sign is ignored."""
    ages = ((abs(value) / units_per_year, (day - born).days / 365.25) for value, _, day, born in sample if day and born)
    return _share([abs(stated - true) <= 1 for stated, true in ages]) >= MIN_AGE_SHARE


def _is_written_as_age(values: dict[int, float]) -> bool:
    """Whether the documents tend to give their value as in "94-year-old" or "aged 94"."""
    if not all(0 < value <= MAX_AGE for value in values.values()):
        return False
    found = set()
    for document_id, text in Page.objects.filter(document__in=values, number=1).values_list(
        "document", "reading__text"
    ):
        age = rf"(?<![\d.]){values[document_id]:g}(?!\d)"
        if re.search(rf"(?i){age}[ -]?(y(ea)?rs?[ -]old|y[/.]?o\b|세)|\baged?\W{{0,3}}{age}", text or ""):
            found.add(document_id)
    return _share([document_id in found for document_id in values]) >= MIN_AGE_SHARE


def _share(flags: list[bool]) -> float:
    return sum(flags) / len(flags) if flags else 0
