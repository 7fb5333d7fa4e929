"""Which score is best for each trait, whether it is clearly so, and whether one score keeps winning.

Contestants are the imported scores and those fitted on all the discovery data, judged on the same people.
"""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from analysis.evaluation.performance import NO_EFFECT, SMALLEST_CELL, EvaluationSettings, Evaluator, headline_metric
from analysis.evaluation.sample import EVERYONE, MOST_LACK_IT, Sample, mostly_lacking, score_label, with_distinct_names
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Estimate, cohens_d, fdr, power_from_auc, proportion, sign_test
from analysis.stats.results import Z_95

_CONTEST = ["trait", "cohort"]
_INTERVAL = ["estimate", "ci_low", "ci_high"]
_MEASURED = [*_INTERVAL, "n", "cases"]
ONE_WINNER, TWO_WINNERS, UNDECIDED, UNOPPOSED = "one winner", "two winners", "no clear winner", "only one score"
NO_SIGNAL = "no score is shown to predict"
REVERSED = "it runs the wrong way"


def rank_scores(performance: pd.DataFrame, samples: Sequence[Sample]) -> pd.DataFrame:
    """Return each contestant's headline row, ranked within its trait and cohort, the development cohort first.

    A score without an estimate keeps its row, unranked; so does one that most people lack, whose estimate is of other
    people and could come first by chance, and one whose R² comes from running the wrong way. Equal scores are ranked
    in the order given.
    """
    contests = pd.DataFrame(
        [
            (sample.trait, sample.cohort, sample.main_scores().held_out_split, headline_metric(sample.kind))
            for sample in sorted(samples, key=lambda sample: sample.role != "development")
        ],
        columns=[*_CONTEST, "split", "metric"],
    )
    overall = performance[(performance["group"] == EVERYONE) & (performance["discovery"] == EVERYONE)]
    rows = contests.merge(overall).drop(columns=["group", "discovery", SMALLEST_CELL], errors="ignore")
    rare = rows.groupby(_CONTEST)["n"].transform(mostly_lacking).astype(bool)
    rows = rows.assign(**rows[_INTERVAL].mask(rare, axis=0), note=rows["note"].mask(rare, MOST_LACK_IT))
    keys, backwards = [*_CONTEST, "split", "score"], overall[(overall["metric"] == "r") & (overall["ci_high"] < 0)]
    turned = pd.Series(pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(backwards[keys])), rows.index)
    rows = rows.assign(**rows[_INTERVAL].mask(turned, axis=0), note=rows["note"].mask(turned, REVERSED))
    rank = rows.groupby(_CONTEST)["estimate"].rank(ascending=False, method="first").astype("Int64")
    return rows.assign(rank=rank)


def first_score(performance: pd.DataFrame) -> pd.DataFrame:
    """Return every metric of the table's first score among everyone: an example that was not picked for its result."""
    rows = performance[performance["group"] == EVERYONE]
    keys = pd.MultiIndex.from_frame(rows[[*_CONTEST, "split", "discovery", "score"]])
    rows = rows[keys.isin(keys[:1])]
    return rows[["trait", "cohort", "score", "metric", "estimate", "ci_low", "ci_high", "note"]]


def compare_leaders(
    ranking: pd.DataFrame, samples: Sequence[Sample], settings: EvaluationSettings, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Test the first and second score of each contest against every score below it, in the same people."""
    rows = []
    by_contest = {(sample.trait, sample.cohort): sample for sample in samples}
    for contest, ranked in _ranked(ranking):
        sample, split = by_contest[contest], ranked["split"].iloc[0]
        evaluator = Evaluator(
            sample, settings, None if split == EVERYONE else sample.people["split"].isin([split]).to_numpy()
        )
        scores = list(ranked["score"])
        pairs = [(score, other) for place, score in enumerate(scores[:2]) for other in scores[place + 1 :]]
        keys = sample.keys | {"split": split, "metric": headline_metric(sample.kind)}
        rows += [keys | row for row in tasks.local().map(partial(_compare, evaluator), pairs)]
    columns = [*_CONTEST, "split", "metric", "score", "other", *_MEASURED, "p_value", "note"]
    return pd.DataFrame(rows, columns=columns).astype({"cases": "Int64"})


def find_winners(ranking: pd.DataFrame, comparisons: pd.DataFrame, *, false_discovery_rate: float) -> pd.DataFrame:
    """Give each contest a verdict, with the false discovery rate controlled across a cohort's traits.

    One winner must beat every other score, so its p value is the largest of those comparisons. Failing that, two
    winners must each beat every score but the other. The best score's interval allows for its having been picked,
    and there is no winner unless that interval lies above no effect.
    """
    rows = []
    for (trait, cohort), ranked in _ranked(ranking):
        first, second = [*ranked["score"], ""][:2]
        tests = comparisons[(comparisons["trait"] == trait) & (comparisons["cohort"] == cohort)]
        p_values = tests["p_value"].where(tests["estimate"] > 0, 1.0).astype(float)
        rows.append(
            {"trait": trait, "cohort": cohort, "best": first}
            | ranked.iloc[0][["split", "metric", *_MEASURED]].to_dict()
            | _allowing_for_picking(ranked.iloc[0], len(ranked))
            | {"runner_up": second, "p_one": p_values[tests["score"] == first].max()}
            | {"p_two": p_values[tests["other"] != second].max()}
        )
    columns = [*_CONTEST, "split", "metric", "best", *_MEASURED, "runner_up", "p_one", "p_two"]
    table = pd.DataFrame(rows, columns=columns).astype({"cases": "Int64"})
    for rule in ("one", "two"):
        table[f"q_{rule}"] = table.groupby("cohort")[f"p_{rule}"].transform(fdr).astype(float)
    met = [table["runner_up"] == "", table["q_one"] < false_discovery_rate, table["q_two"] < false_discovery_rate]
    useless = ~(table["ci_low"] > table["metric"].map(NO_EFFECT).astype(float))
    return table.assign(verdict=np.select([useless, *met], [NO_SIGNAL, UNOPPOSED, ONE_WINNER, TWO_WINNERS], UNDECIDED))


def _allowing_for_picking(row: pd.Series, scores: int) -> dict[str, float]:
    """Widen an interval by Bonferroni's rule, so that it holds whichever of these scores was picked."""
    if scores == 1:
        return {}
    wider = -ndtri(0.025 / scores) / Z_95
    if row["metric"] == "r2":  # its root is near normal, and its lower end may have been folded at zero
        root = np.sqrt(row["estimate"])
        reach = wider * (np.sqrt(row["ci_high"]) - root)
        return {"ci_low": max(root - reach, 0) ** 2, "ci_high": min(root + reach, 1) ** 2}
    return {end: np.clip(row["estimate"] + wider * (row[end] - row["estimate"]), 0, 1) for end in _INTERVAL[1:]}


def predicted(ranking: pd.DataFrame, winners: pd.DataFrame) -> pd.DataFrame:
    """Keep the contests in which a score is shown to predict. Among scores of noise, coming first means nothing."""
    contests = pd.MultiIndex.from_frame(winners.loc[winners["verdict"] != NO_SIGNAL, _CONTEST])
    return ranking[pd.MultiIndex.from_frame(ranking[_CONTEST]).isin(contests)]


def mark_winners(ranking: pd.DataFrame, winners: pd.DataFrame) -> pd.DataFrame:
    """Return the ranking with the verdict beside each score that shares in it."""
    rows = ranking.merge(winners[[*_CONTEST, "verdict"]], how="left", on=_CONTEST)
    places = rows["verdict"].map({ONE_WINNER: 1, TWO_WINNERS: 2}).astype(float)
    return rows.assign(verdict=rows["verdict"].where(rows["rank"].astype(float) <= places, ""))


def best_counts(marked: pd.DataFrame) -> pd.DataFrame:
    """Count the traits that each score contested, won, won significantly, and shared as one of two winners."""
    ranked = marked[marked["rank"].notna()]
    ranked = ranked[ranked.groupby(_CONTEST)["rank"].transform("size") > 1]
    outcomes = ranked[["cohort", "score"]].assign(
        traits=1,
        best=(ranked["rank"] == 1).astype(int),
        sole_winner=(ranked["verdict"] == ONE_WINNER).astype(int),
        one_of_two=(ranked["verdict"] == TWO_WINNERS).astype(int),
    )
    counts = outcomes.groupby(["cohort", "score"], sort=False, as_index=False).sum()
    return counts.iloc[np.lexsort([-counts["best"], pd.factorize(counts["cohort"])[0]])].reset_index(drop=True)


def sign_tests(ranking: pd.DataFrame) -> pd.DataFrame:
    """Test how often the more frequent winner wins, for each pair of scores that differ on two traits or more."""
    rows = []
    for cohort, part in ranking.groupby("cohort", sort=False):
        wide = part.pivot(index="trait", columns="score", values="estimate")
        shared = {score: values.to_numpy() for score, values in wide.items() if values.count() > 1}
        for a, b in combinations(shared, 2):
            wins = {a: int((shared[a] > shared[b]).sum()), b: int((shared[b] > shared[a]).sum())}
            score, other = (a, b) if wins[a] >= wins[b] else (b, a)
            if (traits := wins[a] + wins[b]) > 1:
                rows.append((cohort, score, other, wins[score], traits, sign_test(wins[score], traits).p_value))
    table = pd.DataFrame(rows, columns=["cohort", "score", "other", "wins", "traits", "p_value"])
    table["q_value"] = table.groupby("cohort")["p_value"].transform(fdr)
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def power_table(ranking: pd.DataFrame, *, alpha: float) -> pd.DataFrame:
    """Return each disease's power to tell its best score's AUC from 0.5, were that AUC true."""
    best = ranking[(ranking["metric"] == "auc") & ranking["rank"].isin([1])]
    table = best[[*_CONTEST, "split", "score", "n", "cases"]].assign(auc=best["estimate"])
    power = [power_from_auc(row.auc, row.cases, row.n - row.cases, alpha) for row in table.itertuples()]
    return table.assign(cohens_d=table["auc"].map(cohens_d), power=power)


def wrong_direction(performance: pd.DataFrame) -> pd.DataFrame:
    """Return the scores for which a higher value means a lower outcome, allowing for how many were tried."""
    rows = performance[(performance["group"] == EVERYONE) & performance["metric"].isin(["auc", "r"])]
    tried = rows.groupby("trait")["estimate"].transform("count").clip(lower=1).astype(float)
    reach = -ndtri(0.025 / tried) / Z_95 * (rows["ci_high"] - rows["estimate"])
    rows = rows[rows["estimate"] + reach < rows["metric"].map(NO_EFFECT).astype(float)]
    rows = rows.drop_duplicates(["trait", "discovery", "score"])
    return rows.assign(label=list(map(score_label, rows["discovery"], rows["score"], strict=False)))


def correlation_pairs(samples: Sequence[Sample], shared: Collection[str] = ()) -> pd.DataFrame:
    """Average Pearson's r for each pair of contestants over the traits that have both, the most alike first.

    Each trait's first cohort is used, and `n` is the fewest people that a pair had in any trait. Imported scores of
    different traits are different scores, unless their name is in `shared`.
    """
    matrices, people = {}, {}
    for sample in sorted(samples, key=lambda sample: sample.role != "development"):
        if sample.trait not in matrices:
            z = sample.main_scores().held_out().z
            z = z.loc[:, z.max() > z.min()]
            if z.shape[1] > 1:
                own = pd.DataFrame({"trait": sample.trait, "score": z.columns})
                z = z.set_axis(list(with_distinct_names(own, samples, shared)["score"]), axis=1)
                known = z.notna().to_numpy(np.float32)
                # pandas copes with missing values, but is far slower.
                matrix = np.corrcoef(z.to_numpy(), rowvar=False) if known.all() else z.corr()
                matrices[sample.trait] = pd.DataFrame(matrix, z.columns, z.columns)
                people[sample.trait] = pd.DataFrame(known.T @ known, z.columns, z.columns)
    if not matrices:
        return pd.DataFrame(columns=["score", "other", "correlation", "n"])
    mean = pd.concat(matrices.values()).groupby(level=0, sort=False).mean()
    fewest = pd.concat(people.values()).groupby(level=0, sort=False).min()
    names, (first, second) = mean.columns, np.triu_indices(mean.shape[1], 1)
    values = {
        name: each.loc[names, names].to_numpy(float)[first, second]
        for name, each in (("correlation", mean), ("n", fewest))
    }
    pairs = pd.DataFrame({"score": names[first], "other": names[second], **values})
    return pairs.dropna().sort_values("correlation", ascending=False, kind="stable", ignore_index=True)


def share_won(ranking: pd.DataFrame, fits: pd.DataFrame, method: str) -> tuple[Estimate, str]:
    """Return the share of traits where `method` beats the other fitted methods, and words that name them.

    Each trait's first cohort is used. `fits` has a row for each method that was tried, and a failed fit is a loss.
    """
    tried = fits[fits["discovery"] == EVERYONE].groupby("trait")["score"].agg(set)
    best: dict[str, str] = {}
    rivals: set[str] = set()
    failed = 0
    for (trait, _), ranked in _ranked(ranking):
        methods = [score for score in ranked["score"] if score in tried.get(trait, ())]
        if trait not in best and method in tried.get(trait, ()) and {*methods} - {method}:
            best[trait], failed = methods[0], failed + (method not in methods)
            rivals |= {*methods} - {method}
    won = sum(score == method for score in best.values())
    words = f"best for {won} of {len(best)} traits, against {', '.join(sorted(rivals))}"
    return proportion(won, len(best)), words + f"; it failed for {failed}" * bool(failed)


def _ranked(ranking: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    contests = ranking[ranking["rank"].notna()].groupby(_CONTEST, sort=False)
    return [(contest, rows.sort_values("rank")) for contest, rows in contests]


def _compare(evaluator: Evaluator, pair: tuple[str, str]) -> dict[str, Any]:
    both = evaluator.having(*pair)
    return {"score": pair[0], "other": pair[1]} | both.counts | both.compare(*pair).row()
