"""Where things are in a run folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from analysis.runtime.errors import InputError
from analysis.runtime.files import write_text

FORMAT_VERSION = 1
_RESERVED = ("private", "report", "notebooks", "figures", "tables", "weights", "manifest.json")


@dataclass(frozen=True)
class StageFolder:
    """All that one stage wrote. Its record is written last: without one, the rest counts for nothing."""

    root: Path

    @property
    def artefacts(self) -> Path:
        return self.root / "artefacts"

    @property
    def exports(self) -> Path:
        """Files that are copied to the same relative place in the run folder."""
        return self.root / "exports"

    @property
    def notebook(self) -> Path:
        return self.root / "executed.ipynb"

    @property
    def page(self) -> Path:
        """The notebook's part of the report, as HTML."""
        return self.root / "page.json"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def claims(self) -> Path:
        return self.root / "claims.json"

    @property
    def _record(self) -> Path:
        return self.root / "record.json"

    def finish(self, key: str, **cost: float) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        sizes = {file.relative_to(self.root).as_posix(): file.stat().st_size for file in files_under(self.root)}
        write_text(self._record, json.dumps({"key": key, "files": sizes, **cost}))

    def is_current(self, key: str) -> bool:
        if not self._record.exists():
            return False
        record = json.loads(self._record.read_bytes())
        files = [(self.root / name, size) for name, size in record["files"].items()]
        return record["key"] == key and all(file.is_file() and file.stat().st_size == size for file, size in files)

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    @property
    def cost(self) -> dict[str, float]:
        """The time and memory that the stage took."""
        record = json.loads(self._record.read_bytes())
        return {name: value for name, value in record.items() if name not in ("key", "files")}


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def context(self) -> Path:
        """The checked study and the plan, for the kernels."""
        return self.private / "context.json"

    @property
    def digests(self) -> Path:
        return self.private / "digests.json"

    @property
    def status(self) -> Path:
        return self.private / "status.json"

    @property
    def scratch(self) -> Path:
        return self.private / "partial"

    @property
    def lab(self) -> Path:
        return self.private / "lab"

    @property
    def simulation(self) -> Path:
        return self.stage("data").artefacts / "simulation"

    @property
    def _marker(self) -> Path:
        return self.private / "prsbook.lock"

    def stage(self, name: str) -> StageFolder:
        return StageFolder(self.private / "stages" / name)

    def cache(self, stage: str) -> Path:
        return self.private / "cache" / stage

    def kernel_lock(self) -> FileLock:
        """Held by the kernel that is writing, which outlives a killed runner by a moment."""
        return FileLock(self.private / "kernel.lock")

    def check_usable(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root}: this is a file; --output names a folder.")
        started = (self.private / "format").exists() or self._marker.exists()
        taken = [name for name in _RESERVED if (self.root / name).is_file() or any((self.root / name).glob("*"))]
        if taken and not started:
            raise InputError(f"{self.root}: not a run folder, yet it holds {taken[0]}. Choose another --output.")
        if (self.private / "format").exists() and int((self.private / "format").read_text()) > FORMAT_VERSION:
            raise InputError(
                f"{self.root}: a newer prsbook wrote this run folder. Upgrade, or choose another --output."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one run; a second is refused."""
        self.check_usable()
        self.root.mkdir(parents=True, exist_ok=True)
        self.private.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(self._marker, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.root}: another run is using this folder. Wait, or choose another --output."
            ) from None
        try:
            write_text(self.private / "format", str(FORMAT_VERSION))
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
        finally:
            lock.release()


def files_under(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())
