"""A study's outcomes as tables: the values that later stages read, and those that describe them."""

from collections.abc import Iterator, Mapping

import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.evaluation.phenotypes.rules import DEFAULT_THRESHOLD
from analysis.evaluation.sample import EVERYONE
from analysis.runtime.settings import Kind

_KEYS = dict.fromkeys(["cohort", "id", "trait"], "str")
PHENOTYPE_TYPES = _KEYS | dict.fromkeys(["y", "measurement", "onset_age"], "float")
FACTOR_TYPES = _KEYS | {"factor": "str", "value": "float", "dated": "bool"}
LEVEL_TYPES = dict.fromkeys(["trait", "cohort", "factor", "level", "pooled_as"], "str")
PLOTTED_BY = ["trait", "cohort", "variable", "status"]
_COUNTS = ["n", "cases", "controls"]
PERCENTS = {"percent_of_cases": "all_cases", "percent_of_controls": "all_controls"}  # each with its denominator


def phenotype_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """Return a row for each person and trait whose value is known."""
    return _stacked([each.values.assign(id=each.of_people("id"), **each.keys) for each in outcomes], PHENOTYPE_TYPES)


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
    """Count the people who remain after each step."""
    rows = [{**each.keys, "step": step, "n": n} for each in outcomes for step, n in each.flow.items()]
    return pd.DataFrame(rows, columns=["trait", "cohort", "step", "n"])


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


def baseline_counts(outcomes: list[Outcome]) -> pd.DataFrame:
    """Count each level of sex and of the yes-or-no risk factors among the cases and the controls."""
    rows = []
    for each, name, values in _characteristics(outcomes, yes_or_no=True):
        levels = values.map({1: "male", 0: "female"} if name == "sex" else {1: "yes", 0: "no"}).fillna("unknown")
        totals = {f"all_{status}": count for status, count in _counts(each.y).items()}
        for level, y in each.y.groupby(levels):
            counts = _counts(y)
            percents = {f"percent_of_{of}": 100 * counts[of] / (totals[f"all_{of}"] or 1) for of in _COUNTS[1:]}
            rows.append({**each.keys, "characteristic": name, "level": level, **counts, **percents, **totals})
    columns = ["trait", "cohort", "characteristic", "level", *_COUNTS, *PERCENTS, *PERCENTS.values()]
    return pd.DataFrame(rows, columns=columns)


def baseline_means(outcomes: list[Outcome]) -> pd.DataFrame:
    """Describe age and the measured risk factors among cases and controls."""
    rows = []
    for each, name, values in _characteristics(outcomes, yes_or_no=False):
        cases, controls = values[each.y == 1], values[each.y == 0]
        moments = (cases.mean(), cases.std(), controls.mean(), controls.std())
        rows.append((each.trait, each.cohort, name, *_counts(each.y[values.notna()]).values(), *moments))
    moment_names = ["mean_in_cases", "sd_in_cases", "mean_in_controls", "sd_in_controls"]
    return pd.DataFrame(rows, columns=["trait", "cohort", "characteristic", *_COUNTS, *moment_names])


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
    return _counts(y) | {"percent_cases": 100 * y.mean(), "note": note}


def _counts(y: pd.Series) -> dict:
    return {"n": len(y), "cases": int(y.sum()), "controls": len(y) - int(y.sum())}


def _characteristics(outcomes: list[Outcome], *, yes_or_no: bool) -> Iterator[tuple[Outcome, str, pd.Series]]:
    for each in outcomes:
        if each.kind != "binary":
            continue
        columns = {"age": each.people["age"], "sex": each.people["sex"]}
        columns |= {name: values for factor in each.risk_factors for name, values in factor.columns.items()}
        for name, column in columns.items():
            values = column.reindex(each.values.index)
            if values.notna().any() and values.dropna().isin([0, 1]).all() == yes_or_no:
                yield each, name, values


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
