"""A notebook that is opened by hand finds its run here, and gets the stages that it needs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from analysis.runtime.errors import InputError
from analysis.runtime.run_folder import RunFolder
from analysis.study.context import Context

SCRATCH_VARIABLE = "PRSBOOK_SCRATCH"  # a folder that the lab removes when it ends, however its kernels do
_COPY = "*By hand: this reads the study {name} and leaves its results untouched. Its files go to private/lab.*"
_MASTER = (
    "*This is a **master notebook**, trying itself on the study {name}. Running it changes no result, but what you "
    "save here is what the next `prsbook run` computes. For a try-out, use the copies that `prsbook lab` opens.*"
)


@dataclass(frozen=True)
class Session:
    folder: RunFolder
    context: Path
    scratch: Path  # for artefacts and the task cache
    exports: Path  # for tables and figures
    notice: str


def open_session(stage: str) -> Session:
    """Find the run whose folder holds this notebook; for a master notebook, use the demo."""
    here = Path.cwd()
    folders = (RunFolder(parent) for parent in here.parents)
    folder = next((each for each in folders if each.context.exists() or each.lab_context.exists()), None)
    if folder is None:
        folder, study = RunFolder(here.parent / "outputs" / "demo"), here.parent / "params" / "demo.yml"
        print("No study was named, so this notebook uses the demo. Stages that it needs are run first, once.")
        prepare([*([str(study)] if study.exists() else []), "--output", str(folder.root)], "--stage", stage)
        return Session(folder, folder.lab_context, Path(_scratch(folder).name), folder.lab, _MASTER)
    folder.finish_swap()
    in_lab = here.is_relative_to(folder.lab)
    file = folder.lab_context if in_lab and folder.lab_context.exists() else folder.context
    context = Context.read(file)
    upstream = context.stages[stage].upstream if stage in context.stages else []
    if not all(context.place(folder, name).is_whole() for name in upstream):
        print("Stages that this lesson needs are run first, once.")
        prepare(context.lab_arguments, "--stage", stage)
    return Session(folder, file, Path(_scratch(folder).name), here if in_lab else folder.lab, _COPY)


def prepare(arguments: Sequence[str], option: str, stage: str) -> None:
    """Have `prsbook lab` run the stages that are needed."""
    if not arguments:
        raise InputError("This needs a stage that has not run. Open the study with `prsbook lab`.")
    command = [sys.executable, "-m", "analysis.study", "lab", *arguments, option, stage, "--prepare"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or []:
            print(line, end="", flush=True)
    if process.returncode:
        raise InputError("A stage that this needs could not be run, for the reason above.")


@cache
def _scratch(folder: RunFolder) -> tempfile.TemporaryDirectory[str]:
    """Keep one folder for the kernel's life, so that opening a stage again loses nothing that it has saved."""
    return tempfile.TemporaryDirectory(prefix="scratch-", dir=os.environ.get(SCRATCH_VARIABLE, folder.private))
