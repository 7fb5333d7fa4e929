"""Genetic correlation across ancestries, as in Popcorn's regression: z1 z2 grows with the sum of r1 r2."""

from typing import Literal

import numpy as np
import pandas as pd

from analysis.genetics.heritability.ldsc import GeneticCorrelation, genetic_correlation
from analysis.genetics.ld.store import LdStore

Target = Literal["impact", "effect"]
type _Part = tuple[LdStore, int, np.ndarray]  # a store, a block, and some of its rows
_SCORES = ["score_1", "score_2", "cross_score"]


def cross_scores(first: LdStore, second: LdStore, *, min_maf: float, target: Target) -> pd.DataFrame:
    """Return LD scores within and between two populations, for the variants that are common in both.

    `impact` serves the correlation of standardised effects. `effect` serves that of per-allele effects, by weighting
    each neighbour by its heterozygosity. The result has `variant`, the first store's `block`, and three scores.
    """
    stores = (first, second)
    common = [
        store.variants.loc[(store.variants["alt_freq"] - 0.5).abs() < 0.5 - min_maf, ["variant", "block", "alt_freq"]]
        for store in stores
    ]
    shared = pd.merge(*(table.reset_index(names="row") for table in common), on="variant", suffixes=("_1", "_2"))
    rows, blocks, frequency = (shared[[f"{name}_1", f"{name}_2"]].to_numpy().T for name in ("row", "block", "alt_freq"))
    scores = np.zeros((3, len(shared)))
    if len(shared):
        spread = frequency * (1 - frequency) if target == "effect" else np.ones_like(frequency)
        weights = spread / spread.mean(axis=1, keepdims=True)
        for k, store in enumerate(stores):
            for members in shared.groupby(f"block_{k + 1}").indices.values():
                own, weight = (store, blocks[k, members[0]], rows[k, members]), weights[k, members]
                squares = _summed_products(own, own, weight)
                scores[k, members] = squares - (weight.sum() - squares) / (store.effective_people - 2)
        for members in shared.groupby(["block_1", "block_2"]).indices.values():
            one, other = ((stores[k], blocks[k, members[0]], rows[k, members]) for k in range(2))
            # The panels share nobody, so their errors are independent and the product needs no correction.
            scores[2, members] = _summed_products(one, other, np.sqrt(weights[:, members].prod(axis=0)))
    return pd.DataFrame({"variant": shared["variant"], "block": blocks[0], **dict(zip(_SCORES, scores, strict=True))})


def _summed_products(one: _Part, other: _Part, weights: np.ndarray) -> np.ndarray:
    """Return each variant's weighted sum of r1 r2. Low-rank blocks are too large to be multiplied out."""
    if one[0].low_rank or other[0].low_rank:
        first, second = (store.root(block, rows) for store, block, rows in (one, other))
        return np.einsum("jc,jc->j", first @ (first.T * weights.astype(np.float32) @ second), second)
    matrix = _correlations(*one)
    return (matrix * (matrix if other is one else _correlations(*other))) @ weights


def _correlations(store: LdStore, block: int, rows: np.ndarray) -> np.ndarray:
    """Two stores need not hold their variants in the same order."""
    within = rows - store.bounds[block]
    return store.matrix(block).take(within, 0).take(within, 1)


def cross_ancestry_correlation(
    z: np.ndarray, n: np.ndarray, scores: pd.DataFrame, m: int, *, intercept: float | None = None
) -> GeneticCorrelation:
    """`z` and `n` are 2 x rows of `scores`, which were summed over `m` variants.

    Each person has one ancestry, so the studies share nobody and z1 z2 has no intercept.
    """
    return genetic_correlation(
        z,
        n,
        scores[_SCORES].to_numpy().T,
        m,
        intercept=intercept,
        cross_intercept=0,
        ld_blocks=scores["block"].to_numpy(),
    )
