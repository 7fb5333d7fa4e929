"""Runs one notebook through papermill, in a fresh kernel of this interpreter."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import psutil
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from papermill.engines import NBClientEngine, NotebookExecutionManager

from analysis.runtime.files import write_text
from analysis.runtime.kernel_server import CAN_FORK, KernelServer

_START_SECONDS = 600
_LAUNCHER = [sys.executable, "-m", "ipykernel_launcher"]


@dataclass(frozen=True)
class Failure:
    cell: int  # counted from 1, over all cells
    first_line: str
    error: str
    message: str


class _ForkedProcess(psutil.Process):
    """This answers as the Popen that Jupyter expects, for a process that is the server's child and not ours."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        return None if self.is_running() and self.status() != psutil.STATUS_ZOMBIE else 0

    def wait(self, timeout: float | None = None) -> int:
        return 0  # Jupyter has polled until it ended, and the server reaps it


class _ForkingProvisioner(LocalProvisioner):
    fork: Callable[[list[str]], int]

    async def launch_kernel(self, cmd: list[str], **settings: Any) -> KernelConnectionInfo:
        self.pid = self.pgid = self.fork(cmd[len(_LAUNCHER) :])
        self.process = _ForkedProcess(self.pid)
        return self.connection_info


class Kernel:
    """A kernel serves one notebook. It starts at once with these modules imported, so it can be made ahead of time."""

    def __init__(self, server: KernelServer, modules: Sequence[str], cwd: Path, log: Path) -> None:
        # A socket's path is limited to about 100 bytes, so it cannot lie in the run folder.
        self._sockets = Path(tempfile.mkdtemp(prefix="prsbook-"))
        transport: dict[str, Any] = {"transport": "ipc", "ip": str(self._sockets / "kernel")}
        if sys.platform == "win32":
            transport = {"transport_encryption": "required"}
        self._manager = AsyncKernelManager(connection_file=str(self._sockets / "kernel.json"), **transport)
        self._manager._kernel_spec = spec = KernelSpec(
            argv=[*_LAUNCHER, "-f", "{connection_file}", "--HistoryManager.enabled=False", "--Completer.use_jedi=False"]
            + [f"--IPKernelApp.exec_lines=import {module.partition(':')[0]}" for module in modules if not CAN_FORK],
            language="python",
            metadata={"supported_encryption": ["curve"]},
        )
        if CAN_FORK:
            self._manager.provisioner = forking = _ForkingProvisioner(kernel_spec=spec, parent=self._manager)
            forking.fork = lambda arguments: server.fork(arguments, modules, cwd, log)
        log.parent.mkdir(exist_ok=True)
        with log.open("wb") as stream:
            run_sync(self._manager.start_kernel)(env=server.environment, cwd=cwd, stdout=stream, stderr=stream)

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
