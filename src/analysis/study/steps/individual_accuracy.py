"""Scoring PRS-CS's posterior draws for the held-out people, and placing those people against the discovery data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.evaluation.discovery_sets import Component, Composition, single_and_multi
from analysis.evaluation.individual_accuracy import Accuracies, Pair, against_truth, private_table
from analysis.evaluation.sample import EVERYONE, UNASSIGNED, pc_columns
from analysis.genetics.score_uncertainty import score_spread
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Study
from analysis.study.run import Run
from analysis.study.steps.ld import open_ld

NO_HERITABILITY = "undefined: the heritability estimate is missing or not positive"
NO_PCS = "no distance: the people have no principal components"
NO_CENTRE = "no distance: nobody with principal components has the ancestry of one of its GWAS"


@dataclass(frozen=True)
class HeldOut:
    """The development cohort's genotyped test people, or all of them where nothing was split."""

    run: Run
    pcs: int

    @cached_property
    def _everyone(self) -> pd.DataFrame:
        people = self.run.load("people")
        return people[["cohort", "id", "row", "split", "ancestry", "pcs_from", *pc_columns(people)]]

    @cached_property
    def _home(self) -> pd.DataFrame:
        return self._everyone[self._everyone["cohort"] == self.run.study.development]

    @cached_property
    def about(self) -> dict[str, str]:
        return {
            "cohort": self.run.study.development,
            "split": "test" if self._home["split"].notna().any() else EVERYONE,
        }

    @cached_property
    def people(self) -> pd.DataFrame:
        chosen = (self._home["row"] >= 0) & ((self._home["split"] == "test") | (self.about["split"] == EVERYONE))
        return self._home[chosen].sort_values("row", ignore_index=True)

    @cached_property
    def _axes(self) -> list[str]:
        return pc_columns(self._home, self.pcs)

    def distance(self, composition: Composition) -> tuple[np.ndarray, str]:
        """From the mean PCs of the set's GWAS, weighted by their effective sizes; and why not, if it is unknown."""
        if not self._axes:
            return np.full(len(self.people), np.nan), NO_PCS
        parts = sorted(composition.parts, key=lambda part: (part.study, part.ancestry))
        centre = np.average([self._centre(part) for part in parts], axis=0, weights=[part.n_eff for part in parts])
        distance = np.linalg.norm(self.people[self._axes].to_numpy(float) - centre, axis=1)
        return distance, NO_CENTRE if np.isnan(centre).any() else ""

    def _centre(self, part: Component) -> np.ndarray:
        """Of a GWAS's own people if they are on these axes; else of its ancestry at home, or in the panel."""
        everyone, modelled = self._everyone, (self._home["pcs_from"] == "model").any()
        same_axes = (everyone["cohort"] == self.about["cohort"]) | (modelled & (everyone["pcs_from"] == "model"))
        own = everyone[same_axes & (everyone["cohort"] == part.cohort) & (everyone["split"] == "discovery")]
        stand_ins = [self._home[self._home["split"] != "test"], self._home]
        if modelled and self.run.has("reference_people"):
            stand_ins.append(self.run.load("reference_people"))
        if (self._home["ancestry"] == UNASSIGNED).all():  # its LD is taken to suit every GWAS too
            candidates = [own, *stand_ins[:2]]
        elif part.ancestry == EVERYONE:
            candidates = [own]
        else:
            candidates = [people[people["ancestry"] == part.ancestry] for people in (own, *stand_ins)]
        centres = (people.reindex(columns=self._axes).astype(float).mean().to_numpy() for people in candidates)
        return next((each for each in centres if np.isfinite(each).all()), np.full(len(self._axes), np.nan))


def sets_with_draws(run: Run, sets: Sequence[Composition]) -> list[Composition]:
    """Those that PRS-CS fitted with at least two draws, on none of the development cohort's held-out people."""
    fits = _prscs_fits(run)
    independent = [run.study.development not in included for included in fits["includes_cohorts"]]
    usable = {
        key for key in fits.index[np.array(independent, bool)] if _draws(run, fits.at[key, "draws_file"]).shape[1] > 1
    }
    return [each for each in sets if (each.trait, each.name) in usable]


def _prscs_fits(run: Run) -> pd.DataFrame:
    return run.load("fits", score="prscs").dropna(subset="draws_file").set_index(["trait", "discovery"])


def _draws(run: Run, file: object) -> np.ndarray:
    return np.load(run.folder("fitted_weights") / str(file), mmap_mode="r")


def choose_pairs(
    study: Study, sets: Sequence[Composition], names: Sequence[str]
) -> list[tuple[Composition, Composition]]:
    """For each trait that has them, a single-ancestry and a multi-ancestry set: those named, or else by composition."""
    by_trait = [{each.name: each for each in sets if each.trait == trait} for trait in study.traits]
    if not names:
        return [pair for own in by_trait if (pair := single_and_multi(own.values()))]
    declared = [{EVERYONE, *trait.discovery_sets} for trait in study.traits.values()]
    if len(names) != 2 or names[0] == names[1] or not any({*names} <= own for own in declared):
        raise InputError(
            f"parameters.individual_accuracy.compare is {list(names)}, but it must name two discovery sets of one "
            f"trait, the single-ancestry one first. The study has: {', '.join(sorted(set().union(*declared)))}."
        )
    return [(own[names[0]], own[names[1]]) for own in by_trait if {*names} <= {*own}]


def measure(held_out: HeldOut, sets: Sequence[Composition]) -> list[Accuracies]:
    """One pass over the genotypes for each set, with all its draws together."""
    run = held_out.run
    fits, rows = _prscs_fits(run), held_out.people["row"].to_numpy(np.int64)
    statistics, h2 = (
        run.load(name, ancestry=EVERYONE).set_index(["trait", "discovery"]) for name in ("discovery", "heritability")
    )
    results = []
    for each in sets if len(rows) else ():
        key = each.trait, each.name
        variants = pd.read_parquet(run.folder("fitted_weights") / str(fits.at[key, "file"]), columns=["variant"])[
            "variant"
        ]
        frequencies = _frequencies(run, str(statistics.at[key, "file"]), str(statistics.at[key, "ld"]))[variants]
        draws, genotypes = _draws(run, fits.at[key, "draws_file"]), run.genotypes(run.study.development)
        spread = score_spread(genotypes, variants.to_numpy(), draws, frequencies.to_numpy(float), rows, run.tasks)
        distance, note = held_out.distance(each)
        results.append(_with_h2(Accuracies(*key, np.nan, spread, distance, note), h2["h2"].get(key, np.nan)))
    return results


def _frequencies(run: Run, file: str, ld_key: str) -> pd.Series:
    """The GWAS's own by variant, or those of its LD where it gives none."""
    ld = open_ld(run, ld_key)
    assert ld
    own = pd.read_parquet(run.folder("discovery_stats") / file, columns=["variant", "eaf"]).set_index("variant")["eaf"]
    return own.combine_first(ld.variants.set_index("variant")["alt_freq"])


def _with_h2(each: Accuracies, h2: float) -> Accuracies:
    others = [note for note in each.note.split("; ") if note not in ("", NO_HERITABILITY)]
    return replace(each, h2=h2, note="; ".join(others if h2 > 0 else [NO_HERITABILITY, *others]))


def paired(results: Sequence[Accuracies], pairs: Sequence[tuple[Composition, Composition]]) -> list[Pair]:
    found = {(each.trait, each.discovery): each for each in results}
    return [(found[one.trait, one.name], found[many.trait, many.name]) for one, many in pairs if found]


def with_single_ancestry_h2(
    results: Sequence[Accuracies], pairs: Sequence[tuple[Composition, Composition]]
) -> list[Accuracies]:
    """Every set of a trait takes the heritability of the trait's single-ancestry set."""
    shared = {single.trait: single.h2 for single, _ in paired(results, pairs)}
    return [_with_h2(each, shared.get(each.trait, each.h2)) for each in results]


def save_private(run: Run, results: Sequence[Accuracies], people: pd.DataFrame) -> None:
    for each in results:
        file = f"private/individual_accuracy/{file_name(each.trait)}/{file_name(each.discovery)}.parquet"
        with atomic(run.export(file)) as partial:
            private_table(each, people).to_parquet(partial, index=False)


def truth_table(held_out: HeldOut, results: Sequence[Accuracies]) -> pd.DataFrame:
    """For a simulated study. Genetic values are centred within true ancestry, so people are grouped by that."""
    run, cohort, ids = held_out.run, held_out.about["cohort"], held_out.people["id"]
    labels = run.load("true_ancestry", cohort=cohort).set_index("id")["ancestry"].reindex(ids).fillna(UNASSIGNED)
    values = run.load("truth", cohort=cohort).pivot(index="id", columns="trait", values="genetic_value").reindex(ids)
    table = pd.concat(
        [against_truth(each, labels, values[each.trait].to_numpy(float)) for each in results], ignore_index=True
    )
    return table.assign(**held_out.about)
