"""From many health records for each person to one value."""

import re
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd

from analysis.formats.cells import by_distinct

DAYS_PER_YEAR = 365.25
_OTHER_SCALE = 5  # Units that differ by less cannot be told apart by one value.
_NO_UNIT = ("empty", "nomatchingconcept", "novalue", "none")

# Units whose ratio is the same for every substance. Mass to moles is not, and needs `unit_factors`.
_SCALES = (
    {"m meter metre": 1, "cm centimeter centimetre": 0.01, "mm millimeter": 0.001, "in inch inch(us)": 0.0254},
    {"kg kilogram": 1, "g gram": 0.001, "lb lbs pound pound(us)": 0.45359237},
    {
        "g/l gramperliter mg/ml": 1,
        "g/dl gramperdeciliter": 10,
        "mg/dl milligramperdeciliter": 0.01,
        "mg/l milligramperliter ug/ml": 0.001,
        "ug/l microgramperliter ng/ml nanogrampermilliliter": 1e-6,
    },
    {"mmol/l millimoleperliter": 1, "umol/l micromoleperliter": 1e-3, "nmol/l nanomoleperliter": 1e-6},
    {"10^9/l 10*9/l 10^3/ul 10*3/ul k/ul thousandpermicroliter billionperliter": 1, "/ul cells/ul permicroliter": 1e-3},
)


def with_ages(records: pd.DataFrame, age: pd.Series, index_date: date | None) -> pd.DataFrame:
    """Date the records by age, given each person's `age` (indexed by ID) on the index date."""
    if index_date is None:
        return records
    years_before = (pd.Timestamp(index_date) - records["date"]).dt.days / DAYS_PER_YEAR
    return records.assign(age=records["age"].fillna((records["id"].map(age) - years_before).clip(lower=0)))


def has_code(records: pd.DataFrame, *, icd9: Sequence[str], icd10: Sequence[str]) -> pd.Series:
    """Codes match by prefix within their own version: V45 is a heart graft in ICD-9 and a car crash in ICD-10."""
    found = pd.Series(False, records.index)
    for version, codes in ((9, icd9), (10, icd10)):
        if prefixes := tuple(code.upper().replace(".", "") for code in codes):
            found |= (records["version"] == version) & records["code"].str.startswith(prefixes)
    return found


def has_phecode(records: pd.DataFrame, phecode_map: pd.DataFrame, phecodes: Sequence[str]) -> pd.Series:
    found = pd.Series(False, records.index)
    for version, codes in phecode_map[phecode_map["phecode"].isin(phecodes)].groupby("version")["code"]:
        found |= (records["version"] == version) & records["code"].isin(codes)
    return found


def diagnosed(matching: pd.DataFrame) -> pd.DataFrame:
    """Count each person's matching `records`, at one a day, and give the age at the first."""
    undated = matching["date"].isna() & matching["age"].isna()
    distinct = matching[undated | ~matching.duplicated(["id", "date", "age"])]
    return distinct.groupby("id")["age"].agg(records="size", onset_age="min")


def unit_key(unit: str) -> str:
    return re.sub(r"\s", "", unit.casefold()).replace("μ", "u")


def in_one_unit(records: pd.DataFrame, unit: str | None, factors: Mapping[str, float]) -> tuple[pd.Series, str | None]:
    """Convert the values to `unit`, or else to the commonest, with NaN where that fails.

    A value without a unit is taken to be in that one, unless it looks like the values of another.
    """
    keys = by_distinct(records["unit"], lambda units: units.map(unit_key, na_action="ignore").astype("str"))
    keys = keys.mask(keys.isin(_NO_UNIT))
    if keys.isna().all():
        return records["value"], unit
    unit = unit or str(records["unit"][keys == keys.mode().iloc[0]].iloc[0])
    known = {unit_key(unit): 1.0}
    for scale in _SCALES:
        sizes = {name: size for names, size in scale.items() for name in names.split()}
        if unit_key(unit) in sizes:
            known = {name: size / sizes[unit_key(unit)] for name, size in sizes.items()}
    known |= {unit_key(name): factor for name, factor in factors.items()}
    values = records["value"] * keys.map(known).astype(float).mask(keys.isna(), 1.0)
    return values.mask(keys.isna() & _like_another_unit(records["value"], keys, values[keys.notna()].median())), unit


def _like_another_unit(values: pd.Series, units: pd.Series, typical: float) -> np.ndarray:
    """Mark the values that are nearer, by ratio, to the median of a clearly different unit than to `typical`."""
    medians = values.groupby(units).median().to_numpy()
    others = medians[(medians > _OTHER_SCALE * typical) | ((medians > 0) & (medians < typical / _OTHER_SCALE))]
    low, high = others[others < typical].max(initial=0), others[others > typical].min(initial=np.inf)
    if not typical > 0:
        return np.zeros(len(values), bool)
    return (((values > 0) & (values**2 < low * typical)) | (values > np.sqrt(high * typical))).to_numpy()


def latest_values(records: pd.DataFrame) -> pd.Series:
    """Return each person's most recent value, by ID. Values of one day, or without any date, are averaged."""
    records = records.dropna(subset="value")
    when = records["date"] if records["date"].notna().any() else records["age"]
    last = when.groupby(records["id"]).transform("max")
    return records[(when == last) | last.isna()].groupby("id")["value"].mean()
