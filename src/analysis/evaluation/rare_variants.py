"""A high score is set beside a pathogenic variant: equal risks, cases found, and the two together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.incidence import CURVE_COLUMNS, HIGH, INTERMEDIATE, LOW, FollowUp, curve_rows, score_bands
from analysis.evaluation.sample import ancestry_covariates, demographics
from analysis.stats import Estimate, fit_logistic, proportion
from analysis.stats.incidence import weighted_proportion
from analysis.stats.inputs import class_problem

CARRIERS, TOP = "carriers", "top"
ALL_AGES = "at any age"
FOUND_COUNTS = [f"{test}_{count}" for test in (CARRIERS, TOP) for count in ("found", "cases", "flagged")]
FOUND_COUNTS += ["diagnoses"]
_KEYS = ["trait", "cohort", "group"]
_RESULT = ["estimate", "ci_low", "ci_high", "note"]


@dataclass(frozen=True)
class CarrierCohort:
    """These are a cohort's people with a known outcome. `keys` name the trait, cohort, group and score.

    `carrier` is 1, 0 or NaN. `percentile` is NaN for those who lack the score or had a part in making it.
    """

    keys: dict[str, str]
    people: pd.DataFrame
    follow_up: FollowUp

    def column(self, name: str) -> np.ndarray:
        return self.people[name].to_numpy(float)

    @cached_property
    def cases(self) -> np.ndarray:
        return self.column("y") == 1

    @cached_property
    def carriers(self) -> np.ndarray:
        return self.column("carrier") == 1

    @cached_property
    def tested(self) -> np.ndarray:
        return np.isfinite(self.column("carrier"))

    @cached_property
    def scored(self) -> np.ndarray:
        return self.tested & np.isfinite(self.column("percentile"))

    def bands(self, band: float) -> dict[str, np.ndarray]:
        """Return who is in each band of the score, carriers and non-carriers together."""
        return {name: self.scored & members for name, members in score_bands(self.column("percentile"), band).items()}

    def top(self, percent: float) -> np.ndarray:
        """Return the non-carriers among the top `percent` of scores."""
        return self.scored & ~self.carriers & (self.column("percentile") >= 100 - percent)

    def cases_under(self, age: float) -> np.ndarray:
        return self.cases if np.isinf(age) else self.cases & (self.column("onset_age") < age)


@dataclass(frozen=True)
class RiskMatch:
    """`top` is the percent of scores whose risk equals the carriers'; `used` is the group compared with them."""

    cohort: CarrierCohort
    age: float
    top: Estimate
    used: float | None = None

    @property
    def diagnoses(self) -> int:
        """Count the carriers' diagnoses that the match rests on."""
        return int(self.cohort.follow_up.diagnoses(self.cohort.carriers, [self.age])[0])


def carrier_table(cohorts: Iterable[CarrierCohort]) -> pd.DataFrame:
    """Count the carriers, and give their share of the population as `estimate`."""
    rows = [
        each.keys
        | {"carriers": each.carriers.sum(), "people_diagnosed": (each.carriers & each.cases).sum()}
        | {"tested": each.tested.sum()}
        | weighted_proportion(each.carriers[each.tested], each.follow_up.weights[each.tested]).row()
        for each in cohorts
    ]
    return pd.DataFrame(rows, columns=[*_KEYS, "carriers", "people_diagnosed", *_RESULT, "tested"])


def match_risk(
    cohort: CarrierCohort, target: Estimate, by_top: Mapping[int, Estimate], *, age: float, min_cases: int
) -> RiskMatch:
    """Find the largest top group whose risk by `age` is at least the carriers' `target`.

    `by_top` holds the risks of the top 1 to 100 percent. The interval runs from the largest group whose risk is clearly
    as high to the largest whose risk is not clearly lower.
    """
    if cohort.follow_up.diagnoses(cohort.carriers, [age])[0] < min_cases:
        return RiskMatch(
            cohort, age, Estimate.not_estimable("too few carriers were diagnosed after entry and before this age")
        )
    for needed in (target, by_top[100]):
        if not needed.estimable:
            return RiskMatch(cohort, age, needed)
    risk, low, high = np.array([(each.estimate, each.ci_low, each.ci_high) for each in by_top.values()]).T
    gap, percents = risk - target.estimate, np.array(list(by_top))
    # Newcombe's interval for a difference, from the two risks' own intervals.
    least = gap - np.hypot(risk - low, target.ci_high - target.estimate)
    most = gap + np.hypot(high - risk, target.estimate - target.ci_low)
    top, fewest, widest = (float(percents[each >= 0].max(initial=0)) for each in (gap, least, np.nan_to_num(most)))
    if top == 100:
        return RiskMatch(
            cohort, age, Estimate.not_estimable("carriers are not shown to be at higher risk than other people")
        )
    if top == 0 and widest:
        reason = "no top group reaches the carriers' risk, but there are too few diagnoses to be sure"
        return RiskMatch(cohort, age, Estimate.not_estimable(reason))
    if top == 0:
        note = "even the top 1% is clearly at lower risk than the carriers, and stands in for a match"
        return RiskMatch(cohort, age, Estimate(note=note), 1.0)
    return RiskMatch(cohort, age, Estimate(top, fewest, widest), top)


def match_table(matches: Iterable[RiskMatch]) -> pd.DataFrame:
    """Return each matching top percent, with the estimator of `risk` and the carriers' diagnoses that it rests on."""
    rows = [
        each.cohort.keys
        | {"age": each.age, "risk": each.cohort.follow_up.basis}
        | {"diagnoses": each.diagnoses}
        | each.top.row()
        for each in matches
    ]
    return pd.DataFrame(rows, columns=[*_KEYS, "score", "age", "risk", *_RESULT, "diagnoses"])


def absent(matches: pd.DataFrame, drawn: pd.DataFrame) -> pd.DataFrame:
    """Return the traits and cohorts of a table of matches that a figure's table lacks."""
    wanted, found = (pd.MultiIndex.from_frame(table[["trait", "cohort"]]) for table in (matches, drawn))
    return matches[~wanted.isin(found)]


def cases_found(matches: Iterable[RiskMatch], ages: Sequence[float]) -> pd.DataFrame:
    """Return the population's share of cases that each test finds, their ratio, and the cases per 100 flagged."""
    rows = []
    for match in matches:
        cohort, weights = match.cohort, match.cohort.follow_up.weights
        if match.used is None:
            continue
        tests = {CARRIERS: (cohort.carriers, cohort.tested), TOP: (cohort.top(match.used), cohort.scored)}
        for age in [np.inf, *(sorted(set(ages), reverse=True) if cohort.follow_up.dated else [])]:
            cases = cohort.cases_under(age)
            groups: dict[str, np.ndarray] = {}
            for name, (flagged, among) in tests.items():
                groups |= {f"{name}_found": flagged & cases, f"{name}_cases": among & cases, f"{name}_flagged": flagged}
            counts = {name: members.sum() for name, members in groups.items()}
            rates = _rates({name: weights[members].sum() for name, members in groups.items()})
            ratio = share_ratio(
                counts["top_found"], counts["top_cases"], counts["carriers_found"], counts["carriers_cases"]
            )
            ratio = _with_error_of_match(ratio, match.top)
            moved = rates["estimate"] / ratio.estimate if ratio.estimate else 1
            row = ratio.row() | rates | {"ci_low": moved * ratio.ci_low, "ci_high": moved * ratio.ci_high}
            row |= {"diagnosed": ALL_AGES if np.isinf(age) else f"under {age:g}", "top_percent": match.used}
            rows.append(cohort.keys | row | counts | {"diagnoses": match.diagnoses})
    names = [f"{test}_{rate}" for test in (CARRIERS, TOP) for rate in ("share", "per_100")]
    return pd.DataFrame(rows, columns=[*_KEYS, "diagnosed", "top_percent", *names, *_RESULT, *FOUND_COUNTS])


def _rates(counts: Mapping[str, Any]) -> dict[str, Any]:
    def over(part: Any, whole: Any) -> Any:
        return part / np.where(whole > 0, whole, np.nan)

    rates = {}
    for name in (CARRIERS, TOP):
        rates[f"{name}_share"] = over(counts[f"{name}_found"], counts[f"{name}_cases"])
        rates[f"{name}_per_100"] = 100 * over(counts[f"{name}_found"], counts[f"{name}_flagged"])
    return rates | {"estimate": over(rates["top_share"], rates["carriers_share"])}


def found_rates(counts: pd.DataFrame, exact: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the rates of the `exact` table of `cases_found` as they follow from other counts, such as rounded ones.

    The effect of sampling weights, and the relative width of the interval, are kept to within 1%.
    """
    exact = exact.loc[counts.index]
    new, old = (_rates(dict(table[FOUND_COUNTS].astype(float))) for table in (counts, exact))
    sources = {name: name for name in new} | {"ci_low": "estimate", "ci_high": "estimate"}
    factors = {name: np.exp(np.log(exact[name] / old[source]).round(2)) for name, source in sources.items()}
    return {name: (new[source] * factors[name]).fillna(exact[name]) for name, source in sources.items()}


def ratio_over_traits(found: pd.DataFrame, traits: Iterable[str]) -> Estimate:
    """Return the median ratio of these rows, one per disease, with an interval that spans all of theirs.

    The note names every one of `traits`, with its ratio or without.
    """
    ratios = dict(zip(found["trait"], found["estimate"], strict=True))
    words = [f"{ratios[trait]:.2g} for {trait}" if trait in ratios else f"none for {trait}" for trait in traits]
    note = "ratios: " + ", ".join(words) + "; the interval spans every disease's" * (len(found) > 1)
    return Estimate(found["estimate"].median(), found["ci_low"].min(), found["ci_high"].max(), note=note)


def share_ratio(found: int, total: int, other_found: int, other_total: int) -> Estimate:
    """Return the ratio of two shares of cases. The interval is exact for Poisson counts."""
    if not (total and other_found):
        return Estimate.not_estimable("no carrier was diagnosed" if total else "there are no cases with a score")
    part = proportion(found, found + other_found)
    ends = np.array([part.estimate, part.ci_low, part.ci_high])
    estimate, low, high = (ends / (1 - ends) * other_total / total).tolist()
    return Estimate(estimate, low, high)


def _with_error_of_match(ratio: Estimate, top: Estimate) -> Estimate:
    """A group that is twice as large, at about the same risk, holds about twice the cases."""
    if not top.estimable:
        note = ratio.note or "at most: the top 1% is at lower risk than the carriers"
        return replace(ratio, ci_low=0 * ratio.ci_low, note=note)
    low, high = ratio.ci_low * top.ci_low / top.estimate, ratio.ci_high * top.ci_high / top.estimate
    return replace(ratio, ci_low=low, ci_high=high)


def band_odds(cohorts: Iterable[CarrierCohort], *, band: float, pcs: int, min_cases: int) -> pd.DataFrame:
    """Fit one logistic model of the six groups, given ancestry, age and sex, against mid-band non-carriers."""
    rows = []
    for cohort in cohorts:
        people, bands = cohort.people[cohort.scored], cohort.bands(band)
        cells = {(False, name): bands[name] & ~cohort.carriers for name in (INTERMEDIATE, HIGH, LOW)}
        cells |= {(True, name): bands[name] & cohort.carriers for name in (HIGH, INTERMEDIATE, LOW)}
        covariates = ancestry_covariates(people, pcs).join(demographics(people)).astype(float)
        indicators = np.column_stack([members[cohort.scored] for members in cells.values()])
        fit = fit_logistic(people["y"], np.hstack([indicators[:, 1:], covariates.fillna(covariates.mean())]))
        reference = cohort.cases[cells[False, INTERMEDIATE]]
        for term, ((carrier, name), members) in enumerate(cells.items()):
            y = cohort.cases[members]
            if problem := class_problem(reference, min_cases) or class_problem(y, min_cases):
                result = Estimate.not_estimable(problem)
            else:
                result = fit.odds_ratio(term) if term else Estimate(1.0, note="the reference")
            smallest = min(y.sum(), (~y).sum(), reference.sum(), (~reference).sum())
            row = {"carrier": carrier, "band": name, "flagged": len(y), "people_diagnosed": y.sum()}
            rows.append(cohort.keys | row | Estimate.row(result) | {"smallest_cell": smallest})
    return pd.DataFrame(
        rows, columns=[*_KEYS, "carrier", "band", "flagged", "people_diagnosed", *_RESULT, "smallest_cell"]
    )


def incidence_table(matches: Iterable[RiskMatch], ages: Sequence[float], *, band: float) -> pd.DataFrame:
    """Return the risk by age of the carriers, the matching group and the non-carriers of each band."""
    rows = []
    for match in matches:
        cohort = match.cohort
        groups = {name: members & ~cohort.carriers for name, members in cohort.bands(band).items()}
        groups |= {CARRIERS: cohort.carriers} | ({TOP: cohort.top(match.used)} if match.used else {})
        rows += [cohort.keys | row for row in curve_rows(cohort.follow_up, groups, [match.age, *ages])]
    return pd.DataFrame(rows, columns=[*_KEYS, *CURVE_COLUMNS]).sort_values(_KEYS, kind="stable", ignore_index=True)
