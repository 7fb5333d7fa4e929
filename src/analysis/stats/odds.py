"""These odds ratios have Wald intervals."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.added_score import AddedScore, add_scores
from analysis.stats.inputs import is_constant
from analysis.stats.newton import probabilities
from analysis.stats.ranks import rank_inverse_normal
from analysis.stats.regression import as_odds_ratio
from analysis.stats.results import Test

_MANY_TERMS = 30  # with fewer, the bias is too small to depart from the usual maximum likelihood


def odds_ratio_per_sd(
    y: ArrayLike, score: ArrayLike, covariates: ArrayLike | None = None, *, rank_normal: bool = False
) -> Test:
    """Return the odds ratio for one standard deviation of the score, or of its rank inverse-normal transform.

    >>> rng = np.random.default_rng(1)
    >>> score = rng.normal(size=20_000)
    >>> y = rng.logistic(size=20_000) < np.log(2) * score - 1
    >>> round(odds_ratio_per_sd(y, score).estimate, 1)
    2.0
    """
    (added,) = add_scores(y, covariates, score)
    return odds_ratio_of(AddedScore(added.baseline, rank_inverse_normal(added.score)) if rank_normal else added)


def odds_ratio_top(y: ArrayLike, score: ArrayLike, top: float, covariates: ArrayLike | None = None) -> Test:
    """Return the odds ratio of the highest share `top` of scores against the rest. Ties at the cut-off go in the top.

    >>> y = [1] * 2 + [0] * 8 + [1] * 6 + [0] * 4
    >>> round(odds_ratio_top(y, range(20), top=0.5).estimate, 6)
    6.0
    """
    (added,) = add_scores(y, covariates, score)
    return top_odds_ratio_of(added, top)


def diagnostic_odds_ratio(tp: float, fp: float, fn: float, tn: float) -> Test:
    """Return (tp x tn) / (fp x fn). When a cell is empty, 0.5 is added to all four, and the note says so.

    >>> round(diagnostic_odds_ratio(45, 105, 60, 1290).estimate, 2)
    9.21
    """
    cells = np.array([tp, fp, fn, tn], float)
    if not (cells >= 0).all():
        raise ValueError(f"tp, fp, fn and tn must be counts of zero or more, not {cells.tolist()}.")
    n = int(cells.sum())
    if not (tp + fn and fp + tn):
        return Test.not_estimable(f"one class only (no {'controls' if tp + fn else 'cases'})", n)
    if not (tp + fp and fn + tn):
        return Test.not_estimable("the test gives everyone the same result", n)
    if not (fp + fn and tp + tn):
        return Test.not_estimable("separation (the test divides cases from controls)", n)
    note = "" if cells.all() else "0.5 was added to each cell, as one is empty"
    cells += 0.5 * bool(note)
    ratio = as_odds_ratio(Test.wald(float(np.log(cells) @ [1, -1, -1, 1]), np.sqrt((1 / cells).sum()), n))
    return replace(ratio, note=ratio.note or note)


def odds_ratio_of(added: AddedScore, unit: float = 1.0) -> Test:
    """Return the odds ratio per `unit` standard deviations of the score."""
    if added.logistic_problem:
        return Test.not_estimable(added.logistic_problem, added.n)
    fit = added.logistic
    slope = fit.coefficients[-1] - (_bias(added) if len(added.rows) > _MANY_TERMS else 0)
    return as_odds_ratio(Test.wald(unit * slope, unit * np.sqrt(fit.covariance[-1, -1]), added.n))


def _bias(added: AddedScore) -> float:
    """Return the first-order bias of the score's log odds ratio (Cordeiro and McCullagh 1991).

    It grows with the terms fitted: hundreds of batches, with a few cases in each, push an odds ratio away from 1.
    """
    risks = probabilities(added.logistic.coefficients @ added.rows)
    solved = added.logistic.covariance @ added.rows
    leverage = risks * (1 - risks) * np.einsum("ti,ti->i", solved, added.rows)
    return float(solved[-1] @ (leverage * (risks - 0.5)))


def top_group(score: np.ndarray, top: float) -> np.ndarray:
    return score >= np.quantile(score, 1 - top)


def top_odds_ratio_of(added: AddedScore, top: float) -> Test:
    if not 0 < top < 1:
        raise ValueError(f"top is a share between 0 and 1, such as 0.05, not {top}.")
    if is_constant(added.score):
        return odds_ratio_of(added)
    in_top = top_group(added.score, top).astype(float)
    if in_top.all():
        return Test.not_estimable("ties put everyone in the top group", added.n)
    return odds_ratio_of(AddedScore(added.baseline, in_top), unit=1 / in_top.std(ddof=1))
