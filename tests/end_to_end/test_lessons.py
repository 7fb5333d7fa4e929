"""Each lesson, run as a student would: every cell twice over, and without the solutions."""

import re

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from analysis.report import show
from analysis.runtime.parameter_cells import check_parameters
from analysis.runtime.run_folder import RunFolder
from analysis.study import run
from analysis.study.context import Context
from analysis.study.execution import parameterised
from analysis.study.stages import bundled, find_stages

STAGES = find_stages(bundled("notebooks"))
each_stage = pytest.mark.parametrize("stage", STAGES.values(), ids=list(STAGES))


def untimed(table):
    return pd.DataFrame(table).drop(columns="seconds", errors="ignore").to_csv(float_format="%.6g")


@each_stage
def test_a_cell_run_twice_shows_the_same_and_leaves_the_results_as_published(stage, smoke_run, tmp_path, monkeypatch):
    folder, shown = RunFolder(smoke_run), []
    table = show.Show.table

    def record_table(*arguments, **settings):
        gated = table(*arguments, **settings)
        shown.append(untimed(gated))
        return gated

    def record_text(data, metadata, **settings):
        shown.extend([data["text/plain"]] if metadata["prsbook"]["kind"] == "text" else [])

    def record_figure(*arguments, data=(), **settings):
        shown.extend(map(untimed, data if isinstance(data, tuple) else [data]))
        plt.close("all")

    monkeypatch.setattr(run, "open_stage", lambda name: run.Run(folder, name, tmp_path))
    monkeypatch.setattr(show.Show, "table", record_table)
    monkeypatch.setattr(show.Show, "figure", record_figure)
    monkeypatch.setattr(show, "display_output", record_text)
    parameters = Context.read(folder.context).stages[stage.name].parameters
    names, solved, unsteady = {}, {}, []
    for number, cell in enumerate(parameterised(stage, parameters, lessons=True).cells, 1):
        if cell.cell_type == "code":
            solution = "solution" in cell.metadata.get("tags", [])
            scope = names | solved if solution else names  # only a later solution may build on a solution
            outputs = []
            for _ in range(2):
                shown.clear()
                exec(compile(cell.source, f"<cell {number}>", "exec"), scope)
                outputs.append(list(shown))
            solved |= {name: value for name, value in scope.items() if names.get(name) is not value}
            declared = {name: each.annotation for name, each in stage.parameters.items() if name in scope}
            check_parameters(scope, declared)
            unsteady += [f"cell {number}"] * (outputs[0] != outputs[1])

    for published in sorted(folder.stage(stage.name).exports.glob("tables/*.csv")):
        again = tmp_path / stage.name / "exports" / "tables" / published.name
        try:
            tables = [pd.read_csv(file).drop(columns="seconds", errors="ignore") for file in (published, again)]
            pd.testing.assert_frame_equal(*tables, rtol=1e-4)
        except AssertionError:
            unsteady.append(published.name)
    assert unsteady == []


@each_stage
def test_a_parameter_is_set_in_one_place_and_described_as_python_spells_it(stage):
    others = "\n".join(source for source in stage.sources("code") if source not in stage.sources("code", "parameters"))
    assert [name for name in stage.parameters if re.search(rf"^(\w+, )*{name}(, \w+)*(:.*)? = ", others, re.M)] == []
    assert [
        name for name, each in stage.parameters.items() if re.search(r": (true|false|null)\b|; null ", each.comment)
    ] == []
