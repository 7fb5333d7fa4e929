"""LD score regression: heritability and genetic correlation from summary statistics.

E[z1 z2] = intercept + sqrt(n1 n2) * covariance * ld_score / m, and heritability is a trait's covariance with itself.
Variants come in genome order, so that the jackknife's blocks are contiguous.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from analysis.genetics.jackknife import Jackknifed, correlation, fit_line, jackknife_blocks, summarise, summarise_skewed

_MAX_REWEIGHTINGS = 100


@dataclass(frozen=True)
class HeritabilityRegression:
    """`h2` is raw, so it can be negative, and is on the scale of the statistics and their N."""

    h2: Jackknifed
    intercept: Jackknifed
    mean_chi2: float


@dataclass(frozen=True)
class GeneticCorrelation:
    """`rg` is not clipped. `intercept` is that of z1 z2, which shared people raise above 0."""

    rg: Jackknifed
    intercept: Jackknifed
    h2_difference: Jackknifed  # first minus second; paired, since both studies see the same regions
    h2: tuple[Jackknifed, Jackknifed]


@dataclass(frozen=True)
class _Line:
    intercept: np.ndarray
    slope: np.ndarray


def heritability(
    z: np.ndarray,
    n: np.ndarray | float,
    ld_score: np.ndarray,
    m: int | None = None,
    *,
    intercept: float | None = None,
    intercept_chi2: float = np.inf,
    ld_blocks: np.ndarray | None = None,
) -> HeritabilityRegression:
    """`m` counts the variants over which the LD scores were summed (by default, those given).

    The intercept is `intercept` if given; otherwise it is estimated from variants with chi-square below
    `intercept_chi2` (30 in the original program). Leaving out the others raises the intercept, and so lowers h2, most
    for a trait with few causal variants. The interval therefore also spans that of a fit to all the variants.
    """
    chi2 = np.square(z, dtype=float)
    x = n * np.asarray(ld_score, float) / (m or len(z))
    blocks, moderate = jackknife_blocks(len(z), ld_blocks), chi2 < intercept_chi2
    line = _chi2_line(chi2, x, ld_score, blocks, intercept, moderate)
    h2 = summarise_skewed(line.slope)
    if intercept is None and not moderate.all():
        whole = summarise_skewed(_chi2_line(chi2, x, ld_score, blocks, None, np.ones_like(moderate)).slope)
        h2 = replace(h2, ci_low=min(h2.ci_low, whole.ci_low), ci_high=max(h2.ci_high, whole.ci_high))
    return HeritabilityRegression(h2, summarise(line.intercept), float(chi2.mean()))


def is_inflated(z: np.ndarray, n: np.ndarray, ld_score: np.ndarray, ld_blocks: np.ndarray) -> bool:
    """Say whether the intercept, fitted to all the variants, and chi-square are above 1 by one-sided tests at 5%."""
    intercept = heritability(z, n, ld_score, ld_blocks=ld_blocks).intercept
    if not intercept.estimate - 1 > ndtri(0.95) * intercept.se:
        return False
    excess = heritability(z, n, ld_score, intercept=1, ld_blocks=ld_blocks).h2
    return bool(excess.estimate > ndtri(0.95) * excess.se)


def genetic_correlation(
    z: np.ndarray,
    n: np.ndarray,
    ld_score: np.ndarray,
    m: int | None = None,
    *,
    intercept: float | None = None,
    cross_intercept: float | None = None,
    intercept_chi2: float = np.inf,
    ld_blocks: np.ndarray | None = None,
) -> GeneticCorrelation:
    """`z` and `n` are 2 x variants, from two GWAS with the same effect alleles.

    Within one ancestry `ld_score` is one row. Across two it has three: each population's scores, then the cross scores.
    """
    z = np.asarray(z, float)
    blocks = jackknife_blocks(z.shape[1], ld_blocks)
    scores = np.broadcast_to(np.asarray(ld_score, float), (3, z.shape[1]))
    *x, cross_x = np.vstack([n, np.sqrt(n[0] * n[1])]) * scores / (m or z.shape[1])
    moderate = (z**2 < intercept_chi2).all(axis=0)
    first, second = (_chi2_line(z[k] ** 2, x[k], scores[k], blocks, intercept, moderate) for k in range(2))
    variances = _expected_chi2(first, x[0]) * _expected_chi2(second, x[1])

    def variance(line: _Line) -> np.ndarray:
        return variances + (line.intercept[0] + np.clip(line.slope[0], -1, 1) * cross_x) ** 2

    cross = _two_step_line(z[0] * z[1], cross_x, scores[2], blocks, cross_intercept, moderate, variance)
    rg = correlation(cross.slope, first.slope, second.slope)
    h2 = summarise(first.slope), summarise(second.slope)
    return GeneticCorrelation(rg, summarise(cross.intercept), summarise(first.slope - second.slope), h2)


def _expected_chi2(line: _Line, x: np.ndarray) -> np.ndarray:
    # The floor keeps a wild fit to a few variants from giving one of them all the weight.
    return np.maximum(line.intercept[0] + np.clip(line.slope[0], 0, None) * x, 0.1)


def _chi2_line(
    chi2: np.ndarray,
    x: np.ndarray,
    ld_score: np.ndarray,
    blocks: np.ndarray,
    intercept: float | None,
    moderate: np.ndarray,
) -> _Line:
    return _two_step_line(chi2, x, ld_score, blocks, intercept, moderate, lambda line: _expected_chi2(line, x) ** 2)


def _two_step_line(
    y: np.ndarray,
    x: np.ndarray,
    ld_score: np.ndarray,
    blocks: np.ndarray,
    intercept: float | None,
    moderate: np.ndarray,
    variance: Callable[[_Line], np.ndarray],
) -> _Line:
    """Fit the intercept to the `moderate` variants, then the slope to all, each reweighted until it settles."""

    def settle(weights: np.ndarray, fixed: float | np.ndarray | None) -> _Line:
        line = _Line(*fit_line(x, y, weights, blocks, fixed))
        for _ in range(_MAX_REWEIGHTINGS):
            previous, line = line, _Line(*fit_line(x, y, weights / variance(line), blocks, fixed))
            if not abs(line.slope[0] - previous.slope[0]) > 1e-7 * abs(previous.slope[0]):
                break
        return line

    overcounting = 1 / np.maximum(np.asarray(ld_score, float), 1)
    if intercept is not None:
        return settle(overcounting, intercept)
    first = settle(overcounting * moderate, None)
    return first if moderate.all() else settle(overcounting, first.intercept)
