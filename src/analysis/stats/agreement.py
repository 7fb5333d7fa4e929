"""These measure how far scores agree about each person. Tables are people x scores; incomplete rows are left out."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, fdtri

from analysis.stats.inputs import complete_rows
from analysis.stats.results import Z_95, Estimate, Test

_MOST_CATEGORIES = 50
_CHUNK = 2048


def icc(table: ArrayLike, kind: Literal["agreement", "consistency"] = "agreement") -> Test:
    """Return the two-way intraclass correlation of a single score, with its F interval and one-sided F test.

    Absolute `agreement` counts a constant gap between scores as disagreement; `consistency` forgives it.

    >>> table = [[1, 3], [2, 5], [4, 5], [5, 8]]
    >>> round(icc(table).estimate, 3), round(icc(table, "consistency").estimate, 3)
    (0.537, 0.879)
    """
    if kind not in ("agreement", "consistency"):
        raise ValueError(f"The kind of ICC must be agreement or consistency, not {kind!r}.")
    values, problem = _ratings(table)
    if problem:
        return Test.not_estimable(problem, len(values))
    n, k = values.shape
    people, scores, error = _mean_squares(values)
    drift = k * (scores - error) / n if kind == "agreement" else 0.0

    def correlation(between_people: float) -> float:
        return float((between_people - error) / (between_people + (k - 1) * error + drift))

    estimate, error_df = correlation(people), (n - 1) * (k - 1)
    df: float = error_df
    if kind == "agreement" and estimate < 1:  # Satterthwaite's approximation
        of_scores, of_error = k * estimate * scores, (n * (1 - estimate) + k * estimate * (n - 1)) * error
        df = (of_scores + of_error) ** 2 / (of_scores**2 / (k - 1) + of_error**2 / error_df)
    low, high = estimate, estimate
    if people:
        low, high = (correlation(people / fdtri(n - 1, df, tail)) for tail in (0.975, 0.025))
    ratio = people / error if error else np.inf
    return Test(estimate, low, high, n=n, p_value=float(fdtrc(n - 1, error_df, ratio)), statistic=ratio)


def light_kappa(table: ArrayLike, cutoff: float | None = None) -> Estimate:
    """Return the mean, over pairs of scores, of Cohen's kappa for `value >= cutoff`, with a delta-method interval.

    Without a cut-off, each distinct value is a category.

    >>> round(light_kappa([[99, 97], [96, 40], [20, 30], [50, 10]], cutoff=95).estimate, 6)
    0.5
    """
    values, problem = _ratings(table)
    if problem:
        return Estimate.not_estimable(problem, len(values))
    n, k = values.shape
    codes, levels = _categories(values.T, cutoff)
    # Whether two categories are equal is 1 / levels plus the products of their contrasts. Yes or no has only one.
    contrasts, pairs = _helmert(levels), ~np.eye(k, dtype=bool)
    means, products = np.zeros((levels - 1, k)), np.zeros((k, k))
    for mean, contrast in zip(means, contrasts, strict=True):
        for chunk in _chunks(codes, contrast):
            mean += chunk.sum(axis=1) / n
            products += chunk @ chunk.T / n
    disagree, by_chance = 1 - 1 / levels - products, 1 - 1 / levels - means.T @ means
    if (by_chance[pairs] < 1e-12).any():
        return Estimate.not_estimable("two scores put everyone in the same category", n)
    weights = np.divide(1 / pairs.sum(), by_chance, out=np.zeros((k, k)), where=pairs)
    kappa = float(1 - (weights * disagree).sum())
    chance_weights = weights**2 * disagree * pairs.sum()
    influence = np.zeros(n)
    for mean, contrast in zip(means, contrasts, strict=True):
        by_margins = 2 * chance_weights @ mean
        parts = (np.einsum("ji,ji->i", weights @ x, x) - by_margins @ x for x in _chunks(codes, contrast))
        influence += np.concatenate(list(parts))
    se = float(influence.std() / np.sqrt(n))
    return Estimate(kappa, max(kappa - Z_95 * se, -1.0), min(kappa + Z_95 * se, 1.0), se, n)


def _ratings(table: ArrayLike) -> tuple[np.ndarray, str]:
    (values,) = complete_rows(table)
    if values.ndim != 2:
        raise ValueError(f"Expected a table of people x scores, not shape {values.shape}.")
    if values.shape[1] < 2:
        return values, "agreement needs two scores or more"
    if len(values) < 3:
        return values, "too few people"
    return values, "" if (values != values[0]).any(axis=0).all() else "a score is constant"


def _mean_squares(values: np.ndarray) -> tuple[float, float, float]:
    """Return the mean squares between people, between scores, and of the residual."""
    n, k = values.shape
    score_means, person_means = values.mean(axis=0), values @ np.full(k, 1 / k)
    offsets, squares = score_means - score_means.mean(), 0.0
    for start in range(0, n, _CHUNK):
        residuals = values[start : start + _CHUNK] - offsets
        residuals -= person_means[start : start + _CHUNK, None]
        squares += np.einsum("ij,ij->", residuals, residuals)
    return float(k * person_means.var(ddof=1)), float(n * score_means.var(ddof=1)), float(squares / (n - 1) / (k - 1))


def _categories(values: np.ndarray, cutoff: float | None) -> tuple[np.ndarray, int]:
    """Return each value's category, from 0, and the number of categories."""
    if cutoff is not None:
        return (values >= cutoff).view(np.uint8), 2
    levels = np.unique(values)
    if len(levels) > _MOST_CATEGORIES:
        raise ValueError(f"The table has {len(levels)} distinct values, too many to be categories. Give a cutoff.")
    return np.searchsorted(levels, values), len(levels)


def _helmert(levels: int) -> np.ndarray:
    """Return orthonormal contrasts x categories."""
    steps = np.arange(1, levels)[:, None]
    return ((np.arange(levels) < steps) - steps * (np.arange(levels) == steps)) / np.sqrt(steps * (steps + 1))


def _chunks(codes: np.ndarray, contrast: np.ndarray) -> Iterator[np.ndarray]:
    return (contrast.take(codes[:, start : start + _CHUNK]) for start in range(0, codes.shape[1], _CHUNK))
