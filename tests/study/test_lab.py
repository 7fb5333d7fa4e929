"""Lessons opened by hand behave like any notebook, and cannot change a run."""

import os
import re
import shutil
import signal
import subprocess

import nbformat
import pandas as pd
import papermill
import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.in_process import kernels_in_process
from support.tiny_project import command_line, make_project, shareable_text, statuses, total, write_notebook

from analysis.runtime.errors import InputError
from analysis.runtime.parameter_cells import watch_parameters, with_values
from analysis.study import by_hand
from analysis.study.run import open_stage
from analysis.study.stages import bundled, find_stages


@pytest.fixture
def project(tmp_path, capsys):
    with kernels_in_process(failures=Exception):
        yield command_line(make_project(tmp_path), capsys)


@pytest.fixture
def prepare(project):
    return lambda *arguments: project("--prepare", *arguments, command="lab")


@pytest.fixture
def lab(tmp_path):
    return tmp_path / "run" / "private" / "lab"


def edit(file, change):
    notebook = nbformat.read(file, as_version=4)
    change(notebook.cells)
    nbformat.write(notebook, file)


def sources(file, kind="code"):
    return [cell.source for cell in nbformat.read(file, as_version=4).cells if cell.cell_type == kind]


def test_a_try_out_in_a_master_notebook_changes_no_result_and_leaves_the_lab_open(project, prepare, tmp_path, lab):
    project()
    before = shareable_text(tmp_path / "run")
    write_notebook(tmp_path, "03_extra", "run.show.text('More.')")
    assert prepare()[0] == 0

    def triple(cells):
        cells[1].source = "factor: float = 6 / 2"

    edit(tmp_path / "notebooks/00_overview.ipynb", triple)
    assert prepare()[0] == 0
    assert total(lab, run="results") == 150

    write_notebook(tmp_path, "01_table", "1 / 0", needs=["total"])
    status, printed = prepare()
    assert status == 1 and "01_table.ipynb stopped at cell 4" in printed
    assert sources(lab / "01_table.ipynb")[-1] == "1 / 0"
    assert shareable_text(tmp_path / "run") == before


def test_a_copy_among_the_master_notebooks_is_no_stage(project, tmp_path):
    shutil.copy(tmp_path / "notebooks/01_table.ipynb", tmp_path / "notebooks/01_table_mine.ipynb")
    assert "01_table_mine.ipynb, which opens the stage 'table'" in project()[1]
    assert "table_mine" not in statuses(tmp_path / "run")


def test_a_parameter_that_is_not_a_constant_is_named(project, tmp_path):
    write_notebook(tmp_path, "01_table", parameters="alpha = 0.05 / tests")
    status, printed = project()
    assert status == 2 and "line 1 holds `0.05 / tests`" in printed


def test_the_studys_values_are_written_over_the_defaults():
    cell = "r2: str = 'r²'; top = 1  # percent\nnames: list[str] = [  # methods\n    'pt',\n]\npcs: int = 4"
    assert with_values(cell, {"top": 2.5, "names": ["sct"]}).splitlines() == [
        "r2: str = 'r²'; top = 2.5  # percent  # set by the study file",
        "names: list[str] = ['sct']  # set by the study file",
        "pcs: int = 4",
    ]


def test_a_lesson_that_was_only_run_takes_new_settings_and_an_edited_one_is_kept(prepare, lab):
    def run_cell(cells):
        cells[-1].execution_count = 3
        cells.append(nbformat.v4.new_code_cell(""))

    lesson = lab / "00_overview.ipynb"
    prepare()
    edit(lesson, run_cell)
    prepare("--set", "overview.factor=2")
    assert [source for source in sources(lesson) if "factor:" in source or "factor =" in source] == [
        "factor: float = 2.0  # scales the total  # set by the study file"
    ]
    edit(lesson, lambda cells: cells.append(nbformat.v4.new_code_cell("mine = 1")))
    assert "Kept your edits to 00_overview.ipynb. It has not taken in" in prepare()[1]
    assert sources(lesson)[-1] == "mine = 1"


def test_run_all_gives_no_solution_away(prepare, tmp_path, lab):
    solution = nbformat.v4.new_code_cell("answer = 42", metadata={"tags": ["lesson", "solution"]})
    edit(tmp_path / "notebooks/01_table.ipynb", lambda cells: cells.append(solution))
    prepare("--stage", "00")
    assert not any("answer" in source for source in sources(lab / "01_table.ipynb"))
    folded = sources(lab / "01_table.ipynb", "markdown")[-1]
    assert folded.startswith("<details><summary>Solution") and "answer = 42" in folded


@pytest.mark.parametrize("name", ["table", "1", "01", "01_table"])
def test_a_lesson_is_named_by_name_or_number(prepare, tmp_path, name):
    assert prepare("--stage", name)[0] == 0
    assert statuses(tmp_path / "run") == {"overview": "finished", "table": "not run yet", "genes": "not applicable"}


def test_a_wrong_lesson_is_refused_in_the_labs_own_words(prepare):
    assert "--stage tabel: no stage has this name or number. Did you mean 'table'?" in prepare("--stage", "tabel")[1]


def test_a_copy_in_a_subfolder_reads_any_table_of_its_own_run_and_keeps_what_it_saved(prepare, lab, monkeypatch):
    write_notebook(lab.parents[2], "03_later", "run.save('later', pd.DataFrame({'x': [7]}))", makes=["later"])
    prepare()
    (lab / "week 1" / "mine").mkdir(parents=True)
    monkeypatch.chdir(lab / "week 1" / "mine")
    run = open_stage("overview")
    assert run.study.name == "tiny" and run.load("later")["x"].item() == 7
    assert run.load("total")["value"].item() == run.published("table", "total")["value"].item() == 50
    with pytest.raises(LookupError, match="Did you mean 'later'"):
        run.load("latter")
    run.save("total", pd.DataFrame({"value": [1]}))
    assert open_stage("overview").load("total")["value"].item() == 1
    assert open_stage("table").load("total")["value"].item() == 50


def test_a_master_notebook_says_what_it_is(prepare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.setattr(by_hand, "prepare", lambda *_: prepare("--output", str(tmp_path / "outputs" / "demo")))
    assert "master notebook" in by_hand.open_session("table").notice


def test_in_a_real_kernel_a_later_lesson_prepares_itself_and_checks_each_parameter_cell(prepare, tmp_path, lab):
    prepare("--stage", "overview", "--set", "overview.factor=2")
    edit(lab / "01_table.ipynb", lambda cells: cells.append(nbformat.v4.new_code_cell("name: str = 5")))
    with pytest.raises(papermill.PapermillExecutionError, match="name = 5: Input should be a valid string"):
        papermill.execute_notebook(lab / "01_table.ipynb", None, kernel_name="python3", cwd=lab, progress_bar=False)
    assert total(lab, run=".") == 100
    assert not (tmp_path / "run" / "tables").exists()


def test_the_projects_own_parameters_are_checked():
    shell = InteractiveShell.instance()

    def error_of(code):
        return shell.run_cell(code, store_history=True).error_in_exec

    try:
        stages = find_stages(bundled("notebooks"))
        for stage in [*filter(lambda stage: stage.parameters, stages.values()), stages["benchmark"]]:
            cells = stage.sources("code")
            for source in cells[: cells.index(*stage.sources("code", "parameters")) + 1]:
                assert error_of(source) is None
            watch_parameters(stage.parameters)
        error = error_of('interval = "boostrap"\nfalse_discovery_rate = 5')
        assert re.match(r"interval = 'boostrap'.*'bootstrap'.*\nfalse_discovery_rate = 5", str(error))
        with pytest.raises(InputError, match="boostrap"):
            watch_parameters(stages["benchmark"].parameters)
    finally:
        InteractiveShell.clear_instance()


def test_jupyterlab_gets_the_options_and_ctrl_c_and_gives_the_exit_status(project, tmp_path, monkeypatch):
    commands = []

    def jupyterlab(command, env, **settings):
        commands.append(command)
        os.mkdir(f"{env[by_hand.SCRATCH_VARIABLE]}/of a killed kernel")  # noqa: PTH102
        signal.raise_signal(signal.SIGINT)
        return subprocess.CompletedProcess(command, 3)

    project()
    monkeypatch.setattr("analysis.runtime.jupyter_lab.subprocess.run", jupyterlab)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    options = ["--stage", "1", "--port", "8899", "--no-browser", "--", "--log-level", "ERROR"]
    assert project(*options, command="lab")[0] == 3
    assert commands[0][3:] == ["01_table.ipynb", "--allow-root", "--port=8899", "--no-browser", "--log-level", "ERROR"]
    assert not list(tmp_path.glob("run/private/scratch-*"))
