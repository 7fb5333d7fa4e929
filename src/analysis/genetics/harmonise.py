"""This is the one place where a table of effects is matched to genotyped variants and turned to their ALT alleles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from analysis.genetics.variant_matching import REASONS, MatchStatus, match_variants
from analysis.runtime.errors import InputError

if TYPE_CHECKING:
    from analysis.formats.genotypes.source import Genotypes

SITE_COLUMNS = ["chrom", "pos", "rsid", "ref", "alt"]
SIGNED = ("beta", "weight", "z")
GENOTYPE_WEIGHTS = ["dosage_0_weight", "dosage_1_weight", "dosage_2_weight"]
FEWEST_MOVED = 3  # rsIDs at other positions, before the build is blamed


@dataclass(frozen=True, repr=False)
class Harmonised:
    """Every row of the table is either kept or dropped.

    `kept` has one row for each matched variant, sorted by `variant`, with that variant's chrom, pos and rsid and with
    ALT as the effect allele; `swapped`, `strand_flipped` and `by_rsid` say what it took. `dropped` has the other rows
    as they came, with a `reason`.
    """

    kept: pd.DataFrame
    dropped: pd.DataFrame

    def __repr__(self) -> str:
        kept = f"Kept {len(self.kept):,} of {len(self.kept) + len(self.dropped):,} rows"
        turned = f"{self.kept['swapped'].sum():,} swapped, {self.kept['strand_flipped'].sum():,} on the other strand"
        return "\n".join([f"{kept}: {turned}", *(f"Dropped {rows:,}: {why}" for why, rows in self.reasons().items())])

    def reasons(self) -> dict[str, int]:
        """Count the dropped rows by reason."""
        counts = self.dropped["reason"].value_counts()
        return {str(reason): int(count) for reason, count in counts.items() if count}


def harmonise(
    table: pd.DataFrame,
    variants: pd.DataFrame | Genotypes,
    *,
    same_strand: bool = False,
    autosomes_only: bool = True,
    each_allele: bool = False,
    name: str = "The table",
) -> Harmonised:
    """Match a table of effects to genotyped variants, and turn each effect to the variant's ALT allele.

    A row matches on position and alleles, or else on rsID and alleles. Its alleles may be swapped, or on the other
    strand. A/T and C/G variants look the same on both strands, so they are dropped unless `same_strand` vouches for
    them. Shared rsIDs at other positions are an error about builds, in which the table is called `name`.
    Rows for one variant are duplicates, unless their alleles differ and `each_allele` may have its own effect.

    `table` has effect_allele and any of chrom, pos, rsid and other_allele. `variants` is a set of genotypes, or a table
    of chrom, pos, rsid, ref and alt; a variant's index is its `variant` column, or else its row number.

    >>> variants = pd.DataFrame({"chrom": "1", "pos": [10, 20], "rsid": ["rs1", "rs2"], "ref": "A", "alt": ["G", "T"]})
    >>> gwas = pd.DataFrame({"rsid": ["rs1", "rs2"], "effect_allele": "A", "other_allele": ["G", "T"], "beta": 0.2})
    >>> matched = harmonise(gwas, variants)
    >>> matched
    Kept 1 of 2 rows: 1 swapped, 0 on the other strand
    Dropped 1: palindromic
    >>> matched.kept[["rsid", "effect_allele", "beta"]]
      rsid effect_allele  beta
    0  rs1             G  -0.2
    """
    if "effect_allele" not in table:
        raise InputError(f"{name} has no column `effect_allele`. Read it with read_sumstats or read_weights.")
    variants = variants if isinstance(variants, pd.DataFrame) else variants.variants
    match = match_variants(table, variants, same_strand=same_strand, autosomes_only=autosomes_only)
    if len(match.moved) >= FEWEST_MOVED and len(match.moved) > match.in_place:
        raise _other_build(name, table, variants, match.moved, match.in_place)
    outcome = match.outcome.copy()
    index = variants["variant"].to_numpy() if "variant" in variants else np.arange(len(variants))
    rows = np.flatnonzero(outcome == MatchStatus.MATCHED)
    term = 2 * index[match.target[rows]].astype(np.int64) + (each_allele & match.swapped[rows])
    order = np.argsort(term, kind="stable")
    rows = rows[order]
    outcome[rows] = _resolve_duplicates(table, rows, term[order], match.swapped[rows])
    rows = rows[outcome[rows] == MatchStatus.MATCHED]

    sites = variants[["chrom", "pos", "rsid", "alt", "ref"]].take(match.target[rows]).reset_index(drop=True)
    sites = sites.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    if "rsid" in table and sites["rsid"].hasnans:
        sites["rsid"] = sites["rsid"].astype("str").fillna(table["rsid"].take(rows).reset_index(drop=True))
    effects = table.drop(columns=[*sites.columns, "variant"], errors="ignore").take(rows).reset_index(drop=True)
    kept = pd.concat([sites, swap_effects(effects, match.swapped[rows])], axis=1).assign(
        swapped=match.swapped[rows], strand_flipped=match.strand_flipped[rows], by_rsid=match.by_rsid[rows]
    )
    kept.insert(0, "variant", index[match.target[rows]])
    lost = outcome != MatchStatus.MATCHED
    reasons = pd.Series([REASONS[each] for each in MatchStatus], dtype="str").array.take(outcome[lost])
    return Harmonised(kept, table[lost].assign(reason=reasons))


def swap_effects(table: pd.DataFrame, swapped: np.ndarray) -> pd.DataFrame:
    """Turn all that depends on which allele is counted. A minor-allele frequency does not."""
    turned = {name: np.where(swapped, -table[name], table[name]) for name in SIGNED if name in table}
    if "eaf" in table:
        turned["eaf"] = np.where(swapped, 1 - table["eaf"], table["eaf"])
    if GENOTYPE_WEIGHTS[0] in table:
        none, _, two = GENOTYPE_WEIGHTS
        turned[none], turned[two] = (
            np.where(swapped, table[two], table[none]),
            np.where(swapped, table[none], table[two]),
        )
    return table.assign(**turned)


def _resolve_duplicates(table: pd.DataFrame, rows: np.ndarray, targets: np.ndarray, swapped: np.ndarray) -> np.ndarray:
    """Of neighbouring rows for one variant, the first stays if all say the same, and none does otherwise."""
    outcome = np.full(len(rows), MatchStatus.MATCHED, np.int8)
    later = np.flatnonzero(targets[1:] == targets[:-1]) + 1
    if len(later):
        effects = table[
            [name for name in (*SIGNED, "se", "neg_log10_p", "n", "eaf", *GENOTYPE_WEIGHTS) if name in table]
        ]
        this, previous = (swap_effects(effects.take(rows[at]), swapped[at]).astype(float) for at in (later, later - 1))
        same = np.isclose(this.to_numpy(), previous.to_numpy(), rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        outcome[later] = MatchStatus.DUPLICATE
        outcome[np.isin(targets, targets[later[~same]])] = MatchStatus.CONFLICT
    return outcome


def _other_build(
    name: str, table: pd.DataFrame, variants: pd.DataFrame, moved: np.ndarray, in_place: int
) -> InputError:
    theirs, ours = table.iloc[moved[0, 0]], variants.iloc[moved[0, 1]]
    return InputError(
        f"{name} is probably on another genome build than the genotypes: {len(moved):,} shared rsIDs are at other "
        f"positions and only {in_place:,} rows match by position. For example, {ours['rsid']} is at "
        f"{theirs['chrom']}:{int(theirs['pos'])} there and at {ours['chrom']}:{int(ours['pos'])} in the genotypes. "
        "Correct `build:` for the file or the cohort, and name a chain file under `variants: chains:`."
    )
