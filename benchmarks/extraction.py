"""Fields: a fixed vocabulary against an adaptive one, the worth of a confidence, and the delay after an answer.

python -m benchmarks.extraction --data DIR [vocabulary] [calibration] [delay] [--documents 2000]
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

TAUGHT = 50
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


def vocabulary(options):
    """A suggestion is right if it has an accepted value's key, so a term's synonyms count as that term."""
    task, examples = next(pair for pair in load(options.data, "case-reports").items() if pair[0].name == "diagnosis")
    terms = read_vocabulary(next((options.data / "vocabularies").glob("*.obo*")))
    seeded = replace(task, options=tuple(TaskOption(term.code, term.name, examples=term.synonyms) for term in terms))
    print(f"{len(terms)} terms; precision, recall and F1 on {len(examples) - TAUGHT} reports")
    for name, learner in {
        "seeded, fixed": FieldLearner(seeded, FieldSettings(adaptive=False)),
        "seeded, adaptive": FieldLearner(seeded),
        "empty, adaptive": FieldLearner(task),
    }.items():
        for seen in (0, 20, TAUGHT):
            learner.fit(examples[:seen])
            hits = found = wanted = 0
            for asked in examples[TAUGHT:]:
                ours = {learner.field.key_of(value.value) for value in learner.predict([asked.item])[0].chosen}
                theirs = set(map(learner.field.key_of, asked.values))
                hits, found, wanted = hits + len(ours & theirs), found + len(ours), wanted + len(theirs)
            print(f"{name}, {seen}: {hits / max(1, found):.2f} {hits / wanted:.2f} {2 * hits / (found + wanted):.2f}")


def calibration(options):
    trials = []
    for path in sorted((options.data / "extract").glob("*.jsonl.gz")):
        for task, examples in load(options.data, path.name.split(".")[0]).items():
            learner = FieldLearner(task)
            learner.fit(examples[:TAUGHT])
            for asked in examples[TAUGHT : 2 * TAUGHT]:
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
    for size in (TAUGHT, 100, options.documents):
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
    parts = {part.__name__: part for part in (vocabulary, calibration, delay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=2000)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
