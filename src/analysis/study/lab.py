"""Working by hand: JupyterLab on a run, and a copy of the notebooks to edit."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat

from analysis.runtime.errors import InputError
from analysis.runtime.files import write_text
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
        if runner.failed is None:
            raise
        failure = error
    write_text(runner.folder.lab_context, runner.building.model_copy(update={"lab_arguments": arguments}).text())
    write_copy(runner.folder.lab / "results", runner.files())
    for name, plan in runner.plans.items():
        if not plan.lacks:
            stage = runner.project.stages[name]
            notebook = parameterised(stage, plan.parameters, lessons=True)
            notebook.cells = [_folded(cell) for cell in notebook.cells]
            _write_unless_edited(runner.folder.lab / stage.path.name, notebook)
    print(f"The notebooks are in {runner.folder.lab}")
    return failure


def start_lab(runner: Runner, stage: str, options: Sequence[str]) -> int:
    """Run JupyterLab until it ends, and return its exit status."""
    if sys.platform != "win32" and os.geteuid() == 0 and "--allow-root" not in options:
        options = ["--allow-root", *options]
    command = [sys.executable, "-m", "jupyterlab", runner.project.stages[stage].path.name, *options]
    # JupyterLab asks before it stops. A handler, unlike SIG_IGN, is not inherited.
    usual = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=runner.folder.private) as scratch:
            own = {"JUPYTER_PREFER_ENV_PATH": "1", SCRATCH_VARIABLE: scratch}  # this interpreter's kernel comes first
            return subprocess.run(command, cwd=runner.folder.lab, env=os.environ | own, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, usual)


def _folded(cell: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Turn a solution into folded text, so that Run All does not give the answer away."""
    if "solution" not in cell.metadata.get("tags", []):
        return cell
    code = f"Copy this into a cell to run it.\n\n```python\n{cell.source}\n```"
    body = code if cell.cell_type == "code" else cell.source
    text = f"<details><summary>Solution</summary>\n\n{body}\n\n</details>"
    return nbformat.v4.new_markdown_cell(text, id=cell.id, metadata={"tags": cell.metadata.tags})


def _write_unless_edited(path: Path, notebook: nbformat.NotebookNode) -> None:
    """Running a lesson and saving its outputs is no edit."""
    stamp, fresh = path.with_name(f".{path.stem}.sha256"), _sources_digest(notebook)
    if path.exists():
        try:
            found = _sources_digest(json.loads(path.read_bytes()))
        except (ValueError, KeyError):
            found = "not a notebook"
        if found == fresh:
            return
        written = stamp.read_text() if stamp.exists() else ""
        if written not in (found, hashlib.sha256(path.read_bytes()).hexdigest()):  # format 1 hashed the whole file
            behind = "" if written == fresh else " It has not taken in the study's new settings or code."
            print(f"Kept your edits to {path.name}.{behind} Delete it to get a fresh copy.")
            return
    write_text(path, json.dumps(notebook, indent=1))
    write_text(stamp, fresh)


def _sources_digest(notebook: dict[str, Any]) -> str:
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    return hashlib.sha256(json.dumps([source for source in sources if source.strip()]).encode()).hexdigest()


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
