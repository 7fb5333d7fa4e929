"""People's haplotypes, as mosaics of the founders' (Li and Stephens's copying model), with admixture and relatives."""

from dataclasses import dataclass

import numpy as np

from analysis.simulate.founders import Region
from analysis.simulate.settings import ANCESTRIES, GROUPS, Genome

AMR, AFRICAN_EUROPEAN = GROUPS.index("AMR"), GROUPS.index("admixed")
RELATIONS = {"parent and child": 0.25, "siblings": 0.25, "half siblings": 0.125}  # with the expected kinship
_SWITCHES_PER_CM = 2.0
_ADMIXTURE_CONCENTRATION = 10  # of the Dirichlet distribution of people's proportions
_SHARING_REDRAWS_PER_CM = 0.04  # two meioses end a shared stretch at 0.02 per cM, and half of the redraws end it


@dataclass(frozen=True)
class Descent:
    """This says where a group's haplotypes come from. Ancestries are indices into `GROUPS`.

    `source` (region, 2, people) is each haplotype's local ancestry. For each of the `pairs` (2, pairs), `shared`
    (region, 2, pairs) says which of the first person's haplotypes the second's is a copy of, or -1 for neither.
    """

    ancestry: np.ndarray
    source: np.ndarray
    pairs: np.ndarray
    relation: np.ndarray
    shared: np.ndarray

    @property
    def proportions(self) -> np.ndarray:
        """Return each person's share of each ancestry, shaped (people, ancestry)."""
        return np.column_stack([(self.source == index).mean(axis=(0, 1)) for index in range(len(ANCESTRIES))])


def ancestry_labels(people: int, mixture: dict, rng: np.random.Generator) -> np.ndarray:
    """Return groups of the exact relative sizes, in random order."""
    bounds = np.cumsum([mixture.get(name, 0) for name in GROUPS])
    return rng.permutation(np.searchsorted(bounds / bounds[-1], (np.arange(people) + 0.5) / people))


def draw_descent(
    regions: list[Region],
    genome: Genome,
    ancestry: np.ndarray,
    rng: np.random.Generator,
    *,
    relatives: float = 0,
    admixed: float = 1,
) -> Descent:
    """`relatives` is the share of people in pairs, and `admixed` the share of AMR people who are admixed."""
    source = np.tile(ancestry.astype(np.int8), (len(regions), 2, 1))
    for group, share in ((AMR, admixed), (AFRICAN_EUROPEAN, 1)):
        members = np.flatnonzero(ancestry == group)
        mixed = members[: round(share * len(members))]
        proportions = rng.dirichlet(_ADMIXTURE_CONCENTRATION * np.array(genome.sources(GROUPS[group])), len(mixed))
        source[:, :, mixed] = _tracts(regions, proportions, genome.admixture_generations / 100, rng)

    pairs = _pairs_within_ancestry(ancestry, relatives, rng)
    relation = rng.choice(np.array(list(RELATIONS)), int(pairs.shape[1]))
    coin = _tracts(regions, np.full((len(relation), 2), 0.5), _SHARING_REDRAWS_PER_CM, rng)
    shared = np.where(coin == 1, np.array([[0], [1]], np.int8), np.int8(-1))
    shared[:, 1, relation != "siblings"] = -1
    children = relation == "parent and child"
    shared[:, 0, children] = _tracts(regions, np.full((children.sum(), 2), 0.5), _SHARING_REDRAWS_PER_CM / 2, rng)[:, 0]
    for index in range(len(regions)):
        inherit(source[index], pairs, shared[index])
    return Descent(ancestry, source, pairs, relation, shared)


def inherit(haplotypes: np.ndarray, pairs: np.ndarray, shared: np.ndarray) -> None:
    """Copy what relatives share in one region, in place, in an array shaped (2, people, ...)."""
    side, pair = np.nonzero(shared >= 0)
    haplotypes[side, pairs[1, pair]] = haplotypes[shared[side, pair], pairs[0, pair]]


def copy_founders(region: Region, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a mosaic of the founders of each ancestry in `source`, as bits along a new last axis."""
    _, per_ancestry, width = region.founders.shape
    founders = region.founders.reshape(-1, width)
    first = source.ravel().astype(np.intp) * per_ancestry
    from_here_on = np.packbits(np.triu(np.ones((len(region.cm),) * 2, np.uint8)), axis=1)
    copies = founders.take(first + rng.integers(per_ancestry, size=len(first)), axis=0)
    switching, cm = np.arange(len(first)), np.full(len(first), region.cm[0])
    while len(switching):
        cm = cm + rng.exponential(1 / _SWITCHES_PER_CM, len(cm))
        switching, cm = switching[cm < region.cm[-1]], cm[cm < region.cm[-1]]
        donors = founders.take(first[switching] + rng.integers(per_ancestry, size=len(cm)), axis=0)
        mask = from_here_on.take(np.searchsorted(region.cm, cm), axis=0)
        copies[switching] = (copies.take(switching, axis=0) & ~mask) | (donors & mask)
    return copies.reshape(*source.shape, width)


def region_haplotypes(region: Region, descent: Descent, rng: np.random.Generator) -> np.ndarray:
    """Draw ALT alleles as 0 or 1, shaped (variants, 2, people)."""
    bits = copy_founders(region, descent.source[region.index], rng)
    inherit(bits, descent.pairs, descent.shared[region.index])
    variant = np.arange(len(region.pos))
    alleles = np.ascontiguousarray(bits.transpose(2, 0, 1))[variant // 8]
    alleles >>= (7 - variant % 8).astype(np.uint8)[:, None, None]
    alleles &= 1
    return alleles


def lose_calls(calls: np.ndarray, rate: float, rng: np.random.Generator) -> None:
    """Set calls (variants x people) to -1 in place. Rates differ by variant, with a long tail of failing assays."""
    spread = 1.5
    rates = np.minimum(rate * rng.lognormal(-(spread**2) / 2, spread, len(calls)), 0.9)
    counts = rng.poisson(-np.log1p(-rates) * calls.shape[1])
    calls[np.repeat(np.arange(len(calls)), counts), rng.integers(calls.shape[1], size=counts.sum())] = -1


def drop_alleles(calls: np.ndarray, people: np.ndarray, share: float, rng: np.random.Generator) -> None:
    """Read half of these people's ALT alleles as REF, in place, at this share of the variants of `calls`."""
    faulty = np.ix_(np.flatnonzero(rng.random(len(calls)) < share), people)
    calls[faulty] = rng.binomial(calls[faulty], 0.5)


def _tracts(regions: list[Region], shares: np.ndarray, redraws_per_cm: float, rng: np.random.Generator) -> np.ndarray:
    """Draw two Markov chains along the genome per row of `shares` (people x states), as (region, 2, people)."""
    bounds = shares.cumsum(axis=1)[:, :-1]
    states = np.empty((len(regions), 2, len(shares)), np.int8)
    for index, region in enumerate(regions):
        states[index] = (rng.random((2, len(shares), 1)) >= bounds).sum(axis=2)
        if index and regions[index - 1].chrom == region.chrom:
            unbroken = np.exp(-redraws_per_cm * (region.cm[0] - regions[index - 1].cm[0]))
            np.copyto(states[index], states[index - 1], where=rng.random((2, len(shares))) < unbroken)
    return states


def _pairs_within_ancestry(ancestry: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    groups = [rng.permutation(np.flatnonzero(ancestry == index)) for index in range(len(GROUPS))]
    return np.hstack([group[: 2 * int(share * len(group) / 2)].reshape(2, -1) for group in groups])
