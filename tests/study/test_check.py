"""`--check` finds what a run would stop on, and says which scores it would drop."""

import json

import numpy as np
import pandas as pd
import pytest
from support.tiny_project import command_line

import prsbook as prs
from analysis.study import registry

STUDY = """\
cohorts: {home: {people: people.csv}}
traits: {ill: {kind: binary, column: ill, scores: [scores.csv]}}
"""
PEOPLE = 3000


@pytest.fixture
def tables():
    rng, ids = np.random.default_rng(1), [f"p{number}" for number in range(PEOPLE)]
    people = {"id": ids, "age": rng.integers(40, 70, PEOPLE), "ill": rng.integers(2, size=PEOPLE)}
    scores = {"id": ids, "first": rng.normal(size=PEOPLE), "second": rng.normal(size=PEOPLE)}
    return {"people": pd.DataFrame(people).astype(object), "scores": pd.DataFrame(scores).astype(object)}


@pytest.fixture
def check(tables, tmp_path, capsys):
    def run():
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        (tmp_path / "study.yml").write_text(STUDY)
        return command_line(tmp_path / "study.yml", capsys)("--check")

    return run


def test_sound_tables_have_no_problem(check):
    status, printed = check()
    assert status == 0 and "No problem was found" in printed and "dropped" not in printed


@pytest.mark.parametrize(("table", "column"), [("scores", "second"), ("people", "age"), ("people", "ill")])
def test_a_bad_cell_in_the_last_row_is_found(check, tables, table, column):
    tables[table].loc[PEOPLE - 1, column] = "#DIV/0!"
    status, printed = check()
    assert status == 2 and all(word in printed for word in (f"{table}.csv", column, "#DIV/0!"))


def test_a_score_that_would_be_dropped_is_listed(tmp_path, capsys):
    biobank = prs.simulate(tmp_path / "biobank", cohorts={"home": {"people": 100}}, gwas_n=500)
    weights = prs.read_weights(biobank.weights("chd", "published_01"))
    strays = weights.index >= 3
    elsewhere = weights.assign(pos=weights["pos"].mask(strays, weights["pos"] + 1), rsid=None)
    prs.write_weights(tmp_path / "stray.txt.gz", elsewhere)
    study = {
        "cohorts": {"home": {"people": str(biobank.people()), "genotypes": str(biobank.genotypes())}},
        "traits": {"chd": {"kind": "binary", "weights": ["stray.txt.gz", str(biobank.weights("chd", "published_02"))]}},
    }
    (tmp_path / "study.yml").write_text(json.dumps(study))
    status, printed = command_line(tmp_path / "study.yml", capsys)("--check")
    (line,) = [line for line in printed.splitlines()[:-1] if "would be dropped" in line]
    assert status == 0 and "stray" in line and f"3 of its {len(weights)}" in line, line
    assert "No problem was found" not in printed and "1 score would be dropped" in printed.splitlines()[-1]


def test_a_study_of_gwas_files_alone_is_checked(tmp_path, capsys):
    biobank = prs.simulate(tmp_path / "biobank", cohorts={"home": {"people": 100}}, gwas_n=500)
    study = {
        "ld_references": {"EUR": {"genotypes": str(biobank.genotypes())}},
        "traits": {"chd": {"kind": "binary", "gwas": [{"file": str(biobank.gwas("chd")), "ancestry": "EUR"}]}},
    }
    (tmp_path / "study.yml").write_text(json.dumps(study))
    status, printed = command_line(tmp_path / "study.yml", capsys)("--check")
    assert status == 0 and "07_methods               will run" in printed


def test_too_many_scores_are_found(check, tables):
    values = np.random.default_rng(2).normal(size=(50, 2001)).round(2)
    tables["scores"] = pd.DataFrame(values).add_prefix("s").assign(id=tables["people"]["id"])
    status, printed = check()
    assert status == 2 and "2,000" in printed


def test_the_limit_on_title_rows_is_named(check, tables, tmp_path):
    (tmp_path / "people.csv").write_text("A title\n" * 31 + tables.pop("people").to_csv(index=False))
    status, printed = check()
    assert status == 2 and "31 title rows above the header are more than the limit of 29" in printed


@pytest.mark.parametrize("kind", ["_checks", "_summaries"])
def test_an_error_that_no_reader_foresaw_is_no_traceback(check, monkeypatch, kind):
    registry.check_inputs(registry.Study(name="s"))  # so that the steps have registered theirs
    monkeypatch.setattr(registry, kind, [lambda study: {}["absent"]])
    status, printed = check()
    assert status == 2 and "cannot be read (KeyError: 'absent')" in printed


def test_a_table_must_have_its_declared_columns(monkeypatch):
    monkeypatch.setattr(registry, "_columns", {})
    registry.declare("mine", ["id", "z"], optional=["pc*"])
    registry.check_columns("own", "mine", ["z", "id", "pc1"])
    with pytest.raises(ValueError, match=r"missing \['z'\], extra \['zed'\]"):
        registry.check_columns("own", "mine", ["id", "zed"])
