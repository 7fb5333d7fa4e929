"""GWAS of simulated people with a known architecture, and LD from other people of the same populations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.genetics.ld.store import LdStore, write_ld_store
from analysis.simulate.founders import founder_regions, variant_table
from analysis.simulate.haplotypes import copy_founders
from analysis.simulate.settings import ANCESTRIES, Genome


@dataclass(frozen=True)
class Group:
    """`genotypes` are centred (variants x people), for the variants of `ld`."""

    genotypes: np.ndarray
    ld: LdStore

    @property
    def ld_scores(self):
        return self.ld.variants["ld_score"].to_numpy()

    @property
    def ld_blocks(self):
        return self.ld.variants["block"].to_numpy()

    @property
    def heterozygosity(self):
        return self.genotypes.var(axis=1)

    def phenotypes(self, effects, h2, rng):
        """People x traits, each of heritability `h2`."""
        genetic = self.genotypes.T @ effects.astype(np.float32)
        return genetic / genetic.std(axis=0) * np.sqrt(h2) + rng.normal(0, np.sqrt(1 - h2), genetic.shape)

    def gwas(self, phenotypes, people=slice(None)):
        """Z scores, traits x variants."""
        x, y = self.genotypes[:, people], phenotypes[people].astype(np.float32)
        y = (y - y.mean(axis=0)) / y.std(axis=0)
        r = (x @ y).T / (x.std(axis=1) * len(y))
        return (r * np.sqrt((len(y) - 2) / (1 - r**2))).astype(float)


def simulate_groups(folder, *, variants, people, panel):
    """A European and an African group, on the variants with a frequency above 1% in both."""
    rng = np.random.default_rng(1)
    regions = founder_regions(Genome(variants=variants, ungenotyped=0, founders=100, region_variants=50), seed=1)
    table = variant_table(regions, 0, rng)

    def genotypes(ancestry):
        source = np.full((2, people + panel), ANCESTRIES.index(ancestry))
        bits = [np.unpackbits(copy_founders(each, source, rng), axis=2, count=len(each.pos)) for each in regions]
        return np.vstack([(haplotypes[0] + haplotypes[1]).T for haplotypes in bits])

    calls = {ancestry: genotypes(ancestry) for ancestry in ("EUR", "AFR")}
    common = np.all([np.abs(each.mean(axis=1) / 2 - 0.5) < 0.49 for each in calls.values()], axis=0)
    table = table[common].assign(variant=np.arange(common.sum()), block=lambda rows: rows["region"])
    groups = []
    for ancestry, everyone in calls.items():
        studied, reference = everyone[common, :people].astype(np.float32), everyone[common, people:]
        blocks = (np.corrcoef(reference[rows]) for rows in table.groupby("block").indices.values())
        ld = write_ld_store(folder / ancestry, table.assign(alt_freq=reference.mean(axis=1) / 2), blocks, panel)
        groups.append(Group(studied - studied.mean(axis=1, keepdims=True), ld))
    return groups


def correlated_effects(variants, traits, rng, *, polygenicity, correlation):
    """Two sets of effects (variants x traits) with the same causal variants."""
    causal = rng.random((variants, traits)) < polygenicity
    first, noise = rng.standard_normal((2, variants, traits)) * causal
    return first, correlation * first + np.sqrt(1 - correlation**2) * noise


def coverage(estimates, truth):
    table = pd.DataFrame(estimates)
    return float(((table["ci_low"] <= truth) & (truth <= table["ci_high"])).mean())
