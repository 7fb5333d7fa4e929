"""Reads back the tables that were written as CSV, and stacks those of one name."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.report.text import from_spreadsheet_text
from analysis.runtime.errors import suggestion

if TYPE_CHECKING:
    import pandas as pd


def read_table(file: Path) -> pd.DataFrame:
    """Read a table that a run wrote, keeping names such as `NA` and `007` as text."""
    import pandas as pd  # the runner stacks tables without it

    names = dict.fromkeys(("trait", "cohort", "group", "discovery", "score"), from_spreadsheet_text)
    return pd.read_csv(file, converters=names, keep_default_na=False, na_values=[""])


def stacked(paths: list[Path]) -> bytes:
    """Put the tables of one name from several stages one under the other."""
    if paths[0].suffix != ".csv":
        raise ValueError(f"Two stages both write {paths[0].name}: give one of them another name.")
    tables = [csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"))) for path in paths]
    text = io.StringIO()
    columns = dict.fromkeys(name for table in tables for name in table.fieldnames or [])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(row for table in tables for row in table)
    return text.getvalue().encode()


class Tables(Mapping[str, "pd.DataFrame"]):
    """It holds the CSV files of these folders by name, and reads each when asked. A later folder comes first."""

    def __init__(self, *folders: Path) -> None:
        self._files = {file.stem: file for folder in folders for file in sorted(folder.glob("*.csv"))}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._files:
            raise KeyError(f"The run has no table {name!r}. {suggestion(name, self._files)}")
        return read_table(self._files[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self._files)})"
