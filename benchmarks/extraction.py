"""Field extraction: F1, a fixed vocabulary against an adaptive one, calibration, and the delay after an answer.

python -m benchmarks.extraction --data DIR [accuracy] [vocabulary] [calibration] [delay] [--answers 50]
"""

import argparse
import gzip
import json
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.forms import example_of, spans_in
from chartsift.ml.extraction.learner import FieldLearner
from chartsift.ml.protocol import Item, Task, TaskOption
from chartsift.parsers.vocabularies import read_vocabulary
from chartsift.text.field_values import comparison_key

TRAINING = 50
TURNS = 5


def load(data, name):
    """Each field's task and examples."""
    with gzip.open(data / "extract" / f"{name}.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines]
    form = {}
    for field, kind in json.loads((data / "extract" / f"{name}.fields.json").read_text()).items():
        known = [row for row in rows if field in row["fields"]]
        values = sorted({value for row in known for value in row["fields"][field]})
        options = tuple(TaskOption(value, value) for value in values if kind["type"] == "choice")
        task = Task(field, kind["type"], kind.get("many", False), options)
        if len(values) > 1:
            form[task] = [example(task, row) for row in known]
    return form


def example(task, row):
    spans = spans_in(row, len(row["text"])).get(task.name, [])
    return example_of(task, FieldSettings(), Item(row["id"], row["text"]), row["fields"][task.name], spans)


def datasets(data):
    return [path.name.split(".")[0] for path in sorted((data / "extract").glob("*.jsonl.gz"))]


def accuracy(options):
    """Each field's F1 after its first answers, on the documents after the 50th. Case and punctuation are ignored."""
    for count in options.answers:
        means = []
        for name in datasets(options.data):
            scores = {task.name: field_f1(task, known, count) for task, known in load(options.data, name).items()}
            means.append(statistics.mean(scores.values()))
            fields = ", ".join(f"{field} {score:.2f}" for field, score in scores.items())
            print(f"{name}, {count} answers: F1 {means[-1]:.3f} ({fields})", flush=True)
        print(f"mean of the datasets, {count} answers: F1 {statistics.mean(means):.3f}")


def field_f1(task, examples, count):
    learner, test = FieldLearner(task), examples[max(TRAINING, count) :]
    items = [example.item for example in test]
    learner.fit(examples[:count], items)
    found = [{comparison_key(value.value) for value in one.chosen} for one in learner.predict(items, evidence=False)]
    wanted = [set(map(comparison_key, example.values)) for example in test]
    return 2 * sum(len(a & b) for a, b in zip(found, wanted, strict=True)) / sum(map(len, found + wanted))


def vocabulary(options):
    """A suggestion is right if it has an accepted value's key, so a term's synonyms count as that term."""
    task, examples = next(pair for pair in load(options.data, "case-reports").items() if pair[0].name == "diagnosis")
    terms = read_vocabulary(next((options.data / "vocabularies").glob("*.obo*")))
    seeded = replace(task, options=tuple(TaskOption(term.code, term.name, examples=term.synonyms) for term in terms))
    print(f"{len(terms)} terms; precision, recall and F1 on {len(examples) - TRAINING} reports")
    for name, learner in {
        "seeded, fixed": FieldLearner(seeded, FieldSettings(adaptive=False)),
        "seeded, adaptive": FieldLearner(seeded),
        "empty, adaptive": FieldLearner(task),
    }.items():
        for seen in (0, 20, TRAINING):
            learner.fit(examples[:seen])
            hits = found = wanted = 0
            for asked in examples[TRAINING:]:
                ours = {learner.field.key_of(value.value) for value in learner.predict([asked.item])[0].chosen}
                theirs = set(map(learner.field.key_of, asked.values))
                hits, found, wanted = hits + len(ours & theirs), found + len(ours), wanted + len(theirs)
            print(f"{name}, {seen}: {hits / max(1, found):.2f} {hits / wanted:.2f} {2 * hits / (found + wanted):.2f}")


def calibration(options):
    trials = []
    for name in datasets(options.data):
        for task, examples in load(options.data, name).items():
            learner = FieldLearner(task)
            learner.fit(examples[:TRAINING])
            for asked in examples[TRAINING : 2 * TRAINING]:
                right = set(map(comparison_key, asked.values))
                chosen = learner.predict([asked.item])[0].chosen
                trials += [(value.confidence, comparison_key(value.value) in right) for value in chosen]
    confidence, right = np.array(trials).T
    bands = np.digitize(confidence, [0.4, 0.6, 0.8, 0.95])
    for band in (bands == number for number in np.unique(bands)):
        print(f"{band.sum()} values: confidence {confidence[band].mean():.2f}, right {right[band].mean():.2f}")


def delay(options):
    """Reports are repeated under new ids to reach the larger size."""
    form = load(options.data, "breast")
    side = next(task for task in form if task.name == "laterality")
    form[Task("side", "text")] = form[side]
    learners = {task: FieldLearner(task) for task in form}
    for size in (TRAINING, 100, options.documents):
        streams = {
            task: [replace(one := known[n % len(known)], item=Item(str(n), one.item.text)) for n in range(size + 2)]
            for task, known in form.items()
        }
        seconds = []
        for seen in range(size - TURNS, size + 1):
            start = time.process_time()
            for task, learner in learners.items():
                learner.fit(streams[task][:seen])
                learner.predict([example.item for example in streams[task][seen : seen + 2]])
            seconds.append(time.process_time() - start)
        print(f"{size} answers: {statistics.median(seconds[1:]):.2f} s an answer; {seconds[0]:.1f} s to catch up")


def main():
    parts = {part.__name__: part for part in (accuracy, vocabulary, calibration, delay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--answers", type=int, nargs="+", default=[5, 20, TRAINING])
    parser.add_argument("--documents", type=int, default=2000)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
