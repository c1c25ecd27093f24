"""A two-dimensional map of documents, on which similar ones lie close together."""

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
    """t-SNE of the texts, scaled to 0..1. Only the distances between near neighbours are meaningful."""
    if len(items) > MAX_ITEMS:
        raise UserError(f"A map shows up to {MAX_ITEMS:,} documents. Give it a sample.")
    if len(items) < 4:
        return [((index + 0.5) / len(items), 0.5) for index in range(len(items))]
    terms = [find_terms(item.text) for item in items]
    similarity = gram(term_matrix(fit_feature_space({}, terms, []).transform(terms, [])))
    components, eigenvalues, _ = randomized_svd(similarity, min(_DIMENSIONS, len(items)), random_state=0)
    # A little noise, as t-SNE fails on points that all coincide.
    reduced = l2_normalise(components * np.sqrt(eigenvalues)) + np.random.default_rng(0).normal(
        0, 1e-4, components.shape
    )
    coordinates = TSNE(perplexity=min(30, (len(items) - 1) / 3), max_iter=400, random_state=0).fit_transform(reduced)
    coordinates = (coordinates - coordinates.min(axis=0)) / np.ptp(coordinates, axis=0).clip(1e-9)
    return [(x, y) for x, y in coordinates.tolist()]
