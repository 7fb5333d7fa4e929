"""This module finds the same variants in two tables: across builds, by alleles, or by rsID and position alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.chain import lift
from analysis.formats.regions import read_variant_list
from analysis.formats.variant_columns import placed_ids
from analysis.genetics.harmonise import harmonise
from analysis.genetics.variant_matching import REASONS, MatchStatus
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile

ABSENT = -1
_CHANCE_SHARE = 0.05  # of one list's positions, which a dense list on another build may hit by coincidence
_FEWEST_COMPARED = 200
_FEWEST_FOR_STRAND = 50  # variants, to show that two files are on one strand
_PALINDROMIC = REASONS[MatchStatus.PALINDROMIC]


def locate(
    sites: pd.DataFrame,
    variants: pd.DataFrame,
    *,
    builds: tuple[str | None, str | None] = (None, None),
    chains: Sequence[ChainFile] = (),
    same_strand: bool = False,
    infer_strand: bool = False,
    autosomes_only: bool = True,
    name: str = "The list of variants",
) -> pd.DataFrame:
    """Return each `row` of `sites` that is among `variants`, its `variant` there, and if REF and ALT are `swapped`.

    Both tables have chrom, pos, rsid, ref and alt, on the two `builds`. Different builds are bridged by `chains`, in
    either direction, or else by rsID. The result is sorted by `variant`, which is the column of that name if
    `variants` has one, and otherwise the row number. With `infer_strand`, A/T and C/G sites are kept if many others
    match and none of those is on the opposite strand.
    """
    first, second = builds
    if first and second and first != second:
        sites = sites.assign(rsid=_true_rsids(sites["rsid"]))
        if has_chains(chains, first, second):
            sites = on_build(sites, first, second, chains)
        elif has_chains(chains, second, first):
            variants = on_build(variants, second, first, chains)
        else:
            sites = sites.assign(pos=0)
    # REF is matched as the effect allele because a site where nobody varies has no ALT.
    table = sites[["chrom", "pos", "rsid"]].assign(
        effect_allele=sites["ref"], other_allele=sites["alt"], row=np.arange(len(sites))
    )
    match = partial(harmonise, table, variants, autosomes_only=autosomes_only, name=name)
    found = match(same_strand=same_strand)
    kept = found.kept
    if (
        infer_strand
        and _PALINDROMIC in found.reasons()
        and len(kept) >= _FEWEST_FOR_STRAND
        and not kept["strand_flipped"].any()
    ):
        kept = match(same_strand=True).kept
    return kept[["row", "variant"]].assign(swapped=~kept["swapped"])


def join_variants(variants: pd.DataFrame, table: pd.DataFrame, *, by_position: bool = True) -> np.ndarray:
    """Return, for each variant, the first row number of `table` with its rsID or else its position, or `ABSENT`.

    Alleles are not compared, so this suits lists and annotations, and not effects.
    """
    rows = _first_rows(variants, table, ["rsid"])
    return np.where(rows == ABSENT, _first_rows(variants, table, ["chrom", "pos"]), rows) if by_position else rows


def read_rsids(path: Path | None) -> pd.DataFrame | None:
    """Read the chrom, pos and rsid for `annotate_rsids`, if there is a file of them."""
    if path is None:
        return None
    table = read_variant_list(path).reindex(columns=["chrom", "pos", "rsid"]).dropna()
    if table.empty:
        raise InputError(f"{path}: `variants.rsids` needs columns for the chromosome, the position and the rsID.")
    return table


def annotate_rsids(table: pd.DataFrame, rsids: pd.DataFrame) -> pd.DataFrame:
    """Give an rsID to rows that have only a place, and a place to rows that have only an rsID, where it is unique."""
    known = rsids[["chrom", "pos", "rsid"]].dropna().drop_duplicates()
    table = table.copy(deep=False)
    unplaced, unnamed = table["pos"].isna(), ~table["rsid"].str.startswith("rs", na=False)
    for lacking, keys, filled in ((unplaced, ["rsid"], ["chrom", "pos"]), (unnamed, ["chrom", "pos"], ["rsid"])):
        unique = known.drop_duplicates(keys, keep=False)
        rows = _first_rows(table[lacking], unique, keys)
        for name in filled:
            table.loc[table.index[lacking][rows != ABSENT], name] = unique[name].array[rows[rows != ABSENT]]
    return table


def on_build(
    table: pd.DataFrame,
    source: str | None,
    target: str | None,
    chains: Sequence[ChainFile] = (),
    name: str = "The table",
) -> pd.DataFrame:
    """Move a table of positions and alleles from build `source` to build `target`.

    No row is lost: one that cannot be lifted loses its position, and may still match by rsID. Where a build is not
    stated the table is left as it is, since `harmonise` compares the positions of shared rsIDs.
    """
    if problems := build_problems(table, source, target, chains, name):
        raise InputError(*problems)
    if source and target and _has(table, "pos"):
        for chain in _route(chains, source, target) or []:
            table = lift(table, chain.file)
    return table


def build_problems(
    table: pd.DataFrame, source: str | None, target: str | None, chains: Sequence[ChainFile], name: str
) -> list[str]:
    """Say why `on_build` would refuse this table. Its first rows are enough."""
    if target is None or not _has(table, "pos"):
        return []
    if source is None:
        unverifiable = f"{name} has positions, but no stated build and no rsIDs to check them by. Add `build:` to it."
        return [] if _has(table, "rsid") else [unverifiable]
    if not has_chains(chains, source, target):
        return [
            f"{name} is on build {source}, but the genotypes are on {target}. Add "
            f"`variants: {{chains: [{{file: CHAIN_FILE, from: {source}, to: {target}}}]}}` to the study file."
        ]
    return []


def has_chains(chains: Sequence[ChainFile], source: str, target: str) -> bool:
    """Say whether the chains lead from one build to the other. None is needed within one build."""
    return _route(chains, source, target) is not None


def may_be_chance(table: pd.DataFrame, variants: pd.DataFrame, matched: int) -> bool:
    """Say whether as few rows match as would on different builds, while no rsID can show that the builds agree."""
    if matched >= _CHANCE_SHARE * min(len(table), len(variants)):
        return False
    sizes = [side.loc[side["pos"].notna(), "chrom"].astype("str").value_counts() for side in (table, variants)]
    possible = pd.concat(sizes, axis=1, join="inner").min(axis=1).sum()
    return possible >= _FEWEST_COMPARED and matched < _CHANCE_SHARE * possible and not share_rsids(table, variants)


def share_rsids(table: pd.DataFrame, variants: pd.DataFrame) -> bool:
    """Say whether the two tables have an rsID in common, not counting IDs that only repeat a position."""
    ours, theirs = (side["rsid"].dropna().astype("str") for side in (table, variants))
    return bool(_true_rsids(ours[ours.isin(theirs)]).notna().any())


def _first_rows(left: pd.DataFrame, right: pd.DataFrame, keys: list[str]) -> np.ndarray:
    kinds = {key: "Int64" if key == "pos" else "str" for key in keys}
    wanted, known = (side.reindex(columns=keys).astype(kinds) for side in (left, right))
    known = known.assign(row=np.arange(len(known))).dropna().drop_duplicates(keys)
    return wanted.merge(known, on=keys, how="left")["row"].fillna(ABSENT).to_numpy(np.int64)


def _true_rsids(ids: pd.Series) -> pd.Series:
    """Blank each ID such as 1:100:A:G, which names another variant on another build."""
    ids = ids.astype("str")
    return ids.where(placed_ids(ids)["pos"].isna()) if ids.notna().any() else ids


def _has(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def _route(chains: Sequence[ChainFile], source: str, target: str) -> list[ChainFile] | None:
    """Return the fewest chains that lead from one build to the other."""
    routes: dict[str, list[ChainFile]] = {source: []}
    for _ in chains:
        steps = [chain for chain in chains if chain.source in routes and chain.target not in routes]
        routes |= {chain.target: [*routes[chain.source], chain] for chain in steps}
    return routes.get(target)
