"""The front page says what was studied and found, whatever the kind of study, in numbers that other pages have too."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import kernels_in_process

from analysis.privacy.gate import Gate
from analysis.report import show
from analysis.report.csv_files import Tables
from analysis.report.findings import Findings
from analysis.report.tables import with_interval
from analysis.study.loading import load_project
from analysis.study.runner import Runner

QUICK = ["lessons=false", "ensemble.n_alphas=2", "ensemble.n_penalties=5"]
INTERVAL = ["estimate", "ci_low", "ci_high"]
KEYS = ["trait", "cohort", "split", "group", "discovery", "score", "metric"]


def abstract(folder, people, tables, **trait):
    """Run a private study of these tables of scores, and return the front page's paragraphs by topic."""
    people.to_csv(folder / "people.csv", index_label="id")
    for name, table in tables.items():
        table.to_csv(folder / name, index_label="id")
    traits = {"chd": {"kind": "binary", "scores": list(tables)} | trait}
    (folder / "study.yml").write_text(yaml.safe_dump({"cohorts": {"home": {"people": "people.csv"}}, "traits": traits}))
    said = []
    with kernels_in_process(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(show, "display_output", lambda data, **_: said.append(data["text/plain"]))
        Runner(load_project(folder / "study.yml", folder / "run", QUICK)).run()
    said = said[next(at for at, text in enumerate(said) if text.startswith("**Question.")) :]
    return dict(found.groups() for text in said if (found := re.match(r"\*\*([\w ]+)\.\*\* (.*)", text, re.DOTALL)))


def cohort(effect, n=2004):
    rng = np.random.default_rng(3)
    genetic, batch = rng.normal(size=n), rng.choice(["x", "y"], n)
    people = pd.DataFrame({"age": rng.uniform(40, 70, n), "sex": rng.choice(["F", "M"], n), "plate": batch})
    people["ancestry"] = rng.permutation(np.repeat(["EUR", "AFR", "EAS"], [n - 730, 700, 30]))
    people["chd"] = (rng.logistic(size=n) < effect * (genetic + (batch == "x")) - 1.2).astype(int)
    return people, pd.DataFrame(genetic[:, None] + rng.normal(size=(n, 4)), columns=list("abcd"))


def test_two_tables_of_scores_give_every_paragraph_and_each_caution(tmp_path):
    people, scores = cohort(1)
    others = pd.DataFrame(
        {"turned": -scores["c"], "plated": scores["d"] + 3 * (people["plate"] == "x"), "blank": np.nan}
    )
    said = abstract(tmp_path, people, {"first.csv": scores[["a", "b"]], "second.csv": others}, column="chd")
    assert "predict chd" in said["Question"] and "5 imported scores" in said["Question"]
    assert said["People"] == "**2,000** in home."
    assert "**ensemble**" in said["Score to use"] and "odds ratio per SD" in said["Accuracy"]
    assert re.search(r"\d\) in AFR and \S+ \(.*\) in EUR\..* too small to tell", said["By ancestry"])
    assert "ancestry, age and sex" in said["Added value"] and "That takes it from" in said["Added value"]
    for caution in ("plate explains .* of plated", "undeclared.* 5 scores", "wrong way.* turned", "Dropped.* blank"):
        assert re.search(caution, said["Be wary"])
    assert not (tmp_path / "run" / "tables" / "claims.csv").exists()


def test_noise_gives_no_score_to_use_and_no_number(tmp_path):
    people, scores = cohort(0)
    said = abstract(tmp_path, people, {"scores.csv": scores}, column="chd")
    assert list(said) == ["Question", "People", "Score to use", "Accuracy", "Be wary"]
    assert "none" in said["Score to use"] and "not shown to predict" in said["Accuracy"]
    assert not re.search(r"\d", said["Accuracy"])


def test_without_an_outcome_nothing_is_said_of_accuracy(tmp_path):
    people, scores = cohort(0)
    said = abstract(tmp_path, people.drop(columns="chd"), {"scores.csv": scores})
    assert list(said) == ["Question", "People", "Score to use", "Agreement"]
    assert "no outcome" in said["Question"]


def test_without_a_cohort_the_question_is_of_weights(tmp_path):
    published = {"meta_studies": pd.DataFrame({"trait": "height", "gwas": ["big", "odd"], "used": [True, False]})}
    found = Findings(lambda stage, name: published.get(name), show.Show(tmp_path, Gate()), "")
    fits = pd.DataFrame({"trait": "height", "score": ["prscs", "sbayesrc"]})
    assert re.search("GWAS of height .* 2 methods to 1 GWAS.* none was tested", found.question(["height"], fits))
    assert "odd (height)" in found.cautions(fits)
    assert found.headline().empty and not any([found.people(), found.accuracy(), found.added_value()])


@pytest.mark.parametrize("run", ["smoke_run", "awkward_run"])
def test_one_quantity_has_one_value_in_every_table_and_on_the_front_page(run, request):
    folder = request.getfixturevalue(run)
    tables = Tables(folder / "tables")
    performance, headline = tables["performance"].dropna(subset="estimate"), tables["headline"]
    long = pd.concat(
        headline.rename(columns={name: "estimate", f"{name}_low": "ci_low", f"{name}_high": "ci_high"})
        .assign(metric=name)
        .dropna(subset="estimate")
        for name in ("auc", "r2", "or_per_sd", "hr_per_sd")
    )
    repeats = {name: tables[name] for name in ("leading_scores", "portability_accuracy")} | {"headline": long}
    repeats["winners"] = tables["benchmark_winners"].rename(columns={"best": "score"}).drop(columns=INTERVAL[1:])
    repeats["survival"] = tables["survival_leading"].query("metric == 'hr_per_sd'").assign(split="test")
    for name, table in repeats.items():
        table = table.assign(**{key: "all" for key in ("group", "discovery") if key not in table})
        both = table.dropna(subset="estimate").merge(performance, on=KEYS)
        assert len(both) > 0, name
        for column in table.columns.intersection(INTERVAL):
            assert both[f"{column}_x"].tolist() == pytest.approx(both[f"{column}_y"].tolist(), abs=1e-9), name

    known = pd.concat(
        tables[name] for name in ("performance", "risk_gains", "added_value", "agreement") if name in tables
    )
    known = {(row.trait, with_interval(row.estimate, row.ci_low, row.ci_high)) for row in known.itertuples()}
    page = (folder / "report" / "index.html").read_text().partition("</section>")[0]
    traits = "|".join(re.escape(html.escape(trait)) for trait in headline["trait"].unique())
    quoted = re.findall(rf"<strong>([\d.-]+)</strong> (\([^)]*\)) for ({traits})", page)
    assert len(quoted) >= 7
    assert {(html.unescape(trait), f"{estimate} {ends}") for estimate, ends, trait in quoted} <= known
