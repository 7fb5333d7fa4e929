"""Brings a run folder up to date: finds the stale stages, runs them in order, and publishes each as it ends."""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.privacy.notebooks import shareable
from analysis.privacy.text import folder_remover
from analysis.runtime.digests import Digests
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import write_text
from analysis.runtime.memory import GB, PeakMemory
from analysis.runtime.publishing import Publisher
from analysis.runtime.source import PACKAGE
from analysis.study.context import Context
from analysis.study.display import StageDisplay
from analysis.study.loading import Project
from analysis.study.plan import plan_stages, stage_keys
from analysis.study.registry import check_inputs
from analysis.study.results import FINISHED, visible_files

if TYPE_CHECKING:
    from analysis.study.execution import Kernel


class StageError(RuntimeError):
    """A notebook failed for a reason other than bad input."""


class Runner:
    def __init__(self, project: Project, *, jobs: int = 1, scheduler: str | None = None) -> None:
        self.project, self.folder, self.jobs = project, project.folder, jobs
        self.plans = plan_stages(project)
        folders = {file.parent for each in project.inputs for file in each.files}
        folders |= {project.file.resolve().parent, self.folder.root, PACKAGE.parent, Path(sys.prefix), Path.home()}
        self.context = Context(
            study=project.study, stages=self.plans, local_folders=sorted(folders), jobs=jobs, scheduler=scheduler
        )
        self.digests = Digests(self.folder.digests)
        self.failed: str | None = None

    def wanted(self, only: Sequence[str]) -> list[str]:
        """These stages and those that they depend on; with none named, every stage that can run."""
        for name in only:
            if name not in self.plans:
                raise InputError(f"--only {name}: no stage has this name. {suggestion(name, self.plans)}")
            if self.plans[name].lacks:
                raise InputError(f"--only {name}: this stage needs {self.plans[name].lacks}.")
        reach = {*only, *(other for name in only for other in self.plans[name].upstream)}
        return [name for name, plan in self.plans.items() if not plan.lacks and (name in reach or not only)]

    def check_headers(self) -> None:
        if self.project.study.simulate is None:
            check_inputs(self.project.study)

    def find_keys(self) -> None:
        self.input_hashes = self._hash_inputs()
        self.keys = stage_keys(self.project, self.plans, self.input_hashes)
        self.current = {name for name, key in self.keys.items() if self.folder.stage(name).is_current(key)}

    def run(self, only: Sequence[str] = (), *, force: bool = False, only_upstream: bool = False) -> None:
        wanted = [name for name in self.wanted(only) if not (only_upstream and name in only)]
        checked = not self.folder.context.exists()
        if checked:
            self.check_headers()  # before a new folder is made
        with self.folder.claimed():
            self.digests = Digests(self.folder.digests)
            self.find_keys()
            forced = set(only or wanted) if force else set()
            stale = [name for name in wanted if name not in self.current or name in forced]
            if stale and not checked:
                self.check_headers()
            self.publisher = Publisher(self.folder, self.digests)
            with self.folder.kernel_lock():
                write_text(self.folder.context, self.context.model_dump_json(by_alias=True, exclude_unset=True))
            for name in stale:
                self.folder.stage(name).forget()
            for name in forced:
                shutil.rmtree(self.folder.cache(name), ignore_errors=True)
            self.current -= set(stale)
            self._publish()
            print(f"{self.project.study.name}: {len(stale)} stages to run, {len(wanted) - len(stale)} up to date")
            self._run_stages(stale)

    def _hash_inputs(self) -> dict[str, str]:
        return {label: self.digests.of(file) for each in self.project.inputs for label, file in each.labelled.items()}

    def _run_stages(self, names: list[str]) -> None:
        if not names:
            return
        from analysis.study.execution import Kernel
        from analysis.study.memory_needs import estimate_bytes, memory_notice

        kernels: dict[str, Kernel] = {}
        try:
            for position, name in enumerate(names):
                # With a core to spare, the next kernel starts up while this one works.
                for upcoming in names[position : position + min(self.jobs, 2)]:
                    if upcoming not in kernels:
                        kernels[upcoming] = Kernel(self.project.stages[upcoming], self.folder)
                label = f"[{position + 1}/{len(names)}] {self.project.stages[name].path.stem}"
                if notice := memory_notice(estimate_bytes(name, self.context, self.folder)):
                    print(f"{label:<32} {notice}", flush=True)
                try:
                    with StageDisplay(label, self.folder.status):
                        self.run_stage(name, kernels[name])
                finally:
                    kernels.pop(name).stop()
                    self._publish()
        finally:
            for kernel in kernels.values():
                kernel.stop()

    def run_stage(self, name: str, kernel: "Kernel") -> None:
        from analysis.report.page import render_page
        from analysis.study.execution import parameterised

        stage, folder, started = self.project.stages[name], self.folder.stage(name), time.time()
        if folder.root.exists():
            shutil.rmtree(folder.root)
        notebook = parameterised(stage, self.plans[name].parameters, lessons=self.project.study.lessons)
        with PeakMemory(kernel.pid) as peak:
            failure = kernel.execute(notebook, folder.notebook)
        if failure:
            self.failed = name
            where = f"{stage.path.name} stopped at cell {failure.cell} (`{failure.first_line}`)"
            if failure.error == InputError.__name__:
                raise InputError(*failure.message.splitlines(), where)
            raise StageError(f"{where}\n{failure.error}: {failure.message}\nAs far as it got: {folder.notebook}")
        if changed := [key for key, digest in self._hash_inputs().items() if digest != self.input_hashes[key]]:
            raise InputError(f"{changed[0]}: this file changed while the study was running. Run again.")

        clean = folder_remover(self.context.local_folders)
        shared = shareable(json.loads(folder.notebook.read_bytes()), private=not self.project.study.public, clean=clean)
        write_text(folder.exports / "notebooks" / stage.path.name, json.dumps(shared, indent=1, ensure_ascii=False))
        write_text(folder.page, json.dumps(render_page(shared)))
        folder.finish(self.keys[name], seconds=round(time.time() - started, 1), peak_gb=round(peak.bytes / GB, 2))
        self.current.add(name)
        for entry in self.folder.cache(name).glob("*"):
            if entry.stat().st_mtime < started - 1:
                entry.unlink()

    def status(self, name: str) -> str:
        if self.plans[name].lacks:
            return "not applicable"
        return FINISHED if name in self.current else "failed" if name == self.failed else "not run yet"

    def _publish(self) -> None:
        statuses = {name: self.status(name) for name in self.plans}
        self.publisher.publish(visible_files(self.project, self.plans, statuses, self.input_hashes))
        self.digests.remember()
        while self.publisher.moved:
            print(f"A file of yours was in the way of a result. It is now {self.publisher.moved.pop()}")
