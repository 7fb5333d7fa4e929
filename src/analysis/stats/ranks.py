"""This module gives ranks, and normal scores made from them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri


def average_ranks(values: np.ndarray) -> np.ndarray:
    """Rank from 1, sharing among ties, as `scipy.stats.rankdata` does but without the wait for its import."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[position]


def rank_inverse_normal(values: ArrayLike, offset: float = 0.375) -> np.ndarray:
    """Return the normal quantiles of (rank - offset) / (n - 2 offset + 1). Missing values stay missing.

    >>> rank_inverse_normal([10, 1000, float("nan"), 20]).round(2).tolist()
    [-0.87, 0.87, nan, 0.0]
    """
    result = np.array(values, float)
    known = ~np.isnan(result)
    result[known] = ndtri((average_ranks(result[known]) - offset) / (known.sum() - 2 * offset + 1))
    return result
