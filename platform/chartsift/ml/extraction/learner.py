"""The learner for text, number, date and code fields, and for choices that a text mentions or implies."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from chartsift.ml.extraction.calibration import FOR_A_CHOICE, FOR_ONE_VALUE, UNTRAINED, calibrate
from chartsift.ml.extraction.evidence import has_context
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.long_texts import best_passages, is_long, shortened
from chartsift.ml.extraction.model import DocumentVector, FieldModel
from chartsift.ml.extraction.phrases import MOST_OPEN, openness
from chartsift.ml.extraction.prediction import choose, find_candidates, predict, score_candidates, score_item
from chartsift.ml.extraction.serialisation import load_model, save_model
from chartsift.ml.extraction.summary import FieldSummary, context_words, known_terms
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.extraction.training_examples import FieldExample, draw_sample, ranking_groups
from chartsift.ml.extraction.word_embeddings import word_embeddings
from chartsift.ml.lab_results import for_lab_test
from chartsift.ml.protocol import Example, Item, Prediction, Task

BATCH = 100
_COMPARED = 200
_CALIBRATED = 300
_MAX_CACHED = 500
"""Older examples drop their samples to save memory, and are parsed again if their batch changes."""
_REDRAWN = 1
_MAX_PSEUDO_LABELLED = 200
_MIN_PSEUDO_CONFIDENCE = 0.6
_READ_FOR_CONTEXT = 30
_JUDGED_FOR_CONTEXT, _MIN_SHARE_WITH_CONTEXT = 30, 0.9
_MIN_FOR_OPENNESS = 8
_QUICK_STEPS, _FULL_STEPS = 8, 40


class FieldLearner:
    """Keep one alive between answers: `fit` then works only on the batch of examples that changed."""

    def __init__(self, task: Task, settings: FieldSettings | None = None) -> None:
        self.task, self.settings = task, settings or FieldSettings()
        self._model = FieldModel(ExtractionField(self.task, self.settings))
        self._reset()

    def _reset(self) -> None:
        field = self._model.field
        if (field.task, field.settings) != (self.task, self.settings):
            field = ExtractionField(self.task, self.settings)
        self._model = FieldModel(field)
        self._entries: dict[Example, FieldExample] = {}
        self._clock = 0
        self._pseudo_labels: dict[Item, tuple[DocumentVector, list[str]]] = {}
        self._saved_context: dict[str, list[str]] = {}
        self._refit_similarity()

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """Examples are compared by value. One whose values the field cannot hold is left out."""
        wanted = dict.fromkeys(example for example in examples if example.weight > 0)
        gone = {example: entry for example, entry in self._entries.items() if example not in wanted}
        field = self._model.field
        changed = (field.task, field.settings) != (self.task, self.settings)
        if changed or 2 * len(gone) >= len(self._entries):
            self._reset()
            gone = {}
        for example in gone:
            self._remove(example)
        stale = {entry.batch for entry in gone.values()}
        new = (example for example in wanted if example not in self._entries)
        waiting = [example for example in new if not example.values or any(map(self.field.key_of, example.values))]
        several = len(waiting) > 2
        while waiting:
            # Each stage is predicted before it is learned, which gives held-out points for calibration.
            sizes = Counter(entry.batch for entry in self._entries.values())
            batch = min((old for old in stale if sizes[old] < BATCH), default=max(sizes, default=0))
            batch += sizes[batch] >= BATCH
            count = min(BATCH - sizes[batch], max(2, len(self._entries) // 2))
            stage, waiting = waiting[:count], waiting[count:]
            self._add(stage, batch)
            self._refit(batch, _REDRAWN, _QUICK_STEPS * (1 + several))
            if several and (not waiting or sizes[batch] + count == BATCH):
                self._refit(batch, BATCH if batch == 0 else 0, _FULL_STEPS)
            stale.discard(batch)
        for batch in stale:
            self._refit(batch, 0, _FULL_STEPS)
        if pool and self._entries and self.task.kind == "choice":
            self._pseudo_label(pool)

    def _pseudo_label(self, pool: Sequence[Item]) -> None:
        """Self-training: unlabelled documents that state a value become examples for the similarity model."""
        model, answered = self._model, {example.item for example in self._entries}
        accepted, names = model.vocabulary.accepted, {option.key: option.name for option in self.task.options}
        # Where people mostly answer T1a or T1b, a text that says T1 does not show what they would answer.
        vague = {
            key
            for key in names
            if sum(accepted[one] for one in accepted if names.get(one, "").startswith(names[key])) > 2 * accepted[key]
        }
        self._pseudo_labels = {}
        for item in islice((item for item in pool if item not in answered and not is_long(item)), _MAX_PSEUDO_LABELLED):
            scored = score_item(model, item)
            keys, confidence = choose(model, scored)
            if keys and confidence >= _MIN_PSEUDO_CONFIDENCE and (scored.stated - vague).issuperset(keys):
                self._pseudo_labels[item] = model.vector_of(tokenise_item(item)), keys
        self._refit(max(entry.batch for entry in self._entries.values()), 0, _FULL_STEPS)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        return [
            for_lab_test(self.task, self.settings.day_first, item, self._predict(item, evidence), self._model.answered)
            for item in items
        ]

    def _predict(self, item: Item, evidence: bool) -> Prediction:
        if self.field.takes_phrases and not (self._model.answered or self.field.seeded):
            return Prediction((), 0.0)  # Before the first answer, nothing tells one free phrase from another.
        if not is_long(item):
            return predict(self._model, score_item(self._model, item), evidence=evidence)
        excerpt = best_passages(self._model, item)
        return excerpt.in_whole(predict(self._model, score_item(self._model, excerpt.item), evidence=evidence))

    @property
    def field(self) -> ExtractionField:
        return self._model.field

    @property
    def notices(self) -> list[str]:
        return word_embeddings().notices if self.field.takes_phrases else []

    def learned(self) -> FieldSummary:
        return FieldSummary(**self._context_words(), terms=known_terms(self._model))

    def save(self, folder: Path) -> None:
        save_model(self._model, self._context_words(), folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The loaded model predicts the same. To go on learning, `fit` it on all the examples."""
        learner = cls(Task(""))
        learner._model, learner._saved_context = load_model(folder)
        learner.task, learner.settings = learner.field.task, learner.field.settings
        return learner

    def _context_words(self) -> dict[str, Any]:
        newest = list(self._entries.values())[-_READ_FOR_CONTEXT:]
        return self._saved_context or context_words(self._model, ((one.example.item, one.answer) for one in newest))

    def _add(self, examples: Sequence[Example], batch: int) -> None:
        model, entries = self._model, {}
        for given in examples:
            example = shortened(model, given)
            answer = {key: value for value in example.values if (key := model.field.key_of(value)) is not None}
            entry, words = FieldExample(example, answer, batch, sampled_at=self._clock), tokenise_item(example.item)
            mentions, candidates = find_candidates(model, words)
            entry.sample = draw_sample(model, entry, mentions, candidates)
            if not entry.sample.right.any():
                entry.unmentioned = frozenset(answer)
            elif answer:
                entry.had_context = bool(has_context(model, entry.sample.rows[entry.sample.right]).any())
            given_at = np.isin(mentions.value, [mentions.keys.get(key, -1) for key in answer])
            if model.field.takes_phrases and given_at.any():
                entry.openness = openness(words, mentions.start[given_at], mentions.end[given_at]).max(0)
            if len(self._entries) >= 2:
                scored = score_candidates(model, words, mentions, candidates)
                keys, confidence = choose(model, scored)
                entry.value_points = [
                    (found.confidence, key in answer) for key, found in scored.ranked.items() if found.evidence
                ][: 20 if self.task.many else 2]
                entry.answer_points = [(confidence, set(keys) == set(answer))]
            entries[given] = entry
        for given, entry in entries.items():
            self._entries[given] = entry
            model.vocabulary.accept(entry.answer, as_terms=model.field.takes_phrases)
            model.answered += 1
            model.unmentioned.update(entry.unmentioned)
            model.unstated += not entry.answer

    def _remove(self, example: Example) -> None:
        model, entry = self._model, self._entries.pop(example)
        model.vocabulary.withdraw(entry.answer)
        model.vocabulary.revise_passed_over(entry.passed_over, ())
        model.answered -= 1
        model.unmentioned.subtract(entry.unmentioned)
        model.unstated -= not entry.answer

    def _refit_similarity(self) -> dict[FieldExample, np.ndarray]:
        """Returns leave-one-out similarity scores for the newest examples."""
        newest = list(self._entries.values())[-_COMPARED:]
        for entry in newest:
            entry.vector = entry.vector or self._model.vector_of(tokenise_item(entry.example.item))
        answered = {entry.example.item for entry in self._entries.values()}
        known: list[tuple[DocumentVector, Collection[str]]] = [
            (entry.vector, entry.answer) for entry in newest if entry.vector
        ]
        known += [pseudo_labelled for item, pseudo_labelled in self._pseudo_labels.items() if item not in answered]
        held_out = self._model.fit_similarity([vector for vector, _ in known], [answer for _, answer in known])
        return dict(zip(newest, held_out, strict=False))

    def _refit(self, batch: int, redrawn: int, steps: int) -> None:
        model, self._clock = self._model, self._clock + 1
        entries = [entry for entry in self._entries.values() if entry.batch == batch]
        alike = self._refit_similarity()
        if not entries:
            model.ranker.forget(batch)
            return
        for place, entry in enumerate(sorted(entries, key=lambda entry: entry.sampled_at)):
            if place < redrawn or not entry.sample:
                entry.sample = draw_sample(model, entry, *find_candidates(model, tokenise_item(entry.example.item)))
                entry.sampled_at = self._clock
            known = (model.vocabulary.accepted.keys() & entry.sample.mentioned) | entry.sample.seeded
            passed_over = frozenset(known - entry.answer.keys())
            model.vocabulary.revise_passed_over(entry.passed_over, passed_over)
            entry.passed_over = passed_over
        model.ranker.fit(
            batch, ranking_groups(model, entries, [alike.get(entry, np.zeros(())) for entry in entries]), steps
        )
        for entry in list(self._entries.values())[:-_MAX_CACHED]:
            entry.sample = entry.vector = None
        newest = list(self._entries.values())[-_CALIBRATED:]
        contexts = [entry.had_context for entry in newest if entry.had_context is not None][-_JUDGED_FOR_CONTEXT:]
        model.needs_context = sum(contexts) >= _MIN_SHARE_WITH_CONTEXT * len(contexts)
        seen = [entry.openness for entry in newest if entry.openness is not None][-_JUDGED_FOR_CONTEXT:]
        model.openness = np.max(seen, 0).tolist() if len(seen) >= _MIN_FOR_OPENNESS else [MOST_OPEN, MOST_OPEN]
        prior = FOR_A_CHOICE if self.task.kind == "choice" else UNTRAINED if self.task.many else FOR_ONE_VALUE
        model.value_calibration = calibrate([point for entry in newest for point in entry.value_points], prior)
        model.answer_calibration = calibrate([point for entry in newest for point in entry.answer_points])
