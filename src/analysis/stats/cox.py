"""Cox's proportional hazards model, with delayed entry, sampling weights and Efron's rule for tied times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from analysis.stats.design import Design
from analysis.stats.inputs import as_columns, complete_rows
from analysis.stats.results import Test

_MOST_STEPS = 60
_CONVERGED = 1e-10  # the squared length of a step, in standard errors
# Per SD of a predictor. Beyond either, the likelihood has no maximum, because the predictor fixes the outcome.
_LARGEST_COEFFICIENT, _LARGEST_SE = 5, 50
_EVENTS_PER_TERM, _SD_OF_COVARIATES = 10, 0.5  # the latter is of their joint effect on the log hazard
FLAT = "the score adds nothing to the covariates"


class RiskSets:
    """This says who is at risk at each event: those who entered before it, and left at it or later.

    Person i is at risk at the distinct event times from `first[i]` up to, but not including, `stop[i]`.
    """

    def __init__(
        self, entry: np.ndarray, exit: np.ndarray, event: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        if (exit <= entry).any():
            raise ValueError("Everyone must leave after they enter. Drop those who were never followed.")
        self.n, self.weights = len(exit), np.ones(len(exit)) if weights is None else weights
        events = np.flatnonzero((event == 1) & (self.weights > 0))
        self.events = events[np.argsort(exit[events], kind="stable")]
        self.times, self.starts, self.time_of = np.unique(exit[self.events], return_index=True, return_inverse=True)
        self.first, self.stop = (np.searchsorted(self.times, each, "right") for each in (entry, exit))
        tied = np.bincount(self.time_of)[self.time_of]
        # Efron: the j-th of d tied events sees the others with the weight 1 - j/d, and has their mean weight.
        self.gone = (np.arange(len(tied)) - self.starts[self.time_of]) / tied
        self.event_weights = np.bincount(self.time_of, self.weights[self.events])[self.time_of] / tied

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def _changes(self) -> sparse.csc_array:
        rows, signs = np.column_stack([self.first, self.stop]).ravel(), np.tile([-1.0, 1.0], self.n)
        return sparse.csc_array((signs, rows, np.arange(0, 2 * self.n + 1, 2)), (len(self.times) + 1, self.n))

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """Sum people x columns over the risk set of each event."""
        sums = np.cumsum((self._changes @ values)[:0:-1], axis=0)[::-1]
        return sums[self.time_of] - self.gone[:, None] * self.by_time(values[self.events])[self.time_of]

    def while_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Sum events x columns over the events at which each person is at risk."""
        running = np.vstack([np.zeros(values.shape[1]), np.cumsum(self.by_time(values), axis=0)])
        sums = self._changes.T @ running
        sums[self.events] -= self.by_time(self.gone[:, None] * values)[self.time_of]
        return sums

    def by_time(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)


@dataclass(frozen=True)
class _PartialLikelihood:
    """This is the partial likelihood at some coefficients. `scale` multiplies each event's term, to test a trend."""

    sets: RiskSets
    x: np.ndarray
    risk: np.ndarray  # each person's weight times their relative hazard
    hazard: np.ndarray  # each event's step of the baseline hazard
    means: np.ndarray  # events x predictors, over the risk set
    value: float

    @classmethod
    def at(cls, sets: RiskSets, x: np.ndarray, coefficients: np.ndarray) -> _PartialLikelihood:
        linear = x @ coefficients
        with np.errstate(all="ignore"):
            risk = sets.weights * np.exp(linear)
            total = sets.at_risk(risk[:, None])
            value = sets.weights[sets.events] @ linear[sets.events] - sets.event_weights @ np.log(total[:, 0])
            means = sets.at_risk(x * risk[:, None]) / total
            return cls(sets, x, risk, sets.event_weights / total[:, 0], means, value if np.isfinite(value) else -np.inf)

    def gradient(self, scale: np.ndarray | float = 1.0) -> np.ndarray:
        sets = self.sets
        return (scale * sets.weights[sets.events]) @ self.x[sets.events] - (scale * sets.event_weights) @ self.means

    def information(self, scale: np.ndarray | float = 1.0) -> np.ndarray:
        expected = self.risk[:, None] * self.sets.while_at_risk((scale * self.hazard)[:, None])
        return self.x.T @ (self.x * expected) - self.means.T @ (self.means * (scale * self.sets.event_weights)[:, None])

    def residuals(self, direction: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each person's part of the gradient along `direction`."""
        sets, x, means = self.sets, self.x @ direction, self.means @ direction
        steps = sets.while_at_risk((scale * self.hazard)[:, None] * np.column_stack([np.ones(len(means)), means]))
        parts = self.risk * (steps[:, 1] - x * steps[:, 0])
        tied_mean = (sets.by_time(means) / np.bincount(sets.time_of))[sets.time_of]
        parts[sets.events] += scale * sets.weights[sets.events] * (x[sets.events] - tied_mean)
        return parts


@dataclass(frozen=True)
class CoxFit:
    """The predictors are centred and scaled. With sampling weights, a variance sums people's squared influence."""

    coefficients: np.ndarray
    covariance: np.ndarray
    _likelihood: _PartialLikelihood

    def log_hazard_ratio(self, term: int, unit: float = 1.0) -> Test:
        sets, direction = self._likelihood.sets, self.covariance[term]
        if not (abs(self.coefficients[term]) < _LARGEST_COEFFICIENT and direction[term] < _LARGEST_SE**2):
            return Test.not_estimable("the predictor fixes who is diagnosed", sets.n)
        variance = np.square(self._likelihood.residuals(direction)).sum() if sets.weighted else direction[term]
        return Test.wald(unit * self.coefficients[term], unit * np.sqrt(variance), sets.n)

    def trend(self, term: int, unit: float = 1.0) -> Test:
        """Return the score test for a log hazard ratio that changes linearly with time, and its one-step slope."""
        likelihood, sets = self._likelihood, self._likelihood.sets
        time = sets.times[sets.time_of] - sets.times[sets.time_of].mean()
        shared = likelihood.information(time)[term]
        explained = self.covariance @ shared
        information = likelihood.information(time**2)[term, term] - shared @ explained
        if not (information > 0 and self.log_hazard_ratio(term).estimable):
            return Test.not_estimable("the events do not show a change with time", sets.n)
        variance = information
        if sets.weighted:
            own = likelihood.residuals(np.eye(len(shared))[term], time)
            variance = np.square(own - likelihood.residuals(explained)).sum()
        unit /= information
        return Test.wald(unit * likelihood.gradient(time)[term], unit * np.sqrt(variance), sets.n)


def fit_cox(sets: RiskSets, x: np.ndarray, start: np.ndarray | None = None, precisions: ArrayLike = 0.0) -> CoxFit:
    """Fit centred and scaled predictors (people x terms), none redundant, with normal priors of these precisions."""
    latest: list = []
    prior = np.diag(np.broadcast_to(precisions, x.shape[1]))

    def derivatives(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        latest[:] = [at := _PartialLikelihood.at(sets, x, coefficients)]
        pull = prior @ coefficients
        with np.errstate(all="ignore"):
            return at.value - pull @ coefficients / 2, at.gradient() - pull, at.information() + prior

    return CoxFit(*ascend(derivatives, np.zeros(x.shape[1]) if start is None else start), latest[0])


def covariate_precision(terms: int, events: float) -> float:
    """Return the precision of a prior for each standardised covariate, which is 0 unless they are many for the events.

    Free coefficients for hundreds of batches inflate every other ratio. Shrinking them lets no confounding back in, so
    long as the predictor of interest is first made orthogonal to them.
    """
    return terms / _SD_OF_COVARIATES**2 if terms > max(_EVENTS_PER_TERM, events / _EVENTS_PER_TERM) else 0.0


class CovariateModel:
    """The covariates (people x terms) are fitted once, and then serve for any predictors of the same people."""

    def __init__(self, sets: RiskSets, covariates: np.ndarray) -> None:
        self._sets, self._design = sets, Design.of(covariates)
        terms = self._design.rows[1:]
        self._precisions = np.full(len(terms), covariate_precision(len(terms), len(sets.events)))
        self._start = fit_cox(sets, terms.T.copy(), None, self._precisions).coefficients

    def fit(self, predictors: np.ndarray) -> tuple[CoxFit, list[tuple[int, float] | None]]:
        """Add people x predictors. Each gets its term and unit in the fit, or None if it repeats the other terms."""
        added = Design.of(self._design.residuals(predictors))
        zeros, places = np.zeros(len(added.rows) - 1), added.kept.cumsum() - 1
        x = np.vstack([self._design.rows[1:], added.rows[1:]]).T.copy()
        fit = fit_cox(self._sets, x, np.append(self._start, zeros), np.append(self._precisions, zeros))
        return fit, [
            (len(self._start) + places[term] - 1, added.unscale[term, places[term]]) if added.kept[term] else None
            for term in range(1, len(places))
        ]

    def hazard_ratios(self, predictors: np.ndarray) -> list[Test]:
        """Return the hazard ratio per unit of each predictor, from one model that holds them all."""
        fit, terms = self.fit(predictors)
        return [as_ratio(fit.log_hazard_ratio(*term)) if term else Test.not_estimable(FLAT) for term in terms]

    def trend(self, predictor: np.ndarray, period: float) -> Test:
        """Return the factor by which a predictor's hazard ratio changes in this much time."""
        fit, (term,) = self.fit(predictor[:, None])
        return as_ratio(fit.trend(term[0], period * term[1])) if term else Test.not_estimable(FLAT)


def ascend(
    derivatives: Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]], start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise a concave log-likelihood by Newton's method, and return the maximum and the inverse information.

    A coefficient that tends to infinity, such as that of a site without events, stops where the likelihood is flat.
    """
    coefficients, (value, gradient, information) = start, derivatives(start)
    for _ in range(_MOST_STEPS):
        values, vectors = np.linalg.eigh(information)
        covariance = (vectors / np.maximum(values, 1e-15 * np.abs(values).max(initial=0) + 1e-100)) @ vectors.T
        step = covariance @ gradient
        if step @ gradient < _CONVERGED:
            break
        step /= max(1, np.abs(step).max() / 2)
        for _ in range(_MOST_STEPS):
            trial = derivatives(coefficients + step)
            if trial[0] >= value - 1e-10 * (1 + abs(value)):
                break
            step /= 2
        coefficients, (value, gradient, information) = coefficients + step, trial
    return coefficients, covariance


def as_ratio(log_ratio: Test) -> Test:
    """Return a ratio with its interval, from its logarithm's."""
    ratio, low, high = np.exp([log_ratio.estimate, log_ratio.ci_low, log_ratio.ci_high]).tolist()
    return Test(ratio, low, high, log_ratio.se, log_ratio.n, log_ratio.note, log_ratio.p_value, log_ratio.statistic)


def hazard_ratio(
    entry: ArrayLike,
    exit: ArrayLike,
    event: ArrayLike,
    predictor: ArrayLike,
    covariates: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
) -> Test:
    """Return the hazard ratio per unit of a predictor, given the covariates. `event` is 1 if it happened at `exit`.

    >>> round(hazard_ratio([0, 0, 0], [1, 2, 3], [1, 1, 0], [1, 0, 1]).estimate, 3)
    0.707
    """
    n = np.size(exit)
    given = entry, exit, event, predictor, as_columns(covariates, n), np.ones(n) if weights is None else weights
    entry, exit, event, predictor, covariates, weights = complete_rows(*given)
    if not len((sets := RiskSets(entry, exit, event, weights)).events):
        return Test.not_estimable("there are no events", sets.n)
    return CovariateModel(sets, covariates).hazard_ratios(predictor[:, None])[0]
