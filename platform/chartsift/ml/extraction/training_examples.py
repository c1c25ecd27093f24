"""Training examples for the ranker: a document's correct candidates and a sample of its wrong ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from rapidfuzz import fuzz, process

from chartsift.ml.extraction.calibration import CalibrationPoint
from chartsift.ml.extraction.features import FeatureRows
from chartsift.ml.extraction.field import is_seeded
from chartsift.ml.extraction.mentions import NOT_STATED, SOMETHING_ELSE, MentionTable
from chartsift.ml.extraction.model import Candidates, DocumentVector, FieldModel
from chartsift.ml.extraction.ranker import RankingGroups
from chartsift.ml.extraction.tokens import Array, hash_of
from chartsift.ml.protocol import Example

_SAMPLE, _SAMPLE_OF_MANY = 50, 120
_MIN_SIMILARITY = 88
_LABEL_NOISE = 0.05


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
    had_context: bool | None = None
    """Whether the model of that time found the name or learned words near the value. None if it is not in the text."""
    openness: Array | None = None
    """The most among the answer's phrases. None if the text has none of them."""
    vector: DocumentVector | None = None
    sample: CandidateSample | None = None
    sampled_at: int = 0
    passed_over: frozenset[str] = frozenset()
    value_points: list[CalibrationPoint] = field(default_factory=list)
    answer_points: list[CalibrationPoint] = field(default_factory=list)


def draw_sample(
    model: FieldModel, entry: FieldExample, mentions: MentionTable, candidates: Candidates
) -> CandidateSample:
    """Every correct mention, and wrong ones sampled in proportion to their scores."""
    count, many = len(mentions), model.field.task.many
    right = _right_mentions(model, entry, mentions)
    scores = candidates.rows[:count].scores(model.ranker.weights).astype(float)
    preference = np.exp(
        0.7 * ((scores.clip(max=0) if many else scores) - scores.max(initial=-100, where=~right)).clip(-100, 0)
    )
    size = _SAMPLE_OF_MANY if many else _SAMPLE
    probability = np.ones(count)
    if count > size:
        for _ in range(3):
            preference = np.minimum(1, preference * 0.7 * size / preference.sum())
        probability = np.minimum(1, preference + 0.3 * size / count)
    probability[right] = 1
    drawn = np.flatnonzero(np.random.default_rng(hash_of(entry.example.item.text[:200])).random(count) < probability)
    used, value = np.unique(mentions.value[drawn], return_inverse=True)
    keys = {candidates.keys[old]: new for new, old in enumerate(used)}
    rows = model.without_answers(candidates.rows[drawn])
    mentioned = frozenset(mentions.keys if model.field.takes_phrases else ())
    seeded = frozenset(filter(is_seeded, mentioned if model.field.seeded else ()))
    return CandidateSample(keys, value, rows, -np.log(probability[drawn]), right[drawn], mentioned, seeded)


def _right_mentions(model: FieldModel, entry: FieldExample, mentions: MentionTable) -> Array:
    """Those that hold an accepted value. Where a person marked some of a value's mentions, only these."""
    marked = np.zeros(len(mentions), bool)
    for start, end in entry.example.spans:
        marked |= (mentions.start < end) & (mentions.end > start)
    right = np.zeros(len(mentions), bool)
    for key in entry.answer or [NOT_STATED]:
        if entry.answer and key not in mentions.keys and model.field.takes_phrases:
            # The person typed what OCR had garbled.
            close = process.extractOne(key, list(mentions.keys), scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY)
            key = close[0] if close else key
        holding = mentions.value == mentions.keys.get(key, -1)
        right |= holding & marked if (holding & marked).any() else holding
    if not right.any() and model.field.takes_phrases:
        for start, end in entry.example.spans:
            right |= (mentions.start == start) & (mentions.end == end)
    return right


def ranking_groups(model: FieldModel, entries: Sequence[FieldExample], similarity: Sequence[Array]) -> RankingGroups:
    many = model.field.task.many
    rows, parts, count = [], [], 0
    for entry, alike in zip(entries, similarity, strict=True):
        sample, answer = entry.sample, entry.answer or {NOT_STATED: ""}
        assert sample
        candidates = model.add_answer_features(
            sample.keys, sample.value, sample.rows, alike, entry.answer, entry.passed_over
        )
        unmentioned = [candidates.keys[value] for value in candidates.value[len(sample.value) :]]
        right = np.concatenate([sample.right, np.array([key in answer for key in unmentioned], bool)]) * 1.0
        if not many:
            # Some answers match no candidate, and any answer may be a mistake.
            right[unmentioned.index(SOMETHING_ELSE) - len(unmentioned)] = _by_chance(model, entry) if right.any() else 1
        group = candidates.value if many else np.zeros(len(right), np.int64)
        weight = np.full(len(candidates.keys) if many else 1, entry.example.weight)
        offset = np.concatenate([sample.offset, np.zeros(len(unmentioned))])
        rows.append(candidates.rows)
        parts.append((offset, group + count, right, weight))
        count += len(weight)
    offset, group, right, weight = map(np.concatenate, zip(*parts, strict=True))
    return RankingGroups(FeatureRows.joined(rows), offset, group, right, weight, many)


def _by_chance(model: FieldModel, entry: FieldExample) -> float:
    """How likely the answer is if the text does not hold it. A common count such as 1 is in most texts by chance."""
    if model.field.task.kind != "number":
        return _LABEL_NOISE
    others = max((model.vocabulary.accepted[key] - 1 for key in entry.answer), default=0)
    return _LABEL_NOISE + others / (model.answered + 1)
