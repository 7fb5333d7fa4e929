"""This module fits and tunes the elastic net with glmnet's objective, for a few predictors and many people.

It minimises mean loss + penalty x sum of factor_j (alpha |b_j| + (1 - alpha) b_j² / 2), on predictors standardised
with divisor n. The loss is the negative log-likelihood, or half the squared error of the standardised outcome.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.discrimination import area_under_curve
from analysis.stats.inputs import as_columns
from analysis.stats.regression import residualise

_MAX_NEWTON_STEPS = 100
_MAX_JUMPS = 200
_CHUNK = 1024  # people at a time, so that their predictors are read from memory once
_LAST_STEP = 3e-3  # Newton's method is then far closer than this to the optimum
Mapper = Callable[[Callable[[int], np.ndarray], Iterable[int]], Iterable[np.ndarray]]
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@dataclass(frozen=True)
class ElasticNetPath:
    """A path holds a model for each penalty, in the order given, on the predictors' own scale."""

    intercepts: np.ndarray
    coefficients: np.ndarray  # penalties x predictors
    converged: np.ndarray

    def linear_predictors(self, x: ArrayLike) -> np.ndarray:
        """Return the linear predictors, as people x penalties."""
        return np.asarray(x, float) @ self.coefficients.T + self.intercepts


def elastic_net_path(
    x: ArrayLike,
    y: ArrayLike,
    penalties: ArrayLike,
    *,
    alpha: float,
    logistic: bool,
    penalty_factors: ArrayLike | None = None,
    tolerance: float = 1e-7,
) -> ElasticNetPath:
    """Fit from the largest penalty (glmnet's lambda) down, each model starting from the last.

    A factor of 0 leaves a predictor unpenalised. As in glmnet, factors are rescaled to average 1.
    """
    return next(
        elastic_net_paths(
            x, y, penalties, [alpha], logistic=logistic, penalty_factors=penalty_factors, tolerance=tolerance
        )
    )


def elastic_net_paths(
    x: ArrayLike,
    y: ArrayLike,
    penalties: ArrayLike,
    alphas: Iterable[float],
    *,
    logistic: bool,
    penalty_factors: ArrayLike | None,
    tolerance: float,
) -> Iterator[ElasticNetPath]:
    """Fit `elastic_net_path` for each alpha, with the predictors standardised only once."""
    predictors, outcome, lambdas = np.asarray(x, float), np.asarray(y, float), np.atleast_1d(penalties).astype(float)
    if not (np.isfinite(predictors).all() and np.isfinite(outcome).all()) or np.ptp(outcome) == 0:
        raise ValueError("The elastic net needs finite values and an outcome that varies.")
    count = predictors.shape[1]
    factors = np.ones(count) if penalty_factors is None else np.asarray(penalty_factors, float)
    factors = np.append(0.0, factors / (factors.mean() if factors.any() else 1))
    centre, spread = predictors.mean(axis=0), np.where(np.ptp(predictors, axis=0) > 0, predictors.std(axis=0), np.inf)
    design = np.ones((count + 1, len(outcome)))
    np.subtract(predictors.T, centre[:, None], out=design[1:])
    design[1:] /= spread[:, None]
    unit = 1.0 if logistic else float(outcome.std())
    beta = np.zeros(count + 1)
    beta[0] = np.log(outcome.mean() / (1 - outcome.mean())) if logistic else outcome.mean() / unit

    order = np.argsort(-lambdas, kind="stable")
    strengths = np.outer(lambdas / unit, factors)
    for alpha in map(float, alphas):
        path, converged = np.empty_like(strengths), np.zeros(len(lambdas), bool)
        l1, l2 = alpha * strengths, (1 - alpha) * strengths
        _follow(design, outcome / unit, bool(logistic), beta.copy(), l1, l2, order, tolerance, path, converged)
        coefficients = unit * path[:, 1:] / spread
        yield ElasticNetPath(unit * path[:, 0] - coefficients @ centre, coefficients, converged)


@_kernel
def _follow(
    design: np.ndarray,
    y: np.ndarray,
    logistic: bool,
    beta: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    order: np.ndarray,
    tolerance: float,
    path: np.ndarray,
    converged: np.ndarray,
) -> None:
    """Run Newton's method for each penalty in `order`. The loss's slope and curvature carry from one to the next.

    The people are read again only once the coefficients are `tolerance` away from where they were last read.
    """
    fitted = np.empty(len(y))
    slope, curvature = _slope(design, y, logistic, beta, fitted), _curvature(design, logistic, fitted)
    slope_at, curvature_at = beta.copy(), beta.copy()
    for at in order:
        for _ in range(_MAX_NEWTON_STEPS):
            solved = _solve(curvature, slope, beta, l1[at], l2[at], 1e-3 * min(tolerance, 1e-4)) < tolerance
            step = _distance(beta, slope_at)
            if not logistic or step < tolerance:
                converged[at] = solved
                break
            if step > 1:  # far from the optimum, a full Newton step can overshoot
                for j in range(len(beta)):
                    beta[j] = slope_at[j] + (beta[j] - slope_at[j]) / step
            slope, slope_at = _slope(design, y, logistic, beta, fitted), beta.copy()
            if _distance(beta, curvature_at) > 0.02:
                curvature, curvature_at = _curvature(design, logistic, fitted), beta.copy()
        for j in range(len(beta)):
            path[at, j] = beta[j]


@_kernel
def _distance(first: np.ndarray, second: np.ndarray) -> float:
    largest = 0.0
    for j in range(len(first)):
        largest = max(largest, abs(first[j] - second[j]))
    return largest


@_kernel
def _slope(design: np.ndarray, y: np.ndarray, logistic: bool, beta: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Compute the mean loss's downhill slope. `fitted` gets each person's prediction."""
    slope, each = np.zeros(len(beta)), 1 / len(y)
    for start in range(0, len(y), _CHUNK):
        own, outcome = fitted[start : start + _CHUNK], y[start : start + _CHUNK]
        for i in range(len(own)):
            own[i] = 0.0
        for j in range(len(beta)):
            row, weight = design[j, start : start + _CHUNK], beta[j]
            for i in range(len(own) if weight else 0):
                own[i] += weight * row[i]
        for i in range(len(own) if logistic else 0):
            own[i] = 1 / (1 + _exp(-own[i]))
        for j in range(len(beta)):
            row, total = design[j, start : start + _CHUNK], 0.0
            for i in range(len(own)):
                total += row[i] * (outcome[i] - own[i])
            slope[j] += total * each
    return slope


@_kernel
def _exp(value: float) -> float:
    """Sum Taylor's series for a 256th of the value, and square it eight times. Unlike the C library's, it vectorises.

    The relative error is below 1e-9 up to 40, beyond which a probability is 0 or 1 all the same.
    """
    x = min(max(value, -40.0), 40.0) / 256
    power = 1.0
    for term in range(8, 0, -1):
        power = 1 + power * (x * (1 / term))
    for _ in range(8):
        power *= power
    return power


@_kernel
def _curvature(design: np.ndarray, logistic: bool, fitted: np.ndarray) -> np.ndarray:
    size, people = design.shape
    curvature = np.zeros((size, size))
    for start in range(0, people, _CHUNK):
        own = fitted[start : start + _CHUNK]
        roots, weighted = np.empty(len(own)), np.empty((size, len(own)))
        for i in range(len(own)):
            roots[i] = np.sqrt((own[i] * (1 - own[i]) + 1e-10 if logistic else 1.0) / people)
        for j in range(size):
            row = design[j, start : start + _CHUNK]
            for i in range(len(own)):
                weighted[j, i] = row[i] * roots[i]
        products = np.dot(weighted, weighted.T)
        for j in range(size):
            for k in range(size):
                curvature[j, k] += products[j, k]
    return curvature


@_kernel
def _solve(
    curvature: np.ndarray, slope: np.ndarray, beta: np.ndarray, l1: np.ndarray, l2: np.ndarray, tolerance: float
) -> float:
    """Reach the optimum of `descend`, which alone would crawl along nearly collinear predictors."""
    last_change = 0.0
    for _ in range(_MAX_JUMPS):
        last_change = descend(curvature, slope, beta, l1, l2, tolerance, 3 + len(beta) // 3)
        if last_change < tolerance:
            break
        for _ in range(len(beta)):
            if _jump(curvature, slope, beta, l1, l2):
                break
    return last_change


@_kernel
def _jump(curvature: np.ndarray, slope: np.ndarray, beta: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> bool:
    """Go to the optimum of the coefficients that are not zero. Return False if one of them reached zero on the way."""
    size, system, step = len(beta), curvature.copy(), np.zeros(len(beta))
    for j in range(size):
        system[j, j] += l2[j] + 1e-10
        step[j] = slope[j] - l1[j] * np.sign(beta[j]) - l2[j] * beta[j]
    for j in range(size):  # Gaussian elimination, which a positive definite system survives without pivoting
        for k in range(j + 1, size if beta[j] else 0):
            factor = system[k, j] / system[j, j]
            step[k] -= factor * step[j]
            for m in range(j + 1, size):
                system[k, m] -= factor * system[j, m]
    reach, first_zero = 1.0, -1
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            step[j] -= system[j, k] * step[k]
        step[j] = step[j] / system[j, j] if beta[j] else 0.0
        if l1[j] > 0 and beta[j] * (beta[j] + reach * step[j]) < 0:
            reach, first_zero = -beta[j] / step[j], j
    for j in range(size):
        change = -beta[j] if j == first_zero else reach * step[j]
        beta[j] += change
        for k in range(size):
            slope[k] -= change * curvature[j, k]
    return first_zero < 0


@_kernel
def descend(
    curvature: np.ndarray,
    slope: np.ndarray,
    beta: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """Run coordinate descent on a penalised quadratic, updating `beta` and the downhill `slope` in place.

    Returns the largest change of the last sweep.
    """
    largest = 0.0
    for _ in range(max_sweeps):
        largest = 0.0
        for j in range(len(beta)):
            if curvature[j, j] <= 0:
                continue
            pull = slope[j] + curvature[j, j] * beta[j]
            change = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (curvature[j, j] + l2[j]) - beta[j]
            if change != 0:
                beta[j] += change
                largest = max(largest, abs(change))
                for k in range(len(beta)):
                    slope[k] -= change * curvature[j, k]
        if largest < tolerance:
            break
    return largest


@dataclass(frozen=True)
class Search:
    """`accuracy` is alphas x penalties: the mean held-out AUC, or correlation. The rest is the best one, refitted."""

    accuracy: np.ndarray
    alpha: float
    penalty: float
    intercept: float
    coefficients: np.ndarray  # of the penalised predictors, on their own scale


def search_elastic_net(
    x: ArrayLike,
    y: ArrayLike,
    folds: ArrayLike,
    *,
    alphas: ArrayLike,
    penalties: ArrayLike,
    logistic: bool,
    covariates: ArrayLike | None = None,
    map_folds: Mapper = map,
) -> Search:
    """Try every pair of settings in every fold; of equally good ones, take the largest penalty.

    Covariates are fitted without a penalty and earn no credit: what is judged is the part of the prediction that comes
    from `x`, less its regression on them. A constant prediction has AUC 0.5, or correlation 0.
    `map_folds` may run the folds on threads.
    """
    y, folds = np.asarray(y, float), np.asarray(folds)
    x, covariates = as_columns(x, len(y)), as_columns(covariates, len(y))
    alphas, penalties = np.atleast_1d(alphas), np.atleast_1d(penalties)
    terms, count = np.hstack([x, covariates]), x.shape[1]
    factors, spreads = np.arange(terms.shape[1]) < count, np.where(np.ptp(x, axis=0), x.std(axis=0), 1)

    def accuracy_in(fold: int) -> np.ndarray:
        out = folds == fold
        held_out = residualise(x[out], covariates[out]).T.copy()
        outcome = y[out] if logistic else residualise(y[out], covariates[out])
        paths = elastic_net_paths(
            terms[~out], y[~out], penalties, alphas, logistic=logistic, penalty_factors=factors, tolerance=_LAST_STEP
        )
        models = np.vstack([path.coefficients[:, :count] for path in paths]) * spreads
        # Accuracy ignores scale, so models that point the same way are judged once.
        sizes = np.abs(models).max(axis=1, keepdims=True)
        directions, which = np.unique((models / np.where(sizes, sizes, 1)).round(9), axis=0, return_inverse=True)
        judged = np.array([_accuracy(each, held_out, outcome, logistic) for each in directions / spreads])
        return judged[which].reshape(len(alphas), len(penalties))

    accuracy = np.mean(list(map_folds(accuracy_in, np.unique(folds))), axis=0)
    best = np.argwhere(accuracy >= accuracy.max() - 1e-12)
    row, column = best[penalties[best[:, 1]].argmax()]
    alpha, penalty = float(alphas[row]), float(penalties[column])
    path = elastic_net_path(terms, y, [penalty], alpha=alpha, logistic=logistic, penalty_factors=factors)
    return Search(accuracy, alpha, penalty, float(path.intercepts[0]), path.coefficients[0, :count])


def _accuracy(coefficients: np.ndarray, rows: np.ndarray, y: np.ndarray, logistic: bool) -> float:
    if not coefficients.any():
        return 0.5 if logistic else 0.0
    predicted = coefficients @ rows
    if logistic:
        return area_under_curve(y, predicted)
    lengths = np.sqrt((predicted @ predicted) * (y @ y))
    return float(predicted @ y / lengths) if lengths else 0.0
