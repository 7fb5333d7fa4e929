"""This module resamples the AUC, without a sort or a pass over everyone's counts in each replicate.

It is imported on first use, since importing numba takes time.
"""

import numba
import numpy as np


def auc_replicates(y: np.ndarray, score: np.ndarray, n_boot: int, rng: np.random.Generator) -> np.ndarray:
    """Return the AUC of each resample that holds both classes.

    The rarer class's distinct scores cut the line into slots: odd ones on a score, even ones between two.
    """
    cases_are_rare = y.mean() <= 0.5
    rare = y == cases_are_rare
    cuts, rare_cut = np.unique(score[rare], return_inverse=True)
    common = np.sort(score[~rare])
    slots = np.searchsorted(cuts, common, "left") + np.searchsorted(cuts, common, "right")
    rare_drawn = rng.binomial(len(y), rare.mean(), n_boot)
    rare_drawn = rare_drawn[(rare_drawn > 0) & (rare_drawn < len(y))]
    seeds = rng.integers(2**64, size=len(rare_drawn), dtype=np.uint64)
    common_wins = _share_won_by_common(
        rare_cut.astype(np.uint32), slots.astype(np.uint32), len(cuts), rare_drawn, seeds
    )
    return 1 - common_wins if cases_are_rare else common_wins


@numba.njit(cache=True, nogil=True)
def _draw(seed: np.uint64, first: int, size: int, out: np.ndarray) -> None:
    """Draw uniform integers below `size`, from outputs `first` onwards of the SplitMix64 generator.

    Each output depends only on its position, so the loop vectorises; its two halves give two integers.
    """
    half, low_bits, limit = len(out) // 2, np.uint64(0xFFFFFFFF), np.uint64(np.uint32(size))
    lower, upper = out[:half], out[half:]
    for i in range(half):
        bits = seed + np.uint64(first + i) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        lower[i] = ((bits & low_bits) * limit) >> np.uint64(32)
        upper[i] = ((bits >> np.uint64(32)) * limit) >> np.uint64(32)


@numba.njit(cache=True, nogil=True)
def _share_won_by_common(
    rare_cut: np.ndarray, slots: np.ndarray, n_cuts: int, rare_drawn: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Return, for each replicate, the share of pairs in which the person of the commoner class scores higher."""
    shares = np.empty(len(seeds))
    tally, twice_beaten = np.empty(n_cuts, np.uint32), np.empty(2 * n_cuts + 1, np.uint32)
    drawn = np.empty(512, np.uint32)
    for replicate in range(len(seeds)):
        n_rare = rare_drawn[replicate]
        n_common = len(rare_cut) + len(slots) - n_rare
        tally[:] = 0
        for start in range(0, n_rare, len(drawn)):
            _draw(seeds[replicate], start, len(rare_cut), drawn)
            for i in range(min(len(drawn), n_rare - start)):
                tally[rare_cut[drawn[i]]] += 1
        below = 0
        for cut in range(n_cuts):
            twice_beaten[2 * cut] = 2 * below
            twice_beaten[2 * cut + 1] = 2 * below + tally[cut]
            below += tally[cut]
        twice_beaten[2 * n_cuts] = 2 * below
        total = 0
        for start in range(0, n_common, len(drawn)):
            _draw(seeds[replicate], n_rare + len(drawn) + start, len(slots), drawn)
            for i in range(min(len(drawn), n_common - start)):
                total += twice_beaten[slots[drawn[i]]]
        shares[replicate] = total / (2 * n_rare * n_common)
    return shares
