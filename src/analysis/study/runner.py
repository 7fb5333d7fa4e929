"""Brings a run folder up to date: builds the stale stages aside, and publishes them when no result would be lost."""

import errno
import json
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.runtime.digests import Digests
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import write_text
from analysis.runtime.memory import GB, PeakMemory, memory_notice
from analysis.runtime.publishing import Content, Replacement, write_copy
from analysis.runtime.run_folder import StageFolder
from analysis.runtime.scheduling import MOST_AT_ONCE, run_when_ready
from analysis.runtime.source import PACKAGE
from analysis.runtime.stage_display import StageDisplay
from analysis.study.context import Context
from analysis.study.execution import kernel_server, parameterised, preloaded
from analysis.study.loading import Project
from analysis.study.plan import plan_stages, stage_keys
from analysis.study.registry import check_inputs
from analysis.study.results import FINISHED, NOT_APPLICABLE, visible_files

if TYPE_CHECKING:
    from analysis.runtime.notebook_kernel import Kernel

_SECONDS_BETWEEN_PUBLISHING = 10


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
        self._server = kernel_server(self.folder)
        self.failed: set[str] = set()
        self.current: set[str] = set()  # the stages whose results are up to date, whether published or aside

    def stage_named(self, given: str, option: str) -> str:
        """Return the stage that a user means by `benchmark`, `9`, `09` or `09_benchmark`."""
        for name, stage in self.project.stages.items():
            number = stage.path.stem.partition("_")[0]
            if given in (name, number, number.removeprefix("0"), stage.path.stem, stage.path.name):
                if self.plans[name].lacks:
                    raise InputError(f"{option} {given}: this stage needs {self.plans[name].lacks}.")
                return name
        raise InputError(f"{option} {given}: no stage has this name or number. {suggestion(given, self.plans)}")

    def wanted(self, only: Sequence[str]) -> list[str]:
        """List these stages and those that they depend on; with none named, every stage that can run."""
        only = [self.stage_named(given, "--only") for given in only]
        reach = {*only, *(other for name in only for other in self.plans[name].upstream)}
        return [name for name, plan in self.plans.items() if not plan.lacks and (name in reach or not only)]

    def check_inputs(self) -> None:
        if self.project.study.simulate is None:
            check_inputs(self.project.resolved)

    def check_name(self) -> None:
        name = self.project.study.name
        if self.folder.published_keys() and (earlier := self._manifest().get("name", name)) != name:
            raise InputError(
                f"{self.folder.root}: it holds the results of the study {earlier!r}, and this study is named {name!r}. "
                "Choose another --output, or replace them with `prsbook run --force`."
            )

    def find_keys(self) -> None:
        self.input_hashes = self._hash_inputs()
        self.keys = stage_keys(self.project, self.plans, self.input_hashes)
        self.current = {name for name, key in self.keys.items() if self.folder.find(name, key).is_whole()}
        untitled = self.project.study.model_copy(update={"title": None})
        self.building = self.context.model_copy(update={"study": untitled, "keys": self.keys})

    def run(self, only: Sequence[str] = (), *, force: bool = False) -> Path:
        """Bring these stages, or all, up to date. Return the report, which is a preview if they are not published."""
        wanted = self.wanted(only)
        forced = {self.stage_named(given, "--only") for given in only} or set(wanted)
        with self._holding_folder(any_name=force):
            self._build(wanted, forced if force else set(), publish=True)
            if missing := [name for name in self._replaced() if name in self.keys and name not in self.current]:
                write_copy(self.folder.preview, self.files())
                print(
                    f"The results in {self.folder.root} are still the earlier run's. The new ones replace them when "
                    f"these stages have run too: {', '.join(sorted(missing, key=list(self.keys).index))}."
                )
                return self.folder.preview / "report" / "index.html"
            self._publish()
        return self.folder.root / "report" / "index.html"

    def prepare(self, wanted: list[str]) -> None:
        """Build these stages for the lab, which never changes a published result or adds to a whole run."""
        with self._holding_folder(any_name=False):
            statuses = {stage["status"] for stage in self._manifest().get("stages", {}).values()}
            self._build(wanted, set(), publish=not statuses or bool(statuses - {FINISHED, NOT_APPLICABLE}))

    def files(self) -> dict[str, Content]:
        return visible_files(self.project, self.plans, self._finished(), self.failed, self.input_hashes)

    @contextmanager
    def _holding_folder(self, *, any_name: bool) -> Iterator[None]:
        self._checked = not self.folder.private.exists()
        with ExitStack() as stack:
            stack.callback(self._server.stop)
            if self._checked:
                self._server.start()
                self.check_inputs()  # before a new folder is made
            stack.enter_context(self.folder.claimed())
            if not any_name:
                self.check_name()
            earlier = self.folder.published_keys()
            try:
                self.folder.wait_for_kernels()
                self.digests = Digests(self.folder.digests)
                self.find_keys()
                self._prune()
                yield
            except BaseException as error:
                if earlier and earlier.items() <= self.folder.published_keys().items():
                    error.add_note(f"The results in {self.folder.root} are the earlier run's, and are unharmed.")
                raise
            self._prune()
            self.digests.remember()

    def _build(self, wanted: list[str], forced: set[str], *, publish: bool) -> None:
        stale = [name for name in wanted if name not in self.current or name in forced]
        if stale and not self._checked:
            self._server.start()
            self.check_inputs()
        for name in forced:
            shutil.rmtree(self.folder.cache(name), ignore_errors=True)
        self.current -= set(stale)
        print(f"{self.project.study.name}: {len(stale)} stages to run, {len(wanted) - len(stale)} up to date")
        # Where no earlier result is at stake, the report grows as the stages end.
        stepwise = publish and not self._replaced()
        if stepwise:
            self._publish()
        elif stale and publish:
            print("The earlier run's results stay in place until the new ones are whole.", flush=True)
        if stale:
            write_text(self.folder.building_context, self.building.text())
            self._run_stages(stale, stepwise=stepwise)

    def _finished(self) -> dict[str, StageFolder]:
        return {name: self.folder.find(name, key) for name, key in self.keys.items() if name in self.current}

    def _replaced(self) -> list[str]:
        """List the published stages that this run would replace or remove."""
        finished = self._finished()
        return [name for name in self.folder.published_keys() if finished.get(name) != self.folder.stage(name)]

    def _manifest(self) -> dict[str, Any]:
        with suppress(InputError):  # a run writes it again
            return self.folder.read_manifest()
        return {}

    def _prune(self) -> None:
        lab = json.loads(self.folder.lab_context.read_bytes())["keys"] if self.folder.lab_context.exists() else {}
        self.folder.prune({self.folder.aside(*each) for each in (*self.keys.items(), *lab.items())})

    def _hash_inputs(self) -> dict[str, str]:
        return {label: self.digests.of(file) for each in self.project.inputs for label, file in each.labelled.items()}

    def _run_stages(self, names: list[str], *, stepwise: bool) -> None:
        from analysis.runtime.notebook_kernel import Kernel
        from analysis.study.memory_needs import estimate_bytes

        kernels: dict[str, Kernel] = {}
        at_once, positions, published = min(self.jobs, MOST_AT_ONCE), count(1), time.monotonic()

        def kernel(name: str) -> Kernel:
            if name not in kernels:
                stage, log = self.project.stages[name], self.folder.private / "logs" / f"{name}.log"
                kernels[name] = Kernel(self._server, preloaded(stage), stage.path.parent, log)
            return kernels[name]

        def start(name: str, memory: float) -> Future[None]:
            label = f"[{next(positions)}/{len(names)}] {self.project.stages[name].path.stem}"
            if notice := memory_notice(memory):
                print(f"{label:<32} {notice}", flush=True)
            return threads.submit(StageDisplay(label, self.folder.status(name))(self.run_stage), name, kernel(name))

        def between(waiting: list[str], idle: bool) -> None:
            nonlocal published
            for name in self.current.intersection(kernels):
                kernels.pop(name).stop()
            for name in waiting[: at_once - 1]:  # with a core to spare, the next kernel starts up ahead of time
                kernel(name)
            # Publishing moves the stages' folders, so it waits until no kernel reads them.
            if stepwise and idle and time.monotonic() - published > _SECONDS_BETWEEN_PUBLISHING:
                self._publish()
                published = time.monotonic()

        threads = ThreadPoolExecutor(at_once)
        try:
            upstream = {name: self.plans[name].upstream for name in names}
            bytes_of = partial(estimate_bytes, context=self.building, folder=self.folder)
            run_when_ready(upstream, at_once=at_once, bytes_of=bytes_of, start=start, between=between)
        finally:
            failed = set(self.failed)
            for each in kernels.values():
                each.stop()
            threads.shutdown()
            self.failed = failed  # a stage whose kernel was stopped here has not failed
            if stepwise:
                self._publish()

    def run_stage(self, name: str, kernel: Kernel) -> None:
        from analysis.privacy.notebooks import shareable
        from analysis.privacy.text import folder_remover
        from analysis.report.page import render_page
        from analysis.runtime.cache import prune_cache

        stage, folder, started = self.project.stages[name], self.folder.aside(name, self.keys[name]), time.time()
        fresh = not any(self.folder.cache(name).glob("*"))
        if folder.root.exists():
            shutil.rmtree(folder.root)
        notebook = parameterised(stage, self.plans[name].parameters, lessons=self.project.study.lessons)
        with PeakMemory(kernel.pid) as peak:
            failure = kernel.execute(notebook, folder.notebook)
        if failure:
            self.failed.add(name)
            where = f"{stage.path.name} stopped at cell {failure.cell} (`{failure.first_line}`)"
            if failure.error == InputError.__name__:
                raise InputError(*failure.message.splitlines(), where)
            if f"[Errno {errno.ENOSPC}]" in failure.message:
                raise OSError(errno.ENOSPC, f"No space left on device: {where}")
            raise StageError(f"{where}\n{failure.error}: {failure.message}\nAs far as it got: {folder.notebook}")
        if changed := [key for key, digest in self._hash_inputs().items() if digest != self.input_hashes[key]]:
            raise InputError(f"{changed[0]}: this file changed while the study was running. Run again.")

        clean = folder_remover(self.context.local_folders)
        shared = shareable(json.loads(folder.notebook.read_bytes()), private=not self.project.study.public, clean=clean)
        write_text(folder.exports / "notebooks" / stage.path.name, json.dumps(shared, indent=1, ensure_ascii=False))
        write_text(folder.page, json.dumps(render_page(shared)))
        folder.finish(self.keys[name], seconds=round(time.time() - started, 1), peak_gb=round(peak.bytes / GB, 2))
        self.current.add(name)
        prune_cache(self.folder.cache(name), started, was_empty=fresh)

    def _publish(self) -> None:
        files = self.files() | {"private/context.json": self.context.text().encode()}
        for kept in Replacement(self.folder, self.digests).publish(self._finished(), files):
            print(f"A file of yours was in the way of a result. It is now {kept}")
        write_copy(self.folder.preview, {})
