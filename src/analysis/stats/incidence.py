"""These estimate the chance of a diagnosis by each age.

`exit_age` is the age at diagnosis, death or the end of follow-up, whichever came first, and `status` says which:
0 censored, 1 diagnosed, 2 died. Each function returns an `Estimate` for each of `ages`.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.inputs import complete_rows
from analysis.stats.results import Z_95, Estimate
from analysis.stats.significance import proportion

Scale = Literal["log-log", "log"]


def proportion_diagnosed(
    exit_age: ArrayLike, status: ArrayLike, ages: ArrayLike, *, weights: ArrayLike | None = None
) -> list[Estimate]:
    """Return the share of everyone diagnosed by each age, with exact intervals. It ignores censoring, so it runs low.

    With unequal sampling `weights`, the intervals are normal on the log-log scale.

    >>> [each.estimate for each in proportion_diagnosed([50, 55, 60, 70], [1, 0, 1, 0], ages=[50, 65])]
    [0.25, 0.5]
    """
    exits, status, weights = complete_rows(
        exit_age, status, np.ones(np.shape(exit_age)) if weights is None else weights
    )
    diagnosed = (_checked(status) == 1) & (exits <= np.asarray(ages, float)[:, None])
    return [weighted_proportion(flags, weights) for flags in diagnosed]


def weighted_proportion(flags: np.ndarray, weights: np.ndarray) -> Estimate:
    """Return the share of the population with a flag, given sampling weights. Equal ones give the exact interval."""
    flags, weights = flags[weights > 0], weights[weights > 0]
    if flags.all() or not flags.any() or weights.min() == weights.max():
        return proportion(int(flags.sum()), len(flags))
    share = float(np.average(flags, weights=weights))
    return _with_interval(
        share, float(np.linalg.norm(weights * (flags - share)) / weights.sum()), len(flags), "log-log"
    )


def kaplan_meier(
    exit_age: ArrayLike,
    status: ArrayLike,
    ages: ArrayLike,
    entry_age: ArrayLike | None = None,
    *,
    scale: Scale = "log-log",
) -> list[Estimate]:
    """Return one minus Kaplan-Meier survival, with Greenwood's variance. Deaths count as censoring, so it runs high.

    >>> [each.estimate for each in kaplan_meier([50, 55, 60, 70], [1, 2, 1, 0], ages=[50, 65])]
    [0.25, 0.625]
    """
    status = np.asarray(status, float)
    return aalen_johansen(exit_age, np.where(status == 2, 0, status), ages, entry_age, scale=scale)


def aalen_johansen(
    exit_age: ArrayLike,
    status: ArrayLike,
    ages: ArrayLike,
    entry_age: ArrayLike | None = None,
    *,
    scale: Scale = "log-log",
    weights: ArrayLike | None = None,
) -> list[Estimate]:
    """Return the cumulative incidence with death as a competing event, and the delta method's variance.

    A person is at risk after `entry_age`, up to and including `exit_age`; one who left on or before entry is never at
    risk. Each result's `n` is the number at risk at that age. Intervals are normal on `scale` of one minus incidence.
    With sampling `weights`, the variance is the sum of squares of each person's weighted influence.

    >>> [each.estimate for each in aalen_johansen([50, 55, 60, 70], [1, 2, 1, 0], ages=[50, 65])]
    [0.25, 0.5]
    """
    if scale not in ("log-log", "log"):
        raise ValueError(f"The scale must be log-log or log, not {scale!r}.")
    from_birth = np.full(np.shape(exit_age), -1.0)
    entries, exits, status, weight = complete_rows(
        from_birth if entry_age is None else entry_age, exit_age, status, -from_birth if weights is None else weights
    )
    followed = (exits > entries) & (weight > 0)
    entries, exits, status, weight = (each[followed] for each in (entries, exits, _checked(status), weight))
    times, which = np.unique(exits[status > 0], return_inverse=True)
    diagnosed, ended = (np.bincount(which, each[status > 0]) for each in (weight * (status == 1), weight))
    # Each person is at risk at the event times from `first` up to, but not including, `last`.
    first, last = (np.searchsorted(times, each, "right") for each in (entries, exits))

    def summed(values: np.ndarray) -> np.ndarray:
        return (np.bincount(first, values, len(times) + 1) - np.bincount(last, values, len(times) + 1)).cumsum()[:-1]

    at_risk = summed(weight)
    incidence, variance = _curve(at_risk, diagnosed, ended)
    exhausted = times[summed(np.ones(len(weight))) == np.bincount(which)].min(initial=np.inf)
    results = []
    for age in np.asarray(ages, float):
        step, n = int(np.searchsorted(times, age, "right")), int(((entries < age) & (exits >= age)).sum())
        if (weight != 1).any():
            influence = _influence(at_risk[:step], diagnosed[:step], ended[:step], first, last, status)
            variance[step] = np.square(weight * influence).sum()
        if not len(exits) or not entries.min() < age <= exits.max():
            results.append(Estimate.not_estimable("nobody was followed at this age"))
        elif age >= exhausted and exhausted < exits.max():
            results.append(Estimate.not_estimable("too few people were at risk at an earlier age; start later", n))
        else:
            results.append(_with_interval(float(incidence[step]), float(np.sqrt(variance[step])), n, scale))
    return results


def _checked(status: np.ndarray) -> np.ndarray:
    if not np.isin(status, (0, 1, 2)).all():
        raise ValueError("status must be 0 (censored), 1 (diagnosed) or 2 (died), but it has other values.")
    return status


def _curve(at_risk: np.ndarray, diagnosed: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the incidence and its variance, before the first event and after each."""
    healthy = np.r_[1, np.cumprod(1 - ended / at_risk)][:-1]
    incidence = np.cumsum(healthy * diagnosed / at_risk)
    greenwood = ended / (at_risk * np.maximum(at_risk - ended, 1))
    own_step = healthy**2 * diagnosed * (at_risk - diagnosed) / at_risk**3
    shared = healthy * diagnosed / at_risk**2
    # The sum over earlier events s of (F - Fs)² greenwood + own_step - 2 (F - Fs) shared, in powers of F.
    variance = (
        incidence**2 * np.cumsum(greenwood)
        - 2 * incidence * np.cumsum(incidence * greenwood + shared)
        + np.cumsum(incidence**2 * greenwood + own_step + 2 * incidence * shared)
    )
    return np.r_[0, incidence], np.r_[0, np.maximum(variance, 0)]


def _influence(
    at_risk: np.ndarray,
    diagnosed: np.ndarray,
    ended: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    status: np.ndarray,
) -> np.ndarray:
    """Return the derivative of the incidence after these event times with respect to each person's weight."""
    healthy = np.r_[1, np.cumprod(1 - ended / at_risk)][:-1]
    steps, left = healthy * diagnosed / at_risk, at_risk - ended
    by_diagnosis = healthy / at_risk
    by_any_end = np.divide(np.cumsum(steps) - steps.sum(), left, out=np.zeros(len(left)), where=left > 1e-9)
    expected = np.r_[0, np.cumsum((by_diagnosis * diagnosed + by_any_end * ended) / at_risk)]
    own = np.where((status > 0) & (last <= len(at_risk)), last, 0)
    observed = np.r_[0, by_diagnosis][own] * (status == 1) + np.r_[0, by_any_end][own]
    return observed - expected[np.minimum(last, len(at_risk))] + expected[np.minimum(first, len(at_risk))]


def _with_interval(incidence: float, se: float, n: int, scale: Scale) -> Estimate:
    if incidence == 0:  # no variance to go by: the exact bound for no events among those at risk
        return Estimate(0.0, 0.0, proportion(0, n).ci_high if n else 1.0, se, n)
    if incidence > 1 - 1e-12:
        return Estimate.not_estimable("too few people were still at risk", n)
    log_free = np.log1p(-incidence)
    reach = Z_95 * se / (1 - incidence) * np.array([1, -1])
    ends = log_free + reach if scale == "log" else log_free * np.exp(reach / log_free)
    low, high = np.clip(-np.expm1(ends), 0, 1).tolist()
    return Estimate(incidence, low, high, se, n)
