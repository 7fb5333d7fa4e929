"""SBayesRC's likelihood, on the leading eigenvectors of each LD block and the standardised scale.

With R = U L U' cut to its leading components, Q = L^(1/2) U' and w = L^(-1/2) U' y, the model is w = Q beta + e.
Small blocks are held whole, as Q'Q. Of a low-rank store, a chain holds the rows of Q for a subset of the variants.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING, PackedLd, pack
from analysis.genetics.ld.store import LdStore
from analysis.methods.sbayesrc.sweep import Subset

_HELD_SHARE = 1 / 8  # of the variants without an effect
_HELD_BYTES = 3e9
_FEWEST_HELD = 20_000


class Likelihood(NamedTuple):
    marginal: np.ndarray  # y
    ld: PackedLd  # Q'Q, or a subset's rows of Q'
    projected: np.ndarray  # Q'w, or w
    total_squares: np.ndarray  # w'w of each block
    rank: np.ndarray
    n: np.ndarray  # each block's mean


def likelihood(
    marginal: np.ndarray,
    n: np.ndarray,
    parts: list[slice],
    eigen: Iterable[tuple[np.ndarray, np.ndarray]],
    low_rank: bool = False,
) -> Likelihood:
    """`parts` are the blocks' variants; `eigen` yields each one's leading eigenvalues, and vectors as rows.

    A `low_rank` likelihood has no `ld` until `Roots.draw` gives it some.
    """
    projected, total_squares, rank = [], [], []

    def matrices() -> Iterator[np.ndarray]:
        for part, (values, vectors) in zip(parts, eigen, strict=True):
            rotated = vectors @ marginal[part].astype(np.float32)
            projected.append(rotated / np.sqrt(values) if low_rank else rotated @ vectors)
            total_squares.append(np.sum(rotated**2 / values, dtype=float))
            rank.append(len(values))
            if not low_rank:
                root = np.sqrt(values)[:, None] * vectors
                yield root.T @ root

    ld = pack([] if low_rank else [part.stop - part.start for part in parts], matrices())
    block_n = np.array([n[part].mean() for part in parts], float)
    return Likelihood(
        marginal, ld, np.concatenate(projected, dtype=np.float32), np.array(total_squares), np.array(rank), block_n
    )


@dataclass(frozen=True)
class Roots:
    """These whole `blocks` of a low-rank store stay on disk, and a chain draws subsets of their variants.

    Being held is one more unknown of the model. A variant with an effect is always held, and any other with its
    `chance`, by which a sweep multiplies its odds of having none. So the posterior of the effects is unchanged.
    """

    ld: LdStore
    blocks: np.ndarray
    chance: np.ndarray

    def draw(self, rank: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> tuple[PackedLd, Subset]:
        """Return a subset, and its variants' first `rank` components of each block."""
        held = np.flatnonzero((classes > 0) | (rng.random(len(classes)) < self.chance))
        firsts = np.cumsum([0, *np.diff(self.ld.bounds)[self.blocks]])
        starts = np.searchsorted(held, firsts)
        widths = rank + -rank % PADDING
        offsets = np.cumsum([0, *np.diff(starts) * widths])
        values = np.zeros(offsets[-1], np.int16)
        for at, block in enumerate(self.blocks):
            rows = values[offsets[at] : offsets[at + 1]].reshape(-1, widths[at])
            rows[:, : rank[at]] = self.ld.root_steps(block)[held[starts[at] : starts[at + 1]] - firsts[at], : rank[at]]
        return PackedLd(values, starts, offsets), Subset(held, self.chance[held])


def held_share(ld: LdStore) -> float:
    """Return the share of the variants without an effect that a chain holds at a time."""
    stored = 2 * float(np.diff(ld.bounds) @ ld.ranks)
    return min(max(_HELD_SHARE, _FEWEST_HELD / ld.bounds[-1]), _HELD_BYTES / stored, 1)


def chances(marginal: np.ndarray, parts: list[slice], share: float) -> np.ndarray:
    """Spread half of that share evenly, and half towards each block's strongest statistics."""
    strength = marginal**4 + np.finfo(np.float32).tiny
    relative = np.concatenate([strength[part] / strength[part].mean() for part in parts])
    return np.minimum(share * (1 + relative) / 2, 1) if share < 1 else np.ones(len(marginal))
