"""A field's learned state, and the features that depend on earlier answers."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from chartsift.ml.extraction.accepted_values import AcceptedValues
from chartsift.ml.extraction.calibration import PlattScaling
from chartsift.ml.extraction.document_similarity import VIEWS, KernelRidgeModel, document_terms, targets_of
from chartsift.ml.extraction.features import FeatureRows
from chartsift.ml.extraction.field import ExtractionField, is_seeded
from chartsift.ml.extraction.measurements import MeasurementModel, Measurements, fit_measurements, measurements_in
from chartsift.ml.extraction.mentions import NOT_STATED, SOMETHING_ELSE
from chartsift.ml.extraction.phrases import MOST_OPEN
from chartsift.ml.extraction.priors import DENSE_COLUMN, FROM_ANSWERS
from chartsift.ml.extraction.ranker import Ranker
from chartsift.ml.extraction.tokens import Array, TokenisedText
from chartsift.text.quantities import Quantity

_SIZES = 96
_PATIENCE = 3
_MAX_IMPLIED = 40
_MIN_FOR_LENGTH = 15
_MOST_AGAINST_STATED = -1.0
_COMMON_SHARE = 0.1
_FROM_ANSWERS = {name: column for column, name in enumerate(list(DENSE_COLUMN)[FROM_ANSWERS])}
_VIEW_COLUMNS = [_FROM_ANSWERS[view] for view in (*VIEWS, "similar measurements")]


@dataclass(frozen=True, eq=False)
class Candidates:
    """A document's candidates: its mentions, then the answers that need no mention. `value` indexes `keys`."""

    keys: list[str]
    value: Array
    rows: FeatureRows


@dataclass(frozen=True, eq=False)
class DocumentVector:
    """What is kept of a document to learn the values that it implies."""

    terms: Array
    measurements: Measurements | None


@lru_cache(maxsize=100_000)
def _class_of_number(key: str) -> int:
    if key[0] == "\0":
        return _SIZES
    return min(int(2 * np.log2(1 + abs(float(Quantity.load(key).midpoint)))), _SIZES // 2 - 1) * 2 + ("." in key)


def _classes_of_phrases(keys: list[str]) -> Array:
    lengths = np.fromiter(map(len, keys), int, len(keys))
    # The characters of all the keys at once, since a text has thousands of phrases.
    characters = np.frombuffer("".join(keys).encode("utf-32-le", "replace") + bytes(4), np.uint32)
    starts, marks = np.cumsum(lengths) - lengths, np.append(0, np.cumsum(characters == ord("#")))
    classes = _LENGTH_CLASSES.take(lengths, mode="clip") + (marks[starts + lengths] > marks[starts])
    return np.where((lengths == 0) | (characters[starts] <= ord(" ")), _SIZES, classes)


def _spread() -> Array:
    """A smoothing kernel over size classes. The last class is for keys that have no size."""
    size, other = np.arange(_SIZES)[:, None], np.arange(_SIZES)
    # An accepted value with decimals or digits supports values without them more than the reverse.
    alike = np.where(size % 2 == other % 2, 1, np.where(size % 2, 0.3, 0.03)) * np.exp(
        -abs(size // 2 - other // 2) / 2.5
    )
    return np.vstack([alike / alike.sum(1, keepdims=True), np.zeros(_SIZES)])


_LENGTH_CLASSES = (4 * np.log2(1 + np.arange(1000))).astype(int) * 2
_SPREAD = _spread()


class FieldModel:
    def __init__(self, field: ExtractionField) -> None:
        self.field = field
        self.ranker = Ranker()
        self.vocabulary = AcceptedValues()
        self.answered = 0
        self.unstated = 0
        self.unmentioned: Counter[str] = Counter()
        """How often each value was accepted for a document that does not hold it."""
        self.common: list[str] = []
        """The answers that may be implied."""
        self.similarity = KernelRidgeModel([], targets_of([], []))
        self.measurements: MeasurementModel | None = None
        self.needs_context = True
        """Whether a number, date or new phrase is evidence only near the name or words learned from answers."""
        self._sizes: Array = np.zeros(_SIZES)
        self.longest_phrase = 0
        """The longest key worth scoring, once enough answers show how long values are."""
        self.openness = [MOST_OPEN, MOST_OPEN]
        """The most `openness` that answers have had at their start and their end. A phrase with more may be cut."""
        self.value_calibration = PlattScaling()
        self.answer_calibration = PlattScaling()

    def is_retired(self, key: str) -> bool:
        accepted = self.vocabulary.accepted[key]
        # In a single-valued field, valid values are often not the answer, so an accepted one is never retired.
        if not self.field.settings.adaptive or (accepted and not self.field.task.many):
            return False
        return self.vocabulary.passed_over[key] >= _PATIENCE * (1 + accepted)

    def count_sizes(self) -> None:
        if self.field.task.kind == "number" or self.field.takes_phrases:
            accepted = self.vocabulary.accepted
            self._sizes = np.bincount(self._size_classes(accepted), list(accepted.values()), _SIZES + 1) @ _SPREAD
            phrases = [key for key in accepted.elements() if self.field.takes_phrases and not is_seeded(key)]
            self.longest_phrase = 2 * max(map(len, phrases)) + 4 if len(phrases) >= _MIN_FOR_LENGTH else 0

    def _size_classes(self, keys: Iterable[str]) -> Array:
        if self.field.takes_phrases:
            return _classes_of_phrases(list(keys))
        return np.fromiter(map(_class_of_number, keys), int)

    def vector_of(self, words: TokenisedText) -> DocumentVector:
        is_choice = self.field.task.kind == "choice"
        return DocumentVector(document_terms(words), measurements_in(words) if is_choice else None)

    def similarity_scores(self, words: TokenisedText) -> Array:
        """By answer in `common` and view: how much likelier than usual the answer is."""
        if not self.similarity.documents:
            return np.zeros(())
        scores = np.zeros((len(self.common), len(_VIEW_COLUMNS)))
        scores[:, :-1] = self.similarity.predict(document_terms(words))
        if self.measurements:
            scores[:, -1] = self.measurements.predict(words)
        return scores

    def fit_similarity(self, vectors: Sequence[DocumentVector], answers: Sequence[Collection[str]]) -> Array:
        """Returns each document's `similarity_scores`, as they are when it is left out."""
        task, accepted = self.field.task, self.vocabulary.accepted
        self.count_sizes()
        if task.kind == "choice":
            common = sorted(self.field.seeded, key=lambda key: -accepted[key])
        else:
            least = max(2, _COMMON_SHARE * self.answered)
            common = [key for key, count in accepted.items() if count >= least]
            if task.kind != "number":
                common = [key for key in common if self.unmentioned[key] >= least / 2]
        self.common = common[:_MAX_IMPLIED] + [NOT_STATED] * (not task.many)
        if not common and not self.unstated:
            vectors, answers = [], []
        targets = targets_of([answer or {NOT_STATED} for answer in answers], self.common)
        self.similarity = KernelRidgeModel([vector.terms for vector in vectors], targets)
        measured = [vector.measurements for vector in vectors if vector.measurements]
        self.measurements, held_out = fit_measurements(measured, targets)
        return np.concatenate([self.similarity.held_out, held_out[..., None]], -1)

    def add_answer_features(
        self,
        keys: dict[str, int],
        value: Array,
        rows: FeatureRows,
        similarity: Array,
        answer: Collection[str] | None = None,
        passed_over: Collection[str] = (),
    ) -> Candidates:
        """Add the features that come from earlier answers, and the candidates that need no mention.

        For a training document, pass its own `answer`, which is then left out of the counts.
        """
        task, vocabulary = self.field.task, self.vocabulary
        own = () if answer is None else answer or (NOT_STATED,)
        keys = dict(keys)
        unmentioned = [*self.common, *[SOMETHING_ELSE] * (not task.many)]
        extra = np.array([keys.setdefault(key, len(keys)) for key in unmentioned], np.int64)
        common = extra[: len(self.common)]
        by_value = np.zeros((len(keys), len(_FROM_ANSWERS)), np.float32)
        if self.field.takes_phrases and self.field.settings.adaptive:
            for key in keys.keys() & vocabulary.accepted.keys():
                count = vocabulary.accepted[key] - (key in own)
                by_value[keys[key], _FROM_ANSWERS["accepted before"]] = count / (count + 0.5) * 1.5
            for key in keys.keys() & vocabulary.passed_over.keys():
                if (count := vocabulary.accepted[key] - (key in own)) or is_seeded(key):
                    passes = vocabulary.passed_over[key] - (key in passed_over)
                    by_value[keys[key], _FROM_ANSWERS["passed over before"]] = np.log1p(passes / max(count, 0.5))
        known = self.similarity.targets
        counts = np.maximum(0, known.sum(0) - [key in own for key in self.common])
        usual = np.log((counts + 0.3) / (max(0, len(known) - (answer is not None)) + 1))
        if not len(known):
            usual[:] = np.log(0.3 / (self.answered + 1))
        if task.kind == "number" or self.field.takes_phrases:
            by_value[:, _FROM_ANSWERS["typical size"]] = self._typicality(list(keys), own)
        by_value[common[:, None], _VIEW_COLUMNS] = similarity
        if task.kind == "choice":
            by_value[:, _FROM_ANSWERS["usual"]] = np.log(0.3 / (len(known) + 1)) + 1
            by_value[common, _FROM_ANSWERS["usual"]] = usual + 1

        dense = np.zeros((len(extra), len(DENSE_COLUMN)), np.float32)
        implied = DENSE_COLUMN["implied" if task.kind == "choice" else "common value"]
        ways = {NOT_STATED: DENSE_COLUMN["not stated"], SOMETHING_ELSE: DENSE_COLUMN["something else"]}
        dense[np.arange(len(extra)), [ways.get(key, implied) for key in unmentioned]] = 1
        dense[: len(common), DENSE_COLUMN["usual when implied"]] = usual
        value = np.concatenate([value, extra])
        blanks = (np.zeros((len(extra), part.shape[1]), part.dtype) for part in (rows.slots, rows.scales, rows.words))
        rows = FeatureRows.joined([rows, FeatureRows(dense, *blanks)])
        rows.dense[:, FROM_ANSWERS] += by_value[value]
        # What answers imply is weak evidence against a value that the text states, however rare that is.
        stated = np.flatnonzero(rows.dense[:, DENSE_COLUMN["option"]])
        rows.dense[stated, FROM_ANSWERS] = rows.dense[stated, FROM_ANSWERS].clip(_MOST_AGAINST_STATED)
        return Candidates(list(keys), value, rows)

    def _typicality(self, keys: list[str], own: Collection[str]) -> Array:
        """How much more often than any other number one of this size, and as whole, has been accepted."""
        counts = (self._sizes - _SPREAD[self._size_classes(own)].sum(0) if own else self._sizes).clip(0) + 1 / _SIZES
        return np.append(np.log(counts / counts.max()), 0)[self._size_classes(keys)]

    @staticmethod
    def without_answers(rows: FeatureRows) -> FeatureRows:
        """Clear the features that come from earlier answers, since the next answer makes them stale."""
        rows.dense[:, FROM_ANSWERS] = 0
        return rows
