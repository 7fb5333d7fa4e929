"""Tables with one row for each person."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from analysis.formats.cells import MISSING, bad_value, by_distinct, numbers
from analysis.formats.codes import PLINK_MISSING, sex_codes, yes_no
from analysis.formats.columns import column_key, find_column, listing, require_column
from analysis.formats.file_table import FileTable
from analysis.formats.tables import read_table, table_columns
from analysis.runtime.errors import InputError

ID_SPELLINGS = (
    "iid", "id", "sample_id", "person_id", "participant_id", "research_id", "eid", "sample", "subject_id",
    "individual_id", "patient_id", "person", "participant", "subject", "f.eid",
)  # fmt: skip
PEOPLE_SPELLINGS = {
    "age": ("age", "age_years"),
    "sex": ("sex", "sex_at_birth", "genetic_sex", "gender"),
    "ancestry": ("ancestry", "genetic_ancestry", "ancestry_pred", "super_pop", "super_population", "most_similar_pop"),
    "entry_age": ("entry_age", "age_at_entry"),
    "exit_age": ("exit_age", "age_at_exit"),
    "died": ("died",),
}
OLDEST_AGE = 130
_SAMPLE_FILES = (".fam", ".psam", ".sample")
_SPREADSHEET_STYLE = (".csv", ".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".parquet", ".pq")


@dataclass(frozen=True)
class PeopleReading:
    """How a table of people was read."""

    file: Path
    plink: bool  # whether PLINK's codes apply
    mapping: dict[str, str]  # standard name -> the file's column

    def __str__(self) -> str:
        return f"People from {self.file.name}"


class People(FileTable[PeopleReading]):
    """A table with one row for each person."""


def read_people(
    path: Path | str,
    id_column: str | None = None,
    columns: Mapping[str, str] | None = None,
    *,
    text_columns: Iterable[str] = (),
) -> People:
    """Return the whole table, with `id` (text, unique) and, where found, the standard columns.

    `columns` maps a standard name to the table's own.
    """
    path = Path(path)
    if path.suffix in _SAMPLE_FILES:
        from analysis.formats.genotypes.sidecars import read_sample_file

        return with_standard_columns(read_sample_file(path), columns or {}, path, plink=True)
    names = table_columns(path)
    identifier = id_column_of(names, id_column, path)
    labels = [(columns or {}).get("ancestry", "ancestry"), *PEOPLE_SPELLINGS["ancestry"]]
    table = read_table(path, text_columns=[identifier, "FID", *labels, *text_columns])
    ids, family = table[identifier], find_column(names, "FID")
    if (
        family
        and column_key(identifier) == "iid"
        and not ids.is_unique
        and not table.duplicated([family, identifier]).any()
    ):
        ids = (table[family] + "_" + ids).rename(identifier)  # as in the genotypes' sample file
    table = table.assign(id=checked_ids(ids, path))
    keys = [column_key(name) for name in names[:2]]
    plink = keys == ["fid", "iid"] and not set(_SPREADSHEET_STYLE) & {suffix.lower() for suffix in path.suffixes}
    return with_standard_columns(table, columns or {}, path, plink=plink or path.suffix in (".pheno", ".phe"))


def id_column_of(names: list[str], id_column: str | None, path: Path) -> str:
    if id_column:
        return require_column(names, id_column, path)
    if found := find_column(names, *ID_SPELLINGS):
        return found
    raise InputError(f"{path}: no column is named like an ID; add `id_column:` with one of {listing(names)}")


def checked_ids(ids: pd.Series, path: Path, *, unique: bool = True) -> pd.Series:
    if ids.empty:
        raise InputError(f"{path}: the table has a header but no rows")
    if ids.isna().any():
        raise bad_value(path, ids, ids.isna(), "but every row needs an ID; fill it in or remove the row")
    if unique and not ids.is_unique:
        raise bad_value(path, ids, ids.duplicated(), "a duplicate of an earlier ID; keep one row for each person")
    if (rounded := ids.str.fullmatch(r"\d[.,]\d+[eE]\+\d+")).any():
        raise bad_value(path, ids, rounded, "an ID that a spreadsheet has rounded; export the IDs again as text")
    return ids


def with_standard_columns(table: pd.DataFrame, columns: Mapping[str, str], path: Path, *, plink: bool) -> People:
    """Add age, sex (1 male, 0 female), ancestry, entry_age, exit_age, died and pc1, pc2..., where they are found."""
    names = list(table.columns)
    mapping = {role: name for role, spellings in PEOPLE_SPELLINGS.items() if (name := find_column(names, *spellings))}
    mapping |= {f"pc{int(found[1])}": name for name in names if (found := re.fullmatch(r"pc(\d+)", column_key(name)))}
    mapping |= {role: require_column(names, name, path) for role, name in columns.items()}
    standard = {}
    for role, name in mapping.items():
        values = table[name]
        if role == "sex":
            decoded = plink and name == "sex" and values.dtype == float and not (values == 2).any()
            standard[role] = values if decoded else sex_codes(values, path, plink=plink)
        elif role == "died":
            standard[role] = yes_no(values, path, plink=plink)
        elif role == "ancestry":
            standard[role] = _labels(values.mask(values.isin(MISSING)), path)
        elif role.endswith("age"):
            standard[role] = ages(values, path, plink=plink)
        else:
            standard[role] = measured(values, path, plink=plink)
    people = pd.concat(
        [table.drop(columns=list(standard), errors="ignore"), pd.DataFrame(standard, table.index)], axis=1
    )
    people = People.of(people, PeopleReading(path, plink, mapping))
    people.attrs = {"plink": plink, "mapping": mapping, "file": str(path)}
    return people


def measured(values: pd.Series, path: Path, *, plink: bool) -> pd.Series:
    """Finite numbers. In PLINK's files -9 is missing."""
    parsed = numbers(values if pd.api.types.is_numeric_dtype(values) else values.mask(values.isin(MISSING)), path)
    if (infinite := parsed.abs() == float("inf")).any():
        raise bad_value(path, values, infinite, "which is not finite; correct it, or leave the cell empty")
    return parsed.mask(parsed == float(PLINK_MISSING)) if plink else parsed


def ages(values: pd.Series, path: Path, *, plink: bool = False) -> pd.Series:
    years = measured(values, path, plink=plink)
    if (bad := (years < 0) | (years > OLDEST_AGE)).any():
        raise bad_value(path, values, bad, "which is not an age in years; correct it, or leave the cell empty")
    return years


def _labels(values: pd.Series, path: Path) -> pd.Series:
    """Labels that differ only in letter case or a final dot are one group, under its commonest spelling."""
    labels = by_distinct(values.astype("str"), lambda text: text.str.normalize("NFKC").str.rstrip("."))
    spellings = labels.value_counts().sort_index().sort_values(kind="stable").index
    commonest = {spelling.casefold(): spelling for spelling in spellings}
    labels = labels.map({spelling: commonest[spelling.casefold()] for spelling in spellings}).astype("str")
    if (reserved := labels == "all").any():
        raise bad_value(path, values, reserved, "but `all` names the total in every table; rename that group")
    return labels
