"""Harrell's C, with delayed entry and sampling weights, and its variance by the infinitesimal jackknife.

A pair is someone who has the event and someone who is at risk then, and does not have it at that time. C is the
weighted share of pairs in which the first has the higher score, counting equal scores as half.
"""

from dataclasses import dataclass

import numba
import numpy as np

from analysis.stats.cox import RiskSets
from analysis.stats.results import Estimate, Test, on_logit_scale

_NO_PAIRS = "no event can be compared with anyone"


@dataclass(frozen=True)
class Concordance:
    """`influence` is each person's weight times the derivative of C by that weight."""

    c: float
    influence: np.ndarray

    @property
    def estimate(self) -> Estimate:
        """Return C with an interval that is normal on the logit scale."""
        c, se, n = self.c, float(np.linalg.norm(self.influence)), len(self.influence)
        if np.isnan(c):
            return Estimate.not_estimable(_NO_PAIRS, n)
        if not 0 < c < 1:
            return Estimate(c, se=se, n=n, note="no interval: every pair is in the same order")
        return on_logit_scale(c, se, n)

    def minus(self, other: Concordance) -> Test:
        """Return the gain over another score of the same people, with a paired test."""
        if np.isnan(self.c):
            return Test.not_estimable(_NO_PAIRS, len(self.influence))
        return Test.wald(self.c - other.c, float(np.linalg.norm(self.influence - other.influence)), len(self.influence))


class Pairs:
    """The comparable pairs of some people are put in order once, and then serve for any number of scores.

    >>> pairs = Pairs(RiskSets(np.zeros(4), np.array([1, 2, 3, 4]), np.array([1, 1, 0, 0])))
    >>> pairs.concordance(np.array([0.9, 0.2, 0.5, 0.1])).c
    0.8
    """

    def __init__(self, sets: RiskSets) -> None:
        # At each event time: those who had the event leave, they are counted, the censored leave, and others enter.
        followed, leaves = np.flatnonzero(sets.first < sets.stop), 4 * sets.stop - 2
        leaves[sets.events] -= 2
        moments = np.concatenate([4 * sets.first[followed] - 1, leaves[followed], 4 * sets.time_of + 1])
        order = np.argsort(moments, kind="stable")
        self._people = np.concatenate([followed, followed, sets.events])[order]
        self._changes = np.repeat([1, -1, 0], [len(followed), len(followed), len(sets.events)])[order].astype(np.int8)
        self._sets, self._weights = sets, sets.weights[self._people].astype(float)

    def concordance(self, score: np.ndarray) -> Concordance:
        sets, levels = self._sets, np.unique(score[self._sets.events])
        below = np.searchsorted(levels, score)
        ranks = 2 * below + 1 + (np.append(levels, np.inf)[below] == score)
        found = _sweep(ranks[self._people], self._changes, self._weights, 2 * len(levels) + 1)
        ahead, pairs = (sets.weights * np.bincount(self._people, each, sets.n) for each in found)
        if (total := pairs.sum() / 2) < 1e-9:
            return Concordance(np.nan, np.zeros(sets.n))
        lead = ahead.sum() / 2 / total
        return Concordance(float(np.round((1 + lead) / 2, 12)), (ahead - lead * pairs) / (2 * total))


@numba.njit(cache=True, nogil=True)
def _sweep(ranks: np.ndarray, changes: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return, for each move, the weight of concordant less discordant pairs, and of all pairs.

    Two Fenwick trees hold weights by rank: of the people at risk, and of the events so far. Someone at risk is paired
    with the events between their entry and their exit, which is a difference of two looks at the second tree.
    """
    trees, levels, totals = np.zeros((2, size + 1)), np.zeros((2, size + 1)), np.zeros(2)
    found = np.empty((2, len(ranks)))
    for move in range(len(ranks)):
        rank, change = ranks[move], changes[move]
        own = 0 if change else 1
        lower, node = 0.0, rank - 1
        while node > 0:
            lower += trees[1 - own, node]
            node -= node & -node
        sign = change if change else 1
        found[0, move] = sign * (2 * lower + levels[1 - own, rank] - totals[1 - own])
        found[1, move] = totals[1 - own] * (-change if change else 1)
        weight, node = sign * weights[move], rank
        levels[own, rank] += weight
        totals[own] += weight
        while node <= size:
            trees[own, node] += weight
            node += node & -node
    return found
