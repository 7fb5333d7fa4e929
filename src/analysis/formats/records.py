"""This module reads health records in long tables: diagnoses, measurements, and the map from ICD codes to phecodes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value, by_distinct, dates
from analysis.formats.columns import find_column, listing, require_column
from analysis.formats.people import ID_SPELLINGS, ages, checked_ids, measured, ukb_field
from analysis.formats.tables import read_table, table_columns
from analysis.runtime.errors import InputError

# OMOP's names are among these.
RECORD_SPELLINGS = {
    "id": ID_SPELLINGS,
    "code": ("code", "icd", "icd_code", "diagnosis_code", "concept_code", "source_concept_code", "diagnosis")
    + ("condition_source_value",),
    "icd9": ("icd9", "icd9cm", "icd9_code", "diag_icd9"),
    "icd10": ("icd10", "icd10cm", "icd10_code", "diag_icd10"),
    "version": ("version", "icd_version", "flag", "vocabulary_id", "source_vocabulary", "vocabulary", "code_type"),
    "measurement": ("measurement", "name", "test", "lab", "standard_concept_name", "measurement_concept_id"),
    "value": ("value", "result", "value_as_number"),
    "unit": ("unit", "units", "unit_concept_name"),
    "source_unit": ("unit_source_value", "unit_concept_id"),
    "date": ("date", "event_date", "diagnosis_date", "condition_start_date", "condition_start_datetime")
    + ("measurement_date", "measurement_datetime"),
    "age": ("age", "age_at_event", "age_at_diagnosis"),
    "phecode": ("phecode",),
    "parent": ("phecode_unrolled",),
}
ROLES = {
    "diagnoses": (("id", "code"), ("icd9", "icd10", "version", "date", "age")),
    "measurements": (("id", "measurement", "value"), ("unit", "source_unit", "date", "age")),
    "phecodes": (("phecode", "code"), ("icd9", "icd10", "version", "parent")),
}
_VERSIONS = ("icd9", "icd10")
_UKB_FIELDS = {"icd9": (41271, 41281), "icd10": (41270, 41280)}  # the hospital diagnoses, and their first dates
_LONGEST_CODE = 7


def record_columns(path: Path, kind: str, columns: Mapping[Any, str], usual_id: str | None = None) -> dict[str, str]:
    """Work out which column has which role, from the header alone."""
    names, (required, optional) = table_columns(path), ROLES[kind]
    spellings = RECORD_SPELLINGS | {"id": (usual_id or "", *ID_SPELLINGS)}
    mapping = {role: name for role in (*required, *optional) if (name := find_column(names, *spellings[role]))}
    declared = {role: require_column(names, name, path) for role, name in columns.items()}
    for version, (field, _) in _UKB_FIELDS.items():
        if kind == "diagnoses" and (arrays := _ukb_arrays(names, field)):
            mapping.setdefault(version, next(iter(arrays.values())))
            mapping = {role: name for role, name in mapping.items() if role not in ("date", "age")}  # not the codes'
    if declared.get("code") in map(mapping.get, _VERSIONS) and "code" in declared and "version" not in declared:
        del declared["code"]  # It is a column whose name says its version, and any other such column counts too.
        mapping.pop("code", None)
    if set(_VERSIONS) & set(declared):
        mapping.pop("code", None)
    mapping |= declared
    mapping = {role: name for role, name in mapping.items() if role not in _VERSIONS or "code" not in mapping}
    found = {*mapping, "code"} if set(_VERSIONS) & set(mapping) else set(mapping)
    if absent := [role for role in required if role not in found]:
        fix = f"name it `{absent[0]}`" if kind == "phecodes" else f"add `columns: {{{absent[0]}: COLUMN}}`"
        raise InputError(f"{path}: no column holds the {absent[0]}; {fix}. Its columns are {listing(names)}")
    return mapping


def read_diagnoses(path: Path, columns: Mapping[Any, str], usual_id: str | None = None) -> pd.DataFrame:
    """Return id, code (upper case, without dots), version (9, 10, or 0 for another vocabulary), date and age.

    A cell that lists several codes gives a row for each. A person whose cell is empty has a row without a code.
    """
    mapping = record_columns(path, "diagnoses", columns, usual_id)
    cells = _cells(path, mapping)
    people, parts = _who_and_when(cells, path), []
    for role in (role for role in ("code", *_VERSIONS) if role in cells):
        written, dated = _listed_codes(path, cells[role], role)
        rows, stated = written.index, _stated_versions(cells, role)
        own = slice(None) if written is cells[role] else rows
        version = None if stated is None else stated.loc[own].reset_index(drop=True)
        codes = _codes(written.reset_index(drop=True), version, path)
        if (bad := (codes["code"].str.len() > _LONGEST_CODE) & (codes["version"] > 0)).any():
            raise bad_value(path, written, bad, "which is not an ICD code; separate several codes with |")
        part = people.loc[own].reset_index(drop=True).assign(**codes)
        if dated is not None and not {"date", "age"} & set(cells):
            part = part.assign(date=dated, age=_ukb_ages(path, rows, dated))
        parts.append(part)
    if len(parts) == 1:
        return parts[0]
    records = pd.concat(parts, ignore_index=True)
    return records[records["code"].notna() | ~records["id"].duplicated()].reset_index(drop=True)


def _listed_codes(path: Path, cells: pd.Series, role: str) -> tuple[pd.Series, np.ndarray | None]:
    """Return one code a row, under its row's index; and the dates, where UK Biobank has them in numbered columns."""
    names = table_columns(path)
    code_field, date_field = _UKB_FIELDS.get(role, (0, 0))
    code_columns = _ukb_arrays(names, code_field)
    if cells.name not in code_columns.values():
        code_columns, date_field = {}, 0
    if len(code_columns) > 1:
        wide = read_table(path, columns=[*code_columns.values(), names[0]], text_columns=code_columns.values())
        columns = [
            wide[name] if place == 0 else wide[name].dropna() for place, name in enumerate(code_columns.values())
        ]
        written, places = pd.concat(columns).rename(cells.name), np.repeat(list(code_columns), list(map(len, columns)))
    else:
        written = cells
        if cells.drop_duplicates().str.contains(r"[^\w.]").any():
            written = by_distinct(cells, _joined_by_bars).str.split("|").explode().astype("str")
        places = written.groupby(level=0).cumcount().to_numpy() if date_field else np.empty(0)
    if not (date_columns := _ukb_arrays(names, date_field)):
        return written, None
    wide = read_table(path, columns=[*date_columns.values(), names[0]], text_columns=date_columns.values())
    dated = np.full(len(written), np.datetime64("NaT", "us"))
    for place, name in date_columns.items():
        if wide[name].notna().any():
            dated[places == place] = dates(wide[name], path).to_numpy()[written.index[places == place]]
    return written, dated


def _ukb_ages(path: Path, rows: pd.Index, dated: np.ndarray) -> np.ndarray | float:
    """Turn dates into ages by each person's own day of recruitment, if the table has that day and the age on it."""
    names = table_columns(path)
    day, age = (
        find_column(names, *ukb_field(53, "_i0")),
        find_column(names, *ukb_field(21022), *ukb_field(21003, "_i0")),
    )
    if not (day and age):
        return float("nan")
    table = read_table(path, columns=[names[0], day, age], text_columns=[day])
    years = (dated - dates(table[day], path).to_numpy()[rows]) / np.timedelta64(1, "D") / 365.25
    return np.maximum(ages(table[age], path).to_numpy()[rows] + years, 0)


def _joined_by_bars(cells: pd.Series) -> pd.Series:
    """Respell lists such as `["E119", "I251"]` and `E11.9 Diabetes|I25.1 Heart disease` as codes between bars."""
    text = cells.str.replace(r"""["']\s*,\s*["']""", "|", regex=True).str.replace(
        r"""^\[?["']?|["']?\]?$""", "", regex=True
    )
    text = text.str.replace(r"(\d[A-Z]?)\s+[\[(]?[A-Za-z][A-Za-z '-][^|]*", r"\1", regex=True)
    text = text.str.replace(r"[,\s]+([A-Za-z]\d)", r"|\1", regex=True)
    text = text.mask(text.str.match(r"\d"), text.str.replace(r"[,\s]+(\d{3})", r"|\1", regex=True))
    return text.str.replace(r"\s*[|;]+\s*", "|", regex=True).str.strip("|").replace("", np.nan)


def _ukb_arrays(names: list[str], field: int) -> dict[int, str]:
    """Find the columns of one of UK Biobank's fields, by their place in its array."""
    pattern = re.compile(rf"(?i)(?:participant\W?p|p|f\.)?{field}(?:(?:[_ ]?a|[-.]0\.)(\d+))?")
    return {int(found[1] or 0): name for name in names if field and (found := pattern.fullmatch(name))}


def _stated_versions(cells: dict[str, pd.Series], role: str) -> pd.Series | None:
    return cells.get("version") if role == "code" else pd.Series(role, cells[role].index, "str", cells[role].name)


def read_measurements(path: Path, columns: Mapping[Any, str], usual_id: str | None = None) -> pd.DataFrame:
    """Return id, measurement, value, unit, date and age. OMOP's source unit serves where no standard one was found."""
    cells = _cells(path, record_columns(path, "measurements", columns, usual_id))
    records = _who_and_when(cells, path)
    unit = cells.get("unit", pd.Series(index=records.index, dtype="str"))
    if "source_unit" in cells:
        unit = unit.mask(unit.isna() | (unit == "No matching concept"), cells["source_unit"])
    return records.assign(
        measurement=cells["measurement"], value=measured(cells["value"], path, plink=False), unit=unit
    )


def read_phecode_map(path: Path) -> pd.DataFrame:
    """Return phecode, code and version, with a row for each phecode that a code counts towards.

    Parents come from the map's own roll-up, which leaves some children out; without one, 250.21 is in 250.2 and 250.
    """
    cells = _cells(path, record_columns(path, "phecodes", {}))
    own, roles = cells["phecode"], [role for role in ("code", *_VERSIONS) if role in cells]
    by_role = [pd.DataFrame(_codes(cells[role], _stated_versions(cells, role), path)) for role in roles]
    by_digits = (own.str.replace(pattern, r"\1", regex=True) for pattern in (r"(\.\d)\d+$", r"(\d)\.\d+$"))
    parents = [cells["parent"]] if "parent" in cells else by_digits
    rows = pd.concat([codes.assign(phecode=phecodes) for phecodes in (own, *parents) for codes in by_role])
    return rows.dropna().drop_duplicates(ignore_index=True)


def _cells(path: Path, mapping: dict[str, str]) -> dict[str, pd.Series]:
    text = [name for role, name in mapping.items() if role not in ("value", "age")]
    table = read_table(path, columns=mapping.values(), text_columns=text)
    return {role: table[name] for role, name in mapping.items()}


def _who_and_when(cells: dict[str, pd.Series], path: Path) -> pd.DataFrame:
    records = pd.DataFrame({"id": checked_ids(cells["id"], path, unique=False)})
    records["date"] = dates(cells["date"], path) if "date" in cells else pd.NaT
    records["age"] = ages(cells["age"], path) if "age" in cells else float("nan")
    return records


def _codes(written: pd.Series, stated: pd.Series | None, path: Path) -> dict[str, pd.Series]:
    code = by_distinct(written, lambda text: text.str.upper().str.replace(r"[\s.,]", "", regex=True))
    if stated is not None:
        version = by_distinct(stated, _version_numbers)
        if (unstated := stated.isna() & code.notna()).any() or not version.any():
            bad = unstated if unstated.any() else version == 0
            raise bad_value(path, stated, bad, "which is not an ICD version; write 9 or 10")
    else:
        version = _implied_versions(code, written, path)
    short = by_distinct(written, lambda text: text.str.fullmatch(r"\d\d?([.,]\d*)?")).astype(bool) & (version == 9)
    if short.any():
        raise bad_value(path, written, short, "but an ICD-9 diagnosis starts with three digits; keep its leading zeros")
    return {"code": code, "version": version}


def _version_numbers(text: pd.Series) -> pd.Series:
    digits = text.str.upper().str.replace(r"^ICD[-_ ]?|[-_ ]?(CM|GM|AM|CA)$|\.0$", "", regex=True)
    return digits.map({"9": 9, "09": 9, "10": 10}).fillna(0).astype("int8")


def _implied_versions(code: pd.Series, written: pd.Series, path: Path) -> pd.Series:
    """Digits start only ICD-9 codes, and most letters only ICD-10; E and V start both."""
    nine, either = code.str.match(r"\d"), code.str.match("[EV]")
    ten = code.notna() & ~nine & ~either
    if either.any() and nine.any() == ten.any():
        raise bad_value(path, written, either, "which could be ICD-9 or ICD-10; add a `version` column of 9 or 10")
    return pd.Series(10, code.index, "int8").mask(nine | (either & nine.any()), 9)
