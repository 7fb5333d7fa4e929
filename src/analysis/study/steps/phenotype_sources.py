"""Reads each trait's values in one cohort: from a column, from diagnoses or from measurements."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.evaluation.phenotypes.records import (
    diagnosed,
    has_code,
    has_phecode,
    in_one_unit,
    latest_values,
    with_ages,
)
from analysis.formats.cells import bad_value, by_distinct
from analysis.formats.codes import NO, YES, code_text, yes_no
from analysis.formats.columns import find_column, listing
from analysis.formats.people import ages, measured
from analysis.formats.records import read_diagnoses, read_measurements, read_phecode_map
from analysis.runtime.errors import InputError
from analysis.study.model import Cohort, Study, Trait
from analysis.study.steps.people import people_table, require_overlap

MAX_LEVELS = 12
_SENTINELS = (-9, -99, -999, -9999)


@dataclass(frozen=True)
class CohortSources:
    """`people` are the cohort's rows of the `people` table. Each file is read once, when a trait first needs it."""

    study: Study
    name: str
    people: pd.DataFrame

    @property
    def settings(self) -> Cohort:
        return self.study.cohorts[self.name]

    @cached_property
    def columns(self) -> "OwnColumns":
        return OwnColumns(people_table(self.study, self.name))

    @cached_property
    def _rows(self) -> pd.Index:
        return pd.Index(pd.Index(self.columns.table["id"]).get_indexer(self.people["id"]))

    def aligned(self, values: pd.Series) -> pd.Series:
        """A column of the cohort's own table, in the order of `people`."""
        return values.reindex(self._rows).set_axis(self.people.index)

    def outcome(self, name: str) -> Outcome | None:
        """None if this cohort has no source for the trait."""
        trait = self.study.traits[name]
        start = Outcome.of(name, self.name, trait.kind, trait, self.people)
        if self.settings.genotypes and not any(
            (each.cohort or self.study.development) == self.name for each in trait.scores
        ):
            start = start.keeping("with genotypes", self.people["row"] >= 0)
        match source_of(trait, self.settings, self.columns):
            case "column":
                return self._from_column(start, trait)
            case "diagnoses":
                return self._from_diagnoses(start, trait)
            case "measurements":
                return self._from_measurements(start, trait)
        return None

    def _from_column(self, start: Outcome, trait: Trait) -> Outcome:
        y, onset = (self.aligned(values) for values in self.columns.outcome(start.trait, trait))
        outcome = replace(start, source=f"column {self.columns.find(trait.column)}")
        return outcome.with_values(y=y, onset_age=onset.where(y == 1)).keeping("with a recorded value", y.notna())

    def _from_diagnoses(self, start: Outcome, trait: Trait) -> Outcome:
        records = self._diagnoses
        matching = has_code(records, icd9=trait.icd9, icd10=trait.icd10)
        if trait.phecodes:
            matching |= has_phecode(records, self._phecode_map, trait.phecodes)
        found = diagnosed(records[matching]).reindex(self.people["id"]).set_axis(self.people.index)
        count = found["records"].fillna(0)
        lists = {"ICD-9": trait.icd9, "ICD-10": trait.icd10, "phecodes": trait.phecodes}
        outcome = replace(
            start, source="; ".join(f"{kind} {', '.join(codes)}" for kind, codes in lists.items() if codes)
        )
        outcome = outcome.with_values(y=(count > 0).astype(float), onset_age=found["onset_age"].astype(float))
        outcome = outcome.keeping("with any health record", self._has_records)
        if trait.min_records == 1:
            return outcome
        return outcome.keeping(
            f"with no matching record, or {trait.min_records} or more", ~count.between(1, trait.min_records - 1)
        )

    def _from_measurements(self, start: Outcome, trait: Trait) -> Outcome | None:
        names = self._measurements["measurement"]
        records = self._measurements[
            by_distinct(names, lambda text: text.str.casefold()) == str(trait.measurement).casefold()
        ]
        records = records.dropna(subset="value")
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
        if len(history) < len(records):
            source += f" (no `unit_factors` for {listing(records['unit'][values.isna()].unique())})"
        outcome = replace(start, source=source, history=history).with_values(y=y)
        return outcome.keeping("measured", ids.isin(records["id"].unique())).keeping("in a usable unit", y.notna())

    @cached_property
    def _diagnoses(self) -> pd.DataFrame:
        table = self.settings.diagnoses
        assert table is not None
        return self._of_this_cohort(read_diagnoses(table.file, table.columns, self.settings.id_column), table.file)

    @cached_property
    def _measurements(self) -> pd.DataFrame:
        table = self.settings.measurements
        assert table is not None
        return self._of_this_cohort(read_measurements(table.file, table.columns, self.settings.id_column), table.file)

    @cached_property
    def _has_records(self) -> pd.Series:
        return self.people["id"].isin(self._diagnoses["id"].unique())

    @cached_property
    def _phecode_map(self) -> pd.DataFrame:
        return checked_phecode_map(self.study)

    def _of_this_cohort(self, records: pd.DataFrame, path: Path) -> pd.DataFrame:
        require_overlap(records["id"].drop_duplicates(), self.people["id"], path, f"cohort {self.name!r}")
        return with_ages(records, self.people["age"].set_axis(self.people["id"]), self.settings.index_date)


@dataclass(frozen=True)
class OwnColumns:
    """Decodes the columns of a cohort's table of people."""

    table: pd.DataFrame

    @property
    def path(self) -> Path:
        return Path(self.table.attrs["file"])

    def find(self, name: str | None) -> str | None:
        return find_column(self.table.columns, name) if name else None

    def outcome(self, name: str, trait: Trait) -> tuple[pd.Series, pd.Series]:
        """The outcome or measurement, and the age at onset."""
        values, plink = self.table[self.find(trait.column)], self.table.attrs["plink"]
        if trait.kind == "binary" and trait.threshold is None:
            fix = f"recode it as 0/1, or give trait {name!r} `case_codes`, `control_codes` and any `missing_codes`"
            codes = {"cases": trait.case_codes, "controls": trait.control_codes, "missing": trait.missing_codes}
            y = yes_no(values, self.path, plink=plink, fix=fix, **codes)
        else:
            y = self._measured(values, trait.missing_codes, f"give trait {name!r} `missing_codes`")
        onset = self.find(trait.onset_column)
        return y, ages(self.table[onset], self.path, plink=plink) if onset else pd.Series(index=y.index, dtype=float)

    def risk_factor(self, name: str) -> dict[str, pd.Series]:
        """A number, yes or no, or an indicator for each category but the commonest; nothing if the column is absent."""
        if (column := self.find(name)) is None:
            return {}
        values = self.table[column]
        if pd.api.types.is_numeric_dtype(values) or values.astype("str").str.fullmatch(r"[-+]?[\d.,]+").mean() > 0.5:
            return {name: self._measured(values, [], "leave those cells empty")}
        text = code_text(values)
        if text.dropna().isin([*YES, *NO]).all():
            return {name: yes_no(values, self.path)}
        levels = text.value_counts().sort_index().sort_values(kind="stable").index
        if len(levels) > MAX_LEVELS:
            raise InputError(f"{self.path}: risk factor {column!r} has more than {MAX_LEVELS} categories; merge some")
        return {f"{name}: {level}": (text == level).astype(float).where(text.notna()) for level in sorted(levels[:-1])}

    def _measured(self, values: pd.Series, missing: list[str], fix: str) -> pd.Series:
        if missing:
            values = values.mask(code_text(values).isin(code_text(pd.Series(missing))))
        parsed = measured(values, self.path, plink=self.table.attrs["plink"])
        sentinel = parsed.isin(_SENTINELS)
        if sentinel.any() and not (parsed[~sentinel] < 0).any():
            raise bad_value(
                self.path,
                values,
                sentinel,
                f"which looks like a code for missing, as no other value is negative; {fix}",
            )
        return parsed


def source_of(trait: Trait, cohort: Cohort, columns: OwnColumns) -> str | None:
    if columns.find(trait.column):
        return "column"
    if trait.uses_diagnoses and cohort.diagnoses:
        return "diagnoses"
    return "measurements" if trait.measurement and cohort.measurements else None


def checked_phecode_map(study: Study) -> pd.DataFrame:
    if study.phecode_map is None:
        raise InputError(
            "A trait lists `phecodes`, so the study needs `phecode_map:`, a table of phecode, ICD and flag"
        )
    phecode_map = read_phecode_map(study.phecode_map)
    known = set(phecode_map["phecode"].unique())
    wanted = [(name, phecode) for name, trait in study.traits.items() for phecode in trait.phecodes]
    if unknown := [(name, phecode) for name, phecode in wanted if phecode not in known]:
        raise InputError(
            *(
                f"{study.phecode_map}: it has no phecode {phecode!r}, of trait {name!r}; keep leading zeros, as in 008"
                for name, phecode in unknown
            )
        )
    return phecode_map
