import pytest
from support.in_process import run_in_process
from support.tiny_project import make_project, write_notebook

from analysis.runtime import source
from analysis.study.loading import load_project
from analysis.study.runner import Runner
from analysis.study.stages import bundled


def keys(study, output, *settings):
    runner = Runner(load_project(study, output, settings))
    runner.find_keys()
    return runner.keys


@pytest.mark.parametrize(
    ("module", "stage"),
    [
        ("methods.sbayesrc.sweep", "methods"),
        ("privacy.notebooks", "data"),
        ("report.page", "data"),
    ],
)
def test_code_that_no_notebook_imports_is_in_the_key(module, stage, tmp_path, monkeypatch):
    study, read = bundled("params") / "smoke.yml", source._read
    before = keys(study, tmp_path)
    edited = f"analysis.{module}"
    monkeypatch.setattr(source, "_read", lambda name: ("edited", read(name)[1]) if name == edited else read(name))
    assert keys(study, tmp_path)[stage] != before[stage]


def test_each_chromosomes_file_is_in_the_key_when_only_their_folders_differ(tmp_path):
    study = make_project(tmp_path)
    study.write_text(study.read_text().replace("people.csv", "people.csv, genotypes: 'chr{chrom}/calls.vcf'"))
    files = [tmp_path / f"chr{chrom}" / "calls.vcf" for chrom in (1, 2, 3)]
    for file in files:
        file.parent.mkdir()
        file.write_text("calls")
    seen = {keys(study, tmp_path / "run")["genes"]}
    for file in files:
        file.write_text("other calls")
        seen.add(keys(study, tmp_path / "run")["genes"])
    assert len(seen) == 4


def test_a_new_notebook_makes_only_the_list_of_stages_stale(tmp_path):
    study = make_project(tmp_path)
    write_notebook(tmp_path, "03_listing", "run.plan")
    before = keys(study, tmp_path / "run")
    write_notebook(tmp_path, "04_new", "pass")
    after = keys(study, tmp_path / "run")
    assert [name for name in before if before[name] != after[name]] == ["listing"]


def test_a_stage_is_blind_to_what_it_ignores_and_is_not_made_stale_by_it(tmp_path, monkeypatch):
    def stale_after(*settings):
        after = keys(study, tmp_path / "run", *settings)
        return [name for name in before if before[name] != after[name]]

    study = make_project(tmp_path)
    study.write_text(study.read_text().replace("people.csv", "people.csv, genotypes: calls.vcf"))
    for name in ("calls.vcf", "weights.txt"):
        (tmp_path / name).write_text("made up")
    blind = "assert not run.study.traits and list(run.study.split_shares) == ['ensemble', 'test']"
    write_notebook(tmp_path, "00_overview", blind, ignores=["traits"])
    write_notebook(tmp_path, "01_table", "assert run.study.traits['ill'].weights == []", ignores=["weights"])
    write_notebook(tmp_path, "02_genes", "assert len(run.study.traits['ill'].weights) == 1")
    before = keys(study, tmp_path / "run")
    assert stale_after("traits.ill.weights=[weights.txt]") == ["genes"]
    assert stale_after("traits.other={kind: binary, column: ill}") == ["table", "genes"]
    assert stale_after("traits.ill.gwas=[{cohort: biobank}]") == ["overview", "table", "genes"]  # the splits change
    monkeypatch.setattr(Runner, "check_inputs", lambda self: None)
    run_in_process(study, tmp_path / "run", settings=["traits.ill.weights=[weights.txt]"])


@pytest.mark.parametrize(
    ("change", "last_untouched", "first_stale"),
    [
        ("traits.chd.comparators=[published_03]", "architecture", "methods"),
        ("traits.smoker={kind: binary, column: smoking}", "ancestry", "phenotypes"),
    ],
)
def test_the_projects_early_stages_outlast_a_new_score_or_trait(change, last_untouched, first_stale, tmp_path):
    before, after = (keys(bundled("params") / "smoke.yml", tmp_path, *settings) for settings in ([], [change]))
    assert before[last_untouched] == after[last_untouched] and before[first_stale] != after[first_stale]
