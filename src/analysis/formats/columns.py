"""This module finds a column whatever its letter case, spacing and punctuation."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from analysis.runtime.errors import InputError

LISTED_COLUMNS = 15


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def find_column(names: Iterable[str], *spellings: str) -> str | None:
    """Find the column that has the earliest of `spellings`. An exact match beats a loose one."""
    present = list(names)
    loose = {column_key(name): name for name in reversed(present) if column_key(name)}
    for spelling in spellings:
        if spelling in present:
            return spelling
        if column_key(spelling) in loose:
            return loose[column_key(spelling)]
    return None


def require_column(names: Iterable[str], wanted: str, path: Path) -> str:
    present = list(names)
    if found := find_column(present, wanted):
        return found
    nearest = difflib.get_close_matches(wanted, present, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"its columns are {listing(present)}"
    raise InputError(f"{path}: there is no column {wanted!r}; {hint}")


def listing(names: Iterable[str]) -> str:
    present = list(names)
    return ", ".join(present[:LISTED_COLUMNS]) + (", ..." if len(present) > LISTED_COLUMNS else "")
