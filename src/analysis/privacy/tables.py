"""What a table declares about its columns, and the table as it may be published."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pandas.api import types

from analysis.privacy.rounding import (
    MOST_DIGITS,
    SMALL,
    DisclosureError,
    decimals_for,
    digits_for,
    is_small,
    rounded,
    significant,
    to_decimals,
)

POOLED = "other (rare)"
TOO_FEW = f"withheld: it rests on {SMALL} or fewer people"
UNDECLARED = "a column of whole numbers is withheld, as the notebook does not declare what it counts"
_TOTAL = "all"
_COUNTS = ("n", "people", "cases", "controls", "carriers", "flagged", "tp", "fp", "fn", "tn")
_KEYS = ("threshold", "top", "margin", "age", "year", "bin", "percentile", "left", "right")
_CATEGORIES = ("group", "ancestry")
_IDS = {"id", "iid", "fid", "id1", "id2", "row", "family"}
_COARSE = re.compile(r"(^|_)(p|q|fdr|se)($|_)")  # with an SD or a z beside them, these would give n away
_SHARE = re.compile(r"share|percent|pct|%|proportion|fraction|rate")
_MEAN = re.compile(r"(^|_)mean($|_)")
_STATISTIC = re.compile(
    r"(^|_)(estimate|low|high|share|percent|mean|median|sd|se|p|q|r2?|auc|icc|kappa|rho|power|slope|scale|penalty|alpha"
    r"|probability|correlation|accuracy|density|truth)($|_)"
)
_Z = 1.959964


class Gated(pd.DataFrame):
    """A table that has passed the gate. Selections of it have passed too.

    In the columns `counts` of a private cohort, 20 stands for any count from 1 to 20.
    """

    _metadata: ClassVar[list[str]] = ["counts", "passed"]
    counts: frozenset[Any] = frozenset()
    passed: frozenset[Any] = frozenset()

    @property
    def _constructor(self) -> type[Gated]:
        return Gated

    @classmethod
    def of(cls, table: pd.DataFrame, counts: Collection[Any] = ()) -> Gated:
        gated = cls(table)
        gated.counts, gated.passed = frozenset(counts), frozenset(table.columns)
        return gated


@dataclass(frozen=True)
class Columns:
    """What the columns of a table are. Those that are not named here are labels or statistics."""

    people: Sequence[str] = ()  # counts of people, beside those with a standard name such as `n` or `cases`
    numbers: Sequence[str] = ()  # whole numbers that are not people
    keys: Sequence[str] = ()  # numbers that name a row
    shares: Mapping[str, str] = field(default_factory=dict)  # each with the count that it is a share of
    derived: Callable[[pd.DataFrame], Mapping[str, Any]] | None = None  # other functions of the counts
    rests_on: Sequence[str] = ()  # counts that are not published, but that the row's statistics rest on
    categories: Sequence[str] = ()  # labels that people hold, beside `group` and `ancestry`

    def counts_in(self, table: pd.DataFrame) -> list[str]:
        declared = {*_COUNTS, *self.people, *self.rests_on, *(table.counts if isinstance(table, Gated) else ())}
        named = [name for name in table if name in declared or str(name).startswith("people_")]
        return [name for name in named if name not in self.numbers and _holds_numbers(table[name])]

    def keys_in(self, table: pd.DataFrame) -> list[str]:
        return [name for name in table if name in (*self.keys, *_KEYS) or not _holds_numbers(table[name])]

    def categories_in(self, table: pd.DataFrame) -> list[str]:
        return [name for name in table if name in (*self.categories, *_CATEGORIES)]


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype == object:
        return any(isinstance(cell, Number) and not types.is_bool(cell) and cell == cell for cell in column)
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def _floats(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column).to_numpy(float, na_value=np.nan)


def rounded_rows(table: pd.DataFrame, columns: Columns, *, again: Collection[Any] = ()) -> pd.DataFrame:
    """Return these rows about private people as they may be published. The columns `again` have passed before."""
    if found := _IDS & {str(name).lower() for name in table.columns}:
        raise DisclosureError(f"Rows about single people cannot be published (column {min(found)!r}).")
    counts, keys = columns.counts_in(table), columns.keys_in(table)
    statistics = [name for name in table if name not in (*counts, *keys, *columns.numbers)]
    undeclared = _undeclared(table, [name for name in statistics if name not in (*again, *columns.shares)])
    table = pd.DataFrame(table).assign(**{name: _floats(table[name]) for name in counts})
    table[statistics] = table[statistics].apply(_floats) if statistics else table[statistics]
    fresh = [name for name in counts if name not in again]
    added = [name for name in statistics if name not in again]
    if fresh:
        table = _pooled(table, columns, counts, statistics)

    result = table.assign(**{name: rounded(table[name]) for name in counts})
    digits = digits_for(result[counts].max(axis=1))
    for name in statistics:
        part = str(name).rpartition("_")[2]  # as in `mean_in_cases`
        result[name] = _statistic(table, name, digits_for(result[part]) if part in counts else digits, name in again)
    for name in table.select_dtypes("floating").columns.intersection(list(columns.numbers)):
        result[name] = np.where(table[name] % 1 == 0, table[name], significant(_floats(table[name])))
    lost = np.zeros(len(table), bool)
    for name, whole in (_undeclared_shares(table, added, fresh) | dict(columns.shares)).items():
        if name in table:
            recomputed, too_few = _share(table, name, whole)
            result, lost = result.assign(**recomputed), lost | too_few
    if columns.derived:
        with np.errstate(divide="ignore", invalid="ignore"):
            derived = columns.derived(result)
        result = result.assign(**{name: significant(values) for name, values in derived.items() if name in table})

    too_few = _rests_on_few(table[[name for name in fresh if name in (*_COUNTS, *columns.rests_on)]])
    result.loc[too_few, statistics] = np.nan
    if added and len(fresh) < len(counts):  # a statistic that joins a gated table rests on that table's counts
        few = is_small(table[counts]).any(axis=1)
        lost |= few & result[added].notna().any(axis=1).to_numpy()
        result.loc[few, added] = np.nan
    result[undeclared] = np.nan
    if undeclared or (statistics and (too_few | lost).any()):
        notes = result["note"].astype(object).fillna("") if "note" in result else pd.Series("", result.index, object)
        result["note"] = notes.mask(too_few | lost, TOO_FEW).astype(str) if not undeclared else UNDECLARED
    elif "note" in result:
        notes = result["note"].astype(object)
        result["note"] = notes.mask(too_few & (notes.fillna("") != ""), TOO_FEW).astype("str")
    return result.astype(dict.fromkeys(counts, "Int64"))


def _undeclared(table: pd.DataFrame, statistics: list[str]) -> list[str]:
    """Refuse integers, and return the columns of floats that look like counts.

    Whether floats are whole depends on the data, so they are withheld instead of stopping a study.
    """
    doubtful = []
    for name in statistics:
        kind = types.infer_dtype(table[name])
        if kind not in ("floating", "mixed-integer-float"):
            raise DisclosureError(
                f"Column {name!r} holds whole numbers. Say what they are: people=[{name!r}] if they count people, "
                f"numbers=[{name!r}] if they count anything else, or keys=[{name!r}] if they name a row."
            )
        values = _floats(table[name].dropna())
        values = values[np.isfinite(values)]
        if values.any() and (values % 1 == 0).all() and not _STATISTIC.search(str(name)):
            doubtful.append(name)
    return doubtful


def _undeclared_shares(table: pd.DataFrame, statistics: list[str], counts: list[str]) -> dict[str, str]:
    """Find the columns that are a whole number of people over one of the counts, in every row.

    A setting such as 0.05 may be so by chance, so some value must be less round than a setting would be.
    """
    shares = {}
    for name in statistics:
        values = table[name].to_numpy() / _unit(name)
        steps = 20 if _SHARE.search(str(name)) else 1000
        if _COARSE.search(str(name)) or name == "penalty" or not (values[~np.isnan(values)] >= 0).all():
            continue
        if not (values > 1).any() and not _is_whole(values * steps):
            for count in reversed(counts):
                if _is_whole(values * table[count].to_numpy(), least=1):
                    shares[name] = count
    return shares


def _is_whole(values: np.ndarray, least: int = 0) -> bool:
    """Say whether all the known values are whole numbers, and at least this many of them are not zero."""
    known = values[np.isfinite(values)]
    return bool((np.abs(known - known.round()) < 1e-7).all() and np.count_nonzero(known.round()) >= least)


def _unit(name: str) -> int:
    return 100 if re.search("percent|pct|%", str(name)) else 1


def _pooled(table: pd.DataFrame, columns: Columns, counts: list[str], statistics: list[str]) -> pd.DataFrame:
    """Rename each category that few people hold, and add up the rows that then have the same labels."""
    size = table[[name for name in counts if name not in columns.rests_on] or counts].max(axis=1)
    touched = np.zeros(len(table), bool)
    for name in columns.categories_in(table):
        holders = size.groupby([table[each] for each in ("cohort", name) if each in table]).transform("max")
        rare = is_small(holders) & (table[name] != _TOTAL).to_numpy(bool, na_value=False)
        if rare.any():
            table, touched = table.assign(**{name: table[name].astype(object).mask(rare, POOLED)}), touched | rare
    if not touched.any():
        return table
    labels = [name for name in columns.keys_in(table) if name != "note"]
    pools = table[touched].groupby([table.loc[touched, name].astype(str) for name in labels], dropna=False)
    table = table.copy()
    table.loc[touched, counts] = pools[counts].transform("sum", min_count=1)
    table.loc[table.index[touched][pools.transform("size").to_numpy() > 1], statistics] = np.nan
    return table.drop(index=table.index[touched][pools.cumcount().to_numpy() > 0])


def _rests_on_few(counts: pd.DataFrame) -> np.ndarray:
    """Return whether any count of the row is small, or the rest of `n` beside it is."""
    parts = counts.drop(columns=[name for name in counts if name not in _COUNTS[2:]])
    rest = parts.rsub(counts["n"], axis=0) if "n" in counts else parts
    return np.asarray(is_small(np.hstack([counts, rest])).any(axis=1))


def _statistic(table: pd.DataFrame, name: str, digits: np.ndarray, again: bool) -> np.ndarray:
    values, label = table[name].to_numpy(), str(name)
    decimals = decimals_for(values, 2 if _COARSE.search(label) and "log" not in label else digits)
    if _MEAN.search(label):  # of whole numbers, it is a multiple of 1/n however small it is
        decimals = np.minimum(decimals, digits - 1)
    centre = "estimate" if label in ("ci_low", "ci_high") else re.sub("_(low|high)$", "", label)
    if not again and centre != label and centre in table and types.is_float_dtype(table[centre]):
        # An interval's width is a function of n, so each end keeps two digits of its distance from the estimate.
        with np.errstate(invalid="ignore"):
            distance = values - table[centre].to_numpy()
        coarse = np.maximum(decimals_for(distance, 2), decimals_for(values, 2))
        decimals = np.where(np.isfinite(distance) & (distance != 0), np.minimum(decimals, coarse), decimals)
    return to_decimals(values, decimals)


def _share(table: pd.DataFrame, name: str, whole: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return a share and its interval as they follow from rounded counts, and the rows where it cannot be given."""
    unit = _unit(name)
    share, n = table[name].to_numpy() / unit, table[whole].to_numpy()
    too_few = is_small(share * n) | is_small(n - share * n) | (is_small(n) & ~np.isnan(share))
    ends = ["ci_low", "ci_high"] if name == "estimate" else [f"{name}_low", f"{name}_high"]
    with np.errstate(divide="ignore", invalid="ignore"):
        coarse = np.where(too_few, np.nan, rounded(share * n) / rounded(n))
        recomputed = {name: coarse}
        for end, exact, new in zip(ends, _wilson(share, n), _wilson(coarse, rounded(n)), strict=True):
            if end in table:
                # An interval that is not binomial, such as a cumulative incidence's, keeps its relative width.
                width = np.nan_to_num((table[end].to_numpy() / unit - share) / (exact - share), posinf=1, neginf=1)
                moved = (coarse + np.round(width, 1) * (new - coarse)).clip(0, 1)
                recomputed[end] = np.where(table[end].isna(), np.nan, moved)
    return {each: significant(unit * values, MOST_DIGITS) for each, values in recomputed.items()}, too_few


def _wilson(share: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * np.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return centre - half, centre + half
