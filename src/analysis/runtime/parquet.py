"""This module reads part of a large Parquet table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq


def read_rows(path: Path, columns: Sequence[str] | None, equal_to: Mapping[str, str]) -> pd.DataFrame:
    """Read the rows with these values. Where they fill whole row groups, the columns that choose them are skipped."""
    wanted = list(columns) if columns else None
    with pq.ParquetFile(path) as file:
        if equal_to and (groups := _whole_groups(file.metadata, equal_to)):
            return file.read_row_groups(groups, wanted).to_pandas()
    return pd.read_parquet(
        path, columns=wanted, filters=[(name, "==", each) for name, each in equal_to.items()] or None
    )


def _whole_groups(metadata: pq.FileMetaData, equal_to: Mapping[str, str]) -> list[int]:
    """List the matching row groups, or none unless each row group has one value of each column."""
    names, groups = [column.path for column in metadata.schema], []
    for number in range(metadata.num_row_groups):
        ranges = [metadata.row_group(number).column(names.index(name)).statistics for name in equal_to]
        if not all(each and each.has_min_max and each.min == each.max and not each.null_count for each in ranges):
            return []
        if [each.min for each in ranges] == list(equal_to.values()):
            groups.append(number)
    return groups
