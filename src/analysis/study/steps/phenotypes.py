"""What 03_phenotypes loads and saves, and the checks of each trait's definition."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import pandas as pd

from analysis.evaluation.phenotypes import tables
from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.evaluation.phenotypes.records import with_ages
from analysis.evaluation.phenotypes.rules import Diagnoses, Measurements, check_definition, is_coded
from analysis.evaluation.phenotypes.sources import CohortSources, OwnColumns, checked_phecode_map, require_recorded
from analysis.formats.genotypes.source import genotyped_people
from analysis.formats.people import require_overlap
from analysis.formats.records import read_diagnoses, read_measurements
from analysis.genetics.covariates import LEVELS, NUMBER
from analysis.runtime.errors import InputError, problems_of
from analysis.study.model import Study
from analysis.study.people import cohort_people, people_table
from analysis.study.registry import declare, input_check, input_summary
from analysis.study.run import Run

declare("phenotypes", list(tables.PHENOTYPE_TYPES), optional=[f"{NUMBER}*", f"{LEVELS}*"])
declare("other_columns", ["cohort", "id"], optional=[f"{LEVELS}*"])
declare("risk_factors", list(tables.FACTOR_TYPES))
declare("risk_factor_levels", list(tables.LEVEL_TYPES))


def load_sources(run: Run) -> dict[str, CohortSources]:
    """Open what each cohort records, with its rare categories pooled if it is private."""
    return {
        name: replace(
            cohort_sources(run.study, name, run.load("people", cohort=name)),
            pool=partial(run.show.gate.pooled, cohort=name),
        )
        for name in run.study.cohorts
    }


def cohort_sources(study: Study, name: str, people: pd.DataFrame) -> CohortSources:
    cohort, people = study.cohorts[name], people.reset_index(drop=True)

    def load(read: Callable[..., pd.DataFrame], table: Diagnoses | Measurements | None) -> pd.DataFrame:
        assert table
        records = read(table.file, table.columns, cohort.id_column)
        require_overlap(records["id"].drop_duplicates(), people["id"], table.file, f"cohort {name!r}")
        return with_ages(records, people["age"].set_axis(people["id"]), cohort.index_date)

    readers = ((read_diagnoses, cohort.diagnoses), (read_measurements, cohort.measurements))
    diagnoses, measurements = (cache(partial(load, read, table)) for read, table in readers)
    columns, phecodes = (
        OwnColumns(people_table(study, name)),
        cache(partial(checked_phecode_map, study.phecode_map, study.traits)),
    )
    return CohortSources(name, people, columns, cohort, diagnoses, measurements, phecodes)


def recorded_outcomes(study: Study, name: str, sources: dict[str, CohortSources]) -> list[Outcome]:
    """Read one trait in each cohort that has it. Where there are genotypes but no table of scores, people need them."""
    trait = study.traits[name]
    scored = {each.cohort or study.development for each in trait.scores}
    found = [
        source.outcome(name, trait, genotyped_only=bool(study.cohorts[cohort].genotypes) and cohort not in scored)
        for cohort, source in sources.items()
    ]
    if trait.measurement and not any(found):
        raise InputError(f"Trait {name!r}: no cohort has a measurement named {trait.measurement!r}; check its spelling")
    return list(filter(None, found))


def with_risk_factors(study: Study, sources: dict[str, CohortSources], outcomes: list[Outcome]) -> list[Outcome]:
    """Give their risk factors to the outcomes of the cohorts that are evaluated."""
    defined = {cohort: {each.trait: each for each in outcomes if each.cohort == cohort} for cohort in sources}

    def described(each: Outcome) -> Outcome:
        source, trait = sources[each.cohort], study.traits[each.trait]
        columns = source.described(each, trait, [trait.clinical_score, *trait.subgroups])
        return replace(each, risk_factors=source.risk_factors(each, trait, defined[each.cohort]), described_by=columns)

    return [described(each) if each.cohort in study.evaluated_cohorts else each for each in outcomes]


def other_columns(study: Study, sources: dict[str, CohortSources]) -> pd.DataFrame:
    """Gather the categories of the evaluated cohorts that the study file gives no part, such as a batch."""
    used = [cohort.split_column for cohort in study.cohorts.values()]
    for trait in study.traits.values():
        used += [
            trait.column,
            trait.onset_column,
            trait.carriers.column if trait.carriers else None,
            *trait.risk_factors,
        ]
    return pd.concat([sources[name].other_columns(used) for name in study.evaluated_cohorts], ignore_index=True)


@input_check
def phenotype_problems(study: Study) -> list[str]:
    """Read every outcome and risk factor as the notebook will."""
    return problems_of(_checks(study, _unstarted_sources(study)))


@input_summary
def phenotype_summary(study: Study) -> Iterator[str]:
    for cohort, source in _unstarted_sources(study).items():
        for name, trait in study.traits.items():
            if outcome := source.outcome(name, trait, genotyped_only=False):
                y = outcome.y
                known = (
                    f"{(y == 1).sum():,} cases, {(y == 0).sum():,} controls"
                    if is_coded(trait)
                    else f"{len(y):,} values"
                )
                yield f"{name} in {cohort}: {known}, {len(source.people) - len(y):,} missing"
            elif trait.has_outcome:
                yield f"{name} in {cohort}: not recorded"


def _unstarted_sources(study: Study) -> dict[str, CohortSources]:
    """Open the sources before any stage has run, when nobody's row in the genotypes is known."""
    sources = {}
    for name, cohort in study.cohorts.items() if any(trait.has_outcome for trait in study.traits.values()) else ():
        with suppress(InputError):  # The check of people reports it.
            people = cohort_people(study, name, None).assign(row=0)
            if cohort.genotypes and people["sex"].isna().all():
                people["sex"] = people["id"].map(genotyped_people(cohort.genotypes).set_index("id")["sex"])
            sources[name] = cohort_sources(study, name, people)
    return sources


def _checks(study: Study, sources: dict[str, CohortSources]) -> Iterator[Callable[[], object]]:
    outcomes = {name: trait for name, trait in study.traits.items() if trait.has_outcome}
    for name, trait in outcomes.items():
        columns = [each for each in trait.risk_factors if each not in outcomes]
        yield partial(_check_trait, study, name, columns, sources)
        yield from (partial(source.columns.factor_values, each) for source in sources.values() for each in columns)


def _check_trait(study: Study, name: str, factors: list[str], sources: dict[str, CohortSources]) -> None:
    check_definition(name, study.traits[name])
    if sources and len(sources) == len(study.cohorts):
        require_recorded(name, study.traits[name], factors, [sources[study.development], *sources.values()])
        recorded_outcomes(study, name, sources)
