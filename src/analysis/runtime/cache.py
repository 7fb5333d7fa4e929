"""The results of long tasks are kept, so that an interruption or an unrelated edit refits nothing."""

import dataclasses
import hashlib
import pickle
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from analysis.runtime.digests import Digests
from analysis.runtime.files import atomic
from analysis.runtime.source import source_hash

_QUICK_SECONDS = 300
_SMALL_BYTES = 20 * 2**20


class TaskCache:
    """Entries are keyed on a task's code and the content of its arguments; a `Path` stands for the bytes behind it.

    Entries are scratch, not results: any change of code orphans them, and nothing that is stored depends on them.
    """

    def __init__(self, folder: Path, digests: Digests, libraries: str = "") -> None:
        self._libraries = libraries  # their versions
        self._folder = folder
        self._digests = digests

    def entries(self, function: Callable[..., Any], items: list[Any]) -> list[Path]:
        # Items share large arguments, which are hashed once. Holding each value keeps its id from being reused.
        seen: dict[int, tuple[Any, bytes]] = {}
        paths = [self._folder / self._fingerprint((self._libraries, function, item), seen).hex()[:32] for item in items]
        self._digests.remember()
        return paths

    def _fingerprint(self, value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
        if id(value) not in seen:
            content = self._content(value)
            if not isinstance(content, bytes):
                content = b"".join(self._fingerprint(part, seen) for part in content)
            seen[id(value)] = (value, hashlib.sha256(type(value).__name__.encode() + content).digest())
        return seen[id(value)][1]

    def _content(self, value: Any) -> bytes | list[Any]:
        if value is None or isinstance(value, str | bytes | int | float | np.generic | range | slice):
            return repr(value).encode()
        if isinstance(value, Path):
            return self._digests.of(value).encode()
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.dtype}{value.shape}".encode() + value.tobytes()
        if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            labels = list(value.columns) if isinstance(value, pd.DataFrame) else value.name
            return repr(labels).encode() + pd.util.hash_pandas_object(value).to_numpy().tobytes()
        if isinstance(value, np.random.Generator):
            return repr(value.bit_generator.state).encode()
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(value)
        if isinstance(value, list | tuple | np.ndarray | BaseModel):
            return list(value)
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value) if field.compare)]
        if callable(value) and value.__module__.startswith("analysis.") and "<" not in value.__qualname__:
            owner = getattr(value, "__self__", None)
            return [value.__module__, value.__qualname__, source_hash([value.__module__]), owner]
        raise TypeError(f"A cached task cannot depend on {value!r}: pass data, dataclasses or our functions.")


def load(entry: Path) -> Any:
    entry.touch()  # marks it as in use, for the runner's pruning
    return pickle.loads(entry.read_bytes())


def store(entry: Path, result: Any) -> None:
    with atomic(entry) as partial_file:
        partial_file.write_bytes(pickle.dumps(result, protocol=pickle.HIGHEST_PROTOCOL))


def prune_cache(folder: Path, started: float, *, was_empty: bool) -> None:
    """After a stage, remove the entries that it did not use; or all, if they are large and were quick to make."""
    entries = {entry: entry.stat() for entry in folder.glob("*")}
    quick = was_empty and time.time() - started < _QUICK_SECONDS
    wasteful = quick and sum(each.st_size for each in entries.values()) > _SMALL_BYTES
    for entry, status in entries.items():
        if wasteful or status.st_mtime < started - 1:
            entry.unlink()
