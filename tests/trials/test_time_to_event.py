"""Heavy censoring, competing death and oversampled cases, in cohorts whose hazards are Gompertz's."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from support.in_process import run_in_process

import prsbook as prs
from analysis.evaluation.sample import SAMPLING_WEIGHT, sample_of
from analysis.evaluation.survival.absolute_risk import fit_horizon_model

RATIO, SLOPE = 1.6, 0.06
DESIGNS = {
    "heavy censoring": {"loss": 0.12, "deaths": 0.004},
    "competing death": {"loss": 0.01, "deaths": 0.05},
    "oversampled cases": {"loss": 0.03, "deaths": 0.01, "controls_kept": 0.25},
}


def rates_at_60(z, male, deaths):
    return 0.012 * RATIO**z * 1.5**male, deaths * 1.5**male


def cohort(seed, n, *, loss, deaths, controls_kept=1.0):
    """Older people are lost sooner. `within_10` is what would be seen if nobody were."""
    rng, n = np.random.default_rng(seed), round(n / (0.25 + 0.75 * controls_kept))
    entry, z, male = rng.uniform(40, 70, n), rng.normal(size=n), rng.integers(0, 2, n)
    disease, death = rates_at_60(z, male, deaths)
    onset = 60 + np.log(np.exp(SLOPE * (30 - 60)) + SLOPE * rng.exponential(size=n) / disease) / SLOPE
    dies = 60 + np.log(np.exp(SLOPE * (entry - 60)) + SLOPE * rng.exponential(size=n) / death) / SLOPE
    leaves = entry + np.minimum(rng.exponential(size=n) / (loss * np.exp((entry - 55) / 30)), 14)
    exits = np.minimum(dies, leaves)
    people = pd.DataFrame({"id": [f"p{k:06}" for k in range(n)], "age": entry, "sex": male, "z": z})
    people = people.assign(
        entry_age=entry, exit_age=exits, died=(dies < leaves).astype(int), y=(onset < exits).astype(int)
    )
    people = people.assign(onset_age=np.where(onset < exits, onset, np.nan), noise=rng.normal(size=n))
    people["within_10"] = np.where(onset > entry, onset < np.minimum(dies, entry + 10), np.nan)
    people["ipw"] = np.where(people["y"] == 1, 1, 1 / controls_kept)
    return people[rng.random(n) < 1 / people["ipw"]]


def true_risk(age, z, male, deaths):
    disease, death = rates_at_60(z, male, deaths)

    def density(a):
        passed = (np.exp(SLOPE * (a - 60)) - np.exp(SLOPE * (age - 60))) / SLOPE
        return disease * np.exp(SLOPE * (a - 60) - (disease + death) * passed)

    return quad(density, age, age + 10)[0]


def true_accuracy(design):
    """The AUC at 10 years and the incidence in the top 5%, in a large cohort from which nobody is lost."""
    people = cohort(99_999, 400_000, **design | {"controls_kept": 1})
    well = people.dropna(subset="within_10")
    top = well["z"] > well["z"].quantile(0.95)
    return roc_auc_score(well["within_10"], well["z"]), well["within_10"][top].mean()


def near(rows, truth):
    """Whether each estimate is within about three standard errors of the truth."""
    return len(rows) and (abs(rows["estimate"] - truth) < 0.8 * (rows["ci_high"] - rows["ci_low"])).all()


def write_study(folder, people):
    people.drop(columns=["z", "noise", "within_10", "ipw"]).to_csv(folder / "people.csv", index=False)
    people[["id", "z", "noise"]].to_csv(folder / "scores.csv", index=False)
    trait = {"kind": "binary", "column": "y", "onset_column": "onset_age", "scores": ["scores.csv"], "horizon": 10}
    study = {"name": "trial", "cohorts": {"main": {"people": "people.csv"}}, "traits": {"ill": trait}}
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    return folder / "study.yml"


def test_apply_gives_a_new_person_the_true_risk_over_the_horizon(tmp_path):
    design = DESIGNS["competing death"]
    run = run_in_process(
        write_study(tmp_path, cohort(2, 8000, **design)), tmp_path / "run", "diagnostic_test", "survival"
    )
    new = pd.DataFrame({"id": list("abcde"), "age": [55, 55, 95, np.nan, 55], "sex": ["M", None, "F", "F", "F"]})
    new.assign(z=[1, 1, 1, 1, np.nan], noise=0.1)[["id", "z", "noise"]].to_csv(tmp_path / "new_scores.csv", index=False)

    def risks(people):
        people.to_csv(tmp_path / "new.csv", index=False)
        applied = prs.load_run(run).apply(people=tmp_path / "new.csv", scores=tmp_path / "new_scores.csv")
        return applied.risks.filter(like="horizon")

    batch = risks(new)
    pd.testing.assert_frame_equal(risks(new[:1]), batch[:1])
    first = batch[:1].set_axis(["horizon", "estimate", "ci_low", "ci_high", "note"], axis=1)
    assert near(first, true_risk(55, 1, 1, design["deaths"]))
    assert batch["horizon_risk"][1:].isna().all()
    assert [note.split()[0] for note in batch["horizon_note"][1:]] == ["sex", "nobody", "age", "score"]


@pytest.mark.parametrize(("n", "blank"), [(600, ["entry_age", "exit_age"]), (60, [])], ids=["no follow-up", "tiny"])
def test_without_follow_up_or_diagnoses_the_study_gives_no_number(n, blank, tmp_path):
    people = cohort(3, n, **DESIGNS["heavy censoring"]).assign(**dict.fromkeys(blank, np.nan))
    run = run_in_process(write_study(tmp_path, people), tmp_path / "run", "survival")
    stated = pd.read_csv(run / "private/tables/performance.csv").query("metric in ['hr_per_sd', 'c_index']")
    assert stated["estimate"].isna().all() and stated.empty == bool(blank)
    assert not (run / "tables/survival_risks.csv").exists()


@pytest.mark.parametrize("name", ["heavy censoring", "competing death"])
def test_a_study_of_two_tables_states_the_true_hazard_ratio_and_risks(name, tmp_path):
    design = DESIGNS[name]
    run = run_in_process(write_study(tmp_path, cohort(1, 20_000, **design)), tmp_path / "run", "survival")

    def table(name):
        return pd.read_csv(run / f"tables/{name}.csv")

    auc, top = true_accuracy(design)
    stated = table("performance").query("split == 'all'")
    assert near(stated.query("metric == 'hr_per_sd' and score == 'z'"), RATIO)
    assert near(stated.query("metric == 'hr_per_sd' and score == 'noise'"), 1)
    assert near(stated.query("metric == 'auc_at_horizon' and score == 'z'"), auc)
    assert near(table("survival_incidence").query("year == 10 and band == '95 to 100%'"), top)
    risks = table("survival_risks")
    rows = zip(risks["age"], norm.ppf(risks["percentile"] / 100), risks["sex"] == "male", strict=True)
    assert len(risks) == 18 and near(risks, [true_risk(*row, design["deaths"]) for row in rows])
    assert table("survival_calibration").query("risk == 'all'")["ratio"].item() == pytest.approx(1, abs=0.15)
    assert (table("survival_flow")["people"] % 10 == 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_over_seeds_the_intervals_cover_and_noise_is_rarely_a_finding(name):
    design, rows = DESIGNS[name], []
    auc, top = true_accuracy(design)
    truths = {"hr": RATIO, "noise hr": 1, "noise c": 0.5, "trend": 1, "auc": auc, "top incidence": top}
    truths["risk"] = true_risk(58, 1, 1, design["deaths"])
    for seed in range(400):
        people = cohort(seed, 4000, **design)
        result = prs.survival(
            people[["z", "noise"]], people, people[["sex"]], weights=people["ipw"], horizon=10, jobs=1
        )
        table = result.table.set_index(["score", "metric"])
        sample = sample_of(people["z"], people["y"])
        sample.people[[*people, SAMPLING_WEIGHT]] = people.assign(**{SAMPLING_WEIGHT: people["ipw"]})
        model = fit_horizon_model(sample, 10, pcs=0, min_cases=10)
        risk = model.predict(pd.DataFrame({"age": [58], "sex": 1}), np.ones(1)).iloc[0, 1:4]
        found = {
            "hr": table.loc["z", "hr_per_sd"],
            "noise hr": table.loc["noise", "hr_per_sd"],
            "noise c": table.loc["noise", "c_index"],
            "trend": result.proportional_hazards("z"),
            "auc": table.loc["z", "auc_at_horizon"],
            "top incidence": result.incidence("z", [95]).query("band == '95 to 100%'").iloc[-1],
            "risk": dict(zip(["estimate", "ci_low", "ci_high"], risk, strict=True)),
        }
        rows += [
            (key, each["estimate"] - truths[key], each["ci_low"] <= truths[key] <= each["ci_high"])
            for key, each in found.items()
        ]
    measured = pd.DataFrame(rows, columns=["what", "bias", "covers"]).groupby("what")
    summary = measured.mean().assign(se=measured["bias"].sem())
    print(name, summary.round(4), sep="\n")
    assert (summary["covers"] >= 0.92).all()  # 95% less 2.7 standard errors of a share of 400
    assert (summary["covers"].drop("auc") <= 0.98).all()
    assert (summary["bias"].abs() < 3 * summary["se"] + 0.005).all()
