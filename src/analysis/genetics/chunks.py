"""Genotypes a piece at a time, so that memory is set by the piece and not by the cohort."""

import numpy as np

from analysis.formats.genotypes.packing import recode
from analysis.formats.genotypes.source import Genotypes

CHUNK_GENOTYPES = 1 << 23  # 32 MB as float32
FEWEST_VARIANTS = 64  # below this, matrix products lose their speed


def variant_chunks(indices: np.ndarray, n_people: int, genotypes_per_chunk: int = CHUNK_GENOTYPES) -> list[np.ndarray]:
    """Cut `indices` into consecutive pieces, whose size depends on the number of people alone."""
    size = max(FEWEST_VARIANTS, genotypes_per_chunk // max(n_people, 1))
    return [np.asarray(indices[start : start + size]) for start in range(0, len(indices), size)]


def standardised(
    genotypes: Genotypes, variants: np.ndarray, people: np.ndarray | None, frequencies: np.ndarray | None = None
) -> np.ndarray:
    """Return (g - 2p) / sqrt(2p(1 - p)) as float32 variants x people, with 0 for no call or no variation.

    `frequencies` has the ALT frequency p of each of `variants`; by default it is that among these people.
    """
    if genotypes.has_dosages:
        dosages = genotypes.dosages(variants, people)
        missing = np.isnan(dosages)
        mean, scale = _moments(_own_frequencies(dosages, missing) if frequencies is None else frequencies)
        dosages -= mean.astype(np.float32)
        dosages *= scale.astype(np.float32)
        dosages[missing] = 0
        return dosages
    calls = genotypes.calls(variants, people)
    mean, scale = _moments(_call_frequencies(calls) if frequencies is None else frequencies)
    return recode(calls, np.hstack([(np.arange(3) - mean) * scale, np.zeros_like(mean)]))


def _own_frequencies(dosages: np.ndarray, missing: np.ndarray) -> np.ndarray:
    return dosages.sum(axis=1, where=~missing, dtype=float) / np.maximum(2 * (~missing).sum(axis=1), 1)


def _call_frequencies(calls: np.ndarray) -> np.ndarray:
    missing = (calls < 0).sum(axis=1, dtype=np.int32)
    return (calls.sum(axis=1, dtype=np.int32) + missing) / np.maximum(2 * (calls.shape[1] - missing), 1)


def _moments(frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    p = np.nan_to_num(np.asarray(frequencies, float))[:, None]
    variance = 2 * p * (1 - p)
    return 2 * p, np.divide(1, np.sqrt(variance), out=np.zeros_like(p), where=variance > 0)
