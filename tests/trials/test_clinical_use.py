"""Added value over a clinical score, interactions and prediction intervals, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit, ndtr, ndtri
from sklearn.metrics import roc_auc_score
from support.in_process import run_in_process

import prsbook as prs
from analysis.evaluation.prediction import genetic_percentiles
from analysis.runtime.errors import InputError
from analysis.study.loading import load_project
from analysis.study.steps.subgroups import column_problems


def cohort(rng, n):
    """The score `known` predicts, but only through the clinical score. `fresh` adds to it, and more so in women."""
    people = pd.DataFrame(rng.normal(size=(n, 3)), columns=["known", "fresh", "ldl"])
    people = people.assign(age=rng.uniform(40, 70, n).round(), sex=rng.choice(["F", "M"], n))
    people = people.assign(
        ancestry=rng.choice(["EUR", "AFR"], n, p=[0.7, 0.3]), site=rng.choice(["north", "south", "west"], n)
    )
    clinical = -2.3 + 0.5 * people["known"] + 0.05 * (people["age"] - 55) + 0.5 * people["ldl"]
    people["risk"] = expit(clinical + people["fresh"] * np.where(people["sex"] == "F", 1.1, 0.4))
    people["pce"], people["chd"] = 100 * expit(clinical), 1 * (rng.random(n) < people["risk"])
    spread = np.where(people["ancestry"] == "AFR", 2, 1) * np.where(people["sex"] == "F", 1.5, 1)
    return people.assign(crp=people["fresh"] + spread * rng.exponential(size=n))


def write_study(folder, people, **chd):
    people.drop(columns=["known", "fresh", "risk"]).to_csv(folder / "people.csv", index_label="id")
    people[["known", "fresh"]].to_csv(folder / "scores.csv", index_label="id")
    traits = {"chd": {"kind": "binary", "column": "chd", "scores": ["scores.csv"], "clinical_score": "pce"} | chd}
    traits["crp"] = {"kind": "quantitative", "column": "crp", "scores": [{"file": "scores.csv", "columns": ["fresh"]}]}
    study = {"cohorts": {"home": {"people": "people.csv"}}, "traits": traits}
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    return folder / "study.yml"


def test_a_study_finds_what_adds_what_interacts_and_how_wide_an_interval_is(tmp_path):
    rng = np.random.default_rng(1)
    people = cohort(rng, 9000)
    study = write_study(
        tmp_path,
        people.assign(**{name: people[name].mask(rng.random(9000) < 0.15) for name in ("ldl", "pce")}),
        subgroups=["sex", "site"],
        risk_factors=["ldl"],
    )
    run = run_in_process(study, tmp_path / "run", "diagnostic_test", "survival", "subgroups")

    def table(name):
        return pd.read_csv(run / "tables" / f"{name}.csv")

    gains = table("added_value").query("metric == 'auc_gain'").set_index("score")
    assert gains.at["fresh", "ci_low"] > 0.02 and gains.at["ensemble", "ci_low"] > 0 >= gains.at["known", "ci_low"]
    assert table("added_value_moves").query("score == 'fresh' and metric == 'nri'")["ci_low"].item() > 0
    tests = table("subgroup_interactions").set_index("factor")["q_value"]
    assert tests["sex"] < 0.05 < tests["site"]
    intervals = table("prediction_intervals")
    assert len(intervals) == 4 and intervals["estimate"].between(0.92, 0.98).all()
    assert intervals["width"].max() > 2 * intervals["width"].min()
    assert table("deciles").query("trait == 'crp'")["estimate"].is_monotonic_increasing
    assert set(table("risk_ladder")["n"]) == set(gains["n"]) == {5400}  # nobody is lost for want of an LDL or a PCE
    assert {"pce", "site"} < set(table("table_1")["characteristic"])

    new = cohort(rng, 8000)
    new.drop(columns=["known", "fresh", "crp", "chd"]).to_csv(tmp_path / "new.csv", index_label="id")
    new[["known", "fresh"]].to_csv(tmp_path / "new_scores.csv", index_label="id")
    applied = prs.load_run(run).apply(
        people=tmp_path / "new.csv", scores={"crp": tmp_path / "new_scores.csv"}, traits="crp"
    )
    given = applied.measurements.set_axis(applied.measurements["id"].astype(int)).loc[new.index]
    covered = new["crp"].between(given["low"], given["high"]).groupby([new["ancestry"], new["sex"]]).mean()
    assert covered.between(0.92, 0.98).all()  # one study's error is 0.009


def test_with_heavy_censoring_the_added_value_is_that_within_the_horizon(tmp_path):
    rng = np.random.default_rng(2)
    people = cohort(rng, 6000)
    onset, seen = 5 * rng.exponential(size=6000) / -np.log1p(-people["risk"]), rng.uniform(1, 9, 6000)
    people = people.assign(chd=1 * (onset < seen), entry_age=people["age"], exit_age=people["age"] + seen)
    people["onset"] = (people["age"] + onset).where(onset < seen)
    study = write_study(tmp_path, people.drop(columns="ancestry"), onset_column="onset", horizon=5)
    run = run_in_process(study, tmp_path / "run", "risk_models", settings=["ensemble.n_alphas=2"])
    row = pd.read_csv(run / "tables" / "added_value_moves.csv").query("score == 'fresh'").iloc[0]
    assert row["risk_of"] == "a diagnosis within 5 years"
    assert row["prevalence"] == pytest.approx(people["risk"].mean(), abs=0.015)
    area = (
        pd.read_csv(run / "tables" / "added_value.csv").query("score == 'fresh' and metric == 'auc_clinical'").iloc[0]
    )
    assert area["ci_low"] < roc_auc_score(onset < 5, people["pce"]) < area["ci_high"]
    gains = pd.read_csv(run / "tables" / "added_value.csv").query("metric == 'c_gain'").set_index("score")
    assert gains.at["fresh", "ci_low"] > 0.02 and gains.at["known", "ci_low"] < 0


def test_a_horizon_beyond_follow_up_gives_no_number_and_says_why(tmp_path):
    people = cohort(rng := np.random.default_rng(3), 1500)
    people = people.assign(
        entry_age=people["age"], exit_age=people["age"] + 4, centre=rng.choice([*"abcdefghijklmno"], 1500)
    )
    people["onset"] = (people["age"] + 2).where(people["chd"] == 1)
    study = write_study(tmp_path, people, onset_column="onset", horizon=10, subgroups=["centre"])
    tables = run_in_process(study, tmp_path / "run", "diagnostic_test", "survival", "subgroups") / "tables"
    assert pd.read_csv(tables / "added_value.csv")["note"].str.contains("set a shorter `horizon`").all()
    assert not (tables / "diagnostic_test.csv").exists() and not (tables / "risk_decisions.csv").exists()
    assert pd.read_csv(tables / "subgroups.csv")["level"].nunique() == 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subgroups": ["sight"]}, "did you mean 'site'"),
        ({"clinical_score": "site"}, "'site' does not hold numbers"),
        ({"clinical_score": "chd"}, "its own outcome"),
        ({"clinical_score": "after"}, "'after' fixes the outcome"),
        ({"clinical_score": None, "risk_thresholds": [0.1]}, "`risk_thresholds` a `clinical_score`"),
    ],
)
def test_a_bad_column_is_named_before_anything_runs(tmp_path, settings, message):
    people = cohort(np.random.default_rng(1), 200).eval("after = 100 * chd + pce")
    study = load_project(write_study(tmp_path, people, **settings), tmp_path / "run").study
    with pytest.raises(InputError, match=message):
        raise InputError(*column_problems(study))


@pytest.mark.slow
def test_over_seeds_nothing_is_found_in_nothing_and_the_intervals_cover():
    rows = []
    for rng in map(np.random.default_rng, range(300)):
        people = cohort(rng, 3000)
        pce = people["pce"].mask(rng.random(3000) < np.where(people["age"] < 50, 0.35, 0.05))
        added = prs.added_value(people[["known"]], people["chd"], pce, people[["age"]], seed=rng, jobs=1)
        lows = pd.concat([added.measures, added.moves]).groupby("metric")["ci_low"].first()
        tests = prs.subgroups(people["fresh"], people["chd"], people[["site", "sex"]], people[["age"]]).interactions
        intervals = prs.prediction_intervals(people["fresh"], people["crp"], people[["ancestry", "sex"]], seed=rng)
        row = dict(lows[["auc_gain", "idi", "nri", "net_benefit_gain"]] > 0)
        row |= dict(zip(["null interaction", "true interaction"], tests["p_value"] < 0.05, strict=True))
        rows.append(row | dict(intervals.set_index(intervals["ancestry"] + intervals["sex"])["estimate"]))
    rates = pd.DataFrame(rows).mean()
    print(rates.round(3))
    assert rates[:5].max() < 0.075 and rates["true interaction"] > 0.9  # a rate of 0.05 has an error of 0.013
    assert rates[6:].between(0.93, 0.97).all()


@pytest.mark.slow
def test_over_seeds_censoring_and_a_patchy_clinical_score_leave_the_added_value_as_it_is():
    """The young lack the clinical score more often, and the old leave sooner."""
    gaps = []
    for rng in map(np.random.default_rng, range(180)):
        people = cohort(rng, 4000)
        onset, age = 5 * rng.exponential(size=4000) / -np.log1p(-people["risk"]), people["age"]
        pce, seen = people["pce"].mask(rng.random(4000) < np.where(age < 50, 0.35, 0.05)), rng.uniform(1, 12, 4000)
        results = []
        for clinical, years in ((people["pce"], 5.5), (pce, seen * (1 - (age - 40) / 100))):
            follow_up = {"entry_age": age, "exit_age": age + years, "onset_age": (age + onset).where(onset < years)}
            added = prs.added_value(
                people["fresh"], pd.DataFrame(follow_up), clinical, people[["age"]], horizon=5, jobs=1
            )
            results.append(pd.concat([added.measures, added.moves]).groupby("metric")["estimate"].first())
        gaps.append((results[1] - results[0])[["auc_clinical", "auc_gain", "c_gain", "idi", "nri", "net_benefit_gain"]])
    summary = pd.DataFrame(gaps).agg(["mean", "sem"])
    print(summary.round(4))
    assert (summary.loc["mean"].abs() < 3 * summary.loc["sem"]).all()


@pytest.mark.parametrize(("floor", "accuracy"), [(0.05, 0.05), (0.05, 0.5), (0.3, 0.3), (0.3, 0.9)])
def test_a_percentiles_interval_holds_the_genetic_value_at_every_score(floor, accuracy):
    noise = np.random.default_rng(1).normal(size=40_000)
    for percentile in (0.5, 20, 50, 84, 99.9):
        low, high = genetic_percentiles(percentile, floor)
        true = 100 * ndtr(np.sqrt(accuracy) * ndtri(percentile / 100) + np.sqrt(1 - accuracy) * noise)
        assert 0.947 < np.mean((low < true) & (true < high)) <= (0.976 if floor == accuracy else 1)
