"""SCT: a penalised regression on the tuning people stacks every model of maxCT's grid, chromosome by chromosome."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, NotFitted, Problem, SomeValues, as_one_task
from analysis.methods.clumping.grid import BASE_KB, R2, Clumped, clump, grid_scores, wide_grid
from analysis.methods.clumping.stacking import Paths, select_and_average
from analysis.methods.tuning import Tuning
from analysis.runtime.settings import Count, Fraction, Positive, UpToOne
from analysis.runtime.tasks import Tasks
from analysis.stats.cross_validation import assign_folds
from analysis.stats.design import Design


@dataclass(frozen=True)
class _Columns:
    """One chromosome's distinct scores are adjusted for ancestry and scaled to unit variance."""

    values: np.ndarray
    models: np.ndarray  # for each, the first model of the grid that gives it
    copies: np.ndarray
    spread: np.ndarray


def fit(
    problem: Problem,
    *,
    r2: SomeValues[Fraction] = R2,
    base_kb: SomeValues[Positive] = BASE_KB,
    thresholds: Count = 50,
    max_p: UpToOne = 0.1,
    alphas: SomeValues[UpToOne] = (1, 0.01, 0.0001),
    folds: Count = 10,
    penalties: Count = 200,
    max_people: Count = 20_000,
) -> Fit:
    """Stack the grid's scores by an elastic net on at most `max_people` of the tuning people."""
    assert problem.tuning
    tuning = _at_most(problem.tuning, max_people, problem.rng("people"))
    fewest = min(tuning.y.sum(), (1 - tuning.y).sum()) if tuning.binary else len(tuning.y)
    if fewest < folds or folds < 2:
        raise NotFitted(f"the tuning people cannot fill {folds} folds of cross-validation")
    grid = wide_grid(problem.gwas, r2, base_kb, thresholds)
    chromosomes = clump(problem.gwas, grid, problem.tasks, max_p)
    work = partial(_stack, tuning, thresholds, sorted(set(alphas)), folds, penalties, problem.rng("folds"))
    result = as_one_task(partial(work, chromosomes), problem.tasks)
    return (
        replace(result, note="stacked on a random part of the tuning people")
        if tuning is not problem.tuning
        else result
    )


def _at_most(tuning: Tuning, count: int, rng: np.random.Generator) -> Tuning:
    """All the scores are held in memory. Cases, being few, are kept first, up to half of `count`."""
    if len(tuning.y) <= count:
        return tuning
    priority = rng.random(len(tuning.y))
    if tuning.binary:
        priority[rng.permutation(np.flatnonzero(tuning.y))[: count // 2]] = -1
    kept = np.sort(np.argsort(priority)[:count])
    return tuning.where(kept)


def _stack(
    tuning: Tuning,
    thresholds: int,
    alphas: list[float],
    folds: int,
    penalties: int,
    rng: np.random.Generator,
    chromosomes: list[Clumped],
    threads: Tasks,
) -> Fit:
    columns = threads.map(partial(_distinct_columns, tuning, thresholds), chromosomes, "Scoring the grid")
    copies, people = np.concatenate([each.copies for each in columns]), len(tuning.y)
    if not len(copies):
        raise NotFitted("no model gave a score that varies among the tuning people")
    [fold_of_person] = assign_folds(tuning.y, folds=folds, repeats=1, rng=rng)
    covariates, predictors = Design.of(tuning.covariates).rows, [each.values for each in columns]
    paths = Paths(covariates, predictors, copies, tuning.y, fold_of_person, alphas, tuning.binary)
    stack = select_and_average(
        paths, threads, penalties=penalties, smallest_ratio=1e-4 if people > copies.sum() else 1e-3
    )

    unit, weights, at = 1.0 if tuning.binary else tuning.y.std(), [], len(covariates)
    for clumped, each in zip(chromosomes, columns, strict=True):
        coefficients = np.zeros(clumped.kept.shape[1] * thresholds)
        coefficients[each.models] = unit * stack.coefficients[at : at + len(each.models)] / each.spread
        weights.append(clumped.weights(coefficients.reshape(-1, thresholds)))
        at += len(each.models)
    candidates = stack.losses.assign(accuracy=np.nan, diverged=False, chosen=stack.losses["alpha"] == stack.alpha)
    variants = np.concatenate([each.variants for each in chromosomes])
    return Fit(variants, np.concatenate(weights), {"alpha": stack.alpha, "distinct_scores": len(copies)}, candidates)


def _distinct_columns(tuning: Tuning, thresholds: int, clumped: Clumped) -> _Columns:
    """Many models hold the same variants. One column for them all, with its count, poses the same regression."""
    tags = pd.util.hash_array(clumped.variants + 1)
    signature = np.zeros((thresholds, clumped.kept.shape[1]), np.uint64)
    np.add.at(signature, clumped.entry, clumped.kept * tags[:, None])
    _, models, copies = np.unique(signature.cumsum(axis=0).T, return_index=True, return_counts=True)
    models, copies = np.sort(models), copies[np.argsort(models)]
    scores = grid_scores(tuning, thresholds, clumped)[models]
    adjusted = tuning.adjusted(scores.T).T
    spread = adjusted.std(axis=1)
    varies = spread > 1e-5 * np.abs(scores).max(axis=1)
    values = np.ascontiguousarray(adjusted[varies] / spread[varies, None], np.float32)
    return _Columns(values, models[varies], copies[varies], spread[varies])
