"""How each score relates to the time until a diagnosis: hazard ratios, concordance and incidence by band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.sample import Sample, ancestry_covariates, pc_columns
from analysis.evaluation.survival.follow_up import DIAGNOSED, AtRisk, analysable, weighted_sample
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats import Estimate, Test
from analysis.stats.concordance import Concordance, Pairs
from analysis.stats.cox import FLAT, CovariateModel, RiskSets
from analysis.stats.design import Design

METRICS = HAZARD_RATIO, C_INDEX, AUC = "hr_per_sd", "c_index", "auc_at_horizon"
_ROW = ["estimate", "ci_low", "ci_high", "n", "cases", "note"]
_SCORES_PER_TASK = 12
_FEWEST_AT_RISK = 10  # for a point of a curve


class _Group:
    """These people's risk sets, pairs and covariate model are made once, and serve every score that they all have."""

    def __init__(self, sample: Sample, sds: Mapping[str, float], min_cases: int) -> None:
        self.sample, self.sds, self.min_cases, people = sample, sds, min_cases, sample.people
        self.weights = people["weight"].to_numpy(float)
        self.cases = (people["status"] == DIAGNOSED).to_numpy()
        self.problem = "too few diagnoses after entry" if self.cases.sum() < min_cases else ""
        self.counts = {"n": len(people), "cases": int(self.cases.sum())}

    def having(self, *labels: str) -> _Group:
        for label in labels:
            if label not in self.sample.z:
                raise InputError(f"No score is named {label!r}. {suggestion(label, self.sample.z)}")
        scored = np.isfinite(self.sample.z[list(labels)]).all(axis=1)
        return (
            self
            if scored.all()
            else _Group(self.sample.with_scores([*{*labels}]).where(scored), self.sds, self.min_cases)
        )

    @cached_property
    def sets(self) -> RiskSets:
        entry, exits = self.sample.people[["entry", "exit"]].to_numpy(float).T
        return RiskSets(entry, exits, self.cases, self.weights)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.sets)

    @cached_property
    def horizon_pairs(self) -> Pairs:
        y, weights = self.sample.people[["by_horizon", "horizon_weight"]].to_numpy(float).T
        return Pairs(RiskSets(np.zeros(len(y)), np.ones(len(y)), y, weights))

    @cached_property
    def ancestry(self) -> Design:
        return Design.of(ancestry_covariates(self.sample.people, len(pc_columns(self.sample.people))).to_numpy(float))

    @cached_property
    def covariates(self) -> CovariateModel:
        """Fit ancestry and the covariates, where a missing value takes the mean."""
        known = self.sample.people.filter(self.sample.other_covariates).astype(float)
        return CovariateModel(self.sets, np.hstack([self.ancestry.rows[1:].T, known.fillna(known.mean()).fillna(0)]))

    def adjusted(self, label: str) -> np.ndarray:
        return self.ancestry.residuals(self.sample.z[label].to_numpy())

    def per_sd(self, label: str) -> np.ndarray:
        return self.sample.z[label].to_numpy() / (self.sds[label] or 1)

    def concordance(self, label: str) -> Concordance:
        return self.pairs.concordance(self.adjusted(label))

    def measure(self, label: str, horizon_problem: str) -> list[dict[str, Any]]:
        results = dict.fromkeys(METRICS, Estimate.not_estimable(self.problem or FLAT))
        early = int(self.sample.people["by_horizon"].sum())
        if not self.problem:
            (results[HAZARD_RATIO],) = self.covariates.hazard_ratios(self.per_sd(label)[:, None])
        if not self.problem and FLAT not in results[HAZARD_RATIO].note:
            adjusted = self.adjusted(label)
            results[C_INDEX] = self.pairs.concordance(adjusted).estimate
            problem = horizon_problem or ("too few diagnoses by the horizon" if early < self.min_cases else "")
            results[AUC] = (
                Estimate.not_estimable(problem) if problem else self.horizon_pairs.concordance(adjusted).estimate
            )
        counts = {name: self.counts | ({"cases": early} if name == AUC else {}) for name in METRICS}
        return [{"score": label, "metric": name} | counts[name] | Estimate.row(each) for name, each in results.items()]

    def bands(self, label: str, cuts: Sequence[float]) -> tuple[dict[str, np.ndarray], str]:
        """Return the members of each band of the adjusted score, and the name of the band that holds the median."""
        edges = [0, *sorted(set(cuts)), 100]
        if not all(0 < cut < 100 for cut in cuts) or len(edges) < 3:
            raise InputError(f"bands={list(cuts)}: give one or more percentiles between 0 and 100.")
        score, names = self.adjusted(label), [f"{low:g} to {high:g}%" for low, high in pairwise(edges)]
        limits = np.percentile(score, edges[1:-1], weights=self.weights, method="inverted_cdf")
        band = np.searchsorted(limits, score)
        return {name: band == k for k, name in enumerate(names)}, names[np.searchsorted(edges, 50) - 1]


@dataclass(frozen=True, repr=False)
class Survival:
    """`table` has a row for each group, score and metric, in which `cases` counts the diagnoses after entry.

    `dropped` counts the scored people who were set apart, by reason. The methods describe everyone together.
    """

    table: pd.DataFrame
    dropped: dict[str, int]
    horizon: float
    _everyone: _Group

    def __repr__(self) -> str:
        counts = self._everyone.counts
        lines = [f"{counts['cases']:,} diagnoses in {counts['n']:,} people at risk; horizon {self.horizon:g} years"]
        lines += [f"Set apart, {reason}: {count:,}" for reason, count in self.dropped.items()]
        overall = self.table[self.table["group"] == "all"].drop(columns="group")
        return "\n".join([*lines, overall.round(4).to_string(index=False, max_rows=20)])

    @property
    def flow(self) -> pd.DataFrame:
        """Count the people who were set apart, those at risk, and how their follow-up ended."""
        ends = np.bincount(self._everyone.sample.people["status"].astype(int), minlength=3)
        counts = {f"set apart: {reason}": count for reason, count in self.dropped.items()} | {"at risk": ends.sum()}
        counts |= {"of these, diagnosed": ends[1], "of these, died undiagnosed": ends[2], "of these, censored": ends[0]}
        return pd.DataFrame({"who": list(counts), "people": list(counts.values())})

    def overall(self, score: str) -> pd.DataFrame:
        """Return one score's rows among everyone."""
        rows = (self.table["group"] == "all") & (self.table["score"] == score)
        return self.table[rows].drop(columns=["group", "score"])

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """Return the first score's gain in C over the second, with a paired test on those who have both."""
        group = self._everyone.having(first, second)
        if group.problem:
            return group.counts | Test.not_estimable(group.problem).row()
        return group.counts | group.concordance(first).minus(group.concordance(second)).row()

    def proportional_hazards(self, score: str) -> dict[str, Any]:
        """Return the factor by which the hazard ratio per SD changes per decade of age, and a test that it is 1."""
        group = self._everyone.having(score)
        if group.problem:
            return group.counts | Test.not_estimable(group.problem).row()
        return group.counts | group.covariates.trend(group.per_sd(score), 10).row()

    def by_band(self, score: str, bands: Sequence[float] = (20, 80, 95)) -> pd.DataFrame:
        """Return each band's hazard ratio against the band that holds the median, given the covariates."""
        group, rows = self._everyone.having(score), []
        if not group.problem:
            members, middle = group.bands(score, bands)
            cases = {name: int(group.cases[inside].sum()) for name, inside in members.items()}
            others = {name: 1.0 * inside for name, inside in members.items() if name != middle}
            ratios = dict(zip(others, group.covariates.hazard_ratios(np.column_stack([*others.values()])), strict=True))
            for name, inside in members.items():
                result: Estimate = ratios.get(name, Estimate(1.0, note="the reference"))
                if name != middle and not (cases[name] and cases[middle]):
                    result = Estimate.not_estimable("no diagnosis in this band or the reference")
                counts = {"n": int(inside.sum()), "cases": cases[name], "reference_cases": cases[middle]}
                rows.append({"band": name} | counts | Estimate.row(result))
        return pd.DataFrame(rows, columns=["band", *_ROW, "reference_cases"])

    def incidence(self, score: str, bands: Sequence[float] = (20, 80, 95)) -> pd.DataFrame:
        """Return each band's cumulative incidence at each whole year from entry, with death as a competing event."""
        group, rows = self._everyone.having(score), []
        followed, members = AtRisk(group.sample.people, {}), {} if group.problem else group.bands(score, bands)[0]
        time = (followed.people["exit"] - followed.people["entry"]).round(9).to_numpy()
        for year in sorted({*range(1, int(self.horizon) + 1), self.horizon}) if members else ():
            known = followed.at_horizon(year, group.weights)
            for name, inside in members.items():
                risk, remaining = known.risk(inside), (time[inside] >= year).sum()
                if risk.estimable and remaining >= _FEWEST_AT_RISK:
                    counts = {"n": inside.sum(), "cases": int(known.y[inside].sum()), "at_risk": remaining}
                    rows.append({"band": name, "year": year} | counts | risk.row())
        return pd.DataFrame(rows, columns=["band", "year", *_ROW, "at_risk"])


def survival(
    scores: pd.DataFrame | pd.Series,
    follow_up: pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    *,
    weights: pd.Series | None = None,
    horizon: float | None = None,
    min_cases: int = 10,
    jobs: Jobs = None,
) -> Survival:
    """Measure how each score relates to the age at diagnosis, among everyone and within each group.

    All the tables are indexed by ID. `follow_up` has `entry_age`, `exit_age`, `onset_age` (empty for someone never
    diagnosed) and optionally `died` (1 if follow-up ended in death). People diagnosed before entry are set apart. Age
    is the time scale, so do not pass it as a covariate. Covariates named pc1, pc2 and so on describe ancestry; without
    them, `groups` does. `weights` are sampling weights.

    Each score gets a Cox hazard ratio per SD given the covariates; Harrell's C among people of the same age; and the
    AUC for a diagnosis within `horizon` years of entry, which allows for censoring. The last two use the score's
    residuals on ancestry. The horizon is by default 10 years, or as many as follow-up allows. A group with fewer than
    `min_cases` diagnoses gets a note instead. The result's methods give paired differences in C, a check of
    proportional hazards, and hazard ratios and cumulative incidence by band.

    >>> rng = np.random.default_rng(1)
    >>> score = pd.Series(rng.normal(size=4000), name="prs")
    >>> onset = 40 + rng.exponential(50, 4000) / 2**score
    >>> follow_up = pd.DataFrame({"entry_age": 50, "exit_age": 62, "onset_age": onset.where(onset < 62)})
    >>> result = survival(score, follow_up)
    >>> result.table.set_index("metric")["estimate"].round(1).to_dict()
    {'hr_per_sd': 1.9, 'c_index': 0.7, 'auc_at_horizon': 0.7}
    >>> list(result.dropped)
    ['diagnosed before entry']
    """
    if not isinstance(follow_up, pd.DataFrame):
        raise InputError("follow_up must be a DataFrame with entry_age, exit_age and onset_age.")
    sample = weighted_sample(scores, follow_up, covariates, groups, weights)
    everyone = sample.where(sample.people["y"].notna() & (sample.people["weight"] > 0))
    sds = {name: _standard_deviations(part) for name, part in everyone.groups()}
    kept, dropped = analysable(sample)
    if (unplaced := kept.people[pc_columns(kept.people)].isna().any(axis=1)).any():
        kept, dropped = kept.where(~unplaced), dropped | {"a missing PC": int(unplaced.sum())}
    people = kept.people
    known = AtRisk(people, dropped).at_horizon(horizon, people["weight"].to_numpy(float))
    kept = replace(kept, people=people.assign(by_horizon=known.y, horizon_weight=known.weights))

    labels = list(kept.z)
    batches = [labels[start : start + _SCORES_PER_TASK] for start in range(0, len(labels), _SCORES_PER_TASK)]
    masks = {name: people.index.isin(part.people.index) for name, part in kept.with_scores([]).groups()}
    work = [(name, members, sds.get(name, sds["all"]), batch) for name, members in masks.items() for batch in batches]
    measure = partial(_measure_group, kept, min_cases, known.problem)
    rows = [row for batch in as_tasks(jobs).local().map(measure, work, "Fitting hazards") for row in batch]
    table = pd.DataFrame(rows, columns=["group", "score", "metric", *_ROW])
    return Survival(table, dropped, known.years, _Group(kept, sds["all"], min_cases))


def _standard_deviations(sample: Sample) -> dict[str, float]:
    """Return each score's SD in the population, which includes those who fell ill before entry."""
    weights = sample.people["weight"].to_numpy(float)
    sds: dict[Any, float] = {}
    for label, column in sample.z.items():
        known = np.isfinite(score := column.to_numpy())
        sds[label] = float(np.sqrt(np.cov(score[known], aweights=weights[known]))) if known.sum() > 1 else 0.0
    return sds


def _measure_group(
    sample: Sample, min_cases: int, horizon_problem: str, work: tuple[str, np.ndarray, dict[str, float], list[str]]
) -> list[dict[str, Any]]:
    name, members, sds, labels = work
    group = _Group(sample.with_scores(labels).where(members), sds, min_cases)
    return [{"group": name} | row for label in labels for row in group.having(label).measure(label, horizon_problem)]
