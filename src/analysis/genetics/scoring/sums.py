"""This module computes weighted sums of allele counts, for many scores in one pass over the genotypes.

Calls go through table look-ups, and dosages through a matrix product.
"""

from functools import partial
from typing import Any

import numpy as np

from analysis.formats.genotypes.packing import CALL_OF_CODE
from analysis.formats.genotypes.source import Genotypes, checked_indices
from analysis.genetics.chunks import variant_chunks
from analysis.genetics.intrinsics import LANES
from analysis.genetics.lookup import GROUP, add_over_variants
from analysis.runtime.tasks import SERIAL, Tasks

CHUNK = 16 * GROUP  # summed in single precision before joining the double-precision total
TASK = 16 * CHUNK


def weighted_sums(
    genotypes: Genotypes,
    variants: np.ndarray,
    weights: Any,
    frequencies: np.ndarray,
    people: np.ndarray | None = None,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Return the sums of weight x ALT dosage, as people x scores, with 2 x frequency in place of a missing call.

    `weights` is variants x scores, dense or a SciPy sparse array; it and `frequencies` have a row for each of
    `variants`. Nothing is estimated from the people scored, so a score does not depend on who else is in the batch.
    """
    variants, filled = np.asarray(variants), 2 * np.nan_to_num(np.asarray(frequencies, float))
    weights = weights.tocsr() if hasattr(weights, "tocsr") else np.asarray(weights)
    if weights.ndim != 2 or not len(variants) == weights.shape[0] == len(filled):
        raise ValueError(
            f"{len(variants)} variants, but weights of shape {weights.shape} and {len(filled)} frequencies."
        )
    people = None if people is None else checked_indices(people, genotypes.n_people)
    # Picking people out of packed rows costs more than a few scores do: then score everyone, and pick afterwards.
    pick_after = people is not None and not genotypes.has_dosages and _cheaper_for_all(genotypes, people, weights)
    spans = [slice(start, start + TASK) for start in range(0, len(variants), TASK)]
    pieces = [(variants[span], weights[span], filled[span]) for span in spans]
    total = np.zeros((genotypes.n_people if people is None else len(people), weights.shape[1]))
    for columns, sums in tasks.stream(
        partial(_score_piece, genotypes, None if pick_after else people), pieces, "Scoring"
    ):
        total[:, columns if len(columns) < total.shape[1] else slice(None)] += sums[people] if pick_after else sums
    return total


def sums_over_missing(
    genotypes: Genotypes, variants: np.ndarray, sizes: Any, people: np.ndarray, tasks: Tasks = SERIAL
) -> np.ndarray:
    """Return people x columns: the sum of the sparse `sizes` (variants x columns) over each person's missing calls."""
    pieces = [(variants[start : start + TASK], sizes[start : start + TASK]) for start in range(0, len(variants), TASK)]
    nothing = np.zeros((len(people), sizes.shape[1]))
    return sum(tasks.stream(partial(_missing_piece, genotypes, people), pieces, "Counting calls"), nothing)


def _missing_piece(genotypes: Genotypes, people: np.ndarray, piece: tuple[np.ndarray, Any]) -> np.ndarray:
    variants, sizes = piece
    sums = np.zeros((len(people), sizes.shape[1]))
    for start in range(0, len(variants), CHUNK):
        packed = genotypes.packed(variants[start : start + CHUNK], people)
        if len(rows := np.flatnonzero((packed & ~(packed >> 1) & 0b01010101).any(axis=1))):  # .bed's code 01 is missing
            add_over_variants(
                packed[rows], np.tile(CALL_OF_CODE < 0, (len(rows), 1)), sizes[start + rows].toarray(), sums
            )
    return sums


def sums_by_genotype(dosages: np.ndarray, values: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return each person's sum over variants that have a value (variants x 3) for 0, 1 and 2 ALT alleles.

    A fractional dosage lies between its two neighbours; a missing one gets the mean under Hardy-Weinberg proportions.
    """
    total = np.zeros(dosages.shape[1])
    for row, value, p in zip(dosages, values, np.nan_to_num(frequencies), strict=True):
        expected = value @ [(1 - p) ** 2, 2 * p * (1 - p), p**2]
        total += np.where(np.isnan(row), expected, np.interp(row, [0, 1, 2], value))
    return total


def _cheaper_for_all(genotypes: Genotypes, people: np.ndarray, weights: Any) -> bool:
    vectors = -(-weights.shape[1] // LANES)
    return (genotypes.n_people - len(people)) * vectors < 6 * len(people)


def _score_piece(
    genotypes: Genotypes, people: np.ndarray | None, piece: tuple[np.ndarray, Any, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores that have any weight in this piece, and their sums."""
    variants, weights, filled = piece
    weights = weights.toarray() if hasattr(weights, "toarray") else weights
    rows, columns = np.flatnonzero(weights.any(axis=1)), np.flatnonzero(weights.any(axis=0))
    weights = weights[:, columns].astype(np.float32)
    sums = np.zeros((genotypes.n_people if people is None else len(people), len(columns)))
    if genotypes.has_dosages:
        for chunk in variant_chunks(rows, len(sums)):
            dosages = genotypes.dosages(variants[chunk], people)
            np.copyto(dosages, filled[chunk, None].astype(np.float32), where=np.isnan(dosages))
            sums += dosages.T @ weights[chunk]
    else:
        for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
            dosage_of_code = np.where(CALL_OF_CODE < 0, filled[chunk, None], CALL_OF_CODE)
            add_over_variants(genotypes.packed(variants[chunk], people), dosage_of_code, weights[chunk], sums)
    return columns, sums
