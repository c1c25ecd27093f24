"""The words behind a suggestion."""

from dataclasses import replace

import numpy as np

from chartsift.ml.classification.feature_space import FeatureVector
from chartsift.ml.classification.model import ChoiceModel
from chartsift.ml.classification.term_features import locate_terms
from chartsift.ml.protocol import Prediction

_WORDS_SHOWN = 5
_MIN_RELATIVE_ATTRIBUTION = 0.25  # of the strongest word's pull


def explain(prediction: Prediction, text: str, point: FeatureVector, model: ChoiceModel) -> Prediction:
    """Give each chosen option the words that add most to its score, each where it first stands."""
    spans, columns, owners = locate_terms(text)
    if not spans or not prediction.chosen:
        return prediction
    members, calibration, tree = model.members, model.calibration, model.tree
    columns, term, repeats = np.unique(columns, return_inverse=True, return_counts=True)
    telling = _look_up(members.keyword_columns, members.telling, columns)
    length = max(float(np.linalg.norm(_look_up(members.keyword_columns, members.telling, point.keywords))), 0.1)
    values = _look_up(point.columns, point.values, columns)
    pulls = calibration.broad * values[:, None] * _look_up(members.term_columns, members.term_weights, columns)
    weights = _look_up(members.keyword_columns, members.keyword_weights, columns)
    pulls += calibration.keyword / length * telling[:, None] * weights
    if not tree.many:
        pulls -= pulls.mean(axis=1, keepdims=True)
    firsts: dict[str, int] = {}
    first = np.array([firsts.setdefault(text[slice(*span)].casefold(), at) for at, span in enumerate(spans)])
    chosen = []
    for candidate in prediction.chosen:
        pull = pulls[:, tree.within[tree.column[candidate.value]]].sum(axis=1) / repeats
        by_word = np.bincount(first[owners], pull[term], len(spans))
        best = np.argsort(-by_word, kind="stable")[:_WORDS_SHOWN]
        shown = best[by_word[best] > max(_MIN_RELATIVE_ATTRIBUTION * by_word[best[0]], 1e-6)]
        chosen.append(replace(candidate, evidence=tuple(spans[at] for at in sorted(shown))))
    return replace(prediction, chosen=tuple(chosen))


def _look_up(columns: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted column, or zeros. `columns` is sorted."""
    found = np.zeros((len(wanted), *rows.shape[1:]), np.float32)
    if len(columns):
        at = np.searchsorted(columns, wanted).clip(max=len(columns) - 1)
        known = columns[at] == wanted
        found[known] = rows[at[known]]
    return found
