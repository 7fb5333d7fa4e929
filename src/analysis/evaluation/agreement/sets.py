"""Which scores, and which people, agreement is measured on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.agreement.measures import group_rows
from analysis.evaluation.equivalence import ASSOCIATED, EQUIVALENT, IMPORTED, INSIGNIFICANT, NEGATIVE, UNDECIDED
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.evaluation.sampling import sampling_weights
from analysis.stats.results import Z_95

HEADLINE = "headline"
EXTREMES = "most_alike", "least_alike"
NOT_WORSE = "not shown to be worse than the best"
NO_PREDICTION = "no score is shown to predict the trait, so all that do not run against the rest"
_UNEQUAL = 2  # the ratio of sampling weights from which people are thinned


@dataclass(frozen=True)
class ScoreMatrix:
    """These people have every score. `percentiles` has the shape of the sample's `z`, and `sets` hold its labels."""

    sample: Sample
    percentiles: pd.DataFrame
    sets: dict[str, list[str]]
    basis: str = ""  # how the headline set was chosen
    contrary: Sequence[str] = ()
    accuracy: pd.Series | None = None  # cross-validated, by label
    prefix: str = ""  # of the names of its headline and extreme sets, if another matrix has the trait's own

    @property
    def keys(self) -> dict[str, Any]:
        return self.sample.keys | {"split": self.sample.held_out_split}

    @property
    def headline(self) -> list[str]:
        return self.sets.get(HEADLINE, [])

    @property
    def judged_sets(self) -> dict[str, str]:
        """Name the sets that a verdict may rest on, each with its part: the headline, or one of the extremes."""
        predicts = self.basis == NOT_WORSE and len(self.sets[self.prefix + HEADLINE]) > 1 and len(self.percentiles) > 2
        return {self.prefix + name: name for name in (HEADLINE, *EXTREMES) if predicts}

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """Return the row numbers of everyone, and then of each ancestry."""
        return group_rows(self.sample.people["ancestry"])

    def ratings(self, labels: Sequence[str]) -> np.ndarray:
        """Return people x scores, stored score by score."""
        return self.percentiles[list(labels)].to_numpy(float)


def contrary_scores(z: pd.DataFrame) -> list[str]:
    """Name the scores whose correlation with the sum of the others is clearly negative, the most contrary first.

    They are taken out one at a time, and only while they are a minority: half against half has no answer.
    """
    if len(z) < 4 or not (z.max() > z.min()).all():
        return []
    correlations = np.atleast_2d(np.corrcoef(z.to_numpy(float), rowvar=False))
    contrary: list[str] = []
    kept = list(range(z.shape[1]))
    while 2 * (len(contrary) + 1) < z.shape[1]:
        among = correlations[np.ix_(kept, kept)]
        with_others = among.sum(axis=1) - 1
        against_rest = with_others / np.sqrt(np.maximum(among.sum() - 2 * with_others - 1, 1e-12))
        if against_rest.min() > -Z_95 / np.sqrt(len(z)):
            break
        contrary.append(z.columns[kept.pop(int(against_rest.argmin()))])
    return contrary


def score_matrix(sample: Sample, percentiles: pd.DataFrame, verdicts: pd.DataFrame | None) -> ScoreMatrix:
    """Choose the sets. `verdicts` are this trait and cohort's rows of the equivalence analysis, by label, if any.

    The headline set is the scores that are not shown to be worse than the best. Those shown to be equivalent would not
    do: in a small cohort they are the near-copies of the best, which agree for that reason alone. Without verdicts it
    is the scores that do not run against the rest, or against the outcome.
    """
    labels, contrary = list(sample.z.columns), contrary_scores(sample.z)
    sets: dict[str, list[str]] = {}
    basis, accuracy = "all that do not run against the rest", None
    if verdicts is not None and len(verdicts := verdicts[verdicts.index.isin(labels)]):
        accuracy = verdicts["accuracy"]
        if verdicts[ASSOCIATED].any():
            sets = {name: list(verdicts.index[verdicts[name]]) for name in verdicts.select_dtypes(bool)}
        if (verdicts["verdict"] != "").any():
            basis, contrary = NOT_WORSE, list(verdicts.index[verdicts["note"] == NEGATIVE]) or contrary
            headline = list(verdicts.index[verdicts["verdict"].isin([EQUIVALENT, UNDECIDED])])
            sure = list(verdicts.index[verdicts["verdict"] == EQUIVALENT]) or [accuracy[headline].idxmax()]
            sets = {HEADLINE: headline, EVERYONE: labels, **sets, **_extreme_sets(sample.z[headline], sure)}
            return ScoreMatrix(sample, percentiles, sets, basis, contrary, accuracy)
        if verdicts[ASSOCIATED].any() or verdicts["note"].isin([NEGATIVE, INSIGNIFICANT]).any():
            basis = NO_PREDICTION
    sets = {HEADLINE: [label for label in labels if label not in contrary], EVERYONE: labels, **sets}
    return ScoreMatrix(sample, percentiles, sets, basis, contrary, accuracy)


def as_imported(matrix: ScoreMatrix) -> ScoreMatrix:
    """Name the sets of a matrix of imported scores apart from those that hold fitted scores too."""
    prefix = f"{IMPORTED}_"
    judged = {prefix + name: matrix.sets[name] for name in matrix.judged_sets if name in matrix.sets}
    basis = matrix.basis if judged else ""
    return replace(matrix, sets={IMPORTED: matrix.sets[EVERYONE], **judged}, basis=basis, contrary=(), prefix=prefix)


def _extreme_sets(z: pd.DataFrame, sure: Sequence[str]) -> dict[str, list[str]]:
    """Return the sets that would agree most and least, of those that hold the `sure` scores and any of the others.

    The others join one at a time, in order of their correlation with the set so far.
    """
    if len(sure) == z.shape[1]:
        return {}
    sets, correlations = {}, np.corrcoef(z.to_numpy(float), rowvar=False)
    for name, sign in zip(EXTREMES, (1, -1), strict=True):
        order = list(z.columns.get_indexer(sure))
        while len(order) < z.shape[1]:
            fit = sign * correlations[order].sum(axis=0)
            fit[order] = -np.inf
            order.append(int(fit.argmax()))
        sizes = range(max(2, len(sure)), len(order) + 1)
        means = [(correlations[np.ix_(order[:k], order[:k])].sum() - k) / (k * (k - 1)) for k in sizes]
        sets[name] = list(z.columns[sorted(order[: sizes[int(np.argmax(sign * np.array(means)))]])])
    return sets


def as_population(matrix: ScoreMatrix, rng: np.random.Generator) -> ScoreMatrix:
    """Keep each person with a chance in proportion to their sampling weight, if the weights differ much.

    Oversampled cases are high on every score at once, which would pass for agreement.
    """
    sample = matrix.sample
    weights = sampling_weights(sample.people, sample.y, sample.prevalence)
    if not weights.any() or weights.max() < _UNEQUAL * weights[weights > 0].min():
        return matrix
    kept = rng.random(len(weights)) < weights / weights.max()
    return replace(matrix, sample=sample.where(kept), percentiles=matrix.percentiles[kept])


def with_headline(matrices: Iterable[ScoreMatrix], fewest: int = 2) -> list[ScoreMatrix]:
    """Keep the matrices that have several scores, of which at least `fewest` are in the headline set."""
    return [
        each
        for each in matrices
        if len(each.headline) >= fewest and each.percentiles.shape[1] > 1 and len(each.percentiles) > 2
    ]


def publication_years(scores: pd.DataFrame) -> pd.Series:
    """Return each score's year by label, or NaN where the date is unknown."""
    return pd.to_datetime(scores["date"]).dt.year.astype(float)


def headline_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    rows = [
        [*matrix.sample.keys.values(), len(matrix.sets[EVERYONE]), len(matrix.headline), matrix.basis, matrix.headline]
        for matrix in with_headline(matrices, fewest=1)
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "n_scores", "in_headline", "basis", "scores"])


def contrary_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """List the scores that run against the rest, and say what became of them."""
    rows = []
    for matrix in filter(lambda each: each.contrary, matrices):
        kept = ", ".join(label for label in matrix.contrary if label in matrix.headline)
        fate = f"The outcome keeps {kept} in the headline set." if kept else "They are not in the headline set."
        rows.append(matrix.sample.keys | {"scores": matrix.contrary, "fate": fate})
    return pd.DataFrame(rows)
