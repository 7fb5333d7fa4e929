"""A hazard by age that is smooth enough to predict from, and the risk of one event when another competes with it.

The hazard is constant within each year of age, and its logarithm is a linear spline in that year plus a linear
predictor. So the fit is a Poisson regression on person-years, which is computed here without splitting anyone's time.
"""

from collections.abc import Sequence

import numpy as np

from analysis.stats.cox import ascend

_OLDEST = 131
_YEARS = np.arange(_OLDEST + 1)


def age_basis(knots: Sequence[float]) -> np.ndarray:
    """Return years of age x terms: a constant, the decades from the first knot, and those beyond each later knot."""
    decades = (_YEARS[:-1, None] + 0.5 - np.array(knots, float)) / 10
    return np.column_stack([np.ones(_OLDEST), decades[:, :1], decades[:, 1:].clip(0)])


def fit_hazard(
    entry: np.ndarray,
    exit: np.ndarray,
    event: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    knots: Sequence[float],
    precisions: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the `age_basis` and then `x`, whose coefficients may have normal priors of these `precisions`.

    Return the coefficients, each person's influence on them, and what the priors add to their covariance.
    """
    basis, entry, exit = age_basis(knots), entry.clip(0, _OLDEST - 1e-9), exit.clip(0, _OLDEST - 1e-9)
    terms = basis.shape[1]
    observed = event[:, None] * np.hstack([basis[(np.ceil(exit).astype(int) - 1).clip(0)], x])
    prior = np.diag(np.append(np.zeros(terms), np.broadcast_to(precisions, x.shape[1])))
    latest: list = []

    def over_follow_up(yearly: np.ndarray) -> np.ndarray:
        running = np.vstack([np.zeros(yearly.shape[1]), np.cumsum(yearly, axis=0)])
        return np.column_stack([np.interp(exit, _YEARS, each) - np.interp(entry, _YEARS, each) for each in running.T])

    def years_lived(ages: np.ndarray, weight: np.ndarray) -> np.ndarray:
        whole, part = (np.bincount(ages.astype(int), each, _OLDEST) for each in (weight, weight * (ages % 1)))
        return np.cumsum(whole[::-1])[::-1] - whole + part

    def derivatives(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        rates = np.exp(basis @ coefficients[:terms]) * (_YEARS[1:] > entry.min()) * (_YEARS[:-1] < exit.max())
        relative = np.exp(x @ coefficients[terms:])
        by_age = relative[:, None] * over_follow_up(rates[:, None] * basis)
        expected = np.hstack([by_age, by_age[:, :1] * x])
        latest[:] = [weights[:, None] * (observed - expected)]
        exposure = years_lived(exit, weights * relative) - years_lived(entry, weights * relative)
        lower = (weights * x.T) @ expected
        upper = np.hstack([basis.T @ (basis * (rates * exposure)[:, None]), lower[:, :terms].T])
        value, pull = weights @ (observed @ coefficients - by_age[:, 0]), prior @ coefficients
        return value - pull @ coefficients / 2, latest[0].sum(axis=0) - pull, np.vstack([upper, lower]) + prior

    start = np.zeros(terms + x.shape[1])
    start[0] = np.log(weights @ event / (weights @ (exit - entry)))
    coefficients, covariance = ascend(derivatives, start)
    return coefficients, latest[0] @ covariance, covariance @ prior @ covariance


def yearly_hazards(
    age: np.ndarray, years: float, x: np.ndarray, knots: Sequence[float], coefficients: np.ndarray
) -> np.ndarray:
    """Return the hazard that each person accumulates in each year of age that the next `years` touch."""
    basis = age_basis(knots)
    rates, relative = np.exp(basis @ coefficients[: basis.shape[1]]), np.exp(x @ coefficients[basis.shape[1] :])
    year = age.astype(int)[:, None] + np.arange(int(np.ceil(years)) + 1)
    lived = (np.minimum(year + 1, age[:, None] + years) - np.maximum(year, age[:, None])).clip(0)
    return relative[:, None] * rates[year.clip(0, _OLDEST - 1)] * lived


def competing_risk(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the chance that the first event comes before the second, from each one's `yearly_hazards`.

    >>> competing_risk(np.full((1, 10), 0.02), np.full((1, 10), 0.02)).round(4)
    array([0.1648])
    """
    both = own + other
    reached = np.exp(both - np.cumsum(both, axis=1))
    return (reached * own / np.maximum(both, 1e-300) * -np.expm1(-both)).sum(axis=1)
