"""Simulated people of two ancestries, and PRS problems on them whose true effects are known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.ld.store import LdStore, write_ld_store
from analysis.methods.base import Gwas
from analysis.methods.tuning import Tuning
from analysis.simulate.founders import founder_regions, variant_table
from analysis.simulate.haplotypes import copy_founders
from analysis.simulate.settings import ANCESTRIES, Genome

TUNING, TEST = slice(0, 2000), slice(2000, 4000)


@dataclass(frozen=True)
class Population:
    """The first people are for LD and tuning, the next for testing, and the rest for the GWAS."""

    ancestry: str
    variants: pd.DataFrame
    calls: np.ndarray
    folder: Path

    def ld(self, people=2000):
        return panel_ld(self.folder / str(people), self.variants, self.calls[:, :people])

    def phenotypes(self, effects, h2, rng):
        genetic = _genetic_values(effects, self.calls)
        return (genetic - genetic.mean()) / genetic.std() * np.sqrt(h2) + rng.normal(0, np.sqrt(1 - h2), len(genetic))

    def gwas(self, y, n=None, ld=None):
        """Linear regression. For a 0/1 outcome, effects are put on the log-odds scale and `n` is effective."""
        people = slice(TEST.stop, TEST.stop + n if n else None)
        x, y = self.calls[:, people].astype(np.float32), y[people].astype(np.float32)
        beta = x @ (y - y.mean()) / (len(y) * x.var(axis=1))
        se = np.sqrt((y.var() / x.var(axis=1) - beta**2) / (len(y) - 2))
        unit, n_eff = (y.var(), 4 * y.var() * len(y)) if np.isin(y, (0, 1)).all() else (1, len(y))
        return gwas_on(ld or self.ld(), beta / unit, se / unit, n_eff, x.mean(axis=1) / 2, self.ancestry)

    def tuning(self, y):
        calls, binary = self.calls[:, TUNING], bool(np.isin(y, (0, 1)).all())
        people = pd.DataFrame({"id": np.arange(calls.shape[1]).astype(str)})
        genotypes = open_genotypes(write_bed(self.folder / "tuning", self.variants, people, [calls]))
        no_covariates = np.empty((len(people), 0))
        return Tuning(genotypes, people.index.to_numpy(), y[TUNING], binary, no_covariates, calls.mean(axis=1) / 2)

    def r2(self, variants, weights, effects, h2):
        """The R² expected in new people; negative if the score points the wrong way."""
        calls = self.calls[:, TEST]
        r = np.corrcoef(_genetic_values(weights, calls[variants]), _genetic_values(effects, calls))[0, 1]
        return h2 * r * abs(r)


def _genetic_values(effects, calls):
    used = np.flatnonzero(effects)
    return effects[used].astype(np.float32) @ calls[used].astype(np.float32)


def panel_ld(folder, variants, calls):
    if not folder.exists():
        blocks = (_correlations(calls[rows]) for rows in variants.groupby("block").indices.values())
        write_ld_store(folder, variants.assign(alt_freq=calls.mean(axis=1) / 2), blocks, calls.shape[1])
    return LdStore(folder, folder.with_name("eigen"))


def _correlations(calls):
    with np.errstate(invalid="ignore"):
        matrix = np.nan_to_num(np.corrcoef(calls))
    np.fill_diagonal(matrix, 1)
    return matrix


def gwas_on(ld, beta, se, n, eaf, ancestry="all"):
    from scipy.special import log_ndtr

    table = ld.variants[["variant", "chrom", "pos", "block", "alt_freq"]].rename_axis("row").reset_index()
    neg_log10_p = -(log_ndtr(-np.abs(beta / se)) + np.log(2)) / np.log(10)
    statistics = pd.DataFrame({"beta": beta, "se": se, "neg_log10_p": neg_log10_p, "n": n, "eaf": eaf}).astype(float)
    return Gwas(table.join(statistics), ld, ancestry)


def simulate_populations(folder, *, variants, people):
    """A European and an African population, on the variants with a frequency above 2% in both."""
    rng = np.random.default_rng(1)
    regions = founder_regions(Genome(variants=variants, ungenotyped=0, palindromic=0, founders=100), seed=1)
    table = variant_table(regions, 0, rng)

    def genotypes(ancestry):
        source = np.full((2, TEST.stop + people), ANCESTRIES.index(ancestry))
        bits = [np.unpackbits(copy_founders(each, source, rng), axis=2, count=len(each.pos)) for each in regions]
        return np.vstack([(haplotypes[0] + haplotypes[1]).T for haplotypes in bits]).astype(np.int8)

    calls = {ancestry: genotypes(ancestry) for ancestry in ("EUR", "AFR")}
    common = np.all([np.abs(each.mean(axis=1) / 2 - 0.5) < 0.48 for each in calls.values()], axis=0)
    table = table[common].reset_index(drop=True).assign(variant=np.arange(common.sum()), block=lambda t: t["region"])
    return [Population(ancestry, table, each[common], folder / ancestry) for ancestry, each in calls.items()]


def sparse_effects(causal, rng):
    """Per allele, for variants that are causal with these probabilities."""
    return rng.standard_normal(len(causal)) * (rng.random(len(causal)) < causal)
