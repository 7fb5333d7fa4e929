"""The consensus is one percentile per person from many scores, with what it says about their true genetic value.

With the consensus c and the genetic value g both standardised within an ancestry, and correlated by the accuracy
rho, g given c is normal with mean rho c and variance 1 - rho². The accuracy follows from rho² = R² / h².
R² is measured on outcomes, or else predicted from the genetic values that `joint`'s draws lead us to expect.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from analysis.evaluation.agreement.sets import NO_PREDICTION, ScoreMatrix
from analysis.evaluation.risk.population import has_weights
from analysis.evaluation.sample import EVERYONE, demographics, pc_columns
from analysis.evaluation.sampling import sampling_weights
from analysis.stats import Estimate
from analysis.stats.added_score import AddedScore, add_scores
from analysis.stats.incidence import weighted_proportion
from analysis.stats.inputs import class_problem
from analysis.stats.r2 import linear_r2_of
from analysis.stats.results import Z_95, not_estimable_note

_FEWEST_TO_STANDARDISE = 50  # a smaller ancestry group takes everyone's mean and SD
_ACCURACIES = np.linspace(0, 1, 1001)
_HERITABILITIES = np.geomspace(0.01, 1, 400)
_ERROR_OF_DRAWS = 0.05  # of the correlation with the genetic value that they predict
_ERROR_OF_THEIR_H2 = 0.1  # as a share of it
DRAWS, OUTCOMES = "joint's draws", "outcomes"
_NO_PREDICTION = "no score is shown to predict the trait"
_NOT_POSITIVE = "the consensus is not positively associated with the outcome"
_AGAINST = [not_estimable_note(reason) for reason in (_NO_PREDICTION, _NOT_POSITIVE)]  # outcomes outrank the draws
WIDER = "the interval errs wide, as the heritability may be well above its estimate"


@dataclass(frozen=True)
class Consensus:
    """`people` has the matrix's rows; `low`, `high` and `probability_high` are NaN where the accuracy is unknown."""

    matrix: ScoreMatrix
    people: pd.DataFrame
    calibration: pd.DataFrame  # a row per ancestry
    cutoff: float


def standardise_within(values: np.ndarray, groups: pd.Series, weights: np.ndarray) -> np.ndarray:
    """Return z-scores within each group of the population that these weighted people stand for."""
    z, known = np.full(len(values), np.nan), np.isfinite(values) & (weights > 0)
    for group in groups.unique() if known.any() else []:
        members = (groups == group).to_numpy()
        among = known & members if (known & members).sum() >= _FEWEST_TO_STANDARDISE else known
        centre = np.average(values[among], weights=weights[among])
        spread = np.sqrt(np.average((values[among] - centre) ** 2, weights=weights[among]))
        z[members] = (values[members] - centre) / (spread if spread > 1e-9 else np.nan)
    return z


def _weights(matrix: ScoreMatrix) -> np.ndarray:
    return sampling_weights(matrix.sample.people, matrix.sample.y, matrix.sample.prevalence)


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
    matrix: ScoreMatrix,
    heritability: Estimate | None,
    posterior: pd.DataFrame | None = None,
    *,
    cutoff: float,
    pcs: int,
    min_cases: int,
) -> Consensus:
    """Average the headline scores' z, standardise it again, and calibrate it in each ancestry.

    The `heritability` is given age and sex, and of liability for a disease. Its note names its source.
    `posterior` has each person's `expected` genetic value and their group's `h2`, by ID. It serves a group whose
    outcomes cannot measure R², and a trait with no other heritability.
    """
    everyone, percentiles = matrix.sample.people, matrix.ratings(matrix.headline)
    mean, weights = matrix.sample.z[matrix.headline].to_numpy(float).mean(axis=1), _weights(matrix)
    z = standardise_within(mean, everyone["ancestry"], weights)
    columns = {
        "z": z,
        "percentile": 100 * ndtr(z),
        "lowest": percentiles.min(axis=1),
        "highest": percentiles.max(axis=1),
    }
    inferred = genetic_value_given(z, Estimate(), cutoff)
    drawn = pd.DataFrame(posterior).reindex(index=everyone["id"], columns=["expected", "h2"]).astype(float)
    rows = []
    for group, members in everyone.groupby("ancestry", observed=True).indices.items():
        r2 = _measured_r2(matrix, members, z[members], weights[members], pcs, min_cases)
        predicted, own_h2 = _predicted_r2(z[members], drawn.iloc[members])
        h2 = heritability or own_h2
        if predicted and not r2.estimable and r2.note not in _AGAINST:
            r2, h2 = predicted, heritability if heritability and not heritability.se else own_h2
        accuracy = accuracy_from(r2, h2)
        for name, values in genetic_value_given(z[members], accuracy, cutoff).items():
            inferred[name][members] = values
        row: dict[str, Any] = {"group": group, "n_scores": len(matrix.headline), "r2": r2.estimate}
        row["r2_from"] = DRAWS if r2 is predicted else OUTCOMES * r2.estimable
        row |= {"heritability": h2.estimate if h2 else np.nan, "heritability_from": h2.note if h2 else ""}
        row |= {"accuracy": accuracy.estimate, "accuracy_se": accuracy.se, "n": len(members)}
        row["cases"] = np.nansum(matrix.sample.y[members]) if matrix.sample.kind == "binary" else np.nan
        wider = WIDER if accuracy.estimable and h2 and h2.se else ""
        rows.append(matrix.keys | row | {"note": accuracy.note or wider})
    people = everyone[["id", "ancestry"]].assign(**columns, **inferred)
    return Consensus(matrix, people, pd.DataFrame(rows), cutoff)


def _measured_r2(
    matrix: ScoreMatrix, members: np.ndarray, z: np.ndarray, weights: np.ndarray, pcs: int, min_cases: int
) -> Estimate:
    sample = matrix.sample
    people, y = sample.people.iloc[members], sample.y[members]
    known = np.isfinite(y) & (weights > 0)
    if not known.any():
        return Estimate.not_estimable("it needs an outcome")
    if matrix.basis == NO_PREDICTION:
        return Estimate.not_estimable(_NO_PREDICTION)
    prevalence = None
    if sample.kind == "binary":
        if problem := class_problem(y[known], min_cases):
            return Estimate.not_estimable(problem)
        if not (sample.prevalence or has_weights(people)):
            return Estimate.not_estimable("it needs the disease's prevalence")
        prevalence = float(np.average(y[known], weights=weights[known]))
    elif known.sum() < 2 * min_cases:
        return Estimate.not_estimable("too few people")
    covariates = demographics(people).join(people[pc_columns(people, pcs)])
    return explained_share(y, z, covariates.to_numpy(float), prevalence)


def _predicted_r2(z: np.ndarray, drawn: pd.DataFrame) -> tuple[Estimate | None, Estimate | None]:
    """Return the R² and the heritability that the draws imply in one group, where they imply any."""
    known = drawn.assign(z=z).dropna()
    if len(known) < _FEWEST_TO_STANDARDISE or not 0 < (h2 := known["h2"].mean()) < 1:
        return None, None
    products = (known["z"] - known["z"].mean()) / known["z"].std() * known["expected"]
    r, se = products.mean(), np.hypot(_ERROR_OF_DRAWS, known["expected"].std() / np.sqrt(len(known)))
    r2 = Estimate(h2 * r**2, se=2 * h2 * r * se, n=len(known)) if r > Z_95 * se else None
    return r2, Estimate(h2, se=_ERROR_OF_THEIR_H2 * h2, note=DRAWS)


def calibration_table(consensuses: Iterable[Consensus]) -> pd.DataFrame:
    """Return the accuracy of each consensus in each ancestry."""
    return pd.DataFrame([row for each in consensuses for row in each.calibration.to_dict("records")])


def coverage_table(consensuses: Iterable[Consensus], truth: pd.DataFrame) -> pd.DataFrame:
    """Count how often the interval, and the range of the scores, hold a simulation's true genetic value."""
    rows = []
    for consensus in consensuses:
        matrix, people = consensus.matrix, consensus.people
        weights = _weights(matrix)
        known = truth[(truth["trait"] == matrix.sample.trait) & (truth["cohort"] == matrix.sample.cohort)]
        values = known.set_index("id")["genetic_value"].reindex(people["id"]).to_numpy(float)
        people = people.assign(true=100 * ndtr(standardise_within(values, people["ancestry"], weights)), weight=weights)
        calibrated = people.dropna(subset=["true", "low"])
        groups = list(calibrated.groupby("ancestry", observed=True))
        for group, part in [(EVERYONE, calibrated)] * bool(groups) + groups * (len(groups) > 1):
            covered = weighted_proportion(
                part["true"].between(part["low"], part["high"]).to_numpy(), part["weight"].to_numpy()
            )
            in_range = np.average(part["true"].between(part["lowest"], part["highest"]), weights=part["weight"])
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
        return Estimate.not_estimable(_NOT_POSITIVE, added.n)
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
    from statsmodels.genmod.families import Binomial, links
    from statsmodels.genmod.generalized_linear_model import GLM

    fit = GLM(y, rows.T, Binomial(links.Probit()), var_weights=weights).fit(method="newton", cov_type="HC0")
    return float(fit.params[-1]), float(fit.bse[-1])


def accuracy_from(r2: Estimate, heritability: Estimate | None) -> Estimate:
    """Return the mean and SD of rho, from a flat prior between 0 and 1, the error of R² and what is known of h².

    A heritability without an error is taken as known. An estimate from a GWAS is only a floor: it leaves out what the
    variants do not tag, and is of other people. The group's own may then lie anywhere from there to 1, evenly in
    its logarithm.
    """
    if not r2.estimable:
        return r2
    if heritability is None:
        return Estimate.not_estimable("it needs a heritability", r2.n)
    if heritability.se:
        h2, prior = _HERITABILITIES, ndtr((_HERITABILITIES - heritability.estimate) / heritability.se)
    elif r2.estimate >= heritability.estimate:
        return Estimate.not_estimable("the consensus explains more than the heritability allows", r2.n)
    else:
        h2, prior = np.array([heritability.estimate]), np.ones(1)
    r = np.sqrt(r2.estimate)
    gaps = (np.outer(np.sqrt(h2), _ACCURACIES) - r) / max(r2.se / (2 * r), _ACCURACIES[1])
    weights = prior @ np.exp(-0.5 * gaps**2)
    mean = float(np.average(_ACCURACIES, weights=weights))
    return Estimate(mean, se=float(np.sqrt(np.average((_ACCURACIES - mean) ** 2, weights=weights))), n=r2.n)
