"""A table that has passed the gate: as CSV, as HTML, and whole for the page that sorts and filters it."""

import html
import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from analysis.privacy.rounding import SMALL_TEXT
from analysis.report.names import PROSE_COLUMNS, heading, prose, value_name
from analysis.report.text import spreadsheet_text
from analysis.runtime.files import write_text

ROWS_SHOWN = 24
_ROWS_WHEN_CUT = 15
_LONG_TEXT = 24
_P_VALUE = re.compile(r"(^|_)(p|q|fdr)($|_)")
_NOT_QUANTITIES = ("year", "pos", "seed")
_FILE_COLUMNS = ("file", "export")
_SHARED_FILE = re.compile(r"(weights|tables)(/[\w+-][\w.+-]*)+")


@dataclass(frozen=True)
class _Column:
    """A column as its reader sees it. `name` is the CSV's, and `texts` has one for each row."""

    name: str
    heading: str
    numeric: bool
    texts: list[str]

    @property
    def links(self) -> bool:
        return self.name in _FILE_COLUMNS and all(_SHARED_FILE.fullmatch(text) for text in self.texts if text)


def csv_text(table: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:
        return spreadsheet_text(cell) if isinstance(cell, str) else cell

    safe = pd.DataFrame(table)
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and (cells := table.iloc[:, at].tolist()) != [*map(inert, cells)]:
            safe.isetitem(at, [*map(inert, cells)])
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, csv_text(table))


def table_html(table: pd.DataFrame, caption: str, own: Collection[str] = ()) -> tuple[str, str]:
    """Return the first rows as escaped HTML, and as plain text. Headings that are a user's `own` names are kept."""
    cut = ""
    if len(table) > ROWS_SHOWN:
        cut = f' <span class="cut">The first {_ROWS_WHEN_CUT} of {len(table):,} rows.</span>'
        table = table.head(_ROWS_WHEN_CUT)
    table, notes = _numbered_notes(table)
    columns = _columns(table, own)
    head = "".join(f'<th scope="col" {_alignment(each)}>{html.escape(each.heading)}</th>' for each in columns)
    cells = zip(*map(_cells, columns), strict=True)
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    across = f'<tr><td colspan={len(columns) or 1} style="text-align:left">{{}}</td></tr>'.format
    foot = "".join(across(html.escape(prose(note, own))) for note in notes)
    rows = f"<thead><tr>{head}</tr></thead><tbody>{body or across('No rows.')}</tbody>"
    rows += f"<tfoot>{foot}</tfoot>" if foot else ""
    markup = f"<table><caption>{html.escape(caption)}{cut}</caption>{rows}</table>"
    return markup, f"{caption} ({', '.join(map(str, table.columns))})"


def table_script(table: pd.DataFrame, own: Collection[str] = ()) -> str:
    """Return every row as a script, which is the one kind of data that a page may load from a disk.

    Each column lists its distinct texts once, and then which of them each row has.
    """
    columns = []
    for column in _columns(table, own):
        rows, texts = pd.factorize(np.array(column.texts, dtype=object))
        described = {"name": column.name, "heading": column.heading, "numeric": column.numeric, "links": column.links}
        columns.append(described | {"texts": texts.tolist(), "rows": rows.tolist()})
    text = json.dumps(columns, separators=(",", ":")).replace("<", "\\u003c")
    return f"document.currentScript.columns = {text};\n"


def _numbered_notes(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Notes are long and repeat, so each stands once at the table's foot."""
    texts = table["note"].astype(object).fillna("") if "note" in table else []
    marks = {note: f"[{number}]" for number, note in enumerate(dict.fromkeys(filter(None, texts)), 1)}
    if not marks:
        return table.drop(columns="note", errors="ignore"), []
    return table.assign(note=[marks.get(note) for note in texts]), [f"{mark} {note}" for note, mark in marks.items()]


def _alignment(column: _Column) -> str:
    return f'style="text-align:{"right" if column.numeric else "left"}"'


def _cells(column: _Column) -> list[str]:
    cells, links = [], column.links
    for text in column.texts:
        long = " data-long" if len(text) > _LONG_TEXT and not column.numeric else ""
        content = f'<a href="../{quote(text)}" download>{text}</a>' if links and text else html.escape(text)
        cells.append(f"<td {_alignment(column)}{long}>{content}</td>")
    return cells


def _columns(table: pd.DataFrame, own: Collection[str]) -> list[_Column]:
    """Put each estimate and its interval in one column, and leave out columns with nothing in them."""
    intervals = _intervals(table)
    ends = {name for pair in intervals.values() for name in pair}
    columns = []
    for label, values in table.items():
        name = str(label)
        if name in intervals:
            rows = table[[name, *intervals[name]]].to_numpy(float, na_value=np.nan).tolist()
            texts = [with_interval(*row) for row in rows]
            columns.append(_Column(name, f"{heading(name, own)} (95% interval)", True, texts))
        elif name not in ends:
            numeric = _is_numeric(values) or (values.dtype == object and values.isin([SMALL_TEXT]).any())
            texts = _texts(values, name)
            if name in PROSE_COLUMNS:
                texts = list(map({text: prose(text, own) for text in set(texts)}.__getitem__, texts))
            columns.append(_Column(name, heading(name, own), bool(numeric), texts))
    return [each for each in columns if any(each.texts)] or columns


def _is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def _intervals(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Find the two ends of each estimate: `X_low` and `X_high` are of `X`.

    `ci_low` and `ci_high` are of `estimate`, or else of the number that stands before them.
    """
    names = [str(name) for name, values in table.items() if _is_numeric(values)]
    found = {name: (f"{name}_low", f"{name}_high") for name in names}
    if "ci_low" in names:
        before = [str(name) for name in table.columns[: table.columns.get_loc("ci_low")] if name != "se"]
        measured = [name for name in before[-1:] if name in names and pd.api.types.is_float_dtype(table[name])]
        found |= dict.fromkeys(["estimate"] if "estimate" in names else measured, ("ci_low", "ci_high"))
    return {name: ends for name, ends in found.items() if set(ends) <= set(names)}


def with_interval(estimate: float, low: float, high: float) -> str:
    """The digits depend on these three numbers alone, so a result reads the same in every table."""
    sizes = [abs(each) for each in (estimate, low, high) if math.isfinite(each) and each]
    size = sorted(sizes)[1] if len(sizes) == 3 else next(iter(sizes), 1)
    power = math.floor(math.log10(size))
    form = "z.2g" if power < -4 else f"z,.{max(0, 2 - power if power >= -1 else 1 - power)}f"
    middle, start, end = ("" if math.isnan(each) else format(each, form) for each in (estimate, low, high))
    return f"{middle} ({start} to {end})".strip().replace("inf", "∞") if start and end else middle


def _texts(column: pd.Series, name: str) -> list[str]:
    """Numbers of similar size share their decimals, so that they line up."""
    decimals = None
    if _is_numeric(column):
        sizes = np.abs(column.to_numpy(float, na_value=np.nan))
        sizes = sizes[np.isfinite(sizes)]
        if (sizes % 1 == 0).all():
            decimals = 0
        elif sizes.max() >= 1e-3 and not _P_VALUE.search(name) and np.median(sizes[sizes > 0]) > sizes.max() / 100:
            decimals = max(0, (3 if 1 <= sizes.max() < 2 else 2) - math.floor(math.log10(sizes.max())))
    if column.dtype == object:
        return [_cell(value, name, decimals) for value in column]
    values = column.tolist()
    texts = {value: _cell(value, name, decimals) for value in set(values)}
    return [texts[value] for value in values]


def _cell(value: Any, column: str, decimals: int | None) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else _number(value, column, decimals)
    if pd.api.types.is_list_like(value):
        return value_name(column, ", ".join(map(str, value)))
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    return _number(value, column, decimals) if pd.api.types.is_number(value) else value_name(column, str(value))


def _number(value: float, column: str, decimals: int | None) -> str:
    if column in _NOT_QUANTITIES:
        return f"{value:.0f}"
    if decimals is None and abs(value) < 1000:
        return f"{value:.3g}"
    return f"{value:z,.{decimals or 0}f}"
