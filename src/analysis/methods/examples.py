"""Small made-up problems whose answer is known, for the lessons and for checking the methods."""

import numpy as np
import pandas as pd

from analysis.formats.p_values import neg_log10_p
from analysis.genetics.ld.store import write_ld_store
from analysis.methods.base import Gwas


def decaying_ld(size: int, neighbours: float) -> np.ndarray:
    """Adjacent variants have this correlation, and it falls geometrically with distance."""
    return neighbours ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def toy_gwas(marginal: np.ndarray, blocks: list[np.ndarray], n: float | np.ndarray) -> Gwas:
    """Make a GWAS with these standardised effects, whose weights are standardised too."""
    row = np.arange(len(marginal))
    block = np.repeat(np.arange(len(blocks)), [len(each) for each in blocks])
    sites = pd.DataFrame({"variant": row, "chrom": "1", "pos": 1000 * (row + 1), "block": block, "alt_freq": 0.5})
    ld = write_ld_store(None, sites.assign(rsid=None, ref="A", alt="G", cm=np.nan), blocks, int(np.max(n)))
    se = np.sqrt((1 - marginal**2) / n)
    return Gwas(sites.assign(row=row, beta=marginal, se=se, neg_log10_p=neg_log10_p(marginal / se), n=n, eaf=0.5), ld)


def noisy_marginal(effects: np.ndarray, blocks: list[np.ndarray], n: float, rng: np.random.Generator) -> np.ndarray:
    """Draw what a GWAS of n people would estimate: R beta, with noise of covariance R / n."""
    parts = np.split(effects, np.cumsum([len(each) for each in blocks])[:-1])
    return np.concatenate(
        [
            ld @ part + np.linalg.cholesky(ld) @ rng.standard_normal(len(ld)) / np.sqrt(n)
            for ld, part in zip(blocks, parts, strict=True)
        ]
    )


def prior_draws(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw effects, in standard errors, from each method's kind of prior, at comparable scales."""
    normal = rng.standard_normal((3, count))
    local = rng.gamma(1, 1 / np.maximum(rng.gamma(0.5, 1 / 0.002, count), 1e-12))
    classes = rng.choice([0, 0.02, 0.2, 2, 20], count, p=[0.8, 0.1, 0.06, 0.03, 0.01])
    return pd.DataFrame(
        {
            "lassosum2": rng.laplace(0, 0.5, count),
            "ldpred2": 3 * normal[0] * (rng.random(count) < 0.05),
            "prscs": np.sqrt(np.minimum(local, 1e4)) * normal[1],
            "sbayesrc": np.sqrt(classes) * normal[2],
        }
    )


def posterior_mean(z: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return the mean effect of a variant without LD, given each z-score, under the prior that gave `draws`."""
    effects, counts = np.unique(np.round(np.concatenate([draws, -draws]), 2), return_counts=True)
    weights = counts * np.exp(-0.5 * np.subtract.outer(z, effects) ** 2)
    return weights @ effects / weights.sum(axis=1)
