"""A study's results on agreement across its traits and cohorts, and the rows on which a verdict rests."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from analysis.evaluation.agreement.measures import (
    INTERVAL,
    SET_COLUMNS,
    TAIL_COLUMNS,
    Agreement,
    both_tails_by_number,
    independent_rates,
)
from analysis.evaluation.agreement.sets import EXTREMES, HEADLINE, ScoreMatrix, with_headline
from analysis.evaluation.equivalence import all_imported
from analysis.evaluation.sample import EVERYONE
from analysis.stats import Estimate

RESULT_COLUMNS = ["estimate", "ci_low", "ci_high", "note", "split", "n"]
_MOST_NAMED = 6


def agreement_table(results: Iterable[tuple[ScoreMatrix, Agreement]]) -> pd.DataFrame:
    """Put the ICCs and kappas of several traits and cohorts into one table."""
    rows = [matrix.keys | row for matrix, result in results for row in result.measures.to_dict("records")]
    return pd.DataFrame(rows, columns=["trait", "cohort", *SET_COLUMNS, "threshold", *RESULT_COLUMNS, "smallest_cell"])


def tails_table(results: Iterable[tuple[ScoreMatrix, Agreement]]) -> pd.DataFrame:
    """Put the shares in the tails of several traits and cohorts into one table, set by set."""
    rows = [
        matrix.keys | row
        for matrix, result in results
        if with_headline([matrix]) or matrix.judged_sets
        for _, own in result.tails.groupby(["score_set", "top"], sort=False)
        for row in own.to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "split", *TAIL_COLUMNS])


def growth_table(matrices: Iterable[ScoreMatrix], tails: Sequence[float]) -> pd.DataFrame:
    """Show how the share in both tails grows with the number of headline scores."""
    rows = []
    for matrix in with_headline(matrices):
        values = matrix.ratings(matrix.headline)
        for tail in sorted(set(tails)):
            numbers = np.arange(2, values.shape[1] + 1)
            shares = both_tails_by_number(values, tail)[1:], independent_rates(numbers, tail)["top_and_bottom"]
            rows += [[*matrix.keys.values(), tail, *row, len(values)] for row in zip(numbers, *shares, strict=True)]
    columns = ["trait", "cohort", "split", "top", "n_scores", "estimate", "if_independent", "n"]
    return pd.DataFrame(rows, columns=columns)


def concordance_table(measures: pd.DataFrame) -> pd.DataFrame:
    """Lay the results out as the paper does: a row per set, with the ICC and a column of kappa per threshold."""
    keys = ["trait", "cohort", "score_set", "n_scores"]
    rows = measures[measures["group"] == EVERYONE]
    table = rows.loc[rows["metric"] == "icc", [*keys, "estimate", "ci_low", "ci_high"]]
    for threshold, kappas in rows.groupby("threshold", sort=False):
        table = table.merge(kappas[keys].assign(**{f"kappa_{threshold:g}": kappas["estimate"]}), how="left")
    return table.rename(columns={"estimate": "icc"})


def headline_rows(table: pd.DataFrame, cohort: str) -> pd.DataFrame:
    """Keep the rows about the headline set in everyone of one cohort."""
    return table[(table["score_set"] == HEADLINE) & (table["group"] == EVERYONE) & (table["cohort"] == cohort)]


def judged_rows(table: pd.DataFrame, matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """Keep the rows that a verdict may rest on: the headline and extreme sets of a trait that some score predicts.

    The paper's claims are about published scores. Methods fitted to one GWAS share its errors and agree far better,
    so they count only if no trait has several imported scores.
    """
    usable = [each for each in matrices if each.judged_sets]
    parts = {
        (each.sample.trait, each.sample.cohort, name): part
        for each in [each for each in usable if all_imported(each.sample)] or usable
        for name, part in each.judged_sets.items()
    }
    rows = table[table["group"] == EVERYONE]
    named = [parts.get(key) for key in zip(rows["trait"], rows["cohort"], rows["score_set"], strict=True)]
    return rows.assign(score_set=pd.Series(named, rows.index, object)).dropna(subset="score_set")


def over_traits(rows: pd.DataFrame) -> Estimate:
    """Return the headline set's result, or its mean over traits, from `judged_rows`. Several rows give their highest.

    The interval spans those of every trait, and of the extreme sets, so it holds whatever the undecided scores turn
    out to be. A set whose result is withheld could lie anywhere.
    """
    results = rows.groupby(["trait", "score_set"], sort=False)[["n_scores", *INTERVAL]].max().reset_index()
    headline = results[results["score_set"] == HEADLINE].dropna(subset="estimate")
    if headline.empty:
        return Estimate(note="Needs two scores that are not worse than the best, which is shown to predict the trait.")
    note = ", ".join(f"{row.estimate:.2g} for {row.n_scores} scores of {row.trait}" for row in headline.itertuples())
    if len(headline) > _MOST_NAMED:
        note = f"{len(headline)} traits, from {headline['estimate'].min():.2g} to {headline['estimate'].max():.2g}"
    undecided = bool(results["score_set"].isin(EXTREMES).any())
    spans = ["every trait"] * (len(headline) > 1) + ["the undecided scores"] * undecided
    note += f"; the range allows for {' and '.join(spans)}" if spans else ""
    low, high = results["ci_low"].fillna(0).min(), results["ci_high"].fillna(1).max()
    return Estimate(headline["estimate"].mean(), low, high, note=note)


def against_chance(tails: pd.DataFrame) -> pd.DataFrame:
    """Divide the shares of a table of tails by those of independent scores, which grow with their number."""
    return tails.assign(**{name: tails[name] / tails["if_independent"] for name in INTERVAL})
