"""Absolute risks, top groups and predictive values are the population's, however the study drew its people."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit, ndtri
from support.in_process import run_in_process
from support.notebook_defaults import defaults
from support.scored_samples import YARDSTICK, scored_sample

from analysis.evaluation import diagnostic_test
from analysis.evaluation.ensemble import EnsembleSettings
from analysis.evaluation.risk import models, validation
from analysis.evaluation.tuned_model import Grid
from analysis.study.cli import main

# The log odds of an average person in each group, and whether the study states a prevalence for each.
DESIGNS = {"oversampled": ({"EUR": -4.9}, False), "by group": ({"EUR": -4.0, "AFR": -2.5}, True)}
ONE_SEARCH = EnsembleSettings([], 0.8, Grid([0.0], [1e-3], 2), recalibrate=True)


def describe(rng, n, age=None, z=None):
    """The clinical score holds age and a little of the score, as a real one holds age and LDL."""
    age = rng.uniform(40, 70, n) if age is None else np.full(n, age)
    z = rng.normal(size=n) if z is None else np.full(n, z)
    clinical = 0.05 * (age - 55) + 0.1 * z + 0.6 * rng.normal(size=n)
    people = pd.DataFrame({"z": z, "age": age, "clinical": clinical, "sex": rng.integers(2, size=n)})
    people["smoking"] = 1 * (rng.random(n) < 0.25)
    return people.assign(effect=people.eval("0.7 * z + 0.01 * (age - 55) + 0.8 * clinical + 0.3 * sex + 0.7 * smoking"))


@cache
def population(design):
    parts = [
        describe(np.random.default_rng(0), 200_000).assign(ancestry=name, base=base)
        for name, base in DESIGNS[design][0].items()
    ]
    people = pd.concat(parts, ignore_index=True)
    return people.assign(risk=expit(people["base"] + people["effect"]))


@cache
def true_risk(design, group, age, percentile):
    effects = describe(np.random.default_rng(1), 100_000, age, ndtri(percentile / 100))["effect"]
    return np.mean(
        [expit(base + effects).mean() for name, base in DESIGNS[design][0].items() if group in (name, "all")]
    )


def prevalence(design):
    shares = population(design).groupby("ancestry")["risk"].mean().round(5).to_dict()
    return shares if DESIGNS[design][1] else shares["EUR"]


def case_control(design, rng, n):
    """Half of each group are cases."""
    everyone, parts = population(design), []
    for _, group in everyone.groupby("ancestry"):
        for y, chance in ((1, group["risk"]), (0, 1 - group["risk"])):
            chosen = rng.choice(len(group), n // 2 // len(DESIGNS[design][0]), p=chance / chance.sum())
            parts.append(group.iloc[chosen].assign(chd=y))
    return pd.concat(parts).sample(frac=1, random_state=rng).reset_index(drop=True)


def run_study(folder, people, stated, factors=()):
    people = people.rename_axis("id").reset_index()
    people[["id", "age", "sex", "ancestry", "chd", *factors]].replace({"sex": {0: "F", 1: "M"}}).to_csv(
        folder / "people.csv", index=False
    )
    people[["id"]].assign(pgs=3 + 2 * people["z"]).to_csv(folder / "scores.csv", index=False)
    trait = {
        "kind": "binary",
        "column": "chd",
        "scores": ["scores.csv"],
        "prevalence": stated,
        "risk_factors": list(factors),
    }
    (folder / "study.yml").write_text(
        yaml.safe_dump({"cohorts": {"home": {"people": "people.csv"}}, "traits": {"chd": trait}})
    )
    run_in_process(folder / "study.yml", folder / "run", "diagnostic_test")
    given = ["--people", str(folder / "people.csv"), "--scores", str(folder / "scores.csv")]
    assert main(["apply", str(folder / "run"), "--output", str(folder / "applied"), *given]) == 0
    return people.join(pd.read_csv(folder / "applied" / "risks.csv").set_index("id").add_prefix("applied_"), on="id")


def errors(estimate, low, high, truth):
    """In standard errors, on the log scale."""
    return np.log(estimate / truth) / (np.log(high / low) / 3.92)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_case_control_study_reports_the_populations_risks(design, tmp_path):
    drawn = case_control(design, np.random.default_rng(1), 8000)
    people = run_study(tmp_path, drawn, prevalence(design), ["clinical", "smoking"])
    risks = pd.read_csv(tmp_path / "run" / "tables" / "risk_absolute.csv").query("percentile in (50, 95)")
    truth = [true_risk(design, *row) for row in risks[["group", "age", "percentile"]].to_numpy()]
    assert set(risks["age"]) == {45, 55, 65} and set(risks["group"]) >= {"all"} | set(DESIGNS[design][0]) - {"EUR"}
    assert np.abs(errors(*risks[["risk", "risk_low", "risk_high"]].to_numpy().T, truth)).max() < 3
    assert (risks["risk_high"] / risks["risk_low"]).max() < 1.8

    applied = people[[f"applied_{name}" for name in models.POPULATION_RISK]].to_numpy().T
    assert np.mean(np.abs(errors(*applied, people["risk"])) < 1.96) > 0.8
    assert np.log(applied[0] / people["risk"]).groupby(people["ancestry"]).mean().abs().max() < 0.1

    tests = pd.read_csv(tmp_path / "run" / "tables" / "diagnostic_test.csv")
    for row in tests.query("model == 'full' and group == 'all' and top in (10, 20)").itertuples():
        # The test ranks people as the sample would, in which every group has as many cases.
        everyone = population(design)
        flagged = everyone["effect"] >= everyone["effect"].quantile(1 - row.top / 100)
        positive = row.prevalence * row.sensitivity + (1 - row.prevalence) * (1 - row.specificity)
        assert positive == pytest.approx(row.top / 100, rel=0.25)
        assert row.ppv == pytest.approx(everyone.loc[flagged, "risk"].mean(), rel=0.25)


def test_a_tiny_group_without_cases_and_people_without_a_label_get_everyones_risk(tmp_path):
    rng = np.random.default_rng(2)
    people = describe(rng, 4000).assign(ancestry=["MID"] * 13 + [None] * 60 + ["AFR"] * 1200 + ["EUR"] * 2727)
    people["risk"] = expit(people["effect"] - 1.5)
    people["chd"] = 1 * ((rng.random(4000) < people["risk"]) & (people["ancestry"] != "MID"))
    people = run_study(tmp_path, people, round(float(people["risk"].mean()), 3), ["clinical", "smoking"])
    for name in ("applied_risk", "applied_population_risk"):
        gaps = np.log(people[name] / people["risk"]).groupby(people["ancestry"].fillna("blank")).mean()
        assert gaps.abs().max() < 0.25
    shares = pd.read_csv(tmp_path / "run" / "tables" / "risk_importance.csv").set_index("features")["share"]
    assert shares["ancestry"] < 0.1 < shares["score"]


def one_study(design, seed):
    """Return rows of a quantity, its estimate and interval, and the truth. The search has one point, for speed."""
    people, everyone = case_control(design, np.random.default_rng(seed), 4000), population(design)

    def sample_of(table, y, split):
        columns = {f"factor: {name}": table[name] for name in ("clinical", "smoking")}
        columns |= {name: table[name] for name in ("age", "sex", "ancestry")}
        return scored_sample(y, {"pgs": table["z"]}, prevalence=prevalence(design), split=split, **columns)

    sample = sample_of(people, people["chd"], np.resize(["ensemble", "test"], len(people)))
    ladders, _ = models.fit_ladders([sample], ONE_SEARCH, YARDSTICK, **defaults("risk_models", "pcs"))
    (training,), (tested,) = models.training_samples(ladders, [sample]), models.held_out_samples(ladders, [sample])
    rows = [
        (
            f"risk, {row.group}",
            row.risk,
            row.risk_low,
            row.risk_high,
            true_risk(design, row.group, row.age, row.percentile),
        )
        for row in validation.absolute_risks([tested], [50, 95], [45, 65], 10).itertuples()
    ]
    some = everyone[::5].reset_index(drop=True)
    new = models.RiskSample.of(ladders[0], sample_of(some, np.zeros(len(some)), "test"))
    own = ladders[0].population_risks(new.features[::400]).assign(truth=some["risk"])
    rows += [(f"one person, {group}", *row) for group, row in zip(some["ancestry"][::400], own.to_numpy(), strict=True)]

    cutoffs = diagnostic_test.choose_cutoffs(training, [10], **defaults("diagnostic_test", "target", "min_flagged"))
    flagged = cutoffs.flags(models.FULL, new.log_odds(ladders[0].full))
    truly_top = some["effect"] >= everyone["effect"].quantile(0.9)  # not quite a tenth of these few
    rows.append(("top 10%", flagged.mean(), np.nan, np.nan, truly_top.mean()))
    tables = diagnostic_test.cell_tables([tested], [cutoffs], **defaults("diagnostic_test", "pools", "min_cases"))
    for row in tables.counts.join(tables.measures(tables.counts)).query("model == 'full'").itertuples():
        members = (some["ancestry"] == row.group) | (row.group == "all")
        ppv, missed = (some.loc[members & each, "risk"].mean() for each in (flagged, ~flagged))
        rows.append((f"PPV, {row.group}", row.ppv, row.ppv_low, row.ppv_high, ppv))
        rows.append((f"1 - NPV, {row.group}", 1 - row.npv, 1 - row.npv_high, 1 - row.npv_low, missed))
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_over_seeds_the_risks_are_unbiased_and_their_intervals_cover(design):
    table = pd.DataFrame(
        [row for seed in range(200) for row in one_study(design, seed)],
        columns=["what", "estimate", "low", "high", "truth"],
    )
    table["bias"] = table["estimate"] / table["truth"] - 1
    table["coverage"] = table["truth"].between(table["low"], table["high"]).where(table["low"].notna()).astype(float)
    results = table.groupby("what")[["bias", "coverage"]].mean()
    print(results.round(3))
    assert results["bias"].abs().max() < 0.03
    assert results["coverage"].dropna().between(0.92, 0.98).all()  # one row's own error is 0.015
    assert 0.93 < results["coverage"].mean() < 0.97
