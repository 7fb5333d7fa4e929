"""This finds who carries one of a list of rare variants."""

from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value
from analysis.formats.genotypes.source import Genotypes
from analysis.formats.regions import read_variant_list
from analysis.genetics.variant_matching import MatchStatus, match_variants
from analysis.runtime.errors import InputError

_CALLS_PER_READ = 20_000_000


@dataclass(frozen=True)
class CarrierCalls:
    status: np.ndarray  # by genotyped person: 1, 0, or NaN where most of the sites have no call
    used: int  # listed variants that are in the genotypes, and rare
    too_common: int


def find_carriers(genotypes: Genotypes, listed: pd.DataFrame, *, max_frequency: float) -> CarrierCalls:
    """A carrier has at least one copy of any listed `alt` allele. `listed` has chrom, pos, rsid, ref and alt."""
    variants, swapped = _locate(listed, genotypes.variants)
    carried, called, used = np.zeros(genotypes.n_people, bool), np.zeros(genotypes.n_people, int), 0
    step = max(1, _CALLS_PER_READ // genotypes.n_people)
    for start in range(0, len(variants), step):
        calls = genotypes.calls(variants[start : start + step])
        known = calls >= 0
        copies = np.where(swapped[start : start + step, None], 2 - calls, calls) * known
        rare = copies.sum(axis=1) <= 2 * max_frequency * known.sum(axis=1)
        carried |= copies[rare].any(axis=0)
        called += known[rare].sum(axis=0)
        used += int(rare.sum())
    return CarrierCalls(np.where(carried | (2 * called > used), carried, np.nan), used, len(variants) - used)


def _locate(listed: pd.DataFrame, variants: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the listed variants' rows in the genotypes, and whether the listed allele is the one that is not counted.

    This is stricter than for a score: the other strand's allele, or an indel turned round, is another variant.
    """
    listed = _trimmed(listed.assign(alt=listed["alt"].str.split(",")).explode("alt", ignore_index=True))
    variants = _trimmed(variants)
    table = listed.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    match = match_variants(table, variants, same_strand=True, autosomes_only=False)
    found = (match.outcome == MatchStatus.MATCHED) & ~match.strand_flipped
    target, swapped = match.target[found], match.swapped[found]
    is_snv = (variants["ref"].iloc[target] + variants["alt"].iloc[target]).str.fullmatch("[ACGT]{2}").to_numpy(bool)
    rows, turned = np.unique(np.array([target, swapped])[:, ~swapped | is_snv], axis=1)
    return rows, turned.astype(bool)


def _trimmed(variants: pd.DataFrame) -> pd.DataFrame:
    """A record with several ALT alleles pads them: its CTT>CT is a list's CT>C."""
    variants = variants.astype({"ref": "str", "alt": "str"})
    padded = (variants["ref"].str.len() > 1) & (variants["alt"].str.len() > 1)
    if padded.any():
        variants.loc[padded, ["ref", "alt"]] = [_trim(*pair) for pair in variants.loc[padded, ["ref", "alt"]].values]
    return variants


def _trim(ref: str, alt: str) -> tuple[str, str]:
    shared = len(commonprefix([ref[:0:-1], alt[:0:-1]]))
    return ref[: len(ref) - shared], alt[: len(alt) - shared]


def read_pathogenic_variants(path: Path) -> pd.DataFrame:
    """Read a list of variants. It must name alleles, as a position or an rsID does not say which does the harm."""
    listed = read_variant_list(path)
    if listed["alt"].isna().all():
        raise InputError(f"{path}: it names no pathogenic allele; give the columns chrom, pos, ref and alt")
    if (bad := ~listed["alt"].str.fullmatch(r"[ACGTN]+(,[ACGTN]+)*")).any():
        raise bad_value(
            path, listed["alt"], bad, "which is not an allele; write it in bases as a VCF does, or remove it"
        )
    return listed
