"""This is the one way to store a fitted model: a folder of open files, whose suffixes say what they hold.

| Suffix | Written from | Read as |
|---|---|---|
| `.parquet` | a table | a table |
| `.npy` | an array | an array |
| `.npz` | a dataclass or dictionary of arrays; or a sparse array | a dictionary of arrays; or a sparse array |
| `.json` | dictionaries, lists, dataclasses, text and numbers | dictionaries, lists, text and numbers |
"""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic

FORMAT = 1


def save_model(folder: Path, parts: Mapping[str, Any]) -> None:
    """Write each part under its file name, in order. A part that is None is left out."""
    for name, part in parts.items():
        if part is not None:
            with atomic(folder / name) as partial:
                _write(partial, part)


def load_part(folder: Path, name: str) -> Any:
    """Read one file of a model. One that is missing, damaged or of a later format is an `InputError`."""
    file = folder / name
    try:
        part = _read(file)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file}: this stored model is missing or damaged. Run the study again.") from error
    if file.suffix == ".json" and isinstance(part, dict) and (found := part.pop("format", 1)) != FORMAT:
        raise InputError(f"{file}: it has format {found}, and this prsbook reads format {FORMAT}. Run the study again.")
    return part


def _write(file: Path, part: Any) -> None:
    if file.suffix == ".parquet":
        part.to_parquet(file, index=False, compression="zstd")
    elif file.suffix == ".npy":
        np.save(file, part, allow_pickle=False)
    elif sparse.issparse(part):
        sparse.save_npz(file, part, compressed=False)
    elif file.suffix == ".npz":
        np.savez(file, **(part if isinstance(part, Mapping) else asdict(part)))
    else:
        stamped = part if isinstance(part, list) else {"format": FORMAT, **_plain(part)}
        file.write_text(json.dumps(stamped, indent=1, default=_plain, allow_nan=False), encoding="utf-8", newline="\n")


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else dict(value)


def _read(file: Path) -> Any:
    if file.suffix == ".parquet":
        return pd.read_parquet(file)
    if file.suffix == ".npy":
        return np.load(file)
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return sparse.load_npz(file) if "indptr" in arrays else dict(arrays)
    return json.loads(file.read_bytes())
