"""Checks a definition against what a project has."""

import re
from dataclasses import replace

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Level, Question
from chartsift.apps.datasets.definitions import (
    ATTRIBUTE,
    COLUMN_CHOICES,
    FREE_TEXT_KINDS,
    IDENTIFYING,
    MAX_COLUMNS,
    METADATA,
    ColumnChoice,
    DatasetDefinition,
    find_question,
    heading_words,
    is_called_age,
)
from chartsift.apps.search.query.columns import extra_keys
from chartsift.apps.search.query.comparisons import did_you_mean, slug
from chartsift.errors import UserError


def column_choices(project_id: int) -> dict[str, ColumnChoice]:
    """All that this project offers."""
    found = dict(COLUMN_CHOICES)
    for prefix in (METADATA, ATTRIBUTE):
        for keys in extra_keys(project_id, prefix.rstrip(".")).values():
            for key in keys:
                identifies = bool(IDENTIFYING.search(heading_words(key)))
                found[prefix + key] = ColumnChoice(key, prefix == ATTRIBUTE, is_free_text=True, identifies=identifies)
    return found


def default_questions(form: Form, unit: str) -> list[str]:
    """Those that fit the row, and cannot hold free text."""
    fitting = form.live(Level.PATIENT if unit == Level.PATIENT else None)
    return [question.key for question in fitting if question.kind not in FREE_TEXT_KINDS]


def validate_definition(project_id: int, form: Form, definition: DatasetDefinition) -> DatasetDefinition:
    """With every name spelled as it is stored. Raises `UserError`."""
    if len(definition.questions) + len(definition.columns) > MAX_COLUMNS:
        raise _field_error("columns", f"A dataset may have {MAX_COLUMNS} questions and columns.")
    if not definition.validation_share + definition.test_share <= 1:
        raise _field_error("test_share", "Validation and test together cannot take more than all the patients.")
    questions = list(dict.fromkeys(definition.get_questions(form)))
    for question in questions:
        if definition.is_by_patient and question.level != Level.PATIENT:
            raise _field_error(
                "questions",
                f"“{question.name}” is asked of each {question.level}, so it does not fit a patient's row. "
                "Add a question that rolls it up, or make a row for each document.",
            )
    offered = column_choices(project_id)
    columns = list(dict.fromkeys(_column_name(offered, typed) for typed in definition.columns))
    for detail in map(offered.__getitem__, columns):
        if detail.identifies and not definition.is_identified:
            raise _field_error(
                "columns", f"“{detail.label}” identifies a patient, so only an identified dataset has it."
            )
        if definition.is_by_patient and not detail.is_of_patient:
            raise _field_error(
                "columns", f"“{detail.label}” belongs to a document, so it does not fit a patient's row."
            )
    guessed = filter(looks_like_age, [*form.live(), *questions])
    marked = guessed if definition.ages is None else (find_question(form, key) for key in definition.ages)
    # A rolled-up age is an age, whether or not the dataset holds the question behind it.
    age_ids = {question.rollup_of_id or question.pk for question in marked}
    ages = [q.key for q in questions if q.kind == Kind.NUMBER and (q.rollup_of_id or q.pk) in age_ids]
    return replace(definition, questions=[question.key for question in questions], columns=columns, ages=ages)


def _column_name(offered: dict[str, ColumnChoice], typed: str) -> str:
    if typed in offered:
        return typed
    alike = [name for name in offered if slug(name) == slug(typed)]
    if len(alike) != 1:
        raise _field_error("columns", f"There is no column “{typed}”. {did_you_mean(typed, alike or list(offered))}")
    return alike[0]


def looks_like_age(question: Question) -> bool:
    is_in_years = re.fullmatch(r"(y|yrs?|years?) ?(o|old)?|세", heading_words(question.unit))
    return question.kind == Kind.NUMBER and bool(is_called_age(question) or is_in_years)


def _field_error(field: str, message: str) -> UserError:
    return UserError(message, fields={field: message})
