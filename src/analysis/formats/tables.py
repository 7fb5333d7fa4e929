"""This module reads any table as people save it: delimited text (plain or compressed), a spreadsheet or Parquet."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from analysis.formats.cells import MISSING, clean_text, is_bare, with_numbers
from analysis.formats.columns import column_key, listing, require_column
from analysis.formats.dialect import (
    HEAD_ROWS,
    MAX_LINE_LENGTH,
    SPACES,
    Dialect,
    is_number,
    line_too_long,
    locate_header,
    not_utf8,
    open_bytes,
    text_dialect,
)
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import PLACEHOLDER, chromosome_files

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_BLOCK = 2 * MAX_LINE_LENGTH


def read_table(
    path: Path | str,
    *,
    text_columns: Iterable[str] = (),
    columns: Iterable[str] | None = None,
    header: bool = True,
    first_names: Sequence[str] = (),
    rows: int | None = None,
) -> pd.DataFrame:
    """Read a table, or join end to end the files that a path with `{chrom}` finds.

    Columns that hold only numbers become numbers, except `text_columns`, and the rest are trimmed text. `columns`
    picks some, and both lists match names loosely. Without a `header` the names are column_1, column_2 and so on, and
    `first_names` rename the leading columns. `rows` reads no more than so many. A `#` is taken off the header, and
    unnamed columns and empty rows are left out.
    """
    files = table_files(Path(path))[: 1 if rows else None]
    wanted, text = None if columns is None else list(columns), list(text_columns)
    tables = [_read_file(file, text, wanted, header, first_names, rows) for file in files]
    for file, table in zip(files, tables, strict=True):
        if set(table) != set(tables[0]):
            raise InputError(f"{file}: its columns are {listing(table)}, but {files[0].name} has {listing(tables[0])}")
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)


def table_files(path: Path) -> list[Path]:
    """List the files behind a path, which may have `{chrom}` in it."""
    files = chromosome_files(path)
    if PLACEHOLDER in str(files[0]):
        raise InputError(f"{path}: no file matches, with 1, 2, ... in place of {PLACEHOLDER}. Check the path.")
    return files


def _read_file(
    path: Path,
    text_columns: list[str],
    columns: list[str] | None,
    header: bool,
    first_names: Sequence[str],
    rows: int | None,
) -> pd.DataFrame:
    dialect, cells = _open(path, header)
    dialect = replace(dialect, names=[*first_names, *dialect.names[len(first_names) :]])
    names = [name for name in dict.fromkeys(dialect.names) if name]
    if columns is not None:
        names = list(dict.fromkeys(require_column(names, name, path) for name in columns))
    text_keys = {column_key(name) for name in text_columns}
    as_text = {name for name in names if column_key(name) in text_keys}
    chosen = set(names)
    fields = {str(number): name for number, name in enumerate(dialect.names) if name in chosen}
    delimited = path.suffix.lower() not in (*PARQUET, *SPREADSHEETS)
    if path.suffix.lower() in PARQUET:
        cells = _parquet_cells(path, fields)
    elif delimited:
        cells = _text_cells(path, dialect, fields, as_text, rows)
    assert cells is not None
    found = _named_columns(cells.slice(0, rows), fields, as_text, path, delimited=delimited)
    typed = with_numbers(
        {name: found[name] for name in names if name not in as_text}, semicolons=dialect.delimiter == ";"
    )
    return pa.table({name: typed.get(name, found[name]) for name in names}).to_pandas(date_as_object=False)


def table_columns(path: Path | str, *, header: bool = True) -> list[str]:
    """Return the names that `read_table` would give, from the top of the file alone."""
    return [name for name in dict.fromkeys(_open(Path(path), header)[0].names) if name]


def table_preamble(path: Path) -> tuple[str, ...]:
    """Return the lines above the header."""
    return _open(path, header=True)[0].preamble


def headless_table(path: Path, *, number_at: int) -> pd.DataFrame | None:
    """Read the table, with two columns of text first, only if its first row has a number in place of a heading."""
    dialect, _ = _open(path, header=True)
    if not any(map(is_number, dialect.names[number_at : number_at + 1])):
        return None
    return read_table(path, header=False, text_columns=["column_1", "column_2"])


def _open(path: Path, header: bool) -> tuple[Dialect, pa.Table | None]:
    path = table_files(path)[0]
    suffix = path.suffix.lower()
    if suffix not in (*SPREADSHEETS, *PARQUET) or not path.is_file():
        return text_dialect(path, header=header), None
    if suffix in SPREADSHEETS:
        return _spreadsheet(path, header)
    return Dialect([name.strip() for name in _parquet(path).schema_arrow.names], 0), None


def _parquet(path: Path) -> Any:
    from pyarrow import parquet

    try:
        return parquet.ParquetFile(path)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{path}: the Parquet file is truncated or damaged ({error}); copy it again") from error


def _parquet_cells(path: Path, fields: dict[str, str]) -> pa.Table:
    with _parquet(path) as file:
        stored = file.schema_arrow.names
        return file.read([stored[int(field)] for field in fields]).rename_columns(list(fields))


def _spreadsheet(path: Path, header: bool) -> tuple[Dialect, pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            sheets = {sheet.name: content for sheet in opened if (content := sheet.to_python())}
    except CalamineError as error:
        raise InputError(f"{path}: the spreadsheet cannot be opened ({error}); save it again, or as CSV") from error
    tables = {name: cells for name, cells in sheets.items() if len(cells) > 1 and len(cells[0]) > 1} or sheets
    if len(tables) != 1:
        raise InputError(
            f"{path}: {len(tables)} sheets hold a table ({', '.join(tables)}); save the one you mean alone"
        )
    rows = [[_cell_text(cell) for cell in row] for row in next(iter(tables.values()))]
    dialect = locate_header(
        [[] if row[0].startswith("#") and not any(row[1:]) else row for row in rows[:HEAD_ROWS]], header=header
    )
    if dialect is None:
        raise InputError(f"{path}: no header was found in the first {HEAD_ROWS} rows")
    body = rows[dialect.skip :]
    cells = {str(number): pa.array([row[number] for row in body], pa.string()) for number in range(len(dialect.names))}
    return replace(dialect, preamble=tuple(row[0] for row in rows[: dialect.skip - header])), pa.table(cells)


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def _text_cells(path: Path, dialect: Dialect, fields: dict[str, str], as_text: set[str], rows: int | None) -> pa.Table:
    """Arrow types the columns as it reads. The rare file with uneven rows is read again, to pass or name them."""
    strings = [field for field, name in fields.items() if name in as_text or dialect.commas]
    convert = csv.ConvertOptions(
        include_columns=list(fields),
        column_types=dict.fromkeys(strings, pa.large_string()),
        null_values=MISSING,
        strings_can_be_null=True,
        true_values=[],
        false_values=[],
    )
    uneven: list[Any] = []

    def pass_over_blanks(row: Any) -> str:
        if not row.text.strip(f" \t{dialect.delimiter}\x1a") or row.text.startswith("#"):
            return "skip"
        uneven.append(row)
        return "error"

    def read(*, careful: bool) -> pa.Table:
        names = [str(number) for number in range(len(dialect.names))]
        options = csv.ReadOptions(
            skip_rows=dialect.skip, column_names=names, block_size=_BLOCK, use_threads=not careful
        )
        parse = csv.ParseOptions(
            delimiter=dialect.delimiter,
            newlines_in_values=careful,
            invalid_row_handler=pass_over_blanks if careful else None,
        )
        with open_bytes(path) as whole:
            stream = pa.BufferReader(b"".join(islice(io.BufferedReader(whole), dialect.skip + rows))) if rows else whole
            squeeze = dialect.padded or (careful and dialect.delimiter == SPACES)
            return csv.read_csv(_single_spaced(stream) if squeeze else stream, options, parse, convert)

    for careful in (False, True):
        try:
            return read(careful=careful)
        except pa.ArrowInvalid as error:
            failure = str(error)
    if uneven:
        row = uneven[0]
        raise InputError(
            f"{path}: row {row.number} has {row.actual_columns} fields, not {row.expected_columns}: {row.text[:60]!r}. "
            "If the file is truncated, copy it again; otherwise mend or remove that row"
        )
    if "UTF8" in failure:
        raise not_utf8(path)
    raise line_too_long(path) if "straddl" in failure else InputError(f"{path}: there are no rows to read ({failure})")


def _single_spaced(stream: pa.NativeFile) -> pa.BufferReader:
    """Separate by one space the fields that were aligned with runs of spaces and tabs."""
    source, squeezed = io.BufferedReader(stream), pa.BufferOutputStream()
    while block := source.read(_BLOCK) + source.readline(_BLOCK):
        codes = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
        for neighbour in (-1, 1):
            beside_gap = np.roll(codes, neighbour) <= ord(" ")
            beside_gap[min(neighbour, 0)] = True
            codes = codes[(codes != ord(" ")) | ~beside_gap] if len(codes) else codes
        squeezed.write(codes)
    return pa.BufferReader(squeezed.getvalue())


def _named_columns(
    cells: pa.Table, fields: dict[str, str], as_text: set[str], path: Path, *, delimited: bool
) -> dict[str, pa.ChunkedArray]:
    found: dict[str, pa.ChunkedArray] = {}
    for field, name in fields.items():
        column = cells[field]
        if pa.types.is_binary(column.type):
            raise not_utf8(path)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if name in as_text or column.type in (pa.string(), pa.large_string(), pa.string_view()):
            column = column.cast(pa.large_string()) if delimited and is_bare(column) else clean_text(column)
        elif pa.types.is_null(column.type) or pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        if not found.setdefault(name, column).equals(column) and found[name] is not column:
            raise InputError(f"{path}: two different columns are named {name!r}; rename one")
    return _without_filler_rows(found)


def _without_filler_rows(columns: dict[str, pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """Drop empty rows, the repeated headers of files that were joined end to end, and a last row of totals."""
    filler = []
    first = next(iter(columns.values()), None)
    if first is not None and len(first) and str(first[-1].as_py()).lower().rstrip(":") in _TOTALS:
        filler.append(np.arange(len(first)) == len(first) - 1)
    if all(column.null_count for column in columns.values()):
        filler.append(np.all([column.is_null().to_numpy() for column in columns.values()], axis=0))
    if all(pa.types.is_large_string(column.type) for column in columns.values()):
        headings = [pc.equal(pc.utf8_ltrim(column, "#"), name).fill_null(False) for name, column in columns.items()]
        filler.append(np.all([heading.to_numpy() for heading in headings], axis=0))
    if not np.any(filler):
        return columns
    return {name: column.filter(~np.any(filler, axis=0)) for name, column in columns.items()}
