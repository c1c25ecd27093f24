"""An answered document, cut down to the few candidates that teach something."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from rapidfuzz import fuzz, process

from chartsift.ml.extraction.calibration import CalibrationPoint
from chartsift.ml.extraction.document_similarity import DocumentVector
from chartsift.ml.extraction.features import FeatureRows
from chartsift.ml.extraction.field import is_seeded
from chartsift.ml.extraction.mentions import NOT_STATED, SOMETHING_ELSE, MentionTable
from chartsift.ml.extraction.model import Candidates, FieldModel
from chartsift.ml.extraction.ranker import RankingGroups
from chartsift.ml.extraction.tokens import Array, hash_of
from chartsift.ml.protocol import Example

_SAMPLE, _SAMPLE_OF_MANY = 50, 120
_LEAST_LIKENESS = 88
_BY_CHANCE = 0.05


@dataclass(frozen=True, eq=False)
class CandidateSample:
    keys: dict[str, int]
    value: Array
    rows: FeatureRows
    offset: Array
    right: Array
    mentioned: frozenset[str]
    """Every key in the document, sampled or not."""
    seeded: frozenset[str]


@dataclass(eq=False)
class FieldExample:
    example: Example
    answer: dict[str, str]
    """Values by key."""
    batch: int
    unmentioned: frozenset[str] = frozenset()
    gist: DocumentVector | None = None
    sample: CandidateSample | None = None
    sampled_at: int = 0
    passed_over: frozenset[str] = frozenset()
    value_trials: list[CalibrationPoint] = field(default_factory=list)
    answer_trials: list[CalibrationPoint] = field(default_factory=list)


def draw_sample(model: FieldModel, lesson: FieldExample, mentions: MentionTable, slate: Candidates) -> CandidateSample:
    """Every right mention, and wrong ones in proportion to how much the model likes them."""
    count, many = len(mentions), model.field.task.many
    right = _right_mentions(model, lesson, mentions)
    scores = slate.rows[:count].scores(model.ranker.weights).astype(float)
    liking = np.exp(
        0.7 * ((scores.clip(max=0) if many else scores) - scores.max(initial=-100, where=~right)).clip(-100, 0)
    )
    size = _SAMPLE_OF_MANY if many else _SAMPLE
    chance = np.ones(count)
    if count > size:
        for _ in range(3):
            liking = np.minimum(1, liking * 0.7 * size / liking.sum())
        chance = np.minimum(1, liking + 0.3 * size / count)
    chance[right] = 1
    drawn = np.flatnonzero(np.random.default_rng(hash_of(lesson.example.item.text[:200])).random(count) < chance)
    used, value = np.unique(mentions.value[drawn], return_inverse=True)
    keys = {slate.keys[old]: new for new, old in enumerate(used)}
    rows = model.without_answers(slate.rows[drawn])
    mentioned = frozenset(mentions.keys if model.field.takes_phrases else ())
    seeded = frozenset(filter(is_seeded, mentioned if model.field.seeded else ()))
    return CandidateSample(keys, value, rows, -np.log(chance[drawn]), right[drawn], mentioned, seeded)


def _right_mentions(model: FieldModel, lesson: FieldExample, mentions: MentionTable) -> Array:
    """Those that hold an accepted value. Where a person marked some of a value's mentions, only these."""
    marked = np.zeros(len(mentions), bool)
    for start, end in lesson.example.spans:
        marked |= (mentions.start < end) & (mentions.end > start)
    right = np.zeros(len(mentions), bool)
    for key in lesson.answer or [NOT_STATED]:
        if lesson.answer and key not in mentions.keys and model.field.takes_phrases:
            # The person typed what OCR had garbled.
            close = process.extractOne(key, list(mentions.keys), scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS)
            key = close[0] if close else key
        holding = mentions.value == mentions.keys.get(key, -1)
        right |= holding & marked if (holding & marked).any() else holding
    if not right.any() and model.field.takes_phrases:
        for start, end in lesson.example.spans:
            right |= (mentions.start == start) & (mentions.end == end)
    return right


def ranking_groups(model: FieldModel, lessons: Sequence[FieldExample], likeness: Sequence[Array]) -> RankingGroups:
    many = model.field.task.many
    rows, parts, count = [], [], 0
    for lesson, alike in zip(lessons, likeness, strict=True):
        sample, answer = lesson.sample, lesson.answer or {NOT_STATED: ""}
        assert sample
        slate = model.slate(sample.keys, sample.value, sample.rows, alike, lesson.answer, lesson.passed_over)
        unmentioned = [slate.keys[value] for value in slate.value[len(sample.value) :]]
        right = np.concatenate([sample.right, np.array([key in answer for key in unmentioned], bool)]) * 1.0
        if not many:
            # Some answers are in no candidate, and any answer may be a slip.
            right[unmentioned.index(SOMETHING_ELSE) - len(unmentioned)] = _BY_CHANCE if right.any() else 1
        contest = slate.value if many else np.zeros(len(right), np.int64)
        weight = np.full(len(slate.keys) if many else 1, lesson.example.weight)
        offset = np.concatenate([sample.offset, np.zeros(len(unmentioned))])
        rows.append(slate.rows)
        parts.append((offset, contest + count, right, weight))
        count += len(weight)
    offset, contest, right, weight = map(np.concatenate, zip(*parts, strict=True))
    return RankingGroups(FeatureRows.joined(rows), offset, contest, right, weight, many)
