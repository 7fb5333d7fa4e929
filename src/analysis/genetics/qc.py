"""Counts, allele frequencies, missingness and Hardy-Weinberg equilibrium of variants."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import nearest_calls, pack
from analysis.formats.genotypes.source import Genotypes, checked_indices
from analysis.genetics.chunks import CHUNK_GENOTYPES, variant_chunks
from analysis.genetics.intrinsics import popcount
from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import SERIAL, Tasks


def genotype_counts(
    genotypes: Genotypes, variants: np.ndarray, people: np.ndarray | None = None, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Return each variant's counts hom_ref, het, hom_alt and uncalled, its `alt_freq` and the share `missing`.

    `people` are distinct. The frequency is NaN where nobody is called, and comes from dosages where there are any.
    """
    chosen = np.zeros(genotypes.n_people, bool)
    chosen[slice(None) if people is None else checked_indices(people, genotypes.n_people)] = True
    mask = pack(np.where(chosen, -1, 2)[None])[0]  # the low bit of each chosen person's pair
    chunks = variant_chunks(variants, genotypes.n_people, CHUNK_GENOTYPES * (1 if genotypes.has_dosages else 4))
    counted = tasks.map(partial(_count_chunk, genotypes, mask, chosen), chunks, "Counting genotypes")
    hom_ref, het, uncalled, alt_alleles = np.vstack([np.empty((0, 4)), *counted]).T
    called = chosen.sum() - uncalled
    counts = pd.DataFrame({"hom_ref": hom_ref, "het": het, "hom_alt": called - hom_ref - het, "uncalled": uncalled})
    with np.errstate(invalid="ignore"):
        return counts.astype(np.int64).assign(alt_freq=alt_alleles / (2 * called), missing=uncalled / chosen.sum())


def alt_frequencies(
    genotypes: Genotypes, variants: np.ndarray, people: np.ndarray | None = None, tasks: Tasks = SERIAL
) -> np.ndarray:
    return genotype_counts(genotypes, variants, people, tasks)["alt_freq"].to_numpy(copy=True)


def hardy_weinberg(counts: pd.DataFrame) -> np.ndarray:
    """Return the exact test's p value for each row of `genotype_counts`: the chance of a table no likelier."""
    return _exact_test(np.array(counts[["hom_ref", "het", "hom_alt"]], np.int64, order="C"))


def _count_chunk(genotypes: Genotypes, mask: np.ndarray, chosen: np.ndarray, variants: np.ndarray) -> np.ndarray:
    counts = np.empty((len(variants), 4))
    if genotypes.has_dosages:
        dosages = genotypes.dosages(variants)
        _count(pack(nearest_calls(dosages)), mask, counts)
        counts[:, 3] = np.fmax(dosages, 0, out=dosages).sum(axis=1, where=chosen, dtype=float)
    else:
        _count(genotypes.packed(variants), mask, counts)
        counts[:, 3] = 2 * (chosen.sum() - counts[:, 0] - counts[:, 2]) - counts[:, 1]
    return counts


@kernel
def _count(packed: np.ndarray, mask: np.ndarray, counts: np.ndarray) -> None:
    whole = len(mask) // 8 * 8
    mask_words, one = mask[:whole].view(np.uint64), np.uint64(1)
    for variant in range(len(packed)):
        row = packed[variant]
        words = row[:whole].view(np.uint64)
        low = high = both = 0
        for i in range(len(words)):
            word, kept = words[i], mask_words[i]
            low += popcount(word & kept)
            high += popcount(word >> one & kept)
            both += popcount(word & word >> one & kept)
        for i in range(whole, len(mask)):
            word, kept = np.uint64(row[i]), np.uint64(mask[i])
            low += popcount(word & kept)
            high += popcount(word >> one & kept)
            both += popcount(word & word >> one & kept)
        counts[variant, 0], counts[variant, 1], counts[variant, 2] = both, high - both, low - both


@kernel
def _exact_test(counts: np.ndarray) -> np.ndarray:
    """Walk away from the observed number of heterozygotes in both directions, with probabilities relative to it."""
    p_values = np.empty(len(counts))
    for variant in range(len(counts)):
        as_rare, total = 1.0, 1.0
        for step in (-2, 2):
            first, het, second = float(counts[variant, 0]), float(counts[variant, 1]), float(counts[variant, 2])
            relative = 1.0
            while relative > 1e-17 and total < 1e300:
                if step < 0:
                    relative *= het * (het - 1) / (4 * (first + 1) * (second + 1))
                else:
                    relative *= 4 * first * second / ((het + 2) * (het + 1))
                first, het, second = first - step / 2, het + step, second - step / 2
                total += relative
                if relative <= 1 + 1e-9:
                    as_rare += relative
        p_values[variant] = as_rare / total
    return p_values
