"""This module computes dosages from genotype probabilities, which VCF and BGEN list in the same order."""

import numpy as np


def unphased_dosage(probabilities: np.ndarray, n_alleles: int, allele: int) -> np.ndarray:
    """Rows are people. A haploid person has one probability for each allele, then NaN, and counts twice."""
    haploid = 2 * probabilities[:, allele]
    copies = [(low, high).count(allele) for high in range(n_alleles) for low in range(high + 1)]
    if probabilities.shape[1] < len(copies):
        return haploid
    diploid = probabilities[:, : len(copies)] @ np.array(copies, np.float32)
    return np.where(np.isnan(diploid), haploid, diploid)


def phased_dosage(probabilities: np.ndarray, n_alleles: int, allele: int) -> np.ndarray:
    """Rows hold each allele's probability for the first haplotype, then for the second if there is one."""
    haplotypes = probabilities[:, allele::n_alleles]
    first, last = haplotypes[:, 0], haplotypes[:, -1]
    return first + np.where(np.isnan(last), first, last)
