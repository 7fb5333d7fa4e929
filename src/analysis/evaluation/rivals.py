"""The ensemble against its rivals, on the same test people; and what the comparisons say across traits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.across_traits import across_traits
from analysis.evaluation.ensemble import ENSEMBLE, best_single, development_samples
from analysis.evaluation.performance import SMALLEST_CELL, EvaluationSettings, Evaluator, headline_metric, metric_names
from analysis.evaluation.sample import Sample
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import fdr

BEST_SINGLE, ONE_BIOBANK, META_ANALYSIS, COMPARATOR = "best single", "one biobank", "meta-analysis", "comparator"
_CONTEST = ["cohort", "comparison", "metric"]
_COLUMNS = ["trait", "cohort", "split", "comparison", "score", "other", "metric", "value", "other_value"]
_COLUMNS += ["estimate", "ci_low", "ci_high", "p_value", "q_value", "n", "cases", "note", SMALLEST_CELL]

Pair = tuple[str, str, str]  # the comparison's name, and two scores


def choose_rivals(
    samples: Sequence[Sample],
    one_biobank: Mapping[str, Collection[str]],
    methods: Sequence[str],
    settings: EvaluationSettings,
) -> dict[str, list[Pair]]:
    """Return the pairs to compare for each trait. `one_biobank` names its discovery sets of a single source."""
    rivals = {}
    for sample in development_samples(samples):
        pairs = [(BEST_SINGLE, ENSEMBLE, best_single(sample, settings))]
        pairs += [(method, ENSEMBLE, method) for method in methods]
        if alone := list(sample.scores.index[sample.scores["discovery"].isin(one_biobank.get(sample.trait, ()))]):
            rival = best_single(sample, settings, alone)
            pairs += [(ONE_BIOBANK, ENSEMBLE, rival), (META_ANALYSIS, sample.scores.at[rival, "score"], rival)]
        rivals[sample.trait] = pairs
    return rivals


def beside_best_single(
    performance: pd.DataFrame, samples: Sequence[Sample], rivals: Mapping[str, list[Pair]]
) -> pd.DataFrame:
    """Return the AUC or R² of each ensemble and of its best single rival, in each group of the test people at home."""
    keys, wanted = ["trait", "cohort", "split", "metric", "discovery", "score"], []
    for sample in development_samples(each for each in samples if ENSEMBLE in each.z):
        place = sample.trait, sample.cohort, "test", headline_metric(sample.kind)
        _, *two = rivals[sample.trait][0]
        wanted += [(*place, *sample.scores.loc[label, keys[-2:]]) for label in two]
    return performance[pd.MultiIndex.from_frame(performance[keys]).isin(wanted)]


def compare_rivals(
    samples: Sequence[Sample], rivals: Mapping[str, list[Pair]], settings: EvaluationSettings, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Compare each pair on test people: by a paired test of AUC or R², and by the difference of log odds ratios.

    The false discovery rate is controlled across traits, for each cohort and comparison.
    """
    compare = partial(_compare, rivals, replace(settings, interval="delong"))
    rows = [row for batch in tasks.local().map(compare, samples) for row in batch]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"cases": "Int64", "p_value": float})
    return table.assign(q_value=table.groupby(_CONTEST)["p_value"].transform(fdr))


def _compare(rivals: Mapping[str, list[Pair]], settings: EvaluationSettings, sample: Sample) -> list[dict[str, Any]]:
    comparators = [(COMPARATOR, ENSEMBLE, label) for label in sample.scores.index[sample.scores["comparator"]]]
    pairs = [pair for pair in [*rivals.get(sample.trait, []), *comparators] if {*pair[1:]} <= {*sample.z}]
    if not pairs or sample.people["y"].isna().all():
        return []
    evaluator = Evaluator(sample, settings, sample.people["split"].isin(["test"]).to_numpy())
    return [
        sample.keys | {"split": "test", "comparison": name} | row
        for name, *two in pairs
        for row in _rows(evaluator, *two)
    ]


def _rows(everyone: Evaluator, score: str, other: str) -> Iterator[dict[str, Any]]:
    evaluator, headline = everyone.having(score, other), headline_metric(everyone.sample.kind)
    metrics = [
        headline,
        *(name for name in metric_names(evaluator.sample, evaluator.settings) if name.startswith("or_")),
    ]
    ours, theirs = evaluator.measure(score, metrics), evaluator.measure(other, metrics)
    for metric in metrics:
        a, b = ours[metric], theirs[metric]
        log_ratio = (
            {"estimate": np.log(a.estimate / b.estimate), "note": a.note or b.note} if metric != headline else {}
        )
        keys: dict[str, Any] = {
            "score": score,
            "other": other,
            "metric": metric,
            "value": a.estimate,
            "other_value": b.estimate,
        }
        keys[SMALLEST_CELL] = min(evaluator.smallest_cell(label, metric) for label in (score, other))
        yield keys | evaluator.counts | (log_ratio or evaluator.compare(score, other).row())


def rival_summary(comparisons: pd.DataFrame, false_discovery_rate: float, shared: Collection[str] = ()) -> pd.DataFrame:
    """Sum up each comparison across traits, and each comparator too if several are `shared` by many traits."""
    published = comparisons[comparisons["comparison"] == COMPARATOR]
    published = published[published["other"].isin(shared)]
    common = published[published.groupby(["cohort", "other"])["trait"].transform("nunique") > 1]
    if common["other"].nunique() > 1:
        comparisons = pd.concat([comparisons, common.assign(comparison=common["other"])], ignore_index=True)
    return across_traits(comparisons, _CONTEST, false_discovery_rate)
