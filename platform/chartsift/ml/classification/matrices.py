"""Products of wide sparse matrices."""

import numpy as np
from scipy import sparse

# A column that is non-zero in more than this share of the rows is faster to multiply as a dense one.
_DENSE_SHARE = 0.04
_BLOCK = 2048


def column_counts(matrix: sparse.csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def most_frequent(counts: np.ndarray, most: int, at_least: int = 1) -> np.ndarray:
    """The columns with the highest counts, in order of column."""
    columns = np.flatnonzero(counts >= at_least)
    if len(columns) > most:
        columns = np.sort(columns[np.argsort(-counts[columns], kind="stable")[:most]])
    return columns.astype(np.int32)


def gram(matrix: sparse.csr_array) -> np.ndarray:
    """The dot product of every two rows."""
    counts = column_counts(matrix)
    least = max(_DENSE_SHARE * matrix.shape[0], 2)
    rare = matrix[:, np.flatnonzero((counts > 0) & (counts <= least))]
    products = (rare @ rare.T).toarray()
    crowded = matrix[:, np.flatnonzero(counts > least)]
    for start in range(0, crowded.shape[1], _BLOCK):
        block = crowded[:, start : start + _BLOCK].toarray()
        products += block @ block.T
    return products


def l2_normalise(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-6)
