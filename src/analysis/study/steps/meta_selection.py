"""Which GWAS may enter a meta-analysis: the rules on overlap, size, scale and direction."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from analysis.genetics.meta.direction import Signal, compare_directions, megabase_regions, mislabelled, signal
from analysis.genetics.meta.fixed_effects import overlap_correlation
from analysis.genetics.meta.scale import Rescaling, is_linear, to_common_units, to_log_odds
from analysis.study.model import Gwas, Study
from analysis.study.steps.meta_reading import Aligned, load_columns

SizeRules = Literal["if_others_pass", "always", "never"]


def included_cohorts(study: Study, entry: Gwas) -> list[str]:
    """A GWAS of the development cohort uses its discovery split alone, which is never tuned on or evaluated."""
    if entry.cohort:
        return [] if entry.cohort == study.development else [entry.cohort]
    return list(entry.includes_cohorts or [])


def exclude_overlap_with_cohort(study: Study, gwas: list[Aligned]) -> list[Aligned]:
    """Leave out a GWAS that includes the development cohort, wherever a score would be tuned or evaluated there."""

    def judged(each: Aligned) -> Aligned:
        entry, evaluated = each.source.entry, study.traits[each.source.trait].has_outcome
        cohorts = [name for name, cohort in study.cohorts.items() if cohort.role == "development" and cohort.genotypes]
        if evaluated and set(cohorts) & set(included_cohorts(study, entry)):
            return each.left_out(f"it includes the development cohort, {study.development}")
        if cohorts and entry.file and entry.includes_cohorts is None:
            return each.noting("overlap with the cohorts was not declared either way (`includes_cohorts`)")
        return each

    return [judged(each) for each in gwas]


def exclude_small(gwas: list[Aligned], *, min_variants: int, size_rules: SizeRules) -> list[Aligned]:
    """Files with few variants or one chromosome. By default they go only if their ancestry has a GWAS that passes."""

    def flaw(each: Aligned) -> str:
        if each.rows < min_variants:
            return f"it has fewer than {min_variants:,} variants"
        return "it covers one chromosome" if each.chromosomes == 1 else ""

    gwas = [each if each.matched else each.left_out("none of its variants can be used") for each in gwas]
    covered = {(each.source.trait, each.source.ancestry) for each in gwas if each.used and not flaw(each)}

    def judged(each: Aligned) -> Aligned:
        if size_rules == "never" or not (each.used and each.source.entry.file and flaw(each)):
            return each
        if size_rules == "always" or (each.source.trait, each.source.ancestry) in covered:
            return each.left_out(flaw(each))
        return each.noting(f"{flaw(each)}, and is kept since no GWAS of its ancestry passes these rules")

    return [judged(each) for each in gwas]


def put_on_one_scale(study: Study, gwas: list[Aligned], *, tolerance: float) -> list[Aligned]:
    """Log odds for a disease; for a measurement, the units of the development cohort's GWAS or else the largest."""

    def rescaling(each: Aligned, peers: list[Aligned]) -> Rescaling:
        sd, binary = each.implied_sd, study.traits[each.source.trait].kind == "binary"
        if each.source.entry.cohort and binary:
            return Rescaling()
        if binary:
            effective = each.reading["n_kind"] == "effective"
            mixed = any(not is_linear(peer.implied_sd) or peer.reading["n_kind"] == "effective" for peer in peers)
            return to_log_odds(sd, n_is_effective=effective, beside_log_odds=mixed, tolerance=tolerance)
        reference = max(peers, key=lambda peer: (_trust(study, peer), peer.n_eff))
        if each.source.entry.cohort and each.source.entry.cohort == reference.source.entry.cohort:
            return Rescaling()
        return to_common_units(sd, reference.implied_sd, tolerance=tolerance)

    judged = list(gwas)
    for members in _by_trait(gwas):
        for index in members:
            change = rescaling(gwas[index], [gwas[peer] for peer in members])
            judged[index] = (
                gwas[index].left_out(change.note)
                if np.isnan(change.effect)
                else gwas[index].noting(
                    change.note, effect_factor=change.effect, n_factor=change.n, n_eff=change.n * gwas[index].n_eff
                )
            )
    return judged


def compare_pairs(gwas: list[Aligned]) -> pd.DataFrame:
    """Every two GWAS of a trait: do their effects agree, and how correlated are their errors if they share people?

    The index holds their positions in `gwas`.
    """
    rows = {}
    for members in _by_trait(gwas):
        if len(members) < 2:
            continue
        regions = megabase_regions(load_columns(gwas[members[0]].variants_file, "chrom", "pos"))
        signals = {index: _signal(gwas[index], len(regions)) for index in members}
        for i, j in combinations(members, 2):
            first, second = gwas[i].source, gwas[j].source
            agreement = compare_directions(signals[i], signals[j], regions)
            overlap, note = (
                _overlap(signals[i], signals[j]) if share_people(first.entry, second.entry) else (np.nan, "")
            )
            rows[i, j] = [first.trait, first.name, second.name, *vars(agreement).values(), overlap, note]
    columns = ["trait", "first", "second", "variants", "correlation", "verdict", "overlap", "note"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), tupleize_cols=False), columns)


def share_people(first: Gwas, second: Gwas) -> bool:
    """Declared in `overlaps`, or implied because both hold people of one cohort."""
    if first.cohort and first.cohort == second.cohort:
        return False  # different ancestries of that cohort
    cohorts = [{entry.cohort} if entry.cohort else set(entry.includes_cohorts or []) for entry in (first, second)]
    return second.label in first.overlaps or first.label in second.overlaps or bool(cohorts[0] & cohorts[1])


def exclude_mislabelled(
    study: Study, gwas: list[Aligned], pairs: pd.DataFrame, *, action: Literal["exclude", "report"]
) -> list[Aligned]:
    suspects = mislabelled(dict(pairs["verdict"].items()), {i: _trust(study, each) for i, each in enumerate(gwas)})
    doubts = [pair for pair in pairs.index[pairs["verdict"] == "perhaps opposite"] if not suspects.intersection(pair)]
    why = "its effects conflict with another GWAS's, so the effect allele of one of them is probably mislabelled"

    def judged(index: int, each: Aligned) -> Aligned:
        if index in suspects:
            return each.left_out(why) if action == "exclude" else each.noting(f"kept, although {why}")
        if any(index in pair for pair in doubts):
            return each.noting("its effects tend to oppose another GWAS's, perhaps by chance: check its effect allele")
        return each

    return [judged(index, each) for index, each in enumerate(gwas)]


def _trust(study: Study, gwas: Aligned) -> int:
    """We know which allele our own GWAS counted, and the development cohort defines the outcome."""
    if cohort := gwas.source.entry.cohort:
        return 2 if cohort == study.development else 1
    return -1 if gwas.frequencies_reversed else 0


def _signal(gwas: Aligned, n_variants: int) -> Signal:
    table = gwas.load("variant", "z")
    return signal(table["variant"].to_numpy(), table["z"].to_numpy(), gwas.n_eff, n_variants)


def _overlap(first: Signal, second: Signal) -> tuple[float, str]:
    correlation = overlap_correlation(first.z, second.z)
    if np.isnan(correlation):
        nested = np.sqrt(min(first.n, second.n) / max(first.n, second.n))
        return (
            nested,
            "too few null variants to measure the overlap: the smaller study is taken to lie within the larger",
        )
    return correlation, ""


def _by_trait(gwas: list[Aligned]) -> Iterator[list[int]]:
    """The positions of each trait's GWAS that are still in use."""
    for trait in dict.fromkeys(each.source.trait for each in gwas if each.used):
        yield [index for index, each in enumerate(gwas) if each.used and each.source.trait == trait]
