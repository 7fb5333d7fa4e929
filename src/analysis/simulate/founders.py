"""Founder haplotypes from the coalescent. A chromosome is a row of regions, with LD within each and none between."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.libraries import optional_library
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.settings import ANCESTRIES, Genome

CM_PER_BASE = 1.2e-6
_REGION_PITCH = 5_000_000
_LONGEST_CHROMOSOME = 250_000_000
_RATE_BIN = 10_000
_HOTSPOT_SHAPE = 0.3  # of the gamma distribution of rates: most recombination falls in a few bins
_MIN_MAF = 0.01
_ALLELES = np.array([list(pair) for pair in ("AG", "GA", "CT", "TC", "AC", "CA", "GT", "TG", "AT", "TA", "CG", "GC")])


@dataclass(frozen=True)
class Region:
    """`founders` holds ALT alleles as bits, shaped (ancestry, haplotype, variants / 8)."""

    index: int
    chrom: str
    pos: np.ndarray
    cm: np.ndarray
    genotyped: np.ndarray
    founders: np.ndarray

    @property
    def frequencies(self) -> np.ndarray:
        """Return the ALT frequency among the founders, shaped (ancestry, variants)."""
        return np.unpackbits(self.founders, axis=2, count=len(self.pos)).mean(axis=1)


@dataclass(frozen=True)
class _Site:
    index: int
    chrom: str
    start: int
    genotyped: int


def founder_regions(genome: Genome, seed: int, tasks: Tasks = SERIAL) -> list[Region]:
    sites: list[_Site] = []
    for chromosome, variants in enumerate(_even_parts(genome.variants, genome.chromosomes), start=1):
        sizes = _even_parts(variants, -(-variants // genome.region_variants))
        shortest_pitch = int(1100 * genome.spacing_kb * sizes[0])
        pitch = max(min(_REGION_PITCH, _LONGEST_CHROMOSOME // len(sizes)), shortest_pitch)
        for place, size in enumerate(sizes):
            sites.append(_Site(len(sites), str(chromosome), 1_000_000 + place * pitch, size))
    return tasks.map(partial(_founder_region, genome, seed), sites, "Founders")


def variant_table(regions: list[Region], palindromic: float, rng: np.random.Generator) -> pd.DataFrame:
    """Return every variant, genotyped or not: chrom, pos, rsid, ref, alt, cm, region, genotyped."""
    sizes = [len(region.pos) for region in regions]
    n = sum(sizes)
    alleles = _ALLELES[np.where(rng.random(n) < palindromic, rng.integers(8, 12, n), rng.integers(0, 8, n))]
    return pd.DataFrame(
        {
            "chrom": np.repeat([region.chrom for region in regions], sizes),
            "pos": np.concatenate([region.pos for region in regions]),
            "rsid": [f"rs{number}" for number in range(1, n + 1)],
            "ref": alleles[:, 0],
            "alt": alleles[:, 1],
            "cm": np.concatenate([region.cm for region in regions]).round(6),
            "region": np.repeat(np.arange(len(regions)), sizes),
            "genotyped": np.concatenate([region.genotyped for region in regions]),
        }
    )


def by_region(regions: list[Region], values: np.ndarray) -> list[np.ndarray]:
    """Cut an array whose first axis is all variants into one piece per region."""
    return np.split(values, np.cumsum([len(region.pos) for region in regions])[:-1])


def _even_parts(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]


@cache
def _demography() -> Any:
    """Return round numbers that give Fst of the size seen between continents. They estimate no human history."""
    msprime = optional_library("msprime", "The simulation")

    model = msprime.Demography()
    sizes = {"AFR": 14_000, "AMR": 2_500, "EAS": 6_000, "EUR": 8_000, "SAS": 9_000}
    for name, size in (sizes | {"west": 8_000, "east": 5_000, "eurasia": 3_000, "root": 12_000}).items():
        model.add_population(name=name, initial_size=size)
    model.add_population_split(600, derived=["EUR", "SAS"], ancestral="west")
    model.add_population_split(700, derived=["EAS", "AMR"], ancestral="east")
    model.add_population_split(1400, derived=["west", "east"], ancestral="eurasia")
    model.add_population_split(2300, derived=["AFR", "eurasia"], ancestral="root")
    return model


def _founder_region(genome: Genome, seed: int, site: _Site) -> Region:
    msprime = optional_library("msprime", "The simulation")

    rng = stream(seed, "founders", site.index)
    length = int(1000 * genome.spacing_kb * site.genotyped)
    edges = np.linspace(0, length, max(length // _RATE_BIN, 1) + 1).round()
    rates = rng.gamma(_HOTSPOT_SHAPE, size=len(edges) - 1) + 0.01
    recombination = msprime.RateMap(position=edges, rate=rates / rates.mean() * CM_PER_BASE / 100)
    trees = msprime.sim_ancestry(
        dict.fromkeys(ANCESTRIES, genome.founders),
        demography=_demography(),
        recombination_rate=recombination,
        model="smc_prime",
        record_provenance=False,
        random_seed=rng.integers(1, 2**31),
    )
    wanted = round(site.genotyped / (1 - genome.ungenotyped))
    pos, alleles = _array_variants(trees, wanted, rng)
    genotyped = rng.permutation(wanted) < site.genotyped
    cm = site.start * CM_PER_BASE + 100 * recombination.get_cumulative_mass(pos)
    founders = np.packbits(alleles.T.reshape(len(ANCESTRIES), -1, wanted), axis=2)
    return Region(site.index, site.chrom, site.start + pos, cm, genotyped, np.ascontiguousarray(founders))


def _array_variants(trees: Any, wanted: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Choose positions and alleles (variants x haplotypes) in proportion to heterozygosity, as arrays do."""
    msprime = optional_library("msprime", "The simulation")

    rate = 2e-5 * wanted / trees.sequence_length
    while True:
        mutated = msprime.sim_mutations(trees, rate=rate, model="binary", random_seed=rng.integers(1, 2**31))
        # Diversity is 2p(1 - p) without replacement. It spares us decoding the sites that are not chosen.
        diversity = mutated.diversity(windows="sites", span_normalise=False) * (1 - 1 / mutated.num_samples)
        weight = np.where(diversity > 2 * _MIN_MAF * (1 - _MIN_MAF) - 1e-9, diversity, 0)
        if np.count_nonzero(weight) >= 2 * wanted:
            chosen = np.sort(rng.choice(len(weight), wanted, replace=False, p=weight / weight.sum()))
            variant, alleles = next(mutated.variants(copy=False)), np.empty((wanted, mutated.num_samples), np.uint8)
            for row, site in enumerate(chosen):
                variant.decode(site)
                alleles[row] = variant.genotypes
            return mutated.sites_position[chosen].astype(np.int64), alleles
        rate *= 2
