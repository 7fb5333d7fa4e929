"""Global ancestry proportions: the mixture of the reference groups' allele frequencies nearest to a genotype."""

from dataclasses import dataclass

import numpy as np

from analysis.genetics.markers import MarkerSource
from analysis.genetics.pca import inverse_sd
from analysis.runtime.kernels import kernel

_OWN_SHARE = 0.1  # a group is a mixture if one leaves less than this of its squared distance from its nearest neighbour


@dataclass(frozen=True)
class Sources:
    labels: np.ndarray
    weights: np.ndarray  # markers x labels: each group's mean standardised genotype
    overlap: np.ndarray  # their cross-products, less the sampling noise of the frequencies

    @property
    def errors(self) -> np.ndarray:
        """Return the standard error of a person's share in a mixture of each two sources, at independent markers."""
        own = self.overlap.diagonal()
        return 1 / np.sqrt(np.maximum(own + own[:, None] - 2 * self.overlap, 1))

    def proportions(self, sums: np.ndarray) -> np.ndarray:
        """Return people x labels, from standardised genotypes times `weights`. Rows are non-negative and sum to 1."""
        return _nearest_mixtures(np.ascontiguousarray(sums), self.overlap)

    def held_out_proportions(self, sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the proportions that the panel's own people would get, had they not helped to make their source."""
        noise = np.square(self.weights).sum(axis=0) - self.overlap.diagonal()
        return self.proportions(sums - noise * (labels[:, None] == self.labels))


def fit_sources(groups: dict[str, MarkerSource], frequencies: np.ndarray) -> Sources:
    """A group that is itself a mixture of the others is no source: its share could not be told from theirs."""
    called, alt, _ = np.stack([source.counts() for source in groups.values()], axis=2)
    own = np.where(called > 0, alt / np.maximum(2 * called, 1), frequencies[:, None])
    scale = inverse_sd(frequencies)[:, None]
    means = 2 * (own - frequencies[:, None]) * scale
    noise = (4 * own * (1 - own) * scale**2 / np.maximum(2 * called - 1, 1)).sum(axis=0)
    overlap, kept = means.T @ means - np.diag(noise), list(range(len(groups)))
    while len(kept) > 2:
        unexplained = [_unexplained(overlap, k, [other for other in kept if other != k]) for k in kept]
        if min(unexplained) >= _OWN_SHARE:
            break
        kept.pop(int(np.argmin(unexplained)))
    return Sources(np.array(list(groups), str)[kept], means[:, kept], np.ascontiguousarray(overlap[np.ix_(kept, kept)]))


def _unexplained(overlap: np.ndarray, group: int, others: list[int]) -> float:
    among, shared, own = (
        np.ascontiguousarray(overlap[np.ix_(others, others)]),
        overlap[group, others],
        overlap[group, group],
    )
    mixture = _nearest_mixtures(shared[None], among)[0]
    nearest = (own - 2 * shared + among.diagonal()).min()
    return (own - 2 * shared @ mixture + mixture @ among @ mixture) / nearest if nearest > 0 else 0.0


@kernel
def _nearest_mixtures(sums: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Minimise q'Aq - 2q's over the simplex, by moving weight from the worst source in use to the best one."""
    k = len(overlap)
    mixtures, slope = np.zeros(sums.shape), np.empty(k)
    for person in range(len(sums)):
        q = mixtures[person]
        q[0] = 1.0
        for j in range(k):
            slope[j] = overlap[0, j] - sums[person, j]
        for _ in range(200 * k):
            best, worst = 0, -1
            for j in range(k):
                if slope[j] < slope[best]:
                    best = j
                if q[j] > 0 and (worst < 0 or slope[j] > slope[worst]):
                    worst = j
            curvature = overlap[best, best] + overlap[worst, worst] - 2 * overlap[best, worst]
            wanted = (slope[worst] - slope[best]) / max(curvature, 1e-12)
            if not wanted > 1e-7:
                break
            moved = min(wanted, q[worst])
            q[best] += moved
            q[worst] -= moved
            for j in range(k):
                slope[j] += moved * (overlap[best, j] - overlap[worst, j])
    return mixtures
