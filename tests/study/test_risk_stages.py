"""A private study without genotypes, from its tables to the diagnostic test, and on to new people."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtr
from support.in_process import run_in_process

from analysis import stats
from analysis.privacy.tables import TOO_FEW
from analysis.runtime.run_folder import RunFolder
from analysis.study.cli import main
from analysis.study.run import Run
from analysis.study.steps.risk_models import disease_samples, load_ladders, unserved

CELLS = ["tp", "fp", "fn", "tn"]


def write_cohort(folder, name, n, rng):
    genetic, age, bmi = rng.normal(size=n), rng.uniform(40, 75, n).round(1), rng.normal(28, 4, n).round(1)
    ancestry = rng.choice(["EUR", "AFR", "EAS", "SAS"], n, p=[0.6, 0.3, 0.02, 0.08])
    smoking, diabetes = rng.choice(["never", "former", "current"], n, p=[0.5, 0.3, 0.2]), rng.random(n) < 0.3
    onset = np.where(diabetes, age + rng.uniform(-10, 5, n).round(1), np.nan)
    log_odds = -3.4 + 1.2 * genetic + 0.07 * (age - 58) + (smoking == "current") + (onset <= age) + (bmi > 30)
    people = pd.DataFrame({"eid": [f"{name}{k:05}" for k in range(n)], "years": age, "sex": rng.choice(["F", "M"], n)})
    people = people.assign(ancestry=ancestry, smoking=smoking, bmi=bmi, t2d=1 * diabetes, t2d_age=onset)
    people = people.assign(chd=1 * (rng.logistic(size=n) < log_odds + 0.8 * (ancestry == "AFR")))
    people = people.assign(rare=1 * (np.arange(n) < 8))
    people.loc[:11, "smoking"] = None
    people.drop(columns=["smoking"] if name == "away" else []).to_csv(folder / f"{name}.csv", index=False)
    first, second, third = genetic + 0.7 * rng.normal(size=(3, n))
    people[["eid"]].assign(first=first + (ancestry == "AFR"), second=-50 * second).to_csv(
        folder / f"{name}_raw.csv", index=False
    )
    people[["eid"]].assign(third=100 * ndtr(third / 1.22)).to_csv(folder / f"{name}_ranks.csv", index=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(1)
    sizes, cohorts, scores = {"home": 6000, "away": 900}, {}, []
    for name, n in sizes.items():
        write_cohort(folder, name, n, rng)
        cohorts[name] = {"people": f"{name}.csv", "id_column": "eid", "columns": {"age": "years"}}
        scores += [
            {"file": f"{name}_raw.csv", "cohort": name},
            {"file": f"{name}_ranks.csv", "cohort": name, "scale": "percentile"},
        ]
    cohorts["away"]["role"] = "external"
    traits = {
        "chd": {
            "column": "chd",
            "prevalence": 0.05,
            "risk_factors": ["smoking", "diabetes", "obesity"],
            "scores": scores,
        },
        "diabetes": {"column": "t2d", "onset_column": "t2d_age"},
        "obesity": {"column": "bmi", "threshold": 30},
        "rare": {"column": "rare", "scores": ["home_raw.csv"]},
    }
    study = {"cohorts": cohorts, "traits": {name: trait | {"kind": "binary"} for name, trait in traits.items()}}
    (folder / "study.yml").write_text(
        yaml.safe_dump(study | {"parameters": {"ensemble": {"n_alphas": 3}}}, sort_keys=False)
    )
    run_in_process(folder / "study.yml", folder / "run", "diagnostic_test")
    return folder


def table(folder, name):
    return pd.read_csv(folder / "run" / "tables" / f"{name}.csv")


def apply(folder, output, people="home.csv", scores=("home_raw.csv", "home_ranks.csv"), options=(), run="run"):
    given = [word for file in scores for word in ("--scores", f"chd={folder / file}")]
    given += ["--people", str(folder / people), "--trait", "chd", *options]
    return main(["apply", str(folder / run), "--output", str(output), *given])


@pytest.fixture(scope="module")
def risks(folder):
    assert apply(folder, folder / "applied") == 0
    return pd.read_csv(folder / "applied" / "risks.csv")


@pytest.fixture(scope="module")
def tested(folder, risks):
    splits = pd.read_parquet(folder / "run" / "private" / "people.parquet", columns=["id", "split"])
    people = pd.read_csv(folder / "home.csv").rename(columns={"eid": "id"}).merge(splits).merge(risks)
    return people.query("split == 'test'").dropna(subset="risk")


def test_each_cohort_gets_the_models_that_it_can_use(folder):
    described = table(folder, "risk_model_features").set_index(["trait", "cohort"])
    assert described.at[("chd", "home"), "features"] == "score, ancestry labels, age, sex, risk factors"
    assert "smoking" in described.at[("chd", "away"), "note"]
    assert described.at[("chd", "home"), "note"].startswith("imputed from the other features where missing: smoking")
    assert "too few cases" in described.at[("rare", "home"), "note"]
    assert (table(folder, "risk_gains").query("step == 'score, over the covariates'")["ci_low"] > 0).tolist() == [
        True
    ] * 2


def test_a_cohort_without_the_leading_score_is_named(folder):
    run = Run(RunFolder(folder / "run"), "risk_models")
    assert unserved(run, disease_samples(run)).to_numpy().tolist() == [["rare", "away"]]


def test_the_risk_models_learn_from_cross_fitted_scores(folder, risks):
    stages = folder / "run" / "private" / "stages"
    moved = pd.read_parquet(stages / "ensemble" / "artefacts" / "ensemble_optimism.parquet")
    z = pd.read_csv(folder / "applied" / "scores.csv").query("score == 'ensemble'").merge(moved)
    training = z.merge(pd.read_csv(folder / "home.csv"), left_on="id", right_on="eid")
    (ladder,) = [
        each for each in load_ladders(stages / "risk_models" / "artefacts" / "risk_models") if each.cohort == "home"
    ]
    assert ladder.full.spreads["score"] == pytest.approx((training["z"] - training["optimism"]).std(), rel=1e-7)
    assert ladder.full.spreads["score"] != pytest.approx(training["z"].std(), rel=1e-7)


def test_a_table_with_a_small_cell_has_no_measures(folder):
    results = table(folder, "diagnostic_test")
    small = (results[CELLS] == "≤20").any(axis=1)
    assert 0 < small.sum() < len(results) and (results.loc[small, "note"] == TOO_FEW).all()
    assert results.loc[small, "estimate":].drop(columns="note").isna().all(axis=None)
    assert table(folder, "risk_calibration_bins")["cases"].min() > 20


def test_the_measures_come_from_rounded_counts(folder, tested):
    rows = table(folder, "diagnostic_test").query("cohort == 'home' and model == 'full' and top == @tested.top.max()")
    members = {"all": tested, "non-EUR": tested.query("ancestry != 'EUR'")} | dict(list(tested.groupby("ancestry")))
    members["Asian"] = tested.query("ancestry in ('EAS', 'SAS')")
    assert rows["estimate"].count() > 1
    for row in rows.dropna(subset="estimate").itertuples():
        cells = pd.crosstab(members[row.group]["positive"], members[row.group]["chd"]).to_numpy().ravel()[::-1]
        cells = np.maximum((cells + 5) // 10 * 10, 30)
        assert row.estimate == pytest.approx(stats.diagnostic_odds_ratio(*cells).estimate, rel=1e-3)


def test_applying_the_run_to_its_own_tables_reproduces_it(folder, risks, tested):
    keys = ["id", "trait", "score"]
    stored = pd.read_parquet(folder / "run" / "private" / "scores").query("cohort == 'home' and trait == 'chd'")
    both = stored.astype(dict.fromkeys(keys, str)).merge(pd.read_csv(folder / "applied" / "scores.csv"), on=keys)
    assert len(both) == 4 * 6000
    assert np.abs(both["z_x"] - both["z_y"]).max() < 1e-9
    published = table(folder, "risk_ladder").query("cohort == 'home' and model == 'plus risk factors'")["estimate"]
    assert stats.auc(tested["chd"], tested["risk"]).estimate == pytest.approx(published.item(), abs=5e-4)
    training = risks.merge(pd.read_parquet(folder / "run" / "private" / "people.parquet").query("split == 'ensemble'"))
    training = training.dropna(subset="positive").merge(
        pd.read_csv(folder / "home.csv")[["eid", "chd"]], left_on="id", right_on="eid"
    )
    in_population = training["positive"].astype(float).groupby(training["chd"]).mean() @ [0.95, 0.05]
    assert in_population == pytest.approx(training["top"].max() / 100, abs=2 / len(training))
    assert risks["note"][:12].tolist() == ["smoking is missing, so its expected value stands in"] * 12
    assert risks[["risk", "population_risk_low", "positive"]].notna().all(axis=None)


@pytest.mark.parametrize("smoking", ["never", "current", "blank"])
def test_one_person_alone_gets_what_the_batch_gave(folder, risks, tmp_path, smoking):
    row = (
        pd.read_csv(folder / "home.csv").fillna({"smoking": "blank"}).query("smoking == @smoking and t2d == 1").index[0]
    )
    files = ["home.csv", "home_raw.csv", "home_ranks.csv"]
    for name in files:
        pd.read_csv(folder / name, dtype=str).iloc[[row]].to_csv(tmp_path / name, index=False)
    people, *scores = (tmp_path / name for name in files)
    assert apply(folder, tmp_path / "out", people, scores) == 0
    alone = pd.read_csv(tmp_path / "out" / "risks.csv").iloc[0]
    assert (alone["risk"], alone["positive"]) == (risks.at[row, "risk"], risks.at[row, "positive"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda people: people.drop(columns=["bmi", "smoking"]), "bmi, smoking, for the risk of 'chd'"),
        (lambda people: people.drop(columns="ancestry"), "ancestry, on which scores are normalised"),
        (lambda people: people.assign(smoking="sometimes"), "write one of current, former, never"),
        (lambda people: people.assign(ancestry="European"), "a group that the study does not have"),
    ],
)
def test_a_table_of_people_unlike_the_studys_is_refused(folder, tmp_path, capsys, change, message):
    change(pd.read_csv(folder / "home.csv")[:50]).to_csv(tmp_path / "new.csv", index=False)
    assert apply(folder, tmp_path / "out", tmp_path / "new.csv") == 2
    assert message in capsys.readouterr().err


def test_missing_and_rescaled_scores_are_refused_and_scores_alone_need_less(folder, tmp_path, capsys):
    assert apply(folder, tmp_path / "out", scores=["home_raw.csv"]) == 2
    assert "needs the scores third" in capsys.readouterr().err
    pd.read_csv(folder / "home_raw.csv").eval("first = 100 * first").to_csv(tmp_path / "raw.csv", index=False)
    assert apply(folder, tmp_path / "out", scores=[tmp_path / "raw.csv", "home_ranks.csv"]) == 2
    assert "SD from the mean of the study's people" in capsys.readouterr().err
    pd.read_csv(folder / "home.csv")[["eid", "ancestry"]][:50].to_csv(tmp_path / "new.csv", index=False)
    assert apply(folder, tmp_path / "out", tmp_path / "new.csv", options=["--scores-only"]) == 0
    assert len(pd.read_csv(tmp_path / "out" / "scores.csv")) == 4 * 50


def test_a_stored_model_of_another_format_is_refused(folder, tmp_path, capsys):
    shutil.copytree(folder / "run", tmp_path / "run")
    (file,) = (tmp_path / "run").glob("private/stages/*/artefacts/*/ladders.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
    assert apply(folder, tmp_path / "out", run=tmp_path / "run") == 2
    assert "ladders.json: it has format 2" in capsys.readouterr().err


def test_a_bare_study_of_one_score_in_men_runs_and_gives_women_no_risk(folder, tmp_path):
    pd.read_csv(folder / "home.csv")[["eid", "sex", "chd"]][:2500].to_csv(tmp_path / "people.csv", index=False)
    trait = {"kind": "binary", "column": "chd", "sex": "male", "scores": [str(folder / "home_ranks.csv")]}
    (tmp_path / "study.yml").write_text(
        yaml.safe_dump({"cohorts": {"home": {"people": "people.csv"}}, "traits": {"chd": trait}})
    )
    run_in_process(
        tmp_path / "study.yml", tmp_path / "run", "diagnostic_test", settings=["diagnostic_test.target=1000"]
    )
    assert table(tmp_path, "risk_ladder")["model"].tolist() == ["score"]
    assert table(tmp_path, "diagnostic_chosen")[["top", "reached"]].to_numpy().tolist() == [[20, False]]

    assert apply(tmp_path, tmp_path / "out", "people.csv", [folder / "home_ranks.csv"]) == 0
    risks, men = pd.read_csv(tmp_path / "out" / "risks.csv"), pd.read_csv(tmp_path / "people.csv")["sex"] == "M"
    assert risks["risk"].notna().tolist() == men.tolist()
    assert risks["risk"][men].between(risks["risk_low"][men], risks["risk_high"][men], "neither").all()
    assert risks["positive"].isna().all() and risks["risk_low"][~men].isna().all()
    assert set(risks.loc[men, "note"]) == {"no cut-off reached the target DOR"}
