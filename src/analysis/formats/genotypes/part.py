"""One genotype file. A format supplies calls, packed rows or dosages; the others follow from those."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import pack, recode
from analysis.runtime.errors import InputError

Parsed = TypeVar("Parsed")
_last_opened = threading.local()


def stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def read_once(read: Callable[[Path], Parsed]) -> Callable[[Path], Parsed]:
    """Remember what was parsed from a file until the file changes."""
    remembered = lru_cache(maxsize=128)(lambda path, _stamp: read(path))
    lock = threading.Lock()

    @wraps(read)
    def current(path: Path) -> Parsed:
        with lock:
            return remembered(path, stamp(path))

    return current


def kept_open(path: Path, open_reader: Callable[[], Parsed]) -> Parsed:
    """A reader has a position, so each thread has its own; opening one loads an index, so the last is kept."""
    key = (path, stamp(path))
    if getattr(_last_opened, "key", None) != key:
        _last_opened.reader, _last_opened.key = open_reader(), key
    return _last_opened.reader


def damaged(path: Path, detail: object) -> InputError:
    return InputError(f"{path.name} is truncated or damaged ({str(detail).strip()}). Copy or export it again.")


@dataclass(frozen=True)
class GenotypeFile(ABC):
    """`variants` and `people` are index arrays within this file, already checked; `people` None is everyone."""

    path: Path
    n_people: int
    n_variants: int
    has_dosages: bool
    variant_file: Path

    @abstractmethod
    def read_people(self) -> pd.DataFrame: ...

    @abstractmethod
    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray: ...

    def packed(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return pack(self.calls(variants, people))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return recode(self.calls(variants, people))

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        raise InputError(f"{self.path.name} cannot supply haplotypes. Give a phased VCF, BCF or .pgen file.")


def of_people(rows: np.ndarray, people: np.ndarray | None) -> np.ndarray:
    return rows if people is None else rows.take(people, axis=1)
