"""The consensus is one percentile per person from many scores, with what it says about their true genetic value.

With the consensus c and the genetic value g both standardised within an ancestry, and correlated by the accuracy
rho, g given c is normal with mean rho c and variance 1 - rho². The accuracy follows from rho² = R² / h².
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

from analysis.evaluation.agreement import ScoreMatrix
from analysis.evaluation.sample import EVERYONE, demographics, pc_columns
from analysis.stats import Estimate, proportion
from analysis.stats.added_score import AddedScore, add_scores
from analysis.stats.inputs import class_problem
from analysis.stats.r2 import linear_r2_of
from analysis.stats.results import Z_95

_FEWEST_TO_STANDARDISE = 50  # a smaller ancestry group takes everyone's mean and SD
_ACCURACIES = np.linspace(0, 1, 2001)
_MOST_STEPS = 50


@dataclass(frozen=True)
class Consensus:
    """`people` has the matrix's rows; `low`, `high` and `probability_high` are NaN where the accuracy is unknown."""

    matrix: ScoreMatrix
    people: pd.DataFrame
    calibration: pd.DataFrame  # a row per ancestry
    cutoff: float


def standardise_within(values: np.ndarray, groups: pd.Series) -> np.ndarray:
    by_group = pd.Series(values, groups.index).groupby(groups, observed=True)
    large = by_group.transform("size") >= _FEWEST_TO_STANDARDISE
    centre = by_group.transform("mean").where(large, np.nanmean(values))
    spread = by_group.transform("std").where(large, np.nanstd(values, ddof=1))
    return ((values - centre) / spread.where(spread > 1e-9)).to_numpy()


def genetic_value_given(z: np.ndarray, accuracy: Estimate, cutoff: float) -> dict[str, np.ndarray]:
    """Return the true genetic value's median and 95% interval as percentiles, and its chance of reaching `cutoff`."""
    mean = accuracy.estimate * z
    sd = np.sqrt(1 - accuracy.estimate**2 + accuracy.se**2 * (z**2 - 1))
    return {
        "expected": 100 * ndtr(mean),
        "low": 100 * ndtr(mean - Z_95 * sd),
        "high": 100 * ndtr(mean + Z_95 * sd),
        "probability_high": ndtr((mean - ndtri(cutoff / 100)) / sd),
    }


def find_consensus(
    matrix: ScoreMatrix, heritability: Estimate | None, *, cutoff: float, pcs: int, min_cases: int
) -> Consensus:
    """Average the headline scores' z, standardise it again, and calibrate it in each ancestry.

    The `heritability` is given age and sex, and of liability for a disease. Its note names its source.
    """
    everyone, percentiles = matrix.sample.people, matrix.ratings(matrix.headline)
    z = standardise_within(matrix.sample.z[matrix.headline].to_numpy(float).mean(axis=1), everyone["ancestry"])
    columns = {
        "z": z,
        "percentile": 100 * ndtr(z),
        "lowest": percentiles.min(axis=1),
        "highest": percentiles.max(axis=1),
    }
    inferred = genetic_value_given(z, Estimate(), cutoff)
    rows = []
    for group, members in everyone.groupby("ancestry", observed=True).indices.items():
        r2 = _measured_r2(matrix, members, z[members], pcs, min_cases)
        accuracy = accuracy_from(r2, heritability)
        for name, values in genetic_value_given(z[members], accuracy, cutoff).items():
            inferred[name][members] = values
        row: dict[str, Any] = {"group": group, "n_scores": len(matrix.headline), "r2": r2.estimate}
        row["heritability"] = heritability.estimate if heritability else np.nan
        row["heritability_from"] = heritability.note if heritability else ""
        row |= {"accuracy": accuracy.estimate, "accuracy_se": accuracy.se, "n": len(members)}
        row["cases"] = np.nansum(matrix.sample.y[members]) if matrix.sample.kind == "binary" else np.nan
        rows.append(matrix.keys | row | {"note": accuracy.note})
    people = everyone[["id", "ancestry"]].assign(**columns, **inferred)
    return Consensus(matrix, people, pd.DataFrame(rows), cutoff)


def _measured_r2(matrix: ScoreMatrix, members: np.ndarray, z: np.ndarray, pcs: int, min_cases: int) -> Estimate:
    sample = matrix.sample
    people, y = sample.people.iloc[members], sample.y[members]
    known = y[np.isfinite(y)]
    if not len(known):
        return Estimate.not_estimable("it needs an outcome")
    prevalence = None
    if sample.kind == "binary":
        if problem := class_problem(known, min_cases):
            return Estimate.not_estimable(problem)
        if not sample.prevalence:
            return Estimate.not_estimable("it needs the disease's prevalence")
        # Cases are taken to be oversampled by the same factor in every group.
        prevalence = float(expit(logit(sample.prevalence) + logit(known.mean()) - logit(np.nanmean(sample.y))))
    elif len(known) < 2 * min_cases:
        return Estimate.not_estimable("too few people")
    covariates = demographics(people).join(people[pc_columns(people, pcs)])
    return explained_share(y, z, covariates.to_numpy(float), prevalence)


def calibration_table(consensuses: Iterable[Consensus]) -> pd.DataFrame:
    """Return the accuracy of each consensus in each ancestry."""
    return pd.DataFrame([row for each in consensuses for row in each.calibration.to_dict("records")])


def coverage_table(consensuses: Iterable[Consensus], truth: pd.DataFrame) -> pd.DataFrame:
    """Count how often the interval, and the range of the scores, hold a simulation's true genetic value."""
    rows = []
    for consensus in consensuses:
        matrix, people = consensus.matrix, consensus.people
        known = truth[(truth["trait"] == matrix.sample.trait) & (truth["cohort"] == matrix.sample.cohort)]
        values = known.set_index("id")["genetic_value"].reindex(people["id"]).to_numpy(float)
        people = people.assign(true=100 * ndtr(standardise_within(values, people["ancestry"])))
        calibrated = people.dropna(subset=["true", "low"])
        groups = list(calibrated.groupby("ancestry", observed=True))
        for group, part in [(EVERYONE, calibrated)] * bool(groups) + groups * (len(groups) > 1):
            covered = proportion(int(part["true"].between(part["low"], part["high"]).sum()), len(part))
            in_range = part["true"].between(part["lowest"], part["highest"]).mean()
            row = {"group": group, "in_range": in_range, "true_accuracy": part["z"].corr(ndtri(part["true"] / 100))}
            rows.append(matrix.keys | row | covered.row() | {"n": len(part)})
    columns = ["trait", "cohort", "split", "group", "estimate", "ci_low", "ci_high", "in_range", "true_accuracy", "n"]
    return pd.DataFrame(rows, columns=columns)


def explained_share(y: np.ndarray, score: np.ndarray, covariates: np.ndarray, prevalence: float | None) -> Estimate:
    """Return the score's share of the variance that the covariates leave; of liability, if there is a prevalence."""
    (added,) = add_scores(y, covariates, score)
    if problem := added.logistic_problem if prevalence else added.linear_problem:
        return Estimate.not_estimable(problem, added.n)
    if added.residuals @ added.baseline.residuals <= 0:
        return Estimate.not_estimable("the consensus is not positively associated with the outcome", added.n)
    if prevalence:
        return _share_of_liability(added, prevalence)
    gain, left = linear_r2_of(added), added.baseline.residuals.var() / added.baseline.y.var()
    return Estimate(gain.estimate / left, se=gain.se / left, n=added.n)


def _share_of_liability(added: AddedScore, prevalence: float) -> Estimate:
    """Fit a probit model, whose noise has variance 1.

    The usual conversion of a 0/1 R² would be too low here, where cases may be oversampled and age has a strong effect.
    """
    y = added.baseline.y
    weights = np.where(y == 1, prevalence / y.mean(), (1 - prevalence) / (1 - y.mean()))
    spread = np.sqrt(np.cov(added.residuals, aweights=weights) / added.score.var(ddof=1))
    effect, se = np.array(weighted_probit(y, added.rows, weights)) * spread
    return Estimate(effect**2 / (1 + effect**2), se=2 * abs(effect) * se / (1 + effect**2) ** 2, n=added.n)


def weighted_probit(y: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the last coefficient and its sandwich standard error. `rows` is terms x people, and starts with ones."""
    sign, coefficients = 2 * y - 1, np.zeros(len(rows))
    coefficients[0] = ndtri(np.average(y, weights=weights))
    for _ in range(_MOST_STEPS):
        margin = sign * (coefficients @ rows)
        mills = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
        slopes = weights * sign * mills
        inverse = np.linalg.pinv((rows * (weights * mills * (mills + margin))) @ rows.T, hermitian=True)
        step = inverse @ (rows @ slopes)
        coefficients += step
        if np.abs(step).max() < 1e-7:
            break
    return float(coefficients[-1]), float(np.linalg.norm((inverse[-1] @ rows) * slopes))


def accuracy_from(r2: Estimate, heritability: Estimate | None) -> Estimate:
    """Return the mean and SD of rho, from a flat prior between 0 and 1 and the errors of R² and h²."""
    if not r2.estimable:
        return r2
    if heritability is None:
        return Estimate.not_estimable("it needs a heritability", r2.n)
    if r2.estimate >= heritability.estimate:
        return Estimate.not_estimable("the consensus explains more than the heritability allows", r2.n)
    measured = np.sqrt(r2.estimate / heritability.estimate)
    error = measured / 2 * np.hypot(r2.se / r2.estimate, heritability.se / heritability.estimate)
    weights = np.exp(-0.5 * ((_ACCURACIES - measured) / max(error, _ACCURACIES[1])) ** 2)
    mean = float(np.average(_ACCURACIES, weights=weights))
    return Estimate(mean, se=float(np.sqrt(np.average((_ACCURACIES - mean) ** 2, weights=weights))), n=r2.n)
