"""A score that a few variants dominate is skewed or lumpy, so its percentiles cannot be read off the normal curve."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

OTHERS = "all"  # its shape serves the ancestries that have too few people for one of their own
FEWEST_FOR_SHAPE = 100
_LEVEL = 0.001  # of the test of normality
_KNOTS = 61
_BEYOND_LAST_KNOT = 3  # people

# A shape is some z-scores, and the points of the normal curve that have the same percentiles. A normal score has none.
type Shape = Sequence[Sequence[float]]


def fit_shapes(z: np.ndarray, ancestry: pd.Series, weights: np.ndarray) -> dict[str, Shape]:
    """Return the shape of each ancestry's z-scores, or nothing if the normal curve fits them all."""
    codes, labels = pd.factorize(ancestry)
    members = {str(label): codes == code for code, label in enumerate(labels)}
    shapes = {
        label: _shape(z[each], weights[each]) for label, each in members.items() if each.sum() >= FEWEST_FOR_SHAPE
    }
    if len(z) < FEWEST_FOR_SHAPE or (shapes and not any(shapes.values())):
        return {}
    pooled = _shape(z, weights)
    return {OTHERS: pooled} | (shapes if len(labels) > 1 else {}) if pooled or any(shapes.values()) else {}


def _shape(z: np.ndarray, weights: np.ndarray) -> Shape:
    """Take the weighted quantiles, if Jarque and Bera's test finds skew or kurtosis."""
    shares = weights / weights.sum()
    centred = z - shares @ z
    squares = centred * centred
    if (variance := shares @ squares) < 1e-12:
        return ()
    skew, kurtosis = shares @ (squares * centred) / variance**1.5, shares @ (squares * squares) / variance**2 - 3
    people = 1 / (shares @ shares)
    if chdtrc(2, people * (skew**2 / 6 + kurtosis**2 / 24)) > _LEVEL:
        return ()
    values, place = np.unique(z, return_inverse=True)
    tied = np.bincount(place, shares)
    through = np.cumsum(tied)
    reach = -ndtri(min(_BEYOND_LAST_KNOT / people, 0.1))
    knots = np.unique(np.searchsorted(through, ndtr(np.linspace(-reach, reach, _KNOTS))))
    return [values[knots].tolist(), ndtri((through - tied / 2)[knots]).tolist()]


def on_normal_curve(z: np.ndarray, ancestry: pd.Series, shapes: Mapping[str, Shape]) -> np.ndarray:
    """Return the point of the normal curve that has each z-score's percentile. Past the knots, one SD is one SD."""
    if not shapes:
        return z
    labels, points = ancestry.astype("str").where(ancestry.isin(list(shapes)), OTHERS).to_numpy(), z.copy()
    for label, (knots, normal) in ((label, shape) for label, shape in shapes.items() if shape):
        own = z[labels == label]
        points[labels == label] = np.interp(own, knots, normal) + own - own.clip(knots[0], knots[-1])
    return points
