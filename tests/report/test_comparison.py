import json

from analysis.report.comparison import compare_runs


def write_run(folder, pcs, rows):
    (folder / "tables").mkdir(parents=True)
    manifest = {"seed": 1, "study": {}, "parameters": {"benchmark": {"pcs": pcs}}, "inputs": {}, "versions": {}}
    manifest["format_version"] = 1
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "tables" / "performance.csv").write_text("trait,score,estimate\n" + rows)
    return folder


def test_shows_the_parameter_that_differs_and_the_result_that_moved(tmp_path):
    first = write_run(tmp_path / "a", 4, "chd,pt,0.6\nchd,sct,0.65\nchd,prscs,0.7\n")
    second = write_run(tmp_path / "b", 10, "chd,sct,0.66\nchd,pt,0.6\n")
    text = compare_runs(first, second, 1e-9)
    assert "parameters.benchmark.pcs: 4 -> 10" in text
    assert "1 of 2 shared rows moved; 1 gone, 0 new" in text
    assert "trait chd, score sct: estimate 0.65 -> 0.66" in text
    assert compare_runs(first, first, 1e-9) == "The settings, inputs and versions are the same.\nNo result moved."
