import re

import numpy as np
import pandas as pd
import pytest

from analysis.report import paper
from analysis.report.methods_text import methods_sentences
from analysis.report.references import METHOD_SOURCES, references_in

PERFORMANCE = pd.DataFrame(
    [
        ("chd", "own", "test", "AFR", "prscs", "all", "auc", 0.6312, 0.58, 0.68, 1230, 210),
        ("chd", "own", "test", "AFR", "prscs", "all", "or_per_sd", 1.52, 1.3, 1.771, 1230, 210),
        ("chd", "own", "test", "AFR", "prscs", "all", "r2", 0.03, 2e-6, 0.05, 1230, 210),
        ("chd", "own", "test", "EAS", "prscs", "all", "auc", np.nan, np.nan, np.nan, 120, 20),
        ("chd", "own", "test", "AFR", "prscs", "european", "auc", 0.6, 0.5, 0.7, 1230, 210),
    ],
    columns=paper.PERFORMANCE_COLUMNS,
)


def test_the_catalogs_metrics_are_in_its_columns_and_its_notation():
    (row,) = paper.catalog_metrics({"performance": PERFORMANCE}, lambda trait, cohort: "age, sex").to_dict("records")
    assert (row["Odds Ratio (OR)"], row["AUROC"]) == ("1.52 [1.3 - 1.771]", "")
    assert row["Sample Set ID"] == "chd_own_test_AFR" and "210 cases" in row["Additional test performance details"]
    others = [re.fullmatch(r"[^=]+ = (\S+) \[(\S+) - (\S+)\]", each) for each in row["Other metric(s)"].split("; ")]
    assert [each.groups() for each in others] == [("0.6312", "0.58", "0.68"), ("0.03", "0", "0.05")]


@pytest.mark.parametrize("diseases", [True, False])
def test_the_checklist_claims_only_what_ran(diseases):
    definitions = pd.DataFrame({"trait": ["chd"], "definition": "column chd"})
    tables = {"phenotype_definitions": definitions, "table_1": definitions, "performance": PERFORMANCE}
    table = paper.checklist(tables, paper.checklist_answers(tables, {}), diseases=diseases).set_index("item")
    assert len(table) == 22 and table.loc["Study type", "answer"] == "Validation of existing scores."
    assert table.loc["Risk model calibration", "status"] == (paper.OPEN if diseases else "no disease was studied")
    assert table.loc["Polygenic risk score construction and estimation", "status"] == paper.OPEN
    assert set(", ".join(filter(None, table["tables"])).split(", ")) == set(tables)


def test_people_with_follow_up_are_a_sample_set_of_their_own():
    hazard = PERFORMANCE[:1].assign(metric="hr_per_sd", estimate=1.4, ci_low=1.2, ci_high=1.6, n=1100, cases=80)
    table = paper.catalog_metrics({"performance": pd.concat([PERFORMANCE, hazard])}, lambda trait, cohort: "")
    assert table["Hazard Ratio (HR)"].tolist() == ["", "1.4 [1.2 - 1.6]"] and table["Sample Set ID"].is_unique
    assert table["Additional test performance details"][1].startswith("1100 people, of whom 80 cases")


def test_a_cohort_is_said_to_be_adjusted_only_for_what_it_was():
    definitions = ["column chd; adjusted for site (6 levels), bmi", "column chd"]
    table = pd.DataFrame({"trait": "chd", "cohort": ["home", "away"], "definition": definitions})
    assert paper.own_covariates(table) == {("chd", "home"): "site, bmi", ("chd", "away"): ""}


def test_the_methods_give_sizes_and_cite_just_what_ran():
    counts = pd.DataFrame({"split": ["all", "test"], "n": [5000, 3000], "cases": [30, 20]})
    fits = pd.DataFrame({"score": list(METHOD_SOURCES), "status": "fitted"})
    tables = {"phenotype_counts": counts.assign(trait="chd", cohort="home", group="all"), "methods_fits": fits}
    text = " ".join(methods_sentences(lambda stage, name: tables.get(name)))
    assert "5,000 people (30 cases), of whom 3,000 people (20 or fewer cases)" in text and "Cox" not in text
    assert set(references_in(text)["cited_as"]) == set(METHOD_SOURCES.values())


def test_the_workbook_keeps_text_as_text_and_is_reproducible(tmp_path):
    table = pd.DataFrame({"score": ["=1+1", "007", "http://a.b"], "n": [30, "≤20", 1230], "estimate": [0.5, np.nan, 1]})
    for name in ("a.xlsx", "b.xlsx"):
        paper.write_workbook(tmp_path / name, {"table_1": table})
    read = pd.read_excel(tmp_path / "a.xlsx", "table_1", engine="calamine", dtype=object)
    assert read["score"].tolist() == ["=1+1", "007", "http://a.b"] and read["n"].tolist() == [30, "≤20", 1230]
    assert (tmp_path / "a.xlsx").read_bytes() == (tmp_path / "b.xlsx").read_bytes()
