"""This module gives the area under the ROC curve, with DeLong's intervals and tests, or a bootstrap's.

A higher score means a case, a tie counts one half, and an AUC below 0.5 is not turned round.
"""

import numpy as np
from numpy.typing import ArrayLike

from analysis.stats.added_score import add_scores
from analysis.stats.inputs import class_problem, complete_rows, score_problem
from analysis.stats.regression import with_t_distribution
from analysis.stats.results import Z_95, Estimate, Test


def auc(y: ArrayLike, score: ArrayLike) -> Estimate:
    """Estimate the chance that a case outscores a control, with DeLong's interval.

    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).estimate
    0.75
    >>> auc([0, 0, 0, 0], [0.1, 0.4, 0.35, 0.8]).note
    'not estimable: one class only (no cases)'
    """
    y, score = complete_rows(y, score)
    if problem := auc_problem(y, score):
        return Estimate.not_estimable(problem, len(y))
    cases, controls = _sorted_placements(np.sort(score[y == 1]), np.sort(score[y == 0]))
    area, se = float(cases.mean()), _standard_error(cases, controls)
    if area in (0, 1):
        # DeLong's variance is zero here. Disjoint case-control pairs all agree with chance AUC^pairs, which bounds it.
        bound = 0.025 ** (1 / min(len(cases), len(controls)))
        low, high = (bound, 1.0) if area else (0.0, 1 - bound)
        return Estimate(area, low, high, se, len(y), "separation: the interval is an exact bound, not DeLong's")
    return Estimate(area, max(area - Z_95 * se, 0.0), min(area + Z_95 * se, 1.0), se, len(y))


def adjusted_auc(y: ArrayLike, score: ArrayLike, covariates: ArrayLike | None) -> Estimate:
    """Estimate the AUC of what a linear regression on the covariates leaves of the score.

    A score that only tells groups apart gets 0.5, however much their risks differ:

    >>> group, y = [0, 0, 0, 0, 1, 1, 1, 1] * 2, [0, 0, 0, 1, 0, 1, 1, 1] * 2
    >>> score = np.array(group) * 10 + np.repeat([-1, 1], 8)
    >>> auc(y, score).estimate, round(adjusted_auc(y, score, np.array(group)).estimate, 1)
    (0.75, 0.5)
    """
    (added,) = add_scores(y, covariates, score)
    if problem := class_problem(added.baseline.y) or added.linear_problem:
        return Estimate.not_estimable(problem, added.n)
    return auc(added.baseline.y, added.residuals)


def delong_test(y: ArrayLike, score_a: ArrayLike, score_b: ArrayLike) -> Test:
    """Test the AUC of `score_a` minus that of `score_b`, in the same people.

    >>> result = delong_test([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6], [1, 5, 4, 3, 2, 6])
    >>> round(result.estimate, 3), round(result.p_value, 3)
    (0.333, 0.221)
    """
    y, score_a, score_b = complete_rows(y, score_a, score_b)
    if problem := auc_problem(y, score_a, score_b):
        return Test.not_estimable(problem, len(y))
    (cases_a, controls_a), (cases_b, controls_b) = _placements(y, score_a), _placements(y, score_b)
    cases, controls = cases_a - cases_b, controls_a - controls_b
    return Test.wald(cases.mean(), _standard_error(cases, controls), len(y))


def delong_test_unpaired(y_a: ArrayLike, score_a: ArrayLike, y_b: ArrayLike, score_b: ArrayLike) -> Test:
    """Test the AUC in sample a minus that in sample b, on Welch's degrees of freedom.

    >>> y = [0, 0, 0, 1, 1, 1]
    >>> round(delong_test_unpaired(y, [1, 2, 4, 3, 5, 6], y, [1, 5, 4, 3, 2, 6]).p_value, 2)
    0.37
    """
    a, b = auc(y_a, score_a), auc(y_b, score_b)
    if not (a.estimable and b.estimable):
        return Test(n=a.n + b.n, note=b.note if a.estimable else a.note)
    variance = a.se**2 + b.se**2
    if not variance:
        return Test.not_estimable("separation in both samples", a.n + b.n)
    df = variance**2 / (a.se**4 / (a.n - 1) + b.se**4 / (b.n - 1))
    return with_t_distribution(Test.wald(a.estimate - b.estimate, np.sqrt(variance), a.n + b.n), df)


def auc_problem(y: np.ndarray, *scores: np.ndarray) -> str:
    return class_problem(y, fewest=2) or score_problem(*scores)


def area_under_curve(y: np.ndarray, score: np.ndarray) -> float:
    """Return the bare AUC of complete arrays with both classes, for inner loops.

    >>> area_under_curve(np.array([0, 0, 1, 1]), np.array([1, 2, 2, 3]))
    0.875
    """
    cases, controls = np.sort(score[y == 1]), np.sort(score[y == 0])
    beaten = np.searchsorted(controls, cases, "left").sum() + np.searchsorted(controls, cases, "right").sum()
    return float(beaten / (2 * len(cases) * len(controls)))


def _sorted_placements(cases: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of controls that each case outscores, and the share of cases that outscore each control."""
    below, not_above = np.searchsorted(controls, cases, "left"), np.searchsorted(controls, cases, "right")
    passed = np.bincount(np.concatenate([below, not_above]), minlength=len(controls) + 1).cumsum()[:-1]
    return (below + not_above) / (2 * len(controls)), 1 - passed / (2 * len(cases))


def _placements(y: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the placements in the people's own order, so that two scores can be paired."""
    cases, controls = score[y == 1], score[y == 0]
    case_order, control_order = cases.argsort(), controls.argsort()
    cases[case_order], controls[control_order] = _sorted_placements(cases[case_order], controls[control_order])
    return cases, controls


def _standard_error(cases: np.ndarray, controls: np.ndarray) -> float:
    return float(np.sqrt(cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls)))


def bootstrap_auc(
    y: ArrayLike, score: ArrayLike, n_boot: int = 10_000, rng: np.random.Generator | int | None = None
) -> Estimate:
    """Return the sample's AUC, with the percentile interval from resampling people without stratifying.

    Resamples that hold one class only are left out.

    >>> rng = np.random.default_rng(1)
    >>> y = rng.random(2000) < 0.3
    >>> result = bootstrap_auc(y, y + rng.normal(size=2000), n_boot=1000, rng=rng)
    >>> result.ci_low < 0.76 < result.ci_high
    True
    """
    from analysis.stats.auc_bootstrap import auc_replicates

    if n_boot < 1:
        raise ValueError(f"n_boot must be at least 1, not {n_boot}.")
    y, score = complete_rows(y, score)
    sample = auc(y, score)
    if sample.note:
        return sample
    areas = auc_replicates(y, score, n_boot, np.random.default_rng(rng))
    if len(areas) < 2:
        return Estimate.not_estimable("too few resamples with both classes", len(y))
    low, high = np.quantile(areas, [0.025, 0.975]).tolist()
    return Estimate(sample.estimate, low, high, float(areas.std(ddof=1)), len(y))
