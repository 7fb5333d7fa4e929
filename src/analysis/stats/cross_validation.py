"""Logistic models that differ only in their score are cross-validated on the same repeated folds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.added_score import AddedScore, Baseline
from analysis.stats.design import Design, combine
from analysis.stats.discrimination import area_under_curve
from analysis.stats.inputs import as_columns, class_problem
from analysis.stats.newton import Optimum, derivatives, maximise, probabilities
from analysis.stats.results import not_estimable_note

_CHORD_STEPS = 15
_TOLERANCE = 1e-9  # of the error left, in log odds per standard deviation
_CHUNK = 8192


@dataclass(frozen=True)
class Resamples:
    """Each held-out metric is repeats x folds. `scaled_brier` is 1 - Brier / (p (1 - p)), with p from the fold."""

    auc: np.ndarray
    brier: np.ndarray
    scaled_brier: np.ndarray
    note: str = ""


def assign_folds(y: ArrayLike, *, folds: int, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Return each person's fold (repeats x people), from 0, with cases and controls both spread evenly.

    >>> y = np.array([1] * 4 + [0] * 8)
    >>> np.bincount(assign_folds(y, folds=4, repeats=1, rng=np.random.default_rng(1))[0], weights=y).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    y = np.asarray(y, float)
    assigned = np.empty((repeats, len(y)), np.int32)
    for repeat in assigned:
        shuffled = rng.permutation(len(y))
        repeat[shuffled[np.argsort(y[shuffled] == 1, kind="stable")]] = np.arange(len(y)) % folds
    return assigned


class CrossValidation:
    """Set up once with the outcome, repeats x people fold labels and any covariates; then call it for each score.

    Calls spend their time in NumPy with the GIL released, so they can run as threads. Nothing may be missing, since
    all scores must meet the same people.

    >>> rng = np.random.default_rng(1)
    >>> y = rng.random(5000) < 0.3
    >>> validate = CrossValidation(y, assign_folds(y, folds=10, repeats=6, rng=rng))
    >>> result = validate(y + rng.normal(size=5000))
    >>> result.auc.shape, round(float(result.auc.mean()), 1)
    ((6, 10), 0.8)
    """

    def __init__(self, y: ArrayLike, folds: ArrayLike, covariates: ArrayLike | None = None) -> None:
        y, folds = np.asarray(y, float), np.atleast_2d(folds)
        columns = as_columns(covariates, len(y))
        if folds.shape[1] != len(y) or len(columns) != len(y):
            raise ValueError(f"For {len(y)} people, folds has shape {folds.shape} and covariates {columns.shape}.")
        if not (np.isfinite(y).all() and np.isfinite(columns).all()):
            raise ValueError("The outcome or a covariate has missing values. Leave those people out first.")
        self._baseline = Baseline(y, columns)
        labels = np.unique(folds)
        self._shape = (len(folds), len(labels))
        self._orders = np.argsort(folds, axis=1, kind="stable")
        self._edges = [np.append(np.searchsorted(np.sort(repeat), labels), len(y)) for repeat in folds]
        self._problem = class_problem(y) or self._fold_problem()

    def __call__(self, score: ArrayLike) -> Resamples:
        added = AddedScore(self._baseline, np.asarray(score, float))
        if added.score.shape != self._baseline.y.shape:
            raise ValueError(f"The score has shape {added.score.shape}, for {len(self._baseline.y)} people.")
        incomplete = "" if np.isfinite(added.score).all() else "the score is missing for some people"
        if problem := self._problem or incomplete or added.logistic_problem:
            blank = np.full(self._shape, np.nan)
            return Resamples(blank, blank, blank, not_estimable_note(problem))
        metrics = []
        for order, edges in zip(self._orders, self._edges, strict=True):
            ys = np.split(self._baseline.y[order], edges[1:-1])
            blocks = [added.rows.take(people, axis=1) for people in np.split(order, edges[1:-1])]
            fits = _fit_without_each(ys, blocks, added.logistic)
            metrics.append([_metrics(y, combine(fit, block)) for y, block, fit in zip(ys, blocks, fits, strict=True)])
        auc, brier, scaled_brier = np.array(metrics).transpose(2, 0, 1)
        return Resamples(auc, brier, scaled_brier)

    def _fold_problem(self) -> str:
        if self._shape[1] < 2:
            raise ValueError("Cross-validation needs at least two folds.")
        for order, edges in zip(self._orders, self._edges, strict=True):
            if any(class_problem(fold) for fold in np.split(self._baseline.y[order], edges[1:-1])):
                return "too few cases or controls to put some in every fold"
        return ""


def _metrics(y: np.ndarray, log_odds: np.ndarray) -> tuple[float, float, float]:
    brier = np.square(probabilities(log_odds) - y).mean()
    return area_under_curve(y, log_odds), brier, 1 - brier / y.var()


def _fit_without_each(ys: list[np.ndarray], blocks: list[np.ndarray], everyone: Optimum) -> np.ndarray:
    """Return the maximum likelihood fit that leaves out each fold, as folds x terms.

    Every fit is close to the fit to everyone, so the information matrices are found once, there, and only the
    gradients are renewed (the chord method). A fit that does not settle this way gets Newton's method.
    """
    fits, settled = np.tile(everyone.coefficients, (len(ys), 1)), np.zeros(len(ys), bool)
    if not everyone.unbounded.any():
        parts = [derivatives(y, block, everyone.coefficients) for y, block in zip(ys, blocks, strict=True)]
        gradients, information = (_sum_of_others([part[i] for part in parts]) for i in (1, 2))
        inverses = np.linalg.pinv(information, rcond=1e-12, hermitian=True)
        full_rank = np.einsum("kij,kji->k", inverses, information) > fits.shape[1] - 0.5
        observed = _sum_of_others([block @ y for y, block in zip(ys, blocks, strict=True)])
        previous = np.zeros(len(ys))
        for _ in range(_CHORD_STEPS):
            steps = np.einsum("kij,kj->ki", inverses, gradients)
            fits += steps
            size = np.abs(steps).max(axis=1)
            # Steps shrink geometrically, so those still to come sum to size² / (previous - size).
            small = (size < _TOLERANCE) | (size**2 < _TOLERANCE * (previous - size))
            settled, previous = small & full_rank, size
            if small.all():
                break
            gradients = observed - _expected(fits, blocks)
    for fold in np.flatnonzero(~settled):
        y, rows = (np.hstack(each[:fold] + each[fold + 1 :]) for each in (ys, blocks))
        design = Design.of(rows[1:].T)
        fits[fold] = design.unscale @ maximise(y, design.rows).coefficients
    return fits


def _sum_of_others(parts: list) -> np.ndarray:
    return np.sum(parts, axis=0) - parts


def _expected(fits: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """Return, for each fit, the sum of risk x terms over its training people."""
    totals = np.zeros_like(fits)
    for fold, block in enumerate(blocks):
        others = np.arange(len(fits)) != fold
        for start in range(0, block.shape[1], _CHUNK):
            terms = block[:, start : start + _CHUNK]
            totals[others] += probabilities(fits[others] @ terms) @ terms.T
    return totals
