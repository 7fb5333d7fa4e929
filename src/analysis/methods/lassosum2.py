"""lassosum2: the elastic net, solved from summary statistics and LD.

It minimises b'Rb / 2 - y'b + sum of g_j (lambda |b_j| + delta b_j² / 2), where g_j = sqrt(largest N / N_j).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Gwas, Problem, SomeValues
from analysis.methods.selection import best_of
from analysis.runtime.kernels import kernel
from analysis.runtime.settings import Count, Fraction, Positive
from analysis.runtime.tasks import SERIAL, Tasks

_TOLERANCE = 1e-5
_MAX_SWEEPS = 1000


def fit(
    problem: Problem,
    *,
    deltas: SomeValues[Positive] = (0.001, 0.01, 0.1, 1),
    lambdas: Count = 30,
    min_ratio: Fraction = 0.01,
) -> Fit:
    """Solve for each ridge penalty in `deltas` and each of `lambdas` lasso penalties, and tune among the results."""
    assert problem.tuning
    grid = penalty_grid(problem.gwas, deltas, lambdas, min_ratio)
    weights, diverged = fit_grid(problem.gwas, grid, problem.tasks)
    return best_of(problem.tuning, problem.gwas.variants, weights, grid, problem.tasks, diverged)


def penalty_grid(gwas: Gwas, deltas: Sequence[float], lambdas: int, min_ratio: float) -> pd.DataFrame:
    """Pair each delta with lambdas that fall from just below the one at which every effect is zero."""
    largest = np.max(np.abs(gwas.marginal) * np.sqrt(gwas.n / gwas.n.max()))
    path = largest * np.geomspace(1, min_ratio, lambdas + 1)[1:]
    return pd.DataFrame({"lambda": np.tile(path, len(deltas)), "delta": np.repeat(np.asarray(deltas, float), lambdas)})


def fit_grid(gwas: Gwas, grid: pd.DataFrame, tasks: Tasks = SERIAL) -> tuple[np.ndarray, np.ndarray]:
    """Return weights per allele (variants x models), and which models diverged."""
    limit = gwas.divergence_limit
    weights, squares, at = np.empty((len(gwas.table), len(grid)), np.float32), np.zeros(len(grid)), 0
    work = partial(_fit_piece, grid, float(gwas.n.max()), limit)
    for piece, piece_squares in tasks.stream(work, gwas.pieces(), "lassosum2", cached=True):
        weights[at : at + len(piece)], squares, at = piece, squares + piece_squares, at + len(piece)
    return weights, ~(squares <= limit)


def _fit_piece(grid: pd.DataFrame, largest_n: float, limit: float, gwas: Gwas) -> tuple[np.ndarray, np.ndarray]:
    marginal, factor = gwas.marginal.astype(np.float32), np.sqrt(largest_n / gwas.n).astype(np.float32)
    lambdas, deltas = (grid[name].to_numpy(np.float32) for name in ("lambda", "delta"))
    effects = np.empty((len(marginal), len(grid)), np.float32)
    for part, ld in gwas.blocks():
        _solve_block(ld, marginal[part], factor[part], lambdas, deltas, limit, effects[part])
    return effects * gwas.scale.astype(np.float32)[:, None], np.sum(effects.astype(float) ** 2, axis=0)


@kernel
def _solve_block(
    ld: np.ndarray,
    marginal: np.ndarray,
    factor: np.ndarray,
    lambdas: np.ndarray,
    deltas: np.ndarray,
    limit: float,
    effects: np.ndarray,
) -> None:
    """Descend by coordinates. The problem is convex, so each model may start from the last one with its delta."""
    size, zero, one = len(marginal), np.float32(0), np.float32(1)
    beta, residual, squares = np.zeros(size, np.float32), marginal.copy(), 0.0
    for model in range(len(lambdas)):
        if model and (deltas[model] != deltas[model - 1] or lambdas[model] > lambdas[model - 1]):
            beta, residual, squares = np.zeros(size, np.float32), marginal.copy(), 0.0
        for _ in range(_MAX_SWEEPS):
            if not squares <= limit:
                break
            moved = False
            for j in range(size):
                pull = residual[j] + beta[j]
                new = max(abs(pull) - lambdas[model] * factor[j], zero) / (one + deltas[model] * factor[j])
                new = new if pull > 0 else -new
                change = new - beta[j]
                # A step within the tolerance is not worth a pass over a row of LD, unless it reaches zero.
                if abs(change) > _TOLERANCE or (new == 0 and change != 0):
                    squares += new * new - beta[j] * beta[j]
                    beta[j], moved, row = new, True, ld[j]
                    for k in range(size):
                        residual[k] -= change * row[k]
            if not moved:
                break
        for j in range(size):
            effects[j, model] = beta[j]
