"""Where each token is printed, and which words stand beside and above it."""

from dataclasses import dataclass

import numpy as np

from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text

_ROWS_AT_ONCE = 256
_FURTHEST_ABOVE = 0.1
"""As a share of the page."""


@dataclass(frozen=True, eq=False)
class TokenLayout:
    """One row for each token. -1 stands for "none"."""

    beside: Array
    """The nearest words to the left on the same printed row, as tokens."""
    above: Array
    """The nearest word above, and its neighbours on its row."""
    cell: Array
    """The page, and the place in a coarse grid over it."""


@cached_per_text
def layout_of(words: TokenisedText) -> TokenLayout | None:
    boxes = np.array(sorted(words.item.boxes()) if words.item.boxes else [], float).reshape(-1, 7)
    if not len(boxes) or not words.tokens:
        return None
    box_of = np.searchsorted(boxes[:, 0], words.start, "right") - 1
    box_of[(box_of < 0) | (words.start >= boxes[box_of, 1])] = -1
    # Every array below ends with an entry for "no box", which the index -1 finds.
    word_in = np.full(len(boxes) + 1, -1)
    word_in[box_of[words.word_tokens[::-1]]] = words.word_tokens[::-1]
    word_in[-1] = -1
    left_of, over = np.full((2, len(boxes) + 1), -1)
    for page in np.unique(boxes[:, 2]):
        on_page = np.flatnonzero(boxes[:, 2] == page)
        labels = on_page[word_in[on_page] >= 0]
        for start in range(0, len(on_page) if len(labels) else 0, _ROWS_AT_ONCE):
            some = on_page[start : start + _ROWS_AT_ONCE]
            left_of[some], over[some] = _nearest(boxes[some, 3:], boxes[labels, 3:], labels)
    right_of = np.full(len(boxes) + 1, -1)
    touching = np.flatnonzero((left_of[:-1] >= 0) & (boxes[:, 3] - boxes[left_of[:-1], 5] < boxes[:, 6] - boxes[:, 4]))
    right_of[left_of[touching]] = touching
    near_left = np.full(len(boxes) + 1, -1)
    near_left[touching] = left_of[touching]
    beside, above = left_of[box_of], over[box_of]
    cell = np.append(np.minimum(boxes[:, 2], 3) * 100 + (boxes[:, 3] * 4) // 1 * 20 + (boxes[:, 4] * 10) // 1, -1)
    return TokenLayout(
        word_in[np.stack([beside, near_left[beside]], 1)],
        word_in[np.stack([above, near_left[above], right_of[above]], 1)],
        cell[box_of].astype(np.int64),
    )


def _nearest(boxes: Array, others: Array, names: Array) -> list[Array]:
    (left, top, right, bottom), (other_left, other_top, other_right, other_bottom) = boxes.T[:, :, None], others.T
    middle, height = (other_top + other_bottom) / 2, bottom - top
    same_row = (middle > top) & (middle < bottom) & (other_left < left)
    same_column = (other_left < right + height) & (other_right > left - height) & (middle < top)
    same_column &= top - middle < _FURTHEST_ABOVE
    gaps = [
        np.where(same_row, left - other_left, np.inf),
        np.where(same_column, top - middle + 0.1 * abs(left - other_left), np.inf),
    ]
    return [np.where(np.isfinite(gap.min(1)), names[gap.argmin(1)], -1) for gap in gaps]
