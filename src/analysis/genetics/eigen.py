"""Eigendecomposition that threads can run side by side."""

import numpy as np

from analysis.runtime.kernels import kernel


def positive_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive eigenvalues, descending, and their vectors as rows."""
    values, vectors = _eigh(matrix)
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1]  # below this, a float32 eigenvalue is rounding error
    return values[kept], np.ascontiguousarray(vectors.T[kept])


@kernel
def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SciPy's holds the GIL, and NumPy's takes twice as long, in double precision."""
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors
