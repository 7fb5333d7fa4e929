"""Whatever stops a run, the last good results stay whole; and what has been computed is not computed again."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from support.in_process import kernels_in_process
from support.tiny_project import command_line, make_project, shareable_text, statuses, total, write_notebook

from analysis.runtime.run_folder import RunFolder, files_under
from analysis.study.stored_run import load_run

DOUBLE = ("--set", "overview.factor=2")
TROUBLE = """\
trouble = run.study.cohorts["biobank"].people.with_name("trouble.py")
exec(trouble.read_text() if trouble.exists() else "")"""


class Killed(BaseException):
    """Nothing that the runner does on its way out can finish a swap after this."""


def results(run):
    """Return the content of all that is published, but for the times that stages took."""
    files = [*files_under(run / "private" / "stages"), run / "private" / "context.json"]
    return shareable_text(run), {file.relative_to(run): file.read_bytes() for file in files}


@pytest.fixture
def project(tmp_path, capsys):
    """The tiny project, after one good run."""
    run = command_line(make_project(tmp_path), capsys)
    show = "run.show.table(run.load('total'), name, 'The total.', numbers=['value'])"
    write_notebook(tmp_path, "01_table", show, TROUBLE, parameters="name: str = 'total'", needs=["total"])
    with kernels_in_process(failures=Exception):
        assert run()[0] == 0
        yield run


@pytest.mark.parametrize(
    ("trouble", "status", "words"),
    [
        ("1 / 0", 1, "01_table.ipynb stopped at cell 5"),
        ("from analysis.runtime.errors import InputError; raise InputError('#DIV/0! is no number')", 2, "#DIV/0!"),
        ("raise KeyboardInterrupt", 130, "Interrupted"),
        (f"raise OSError({errno.ENOSPC}, 'No space left on device')", 1, "Free some space"),
    ],
)
def test_a_run_that_stops_leaves_the_earlier_results_and_resumes(project, tmp_path, trouble, status, words):
    before = results(tmp_path / "run")
    (tmp_path / "trouble.py").write_text(trouble)
    found, printed = project(*DOUBLE)
    assert found == status and words in printed and "are the earlier run's" in printed
    assert results(tmp_path / "run") == before

    assert "0 stages to run" in project()[1]
    (tmp_path / "trouble.py").unlink()
    assert "1 stages to run" in project(*DOUBLE)[1]
    assert total(tmp_path) == 100


def test_a_forced_run_that_fails_leaves_the_earlier_results(project, tmp_path):
    before = results(tmp_path / "run")
    (tmp_path / "trouble.py").write_text("1 / 0")
    assert project("--force")[0] == 1
    assert results(tmp_path / "run") == before
    assert "0 stages to run" in project()[1]
    assert total(tmp_path) == 50


def test_a_disk_that_fills_while_the_new_results_are_copied_changes_nothing(project, tmp_path, monkeypatch):
    def fill_up(source, target):
        target.write_text("half a fi")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = results(tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfile", fill_up)
        status, printed = project(*DOUBLE)
    assert status == 1 and "Free some space" in printed and "are the earlier run's" in printed
    assert results(tmp_path / "run") == before
    assert "0 stages to run" in project(*DOUBLE)[1]
    assert total(tmp_path) == 100


def stop_at_rename(patch, number, error):
    rename, made = Path.rename, []

    def counted(source, target):
        made.append(source)
        if len(made) == number:
            raise error
        return rename(source, target)

    patch.setattr(Path, "rename", counted)


def test_a_swap_killed_at_any_rename_shows_no_mix_and_is_completed_by_its_next_reader(project, tmp_path):
    run, saved = tmp_path / "run", tmp_path / "saved"
    (run / "private/stages/table/notes.txt").write_text("mine")
    assert project(*DOUBLE)[0] == project()[0] == 0  # so that each attempt below only swaps
    shutil.copytree(run, saved)

    def shared():
        return {file: file.read_bytes() for file in files_under(run) if "private" not in file.relative_to(run).parts}

    old = shared()
    project(*DOUBLE)
    new, whole = shared(), results(run)
    for number in range(1, 100):
        shutil.rmtree(run)
        shutil.copytree(saved, run)
        with pytest.MonkeyPatch.context() as patch:
            stop_at_rename(patch, number, Killed)
            try:
                project(*DOUBLE)
                break
            except Killed:
                pass
        left = shared()
        assert left.items() <= old.items() or left.items() <= new.items()
        assert run / "manifest.json" not in left or left in (old, new)
        assert load_run(run).tables["total"]["value"].item() == 100
        assert results(run) == whole
    assert number > 10
    assert (run / "private/stages/table/notes.txt").read_text() == "mine"


def test_ctrl_c_waits_for_the_swap(project, tmp_path, monkeypatch):
    stop_at_rename(monkeypatch, 4, KeyboardInterrupt)
    status, printed = project(*DOUBLE)
    assert status == 130 and "are the earlier run's" not in printed
    assert total(tmp_path) == 100 and statuses(tmp_path / "run")["table"] == "finished"


def test_only_some_stages_are_previewed_and_not_mixed_with_the_earlier_results(project, tmp_path):
    run, before = tmp_path / "run", results(tmp_path / "run")
    status, printed = project(*DOUBLE, "--only", "overview")
    assert status == 0 and "still the earlier run's" in printed and "have run too: table." in printed
    assert f"Report: {run}/private/preview/report/index.html" in printed
    assert statuses(run / "private" / "preview")["table"] == "not run yet"
    assert results(run) == before

    assert "1 stages to run" in project(*DOUBLE, "--only", "01")[1]
    assert total(tmp_path) == 100 and not (run / "private" / "preview").exists()


def test_undoing_a_change_a_new_title_and_a_move_compute_nothing(project, tmp_path, tmp_path_factory, capsys):
    people = (tmp_path / "people.csv").read_text()
    (tmp_path / "people.csv").write_text(people.replace("0000,0", "0000,1"))
    assert "2 stages to run" in project()[1] and total(tmp_path) == 51
    (tmp_path / "people.csv").write_text(people)
    assert "0 stages to run" in project()[1] and total(tmp_path) == 50

    assert "0 stages to run" in project("--set", "title=A better title")[1]
    assert "A better title" in (tmp_path / "run/report/index.html").read_text()

    moved = tmp_path.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    again = command_line(moved / "study.yml", capsys)
    assert "0 stages to run" in again()[1]
    assert "1 stages to run" in again("--set", "table.name=other")[1] and total(moved, "other") == 50


def test_only_the_latest_replaced_results_are_kept(project, tmp_path):
    for factor in (2, 3, 4):
        project("--set", f"overview.factor={factor}")
    assert len(list(tmp_path.glob("run/private/aside/*/*"))) == 2
    assert "0 stages to run" in project("--set", "overview.factor=3")[1]


def test_a_study_of_another_name_is_refused_unless_forced(project, tmp_path):
    before = results(tmp_path / "run")
    for arguments in ([], ["--only", "overview"], ["--check"]):
        status, printed = project("--set", "name=other", *arguments)
        assert status == 2 and "the study 'tiny'" in printed and "--force" in printed
    assert results(tmp_path / "run") == before
    assert project("--set", "name=other", "--force")[0] == 0
    assert json.loads((tmp_path / "run/manifest.json").read_text())["name"] == "other"


def test_a_users_files_among_the_stages_stay_and_are_never_published(project, tmp_path):
    stages = tmp_path / "run/private/stages"
    mine = [stages / "table/notes.txt", stages / "table/exports/tables/people.csv", stages / "genes/plan.txt"]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("MARKER")
    (stages / "overview/artefacts/total.parquet").write_text("edited")
    assert "1 stages to run" in project()[1]
    assert [file.read_text() for file in files_under(tmp_path / "run/private/kept")] == ["edited"]
    for arguments in (DOUBLE, ["--force"], []):
        assert project(*arguments)[0] == 0
    (tmp_path / "notebooks/01_table.ipynb").unlink()
    assert project()[0] == 0 and not (tmp_path / "run/tables").exists()
    assert [file.read_text() for file in mine] == ["MARKER"] * 3
    assert "MARKER" not in shareable_text(tmp_path / "run")


def test_scores_are_stored_once_and_overwriting_them_is_noticed(project, tmp_path):
    write_notebook(tmp_path, "03_scores", "run.export('private/scores/all.parquet').write_text('scores')")
    project()
    published = tmp_path / "run/private/scores/all.parquet"
    assert published.samefile(tmp_path / "run/private/stages/scores/exports/private/scores/all.parquet")
    published.write_text("my own scores")
    assert "1 stages to run" in project()[1] and published.read_text() == "scores"
    assert {file.read_text() for file in files_under(tmp_path / "run/private/kept")} == {"my own scores"}


def test_simulated_files_are_found_wherever_their_stage_lies(tmp_path, capsys):
    run = command_line(make_project(tmp_path), capsys)
    (tmp_path / "study.yml").write_text("simulate: {cohorts: {home: {people: 100}}, traits: {y: {kind: quantitative}}}")
    people = "people = run.study.cohorts['home'].people"
    write = "assert people.is_relative_to(run.folder('simulation'))\npeople.parent.mkdir(parents=True)"
    write_notebook(tmp_path, "00_overview", "pass")
    write_notebook(tmp_path, "00a_data", people, write, "people.write_text(str(run.seed))", makes=["simulation"])
    write_notebook(tmp_path, "01_table", people, "assert people.read_text() == str(run.seed)", needs=["simulation"])
    (tmp_path / "notebooks/02_genes.ipynb").unlink()
    with kernels_in_process():
        assert run()[0] == run("--set", "seed=2")[0] == 0
    assert next(RunFolder(tmp_path / "run").simulation.rglob("*.csv")).read_text() == "2"


def test_a_file_system_without_locks_is_named(project, monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    status, printed = project()
    assert status == 2 and "its file system has no locks" in printed and "--output" in printed
