"""A run folder that the first release wrote still opens, gives the same values, and can be run again."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from support.in_process import run_in_process
from support.tiny_project import shareable_text, statuses

import prsbook as prs
from analysis.study.cli import main


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1" / "study.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def apply(output):
    files = "--genotypes inputs/cohort.bed --people inputs/people.csv --scores inputs/scores.csv"
    assert main(["apply", "run", "--output", output, "--jobs", "1", *files.split()]) == 0
    return {name: pd.read_csv(f"{output}/{name}.csv") for name in ("people", "scores", "risks")}


def test_apply_gives_the_values_that_it_gave(stored):
    for name, table in apply("now").items():
        expected = pd.read_csv(f"applied/{name}.csv")
        found = table.loc[table["id"].isin(expected["id"]), expected.columns].reset_index(drop=True)
        if name == "scores":  # The share is now each person's own, so a missing call lowers it.
            assert (
                (expected.pop("share_of_variants") - found.pop("share_of_variants")).dropna().between(-1e-9, 0.1).all()
            )
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-5, atol=1e-6)


def test_load_run_reads_its_tables_and_applies_its_models(stored):
    run = prs.load_run("run")
    assert repr(run) == "StoredRun('stored': 11 stages finished, 62 tables)"
    assert run.tables["performance"].query("metric == 'auc' and score == 'ensemble'")["estimate"].max() > 0.6
    with pytest.raises(KeyError, match="Did you mean 'performance'"):
        run.tables["perfomance"]
    assert len(run.people) == run.scores["id"].nunique() == 700
    with pytest.warns(UserWarning, match="no ancestry label"):
        applied = run.apply(
            genotypes="inputs/cohort.bed", people="inputs/people.csv", scores={"chd": "inputs/scores.csv"}, jobs=1
        )
    assert applied.risks["risk"][:60].to_numpy() == pytest.approx(pd.read_csv("applied/risks.csv")["risk"], rel=1e-5)
    shutil.rmtree("run/private")
    assert "performance" in prs.load_run("run").tables
    with pytest.raises(prs.InputError, match="It is a shared copy"):
        prs.load_run("run").exact_tables["performance"]


def test_a_bad_cell_harms_nothing(stored, capsys):
    before = shareable_text(stored / "run")
    with Path("inputs/scores.csv").open("a") as scores:
        scores.write("home_000701,#DIV/0!\n")
    assert main(["run", "study.yml", "--output", "run"]) == 2
    printed = capsys.readouterr().err
    assert "#DIV/0!" in printed and "are the earlier run's" in printed
    assert shareable_text(stored / "run") == before


def test_it_can_be_run_again_and_compared_with_what_it_was(stored, capsys):
    shutil.copytree("run", "before")
    assert main(["compare", "before", "run"]) == 0
    assert "No result moved" in capsys.readouterr().out

    Path("run/private/stages/scoring/notes.txt").write_text("mine")
    run_in_process(stored / "study.yml", stored / "run", "diagnostic_test")
    assert statuses(stored / "run").items() >= statuses(stored / "before").items()  # later releases add stages
    assert Path("run/private/stages/scoring/notes.txt").read_text() == "mine"
    assert not Path("run/private/kept").exists()
    assert main(["compare", "before", "run"]) == 0

    now, then = apply("now")["scores"], pd.read_csv("applied/scores.csv")
    both = then.merge(now, on=["id", "trait", "score"]).query("score in ['outside', 'published_01']")
    assert len(both) == 120
    assert both["raw_x"].to_numpy() == pytest.approx(both["raw_y"].to_numpy(), abs=1e-5)
