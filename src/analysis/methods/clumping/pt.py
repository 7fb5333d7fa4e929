"""P+T and maxCT: keep the strongest variant of each clump, with its marginal effect, at the best p-value threshold."""

import numpy as np

from analysis.methods.base import Fit, Problem, SomeValues
from analysis.methods.clumping.grid import BASE_KB, R2, Grid, best_model, clump, wide_grid
from analysis.runtime.settings import Count, Fraction, Positive, UpToOne


def fit_pt(
    problem: Problem,
    *,
    r2: Fraction = 0.1,
    window_kb: Positive = 250,
    thresholds: SomeValues[UpToOne] = (5e-8, 5e-7, 5e-6, 5e-5, 5e-4, 5e-3, 0.05, 0.1, 1),
    target_people: Count = 200,
) -> Fit:
    """Clump once, and let the tuning people choose among the p-value `thresholds`.

    An ancestry with an effective size of `target_people` among them also makes its own choice.
    """
    assert problem.tuning
    grid = Grid(np.array([r2], float), np.array([window_kb], float), np.log10(1 / np.unique(thresholds)))
    groups = problem.tuning.groups(target_people)
    return best_model(problem.tuning, grid, clump(problem.gwas, grid, problem.tasks), problem.tasks, groups)


def fit_maxct(
    problem: Problem,
    *,
    r2: SomeValues[Fraction] = R2,
    base_kb: SomeValues[Positive] = BASE_KB,
    thresholds: Count = 50,
    max_p: UpToOne = 0.1,
) -> Fit:
    """Let the tuning people choose the best single model of a wide grid of clumpings and thresholds."""
    assert problem.tuning
    grid = wide_grid(problem.gwas, r2, base_kb, thresholds)
    return best_model(problem.tuning, grid, clump(problem.gwas, grid, problem.tasks, max_p), problem.tasks)
