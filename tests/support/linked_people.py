"""People with blocks of LD, their traits and their GWAS, made without any of the project's code."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

BLOCK = 30


@dataclass(frozen=True)
class Genome:
    """An allele is present where a normal value, which drifts along each block, is below the allele's quantile."""

    frequencies: np.ndarray
    persistence: np.ndarray

    @classmethod
    def draw(cls, variants, rng):
        blocks = variants // BLOCK
        persistence = np.repeat(rng.uniform(0.3, 0.99, blocks), BLOCK) * (np.arange(variants) % BLOCK > 0)
        return cls(rng.uniform(0.1, 0.9, variants), persistence)

    @property
    def sites(self):
        at = np.arange(len(self.frequencies))
        places = {"chrom": 1 + 2 * at // len(at), "pos": 5000 * (at + 1), "rsid": [f"rs{j + 1}" for j in at]}
        return pd.DataFrame(places).assign(effect_allele="G", other_allele="A")

    def haplotypes(self, count, rng):
        latent = rng.standard_normal((len(self.frequencies), count), np.float32)
        for j, kept in enumerate(self.persistence):
            latent[j] = kept * latent[j - 1] + np.sqrt(1 - kept**2) * latent[j]
        return latent < ndtri(self.frequencies)[:, None]

    def calls(self, people, rng):
        """Variants x people."""
        return self.haplotypes(2 * people, rng).reshape(-1, people, 2).sum(axis=2, dtype=np.int8)

    def effects(self, calls, h2, causal, rng, traits=1):
        """Variants x traits, per allele. Their variance is `h2` on average, and varies from trait to trait."""
        shape = (len(calls), traits)
        standardised = rng.normal(0, np.sqrt(h2 / causal / len(calls)), shape) * (rng.random(shape) < causal)
        return (standardised / calls.std(axis=1)[:, None]).astype(np.float32)

    def gwas(self, calls, y):
        """Least squares on each variant, for each column of `y`."""
        x, y = calls - calls.mean(axis=1, keepdims=True, dtype=np.float32), y - y.mean(axis=0)
        squares, n = (x**2).sum(axis=1)[:, None], len(y)
        beta = x @ y.astype(np.float32) / squares
        se = np.sqrt(((y**2).sum(axis=0) / squares - beta**2) / (n - 2))
        sites = self.sites.assign(eaf=calls.mean(axis=1) / 2, n=n)
        return [sites.assign(beta=b.astype(float), se=s) for b, s in zip(beta.T, se.T, strict=True)]

    def write_bed(self, prefix, calls):
        """Write PLINK 1 files in which person i is `p{i}`, and return the path of the .bed."""
        sites, people = self.sites, calls.shape[1]
        bim = sites.assign(cm=0)[["chrom", "rsid", "cm", "pos", "effect_allele", "other_allele"]]
        bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
        prefix.with_suffix(".fam").write_text("".join(f"p{i} p{i} 0 0 0 -9\n" for i in range(people)))
        codes = np.pad(np.array([3, 2, 0], np.uint8)[calls], ((0, 0), (0, -people % 4))).reshape(len(calls), -1, 4)
        packed = (codes << np.array([0, 2, 4, 6], np.uint8)).sum(axis=2, dtype=np.uint8)
        prefix.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
        return prefix.with_suffix(".bed")


def phenotypes(calls, effects, rng):
    """People x traits of variance 1, and the heritability of each."""
    genetic = calls.T.astype(np.float32) @ effects
    h2 = genetic.var(axis=0)
    return genetic + rng.standard_normal(genetic.shape) * np.sqrt(np.maximum(1 - h2, 0.05)), h2
