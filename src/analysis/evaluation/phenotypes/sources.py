"""Reading each trait and risk factor of one cohort: from a column, from diagnoses or from measurements."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome, RiskFactor, as_risk_factor
from analysis.evaluation.phenotypes.records import diagnosed, has_code, has_phecode, in_one_unit, latest_values
from analysis.evaluation.phenotypes.rules import RecordTables, TraitDefinition, is_coded
from analysis.formats.cells import by_distinct
from analysis.formats.codes import NO, YES, code_text, refuse_missing_codes, yes_no
from analysis.formats.columns import find_column, listing, require_column
from analysis.formats.people import People, ages, measured
from analysis.formats.records import read_phecode_map
from analysis.genetics.covariates import LEVELS, encoded, has_levels, level_numbers
from analysis.runtime.errors import InputError, problems_of

MAX_LEVELS = 12
MOST_SUBGROUPS = 50
_MOST_LOST, _FEWEST_LOST = 0.05, 5  # the share and number of people at which units that do not convert stop the run
_FIXED = 0.95  # of the outcome's variance, or of the cases or controls, that a covariate may not determine
_ENOUGH_CASES = 10  # to tell which sex a disease affects


@dataclass(frozen=True)
class OwnColumns:
    """Decodes the columns of a cohort's table of people."""

    table: People

    @property
    def path(self) -> Path:
        return self.table.reading.file

    def find(self, name: str | None) -> str | None:
        return find_column(self.table.columns, name) if name else None

    def outcome(self, name: str, trait: TraitDefinition) -> tuple[pd.Series, pd.Series]:
        """Return the outcome or measurement, and the age at onset."""
        values, plink = self.table[self.find(trait.column)], self.table.reading.plink
        if is_coded(trait):
            fix = f"recode it as 0/1, or give trait {name!r} `case_codes`, `control_codes` and any `missing_codes`"
            codes = {"cases": trait.case_codes, "controls": trait.control_codes, "missing": trait.missing_codes}
            y = yes_no(values, self.path, plink=plink, fix=fix, **codes)
        else:
            y = self._measured(values, trait.missing_codes, f"give trait {name!r} `missing_codes`")
        onset = self.find(trait.onset_column)
        return y, ages(self.table[onset], self.path, plink=plink) if onset else pd.Series(index=y.index, dtype=float)

    def factor_values(self, name: str, most_levels: int = MAX_LEVELS) -> pd.Series | None:
        """Return a risk factor as numbers, as 1 and 0 for yes and no, or as text. An absent column gives None."""
        if (column := self.find(name)) is None:
            return None
        values = self.table[column]
        if _holds_numbers(values):
            return self._measured(values, [], "leave those cells empty")
        text = by_distinct(code_text(values), lambda cells: cells.str.normalize("NFC"))
        if text.dropna().isin([*YES, *NO]).all():
            return yes_no(values, self.path)
        if text.nunique() > most_levels:
            raise InputError(f"{self.path}: {column!r} has more than {most_levels} categories; merge some")
        return text

    def covariate_values(self, column: str) -> pd.Series:
        """Return a covariate as text or numbers. Whole numbers that stand for levels may be any, even -9."""
        values = self.table[column]
        if not _holds_numbers(values):
            if not has_levels(text := code_text(values)):
                raise InputError(
                    f"{self.path}: covariate {column!r} has too many categories for its people; merge some"
                )
            return text
        parsed = measured(values, self.path, plink=self.table.reading.plink)
        if parsed.isna().all():
            raise InputError(f"{self.path}: covariate {column!r} is empty; fill it in, or remove it from `covariates`")
        return parsed if has_levels(parsed) else self._measured(values, [], "leave those cells empty")

    def _measured(self, values: pd.Series, missing: list[str], fix: str) -> pd.Series:
        parsed = measured(_without_codes(values, missing), self.path, plink=self.table.reading.plink)
        refuse_missing_codes(parsed.rename(values.name), self.path, fix)
        return parsed


def _holds_numbers(values: pd.Series) -> bool:
    return (
        pd.api.types.is_numeric_dtype(values)
        or values.dropna().astype("str").str.fullmatch(r"[-+]?[\d.,]+").mean() > 0.5
    )


def _without_codes(values: pd.Series, missing: list[str]) -> pd.Series:
    return values.mask(code_text(values).isin(code_text(pd.Series(missing)))) if missing else values


@dataclass(frozen=True)
class CohortSources:
    """What one cohort records of its `people`. Each table of records is loaded when a trait first needs it.

    `pool` merges the categories that may not be named, given each person's.
    """

    name: str
    people: pd.DataFrame
    columns: OwnColumns
    tables: RecordTables
    diagnoses: Callable[[], pd.DataFrame]
    measurements: Callable[[], pd.DataFrame]
    phecode_map: Callable[[], pd.DataFrame]
    pool: Callable[[pd.Series], pd.Series] = lambda categories: categories

    def source_of(self, trait: TraitDefinition) -> str | None:
        """Name where this cohort has the trait: in a column, its diagnoses or its measurements."""
        if self.columns.find(trait.column):
            return "column"
        if trait.uses_diagnoses and self.tables.diagnoses:
            return "diagnoses"
        return "measurements" if trait.measurement and self.tables.measurements else None

    def outcome(self, name: str, trait: TraitDefinition, *, genotyped_only: bool) -> Outcome | None:
        """Return the people who have a value, before any other rule, or None if the trait is not recorded here."""
        start = Outcome.of(name, self.name, trait.kind, trait, self.people)
        if genotyped_only:
            start = start.keeping("with genotypes", self.people["row"] >= 0)
        readers = {
            "column": self._from_column,
            "diagnoses": self._from_diagnoses,
            "measurements": self._from_measurements,
        }
        outcome = readers[source](start, trait) if (source := self.source_of(trait)) else None
        if outcome:
            _check_sex(outcome, trait)
            outcome = replace(outcome, covariates=self._covariates(outcome, trait))
        return outcome

    def _covariates(self, outcome: Outcome, trait: TraitDefinition) -> dict[str, pd.Series]:
        """A trait's covariate may be absent from some cohorts, but a cohort's must be there."""
        columns = [
            require_column(self.columns.table.columns, name, self.columns.path) for name in self.tables.covariates
        ]
        found: dict[str, pd.Series] = {}
        for column in dict.fromkeys([*columns, *filter(None, map(self.columns.find, trait.covariates))]):
            values = self._aligned(self.columns.covariate_values(column))
            if _fixes(values[outcome.y.index], outcome.y, coded=is_coded(trait)):
                raise InputError(
                    f"{self.columns.path}: covariate {column!r} all but fixes the outcome of trait {outcome.trait!r}, "
                    "so no score can be judged beside it. If cases and controls come from different batches, their "
                    "genotypes cannot be compared; otherwise remove it from `covariates`"
                )
            found |= encoded(column, values)
        return found

    def other_columns(self, used: Iterable[str | None]) -> pd.DataFrame:
        """Return the level numbers of each column that is a category, but is neither standard nor among `used`."""
        table = self.columns.table
        known = {"id", *table.reading.mapping, *table.reading.mapping.values(), *map(self.columns.find, used)}
        names = [name for name in table if name not in known and has_levels(table[name]) and table[name].nunique() > 1]
        levels = {LEVELS + name: level_numbers(self._aligned(table[name])).astype("float32") for name in names}
        return pd.DataFrame({"cohort": self.name, "id": self.people["id"], **levels})

    def risk_factors(
        self, of: Outcome, trait: TraitDefinition, outcomes: Mapping[str, Outcome]
    ) -> tuple[RiskFactor, ...]:
        """Return those of the trait's risk factors that are among this cohort's `outcomes` or its columns.

        Categories are pooled among the people `of` the outcome, since they are the ones whom its tables describe.
        """
        factors = []
        for name in trait.risk_factors:
            if name in outcomes:
                factors.append(as_risk_factor(outcomes[name]))
            elif (values := self.columns.factor_values(name)) is not None:
                factor = RiskFactor(name, self._aligned(values)[of.y.index])
                pooled = self.pool(factor.values) if factor.is_category else factor.values
                factors.append(replace(factor, values=pooled, recorded=factor.values))
        return tuple(factors)

    def described(self, of: Outcome, trait: TraitDefinition, names: Iterable[str | None]) -> dict[str, pd.Series]:
        """Return these columns for Table 1, and those of the trait's covariates that are a few named categories."""
        table, covariates = self.columns.table, filter(self.columns.find, [*self.tables.covariates, *trait.covariates])
        cells = {name: table[self.columns.find(name)] for name in covariates}
        few = [name for name, own in cells.items() if not _holds_numbers(own) and own.nunique() <= MOST_SUBGROUPS]
        others = [name for name in (*names, *few) if name and name not in ("age", "sex", "ancestry")]
        found = {name: self.columns.factor_values(name, MOST_SUBGROUPS) for name in others}
        kept = {name: self._aligned(values)[of.y.index] for name, values in found.items() if values is not None}
        return {name: self.pool(own) if RiskFactor(name, own).is_category else own for name, own in kept.items()}

    @cached_property
    def _rows(self) -> pd.Index:
        return pd.Index(pd.Index(self.columns.table["id"]).get_indexer(self.people["id"]))

    def _aligned(self, values: pd.Series) -> pd.Series:
        return values.reindex(self._rows).set_axis(self.people.index)

    def _from_column(self, start: Outcome, trait: TraitDefinition) -> Outcome:
        y, onset = (self._aligned(values) for values in self.columns.outcome(start.trait, trait))
        outcome = replace(start, source=f"column {self.columns.find(trait.column)}")
        return outcome.with_values(y=y, onset_age=onset.where(y == 1)).keeping("with a recorded value", y.notna())

    def _from_diagnoses(self, start: Outcome, trait: TraitDefinition) -> Outcome:
        records = self.diagnoses()
        matching = has_code(records, icd9=trait.icd9, icd10=trait.icd10)
        if trait.phecodes:
            matching |= has_phecode(records, self.phecode_map(), trait.phecodes)
        found = diagnosed(records[matching]).reindex(self.people["id"]).set_axis(self.people.index)
        count = found["records"].fillna(0)
        lists = {"ICD-9": trait.icd9, "ICD-10": trait.icd10, "phecodes": trait.phecodes}
        source = "; ".join(f"{kind} {', '.join(codes)}" for kind, codes in lists.items() if codes)
        outcome = replace(start, source=source)
        outcome = outcome.with_values(y=(count > 0).astype(float), onset_age=found["onset_age"].astype(float))
        outcome = outcome.keeping("with any health record", self._has_records)
        if trait.min_records == 1:
            return outcome
        return outcome.keeping(
            f"with no matching record, or {trait.min_records} or more", ~count.between(1, trait.min_records - 1)
        )

    @cached_property
    def _has_records(self) -> pd.Series:
        return self.people["id"].isin(self.diagnoses()["id"].unique())

    def _from_measurements(self, start: Outcome, trait: TraitDefinition) -> Outcome | None:
        records = self.measurements()
        named = (
            by_distinct(records["measurement"], lambda text: text.str.casefold()) == str(trait.measurement).casefold()
        )
        own = _without_codes(records["value"][named], trait.missing_codes)
        assert self.tables.measurements
        fix = f"give trait {start.trait!r} `missing_codes`"
        refuse_missing_codes(own.reindex(records.index), self.tables.measurements.file, fix)
        records = records.loc[own.dropna().index]
        if records.empty:
            return None
        if trait.threshold is not None and not trait.unit and records["unit"].str.casefold().nunique() > 1:
            units = listing(records["unit"].dropna().unique())
            raise InputError(
                f"Trait {start.trait!r} is measured in {units}; add `unit:`, to say which its threshold is in"
            )
        values, unit = in_one_unit(records, trait.unit, trait.unit_factors)
        history, ids = records.assign(value=values).dropna(subset="value"), self.people["id"]
        y = ids.map(latest_values(history)).astype(float)
        source = f"latest {trait.measurement}" + (f", in {unit}" if unit else "")
        lost = records[values.isna()].dropna(subset="unit").drop_duplicates(["id", "unit"])
        if len(lost):
            source += f" (no `unit_factors` for {listing(self.pool(lost['unit']).unique())})"
        only_those = lost.loc[~lost["id"].isin(history["id"]), "id"].nunique()
        if only_those >= max(_FEWEST_LOST, _MOST_LOST * records["id"].nunique()):
            other = lost["unit"].mode().iloc[0]
            raise InputError(
                f"Trait {start.trait!r}: {only_those / records['id'].nunique():.0%} of the people measured in cohort "
                f"{self.name!r} have no value that converts to {unit}. Add `unit: {unit}` and "
                f"`unit_factors: {{{other}: FACTOR}}`, with a factor for each of {listing(lost['unit'].unique())}"
            )
        outcome = replace(start, source=source, history=history).with_values(y=y)
        return outcome.keeping("measured", ids.isin(records["id"].unique())).keeping("in a usable unit", y.notna())


def require_recorded(
    name: str, trait: TraitDefinition, factors: Sequence[str], cohorts: Sequence[CohortSources]
) -> None:
    """Refuse a trait, or a column that it names, that no cohort has. The first cohort's columns are suggested."""
    wanted = [trait.onset_column, *trait.covariates, *factors]
    if not any(each.source_of(trait) for each in cohorts):
        if trait.column is None:
            needed = "measurements" if trait.measurement else "diagnoses"
            raise InputError(f"Trait {name!r} is defined from health records; give a cohort `{needed}:`")
        wanted.append(trait.column)
    absent = [column for column in wanted if column and not any(each.columns.find(column) for each in cohorts)]
    main = cohorts[0].columns
    if problems := problems_of(partial(require_column, main.table.columns, column, main.path) for column in absent):
        raise InputError(*(f"{problem} (trait {name!r} names it)" for problem in problems))


def checked_phecode_map(path: Path | None, traits: Mapping[str, TraitDefinition]) -> pd.DataFrame:
    """Read the map of phecodes, which must have every one that these traits list."""
    if path is None:
        raise InputError(
            "A trait lists `phecodes`, so the study needs `phecode_map:`, a table of phecode, ICD and flag"
        )
    phecode_map = read_phecode_map(path)
    known = set(phecode_map["phecode"].unique())
    unknown = [
        f"{path}: it has no phecode {phecode!r}, of trait {name!r}; keep leading zeros, as in 008"
        for name, trait in traits.items()
        for phecode in trait.phecodes
        if phecode not in known
    ]
    if unknown:
        raise InputError(*unknown)
    return phecode_map


def _fixes(values: pd.Series, y: pd.Series, *, coded: bool) -> bool:
    if len(y) < _ENOUGH_CASES or y.nunique() < 2:
        return False
    if has_levels(values):
        levels = y.groupby(level_numbers(values))
        if coded:
            return bool((levels.transform("nunique") == 1).groupby(y).mean().max() > _FIXED)
        return bool(levels.transform("mean").var() > _FIXED * y.var())
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() < 2:
        return False
    ranges = values.groupby(y).agg(["min", "max"])
    return bool(ranges["min"].max() > ranges["max"].min() if coded else values.corr(y) ** 2 > _FIXED)


def _check_sex(outcome: Outcome, trait: TraitDefinition) -> None:
    y, sex = outcome.y, outcome.of_people("sex")
    if trait.sex is None or y.isna().all():
        return
    stated = f"Trait {outcome.trait!r} has `sex: {trait.sex}`"
    if sex.isna().all():
        raise InputError(f"{stated}, but cohort {outcome.cohort!r} records no sex; add that column")
    cases = sex[y == 1].dropna() if is_coded(trait) else sex[:0]
    if len(cases) >= _ENOUGH_CASES and (cases == (trait.sex == "male")).mean() < 0.1:
        raise InputError(
            f"{stated}, but nearly all its cases in cohort {outcome.cohort!r} are of the other sex. Among numbers 1 is "
            "read as male: write sex as M and F"
        )
