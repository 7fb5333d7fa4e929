"""A study of half cases must give the percentiles of the population that its people were drawn from."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from scipy.stats import norm
from support.in_process import run_in_process

import prsbook as prs
from analysis.evaluation.sampling import sampling_weights

GROUPS = pd.DataFrame({"mean": [0, 3], "sd": [1, 2], "intercept": [-4.2, -3.2]}, ["EUR", "AFR"])


def case_control(seed, each=2000):
    """Draw cases and controls from a population in which `true_z` is standard normal, with a log OR of 0.7."""
    rng, n = np.random.default_rng(seed), 150_000
    everyone = pd.DataFrame({"ancestry": rng.choice(GROUPS.index, n, p=[0.6, 0.4]), "true_z": rng.normal(size=n)})
    group = GROUPS.loc[everyone["ancestry"]].reset_index()
    everyone["pgs"] = group["mean"] + group["sd"] * everyone["true_z"]
    everyone["chd"] = (rng.random(n) < expit(group["intercept"] + 0.7 * everyone["true_z"])).astype(int)
    people = everyone.groupby("chd").head(each).reset_index(names="id")
    return people.assign(w=people["chd"].map(everyone["chd"].value_counts() / each)), everyone


@pytest.mark.parametrize("known_by", ["prevalence", "prevalence by group", "weight_column", "nothing"])
def test_the_studys_percentiles_are_the_populations(tmp_path, known_by):
    people, everyone = case_control(1)
    people[["id", "ancestry", "chd", "w"]].to_csv(tmp_path / "people.csv", index=False)
    people[["id", "pgs"]].to_csv(tmp_path / "scores.csv", index=False)
    cohort, trait = (
        {"people": "people.csv", "public": True},
        {"kind": "binary", "column": "chd", "scores": ["scores.csv"]},
    )
    trait["prevalence"] = {
        "prevalence": float(everyone["chd"].mean()),
        "prevalence by group": everyone.groupby("ancestry")["chd"].mean().to_dict(),
    }.get(known_by)
    cohort |= {"weight_column": "w"} if known_by == "weight_column" else {}
    trait = {key: value for key, value in trait.items() if value}
    (tmp_path / "study.yml").write_text(yaml.safe_dump({"cohorts": {"home": cohort}, "traits": {"chd": trait}}))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "scoring")

    stated = pd.read_parquet(run / "private" / "scores").astype({"id": int}).merge(people, on="id")
    errors = (stated["percentile"] - 100 * norm.cdf(stated["true_z"])).groupby(stated["ancestry"]).mean()
    if known_by == "nothing":  # the sample is all that is known, and its median is far above the population's
        assert (errors < -7).all()
    else:
        assert errors.abs().max() < 4
        assert pd.read_csv(run / "tables" / "scoring_by_ancestry.csv")["mean_after"].abs().max() < 0.15


@pytest.mark.slow
def test_over_seeds_the_stated_median_and_95th_percentile_are_unbiased_in_each_group():
    probes = GROUPS.reset_index(names="ancestry").merge(pd.DataFrame({"truth": [50, 95]}), how="cross")
    raw, errors = (probes["mean"] + probes["sd"] * norm.ppf(probes["truth"] / 100)).to_numpy(), []
    for seed in range(200):
        people, everyone = case_control(seed)
        weights = sampling_weights(people, people["chd"].to_numpy(float), everyone["chd"].mean())
        errors.append(prs.normalise(people["pgs"], people, weights=weights).percentiles(raw, probes) - probes["truth"])
    errors = pd.DataFrame(errors)
    print(probes[["ancestry", "truth"]].assign(bias=errors.mean(), se=errors.sem(), sd=errors.std()))
    assert (errors.mean().abs() < 3 * errors.sem()).all()


def dominated(seed, people):
    """One variant holds half of the score's variance in AFR and EAS, at other frequencies, and is absent in EUR."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": range(people), "ancestry": rng.choice(["AFR", "EAS", "EUR"], people)})
    frequency = table["ancestry"].map({"AFR": 0.15, "EAS": 0.03, "EUR": 0.0}).to_numpy()
    large = rng.binomial(2, frequency) / np.sqrt(2 * frequency * (1 - frequency)).clip(min=0.1)
    return table.assign(pgs=large + rng.normal(size=people))


def test_a_score_that_one_variant_dominates_has_one_in_a_hundred_above_its_99th_percentile(tmp_path):
    people, new = dominated(1, 15_000), dominated(2, 60_000)
    for name, table in (("", people), ("new_", new)):
        table[["id", "ancestry"]].to_csv(tmp_path / f"{name}people.csv", index=False)
        table[["id", "pgs"]].to_csv(tmp_path / f"{name}scores.csv", index=False)
    study = {
        "cohorts": {"home": {"people": "people.csv"}},
        "traits": {"ad": {"kind": "binary", "scores": ["scores.csv"]}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "scoring")

    applied = prs.load_run(run).apply(people=tmp_path / "new_people.csv", scores=tmp_path / "new_scores.csv").scores
    for stated, whose in ((pd.read_parquet(run / "private" / "scores"), people), (applied, new)):
        stated = stated.astype({"id": int}).merge(whose, on="id")
        for level, error in ((99, 0.5), (95, 1.1), (50, 2.5), (5, 1.1)):  # three standard errors
            above = 100 * (stated["percentile"] > level).groupby(stated["ancestry"]).mean()
            assert (above - (100 - level)).abs().max() < error
    on_the_curve = prs.normalise(people["pgs"], people).z(new["pgs"], new) > norm.ppf(0.99)
    assert on_the_curve[new["ancestry"] == "EAS"].mean() > 0.04
