"""What each discovery set is made of, and which sets answer a question about diversity."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from analysis.evaluation.sample import EVERYONE


@dataclass(frozen=True)
class Component:
    """One GWAS in a discovery set. `cohort` is None for a file, and `ancestry` is `all` where none was stated."""

    study: str
    cohort: str | None
    ancestry: str
    n_eff: float


@dataclass(frozen=True)
class Composition:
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
    """From the meta-analysis's tables of sets and of single GWAS."""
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
    """Sizes are rounded, since an effective size can equal a number of people."""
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
    """The most diverse set whose largest ancestry is also a set alone, so that the two differ by the others only.

    Failing that, the most diverse set and the best-powered set of one ancestry.
    """
    sets = list(sets)
    by_parts = {each.parts: each for each in sets if each.is_single}
    cores = {each: by_parts.get(frozenset(p for p in each.parts if p.ancestry == each.largest)) for each in sets}
    multi = most_diverse(each for each in sets if cores[each]) or most_diverse(sets)
    single = multi and (cores[multi] or best_powered_single(sets))
    return (single, multi) if single and multi else None
