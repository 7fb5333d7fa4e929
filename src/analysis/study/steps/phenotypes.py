"""Each trait's outcome and risk factors in each cohort, as the study file defines them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome, as_risk_factor
from analysis.evaluation.phenotypes.tables import RiskFactors
from analysis.formats.columns import require_column
from analysis.formats.records import record_columns
from analysis.runtime.errors import InputError, problems_of
from analysis.study.model import Study, Trait
from analysis.study.steps.people import people_table
from analysis.study.steps.phenotype_sources import CohortSources, OwnColumns, checked_phecode_map, source_of

_PHENOTYPE_TYPES = {"cohort": "str", "id": "str", "trait": "str", "y": float, "measurement": float, "onset_age": float}
_FACTOR_TYPES = {"cohort": "str", "id": "str", "trait": "str", "factor": "str", "value": float, "dated": bool}
_ENOUGH_CASES = 10  # to tell which sex a disease affects


def cohort_sources(study: Study, people: pd.DataFrame) -> dict[str, CohortSources]:
    return {
        name: CohortSources(study, name, people[people["cohort"] == name].reset_index(drop=True))
        for name in study.cohorts
    }


def recorded_outcomes(study: Study, sources: dict[str, CohortSources]) -> list[Outcome]:
    """For each trait and each cohort that has it: the people with a value, before any other rule."""
    outcomes = []
    for name, trait in study.traits.items():
        found = [outcome for source in sources.values() if trait.has_outcome and (outcome := source.outcome(name))]
        if trait.has_outcome and not found:
            raise InputError(
                f"Trait {name!r}: no cohort has a measurement named {trait.measurement!r}; check its spelling"
            )
        for outcome in found:
            _check_sex(name, trait, outcome.cohort, outcome.y, outcome.of_people("sex"))
        outcomes += found
    return outcomes


def risk_factors(sources: dict[str, CohortSources], outcomes: list[Outcome]) -> RiskFactors:
    """By trait and evaluated cohort; `.attrs["dated"]` lists the factors that are known to precede baseline."""
    defined = {(each.trait, each.cohort): each for each in outcomes}
    factors = {}
    for (trait, cohort), outcome in defined.items():
        source, columns, dated = sources[cohort], {}, []
        for name in source.study.traits[trait].risk_factors if cohort in source.study.evaluated_cohorts else ():
            if (name, cohort) in defined:
                columns[name], is_dated = as_risk_factor(defined[name, cohort])
                dated += [name] * is_dated
            else:
                columns |= {key: source.aligned(values) for key, values in source.columns.risk_factor(name).items()}
        factors[trait, cohort] = pd.DataFrame(columns, outcome.values.index)
        factors[trait, cohort].attrs["dated"] = dated
    return factors


def phenotype_table(outcomes: list[Outcome]) -> pd.DataFrame:
    return _stacked([each.values.assign(id=each.of_people("id"), **each.keys) for each in outcomes], _PHENOTYPE_TYPES)


def risk_factor_table(outcomes: list[Outcome], factors: RiskFactors) -> pd.DataFrame:
    """One row for each person, trait and factor whose value is known."""
    parts = []
    for each in outcomes:
        table = factors[each.trait, each.cohort]
        for name, values in table.items():
            part = pd.DataFrame({"id": each.of_people("id"), "value": values, "factor": name, **each.keys})
            parts.append(part.assign(dated=name in table.attrs["dated"]).dropna(subset="value"))
    return _stacked(parts, _FACTOR_TYPES)


def risk_factor_timing(factors: RiskFactors) -> pd.DataFrame:
    rows = [
        (trait, cohort, name, "as known at baseline" if name in table.attrs["dated"] else "undated: cross-sectional")
        for (trait, cohort), table in factors.items()
        for name in table
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "factor", "timing"])


def input_problems(study: Study) -> list[str]:
    if not any(trait.has_outcome for trait in study.traits.values()):
        return []
    return problems_of(_checks(study, _own_columns(study)))


def input_summary(study: Study) -> list[str]:
    lines = []
    for cohort, columns in _own_columns(study).items():
        for name, trait in study.traits.items():
            source = source_of(trait, study.cohorts[cohort], columns)
            if source == "column":
                y, _ = columns.outcome(name, trait)
                coded = trait.kind == "binary" and trait.threshold is None
                known = f"{(y == 1).sum():,} cases, {(y == 0).sum():,} controls" if coded else f"{y.count():,} values"
                lines.append(f"{name} in {cohort}: {known}, {y.isna().sum():,} missing")
            elif trait.has_outcome:
                lines.append(f"{name} in {cohort}: {f'from its {source}' if source else 'not recorded'}")
    return lines


def _stacked(parts: list[pd.DataFrame], types: dict) -> pd.DataFrame:
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=list(types)).astype(types)


def _own_columns(study: Study) -> dict[str, OwnColumns]:
    tables = {}
    for cohort in study.cohorts:
        with suppress(InputError):  # The check of people reports it.
            tables[cohort] = OwnColumns(people_table(study, cohort))
    return tables


def _checks(study: Study, tables: dict[str, OwnColumns]) -> Iterator[Callable[[], object]]:
    for settings in study.cohorts.values():
        for kind, records in (("diagnoses", settings.diagnoses), ("measurements", settings.measurements)):
            if records:
                yield partial(record_columns, records.file, kind, records.columns, settings.id_column)
    if any(trait.phecodes for trait in study.traits.values()):
        yield partial(checked_phecode_map, study)
    for name, trait in study.traits.items():
        if not trait.has_outcome:
            continue
        yield partial(_check_kind, name, trait)
        if len(tables) == len(study.cohorts):
            yield partial(_check_present, study, name, tables)
        for cohort, columns in tables.items():
            yield partial(_check_values, study, name, cohort, columns)
            yield from (
                partial(columns.risk_factor, each) for each in trait.risk_factors if not _is_outcome(study, each)
            )


def _is_outcome(study: Study, name: str) -> bool:
    return name in study.traits and study.traits[name].has_outcome


def _check_kind(name: str, trait: Trait) -> None:
    if trait.kind == "quantitative" and (trait.uses_diagnoses or trait.case_codes or trait.threshold is not None):
        raise InputError(f"Trait {name!r}: codes and thresholds define cases and controls; set `kind: binary`")
    if trait.kind == "binary" and trait.measurement and trait.threshold is None:
        raise InputError(f"Trait {name!r}: a binary trait from a `measurement` needs a `threshold`")
    if name in trait.risk_factors or (trait.column in trait.risk_factors):
        raise InputError(f"Trait {name!r}: its own outcome is among its `risk_factors`; remove it")


def _check_present(study: Study, name: str, tables: dict[str, OwnColumns]) -> None:
    """A column may be absent from some cohorts, but not from all."""
    trait = study.traits[name]
    wanted = [trait.onset_column, *(each for each in trait.risk_factors if not _is_outcome(study, each))]
    if not any(source_of(trait, study.cohorts[cohort], columns) for cohort, columns in tables.items()):
        if trait.column is None:
            needed = "measurements" if trait.measurement else "diagnoses"
            raise InputError(f"Trait {name!r} is defined from health records; give a cohort `{needed}:`")
        wanted.append(trait.column)
    absent = [each for each in wanted if each and not any(columns.find(each) for columns in tables.values())]
    main = tables[study.development]
    if problems := problems_of(partial(require_column, main.table.columns, each, main.path) for each in absent):
        raise InputError(*(f"{problem} (trait {name!r} names it)" for problem in problems))


def _check_values(study: Study, name: str, cohort: str, columns: OwnColumns) -> None:
    trait = study.traits[name]
    if columns.find(trait.column):
        y, _ = columns.outcome(name, trait)
        if "sex" in columns.table or not study.cohorts[cohort].genotypes:
            _check_sex(name, trait, cohort, y, columns.table.reindex(columns=["sex"])["sex"])


def _check_sex(name: str, trait: Trait, cohort: str, y: pd.Series, sex: pd.Series) -> None:
    if trait.sex is None or y.isna().all():
        return
    if sex.isna().all():
        raise InputError(
            f"Trait {name!r} has `sex: {trait.sex}`, but cohort {cohort!r} records no sex; add that column"
        )
    cases = sex[y == 1].dropna() if trait.kind == "binary" and trait.threshold is None else sex[:0]
    if len(cases) >= _ENOUGH_CASES and (cases == (trait.sex == "male")).mean() < 0.1:
        raise InputError(
            f"Trait {name!r} has `sex: {trait.sex}`, but nearly all its cases in cohort {cohort!r} are of the other "
            "sex. Among numbers 1 is read as male: write sex as M and F"
        )
