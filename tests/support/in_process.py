"""Runs a study's real notebooks in this process and renders no figure, which saves most of a small run's time."""

import os
from contextlib import contextmanager

import nbformat
import pytest
from threadpoolctl import threadpool_limits

from analysis.report import show
from analysis.study import execution, run
from analysis.study.loading import load_project
from analysis.study.runner import Runner


@contextmanager
def kernels_in_process(*, failures=()):
    """An exception among `failures` is reported as a kernel would report it, and any other is raised."""

    class ThisProcess:
        pid = os.getpid()

        def __init__(self, stage, folder):
            self.folder = folder

        def execute(self, notebook, destination):
            patch.setattr(run, "open_stage", self.open_stage)
            destination.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(notebook, destination)
            names = {}
            for number, cell in enumerate(notebook.cells, 1):
                try:
                    exec(cell.source if cell.cell_type == "code" else "", names)
                except failures as error:
                    return execution.Failure(number, cell.source[:40], type(error).__name__, str(error))
            return None

        def open_stage(self, stage):
            return run.Run(self.folder, stage, context=self.folder.building_context)

        def stop(self):
            pass

    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setattr(execution, "Kernel", ThisProcess)
        patch.setattr(show.Show, "figure", lambda *arguments, **settings: None)
        patch.setattr(show, "display_output", lambda *arguments, **settings: None)
        yield


def run_in_process(study, output, *stages, settings=()):
    with kernels_in_process():
        Runner(load_project(study, output, ["lessons=false", *settings])).run(stages)
    return output
