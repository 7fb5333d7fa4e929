"""A reader returns a DataFrame that carries a record of how its file was read."""

from typing import Self

import pandas as pd


class FileTable[Reading](pd.DataFrame):
    """A table's `reading` describes its file. Any table derived from it is a plain DataFrame."""

    _metadata = ["reading"]
    reading: Reading

    @classmethod
    def of(cls, table: pd.DataFrame, reading: Reading) -> Self:
        described = cls(table)
        described.reading = reading
        return described

    def __repr__(self) -> str:
        return f"{self.reading}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(str(self.reading))}</pre>{super()._repr_html_() or ''}"
