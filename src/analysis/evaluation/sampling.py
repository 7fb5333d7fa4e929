"""Sampling weights, with which the people of a study stand for the population that they were drawn from."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.evaluation.sample import EVERYONE
from analysis.genetics.normalisation import FEWEST_FOR_OWN_SD, z_of
from analysis.genetics.score_shape import OTHERS, fit_shapes


def sampling_weights(
    people: pd.DataFrame, y: np.ndarray | None = None, prevalence: float | Mapping[str, float] | None = None
) -> np.ndarray:
    """Return each person's sampling weight, with a mean of 1 among those who have one.

    The `weight` column of `people` decides where it has values. Otherwise cases and controls (`y` is 1 or 0) are
    weighted so that cases make up `prevalence`. One number is the whole population's, and keeps the differences
    between ancestries. A mapping gives it for each label of `ancestry`, and under `all` for everyone else together;
    without `all`, their cases are taken to be oversampled as those of the named groups are. Someone without a weight,
    or without the outcome that it would come from, gets 0. With neither weights nor a prevalence, everyone gets 1.

    >>> sampling_weights(pd.DataFrame(index=range(4)), np.array([1, 1, 0, 0]), 0.1).tolist()
    [0.2, 0.2, 1.8, 1.8]
    """
    if _has_weights(people):
        given = people["weight"].to_numpy(float)
        return np.nan_to_num(given / (np.nanmean(given) or 1))
    if y is None or not prevalence or np.isnan(y).all():
        return np.ones(len(people))
    shares = dict(prevalence) if isinstance(prevalence, Mapping) else {EVERYONE: prevalence}
    overall = shares.pop(EVERYONE, None)
    known, weights = ~np.isnan(y), np.zeros(len(y))
    rest = known.copy()
    for label, share in shares.items():
        members = known & (people["ancestry"] == label).to_numpy(bool)
        weights[members] = _balanced(y[members], share)
        rest &= ~members
    named = known & ~rest
    if overall is not None:
        weights[rest] = _balanced(y[rest], overall)
    elif not 0 < y[named].sum() < named.sum():
        weights[rest] = 1
    elif rest.any():
        borrowed = np.where(y[rest] == 1, weights[named & (y == 1)].mean(), weights[named & (y == 0)].mean())
        weights[rest] = borrowed / borrowed.mean()
    return weights


def reference_weights(
    people: pd.DataFrame, fitting: np.ndarray, y: np.ndarray, prevalence: float | Mapping[str, float] | None
) -> np.ndarray:
    """Return sampling weights for normalising a score, in which the `fitting` people owe nothing to others' outcomes.

    People without an outcome are left out, as their share of cases is unknown, unless their ancestry has few others.
    """
    weights = np.ones(len(people))
    for part in (part for part in (fitting, ~fitting) if part.any()):
        own, unknown = sampling_weights(people[part], y[part], prevalence), np.isnan(y[part])
        if not _has_weights(people):
            known = pd.Series(~unknown).groupby(people["ancestry"].to_numpy()[part]).transform("sum").to_numpy()
            own[unknown & (known < FEWEST_FOR_OWN_SD)] = 1
        weights[part] = own
    return weights


def z_at(percentiles: ArrayLike, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the z-scores at these percentiles of the population: the normal curve's, unless `z` has another shape.

    >>> lumpy = np.repeat([-1.0, 1.0], 500) + np.linspace(0, 0.01, 1000)
    >>> z_at([25, 75], lumpy, np.ones(1000)).round(1).tolist()
    [-1.0, 1.0]
    """
    normal = z_of(np.array(percentiles, float))
    shape = fit_shapes(z, pd.Series(OTHERS, range(len(z))), weights).get(OTHERS)
    return np.interp(normal, shape[1], shape[0]) if shape else normal


def _has_weights(people: pd.DataFrame) -> bool:
    return "weight" in people and bool(people["weight"].notna().any())


def _balanced(y: np.ndarray, prevalence: float) -> np.ndarray:
    """Return the weights that make cases this share of a group. One without cases or controls is left as it is."""
    if not 0 < y.sum() < len(y):
        return np.ones(len(y))
    return np.where(y == 1, prevalence / y.mean(), (1 - prevalence) / (1 - y.mean()))
