"""How closely a score places one person: their measurement, and their rank in genetic predisposition."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from analysis.evaluation.sample import EVERYONE, Sample, aligned, pc_columns
from analysis.evaluation.subgroups import scored_people
from analysis.stats import Estimate
from analysis.stats.incidence import weighted_proportion
from analysis.stats.results import Z_95

PREDICTION_COLUMNS = ["predicted", "low", "high", "note"]
_SCORE = "score"
_FEWEST_TO_CALIBRATE = 39  # with fewer residuals, even their range does not hold 95%


@dataclass(frozen=True)
class MeasurementModel:
    """A measurement is linear in the `slopes`' terms. Each group has an intercept, and the two ends of its errors."""

    score: str
    slopes: dict[str, float]
    groups: dict[str, list[float]]

    @classmethod
    def fit(cls, y: np.ndarray, terms: pd.DataFrame, groups: pd.Series, weights: np.ndarray, score: str = "") -> Self:
        """Set each group's interval by the ranks of its own leave-one-out residuals. A small group gets none."""
        indicators, root = pd.get_dummies(groups), np.sqrt(weights)
        design = np.hstack([terms.to_numpy(float), indicators.to_numpy(float)])
        inverse = np.linalg.pinv(design * root[:, None]) * root
        coefficients = inverse @ y
        errors = (y - design @ coefficients) / np.maximum(1 - np.einsum("ij,ji->i", design, inverse), 1e-9)
        fitted = {}
        for (name, members), intercept in zip(indicators.items(), coefficients[terms.shape[1] :], strict=True):
            if (size := members.sum()) >= _FEWEST_TO_CALIBRATE:
                tail, own = (int(0.025 * (size + 1)) - 0.5) / size, members.to_numpy()
                low, high = (
                    sign * np.quantile(sign * errors[own], tail, weights=weights[own], method="inverted_cdf")
                    for sign in (1, -1)
                )
                fitted[str(name)] = [float(intercept), float(low), float(high)]
        return cls(score, dict(zip(terms, coefficients.tolist(), strict=False)), fitted)

    def intervals(self, terms: pd.DataFrame, groups: pd.Series) -> np.ndarray:
        """Return people x 3: the prediction and its 95% interval. No digit depends on who else is there."""
        known = pd.DataFrame.from_dict(self.groups, "index", float, [0, 1, 2]).reindex(groups).to_numpy()
        centre = sum((slope * terms[name].to_numpy(float) for name, slope in self.slopes.items()), known[:, 0])
        return centre[:, None] + known * [0, 1, 1]

    def predict(self, people: pd.DataFrame, z: np.ndarray) -> pd.DataFrame:
        """Return the `PREDICTION_COLUMNS` for people who are described as a study's are."""
        terms, groups = people.assign(**{_SCORE: z}).reindex(columns=list(self.slopes)), _joined(_groups_of(people))
        reasons = {f"{name} is missing": values.isna() for name, values in terms.items()}
        reasons["the study has too few people of this ancestry and sex"] = ~groups.isin(self.groups)
        table = pd.DataFrame(self.intervals(terms, groups), people.index, PREDICTION_COLUMNS[:3])
        return table.assign(note=np.select(list(reasons.values()), list(reasons), ""))


def prediction_intervals(
    score: pd.Series,
    outcome: pd.Series,
    groups: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    weights: pd.Series | None = None,
    seed: int | np.random.Generator = 1,
) -> pd.DataFrame:
    """Find the width of an interval that holds 95% of people's measurements in each group, and check that it does.

    A group is one combination of the columns of `groups`, such as ancestry and sex. In a random half of the people, a
    linear model of the score, covariates and group is fitted, and each group's interval is set by the ranks of its own
    leave-one-out residuals. So it suits a skewed trait, and one that varies more in some groups. `estimate` is its
    coverage in the other half, and `width_without_score` is that of the same model without the score. With sampling
    `weights`, the 95% are of the population.

    >>> rng = np.random.default_rng(1)
    >>> score, groups = pd.Series(rng.normal(size=8000)), pd.DataFrame({"sex": rng.choice(["F", "M"], 8000)})
    >>> outcome = score + np.where(groups["sex"] == "F", 1, 2) * rng.normal(size=8000)
    >>> table = prediction_intervals(score, outcome, groups)
    >>> table["width"].round().tolist(), table["estimate"].between(0.93, 0.97).tolist()
    ([4.0, 8.0], [True, True])
    """
    sample, plain = scored_people(score, outcome, covariates, weights, "quantitative")
    labels = _as_text(aligned(pd.DataFrame(groups), sample.z.index, "groups"))
    names, terms = _joined(labels), plain.assign(**{_SCORE: sample.z.iloc[:, 0]})
    y, shares, cells = sample.y, sample.people["weight"].to_numpy(), names.groupby(names).indices
    rng, fitted = np.random.default_rng(seed), np.zeros(len(y), bool)
    for members in cells.values():
        fitted[rng.permutation(members)[::2]] = True
    models = [MeasurementModel.fit(y[fitted], each[fitted], names[fitted], shares[fitted]) for each in (terms, plain)]
    _, low, high = models[0].intervals(terms, names).T
    rows = []
    for name, members in cells.items():
        others = members[~fitted[members]]
        row: dict[str, Any] = {**labels.iloc[members[0]], "n": len(others)}
        covered = Estimate.not_estimable("too few people")
        if name in models[0].groups:
            row["width"], row["width_without_score"] = (np.ptp(each.groups[name][1:]) for each in models)
            covered = weighted_proportion(((low <= y) & (y <= high))[others], shares[others])
        rows.append(row | covered.row())
    columns = [*labels, "width", "width_without_score", "estimate", "ci_low", "ci_high", "n", "note"]
    return pd.DataFrame(rows, columns=columns)


def arguments_for(sample: Sample, pcs: int) -> dict[str, Any]:
    """Return what `prediction_intervals` takes of a study's sample with one score.

    The outcome is in its own units, even if the study ranked it. A new person's site or batch is not known, so the
    study's own covariates are taken out of the score, and are no part of the model.
    """
    sample = sample.beyond_covariates()
    people = sample.people
    measured = people.reindex(columns=["measurement"])["measurement"].fillna(people["y"]).where(people["y"].notna())
    given = {"score": sample.z, "outcome": measured, "groups": _groups_of(people)}
    covariates = people.filter(["age", *pc_columns(people, pcs)])
    return given | {"covariates": covariates, "weights": pd.Series(sample.weights, people.index)}


def fit_measurement_model(sample: Sample, pcs: int) -> MeasurementModel:
    """Fit the model that `prediction_intervals` checks, to all of a sample's people."""
    given = arguments_for(sample, pcs)
    groups = _joined(given.pop("groups"))
    used, terms = scored_people(**given, kind="quantitative")
    terms = terms.rename(columns=lambda name: name.removeprefix("covariate ")).assign(**{_SCORE: used.z.iloc[:, 0]})
    weights = used.people["weight"].to_numpy()
    return MeasurementModel.fit(used.y, terms, groups[terms.index], weights, sample.z.columns[0])


def genetic_percentiles(percentile: float, least_accuracy: float) -> tuple[float, float]:
    """Return the percentiles of genetic predisposition between which at least 95% of people with this score lie.

    If a score's correlation with the whole genetic value is r, that value is normal about r z, with variance 1 - r².
    Only a floor is known for r², so the interval spans those of every accuracy from `least_accuracy` to 1.

    >>> np.round(genetic_percentiles(84, 0.5)).tolist()
    [25.0, 98.0]
    """
    r, z = np.sqrt(np.linspace(np.clip(least_accuracy, 0, 1), 1, 500)), ndtri(np.clip(percentile / 100, 1e-9, 1 - 1e-9))
    reach = Z_95 * np.sqrt(1 - r**2)
    return float(100 * ndtr((r * z - reach).min())), float(100 * ndtr((r * z + reach).max()))


def _groups_of(people: pd.DataFrame) -> pd.DataFrame:
    groups = people.reindex(columns=["ancestry", "sex"])
    return _as_text(groups.assign(sex=groups["sex"].map({0: "female", 1: "male"})))


def _as_text(labels: pd.DataFrame) -> pd.DataFrame:
    return labels.astype(object).fillna("unknown").astype(str)


def _joined(labels: pd.DataFrame) -> pd.Series:
    return pd.Series([", ".join(row) or EVERYONE for row in labels.to_numpy()], labels.index, str)
