"""Stand-ins for published scores: different recipes, applied to GWAS that share a part of their people."""

from collections.abc import Mapping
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


class _CommonVariants:
    """A region's common genotyped variants in EUR people, on which every outside GWAS is run."""

    def __init__(self, sampler: LargeSample, region: Region) -> None:
        self.sample = sampler.sample(region, STANDARD)
        sd = np.linalg.norm(self.sample, axis=0)
        self.rows = np.flatnonzero(region.genotyped & (sd**2 > 2 * _MIN_MAF * (1 - _MIN_MAF)))
        self.sd = sd[self.rows]
        self.standardised = self.sample[:, self.rows] / self.sd

    def gwas(self, effects: np.ndarray, sizes: np.ndarray, overlap: float, rng: np.random.Generator) -> np.ndarray:
        """Return standardised marginal effects (variants x sizes), with errors correlated as the variants are."""
        shape = len(self.sample), len(sizes)
        # The consortium adds people for each publication, whose shared part so inherits the last one's sampling error.
        recruits = self.standardised.T @ rng.standard_normal(shape, np.float32)
        shared = np.cumsum(recruits * np.sqrt(np.maximum(np.diff(sizes, prepend=0), 0)), axis=1) / sizes
        own = self.standardised.T @ rng.spawn(1)[0].standard_normal(shape, np.float32) / np.sqrt(sizes)
        true = self.standardised.T @ (self.sample @ effects.astype(np.float32))
        return true[:, None] + np.sqrt(overlap) * shared + np.sqrt(1 - overlap) * own


def published_weights(
    published: Mapping[str, Published],
    effects: Mapping[str, np.ndarray],
    regions: list[Region],
    sampler: LargeSample,
    tasks: Tasks = SERIAL,
) -> dict[str, np.ndarray]:
    """Return each trait's weights (variants x scores). Ungenotyped variants get 0."""
    if not published:
        return {}
    streams = {name: stream(sampler.seed, "published", name) for name in published}
    plans = {name: (each, _draw_recipes(each, streams[name])) for name, each in published.items()}
    standard = np.column_stack([effects[name][:, STANDARD] for name in published])
    pieces = zip(regions, by_region(regions, standard), strict=True)
    parts = tasks.map(partial(_region_weights, sampler, plans), pieces)
    weights = {}
    for name, each in published.items():
        joint, marginal, z = np.concatenate([part[name] for part in parts], axis=1)
        empty = np.flatnonzero(~joint.any(axis=0))  # in a weak GWAS no variant may pass: take the strongest
        strongest = z[:, empty].argmax(axis=0)
        joint[strongest, empty] = marginal[strongest, empty]
        joint[:, streams[name].choice(each.scores, each.reversed, replace=False)] *= -1
        weights[name] = joint
    return weights


def _draw_recipes(published: Published, rng: np.random.Generator) -> list[_Recipe]:
    return [
        _Recipe(
            index // published.per_publication,
            rng.uniform(*published.coverage),
            rng.uniform(0, 3),
            10 ** rng.uniform(-1, 1),
        )
        for index in range(published.scores)
    ]


def _region_weights(
    sampler: LargeSample, plans: Mapping[str, tuple[Published, list[_Recipe]]], piece: tuple[Region, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return, by trait, the weights, the marginal effects and abs(z), stacked as (3, variants, scores)."""
    region, effects = piece
    common = _CommonVariants(sampler, region)
    ld, results = common.standardised.T @ common.standardised, {}
    for (name, (published, recipes)), own in zip(plans.items(), effects.T, strict=True):
        rng = stream(sampler.seed, "published", name, region.index)
        sizes = np.geomspace(*published.gwas_n, published.publications)
        marginal = common.gwas(own, sizes, published.overlap, rng)
        results[name] = np.zeros((3, len(effects), len(recipes)))
        for column, recipe in enumerate(recipes):
            beta, joint = marginal[:, recipe.publication], np.zeros(len(marginal))
            z = np.abs(beta) * np.sqrt(sizes[recipe.publication]) * (rng.random(len(beta)) < recipe.coverage)
            chosen = np.flatnonzero(z > recipe.threshold)
            penalised = ld[np.ix_(chosen, chosen)] + recipe.ridge * np.eye(len(chosen))
            joint[chosen] = np.linalg.solve(penalised, beta[chosen])
            results[name][:, common.rows, column] = joint / common.sd, beta / common.sd, z
    return results


def consortium_gwas(
    name: str, effects: np.ndarray, regions: list[Region], sampler: LargeSample, people: int, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Return beta, se and eaf of every variant, from a GWAS of this many other EUR people; NaN where it is unusable.

    Effects are in SD of the trait per ALT allele.
    """
    pieces = zip(regions, by_region(regions, effects[:, STANDARD]), strict=True)
    columns = np.hstack(tasks.map(partial(_region_gwas, sampler, name, people), pieces))
    return pd.DataFrame(columns.T, columns=["beta", "se", "eaf"])


def _region_gwas(sampler: LargeSample, name: str, people: int, piece: tuple[Region, np.ndarray]) -> np.ndarray:
    region, effects = piece
    common = _CommonVariants(sampler, region)
    beta = common.gwas(effects, np.array([people]), 1, stream(sampler.seed, "consortium", name, region.index))[:, 0]
    columns = np.full((3, len(effects)), np.nan)
    se, eaf = 1 / (common.sd * np.sqrt(people)), region.frequencies[STANDARD, common.rows]
    columns[:, common.rows] = beta / common.sd, se, eaf
    return columns
