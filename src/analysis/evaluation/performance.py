"""How well each score predicts, by trait, cohort, split and ancestry group; and which of two predicts better."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from analysis.evaluation.sample import (
    EVERYONE,
    SAMPLING_WEIGHT,
    Prevalence,
    Sample,
    aligned,
    ancestry_covariates,
    pc_columns,
    sample_of,
)
from analysis.evaluation.sampling import sampling_weights
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.seeds import stream
from analysis.runtime.settings import Kind
from analysis.runtime.tasks import SERIAL, Jobs, Tasks, as_tasks
from analysis.stats import Estimate, Test, auc, bootstrap_auc, delong_test, on_liability_scale, r2_difference
from analysis.stats.added_score import AddedScore, Baseline
from analysis.stats.inputs import class_problem, is_constant
from analysis.stats.odds import odds_ratio_of, top_group, top_odds_ratio_of
from analysis.stats.r2 import correlation_of, linear_r2_of, nagelkerke_r2_of
from analysis.stats.ranks import rank_inverse_normal

_KEYS = ["trait", "cohort", "split", "group", "discovery", "score", "metric"]
_NUMBERS = {"estimate": float, "ci_low": float, "ci_high": float, "n": int, "cases": "Int64"}
SMALLEST_CELL = "smallest_cell"  # of the two-by-two table behind a top group's odds ratio
COLUMNS = [*_KEYS, *_NUMBERS, "note", SMALLEST_CELL]
NO_EFFECT = {"auc": 0.5, "r2": 0.0, "r": 0.0}
REFITTED = "refitted without the GWAS that include this cohort"
_SCORES_PER_TASK = 12
_ENOUGH_FOR_NORMAL = 50


@dataclass(frozen=True)
class EvaluationSettings:
    """These say how scores are measured. Stages that share them give figures that can be set side by side."""

    pcs: int  # principal components adjusted for
    min_cases: int  # the fewest cases, and controls, to estimate from; twice as many people for a measurement
    interval: Literal["delong", "bootstrap"]  # of the headline metric; any other R² gets the delta method
    n_boot: int
    top_percents: Sequence[float]
    rank_normal: bool  # transform the score before the odds ratio per SD
    seed: int

    def __post_init__(self) -> None:
        if self.interval not in (known := ("delong", "bootstrap")):
            raise InputError(f"interval={self.interval!r} is not known. {suggestion(self.interval, known)}")
        if not all(0 < percent < 100 for percent in self.top_percents):
            raise InputError(f"top_percents={list(self.top_percents)}: each must lie between 0 and 100.")

    @property
    def options(self) -> dict[str, Any]:
        """Those that `evaluate` takes as keywords."""
        return {name: value for name, value in asdict(self).items() if name != "pcs"}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`table` has a row for each group, score and metric, with a `note` where there is no estimate.

    `dropped` counts the scored people who were left out, by reason.
    """

    table: pd.DataFrame
    dropped: dict[str, int]
    _everyone: Evaluator

    @property
    def headline(self) -> pd.DataFrame:
        """Each score's AUC or incremental R² among everyone."""
        metric = headline_metric(self._everyone.sample.kind)
        rows = self.table[(self.table["group"] == EVERYONE) & (self.table["metric"] == metric)]
        return rows.drop(columns=["group", SMALLEST_CELL]).set_index("score")

    def compare(self, first: str, second: str) -> Test:
        """Return the first score's gain in AUC or R² over the second, with a paired test on those who have both."""
        for name in (first, second):
            if name not in self._everyone.sample.z:
                raise InputError(f"No score is named {name!r}. {suggestion(name, self._everyone.sample.z)}")
        return self._everyone.compare(first, second)

    def __repr__(self) -> str:
        lines = [f"Evaluation of {len(self.headline)} scores in {len(self._everyone.y):,} people"]
        lines += [f"Left out: {count:,} with {reason}" for reason, count in self.dropped.items()]
        return "\n".join([*lines, self.headline.round(4).to_string(max_rows=20)])


def evaluate(
    scores: pd.DataFrame | pd.Series,
    outcome: pd.Series,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    *,
    kind: Kind | None = None,
    prevalence: Prevalence = None,
    weights: pd.Series | None = None,
    min_cases: int = 10,
    interval: Literal["delong", "bootstrap"] = "delong",
    n_boot: int = 1000,
    top_percents: Sequence[float] = (20,),
    rank_normal: bool = False,
    seed: int = 1,
    jobs: Jobs = None,
) -> Evaluation:
    """Measure how well each score predicts an outcome, among everyone and within each group.

    All the tables are indexed by ID, and `scores` has a column for each score. Pass only the outcomes of people who had
    no part in making the scores. An outcome of 0 and 1 is a disease, and gets the AUC, odds ratios and R²; any other
    is a measurement, and gets the incremental R² and its signed root.

    Covariates named pc1, pc2 and so on describe ancestry; without them, `groups` does. The AUC is that of the score's
    residuals on ancestry. Odds ratios and R² are adjusted for the other covariates too, where a missing value takes the
    mean. `top_percents` are the top groups whose odds are set against the rest's. A group with fewer than `min_cases`
    cases or controls, or twice as many people for a measurement, gets a note instead of an estimate.

    `prevalence` is the disease's share of the whole population, or a mapping of that by group. With it, or with
    sampling `weights`, top groups and standard deviations are the population's, and R² is also on the liability scale.

    >>> genetic, noise, environment = np.random.default_rng(1).normal(size=(3, 2000))
    >>> scores = pd.DataFrame({"good": genetic, "weak": genetic + 2 * noise})
    >>> result = evaluate(scores, pd.Series(genetic + environment > 1))
    >>> result.headline["estimate"].round(1).to_dict()
    {'good': 0.8, 'weak': 0.6}
    >>> result.compare("good", "weak").p_value < 0.001
    True
    """
    sample = _weighted(sample_of(scores, outcome, covariates, groups, kind), prevalence, weights)
    pcs = len(pc_columns(sample.people))
    settings = EvaluationSettings(pcs, min_cases, interval, n_boot, top_percents, rank_normal, seed)
    labels, index = list(sample.z), sample.people.index
    batches = [labels[start : start + _SCORES_PER_TASK] for start in range(0, len(labels), _SCORES_PER_TASK)]
    # Groups are masks, so that the scores are not copied for each.
    masks = {group: index.isin(part.people.index) for group, part in sample.with_scores([]).groups()}
    work = [(group, members, batch) for group, members in masks.items() for batch in batches]
    measured = as_tasks(jobs).local().map(partial(_measure_group, sample, settings), work, "Measuring scores")
    columns = [name for name in COLUMNS if name not in ("trait", "cohort", "split", "discovery")]
    table = _typed(pd.DataFrame([row for batch in measured for row in batch], columns=columns))
    everyone, known = Evaluator(sample, settings), int(sample.people["y"].count())
    dropped = {"no outcome": len(index) - known, "a missing principal component": known - len(everyone.y)}
    return Evaluation(table, {reason: count for reason, count in dropped.items() if count}, everyone)


def _weighted(sample: Sample, prevalence: Prevalence, weights: pd.Series | None) -> Sample:
    people, prevalence = sample.people, prevalence if sample.kind == "binary" else None
    shares = prevalence.values() if isinstance(prevalence, Mapping) else [] if prevalence is None else [prevalence]
    if not all(0 < share < 1 for share in shares):
        raise InputError(f"prevalence={prevalence!r}: give the disease's share of the population, between 0 and 1.")
    if weights is not None:
        people = people.assign(weight=aligned(weights, people.index, "weights").astype(float))
        given = people["weight"][people["y"].notna()]
        if given.count() and not (given >= 0).all():
            raise InputError("weights: everyone with an outcome needs a weight of zero or more.")
    people = people.assign(**{SAMPLING_WEIGHT: sampling_weights(people, sample.y, prevalence)})
    return replace(sample, people=people, prevalence=prevalence)


def headline_metric(kind: Kind) -> str:
    return "auc" if kind == "binary" else "r2"


def metric_names(sample: Sample, settings: EvaluationSettings) -> list[str]:
    if sample.kind != "binary":
        return ["r2", "r"]
    tops = [_top_name(percent) for percent in settings.top_percents]
    weighted = "weight" in sample.people and sample.people["weight"].notna().any()
    liability = ["liability_r2"] if sample.prevalence or weighted else []
    return ["auc", "auc_unadjusted", "or_per_sd", *tops, "r2", "nagelkerke_r2", *liability]


def splits_to_measure(sample: Sample) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the names of a set of people, with the scores to measure on them.

    Every score is measured on the test split, and imported scores on everyone too. Where everyone is a test person,
    those people have both names.
    """
    if sample.people["y"].isna().all():
        return
    made_here = sample.scores["origin"].isin(["fitted", "ensemble"])
    every, imported = list(sample.scores.index), list(sample.scores.index[~made_here])
    if sample.people["split"].isna().all():
        wanted = [([EVERYONE], every)]
    elif sample.people["split"].isin(["test"]).all():
        wanted = [(["test", EVERYONE], imported), (["test"], list(sample.scores.index[made_here]))]
    else:
        wanted = [([EVERYONE], imported), (["test"], every)]
    yield from ((splits, labels) for splits, labels in wanted if labels)


def performance_rows(measured: Iterable[tuple[Sample, Sequence[str], pd.DataFrame]]) -> pd.DataFrame:
    """Gather evaluations' tables into one, given the sample and the splits that each describes."""
    tables = [
        table.assign(
            **sample.keys,
            split=split,
            note=table["note"].mask(table["score"].isin(sample.stand_ins) & (table["note"] == ""), REFITTED),
            **sample.scores.loc[table["score"], ["discovery", "score"]].to_dict("list"),
        )
        for sample, splits, table in measured
        for split in splits
    ]
    return _typed(pd.concat(tables, ignore_index=True)[COLUMNS] if tables else pd.DataFrame(columns=COLUMNS))


def performance_table(
    samples: Iterable[Sample], settings: EvaluationSettings, *, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Evaluate each sample's scores on their splits, as the benchmark's notebook does."""

    def measure(sample: Sample, split: str, labels: list[str]) -> Evaluation:
        return evaluate(
            sample.z[labels],
            sample.outcome(split),
            sample.covariates(settings.pcs),
            sample.ancestry,
            kind=sample.kind,
            prevalence=sample.prevalence,
            weights=sample.people.get("weight"),
            jobs=tasks,
            **settings.options,
        )

    return performance_rows(
        (sample, splits, measure(sample, splits[0], labels).table)
        for sample in samples
        for splits, labels in splits_to_measure(sample)
    )


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(_NUMBERS | {SMALLEST_CELL: "Int64"})


class Evaluator:
    """This measures and compares scores in the people who have an outcome and ancestry covariates.

    Their covariate models are fitted once. The AUC is adjusted for ancestry; models also hold age and sex.
    """

    def __init__(self, sample: Sample, settings: EvaluationSettings, members: np.ndarray | None = None) -> None:
        self.sample, self.settings = sample, settings
        rows = np.flatnonzero(sample.people["y"].notna() & (True if members is None else members))
        people = sample.people.iloc[rows]
        ancestry = ancestry_covariates(people, settings.pcs).to_numpy(float)
        placed = np.isfinite(ancestry).all(axis=1)
        self.rows, self._people = rows[placed], people if placed.all() else people[placed]
        self.y = self._people["y"].to_numpy(float)
        self._ancestry = Baseline(self.y, ancestry[placed])

    @cached_property
    def problem(self) -> str:
        if self.sample.kind == "binary":
            return class_problem(self.y, self.settings.min_cases)
        return "too few people" if len(self.y) < 2 * self.settings.min_cases else ""

    @property
    def counts(self) -> dict[str, float]:
        return {"n": len(self.y), "cases": int(self.y.sum()) if self.sample.kind == "binary" else np.nan}

    @cached_property
    def _covariates(self) -> Baseline:
        """A missing age or sex takes the mean, so that every metric describes the same people."""
        known = self._people.filter(self.sample.other_covariates).astype(float)
        known = known.loc[:, known.nunique() > 1]
        return Baseline(self.y, np.hstack([self._ancestry.covariates, known.fillna(known.mean()).to_numpy()]))

    def having(self, *labels: str) -> Evaluator:
        """Return an evaluator without the people who lack one of these scores."""
        scored = np.all([np.isfinite(self._score(label)) for label in labels], axis=0)
        if scored.all():
            return self
        members = np.zeros(len(self.sample.people), bool)
        members[self.rows[scored]] = True
        return Evaluator(self.sample, self.settings, members)

    def adjusted(self, label: str) -> np.ndarray:
        """Return the score less its regression on ancestry, for the people at `rows`, who must all have it."""
        return AddedScore(self._ancestry, self._score(label)).residuals

    def measure(self, label: str, metrics: Sequence[str], *seed_labels: str) -> dict[str, Estimate]:
        evaluator = self.having(label)
        if evaluator.problem:
            return dict.fromkeys(metrics, Estimate.not_estimable(evaluator.problem, len(evaluator.y)))
        added = AddedScore(evaluator._covariates, evaluator._score(label))
        results: dict[str, Estimate] = {}
        for name in metrics:
            results[name] = evaluator._metric(name, added, results, seed_labels)
        return results

    def compare(self, first: str, second: str) -> Test:
        evaluator = self.having(first, second)
        if evaluator.problem:
            return Test.not_estimable(evaluator.problem, len(evaluator.y))
        if self.sample.kind == "binary":
            return delong_test(evaluator.y, evaluator.adjusted(first), evaluator.adjusted(second))
        scores = evaluator._score(first), evaluator._score(second)
        return r2_difference(evaluator.y, *scores, evaluator._covariates.covariates)

    def _score(self, label: str) -> np.ndarray:
        return np.asarray(self.sample.z[label].to_numpy()[self.rows], float)

    def _resampling(self, seed_labels: Sequence[str]) -> dict[str, Any]:
        settings = self.settings
        if settings.interval != "bootstrap":
            return {}
        return {"n_boot": settings.n_boot, "rng": stream(settings.seed, *seed_labels)}

    def _metric(self, name: str, added: AddedScore, done: dict[str, Estimate], seed_labels: Sequence[str]) -> Estimate:
        resampling = self._resampling(seed_labels)
        match name:
            case "auc" | "auc_unadjusted":
                beyond_ancestry = AddedScore(self._ancestry, added.score)
                if name == "auc" and beyond_ancestry.linear_problem:
                    return Estimate.not_estimable(beyond_ancestry.linear_problem, added.n)
                score = beyond_ancestry.residuals if name == "auc" else added.score
                return bootstrap_auc(self.y, score, **resampling) if resampling else _auc(self.y, score)
            case "r2":
                return linear_r2_of(added, **({} if self.sample.kind == "binary" else resampling))
            case "r":
                return correlation_of(added)
            case "nagelkerke_r2":
                return nagelkerke_r2_of(added)
            case "liability_r2":
                observed, prevalence = done.get("r2") or linear_r2_of(added), np.average(self.y, weights=self._weights)
                if not 0 < prevalence < 1:
                    return Estimate.not_estimable("the weights leave one class only", added.n)
                return on_liability_scale(observed, float(prevalence), float(self.y.mean()))
            case "or_per_sd" if self.settings.rank_normal:
                return odds_ratio_of(AddedScore(added.baseline, rank_inverse_normal(added.score)))
            case "or_per_sd":
                deviations = added.score - np.average(added.score, weights=self._weights)
                variance = np.average(deviations**2, weights=self._weights)  # the population's
                return odds_ratio_of(added, unit=np.sqrt(variance / (added.score.var() or 1)))
        return top_odds_ratio_of(added, self._share_in_top(added.score, name))

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.sample.weights[self.rows]
        return weights if weights.any() else np.ones(len(weights))

    def _share_in_top(self, score: np.ndarray, metric: str) -> float:
        """Return the share of these people who are in the population's top group: more, if cases are oversampled."""
        if is_constant(self._weights):
            return self._tops[metric]
        boundary = np.quantile(score, 1 - self._tops[metric], weights=self._weights, method="inverted_cdf")
        return max(int(np.count_nonzero(score > boundary)), 1) / len(score)

    @cached_property
    def _tops(self) -> dict[str, float]:
        return {_top_name(percent): percent / 100 for percent in self.settings.top_percents}

    def smallest_cell(self, label: str, metric: str) -> float:
        """Count the fewest cases or controls inside or outside a top group. Other metrics have no such cell."""
        if metric not in self._tops or self.problem:
            return np.nan
        score = self._score(label)
        inside = top_group(score, self._share_in_top(score, metric))
        cells = np.bincount(2 * inside + self.y.astype(int))
        return float(cells[cells > 0].min())


def _auc(y: np.ndarray, score: np.ndarray) -> Estimate:
    """Return the AUC with DeLong's interval, on Student's distribution if cases or controls are few."""
    area, rarer = auc(y, score), min(y.sum(), len(y) - y.sum())
    if area.note or rarer >= _ENOUGH_FOR_NORMAL:
        return area
    reach = float(stdtrit(rarer - 1, 0.975)) * area.se
    return replace(area, ci_low=max(area.estimate - reach, 0), ci_high=min(area.estimate + reach, 1))


def _top_name(percent: float) -> str:
    return f"or_top{percent:g}"


def _measure_group(
    sample: Sample, settings: EvaluationSettings, work: tuple[str, np.ndarray, list[str]]
) -> list[dict[str, Any]]:
    group, members, labels = work
    everyone, rows = Evaluator(sample, settings, members), []
    for label in labels:
        evaluator = everyone.having(label)
        for name, result in evaluator.measure(label, metric_names(sample, settings), group, label).items():
            keys = {"group": group, "score": label, "metric": name, SMALLEST_CELL: evaluator.smallest_cell(label, name)}
            rows.append(keys | evaluator.counts | result.row())
    return rows
