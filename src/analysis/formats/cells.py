"""This module turns a table's cells into text, numbers and dates, and refuses those that are ambiguous."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.runtime.errors import InputError

MISSING = ["", ".", "NA", "na", "N/A", "n/a", "#NA", "#N/A", "NaN", "nan", "-nan", "NAN", "NULL", "null", "<NA>"]

_DECIMAL_COMMA = r"^[-+]?(\d*,\d+|\d+)([eE][-+]?\d+)?$|^[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+$"
_GROUPED = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d{1,3})(\.\d+)?$"
_POINTS_GROUPED = r"^[-+]?([1-9]\d{0,2}(\.\d{3})*|0)$"
_SAMPLE = 200


def clean_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim each cell, and make it null where it says that it is missing."""
    if pa.types.is_floating(column.type):
        with contextlib.suppress(pa.ArrowInvalid):
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    missing = pc.is_in(text, pa.array(MISSING))
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def is_bare(text: pa.ChunkedArray) -> bool:
    """Tell whether the text is all visible ASCII, which is far quicker to see than trimming is to do."""
    contents = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in text.chunks)
    return all(codes.min(initial=127) > ord(" ") for codes in contents)


def with_numbers(columns: dict[str, pa.ChunkedArray], *, semicolons: bool) -> dict[str, pa.ChunkedArray]:
    """Convert the text columns that hold only numbers. One whose commas could be read two ways stays text."""
    text = {name: column for name, column in columns.items() if pa.types.is_large_string(column.type)}
    plain = {name: parsed for name, column in text.items() if (parsed := _parsed(column)) is not None}
    rest = {name: column for name, column in text.items() if name not in plain}
    decimal = {name for name, column in rest.items() if _all_match(column, _DECIMAL_COMMA)}
    grouped = {name for name, column in rest.items() if _all_match(column, _GROUPED)}
    converted = columns | plain
    uses_points = bool(grouped - decimal) or any(_has_fractions(column) for column in converted.values())
    uses_commas = bool(decimal - grouped) or (semicolons and bool(decimal) and not uses_points)
    for name in decimal | grouped:
        if name not in grouped or (name in decimal and uses_commas):
            converted[name] = _parsed(pc.replace_substring(pc.replace_substring(text[name], ".", ""), ",", "."))
        elif name not in decimal or uses_points:
            converted[name] = _parsed(pc.replace_substring(text[name], ",", ""))
    for name, column in text.items() if uses_commas else ():
        if _all_match(column, _POINTS_GROUPED):  # Beside decimal commas, 1.234 is a thousand and more.
            converted[name] = _parsed(pc.replace_substring(column, ".", ""))
    return converted


def _parsed(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for kind in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            pc.replace_substring(text[:_SAMPLE], "−", "-").cast(kind)
            return pc.replace_substring(text, "−", "-").cast(kind if text.null_count < len(text) else pa.float64())
    return None


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (text[:_SAMPLE], text))


def _has_fractions(column: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(column.type) and bool(pc.any(pc.not_equal(column, pc.floor(column))).as_py())


def by_distinct(values: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Return `convert(values)`, computed once for each distinct value."""
    codes, uniques = pd.factorize(values, use_na_sentinel=False)
    distinct = pd.Series(uniques)
    converted = convert(distinct)
    if converted.equals(distinct):
        return values
    return pd.Series(converted.array.take(codes), index=values.index, name=values.name)


def single_ids(ids: pd.Series) -> pd.Series:
    """Turn `7_7` into `7` if every ID is doubled so, as PLINK's exports are when FID and IID are the same."""
    for sample in (ids.iloc[:1], ids):
        halves = sample.map(lambda text: text[: len(text) // 2], na_action="ignore").astype("str")
        if not len(sample) or not (halves + "_" + halves == sample).all():
            return ids
    return halves


def bad_value(path: Path, values: pd.Series, bad: pd.Series | np.ndarray, problem: str) -> InputError:
    """Build an error that names the first offending cell."""
    row = int(np.argmax(np.asarray(bad, bool)))
    value = values.iloc[row]
    shown = "an empty cell" if pd.isna(value) else repr(value[:60]) if isinstance(value, str) else str(value)
    return InputError(f"{path}: column {values.name!r} holds {shown} in data row {row + 1}, {problem}")


def is_label(values: pd.Series) -> bool:
    """Tell whether a column is text without any number, unlike a column of numbers with a slip in it."""
    return not pd.api.types.is_numeric_dtype(values) and not values.astype("str").str.match(r"[-+]?[\d.,]+$").any()


def numbers(values: pd.Series, path: Path) -> pd.Series:
    """Parse floats, with NaN where they are missing, and refuse anything else."""
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(float)
    text = values.astype("str")
    with contextlib.suppress(pa.ArrowInvalid):
        return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), text.index, name=text.name)
    parsed = pd.to_numeric(text, errors="coerce").astype(float)
    unread = text.notna() & parsed.isna()
    if (words := unread & ~text.str.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?")).any():
        raise bad_value(path, text, words, "which is not a number; correct it, or leave the cell empty")
    if unread.any():
        fix = "write numbers as 1234.5, without thousands separators"
        raise bad_value(path, text, unread, f"whose separator could mark decimals or thousands; {fix}")
    return parsed


def dates(values: pd.Series, path: Path) -> pd.Series:
    """Parse year-first dates, or day and month in the one order that fits the whole column."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None)
    text = by_distinct(values.astype("str"), lambda cells: cells.str.replace(r"[T ]\d\d?:\d\d.*$", "", regex=True))
    text = by_distinct(text, lambda cells: cells.str.replace(r"[-./, ]+", "-", regex=True))
    orders = ["%Y-%m-%d", "%Y%m%d", "%Y-%m", "%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"]
    orders += ["%d-%b-%Y", "%d-%b-%y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]
    distinct = pd.Series(text.dropna().unique())
    readings = {order: pd.to_datetime(distinct, format=order, errors="coerce") for order in orders}
    best, *others = sorted(readings, key=lambda order: readings[order].isna().sum())
    unread = readings[best].isna()
    if unread.any():
        raise bad_value(
            path, values, text.isin(distinct[unread]), "which is not a date like the others; write YYYY-MM-DD"
        )
    for other in others:
        if readings[other].notna().all() and (differs := readings[other] != readings[best]).any():
            raise bad_value(
                path, values, text.isin(distinct[differs]), "whose day and month could be either; write YYYY-MM-DD"
            )
    return pd.to_datetime(text, format=best)
