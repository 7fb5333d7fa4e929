"""This module finds which scores resemble each other."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike


def cluster_correlations(
    correlations: ArrayLike, distance: Literal["euclidean", "one_minus_r"] = "euclidean"
) -> np.ndarray:
    """Cluster a correlation matrix by complete linkage, and return SciPy's linkage matrix.

    `euclidean` is the distance between two scores' rows of the matrix.

    >>> tree = cluster_correlations([[1, 0.2, 0.9], [0.2, 1, 0.3], [0.9, 0.3, 1]], "one_minus_r")
    >>> tree[:, :3].round(2).tolist()
    [[0.0, 2.0, 0.1], [1.0, 3.0, 0.8]]
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    matrix = np.asarray(correlations, float)
    if matrix.ndim != 2 or not 2 <= len(matrix) == matrix.shape[1] or not np.isfinite(matrix).all():
        raise ValueError(f"Expected a complete square matrix of two scores or more, not one of shape {matrix.shape}.")
    if distance not in ("euclidean", "one_minus_r"):
        raise ValueError(f"The distance must be euclidean or one_minus_r, not {distance!r}.")
    one_minus_r = np.maximum(1 - matrix[np.triu_indices(len(matrix), 1)], 0)
    return linkage(pdist(matrix) if distance == "euclidean" else one_minus_r, "complete")
