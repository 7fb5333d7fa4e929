import json

import numpy as np
import pandas as pd
import pytest

from analysis.evaluation import individual_accuracy as individual
from analysis.evaluation.discovery_sets import Component, Composition, discovery_centre
from analysis.evaluation.driving_variants import lead_variants
from analysis.evaluation.sample import pc_columns
from analysis.genetics.score_uncertainty import score_posterior
from analysis.runtime.run_folder import RunFolder
from analysis.study.run import Run
from analysis.study.steps import individual_accuracy as steps
from analysis.study.steps.portability import load_compositions


@pytest.fixture
def run(smoke_run, tmp_path):
    return Run(RunFolder(smoke_run), "individual_accuracy", tmp_path)


def table(smoke_run, name):
    return pd.read_csv(smoke_run / "tables" / f"{name}.csv")


def test_the_smoke_study_measures_every_claim_of_both_stages(smoke_run):
    folder = RunFolder(smoke_run)
    claims = [json.loads(folder.stage(name).claims.read_bytes()) for name in ("portability", "individual_accuracy")]
    assert " ".join(key for stage in claims for key in stage) == (
        "african_ancestry_drop external_drop matched_discovery_gain multi_ancestry_gain prscsx_gain "
        "accuracy_decay decay_flattened"
    )
    # Not ldl, whose planted African variant offsets the fall.
    falls = table(smoke_run, "individual_trends").query("metric == 'r' and trait != 'ldl'")
    assert (falls["ci_high"] < 0).tolist() == [True, True]


def test_a_gain_is_the_difference_of_the_benchmarks_figures(smoke_run):
    where = "trait == 'ldl' and cohort == 'diverse' and group == 'AFR' and score == 'prscs' and metric == 'r2'"
    r2 = table(smoke_run, "performance").query(where).set_index("discovery")["estimate"]
    gains = table(smoke_run, "portability_comparisons").query(where)
    assert set(gains["other_discovery"]) == {"european", "diverse_eur"}
    expected = r2[gains["discovery"]].to_numpy() - r2[gains["other_discovery"]].to_numpy()
    assert gains["estimate"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_stated_accuracy_is_near_the_truth_in_each_ancestry_and_the_published_formula_is_not(smoke_run):
    bins = table(smoke_run, "individual_truth").eval("error = abs(stated - true)")
    errors = bins.groupby(["formula", "group"])["error"].median()
    assert (errors["calibrated"] < 0.1).all() and (errors["as published"] > 0.1).all()
    ldl = bins.query("trait == 'ldl' and formula == 'calibrated'")
    means = ldl.groupby(["discovery", "group"])[["stated", "true", "error"]].mean()
    assert (means.loc["european", "EUR"] > means.loc["european", "AFR"])[["stated", "true"]].all()
    assert (means.loc["african", "AFR"] > means.loc["african", "EUR"])[["stated", "true"]].all()
    assert means.loc[("european", "AFR"), "error"] < 0.1  # this score lacks the large African variant


def test_the_variant_that_was_planted_in_african_ancestry_leads_the_list(smoke_run):
    effects = pd.read_parquet(next(RunFolder(smoke_run).stage("data").artefacts.rglob("*effects.parquet")))
    lead = table(smoke_run, "individual_variants").iloc[0]
    [planted] = effects.query("trait == 'ldl' and pos == @lead.pos")["effect_AFR"]
    assert lead["ancestry"] == "AFR"
    assert 2 * lead["frequency"] * (1 - lead["frequency"]) * planted**2 == pytest.approx(0.08, abs=0.01)


def test_peoples_values_are_of_test_people_and_centred_on_their_own_scores(smoke_run, run):
    stored = pd.read_parquet(smoke_run / "private" / "individual_accuracy" / "ldl" / "european.parquet")
    people = run.load("people", cohort="diverse").set_index("id")
    assert sorted(stored["id"]) == sorted(people.index[people["split"] == "test"])
    held_out, _ = individual.held_out_people(run.load("people"), "diverse")
    [european] = [each for each in load_compositions(run) if each.name == "european"]
    spread = score_posterior(
        run.genotypes("diverse"), *steps.load_posteriors(run, european, "joint"), held_out
    ).spread()
    scores = pd.read_parquet(smoke_run / "private" / "scores").query("discovery == 'european' and score == 'joint'")
    raw = scores.set_index(scores["id"].astype(str))["raw"][held_out["id"]]
    assert np.corrcoef(spread.mean, raw)[0, 1] > 0.999
    assert abs(spread.mean[held_out["ancestry"] == "EUR"].mean()) < 0.1


def test_the_centre_is_the_discovery_peoples_and_a_file_borrows_that_of_its_ancestry():
    people = pd.DataFrame(
        [
            ("home", "test", "EUR", 0.0, "model"),
            ("home", "tuning", "EUR", 1.0, "model"),
            ("home", "discovery", "AFR", 10.0, "model"),
            ("away", "discovery", "EUR", 3.0, "model"),
            ("own_axes", "discovery", "EUR", 99.0, "supplied"),
        ],
        columns=["cohort", "split", "ancestry", "pc1", "pcs_from"],
    ).assign(id="x", row=0)

    def distance(*parts, people=people):
        axes = pc_columns(people)
        centre = discovery_centre(Composition("t", "set", frozenset(parts)), people, "home", axes)
        values, note = individual.genetic_distance(people[axes][:1], centre)
        return note or values.item()

    assert distance(Component("a", "away", "EUR", 300), Component("h", "home", "AFR", 100)) == 0.75 * 3 + 0.25 * 10
    assert distance(Component("file", None, "EUR", 1)) == distance(Component("o", "own_axes", "EUR", 1)) == 1
    assert (
        distance(Component("file", None, "EAS", 1))
        == distance(Component("file", None, "all", 1))
        == individual.NO_CENTRE
    )
    assert distance(Component("file", None, "EUR", 1), people=people.assign(ancestry="unassigned")) == 5.5
    assert distance(Component("file", None, "EUR", 1), people=people.drop(columns="pc1")) == individual.NO_PCS


@pytest.mark.parametrize("names", [["european"], ["european", "european"], ["european", "divers"]])
def test_sets_to_compare_must_be_two_of_the_studys(run, names):
    [problem] = steps.sets_to_compare(run.study.model_copy(update={"parameters": {run.stage: {"compare": names}}}))
    assert "parameters.individual_accuracy.compare" in problem and "african, all, diverse" in problem


def test_one_variant_stands_for_a_locus_and_one_that_is_stronger_alone_is_not_listed():
    hits = pd.DataFrame({"chrom": "1", "pos": [1_000, 5_000, 3_000_000, 9_000_000], "rsid": ["a", "b", None, "d"]})
    hits = hits.assign(neg_log10_p=[20.0, 30, 9, 12], single_log_p=[1.0, 15, np.nan, 40])
    assert lead_variants(hits, 1000, 5)["variant"].tolist() == ["a", "1:3000000"]
