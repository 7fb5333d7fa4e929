"""Runs a study's real notebooks in this process and renders no figure, which saves most of a small run's time."""

import os

import nbformat
import pytest
from threadpoolctl import threadpool_limits

from analysis.report import show
from analysis.study import execution, run
from analysis.study.loading import load_project
from analysis.study.runner import Runner


def run_in_process(study, output, *stages, settings=()):
    runner = Runner(load_project(study, output, ["lessons=false", *settings]))

    class ThisProcess:
        pid = os.getpid()

        def __init__(self, *arguments):
            pass

        def execute(self, notebook, destination):
            names = {}
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    exec(cell.source, names)
            destination.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(notebook, destination)

        def stop(self):
            pass

    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setattr(execution, "Kernel", ThisProcess)
        patch.setattr(run, "open_stage", lambda stage: run.Run(runner.folder, stage))
        patch.setattr(show.Show, "figure", lambda *arguments, **settings: None)
        patch.setattr(show, "display_output", lambda *arguments, **settings: None)
        runner.run(stages)
    return output
