"""How two finished runs differ: their settings and inputs, and the results that moved."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.runtime.run_folder import RunFolder

_SETTINGS = ("seed", "study", "parameters", "inputs", "versions")
_NUMERIC_KEYS = ("threshold", "top", "margin")
_MOVES_SHOWN = 5


def compare_runs(first: Path, second: Path, tolerance: float) -> str:
    manifests = [RunFolder(run).read_manifest() for run in (first, second)]
    before, after = (dict(_leaves({key: manifest[key] for key in _SETTINGS})) for manifest in manifests)
    changed = [key for key in before | after if before.get(key) != after.get(key) and key != "study.seed"]
    lines = ["Settings that differ:" if changed else "The settings, inputs and versions are the same."]
    lines += [f"  {key}: {before.get(key, '(unset)'):.40} -> {after.get(key, '(unset)'):.40}" for key in changed]

    names = sorted({file.name for run in (first, second) for file in (run / "tables").glob("*.csv")})
    moves = {name: _table_moves(first / "tables" / name, second / "tables" / name, tolerance) for name in names}
    moved = {name: found for name, found in moves.items() if found}
    lines.append(f"Results that moved, in {len(moved)} of {len(names)} tables:" if moved else "No result moved.")
    for name, (headline, *details) in moved.items():
        lines += [f"  {name}: {headline}", *(f"    {detail}" for detail in details)]
    return "\n".join(lines)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(part, dict) for part in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, f"{key}.{name}".removeprefix("."))
    else:
        yield key, json.dumps(value)


def _table_moves(first: Path, second: Path, tolerance: float) -> list[str]:
    if not (first.exists() and second.exists()):
        return [f"only in the {'first' if first.exists() else 'second'} run"]
    if first.read_bytes() == second.read_bytes():
        return []
    tables = [pd.read_csv(file, keep_default_na=False, na_values=[""]) for file in (first, second)]
    both = pd.concat(tables)
    values = [name for name in both.select_dtypes("number") if name not in _NUMERIC_KEYS]
    keys = [name for name in both if name not in (*values, "note")]
    before, after = (_by_row_name(table.reindex(columns=both.columns), keys)[values] for table in tables)
    shared = before.index.intersection(after.index)
    old, new = (table.loc[shared].to_numpy(float) for table in (before, after))
    moved = ~np.isclose(old, new, rtol=0, atol=tolerance, equal_nan=True)
    gone, added = len(before) - len(shared), len(after) - len(shared)
    if not (moved.any() or gone or added):
        return []
    size = np.where(moved, np.nan_to_num(np.abs(new - old), nan=np.inf), -1)
    if "estimate" in values and moved[:, values.index("estimate")].any():
        size[:, np.array(values) != "estimate"] = -1
    largest = [divmod(int(at), len(values)) for at in np.argsort(-size, axis=None, kind="stable")[:_MOVES_SHOWN]]
    return [
        f"{moved.any(axis=1).sum()} of {len(shared)} shared rows moved; {gone} gone, {added} new",
        *(f"{shared[r]}: {values[c]} {old[r, c]:.5g} -> {new[r, c]:.5g}" for r, c in largest if size[r, c] >= 0),
    ]


def _by_row_name(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    rows = (zip(keys, row, strict=True) for row in table[keys].to_numpy(object))
    names = pd.Series([", ".join(f"{key} {part}" for key, part in row if pd.notna(part)) or "row" for row in rows])
    repeat = names.groupby(names).cumcount()
    return table.set_axis(
        [f"{name} #{number + 1}" if number else name for name, number in zip(names, repeat, strict=True)]
    )
