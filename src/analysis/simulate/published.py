"""Stand-ins for published scores: different recipes applied to one consortium's GWAS as it grows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.founders import Region, by_region
from analysis.simulate.large_sample import STANDARD, LargeSample
from analysis.simulate.settings import Published

_MIN_MAF = 0.01


@dataclass(frozen=True)
class _Recipe:
    """A score is a ridge regression on the variants, of a random `coverage`, whose abs(z) passes `threshold`."""

    publication: int
    coverage: float
    threshold: float
    ridge: float


def published_weights(
    published: Published,
    name: str,
    effects: np.ndarray,
    regions: list[Region],
    sampler: LargeSample,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Return weights (variants x scores) for a trait with these effects. Ungenotyped variants get 0."""
    rng = stream(sampler.seed, "published", name)
    recipes = [
        _Recipe(index // published.per_publication, rng.uniform(0.3, 1), rng.uniform(0, 3), 10 ** rng.uniform(-1, 1))
        for index in range(published.scores)
    ]
    sizes = np.geomspace(*published.gwas_n, published.publications)
    pieces = zip(regions, by_region(regions, effects[:, STANDARD]), strict=True)
    weights = np.vstack(tasks.map(partial(_region_weights, sampler, name, sizes, recipes), pieces))
    weights[:, rng.choice(published.scores, published.reversed, replace=False)] *= -1
    return weights


def consortium_gwas(
    name: str, effects: np.ndarray, regions: list[Region], sampler: LargeSample, people: int, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Return beta, se and eaf of every variant, from a GWAS of this many other EUR people; NaN where it is unusable.

    Effects are in SD of the trait per ALT allele, and their errors are correlated as the variants are.
    """
    pieces = zip(regions, by_region(regions, effects[:, STANDARD]), strict=True)
    columns = np.hstack(tasks.map(partial(_region_gwas, sampler, name, people), pieces))
    return pd.DataFrame(columns.T, columns=["beta", "se", "eaf"])


def _region_gwas(sampler: LargeSample, name: str, people: int, piece: tuple[Region, np.ndarray]) -> np.ndarray:
    region, effects = piece
    usable, sd, _, marginal = _marginal_effects(
        sampler, region, effects, np.array([people]), stream(sampler.seed, "consortium", name, region.index)
    )
    columns = np.full((3, len(effects)), np.nan)
    columns[:, usable] = marginal[:, 0] / sd, 1 / (sd * np.sqrt(people)), region.frequencies[STANDARD, usable]
    return columns


def _marginal_effects(
    sampler: LargeSample, region: Region, effects: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the common genotyped variants, their SD and LD, and their standardised effects at each GWAS size."""
    sample = sampler.sample(region, STANDARD)
    sd = np.linalg.norm(sample, axis=0)
    usable = np.flatnonzero(region.genotyped & (sd**2 > 2 * _MIN_MAF * (1 - _MIN_MAF)))
    standardised = sample[:, usable] / sd[usable]
    # Each publication adds people to the last one's, so it inherits that one's sampling error.
    recruits = standardised.T @ rng.standard_normal((len(sample), len(sizes)), np.float32)
    error = np.cumsum(recruits * np.sqrt(np.maximum(np.diff(sizes, prepend=0), 0)), axis=1) / sizes
    marginal = (standardised.T @ (sample @ effects.astype(np.float32)))[:, None] + error
    return usable, sd[usable], standardised.T @ standardised, marginal


def _region_weights(
    sampler: LargeSample, name: str, sizes: np.ndarray, recipes: list[_Recipe], piece: tuple[Region, np.ndarray]
) -> np.ndarray:
    region, effects = piece
    rng = stream(sampler.seed, "published", name, region.index)
    usable, sd, ld, marginal = _marginal_effects(sampler, region, effects, sizes, rng)
    weights = np.zeros((len(effects), len(recipes)))
    for column, recipe in enumerate(recipes):
        beta = marginal[:, recipe.publication]
        z = np.abs(beta) * np.sqrt(sizes[recipe.publication]) * (rng.random(len(beta)) < recipe.coverage)
        chosen = np.flatnonzero(z > recipe.threshold)
        joint = np.linalg.solve(ld[np.ix_(chosen, chosen)] + recipe.ridge * np.eye(len(chosen)), beta[chosen])
        weights[usable[chosen], column] = joint / sd[chosen]
    return weights
