"""Checks a recipe against what a project has."""

import re
from dataclasses import replace

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Level, Question
from chartsift.apps.datasets.definitions import (
    ATTRIBUTE,
    DETAILS,
    FREE_KINDS,
    IDENTIFYING,
    METADATA,
    MOST_COLUMNS,
    Detail,
    Recipe,
    is_called_age,
    question_called,
    words_of,
)
from chartsift.apps.search.language.columns import extra_keys
from chartsift.apps.search.language.comparing import nearest, slug
from chartsift.errors import UserError


def details_of(project_id: int) -> dict[str, Detail]:
    """All that this project offers."""
    found = dict(DETAILS)
    for prefix in (METADATA, ATTRIBUTE):
        for keys in extra_keys(project_id, prefix.rstrip(".")).values():
            for key in keys:
                identifies = bool(IDENTIFYING.search(words_of(key)))
                found[prefix + key] = Detail(key, prefix == ATTRIBUTE, is_free_text=True, identifies=identifies)
    return found


def usual_questions(form: Form, unit: str) -> list[str]:
    """Those that fit the row, and cannot hold free text."""
    fitting = form.live(Level.PATIENT if unit == Level.PATIENT else None)
    return [question.key for question in fitting if question.kind not in FREE_KINDS]


def checked(project_id: int, form: Form, recipe: Recipe) -> Recipe:
    """With every name spelled as it is stored. Raises `UserError`."""
    if len(recipe.questions) + len(recipe.columns) > MOST_COLUMNS:
        raise _wrong("columns", f"A dataset may have {MOST_COLUMNS} questions and columns.")
    if not recipe.validation_share + recipe.test_share <= 1:
        raise _wrong("test_share", "Validation and test together cannot take more than all the patients.")
    questions = list(dict.fromkeys(recipe.asked(form)))
    for question in questions:
        if recipe.is_by_patient and question.level != Level.PATIENT:
            raise _wrong(
                "questions",
                f"“{question.name}” is asked of each {question.level}, so it does not fit a patient's row. "
                "Add a question that rolls it up, or make a row for each document.",
            )
    offered = details_of(project_id)
    columns = list(dict.fromkeys(detail_named(offered, typed) for typed in recipe.columns))
    for detail in map(offered.__getitem__, columns):
        if detail.identifies and not recipe.is_identified:
            raise _wrong("columns", f"“{detail.label}” identifies a patient, so only an identified dataset has it.")
        if recipe.is_by_patient and not detail.is_of_patient:
            raise _wrong("columns", f"“{detail.label}” belongs to a document, so it does not fit a patient's row.")
    guessed = filter(looks_like_age, [*form.live(), *questions])
    marked = guessed if recipe.ages is None else (question_called(form, key) for key in recipe.ages)
    # A rolled-up age is an age, whether or not the dataset holds the question behind it.
    age_ids = {question.rollup_of_id or question.pk for question in marked}
    ages = [q.key for q in questions if q.kind == Kind.NUMBER and (q.rollup_of_id or q.pk) in age_ids]
    return replace(recipe, questions=[question.key for question in questions], columns=columns, ages=ages)


def detail_named(offered: dict[str, Detail], typed: str) -> str:
    if typed in offered:
        return typed
    alike = [name for name in offered if slug(name) == slug(typed)]
    if len(alike) != 1:
        raise _wrong("columns", f"There is no column “{typed}”. {nearest(typed, alike or list(offered))}")
    return alike[0]


def looks_like_age(question: Question) -> bool:
    is_in_years = re.fullmatch(r"(y|yrs?|years?) ?(o|old)?|세", words_of(question.unit))
    return question.kind == Kind.NUMBER and bool(is_called_age(question) or is_in_years)


def _wrong(field: str, message: str) -> UserError:
    return UserError(message, fields={field: message})
