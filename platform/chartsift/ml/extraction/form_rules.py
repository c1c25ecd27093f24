"""Applies a question file's formulas, conditions and limits to the predictions for one text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any, cast

from chartsift.errors import UserError
from chartsift.formulas.fields import Field, FieldError, FieldOption, FieldValue, find_fields
from chartsift.formulas.rules import FormRules
from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.repeating_groups import GroupExample, GroupLearner
from chartsift.ml.findings.aggregation import OUTCOMES
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Span, Task
from chartsift.parsers.questions import Definition
from chartsift.text.field_values import normalise


def rules_of(questions: Sequence[Definition]) -> FormRules:
    """An option's key here is its name, which is what the command reads and prints."""
    fields = [_field(question) for question in questions]
    return FormRules(
        field if field.unavailable else _linked(field, question, fields)
        for field, question in zip(fields, questions, strict=True)
    )


def predict_rows(
    rules: FormRules,
    form: Sequence[tuple[Task, FieldSettings]],
    examples: Mapping[str, Sequence[Example]],
    items: Sequence[Item],
) -> dict[str, list[list[Prediction]]]:
    """For each field of a group that a formula reads, each item's rows."""
    predicted: dict[str, list[list[Prediction]]] = {}
    for group in sorted(rules.calculated_groups):
        names = {field.name for field in rules.fields.values() if field.group == group}
        tasks = [replace(task, kind="choice") if task.has_classes else task for task, _ in form if task.name in names]
        learner = GroupLearner(tasks, {task.name: settings for task, settings in form})
        columns = [{one.item: one.values for one in examples.get(task.name, ())} for task in tasks]
        known = [item for item in columns[0] if all(item in column for column in columns)]
        learner.fit([GroupExample(item, tuple(zip_longest(*(column[item] for column in columns)))) for item in known])
        rows = learner.predict(items)
        predicted |= {task.name: [[row[at] for row in own] for own in rows] for at, task in enumerate(tasks)}
    return predicted


def fill_form(rules: FormRules, predictions: Mapping[str, Sequence[Prediction]]) -> dict[str, list[dict[str, Any]]]:
    """Each field's values with their details. Both are by the field's name, and a group has a prediction per row."""
    fields = [field for field in rules.fields.values() if not field.unavailable]
    given = {
        field.key: {
            FieldValue(found.value, row, "", found.confidence, found.evidence, found.uncertain, found.subject): found
            for row, prediction in enumerate(predictions.get(field.name, ()))
            for found in prediction.chosen
        }
        for field in fields
    }
    form = rules.apply({key: list(values) for key, values in given.items()})
    contradictions = [(lost, other) for lost, other in form.withdrawn.items() if lost[0] != other]

    def details(field: Field, value: FieldValue) -> dict[str, Any]:
        evidence = cast(tuple[Span, ...], value.evidence)
        derived = Candidate(value.text, value.confidence or 0, evidence, value.is_uncertain, subject=value.subject)
        found = asdict(given[field.key].get(value, derived))
        # A contradiction puts the value that prevailed in doubt too.
        found["uncertain"] |= any(field.key in (key, other) for (key, _), other in contradictions)
        if field.key in form.calculated:
            found["calculated_from"] = [rules.fields[key].name for key in form.calculations[field.key].inputs]
        return found | ({"row": value.row} if field.group in rules.calculated_groups else {})

    return {field.name: [details(field, value) for value in form.values[field.key]] for field in fields}


def _field(question: Definition) -> Field:
    options = list({path[-1]: (path, option) for path, option in _option_paths(question, ())}.values())
    if question["kind"] == "finding":
        options = [((key,), {"key": key, "retired": False}) for key in OUTCOMES]
    return Field(
        question["key"] or question["name"],
        **{part: question[part] for part in ("name", "kind", "level", "unit", "many", "group", "formula")},
        options=tuple(
            FieldOption(path, path[-1], place, (option["key"],), option["retired"])
            for place, (path, option) in enumerate(options)
        ),
        is_ordered=question["ordered"],
        is_asked=question["also_asked"] or not question["formula"],
        unavailable="is retired" if question["retired"] else "is a patient summary" if question["rolls_up"] else "",
    )


def _option_paths(parent: Definition, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Definition]]:
    for option in parent["options"]:
        yield (path := (*above, option["name"])), option
        yield from _option_paths(option, path)


def _linked(field: Field, question: Definition, fields: Sequence[Field]) -> Field:
    def other(attribute: str, typed: str) -> Field:
        if len(found := find_fields(fields, typed)) != 1 or found[0].unavailable:
            raise FieldError(field, attribute, f"“{typed}” does not name one question.")
        return found[0]

    def option(attribute: str, of: Field, typed: str) -> str:
        if len(found := of.find_options(typed)) != 1:
            raise FieldError(field, attribute, f"“{typed}” does not name one option of {of.name}.")
        return found[0].key

    def canonical(attribute: str) -> str:
        if not (typed := question[attribute]) or field.options:
            return typed and option(attribute, field, typed)
        try:
            return normalise(question["kind"], typed, unit=field.unit)
        except UserError as error:
            raise FieldError(field, attribute, str(error)) from None

    field = replace(field, default=canonical("default"))
    if field.kind in ("number", "date"):
        limit = other("at_most", question["at_most"]) if question["at_most"] else field
        if (limit.kind, limit.unit) != (field.kind, field.unit):
            raise FieldError(field, "at_most", f"{limit.name} must be of the same kind and unit.")
        at_most = "" if limit is field else limit.key
        field = replace(field, minimum=canonical("minimum"), maximum=canonical("maximum"), at_most=at_most)
    if when := question["when"]:
        parent = other("when", when["question"])
        options = tuple(option("when", parent, typed) for typed in when["options"])
        field = replace(field, depends_on=parent.key, depends_on_options=options)
    return field
