"""Compare the default learner with the papers' methods on your own labelled table.

A table has the columns text and label, and optionally patient. A patient's rows, and near-duplicates, are never on
both sides of the test. Rows without a label are skipped.
"""

import argparse
import re
from pathlib import Path

from chartsift.apps.models.learning.papers.names import HELP
from chartsift.apps.models.learning.protocol import Example, Item, Option, Task
from chartsift.apps.models.learning.registry import learner_names
from chartsift.workflows.output import print_rows, with_progress

COLUMNS = ["model", "accuracy", "low", "high", "macro_f1", "calibration_error", "p", "seconds"]
_PATIENT = re.compile(r"patient([ _-]?id)?|mrn|group")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--train", required=True, type=Path, metavar="TABLE")
    parser.add_argument("--test", type=Path, metavar="TABLE", help="otherwise a quarter of the rows is held out")
    parser.add_argument("--model", action="append", metavar="NAME", help=f"give it once for each, or 'default'. {HELP}")
    parser.add_argument("--seed", type=int, default=0, help="chooses the rows that are held out")


def run(options: argparse.Namespace) -> int:
    from chartsift.apps.models.learning.papers.comparison import compare, hold_out

    known = _read(options.train, "train")
    given = _read(options.test, "test") if options.test else None
    labels = sorted({value for example in [*known, *(given or [])] for value in example.values})
    many = any(len(example.values) > 1 for example in known)
    task = Task("label", many=many, options=tuple(Option(label, label) for label in labels))
    names = options.model or learner_names()
    rows = compare(task, *hold_out(known, given, abs(options.seed)), names)
    print_rows(with_progress(rows, "Training", len(names)), COLUMNS)
    return 0


def _read(table: Path, side: str) -> list[Example]:
    from chartsift.apps.annotation.statistics.ratings import fold
    from chartsift.apps.documents.reading.records.tables import read_rows

    examples = []
    for at, row in enumerate(read_rows(table, required=("text", "label"))):
        listed = isinstance(row["label"], list)
        labels = [fold(str(label)) for label in (row["label"] if listed else [row["label"]]) if label is not None]
        if any(labels) or listed:
            patient = next((fold(str(row[name])) for name in row if _PATIENT.fullmatch(name) and row[name]), "")
            item = Item(f"{side}-{at}", str(row["text"] or ""), patient)
            examples.append(Example(item, tuple(dict.fromkeys(filter(None, labels)))))
    return examples
