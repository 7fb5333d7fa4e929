"""A study's outcomes as tables: the values that later stages read, and those that describe them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.evaluation.phenotypes.rules import DEFAULT_THRESHOLD
from analysis.evaluation.sample import EVERYONE
from analysis.genetics.covariates import LEVELS, NUMBER
from analysis.runtime.settings import Kind

_KEYS = dict.fromkeys(["cohort", "id", "trait"], "str")
PHENOTYPE_TYPES = _KEYS | dict.fromkeys(["y", "measurement", "onset_age"], "float")
FACTOR_TYPES = _KEYS | {"factor": "str", "value": "float", "dated": "bool"}
LEVEL_TYPES = dict.fromkeys(["trait", "cohort", "factor", "level", "pooled_as"], "str")
PLOTTED_BY = ["trait", "cohort", "variable", "status"]
_COUNTS = ["n", "cases", "controls"]
# Each percentage has its denominator.
PERCENTS = {"percent": "all_n", "percent_of_cases": "all_cases", "percent_of_controls": "all_controls"}
_SUFFIXES = ["", "_in_cases", "_in_controls"]
_UNKNOWN = "unknown"
Pool = Callable[[pd.Series, str], pd.Series]


def phenotype_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return a row for each person and trait whose value is known, with any covariates."""
    parts = [
        each.values.assign(id=each.of_people("id"), **each.keys).join(pd.DataFrame(each.covariates))
        for each in outcomes
    ]
    return _stacked(parts, PHENOTYPE_TYPES | {name: "float" for each in outcomes for name in each.covariates})


def risk_factor_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return a row for each person, trait and risk factor whose value is known."""
    parts = [
        each.of_people("id")
        .to_frame()
        .assign(value=values.reindex(each.y.index), factor=name, dated=factor.dated, **each.keys)
        for each in outcomes
        for factor in each.risk_factors
        for name, values in factor.columns.items()
    ]
    return _stacked([part.dropna(subset="value") for part in parts], FACTOR_TYPES)


def risk_factor_levels(outcomes: list[Outcome]) -> pd.DataFrame:
    """List every recorded `level` of each risk factor that is a category, with the level that it is `pooled_as`."""
    parts = [
        pd.DataFrame({"factor": factor.name, "level": factor.recorded, "pooled_as": factor.values, **each.keys})
        for each in outcomes
        for factor in each.risk_factors
        if factor.is_category
    ]
    return _stacked([part.dropna().drop_duplicates().sort_values("level") for part in parts], LEVEL_TYPES)


def risk_factor_timing(outcomes: list[Outcome]) -> pd.DataFrame:
    """Say when each risk factor was taken."""
    rows = [
        (each.trait, each.cohort, name, "as known at baseline" if factor.dated else "undated: cross-sectional")
        for each in outcomes
        for factor in each.risk_factors
        for name in factor.columns
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "factor", "timing"])


def plotted_values(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return each person's value of each trait in its first cohort or, for a diagnosed disease, their age."""
    parts: dict[str, pd.DataFrame] = {}
    for each in outcomes:
        values, variable = (each.of_people("age"), "age") if each.kind == "binary" else (each.y, "value")
        if each.values["measurement"].notna().any():
            values, variable = each.values["measurement"], "measured value"
        if values.nunique() > 1 and each.trait not in parts:
            status = each.y.map({0: "controls", 1: "cases"}) if each.kind == "binary" else EVERYONE
            parts[each.trait] = pd.DataFrame({"variable": variable, "status": status, "value": values, **each.keys})
    return _stacked(list(parts.values()), dict.fromkeys(PLOTTED_BY, "str") | {"value": "float"})


def definitions(outcomes: list[Outcome]) -> pd.DataFrame:
    """Say how each trait is defined in each cohort."""
    rows = [{**each.keys, "kind": each.kind, "definition": "; ".join(_definition(each))} for each in outcomes]
    return pd.DataFrame(rows, columns=["trait", "cohort", "kind", "definition"])


def exclusion_flow(outcomes: list[Outcome]) -> pd.DataFrame:
    """Count the people who remain after each step, and those whom it excluded."""
    rows = []
    for each in outcomes:
        left = list(each.flow.values())
        steps = zip(each.flow, left, [left[0], *left], strict=False)
        rows += [(each.trait, each.cohort, step, n, before - n) for step, n, before in steps]
    return pd.DataFrame(rows, columns=["trait", "cohort", "step", "n", "excluded"])


def outcome_counts(outcomes: list[Outcome]) -> pd.DataFrame:
    """Describe each outcome by split and ancestry, and in total."""
    rows = [
        {**each.keys, "split": split, "group": group, **_summary(y, each.kind)}
        for each in outcomes
        for split, in_split in _parts(each.y, each.people, "split")
        for group, y in _parts(in_split, each.people, "ancestry")
    ]
    columns = ["trait", "cohort", "split", "group", *_COUNTS, "percent_cases", "mean", "sd", "note"]
    return pd.DataFrame(rows, columns=columns).astype({"cases": "Int64", "controls": "Int64"})


def baseline_counts(outcomes: list[Outcome], pool: Pool) -> pd.DataFrame:
    """Count the people, cases and controls at every level of sex, ancestry and each risk factor that has levels.

    A measurement has only the level `unknown`. `pool` merges the ancestries of a cohort that may not be named.
    """
    rows = []
    for each, name, values in _characteristics(outcomes):
        known = _levels(pool(values, each.cohort) if name == "ancestry" else values, name)
        levels = known.where(values.notna(), _UNKNOWN)
        totals = {f"all_{status}": count for status, count in _counts(each.y, each.kind).items()}
        for level, y in sorted(each.y.groupby(levels), key=lambda group: (group[0] == _UNKNOWN, group[0])):
            counts = _counts(y, each.kind)
            percents = {
                percent: 100 * counts[of] / (totals[f"all_{of}"] or 1)
                for percent, of in zip(PERCENTS, counts, strict=False)
            }
            rows.append({**each.keys, "characteristic": name, "level": level, **counts, **percents, **totals})
    columns = ["trait", "cohort", "characteristic", "level", *_COUNTS, *PERCENTS, *PERCENTS.values()]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(PERCENTS.values(), float)
    )


def baseline_means(outcomes: list[Outcome]) -> pd.DataFrame:
    """Give the mean and SD of age and of each measurement, in everyone and in the cases and the controls."""
    rows = []
    for each, name, values in _characteristics(outcomes):
        if _is_measurement(values):
            row = {**each.keys, "characteristic": name, **_counts(each.y[values.notna()], each.kind)}
            by_status = {"_in_cases": values[each.y == 1], "_in_controls": values[each.y == 0]}
            for suffix, part in ({"": values} | (by_status if each.kind == "binary" else {})).items():
                row |= {f"mean{suffix}": part.mean(), f"sd{suffix}": part.std()}
            rows.append(row)
    moments = [f"{moment}{suffix}" for suffix in _SUFFIXES for moment in ("mean", "sd")]
    table = pd.DataFrame(rows, columns=["trait", "cohort", "characteristic", *_COUNTS, *moments])
    return table.astype(dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(moments, float))


def table_one(
    totals: pd.DataFrame, means: pd.DataFrame, levels: pd.DataFrame, count: Callable[[float, str], str]
) -> pd.DataFrame:
    """Lay the published totals, means and counts out as a paper's Table 1. `count` puts a cohort's count in words."""

    def counted(row: dict, at: int) -> str:
        people, percent = row.get(_COUNTS[at], float("nan")), row.get(list(PERCENTS)[at])
        return (
            "" if pd.isna(people) else count(people, row["cohort"]) + ("" if pd.isna(percent) else f" ({percent:.1f}%)")
        )

    def averaged(row: dict, at: int) -> str:
        mean, sd = (row[f"{moment}{_SUFFIXES[at]}"] for moment in ("mean", "sd"))
        decimals = int(np.clip(2 - np.floor(np.log10(sd)), 0, 6)) if sd > 0 else 1
        return "" if pd.isna(mean) or pd.isna(sd) else f"{round(mean, decimals):g} ({round(sd, decimals):g})"

    parts = []
    for table, cell in (
        (totals.assign(characteristic="people", level=""), counted),
        (means.assign(level="mean (SD)"), averaged),
        (levels, counted),
    ):
        rows = table.to_dict("records")
        cells = {name: [cell(row, at) for row in rows] for at, name in enumerate(["everyone", "cases", "controls"])}
        parts.append(table[["trait", "cohort", "characteristic", "level"]].assign(**cells))
    table = pd.concat(parts, ignore_index=True)
    order = [table.groupby(list(table.columns[:width]), sort=False).ngroup() for width in (3, 2)]
    return table.iloc[np.lexsort(order)].reset_index(drop=True)


def _stacked(parts: list[pd.DataFrame], types: Mapping[str, str]) -> pd.DataFrame:
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=list(types)).astype(types)


def _parts(y: pd.Series, people: pd.DataFrame, column: str) -> Iterator[tuple[object, pd.Series]]:
    yield EVERYONE, y
    if people[column].nunique(dropna=False) > 1:
        yield from y.groupby(people[column].loc[y.index], observed=True)


def _summary(y: pd.Series, kind: Kind) -> dict:
    if kind == "quantitative":
        return {"n": len(y), "mean": y.mean(), "sd": y.std(), "note": "" if len(y) > 1 else "too few people"}
    note = "" if y.nunique() == 2 else "no controls" if y.any() else "no cases"
    return _counts(y, kind) | {"percent_cases": 100 * y.mean(), "note": note}


def _counts(y: pd.Series, kind: Kind) -> dict:
    if kind == "quantitative":
        return {"n": len(y)}
    return {"n": len(y), "cases": int(y.sum()), "controls": len(y) - int(y.sum())}


def _characteristics(outcomes: list[Outcome]) -> Iterator[tuple[Outcome, str, pd.Series]]:
    for each in outcomes:
        columns = {name: each.people[name] for name in ("age", "sex")}
        if each.people["ancestry"].nunique() > 1:
            columns["ancestry"] = each.people["ancestry"].astype("str")
        if each.kind == "quantitative" or each.values["measurement"].notna().any():
            columns[each.trait] = each.values["measurement"].fillna(each.y)
        if each.kind == "binary" and {"entry_age", "exit_age"} <= {*each.people}:
            columns["years in the study"] = each.people["exit_age"] - each.people["entry_age"]
        factors = {factor.name: factor.values for factor in each.risk_factors}
        for name, column in (columns | each.described_by | factors).items():
            if (values := column.reindex(each.values.index)).notna().any():
                yield each, name, values


def _is_measurement(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not values.dropna().isin([0, 1]).all()


def _levels(values: pd.Series, name: str) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(values):
        return values.astype(object)
    words = {1: "male", 0: "female"} if name == "sex" else {1: "yes", 0: "no"}
    return values.map({} if _is_measurement(values) else words).astype(object)


def _definition(outcome: Outcome) -> Iterator[str]:
    rules, threshold = outcome.rules, outcome.rules.threshold
    yield outcome.source
    if isinstance(threshold, dict):
        labels = {str(label).casefold() for label in outcome.people["ancestry"].unique()} | {DEFAULT_THRESHOLD}
        limits = [
            f"{value:g} ({label}{'' if label.casefold() in labels else ', a label that nobody here has'})"
            for label, value in threshold.items()
        ]
        yield f"cases are {rules.cases_are.replace('_', ' ')} {', '.join(limits)}"
    elif threshold is not None:
        yield f"cases are {rules.cases_are.replace('_', ' ')} {threshold:g}"
    if rules.sex:
        yield f"{rules.sex} only"
    if outcome.covariates:
        named = [
            f"{name.removeprefix(LEVELS)} ({values.nunique()} levels)"
            if name.startswith(LEVELS)
            else name.removeprefix(NUMBER)
            for name, values in outcome.covariates.items()
        ]
        yield f"adjusted for {', '.join(named)}"
