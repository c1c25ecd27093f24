"""The learner for text, number, date and code fields, and for choices that a text mentions or implies."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from chartsift.ml.extraction.calibration import calibrate
from chartsift.ml.extraction.document_similarity import DocumentVector, document_vector
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.extraction.prediction import choose, find_candidates, predict, score_candidates, score_item
from chartsift.ml.extraction.serialisation import load_model, save_model
from chartsift.ml.extraction.summary import FieldSummary, context_words, known_terms
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.extraction.training_examples import FieldExample, draw_sample, ranking_groups
from chartsift.ml.extraction.word_embeddings import word_embeddings
from chartsift.ml.protocol import Example, Item, Prediction, Task

MAX_TEXT_LENGTH = 200_000
"""In characters, about 70 pages. A longer text is neither learned from nor suggested for."""
BATCH = 100
_COMPARED = 200
_CALIBRATED = 300
_KEPT_READY = 500
"""Older lessons give up their samples, and are read again if their batch changes."""
_REDRAWN = 1
_STUDIED = 200
_SURE = 0.6
_READ_FOR_CUES = 30
_QUICK_STEPS, _FULL_STEPS = 8, 40


def _fits(item: Item) -> bool:
    return len(item.text) <= MAX_TEXT_LENGTH


class FieldLearner:
    """Keep one alive between answers: `fit` then works only on the batch of examples that changed."""

    def __init__(self, task: Task, settings: FieldSettings | None = None) -> None:
        self.task, self.settings = task, settings or FieldSettings()
        self._model = FieldModel(ExtractionField(self.task, self.settings))
        self._start_afresh()

    def _start_afresh(self) -> None:
        field = self._model.field
        if (field.task, field.settings) != (self.task, self.settings):
            field = ExtractionField(self.task, self.settings)
        self._model = FieldModel(field)
        self._lessons: dict[Example, FieldExample] = {}
        self._clock = 0
        self._presumed: dict[Item, tuple[DocumentVector, list[str]]] = {}
        self._saved_cues: dict[str, list[str]] = {}
        self._compare()

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """Examples are compared by value. One whose values the field cannot hold is left out."""
        wanted = dict.fromkeys(example for example in examples if example.weight > 0 and _fits(example.item))
        gone = [lesson for example, lesson in self._lessons.items() if example not in wanted]
        field = self._model.field
        changed = (field.task, field.settings) != (self.task, self.settings)
        if changed or 2 * len(gone) >= len(self._lessons):
            self._start_afresh()
            gone = []
        for lesson in gone:
            self._unlearn(lesson)
        stale = {lesson.batch for lesson in gone}
        new = (example for example in wanted if example not in self._lessons)
        waiting = [example for example in new if not example.values or any(map(self.field.key_of, example.values))]
        several = len(waiting) > 2
        while waiting:
            # Each stage is first suggested for, which gives honest trials to calibrate on.
            sizes = Counter(lesson.batch for lesson in self._lessons.values())
            batch = min((old for old in stale if sizes[old] < BATCH), default=max(sizes, default=0))
            batch += sizes[batch] >= BATCH
            count = min(BATCH - sizes[batch], max(2, len(self._lessons) // 2))
            stage, waiting = waiting[:count], waiting[count:]
            self._take_in(stage, batch)
            self._refit(batch, _REDRAWN, _QUICK_STEPS * (1 + several))
            if several and (not waiting or sizes[batch] + count == BATCH):
                self._refit(batch, BATCH if batch == 0 else 0, _FULL_STEPS)
            stale.discard(batch)
        for batch in stale:
            self._refit(batch, 0, _FULL_STEPS)
        if pool and self._lessons and self.task.kind == "choice":
            self._study(pool)

    def _study(self, pool: Sequence[Item]) -> None:
        """Unanswered documents that state a value plainly show what those that only imply it look like."""
        model, answered = self._model, {example.item for example in self._lessons}
        self._presumed = {}
        for item in islice((item for item in pool if item not in answered and _fits(item)), _STUDIED):
            verdict = score_item(model, item)
            keys, confidence = choose(model, verdict)
            if keys and confidence >= _SURE and all(verdict.ranked[key].evidence for key in keys):
                self._presumed[item] = document_vector(tokenise_item(item)), keys
        self._refit(max(lesson.batch for lesson in self._lessons.values()), 0, _FULL_STEPS)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        return [
            predict(self._model, score_item(self._model, item), evidence=evidence) if _fits(item) else Prediction((), 0)
            for item in items
        ]

    @property
    def field(self) -> ExtractionField:
        return self._model.field

    @property
    def notices(self) -> list[str]:
        return word_embeddings().notices if self.field.takes_phrases else []

    def learned(self) -> FieldSummary:
        return FieldSummary(**self._cues(), terms=known_terms(self._model))

    def save(self, folder: Path) -> None:
        save_model(self._model, self._cues(), folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """It suggests as it did. To go on learning, `fit` it on all the examples."""
        learner = cls(Task(""))
        learner._model, learner._saved_cues = load_model(folder)
        learner.task, learner.settings = learner.field.task, learner.field.settings
        return learner

    def _cues(self) -> dict[str, Any]:
        newest = list(self._lessons.values())[-_READ_FOR_CUES:]
        return self._saved_cues or context_words(self._model, ((one.example.item, one.answer) for one in newest))

    def _take_in(self, examples: Sequence[Example], batch: int) -> None:
        model, lessons = self._model, []
        for example in examples:
            answer = {key: value for value in example.values if (key := model.field.key_of(value)) is not None}
            lesson, words = FieldExample(example, answer, batch, sampled_at=self._clock), tokenise_item(example.item)
            mentions, slate = find_candidates(model, words)
            lesson.sample = draw_sample(model, lesson, mentions, slate)
            if not lesson.sample.right.any():
                lesson.unmentioned = frozenset(answer)
            if len(self._lessons) >= 2:
                verdict = score_candidates(model, words, mentions, slate)
                keys, confidence = choose(model, verdict)
                lesson.value_trials = [(found.confidence, key in answer) for key, found in verdict.ranked.items()][:20]
                lesson.answer_trials = [(confidence, set(keys) == set(answer))]
            lessons.append(lesson)
        for lesson in lessons:
            self._lessons[lesson.example] = lesson
            model.vocabulary.accept(lesson.answer, as_terms=model.field.takes_phrases)
            model.answered += 1
            model.unmentioned.update(lesson.unmentioned)
            model.unstated += not lesson.answer

    def _unlearn(self, lesson: FieldExample) -> None:
        model = self._model
        del self._lessons[lesson.example]
        model.vocabulary.withdraw(lesson.answer)
        model.vocabulary.revise_passed_over(lesson.passed_over, ())
        model.answered -= 1
        model.unmentioned.subtract(lesson.unmentioned)
        model.unstated -= not lesson.answer

    def _compare(self) -> dict[FieldExample, np.ndarray]:
        """Returns how each of the newest lessons looks, judged by the others."""
        newest = list(self._lessons.values())[-_COMPARED:]
        for lesson in newest:
            lesson.gist = lesson.gist or document_vector(tokenise_item(lesson.example.item))
        answered = {lesson.example.item for lesson in self._lessons.values()}
        known: list[tuple[DocumentVector, Collection[str]]] = [
            (lesson.gist, lesson.answer) for lesson in newest if lesson.gist
        ]
        known += [presumed for item, presumed in self._presumed.items() if item not in answered]
        self._model.compare_with([gist for gist, _ in known], [answer for _, answer in known])
        return dict(zip(newest, self._model.likeness.held_out, strict=False))

    def _refit(self, batch: int, redrawn: int, steps: int) -> None:
        model, self._clock = self._model, self._clock + 1
        lessons = [lesson for lesson in self._lessons.values() if lesson.batch == batch]
        alike = self._compare()
        if not lessons:
            model.ranker.forget(batch)
            return
        for place, lesson in enumerate(sorted(lessons, key=lambda lesson: lesson.sampled_at)):
            if place < redrawn or not lesson.sample:
                lesson.sample = draw_sample(model, lesson, *find_candidates(model, tokenise_item(lesson.example.item)))
                lesson.sampled_at = self._clock
            known = (model.vocabulary.accepted.keys() & lesson.sample.mentioned) | lesson.sample.seeded
            passed_over = frozenset(known - lesson.answer.keys())
            model.vocabulary.revise_passed_over(lesson.passed_over, passed_over)
            lesson.passed_over = passed_over
        model.ranker.fit(
            batch, ranking_groups(model, lessons, [alike.get(lesson, np.zeros(())) for lesson in lessons]), steps
        )
        for lesson in list(self._lessons.values())[:-_KEPT_READY]:
            lesson.sample = lesson.gist = None
        newest = list(self._lessons.values())[-_CALIBRATED:]
        model.of_value = calibrate([trial for lesson in newest for trial in lesson.value_trials])
        model.of_answer = calibrate([trial for lesson in newest for trial in lesson.answer_trials])
