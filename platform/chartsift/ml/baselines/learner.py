"""A baseline method behind the `Learner` protocol."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self
from zipfile import ZIP_DEFLATED

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from chartsift.ml.baselines.cleaning import clean
from chartsift.ml.baselines.methods import BaselineClassifier, FloatArray, train
from chartsift.ml.baselines.spec import BaselineSpec
from chartsift.ml.protocol import (
    MAX_RUNNERS_UP,
    Candidate,
    Example,
    Item,
    Prediction,
    Span,
    Task,
    option_paths,
    reading_model,
    task_from_dict,
)
from chartsift.ml.splits import train_test_split

MIN_TO_CALIBRATE = 20
TEMPERATURES = np.geomspace(0.02, 500, 60)
KEYWORDS_PER_CLASS = 300
WORDS_TRIED = 8
WORDS_SHOWN = 5
_WORD = re.compile(r"\w{2,}")  # CountVectorizer's tokens
_TRUSTED = ["scipy.sparse._csr.csr_matrix", "scipy.sparse._csr.csr_array", "sklearn.tree._tree.Tree"]


class BaselineLearner:
    def __init__(self, task: Task, name: str) -> None:
        self.task = task
        self.spec = BaselineSpec.parse(name)
        self._classifier: BaselineClassifier | None = None
        self._classes: list[str] = []
        self._keywords: dict[str, list[str]] = {}
        self._temperature = 1.0
        self._examples = 0

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """Answers that stop at a parent option are left out, and options that the task lacks are ignored."""
        leaves = set(self._leaves([value for example in examples for value in example.values]))
        parents = {option.parent for option in self.task.options}
        usable = [
            replace(example, values=values if self.task.many else values[:1])
            for example in examples
            if example.weight > 0 and parents.isdisjoint(example.values)
            if (values := tuple(value for value in example.values if value in leaves)) or self.task.many
        ]
        classes = sorted({value for example in usable for value in example.values})
        classifier, temperature = None, 1.0
        if classes:
            texts = [clean(example.item.text, self.spec.cleaning) for example in usable]
            labels = np.array([[key in example.values for key in classes] for example in usable])
            weights = np.array([example.weight for example in usable], float)
            classifier = train(self.spec, texts, labels, weights, self.task.many)
            temperature = self._calibrate(usable, texts, labels, weights)
        self._classifier, self._classes, self._temperature = classifier, classes, temperature
        self._examples, self._keywords = len(usable), _class_keywords(usable, classes)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        leaves = self._leaves(self._classes)
        if not leaves or not items:
            return [Prediction((), 0.0) for _ in items]
        learned = np.zeros((len(items), len(leaves)))
        if self._classifier:
            probabilities = self._probabilities(self._scores([item.text for item in items]) / self._temperature)
            for column, key in enumerate(self._classes):
                if key in leaves:
                    learned[:, leaves.index(key)] = probabilities[:, column]
        # Additive smoothing by one example, so that an option with no examples keeps some probability.
        smoothed = (learned * self._examples + 1 / (len(leaves) + self.task.many)) / (self._examples + 1)
        if not self.task.many:
            smoothed /= smoothed.sum(axis=1, keepdims=True)
        paths = option_paths(self.task, leaves)
        predictions = [self._predict(dict(zip(leaves, row, strict=True)), paths) for row in smoothed.tolist()]
        return self._explain(items, predictions) if evidence and self._classifier else predictions

    def save(self, folder: Path) -> None:
        import skops.io

        folder.mkdir(parents=True, exist_ok=True)
        state: dict[str, Any] = {"task": asdict(self.task), "name": str(self.spec), "classes": self._classes}
        state |= {"telling": self._keywords, "temperature": self._temperature, "examples": self._examples}
        if fitted := self._classifier:
            state |= {"terms": fitted.terms, "separate": fitted.separate}
            skops.io.dump([fitted.steps, fitted.heads], folder / "estimators.skops", compression=ZIP_DEFLATED)
        (folder / "paper.json").write_text(json.dumps(state))

    @classmethod
    def load(cls, folder: Path) -> Self:
        import skops.io

        # skops raises a TypeError for a type that is not trusted.
        with reading_model(folder):
            state = json.loads((folder / "paper.json").read_text())
            learner = cls(task_from_dict(state["task"]), state["name"])
            learner._classes, learner._keywords = state["classes"], state["telling"]
            learner._temperature, learner._examples = state["temperature"], state["examples"]
            if "terms" in state:
                steps, heads = skops.io.load(folder / "estimators.skops", trusted=_TRUSTED)
                learner._classifier = BaselineClassifier(learner.spec, state["terms"], steps, heads, state["separate"])
        return learner

    def _leaves(self, otherwise: Sequence[str]) -> list[str]:
        parents = {option.parent for option in self.task.options}
        return [option.key for option in self.task.options if option.key not in parents] or sorted(set(otherwise))

    def _scores(self, texts: Sequence[str]) -> FloatArray:
        assert self._classifier
        return self._classifier.scores([clean(text, self.spec.cleaning) for text in texts])

    def _probabilities(self, scores: FloatArray) -> FloatArray:
        return expit(scores) if self.task.many else softmax(scores, axis=1)

    def _calibrate(
        self, examples: list[Example], texts: list[str], labels: NDArray[np.bool_], weights: FloatArray
    ) -> float:
        """Temperature scaling on a held-out quarter. It changes the confidence, never the predicted class."""
        if len(examples) < MIN_TO_CALIBRATE:
            return 1.0
        fitted, held = train_test_split(
            [example.item for example in examples], 0.25, [example.values for example in examples]
        )
        known = labels[fitted].any(axis=0)
        held = [i for i in held if self.task.many or labels[i, known].any()]
        if not held or not known.any():
            return 1.0
        held_out_model = train(
            self.spec, [texts[i] for i in fitted], labels[fitted][:, known], weights[fitted], self.task.many
        )
        scores, truth = held_out_model.scores([texts[i] for i in held]), labels[held][:, known]
        # Platt's smoothed targets, so that a few held-out examples without an error do not give certainty.
        target = (truth * len(held) + 1 / (known.sum() + self.task.many)) / (len(held) + 1)

        def loss(temperature: float) -> float:
            probabilities = self._probabilities(scores / temperature).clip(1e-12, 1 - 1e-12)
            return -float(
                (target * np.log(probabilities) + self.task.many * (1 - target) * np.log1p(-probabilities)).sum()
            )

        return float(min(TEMPERATURES, key=loss))

    def _predict(self, probabilities: dict[str, float], paths: dict[str, list[str]]) -> Prediction:
        ranked = [
            Candidate(key, probabilities[key]) for key in sorted(probabilities, key=lambda key: -probabilities[key])
        ]
        by_option = dict.fromkeys(paths, 0.0)
        for leaf, probability in probabilities.items():
            for key in paths[leaf]:
                before = by_option.get(key, 0.0)
                by_option[key] = min(1.0, before + probability * (1 - before * self.task.many))
        if self.task.many:
            count = sum(probability > 0.5 for probability in probabilities.values())
            confidence = float(np.prod([max(probability, 1 - probability) for probability in probabilities.values()]))
        else:
            count, confidence = 1, ranked[0].confidence
        return Prediction(tuple(ranked[:count]), confidence, tuple(ranked[count : count + MAX_RUNNERS_UP]), by_option)

    def _explain(self, items: Sequence[Item], predictions: list[Prediction]) -> list[Prediction]:
        """Evidence by ablation: of the chosen option's keywords, those whose removal lowers its score most."""
        ablations: list[tuple[int, str, list[Span]]] = []
        for i, (item, prediction) in enumerate(zip(items, predictions, strict=True)):
            places: dict[str, list[Span]] = {}
            for word in _WORD.finditer(item.text):
                places.setdefault(word[0].lower(), []).append(word.span())
            for key in (candidate.value for candidate in prediction.chosen):
                typical = [word for word in self._keywords.get(key, ()) if word in places][:WORDS_TRIED]
                ablations += [(i, key, spans) for spans in [[], *map(places.__getitem__, typical)] if typical]
        if not ablations:
            return predictions
        scores = self._scores([_without(items[i].text, spans) for i, _, spans in ablations])
        if not self.task.many:
            scores -= scores.mean(axis=1, keepdims=True)
        tried: dict[tuple[int, str], list[tuple[float, list[Span]]]] = {}
        for (i, key, spans), row in zip(ablations, scores, strict=True):
            tried.setdefault((i, key), []).append((row[self._classes.index(key)], spans))

        def shown(i: int, candidate: Candidate) -> Candidate:
            (whole, _), *words = tried.get((i, candidate.value), [(0.0, [])])
            best = [spans[0] for left, spans in sorted(words, key=lambda word: word[0]) if left <= whole + 1e-9]
            return replace(candidate, evidence=tuple(sorted(best[:WORDS_SHOWN])))

        return [
            replace(prediction, chosen=tuple(shown(i, candidate) for candidate in prediction.chosen))
            for i, prediction in enumerate(predictions)
        ]


def _without(text: str, spans: list[Span]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _class_keywords(examples: Sequence[Example], classes: Sequence[str]) -> dict[str, list[str]]:
    """For each class, the words that are more frequent in it than overall, the most distinctive first."""
    everywhere: Counter[str] = Counter()
    inside: dict[str, Counter[str]] = {key: Counter() for key in classes}
    for example in examples:
        words = sorted({word.lower() for word in _WORD.findall(example.item.text)})
        for counter in (everywhere, *(inside[key] for key in set(example.values))):
            counter.update(words)
    sizes = Counter(key for example in examples for key in set(example.values))
    keywords = {}
    for key, counts in inside.items():
        share = sizes[key] / len(examples)
        scores = Counter({word: (n - share * everywhere[word]) / everywhere[word] ** 0.5 for word, n in counts.items()})
        keywords[key] = [word for word, score in scores.most_common(KEYWORDS_PER_CLASS) if score > 1e-9]
    return keywords
