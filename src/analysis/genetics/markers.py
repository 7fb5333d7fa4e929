"""The common variants that several genotype files share, from which ancestry and kinship are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import MISSING, pack
from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.centred import blocks_of, count_packed
from analysis.genetics.hardy_weinberg import fails_hardy_weinberg
from analysis.genetics.locate import ABSENT, locate, may_be_chance
from analysis.genetics.pruning import prune, spread_evenly
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile
from analysis.runtime.tasks import SERIAL, Tasks

_MOST_CANDIDATES = 400_000
_PEOPLE_FOR_FREQUENCIES = 5000
_PEOPLE_FOR_LD = 2000
_LEAST_OVERLAP = 0.1  # a cohort with a smaller share of the markers may not shrink the list for the others


@dataclass(frozen=True)
class MarkerSource:
    """This gives some people's calls at the markers, counting each marker's own ALT allele."""

    genotypes: Genotypes
    people: np.ndarray
    variants: np.ndarray  # each marker's index in the genotypes, or ABSENT
    swapped: np.ndarray

    @property
    def n_people(self) -> int:
        return len(self.people)

    @property
    def present(self) -> np.ndarray:
        return self.variants != ABSENT

    @property
    def blocks(self) -> list[np.ndarray]:
        return blocks_of(np.arange(len(self.variants)))

    def take(self, markers: np.ndarray) -> MarkerSource:
        return replace(self, variants=self.variants[markers], swapped=self.swapped[markers])

    def of_people(self, rows: np.ndarray) -> MarkerSource:
        return replace(self, people=np.asarray(rows))

    def first(self, count: int) -> MarkerSource:
        return self.of_people(self.people[:count])

    def packed(self, markers: np.ndarray) -> np.ndarray:
        variants, swapped = self.variants[markers], self.swapped[markers]
        if (variants != ABSENT).all() and not swapped.any():
            return self.genotypes.packed(variants, self.people)
        return pack(self.calls(markers))

    def calls(self, markers: np.ndarray) -> np.ndarray:
        variants, swapped = self.variants[markers], self.swapped[markers]
        calls = self.genotypes.calls(np.maximum(variants, 0), self.people)
        turned = calls[swapped]
        calls[swapped] = np.where(turned == MISSING, turned, 2 - turned)
        calls[variants == ABSENT] = MISSING
        return calls

    def counts(self) -> np.ndarray:
        """Return, for each marker, the people called, their ALT alleles and the heterozygotes (3 x markers)."""
        hom_ref, het, uncalled = np.hstack([count_packed(self.packed(some)) for some in self.blocks])
        called = self.n_people - uncalled
        return np.array([called, 2 * (called - hom_ref) - het, het], float)


@dataclass(frozen=True)
class GenotypeSubset:
    """This names the variants and the people (rows) of a genotype file that may be used, and its build."""

    genotypes: Genotypes
    variants: pd.DataFrame
    people: np.ndarray
    build: str | None = None

    def at(
        self, markers: pd.DataFrame, build: str | None, *, chains: Sequence[ChainFile] = (), same_strand: bool = False
    ) -> MarkerSource:
        """Find markers, which are listed on `build`, among these variants."""
        builds, name = (build, self.build), "The list of ancestry markers"
        found = locate(markers, self.variants, builds=builds, chains=chains, same_strand=same_strand, name=name)
        index, swapped = np.full(len(markers), ABSENT), np.zeros(len(markers), bool)
        index[found["row"]], swapped[found["row"]] = found["variant"], found["swapped"]
        return MarkerSource(self.genotypes, self.people, index, swapped)


@dataclass(frozen=True)
class Markers:
    """This holds one list of markers, on the build of the cohort `base`, and each file's calls at them."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    base: str = ""
    build: str | None = None
    same_strand: bool = False
    cohorts: dict[str, MarkerSource] = field(default_factory=dict)
    reference: MarkerSource | None = None
    steps: dict[str, int] = field(default_factory=dict)  # how many were left after each step
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    @property
    def for_fitting(self) -> MarkerSource:
        return self.reference or self.cohorts[self.base]

    def keep(self, chosen: np.ndarray, step: str) -> Markers:
        table = self.table.iloc[chosen].reset_index(drop=True)
        cohorts = {name: source.take(chosen) for name, source in self.cohorts.items()}
        reference = self.reference and self.reference.take(chosen)
        return replace(self, table=table, cohorts=cohorts, reference=reference, steps=self.steps | {step: len(table)})

    def flow(self) -> pd.DataFrame:
        return pd.DataFrame({"step": list(self.steps), "variants": list(self.steps.values())})


def genotyped(people: pd.DataFrame, cohort: str) -> pd.DataFrame:
    """Return a cohort's people who have genotypes, in the order that its `MarkerSource` has them."""
    return people[(people["cohort"] == cohort) & (people["row"] >= 0)]


def shared_markers(
    cohorts: dict[str, GenotypeSubset],
    panel: GenotypeSubset | None = None,
    *,
    chains: Sequence[ChainFile] = (),
    same_strand: bool = False,
) -> Markers:
    """Return the first cohort's autosomal variants that the others and the panel have too, without A/T and C/G."""
    if not cohorts:
        return Markers()
    base, *others = cohorts
    table, build = cohorts[base].variants.reset_index(drop=True), cohorts[base].build
    sources = {name: each.at(table, build, chains=chains, same_strand=same_strand) for name, each in cohorts.items()}
    shared, reference, notes = sources[base].present, None, []
    if panel is not None:
        reference = panel.at(table, build, chains=chains, same_strand=same_strand)
        matched, unstated = int(reference.present.sum()), None in (build, panel.build)
        if (shared.any() and not matched) or (unstated and may_be_chance(table, panel.variants, matched)):
            raise InputError(
                f"{panel.genotypes.parts[0].path.name} shares only {matched:,} variants with cohort {base!r}. Give "
                "each its `build`: on different builds, they need rsIDs or a chain file under `variants: chains:`."
            )
        shared &= reference.present
    for name in others:
        if (shared & sources[name].present).sum() < _LEAST_OVERLAP * shared.sum():
            notes.append(
                f"{name} shares too few variants with {base} to be placed on its axes or searched for relatives."
            )
            del sources[name]
        else:
            shared &= sources[name].present
    steps = {f"passed the filters in {base}": len(table)}
    markers = Markers(table, base, build, same_strand, sources, reference, steps, tuple(notes))
    return markers.keep(np.flatnonzero(shared), "in every file, and not A/T or C/G")


def common_markers(
    markers: Markers,
    *,
    min_maf: float,
    max_missing: float,
    hwe_min_p: float,
    high_ld_regions: pd.DataFrame | None = None,
    tasks: Tasks = SERIAL,
) -> Markers:
    """Keep the markers that are common and well called in the panel (or else the cohort), outside the regions."""
    if len(markers) > _MOST_CANDIDATES:
        markers = markers.keep(spread_evenly(len(markers), _MOST_CANDIDATES), "thinned evenly")
    if not len(markers):
        return markers
    if high_ld_regions is not None:
        inside = np.zeros(len(markers), bool)
        for chrom, start, end in high_ld_regions.itertuples(index=False):
            inside |= ((markers.table["chrom"] == chrom) & markers.table["pos"].between(start + 1, end)).to_numpy()
        markers = markers.keep(np.flatnonzero(~inside), "outside regions of long-range LD")
    sample, own = markers.for_fitting.first(_PEOPLE_FOR_FREQUENCIES), markers.cohorts[markers.base]
    called, alt, _ = sample.counts()
    maf = 0.5 - np.abs(alt / np.maximum(2 * called, 1) - 0.5)
    excess = fails_hardy_weinberg(
        own.genotypes, own.variants, own.people, min_p=hwe_min_p, excess_only=True, tasks=tasks
    )
    good = (maf >= min_maf) & (called >= (1 - max_missing) * sample.n_people) & ~excess
    return replace(markers, table=markers.table.assign(maf=maf)).keep(np.flatnonzero(good), "common and well called")


def pruned_markers(markers: Markers, *, max_r2: float, window_kb: float, most: int, tasks: Tasks = SERIAL) -> Markers:
    """Keep at most `most` markers, no two of which are correlated above `max_r2` within the window."""
    if not len(markers):
        return markers
    sample = markers.for_fitting.first(_PEOPLE_FOR_LD)
    sites = markers.table.assign(variant=sample.variants)
    kept = np.flatnonzero(
        prune(sample.genotypes, sites, sample.people, max_r2=max_r2, window_kb=window_kb, tasks=tasks)
    )
    return markers.keep(kept[spread_evenly(len(kept), most)], "pruned for LD")
