"""A map of the documents, on which those that are alike lie close together."""

from collections.abc import Sequence

import numpy as np
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd

from chartsift.errors import UserError
from chartsift.ml.classification.feature_space import fit_feature_space, term_matrix
from chartsift.ml.classification.matrices import gram, l2_normalise
from chartsift.ml.classification.term_features import find_terms
from chartsift.ml.protocol import Item

MAX_ITEMS = 5000
_DIMENSIONS = 40


def map_coordinates(items: Sequence[Item]) -> list[tuple[float, float]]:
    """Each item's place, with both coordinates in 0..1. It is t-SNE of the texts: only nearness means anything."""
    if len(items) > MAX_ITEMS:
        raise UserError(f"A map shows up to {MAX_ITEMS:,} documents. Give it a sample.")
    if len(items) < 4:
        return [((index + 0.5) / len(items), 0.5) for index in range(len(items))]
    terms = [find_terms(item.text) for item in items]
    likeness = gram(term_matrix(fit_feature_space({}, terms, []).place(terms, [])))
    directions, strengths, _ = randomized_svd(likeness, min(_DIMENSIONS, len(items)), random_state=0)
    # A little noise, as t-SNE fails on points that all coincide.
    sketches = l2_normalise(directions * np.sqrt(strengths)) + np.random.default_rng(0).normal(
        0, 1e-4, directions.shape
    )
    places = TSNE(perplexity=min(30, (len(items) - 1) / 3), max_iter=400, random_state=0).fit_transform(sketches)
    places = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    return [(x, y) for x, y in places.tolist()]
