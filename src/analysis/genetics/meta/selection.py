"""Which of a trait's GWAS may enter its meta-analysis: the rules on overlap, size, scale and direction."""

from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from analysis.genetics.meta.alignment import AlignedGwas, Alignment, GwasSource
from analysis.genetics.meta.direction import Signal, compare_directions, megabase_regions, mislabelled, signal
from analysis.genetics.meta.fixed_effects import overlap_correlation
from analysis.genetics.meta.scale import Rescaling, is_linear, to_common_units, to_log_odds
from analysis.runtime.errors import InputError
from analysis.runtime.settings import Kind

SizeRules = Literal["if_others_pass", "always", "never"]
OnConflict = Literal["exclude", "report"]


def exclude_overlap(gwas: list[AlignedGwas], development: str | None) -> list[AlignedGwas]:
    """Leave out each GWAS that includes the cohort in which scores will be tuned and evaluated."""

    def judged(each: AlignedGwas) -> AlignedGwas:
        if each.source.includes_cohorts is None:
            return each.noting("overlap with the cohorts was not declared either way (`includes_cohorts`)")
        if development in each.source.includes_cohorts:
            return each.left_out(f"it includes the development cohort, {development}")
        return each

    return gwas if development is None else [judged(each) for each in gwas]


def exclude_small(gwas: list[AlignedGwas], *, min_variants: int, size_rules: SizeRules) -> list[AlignedGwas]:
    """Leave out files with few variants or one chromosome, by default only if their ancestry has one that passes."""

    def flaw(each: AlignedGwas) -> str:
        if each.rows < min_variants:
            return f"it has fewer than {min_variants:,} variants"
        return "it covers one chromosome" if each.chromosomes == 1 else ""

    gwas = [each if each.matched else each.left_out("none of its variants can be used") for each in gwas]
    covered = {each.source.ancestry for each in gwas if each.used and not flaw(each)}

    def judged(each: AlignedGwas) -> AlignedGwas:
        if size_rules == "never" or each.source.cohort or not (each.used and flaw(each)):
            return each
        if size_rules == "always" or each.source.ancestry in covered:
            return each.left_out(flaw(each))
        return each.noting(f"{flaw(each)}, and is kept since no GWAS of its ancestry passes these rules")

    return [judged(each) for each in gwas]


def put_on_one_scale(
    gwas: list[AlignedGwas], kind: Kind | None, development: str | None, *, tolerance: float
) -> list[AlignedGwas]:
    """Put a disease in log odds, and a measurement in the units of the development cohort's GWAS or the largest."""
    peers = [each for each in gwas if each.used]
    if kind is None and any(each.reading and "odds_ratio" in each.reading.mapping for each in peers):
        kind = "binary"

    def rescaling(each: AlignedGwas) -> Rescaling:
        if kind == "binary":
            if each.source.cohort:
                return Rescaling()
            mixed = any(not is_linear(peer.implied_sd) or peer.n_is_effective for peer in peers)
            return to_log_odds(
                each.implied_sd, n_is_effective=each.n_is_effective, beside_log_odds=mixed, tolerance=tolerance
            )
        reference = max(peers, key=lambda peer: (_trust(peer, development), peer.n_eff))
        if each.source.cohort and each.source.cohort == reference.source.cohort:
            return Rescaling()
        change = to_common_units(each.implied_sd, reference.implied_sd, tolerance=tolerance)
        if kind is None and change.note:
            raise InputError(
                f"The standard errors of {each.source.name} and {reference.source.name} imply different scales. "
                'Give kind="binary" to correct their sample sizes, or kind="quantitative" to correct their units.'
            )
        return change

    def rescaled(each: AlignedGwas) -> AlignedGwas:
        change = rescaling(each)
        if np.isnan(change.effect):
            return each.left_out(change.note)
        return each.noting(change.note, effect_factor=change.effect, n_factor=change.n, n_eff=change.n * each.n_eff)

    return [rescaled(each) if each.used else each for each in gwas]


def compare_pairs(gwas: list[AlignedGwas], alignment: Alignment) -> pd.DataFrame:
    """Say of every two GWAS whether their effects agree and, if they share people, how their errors correlate.

    The index holds the pair's positions in `gwas`.
    """
    used, rows = [index for index, each in enumerate(gwas) if each.used], {}
    if len(used) > 1:
        regions = megabase_regions(alignment.sites("chrom", "pos"))
        signals = {index: _signal(gwas[index], len(regions)) for index in used}
        for i, j in combinations(used, 2):
            first, second = gwas[i].source, gwas[j].source
            agreement = compare_directions(signals[i], signals[j], regions)
            overlap, note = _overlap(signals[i], signals[j]) if _share_people(first, second) else (np.nan, "")
            rows[i, j] = [first.name, second.name, *vars(agreement).values(), overlap, note]
    columns = ["first", "second", "variants", "correlation", "verdict", "overlap", "note"]
    pairs = pd.DataFrame(list(rows.values()), pd.Index(list(rows), tupleize_cols=False), columns)
    return pairs.astype({"variants": int, "correlation": float, "overlap": float})


def exclude_mislabelled(
    gwas: list[AlignedGwas], pairs: pd.DataFrame, development: str | None, *, on_conflict: OnConflict
) -> list[AlignedGwas]:
    """Leave out, or only note, the least trusted GWAS whose directions conflict with the others'."""
    trust = {index: _trust(each, development) for index, each in enumerate(gwas)}
    suspects = mislabelled(dict(pairs["verdict"].items()), trust)
    doubts = [pair for pair in pairs.index[pairs["verdict"] == "perhaps opposite"] if not suspects.intersection(pair)]
    why = "its effects conflict with another GWAS's, so the effect allele of one of them is probably mislabelled"

    def judged(index: int, each: AlignedGwas) -> AlignedGwas:
        if index in suspects:
            return each.left_out(why) if on_conflict == "exclude" else each.noting(f"kept, although {why}")
        if any(index in pair for pair in doubts):
            return each.noting("its effects tend to oppose another GWAS's, perhaps by chance: check its effect allele")
        return each

    return [judged(index, each) for index, each in enumerate(gwas)]


def _share_people(first: GwasSource, second: GwasSource) -> bool:
    """Two GWAS share people if either declares it, or if both hold people of one cohort."""
    if first.cohort and first.cohort == second.cohort:
        return False  # They are different ancestries of that cohort.
    cohorts = [{each.cohort} if each.cohort else set(each.includes_cohorts or []) for each in (first, second)]
    return second.label in first.overlaps or first.label in second.overlaps or bool(cohorts[0] & cohorts[1])


def _trust(gwas: AlignedGwas, development: str | None) -> int:
    """We know which allele our own GWAS counted, and the development cohort defines the outcome."""
    if cohort := gwas.source.cohort:
        return 2 if cohort == development else 1
    return -1 if gwas.frequencies_reversed else 0


def _signal(gwas: AlignedGwas, n_variants: int) -> Signal:
    table = gwas.load("variant", "z")
    return signal(table["variant"].to_numpy(), table["z"].to_numpy(), gwas.n_eff, n_variants)


def _overlap(first: Signal, second: Signal) -> tuple[float, str]:
    correlation = overlap_correlation(first.z, second.z)
    if np.isnan(correlation):
        note = "too few null variants to measure the overlap: the smaller study is taken to lie within the larger"
        return np.sqrt(min(first.n, second.n) / max(first.n, second.n)), note
    return correlation, ""
