"""This module reads related pairs: KING's and PLINK 2's .kin0, UK Biobank's, All of Us's, or three plain columns."""

from pathlib import Path

import pandas as pd

from analysis.formats.cells import bad_value, numbers
from analysis.formats.columns import find_column, listing
from analysis.formats.people import checked_ids
from analysis.formats.tables import headless_table, read_table, table_columns
from analysis.runtime.errors import InputError

_LARGEST = 0.6  # identical twins have 0.5, and inbreeding adds a little


def read_kinship(path: Path | str) -> pd.DataFrame:
    """Return id1, id2 and kinship. PLINK's PI_HAT, a share of the genome, is halved."""
    path = Path(path)
    table = headless_table(path, number_at=2)
    names = table_columns(path) if table is None else list(table.columns)
    first = find_column(names, "iid1", "id1", "i.s", "sample1", "person1", "column_1")
    second = find_column(names, "iid2", "id2", "j.s", "sample2", "person2", "column_2")
    value = find_column(names, "kinship", "kin", "kinship_coefficient", "pi_hat", *["column_3"] * (len(names) == 3))
    if not (first and second and value):
        raise InputError(f"{path}: a kinship table needs the columns id1, id2 and kinship; it has {listing(names)}")
    if table is None:
        table = read_table(path, columns=[first, second, value], text_columns=[first, second])
    kinship = numbers(table[value], path) / (2 if value.lower() == "pi_hat" else 1)
    if (bad := kinship > _LARGEST).any():
        raise bad_value(
            path, table[value], bad, "but kinship is 0.5 for identical twins; halve a coefficient of relationship"
        )
    ids = [checked_ids(table[name], path, unique=False) if len(table) else table[name] for name in (first, second)]
    return pd.DataFrame({"id1": ids[0], "id2": ids[1], "kinship": kinship})


def check_kinship_ids(path: Path, ids: pd.Series) -> None:
    """Refuse a table of pairs that names none of these people."""
    pairs = read_kinship(path)
    if len(pairs) and not (pairs["id1"].isin(ids) | pairs["id2"].isin(ids)).any():
        raise InputError(
            f"{path}: none of its IDs (such as {pairs['id1'].iloc[0]!r}) is in the cohort; use the people table's IDs"
        )
