"""Checks a definition against what a project has."""

import re
from dataclasses import asdict, replace
from typing import Any

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Level, Question
from chartsift.apps.datasets.definitions import (
    AGGREGATIONS,
    ATTRIBUTE,
    COLUMN_CHOICES,
    MAX_COLUMNS,
    METADATA,
    Aggregation,
    ColumnChoice,
    DatasetDefinition,
    Window,
    find_question,
)
from chartsift.apps.datasets.deidentification import number_fields
from chartsift.apps.datasets.deidentification.clinical_terms import holds_free_text
from chartsift.apps.datasets.deidentification.identifying_questions import has_identifying_options
from chartsift.apps.datasets.headings import IDENTIFYING, heading_words
from chartsift.apps.datasets.imported_columns import column_types
from chartsift.apps.documents.models import Patient
from chartsift.apps.search.query.columns import extra_keys
from chartsift.apps.search.query.comparisons import slug
from chartsift.errors import UserError, did_you_mean

SAMPLE_PATIENTS = 2000
_NOT_SAFE_HARBOR = "“{}” is free text, which a Safe Harbor table cannot hold, because redaction can miss things."


def column_choices(project_id: int) -> dict[str, ColumnChoice]:
    """The built-in columns, and the project's imported ones."""
    found = dict(COLUMN_CHOICES)
    for prefix in (METADATA, ATTRIBUTE):
        for keys in extra_keys(project_id, prefix.rstrip(".")).values():
            for key in keys:
                identifies = bool(IDENTIFYING.search(heading_words(key)))
                found[prefix + key] = ColumnChoice(key, prefix == ATTRIBUTE, is_free_text=True, identifies=identifies)
    return found


def default_questions(form: Form, unit: str) -> list[str]:
    """The keys of the questions that fit the row and hold neither free text nor options that identify."""
    fitting = form.live(Level.PATIENT if unit == Level.PATIENT else None)
    return [one.key for one in fitting if not holds_free_text(one) and not has_identifying_options(form, one)]


def index_date_choices(project_id: int) -> dict[str, str]:
    """The columns in which recently added patients have dates."""
    patients = Patient.objects.filter(project=project_id).exclude(attributes={}).order_by("-pk")
    return {
        ATTRIBUTE + key: key
        for cells, normalised in patients.values_list("attributes", "normalised_attributes")[:SAMPLE_PATIENTS]
        for key, cell in (cells | normalised).items()
        if re.match(r"\d{4}-\d\d-\d\d", str(cell))
    }


def aggregations_for(question: Question) -> list[str]:
    has_order = question.kind in (Kind.NUMBER, Kind.DATE, Kind.FINDING) or question.is_ordered
    return [by for by in AGGREGATIONS if by != "highest" or has_order]


def validate_definition(
    project_id: int, form: Form, definition: DatasetDefinition, has_cohort_index: bool = False
) -> DatasetDefinition:
    """Returns it with every name spelled as it is stored, and with its ages and years. Raises `UserError`."""
    if len(definition.questions) + len(definition.columns) + len(definition.aggregations) > MAX_COLUMNS:
        raise _field_error("columns", f"A dataset may have {MAX_COLUMNS} questions and columns.")
    if not definition.validation_share + definition.test_share <= 1:
        raise _field_error("test_share", "Validation and test together cannot take more than all the patients.")
    if definition.safe_harbor and definition.is_identified:
        raise _field_error("safe_harbor", "An identified dataset cannot be a Safe Harbor table. Choose one of the two.")
    questions = list(dict.fromkeys(find_question(form, key) for key in definition.questions))
    for question in questions:
        if definition.is_by_patient and question.level != Level.PATIENT:
            raise _field_error(
                "questions",
                f"“{question.name}” is asked of each {question.level}, so it does not fit a patient's row. "
                "Aggregate it, or make a row for each document.",
            )
    aggregations = list(dict.fromkeys(_aggregation(form, definition, one) for one in definition.aggregations))
    for question in [*questions, *(form.by_key[one.question] for one in aggregations if one.by != "count")]:
        if definition.safe_harbor and question.kind == Kind.TEXT:
            raise _field_error("questions", _NOT_SAFE_HARBOR.format(question.name))
        if definition.safe_harbor and has_identifying_options(form, question):
            problem = f"The options of “{question.name}” may identify someone, which Safe Harbor forbids."
            raise _field_error("questions", problem)
    offered = column_choices(project_id)
    columns = list(dict.fromkeys(_column_name(offered, typed) for typed in definition.columns))
    for one in map(offered.__getitem__, columns):
        if one.identifies and not definition.is_identified:
            raise _field_error("columns", f"“{one.label}” identifies a patient, so only an identified dataset has it.")
        if definition.is_by_patient and not one.is_of_patient:
            raise _field_error("columns", f"“{one.label}” belongs to a document, so it does not fit a patient's row.")
        if definition.safe_harbor and one.is_free_text:
            raise _field_error("columns", _NOT_SAFE_HARBOR.format(one.label))
    definition = replace(
        _with_index(offered, definition, aggregations, has_cohort_index),
        questions=[question.key for question in questions],
        columns=columns,
        column_types=column_types(project_id, columns, is_plain=definition.is_plain),
        aggregations=list(map(asdict, aggregations)),
    )
    return with_number_roles(form, definition)


def _aggregation(form: Form, definition: DatasetDefinition, chosen: dict[str, Any]) -> Aggregation:
    one = Aggregation(**chosen)
    question = find_question(form, one.question)
    if not definition.is_by_patient:
        raise _field_error("aggregations", "Only a patient's row aggregates questions. Make a row for each patient.")
    if question.level == Level.PATIENT:
        raise _field_error("aggregations", f"“{question.name}” is about the patient already. Choose it as a question.")
    if one.by not in aggregations_for(question):
        raise _field_error("aggregations", f"“{question.name}” has no order, so it has no highest value.")
    options = form.find_options(question, one.option) if one.option else []
    if one.option and (one.by != "count" or len(options) != 1):
        problem = (
            f"“{question.name}” has no one option “{one.option}”." if one.by == "count" else "Only a count has one."
        )
        raise _field_error("aggregations", f"Check the option. {problem}")
    return replace(one, question=question.key, option=options[0].key if options else "")


def _with_index(
    offered: dict[str, ColumnChoice],
    definition: DatasetDefinition,
    aggregations: list[Aggregation],
    has_cohort_index: bool,
) -> DatasetDefinition:
    column = definition.index_date
    if column:
        patients = {name: choice for name, choice in offered.items() if name.startswith(ATTRIBUTE)}
        column = _column_name(patients, ATTRIBUTE + column.removeprefix(ATTRIBUTE), "index_date")
    has_index = bool(column) or has_cohort_index
    windows: list[tuple[str, Window]] = [("to_day", definition.window)]
    windows += [("aggregations", one.window) for one in aggregations]
    for field, window in windows:
        if window.start is not None and window.end is not None and window.start > window.end:
            raise _field_error(field, f"The window of {window.short} ends before it starts.")
    is_needed = any(window for _, window in windows) or any(one.by == "nearest" for one in aggregations)
    if (is_needed or definition.with_days) and not has_index:
        raise _field_error(
            "index_date",
            "Windows, days and the nearest value need an index date. Choose a column, or a cohort that has one.",
        )
    if definition.with_days and definition.safe_harbor:
        problem = "Beside true years, days can show the time of year, which Safe Harbor forbids. Leave them out."
        raise _field_error("with_days", problem)
    return replace(definition, index_date=column, has_index=has_index)


def with_number_roles(form: Form, definition: DatasetDefinition) -> DatasetDefinition:
    """Completes `ages` and `years` by inference. A role that is stated for a question also holds for its roll-ups."""
    lists = {"": definition.plain_numbers, number_fields.AGE: definition.ages, number_fields.YEAR: definition.years}
    stated = {
        number_fields.source_question(form, find_question(form, key)).pk: role
        for role, keys in lists.items()
        for key in keys
    }
    questions = [] if definition.is_identified else definition.get_questions(form)
    roles, plain = number_fields.infer_roles(form, questions), []
    for question in questions:
        if question.key in roles and (source := number_fields.source_question(form, question).pk) in stated:
            roles[question.key] = stated[source]
            plain += [] if stated[source] else [question.key]
    ages, years = ([key for key in roles if roles[key] == role] for role in (number_fields.AGE, number_fields.YEAR))
    return replace(definition, ages=ages, years=years, plain_numbers=plain)


def _column_name(offered: dict[str, ColumnChoice], typed: str, field: str = "columns") -> str:
    if typed in offered:
        return typed
    alike = [name for name in offered if slug(name) == slug(typed)]
    if len(alike) != 1:
        raise _field_error(field, f"There is no column “{typed}”. {did_you_mean(typed, alike or list(offered))}")
    return alike[0]


def _field_error(field: str, message: str) -> UserError:
    return UserError(message, fields={field: message})
