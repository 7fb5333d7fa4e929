"""A person's accuracy on the scale of the truth, which the draws alone overstate.

Within a group, let V be the variance of the posterior mean score, and v a person's variance over the draws. If the
draws are right about the effects, V / (V + v) is the squared correlation of score and genetic value. It needs no
heritability, and is little harmed by a prior that shrinks all effects too hard.

The draws know only the effects in the discovery data's main ancestry. Elsewhere, effects and tagging differ, so that a
unit of the score moves the trait only c times as much, and the accuracy is c² V / (V + v). Outcomes measure c.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.genetics.score_uncertainty import spread_of
from analysis.stats import residualise
from analysis.stats.inputs import is_constant

FEWEST_PEOPLE = 30
_SD_BETWEEN_GROUPS = 0.1  # of c, before any outcome is seen: a small group borrows from the others
_LARGEST_ERROR = 0.3  # of c, for an accuracy to be given


@dataclass(frozen=True)
class Calibration:
    """`signal` is V and `retained` is c², as groups x replicates: all the data, and then without each batch.

    A batch is a share of both the draws and the people. One of them is NaN for a group that can have no accuracy.
    """

    group: np.ndarray  # each person's row of those
    signal: np.ndarray
    retained: np.ndarray
    noise: np.ndarray  # people x batches, whose mean is v

    def by_batch(self, size_ratio: float = 1.0) -> np.ndarray:
        """Return people x batches of jackknife pseudo-values, whose mean is each person's accuracy.

        V / v grows in proportion to the discovery sample, so `size_ratio` stands for a GWAS so many times as large.
        """
        batches, total = self.noise.shape[1], self.noise.sum(axis=1, keepdims=True)
        noise = np.hstack([total / batches, (total - self.noise) / (batches - 1)])
        signal = size_ratio * self.signal[self.group]
        with np.errstate(invalid="ignore"):
            replicates = self.retained[self.group] * signal / (signal + noise)
        without = replicates[:, 1:]
        return replicates[:, :1] - (batches - 1) * (without - without.mean(axis=1, keepdims=True))


def calibrate_draws(
    scores: np.ndarray, ancestry: pd.Series, discovery: str | None, outcome: np.ndarray, covariates: pd.DataFrame
) -> Calibration:
    """Calibrate people x draws of scores. `discovery` is the GWAS's main ancestry, or None for the largest group here.

    Another group gets no accuracy unless the outcomes show how much of the score's effect it retains.
    """
    group, labels = pd.factorize(ancestry)
    spread, sizes = spread_of(scores, group), np.bincount(group)
    batches = spread.by_batch.shape[1]
    kept = np.arange(len(group))[:, None] % batches != np.arange(-1, batches)  # people x replicates
    signal, slopes, errors = (np.full((len(labels), batches + 1), np.nan) for _ in range(3))
    for code in np.flatnonzero(sizes >= FEWEST_PEOPLE):
        own = group == code
        signal[code] = spread.mean[own] ** 2 @ kept[own] / (kept[own].sum(axis=0) - 1)
        slopes[code], errors[code] = _slope(spread.mean[own], outcome[own], covariates[own], kept[own])
    main = np.asarray(labels == discovery) if discovery else np.arange(len(labels)) == sizes.argmax()
    return Calibration(group, signal, _retained(slopes, errors[:, :1], main), spread.by_batch)


def _slope(
    score: np.ndarray, y: np.ndarray, covariates: pd.DataFrame, kept: np.ndarray
) -> tuple[np.ndarray | float, float]:
    """Return the outcome's slope on the score in each replicate, and its error. A disease's is about its log odds'."""
    known = np.isfinite(y)
    terms = covariates[known].astype(float).dropna(axis=1, how="all")
    terms, y = terms.fillna(terms.mean()), y[known]
    if len(y) < FEWEST_PEOPLE + terms.shape[1] or is_constant(y):
        return np.nan, np.nan
    unit = y.var() if np.isin(y, (0, 1)).all() else 1.0
    x, y = residualise(np.column_stack([score[known], y / unit]), terms).T
    if not x.any():
        return np.nan, np.nan
    slopes = (x * y) @ kept[known] / (x**2 @ kept[known])
    return slopes, float((y - slopes[0] * x).std() / np.sqrt(x @ x))


def _retained(slopes: np.ndarray, errors: np.ndarray, main: np.ndarray) -> np.ndarray:
    """Return c² from each group's slope over the main ancestry's, drawn towards that of the other groups together."""
    retained = np.where(main[:, None], np.ones(slopes.shape), np.nan)
    measured = np.isfinite(errors[:, 0])
    if not (measured & main).any() or not (others := measured & ~main).any():
        return retained
    standard, precision = slopes[main][0], errors[others] ** -2
    if max(errors[main].item(), precision.sum() ** -0.5) > _LARGEST_ERROR * standard[0]:
        return retained
    pooled = (precision * slopes[others]).sum(axis=0) / precision.sum()
    own_weight = 1 / (1 + (errors / (_SD_BETWEEN_GROUPS * standard[0])) ** 2)
    shrunk = pooled + np.nan_to_num(own_weight * (slopes - pooled))
    return np.where(main[:, None], 1, np.clip(shrunk / standard, 0, 1) ** 2)
