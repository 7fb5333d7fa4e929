"""Linear and logistic regression with sampling weights and normal priors. Variances are the sandwich's."""

import numpy as np
from scipy.special import expit, log_expit, logit

from analysis.stats.cox import FLAT, ascend, covariate_precision
from analysis.stats.design import Design
from analysis.stats.inputs import as_columns
from analysis.stats.results import Test

_SPREADS = np.geomspace(0.25, 2, 13)  # of log ratios


def logistic_mode(
    terms: np.ndarray, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of people x terms and their inverse information, given normal priors about zero.

    The first term is the intercept, and both outcomes must occur.
    """

    def derivatives(at: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        risks = expit(log_odds := terms @ at + offset)
        value = weights @ log_expit((2 * y - 1) * log_odds) - precisions @ at**2 / 2
        information = terms.T * (weights * risks * (1 - risks)) @ terms + np.diag(precisions)
        return value, (weights * (y - risks)) @ terms - precisions * at, information

    start = np.zeros(terms.shape[1])
    start[0] = logit(np.average(y, weights=weights)) - np.mean(offset)
    return ascend(derivatives, start)


def shown_spread(coefficients: np.ndarray, covariance: np.ndarray, terms: np.ndarray, spans: np.ndarray) -> float:
    """Return the SD of these terms' true effects over their `spans` that makes their estimates likeliest.

    It is never so small that a real difference between groups, too slight to be seen, would lie outside an interval.
    """
    effects, errors = coefficients[terms] * spans, covariance[np.ix_(terms, terms)] * np.outer(spans, spans)
    variances, axes = np.linalg.eigh(errors)
    totals = variances + _SPREADS[:, None] ** 2
    return float(_SPREADS[(np.log(totals) + (effects @ axes) ** 2 / totals).sum(axis=1).argmin()])


def weighted_slopes(
    y: np.ndarray, predictors: np.ndarray, covariates: np.ndarray | None, weights: np.ndarray, *, logistic: bool
) -> list[Test]:
    """Regress the outcome on people x predictors, the covariates and an intercept, and test each predictor.

    In a logistic model, covariates that are many for the cases are shrunk: see `covariate_precision`.

    >>> x, y = np.array([[0.0], [0], [1], [1]]), np.array([0.0, 1, 0, 1])
    >>> round(weighted_slopes(y, x, None, np.array([1.0, 1, 1, 3]), logistic=False)[0].estimate, 6)
    0.25
    """
    given = Design.of(as_columns(covariates, len(y)))
    added, count = Design.of(given.residuals(predictors)), len(given.rows)
    terms = np.vstack([given.rows, added.rows[1:]]).T
    if logistic:
        precisions = np.zeros(terms.shape[1])
        precisions[1:count] = covariate_precision(count - 1, min(y.sum(), len(y) - y.sum()))
        coefficients, inverse = logistic_mode(terms, y, weights, 0.0, precisions)
    else:
        inverse = np.linalg.inv(terms.T * weights @ terms)
        coefficients = inverse @ (terms.T @ (weights * y))
    fitted, unscale = expit(terms @ coefficients) if logistic else terms @ coefficients, added.unscale[1:, 1:]
    leverage = weights * (fitted * (1 - fitted) if logistic else 1) * ((terms @ inverse) * terms).sum(axis=1)
    residuals = (y - fitted) / np.sqrt(np.maximum(1 - leverage, 1e-9))  # as fitting makes them too small
    errors = np.linalg.norm((terms * (weights * residuals)[:, None]) @ (unscale @ inverse[count:]).T, axis=0)
    return [
        Test.wald(slope, error, len(y)) if kept else Test.not_estimable(FLAT, len(y))
        for slope, error, kept in zip(unscale @ coefficients[count:], errors, added.kept[1:], strict=True)
    ]
