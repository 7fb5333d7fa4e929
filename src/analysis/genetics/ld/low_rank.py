"""Large LD blocks as their leading eigenvectors, which take a small part of the room of their matrices."""

from typing import NamedTuple

import numpy as np

from analysis.genetics.eigen import positive_eigen
from analysis.genetics.ld.packed import STEPS

KEPT_VARIANCE = 0.995
MOST_ENTRIES = 4e9  # of all the blocks' matrices, which a chain holds in 8 GB
_LARGEST_MEAN_BLOCK, _LARGEST_BLOCK = 2000, 8000


class LowRank(NamedTuple):
    """A block's correlations are root @ root.T, whose orthogonal columns have squared lengths `values`."""

    values: np.ndarray  # descending
    steps: np.ndarray  # the root times STEPS, as int16, variants x components
    squares: np.ndarray  # each variant's sum of r²


def needs_low_rank(sizes: np.ndarray) -> bool:
    """Say whether blocks of these sizes are too large or too many to be kept as matrices."""
    entries = np.sum(sizes.astype(float) ** 2)
    return bool(entries > min(MOST_ENTRIES, _LARGEST_MEAN_BLOCK * sizes.sum()) or sizes.max() > _LARGEST_BLOCK)


def leading_rank(values: np.ndarray, variance: float) -> int:
    """Count the fewest descending eigenvalues that add up to this much, or all of them if they do not."""
    return min(int(np.searchsorted(np.cumsum(values, dtype=float), variance)) + 1, len(values))


def from_matrix(matrix: np.ndarray) -> LowRank:
    values, vectors = positive_eigen(np.asarray(matrix, np.float32))
    rank = leading_rank(values, KEPT_VARIANCE * len(matrix))
    return _rounded(values[:rank], vectors[:rank].T * np.sqrt(values[:rank]))


def from_rows(rows: np.ndarray) -> LowRank:
    """Decompose rows @ rows.T. With fewer columns (people) than rows (variants), that matrix is never formed."""
    if len(rows) <= rows.shape[1]:
        return from_matrix(rows @ rows.T)
    values, vectors = positive_eigen(rows.T @ rows)
    rank = leading_rank(values, KEPT_VARIANCE * len(rows))
    return _rounded(values[:rank], rows @ vectors[:rank].T)


def _rounded(values: np.ndarray, root: np.ndarray) -> LowRank:
    squares = np.einsum("jc,jc,c->j", root, root, values)
    root *= np.float32(STEPS)
    return LowRank(values, np.rint(root.clip(-STEPS, STEPS, out=root), out=root).astype("<i2", order="C"), squares)
