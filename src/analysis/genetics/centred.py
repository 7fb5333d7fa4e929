"""Matrix products with centred genotypes that stay packed, and are decoded one cache-sized tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.intrinsics import popcount
from analysis.runtime.kernels import kernel

BLOCK_VARIANTS = 256
TILE_PEOPLE = 512  # a multiple of 4, so that a tile starts on a byte
_LOW_BITS = np.uint64(0x5555555555555555)


def blocks_of(variants: np.ndarray, size: int = BLOCK_VARIANTS) -> list[np.ndarray]:
    return [variants[start : start + size] for start in range(0, len(variants), size)]


@dataclass(frozen=True)
class Centred:
    """This stands for variants x people of dosage minus `mean`, with 0 for a missing call."""

    rows: np.ndarray  # 2-bit calls, or float32 dosages with NaN
    n_people: int
    mean: np.ndarray
    sum_squares: np.ndarray  # about the mean of these people
    uncalled: np.ndarray

    @classmethod
    def read(cls, genotypes: Genotypes, variants: np.ndarray, people: np.ndarray) -> Centred:
        if not genotypes.has_dosages:
            return cls.of_packed(genotypes.packed(variants, people), len(people))
        dosages = genotypes.dosages(variants, people)
        called = ~np.isnan(dosages)
        counts = called.sum(axis=1)
        mean = dosages.sum(axis=1, where=called, dtype=float) / np.maximum(counts, 1)
        squares = np.square(dosages - mean[:, None].astype(np.float32)).sum(axis=1, where=called, dtype=float)
        return cls(dosages, len(people), mean, squares, len(people) - counts)

    @classmethod
    def of_packed(cls, packed: np.ndarray, n_people: int) -> Centred:
        hom_ref, het, uncalled = count_packed(packed)
        hom_alt = n_people - hom_ref - het - uncalled
        mean = (het + 2 * hom_alt) / np.maximum(n_people - uncalled, 1)
        squares = hom_ref * mean**2 + het * (1 - mean) ** 2 + hom_alt * (2 - mean) ** 2
        return cls(packed, n_people, mean, squares, uncalled)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> Centred:
        parts = self.mean[chosen], self.sum_squares[chosen], self.uncalled[chosen]
        return Centred(self.rows[chosen], self.n_people, *parts)

    def tiles(
        self, start: int = 0, stop: int | None = None, *, size: int = TILE_PEOPLE, missing: float = 0.0
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the people from `start` (a multiple of 4) to `stop`, in tiles. Each overwrites the one before."""
        stop = self.n_people if stop is None else stop
        mean = self.mean.astype(np.float32)
        buffer = np.empty(len(self) * (size + 3), np.float32)
        for first in range(start, stop, size):
            people = slice(first, min(first + size, stop))
            width = people.stop - first
            if self.rows.dtype == np.uint8:
                tile = buffer[: len(self) * (width + -width % 4)].reshape(len(self), width + -width % 4)
                _decode(self.rows, first // 4, mean, np.float32(missing), tile)
                yield people, np.ascontiguousarray(tile[:, :width])
            else:
                tile = self.rows[:, people] - mean[:, None]
                tile[np.isnan(tile)] = missing
                yield people, tile

    def dense(self) -> np.ndarray:
        return next(self.tiles(size=self.n_people))[1]

    def times(self, columns: np.ndarray) -> np.ndarray:
        """Multiply by float32 `columns` (people x k), giving variants x k."""
        return self.products(columns, None)[0]

    def products(self, columns: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return what `times` does, and the squared genotypes times `weights` (people x j)."""
        linear = np.zeros((len(self), columns.shape[1]))
        squared = np.zeros((len(self), 0 if weights is None else weights.shape[1]))
        for people, tile in self.tiles():
            linear += tile @ columns[people]
            if weights is not None:
                squared += np.square(tile, out=tile) @ weights[people]
        return linear, squared

    @cached_property
    def missing(self) -> tuple[np.ndarray, np.ndarray]:
        """`people[starts[v]:starts[v + 1]]` have no call at variant v."""
        starts = np.append(0, np.cumsum(self.uncalled))
        if self.rows.dtype != np.uint8:
            return starts, np.flatnonzero(np.isnan(self.rows)) % self.n_people
        people = np.empty(starts[-1], np.int64)
        _find_missing(self.rows, starts, people)
        return starts, people

    def called(self, chosen: np.ndarray) -> np.ndarray:
        """Count, for each variant, the `chosen` people (a mask) who have a call."""
        starts, people = self.missing
        return np.count_nonzero(chosen) - np.diff(np.append(0, np.cumsum(chosen[people]))[starts])


@kernel
def count_packed(packed: np.ndarray) -> np.ndarray:
    """Count the calls with no ALT allele, those with one, and the missing ones (3 x variants)."""
    counts, one = np.zeros((3, len(packed)), np.int64), np.uint64(1)
    words = np.zeros((packed.shape[1] + 7) // 8, np.uint64)
    padded = words.view(np.uint8)
    for variant in range(len(packed)):
        row = packed[variant]
        for i in range(len(row)):
            padded[i] = row[i]
        none = het = missing = 0
        for i in range(len(words)):
            low, high = words[i] & _LOW_BITS, words[i] >> one & _LOW_BITS
            none, het, missing = (
                none + popcount(low & high),
                het + popcount(high & ~low),
                missing + popcount(low & ~high),
            )
        counts[0, variant], counts[1, variant], counts[2, variant] = none, het, missing
    return counts


@kernel
def _decode(packed: np.ndarray, first_byte: int, mean: np.ndarray, missing: float, tile: np.ndarray) -> None:
    pairs = np.empty(32, np.float32)  # the values of two people, for each half of a byte
    both = pairs.view(np.uint64)
    for variant in range(len(tile)):
        values = (np.float32(2) - mean[variant], missing, np.float32(1) - mean[variant], -mean[variant])
        for second in range(4):
            for first in range(4):
                pairs[8 * second + 2 * first], pairs[8 * second + 2 * first + 1] = values[first], values[second]
        row, out = packed[variant, first_byte:], tile[variant].view(np.uint64)
        for i in range(len(out) // 2):
            byte = row[i]
            out[2 * i], out[2 * i + 1] = both[byte & 15], both[byte >> 4]


@kernel
def _find_missing(packed: np.ndarray, starts: np.ndarray, people: np.ndarray) -> None:
    words, one = np.zeros((packed.shape[1] + 7) // 8, np.uint64), np.uint64(1)
    padded = words.view(np.uint8)
    for variant in range(len(packed)):
        found, row = starts[variant], packed[variant]
        if found == starts[variant + 1]:
            continue
        for i in range(len(row)):
            padded[i] = row[i]
        for i in range(len(words)):
            flags = words[i] & ~(words[i] >> one) & _LOW_BITS
            while flags:
                people[found] = 32 * i + popcount(~flags & (flags - one)) // 2
                flags &= flags - one
                found += 1
