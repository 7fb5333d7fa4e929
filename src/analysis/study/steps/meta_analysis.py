"""What 05_meta_analysis loads and saves, and the checks of the GWAS entries and their files' headers."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from analysis.evaluation.sample import EVERYONE
from analysis.formats.regions import read_variant_list
from analysis.formats.sumstats import (
    write_gwas_ssf,
)
from analysis.genetics.locate import build_problems, read_rsids
from analysis.genetics.meta import sources
from analysis.genetics.meta.alignment import GwasSource
from analysis.genetics.meta.combination import ORIGIN, SITES, STATISTICS, Combination, MetaAnalysis
from analysis.genetics.meta.entries import Gwas, naming_problems
from analysis.genetics.meta.sets import discovery_sets
from analysis.genetics.meta.tables import by_trait
from analysis.runtime.errors import InputError, problems_of
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Study, Trait
from analysis.study.people import cohort_people
from analysis.study.registry import declare, input_check, input_summary
from analysis.study.run import Run

_DESCRIBED = ["ancestry", *ORIGIN, "file"]
_DISCOVERY, _GWAS_STUDIES = ["trait", "discovery", *_DESCRIBED], ["trait", "study", "cohort", *_DESCRIBED]
declare("discovery", _DISCOVERY)
declare("gwas_studies", _GWAS_STUDIES)


def variant_settings(run: Run) -> dict[str, Any]:
    """Load the options of `meta_analyse` that say which variants are shared by all traits, and how they are found."""
    study, genotyped = run.study, _has_genotypes(run.study)
    return {
        "variants": run.load("usable_variants", cohort=study.development) if genotyped else None,
        "keep": read_variant_list(study.variants.keep) if study.variants.keep and not genotyped else None,
        "rsids": read_rsids(study.variants.rsids),
        **{name: getattr(study.variants, name) for name in ("chains", "min_info", "same_strand")},
        "scratch": run.scratch,
    }


def trait_settings(run: Run, name: str) -> dict[str, Any]:
    """Return the arguments of `meta_analyse` that belong to one trait: its GWAS, kind, build and development cohort."""
    study, trait = run.study, run.study.traits[name]
    return {
        "studies": [source for entry in trait.gwas for source in _sources(run, name, entry)],
        "kind": trait.kind,
        "build": _target_build(study, trait),
        "development": study.development if trait.has_outcome and _has_genotypes(study) else None,
    }


def _sources(run: Run, trait: str, entry: Gwas) -> list[GwasSource]:
    study, ancestry = run.study, entry.ancestry
    if entry.cohort:
        index, build = run.load("cohort_gwas_index", trait=trait, study=entry.label), study.cohorts[entry.cohort].build
        return sources.cohort_sources(
            entry, index, run.folder("cohort_gwas"), build, development=entry.cohort == study.development
        )
    if not (ancestry or entry.ld) and _has_genotypes(study):
        ancestry = sources.only_ancestry(entry, run.load("people", ["ancestry"], cohort=study.development)["ancestry"])
    return [sources.file_source(entry, ancestry or EVERYONE)]


def planned_sets(study: Study, analyses: Mapping[str, MetaAnalysis]) -> pd.DataFrame:
    """List the members of every trait's sets and single GWAS, with the file to `export` each whole set to."""
    external = [name for name, cohort in study.cohorts.items() if cohort.role == "external" and cohort.genotypes]
    sets = partial(discovery_sets, external=external, singles=_has_ld(study))
    plan = by_trait({name: sets(meta.gwas, study.traits[name].discovery_sets) for name, meta in analyses.items()})
    whole = plan[plan["discovery"].notna() & (plan["ancestry"] == EVERYONE) & plan["members"].map(bool)]
    files = [
        f"tables/meta_analysis/{file_name(row.trait)}/{file_name(row.discovery)}.tsv.gz" for row in whole.itertuples()
    ]
    return plan.assign(export=pd.Series(files, whole.index, "str"))


def save_statistics(run: Run, trait: str, combined: Combination) -> str | None:
    """Write the variants that most of the people cover, if the methods will read them, and return the file."""
    if not _has_ld(run.study):
        return None
    file = f"{file_name(trait)}/{file_name('+'.join(map(str, combined.members)))}.parquet"
    columns = [name for name in ("variant", *SITES, *STATISTICS) if name in combined.table]
    with atomic(run.folder("discovery_stats") / file) as partial_file:
        combined.table.loc[combined.covered, columns].to_parquet(partial_file, index=False, compression="zstd")
    return file


def export(run: Run, file: str, combined: Combination) -> pd.DataFrame:
    """Write a combination as GWAS-SSF, and return what passed the gate."""
    table = combined.shareable(partial(run.show.gate.variants, frequency="eaf"))
    write_gwas_ssf(run.export(file), table.assign(n=table["n"].round().astype("int64")), run.tasks)
    return table


def save_sets(run: Run, described: pd.DataFrame) -> None:
    """Save the sets that have a GWAS, and the single GWAS."""
    run.save("discovery", described.dropna(subset=["discovery", "n_eff"])[_DISCOVERY])
    run.save("gwas_studies", described.dropna(subset="study")[_GWAS_STUDIES])


def _target_build(study: Study, trait: Trait) -> str | None:
    """Return the development cohort's build or, without genotypes, that of the first GWAS that states one."""
    if _has_genotypes(study):
        return study.cohorts[study.development].build
    return next(filter(None, map(sources.stated_build, trait.gwas)), None)


def _has_ld(study: Study) -> bool:
    return bool(study.ld_references) or any(cohort.genotypes for cohort in study.cohorts.values())


def _has_genotypes(study: Study) -> bool:
    return bool(study.cohorts) and study.cohorts[study.development].genotypes is not None


@input_check
def gwas_problems(study: Study) -> list[str]:
    named = [
        f"traits.{name}.{key}: {problem}"
        for name, trait in study.traits.items()
        for key, problem in naming_problems(trait.gwas, trait.discovery_sets)
    ]
    return named + problems_of(
        partial(_check_entry, study, trait, entry) for trait in study.traits.values() for entry in trait.gwas
    )


def _check_entry(study: Study, trait: Trait, entry: Gwas) -> None:
    """A cohort's missing chain would otherwise be noticed only after its GWAS has been run."""
    target, chains, problems = _target_build(study, trait), study.variants.chains, []
    if entry.file:
        problems = list(sources.file_problems(entry, trait.kind, target, chains))
    elif entry.cohort in study.cohorts and _has_genotypes(study):
        placed = pd.DataFrame({"pos": [1], "rsid": [1]})
        problems = build_problems(placed, study.cohorts[entry.cohort].build, target, chains, f"Cohort {entry.cohort!r}")
    if problems:
        raise InputError(*problems)
    if (
        entry.file
        and not (entry.ancestry or entry.ld)
        and _has_genotypes(study)
        and study.cohorts[study.development].people
    ):
        sources.only_ancestry(
            entry, cohort_people(study, study.development, None).reindex(columns=["ancestry"])["ancestry"]
        )


@input_summary
def gwas_summary(study: Study) -> list[str]:
    files = [(name, entry) for name, trait in study.traits.items() for entry in trait.gwas if entry.file]
    return [f"GWAS {entry.label} of {name}, {sources.file_summary(entry)}" for name, entry in files]
