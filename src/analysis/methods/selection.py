"""Choosing among a method's models on the tuning people."""

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, NotFitted
from analysis.methods.tuning import Tuning
from analysis.runtime.tasks import SERIAL, Tasks


def choose(grid: pd.DataFrame, accuracy: np.ndarray, diverged: np.ndarray | bool = False) -> tuple[int, pd.DataFrame]:
    """Return the position of the most accurate model that did not diverge, and `Fit.candidates`."""
    candidates = grid.assign(accuracy=np.where(diverged, np.nan, accuracy), diverged=diverged, chosen=False)
    if candidates["diverged"].all():
        raise NotFitted(f"all {len(grid)} models diverged: the LD reference may not match the GWAS", candidates)
    if candidates["accuracy"].isna().all():
        raise NotFitted("no model gave a score that varies among the tuning people", candidates)
    best = int(np.nanargmax(candidates["accuracy"]))
    return best, candidates.assign(chosen=np.arange(len(grid)) == best)


def best_of(
    tuning: Tuning,
    variants: np.ndarray,
    weights: np.ndarray,
    grid: pd.DataFrame,
    tasks: Tasks = SERIAL,
    diverged: np.ndarray | bool = False,
) -> Fit:
    """Return the best column of `weights` (variants x models), whose parameters are the rows of `grid`."""
    weights[:, np.broadcast_to(diverged, len(grid))] = 0
    scores = tuning.scores(variants, weights, tasks)
    best, candidates = choose(grid, tuning.accuracy(scores), diverged)
    failed = int(candidates["diverged"].sum())
    note = f"{failed} of {len(grid)} models diverged and were left out" if failed else ""
    return Fit(variants, weights[:, best].astype(float), grid.to_dict("records")[best], candidates, note=note)
