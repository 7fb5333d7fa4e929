"""Discovery sets: which of a trait's GWAS are combined in each."""

from collections.abc import Mapping, Sequence

import pandas as pd

from analysis.genetics.meta.alignment import EVERYONE, AlignedGwas
from analysis.genetics.meta.entries import DiscoverySet

Members = tuple[int, ...]  # positions among a trait's GWAS


def members_of(
    gwas: list[AlignedGwas], studies: Sequence[str] = (), ancestries: Sequence[str] = (), without: str | None = None
) -> Members:
    """Choose the GWAS in use that have these labels and ancestries, but none whose successor is among them.

    Any that include the cohort `without` are passed over.
    """
    chosen = {
        index: each.source
        for index, each in enumerate(gwas)
        if each.used
        and (not studies or each.source.label in studies)
        and (not ancestries or each.source.ancestry in ancestries)
        and without not in (each.source.includes_cohorts or ())
    }
    labels = {source.label for source in chosen.values()}
    successor = {each.source.label: each.source.superseded_by for each in gwas}
    once: dict[tuple[str | int, str], int] = {}  # Two entries can name the same people of one cohort.
    for index, source in chosen.items():
        newer = source.superseded_by
        while newer and newer not in labels:
            newer = successor.get(newer)
        if not newer:
            once.setdefault((source.cohort or index, source.ancestry), index)
    return tuple(once.values())


def set_without(cohort: str) -> str:
    """Name the set whose scores can be evaluated in a cohort that some GWAS include."""
    return f"without_{cohort}"


def discovery_sets(
    gwas: list[AlignedGwas], rules: Mapping[str, DiscoverySet], *, external: Sequence[str], singles: bool
) -> pd.DataFrame:
    """List the `members` of the set `all` and of each rule's set, as a whole and within each ancestry.

    For each `external` cohort that some of the GWAS include, the others form the set `without_COHORT`.
    With `singles`, each GWAS in use also gets a row, which has its `study` and `cohort` and no `discovery`.
    """
    chosen = {name: members_of(gwas, rule.studies, rule.ancestries) for name, rule in rules.items()}
    for cohort in external:
        if (others := members_of(gwas, without=cohort)) and others != members_of(gwas):
            chosen.setdefault(set_without(cohort), others)
    rows: list[tuple] = []
    for name, members in ({EVERYONE: members_of(gwas)} | chosen).items():
        rows.append((name, None, None, EVERYONE, members))
        for ancestry in sorted({gwas[index].source.ancestry for index in members} - {EVERYONE}):
            rows.append((name, None, None, ancestry, tuple(i for i in members if gwas[i].source.ancestry == ancestry)))
    used = {index: each.source for index, each in enumerate(gwas) if each.used and singles}
    rows += [(None, source.label, source.cohort, source.ancestry, (index,)) for index, source in used.items()]
    return pd.DataFrame(rows, columns=["discovery", "study", "cohort", "ancestry", "members"])


def listed_once(sets: pd.DataFrame) -> pd.DataFrame:
    """Leave out the row that repeats a set of one ancestry."""
    rows = sets.groupby(["trait", "discovery"])["ancestry"].transform("size")
    return sets[(sets["ancestry"] == EVERYONE) | (rows > 2)]
