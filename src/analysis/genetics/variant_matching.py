"""Finds the genotyped variant that each row of a table means, by arithmetic on text that is coded once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.formats.chromosomes import normalise_chromosomes
from analysis.runtime.kernels import kernel


class MatchStatus(IntEnum):
    """It says what became of a row."""

    MATCHED = 0
    ABSENT = 1
    UNPLACED = 2
    OTHER_ALLELES = 3
    MULTIALLELIC = 4
    PALINDROMIC = 5
    NOT_AUTOSOMAL = 6
    DUPLICATE = 7
    CONFLICT = 8


REASONS = {
    MatchStatus.MATCHED: "matched",
    MatchStatus.ABSENT: "not in the genotypes",
    MatchStatus.UNPLACED: "no position or rsID",
    MatchStatus.OTHER_ALLELES: "alleles differ",
    MatchStatus.MULTIALLELIC: "multi-allelic",
    MatchStatus.PALINDROMIC: "palindromic",
    MatchStatus.NOT_AUTOSOMAL: "not on an autosome",
    MatchStatus.DUPLICATE: "duplicate",
    MatchStatus.CONFLICT: "conflicting duplicates",
}

UNKNOWN = -1
_BASES = ["A", "C", "G", "T"]  # coded 0 to 3, so the complement of a base is 3 minus its code
_NO_ALLELE = r"^[.0]?$|/"


@dataclass(frozen=True)
class Match:
    """The arrays have an entry for each row of the table; `moved` and `in_place` are the evidence about builds."""

    outcome: np.ndarray
    target: np.ndarray  # a row number of `variants`, where matched
    swapped: np.ndarray
    strand_flipped: np.ndarray
    by_rsid: np.ndarray
    moved: np.ndarray  # pairs of row and variant with one rsID and two positions
    in_place: int  # rows that matched by position


@dataclass(frozen=True)
class _Coded:
    """One side of the match is held as integers. `counted` is the effect or ALT allele."""

    chrom: np.ndarray
    site: np.ndarray
    counted: np.ndarray
    other: np.ndarray
    rsid: pa.Array
    unsplit: np.ndarray
    off_autosomes: np.ndarray


def match_variants(table: pd.DataFrame, variants: pd.DataFrame, *, same_strand: bool, autosomes_only: bool) -> Match:
    """Match each row on position and alleles, or else on rsID and alleles."""
    theirs, ours = _encode(
        table.reindex(columns=["chrom", "pos", "rsid", "effect_allele", "other_allele"]),
        variants[["chrom", "pos", "rsid", "alt", "ref"]],
    )
    outcome = np.where((theirs.site < 0) & np.asarray(theirs.rsid.is_null()), MatchStatus.UNPLACED, MatchStatus.ABSENT)
    outcome, target = outcome.astype(np.int8), np.full(len(table), UNKNOWN)
    swapped, flipped, by_rsid = np.zeros((3, len(table)), bool)

    def settle(rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        outcome[rows] = MatchStatus.OTHER_ALLELES
        outcome[rows[ours.unsplit[candidates]]] = MatchStatus.MULTIALLELIC
        rows, candidates, turned, other_strand, ambiguous = _best_candidates(theirs, ours, rows, candidates)
        outcome[rows] = np.where(ambiguous, MatchStatus.MULTIALLELIC, MatchStatus.MATCHED)
        target[rows], swapped[rows], flipped[rows] = candidates, turned, other_strand
        return rows

    in_place = len(settle(*_join(theirs.site, ours.site)))
    rows, candidates = _join_by_rsid(theirs.rsid, ours.rsid, np.flatnonzero(target < 0))
    there, here = theirs.site[rows], ours.site[candidates]
    moved = np.column_stack([rows, candidates])[(there >= 0) & (here >= 0) & (there != here)]
    possible = (there < 0) | (here < 0) | (theirs.chrom[rows] == ours.chrom[candidates])
    by_rsid[settle(rows[possible], candidates[possible])] = True

    matched = np.flatnonzero(outcome == MatchStatus.MATCHED)
    if not same_strand:
        palindromic = _complement(ours.counted) == ours.other
        outcome[matched[palindromic[target[matched]]]] = MatchStatus.PALINDROMIC
        lone = matched[(ours.counted[target[matched]] == UNKNOWN) & (theirs.other[matched] == UNKNOWN)]
        outcome[lone[_complement(theirs.counted[lone]) == ours.other[target[lone]]]] = MatchStatus.PALINDROMIC
    outcome[theirs.unsplit] = MatchStatus.MULTIALLELIC
    if autosomes_only:
        outcome[theirs.off_autosomes] = MatchStatus.NOT_AUTOSOMAL
        outcome[matched[ours.off_autosomes[target[matched]]]] = MatchStatus.NOT_AUTOSOMAL
    return Match(outcome, target, swapped, flipped, by_rsid, moved, in_place)


def _encode(*sides: pd.DataFrame) -> list[_Coded]:
    """Code frames of chrom, pos, rsid and two alleles, so that a code means the same in all of them."""
    chromosomes, chromosome_names = _shared_codes([side["chrom"] for side in sides], _chromosome_names)
    alleles, allele_names = _shared_codes([side.iloc[:, at] for side in sides for at in (3, 4)], _allele_names, _BASES)
    off_autosomes = np.append(pc.invert(pc.ascii_is_decimal(chromosome_names)), False)
    unsplit = np.append(pc.match_substring(allele_names, ","), False)
    coded = []
    for side, chrom, counted, other in zip(sides, chromosomes, alleles[::2], alleles[1::2], strict=True):
        pos = side["pos"].fillna(0).to_numpy(np.int64)
        site = np.where((chrom >= 0) & (pos > 0), chrom.astype(np.int64) << 40 | pos, UNKNOWN)
        several = unsplit[counted] | unsplit[other] if unsplit.any() else np.zeros(len(side), bool)
        coded.append(_Coded(chrom, site, counted, other, _text(side["rsid"]), several, off_autosomes.take(chrom)))
    return coded


def _shared_codes(
    columns: list[pd.Series], respell: Callable[[pa.Array], pa.Array], first: Sequence[str] = ()
) -> tuple[list[np.ndarray], pa.Array]:
    """Code each column by one list of names that starts with `first`. A null, even after `respell`, is UNKNOWN."""
    distinct = [
        (column.array.codes, column.array.categories) if column.dtype == "category" else column.array.factorize()
        for column in columns
    ]
    written = [pa.array(first, pa.large_string()), *(_text(pd.Series(names)).combine_chunks() for _, names in distinct)]
    encoded = respell(pa.concat_arrays(written)).dictionary_encode()
    _, *places = np.split(encoded.indices.fill_null(UNKNOWN).to_numpy(), np.cumsum([*map(len, written[:-1])]))
    codes = [np.append(own, np.int32(UNKNOWN)).take(rows) for own, (rows, _) in zip(places, distinct, strict=True)]
    return codes, encoded.dictionary


def _chromosome_names(written: pa.Array) -> pa.Array:
    return _text(normalise_chromosomes(written.to_pandas())).combine_chunks()


def _allele_names(written: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(written, _NO_ALLELE), None, pc.utf8_upper(written))


def _text(column: pd.Series) -> pa.Array:
    text = pa.array(column.astype("str").array)
    return (text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])).cast(pa.large_string())


def _join(keys: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row of `keys` with every row of `known` that has its key. A row's pairs are adjacent."""
    rows, order = _ascending(keys), _ascending(known)
    found, candidates = _merge(keys[rows], known[order])
    return rows[found], order[candidates]


def _ascending(keys: np.ndarray) -> np.ndarray:
    """Most files are nearly in order, which the stable sort is quick to see; on the others it is the slower one."""
    nearly_sorted = np.count_nonzero(keys[1:] < keys[:-1]) < len(keys) // 100
    return np.argsort(keys, kind="stable" if nearly_sorted else "quicksort")


@kernel
def _merge(keys: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the equal keys of two ascending arrays. The first pass counts the pairs; the second lists them."""
    left = right = np.empty(0, np.int64)
    for listing in range(2):
        first = pairs = 0
        for row in range(len(keys)):
            while first < len(known) and known[first] < max(keys[row], 0):
                first += 1
            at = first
            while at < len(known) and known[at] == keys[row]:
                if listing:
                    left[pairs], right[pairs] = row, at
                at, pairs = at + 1, pairs + 1
        if not listing:
            left, right = np.empty(pairs, np.int64), np.empty(pairs, np.int64)
    return left, right


def _join_by_rsid(theirs: pa.Array, ours: pa.Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair some rows by rsID, as `_join` does by key. The shorter list of names is the one that is hashed."""
    if not len(rows):
        return rows, rows
    wanted = theirs.take(rows)
    names = pc.unique(min(wanted, ours, key=len))
    names = names.filter(pc.not_equal(names, "."))
    keys, known = (pc.index_in(side, names).fill_null(UNKNOWN).to_numpy().astype(np.int64) for side in (wanted, ours))
    named = np.flatnonzero(keys >= 0)
    found, candidates = _join(keys[named], known)
    return rows[named[found]], candidates


def _complement(alleles: np.ndarray) -> np.ndarray:
    """Complement single bases. An indel is anchored elsewhere on the other strand, so its code matches nothing."""
    return np.where((alleles >= 0) & (alleles < len(_BASES)), 3 - alleles, -2)


def _best_candidates(theirs: _Coded, ours: _Coded, rows: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows whose alleles fit, their candidates, and whether each is swapped, flipped or ambiguous."""
    effect, other = theirs.counted[rows], theirs.other[rows]
    alt, ref = ours.counted[candidates], ours.other[candidates]
    no_other, no_alt = other == UNKNOWN, alt == UNKNOWN  # PLINK writes no ALT allele where nobody carries one

    def fits(counted: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        direct = ((counted == alt) & ((second == ref) | no_other)) | (
            no_alt & np.where(no_other, counted != ref, second == ref)
        )
        return direct, (counted == ref) & ((second == alt) | no_other | no_alt)

    direct, swapped = fits(effect, other)
    flipped = ~(direct | swapped)
    flipped_direct, flipped_swapped = fits(_complement(effect), _complement(other))
    swapped = np.where(flipped, flipped_swapped, swapped & ~direct)
    is_snp = (_complement(alt) >= 0) & (_complement(ref) >= 0)
    fit = (effect != UNKNOWN) & (~flipped | (is_snp & (flipped_direct | flipped_swapped)))
    rows, candidates, swapped, flipped = rows[fit], candidates[fit], swapped[fit], flipped[fit]

    keep, ambiguous = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    repeats = np.flatnonzero(rows[1:] == rows[:-1])
    if len(repeats):
        tied = np.union1d(repeats, repeats + 1)
        keep[tied], ambiguous[tied] = _break_ties(theirs, ours, rows[tied], candidates[tied], flipped[tied])
    return rows[keep], candidates[keep], swapped[keep], flipped[keep], ambiguous[keep]


def _break_ties(
    theirs: _Coded, ours: _Coded, rows: np.ndarray, candidates: np.ndarray, flipped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same strand wins, then the same rsID, then the first record, unless those left are different variants.

    A/AT and AT/A at one position are an insertion and a deletion; A/G and G/A are one SNP, recorded twice.
    """
    same_rsid = np.asarray(pc.equal(theirs.rsid.take(rows), ours.rsid.take(candidates)).fill_null(False))
    alt, ref = ours.counted[candidates].astype(np.int64), ours.other[candidates].astype(np.int64)
    is_snp = np.maximum(alt, ref) < len(_BASES)
    pair = np.where(is_snp & (ref < alt), ref << 32 | alt, alt << 32 | ref)
    ties = pd.DataFrame({"row": rows, "rank": 2 * flipped + ~same_rsid, "pair": pair, "candidate": candidates})
    best = ties[ties["rank"] == ties.groupby("row")["rank"].transform("min")].sort_values(["row", "candidate"])
    keep, ambiguous = np.zeros((2, len(rows)), bool)
    keep[best.index[~best["row"].duplicated()]] = True
    ambiguous[best.index] = best.groupby("row")["pair"].transform("nunique") > 1
    return keep, ambiguous
