"""Axes of ancestry in a panel that came without principal components."""

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.eigen import positive_eigen
from analysis.genetics.ld.store import unit_rows

_MARKERS, _FEWEST_MARKERS = 500, 50  # in each part of the genome
_MOST_AXES = 10
_ABOVE_CHANCE = 3  # times the largest squared singular value once the people are shuffled
_UNLINKED_BP = 10_000_000


def ancestry_axes(genotypes: Genotypes, variants: pd.DataFrame, people: np.ndarray) -> np.ndarray:
    """Return people x axes: the scores along which unlinked parts of the genome agree more than by chance.

    The leading components of a small genome would be its LD. Only ancestry and kinship reach across chromosomes.
    `variants` are in genome order, with their `index` in the genotypes.
    """
    parts = [variants["index"].to_numpy()[part] for part in _unlinked_parts(variants)]
    if min(map(len, parts)) < _FEWEST_MARKERS:
        return np.empty((len(people), 0))
    first, second = (unit_rows(genotypes, part[:: -(-len(part) // _MARKERS)], people) for part in parts)
    across, shuffled = first @ second.T, first @ second.take(np.random.default_rng(1).permutation(len(people)), 1).T
    values, vectors = positive_eigen(across @ across.T)
    chance = positive_eigen(shuffled @ shuffled.T)[0].max(initial=0)
    count = min(int(np.sum(values > _ABOVE_CHANCE * chance)), _MOST_AXES)
    partners = vectors[:count] @ across / np.sqrt(values[:count, None])
    return (vectors[:count] @ first + partners @ second).T.astype(float)


def _unlinked_parts(variants: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return alternate chromosomes, or the two ends of the only one."""
    chrom, pos = pd.factorize(variants["chrom"])[0], variants["pos"].to_numpy(float)
    if chrom.any():
        return chrom % 2 == 0, chrom % 2 == 1
    return pos < np.median(pos) - _UNLINKED_BP / 2, pos > np.median(pos) + _UNLINKED_BP / 2
