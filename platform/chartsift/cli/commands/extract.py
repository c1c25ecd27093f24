"""Fill in a form for each text, after learning from forms already filled in.

F is a JSON object such as {"Size": {"type": "number", "unit": "mm"}, "Side": {"type": "choice", "options": ["Left",
"Right"]}}. A type is choice, text, number, date, code or finding. A field may also have many, day_first, mappings, and
a vocabulary file, whose path starts from F's folder. A finding has terms, and is positive, negative, uncertain or
not_mentioned. F may also be a project's question file: each field then has its question's name, and a vocabulary is
read from NAME.csv in F's folder. Formulas, conditions and limits apply as they do in a project.

TABLE has the columns id and text. T has text, and a column for each field, with ";" between values and a blank for
unknown. Or it has one column `fields`, such as {"Side": ["Left"], "Size": []}, where an empty list means "not stated".
An optional column `spans` says where values stand: [{"field": "Side", "start": 4, "end": 8}]. An answer that cannot be
read is named, and not learned.

Each output line has id, fields, and details: each value's confidence and evidence, and whether it is uncertain. A
field is empty unless the text supports a value. If the text has other values for another side, specimen or date, each
value has a subject, and the others are in other_subjects.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chartsift.cli.deep_options import add_deep_arguments, deep_settings, is_deep, terminal_callbacks
from chartsift.cli.output import print_rows, with_progress
from chartsift.cores import usable_cores
from chartsift.errors import UserError
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.registry import DEFAULT, TRANSFORMER, architecture_in, is_ensemble, make_learner

if TYPE_CHECKING:
    from chartsift.formulas.rules import FormRules
    from chartsift.ml.extraction.field import FieldSettings
    from chartsift.ml.protocol import Example, Learner, Prediction, Task

    Fields = list[tuple[Task, FieldSettings]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument("--fields", type=Path, metavar="F", required=True, help="the form")
    parser.add_argument("--train", type=Path, metavar="T", help="texts with their answers, to learn from")
    parser.add_argument("--model", default="default", metavar="NAME", help="or transformer, or default+transformer")
    add_deep_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from chartsift.ml.extraction.batch_prediction import predict_forms
    from chartsift.ml.extraction.form_rules import predict_rows
    from chartsift.ml.extraction.forms import read_form
    from chartsift.ml.extraction.learner import FieldLearner
    from chartsift.ml.protocol import Item
    from chartsift.parsers.tables.reader import read_rows

    deep, training = is_deep(options), deep_settings(options)
    form, rules = read_form(options.fields, warn=lambda notice: print(notice, file=sys.stderr))
    rows = read_rows(options.table, ("id", "text"))
    items = [Item(f"{options.table.name}, row {number}", str(row["text"] or "")) for number, row in enumerate(rows, 1)]
    examples: dict[str, list[Example]] = {}
    if options.train:
        form, examples = _read_examples(options.train, form, rules)
    in_rows = predict_rows(rules, form, examples, items)
    form = [(task, settings) for task, settings in form if task.name not in in_rows]
    learners: list[Learner] = [
        make_learner(DEFAULT, task) if task.kind == "finding" else FieldLearner(task, settings)
        for task, settings in form
    ]
    by_deep = []
    for quick, (_, settings) in zip(with_progress(learners, "Learning"), form, strict=True):
        learner = _deep_learner(quick, settings, options.model, training) if deep else quick
        learner.fit(examples.get(learner.task.name, ()), items)
        if deep:  # It is large, so it is used at once and let go.
            by_deep.append(learner.predict(items))
    forms = zip(*by_deep, strict=True) if by_deep else predict_forms(learners, items, usable_cores())
    notices = [*dict.fromkeys(notice for learner in learners for notice in getattr(learner, "notices", ()))]
    for notice in notices:
        print(notice, file=sys.stderr)
    print_rows(_lines(rows, [learner.task.name for learner in learners], forms, in_rows, rules), ("id", "fields"))
    return 0


def _deep_learner(quick: "Learner", settings: "FieldSettings", name: str, training: TrainingSettings) -> "Learner":
    from chartsift.ml.neural.ensemble_learner import EnsembleLearner
    from chartsift.ml.neural.token_tagging import FieldTagger

    if architecture_in(name) != TRANSFORMER:
        raise UserError(f"The model {name!r} cannot fill in fields. Use {TRANSFORMER!r}.")
    if quick.task.kind == "finding":
        return make_learner(name, quick.task, settings=training, callbacks=terminal_callbacks())
    tagger = FieldTagger(quick.task, TRANSFORMER, training, terminal_callbacks())
    tagger.field = settings
    return EnsembleLearner(quick, tagger) if is_ensemble(name) else tagger


def _read_examples(table: Path, form: "Fields", rules: "FormRules") -> "tuple[Fields, dict[str, list[Example]]]":
    """The form with the date order that the answers show, and each field's examples."""
    from chartsift.ml.extraction.forms import answers_in, example_of, spans_in
    from chartsift.ml.protocol import Item
    from chartsift.parsers.tables.reader import read_rows
    from chartsift.text.dates import infer_order
    from chartsift.text.quantities import UnclearValueError

    tasks = [task for task, _ in form]
    columns = ("fields", *(name for field in rules.fields.values() for name in (field.name, field.key)))
    answered = []
    for number, row in enumerate(read_rows(table, ("text",), columns), 1):
        item = Item(f"{table.name}, row {number}", str(row["text"] or ""))
        try:
            answered.append((item, answers_in(row, rules), spans_in(row, len(item.text))))
        except UserError as error:
            raise UserError(f"{item.id}: {error}") from error
    examples: dict[str, list[Example]] = {task.name: [] for task in tasks}
    settled = []
    for task, given in form:
        known = [
            (item, values[task.name], spans.get(task.name, []))
            for item, values, spans in answered
            if task.name in values
        ]
        settings = given
        if task.kind == "date" and given.day_first is None:
            order = infer_order(value for _, values, _ in known for value in values)
            settings = replace(given, day_first=order.day_first)
        settled.append((task, settings))
        for item, values, spans in known:
            try:
                examples[task.name].append(example_of(task, settings, item, values, spans))
            except UnclearValueError as error:
                print(f"{item.id}: Not learning “{task.name}” from this row. {error}", file=sys.stderr)
    return settled, examples


def _lines(
    rows: list[dict[str, Any]],
    names: list[str],
    forms: "Iterable[Sequence[Prediction]]",
    in_rows: "dict[str, list[list[Prediction]]]",
    rules: "FormRules",
) -> Iterator[dict[str, Any]]:
    from chartsift.ml.extraction.form_rules import fill_form

    for place, (row, form) in enumerate(zip(with_progress(rows, "Filling in"), forms, strict=True)):
        predictions = {name: [prediction] for name, prediction in zip(names, form, strict=True)}
        details = fill_form(rules, predictions | {name: column[place] for name, column in in_rows.items()})
        fields = {name: [found["value"] for found in values] for name, values in details.items()}
        others = {
            name: [asdict(found) for found in prediction.runners_up if found.subject]
            for name, prediction in zip(names, form, strict=True)
        }
        others = {name: found for name, found in others.items() if found}
        yield {"id": row["id"], "fields": fields, "details": details, "other_subjects": others}
