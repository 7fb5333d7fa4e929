"""An outcome in one cohort, and the rules that take people out of it one step at a time."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.phenotypes.records import latest_values
from analysis.evaluation.phenotypes.rules import DEFAULT_THRESHOLD, PhenotypeRules
from analysis.runtime.settings import Kind
from analysis.stats import rank_inverse_normal

_COMPARISONS = {"above": np.greater, "at_or_above": np.greater_equal, "below": np.less, "at_or_below": np.less_equal}


@dataclass(frozen=True)
class RiskFactor:
    """Each person's number, 1 or 0, or category, with the index of the cohort's people."""

    name: str
    values: pd.Series
    dated: bool = False  # whether it is known to precede baseline
    recorded: pd.Series | None = None  # the values before rare categories were pooled

    @property
    def is_category(self) -> bool:
        return not pd.api.types.is_numeric_dtype(self.values)

    @property
    def columns(self) -> dict[str, pd.Series]:
        """A model takes the values themselves, or an indicator of each category but the commonest."""
        if not self.is_category:
            return {self.name: self.values}
        text = self.values
        levels = text.value_counts().sort_index().sort_values(kind="stable").index[:-1]
        return {f"{self.name}: {level}": (text == level).astype(float).where(text.notna()) for level in sorted(levels)}


@dataclass(frozen=True)
class Outcome:
    """One trait in one cohort. `values` has y, measurement and onset_age of those `people` who remain."""

    trait: str
    cohort: str
    kind: Kind
    rules: PhenotypeRules
    people: pd.DataFrame
    values: pd.DataFrame
    source: str = ""
    flow: dict[str, int] = field(default_factory=dict)  # step -> the people who remain after it
    history: pd.DataFrame | None = None  # id, date, age and value of every usable measurement
    risk_factors: tuple[RiskFactor, ...] = ()
    covariates: dict[str, pd.Series] = field(default_factory=dict)  # encoded, with the index of `people`
    described_by: dict[str, pd.Series] = field(default_factory=dict)  # further rows of Table 1

    @classmethod
    def of(cls, trait: str, cohort: str, kind: Kind, rules: PhenotypeRules, people: pd.DataFrame) -> Outcome:
        values = pd.DataFrame(np.nan, people.index, ["y", "measurement", "onset_age"])
        return cls(trait, cohort, kind, rules, people, values, flow={"in the cohort": len(people)})

    @property
    def keys(self) -> dict[str, str]:
        return {"trait": self.trait, "cohort": self.cohort}

    @property
    def y(self) -> pd.Series:
        return self.values["y"]

    def of_people(self, column: str) -> pd.Series:
        return self.people[column].loc[self.values.index]

    def with_values(self, **columns: pd.Series | np.ndarray) -> Outcome:
        return replace(self, values=self.values.assign(**columns))

    def keeping(self, step: str, keep: pd.Series) -> Outcome:
        values = self.values[keep.loc[self.values.index]]
        return replace(self, values=values, flow=self.flow | {step: len(values)})


def restrict_to_sex(outcome: Outcome) -> Outcome:
    if outcome.rules.sex is None:
        return outcome
    return outcome.keeping(outcome.rules.sex, outcome.people["sex"] == (outcome.rules.sex == "male"))


def drop_outliers(outcome: Outcome, *, sds: float | None) -> Outcome:
    """Drop a quantitative trait's extreme values. Beyond a disease's threshold, an extreme value is still a case."""
    if sds is None or outcome.kind == "binary":
        return outcome

    def plausible(values: pd.Series) -> pd.Series:
        return ~((values - outcome.y.mean()).abs() > sds * outcome.y.std())

    kept = outcome.keeping(f"within {sds:g} SD of the mean", plausible(outcome.y))
    # As a risk factor the trait takes an earlier value, which may be the wild one.
    return kept if kept.history is None else replace(kept, history=kept.history[plausible(kept.history["value"])])


def apply_threshold(outcome: Outcome) -> Outcome:
    if outcome.rules.threshold is None:
        return outcome
    return outcome.with_values(measurement=outcome.y, y=_past_threshold(outcome, outcome.y))


def inverse_normal(outcome: Outcome) -> Outcome:
    if outcome.kind == "binary" or outcome.y.empty:
        return outcome
    return outcome.with_values(measurement=outcome.y, y=rank_inverse_normal(outcome.y))


def baseline_age(people: pd.DataFrame) -> pd.Series:
    """Return the age at which risk factors are taken: at entry where it is known, or else on the index date."""
    return people["entry_age"].fillna(people["age"])


def as_risk_factor(outcome: Outcome) -> RiskFactor:
    """Take the trait as it was known at baseline or, where nothing dates it, as it is now."""
    baseline = baseline_age(outcome.people)
    if baseline.isna().all():
        return RiskFactor(outcome.trait, outcome.y)
    if outcome.history is not None and outcome.history["age"].notna().any():
        history = outcome.history
        earlier = history[history["age"] <= history["id"].map(baseline.set_axis(outcome.people["id"]))]
        values = outcome.of_people("id").map(latest_values(earlier)).astype(float).dropna()
        values = values if outcome.rules.threshold is None else _past_threshold(outcome, values)
        return RiskFactor(outcome.trait, values, dated=True)
    onset, baseline = outcome.values["onset_age"], baseline.loc[outcome.values.index]
    if onset.isna().all():
        return RiskFactor(outcome.trait, outcome.y)
    known = (outcome.y == 0) | (onset.notna() & baseline.notna())
    return RiskFactor(outcome.trait, (onset <= baseline).astype(float)[known], dated=True)


def _past_threshold(outcome: Outcome, values: pd.Series) -> pd.Series:
    threshold: Any = outcome.rules.threshold
    if isinstance(threshold, dict):
        by_label = {label.casefold(): value for label, value in threshold.items()}
        labels = outcome.people["ancestry"].loc[values.index].astype("str").str.casefold()
        threshold = labels.map(by_label).astype(float).fillna(threshold[DEFAULT_THRESHOLD])
    return _COMPARISONS[outcome.rules.cases_are](values, threshold).astype(float)
