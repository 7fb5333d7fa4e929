"""These measure how close predicted risks come to what happened."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from analysis.stats.added_score import FEWEST_CASES
from analysis.stats.inputs import class_problem, complete_rows
from analysis.stats.regression import fit_logistic
from analysis.stats.results import Z_95, Estimate


@dataclass(frozen=True)
class Calibration:
    """These come from logistic regressions of the outcome on the predicted log odds. Perfect risks give 0, 1 and 0.

    `intercept` is fitted together with `slope`; `in_the_large` is the intercept with the slope held at 1.
    """

    intercept: Estimate
    slope: Estimate
    in_the_large: Estimate


def brier(y: ArrayLike, risk: ArrayLike) -> Estimate:
    """Return the mean squared difference between risk and outcome.

    >>> round(brier([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).estimate, 4)
    0.1581
    """
    y, risk = _outcomes_and_risks(y, risk)
    if problem := class_problem(y):
        return Estimate.not_estimable(problem, len(y))
    errors = (risk - y) ** 2
    return _from_influence(errors.mean(), errors, floor=0)


def scaled_brier(y: ArrayLike, risk: ArrayLike) -> Estimate:
    """Return 1 - Brier / (p (1 - p)), with p the share of cases: 0 for giving everyone that risk, 1 for perfection.

    >>> round(scaled_brier([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).estimate, 4)
    0.3675
    """
    y, risk = _outcomes_and_risks(y, risk)
    if problem := class_problem(y):
        return Estimate.not_estimable(problem, len(y))
    errors, null_errors = (risk - y) ** 2, (y.mean() - y) ** 2
    ratio = errors.mean() / null_errors.mean()
    return _from_influence(1 - ratio, (errors - ratio * null_errors) / null_errors.mean(), floor=-np.inf)


def calibration(y: ArrayLike, risk: ArrayLike) -> Calibration:
    """A slope below 1 means that the risks are too extreme; `in_the_large` below 0, that they are too high.

    >>> y, risk = [1] * 2 + [0] * 8 + [1] * 6 + [0] * 4, [0.2] * 10 + [0.6] * 10
    >>> round(calibration(y, risk).slope.estimate, 6)
    1.0
    """
    y, risk = _outcomes_and_risks(y, risk)
    if problem := class_problem(y, FEWEST_CASES):
        return Calibration(*[Estimate.not_estimable(problem, len(y))] * 3)
    log_odds = logit(np.clip(risk, 1e-12, 1 - 1e-12))
    free, shifted = fit_logistic(y, log_odds), fit_logistic(y, offset=log_odds)
    tests = free.test(0), free.test(1), shifted.test(0)
    return Calibration(*(Estimate(t.estimate, t.ci_low, t.ci_high, t.se, t.n, t.note) for t in tests))


def _outcomes_and_risks(y: ArrayLike, risk: ArrayLike) -> list[np.ndarray]:
    y, risk = complete_rows(y, risk)
    if ((risk < 0) | (risk > 1)).any():
        raise ValueError("Risks must be probabilities from 0 to 1. Convert a score with a logistic model first.")
    return [y, risk]


def _from_influence(value: float, influence: np.ndarray, floor: float) -> Estimate:
    value, se = float(value), float(influence.std(ddof=1) / np.sqrt(len(influence)))
    return Estimate(value, max(value - Z_95 * se, floor), min(value + Z_95 * se, 1.0), se, len(influence))
