"""Cutting chromosomes into blocks between which there is little LD."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.ld.store import unit_rows
from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import SERIAL, Tasks

# A block costs this much per entry, in units of r² lost at a cut. Parting two runs of 500 variants is worth 2.5.
_ENTRY_COST = 5e-6
_PEOPLE = 2000  # enough to see where LD breaks
_STRIDE = 256
_ARRAY_BLOCK, _SEQUENCE_BLOCK = 2000, 30_000
_SEQUENCE_DENSITY, _BLOCK_MB = 1000, 5  # HapMap3 has 400 variants in a Mb, and a sequenced genome 2,500 common ones


def has_genetic_map(variants: pd.DataFrame) -> bool:
    """Say whether every chromosome with several variants has cM positions that grow along it."""
    by_chromosome = variants.groupby("chrom", observed=True)["cm"]
    grows = (by_chromosome.max() > by_chromosome.min())[by_chromosome.size() > 1]
    return bool(variants["cm"].notna().all() and len(grows) and grows.all())


def largest_block(variants: pd.DataFrame) -> int:
    """Return the default `max_block`, which spans about as much of the genome at sequence density as on an array."""
    positions = variants.groupby("chrom", observed=True)["pos"]
    density = 1e6 * len(variants) / (positions.max() - positions.min() + 1).sum()
    return int(min(_BLOCK_MB * density, _SEQUENCE_BLOCK)) if density > _SEQUENCE_DENSITY else _ARRAY_BLOCK


def find_blocks(
    genotypes: Genotypes,
    variants: pd.DataFrame,
    people: np.ndarray,
    tasks: Tasks = SERIAL,
    *,
    window_cm: float,
    window_kb: float,
    max_block: int | None,
    regions: pd.DataFrame | None = None,
    basis: np.ndarray | None = None,
) -> np.ndarray:
    """Return a block number for each of `variants`, which are sorted by chromosome and position.

    Given `regions` (chrom, start, end, as in BED), their edges are the cuts, and only those with more than
    `max_block` variants are cut further. Otherwise cuts go where they lose the least r² within the window.
    `basis` is as for `unit_rows`.
    """
    index, max_block = variants.get("index", variants["variant"]).to_numpy(), max_block or largest_block(variants)
    place = variants["cm"] / window_cm if has_genetic_map(variants) else variants["pos"] / (1000 * window_kb)
    fixed = np.flatnonzero(_fixed_cuts(variants, regions))
    spans = list(zip(fixed, [*fixed[1:], len(variants)], strict=True))
    to_cut = [(start, stop) for start, stop in spans if regions is None or stop - start > max_block]
    some = slice(None, None, -(-len(people) // _PEOPLE))
    basis = None if basis is None else np.linalg.qr(basis[some] - basis[some].mean(axis=0))[0]
    items = [(index[start:stop], np.maximum.accumulate(place.to_numpy(float)[start:stop])) for start, stop in to_cut]
    found = tasks.map(partial(_cuts, genotypes, people[some], basis, max_block), items, "Finding LD blocks")
    starts = np.concatenate([fixed, *(start + cuts for (start, _), cuts in zip(to_cut, found, strict=True))])
    return np.cumsum(np.isin(np.arange(len(variants)), starts)) - 1


def _fixed_cuts(variants: pd.DataFrame, regions: pd.DataFrame | None) -> np.ndarray:
    chrom = pd.factorize(variants["chrom"])[0]
    region = np.zeros(len(variants), int)
    if regions is not None:
        for name, rows in variants.groupby("chrom", observed=True).indices.items():
            edges = np.unique(regions.loc[regions["chrom"] == name, ["start", "end"]])
            region[rows] = np.searchsorted(edges, variants["pos"].to_numpy()[rows])
    return (np.diff(chrom, prepend=-1) != 0) | (np.diff(region, prepend=-1) != 0)


def _cuts(
    genotypes: Genotypes,
    people: np.ndarray,
    basis: np.ndarray | None,
    max_block: int,
    span: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    # Both the r² lost and the cost of entries grow with the square of the density, so a sample finds the same cuts.
    every = max(1, min(max_block, len(span[0])) // _ARRAY_BLOCK)
    index, place, max_block = span[0][::every], span[1][::every], max_block // every
    count = len(index)
    reach = np.minimum(np.searchsorted(place, place + 1, side="right"), np.arange(count) + max_block)
    noise = np.float32(max(0.02, min(25 / len(people), 0.5)))  # unlinked pairs rarely reach this r²
    change = np.zeros(count + 1)
    held: dict[int, np.ndarray] = {}
    for first in range(0, count, _STRIDE):
        for other in range(first, reach[min(first + _STRIDE, count) - 1], _STRIDE):
            if other not in held:
                held[other] = unit_rows(genotypes, index[other : other + _STRIDE], people, basis)
            _add_crossings(held[first] @ held[other].T, first, other, reach, noise, change)
        del held[first]
    return every * cheapest_cuts(np.maximum(np.cumsum(change), 0), max_block, _ENTRY_COST)


@kernel
def _add_crossings(
    tile: np.ndarray, first: int, other: int, reach: np.ndarray, noise: float, change: np.ndarray
) -> None:
    """The running sum of `change` at k becomes the r² of all pairs i < k <= j: what a cut before k loses."""
    for a in range(tile.shape[0]):
        i = first + a
        for j in range(max(i + 1, other), min(reach[i], other + tile.shape[1])):
            r2 = tile[a, j - other] ** 2
            if r2 > noise:
                change[i + 1] += r2
                change[j + 1] -= r2


@kernel
def cheapest_cuts(loss: np.ndarray, max_block: int, entry_cost: float) -> np.ndarray:
    """Return the block starts that minimise the `loss` at them plus `entry_cost` x the sum of squared block sizes."""
    count = len(loss) - 1
    best, previous = np.zeros(count + 1), np.zeros(count + 1, np.int64)
    for stop in range(1, count + 1):
        least = np.inf
        for start in range(max(0, stop - max_block), stop):
            cost = best[start] + entry_cost * (stop - start) ** 2
            if cost < least:
                least, previous[stop] = cost, start
        best[stop] = least + loss[stop]
    starts, at = np.zeros(count, np.bool_), count
    while at:
        at = previous[at]
        starts[at] = True
    return np.nonzero(starts)[0]
