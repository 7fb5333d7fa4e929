"""How far each person's score moves between posterior draws of the weights (Ding et al. 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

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
    """These are weights and their draws for some of a cohort's variants, with the discovery data's frequencies."""

    variants: np.ndarray
    weights: np.ndarray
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


@dataclass(frozen=True)
class ScoredDraws:
    """This holds people's scores under the weights, and people x draws of them."""

    mean: np.ndarray
    draws: np.ndarray
    dilution: float = 1.0  # one ancestry's genetic values vary so many times as much as their mean over ancestries

    def spread(self, groups: np.ndarray | None = None) -> ScoreSpread:
        """With `groups`, the score and each draw are measured from their mean in the person's group."""
        scores = pd.DataFrame(np.column_stack([self.mean.astype(self.draws.dtype), self.draws]))
        values = (scores if groups is None else scores - scores.groupby(groups).transform("mean")).to_numpy()
        return replace(spread_of(values[:, 1:]), mean=values[:, 0].astype(float))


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


def score_posterior(
    genotypes: Genotypes,
    pooled: Posterior,
    by_ancestry: Mapping[str, Posterior],
    people: pd.DataFrame,
    tasks: Tasks = SERIAL,
) -> ScoredDraws:
    """Score these people, who have a `row` and an `ancestry`, with their ancestry's draws or else the pooled."""

    def scored(posterior: Posterior, rows: pd.Series) -> np.ndarray:
        columns = np.column_stack([posterior.weights.astype(np.float32), posterior.draws])
        return score_draws(genotypes, posterior.variants, columns, posterior.frequencies, rows.to_numpy(int), tasks)

    scores, ratios = scored(pooled, people["row"]), []
    for label, posterior in by_ancestry.items():
        if (members := (people["ancestry"] == label).to_numpy(bool)).any():
            before, scores[members] = scores[members, 1:].var(axis=0).mean(), scored(posterior, people["row"][members])
            ratios += [scores[members, 1:].var(axis=0).mean() / before] if before else []
    return ScoredDraws(scores[:, 0].astype(float), scores[:, 1:], max(1, float(np.median(ratios or 1))))


def spread_of(scores: np.ndarray) -> ScoreSpread:
    """Sum up people x draws of scores."""
    n_draws = scores.shape[1]
    n_batches, mean = min(BATCHES, n_draws), scores.mean(axis=1, dtype=float)
    squares, starts = np.square(scores - mean[:, None]), np.arange(n_batches) * n_draws // n_batches
    by_batch = np.add.reduceat(squares, starts, axis=1) / np.diff(starts, append=n_draws)
    by_batch += (squares.mean(axis=1) - by_batch.mean(axis=1))[:, None]  # batches may differ in size
    return ScoreSpread(mean, by_batch * n_draws / (n_draws - 1))
