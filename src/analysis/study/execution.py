"""Runs one notebook through papermill, in a kernel of this interpreter."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from papermill.engines import NBClientEngine, NotebookExecutionManager

from analysis.runtime.files import write_text
from analysis.runtime.progress import STATUS_VARIABLE
from analysis.runtime.run_folder import RunFolder
from analysis.study.context import RUN_VARIABLE
from analysis.study.stages import Stage, with_values

ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_START_SECONDS = 600


@dataclass(frozen=True)
class Failure:
    cell: int  # counted from 1, over all cells
    first_line: str
    error: str
    message: str


def parameterised(stage: Stage, parameters: dict[str, Any], *, lessons: bool) -> nbformat.NotebookNode:
    """Return the notebook with the study's values in the place of its defaults."""
    notebook = nbformat.read(stage.path, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if lessons or "lesson" not in cell.metadata.get("tags", [])]
    defaults = stage.resolve({})
    changed = {name: value for name, value in parameters.items() if value != defaults[name]}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = with_values(cell.source, changed)
    notebook.metadata["papermill"] = {"version": papermill.__version__, "parameters": changed}
    return notebook


class Kernel:
    """A kernel for one stage. It starts at once and imports what the stage will, so it can be made ahead of time."""

    def __init__(self, stage: Stage, folder: RunFolder) -> None:
        # A socket's path is limited to about 100 bytes, so it cannot lie in the run folder.
        self._sockets = Path(tempfile.mkdtemp(prefix="prsbook-"))
        transport: dict[str, Any] = {"transport": "ipc", "ip": str(self._sockets / "kernel")}
        if sys.platform == "win32":
            transport = {"transport_encryption": "required"}
        self._manager = AsyncKernelManager(connection_file=str(self._sockets / "kernel.json"), **transport)
        preload = [f"import {module}" for module in stage.modules]
        self._manager._kernel_spec = KernelSpec(
            argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            + ["--HistoryManager.enabled=False", "--Completer.use_jedi=False"]
            + [f"--IPKernelApp.exec_lines={line}" for line in preload],
            language="python",
            metadata={"supported_encryption": ["curve"]},
        )
        environment = os.environ | ONE_BLAS_THREAD
        environment |= {RUN_VARIABLE: str(folder.root), STATUS_VARIABLE: str(folder.status)}
        environment |= {"PYTHONHASHSEED": "0"}  # so that the order of a set cannot change a table
        log = folder.private / "logs" / f"{stage.name}.log"
        log.parent.mkdir(exist_ok=True)
        with log.open("wb") as stream:
            run_sync(self._manager.start_kernel)(env=environment, cwd=stage.path.parent, stdout=stream, stderr=stream)

    @property
    def pid(self) -> int:
        return self._manager.provisioner.pid  # type: ignore[union-attr]

    def execute(self, notebook: nbformat.NotebookNode, destination: Path) -> Failure | None:
        """Run the cells until one fails. The notebook is saved as far as it got, whatever happens."""
        manager = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
        manager.notebook_start()
        try:
            NBClientEngine.execute_managed_notebook(manager, "python3", start_timeout=_START_SECONDS, km=self._manager)
        except DeadKernelError:
            started = [at for at, cell in enumerate(notebook.cells) if cell.metadata.papermill["start_time"]]
            return _failure(notebook, started[-1], "DeadKernel", "the kernel died, most often for lack of memory.")
        finally:
            manager.notebook_complete()
            write_text(destination, nbformat.writes(notebook))
        for at, cell in enumerate(notebook.cells):
            for output in cell.get("outputs", []):
                if output.output_type == "error":
                    return _failure(notebook, at, output.ename, output.evalue)
        return None

    def stop(self) -> None:
        if self._manager.has_kernel:
            run_sync(self._manager.shutdown_kernel)(now=True)
        shutil.rmtree(self._sockets, ignore_errors=True)


def _failure(notebook: nbformat.NotebookNode, at: int, error: str, message: str) -> Failure:
    return Failure(at + 1, notebook.cells[at].source.partition("\n")[0], error, message)
