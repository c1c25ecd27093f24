"""The default classifier: label errors found, rare classes, speed and memory.

    python -m benchmarks.learning --data FOLDER [--cache FOLDER] relabel rare refit page memory

Times are processor seconds on one thread. Run `memory` alone, as it reports the process's peak.
"""

import argparse
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.harness import documents, report
from chartsift.cli.labelled_tables import build_examples, read_labelled_rows, task_of
from chartsift.ml.active_learning import predict_with_priorities, simulate_queue
from chartsift.ml.classification.embedding_cache import EmbeddingCache
from chartsift.ml.classification.sentence_encoder import ENGLISH
from chartsift.ml.label_errors import rank_label_errors
from chartsift.ml.protocol import Example, Item, Task
from chartsift.ml.registry import make_learner
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import ReadOptions


def sets(data: Path) -> Iterator[tuple[str, Task, list[Example]]]:
    for path in sorted(data.glob("classify/*.jsonl.gz")):
        yield path.name.partition(".")[0], *build_examples(read_labelled_rows(path, ("label",)))


def items_of(examples: list[Example]) -> list[Item]:
    return [example.item for example in examples]


def relabel(data: Path, cache: Path) -> None:
    """Flip 5% of the labels to another at random. How many of them are in the queue's first 5%?"""
    for name, task, examples in sets(data):
        learner, found = make_learner("default", task, cache=cache), []
        for seed in range(2):
            random, given = np.random.default_rng(seed), list(examples)
            flipped = random.choice(len(given), len(given) // 20, replace=False)
            for i in flipped:
                others = [option.key for option in task.options if option.key not in given[i].values]
                given[i] = replace(given[i], values=(str(random.choice(others)),))
            learner.fit(given)
            first = {id(scored.example) for scored in rank_label_errors(learner, given)[: len(flipped)]}
            found.append(np.mean([id(given[i]) in first for i in flipped]))
        report(set=name, share_found=float(np.mean(found)))


def rare(data: Path, cache: Path) -> None:
    """Thin the smallest class to 1% of the pool. Random asking would meet it once in 100 answers."""
    for name, task, examples in sets(data):
        smallest, _ = Counter(example.values for example in examples).most_common()[-1]
        pool = [example for example in examples if example.values != smallest]
        pool += [example for example in examples if example.values == smallest][: len(pool) // 99]
        asked = islice(simulate_queue(make_learner("default", task, cache=cache), pool, 0), 100)
        report(set=name, in_pool=len(pool) // 100, met=sum(example.values == smallest for example in asked))


def synthetic_set(data: Path, count: int, cache: Path) -> tuple[Task, list[Example]]:
    """Documents of 1.5 kB with ten labels. The cache gets random vectors for them, to spare hours of encoding."""
    rows, random = list(documents(data, count)), np.random.default_rng(0)
    examples = [
        Example(Item(row["report_id"], row["text"], row["mrn"]), (f"{row['source']} {len(row['text']) % 2}",))
        for row in rows
    ]
    for start in range(0, count, 1000):
        vectors = (random.normal(size=(1000, 3 * 384)) / 384**0.5).astype(np.float16)
        EmbeddingCache(cache).put(
            ENGLISH, {e.item.id: row.tobytes() for e, row in zip(examples[start:], vectors, strict=False)}
        )
    return task_of((example.values[0] for example in examples), many=False), examples


def refit(data: Path, cache: Path) -> None:
    """One more answer, then 300 candidates, of which 30 are new. Beside it, the papers' logistic regression."""
    task, examples = synthetic_set(data, 10_000, cache)
    learner, items, ours, theirs = make_learner("default", task, cache=cache), items_of(examples), [], []
    learner.fit(examples[:1000], items)
    predict_with_priorities(learner, items[5000:5300])
    for step in range(1, 41):
        answers, candidates = examples[: 1000 + step], items[5000 + 30 * step :][:300]
        start = time.process_time()
        learner.fit(answers)
        predict_with_priorities(learner, candidates)
        ours.append(time.process_time() - start)
        if step % 8 == 0:
            start = time.process_time()
            peer = make_pipeline(TfidfVectorizer(stop_words="english"), LogisticRegression(C=10, max_iter=1000))
            peer.fit([e.item.text for e in answers], [e.values[0] for e in answers])
            peer.predict_proba([item.text for item in candidates])
            theirs.append(time.process_time() - start)
    median, p95 = np.quantile(ours, [0.5, 0.95]).tolist()
    report(median=median, p95=p95, logistic_regression=float(np.median(theirs)))


def page(data: Path, cache: Path) -> None:
    """Reading a scan, against suggesting for it from nothing: encoder, page network, evidence and priority."""
    with OcrClient() as reader:
        files = sorted(data.glob("typed-scans/*.jpg"))[:21]
        pages = [next(reader.read(files[0], [1], ReadOptions()))]
        ocr_process = psutil.Process(reader._sandbox.process.pid)
        start = sum(ocr_process.cpu_times()[:4])
        pages += [next(reader.read(file, [1], ReadOptions())) for file in files[1:]]
        reading = (sum(ocr_process.cpu_times()[:4]) - start) / len(files[1:])
    items = [Item(str(i), one.text, image=lambda one=one: one.image) for i, one in enumerate(pages)]
    learner = make_learner("default", task_of("abcde", many=False))
    learner.fit([Example(replace(item, id=f"taught {item.id}"), ("abcde"[i % 5],)) for i, item in enumerate(items)])
    # As in reading, the first page pays for starting, and is not timed.
    predict_with_priorities(learner, items[:1], evidence=True)
    start = time.process_time()
    predict_with_priorities(learner, items[1:], evidence=True)
    scoring = (time.process_time() - start) / len(items[1:])
    report(reading=reading, scoring=scoring, ratio=scoring / reading)


def memory(data: Path, cache: Path) -> None:
    """Fit on 20,000 answers and score 100,000 documents, whose texts are all in memory too."""
    task, examples = synthetic_set(data, 100_000, cache)
    learner, items, start = make_learner("default", task, cache=cache), items_of(examples), time.process_time()
    learner.fit(examples[:20_000], items)
    fitted = time.process_time()
    for i in range(0, len(items), 1000):
        predict_with_priorities(learner, items[i : i + 1000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    report(peak_gib=peak, fit=fitted - start, scoring=time.process_time() - fitted)


def main() -> None:
    measures = {measure.__name__: measure for measure in (relabel, rare, refit, page, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="keeps the encoder's vectors between runs")
    parser.add_argument("measures", nargs="+", choices=measures)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for name in options.measures:
            measures[name](options.data, options.cache or Path(scratch))


if __name__ == "__main__":
    main()
