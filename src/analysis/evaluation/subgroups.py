"""A score's effect within subgroups and by decile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.evaluation.phenotypes.sources import MOST_SUBGROUPS
from analysis.evaluation.sample import Sample, aligned, ancestry_covariates, demographics, pc_columns
from analysis.evaluation.sampling import z_at
from analysis.evaluation.survival.follow_up import analysable, outcome_of, weighted_sample
from analysis.genetics.covariates import own_covariates
from analysis.runtime.errors import InputError
from analysis.runtime.settings import Kind
from analysis.stats import Estimate, Test, fit_linear, fit_logistic
from analysis.stats.cox import CovariateModel, RiskSets, covariate_precision
from analysis.stats.inputs import class_problem
from analysis.stats.regression import as_odds_ratio
from analysis.stats.weighted import weighted_slopes

Scale = Literal["raw", "z"]
MIDDLE = "5 and 6"
_RESULT = ["estimate", "ci_low", "ci_high"]
_MOST_VALUES = 5  # a column of numbers with more is cut into bands
_DECILES = np.array([1, 2, 3, 4, 6, 7, 8, 9]) / 10
_METRICS = {
    "linear": ("beta_per_sd", "mean_difference"),
    "logistic": ("or_per_sd", "odds_ratio"),
    "cox": ("hr_per_sd", "hazard_ratio"),
}


@dataclass(frozen=True, repr=False)
class Subgroups:
    """`effects` has a row for each level of each factor, and `interactions` a test for each factor."""

    effects: pd.DataFrame
    interactions: pd.DataFrame

    def __repr__(self) -> str:
        lines = [
            f"{row.factor}: " + (row.note or f"{row.levels} levels, p for interaction {row.p_value:.2g}")
            for row in self.interactions.itertuples()
        ]
        return "\n  ".join(["Subgroups (see .effects and .interactions)", *lines])


def subgroups(
    score: pd.Series,
    outcome: pd.Series | pd.DataFrame,
    by: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    weights: pd.Series | None = None,
    kind: Kind | None = None,
    scale: Scale = "raw",
    bands: int = 3,
    min_cases: int = 10,
) -> Subgroups:
    """Estimate a score's effect within each level of each column of `by`, and test whether the effects differ.

    All the tables are indexed by ID. The effect is the odds ratio per SD for a disease, the hazard ratio if `outcome`
    is a table of follow-up as for `survival`, or else the change per SD, given the covariates. `weights` are sampling
    weights. The SD is the same in every level: these people's for a `raw` score, or 1 if `scale` is "z". A column of
    numbers with over five values is cut into `bands` of about equal size. People who lack a column are in none of its
    levels, and a missing covariate takes the mean.

    Each level has a model of its own, so that a covariate whose effect differs cannot pass for an interaction. The test
    is Wald's, that all the levels with `min_cases` cases and controls (or twice as many people) share one effect.

    >>> rng = np.random.default_rng(1)
    >>> score, by = pd.Series(rng.normal(size=2000)), pd.DataFrame({"sex": rng.choice(["F", "M"], 2000)})
    >>> result = subgroups(score, score * np.where(by["sex"] == "F", 1, 2) + rng.normal(size=2000), by)
    >>> result.effects["estimate"].round().tolist(), bool(result.interactions["p_value"][0] < 0.001)
    ([1.0, 2.0], True)
    """
    if bands < 2:
        raise InputError(f"bands={bands}: a column must be cut into at least 2.")
    people, _ = _People.of(score, outcome, covariates, weights, kind, scale)
    effects, tests = [], []
    for factor, column in aligned(pd.DataFrame(by), people.table.index, "by").items():
        estimates = []
        for level, members in _levels(column, bands):
            own = people.where(members)
            (effect,) = own.effects(own.z[:, None], min_cases)
            slope = effect.estimate if own.model == "linear" else np.log(effect.estimate)
            estimates += [(slope, effect.se)] * effect.estimable
            row = {"factor": factor, "level": level, "metric": _METRICS[own.model][0]}
            effects.append(row | own.counts | Estimate.row(effect))
        test = _homogeneity(np.array(estimates))
        row = {"factor": factor, "levels": len(estimates), "p_value": test.p_value, "note": test.note}
        tests.append(row | people.where(column.notna().to_numpy()).counts)
    return Subgroups(
        pd.DataFrame(effects, columns=["factor", "level", "metric", *_RESULT, "n", "cases", "note"]),
        pd.DataFrame(tests, columns=["factor", "levels", "p_value", "n", "cases", "note"]),
    )


def deciles(
    score: pd.Series,
    outcome: pd.Series | pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    weights: pd.Series | None = None,
    kind: Kind | None = None,
    scale: Scale = "raw",
    min_cases: int = 10,
) -> pd.DataFrame:
    """Compare each decile of a score with the middle two, given the covariates and any sampling `weights`.

    `estimate` is the odds ratio for a disease, or the hazard ratio if `outcome` is a table of follow-up as for
    `survival`. For a measurement it is the difference in means, and `mean` is the decile's own. A `raw` score is cut at
    the deciles of the population that these people stand for, and one of `scale` "z" at the normal distribution's
    unless that does not fit. A decile with too few cases gets a note.

    >>> score = pd.Series(np.arange(1000.0))
    >>> table = deciles(score, score // 100 + score % 2)
    >>> table["estimate"].round(1).tolist()[-3:], table["mean"].tolist()[-1]
    ([2.5, 3.5, 4.5], 9.5)
    """
    people, cuts = _People.of(score, outcome, covariates, weights, kind, scale)
    place, ratios = np.searchsorted(cuts, people.z), people.model != "linear"
    names, others = ["1", "2", "3", "4", MIDDLE, "7", "8", "9", "10"], [0, 1, 2, 3, 5, 6, 7, 8]
    results: list[Estimate] = list(people.effects(1.0 * (place[:, None] == others), min_cases))
    results.insert(middle := names.index(MIDDLE), Estimate(float(ratios), note="the reference"))
    lacking, rows = people.where(place == middle).problem(min_cases), []
    for at, (name, result) in enumerate(zip(names, results, strict=True)):
        own = people.where(place == at)
        problem = lacking or own.problem(min_cases)
        row: dict[str, Any] = {"decile": name, "metric": _METRICS[people.model][1]}
        row |= Estimate.row(Estimate.not_estimable(problem) if problem else result) | own.counts
        rows.append(row | {"mean": np.nan if ratios or problem else np.average(own.y, weights=own.weights)})
    table = pd.DataFrame(rows)[["decile", "metric", *_RESULT, "mean", "n", "cases", "note"]]
    return table.assign(reference_cases=table["cases"][middle])


def arguments_for(sample: Sample, pcs: int) -> dict[str, Any]:
    """Return what `deciles` and `subgroups` take of a study's sample with one score.

    The covariates are ancestry, sex, the study's own, and age unless it is the time scale.
    """
    people, outcome = sample.people, outcome_of(sample)
    covariates = ancestry_covariates(people, pcs).join(demographics(people))
    if isinstance(outcome, pd.DataFrame):
        covariates = covariates.drop(columns="age", errors="ignore")
    given = {"score": sample.z, "outcome": outcome, "covariates": covariates, "kind": sample.kind, "scale": "z"}
    return given | {"weights": pd.Series(sample.weights, people.index)}


def stacked(samples: Sequence[Sample], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put the tables of several samples into one, each row after its trait, cohort and score."""
    rows = [
        each.keys | {"score": each.z.columns[0]} | row
        for each, table in zip(samples, tables, strict=True)
        for row in table.to_dict("records")
    ]
    names = list(tables[0]) if tables else ["decile", "estimate", "p_value"]
    return pd.DataFrame(rows, columns=["trait", "cohort", "score", *names])


def scored_people(
    score: pd.Series,
    outcome: pd.Series | pd.DataFrame,
    covariates: pd.DataFrame | None,
    weights: pd.Series | None,
    kind: Kind | None,
) -> tuple[Sample, pd.DataFrame]:
    """Return the people with the one score, an outcome and a weight, and their covariates with the mean in any gap."""
    sample = weighted_sample(score, outcome, covariates, weights=weights, kind=kind).with_outcome()
    if sample.z.shape[1] != 1:
        raise InputError(f"score must be one column, not {sample.z.shape[1]}. Call this once for each score.")
    sample = sample.where(np.isfinite(sample.z.iloc[:, 0]) & (sample.people["weight"] > 0))
    people = sample.people
    terms = people[[*pc_columns(people), *sample.other_covariates]].join(own_covariates(people)).astype(float)
    return sample, terms.fillna(terms.mean()).dropna(axis=1)


@dataclass(frozen=True)
class _People:
    """`table` has `y`, `weight` and, for Cox's model, the ages at `entry` and `exit`. The arrays are in its order."""

    model: str
    table: pd.DataFrame
    z: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(
        cls,
        score: pd.Series,
        outcome: pd.Series | pd.DataFrame,
        covariates: pd.DataFrame | None,
        weights: pd.Series | None,
        kind: Kind | None,
        scale: Scale,
    ) -> tuple[_People, np.ndarray]:
        """Return those who can be analysed, and the deciles of a population that includes the prevalent cases."""
        if scale not in ("raw", "z"):
            raise InputError(f"scale={scale!r} is not known. Write 'raw' or 'z'.")
        everyone, terms = scored_people(score, outcome, covariates, weights, kind)
        z, shares = everyone.z.iloc[:, 0], everyone.people["weight"]
        cuts = z_at(100 * _DECILES, z.to_numpy(), shares.to_numpy())
        if scale == "raw" and z.nunique() > 1:
            z = z / np.sqrt(np.cov(z, aweights=shares))
            cuts = np.quantile(z, _DECILES - 1e-12, weights=shares, method="inverted_cdf")
        table = analysable(everyone)[0].people.filter(["y", "weight", "entry", "exit"])
        model = "cox" if "exit" in table else "logistic" if everyone.kind == "binary" else "linear"
        return cls(model, table, z.loc[table.index].to_numpy(), terms.loc[table.index].to_numpy()), cuts

    @property
    def y(self) -> np.ndarray:
        return self.table["y"].to_numpy()

    @property
    def weights(self) -> np.ndarray:
        return self.table["weight"].to_numpy()

    @property
    def counts(self) -> dict[str, float]:
        return {"n": len(self.y), "cases": np.nan if self.model == "linear" else int(self.y.sum())}

    def where(self, keep: np.ndarray) -> _People:
        return replace(self, table=self.table[keep], z=self.z[keep], terms=self.terms[keep])

    def problem(self, min_cases: int) -> str:
        if self.model == "linear":
            return "too few people" * (len(self.y) < 2 * min_cases)
        if self.model == "cox":
            return "too few diagnoses after entry" if self.y.sum() < min_cases else ""
        return class_problem(self.y, min_cases)

    def effects(self, exposures: np.ndarray, min_cases: int) -> list[Test]:
        """Return each exposure's ratio or difference, from one model that also holds the covariates."""
        count, y, weights, logistic = exposures.shape[1], self.y, self.weights, self.model == "logistic"
        if problem := self.problem(min_cases):
            return [Test.not_estimable(problem)] * count
        if self.model == "cox":
            entry, exits = self.table[["entry", "exit"]].to_numpy(float).T
            return CovariateModel(RiskSets(entry, exits, y, weights), self.terms).hazard_ratios(exposures)
        if logistic:  # Oversampling cases changes no odds ratio, so weighting it away would only cost precision.
            weights = weights / np.where(y == 1, weights[y == 1].mean(), weights[y == 0].mean())
        crowded = logistic and covariate_precision(self.terms.shape[1], min(y.sum(), len(y) - y.sum()))
        if np.allclose(weights, weights[0]) and not crowded:
            fit = (fit_logistic if logistic else fit_linear)(y, np.hstack([self.terms, exposures]))
            slopes = [fit.test(at) for at in range(-count, 0)]
        else:
            slopes = weighted_slopes(y, exposures, self.terms, weights, logistic=logistic)
        return [as_odds_ratio(each) if logistic else each for each in slopes]


def _levels(column: pd.Series, bands: int) -> Iterator[tuple[str, np.ndarray]]:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > _MOST_VALUES:
        values = column.to_numpy(float, na_value=np.nan)
        digits = -int(np.floor(np.log10(np.nanstd(values) / 5)))  # round edges, which are then no one person's value
        edges = np.unique(np.nanquantile(values, np.arange(1, bands) / bands).round(digits))
        edges = edges[edges > np.nanmin(values)] if (edges > np.nanmin(values)).any() else edges + 10.0**-digits
        for low, high in zip([-np.inf, *edges], [*edges, np.inf], strict=True):
            name = (
                f"under {high:g}"
                if low == -np.inf
                else f"{low:g} or more"
                if high == np.inf
                else f"{low:g} to {high:g}"
            )
            yield name, (values >= low) & (values < high)
    elif column.nunique() > MOST_SUBGROUPS:
        raise InputError(f"The subgroup column {column.name!r} has over {MOST_SUBGROUPS} categories. Merge some.")
    else:
        for level in sorted(column.dropna().unique(), key=str):
            yield f"{level:g}" if isinstance(level, float) else str(level), column.isin([level]).to_numpy()


def _homogeneity(estimates: np.ndarray) -> Test:
    if len(estimates) < 2:
        return Test.not_estimable("fewer than two levels have an estimate")
    effects, precisions = estimates[:, 0], estimates[:, 1] ** -2
    statistic = float(precisions @ (effects - np.average(effects, weights=precisions)) ** 2)
    return Test(statistic=statistic, p_value=float(chdtrc(len(effects) - 1, statistic)))
