"""Two-sided p values are kept as -log10 p, which cannot underflow."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

_LN2, _LN10 = np.log(2), np.log(10)


def neg_log10_p(z: np.ndarray) -> np.ndarray:
    return np.abs(log_ndtr(-np.abs(z)) + _LN2) / _LN10


def absolute_z(neg_log10_p: np.ndarray) -> np.ndarray:
    return np.abs(ndtri_exp(-neg_log10_p * _LN10 - _LN2))
