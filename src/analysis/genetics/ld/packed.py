"""LD blocks laid end to end in memory, for chains that revisit every block in every sweep."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# Two bytes hold a correlation to 0.00002, far inside any panel's sampling error, and halve what a sweep must read.
STEPS = 32767.0
# Rows are filled with zeros to a multiple of this, so that vector loops have no remainder. An array that is combined
# with the rows needs as many spare entries at its end.
PADDING = 32


class PackedLd(NamedTuple):
    """Block b holds variants `starts[b]:starts[b + 1]`, and its rows times STEPS start at `values[offsets[b]]`."""

    values: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray


def pack(sizes: list[int], matrices: Iterable[np.ndarray]) -> PackedLd:
    """Take the matrices one at a time, so only one is ever held at full precision."""
    offsets = np.cumsum([0, *(size * (size + -size % PADDING) for size in sizes)])
    values = np.zeros(offsets[-1], np.int16)
    for size, begin, end, matrix in zip(sizes, offsets[:-1], offsets[1:], matrices, strict=True):
        scaled = matrix * np.float32(STEPS)
        values[begin:end].reshape(size, -1)[:, :size] = np.rint(scaled.clip(-STEPS, STEPS, out=scaled), out=scaled)
    return PackedLd(values, np.cumsum([0, *sizes]), offsets)
