"""How a study file defines an outcome."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from analysis.runtime.errors import InputError
from analysis.runtime.settings import Count, InputPath, Kind, Name, Names, Positive, Settings

DEFAULT_THRESHOLD = "default"
_CODE_STARTS = {"icd9": r"\d{3}|V\d\d|E\d{3}", "icd10": r"[A-Z]\d[0-9A-Z]"}


def file_by_default(entry: Any) -> Any:
    return {"file": entry} if isinstance(entry, str) else entry


class Diagnoses(Settings):
    """One row per person and ICD code, with the ICD version and a date or an age where they are known."""

    file: InputPath
    columns: dict[Literal["id", "code", "icd9", "icd10", "version", "date", "age"], Name] = {}


class Measurements(Settings):
    """One row per person and measurement, with its unit and a date or an age where they are known."""

    file: InputPath
    columns: dict[Literal["id", "measurement", "value", "unit", "date", "age"], Name] = {}


class RecordTables(Settings):
    """A cohort's health records, and the columns of its people that are adjusted for."""

    diagnoses: Annotated[Diagnoses, BeforeValidator(file_by_default)] | None = None
    measurements: Annotated[Measurements, BeforeValidator(file_by_default)] | None = None
    index_date: date | None = None  # the day on which everyone's `age` is taken
    covariates: Names = []  # such as site and batch


class PhenotypeRules(Settings):
    """Where a trait is recorded, and who counts as a case."""

    # The source. A column serves the cohorts that have it; records serve the others.
    column: Name | None = None
    icd9: Names = []  # prefixes, with or without the dot
    icd10: Names = []
    phecodes: Names = []
    measurement: Name | None = None  # a name in the table of measurements

    # A disease.
    case_codes: Names = []  # values of `column`, where they are not 0/1 or yes/no
    control_codes: Names = []
    missing_codes: Names = []
    onset_column: Name | None = None  # age at diagnosis
    min_records: Count = 1  # people with fewer matching records, but some, are neither cases nor controls
    threshold: float | dict[Name, float] | None = None  # one number, or by ancestry with a `default`
    cases_are: Literal["at_or_above", "above", "at_or_below", "below"] = "above"

    # A measurement.
    unit: Name | None = None  # by default, the commonest
    unit_factors: dict[Name, Positive] = {}  # other units, each with the factor that converts it to `unit`

    sex: Literal["female", "male"] | None = None  # only people of this sex have an outcome

    @field_validator("icd9", "icd10")
    @classmethod
    def _whole_categories(cls, codes: list[str], info: Any) -> list[str]:
        for code in codes:
            if not re.match(_CODE_STARTS[info.field_name], code.upper()):
                raise ValueError(
                    f"{code!r} does not start with a whole ICD category (such as 414 or I25), so as a prefix it "
                    "would match unrelated diseases; list each category, with its leading zeros"
                )
        return codes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.case_codes) != bool(self.control_codes):
            raise ValueError("give both `case_codes` and `control_codes`, or neither")
        declared = [*self.case_codes, *self.control_codes, *self.missing_codes]
        if len(set(declared)) < len(declared):
            raise ValueError("a code is listed twice among `case_codes`, `control_codes` and `missing_codes`")
        if self.measurement and self.uses_diagnoses:
            raise ValueError("a trait comes from a `measurement` or from diagnosis codes, not both")
        if self.threshold is not None and (self.case_codes or not (self.column or self.measurement)):
            raise ValueError("`threshold` needs a `column` of numbers or a `measurement`, and no `case_codes`")
        if isinstance(self.threshold, dict) and DEFAULT_THRESHOLD not in self.threshold:
            raise ValueError(f"a `threshold` by ancestry needs a `{DEFAULT_THRESHOLD}` for everyone else")
        if self.unit_factors and not self.unit:
            raise ValueError("`unit_factors` need the `unit` that they convert to")
        return self

    @property
    def uses_diagnoses(self) -> bool:
        return bool(self.icd9 or self.icd10 or self.phecodes)

    @property
    def has_outcome(self) -> bool:
        return bool(self.column or self.measurement or self.uses_diagnoses)


class TraitDefinition(PhenotypeRules):
    """The rules of a trait, with its kind and its risk factors."""

    kind: Kind
    risk_factors: Names = []  # other traits, or columns of the people table
    covariates: Names = []  # columns that are adjusted for, beside the cohort's


def is_coded(trait: TraitDefinition) -> bool:
    """Say whether the trait is recorded as cases and controls, and not as numbers."""
    return trait.kind == "binary" and trait.threshold is None


def check_definition(name: str, trait: TraitDefinition) -> None:
    if trait.kind == "quantitative" and (trait.uses_diagnoses or trait.case_codes or trait.threshold is not None):
        raise InputError(f"Trait {name!r}: codes and thresholds define cases and controls; set `kind: binary`")
    if trait.kind == "binary" and trait.measurement and trait.threshold is None:
        raise InputError(f"Trait {name!r}: a binary trait from a `measurement` needs a `threshold`")
    if name in trait.risk_factors or (trait.column in trait.risk_factors):
        raise InputError(f"Trait {name!r}: its own outcome is among its `risk_factors`; remove it")
