"""The Hardy-Weinberg filter, within groups of similar ancestry."""

from functools import partial

import numpy as np
from scipy import special

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.centred import Centred, blocks_of
from analysis.genetics.gwas.linear import covariate_basis
from analysis.genetics.qc import genotype_counts, hardy_weinberg
from analysis.runtime.tasks import SERIAL, Tasks


def fails_hardy_weinberg(
    genotypes: Genotypes,
    variants: np.ndarray,
    people: np.ndarray,
    *,
    min_p: float,
    pcs: np.ndarray | None = None,
    excess_only: bool = False,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Say which variants fail the exact test in this group.

    Mixed ancestry also causes a lack of heterozygotes, and most of all at the variants that differ most between
    ancestries. With `pcs`, a lack counts only if it is still significant after the part that they explain;
    `excess_only` is for groups whose structure is unknown.
    """
    counts = genotype_counts(genotypes, variants, people, tasks)
    fails = hardy_weinberg(counts) < min_p
    called, het = len(people) - counts["uncalled"].to_numpy(), counts["het"].to_numpy()
    frequency = (het + 2 * counts["hom_alt"].to_numpy()) / np.maximum(2 * called, 1)
    expected = 2 * frequency * (1 - frequency) * called
    lacking = np.flatnonzero(fails & (het < expected))
    if excess_only:
        fails[lacking] = False
    elif pcs is not None and len(lacking):
        basis = covariate_basis(pcs, np.isfinite(pcs).all(axis=1)).astype(np.float32)
        explained = np.concatenate(
            tasks.map(partial(_explained, genotypes, people, basis), blocks_of(variants[lacking]))
        )
        # Heterozygotes fall short by half the sum of squares of people's expected dosages about the mean.
        shortfall = expected[lacking] - het[lacking]
        remaining = np.maximum(shortfall - explained / 2, 0) / expected[lacking]
        mostly_structure = explained / 2 > shortfall / 2
        fails[lacking] = ~mostly_structure | (called[lacking] * remaining**2 > special.chdtri(1, min_p))
    return fails


def _explained(genotypes: Genotypes, people: np.ndarray, basis: np.ndarray, variants: np.ndarray) -> np.ndarray:
    return np.square(Centred.read(genotypes, variants, people).times(basis)).sum(axis=1)
