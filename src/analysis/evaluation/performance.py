"""How well each score predicts, by trait, cohort, split and ancestry group; and which of two predicts better."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE, Sample, ancestry_covariates, demographics
from analysis.runtime.progress import track
from analysis.runtime.seeds import stream
from analysis.runtime.settings import Kind
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Estimate, Test, auc, bootstrap_auc, delong_test, on_liability_scale, r2_difference
from analysis.stats.added_score import AddedScore, Baseline
from analysis.stats.inputs import class_problem
from analysis.stats.odds import odds_ratio_of, top_group, top_odds_ratio_of
from analysis.stats.r2 import correlation_of, linear_r2_of, nagelkerke_r2_of
from analysis.stats.ranks import rank_inverse_normal

_KEYS = ["trait", "cohort", "split", "group", "discovery", "score", "metric"]
_NUMBERS = {"estimate": float, "ci_low": float, "ci_high": float, "n": int, "cases": "Int64"}
_SCORES_PER_TASK = 12


@dataclass(frozen=True)
class EvaluationSettings:
    """How scores are measured. Stages that share one give figures that can be set side by side."""

    pcs: int  # principal components adjusted for
    min_cases: int  # the fewest cases, and controls, to estimate from; twice as many people for a measurement
    interval: Literal["delong", "bootstrap"]  # of the headline metric; any other R² gets the delta method
    n_boot: int
    top_percents: Sequence[float]
    rank_normal: bool  # transform the score before the odds ratio per SD
    seed: int
    few: Mapping[str, int] = field(default_factory=dict)  # by private cohort, the largest count that is kept secret


def headline_metric(kind: Kind) -> str:
    return "auc" if kind == "binary" else "r2"


def metric_names(sample: Sample, settings: EvaluationSettings) -> list[str]:
    if sample.kind != "binary":
        return ["r2", "r"]
    tops = [_top_name(percent) for percent in settings.top_percents]
    liability = ["liability_r2"] if sample.prevalence else []
    return ["auc", "auc_unadjusted", "or_per_sd", *tops, "r2", "nagelkerke_r2", *liability]


def performance_table(
    samples: Iterable[Sample], settings: EvaluationSettings, *, headline_only: bool = False, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Every score on the test split, and imported scores on everyone too; for all, and within each ancestry."""
    rows: list[dict[str, Any]] = []
    with_outcomes = [sample for sample in samples if sample.people["y"].notna().any()]
    for sample in track(with_outcomes, "Measuring scores", len(with_outcomes)):
        for splits, people, labels in _evaluations(sample):
            groups = _group_members(sample, people)
            batches = [labels[start : start + _SCORES_PER_TASK] for start in range(0, len(labels), _SCORES_PER_TASK)]
            work = [(group, members, batch) for group, members in groups for batch in batches]
            measure = partial(_measure_group, sample, settings, splits[0], headline_only)
            measured = [row for batch in tasks.local().map(measure, work) for row in batch]
            rows += [row | {"split": split} for split in splits for row in measured]
    return pd.DataFrame(rows, columns=[*_KEYS, *_NUMBERS, "note"]).astype(_NUMBERS)


class Evaluator:
    """A sample's people, less those without an outcome or ancestry covariates, with their covariate models.

    It saves refitting those for each score. The AUC is adjusted for ancestry; models also hold age and sex.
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
        known = demographics(self._people).astype(float)
        return Baseline(self.y, np.hstack([self._ancestry.covariates, known.fillna(known.mean()).to_numpy()]))

    def having(self, *labels: str) -> "Evaluator":
        """Without the people who lack one of these scores."""
        scored = np.all([np.isfinite(self._score(label)) for label in labels], axis=0)
        if scored.all():
            return self
        members = np.zeros(len(self.sample.people), bool)
        members[self.rows[scored]] = True
        return Evaluator(self.sample, self.settings, members)

    def adjusted(self, label: str) -> np.ndarray:
        """The score less its regression on ancestry, for the people at `rows`, who must all have it."""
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
        return {"n_boot": settings.n_boot, "rng": stream(settings.seed, *self.sample.keys.values(), *seed_labels)}

    def _metric(self, name: str, added: AddedScore, done: dict[str, Estimate], seed_labels: Sequence[str]) -> Estimate:
        resampling = self._resampling(seed_labels)
        match name:
            case "auc" | "auc_unadjusted":
                beyond_ancestry = AddedScore(self._ancestry, added.score)
                if name == "auc" and beyond_ancestry.linear_problem:
                    return Estimate.not_estimable(beyond_ancestry.linear_problem, added.n)
                score = beyond_ancestry.residuals if name == "auc" else added.score
                return bootstrap_auc(self.y, score, **resampling) if resampling else auc(self.y, score)
            case "r2":
                return linear_r2_of(added, **({} if self.sample.kind == "binary" else resampling))
            case "r":
                return correlation_of(added)
            case "nagelkerke_r2":
                return nagelkerke_r2_of(added)
            case "liability_r2" if self.sample.prevalence:
                observed = done.get("r2") or linear_r2_of(added)
                return on_liability_scale(observed, self.sample.prevalence, float(self.y.mean()))
            case "or_per_sd" if self.settings.rank_normal:
                return odds_ratio_of(AddedScore(added.baseline, rank_inverse_normal(added.score)))
            case "or_per_sd":
                return odds_ratio_of(added)
        return self._top_odds_ratio(name, added, done)

    def _top_odds_ratio(self, name: str, added: AddedScore, done: dict[str, Estimate]) -> Estimate:
        """With the numbers of people and cases, it gives the cases in the top group, which no table's gate can see."""
        tops = {_top_name(percent): percent / 100 for percent in self.settings.top_percents}
        ratio, few = top_odds_ratio_of(added, tops[name]), self.settings.few.get(self.sample.cohort, 0)
        if few and ratio.estimable:
            inside = top_group(added.score, tops[name])
            others = [top_group(added.score, tops[each]) for each in tops if each in done and done[each].estimable]
            for group in (inside, ~inside, *(inside ^ other for other in others)):
                if any(0 < np.count_nonzero(self.y[group] == status) <= few for status in (0, 1)):
                    return Estimate(n=added.n, note=f"withheld: it would give away a count of {few} or fewer")
        return ratio


def _top_name(percent: float) -> str:
    return f"or_top{percent:g}"


def _evaluations(sample: Sample) -> Iterator[tuple[list[str], np.ndarray, list[str]]]:
    """The splits' names, their people and the scores judged there. Where everyone is a test person, once will do."""
    everyone, test = np.ones(len(sample.people), bool), sample.people["split"].isin(["test"]).to_numpy()
    if sample.people["split"].isna().all():
        yield [EVERYONE], everyone, list(sample.scores.index)
        return
    made_here = sample.scores["origin"].isin(["fitted", "ensemble"])
    imported = list(sample.scores.index[~made_here])
    if test.all():
        yield ["test", EVERYONE], everyone, imported
        yield ["test"], everyone, list(sample.scores.index[made_here])
    else:
        yield [EVERYONE], everyone, imported
        yield ["test"], test, list(sample.scores.index)


def _group_members(sample: Sample, people: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Masks over the sample, so that its scores are not copied for each group."""
    index = sample.people.index
    return [(group, people & index.isin(part.people.index)) for group, part in sample.with_scores([]).groups()]


def _measure_group(
    sample: Sample,
    settings: EvaluationSettings,
    split: str,
    headline_only: bool,
    work: tuple[str, np.ndarray, list[str]],
) -> list[dict[str, Any]]:
    group, members, labels = work
    everyone = Evaluator(sample, settings, members)
    metrics = [headline_metric(sample.kind)] if headline_only else metric_names(sample, settings)
    rows = []
    for label in labels:
        evaluator = everyone.having(label)
        names = {column: sample.scores.at[label, column] for column in ("discovery", "score")}
        keys = sample.keys | {"group": group} | names | evaluator.counts
        results = evaluator.measure(label, metrics, split, group, label)
        rows += [keys | {"metric": name} | result.row() for name, result in results.items()]
    return rows


Yardstick = EvaluationSettings
