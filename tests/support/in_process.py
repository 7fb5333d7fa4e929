"""Runs a study's real notebooks in this process and renders no figure, which saves most of a small run's time."""

import os
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from threadpoolctl import threadpool_limits

from analysis.report import show
from analysis.runtime import notebook_kernel
from analysis.runtime.kernel_server import KernelServer
from analysis.runtime.run_folder import RunFolder
from analysis.study import run
from analysis.study.context import RUN_VARIABLE
from analysis.study.loading import load_project
from analysis.study.runner import Runner


@contextmanager
def kernels_in_process(*, failures=()):
    """An exception among `failures` is reported as a kernel would report it, and any other is raised."""

    class ThisProcess:
        pid = os.getpid()

        def __init__(self, server, *arguments):
            self.folder = RunFolder(Path(server.environment[RUN_VARIABLE]))

        def execute(self, notebook, destination):
            patch.setattr(run, "open_stage", self.open_stage)
            destination.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(notebook, destination)
            names = {}
            for number, cell in enumerate(notebook.cells, 1):
                try:
                    exec(cell.source if cell.cell_type == "code" else "", names)
                except failures as error:
                    return notebook_kernel.Failure(number, cell.source[:40], type(error).__name__, str(error))
            return None

        def open_stage(self, stage):
            return run.Run(self.folder, stage, context=self.folder.building_context)

        def stop(self):
            pass

    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setattr(KernelServer, "start", lambda server: None)
        patch.setattr(notebook_kernel, "Kernel", ThisProcess)
        patch.setattr(show.Show, "figure", lambda *arguments, **settings: None)
        patch.setattr(show, "display_output", lambda *arguments, **settings: None)
        yield


def run_in_process(study, output, *stages, settings=()):
    with kernels_in_process():
        Runner(load_project(study, output, ["lessons=false", *settings])).run(stages)
    return output
