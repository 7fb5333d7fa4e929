"""This module opens a run folder from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from analysis.report.csv_files import Tables
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import genotype_source
from analysis.runtime.run_folder import RunFolder
from analysis.runtime.settings import canonical_build
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.study.results import FINISHED

if TYPE_CHECKING:
    from analysis.study.applying.command import Applied

File = str | os.PathLike[str]


class StoredRun:
    """These are the published results of a study.

    `tables` are as they may be shared. `exact_tables` have a private cohort's counts before rounding.
    """

    def __init__(self, path: File) -> None:
        self._folder = RunFolder(Path(path).expanduser().resolve())
        self.path = self._folder.root
        self.manifest = self._folder.read_manifest()
        self.tables = Tables(self.path / "tables")

    def __repr__(self) -> str:
        finished = sum(stage["status"] == FINISHED for stage in self.manifest["stages"].values())
        return f"StoredRun({self.manifest['name']!r}: {finished} stages finished, {len(self.tables)} tables)"

    @property
    def exact_tables(self) -> Tables:
        return Tables(self.path / "tables", self._private("stages").with_name("tables"))

    @property
    def people(self) -> pd.DataFrame:
        """This table has each person's cohort, ancestry, split and principal components."""
        return pd.read_parquet(self._private("people.parquet"))

    @property
    def scores(self) -> pd.DataFrame:
        """This table has each person's raw score, z-score and percentile, for each score."""
        return pd.read_parquet(self._private("scores"))

    def apply(
        self,
        *,
        genotypes: File | Sequence[File] | None = None,
        sample_file: File | None = None,
        people: File | None = None,
        scores: File | Mapping[str, File] | None = None,
        build: str | None = None,
        id_column: str | None = None,
        traits: str | Sequence[str] = (),
        scores_only: bool = False,
        min_called: float = 0.9,
        jobs: Jobs = None,
    ) -> Applied:
        """Apply the stored models to new people without refitting, as `prsbook apply` does.

        `scores` is a table of scores, or one for each trait. The result has the tables `people`, `scores`, `risks`
        and `measurements`.
        """
        from analysis.study.applying import command
        from analysis.study.applying.finished_run import FinishedRun
        from analysis.study.applying.new_people import NewFiles

        run = FinishedRun.open(self.path)
        if isinstance(scores, Mapping):
            given = [f"{trait}={os.fspath(file)}" for trait, file in scores.items()]
        else:
            given = [os.fspath(scores)] if scores else []
        table, samples = (Path(file) if file else None for file in (people, sample_file))
        listed = [genotypes] if isinstance(genotypes, str | os.PathLike) else genotypes or []
        calls = genotype_source([Path(file) for file in listed], samples)
        files = NewFiles(table, calls, build and canonical_build(build), id_column, command.score_files(run, given))
        traits = [traits] if isinstance(traits, str) else traits
        applied = command.apply_run(
            run, files, traits, scores_only=scores_only, min_called=min_called, tasks=as_tasks(jobs)
        )
        for warning in applied.warnings:
            warnings.warn(warning, stacklevel=2)
        return applied

    def _private(self, name: str) -> Path:
        if not (self._folder.private / name).exists():
            raise InputError(f"{self.path}: it has no private/{name}. It is a shared copy, or that stage has not run.")
        return self._folder.private / name


def load_run(path: File) -> StoredRun:
    """Open a run folder, to read its tables or apply its models to new people. Nothing is computed again.

    Here a folder of one table stands in for one that `prsbook run` wrote:

    >>> import tempfile
    >>> folder = Path(tempfile.mkdtemp())
    >>> (folder / "tables").mkdir()
    >>> _ = (folder / "manifest.json").write_text('{"format_version": 1, "name": "mine", "stages": {}}')
    >>> _ = (folder / "tables" / "performance.csv").write_text("score,metric,estimate\\nprscs,auc,0.71\\n")
    >>> load_run(folder).tables["performance"]
       score metric  estimate
    0  prscs    auc      0.71
    """
    return StoredRun(path)
