"""This module gives tests across traits, the false discovery rate, and power.

SciPy and statsmodels are imported on first use.
"""

from dataclasses import asdict
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from analysis.stats.inputs import complete_rows
from analysis.stats.results import Z_95, Estimate, Test

_EXACT_UP_TO = 200


def proportion(successes: int, n: int) -> Estimate:
    """Estimate a share, with the exact binomial (Clopper-Pearson) interval.

    >>> result = proportion(6, 8)
    >>> result.estimate, round(result.ci_low, 3), round(result.ci_high, 3)
    (0.75, 0.349, 0.968)
    """
    if not 0 <= successes <= n or successes % 1 or n % 1:
        raise ValueError(f"Expected a whole number of successes from 0 to n = {n}, not {successes}.")
    if not n:
        return Estimate.not_estimable("there is nothing to count")
    share = float(successes / n)
    low = betaincinv(successes, n - successes + 1, 0.025) if successes else 0
    high = betaincinv(successes + 1, n - successes, 0.975) if successes < n else 1
    return Estimate(share, float(low), float(high), float(np.sqrt(share * (1 - share) / n)), int(n))


@cache  # many pairs of scores have the same count
def sign_test(wins: int, n: int) -> Test:
    """Test the share of `n` contests won against one half, exactly. Leave ties out of `n`.

    >>> round(sign_test(23, 30).p_value, 3)
    0.005
    """
    from scipy.stats import binomtest

    share = proportion(wins, n)
    if not share.estimable:
        return Test(note=share.note)
    p_value = float(binomtest(int(wins), int(n)).pvalue)
    return Test(**asdict(share), p_value=p_value, statistic=float(wins))


def signed_rank_test(differences: ArrayLike) -> Test:
    """Apply Wilcoxon's test to paired differences, with their Hodges-Lehmann centre. Zeros are left out.

    The p value is exact for up to 200 differences, or 13 with ties. Fewer than 6 cannot give a 95% interval.

    >>> result = signed_rank_test([1, 2, 3, 4, 5, 6, 7, -0.5])
    >>> result.estimate, result.p_value
    (3.5, 0.015625)
    """
    from scipy.stats import wilcoxon

    (values,) = complete_rows(differences)
    values = values[values != 0]
    n = len(values)
    if not n:
        return Test.not_estimable("there are no differences other than zero")
    untied = n <= _EXACT_UP_TO and len(np.unique(np.abs(values))) == n
    method = "exact" if untied else "auto"
    above, below = (wilcoxon(values, alternative=side, correction=True, method=method) for side in ("greater", "less"))
    trimmed = _critical_rank_sum(n)
    averages = np.sort(np.concatenate([(values[i] + values[i:]) / 2 for i in range(n)]))
    low, high = (float(averages[trimmed - 1]), float(averages[-trimmed])) if trimmed else (np.nan, np.nan)
    note = "" if trimmed else "too few differences for an interval"
    p_value = min(1.0, 2 * float(min(above.pvalue, below.pvalue)))
    return Test(
        float(np.median(averages)), low, high, n=n, note=note, p_value=p_value, statistic=float(above.statistic)
    )


def fdr(p_values: ArrayLike) -> np.ndarray:
    """Adjust p values by Benjamini and Hochberg's method. Missing ones stay missing and do not count as tests.

    >>> fdr([0.01, 0.04, float("nan"), 0.03]).round(3).tolist()
    [0.03, 0.04, nan, 0.04]
    """
    from scipy.stats import false_discovery_control

    adjusted = np.array(p_values, float)
    if ((adjusted < 0) | (adjusted > 1)).any():
        raise ValueError("p values must lie between 0 and 1.")
    tested = ~np.isnan(adjusted)
    adjusted[tested] = false_discovery_control(adjusted[tested])
    return adjusted


def cohens_d(auc: float) -> float:
    """Return the gap between two normal distributions of equal spread that gives this AUC: √2 probit(AUC).

    >>> round(cohens_d(0.76), 2)
    1.0
    """
    return float(np.sqrt(2) * ndtri(auc))


def power_from_auc(auc: float, cases: int, controls: int, alpha: float = 0.05) -> float:
    """Return the power of a two-sided t test of the score between cases and controls, if this is the true AUC.

    >>> round(power_from_auc(0.6, 50, 450), 2)
    0.67
    """
    from statsmodels.stats.power import TTestIndPower

    if not 0 <= auc <= 1 or min(cases, controls) < 2:
        raise ValueError(f"Power needs an AUC from 0 to 1 and two people in each class, not {auc, cases, controls}.")
    power = TTestIndPower().power(abs(cohens_d(auc)), cases, alpha, ratio=controls / cases)
    if np.isnan(power):  # SciPy gives NaN far out in a tail, where the probability is zero to double precision
        power = TTestIndPower().power(abs(cohens_d(auc)), cases, alpha / 2, controls / cases, alternative="larger")
    return float(np.nan_to_num(power, nan=1.0))


def _critical_rank_sum(n: int) -> int:
    """Return how many pairwise averages lie outside each end of the 95% interval, for which SciPy has no function."""
    total = n * (n + 1) // 2
    if n > _EXACT_UP_TO:
        return int(total / 2 - Z_95 * np.sqrt(total * (2 * n + 1) / 12) + 0.5)
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in range(1, n + 1):
        chances[rank:] += chances[:-rank].copy()
        chances /= 2
    return int(np.searchsorted(chances.cumsum(), 0.025, "right"))
