"""Ancestry along the genome, from unphased genotypes: a t model in each window, and a Markov chain across them.

In a window, a haplotype of ancestry a has the panel group's allele frequencies p_a and covariance C_a. A genotype whose
haplotypes come from a and b then has mean p_a + p_b and covariance C_a + C_b, whatever its phase.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import MISSING
from analysis.genetics.markers import MarkerSource
from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import SERIAL, Tasks

_WINDOW_MARKERS, _WINDOW_CM = 50, 1.0
_POOLED_PEOPLE = 20  # a group's covariance is drawn to that of all groups, as if by this many more people
_RIDGE = 0.01  # variance that a haplotype's allele has beyond the panel's: for errors and unseen haplotypes
_TAILS = 10  # degrees of freedom of Student's t, so that one odd haplotype is not overwhelming evidence
_OPEN_MIND = 0.02  # share of the prior that is spread over all ancestries
_CELLS_PER_TASK, _PEOPLE_PER_PRODUCT = 1 << 24, 256


@dataclass(frozen=True)
class LocalAncestry:
    """Markers are in genome order, and window w has those from `edges[w]` up to `edges[w + 1]`."""

    labels: np.ndarray
    edges: np.ndarray
    unbroken: np.ndarray  # the chance of no crossover since the previous window; 0 at the start of a chromosome
    frequencies: np.ndarray  # labels x markers
    covariances: np.ndarray  # labels x (each window's matrix, flattened)

    def proportions(self, source: MarkerSource, prior: np.ndarray, tasks: Tasks = SERIAL) -> np.ndarray:
        """Return the expected share of each person's alleles (people x labels), given a first guess, `prior`."""
        pieces, rows = [], []
        for chromosome, markers in self._chromosomes():
            size = max(_PEOPLE_PER_PRODUCT, _CELLS_PER_TASK // (len(chromosome.unbroken) * len(self.labels) ** 2))
            for start in range(0, source.n_people, size):
                rows.append(slice(start, start + size))
                pieces.append((chromosome, source.take(markers).of_people(source.people[rows[-1]]), prior[rows[-1]]))
        alleles = np.zeros(prior.shape)
        for some, counts in zip(rows, tasks.stream(_count_alleles, pieces, "Local ancestry"), strict=True):
            alleles[some] += counts
        return alleles / alleles.sum(axis=1, keepdims=True)

    def paint(self, source: MarkerSource, prior: np.ndarray) -> np.ndarray:
        """Return the expected number of haplotypes, 0 to 2, of each ancestry (windows x labels x people)."""
        likelihoods, start = [], 0
        for first, last in pairwise(self.edges):
            width = last - first
            covariances = self.covariances[:, start : start + width**2].reshape(-1, width, width)
            calls = source.calls(np.arange(first, last))
            likelihoods.append(_likelihoods(calls, self.frequencies[:, first:last], covariances))
            start += width**2
        shares = (1 - _OPEN_MIND) * prior.T + _OPEN_MIND / len(self.labels)
        return expected_copies(likelihoods, self.unbroken, shares.astype(np.float32, order="C"))

    def _chromosomes(self) -> list[tuple[LocalAncestry, np.ndarray]]:
        cells = np.append(0, np.cumsum(np.diff(self.edges) ** 2))
        chromosomes = []
        for first, last in pairwise([*np.flatnonzero(self.unbroken == 0), len(self.unbroken)]):
            markers = np.arange(self.edges[first], self.edges[last])
            arrays = self.frequencies[:, markers], self.covariances[:, cells[first] : cells[last]]
            edges = self.edges[first : last + 1] - markers[0]
            chromosomes.append((LocalAncestry(self.labels, edges, self.unbroken[first:last], *arrays), markers))
        return chromosomes


def fit_local_ancestry(
    markers: pd.DataFrame, groups: dict[str, MarkerSource], *, generations: float, tasks: Tasks = SERIAL
) -> LocalAncestry:
    """`markers` (chrom, pos, cm) are in genome order. A chromosome without a map gets 1 cM per megabase."""
    chrom = markers["chrom"].to_numpy()
    mapped = markers["cm"].notna().groupby(chrom).transform("all")
    cm = markers["cm"].where(mapped, markers["pos"] / 1e6).groupby(chrom).cummax().to_numpy(float)
    edges = _window_edges(chrom, cm)
    centres, starts = np.add.reduceat(cm, edges[:-1]) / np.diff(edges), edges[:-1]
    linked = np.append(False, chrom[starts[1:]] == chrom[starts[:-1]])
    unbroken = linked * np.exp(-generations / 100 * np.diff(centres, prepend=0).clip(1e-3))
    windows = [[group.take(np.arange(*span)) for group in groups.values()] for span in pairwise(edges)]
    frequencies, covariances = zip(*tasks.map(_window_moments, windows), strict=True)
    return LocalAncestry(np.array(list(groups), str), edges, unbroken, np.hstack(frequencies), np.hstack(covariances))


def _window_edges(chrom: np.ndarray, cm: np.ndarray) -> np.ndarray:
    """Cut stretches of at most `_WINDOW_CM` into equal parts of at most `_WINDOW_MARKERS`."""
    edges = [0]
    for end in [*np.flatnonzero(chrom[1:] != chrom[:-1]) + 1, len(chrom)]:
        while (first := edges[-1]) < end:
            size = np.searchsorted(cm[first:end], cm[first] + _WINDOW_CM, "right")
            parts = -(-size // _WINDOW_MARKERS)
            edges.extend(first + size * np.arange(1, parts + 1) // parts)
    return np.array(edges)


def _window_moments(groups: list[MarkerSource]) -> tuple[np.ndarray, np.ndarray]:
    """A haplotype's mean and covariance are half those of the genotypes, so the panel needs no phase either."""
    calls = [group.calls(np.arange(len(group.variants))) for group in groups]
    called = np.array([(each != MISSING).sum(axis=1) for each in calls])
    alt = np.array([each.clip(0).sum(axis=1) for each in calls])
    means = np.where(called > 0, alt / called.clip(1), alt.sum(axis=0) / called.sum(axis=0).clip(1))
    centred = [np.where(each == MISSING, 0, each - mean[:, None]) for each, mean in zip(calls, means, strict=True)]
    products, freedom = np.array([each @ each.T / 2 for each in centred]), np.array([g.n_people - 1 for g in groups])
    pooled = products.sum(axis=0) / max(freedom.sum(), 1)
    covariances = (products + _POOLED_PEOPLE * pooled) / (freedom + _POOLED_PEOPLE)[:, None, None]
    covariances += _RIDGE * np.eye(len(pooled))
    return (means / 2).astype(np.float32), covariances.reshape(len(groups), -1).astype(np.float32)


def _count_alleles(piece: tuple[LocalAncestry, MarkerSource, np.ndarray]) -> np.ndarray:
    chromosome, source, prior = piece
    return np.tensordot(np.diff(chromosome.edges), chromosome.paint(source, prior), 1).T


def expected_copies(likelihoods: list[np.ndarray], unbroken: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Run forward-backward over pairs of ancestries, on each window's symmetric labels x labels x people.

    Between windows each haplotype keeps its ancestry, or draws a new one from `shares` (labels x people). That chain
    is reversible, so the backward pass is the forward one from the other end.
    """
    anew = shares[:, None] * shares

    def carried(belief: np.ndarray, stay: float) -> np.ndarray:
        belief = belief / belief.sum(axis=(0, 1))
        one_new = belief.sum(axis=1)[:, None] * (stay * (1 - stay) * shares)
        return stay**2 * belief + one_new + one_new.transpose(1, 0, 2) + (1 - stay) ** 2 * anew

    stays, forward = unbroken.tolist(), [anew]
    for likelihood, stay in zip(likelihoods, stays, strict=True):
        forward.append(carried(forward[-1], stay) * likelihood)
    copies, backward = np.empty((len(stays), *shares.shape), shares.dtype), anew
    for window in reversed(range(len(stays))):
        posterior = (forward.pop() * backward / anew).sum(axis=1)
        copies[window] = 2 * posterior / posterior.sum(axis=0)
        backward = carried(backward * likelihoods[window], stays[window])
    return copies


def _likelihoods(calls: np.ndarray, frequencies: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return likelihoods (labels x labels x people), relative to each person's best pair."""
    first, second = np.triu_indices(len(frequencies))
    covariance = (covariances[first] + covariances[second]).astype(float)
    precision, log_determinant = np.linalg.inv(covariance), np.linalg.slogdet(covariance).logabsdet
    centre = 2 * frequencies.mean(axis=0)
    means = frequencies[first] + frequencies[second] - centre
    pulls = np.einsum("sij,sj->si", precision, means).astype(np.float32)
    stacked = np.ascontiguousarray(precision.reshape(-1, len(calls)).T, np.float32)
    missing = np.ascontiguousarray(calls.T == MISSING)
    centred = np.where(missing, np.float32(0), calls.T - centre).astype(np.float32, order="C")
    distances, volumes = np.empty((2, len(first), len(centred)), np.float32)
    for start in range(0, len(centred), _PEOPLE_PER_PRODUCT):
        some = slice(start, start + _PEOPLE_PER_PRODUCT)
        products = (centred[some] @ stacked).reshape(-1, *means.shape)
        distances[:, some], volumes[:, some] = _distances(
            centred[some], missing[some], products, means, pulls, precision
        )
    power = (_TAILS + len(calls) - missing.sum(axis=1)).astype(np.float32)
    logs = -(log_determinant.astype(np.float32)[:, None] + volumes + power * np.log1p(distances.clip(0) / _TAILS)) / 2
    likelihoods = np.empty((len(frequencies), len(frequencies), len(centred)), np.float32)
    likelihoods[first, second] = likelihoods[second, first] = np.exp((logs - logs.max(axis=0)).clip(-30))
    return likelihoods


@kernel
def _distances(
    centred: np.ndarray,
    missing: np.ndarray,
    products: np.ndarray,
    means: np.ndarray,
    pulls: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared Mahalanobis distance at the called markers, and the change in the log determinant.

    Missing calls are integrated out exactly, by eliminating their rows of the precision matrix one at a time.
    """
    people, pairs, width = products.shape
    distances, volumes = np.empty((pairs, people), np.float32), np.zeros((pairs, people), np.float32)
    gaps, block, pull = np.empty(width, np.int64), np.empty((width, width)), np.empty(width)
    for person in range(people):
        n_gaps = 0
        for marker in range(width):
            gaps[n_gaps] = marker
            n_gaps += missing[person, marker]
        for pair in range(pairs):
            distance = np.float32(0)
            for j in range(width):
                distance += (centred[person, j] - means[pair, j]) * (products[person, pair, j] - pulls[pair, j])
            for i in range(n_gaps):
                pull[i] = products[person, pair, gaps[i]] - pulls[pair, gaps[i]]
                for j in range(i + 1):
                    block[i, j] = precision[pair, gaps[i], gaps[j]]
            explained = 0.0
            for k in range(n_gaps):
                explained += pull[k] ** 2 / block[k, k]
                volumes[pair, person] += np.log(block[k, k])
                for i in range(k + 1, n_gaps):
                    factor = block[i, k] / block[k, k]
                    pull[i] -= factor * pull[k]
                    for j in range(k + 1, i + 1):
                        block[i, j] -= factor * block[j, k]
            distances[pair, person] = distance - explained
    return distances, volumes
