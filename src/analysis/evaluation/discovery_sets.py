"""What each discovery set is made of, and which sets answer a question about diversity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE, UNASSIGNED


@dataclass(frozen=True)
class Component:
    """This is one GWAS of a discovery set. `cohort` is None for a file, and `ancestry` is `all` if unstated."""

    study: str
    cohort: str | None
    ancestry: str
    n_eff: float


@dataclass(frozen=True)
class Composition:
    """This says which GWAS one of a trait's discovery sets is made of."""

    trait: str
    name: str
    parts: frozenset[Component]

    @property
    def sizes(self) -> dict[str, float]:
        """The effective size of each ancestry, largest first."""
        sizes: dict[str, float] = {}
        for part in sorted(self.parts, key=lambda part: (part.ancestry, part.study)):
            sizes[part.ancestry] = sizes.get(part.ancestry, 0) + part.n_eff
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    @property
    def n_eff(self) -> float:
        return sum(self.sizes.values())

    @property
    def largest(self) -> str:
        return next(iter(self.sizes))

    @property
    def largest_share(self) -> float:
        return self.sizes[self.largest] / self.n_eff

    @property
    def is_single(self) -> bool:
        return len(self.sizes) == 1 and self.largest != EVERYONE

    @property
    def is_multi(self) -> bool:
        return len(self.sizes) > 1

    @property
    def studies(self) -> frozenset[str]:
        return frozenset(part.study for part in self.parts)


def compositions(discovery: pd.DataFrame, gwas_studies: pd.DataFrame) -> list[Composition]:
    """Describe each set, given the meta-analysis's tables of sets and of single GWAS."""
    parts = {
        (row["trait"], row["studies"][0]): Component(
            row["study"], row["cohort"] if pd.notna(row["cohort"]) else None, row["ancestry"], row["n_eff"]
        )
        for row in gwas_studies.to_dict("records")
    }
    return [
        Composition(row["trait"], row["discovery"], frozenset(parts[row["trait"], name] for name in row["studies"]))
        for row in discovery[discovery["ancestry"] == EVERYONE].dropna(subset="file").to_dict("records")
    ]


def composition_table(sets: Iterable[Composition]) -> pd.DataFrame:
    """Return a row for each set, with its effective size to the nearest hundred."""
    rows = [
        (each.trait, each.name, sorted(each.studies), list(each.sizes), round(each.n_eff, -2), each.largest_share)
        for each in sets
    ]
    table = pd.DataFrame(rows, columns=["trait", "discovery", "studies", "ancestries", "n_eff", "largest_share"])
    return table.round({"largest_share": 2})


def best_powered_single(sets: Iterable[Composition], ancestry: str | None = None) -> Composition | None:
    singles = [each for each in sets if each.is_single and ancestry in (None, each.largest)]
    return max(singles, key=lambda each: each.n_eff, default=None)


def most_diverse(sets: Iterable[Composition]) -> Composition | None:
    return min((each for each in sets if each.is_multi), key=lambda each: each.largest_share, default=None)


def single_and_multi(sets: Iterable[Composition]) -> tuple[Composition, Composition] | None:
    """Pair the most diverse set with that of its largest ancestry alone, so that only the others differ.

    Failing that, it is paired with the best-powered set of one ancestry.
    """
    sets = list(sets)
    by_parts = {each.parts: each for each in sets if each.is_single}
    cores = {each: by_parts.get(frozenset(p for p in each.parts if p.ancestry == each.largest)) for each in sets}
    multi = most_diverse(each for each in sets if cores[each]) or most_diverse(sets)
    single = multi and (cores[multi] or best_powered_single(sets))
    return (single, multi) if single and multi else None


def largest_sets(sets: Iterable[Composition]) -> dict[str, Composition]:
    """Return each trait's set with the most people."""
    by_size = sorted(sets, key=lambda each: (each.n_eff, each.name == EVERYONE))
    return {each.trait: each for each in by_size}


def studied_ancestries(composition: Composition, fitted: Iterable[str], labels: pd.Series) -> list[str]:
    """Return the labels whose effects a fit knows: those `fitted` one by one, or else the set's largest ancestry.

    If that is unstated, or these people have no labels, the GWAS is taken to be of people like most of them.
    """
    if composition.largest == EVERYONE or (labels == UNASSIGNED).all():
        return [labels.mode()[0]]
    return list(fitted) or [composition.largest]


def choose_pairs(sets: Sequence[Composition], names: Sequence[str] = ()) -> list[tuple[Composition, Composition]]:
    """Return each trait's single-ancestry and multi-ancestry set: the two named, or else by their composition."""
    traits = dict.fromkeys(each.trait for each in sets)
    by_trait = [{each.name: each for each in sets if each.trait == trait} for trait in traits]
    if names:
        return [(own[names[0]], own[names[1]]) for own in by_trait if {*names} <= {*own}]
    return [pair for own in by_trait if (pair := single_and_multi(own.values()))]


def discovery_centre(
    composition: Composition, people: pd.DataFrame, home: str, axes: list[str], panel: pd.DataFrame | None = None
) -> np.ndarray:
    """Return the mean PCs of a set's GWAS, weighted by their effective sizes; NaN if one of them cannot be placed.

    `people` are those of every cohort. A GWAS whose own people are not on the axes of the cohort `home` takes the
    centre of its ancestry there, or in the reference `panel`.
    """
    at_home = people[people["cohort"] == home]
    modelled = (at_home["pcs_from"] == "model").any()
    same_axes = (people["cohort"] == home) | (modelled & (people["pcs_from"] == "model"))
    discovery = people[same_axes & (people["split"] == "discovery")]
    stand_ins = [at_home[at_home["split"] != "test"], at_home, *([panel] if modelled and panel is not None else [])]

    def centre(part: Component) -> np.ndarray:
        own = discovery[discovery["cohort"] == part.cohort]
        if (at_home["ancestry"] == UNASSIGNED).all():  # its LD is taken to suit every GWAS too
            candidates = [own, *stand_ins[:2]]
        elif part.ancestry == EVERYONE:
            candidates = [own]
        else:
            candidates = [each[each["ancestry"] == part.ancestry] for each in (own, *stand_ins)]
        centres = (each.reindex(columns=axes).astype(float).mean().to_numpy() for each in candidates)
        return next((each for each in centres if np.isfinite(each).all()), np.full(len(axes), np.nan))

    parts = sorted(composition.parts, key=lambda part: (part.study, part.ancestry))
    sizes = np.array([part.n_eff for part in parts])
    return sizes @ np.array([centre(part) for part in parts]) / sizes.sum()
