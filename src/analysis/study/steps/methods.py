"""What notebook 07 loads and saves: the discovery sets with their LD, the tuning people, and each fit's weights."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE, ancestry_covariates
from analysis.formats.regions import read_annotations
from analysis.formats.weights import write_weights
from analysis.genetics.ancestry.labels import UNASSIGNED
from analysis.genetics.ld.store import LdStore
from analysis.genetics.meta.sets import set_without
from analysis.methods.base import NotFitted
from analysis.methods.draws import save_draws
from analysis.methods.fitting import FittedScore, annotations_by_variant
from analysis.methods.ld_check import LdCheck, check_against_ld
from analysis.methods.registry import METHODS, MethodFunction
from analysis.methods.tables import FITS, FitRecord, check_table, fits_table, record_of
from analysis.methods.tuning import TooFewToTune, Tuning, tuning_outcome, tuning_people
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import file_name
from analysis.runtime.model_store import save_model
from analysis.runtime.tasks import Tasks
from analysis.study.registry import declare
from analysis.study.run import Run
from analysis.study.steps.architecture import ld_build, load_gwas, open_ld

declare("fits", FITS)

_SMALL = 100_000  # variants; up to here, whole discovery sets run side by side


@dataclass(frozen=True)
class DiscoveryData:
    """A discovery set's statistics stay on disk until they are checked, so that many traits fit in memory."""

    trait: str
    name: str
    parts: pd.DataFrame  # `file` and `ld`, indexed by ancestry: `all`, then each ancestry if there are several
    stores: Mapping[str, LdStore]  # of the parts that have LD, by ancestry
    h2: float
    seed: int
    main: bool  # it is the set `all`, or stands for that in a cohort that some GWAS include
    tunable: bool  # its GWAS does not include the development cohort
    overlap: dict[str, Any]  # `includes_cohorts` and `overlap_declared`

    def check(self, **limits: float) -> dict[str, LdCheck]:
        """Check each part against the LD of its own ancestry, which is never that of the people to be scored."""
        files = self.parts["file"]
        return {
            key: check_against_ld(pd.read_parquet(files[key]), ld, key, **limits) for key, ld in self.stores.items()
        }

    def applicable(self, names: Iterable[str]) -> list[str]:
        """Leave out the methods that need several ancestries, if this set has one."""
        several = len(self.parts) > 1
        return [
            name for name in dict.fromkeys(names) if several or not (name in METHODS and METHODS[name].needs_ancestries)
        ]

    def row(self, score: str) -> dict[str, Any]:
        return {"trait": self.trait, "discovery": self.name, "score": score, **self.overlap}


def load_discovery_sets(run: Run) -> list[DiscoveryData]:
    table, sets = load_gwas(run, "discovery"), []
    h2 = run.load("heritability", ancestry=EVERYONE).set_index(["trait", "discovery"])["h2"].to_dict()
    stores = {key: open_ld(run, key, run.folder("ld_eigen")) for key in table["ld"].unique()}
    for (trait, name), rows in table.groupby(["trait", "discovery"], sort=False):
        parts = rows.set_index("ancestry").loc[[EVERYONE] if len(rows) <= 2 else slice(None)]
        own = {str(ancestry): ld for ancestry, key in parts["ld"].items() if (ld := stores[key])}
        whole, seed = parts.loc[EVERYONE], int(run.rng(trait, name).integers(2**63))
        overlap = {
            "includes_cohorts": list(whole["includes_cohorts"]),
            "overlap_declared": bool(whole["overlap_declared"]),
        }
        tunable = run.study.development not in whole["includes_cohorts"]
        own, main = own if EVERYONE in own else {}, name in (EVERYONE, *map(set_without, run.study.cohorts))
        sets.append(
            DiscoveryData(
                str(trait), str(name), parts, own, h2.get((trait, name), np.nan), seed, main, tunable, overlap
            )
        )
    return sets


def save_checks(
    run: Run, checked: Iterable[tuple[DiscoveryData, dict[str, LdCheck]]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """List the dropped variants in private/ld_check. Return their counts, and a sample of each set `all` to plot."""
    rows, samples = [], []
    for data, checks in checked:
        for ancestry, key in data.parts["ld"].items():
            keys, check = (
                {"trait": data.trait, "discovery": data.name, "ancestry": ancestry, "ld": key},
                checks.get(str(ancestry)),
            )
            rows.append(
                keys | (check.summary() if check else {"note": _no_ld(key if checks else data.parts["ld"][EVERYONE])})
            )
            if check:
                file = Path(
                    "private/ld_check", *map(file_name, (data.trait, data.name)), f"{file_name(str(ancestry))}.parquet"
                )
                check.table.dropna(subset="reason").to_parquet(run.export(file))
        if data.name == EVERYONE and checks:
            samples.append(checks[EVERYONE].sample().assign(trait=data.trait))
    return check_table(rows), pd.concat(samples, ignore_index=True) if samples else pd.DataFrame()


def load_tunings(run: Run, pcs: int) -> dict[str, Tuning | None]:
    """Return the tuning split's people with the outcome of each trait that has a GWAS, or None if they are too few."""
    cohort = run.study.development
    tunings: dict[str, Tuning | None] = {name: None for name, trait in run.study.traits.items() if trait.gwas}
    if not (run.has("phenotypes") and run.has("usable_variants") and run.study.cohorts[cohort].genotypes):
        return tunings
    people = run.load("people", cohort=cohort, split="tuning").query("row >= 0").sort_values("row")
    genotypes, variants = run.genotypes(cohort), run.load("usable_variants", ["variant", "alt_freq"], cohort=cohort)
    frequencies = np.zeros(genotypes.n_variants)
    frequencies[variants["variant"]] = variants["alt_freq"]
    for trait in tunings:
        outcomes = run.load("phenotypes", cohort=cohort, trait=trait).drop(columns=["cohort", "trait", "onset_age"])
        known = people.merge(outcomes, on="id", validate="one_to_one").set_index("id")
        with suppress(TooFewToTune):
            rules = run.study.traits[trait]
            outcome = tuning_outcome(
                known, binary=rules.kind == "binary", cases_below=rules.cases_are.endswith("below")
            )
            covariates, labels = ancestry_covariates(known, pcs), known["ancestry"][known["ancestry"] != UNASSIGNED]
            tunings[trait] = tuning_people(genotypes, outcome, covariates, frequencies, ancestry=labels)
    return tunings


def tuning_table(run: Run, tunings: Mapping[str, Tuning | None]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for name, tuning in tunings.items():
        trait, row = run.study.traits[name], {"trait": name, "cohort": run.study.development, "split": "tuning"}
        if tuning is None:
            lack = "too few tuning people have the outcome" if trait.has_outcome else "no outcome"
            rows.append(row | {"note": f"{lack}: only methods that need no tuning can run"})
        else:
            note = "tuned on the measurement behind it" if trait.kind == "binary" and not tuning.binary else ""
            rows.append(row | {"n": len(tuning.y), "metric": tuning.metric, "note": note})
    return pd.DataFrame(rows, columns=["trait", "cohort", "split", "n", "metric", "note"]).astype({"n": "Int64"})


def load_annotations(run: Run, sets: list[DiscoveryData]) -> pd.DataFrame | None:
    """Load the study's annotations of the variants that have LD."""
    stores = dict.fromkeys(store for data in sets for store in data.stores.values())
    if run.study.variants.annotations is None or not stores:
        return None
    variants = pd.concat(store.variants for store in stores).drop_duplicates("variant", ignore_index=True)
    return annotations_by_variant(read_annotations(run.study.variants.annotations), variants)


def own_methods(names: Collection[str], functions: Mapping[str, MethodFunction]) -> dict[str, MethodFunction]:
    """Return the notebook's own functions of these names, which become the names of scores and of their files."""
    for name in names:
        if name not in functions:
            raise InputError(
                f"parameters.methods.own_names: the notebook has no {name!r}. {suggestion(name, functions)}"
            )
        if name.casefold() in (*METHODS, "ensemble", "consensus") or not name.isidentifier():
            raise InputError(f"parameters.methods.own_names: {name!r} is taken, or is not one word. Rename the method.")
    return {name: functions[name] for name in names}


def map_sets(
    run: Run, fit_set: Callable[[DiscoveryData, Tasks], Iterator[FitRecord]], sets: list[DiscoveryData]
) -> list[FitRecord]:
    """Fit small sets side by side, and large ones in turn with all the threads. The records keep the sets' order."""
    small = all(store.bounds[-1] <= _SMALL for data in sets for store in data.stores.values())
    side_by_side = len(sets) > 1 and run.tasks.scheduler is None and small
    outer, inner = (run.tasks, replace(run.tasks, jobs=1)) if side_by_side else (Tasks(), run.tasks)
    longest_first = sorted(range(len(sets)), key=lambda at: not sets[at].main)
    done = outer.map(lambda at: list(fit_set(sets[at], inner)), longest_first, "Discovery sets")
    return [record for at in np.argsort(longest_first) for record in done[at]]


def save_fit(run: Run, data: DiscoveryData, name: str, fitted: FittedScore) -> list[FitRecord]:
    """Store the pooled weights and any ancestry's own, and export them in the PGS Catalog's format."""
    used = [key for key, check in fitted.checks.items() if len(check.gwas.table)]
    absent = (
        [key for key in data.parts.index[1:] if key not in used]
        if name in METHODS and not METHODS[name].one_gwas
        else []
    )
    notes = [fitted.note, f"without {', '.join(absent)}, for lack of LD that fits" if absent else ""]
    records = [record_of(fitted, _save_weights(run, data, name, fitted) | {"note": "; ".join(filter(None, notes))})]
    for ancestry, own in fitted.by_ancestry.items():
        row = _save_weights(run, data, f"{name}_{ancestry}", own) | {"part_of": name, "for_ancestry": ancestry}
        records.append(record_of(replace(own, candidates=None, trace=None), row))
    return records


def _save_weights(run: Run, data: DiscoveryData, score: str, fitted: FittedScore) -> dict[str, Any]:
    stem = "/".join(map(file_name, (data.trait, data.name, score)))
    table = pd.concat([pd.Series(fitted.variants, name="variant"), fitted.weights], axis=1)
    save_model(run.folder("fitted_weights"), {f"{stem}.parquet": table})
    if fitted.draws is not None:
        save_draws(run.folder("fitted_weights") / f"{stem}.npz", fitted.draws)
    gate = run.show.gate
    header = {
        "pgs_name": gate.name(f"{data.trait}_{data.name}_{score}"),
        "trait_reported": gate.name(data.trait),
        "genome_build": ld_build(run.study),
        "method_name": fitted.title,
    }
    shared = gate.variants(fitted.weights, [run.study.development, *data.overlap["includes_cohorts"]])
    write_weights(run.export(f"weights/{stem}.txt.gz"), shared, header)
    return data.row(score) | {"file": f"{stem}.parquet", "draws_file": None if fitted.draws is None else f"{stem}.npz"}


def record_failure(data: DiscoveryData, name: str, failure: NotFitted) -> FitRecord:
    reason = str(failure)
    if not data.stores:
        reason = _no_ld(data.parts["ld"][EVERYONE])
    elif name in METHODS and METHODS[name].needs_tuning and not data.tunable:
        reason = "its GWAS includes the development cohort, whose people therefore cannot tune it"
    return FitRecord(data.row(name) | {"status": "not fitted", "note": reason}, failure.candidates)


def save_fits(run: Run, records: list[FitRecord]) -> pd.DataFrame:
    """Save the table of fits, and stop if the study is left without any score."""
    fits = fits_table(records)
    if fits["file"].isna().all() and not any(trait.weights or trait.scores for trait in run.study.traits.values()):
        reasons = (
            f"{row.trait}, {row.score}: {row.note}." for row in fits.drop_duplicates(["score", "note"]).itertuples()
        )
        raise InputError("No method gave weights for any trait, so there is nothing to score.", *reasons)
    run.save("fits", fits)
    for file in run.folder("ld_eigen").iterdir():  # as large as the LD, and of no use to a later stage
        file.unlink()
    return fits


def _no_ld(key: str) -> str:
    return f"there is no LD for {key}: name a panel under `ld_references`"
