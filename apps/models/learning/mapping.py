"""A map of the documents, on which those that are alike lie close together."""

from collections.abc import Sequence

from sklearn.decomposition import TruncatedSVD

from chartsift.apps.models.learning.choices.learner import WORDS
from chartsift.apps.models.learning.protocol import Item


def map_coordinates(items: Sequence[Item]) -> list[tuple[float, float]]:
    """Each item's place, with both coordinates in 0..1."""
    if len(items) < 3:
        return [((index + 0.5) / len(items), 0.5) for index in range(len(items))]
    places = TruncatedSVD(2, random_state=0).fit_transform(WORDS.transform([item.text for item in items]))
    return [(x, y) for x, y in ((places + 1) / 2).tolist()]
