"""Matches a score's weights to genotyped variants, and accounts for what is lost."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date as Date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.formats.weights import Weights, WeightsReading
from analysis.genetics.harmonise import GENOTYPE_WEIGHTS, Harmonised, harmonise
from analysis.genetics.locate import annotate_rsids, on_build
from analysis.genetics.scoring.alleles import with_first_alt, with_indels_spelled_out, without_shared_endings
from analysis.genetics.variant_matching import REASONS, MatchStatus
from analysis.runtime.settings import ChainFile

KEYS = ["trait", "discovery", "score"]
Key = tuple[str, ...]  # the values of KEYS
LARGEST_LISTED = 5
_NEARLY_ALL = 0.99  # of a fitted score's weight, for the panel to stand for it
MATCH_COUNTS = ["variants", "matched", "swapped", "strand_flipped", "by_rsid"]
_SUMMARY = [*MATCH_COUNTS[:2], "share_of_variants", "share_of_weight", *MATCH_COUNTS[2:], "likely_cause"]
_UNSCORED = "not on an autosome or X"
_ADVICE = {
    REASONS[MatchStatus.PALINDROMIC]: "A/T and C/G variants were dropped; if both files are on the forward strand, set "
    "`variants: {same_strand: true}`",
    REASONS[MatchStatus.OTHER_ALLELES]: "positions match but alleles do not: check the allele columns and the build",
    _UNSCORED: "only the autosomes and X are scored",
}
_ABSENT_ADVICE = (
    "the variants are not in the genotypes. Array data needs imputing. A variant-only VCF omits sites where nobody "
    "differs from the reference, and absent is not taken as homozygous reference: supply a gVCF, or joint-called or "
    "all-sites data"
)


@dataclass(frozen=True)
class ScoreInfo:
    """It names one of a study's scores, and says where that came from."""

    trait: str
    discovery: str
    score: str
    origin: str  # fitted, weights or table
    comparator: bool = False
    publication: str | None = None
    date: Date | None = None
    includes_cohorts: tuple[str, ...] = ()
    overlap_declared: bool = False
    part_of: str | None = None  # the score that blends this one with those for other ancestries
    for_ancestry: str | None = None  # `all` for the pooled weights

    @property
    def key(self) -> Key:
        return self.trait, self.discovery, self.score


@dataclass(frozen=True)
class Terms:
    """The terms of one score are per ALT allele of a cohort's variants."""

    variant: np.ndarray
    weight: np.ndarray
    constant: float
    by_genotype: pd.DataFrame  # variant, and the value of 0, 1 and 2 ALT alleles


def terms_of(kept: pd.DataFrame, genotypes: Genotypes | None = None) -> Terms:
    """Take terms from harmonised weights. For REF as the effect allele, w(2 - g) = 2w - wg, so 2w is kept.

    At a multi-allelic site of the `genotypes`, g is the sum over all the ALT alleles, so each of them gets -w.
    """
    values = kept.reindex(columns=["variant", *GENOTYPE_WEIGHTS])
    additive = values[GENOTYPE_WEIGHTS[1]].isna().to_numpy()
    variant, weight = kept["variant"].to_numpy(np.int32)[additive], kept["weight"].to_numpy(np.float32)[additive]
    on_ref = kept["swapped"].to_numpy(bool)[additive] if "swapped" in kept else np.zeros(len(weight), bool)
    constant = -2 * weight[on_ref].sum(dtype=float)
    if genotypes is not None:
        places, others = genotypes.other_alts(variant[on_ref])
        variant, weight = np.append(variant, others).astype(np.int32), np.append(weight, weight[on_ref][places])
    if on_ref.any() and not (np.diff(variant) > 0).all():
        variant, places = np.unique(variant, return_inverse=True)
        weight = np.bincount(places, weight).astype(np.float32)
    return Terms(variant, weight, float(constant), values[~additive])


@dataclass(frozen=True)
class MatchLog:
    """The log says how much of a score the genotypes hold, and what is missing."""

    summary: dict[str, Any]
    reasons: pd.DataFrame  # reason, variants, share_of_weight
    chromosomes: pd.DataFrame  # chrom, variants, matched, share_matched
    largest: pd.DataFrame  # variant, reason, share_of_weight: the heaviest unmatched rows, and every refused one


@dataclass(frozen=True, repr=False)
class MatchedScore:
    """A score sits on a cohort's variants. It has no `terms` if too few of them matched."""

    terms: Terms | None
    n_variants: int  # as fitted or published
    on_panel: bool  # whether the reference panel can stand for it
    log: MatchLog | None = None
    dropped: pd.DataFrame | None = None
    note: str = ""
    reading: WeightsReading | None = None

    @property
    def n_matched(self) -> int:
        return self.log.summary["matched"] if self.log else self.n_variants

    def __repr__(self) -> str:
        if self.log is None:
            return f"{self.n_variants:,} variants"
        matched, weight = self.log.summary["matched"], self.log.summary["share_of_weight"]
        lost = [f"dropped {row.variants:,}: {row.reason}" for row in self.log.reasons.itertuples()]
        kept = f"{matched:,} of {self.n_variants:,} variants and {weight:.0%} of the weight"
        return "; ".join(filter(None, [kept, *lost, self.note]))


def match_score(
    weights: pd.DataFrame,
    variants: pd.DataFrame,
    *,
    min_match: float,
    genotypes: Genotypes | None = None,
    builds: tuple[str | None, str | None] = (None, None),
    chains: Sequence[ChainFile] = (),
    rsids: pd.DataFrame | None = None,
    same_strand: bool = False,
    in_panel: np.ndarray | None = None,
    name: str = "The score",
) -> MatchedScore:
    """Lift a score's weights, match them to `variants`, and exclude the score if under `min_match` of them are there.

    The `genotypes` of the variants say which of them share a multi-allelic record.
    Variants that are not `scorable` are left out. So are those not `in_panel`, if enough remain, because a reference
    panel can stand for a score only if both are scored on the same variants.
    """
    reading = weights.reading if isinstance(weights, Weights) else None
    refused, warnings = (reading.refused, reading.warnings) if reading else ((), ())
    table = placed(weights, builds=builds, chains=chains, rsids=rsids, name=name)
    table = table if genotypes is None else with_first_alt(table, variants, genotypes)
    matched, chromosomes = (
        match_weights(table, variants, same_strand=same_strand, name=name),
        variants["chrom"].unique(),
    )
    if genotypes is not None and GENOTYPE_WEIGHTS[1] in table:  # a value for each count of REF cannot be split by ALT
        shared_site = np.isin(np.arange(len(matched.kept)), genotypes.other_alts(matched.kept["variant"].to_numpy())[0])
        on_ref = (matched.kept["swapped"] & matched.kept[GENOTYPE_WEIGHTS[1]].notna()).to_numpy()
        matched = without(matched, shared_site & on_ref, REASONS[MatchStatus.MULTIALLELIC])
    if "scorable" in variants:
        matched = without(matched, ~variants["scorable"].to_numpy()[matched.kept["variant"]], "low imputation quality")
    log = match_log(matched, refused, chromosomes)
    shared = np.zeros(0, bool) if in_panel is None else in_panel[matched.kept["variant"]]
    if (on_panel := bool(shared.any() and shared.sum() / log.summary["variants"] >= min_match)) and not shared.all():
        matched = without(matched, ~shared, "not in the reference panel")
        log = match_log(matched, refused, chromosomes)
    usable = len(matched.kept) > 0 and log.summary["share_of_variants"] >= min_match
    note = "; ".join([*_notes(log, refused, usable, min_match), *warnings])
    terms = terms_of(matched.kept, genotypes) if usable else None
    return MatchedScore(
        terms, log.summary["variants"], on_panel, log, matched.dropped.drop(columns="size"), note, reading
    )


def placed(
    weights: pd.DataFrame,
    *,
    builds: tuple[str | None, str | None],
    chains: Sequence[ChainFile],
    name: str,
    rsids: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return weights with every column that names a variant, on the second of `builds`."""
    table = on_build(_with_every_column(weights), *builds, chains, name)
    return table if rsids is None else annotate_rsids(table, rsids)


def _with_every_column(weights: pd.DataFrame) -> pd.DataFrame:
    kinds = {"chrom": "str", "pos": "Int64", "rsid": "str", "other_allele": "str"}
    return weights.assign(
        **{name: pd.Series(None, weights.index, kind) for name, kind in kinds.items() if name not in weights}
    )


def with_sites_of(genotypes: Genotypes, weights: pd.DataFrame) -> Genotypes:
    """Add to a gVCF's variants those of the `placed` weights that lie in its reference blocks."""
    return genotypes.with_reference_sites(
        weights[["chrom", "pos", "rsid"]].assign(ref=weights["other_allele"], alt=weights["effect_allele"])
    )


def fitted_score(weights: pd.DataFrame, in_panel: np.ndarray) -> MatchedScore:
    """Take weights that already have their `variant`. They are never cut to the panel, which must hold nearly all."""
    terms = terms_of(weights)
    size = np.abs(terms.weight)
    return MatchedScore(terms, len(size), bool(size[in_panel[terms.variant]].sum() > _NEARLY_ALL * size.sum()))


def match_weights(table: pd.DataFrame, variants: pd.DataFrame, *, same_strand: bool, name: str) -> Harmonised:
    """Harmonise a score, on the autosomes and X.

    Each allele of a variant may have an additive, a dominant and a recessive row, and these add up.
    """
    table = with_indels_spelled_out(_with_every_column(table), variants)
    table = without_shared_endings(table, "effect_allele", "other_allele")
    variants = without_shared_endings(variants, "ref", "alt")
    none, one, two = table.reindex(columns=GENOTYPE_WEIGHTS).to_numpy(float).T
    kinds = np.select([np.isnan(one), one == two, one == none], [0, 1, 2], 3)
    rows = table.assign(size=np.where(kinds == 0, table["weight"].abs(), np.ptp([none, one, two], axis=0) / 2))
    match = partial(
        harmonise, variants=variants, same_strand=same_strand, autosomes_only=False, each_allele=True, name=name
    )
    parts = [match(rows[kinds == kind]) for kind in np.unique(kinds)] or [match(rows)]
    matched = Harmonised(
        *(pd.concat([getattr(each, side) for each in parts], ignore_index=True) for side in ("kept", "dropped"))
    )
    return without(matched, ~matched.kept["chrom"].isin([*map(str, range(1, 23)), "X"]).to_numpy(), _UNSCORED)


def without(matched: Harmonised, unwanted: np.ndarray, reason: str) -> Harmonised:
    """Move the kept rows marked `unwanted` among the dropped."""
    if not unwanted.any():
        return matched
    lost = matched.kept[unwanted].reindex(columns=matched.dropped.columns).assign(reason=reason)
    return Harmonised(matched.kept[~unwanted], pd.concat([matched.dropped, lost], ignore_index=True))


def match_log(
    matched: Harmonised, refused: Sequence[dict[str, Any]], genotyped_chromosomes: Collection[str]
) -> MatchLog:
    """Account for each row, and for those that the reader `refused`. An exact repeat is not counted twice."""
    kept, dropped = matched.kept, matched.dropped
    lost = dropped[dropped["reason"] != REASONS[MatchStatus.DUPLICATE]]
    unusable = pd.DataFrame(list(refused), columns=["variant", "reason", "weight"]).astype({"weight": float})
    unusable["size"] = unusable["weight"].abs()
    total_size = (kept["size"].sum() + lost["size"].sum() + unusable["size"].sum()) or np.nan
    total = len(kept) + len(lost) + len(unusable)

    reasons = pd.concat([dropped[["reason", "size"]], unusable[["reason", "size"]]]).groupby("reason")["size"]
    by_reason = pd.DataFrame({"variants": reasons.size(), "share_of_weight": reasons.sum() / total_size})
    counts = pd.DataFrame(
        {
            name: rows["chrom"].astype("str").fillna("unknown").value_counts()
            for name, rows in (("matched", kept), ("lost", lost))
        }
    )
    counts = counts.fillna(0).astype(int).sort_index(key=lambda chrom: chrom.str.zfill(2))
    chromosomes = pd.DataFrame({"variants": counts.sum(axis=1), "matched": counts["matched"]})

    heaviest = lost.nlargest(LARGEST_LISTED, "size")
    places = heaviest["chrom"].astype("str") + ":" + heaviest["pos"].astype("Int64").astype("str")
    named = heaviest.assign(variant=heaviest["rsid"].astype("str").fillna(places).fillna(heaviest["effect_allele"]))
    largest = pd.concat([named[["variant", "reason", "size"]], unusable[["variant", "reason", "size"]]])
    summary = {
        "variants": total,
        "matched": len(kept),
        "share_of_variants": len(kept) / total,
        "share_of_weight": kept["size"].sum() / total_size,
        **{flag: int(kept[flag].sum()) for flag in ("swapped", "strand_flipped", "by_rsid")},
        "likely_cause": _likely_cause(lost, len(kept), genotyped_chromosomes),
    }
    return MatchLog(
        summary,
        by_reason.sort_values("variants", ascending=False).reset_index(),
        chromosomes.assign(share_matched=chromosomes["matched"] / chromosomes["variants"]).reset_index(names="chrom"),
        largest.assign(share_of_weight=largest["size"] / total_size).drop(columns="size"),
    )


def match_summary(matched: Mapping[ScoreInfo, MatchedScore]) -> pd.DataFrame:
    """Tabulate how much of each imported score was matched."""
    rows = [
        {
            "trait": info.trait,
            "score": info.score,
            "scored": each.terms is not None,
            **each.log.summary,
            "note": each.note,
            "layout": each.reading and each.reading.layout,
            "first_row": each.reading and each.reading.first_row,
        }
        for info, each in matched.items()
        if each.log
    ]
    return pd.DataFrame(rows, columns=["trait", "score", "scored", *_SUMMARY, "note", "layout", "first_row"])


def match_details(matched: Mapping[ScoreInfo, MatchedScore], table: str) -> pd.DataFrame:
    """Stack one of the logs' tables (`reasons`, `chromosomes` or `largest`) for all the imported scores."""
    logs = {(info.trait, info.score): getattr(each.log, table) for info, each in matched.items() if each.log}
    if not logs:
        return pd.DataFrame(columns=["trait", "score", "share_of_weight"])
    return pd.concat(logs, names=["trait", "score", None]).reset_index(["trait", "score"]).reset_index(drop=True)


def _notes(log: MatchLog, refused: Sequence[dict[str, Any]], usable: bool, min_match: float) -> list[str]:
    notes, summary = [], log.summary
    if not usable:
        share, cause = summary["share_of_variants"], summary["likely_cause"]
        notes.append(f"excluded: {share:.1%} of its variants match, below the floor of {min_match:.0%}; {cause}")
    elif summary["share_of_weight"] < min_match:
        notes.append(f"only {summary['share_of_weight']:.0%} of its weight matches: see the largest effects lost")
    if refused:
        kinds = ", ".join(sorted({row["reason"] for row in refused}))
        notes.append(f"rows refused: {len(refused)} ({kinds}), such as {refused[0]['variant']}")
    return notes


def _likely_cause(lost: pd.DataFrame, matched: int, genotyped_chromosomes: Collection[str]) -> str:
    if lost.empty:
        return ""
    reason = lost["reason"].value_counts().idxmax()
    if reason != REASONS[MatchStatus.ABSENT]:
        return _ADVICE.get(reason, reason)
    chrom = lost.loc[lost["reason"] == reason, "chrom"].dropna()
    elsewhere = chrom[~chrom.isin(genotyped_chromosomes)]
    if 2 * len(elsewhere) > len(chrom):
        names = sorted(elsewhere.unique(), key=lambda name: name.zfill(2))
        return f"the genotypes lack chromosomes {', '.join(names)}: supply them all, with {{chrom}} in the path"
    return _ABSENT_ADVICE + (". So few match that the build may be wrong" if 20 * matched < len(lost) else "")
