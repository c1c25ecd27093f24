"""Compare the default learner with the papers' methods on your own labelled table.

The tables are those of `classify`: label, text or file, and optionally patient. A patient's rows, and
near-duplicates, are never on both sides of the test. Rows without a label are skipped.

accuracy is the share of documents with every label right, and low and high are its exact 95% interval. macro_f1 weighs
rare classes like common ones. calibration_error is the mean distance between confidence and accuracy. p is McNemar's
exact test against the first row, not corrected for the number of rows. seconds is processor time.

The papers' own cleaning pipelines are pp1 (ocr-repair+no-numbers+no-stop-words), pp2 (spelling) and medicai
(no-numbers+no-stop-words+lemmas).
"""

import argparse
from pathlib import Path

from chartsift.cli.deep_options import add_deep_arguments, deep_settings
from chartsift.cli.labelled_tables import build_examples, read_labelled_rows, report_problems
from chartsift.cli.output import print_rows, with_progress
from chartsift.ml.baselines.spec import HELP
from chartsift.ml.registry import DEEP_NAMES, check_name, learner_names

COLUMNS = ["model", "accuracy", "low", "high", "macro_f1", "calibration_error", "p", "seconds"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--train", required=True, type=Path, metavar="TABLE")
    parser.add_argument("--test", type=Path, metavar="TABLE", help="otherwise a quarter of the rows is held out")
    parser.add_argument(
        "--model",
        action="append",
        metavar="NAME",
        help=f"give it once for each: default, {', '.join(DEEP_NAMES)}, or a paper's method. {HELP}",
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the rows that are held out")
    add_deep_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from chartsift.ml.baselines.comparison import compare, hold_out
    from chartsift.ml.classification.embeddings import use_all_cores

    names, settings = options.model or learner_names(), deep_settings(options)
    for name in names:
        check_name(name)
    train, test = (read_labelled_rows(table, ("label",)) if table else [] for table in (options.train, options.test))
    task, _ = build_examples([*train, *test])
    known, given = (build_examples(entries, [option.key for option in task.options])[1] for entries in (train, test))
    rows = compare(task, *hold_out(known, given if options.test else None, abs(options.seed)), names, settings=settings)
    with use_all_cores():
        print_rows(with_progress(rows, "Training", len(names)), COLUMNS)
    return report_problems([*train, *test], None)
