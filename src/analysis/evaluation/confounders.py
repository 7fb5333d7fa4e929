"""Columns that no model adjusts for, but that explain much of both a score and the outcome."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from analysis.evaluation.sample import Sample, ancestry_covariates, demographics
from analysis.genetics.covariates import LEVELS
from analysis.stats.regression import residualise

# Another disease or a treatment goes with a true score too, but seldom explains this much of it.
_OF_SCORE, _OF_OUTCOME, _CHANCE = 0.05, 0.005, 1e-4


def unadjusted_confounders(samples: Iterable[Sample], others: pd.DataFrame, pcs: int) -> pd.DataFrame:
    """List each such column, with the score that it explains most, and the share of variance of each.

    `others` has cohort, id and the level numbers of the candidate columns. The shares are of what ancestry, age, sex
    and the covariates leave, less what so many levels would explain by chance.
    """
    rows = []
    for sample in (each.with_outcome() for each in samples):
        own = others[others["cohort"] == sample.cohort].set_index("id").drop(columns="cohort").dropna(axis=1)
        if own.empty or sample.people.empty:
            continue
        terms = ancestry_covariates(sample.people, pcs).join(demographics(sample.people)).astype(float)
        design = terms.fillna(terms.mean()).dropna(axis=1).to_numpy()
        outcome, scores = residualise(sample.y[:, None], design), None
        for name, column in own.reindex(sample.people["id"]).items():
            if (of_outcome := _explained(outcome, column)[0]) < _OF_OUTCOME:
                continue
            if scores is None:
                scores = residualise(sample.z.fillna(sample.z.mean()).fillna(0).to_numpy(float), design)
            if (shares := _explained(scores, column)).max() >= _OF_SCORE:
                found = (str(name).removeprefix(LEVELS), sample.z.columns[shares.argmax()], shares.max(), of_outcome)
                rows.append((sample.trait, sample.cohort, *found, len(sample.y)))
    return pd.DataFrame(rows, columns=["trait", "cohort", "column", "score", "share_of_score", "share_of_outcome", "n"])


def _explained(residuals: np.ndarray, levels: pd.Series) -> np.ndarray:
    """Return the adjusted R² of the levels for each column, or 0 where chance could give it."""
    by_level = pd.DataFrame(residuals).groupby(levels.to_numpy())
    between, within = by_level.ngroups - 1, len(residuals) - by_level.ngroups
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (by_level.size().to_numpy() @ by_level.mean().to_numpy() ** 2) / np.square(residuals).sum(axis=0)
        share = np.minimum(share, 1 - 1e-12)
        p = fdtrc(between, within, share / (1 - share) * within / between)
        return np.where(p < _CHANCE, 1 - (1 - share) * (between + within) / within, 0)
