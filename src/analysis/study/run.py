"""A notebook holds a `Run`: the study, the results of earlier stages, and the gate for its own."""

import json
import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.privacy.gate import Gate
from analysis.privacy.tables import Gated
from analysis.report.claims import CLAIMS
from analysis.report.csv_files import read_table
from analysis.report.show import Show
from analysis.runtime.cache import TaskCache
from analysis.runtime.digests import Digests
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import atomic, file_name, write_text
from analysis.runtime.input_files import GenotypeSource
from analysis.runtime.parameter_cells import watch_parameters
from analysis.runtime.parquet import read_rows
from analysis.runtime.progress import STATUS_VARIABLE
from analysis.runtime.run_folder import RunFolder, StageFolder
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import Tasks
from analysis.runtime.versions import versions
from analysis.study import by_hand
from analysis.study.context import RUN_VARIABLE, Context
from analysis.study.model import Study
from analysis.study.registry import check_columns

if TYPE_CHECKING:
    from analysis.formats.genotypes.source import Genotypes


class Run:
    """This is one stage's view of a run. With `scratch`, as by hand, it may read every result and changes none."""

    def __init__(
        self,
        folder: RunFolder,
        stage: str,
        scratch: Path | None = None,
        *,
        context: Path | None = None,
        exports: Path | None = None,
    ) -> None:
        self._folder, self._by_hand = folder, scratch is not None
        self._context = Context.read(context or folder.context)
        if stage not in self._context.stages:
            raise InputError(
                f"No notebook of this study is named {stage!r}: open_stage takes the name without its number."
            )
        self._plan = self._context.stages[stage]
        if scratch:
            self._own = StageFolder(scratch / stage)
        else:
            key = self._context.keys.get(stage)
            self._own = folder.aside(stage, key) if key else folder.stage(stage)
        self._exports = exports or self._own.exports
        self._cache = scratch / "cache" if scratch else folder.cache(stage)
        self._digests = scratch / "digests.json" if scratch else folder.digests
        self._genotypes: dict[GenotypeSource, Genotypes] = {}
        self._claims: dict[str, dict[str, Any]] = {}
        pa.set_cpu_count(self._context.jobs)
        self.stage = stage
        self.study: Study = self._plan.visible(self._context.study_with(self._stage_folder("data")))
        self.seed = self.study.seed
        self.simulated = self.study.simulate is not None

    @cached_property
    def tasks(self) -> Tasks:
        cache = TaskCache(self._cache, Digests(self._digests), json.dumps(versions()))
        return Tasks(self._context.jobs, self._context.scheduler, cache)

    @cached_property
    def show(self) -> Show:
        public = {name: cohort.public for name, cohort in self.study.cohorts.items()}
        if self.study.reference:
            public["reference"] = self.study.reference.public and public.get("reference", True)
        gate = Gate(
            private=not self.study.public,
            public_cohorts=[name for name, is_public in public.items() if is_public],
            folders=[*self._context.local_folders, self._own.root],
            people=self._known_people,
            named=self.study.model_dump_json(),
        )
        sets = [name for trait in self.study.traits.values() for name in trait.discovery_sets]
        return Show(self._exports, gate, own_names={*self.study.cohorts, *self.study.traits, *sets})

    @property
    def scratch(self) -> Path:
        """This is a private folder for this stage's working files, which is removed when the stage ends."""
        self._own.scratch.mkdir(parents=True, exist_ok=True)
        return self._own.scratch

    @property
    def plan(self) -> pd.DataFrame:
        """The plan lists each stage, with its question and, if it does not run, what it needs."""
        stages = self._context.stages.items()
        return pd.DataFrame({"stage": name, "question": plan.title, "needs": plan.lacks} for name, plan in stages)

    def parameters_of(self, stage: str) -> dict[str, Any]:
        """Return the parameters of an earlier stage on which this one depends."""
        if stage not in (self.stage, *self._plan.upstream):
            raise LookupError(f"Stage {self.stage!r} needs nothing from stage {stage!r}.")
        return self._context.stages[stage].parameters

    def ran(self, stage: str) -> bool:
        return stage in self._plan.upstream

    def rng(self, *labels: object) -> np.random.Generator:
        return stream(self.seed, self.stage, *labels)

    def save(self, name: str, table: pd.DataFrame) -> None:
        check_columns(self.stage, name, table.columns)
        with atomic(self.table_file(name)) as partial:
            table.to_parquet(partial, index=False, compression="zstd", row_group_size=250_000)
        if name in ("cohort_people", "people"):
            self.show.gate.forget_people()

    def table_file(self, name: str) -> Path:
        """Return where `save` writes, for a table that is too large to build in memory."""
        return self._made(name).with_suffix(".parquet")

    def load(self, name: str, columns: Sequence[str] | None = None, **equal_to: str) -> pd.DataFrame:
        """Read a table of an earlier stage; `trait="chd"` reads only those rows."""
        file = self._artefact(name).with_suffix(".parquet")
        if self._by_hand and not file.exists():
            file = self._of_any_stage(name)
        if not file.exists():
            raise LookupError(f"{name!r} was not made in this run: ask run.has({name!r}) first.")
        return read_rows(file, columns, equal_to)

    def declares(self, name: str) -> bool:
        return name in self._plan.needs or name in self._plan.makes

    def has(self, name: str) -> bool:
        path = self._artefact(name)
        return path.exists() or path.with_suffix(".parquet").exists()

    def folder(self, name: str) -> Path:
        path = self._artefact(name)
        if name in self._plan.makes:
            path.mkdir(parents=True, exist_ok=True)
        return path

    def export(self, relative: str | Path) -> Path:
        """Return where to write a file that belongs at this place in the run folder. Only private/ may hold people."""
        if self._exports != self._own.exports:  # a page's links start in report/, and a lesson's beside it
            relative = Path(relative).as_posix().removeprefix("report/")
        path = self._exports / relative
        if not path.resolve().is_relative_to(self._exports.resolve()):
            raise ValueError(f"{relative} lies outside the run folder: pass names through file_name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def claim(
        self, key: str, estimate: float, ci_low: float = math.nan, ci_high: float = math.nan, detail: str = ""
    ) -> None:
        """Record this run's measurement of one of the papers' claims, for the summary."""
        if key not in CLAIMS:
            raise KeyError(f"{key!r} is not one of the papers' claims.")
        numbers = [math.nan if pd.isna(value) else float(value) for value in (estimate, ci_low, ci_high)]
        self._claims[key] = dict(zip(("estimate", "ci_low", "ci_high"), numbers, strict=True), detail=detail)
        write_text(self._own.claims, json.dumps(self._claims))

    def claims(self) -> dict[str, dict[str, Any]]:
        files = [self._stage_folder(name).claims for name in self._plan.upstream]
        return {key: claim for file in files if file.exists() for key, claim in json.loads(file.read_bytes()).items()}

    def published(self, stage: str, table: str) -> Gated | None:
        """Return a table as an earlier stage published it."""
        file = self._context.place(self._folder, stage).exports / "tables" / f"{table}.csv"
        if not ((self.ran(stage) or self._by_hand) and file.exists()):
            return None
        return Gate.read_back(read_table(file))

    def genotypes(self, cohort: str) -> Genotypes:
        imputed = self.study.cohorts[cohort].impute
        return self._open(self.imputed_files(cohort)) if imputed else self.supplied_genotypes(cohort)

    def supplied_genotypes(self, cohort: str) -> Genotypes:
        path = self.study.cohorts[cohort].genotypes
        if path is None:
            raise LookupError(f"Cohort {cohort!r} has no genotypes.")
        return self._open(path)

    def imputed_files(self, cohort: str) -> Path:
        return self._stage_folder("data").artefacts / "imputed" / file_name(cohort) / "chr{chrom}.pgen"

    def reference_genotypes(self) -> Genotypes:
        if self.study.reference is None:
            raise LookupError("The study names no reference panel.")
        return self._open(self.study.reference.genotypes)

    def _open(self, path: GenotypeSource) -> Genotypes:
        from analysis.formats.genotypes.source import open_genotypes

        if path not in self._genotypes:
            self._genotypes[path] = open_genotypes(path, scratch=self._folder.private / "genotypes")
        return self._genotypes[path]

    def _stage_folder(self, stage: str) -> StageFolder:
        return self._own if stage == self.stage else self._context.place(self._folder, stage)

    def _made(self, name: str) -> Path:
        if name not in self._plan.makes and not self._by_hand:
            raise LookupError(
                f"Stage {self.stage!r} does not declare {name!r}: add it to `makes` in the notebook's metadata."
            )
        return self._own.artefacts / name

    def _artefact(self, name: str) -> Path:
        if name in self._plan.makes:
            return self._made(name)
        if name not in self._plan.needs and not self._by_hand:
            raise LookupError(
                f"Stage {self.stage!r} does not declare {name!r}: add it to `needs` in the notebook's metadata."
            )
        makers = [stage for stage in self._plan.upstream if name in self._context.stages[stage].makes]
        return (self._stage_folder(makers[-1]) if makers else self._own).artefacts / name

    def _of_any_stage(self, name: str) -> Path:
        makers = {each: stage for stage, plan in self._context.stages.items() for each in plan.makes}
        if name not in makers:
            raise LookupError(f"No stage makes {name!r}. {suggestion(name, makers)}")
        place = self._context.place(self._folder, makers[name])
        if place.key is None and not self._context.stages[makers[name]].lacks:
            by_hand.prepare(self._context.lab_arguments, "--through", makers[name])
            place = self._context.place(self._folder, makers[name])
        return place.artefacts / f"{name}.parquet"

    def _known_people(self) -> pd.DataFrame | None:
        """Return the fullest table of people that this stage or an earlier one has made."""
        files = [
            self._stage_folder(stage).artefacts / f"{name}.parquet"
            for stage, name in (("ancestry", "people"), ("data", "cohort_people"))
            if stage in (self.stage, *self._plan.upstream)
        ]
        for file in filter(Path.exists, files):
            return pd.read_parquet(file, columns=sorted({"cohort", "id", "ancestry"} & {*pq.read_schema(file).names}))
        return None


_locks: list[object] = []


def open_stage(stage: str) -> Run:
    """Return the run that this notebook belongs to. By hand, it reads a run's results and changes none of them."""
    if root := os.environ.get(RUN_VARIABLE):
        folder = RunFolder(Path(root))
        if not _locks:
            _locks.append(folder.kernel_lock(stage).acquire())
        os.environ[STATUS_VARIABLE] = str(folder.status(stage))
        run = Run(folder, stage, context=folder.building_context)
    else:
        session = by_hand.open_session(stage)
        run = Run(session.folder, stage, session.scratch, context=session.context, exports=session.exports)
        watch_parameters(run.parameters_of(stage))
        run.show.text(session.notice, name=run.study.name)
    if run.simulated:
        run.show.text("*The people, genotypes and outcomes on this page are **simulated**.*")
    return run
