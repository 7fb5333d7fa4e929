"""What 05_meta_analysis loads and saves, and the checks of the GWAS entries and their files' headers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.formats.regions import read_variant_list
from analysis.formats.sumstats import (
    SumstatsHeader,
    missing_n,
    read_sumstats,
    read_sumstats_header,
    sumstats_summary,
    write_gwas_ssf,
)
from analysis.genetics.locate import build_problems, read_rsids
from analysis.genetics.meta.alignment import GwasSource
from analysis.genetics.meta.combination import SITES, STATISTICS, Combination, MetaAnalysis
from analysis.genetics.meta.sets import discovery_sets
from analysis.genetics.meta.tables import by_trait
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Gwas, Study, Trait
from analysis.study.people import cohort_people
from analysis.study.registry import declare, input_check, input_summary
from analysis.study.run import Run

_ONE_GROUP = 0.95
_DESCRIBED = ["ancestry", "ld", "n_eff", "studies", "includes_cohorts", "overlap_declared", "file"]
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


def _sources(run: Run, trait: str, entry: Gwas) -> Iterator[GwasSource]:
    source = partial(GwasSource, entry.label, ld=entry.ld, overlaps=entry.overlaps, superseded_by=entry.superseded_by)
    if entry.file:
        given = entry.model_dump(include={"format", "columns", "n", "cases", "controls", "ancestry"})
        read, ancestry = partial(read_sumstats, entry.file, **given), entry.ancestry or _assumed_ancestry(run, entry)
        build = entry.build or _header(entry).build
        yield source(read, str(entry.file), ancestry, build=build, includes_cohorts=entry.includes_cohorts)
        return
    assert entry.cohort
    # The development cohort's GWAS uses its discovery split alone, which is never tuned on or evaluated.
    developed = entry.cohort == run.study.development
    includes = [] if developed else [entry.cohort]
    own = partial(source, build=run.study.cohorts[entry.cohort].build, cohort=entry.cohort, includes_cohorts=includes)
    index = run.load("cohort_gwas_index", trait=trait, study=entry.label).dropna(subset="file")
    for row in index.drop_duplicates("ancestry").itertuples():
        if entry.ancestry in (None, row.ancestry):
            read = partial(read_sumstats, run.folder("cohort_gwas") / row.file)
            yield own(read, f"The GWAS of cohort {entry.cohort}", row.ancestry, people=row.n, same_strand=developed)


def _assumed_ancestry(run: Run, entry: Gwas) -> str:
    if entry.ld or not _has_genotypes(run.study):
        return EVERYONE
    return _only_ancestry(entry, run.load("people", ["ancestry"], cohort=run.study.development)["ancestry"])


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
        combined.table.loc[combined.covered, columns].to_parquet(partial_file, index=False)
    return file


def export(run: Run, file: str, combined: Combination) -> pd.DataFrame:
    """Write a combination as GWAS-SSF, and return what passed the gate.

    A variant must also pass in each GWAS that holds a cohort's people, which subtracting the others would recover.
    """
    gate, table = run.show.gate, combined.statistics(np.float32)
    cohorts = [
        [each.source.cohort] if each.source.cohort else each.source.includes_cohorts or [] for each in combined.gwas
    ]
    for each, included in zip(combined.gwas, cohorts, strict=True):
        if included:
            part = each.load("variant", "n", "eaf")
            passed = gate.variants(part.assign(n=part["n"].clip(upper=each.source.people)), included, frequency="eaf")
            table = table[~combined.table["row"][table.index].isin(part["variant"].drop(passed.index))]
    table = gate.variants(table, [name for included in cohorts for name in included], frequency="eaf")
    write_gwas_ssf(run.export(file), table.assign(n=table["n"].round().astype(np.int64)), run.tasks)
    return table


def save_sets(run: Run, described: pd.DataFrame) -> None:
    """Save the sets that have a GWAS, and the single GWAS."""
    run.save("discovery", described.dropna(subset=["discovery", "n_eff"])[_DISCOVERY])
    run.save("gwas_studies", described.dropna(subset="study")[_GWAS_STUDIES])


def _target_build(study: Study, trait: Trait) -> str | None:
    """Return the development cohort's build or, without genotypes, that of the first GWAS that states one."""
    if _has_genotypes(study):
        return study.cohorts[study.development].build
    return next(filter(None, (entry.build or _header(entry).build for entry in trait.gwas if entry.file)), None)


def _has_ld(study: Study) -> bool:
    return bool(study.ld_references) or any(cohort.genotypes for cohort in study.cohorts.values())


def _has_genotypes(study: Study) -> bool:
    return bool(study.cohorts) and study.cohorts[study.development].genotypes is not None


@input_check
def gwas_problems(study: Study) -> list[str]:
    problems = []
    for name, trait in study.traits.items():
        problems += [f"traits.{name}.{key}: {problem}" for key, problem in _naming_problems(trait)]
        for entry in trait.gwas:
            try:
                problems += _file_problems(study, trait, entry) if entry.file else _cohort_problems(study, entry)
            except InputError as error:
                problems += error.problems
    return list(dict.fromkeys(problems))


@input_summary
def gwas_summary(study: Study) -> list[str]:
    lines = []
    for name, trait in study.traits.items():
        for entry in (entry for entry in trait.gwas if entry.file):
            overlap = "Overlap with the cohorts is not declared either way"
            if entry.includes_cohorts is not None:
                overlap = f"It includes {', '.join(entry.includes_cohorts) or 'none of the cohorts'}"
            assert entry.file
            read = sumstats_summary(entry.file, format=entry.format, columns=entry.columns, ancestry=entry.ancestry)
            lines.append(f"GWAS {entry.label} of {name}, {read}. {overlap}.")
    return lines


def _header(entry: Gwas) -> SumstatsHeader:
    assert entry.file
    return read_sumstats_header(entry.file, format=entry.format, columns=entry.columns, ancestry=entry.ancestry)


def _cohort_problems(study: Study, entry: Gwas) -> list[str]:
    """A missing chain would otherwise be noticed only after the cohort's GWAS has been run."""
    if entry.cohort not in study.cohorts or not _has_genotypes(study):
        return []
    source, target = study.cohorts[entry.cohort].build, study.cohorts[study.development].build
    return build_problems(
        pd.DataFrame({"pos": [1], "rsid": [1]}), source, target, study.variants.chains, f"Cohort {entry.cohort!r}"
    )


def _file_problems(study: Study, trait: Trait, entry: Gwas) -> Iterator[str]:
    assert entry.file
    header = _header(entry)
    if not (header.has_n or entry.n or (entry.cases and entry.controls)):
        yield missing_n(entry.file)
    if trait.kind == "quantitative" and (entry.cases or entry.controls or "odds_ratio" in header.mapping):
        yield f"{entry.file}: it has odds ratios or case counts, but its trait is quantitative; correct `kind`."
    if entry.build and header.build and entry.build != header.build:
        yield f"{entry.file}: its header says {header.build}, but its `build` is {entry.build}; correct `build`."
    has = {"pos": "pos" in header.mapping, "rsid": bool({"rsid", "marker"} & set(header.mapping))}
    first_row = pd.DataFrame({column: [1] for column, present in has.items() if present})
    yield from build_problems(
        first_row, entry.build or header.build, _target_build(study, trait), study.variants.chains, str(entry.file)
    )
    if _has_genotypes(study) and study.cohorts[study.development].people and not (entry.ancestry or entry.ld):
        _only_ancestry(entry, cohort_people(study, study.development, None).reindex(columns=["ancestry"])["ancestry"])


def _only_ancestry(entry: Gwas, labels: pd.Series) -> str:
    """A file without `ancestry` is taken to be of the cohort's one group, a few stray labels aside."""
    shares = labels[labels != UNASSIGNED].value_counts(normalize=True)
    if len(shares) and shares.iloc[0] < _ONE_GROUP:
        raise InputError(
            f"{entry.file}: its LD must match its people, and the cohort has several ancestries. Add `ancestry:` to "
            "its entry (for a mixed GWAS, that of its largest group), or name a panel with `ld:`."
        )
    return str(shares.index[0]) if len(shares) else EVERYONE


def _naming_problems(trait: Trait) -> Iterator[tuple[str, str]]:
    labels = [entry.label for entry in trait.gwas]

    def unknown(key: str, names: list[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            if name not in labels:
                yield key, f"this trait has no GWAS named {name!r}. {suggestion(name, labels)}"

    for (label, _), times in Counter((entry.label, entry.ancestry) for entry in trait.gwas).items():
        if times > 1:
            yield "gwas", f"{times} entries of one ancestry are named {label!r}. Give each its own `name`."
    files = Counter((entry.file, entry.ancestry, str(entry.columns)) for entry in trait.gwas if entry.file)
    for file in (file for (file, _, _), times in files.items() if times > 1):
        yield "gwas", f"{file} is listed twice, so its people would count twice. Remove one entry."
    successor = {entry.label: entry.superseded_by for entry in trait.gwas}
    for number, entry in enumerate(trait.gwas):
        yield from unknown(f"gwas.{number}.overlaps", entry.overlaps)
        yield from unknown(f"gwas.{number}.superseded_by", [entry.superseded_by] if entry.superseded_by else [])
        newer = entry.superseded_by
        for _ in labels:
            newer = successor.get(newer or "")
        if newer:
            yield f"gwas.{number}.superseded_by", "these GWAS supersede one another in a circle. Keep it on the older."
    for name, rule in trait.discovery_sets.items():
        key = f"discovery_sets.{name}"
        yield from unknown(f"{key}.studies", rule.studies)
        if name.casefold() == "all" or [other.casefold() for other in trait.discovery_sets].count(name.casefold()) > 1:
            yield key, "`all` always holds every GWAS, and names must differ by more than case. Choose another name."
        chosen = [entry.ancestry for entry in trait.gwas if entry.label in (rule.studies or labels)]
        for ancestry in (each for each in rule.ancestries if None not in chosen and each not in chosen):
            yield f"{key}.ancestries", f"none of its GWAS has the ancestry {ancestry!r}. Correct or remove it."
