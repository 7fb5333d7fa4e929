"""A score's effect within subgroups and by decile, and how closely it predicts one person's measurement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from analysis.evaluation.sample import (
    EVERYONE,
    Sample,
    aligned,
    ancestry_covariates,
    demographics,
    pc_columns,
    sample_of,
)
from analysis.runtime.errors import InputError
from analysis.runtime.settings import Kind
from analysis.stats import Estimate, Test, fit_linear, fit_logistic, proportion
from analysis.stats.inputs import class_problem

Scale = Literal["raw", "z"]
MIDDLE = "5 and 6"
_RESULT = ["estimate", "ci_low", "ci_high"]
_MOST_VALUES = 5  # a column of numbers with more is cut into bands
_MOST_LEVELS = 50
_FEWEST_TO_CALIBRATE = 39  # with fewer residuals, even their range does not hold 95%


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
    outcome: pd.Series,
    by: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    kind: Kind | None = None,
    scale: Scale = "raw",
    bands: int = 3,
    min_cases: int = 10,
) -> Subgroups:
    """Estimate a score's effect within each level of each column of `by`, and test whether the effects differ.

    All the tables are indexed by ID. The effect is the odds ratio per SD for a disease, or else the change per
    SD, given the covariates. The SD is the same in every level: these people's for a `raw` score, or 1 if `scale` is
    "z". A column of numbers with over five values is cut into `bands` of about equal size. People who lack a column are
    in none of its levels, and a missing covariate takes the mean.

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
    sample, z, terms = _prepared(score, outcome, covariates, kind, scale)
    binary, effects, tests = sample.kind == "binary", [], []
    for factor, column in aligned(pd.DataFrame(by), sample.z.index, "by").items():
        estimates = []
        for level, members in _levels(column, bands):
            y = sample.y[members]
            (effect,) = _effects(y, z[members, None], terms[members], binary, min_cases)
            estimates += [(np.log(effect.estimate) if binary else effect.estimate, effect.se)] * effect.estimable
            row = {"factor": factor, "level": level, "metric": "or_per_sd" if binary else "beta_per_sd"}
            effects.append(row | _counts(y, binary) | Estimate.row(effect))
        test = _homogeneity(np.array(estimates))
        row = {"factor": factor, "levels": len(estimates), "p_value": test.p_value, "note": test.note}
        tests.append(row | _counts(sample.y[column.notna()], binary))
    return Subgroups(
        pd.DataFrame(effects, columns=["factor", "level", "metric", *_RESULT, "n", "cases", "note"]),
        pd.DataFrame(tests, columns=["factor", "levels", "p_value", "n", "cases", "note"]),
    )


def deciles(
    score: pd.Series,
    outcome: pd.Series,
    covariates: pd.DataFrame | None = None,
    *,
    kind: Kind | None = None,
    scale: Scale = "raw",
    min_cases: int = 10,
) -> pd.DataFrame:
    """Compare each decile of a score with the middle two, given the covariates.

    `estimate` is the odds ratio for a disease. For a measurement it is the difference in means, and `mean` is the
    decile's own. A `raw` score is cut at these people's deciles, and one of `scale` "z" at the normal distribution's,
    which are the population's if it was normalised. A decile with too few cases gets a note.

    >>> score = pd.Series(np.arange(1000.0))
    >>> table = deciles(score, score // 100 + score % 2)
    >>> table["estimate"].round(1).tolist()[-3:], table["mean"].tolist()[-1]
    ([2.5, 3.5, 4.5], 9.5)
    """
    sample, z, terms = _prepared(score, outcome, covariates, kind, scale)
    shares, binary = np.array([1, 2, 3, 4, 6, 7, 8, 9]) / 10, sample.kind == "binary"
    place = np.digitize(z, ndtri(shares) if scale == "z" or not len(z) else np.quantile(z, shares))
    names, others = ["1", "2", "3", "4", MIDDLE, "7", "8", "9", "10"], [0, 1, 2, 3, 5, 6, 7, 8]
    results: list[Estimate] = list(_effects(sample.y, place[:, None] == others, terms, binary, min_cases))
    results.insert(names.index(MIDDLE), Estimate(float(binary), note="the reference"))
    lacking, rows = _size_problem(sample.y[place == names.index(MIDDLE)], binary, min_cases), []
    for at, (name, result) in enumerate(zip(names, results, strict=True)):
        y = sample.y[place == at]
        problem = lacking or _size_problem(y, binary, min_cases)
        row: dict[str, Any] = {"decile": name, "metric": "odds_ratio" if binary else "mean_difference"}
        row |= Estimate.row(Estimate.not_estimable(problem) if problem else result) | _counts(y, binary)
        rows.append(row | {"mean": np.nan if binary or problem else y.mean()})
    table = pd.DataFrame(rows)[["decile", "metric", *_RESULT, "mean", "n", "cases", "note"]]
    return table.assign(reference_cases=table["cases"][names.index(MIDDLE)])


def prediction_intervals(
    score: pd.Series,
    outcome: pd.Series,
    groups: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    seed: int | np.random.Generator = 1,
) -> pd.DataFrame:
    """Find the width of an interval that holds 95% of people's measurements in each group, and check that it does.

    A group is one combination of the columns of `groups`, such as ancestry and sex. In a random half of the people, a
    linear model of the score, covariates and group is fitted, and each group's interval is set by the ranks of its own
    leave-one-out residuals. So it suits a skewed trait, and one that varies more in some groups. `estimate` is its
    coverage in the other half, and `width_without_score` is that of the same model without the score.

    >>> rng = np.random.default_rng(1)
    >>> score, groups = pd.Series(rng.normal(size=8000)), pd.DataFrame({"sex": rng.choice(["F", "M"], 8000)})
    >>> outcome = score + np.where(groups["sex"] == "F", 1, 2) * rng.normal(size=8000)
    >>> table = prediction_intervals(score, outcome, groups)
    >>> table["width"].round().tolist(), table["estimate"].between(0.93, 0.97).tolist()
    ([4.0, 8.0], [True, True])
    """
    sample, z, terms = _prepared(score, outcome, covariates, "quantitative", "z")
    labels = aligned(pd.DataFrame(groups), sample.z.index, "groups").astype(object).fillna("unknown").astype(str)
    cells = labels.groupby(list(labels)).indices if labels.shape[1] else {EVERYONE: np.arange(len(z))}
    y, fitted = sample.y, np.zeros(len(z), bool)
    rng, indicators = np.random.default_rng(seed), np.zeros((len(z), len(cells)))
    for at, members in enumerate(cells.values()):
        fitted[rng.permutation(members)[::2]], indicators[members, at] = True, 1
    with_score, without = (_residuals(y, np.column_stack([*own, terms, indicators]), fitted) for own in ([z], []))
    rows = []
    for members in cells.values():
        own, others = members[fitted[members]], members[~fitted[members]]
        row: dict[str, Any] = {**labels.iloc[members[0]], "n": len(others)}
        if len(own) < _FEWEST_TO_CALIBRATE:
            rows.append(row | Estimate.not_estimable("too few people").row())
            continue
        outer = int(0.025 * (len(own) + 1))
        ends, plain = (np.sort(each[own])[[outer - 1, -outer]] for each in (with_score, without))
        covered = proportion(
            int(((with_score[others] >= ends[0]) & (with_score[others] <= ends[1])).sum()), len(others)
        )
        rows.append(row | {"width": np.ptp(ends), "width_without_score": np.ptp(plain)} | covered.row())
    return pd.DataFrame(rows, columns=[*labels, "width", "width_without_score", *_RESULT, "n", "note"])


def adjusted_for(sample: Sample, pcs: int) -> pd.DataFrame:
    """Return the covariates of a study's sample: ancestry, age and sex."""
    return ancestry_covariates(sample.people, pcs).join(demographics(sample.people))


def stacked(results: Sequence[tuple[Sample, pd.DataFrame]]) -> pd.DataFrame:
    """Put the tables of several samples into one, each row after its trait, cohort and score."""
    rows = [
        each.keys | {"score": each.z.columns[0]} | row for each, table in results for row in table.to_dict("records")
    ]
    names = list(results[0][1]) if results else ["estimate", "p_value"]
    return pd.DataFrame(rows, columns=["trait", "cohort", "score", *names])


def _residuals(y: np.ndarray, design: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return each person's residual from a fit to the `fitted` people other than themselves."""
    inverse = np.linalg.pinv(design[fitted])
    residuals = y - design @ (inverse @ y[fitted])
    residuals[fitted] /= np.maximum(1 - np.einsum("ij,ji->i", design[fitted], inverse), 1e-9)
    return residuals


def _prepared(
    score: pd.Series, outcome: pd.Series, covariates: pd.DataFrame | None, kind: Kind | None, scale: Scale
) -> tuple[Sample, np.ndarray, np.ndarray]:
    sample = sample_of(score, outcome, covariates, kind=kind).with_outcome()
    if sample.z.shape[1] != 1:
        raise InputError(f"score must be one column, not {sample.z.shape[1]}. Call this once for each score.")
    sample = sample.where(np.isfinite(sample.z.iloc[:, 0]))
    z, terms = sample.z.iloc[:, 0], sample.people[[*pc_columns(sample.people), *sample.other_covariates]].astype(float)
    z = z / (z.std() or 1) if scale == "raw" else z
    return sample, z.to_numpy(), terms.fillna(terms.mean()).dropna(axis=1).to_numpy()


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
    elif column.nunique() > _MOST_LEVELS:
        raise InputError(f"The subgroup column {column.name!r} has over {_MOST_LEVELS} categories. Merge some.")
    else:
        for level in sorted(column.dropna().unique(), key=str):
            yield f"{level:g}" if isinstance(level, float) else str(level), column.isin([level]).to_numpy()


def _effects(y: np.ndarray, exposures: np.ndarray, terms: np.ndarray, binary: bool, min_cases: int) -> list[Test]:
    count = exposures.shape[1]
    if problem := _size_problem(y, binary, min_cases):
        return [Test.not_estimable(problem)] * count
    fit = (fit_logistic if binary else fit_linear)(y, np.hstack([terms, exposures]))
    return [fit.odds_ratio(at) if binary else fit.test(at) for at in range(-count, 0)]


def _homogeneity(estimates: np.ndarray) -> Test:
    if len(estimates) < 2:
        return Test.not_estimable("fewer than two levels have an estimate")
    effects, precisions = estimates[:, 0], estimates[:, 1] ** -2
    statistic = float(precisions @ (effects - np.average(effects, weights=precisions)) ** 2)
    return Test(statistic=statistic, p_value=float(chdtrc(len(effects) - 1, statistic)))


def _size_problem(y: np.ndarray, binary: bool, min_cases: int) -> str:
    return class_problem(y, min_cases) if binary else "too few people" * (len(y) < 2 * min_cases)


def _counts(y: np.ndarray, binary: bool) -> dict[str, float]:
    return {"n": len(y), "cases": int(y.sum()) if binary else np.nan}
