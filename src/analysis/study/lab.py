"""This module serves work by hand: it opens JupyterLab on a run, and copies the notebooks for editing."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from analysis.runtime.errors import InputError
from analysis.runtime.files import write_text
from analysis.runtime.jupyter_lab import folded, run_jupyterlab, write_unless_edited
from analysis.runtime.publishing import write_copy
from analysis.study.by_hand import SCRATCH_VARIABLE
from analysis.study.execution import parameterised
from analysis.study.runner import Runner, StageError
from analysis.study.stages import bundled


def prepare_lab(runner: Runner, wanted: list[str], arguments: list[str]) -> InputError | StageError | None:
    """Run these stages, and write a copy of every lesson. Return a stage's failure, which leaves the lab usable."""
    failure = None
    try:
        runner.prepare(wanted)
    except (InputError, StageError) as error:
        if not runner.failed:
            raise
        failure = error
    write_text(runner.folder.lab_context, runner.building.model_copy(update={"lab_arguments": arguments}).text())
    write_copy(runner.folder.lab / "results", runner.files())
    for name, plan in runner.plans.items():
        if not plan.lacks:
            stage = runner.project.stages[name]
            notebook = parameterised(stage, plan.parameters, lessons=True)
            notebook.cells = [folded(cell) for cell in notebook.cells]
            write_unless_edited(runner.folder.lab / stage.path.name, notebook)
    print(f"The notebooks are in {runner.folder.lab}")
    return failure


def start_lab(runner: Runner, stage: str, options: Sequence[str]) -> int:
    """Run JupyterLab until it ends, and return its exit status."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=runner.folder.private) as scratch:
        notebook = runner.folder.lab / runner.project.stages[stage].path.name
        return run_jupyterlab(notebook, options, {SCRATCH_VARIABLE: scratch})


def copy_project(folder: Path) -> None:
    """Copy the notebooks and study files for editing. A file that is already there is left alone."""
    if folder.is_file():
        raise InputError(f"{folder}: this is a file; name a folder.")
    for name in ("notebooks", "params"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for file in sorted(bundled(name).glob("[!.]*.*")):
            if (folder / name / file.name).exists():
                print(f"Kept the existing {folder / name / file.name}")
            else:
                shutil.copyfile(file, folder / name / file.name)
    print(f"Next: cd {folder}, then prsbook run params/smoke.yml")
