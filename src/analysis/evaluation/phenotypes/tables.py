"""The tables that describe a study's outcomes: definitions, exclusions, counts and the baseline table."""

from collections.abc import Iterator, Mapping

import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.evaluation.phenotypes.rules import DEFAULT_THRESHOLD
from analysis.evaluation.sample import EVERYONE
from analysis.runtime.settings import Kind

RiskFactors = Mapping[tuple[str, str], pd.DataFrame]  # by trait and cohort; a column each, indexed as the people

_COUNTS = ["n", "cases", "controls"]
PERCENTS = ["percent_of_cases", "percent_of_controls"]


def definitions(outcomes: list[Outcome]) -> pd.DataFrame:
    rows = [{**each.keys, "kind": each.kind, "definition": "; ".join(_definition(each))} for each in outcomes]
    return pd.DataFrame(rows, columns=["trait", "cohort", "kind", "definition"])


def exclusion_flow(outcomes: list[Outcome]) -> pd.DataFrame:
    """The people who remain after each step."""
    rows = [{**each.keys, "step": step, "n": n} for each in outcomes for step, n in each.flow.items()]
    return pd.DataFrame(rows, columns=["trait", "cohort", "step", "n"])


def outcome_counts(outcomes: list[Outcome]) -> pd.DataFrame:
    """By split and ancestry, with their totals."""
    rows = [
        {**each.keys, "split": split, "group": group, **_summary(y, each.kind)}
        for each in outcomes
        for split, in_split in _parts(each.y, each.people, "split")
        for group, y in _parts(in_split, each.people, "ancestry")
    ]
    columns = ["trait", "cohort", "split", "group", *_COUNTS, "percent_cases", "mean", "sd", "note"]
    return pd.DataFrame(rows, columns=columns).astype({"cases": "Int64", "controls": "Int64"})


def counts_exposing_unknown_sex(outcomes: list[Outcome], few: int) -> pd.DataFrame:
    """Sizes of male-only samples that, beside the women and the total, would give away a few people of unknown sex."""
    rows = [
        {**each.keys, "split": split, "group": group, "n": len(sex.index.intersection(each.y.index))}
        for each in outcomes
        if each.rules.sex == "male"
        for split, in_split in _parts(each.people["sex"], each.people, "split")
        for group, sex in _parts(in_split, each.people, "ancestry")
        if 0 < sex.isna().sum() <= few
    ]
    rows += [
        {**each.keys, "split": EVERYONE, "group": EVERYONE, "n": n}
        for each in outcomes
        if each.rules.sex == "male"
        for n in each.flow.values()
        if 0 < (each.people["sex"] != 0).sum() - n <= few
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "split", "group", "n"])


def baseline_counts(outcomes: list[Outcome], factors: RiskFactors, few: int = 0) -> pd.DataFrame:
    """Sex and yes-or-no risk factors among cases and controls. Up to `few` of unknown sex are counted with the men."""
    rows = []
    for each, name, values in _characteristics(outcomes, factors, yes_or_no=True):
        levels = values.map({1: "male", 0: "female"} if name == "sex" else {1: "yes", 0: "no"}).fillna("unknown")
        if name == "sex" and each.y[levels == "unknown"].value_counts().between(1, few).any():
            levels = levels.mask(levels != "female", "male or unknown")
        total = _counts(each.y)
        for level, y in each.y.groupby(levels):
            counts = _counts(y)
            percents = {f"percent_of_{status}": 100 * counts[status] / (total[status] or 1) for status in _COUNTS[1:]}
            rows.append({**each.keys, "characteristic": name, "level": level, **counts, **percents})
    return pd.DataFrame(rows, columns=["trait", "cohort", "characteristic", "level", *_COUNTS, *PERCENTS])


def baseline_means(outcomes: list[Outcome], factors: RiskFactors) -> pd.DataFrame:
    """Age and measured risk factors among cases and controls."""
    rows = []
    for each, name, values in _characteristics(outcomes, factors, yes_or_no=False):
        cases, controls = values[each.y == 1], values[each.y == 0]
        moments = (cases.mean(), cases.std(), controls.mean(), controls.std())
        rows.append((each.trait, each.cohort, name, *_counts(each.y[values.notna()]).values(), *moments))
    moment_names = ["mean_in_cases", "sd_in_cases", "mean_in_controls", "sd_in_controls"]
    return pd.DataFrame(rows, columns=["trait", "cohort", "characteristic", *_COUNTS, *moment_names])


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


def _characteristics(
    outcomes: list[Outcome], factors: RiskFactors, *, yes_or_no: bool
) -> Iterator[tuple[Outcome, str, pd.Series]]:
    for each in outcomes:
        if each.kind != "binary":
            continue
        columns = {"age": each.people["age"], "sex": each.people["sex"]}
        columns |= dict(factors.get((each.trait, each.cohort), pd.DataFrame()).items())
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
