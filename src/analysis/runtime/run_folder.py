"""This module says where things are in a run folder, and swaps new results into the place of the old."""

import errno
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from analysis.runtime.errors import InputError
from analysis.runtime.files import write_text

FORMAT_VERSION = 1
SIMULATION = Path("private/stages/data/artefacts/simulation")
_RESERVED = ("private", "report", "notebooks", "figures", "tables", "weights", "manifest.json")

Move = tuple[Path, Path]


@dataclass(frozen=True)
class StageFolder:
    """This is all that one stage wrote. Its record is written last: without one, the rest counts for nothing."""

    root: Path

    @property
    def artefacts(self) -> Path:
        return self.root / "artefacts"

    @property
    def exports(self) -> Path:
        """These files are copied to the same relative place in the run folder."""
        return self.root / "exports"

    @property
    def notebook(self) -> Path:
        return self.root / "executed.ipynb"

    @property
    def page(self) -> Path:
        """This holds the notebook's part of the report, as HTML."""
        return self.root / "page.json"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def claims(self) -> Path:
        return self.root / "claims.json"

    @property
    def _record_file(self) -> Path:
        return self.root / "record.json"

    def _record(self) -> dict[str, Any]:
        try:
            return json.loads(self._record_file.read_bytes())
        except FileNotFoundError, ValueError:
            return {"key": None, "files": {}}

    @property
    def key(self) -> str | None:
        """The key is None unless the stage finished."""
        return self._record()["key"]

    @property
    def cost(self) -> dict[str, float]:
        """The cost is the time and memory that the stage took."""
        return {name: value for name, value in self._record().items() if name not in ("key", "files")}

    def finish(self, key: str, **cost: float) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        sizes = {file.relative_to(self.root).as_posix(): file.stat().st_size for file in files_under(self.root)}
        write_text(self._record_file, json.dumps({"key": key, "files": sizes, **cost}))

    def is_whole(self) -> bool:
        record = self._record()
        return record["key"] is not None and all(self._intact(*each) for each in record["files"].items())

    def exported(self) -> list[Path]:
        """List the exports that the stage wrote. A file that someone put among them is never published."""
        return [self.root / name for name in self._record()["files"] if name.startswith("exports/")]

    def users_files(self) -> list[Path]:
        """List, relative to this folder, the files that the stage did not write or that have been edited."""
        ours = {name for name, size in self._record()["files"].items() if self._intact(name, size)}
        ours.add(self._record_file.name)
        found = [file.relative_to(self.root) for file in self.root.rglob("*") if file.is_symlink() or file.is_file()]
        return sorted(file for file in found if file.as_posix() not in ours)

    def _intact(self, name: str, size: int) -> bool:
        return (self.root / name).is_file() and (self.root / name).stat().st_size == size


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def context(self) -> Path:
        """This holds the study and plan of the published results."""
        return self.private / "context.json"

    @property
    def building_context(self) -> Path:
        """This holds the study and plan of the run in progress, for its kernels."""
        return self.private / "building.json"

    @property
    def lab_context(self) -> Path:
        return self.lab / ".context.json"

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    @property
    def preview(self) -> Path:
        """This holds a report of new results that are too few to replace the published ones."""
        return self.private / "preview"

    @property
    def digests(self) -> Path:
        return self.private / "digests.json"

    def status(self, stage: str) -> Path:
        """Return the file in which a running stage says how far it has got."""
        return self.scratch / f"{stage}.status"

    @property
    def scratch(self) -> Path:
        return self.private / "partial"

    @property
    def lab(self) -> Path:
        return self.private / "lab"

    @property
    def simulation(self) -> Path:
        return self.root / SIMULATION

    @property
    def _marker(self) -> Path:
        return self.private / "prsbook.lock"

    def stage(self, name: str) -> StageFolder:
        return StageFolder(self.private / "stages" / name)

    def aside(self, name: str, key: str) -> StageFolder:
        """Return the place where a stage is built, and where it is kept once newer results have replaced it."""
        return StageFolder(self.private / "aside" / name / key[:16])

    def find(self, name: str, key: str) -> StageFolder:
        """Return the stage's results with this key, whether or not they are published."""
        aside, published = self.aside(name, key), self.stage(name)
        return published if aside.key is None and published.key == key else aside

    def published_keys(self) -> dict[str, str]:
        keys = {path.name: StageFolder(path).key for path in self.private.glob("stages/*") if path.is_dir()}
        return {name: key for name, key in keys.items() if key}

    def read_manifest(self) -> dict[str, Any]:
        """Return the manifest of the published results."""
        self.finish_swap()
        if not self.manifest.is_file():
            raise InputError(f"{self.root}: not a run folder, as it has no manifest.json. Name a run's --output.")
        try:
            manifest = json.loads(self.manifest.read_bytes())
            found = manifest["format_version"]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self.root}: its manifest.json is damaged. Run the study again.") from None
        if found != FORMAT_VERSION:
            raise InputError(
                f"{self.root}: it has format {found}, and this prsbook reads format {FORMAT_VERSION}. "
                "Use the version that made it, or run the study again."
            )
        return manifest

    def prune(self, in_use: set[StageFolder]) -> None:
        """Of each stage's results that lie aside unused, keep only the latest, so that a change can be undone."""
        for stage in self.private.glob("aside/*"):
            found = [StageFolder(path) for path in sorted(stage.glob("*"), key=lambda path: path.stat().st_mtime_ns)]
            whole = [each for each in found if each.is_whole()]
            kept = {*in_use.intersection(whole), *[each for each in whole if each not in in_use][-1:]}
            for each in set(found) - kept:
                shutil.rmtree(each.root, ignore_errors=True)

    def cache(self, stage: str) -> Path:
        return self.private / "cache" / stage

    def kernel_lock(self, stage: str) -> FileLock:
        """Return the lock of the kernel that is writing this stage."""
        return FileLock(self.private / "logs" / f"{stage}.lock")

    def wait_for_kernels(self) -> None:
        """Wait for the kernels of a killed runner, which outlive it by a moment."""
        for file in self.private.glob("logs/*.lock"):
            with FileLock(file):
                pass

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
        except OSError as error:
            if error.errno != errno.ENOLCK:
                raise
            raise InputError(
                f"{self.root}: its file system has no locks, which keep two runs from writing at once. Choose an "
                "--output on another disk, or have this one mounted with locks (`flock` on Lustre, `lock` on NFS)."
            ) from None
        try:
            self.finish_swap()
            write_text(self.private / "format", str(FORMAT_VERSION))
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
        finally:
            lock.release()

    def swap(self, moves: Sequence[Move]) -> None:
        """Make these renames as one step: once they are listed on disk, whoever opens the folder completes them."""
        listed = [[path.relative_to(self.root).as_posix() for path in move] for move in moves]
        write_text(self._journal, json.dumps(listed))
        try:
            self.finish_swap()
        except KeyboardInterrupt:
            self.finish_swap()
            raise

    def finish_swap(self) -> None:
        """Complete a swap that was cut short. Every reader of a run folder calls this first."""
        if not self._journal.exists():
            return
        with FileLock(self.private / "swap.lock"):
            for source, target in json.loads(self._journal.read_bytes()) if self._journal.exists() else []:
                # No target exists before the swap reaches it, so one that does marks a move that was made.
                if os.path.lexists(self.root / source) and not os.path.lexists(self.root / target):
                    (self.root / target).parent.mkdir(parents=True, exist_ok=True)
                    (self.root / source).rename(self.root / target)
            self._journal.unlink(missing_ok=True)

    @property
    def _journal(self) -> Path:
        return self.private / "swap.json"


def files_under(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())
