"""This module maximises the likelihood of the logistic model, by Newton's method."""

from dataclasses import dataclass

import numpy as np

_CHUNK = 16_384  # people at a time, so that the temporaries stay in the processor's cache
_FACTORS = 8  # chances are multiplied this many at a time, which saves most of the logarithms
_MAX_STEPS = 100
_CONVERGED = 1e-15  # the squared length of a step, in standard errors
_FLAT = 1e-7


@dataclass(frozen=True)
class Optimum:
    """`unbounded` marks the coefficients that separation sends to infinity; they stop at a large finite value."""

    coefficients: np.ndarray
    covariance: np.ndarray
    log_likelihood: float
    unbounded: np.ndarray


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Apply the logistic function, through NumPy's vectorised exponential, several times faster than `expit`."""
    odds_against = np.negative(log_odds)
    with np.errstate(over="ignore"):
        np.exp(odds_against, out=odds_against)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def log_likelihoods(y: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    return y * log_odds - np.maximum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))


def derivatives(
    y: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, offset: np.ndarray | None = None
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood, its gradient and the information matrix; `rows` is terms x people."""
    value, gradient, information = 0.0, np.zeros(len(rows)), np.zeros((len(rows), len(rows)))
    for start in range(0, len(y), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        terms = rows[:, chunk]
        log_odds = coefficients @ terms if offset is None else coefficients @ terms + offset[chunk]
        sign = 2 * y[chunk] - 1
        right = probabilities(sign * log_odds)  # the chance given to what happened
        wrong = 1 - right
        with np.errstate(divide="ignore"):
            value += np.log(np.multiply.reduceat(right, np.arange(0, len(right), _FACTORS))).sum()
        gradient += terms @ (sign * wrong)
        information += (terms * (right * wrong)) @ terms.T
    return value, gradient, information


def maximise(
    y: np.ndarray, rows: np.ndarray, start: np.ndarray | None = None, offset: np.ndarray | None = None
) -> Optimum:
    """`rows` are a `Design`'s, and `y` has both classes.

    Under separation the likelihood goes flat while each step still moves some people's log odds by about one.
    """
    if start is None:
        start = np.zeros(len(rows))
        start[0] = np.log(y.mean() / (1 - y.mean())) - (0 if offset is None else offset.mean())
    coefficients = start
    value, gradient, information = derivatives(y, rows, coefficients, offset)
    for _ in range(_MAX_STEPS):
        covariance = _inverse(information)
        step = covariance @ gradient
        gain = step @ gradient
        if gain < _FLAT:
            if np.abs(step @ rows).max() > 0.1:
                return Optimum(coefficients, covariance, value, np.abs(step) * np.abs(rows).max(axis=1) > 0.01)
            if gain < _CONVERGED:
                return Optimum(coefficients + step, covariance, value, np.zeros(len(rows), bool))
        for _ in range(40):
            trial = derivatives(y, rows, coefficients + step, offset)
            if trial[0] >= value - 1e-12 * (1 + abs(value)):
                break
            step = step / 2
        coefficients = coefficients + step
        value, gradient, information = trial
    return Optimum(coefficients, covariance, value, np.ones(len(rows), bool))


def _inverse(information: np.ndarray) -> np.ndarray:
    """Separation drives an eigenvalue to zero; the floor leaves it a huge variance instead of a negative one."""
    values, vectors = np.linalg.eigh(information)
    return (vectors / np.maximum(values, 1e-15 * values[-1] + 1e-100)) @ vectors.T
