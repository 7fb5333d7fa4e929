"""This module fits linear and logistic regression. An intercept is always fitted, and comes first."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from analysis.stats.design import Design, combine
from analysis.stats.inputs import as_columns, class_problem, complete_rows, is_constant
from analysis.stats.newton import maximise, probabilities
from analysis.stats.results import Test, not_estimable_note

SEPARATION = "separation (a predictor divides cases from controls)"
_HUGE_LOG_ODDS = np.log(1e4)


@dataclass(frozen=True)
class Fit:
    """`coefficients` are in the predictors' own units.

    A constant or redundant predictor gets the coefficient 0. Under separation the model still predicts, and terms
    that take no part in it can still be tested. `problems` says, term by term, why a test is impossible.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    problems: tuple[str, ...]
    n: int
    note: str = ""
    log_likelihood: float = nan  # logistic
    r2: float = nan  # linear
    df: int | None = None  # linear

    @property
    def estimable(self) -> bool:
        """Say whether there is a model to predict from."""
        return bool(np.isfinite(self.coefficients).all())

    @property
    def separated(self) -> bool:
        return SEPARATION in self.problems

    def predict(self, predictors: ArrayLike) -> np.ndarray:
        """Return the linear predictor: the outcome, or its log odds."""
        columns = as_columns(predictors, 0)
        return combine(self.coefficients, np.vstack([np.ones(len(columns)), columns.T]))

    def probability(self, predictors: ArrayLike) -> np.ndarray:
        return probabilities(self.predict(predictors))

    def test(self, term: int) -> Test:
        """Give Wald's test of a coefficient (t for a linear model): 0 is the intercept, -1 the last predictor."""
        if self.problems[term]:
            return Test.not_estimable(self.problems[term], self.n)
        wald = Test.wald(self.coefficients[term], np.sqrt(self.covariance[term, term]), self.n)
        return wald if self.df is None else with_t_distribution(wald, self.df)

    def odds_ratio(self, term: int) -> Test:
        return as_odds_ratio(self.test(term))


def fit_logistic(y: ArrayLike, predictors: ArrayLike | None = None, *, offset: ArrayLike | None = None) -> Fit:
    """Fit a logistic regression of a 0/1 outcome on people x predictors, leaving out incomplete rows.

    >>> exposed = [1] * 10 + [0] * 10
    >>> y = [1] * 6 + [0] * 4 + [1] * 2 + [0] * 8
    >>> round(fit_logistic(y, exposed).odds_ratio(1).estimate, 6)
    6.0
    >>> fit_logistic([0, 0, 1, 1], [1, 2, 3, 4]).odds_ratio(1).note
    'not estimable: separation (a predictor divides cases from controls)'
    """
    y = np.asarray(y, float)
    y, columns, *known = complete_rows(y, as_columns(predictors, len(y)), *([] if offset is None else [offset]))
    if problem := class_problem(y):
        return _no_fit(problem, columns)
    design = Design.of(columns)
    optimum = maximise(y, design.rows, offset=known[0] if known else None)
    fit = _in_own_units(design, optimum.coefficients, optimum.covariance)
    if optimum.unbounded.any():
        unbounded = np.abs(design.unscale) @ optimum.unbounded > 0
        problems = tuple(SEPARATION if flag else problem for flag, problem in zip(unbounded, fit.problems, strict=True))
        fit = replace(fit, problems=problems, note=SEPARATION)
    return replace(fit, log_likelihood=float(optimum.log_likelihood))


def fit_linear(y: ArrayLike, predictors: ArrayLike | None = None) -> Fit:
    """Fit an outcome on people x predictors by least squares, leaving out incomplete rows.

    >>> fit = fit_linear([1, 3, 4, 8], [0, 1, 2, 3])
    >>> fit.coefficients.round(2).tolist(), round(fit.r2, 3)
    ([0.7, 2.2], 0.931)
    """
    y = np.asarray(y, float)
    y, columns = complete_rows(y, as_columns(predictors, len(y)))
    design = Design.of(columns)
    df = len(y) - len(design.rows)
    if df < 1 or is_constant(y):
        return _no_fit("too few people" if df < 1 else "the outcome is constant", columns)
    coefficients = design.least_squares(y)
    squares = np.square(y - coefficients @ design.rows).sum()
    fit = _in_own_units(design, coefficients, design.inverse_products * squares / df)
    return replace(fit, r2=float(1 - squares / (len(y) * y.var())), df=df)


def residualise(values: ArrayLike, covariates: ArrayLike | None) -> np.ndarray:
    """Return what a linear regression on the covariates leaves of a vector, or of each column. Incomplete rows get NaN.

    >>> residualise([1, 3, 11, 13], [0, 0, 1, 1]).round(6).tolist()
    [-1.0, 1.0, -1.0, 1.0]
    """
    values = np.asarray(values, float)
    rows, known, columns = complete_rows(np.arange(len(values)), values, as_columns(covariates, len(values)))
    residuals = np.full(values.shape, nan)
    if len(rows):
        residuals[rows.astype(int)] = Design.of(columns).residuals(known)
    return residuals


def with_t_distribution(wald: Test, df: float) -> Test:
    reach = float(stdtrit(df, 0.975)) * wald.se
    p_value = float(2 * stdtr(df, -abs(wald.statistic)))
    return replace(wald, ci_low=wald.estimate - reach, ci_high=wald.estimate + reach, p_value=p_value)


def as_odds_ratio(log_odds: Test) -> Test:
    """Exponentiate, unless the interval runs past 10,000-fold: such a ratio comes from near separation."""
    if max(abs(log_odds.ci_low), abs(log_odds.ci_high)) > _HUGE_LOG_ODDS:
        return Test.not_estimable("near separation (the odds ratio has no useful bound)", log_odds.n)
    estimate, low, high = np.exp([log_odds.estimate, log_odds.ci_low, log_odds.ci_high]).tolist()
    return replace(log_odds, estimate=estimate, ci_low=low, ci_high=high)


def _in_own_units(design: Design, coefficients: np.ndarray, covariance: np.ndarray) -> Fit:
    problems = tuple("" if kept else "the predictor is constant or repeats others" for kept in design.kept)
    unscale = design.unscale
    return Fit(unscale @ coefficients, unscale @ covariance @ unscale.T, problems, design.rows.shape[1])


def _no_fit(reason: str, columns: np.ndarray) -> Fit:
    terms = columns.shape[1] + 1
    blank = np.full((terms, terms), nan)
    return Fit(blank[0], blank, (reason,) * terms, len(columns), not_estimable_note(reason))
