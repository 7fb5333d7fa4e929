"""What every notebook of the project keeps to."""

import ast
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from support.tiny_project import shareable_text, statuses

from analysis.study.loading import load_project
from analysis.study.stages import bundled, find_stages

STAGES = find_stages(bundled("notebooks"))
each_stage = pytest.mark.parametrize("stage", STAGES.values(), ids=list(STAGES))


@each_stage
def test_a_notebook_is_stored_clean_and_teaches_in_short_cells(stage):
    assert not any(cell.get("outputs") for cell in stage.notebook["cells"])
    assert stage.title.endswith("?")
    assert len(stage.sources("markdown", "exercise")) >= 2
    assert len(stage.sources(tag="solution")) >= len(stage.sources("markdown", "exercise"))
    assert any("assert " in source for source in stage.sources("code", "lesson"))
    assert all(parameter.comment for parameter in stage.parameters.values())
    steps = set(stage.sources("code")) - set(stage.sources("code", "parameters"))
    assert not [step for step in steps if len(step.splitlines()) > 20 and "import open_stage" not in step]


@each_stage
def test_the_analysis_does_not_depend_on_the_lessons(stage):
    def names(sources, context):
        nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
        return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}

    lessons = stage.sources("code", "lesson")
    analysis = [source for source in stage.sources("code") if source not in lessons]
    arguments = {node.arg for source in analysis for node in ast.walk(ast.parse(source)) if isinstance(node, ast.arg)}
    assert not (names(lessons, ast.Store) - names(analysis, ast.Store) - arguments) & names(analysis, ast.Load)


@each_stage
@pytest.mark.parametrize("run", ["smoke_run", "awkward_run"])
def test_a_page_opens_with_its_answer(stage, run, request):
    assert set(stage.sources("code", "answer")) - set(stage.sources("code", "lesson"))
    page = (request.getfixturevalue(run) / "report" / f"{stage.path.stem}.html").read_text()
    if "<p>Not run." not in page:
        answer = page.partition('</h1><section class="answer"')[2].partition("</section>")[0]
        assert 1 <= answer.count('<div class="result">') <= 8
        assert answer.count("<img ") in ([1] if run == "smoke_run" else [0, 1])


def test_all_that_a_notebook_needs_is_made_before_it():
    made = {"claims"}
    for stage in STAGES.values():
        assert set(stage.declared.needs) <= made, stage.name
        made |= set(stage.declared.makes)


@pytest.mark.parametrize(
    "study",
    [file for file in sorted(bundled("params").glob("*.yml")) if "template" not in file.name],
    ids=lambda file: file.stem,
)
def test_each_simulated_study_file_is_valid(study, tmp_path):
    assert load_project(study, tmp_path).study.simulate is not None


def test_the_smoke_study_runs_every_notebook_through_the_gate(smoke_run):
    assert statuses(smoke_run) == dict.fromkeys(STAGES, "finished")
    for stage in STAGES.values():
        executed = json.loads((smoke_run / "private" / "stages" / stage.name / "executed.ipynb").read_text())
        outputs = [output for cell in executed["cells"] for output in cell.get("outputs", [])]
        assert [output for output in outputs if "prsbook" not in output.get("metadata", {})] == [], stage.name
        assert "<strong>simulated</strong>" in (smoke_run / "report" / f"{stage.path.stem}.html").read_text()


def test_nothing_shareable_holds_a_path_of_this_machine(smoke_run):
    text = shareable_text(smoke_run)
    for folder in (smoke_run, bundled("notebooks").parent, Path.home()):
        assert not re.search(rf"(?<![\w+/]){re.escape(str(folder))}/", text)


def test_the_smoke_study_predicts_and_its_tables_have_their_published_columns(smoke_run):
    performance = pd.read_csv(smoke_run / "tables" / "performance.csv")
    assert (
        " ".join(performance.columns)
        == "trait cohort split group discovery score metric estimate ci_low ci_high n cases note"
    )
    assert performance.loc[performance["estimate"].isna(), "note"].notna().all()
    headline = performance.query("cohort == 'diverse' and split == 'test' and group == 'all' and score == 'ensemble'")
    assert (headline.query("metric == 'auc'")["ci_low"] > 0.5).tolist() == [True, True]
    assert headline.query("trait == 'ldl' and metric == 'r2'")["ci_low"].item() > 0.05
    agreement = pd.read_csv(smoke_run / "tables" / "agreement.csv")
    assert (
        " ".join(agreement.columns)
        == "trait cohort group score_set n_scores metric threshold estimate ci_low ci_high note split n"
    )
    scores = pd.read_parquet(smoke_run / "private" / "scores")
    assert list(scores.columns) == ["cohort", "id", "trait", "discovery", "score", "raw", "z", "percentile"]
    assert {"cohort", "id", "ancestry", "split"} <= set(pd.read_parquet(smoke_run / "private" / "people.parquet"))
    assert (smoke_run / "weights" / "chd" / "all" / "sbayesrc.txt.gz").exists()
