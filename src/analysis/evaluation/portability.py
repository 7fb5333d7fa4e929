"""Which discovery data and method serve each ancestry: paired tests on the same people, and their sum over traits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from analysis.evaluation.across_traits import across_traits, mean_gain
from analysis.evaluation.discovery_sets import Composition, best_powered_single, most_diverse
from analysis.evaluation.performance import EvaluationSettings, Evaluator, headline_metric
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Test, fdr, signed_rank_test

BASELINE, MATCHED, METHOD = "best-powered single ancestry", "matched ancestry", "method"
_CONTEST = ["cohort", "group", "comparison", "discovery", "score", "other_discovery", "other_score", "metric"]
_COLUMNS = ["trait", "cohort", "split", *_CONTEST[1:], "value", "other_value", "estimate", "ci_low", "ci_high"]
_COLUMNS += ["p_value", "q_value", "n", "cases", "note"]

Score = tuple[str, str]  # a discovery set and a method


def comparable_sets(sets: Sequence[Composition], accuracy: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Return these methods' rows of `accuracy`, for traits with a choice of set or several ancestries in one.

    `kind` is single, multi or unstated; `matched` marks a set of the very ancestry that it is judged in.
    """
    described = pd.DataFrame(
        [
            (each.trait, each.name, "single" if each.is_single else "multi" if each.is_multi else "unstated")
            + (each.largest if each.is_single else "",)
            for each in sets
        ],
        columns=["trait", "discovery", "kind", "ancestry"],
    )
    has_choice = described["trait"].duplicated(keep=False) | (described["kind"] == "multi")
    chosen = accuracy[accuracy["score"].isin(methods) & (accuracy["metric"] != "r")].dropna(subset="estimate")
    rows = chosen.merge(described[has_choice].assign(place=range(has_choice.sum())))
    rows = rows.sort_values("place", kind="stable").drop(columns="place")
    return rows.assign(matched=rows.pop("ancestry") == rows["group"])


def compare_sets(
    samples: Sequence[Sample],
    sets: Sequence[Composition],
    methods: Sequence[str],
    european: str,
    settings: EvaluationSettings,
    tasks: Tasks = SERIAL,
) -> pd.DataFrame:
    """Test paired gains in AUC or R² on each ancestry's test people. The first of `methods` is the standard.

    The false discovery rate is controlled over the traits and sets of each cohort, group, comparison and method.
    """
    compare = partial(_compare, sets, methods, european, replace(settings, interval="delong"))
    rows = [row for batch in tasks.local().map(compare, samples) for row in batch]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"cases": "Int64", "p_value": float})
    return table.assign(q_value=table.groupby(["cohort", "group", "comparison", "score"])["p_value"].transform(fdr))


def _compare(
    sets: Sequence[Composition], methods: Sequence[str], european: str, settings: EvaluationSettings, sample: Sample
) -> list[dict[str, Any]]:
    scores = sample.scores[sample.scores["score"].isin(methods)]
    labels = dict(zip(zip(scores["discovery"], scores["score"], strict=True), scores.index, strict=True))
    usable = [each for each in sets if each.trait == sample.trait and (each.name, methods[0]) in labels]
    if not usable or sample.people["y"].isna().all():
        return []
    keys, rows = sample.keys | {"split": "test", "metric": headline_metric(sample.kind)}, []
    for group, people in sample.with_scores(scores.index).split("test").groups():
        evaluator = Evaluator(people, settings)
        for comparison, ours, theirs in _pairs(usable, methods, european, group):
            if ours in labels and ours != theirs:
                both = evaluator.having(labels[ours], labels[theirs])
                names = dict(zip(_CONTEST[1:-1], (group, comparison, *ours, *theirs), strict=True))
                values = [both.measure(labels[each], [keys["metric"]])[keys["metric"]] for each in (ours, theirs)]
                numbers = {"value": values[0].estimate, "other_value": values[1].estimate} | both.counts
                rows.append(keys | names | numbers | both.compare(labels[ours], labels[theirs]).row())
    return rows


def _pairs(
    sets: list[Composition], methods: Sequence[str], european: str, group: str
) -> Iterator[tuple[str, Score, Score]]:
    standard, baseline = methods[0], best_powered_single(sets)
    for each in sets:
        if baseline:
            yield from ((BASELINE, (each.name, method), (baseline.name, standard)) for method in methods)
        yield from ((METHOD, (each.name, method), (each.name, standard)) for method in methods[1:])
        if each.is_single and each.largest == group != european and (twin := _european_twin(each, sets, european)):
            yield MATCHED, (each.name, standard), (twin.name, standard)


def _european_twin(composition: Composition, sets: Sequence[Composition], european: str) -> Composition | None:
    return best_powered_single((other for other in sets if other.studies == composition.studies), european)


def summarise(comparisons: pd.DataFrame, false_discovery_rate: float) -> pd.DataFrame:
    """Sum up each comparison across traits, with the signed-rank test of its gains."""
    summary = across_traits(comparisons, _CONTEST, false_discovery_rate)
    gains = comparisons.dropna(subset="estimate").groupby(_CONTEST, sort=False)["estimate"]
    return summary.assign(signed_rank_p=[signed_rank_test(values).p_value for _, values in gains])


def claimed_gains(
    comparisons: pd.DataFrame, sets: Sequence[Composition], cohort: str, european: str, african: str
) -> dict[str, tuple[Test, str]]:
    """Return the mean gain behind each claim about African ancestry.

    The sets are chosen by their composition, never by their results.
    """
    rows = comparisons[(comparisons["cohort"] == cohort) & (comparisons["group"] == african)]
    by_trait = [[each for each in sets if each.trait == trait] for trait in rows["trait"].unique()]

    def among(column: str, chosen: Sequence[Composition | None]) -> pd.Series:
        return rows[column] == rows["trait"].map({each.trait: each.name for each in chosen if each}).astype(object)

    same_method = rows["score"] == rows["other_score"]
    pooled = [each for each in sets if each.name == EVERYONE and each.is_multi]
    selections = {
        "matched_discovery_gain": (rows["comparison"] == MATCHED)
        & among("discovery", [best_powered_single(_with_twin(each, european), african) for each in by_trait]),
        "multi_ancestry_gain": (rows["comparison"] == BASELINE)
        & same_method
        & among("discovery", pooled)
        & among("other_discovery", [best_powered_single(each, european) for each in by_trait]),
        "prscsx_gain": (rows["comparison"] == METHOD)
        & (rows["score"] == "prscsx")
        & (rows["other_score"] == "prscs")
        & among("discovery", [most_diverse(each) for each in by_trait]),
    }
    gains = {key: mean_gain(rows[chosen]) for key, chosen in selections.items()}
    return {key: gain for key, gain in gains.items() if gain[0].estimable}


def _with_twin(sets: list[Composition], european: str) -> list[Composition]:
    return [each for each in sets if _european_twin(each, sets, european)]


def against_baseline(accuracy: pd.DataFrame, comparisons: pd.DataFrame, level: float, column: str) -> pd.DataFrame:
    """Add `better`, where a score beats the best-powered single-ancestry one with `column` below `level`."""
    keys = ["trait", "cohort", "group", "discovery", "score"]
    tests = comparisons[comparisons["comparison"] == BASELINE]
    won = tests[(tests["estimate"] > 0) & (tests[column] < level)]
    return accuracy.assign(better=pd.MultiIndex.from_frame(accuracy[keys]).isin(pd.MultiIndex.from_frame(won[keys])))
