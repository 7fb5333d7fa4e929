"""KING-robust kinship between all pairs of people, as PLINK 2 computes it.

Kinship is 1/2 - D / (4 min(het)), where D sums the squared differences between two people's calls. Markers are read
in random order, 1,024 at a time, and a pair is abandoned once D is too large for it to reach the threshold. Nearly
all pairs go at the first look, so the cost hardly depends on the number of markers.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from analysis.genetics.centred import blocks_of
from analysis.genetics.intrinsics import popcount
from analysis.genetics.markers import MarkerSource
from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import SERIAL, Tasks

_WORDS = 16
_STAGE = 64 * _WORDS
_SAFETY = 4.0  # standard deviations: a pair exactly at the threshold is lost about once in 10,000
_PEOPLE_PER_TASK = 1024
_TILE = 64


@dataclass(frozen=True)
class BitPlanes:
    """Each stage and person has 16 words of "has an ALT allele", 16 of "has two" and 16 of "is called"."""

    bits: np.ndarray
    het: np.ndarray  # each person's number of heterozygous calls
    n_markers: int


def bit_planes(source: MarkerSource, rng: np.random.Generator) -> BitPlanes:
    """Two cohorts can be compared if their generators start alike."""
    stages = blocks_of(rng.permutation(len(source.variants)), _STAGE)
    bits = np.zeros((len(stages), source.n_people, 3 * _WORDS), np.uint64)
    het = np.zeros(source.n_people)
    for stage, markers in zip(bits, stages, strict=True):
        for word, some in enumerate(blocks_of(np.sort(markers), 64)):
            stage[:, word::_WORDS] = _transpose(source.calls(some)).T
        het += np.bitwise_count(stage[:, :_WORDS] ^ stage[:, _WORDS : 2 * _WORDS]).sum(axis=1)
    return BitPlanes(bits, het, len(source.variants))


def related_pairs(first: BitPlanes, second: BitPlanes | None, threshold: float, tasks: Tasks = SERIAL) -> pd.DataFrame:
    """Return first, second (positions) and kinship of the pairs above `threshold`, within one set or between two."""
    other = second or first
    limits = (_limits(first, threshold), _limits(other, threshold))
    search = partial(_search_rows, first, other, *limits, threshold, second is None)
    found = tasks.local().map(search, range(0, len(first.het), _PEOPLE_PER_TASK), "Finding relatives")
    table = pd.DataFrame(np.vstack([np.empty((0, 3)), *found]), columns=["first", "second", "kinship"])
    return table.astype({"first": int, "second": int}).sort_values(["first", "second"], ignore_index=True)


def kinship_matrix(calls: np.ndarray) -> np.ndarray:
    """Return every pair's kinship, for a few people; `calls` is markers x people."""
    none, one, two = ((calls == count).astype(np.float32) for count in range(3))
    het_against_hom, opposite = one.T @ (none + two), none.T @ two
    distance = het_against_hom + het_against_hom.T + 4 * (opposite + opposite.T)
    het = het_against_hom + one.T @ one
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 - distance / (4 * np.minimum(het, het.T))


def kinship_noise(calls: np.ndarray, chromosomes: pd.Series) -> float:
    """Return the standard error of a pair's kinship, from how much two halves of the genome disagree.

    Real relationship shows in both halves, so it is not mistaken for noise. Only the closest quarter of the pairs
    count: people of different ancestries are noisier, but come nowhere near a threshold.
    """
    codes = pd.factorize(chromosomes)[0]
    half = codes % 2 == 0 if codes.max() > 0 else np.arange(len(codes)) < len(codes) // 2
    halves = np.array([kinship_matrix(calls[part])[np.triu_indices(calls.shape[1], 1)] for part in (half, ~half)])
    first, second = halves[:, np.isfinite(halves).all(axis=0)]
    if not len(first):
        return np.inf
    closest = first + second >= np.quantile(first + second, 0.75)
    return float(np.sqrt(np.mean((first - second)[closest] ** 2) * half.mean() * (1 - half.mean())))


def detectable_kinship(noise: float, n_people: int) -> float:
    """Return the lowest threshold that normal noise would take no pair over, in nine studies out of ten."""
    return float(-special.ndtri(0.1 / max(n_people * (n_people - 1) / 2, 1)) * noise)


def _limits(planes: BitPlanes, threshold: float) -> np.ndarray:
    """Return the most D that a relative can have reached (stages x people), if this one has fewer heterozygotes."""
    total = max(planes.n_markers, 1)
    seen = np.minimum(_STAGE * np.arange(1, len(planes.bits) + 1), total)[:, None]
    het = planes.het / total
    mean = 4 * (0.5 - threshold) * het
    # Opposite homozygotes add 4 to D, and 16 to its square. They have probability het^2 / 2 where no allele is shared.
    variance = mean + 6 * max(1 - 3 * threshold, 0) * het**2 - mean**2
    return np.ceil(seen * mean + _SAFETY * np.sqrt(np.maximum(variance, 0) * seen * (1 - seen / total))).astype(
        np.int64
    )


def _search_rows(
    first: BitPlanes,
    second: BitPlanes,
    first_limits: np.ndarray,
    second_limits: np.ndarray,
    threshold: float,
    within: bool,
    start: int,
) -> np.ndarray:
    stop, room = min(start + _PEOPLE_PER_TASK, len(first.het)), 4 * _PEOPLE_PER_TASK
    while True:
        found = np.empty((room, 3))
        room = _search(first.bits, second.bits, first_limits, second_limits, threshold, within, start, stop, found)
        if room <= len(found):
            return found[:room]


@kernel
def _transpose(calls: np.ndarray) -> np.ndarray:
    words = np.zeros((3, calls.shape[1]), np.uint64)
    for marker in range(len(calls)):
        row, bit, none = calls[marker], np.uint64(1) << np.uint64(marker), np.uint64(0)
        for plane, least in enumerate((1, 2, 0)):
            out = words[plane]
            for person in range(len(row)):
                out[person] |= bit if row[person] >= least else none
    return words


@kernel
def _distance(a: np.ndarray, i: int, b: np.ndarray, j: int, stage: int, words: int) -> int:
    total = 0
    for w in range(words):
        called = a[stage, i, 2 * _WORDS + w] & b[stage, j, 2 * _WORDS + w]
        low = (a[stage, i, w] ^ b[stage, j, w]) & called
        high = (a[stage, i, _WORDS + w] ^ b[stage, j, _WORDS + w]) & called
        total += popcount(low ^ high) + 4 * popcount(low & high)
    return total


@kernel
def _fewer_heterozygotes(a: np.ndarray, i: int, b: np.ndarray, j: int) -> int:
    first = second = 0
    for stage in range(len(a)):
        for w in range(_WORDS):
            first += popcount((a[stage, i, w] ^ a[stage, i, _WORDS + w]) & b[stage, j, 2 * _WORDS + w])
            second += popcount((b[stage, j, w] ^ b[stage, j, _WORDS + w]) & a[stage, i, 2 * _WORDS + w])
    return min(first, second)


@kernel
def _search(
    a: np.ndarray,
    b: np.ndarray,
    a_limits: np.ndarray,
    b_limits: np.ndarray,
    threshold: float,
    within: bool,
    start: int,
    stop: int,
    found: np.ndarray,
) -> int:
    """Count the related pairs of `a[start:stop]` with `b`, and write as many as fit to `found`."""
    count, words = 0, a.shape[2] // 3
    for tile in range(0, stop if within else b.shape[1], _TILE):
        for i in range(start, stop):
            for j in range(tile, min(tile + _TILE, i if within else b.shape[1])):
                distance, close = 0, True
                for stage in range(len(a)):
                    distance += _distance(a, i, b, j, stage, words)
                    if distance > min(a_limits[stage, i], b_limits[stage, j]):
                        close = False
                        break
                if close:
                    kinship = 0.5 - distance / (4 * _fewer_heterozygotes(a, i, b, j))
                    if kinship > threshold:
                        if count < len(found):
                            found[count, 0], found[count, 1], found[count, 2] = i, j, kinship
                        count += 1
    return count
