"""A person's page states what apply found, and no more than the study showed."""

import html
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.report.person_page import MOST_PAGES, StudyFacts, person_pages, write_pages
from analysis.runtime.errors import InputError
from analysis.study.cli import main

KEY = {"trait": "chd", "discovery": "all", "score": "mine"}
SCORE = KEY | {"percentile": 84.13, "share_of_variants": 0.955, "note": ""}
RISK = {"trait": "chd", "score": "mine", "risk": 0.61, "note": "no cut-off reached the target DOR"}
RISK |= {"population_risk": 0.23, "population_risk_low": 0.19, "population_risk_high": 0.28}
RISK |= {"horizon": 10.0, "horizon_risk": 0.071, "horizon_risk_low": 0.052, "horizon_risk_high": 0.094}
MEASUREMENT = {"trait": "chd", "score": "mine", "predicted": 3.912, "low": 2.341, "high": 5.678, "note": ""}
PERFORMANCE = pd.DataFrame(
    [
        ("all", "EUR", 0.91, 0.89, 0.93, 5000),
        ("test", "all", 0.70, 0.66, 0.74, 1500),
        ("test", "EUR", 0.72, 0.68, 0.76, 1200),
        ("test", "AFR", 0.55, 0.45, 0.65, 280),
        ("test", "EAS", np.nan, np.nan, np.nan, np.nan),
    ],
    columns=["split", "group", "estimate", "ci_low", "ci_high", "n"],
).assign(**KEY, cohort="home", metric="auc")


def pages(
    ids=("a",),
    ancestry="EUR",
    score=(),
    risk=(),
    tables=None,
    labels=("EUR", "AFR", "EAS"),
    wanted=(),
    measured=False,
    h2=(),
):
    people = pd.DataFrame({"id": list(ids), "ancestry": ancestry})
    tables = {"performance": PERFORMANCE} if tables is None else tables
    study = StudyFacts(
        "study", "home", labels, tables, variants=pd.DataFrame([KEY | {"variants": 2000}]), heritabilities=dict(h2)
    )
    scores, risks = people[["id"]].assign(**SCORE | dict(score)), people[["id"]].assign(**RISK | dict(risk))
    measurements = people[["id"]].assign(**MEASUREMENT)[: len(people) * measured]
    return person_pages(people, scores, risks[: 0 if measured else None], measurements, study, wanted)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.split("<body>")[1])).split())


def test_it_gives_each_result_with_its_interval():
    page = pages()["a"]
    text = words(page)
    assert "For research only" in text and "Percentile 84." in text and "No interval" in text
    assert "10-year risk 7.1% (95% interval 5.2% to 9.4%)" in text and "23%" not in text
    assert "Risk 23% (95% interval 19% to 28%)" in words(pages(risk={"horizon": np.nan})["a"])
    assert "95.5% (1,910 of 2,000)" in text and "61%" not in text and "DOR" not in text
    assert page.count('fill="#14508c"') == 7
    assert float(re.search(r'd="M([\d.]+) ', page)[1]) == pytest.approx(90 + 86 / 3.2, abs=0.1)  # one SD up


def test_a_percentiles_interval_follows_the_accuracy_in_the_persons_group_and_the_heritability():
    r2 = PERFORMANCE[2:4].assign(metric="liability_r2", estimate=0.25, ci_low=[0.2, 0.01], ci_high=0.3)
    tables = {"performance": pd.concat([PERFORMANCE, r2])}
    assert "rank from 25 to 98 (95% interval)" in words(pages(tables=tables, h2={"chd": 0.4})["a"])
    assert "rank from 10 to 99" in words(pages(tables=tables)["a"])
    assert "rank from 3 to 99" in words(pages(tables=tables, ancestry="AFR")["a"])
    assert "No interval" in words(pages(tables=tables, ancestry="SAS")["a"])


def test_a_measurement_has_its_prediction_interval():
    text = words(pages(measured=True)["a"])
    assert "Expected value 3.9 in" in text and "95% measure from 2.3 to 5.7." in text


def test_a_risk_of_the_sample_is_not_passed_off_as_the_populations():
    page = pages(risk={"population_risk": np.nan, "horizon": np.nan, "horizon_risk": np.nan})["a"]
    assert (
        "61% (the study stored no interval). The chance of having the condition. It holds only among people"
        in words(page)
    )
    assert "<circle" not in page


@pytest.mark.parametrize(
    ("ancestry", "expected"),
    [
        ("EUR", "In the group EUR: AUC 0.72 (95% interval 0.68 to 0.76) in 1,200 people of home."),
        ("AFR", "0.65) in 280 people of home. The score is not shown to do better than chance."),
        ("EAS", "Not validated in the group EAS"),
        ("SAS", "Among everyone, which may not carry over: AUC 0.70"),
        ("unassigned", "Not known for people like this person"),
    ],
)
def test_validation_is_that_of_the_persons_group(ancestry, expected):
    assert expected in words(pages(ancestry=ancestry)["a"])


def test_a_study_of_one_ancestry_validates_that_one_alone():
    study = {"tables": {"performance": PERFORMANCE[PERFORMANCE["group"] == "all"]}, "labels": ["EUR"]}
    assert "In the group EUR: AUC 0.70" in words(pages(**study)["a"])
    assert "Not validated in the group AFR" in words(pages(ancestry="AFR", **study)["a"])
    assert "Not validated. The study did not measure" in words(pages(tables={})["a"])


def test_what_was_withheld_has_a_reason_and_no_number():
    page = pages(score={"percentile": np.nan, "note": "too few calls"})["a"]
    assert "Withheld: too few calls." in words(page) and "23%" not in words(page) and "<svg" not in page
    blank = dict.fromkeys(["risk", "population_risk", "horizon_risk"], np.nan)
    text = words(pages(risk=blank | {"note": "age is missing", "horizon_note": "age is missing"})["a"])
    assert text.count("Withheld: age is missing.") == 2 and "Percentile 84." in text


def test_a_trait_with_no_recommended_score_has_no_number():
    none = pd.DataFrame([KEY | {"group": "all", "discovery": "", "score": "", "reason": "none predicts"}])
    text = words(pages(tables={"recommended": none})["a"])
    assert "The study recommends no score: none predicts." in text and "Percentile 84" not in text


def test_any_id_stays_text_and_gets_a_file_of_its_own(tmp_path):
    ids = ["../up", "<b>{{ 1 + 1 }}", "ab", "AB", "007"]
    made = pages(ids, ancestry="<i>")
    assert "<b>{{" not in made[ids[1]] and "<i>" not in made[ids[1]] and ids[1] in words(made[ids[1]])
    write_pages(made, tmp_path / "pages")
    written = list(tmp_path.rglob("*.html"))
    assert len({file.name.lower() for file in written}) == 5 and {file.parent.name for file in written} == {"pages"}
    assert (tmp_path / "pages").stat().st_mode & 0o077 == 0


def test_force_replaces_earlier_pages_and_nothing_else(tmp_path):
    write_pages(pages(["a"]), tmp_path)
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(InputError, match="add --force"):
        write_pages(pages(["b"]), tmp_path)
    write_pages(pages(["b"]), tmp_path, force=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["b.html", "mine.html"]


def test_too_many_pages_are_refused_unless_people_are_named():
    ids = [str(each) for each in range(MOST_PAGES + 1)]
    with pytest.raises(InputError, match="1,001 pages, and 1,000 is the most"):
        pages(ids)
    assert list(pages(ids, wanted=["7"])) == ["7"]


def test_apply_writes_pages_from_a_run_of_the_first_release(tmp_path, monkeypatch, capsys):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1" / "study.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    files = "--genotypes inputs/cohort.bed --people inputs/people.csv --scores inputs/scores.csv"
    command = f"apply run --output new --jobs 1 {files} --pages".split()
    assert main([*command, "nobody"]) == 2
    assert "nobody has the ID" in capsys.readouterr().err and not Path("new").exists()
    assert main([*command, "home_000002"]) == 0
    text = words(Path("new/pages/home_000002.html").read_text("utf-8"))
    then = pd.read_csv("applied/scores.csv").query("id == 'home_000002' and score == 'ensemble'")
    assert f"Percentile {then['percentile'].item():.0f}." in text and "Risk 50% (the study stored no interval)" in text
    assert "In the group EUR: AUC 0.84 (95% interval 0.76 to 0.92) in 108 people" in text
    assert Path("new").stat().st_mode & 0o077 == 0
