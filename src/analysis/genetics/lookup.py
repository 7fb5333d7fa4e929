"""Products of 2-bit calls with a few columns of numbers, by table look-up.

Four calls have 256 combinations. What each combination adds to every column is tabulated once, so four calls cost one
addition and nothing is unpacked. This pays when a table serves a thousand look-ups or more.
"""

import numpy as np

from analysis.formats.genotypes.packing import CALL_OF_CODE
from analysis.genetics.intrinsics import LANES, add_lanes
from analysis.runtime.kernels import kernel

TABLES = 8  # looked up together
GROUP = 4 * TABLES  # the calls that those tables cover
TILE_BYTES = 2048  # the people whose running sums stay in the processor's cache, four to a byte
MOST_COLUMNS = 64
_PEOPLE_PER_SUM = 64 * GROUP  # summed in single precision before joining the double-precision total


def add_over_variants(packed: np.ndarray, value_of_code: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` (people x k) each person's values times `weights` (variants x k).

    `value_of_code` is variants x 4: what each 2-bit code stands for.
    """
    for first in range(0, weights.shape[1], MOST_COLUMNS):
        block = weights[:, first : first + MOST_COLUMNS]
        _add_by_table(packed, _padded_values(value_of_code, block), sums, first, block.shape[1])


def sum_over_people(packed: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the calls times `columns` (people x k), as variants x k. A missing call counts as 0."""
    sums = np.zeros((len(packed), columns.shape[1] + -columns.shape[1] % LANES))
    for start in range(0, len(columns), _PEOPLE_PER_SUM):
        values = _padded_values(CALL_OF_CODE.clip(0)[None], columns[start : start + _PEOPLE_PER_SUM])
        _add_rows_by_table(packed, start // 4, values, sums)
    return sums[:, : columns.shape[1]]


def _padded_values(value_of_code: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows, columns = weights.shape
    values = np.zeros((rows + -rows % GROUP, 4, columns + -columns % LANES), np.float32)
    values[:rows, :, :columns] = value_of_code.astype(np.float32)[:, :, None] * weights.astype(np.float32)[:, None, :]
    return values


@kernel
def _add_by_table(packed: np.ndarray, values: np.ndarray, sums: np.ndarray, first: int, n_scores: int) -> None:
    """`values[variant, code]` is what that 2-bit code adds to each score."""
    width = values.shape[2]
    tables = _aligned_zeros(TABLES * 256 * width)
    running = _aligned_zeros(4 * TILE_BYTES * width)
    words = np.empty((TABLES, TILE_BYTES), np.uint32)
    keys = words.view(np.uint8)
    for start in range(0, packed.shape[1], TILE_BYTES):
        n_people = min(4 * TILE_BYTES, len(sums) - 4 * start)
        for group in range(0, len(values), GROUP):
            for table in range(TABLES):
                _tabulate(values, group + 4 * table, tables, table * 256 * width)
                _transpose(packed, group + 4 * table, start, words[table])
            _add_looked_up(tables, keys, n_people, width, running)
        for person in range(n_people):
            source, target = running[person * width :], sums[4 * start + person, first:]
            for column in range(n_scores):
                target[column] += source[column]
                source[column] = 0


@kernel
def _add_rows_by_table(packed: np.ndarray, first_byte: int, values: np.ndarray, sums: np.ndarray) -> None:
    """`values[person, code]` is what that 2-bit code adds to each column, for the people from `first_byte` on."""
    width, n_variants = values.shape[2], len(packed)
    tables = _aligned_zeros(TABLES * 256 * width)
    running = _aligned_zeros(n_variants * width)
    tile = np.zeros((n_variants, len(values) // 4), np.uint8)
    for variant in range(n_variants):
        row, out = packed[variant, first_byte:], tile[variant]
        for i in range(min(len(row), len(out))):
            out[i] = row[i]
    words = np.ascontiguousarray(tile.view(np.uint64).T)
    for group in range(len(words)):
        for table in range(TABLES):
            _tabulate(values, GROUP * group + 4 * table, tables, table * 256 * width)
        _add_looked_up(tables, words[group].view(np.uint8).reshape(n_variants, TABLES).T, n_variants, width, running)
    for variant in range(n_variants):
        for column in range(width):
            sums[variant, column] += running[variant * width + column]


@kernel
def _add_looked_up(tables: np.ndarray, keys: np.ndarray, count: int, width: int, running: np.ndarray) -> None:
    """Row i of `running` gains, from each table t, the row `keys[t, i]`."""
    for i in range(count):
        rows = (
            keys[0, i] * width,
            (keys[1, i] + 256) * width,
            (keys[2, i] + 512) * width,
            (keys[3, i] + 768) * width,
            (keys[4, i] + 1024) * width,
            (keys[5, i] + 1280) * width,
            (keys[6, i] + 1536) * width,
            (keys[7, i] + 1792) * width,
        )
        for vector in range(width // LANES):
            at = i * width + vector * LANES
            add_lanes(running, at, at, tables, vector * LANES, rows)


@kernel
def _aligned_zeros(size: int) -> np.ndarray:
    padded = np.zeros(size + 16, np.float32)
    return padded[np.int64(-np.int64(padded.ctypes.data) % 64) // 4 :]


@kernel
def _tabulate(values: np.ndarray, first: int, tables: np.ndarray, start: int) -> None:
    """Row c0 + 4 c1 + 16 c2 + 64 c3 of a table is the sum of four rows' values for those codes."""
    width = values.shape[2]
    for i in range(width):
        tables[start + i] = 0
    for place in range(4):
        known = (1 << 2 * place) * width
        for code in range(3, -1, -1):  # code 0 overwrites the rows that the others read, so it comes last
            value = (((first + place) * 4 + code) * width,)
            for lane in range(0, width, LANES):
                for row in range(start + lane, start + known, width):
                    add_lanes(tables, row + code * known, row, values, lane, value)


@kernel
def _transpose(packed: np.ndarray, variant: int, start: int, words: np.ndarray) -> None:
    """From four variants with four people to a byte, to one byte for each person with four variants in it."""
    last = len(packed) - 1  # rows past the end have no weight, so any codes will do
    a, b = packed[min(variant, last), start:], packed[min(variant + 1, last), start:]
    c, d = packed[min(variant + 2, last), start:], packed[min(variant + 3, last), start:]
    for i in range(min(len(words), len(a))):
        word = np.uint32(a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24)
        moved = np.uint32((word ^ word >> 6) & 0x00CC00CC)
        word = np.uint32(word ^ moved ^ moved << 6)
        moved = np.uint32((word ^ word >> 12) & 0x0000F0F0)
        words[i] = word ^ moved ^ moved << 12
