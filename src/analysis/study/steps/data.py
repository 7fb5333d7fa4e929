"""Loads, checks and saves for the data notebook."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.formats.genotypes.source import existing_files
from analysis.formats.imputation_programs import check_phased, program_versions
from analysis.formats.regions import read_genetic_map, read_variant_list
from analysis.genetics.imputation.beagle import Imputed, impute
from analysis.genetics.locate import has_chains
from analysis.genetics.markers import genotyped
from analysis.genetics.variant_filters import check_variants
from analysis.runtime.errors import InputError, problems_of
from analysis.runtime.input_files import genotype_format
from analysis.simulate.files import Biobank
from analysis.simulate.settings import ANCESTRIES
from analysis.study.model import Study
from analysis.study.people import DESCRIBED, SUPPLIED, check_cohort, cohort_people, summarise_cohort
from analysis.study.registry import declare, input_check, input_summary
from analysis.study.run import Run

VARIANT_COLUMNS = ["cohort", "variant", "chrom", "pos", "rsid", "ref", "alt", "cm", "alt_freq", "missing"]
VARIANT_COLUMNS += ["keep", "reason", "scorable"]

declare("cohort_people", DESCRIBED, SUPPLIED)
declare("variants", VARIANT_COLUMNS, ["info"])
_TRUTH_COLUMNS = {
    "truth": ["cohort", "id", "trait", "genetic_value"],
    "true_ancestry": ["cohort", "id", "ancestry", *(f"prop_{label}" for label in ANCESTRIES)],
    "true_tracts": ["cohort", "id", "haplotype", "chrom", "start", "end", "ancestry"],
    "true_heritability": ["trait", "cohort", "ancestry", "h2", "h2_snp"],
    "true_architecture": [
        "trait",
        "h2",
        "polygenicity",
        "S",
        "cross_ancestry_rg",
        "causal_variants",
        "causal_genotyped",
        "half_h2_variants",
        "large_variant_in",
    ],
}
for _artefact, _columns in _TRUTH_COLUMNS.items():
    declare(_artefact, _columns)


@input_check
def people_problems(study: Study) -> list[str]:
    return problems_of(partial(check_cohort, study, cohort) for cohort in study.cohorts)


@input_summary
def people_summary(study: Study) -> list[str]:
    return [line for cohort in study.cohorts for line in summarise_cohort(study, cohort)]


@input_check
def variant_file_problems(study: Study) -> list[str]:
    readers = [(read_genetic_map, study.variants.genetic_map), (read_variant_list, study.variants.keep)]
    readers += [(read_genetic_map, each.impute.genetic_map) for each in study.cohorts.values() if each.impute]
    return problems_of(partial(read, path) for read, path in readers if path)


@input_check
def imputation_problems(study: Study) -> Iterator[str]:
    for name, cohort in study.cohorts.items():
        if cohort.impute:
            yield from problems_of([program_versions, partial(_check_panel, name, cohort.impute.panel)])
            source, target = cohort.supplied_build, cohort.impute.build
            if source and not has_chains(study.variants.chains, source, target):
                yield (
                    f"Cohort {name!r} is on build {source}, but its imputation panel is on {target}. Add "
                    f"`variants: {{chains: [{{file: CHAIN_FILE, from: {source}, to: {target}}}]}}` to the study file."
                )


def _check_panel(cohort: str, panel: Path) -> None:
    if genotype_format(panel) != "vcf":
        raise InputError(f"cohorts.{cohort}.impute.panel: {panel.name} is not a VCF or BCF. Name a phased one.")
    check_phased(existing_files(panel)[0])


def save_truth(run: Run, biobank: Biobank) -> None:
    for artefact in _TRUTH_COLUMNS:
        name = "genetic_values" if artefact == "truth" else artefact.removeprefix("true_")
        run.save(artefact, pd.read_parquet(biobank.truth(name)))


def load_truth(run: Run, artefact: str, **equal_to: str) -> pd.DataFrame:
    """Load a table of the simulation's truth, which has no rows in a study of real data."""
    return run.load(artefact, **equal_to) if run.has(artefact) else pd.DataFrame(columns=_TRUTH_COLUMNS[artefact])


def impute_cohorts(run: Run, **limits: Any) -> Imputed:
    """Write the genotypes that `run.genotypes` gives from here on, for each cohort that has `impute`."""
    variants, results = run.study.variants, [Imputed(pd.DataFrame(), pd.DataFrame(), [])]
    shared = {"chains": variants.chains, "same_strand": variants.same_strand, "min_info": variants.min_info} | limits
    for name, cohort in run.study.cohorts.items():
        if cohort.impute:
            files = cohort.impute.model_dump(include={"panel", "genetic_map", "fasta"})
            builds, genotypes = (cohort.supplied_build, cohort.impute.build), run.supplied_genotypes(name)
            settings: dict[str, Any] = files | shared | {"builds": builds, "seed": run.seed, "tasks": run.tasks}
            results.append(impute(name, genotypes, run.imputed_files(name), **settings))
    flow, accuracy = pd.concat(each.flow for each in results), pd.concat(each.accuracy for each in results)
    return Imputed(flow, accuracy, [note for each in results for note in each.notes])


def read_cohorts(run: Run) -> pd.DataFrame:
    tables = [
        cohort_people(run.study, name, run.genotypes(name) if cohort.genotypes else None)
        for name, cohort in run.study.cohorts.items()
    ]
    return pd.concat(tables, ignore_index=True)


def variants_of_cohorts(run: Run, people: pd.DataFrame, **limits: Any) -> pd.DataFrame:
    """Check the variants of every genotyped cohort, with the study's map and list of variants, and save them."""
    study, tables = run.study, {}
    settings: dict[str, Any] = limits | {
        "min_info": study.variants.min_info,
        "genetic_map": study.variants.genetic_map and read_genetic_map(study.variants.genetic_map),
        "wanted": study.variants.keep and read_variant_list(study.variants.keep),
    }
    for name, cohort in study.cohorts.items():
        if cohort.genotypes:
            rows, same_build = genotyped(people, name)["row"], cohort.build == study.cohorts[study.development].build
            tables[name] = check_variants(
                run.genotypes(name), rows.to_numpy(), same_build=same_build, tasks=run.tasks, **settings
            )
    if not tables:
        return pd.DataFrame(columns=VARIANT_COLUMNS)
    variants = pd.concat(tables, names=["cohort"]).reset_index("cohort").reset_index(drop=True)
    run.save("variants", variants)
    return variants
