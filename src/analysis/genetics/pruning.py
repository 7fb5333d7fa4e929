"""Thinning variants: by LD, or evenly."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.centred import Centred, blocks_of
from analysis.runtime.tasks import SERIAL, Tasks

_MOST_NEIGHBOURS = 2000  # kept variants that a new one is compared with, where positions are dense or all alike


def spread_evenly(available: int, most: int) -> np.ndarray:
    """Return at most `most` positions out of `available`, equally far apart."""
    count = min(available, most)
    return np.arange(count) * available // max(count, 1)


def prune(
    genotypes: Genotypes,
    variants: pd.DataFrame,
    people: np.ndarray,
    *,
    max_r2: float,
    window_kb: float,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Say which of `variants` (variant, chrom, pos) to keep, so that no two within the window exceed `max_r2`.

    Each chromosome is walked in order; a variant stays unless one that is already kept predicts it.
    """
    ordered = variants.sort_values("pos", kind="stable").groupby("chrom", sort=False)
    chromosomes = [(part["variant"].to_numpy(), part["pos"].to_numpy(float)) for _, part in ordered]
    kept = tasks.map(partial(_prune_chromosome, genotypes, people, max_r2, 1000 * window_kb), chromosomes, "Pruning")
    return np.isin(variants["variant"], np.concatenate([[], *kept]))


def _prune_chromosome(
    genotypes: Genotypes, people: np.ndarray, max_r2: float, window: float, sites: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    variants, positions = sites
    keep = np.zeros(len(variants), bool)
    recent, recent_rows = np.empty(0, int), np.empty((0, len(people)), np.float32)
    for places in blocks_of(np.arange(len(variants))):
        block = Centred.read(genotypes, variants[places], people)
        rows = block.dense() / np.sqrt(np.maximum(block.sum_squares, 1e-12), dtype=np.float32)[:, None]
        known, known_rows = np.append(recent, places), np.vstack([recent_rows, rows])
        near = np.abs(positions[known, None] - positions[places]) <= window
        linked = near & (np.square(known_rows @ rows.T) > max_r2)
        free = (block.sum_squares > 0) & ~linked[: len(recent)].any(axis=0)
        for i, row in enumerate(linked[len(recent) :]):
            if free[i]:
                free[i + 1 :] &= ~row[i + 1 :]
        keep[places] = free
        carried = np.flatnonzero(keep[known] & near[:, -1])[-_MOST_NEIGHBOURS:]
        recent, recent_rows = known[carried], known_rows[carried]
    return variants[keep]
