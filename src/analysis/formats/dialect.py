"""This module finds where the header and the cells are in a text table: delimiter, title rows, comments."""

import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from analysis.formats.cells import MISSING
from analysis.runtime.errors import InputError

MAX_LINE_LENGTH = 1_000_000
MAX_COMMENT_LINES = 50_000
MAX_COLUMNS = 50_000
MAX_TITLE_ROWS = 29
HEAD_ROWS = 60
_SEARCHED_ROWS = 1000
SPACES = " "

_COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_DELIMITERS = ("\t", ";", ",", "|", SPACES)
_COMMENT = re.compile(r'"?#(#|\s|$|.*=)|"?sep=.$|(track|browser) ')
_INTERVAL = re.compile(r".*\..*,.*\.")  # such as 0.9,1.2
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    """A dialect says where a table starts in its file, and how its cells are separated."""

    names: list[str]  # one for each field of a row; empty where the header names none
    skip: int  # lines before the first row of data
    delimiter: str = ","
    padded: bool = False  # fields are separated by runs of spaces and tabs
    commas: bool = False  # numbers may be written with commas, so a point is no sure decimal
    preamble: tuple[str, ...] = ()  # the lines above the header


@contextmanager
def open_bytes(path: Path) -> Iterator[pa.NativeFile]:
    """Open the decompressed content. A file that is absent, cut short or not text becomes an InputError."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with pa.input_stream(path, compression=_COMPRESSIONS.get(path.suffix.lower())) as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except PermissionError as error:
        raise InputError(f"{path}: you have no permission to read it") from error
    except (OSError, zlib.error) as error:
        raise InputError(f"{path}: the file is truncated or damaged ({error}); copy or download it again") from error


def not_utf8(path: Path) -> InputError:
    return InputError(
        f"{path}: this is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx, or, if it is compressed, "
        f"end its name in one of {', '.join(_COMPRESSIONS)}"
    )


def line_too_long(path: Path) -> InputError:
    return InputError(f"{path}: a line is longer than the limit of {MAX_LINE_LENGTH:,} characters; is it a table?")


def text_dialect(path: Path, *, header: bool = True) -> Dialect:
    lines = _head(path)
    content = ["" if _COMMENT.match(line) else line for line in lines]
    possible = [delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in content)]
    readings = [reading for delimiter in possible if (reading := _reading(content, delimiter, header))]
    if readings:
        dialect = max(readings, key=lambda reading: reading[0])[1]
    else:
        dialect = locate_header([[line.strip().strip('"')] for line in content], header=header) or _no_table(path)
    if dialect.delimiter == SPACES or len(dialect.names) == 1:
        dialect = _table_below_titles(path, dialect, header) or dialect
    if len(dialect.names) > MAX_COLUMNS:
        raise InputError(f"{path}: {len(dialect.names):,} columns are more than the limit of {MAX_COLUMNS:,}")
    padded = dialect.delimiter == SPACES and any(re.search(r"^ |  |\t| $", line) for line in content)
    return replace(dialect, padded=padded, preamble=tuple(lines[: dialect.skip - header]))


def locate_header(rows: list[list[str]], *, header: bool = True) -> Dialect | None:
    """Find the first row that spans the table. Titles and empty rows above it are passed over."""
    used = [(number, row) for number, row in enumerate(rows) if any(row)]
    if not used:
        return None
    width = Counter(len(row) for _, row in reversed(used)).most_common(1)[0][0]
    fullest = max(_filled(row) for _, row in used if len(row) == width)
    for place, (number, row) in enumerate(used):
        if not header and len(row) == width and 2 * _filled(row) > fullest:
            last = max(column for _, cells in used[place:] for column, cell in enumerate(cells) if cell)
            return Dialect([f"column_{column + 1}" * (column <= last) for column in range(width)], number)
        if not header or 2 * _filled(row) <= fullest or any(row[width:]):
            continue
        below = [cells for _, cells in used[place + 1 :]]
        if len(below) > 1 and _only_words(below[0]) and all(map(_has_number, below[1:])):
            continue  # A title, or group headings, as wide as the header beneath.
        if len(row) == width - 1 and below and not any(any(cells[width - 1 :]) for cells in below):
            row = [*row, ""]
        elif len(row) == width - 1 and below and _has_number(below[0]):
            row = ["", *row]  # R's write.table gives the row names no heading
        if len(row) >= width:
            return Dialect([row[0].removeprefix("#").strip(), *row[1:width]], number + 1)
    return None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _table_below_titles(path: Path, taken: Dialect, header: bool) -> Dialect | None:
    """Find a delimited table under so many lines of text that the text was taken for the table."""
    lines = ["" if _COMMENT.match(line) else line for line in _head(path, _SEARCHED_ROWS)]
    used = [number for number, line in enumerate(lines) if line.strip()]
    for delimiter in "\t;,":
        rows = list(takewhile(lambda number, mark=delimiter: mark in lines[number], reversed(used)))  # type: ignore[misc]
        if len(rows) < 2 or rows[-1] < taken.skip or 1 < len(lines[rows[0]].split()) == len(taken.names):
            continue
        if (titles := len(used) - len(rows)) > MAX_TITLE_ROWS:
            raise InputError(
                f"{path}: {titles} title rows above the header are more than the limit of {MAX_TITLE_ROWS}; "
                "remove them, or start each with `# `"
            )
        reading = _reading([""] * rows[-1] + lines[rows[-1] :], delimiter, header)
        return reading[1] if reading else None
    return None


def _no_table(path: Path) -> Dialect:
    raise InputError(f"{path}: the file holds no table; it needs a header row and rows of values")


def _head(path: Path, most_rows: int = HEAD_ROWS) -> list[str]:
    lines: list[str] = []
    rows = 0
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        while rows < most_rows and (line := text.readline(MAX_LINE_LENGTH + 1)):
            if len(line) > MAX_LINE_LENGTH:
                raise line_too_long(path)
            if "\0" in line:
                raise not_utf8(path)
            if len(lines) > MAX_COMMENT_LINES:
                raise InputError(f"{path}: no table starts within the limit of {MAX_COMMENT_LINES:,} lines")
            lines.append(line.rstrip("\n"))
            rows += bool(line.strip()) and not _COMMENT.match(line)
    return lines


def _reading(lines: list[str], delimiter: str, header: bool) -> tuple[tuple[bool, bool, int], Dialect] | None:
    """Return the dialect under one delimiter, and how convincing it is."""
    if delimiter == SPACES:
        lines = [" ".join(line.split()) for line in lines]
    try:
        rows = [[cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])] for line in lines]
    except csv.Error:
        return None
    dialect = locate_header(rows, header=header)
    if dialect is None or len(dialect.names) < 2:
        return None
    table = rows[dialect.skip - header :]
    if delimiter == SPACES and any(cell.endswith((",", ";")) for row in table[:2] for cell in row):
        return None
    named = not _has_number(dialect.names)
    fitting = sum(len(row) >= len(dialect.names) for row in table)
    commas = delimiter == ";" or any(
        "," in cell and is_number(cell) and not _INTERVAL.match(cell) for row in table for cell in row
    )
    return (named, delimiter == "\t", fitting), replace(dialect, delimiter=delimiter, commas=commas)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _only_words(row: list[str]) -> bool:
    return not any(cell in MISSING or not cell.lstrip("#")[:1].isalpha() for cell in row)


def _has_number(row: list[str]) -> bool:
    return any(map(is_number, row))
