"""The evidence for a prediction: the words that contribute most to its score."""

from dataclasses import replace

import numpy as np

from chartsift.ml.classification.feature_space import FeatureVector
from chartsift.ml.classification.model import ChoiceModel
from chartsift.ml.classification.term_features import locate_terms
from chartsift.ml.protocol import Prediction
from chartsift.text.tokens import STOP_WORDS

_WORDS_SHOWN = 5
_MIN_RELATIVE_ATTRIBUTION = 0.25  # of the highest
_NEGATIONS = ("no", "not", "without")


def explain(prediction: Prediction, text: str, vector: FeatureVector, model: ChoiceModel) -> Prediction:
    """Add evidence to each chosen option. A repeated word is shown where it counts most, as where it is affirmed."""
    spans, columns, word_of = locate_terms(text, assertions=model.space.uses_assertions)
    if not spans or not prediction.chosen:
        return prediction
    svms, calibration, tree = model.svms, model.calibration, model.tree
    columns, term, repeats = np.unique(columns, return_inverse=True, return_counts=True)
    relevance = _look_up(svms.keyword_columns, svms.keyword_relevance, columns)
    length = max(float(np.linalg.norm(_look_up(svms.keyword_columns, svms.keyword_relevance, vector.keywords))), 0.1)
    values = _look_up(vector.columns, vector.values, columns)
    attributions = calibration.broad * values[:, None] * _look_up(svms.term_columns, svms.term_weights, columns)
    weights = _look_up(svms.keyword_columns, svms.keyword_weights, columns)
    attributions += calibration.keyword / length * relevance[:, None] * weights
    if not tree.many:
        attributions -= attributions.mean(axis=1, keepdims=True)
    distinct: dict[str, int] = {}
    word_ids = np.array([distinct.setdefault(text[slice(*span)].casefold(), len(distinct)) for span in spans])
    is_stop_word = np.array([word in STOP_WORDS and word not in _NEGATIONS for word in distinct])
    chosen = []
    for candidate in prediction.chosen:
        attribution = attributions[:, tree.within[tree.column[candidate.value]]].sum(axis=1) / repeats
        by_occurrence = np.bincount(word_of, attribution[term], len(spans))
        by_word = np.bincount(word_ids, by_occurrence)
        by_word[is_stop_word] = 0
        best = np.argsort(-by_word, kind="stable")[:_WORDS_SHOWN]
        shown = best[by_word[best] > max(_MIN_RELATIVE_ATTRIBUTION * by_word[best[0]], 1e-6)]
        places = (np.where(word_ids == word, by_occurrence.round(4), -np.inf).argmax() for word in shown)
        chosen.append(replace(candidate, evidence=tuple(spans[i] for i in sorted(places))))
    return replace(prediction, chosen=tuple(chosen))


def _look_up(columns: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted column, or zeros. `columns` is sorted."""
    found = np.zeros((len(wanted), *rows.shape[1:]), np.float32)
    if len(columns):
        i = np.searchsorted(columns, wanted).clip(max=len(columns) - 1)
        known = columns[i] == wanted
        found[known] = rows[i[known]]
    return found
