"""LDpred2 on a grid: posterior mean effects when a share p of variants have normal effects and the rest have none."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Gwas, Problem, SomeValues
from analysis.methods.ldpred2.grid_sampler import sample_block
from analysis.methods.selection import best_of
from analysis.runtime.seeds import stream
from analysis.runtime.settings import Count, CountOrZero, Positive
from analysis.runtime.tasks import SERIAL, Tasks


def fit(
    problem: Problem,
    *,
    p_values: Count = 21,
    h2_factors: SomeValues[Positive] = (0.3, 0.7, 1, 1.4),
    sparse: SomeValues[bool] = (False, True),
    burn_in: CountOrZero = 50,
    iterations: Count = 100,
) -> Fit:
    """Sample under each prior of the grid, and let the tuning people choose among the results."""
    assert problem.tuning
    gwas, grid = problem.gwas, prior_grid(problem.starting_h2, p_values, h2_factors, sparse)
    weights, diverged = fit_grid(gwas, grid, problem.tasks, burn_in=burn_in, iterations=iterations, seed=problem.seed)
    return best_of(problem.tuning, gwas.variants, weights, grid, problem.tasks, diverged)


def prior_grid(h2: float, p_values: int, h2_factors: Sequence[float], sparse: Sequence[bool]) -> pd.DataFrame:
    shares = [float(f"{p:.2g}") for p in np.geomspace(1, 1e-5, p_values)[::-1]]
    return pd.DataFrame(product(shares, [h2 * factor for factor in h2_factors], sparse), columns=["p", "h2", "sparse"])


def fit_grid(
    gwas: Gwas, grid: pd.DataFrame, tasks: Tasks = SERIAL, *, burn_in: int, iterations: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights per allele (variants x models), and which models diverged at some sweep."""
    weights, squares, at = np.empty((len(gwas.table), len(grid)), np.float32), 0.0, 0
    work = partial(_fit_piece, grid, len(gwas.table), burn_in, iterations, seed)
    for piece, piece_squares in tasks.stream(work, gwas.pieces(), "LDpred2", cached=True):
        weights[at : at + len(piece)], squares, at = piece, squares + piece_squares, at + len(piece)
    return weights, ~np.all(squares <= gwas.divergence_limit, axis=0)


def _fit_piece(
    grid: pd.DataFrame, variants: int, burn_in: int, iterations: int, seed: int, gwas: Gwas
) -> tuple[np.ndarray, np.ndarray]:
    p = grid["p"].to_numpy(float)
    # With p = 1 every variant is in the model; rounding must not put its probability below the cut.
    cut = np.where(grid["sparse"] & (p < 1), p, 0)
    prior = np.array([grid["h2"] / (variants * p), (1 - p) / p, cut], np.float32)
    marginal, n = gwas.marginal.astype(np.float32), gwas.n.astype(np.float32)
    means = np.zeros((len(marginal), len(grid)), np.float32)
    squares = np.zeros((burn_in + iterations, len(grid)))
    rng = stream(seed, "ldpred2", gwas.table["row"].iloc[0])
    for part, ld in gwas.blocks():
        shape = (burn_in + iterations, len(ld) + len(grid))
        uniform, normal = rng.random(shape, np.float32), rng.standard_normal(shape, np.float32)
        sample_block(ld, marginal[part], n[part], prior, uniform, normal, burn_in, means[part], squares)
    return means * (gwas.scale / iterations).astype(np.float32)[:, None], squares
