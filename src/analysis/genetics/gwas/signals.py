"""Summaries of the signal in a GWAS."""

import numpy as np
from scipy.special import chdtri

GENOME_WIDE = -np.log10(5e-8)


def inflation(z: np.ndarray) -> float:
    """Return the genomic-control lambda, which is the median chi-square over the null's."""
    return float(np.median(np.square(z)) / chdtri(1, 0.5))
