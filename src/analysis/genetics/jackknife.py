"""Weighted straight lines with a block jackknife, for statistics that are correlated along the genome."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

MAX_BLOCKS = 200


@dataclass(frozen=True)
class Jackknifed:
    estimate: float
    se: float
    ci_low: float
    ci_high: float


UNDEFINED = Jackknifed(np.nan, np.nan, np.nan, np.nan)


def jackknife_blocks(n_variants: int, ld_blocks: np.ndarray | None = None) -> np.ndarray:
    """Deal variants in genome order into up to 200 numbered blocks of even size, none of which cuts an LD block."""
    starts = np.arange(n_variants)
    if ld_blocks is not None:
        starts = np.maximum.accumulate(np.where(np.r_[True, ld_blocks[1:] != ld_blocks[:-1]], starts, 0))
    return np.unique(starts * MAX_BLOCKS // max(n_variants, 1), return_inverse=True)[1]


def summarise(replicates: np.ndarray) -> Jackknifed:
    """The estimate from all blocks comes first, then one without each block. The 95% interval is Student's."""
    estimate, left_out = float(replicates[0]), replicates[1:]
    if len(left_out) < 2:
        return Jackknifed(estimate, np.nan, np.nan, np.nan)
    se = float(np.sqrt((len(left_out) - 1) * left_out.var()))
    margin = se * float(stdtrit(len(left_out) - 1, 0.975))
    return Jackknifed(estimate, se, estimate - margin, estimate + margin)


def summarise_skewed(replicates: np.ndarray) -> Jackknifed:
    """Do as `summarise`, and extend the interval to cover that of Hall's cubic correction for skewness.

    Where a few blocks hold most of an estimate, a low estimate comes with a small standard error. A symmetric interval
    then falls short of the truth too often.
    """
    plain = summarise(replicates)
    if not plain.se > 0:
        return plain
    influence = replicates[1:].mean() - replicates[1:]
    skewness = np.sum(influence**3) / np.sum(influence**2) ** 1.5
    shifted = np.array([1, -1]) * (plain.ci_high - plain.estimate) / plain.se - skewness / 6
    root = np.cbrt(1 + skewness * shifted)
    low, high = plain.estimate - plain.se * 3 * shifted / (root**2 + root + 1)
    return Jackknifed(plain.estimate, plain.se, min(float(low), plain.ci_low), max(float(high), plain.ci_high))


def fit_line(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, blocks: np.ndarray, intercept: float | np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return replicates of the intercept and the slope. A given intercept, or one per replicate, is held fixed."""
    by_block = np.stack([np.bincount(blocks, weights * term) for term in (1, x, y, x * x, x * y)])
    total = by_block.sum(axis=1, keepdims=True)
    w, wx, wy, wxx, wxy = np.hstack([total, total - by_block])
    with np.errstate(divide="ignore", invalid="ignore"):
        if intercept is None:
            slope = (w * wxy - wx * wy) / (w * wxx - wx**2)
            return (wy - slope * wx) / w, slope
        return intercept * np.ones_like(w), (wxy - intercept * wx) / wxx


def correlation(covariance: np.ndarray, first: np.ndarray, second: np.ndarray) -> Jackknifed:
    """Estimate covariance / sqrt(first * second) from replicates of each, if both variances are positive."""
    if not (first[0] > 0 and second[0] > 0):
        return UNDEFINED
    with np.errstate(divide="ignore", invalid="ignore"):
        return summarise(covariance / np.sqrt(np.where((first > 0) & (second > 0), first * second, np.nan)))
