"""Relatives within and between cohorts: from a supplied table, or else from the genotypes as far as they allow."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from analysis.genetics.kinship import bit_planes, detectable_kinship, kinship_noise, related_pairs
from analysis.genetics.markers import Markers, genotyped
from analysis.genetics.splits import DUPLICATE, pairs_among, unrelated
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks

NO_PAIRS = pd.DataFrame({"first": np.empty(0, int), "second": np.empty(0, int), "kinship": np.empty(0)})
_HIGHEST_THRESHOLD = 0.45  # above this, not even duplicates would be found reliably
_FEWEST_MARKERS = 100
_FEWEST_CHROMOSOMES = 10
_PEOPLE_FOR_NOISE = 200


@dataclass(frozen=True)
class Relatives:
    pairs: pd.DataFrame  # first, second (row labels of the people table), kinship
    searches: pd.DataFrame  # cohort, compared_with, source, threshold
    notes: tuple[str, ...]
    in_panel: pd.DataFrame  # pairs of the reference panel's people

    def unrelated_among(self, people: pd.DataFrame) -> pd.DataFrame:
        """Return as many of these people as can be kept with no two of them related."""
        return people[unrelated(len(people), pairs_among(people.index, self.pairs))]


def find_relatives(
    people: pd.DataFrame,
    markers: Markers,
    *,
    threshold: float | None,
    most: int = 10_000,
    tables: Mapping[str, pd.DataFrame] | None = None,
    external: Collection[str] = (),
    seed: int = 1,
    tasks: Tasks = SERIAL,
) -> Relatives:
    """Find the pairs of `people` (cohort, id, row) with kinship above `threshold`, from at most `most` markers.

    A cohort with an entry in `tables` (id1, id2, kinship) is not searched within itself. Nor are `external` cohorts
    searched among themselves, since their people help to make nothing.
    """
    columns = ["cohort", "compared_with", "source", "threshold"]
    if threshold is None:
        note = (
            "The kinship rule is off. Relatives may fall in different splits, so accuracy includes family resemblance."
        )
        return Relatives(NO_PAIRS, pd.DataFrame(columns=columns), (note,), NO_PAIRS)
    if len(markers) > most:
        markers = markers.keep(np.sort(np.argsort(-markers.table["maf"].to_numpy(), kind="stable")[:most]), "commonest")
    reachable = _reachable_threshold(markers, threshold)
    searchable = markers.cohorts if np.isfinite(reachable) else {}
    planes = cache(lambda cohort: bit_planes(searchable[cohort], stream(seed, "ancestry", "kinship")))
    found, searches = [NO_PAIRS], []
    for first, second in combinations_with_replacement(people["cohort"].unique(), 2):
        if first in external and second in external:
            continue
        if first == second and tables and first in tables:
            pairs = _supplied_pairs(tables[first], people.loc[people["cohort"] == first, "id"])
            found.append(pairs[pairs["kinship"] > threshold])
            searches.append((first, second, "supplied table", threshold))
        elif first in searchable and second in searchable:
            pairs = related_pairs(planes(first), None if first == second else planes(second), reachable, tasks)
            ends = {"first": genotyped(people, first).index, "second": genotyped(people, second).index}
            found.append(pairs.assign(**{end: labels[pairs[end]] for end, labels in ends.items()}))
            searches.append((first, second, "genotypes", reachable))
        else:
            searches.append((first, second, "not searched", np.nan))
    in_panel = NO_PAIRS
    if markers.reference and searchable:
        panel = bit_planes(markers.reference, stream(seed, "ancestry", "kinship"))
        in_panel = related_pairs(panel, None, reachable, tasks)
    searched = pd.DataFrame(searches, columns=columns)
    notes = _limits_of(searched, markers, threshold, reachable)
    return Relatives(pd.concat(found, ignore_index=True), searched, notes, in_panel)


def describe_relatives(people: pd.DataFrame, relatives: Relatives) -> pd.DataFrame:
    """Count, for each search, the cohort's people who have a duplicate in the other, or else a relative."""
    pairs, cohort, counts = relatives.pairs, people["cohort"].to_numpy(), []
    for first, second in zip(relatives.searches["cohort"], relatives.searches["compared_with"], strict=True):
        own = pairs[(cohort[pairs["first"]] == first) & (cohort[pairs["second"]] == second)]
        ends = ["first", "second"] if first == second else ["first"]
        related, duplicated = (len(np.unique(each[ends])) for each in (own, own[own["kinship"] > DUPLICATE]))
        counts.append([related - duplicated, duplicated])
    table = pd.DataFrame(counts, columns=["people_with_relative", "people_with_duplicate"], dtype="Int64")
    return relatives.searches.join(table.mask(relatives.searches["threshold"].isna(), axis=0))


def pairs_by_id(people: pd.DataFrame, relatives: Relatives) -> pd.DataFrame:
    """Return the pairs as cohort1, id1, cohort2, id2 and kinship."""
    ends = [people.loc[relatives.pairs[end], ["cohort", "id"]].reset_index(drop=True) for end in ("first", "second")]
    return pd.concat([ends[0].add_suffix("1"), ends[1].add_suffix("2"), relatives.pairs["kinship"]], axis=1)


def _reachable_threshold(markers: Markers, wanted: float) -> float:
    """Return the threshold that was asked for, or the lowest above it that noise does not reach, or else NaN."""
    if len(markers) < _FEWEST_MARKERS:
        return np.nan
    sources = [*markers.cohorts.values(), *([markers.reference] if markers.reference else [])]
    every, each = np.arange(len(markers)), _PEOPLE_FOR_NOISE // len(sources) + 1
    noise = kinship_noise(np.hstack([source.first(each).calls(every) for source in sources]), markers.table["chrom"])
    lowest = max(wanted, detectable_kinship(noise, sum(source.n_people for source in sources)))
    return lowest if lowest <= _HIGHEST_THRESHOLD else np.nan


def _supplied_pairs(table: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    ends = np.column_stack([pd.Index(ids).get_indexer(table[column]) for column in ("id1", "id2")])
    usable = (ends >= 0).all(axis=1) & (ends[:, 0] != ends[:, 1])
    first, second = ids.index.to_numpy()[np.sort(ends[usable], axis=1)].T
    pairs = pd.DataFrame({"first": first, "second": second, "kinship": table["kinship"].to_numpy()[usable]})
    return pairs.groupby(["first", "second"], as_index=False).max()


def _limits_of(searches: pd.DataFrame, markers: Markers, wanted: float, reachable: float) -> tuple[str, ...]:
    notes, remedy = [], "Supply genome-wide genotypes, or a kinship table for the cohort."
    if (searches["source"] == "not searched").any():
        why = "there are too few variants to tell them from chance" if markers.cohorts else "there are no genotypes"
        why = "a cohort lacks the shared genotypes" if np.isfinite(reachable) else why
        notes.append(f"Some relatives were not looked for, because {why}: they may fall in different splits. {remedy}")
    if (searches["source"] == "genotypes").any():
        if reachable > wanted:
            notes.append(
                f"With {len(markers):,} markers, unrelated people reach a kinship of {wanted:g} by chance. Only pairs "
                f"above {reachable:.2f} count as relatives, so more distant ones may fall in different splits. {remedy}"
            )
        if (chromosomes := markers.table["chrom"].nunique()) < _FEWEST_CHROMOSOMES:
            notes.append(
                f"The markers cover only {chromosomes} of the chromosomes, so a relative who happens to share "
                "little there is missed."
            )
    return tuple(notes)
