"""This module adds a score to a model of covariates. Many scores can share one `Baseline`, which is fitted once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.design import Design
from analysis.stats.inputs import as_columns, class_problem, complete_rows, is_constant, score_problem
from analysis.stats.newton import Optimum, log_likelihoods, maximise, probabilities
from analysis.stats.regression import SEPARATION

FEWEST_CASES = 5  # and controls, for a logistic model


class Baseline:
    """A baseline holds an outcome and people x covariates, with nothing missing."""

    def __init__(self, y: np.ndarray, covariates: np.ndarray) -> None:
        self.y, self.covariates = y, covariates
        self.design = Design.of(covariates)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.design.residuals(self.y)

    @cached_property
    def logistic(self) -> Optimum:
        return maximise(self.y, self.design.rows)

    @cached_property
    def risks(self) -> np.ndarray:
        return probabilities(self.logistic.coefficients @ self.design.rows)

    @cached_property
    def log_likelihoods(self) -> np.ndarray:
        return log_likelihoods(self.y, self.logistic.coefficients @ self.design.rows)


@dataclass(frozen=True)
class AddedScore:
    baseline: Baseline
    score: np.ndarray

    @property
    def n(self) -> int:
        return len(self.score)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.baseline.design.residuals(self.score)

    @cached_property
    def rows(self) -> np.ndarray:
        """Return the baseline's terms, then the score in standard deviations."""
        return np.vstack([self.baseline.design.rows, (self.score - self.score.mean()) / self.score.std(ddof=1)])

    @cached_property
    def logistic(self) -> Optimum:
        return maximise(self.baseline.y, self.rows, start=self._first_step())

    def _first_step(self) -> np.ndarray:
        """Take Newton's step from the baseline's fit, which has done most of its work.

        A long one is left to `maximise`.
        """
        fit, risks, score = self.baseline.logistic, self.baseline.risks, self.rows[-1]
        shared = self.rows @ (score * risks * (1 - risks))
        absorbed = fit.covariance @ shared[:-1]
        slope, information = score @ (self.baseline.y - risks), shared[-1] - shared[:-1] @ absorbed
        step = slope / information if abs(slope) < information and not fit.unbounded.any() else 0.0
        return np.append(fit.coefficients - step * absorbed, step)

    @cached_property
    def linear_problem(self) -> str:
        """Say why the score's part in a linear model cannot be estimated, or return nothing if it can."""
        if self.n < len(self.baseline.design.rows) + 2:
            return "too few people"
        if is_constant(self.baseline.y):
            return "the outcome is constant"
        if problem := score_problem(self.score):
            return problem
        return "" if self.residuals.any() else "the score is constant, given the covariates"

    @cached_property
    def logistic_problem(self) -> str:
        if problem := class_problem(self.baseline.y, FEWEST_CASES) or self.linear_problem:
            return problem
        nothing_left = self.logistic.log_likelihood > -1e-3
        return SEPARATION if self.logistic.unbounded[-1] or nothing_left else ""


def add_scores(y: ArrayLike, covariates: ArrayLike | None, *scores: ArrayLike) -> list[AddedScore]:
    """Add each score to one baseline, in the people for whom nothing is missing."""
    y = np.asarray(y, float)
    y, columns, *complete = complete_rows(y, as_columns(covariates, len(y)), *scores)
    baseline = Baseline(y, columns)
    return [AddedScore(baseline, score) for score in complete]
