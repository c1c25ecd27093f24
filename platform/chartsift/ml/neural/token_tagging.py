"""Field extraction by a transformer that tags tokens as outside, starting or inside a value (BIO tagging)."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import Self

import numpy as np

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.extraction.calibration import PlattScaling, calibrate
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.mentions import MentionTable
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.neural.batches import score
from chartsift.ml.neural.evidence import whole_word
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence
from chartsift.ml.neural.settings import TrainingCallbacks, TrainingSettings
from chartsift.ml.neural.transformer.network import TaggingTransformer
from chartsift.ml.protocol import (
    MAX_RUNNERS_UP,
    Candidate,
    Example,
    Item,
    Prediction,
    Span,
    Task,
    TaskOption,
    reading_model,
)

_TAGS = Task("tags", options=tuple(TaskOption(tag, tag) for tag in ("outside", "start", "inside")))
_START, _INSIDE = 1, 2
_FILE = "tagger.json"
_MIN_PROBABILITY = 0.02
_MAX_VALUE_TOKENS = 100
_MAX_EXAMPLE_LENGTH = 200_000
_MULTI_VALUE_THRESHOLD = 0.35

ScoredSpan = tuple[str, Span, float]
"""A value's key, span and probability."""


class FieldTagger(DeepLearner):
    """Trained on highlighted spans, or else on the places where the text contains the answer's value."""

    per_token = True

    def __init__(
        self,
        task: Task,
        name: str,
        settings: TrainingSettings | None = None,
        callbacks: TrainingCallbacks | None = None,
    ) -> None:
        super().__init__(task, name, settings, callbacks)
        self.field = FieldSettings()
        self._field = ExtractionField(task, self.field)
        self._value_scaling = self._answer_scaling = PlattScaling(slope=1.0)
        self._reliability: dict[str, float] = {}
        """For each interpretation of a span, such as day first, how often it gave the right value."""

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        self._field = ExtractionField(self.task, self.field)
        self._value_scaling = self._answer_scaling = PlattScaling(slope=1.0)
        super().fit(examples, pool)
        values, answers = [], []
        for example, prediction in zip(self.held_out, self.predict([e.item for e in self.held_out]), strict=True):
            right, key_of = self._keys(example), self._field.key_of
            values += [
                (one.confidence, key_of(one.value) in right) for one in (*prediction.chosen, *prediction.runners_up)
            ]
            answers.append((prediction.confidence, {key_of(one.value) for one in prediction.chosen} == right))
        self._value_scaling, self._answer_scaling = calibrate(values), calibrate(answers)

    def save(self, folder: Path) -> None:
        super().save(folder)
        field = vars(self._field.settings) | {"mappings": dict(self._field.settings.mappings)}
        calibrations = [asdict(self._value_scaling), asdict(self._answer_scaling)]
        (folder / _FILE).write_text(
            json.dumps({"field": field, "trust": self._reliability, "calibrations": calibrations})
        )

    @classmethod
    def load(cls, folder: Path, *, device: str = "auto") -> Self:
        learner = super().load(folder, device=device)
        with reading_model(folder):
            about = json.loads((folder / _FILE).read_text())
            learner.field = FieldSettings(**about["field"] | {"blocked": tuple(about["field"]["blocked"])})
            learner._value_scaling, learner._answer_scaling = (PlattScaling(**one) for one in about["calibrations"])
            learner._field, learner._reliability = ExtractionField(learner.task, learner.field), about["trust"]
        return learner

    def _architecture(self) -> type[NeuralNetwork]:
        return TaggingTransformer

    def _tree(self, task: Task) -> OptionTree:
        return OptionTree(_TAGS)

    def _usable(self, tree: OptionTree, examples: Sequence[Example]) -> list[Example]:
        """Add the spans to tag. An example whose values are not in its text is dropped: it would teach "no value"."""
        usable, met, right = [], Counter[str](), Counter[str]()
        for example in examples:
            if example.weight <= 0 or len(example.item.text) > _MAX_EXAMPLE_LENGTH:
                continue
            mentions = self._field.find(tokenise_item(example.item))
            holding = np.isin(mentions.value, [mentions.keys.get(key, -1) for key in self._keys(example)])
            spans = self._spans(example, mentions, holding) if example.values else ()
            if spans or not example.values:
                usable.append(replace(example, spans=spans))
            same_start = np.isin(mentions.start, [start for start, _ in spans])
            met.update(_interpretations(mentions, same_start))
            right.update(_interpretations(mentions, same_start & holding))
        self._reliability = {way: (right[way] + 1) / (count + 1) for way, count in met.items()}
        return usable

    def _keys(self, example: Example) -> set[str]:
        return {key for value in example.values if (key := self._field.key_of(value)) is not None}

    def _spans(self, example: Example, mentions: MentionTable, holding: np.ndarray) -> tuple[Span, ...]:
        """The value's mentions within the highlights, since people also highlight its label or unit."""
        spans, starts, ends = set[Span](), mentions.start, mentions.end
        for start, end in example.spans:
            within = holding & (starts < end) & (ends > start)
            spans.update(zip(starts[within].tolist(), ends[within].tolist(), strict=True))
            if not within.any() and self._field.takes_phrases:
                spans.add((start, end))
        if not spans or self.task.many:
            spans.update(zip(starts[holding].tolist(), ends[holding].tolist(), strict=True))
        return tuple(sorted(spans, key=lambda span: (span[1] - span[0], span)))

    def _targets(
        self, tree: OptionTree, examples: Sequence[Example], texts: Sequence[TokenSequence]
    ) -> list[np.ndarray]:
        targets = []
        for example, tokens in zip(examples, texts, strict=True):
            tags = np.zeros(len(tokens), int)
            for start, end in example.spans:
                first, after = _covering(tokens, start, end)
                tags[first:after] = [_START, *[_INSIDE] * (after - first - 1)][: after - first]
            targets.append(2 * np.eye(len(tree.keys), dtype=np.float32)[tags] - 1)
        return targets

    def _untrained_prediction(self, tree: OptionTree) -> Prediction:
        return Prediction((), 0.0)

    def _predictions(
        self, tree: OptionTree, items: Sequence[Item], texts: Sequence[TokenSequence], evidence: bool
    ) -> list[Prediction]:
        assert self.network
        logits, _ = score(self.network, texts, per_token=True)
        found = []
        for item, tokens, scores in zip(items, texts, logits, strict=True):
            tags = tree.probabilities(scores.astype(float) * self.result.inverse_temperature, smoothing=0)
            found.append(self._choose(item.text, self._scored_spans(item, tokens, tags)))
        return found

    def _scored_spans(self, item: Item, tokens: TokenSequence, tags: np.ndarray) -> Iterator[ScoredSpan]:
        field = self._field
        if field.takes_phrases and field.settings.adaptive:
            for span, probability in _phrases(item.text, tokens, tags):
                if key := field.key_of(item.text[slice(*span)]):
                    yield key, span, probability
            return
        mentions = field.find(tokenise_item(item))
        keys, tagged = list(mentions.keys), np.concatenate([[0], np.cumsum(1 - tags[:, 0])])
        first, after = _covering(tokens, mentions.start, mentions.end)
        probabilities = ((tagged[after] - tagged[first]) / (after - first).clip(1)).clip(max=1)
        likely = np.flatnonzero(probabilities > _MIN_PROBABILITY)
        for i, way in zip(likely, _interpretations(mentions, likely), strict=True):
            span = int(mentions.start[i]), int(mentions.end[i])
            yield keys[mentions.value[i]], span, float(probabilities[i]) * self._reliability.get(way, 0.5)

    def _choose(self, text: str, scored: Iterator[ScoredSpan]) -> Prediction:
        field, many = self._field, self._field.task.many
        best: dict[str, Candidate] = {}
        for key, span, probability in sorted(scored, key=lambda reading: -reading[2]):
            if key not in field.blocked and key not in best:
                best[key] = Candidate(field.value_of(key, text[slice(*span)]), probability, (span,))
        # In a single-valued field, the candidates share the probability.
        total = 1 if many else max(1, sum(one.confidence for one in best.values()))
        ranked = [replace(one, confidence=self._value_scaling(one.confidence / total)) for one in best.values()]
        least = max(field.settings.least_confidence, _MULTI_VALUE_THRESHOLD * many)
        count = sum(one.confidence >= least for one in ranked[: None if many else 1])
        chosen, others = tuple(ranked[:count]), tuple(ranked[count:])
        if chosen and not many:
            return Prediction(chosen, chosen[0].confidence, others[:MAX_RUNNERS_UP])
        whole = prod(one.confidence for one in chosen) * prod(1 - one.confidence for one in others)
        return Prediction(chosen, self._answer_scaling(whole), others[:MAX_RUNNERS_UP])


def _interpretations(mentions: MentionTable, which: np.ndarray) -> list[str]:
    return [f"{way} {detail}" for way, detail in zip(mentions.match_type[which], mentions.detail[which], strict=True)]


def _covering(tokens: TokenSequence, start: np.ndarray | int, end: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """The first token that overlaps a span, and the one after the last."""
    first = np.searchsorted(tokens.spans[:, 1], start, side="right")
    return np.asarray(first), np.maximum(first, np.searchsorted(tokens.spans[:, 0], end))


def _phrases(text: str, tokens: TokenSequence, tags: np.ndarray) -> Iterator[tuple[Span, float]]:
    """Extend each likely start while the tokens are probably inside. Of overlapping spans, keep the best."""
    starts, taken = np.flatnonzero(tags[:, _START] > _MIN_PROBABILITY), np.zeros(len(text), bool)
    for first in starts[np.argsort(-tags[starts, _START], kind="stable")]:
        following = tags[first + 1 : first + _MAX_VALUE_TOKENS]
        last = first + int(np.argmin([*(following[:, _INSIDE] > 0.5), False]))
        start, end = whole_word(text, int(tokens.spans[first, 0]), int(tokens.spans[last, 1]))
        if not taken[start:end].any():
            taken[start:end] = True
            yield (start, end), float(tags[first, _START])
