"""How far each person's score moves between posterior draws of the weights (Ding et al. 2023)."""

from dataclasses import dataclass

import numpy as np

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


def score_spread(
    genotypes: Genotypes,
    variants: np.ndarray,
    draws: np.ndarray,
    frequencies: np.ndarray,
    people: np.ndarray,
    tasks: Tasks = SERIAL,
) -> ScoreSpread:
    """Score people with every draw, which is per ALT allele. `draws` is variants x draws, and may be mapped.

    Each draw's score is measured from that of the average genotype at the discovery data's `frequencies`. Otherwise its
    variance would depend on which allele is counted.
    """
    n_draws = draws.shape[1]
    if n_draws < 2:
        raise ValueError(f"A variance needs at least two draws, not {n_draws}.")
    centre = sum(2 * frequencies[chunk] @ draws[chunk] for chunk in variant_chunks(np.arange(len(draws)), n_draws))
    n_batches = min(BATCHES, n_draws)
    starts = np.arange(n_batches) * n_draws // n_batches
    mean, by_batch = np.empty(len(people)), np.empty((len(people), n_batches))
    for start in range(0, len(people), PEOPLE_PER_PASS):
        block = slice(start, start + PEOPLE_PER_PASS)
        scores = weighted_sums(genotypes, variants, draws, frequencies, people[block], tasks) - centre
        mean[block] = scores.mean(axis=1)
        squares = np.square(scores - mean[block, None])
        by_batch[block] = np.add.reduceat(squares, starts, axis=1) * n_batches / (n_draws - 1)
    return ScoreSpread(mean, by_batch)
