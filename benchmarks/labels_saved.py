"""Labels saved and classification errors of the default learner, on each set in DATA/classify.

    python -m benchmarks.labels_saved --data FOLDER [--cache FOLDER] [--seeds 5] [--budget 100]

The first 70% of a set's rows are the pool, and the rest are the test rows. No learner is told the classes in advance.

Active learning gets --budget labels. A saving is the number of random labels that reach the same test accuracy, over
the labels that it is compared with. It is interpolated on a learning curve: the mean over the seeds, made monotonic.

- total: the papers' logistic regression on random labels, against active learning. It is model * active_learning.
- model: the papers' logistic regression against the default learner, both on random labels.
- active_learning: the default learner on random labels, against the same learner with active learning.
- active_learning_net: the same, but a fifth of active learning's budget goes to the evaluation sample, as in a project.
  Random sampling is not charged, since cross-validation can evaluate it. total_net is total with the same charge.

A saving is a lower bound if the curve never reaches the accuracy. `capped` lists those.

Errors are those of the default learner trained on the whole pool, over those of the best of the papers' three classical
models (picked on the test rows), and over those of the `svm` baseline.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.harness import report
from chartsift.cli.labelled_tables import build_examples, read_labelled_rows, task_of
from chartsift.ml.active_learning import simulate_queue
from chartsift.ml.protocol import Example, Learner
from chartsift.ml.registry import make_learner

EVALUATION_SHARE = 0.2
SIZES = (25, 50, 100, 200, 400, 800, 1600)

Examples = Sequence[Example]
Curve = tuple[list[int], np.ndarray]


def texts(examples: Examples) -> list[str]:
    return [example.item.text for example in examples]


def labels(examples: Examples) -> np.ndarray:
    return np.array([example.values[0] for example in examples])


def accuracy(learner: Learner, test: Examples) -> float:
    predictions = learner.predict([example.item for example in test], evidence=False)
    return float(np.mean(labels(test) == [prediction.chosen[0].value for prediction in predictions]))


def calibration_error(learner: Learner, test: Examples) -> float:
    """The mean distance between confidence and accuracy, over five equally full bins."""
    predictions = learner.predict([example.item for example in test], evidence=False)
    confidence = np.array([prediction.confidence for prediction in predictions])
    excess = confidence - (labels(test) == [prediction.chosen[0].value for prediction in predictions])
    return float(np.mean([abs(part.mean()) for part in np.array_split(excess[confidence.argsort(kind="stable")], 5)]))


def learning_curve(accuracy_of: Callable[[np.ndarray], float], pool_size: int, seeds: int) -> Curve:
    """Accuracy by the number of random labels. `accuracy_of` takes the positions of the labelled rows."""
    sizes = [size for size in SIZES if size < pool_size]
    orders = [np.random.default_rng(seed).permutation(pool_size) for seed in range(seeds)]
    means = [np.mean([accuracy_of(order[:size]) for order in orders]) for size in sizes]
    return [*sizes, pool_size], np.maximum.accumulate([*means, accuracy_of(np.arange(pool_size))])


def labels_to_reach(target: float, curve: Curve) -> float:
    sizes, accuracies = curve
    return float(np.exp(np.interp(target, accuracies, np.log(sizes))))


def papers_curve(pool: Examples, test: Examples, seeds: int) -> Curve:
    vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2)
    features, test_features = vectorizer.fit_transform(texts(pool)), vectorizer.transform(texts(test))

    def accuracy_of(rows: np.ndarray) -> float:
        model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
        return model.fit(features[rows], labels(pool)[rows]).score(test_features, labels(test))

    return learning_curve(accuracy_of, len(pool), seeds)


def default_curve(pool: Examples, test: Examples, seeds: int, cache: Path) -> Curve:
    learner = make_learner("default", task_of([], many=False), cache=cache)
    learner.fit([], [example.item for example in pool])

    def accuracy_of(rows: np.ndarray) -> float:
        sample = [pool[row] for row in rows]
        learner.task = task_of(labels(sample).tolist(), many=False)
        learner.fit(sample)
        return accuracy(learner, test)

    return learning_curve(accuracy_of, len(pool), seeds)


def active_accuracies(pool: Examples, test: Examples, budgets: Sequence[int], seed: int, cache: Path) -> list[float]:
    learner = make_learner("default", task_of([], many=False), cache=cache)
    queue = islice(simulate_queue(learner, pool, seed), max(budgets))
    return [accuracy(learner, test) for count, _ in enumerate(queue, 1) if count in budgets]


def savings(name: str, pool: Examples, test: Examples, options: argparse.Namespace) -> dict[str, float]:
    budget, seeds = options.budget, options.seeds
    budgets = round(budget * (1 - EVALUATION_SHARE)), budget
    runs = np.array([active_accuracies(pool, test, budgets, seed, options.cache) for seed in range(seeds)])
    net, full = runs.mean(axis=0).tolist()
    curves = {"papers": papers_curve(pool, test, seeds), "default": default_curve(pool, test, seeds, options.cache)}
    for learner, (sizes, accuracies) in curves.items():
        report(set=name, random_labels=learner, sizes=sizes, accuracies=accuracies.round(3).tolist())
    capped = [learner for learner, (_, accuracies) in curves.items() if full > accuracies[-1]]
    report(set=name, accuracy=full, deviation=float(runs[:, 1].std()), accuracy_net=net, capped=capped)
    papers, default = (labels_to_reach(full, curve) for curve in curves.values())
    return {
        "total": papers / budget,
        "model": papers / default,
        "active_learning": default / budget,
        "active_learning_net": labels_to_reach(net, curves["default"]) / budget,
        "total_net": labels_to_reach(net, curves["papers"]) / budget,
    }


def error_ratios(name: str, pool: Examples, test: Examples, options: argparse.Namespace) -> dict[str, float]:
    papers = [
        make_pipeline(CountVectorizer(stop_words="english"), MultinomialNB()),
        make_pipeline(TfidfVectorizer(stop_words="english"), LogisticRegression(C=10, max_iter=1000)),
        make_pipeline(TfidfVectorizer(stop_words="english"), RandomForestClassifier(250, random_state=0)),
    ]
    found = {"papers": max(model.fit(texts(pool), labels(pool)).score(texts(test), labels(test)) for model in papers)}
    for model in ("svm", "default"):
        learner = make_learner(model, task_of(labels(pool).tolist(), many=False), cache=options.cache)
        # Like `chartsift classify`, which shows the learner both tables' texts.
        learner.fit(pool, sorted({example.item for example in (*pool, *test)}, key=lambda item: item.id))
        found[model] = accuracy(learner, test)
    report(set=name, test_rows=len(test), **found, calibration_error=calibration_error(learner, test))
    return {f"errors_over_{other}": (1 - found["default"]) / (1 - found[other]) for other in ("papers", "svm")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="keeps the encoder's vectors between runs")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=100)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        options.cache = options.cache or Path(scratch)
        for path in sorted(options.data.glob("classify/*.jsonl.gz")):
            name, (_, examples) = path.name.partition(".")[0], build_examples(read_labelled_rows(path, ("label",)))
            cut = int(0.7 * len(examples))
            pool, test = examples[:cut], examples[cut:]
            rows.append(error_ratios(name, pool, test, options) | savings(name, pool, test, options))
            report(set=name, **rows[-1])
    if not rows:
        parser.error(f"{options.data} has no classify/*.jsonl.gz")
    report(set="geometric mean", **{figure: geometric_mean(row[figure] for row in rows) for figure in rows[0]})


if __name__ == "__main__":
    main()
