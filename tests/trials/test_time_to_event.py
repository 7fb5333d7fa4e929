"""Heavy censoring, competing death and oversampled cases, in cohorts whose hazards are Gompertz's."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.integrate import quad
from scipy.interpolate import interpn
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from support.in_process import run_in_process

import prsbook as prs
from analysis.evaluation.diagnostic_test import effective_cells, measures
from analysis.evaluation.risk.added_value import compare_risks
from analysis.evaluation.sample import SAMPLING_WEIGHT, Sample
from analysis.evaluation.survival.absolute_risk import fit_horizon_model
from analysis.evaluation.survival.follow_up import at_risk
from analysis.stats.concordance import Pairs
from analysis.stats.cox import CovariateModel, RiskSets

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
    people = {"id": np.arange(n) + 100_000, "age": entry, "sex": male, "z": z, "entry_age": entry, "exit_age": exits}
    people |= {"died": 1 * (dies < leaves), "y": 1 * (onset < exits), "noise": rng.normal(size=n)}
    people["onset_age"] = np.where(onset < exits, onset, np.nan)
    people["within_10"] = np.where(onset > entry, onset < np.minimum(dies, entry + 10), np.nan)
    people["ipw"] = np.where(onset < exits, 1, 1 / controls_kept)
    return pd.DataFrame(people)[rng.random(n) < 1 / people["ipw"]]


def true_risk(age, z, male, deaths):
    disease, death = rates_at_60(z, male, deaths)

    def density(a):
        passed = (np.exp(SLOPE * (a - 60)) - np.exp(SLOPE * (age - 60))) / SLOPE
        return disease * np.exp(SLOPE * (a - 60) - (disease + death) * passed)

    return quad(density, age, age + 10)[0]


def flagged(people):
    """A test of age and the score. Its positives are older, and so are lost sooner."""
    return (np.log(RATIO) * people["z"] + SLOPE * (people["entry_age"] - 55) > 0.5).to_numpy()


@cache
def truths(name):
    """What a large cohort shows at 10 years, when nobody is lost from it."""
    design = DESIGNS[name]
    well = cohort(99_999, 400_000, **design | {"controls_kept": 1}).dropna(subset="within_10")
    y, positive = well["within_10"], flagged(well)
    odds = [y[each].mean() / (1 - y[each].mean()) for each in (positive, ~positive)]
    found = {"auc": roc_auc_score(y, well["z"]), "top": y[well["z"] > well["z"].quantile(0.95)].mean()}
    found |= {"high": y[well["z"] > 1].mean(), "log dor": np.log(odds[0] / odds[1]), "ppv": y[positive].mean()}
    return found | {"everyone": y.mean(), "risk": true_risk(58, 1, 1, design["deaths"])}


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
    run = run_in_process(
        write_study(tmp_path, cohort(1, 20_000, **design)), tmp_path / "run", "survival", "diagnostic_test"
    )

    def table(name):
        return pd.read_csv(run / f"tables/{name}.csv")

    auc, top, everyone = (truths(name)[key] for key in ("auc", "top", "everyone"))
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

    chosen, curve = table("diagnostic_chosen").iloc[0], table("risk_decisions").query("model == 'full'")
    assert {chosen["risk_of"], *curve["risk_of"]} == {"a diagnosis within 10 years"}
    assert chosen["prevalence"] == pytest.approx(everyone, rel=0.08)
    well = cohort(4, 200_000, **design).dropna(subset="within_10")
    ages, scores = np.arange(40, 71, 5), np.linspace(-4, 4, 17)
    grid = [[[true_risk(age, z, male, design["deaths"]) for male in (0, 1)] for z in scores] for age in ages]
    risk = interpn(
        (ages, scores, (0, 1)), np.array(grid), well[["age", "z", "sex"]].clip(-4).to_numpy(), bounds_error=False
    )
    top = well["within_10"][risk >= np.nanquantile(risk, 1 - chosen["top"] / 100)]
    assert chosen["ppv"] == pytest.approx(top.mean(), rel=0.12)
    for at, benefit in curve.query("0.05 < threshold < 0.3")[["threshold", "net_benefit"]].dropna().to_numpy():
        assert benefit == pytest.approx(((risk >= at) * (well["within_10"] - at)).mean() / (1 - at), abs=0.015)


def one_study(seed, design):
    """Return each quantity's estimate and interval, from the parts that the notebooks call."""
    people = cohort(seed, 2500, **design)
    followed = at_risk(people)
    entry, exits, status, weights, z, noise, sex = (
        followed.people[["entry", "exit", "status", "ipw", "z", "noise", "sex"]].to_numpy(float).T
    )
    sets, known = RiskSets(entry, exits, status == 1, weights), followed.at_horizon(10, weights)
    model = CovariateModel(sets, sex[:, None])
    found = {"hr": model.hazard_ratios(z[:, None])[0], "noise hr": model.hazard_ratios(noise[:, None])[0]}
    found |= {"noise c": Pairs(sets).concordance(noise).estimate, "trend": model.trend(z, 10)}
    found |= {"auc": compare_risks(known.y, z, noise, known.weights)["auc_clinical"], "high": known.risk(z > 1)}
    rows = {name: (each.estimate, each.ci_low, each.ci_high) for name, each in found.items()}
    cells = effective_cells(known.y, flagged(followed.people), known.weights)
    test = measures(cells, np.average(known.y, weights=known.weights), stated=False)
    rows["log dor"] = np.log([test["estimate"], test["ci_low"], test["ci_high"]])
    rows["ppv"] = test["ppv"], test["ppv_low"], test["ppv_high"]
    described = people.assign(ancestry="EUR", **{SAMPLING_WEIGHT: people["ipw"]})
    sample = Sample("", "", "", "binary", None, described, people[["z"]], people[["z"]], None)
    risks = fit_horizon_model(sample, 10, pcs=0, min_cases=10).predict(
        pd.DataFrame({"age": [58], "sex": 1}), np.ones(1)
    )
    return rows | {"risk": risks.iloc[0, 1:4].tolist()}


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_over_seeds_the_intervals_cover_and_noise_is_rarely_a_finding(name):
    """A share of 1,000 studies has a standard error of 0.7 points. With 400, chance alone breaks these bounds."""
    studies = [one_study(seed, DESIGNS[name]) for seed in range(1000)]
    truth = pd.Series({"hr": RATIO, "noise hr": 1, "noise c": 0.5, "trend": 1} | truths(name))[list(studies[0])]
    estimate, low, high = np.array([list(each.values()) for each in studies], float).T - truth.to_numpy()[:, None]
    summary = pd.DataFrame({"bias": estimate.mean(axis=1), "sd": estimate.std(axis=1)}, truth.index)
    summary["covers"] = ((low <= 0) & (high >= 0)).mean(axis=1)
    print(name, summary.round(4), sep="\n")
    assert summary["covers"].between(0.93, 0.97).all()
    assert (summary["bias"].abs() < 0.15 * summary["sd"]).all()
