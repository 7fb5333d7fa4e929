"""Rewrites the alleles of weights that name a genotyped variant in another way than its record does."""

from os.path import commonprefix

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.locate import ABSENT, join_variants

_DELETION, _INSERTION = r"D\d*|-", r"I\d*"


def with_indels_spelled_out(weights: pd.DataFrame, variants: pd.DataFrame) -> pd.DataFrame:
    """Replace I by the longer allele, and D or - by the shorter, where the site has exactly one indel."""
    effect, other = (weights[name].astype("str").str.upper() for name in ("effect_allele", "other_allele"))
    shorter = effect.str.fullmatch(_DELETION) | other.str.fullmatch(_INSERTION)
    longer = effect.str.fullmatch(_INSERTION) | other.str.fullmatch(_DELETION)
    if not len(rows := np.flatnonzero(shorter ^ longer)):
        return weights
    ref, alt = (variants[name].astype("str") for name in ("ref", "alt"))
    indels = variants[(ref.str.len() != alt.str.len()) & (ref + alt).str.fullmatch("[ACGT]+")]
    indels = indels.drop_duplicates(["chrom", "pos"], keep=False)
    found = join_variants(weights.iloc[rows], indels)
    rows, sites = rows[found != ABSENT], indels.iloc[found[found != ABSENT]]
    is_alt = (sites["alt"].str.len() > sites["ref"].str.len()).to_numpy() == longer.to_numpy()[rows]
    effect.iloc[rows] = np.where(is_alt, sites["alt"], sites["ref"])
    other.iloc[rows] = np.where(is_alt, sites["ref"], sites["alt"])
    return weights.assign(effect_allele=effect, other_allele=other)


def without_shared_endings(table: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    """Trim the bases that splitting a multi-allelic site leaves at the end of both alleles: AT/GT is A/G."""
    one, two = table[first].astype("str"), table[second].astype("str")
    rows = np.flatnonzero((one.str.len() > 1) & (two.str.len() > 1))
    rows = rows[(one.iloc[rows] + two.iloc[rows]).str.fullmatch("[ACGT]+").to_numpy(bool)]
    if not len(rows):
        return table
    pairs = list(zip(one.iloc[rows], two.iloc[rows], strict=True))
    shared = [len(commonprefix([a[:0:-1], b[:0:-1]])) for a, b in pairs]
    one.iloc[rows] = [a[: len(a) - end] for (a, _), end in zip(pairs, shared, strict=True)]
    two.iloc[rows] = [b[: len(b) - end] for (_, b), end in zip(pairs, shared, strict=True)]
    return table.assign(**{first: one, second: two})


def with_first_alt(weights: pd.DataFrame, variants: pd.DataFrame, genotypes: Genotypes) -> pd.DataFrame:
    """Give a weight on REF that names no other allele the first ALT of its multi-allelic record.

    Any of the ALTs would do, since the copies of REF are counted against them all.
    """
    if not len(rows := np.flatnonzero(weights["other_allele"].isna())):
        return weights
    places, others = genotypes.other_alts(np.arange(len(variants)))
    firsts = variants.iloc[np.setdiff1d(places, places[others < places])]
    if firsts.empty:
        return weights
    found = join_variants(weights.iloc[rows], firsts)
    rows, sites = rows[found != ABSENT], firsts.iloc[found[found != ABSENT]]
    on_ref = weights["effect_allele"].to_numpy()[rows] == sites["ref"].to_numpy()
    other = weights["other_allele"].astype("str")
    other.iloc[rows[on_ref]] = sites["alt"].to_numpy()[on_ref]
    return weights.assign(other_allele=other)
