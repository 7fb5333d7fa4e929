import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support.in_process import kernels_in_process
from support.tiny_project import command_line, make_project, shareable_text, statuses, total, write_notebook


@pytest.fixture
def project(tmp_path, capsys):
    return command_line(make_project(tmp_path), capsys)


@pytest.fixture
def in_process():
    with kernels_in_process(failures=Exception):
        yield


@pytest.mark.usefixtures("in_process")
def test_only_what_changed_runs_again_and_nothing_stale_survives(project, tmp_path):
    run = tmp_path / "run"
    assert project()[0] == 0
    assert total(tmp_path) == 50
    assert statuses(run) == {"overview": "finished", "table": "finished", "genes": "not applicable"}
    assert "Needs a cohort with genotypes" in (run / "report" / "index.html").read_text()
    manifest = json.loads((run / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["seed"], manifest["parameters"]["overview"]) == (1, 1, {"factor": 1})
    assert list(manifest["inputs"]) == ["cohorts.biobank.people: people.csv"]
    assert "numpy" in manifest["versions"]
    assert str(tmp_path) not in shareable_text(run)

    (run / "tables" / "total.csv").unlink()
    assert "0 stages to run" in project()[1]
    assert total(tmp_path) == 50

    (run / "tables" / "mine.csv").write_text("my notes")
    (run / "tables" / "renamed.csv").write_text("in the way")
    assert "1 stages to run" in project("--set", "table.name=renamed")[1]
    assert not (run / "tables" / "total.csv").exists()
    assert (run / "tables" / "mine.csv").read_text() == "my notes"
    assert [file.read_text() for file in (run / "private" / "kept").rglob("*.csv")] == ["in the way"]

    people = tmp_path / "people.csv"
    before = people.stat()
    people.write_text(people.read_text().replace("0000,0", "0000,1"))
    os.utime(people, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "2 stages to run" in project("--set", "overview.factor=5e-1")[1]
    assert total(tmp_path) == 25.5


def test_a_failure_names_its_cell_keeps_its_notebook_and_publishes_nobody(project, tmp_path):
    leaks = ["people.head()", "print(people.IID[3])", "import warnings; warnings.warn(people.IID[4])"]
    write_notebook(tmp_path, "00_overview", "people = pd.read_csv('../people.csv')", *leaks, makes=["total"])
    write_notebook(tmp_path, "01_table", "raise KeyError(pd.read_csv('../people.csv').IID[7])", needs=["total"])
    status, printed = project()
    assert status == 1
    assert "01_table.ipynb stopped at cell 4" in printed
    assert "MARKER0007" in Path(printed.partition("As far as it got: ")[2].strip()).read_text()
    assert statuses(tmp_path / "run")["table"] == "failed"
    assert "MARKER" not in shareable_text(tmp_path / "run")
    assert "is withheld" in (tmp_path / "run/report/00_overview.html").read_text()


@pytest.mark.usefixtures("in_process")
def test_an_undeclared_read_is_refused(project, tmp_path):
    write_notebook(tmp_path, "01_table", "run.load('total')")
    status, printed = project("--only", "table")
    assert status == 1
    assert "does not declare 'total'" in printed


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_harms_nothing_and_resumes_and_a_second_run_is_refused(project, tmp_path, stop):
    hold, reached = tmp_path / "hold", tmp_path / "reached"
    waiting = f"import os, time\nwhile os.path.exists({str(hold)!r}): open({str(reached)!r}, 'w'); time.sleep(0.05)"
    show = "shown = run.show.table(run.load('total'), 'total', 'The total.', numbers=['value'])"
    write_notebook(tmp_path, "01_table", show, waiting, needs=["total"])
    with kernels_in_process():
        project()
    before, double = shareable_text(tmp_path / "run"), ["--set", "overview.factor=2"]
    hold.touch()
    command = [sys.executable, "-m", "analysis.study", "run", tmp_path / "study.yml", "--output", tmp_path / "run"]
    first = subprocess.Popen(
        [*command, *double], stdout=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    while not reached.exists():
        assert first.poll() is None
        time.sleep(0.05)
    status, printed = project()
    assert (status, "another run is using this folder" in printed) == (2, True)
    started = psutil.Process(first.pid).children(recursive=True)
    first.send_signal(stop)
    assert first.wait() == (130 if stop == signal.SIGINT else -stop)
    deadline = time.monotonic() + 30
    while any(map(is_alive, started)):  # the kernel and its server end by themselves
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert shareable_text(tmp_path / "run") == before
    hold.unlink()
    with kernels_in_process():
        assert "1 stages to run" in project(*double)[1]
    assert total(tmp_path) == 100


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_each_notebook_has_a_fresh_kernel_whose_death_is_reported(project, tmp_path):
    write_notebook(tmp_path, "00_overview", "pd.left_behind = True")
    fresh = "assert not hasattr(pd, 'left_behind')"
    write_notebook(tmp_path, "01_table", fresh, "import os; os.kill(os.getpid(), 9)")
    status, printed = project("--jobs", "2")
    assert status == 1 and "stopped at cell 5" in printed and "the kernel died" in printed


@pytest.mark.usefixtures("in_process")
def test_a_stage_that_may_not_fit_in_memory_is_announced(project, tmp_path, monkeypatch):
    write_notebook(
        tmp_path,
        "00_overview",
        "run.folder('scores'); pd.DataFrame({'z': [0.0] * 4_000_000}).to_parquet(run.table_file('scores'))",
        makes=["scores"],
    )
    write_notebook(tmp_path, "01_table", "pass", needs=["scores"])
    monkeypatch.setattr("analysis.runtime.memory.available_bytes", lambda: 0.48 * 2**30)
    [warning] = [line for line in project("--jobs", "1")[1].splitlines() if "warning" in line]
    assert "01_table" in warning and "0.5 GB is free" in warning


def test_a_folder_with_the_users_own_tables_is_refused(project, tmp_path):
    (tmp_path / "run" / "tables").mkdir(parents=True)
    (tmp_path / "run" / "tables" / "total.csv").write_text("mine")
    status, printed = project()
    assert (status, "not a run folder" in printed) == (2, True)
    assert (tmp_path / "run" / "tables" / "total.csv").read_text() == "mine"


def test_check_says_what_would_run_and_writes_nothing(project, tmp_path):
    status, printed = project("--check")
    assert status == 0
    assert "01_table                 will run" in printed
    assert "will not run: needs a cohort with `genotypes`" in printed
    assert not (tmp_path / "run").exists()


def test_independent_stages_run_side_by_side_and_one_failure_keeps_the_others_work(project, tmp_path):
    def meet(own, other):
        wait = f"for _ in range(600):\n    if os.path.exists({str(tmp_path / other)!r}): break\n    time.sleep(0.05)"
        return f"import os, time\nopen({str(tmp_path / own)!r}, 'w')\n{wait}\nelse: raise TimeoutError"

    write_notebook(tmp_path, "00_overview", meet("first", "second"), "time.sleep(0.5)", makes=["total"])
    write_notebook(tmp_path, "01_table", meet("second", "first"), "1 / 0")
    write_notebook(tmp_path, "03_later", "pass", needs=["total"])
    status, printed = project("--jobs", "2")
    assert status == 1 and "ZeroDivisionError" in printed
    found = statuses(tmp_path / "run")
    assert [found[name] for name in ("overview", "table", "later")] == ["finished", "failed", "not run yet"]
