"""Every paper's method, the transformer and the default learner, on each set in DATA/classify.

    python -m benchmarks.papers_methods --data FOLDER [--results FOLDER] [--jobs 8] [--model NAME ...] [--rows 1000]

Each seed holds out another quarter of each set, with near-duplicates kept on one side. Vectors are trained on the
training texts alone. It needs no database, and uses a GPU if there is one.

Our sets have 2,099 English chest X-ray reports, normal or not; 2,439 OCR texts of business papers in ten types; and 873
MTSamples reports. The pneumonia study had 5,450 private Korean and English reports in three classes. The
scanned-records study had one health system's private scans, and its figures are for all classes, by document. MedicAI
had 1,304 MTSamples reports, split 80 to 20.

Each training leaves a file in --results, so folders from several machines can be copied into one. --jobs 0 only prints.
"""

import argparse
import gzip
import json
import sys
from functools import cache, partial
from pathlib import Path

from benchmarks import trials
from chartsift.ml.baselines.comparison import hold_out
from chartsift.ml.protocol import Example, Item, Task, TaskOption

# Each method, and the accuracy that a paper reports for it on the paper's own data.
MODELS = {
    "default+transformer": "",
    "default": "",
    "transformer": "scanned records, ClinicalBERT: .908",
    "bilstm-attention": "pneumonia: .900, and .910 with Korean mapped",
    "bilstm-attention words=word2vec": "pneumonia: .890",
    "cnn-lstm cleaning=medicai": "MedicAI: .979",
    "lstm cleaning=medicai": "",
    "cnn-lstm": "",
    "lstm": "",
    "cnn": "",
    "logistic-regression": "scanned records: .877; pneumonia: .830",
    "logistic-regression+pp1": "scanned records: .880",
    "logistic-regression+pp2": "scanned records: .866",
    "random-forest": "scanned records: .883",
    "random-forest+pp1": "scanned records: .884",
    "random-forest+pp2": "scanned records: .880",
    "pca-logistic-regression+medicai": "",
    "shallow-forest+medicai": "",
    "naive-bayes": "",
    "svm": "",
    "decision-tree": "",
    "nearest-neighbours": "",
}
FIGURES = {"accuracy": ".3f", "macro_f1": ".3f", "calibration_error": ".3f", "seconds": ".0f"}


@cache
def read_set(path: Path, most: int | None, seed: int) -> tuple[Task, list[Example], list[Example]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines][:most]
    examples = [Example(Item(str(row["id"]), row["text"]), (row["label"],)) for row in rows]
    task = Task("label", options=tuple(TaskOption(label, label) for label in sorted({row["label"] for row in rows})))
    return task, *hold_out(examples, seed=seed)


def trial(model: str, path: Path, seed: int, options: argparse.Namespace) -> dict:
    task, train, test = read_set(path, options.rows, seed)
    return trials.measure(model, task, train, test, seed=seed, device=options.device, encoder=options.encoder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, help="use only the first rows of each set")
    parser.add_argument("--encoder", default="", help="the transformer's. Give each encoder its own --results")
    trials.add_arguments(parser, seeds=3)
    options = parser.parse_args()
    sets = {path.name.partition(".")[0]: path for path in sorted(options.data.glob("classify/*.jsonl.gz"))}
    if not sets:
        parser.error(f"{options.data} has no classify/*.jsonl.gz")
    models, seeds, rows = options.model or list(MODELS), range(options.seeds), options.rows or "all"
    wanted = {
        (model, name, rows, seed): partial(trial, model, path, seed, options)
        for seed in seeds
        for model in models
        for name, path in sets.items()
    }
    results = trials.run(wanted, options.results, options.jobs)

    def cell(model: str, name: str, figure: str) -> str:
        values = [results[key][figure] for seed in seeds if (key := (model, name, rows, seed)) in results]
        short = f" ({len(values)} of {len(seeds)})" if 0 < len(values) < len(seeds) else ""
        return trials.spread(values, FIGURES[figure]) + short

    for figure in FIGURES:
        header = ["method", *sets]
        table = [[f"`{model}`", *(cell(model, name, figure) for name in sets)] for model in models]
        if figure == "accuracy":
            header.append("in its paper, on other data")
            table = [[*row, MODELS.get(model, "")] for model, row in zip(models, table, strict=True)]
        trials.print_markdown(f"{figure}: mean ± standard deviation over {len(seeds)} seeds", header, table)
    return len(results) < len(wanted)


if __name__ == "__main__":
    sys.exit(main())
