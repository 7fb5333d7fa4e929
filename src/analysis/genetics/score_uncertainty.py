"""How far each person's score moves between posterior draws of the weights (Ding et al. 2023)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.chunks import variant_chunks
from analysis.genetics.scoring.sums import weighted_sums
from analysis.runtime.tasks import SERIAL, Tasks

BATCHES = 20  # of consecutive draws; their spread measures the error of having few, correlated draws
PEOPLE_PER_PASS = 100_000


@dataclass(frozen=True)
class Posterior:
    """These are draws of the weights for some of a cohort's variants, with the discovery data's allele frequencies."""

    variants: np.ndarray
    draws: np.ndarray
    frequencies: np.ndarray


@dataclass(frozen=True)
class ScoreSpread:
    mean: np.ndarray  # each person's posterior mean score, from the centre
    by_batch: np.ndarray  # people x batches, whose mean is the posterior variance

    @property
    def variance(self) -> np.ndarray:
        return self.by_batch.mean(axis=1)

    def reliability(self, people: np.ndarray) -> float:
        """Return the share of a draw's variance among these people that all the draws have in common."""
        common = self.mean[people].var()
        total = common + self.by_batch[people].mean()
        return float(common / total) if total > 0 else np.nan


def score_draws(
    genotypes: Genotypes,
    variants: np.ndarray,
    draws: np.ndarray,
    frequencies: np.ndarray,
    people: np.ndarray,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Return people x draws of scores. `draws` is variants x draws, per ALT allele, and may be a memory map.

    Each draw's score is measured from that of the average genotype at the discovery data's `frequencies`. Otherwise its
    variance would depend on which allele is counted.
    """
    n_draws = draws.shape[1]
    if n_draws < 2:
        raise ValueError(f"A variance needs at least two draws, not {n_draws}.")
    centre = sum(2 * frequencies[chunk] @ draws[chunk] for chunk in variant_chunks(np.arange(len(draws)), n_draws))
    scores = np.empty((len(people), n_draws), np.float32)
    for start in range(0, len(people), PEOPLE_PER_PASS):
        block = slice(start, start + PEOPLE_PER_PASS)
        scores[block] = weighted_sums(genotypes, variants, draws, frequencies, people[block], tasks) - centre
    return scores


def spread_of(scores: np.ndarray, groups: np.ndarray | None = None) -> ScoreSpread:
    """Sum up people x draws of scores. With `groups`, each draw is measured from its mean in the person's group."""
    if groups is not None:
        scores = scores - pd.DataFrame(scores).groupby(np.asarray(groups)).transform("mean").to_numpy()
    n_draws = scores.shape[1]
    n_batches, mean = min(BATCHES, n_draws), scores.mean(axis=1, dtype=float)
    squares = np.add.reduceat(np.square(scores - mean[:, None]), np.arange(n_batches) * n_draws // n_batches, axis=1)
    return ScoreSpread(mean, squares * n_batches / (n_draws - 1))
