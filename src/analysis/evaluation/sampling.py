"""Sampling weights, with which the people of a study stand for the population that they were drawn from."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE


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
    if "weight" in people and people["weight"].notna().any():
        given = people["weight"].to_numpy(float)
        return np.nan_to_num(given / np.nanmean(given))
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


def _balanced(y: np.ndarray, prevalence: float) -> np.ndarray:
    """Return the weights that make cases this share of a group. One without cases or controls is left as it is."""
    if not 0 < y.sum() < len(y):
        return np.ones(len(y))
    return np.where(y == 1, prevalence / y.mean(), (1 - prevalence) / (1 - y.mean()))
