"""Runs one notebook's analysis on a made-up run, whose artefacts are tables in a dict."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

from analysis.privacy.gate import Gate
from analysis.report import show
from analysis.runtime.tasks import SERIAL
from analysis.study import run as run_module
from analysis.study.stages import find_stages

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def run_cells(stage, study, folder, artefacts, *, private=False, **parameters):
    """Return the notebook's variables. What it saves is added to `artefacts`, and its files are in `folder`."""

    def load(name, columns=None, **equal_to):
        table = artefacts[name]
        for key, value in equal_to.items():
            table = table[table[key] == value] if key in table else table
        return table[columns] if columns else table

    run = SimpleNamespace(study=study, tasks=SERIAL, load=load, save=artefacts.__setitem__, scratch=folder)
    run.folder = run.export = folder.joinpath
    run.show = show.Show(folder, Gate(private=private))
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_module, "open_stage", lambda stage: run)
        patch.setattr(show.Show, "figure", lambda *arguments, **settings: None)
        patch.setattr(show, "display_output", lambda *arguments, **settings: None)
        for cell in _cells(stage):
            if "lesson" not in cell.metadata.get("tags", []):
                exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names |= parameters
    return SimpleNamespace(**names)


def shared_defaults(stage, function):
    """Return the notebook's and the function's defaults for the parameters that both have."""
    names = {}
    for cell in _cells(stage)[:2]:
        exec(cell.source, names)
    options = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    both = options.keys() & find_stages(NOTEBOOKS)[stage].parameters.keys()
    return {name: names[name] for name in both}, {name: options[name] for name in both}


def _cells(stage):
    (file,) = NOTEBOOKS.glob(f"[0-9][0-9]_{stage}.ipynb")
    return [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
