"""Questions whose answers are themselves identifiers, such as "Surgeon", "Accession number" or "Home town"."""

import re

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Question
from chartsift.apps.datasets import headings
from chartsift.apps.datasets.definitions import AGE_CAP
from chartsift.apps.datasets.deidentification.number_fields import has_heading, source_question

_YEAR = re.compile(r"\b(19|20)\d\d\b")


def answer_kind(form: Form, question: Question) -> str:
    """The kind of identifier that the question's name asks for, or an empty string."""
    names = (name for one in (question, source_question(form, question)) for name in (one.name, one.key))
    return next(filter(None, map(headings.identifier_kind, names)), "")


def is_of_kind(kind: str, value: str) -> bool:
    """The answer to "Organism ID" has no digit, and identifies nobody."""
    return any(map(str.isdigit, value)) if kind in ("id", "phone") else bool(kind)


def has_identifying_options(form: Form, question: Question) -> bool:
    """Options are released as they are, so these are the ones that name people, places, years or ages over 89."""
    if question.kind != Kind.CHOICE:
        return False
    options = [option.name for option in form.tree(source_question(form, question))]
    if has_heading(form, question, headings.AGE):
        return any(AGE_CAP < int(number) < 1000 for name in options for number in re.findall(r"\d{2,4}", name))
    is_dated = has_heading(form, question, headings.YEAR) and any(map(_YEAR.search, options))
    if is_dated or 2 * sum(bool(_YEAR.fullmatch(name)) for name in options) > len(options):
        return True
    is_yes_or_no = {"yes", "no"} <= {name.casefold() for name in options}
    return not is_yes_or_no and answer_kind(form, question) in ("name", "place")
