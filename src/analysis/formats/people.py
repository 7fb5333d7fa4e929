"""This module reads tables with one row for each person."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import pandas as pd

from analysis.formats.cells import MISSING, bad_value, by_distinct, numbers, single_ids
from analysis.formats.codes import PLINK_MISSING, code_text, sex_codes, yes_no
from analysis.formats.columns import column_key, find_column, listing, require_column
from analysis.formats.file_table import FileTable
from analysis.formats.tables import read_table, table_columns
from analysis.runtime.errors import InputError


def ukb_field(number: int, instance: str = "") -> tuple[str, ...]:
    """Spell a field of UK Biobank as its exports do."""
    return f"p{number}{instance}", f"participant.p{number}{instance}", f"{number}-0.0", f"f.{number}.0.0"


ID_SPELLINGS = (
    "iid", "id", "sample_id", "person_id", "participant_id", "research_id", "eid", "sample", "subject_id",
    "individual_id", "patient_id", "person", "participant", "subject", "f.eid", "participant.eid",
)  # fmt: skip
PEOPLE_SPELLINGS = {
    "age": ("age", "age_years", "age_at_recruitment", *ukb_field(21022), *ukb_field(21003, "_i0")),
    "sex": ("sex", "sex_at_birth", "genetic_sex", *ukb_field(31), *ukb_field(22001), "gender"),
    "ancestry": ("ancestry", "genetic_ancestry", "ancestry_pred", "super_pop", "super_population", "most_similar_pop"),
    "entry_age": ("entry_age", "age_at_entry"),
    "exit_age": ("exit_age", "age_at_exit"),
    "died": ("died",),
}
OLDEST_AGE = 130
# The best first. Each group is a component's number.
_PC_NAMES = (
    r"pc[\W_]*(\d+)",
    r"pc(\d+)_avg",
    r"(?:participant\.p|p|f\.)?22009(?:_a|[-.]0\.)(\d+)",
    r"(?:genetic|geno|ancestry|g)?[\W_]*(?:pca?|principal[\W_]*components?)[\W_]*(?:array)?[\W_]*(\d+)",
)
_PC_LISTS = ("pca_features", "pca_scores")
_FEWEST_SUSPECTED_PCS = 3
_SAMPLE_FILES = (".fam", ".psam", ".sample")
_SPREADSHEET_STYLE = (".csv", ".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".parquet", ".pq")


@dataclass(frozen=True)
class PeopleReading:
    """It records how a table of people was read."""

    file: Path
    plink: bool  # whether PLINK's codes apply
    mapping: dict[str, str]  # standard name -> the file's column

    def __str__(self) -> str:
        return f"People from {self.file.name}"


class People(FileTable[PeopleReading]):
    """The table has one row for each person."""


def read_people(
    path: Path | str,
    id_column: str | None = None,
    columns: Mapping[str, str | None] | None = None,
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
    labels = [(columns or {}).get("ancestry") or "ancestry", *PEOPLE_SPELLINGS["ancestry"]]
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
    return single_ids(ids)


def with_standard_columns(table: pd.DataFrame, columns: Mapping[str, str | None], path: Path, *, plink: bool) -> People:
    """Add age, sex (1 male, 0 female), ancestry, entry_age, exit_age, died and pc1, pc2..., where they are found."""
    names = list(table.columns)
    mapping = {role: name for role, spellings in PEOPLE_SPELLINGS.items() if (name := find_column(names, *spellings))}
    mapping = {role: name for role, name in mapping.items() if role not in columns}
    declared = {role: require_column(names, name, path) for role, name in columns.items() if name}
    listed = declared.pop("pcs", None) or (
        None if "pcs" in columns or pc_columns(names) else find_column(names, *_PC_LISTS)
    )
    vectors = _pc_vectors(table[listed], path) if listed and not pd.api.types.is_numeric_dtype(table[listed]) else {}
    if not vectors and (listed or not any(role.startswith("pc") for role in columns)):
        mapping |= _series_of(listed, names) if listed else pc_columns(names) or _no_pcs(names, path)
    mapping |= declared
    standard = {}
    for role, name in mapping.items():
        values = table[name]
        if role == "sex":
            standard[role] = sex_codes(values, path)
        elif role == "died":
            standard[role] = yes_no(values, path, plink=plink)
        elif role == "ancestry":
            standard[role] = _labels(values.mask(values.isin(MISSING)), path)
        elif role.endswith("age"):
            standard[role] = ages(values, path, plink=plink)
        else:
            standard[role] = measured(values, path, plink=plink)
    standard |= vectors
    mapping |= dict.fromkeys(vectors, str(listed))
    people = pd.concat(
        [table.drop(columns=list(standard), errors="ignore"), pd.DataFrame(standard, table.index)], axis=1
    )
    return People.of(people, PeopleReading(path, plink, mapping))


def pc_columns(names: list[str]) -> dict[str, str]:
    """Find the columns of principal components, under pc1, pc2 and so on."""
    for pattern in _PC_NAMES:
        found = {int(match[1]): name for name in names if (match := re.fullmatch(pattern, name, re.IGNORECASE))}
        if found:
            return {f"pc{number}": name for number, name in found.items()}
    return {}


def _series_of(first: str, names: list[str]) -> dict[str, str]:
    """Find the columns that are named as the first PC is, but for its number."""
    before, one, after = first.rpartition("1")
    series = (f"{before}{number}{after}" for number in count(1)) if one else iter([first])
    return {f"pc{number}": name for number, name in enumerate(takewhile(names.__contains__, series), 1)}


def _no_pcs(names: list[str], path: Path) -> dict[str, str]:
    """Refuse to go on without PCs if some columns look like them."""
    for name in names:
        like_first = re.search(r"(?i)(pca?|eigenvec\w*?|mds|(?<![a-z])ev)[\W_]*1(?!\d)", name)
        if like_first and len(_series_of(name, names)) >= _FEWEST_SUSPECTED_PCS:
            raise InputError(
                f"{path}: {name!r} and the columns numbered like it may be principal components. If they are, add "
                f"`columns: {{pcs: {name}}}`; if not, `columns: {{pcs: null}}`"
            )
    return {}


def _pc_vectors(values: pd.Series, path: Path) -> dict[str, pd.Series]:
    """Split a column whose cells are lists of PCs, as in All of Us's table of ancestry."""
    text = values.astype("str").str.replace(r"^[\[(\s]+|[\])\s]+$", "", regex=True).replace("", None)
    cells = text.str.split(r"[,\s]+", regex=True, expand=True)
    if (bad := cells.isna().any(axis=1) & text.notna()).any():
        raise bad_value(path, values, bad, f"but other rows list {cells.shape[1]} PCs; give everyone the same number")
    return {f"pc{place + 1}": measured(cells[place].rename(values.name), path, plink=False) for place in cells}


def measured(values: pd.Series, path: Path, *, plink: bool) -> pd.Series:
    """Parse finite numbers. In PLINK's files -9 is missing."""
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
    """Give labels that differ only in letter case or a final dot the commonest of their spellings."""
    labels = by_distinct(values.astype("str"), lambda text: text.str.normalize("NFKC").str.rstrip("."))
    spellings = labels.value_counts().sort_index().sort_values(kind="stable").index
    commonest = {spelling.casefold(): spelling for spelling in spellings}
    labels = labels.map({spelling: commonest[spelling.casefold()] for spelling in spellings}).astype("str")
    if (reserved := labels == "all").any():
        raise bad_value(path, values, reserved, "but `all` names the total in every table; rename that group")
    return labels


def require_overlap(ids: pd.Series, others: pd.Series, path: Path | str, other: str) -> None:
    """Refuse IDs of which none match, or which match only without their leading zeros."""
    unmatched, spare = ids[~ids.isin(others)], others[~others.isin(ids)]
    if (stripped := unmatched.str.lstrip("0").isin(spare.str.lstrip("0"))).any():
        raise InputError(
            f"{path}: the ID {unmatched[stripped].iloc[0]!r} differs from one in {other} only by leading zeros, which "
            "spreadsheets drop; export the IDs again as text"
        )
    if len(unmatched) == len(ids):
        raise InputError(
            f"{path}: none of its IDs (such as {ids.iloc[0]!r}) is in {other} (such as {others.iloc[0]!r}); "
            "check `id_column`, and that both files write IDs the same way"
        )


def read_sex_cells(path: Path | None, named: str | None) -> pd.Series:
    """Read the sexes as the table writes them. There are none without a table or column, or in a sample file."""
    if path is None or path.suffix in _SAMPLE_FILES:
        return pd.Series(dtype="str")
    column = find_column(table_columns(path), *filter(None, [named, *PEOPLE_SPELLINGS["sex"]]))
    return code_text(read_table(path, columns=[column])[column]) if column else pd.Series(dtype="str")
