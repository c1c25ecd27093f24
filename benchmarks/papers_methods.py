"""The papers' methods beside the default learner, on each set in DATA/classify.

    python benchmarks/papers_methods.py --data FOLDER [--model NAME ...] [--rows 1000]

A quarter of each set is held out, with near-duplicates kept on one side.
"""

import argparse
import gzip
import json
from pathlib import Path

from chartsift.apps.models.learning.papers.comparison import compare, hold_out
from chartsift.apps.models.learning.protocol import Example, Item, Option, Task
from chartsift.workflows.output import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--rows", type=int, help="use only the first rows of each set")
    options = parser.parse_args()
    for path in sorted(options.data.glob("classify/*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines][: options.rows]
        examples = [Example(Item(str(row["id"]), row["text"]), (row["label"],)) for row in rows]
        task = Task("label", options=tuple(Option(label, label) for label in sorted({row["label"] for row in rows})))
        train, test = hold_out(examples)
        print_table(
            compare(task, train, test, options.model),
            ["model", "accuracy", "low", "high", "macro_f1", "calibration_error", "p", "seconds"],
            f"{path.name.partition('.')[0]}: trained on {len(train)}, tested on {len(test)}",
        )


if __name__ == "__main__":
    main()
