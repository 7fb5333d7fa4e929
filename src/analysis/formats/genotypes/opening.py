"""This module opens genotype files, and keeps what was worked out from one for as long as it stays the same."""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, wraps
from pathlib import Path

from filelock import FileLock

from analysis.runtime.errors import InputError
from analysis.runtime.source import source_hash

_last_opened = threading.local()


def stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def read_once[Parsed](read: Callable[[Path], Parsed]) -> Callable[[Path], Parsed]:
    """Remember what was parsed from a file until the file changes."""
    remembered = lru_cache(maxsize=128)(lambda path, _stamp: read(path))
    lock = threading.Lock()

    @wraps(read)
    def current(path: Path) -> Parsed:
        with lock:
            return remembered(path, stamp(path))

    return current


def kept_open[Parsed](path: Path, open_reader: Callable[[], Parsed]) -> Parsed:
    """A reader has a position, so each thread has its own; opening one loads an index, so the last is kept."""
    key = (path, stamp(path))
    if getattr(_last_opened, "key", None) != key:
        _last_opened.reader, _last_opened.key = open_reader(), key
    return _last_opened.reader


def damaged(path: Path, detail: object) -> InputError:
    return InputError(f"{path.name} is truncated or damaged ({str(detail).strip()}). Copy or export it again.")


def derived_folder(files: Sequence[Path], scratch: Path | None, purpose: str, fill: Callable[[Path], None]) -> Path:
    """Return a folder that `fill` has completed for this version of the files. Older versions are removed."""
    home = (scratch or Path(_temporary().name)) / _digest(*(file.resolve() for file in files), purpose)
    folder = home / _digest(*map(stamp, files), source_hash([getattr(fill, "func", fill).__module__]))
    if not folder.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            if not folder.exists():
                shutil.rmtree(home, ignore_errors=True)
                (home / "partial").mkdir(parents=True)
                fill(home / "partial")
                (home / "partial").rename(folder)
    return folder


@cache
def _temporary() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="prsbook-genotypes-")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
