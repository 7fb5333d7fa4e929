"""Which scores agree with which, and whether their publication, year or accuracy explains it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.evaluation.agreement.measures import IccKind, robust_icc
from analysis.evaluation.agreement.sets import ScoreMatrix, publication_years, with_headline
from analysis.evaluation.agreement.tables import RESULT_COLUMNS
from analysis.runtime.seeds import stream
from analysis.stats import Test

PairTest = Literal["permutation", "independent_pairs"]
_FEWEST_SCORES = 4
_COMBINE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "same_publication": lambda first, second: (first == second).astype(float),
    "earlier_year": np.minimum,
    "performance_gap": lambda first, second: np.abs(first - second),
}


def by_source_table(matrices: Iterable[ScoreMatrix], *, kind: IccKind) -> pd.DataFrame:
    """Return the ICC of the headline scores of one publication, of one year, and of each year onwards."""
    rows = [
        matrix.keys
        | {"selection": selection, "source": source, "n_scores": len(labels), "n": len(matrix.percentiles)}
        | robust_icc(matrix.ratings(labels), kind).row()
        for matrix in with_headline(matrices)
        for selection, source, labels in _sources(matrix.sample.scores.loc[matrix.headline])
        if len(labels) > 1
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "selection", "source", "n_scores", *RESULT_COLUMNS])


def _sources(scores: pd.DataFrame) -> Iterator[tuple[str, str, list[str]]]:
    years = publication_years(scores)
    for year in sorted(years.dropna().unique()):
        yield "since year", f"{year:.0f}", list(years.index[years >= year])
    for year, members in years.groupby(years):
        yield "in year", f"{year:.0f}", list(members.index)
    for publication, members in scores.groupby("publication", observed=True):
        yield "publication", str(publication), list(members.index)


def correlation_matrix(matrix: ScoreMatrix) -> pd.DataFrame:
    """Return Pearson's r between the headline scores' percentiles."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return pd.DataFrame(
            np.corrcoef(matrix.ratings(matrix.headline), rowvar=False), matrix.headline, matrix.headline
        )


def pair_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """Return a row for each pair of headline scores, with its correlation and what might explain it."""
    tables = []
    for matrix in with_headline(matrices):
        labels, (first, second) = np.array(matrix.headline, object), np.triu_indices(len(matrix.headline), 1)
        pairs = {"score": labels[first], "other": labels[second]}
        pairs["correlation"] = correlation_matrix(matrix).to_numpy()[first, second]
        for name, values in _attributes(matrix).items():
            unknown = np.isnan(values[first] + values[second])
            pairs[name] = np.where(unknown, np.nan, _COMBINE[name](values[first], values[second]))
        tables.append(pd.DataFrame(matrix.keys | pairs | {"n": len(matrix.percentiles)}))
    columns = ["trait", "cohort", "split", "score", "other", "correlation", *_COMBINE, "n"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _attributes(matrix: ScoreMatrix) -> dict[str, np.ndarray]:
    scores = matrix.sample.scores.loc[matrix.headline]
    publications = pd.factorize(scores["publication"])[0]
    accuracy = pd.Series(dtype=float) if matrix.accuracy is None else matrix.accuracy
    return {
        "same_publication": np.where(publications < 0, np.nan, publications),
        "earlier_year": publication_years(scores).to_numpy(),
        "performance_gap": accuracy.reindex(matrix.headline).to_numpy(float),
    }


def pair_tests(pairs: pd.DataFrame, *, test: PairTest, permutations: int, seed: int) -> pd.DataFrame:
    """Return Spearman's correlation, over pairs, between their agreement and each explanation."""
    rows: list[dict[str, Any]] = []
    for (trait, cohort), table in pairs.groupby(["trait", "cohort"], sort=False):
        for name in _COMBINE:
            known = table.dropna(subset=["correlation", name])
            result = pair_test(known, name, test, permutations, stream(seed, "pairs", trait, cohort, name))
            row = {"trait": trait, "cohort": cohort, "explanation": name, "pairs": len(known), "rho": result.estimate}
            row["n"] = table["n"].iloc[0]
            if name == "same_publication":
                medians = known.groupby(name)["correlation"].median()
                row |= {"median_r_same": medians.get(1.0), "median_r_different": medians.get(0.0)}
            rows.append(row | {"p_value": result.p_value, "note": result.note})
    numbers = dict.fromkeys(["rho", "p_value", "median_r_same", "median_r_different"], float)
    return pd.DataFrame(rows, columns=["trait", "cohort", "explanation", "pairs", *numbers, "note", "n"]).astype(
        numbers
    )


def pair_test(pairs: pd.DataFrame, name: str, test: PairTest, permutations: int, rng: np.random.Generator) -> Test:
    """`pairs` holds every pair of some scores. Pairs that share a score are dependent, so scores are permuted."""
    places, labels = pd.factorize(pd.concat([pairs["score"], pairs["other"]]))
    if len(labels) < _FEWEST_SCORES:
        return Test.not_estimable(f"it is known for fewer than {_FEWEST_SCORES} scores")
    ranks = pairs[["correlation", name]].rank().to_numpy().T
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    if not ranks.any(axis=1).all():
        return Test.not_estimable("all pairs are alike")
    agreement, explanation = ranks / np.linalg.norm(ranks, axis=1, keepdims=True)
    rho = float(agreement @ explanation)
    if test == "independent_pairs":
        return Test(rho, p_value=_p_if_independent(pairs["correlation"], pairs[name], name == "same_publication"))
    first, second = places.reshape(2, -1)
    square = np.zeros((len(labels), len(labels)))
    square[first, second] = square[second, first] = explanation
    orders = (rng.permutation(len(labels)) for _ in range(permutations))
    as_extreme = sum(abs(agreement @ square[order[first], order[second]]) >= abs(rho) - 1e-12 for order in orders)
    return Test(rho, p_value=(1 + as_extreme) / (1 + permutations))


def _p_if_independent(correlations: pd.Series, explanation: pd.Series, two_groups: bool) -> float:
    from scipy.stats import mannwhitneyu, spearmanr

    if two_groups:
        return float(mannwhitneyu(correlations[explanation == 1], correlations[explanation == 0]).pvalue)
    return float(spearmanr(correlations, explanation).pvalue)
