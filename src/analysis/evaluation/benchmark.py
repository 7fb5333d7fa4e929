"""Which score is best for each trait, whether it is clearly so, and whether one score keeps winning.

Contestants are the imported scores and those fitted on all the discovery data, judged on the same people.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.performance import SMALLEST_CELL, EvaluationSettings, Evaluator, headline_metric
from analysis.evaluation.sample import EVERYONE, MOST_LACK_IT, Sample, mostly_lacking, score_label
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Estimate, cohens_d, fdr, power_from_auc, proportion, sign_test

_CONTEST = ["trait", "cohort"]
_INTERVAL = ["estimate", "ci_low", "ci_high"]
_MEASURED = [*_INTERVAL, "n", "cases"]
ONE_WINNER, TWO_WINNERS, UNDECIDED, UNOPPOSED = "one winner", "two winners", "no clear winner", "only one score"


def rank_scores(performance: pd.DataFrame, samples: Sequence[Sample]) -> pd.DataFrame:
    """Return each contestant's headline row, ranked within its trait and cohort, the development cohort first.

    A score without an estimate keeps its row, unranked; so does one that most people lack, whose estimate is of other
    people and could come first by chance. Equal scores are ranked in the order given.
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
    rank = rows.groupby(_CONTEST)["estimate"].rank(ascending=False, method="first").astype("Int64")
    return rows.assign(rank=rank)


def leader_metrics(performance: pd.DataFrame, ranking: pd.DataFrame) -> pd.DataFrame:
    """Return every metric, among everyone, of the first score in the ranking."""
    first = ranking.sort_values("rank", kind="stable")[["trait", "cohort", "split", "score"]].head(1)
    rows = performance[(performance[["group", "discovery"]] == EVERYONE).all(axis=1)]
    rows = rows[pd.MultiIndex.from_frame(rows[first.columns]).isin(pd.MultiIndex.from_frame(first))]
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
    winners must each beat every score but the other.
    """
    rows = []
    for (trait, cohort), ranked in _ranked(ranking):
        first, second = [*ranked["score"], ""][:2]
        tests = comparisons[(comparisons["trait"] == trait) & (comparisons["cohort"] == cohort)]
        p_values = tests["p_value"].where(tests["estimate"] > 0, 1.0).astype(float)
        rows.append(
            {"trait": trait, "cohort": cohort, "best": first}
            | ranked.iloc[0][["split", "metric", *_MEASURED]].to_dict()
            | {"runner_up": second, "p_one": p_values[tests["score"] == first].max()}
            | {"p_two": p_values[tests["other"] != second].max()}
        )
    columns = [*_CONTEST, "split", "metric", "best", *_MEASURED, "runner_up", "p_one", "p_two"]
    table = pd.DataFrame(rows, columns=columns).astype({"cases": "Int64"})
    for rule in ("one", "two"):
        table[f"q_{rule}"] = table.groupby("cohort")[f"p_{rule}"].transform(fdr).astype(float)
    met = [table["runner_up"] == "", table["q_one"] < false_discovery_rate, table["q_two"] < false_discovery_rate]
    return table.assign(verdict=np.select(met, [UNOPPOSED, ONE_WINNER, TWO_WINNERS], UNDECIDED))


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
    """Return the scores whose whole interval says that a higher score means a lower outcome."""
    no_effect = performance["metric"].map({"auc": 0.5, "r": 0.0}).astype(float)
    rows = performance[(performance["group"] == EVERYONE) & (performance["ci_high"] < no_effect)]
    rows = rows.drop_duplicates(["trait", "discovery", "score"])
    return rows.assign(label=list(map(score_label, rows["discovery"], rows["score"])))


def correlation_pairs(samples: Sequence[Sample]) -> pd.DataFrame:
    """Average Pearson's r for each pair of contestants over the traits that have both, the most alike first.

    Each trait's first cohort is used, and `n` is the fewest people that a pair had in any trait.
    """
    matrices, people = {}, {}
    for sample in sorted(samples, key=lambda sample: sample.role != "development"):
        if sample.trait not in matrices:
            z = sample.main_scores().held_out().z
            z = z.loc[:, z.max() > z.min()]
            if z.shape[1] > 1:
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


def share_won(ranking: pd.DataFrame, samples: Sequence[Sample], method: str) -> Estimate:
    """Return the share of traits where `method` beats the other fitted methods, in each trait's first cohort."""
    fitted = {(each.trait, each.cohort): each.scores.index[each.scores["origin"] == "fitted"] for each in samples}
    won: dict[str, bool] = {}
    for (trait, cohort), ranked in _ranked(ranking):
        methods = [score for score in ranked["score"] if score in fitted[trait, cohort]]
        if method in methods and len(methods) > 1:
            won.setdefault(trait, methods[0] == method)
    return proportion(sum(won.values()), len(won))


def _ranked(ranking: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    contests = ranking[ranking["rank"].notna()].groupby(_CONTEST, sort=False)
    return [(contest, rows.sort_values("rank")) for contest, rows in contests]


def _compare(evaluator: Evaluator, pair: tuple[str, str]) -> dict[str, Any]:
    both = evaluator.having(*pair)
    return {"score": pair[0], "other": pair[1]} | both.counts | both.compare(*pair).row()
