import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.r_values import entries, interval, table
from support.scored_samples import YARDSTICK, adjusted_auc, graded_sample, scored_sample

import prsbook as prs
from analysis import stats
from analysis.evaluation.performance import SMALLEST_CELL, Evaluator, performance_table
from analysis.privacy.gate import Gate
from analysis.runtime.tasks import Tasks
from analysis.study.stages import bundled, find_stages

COHORT = table("cohort")
COVARIATES = {name: COHORT[name] for name in ("age", "sex", "pc1", "pc2", "pc3", "pc4")}


def measured(sample, settings=YARDSTICK):
    return performance_table([sample], settings).set_index(["split", "group", "score", "metric"]).sort_index()


def r_value(key, name):
    return pytest.approx(entries()[key]["value"][name], rel=1e-7)


def test_metrics_match_r():
    rows = measured(scored_sample(COHORT["y"], COHORT[["prs1"]], prevalence=0.05, **COVARIATES)).loc[
        "all", "all", "prs1"
    ]
    assert rows.at["auc_unadjusted", "ci_low"] == r_value("auc/cohort/prs1", "lower")
    unweighted = measured(scored_sample(COHORT["y"], COHORT[["prs1"]], **COVARIATES)).loc["all", "all", "prs1"]
    assert unweighted.at["or_per_sd", "ci_high"] == r_value("or_per_sd/prs1/full", "upper")
    assert rows.at["nagelkerke_r2", "estimate"] == r_value("nagelkerke/full", "difference")
    assert rows.at["r2", "estimate"] == r_value("liability_r2/full/0.05", "observed")
    assert rows.at["liability_r2", "estimate"] == r_value("liability_r2/full/0.05", "liability")
    assert (rows["n"] == 3000).all() and (rows["cases"] == 424).all()
    quantitative = measured(scored_sample(COHORT["quant"], COHORT[["prs1"]], **COVARIATES))["estimate"]
    assert quantitative["all", "all", "prs1", "r2"] == r_value("incremental_r2/full", "incremental")
    assert quantitative["all", "all", "prs1", "r"] ** 2 == r_value("incremental_r2/full", "incremental")


def test_without_pcs_or_labels_the_headline_is_the_plain_auc():
    sample = scored_sample(COHORT["y"], COHORT[["tied_b", "prs1", "tied_a"]], age=COHORT["age"], sex=COHORT["sex"])
    rows = measured(sample).loc["all", "all", "tied_b"]
    assert rows.at["auc", "estimate"] == adjusted_auc(sample, "tied_b")
    assert rows.at["auc", "ci_high"] == r_value("auc/cohort/tied_b", "upper")
    assert rows.at["or_top20", "estimate"] == r_value("or_top/tied_b/0.2/age_sex", "or")
    assert Evaluator(sample, YARDSTICK).compare("prs1", "tied_a").p_value == r_value(
        "delong_paired/cohort/prs1/tied_a", "p"
    )


@pytest.mark.parametrize("known_by", ["ancestry", "pc1"])
def test_a_trait_set_by_ancestry_alone_gives_one_half(known_by):
    rng = np.random.default_rng(1)
    group = rng.random(20_000) < 0.3
    y, noise = rng.random(20_000) < 0.05 + 0.25 * group, rng.normal(size=(3, 20_000))
    known = np.where(group, "AFR", "EUR") if known_by == "ancestry" else group + 0.02 * noise[2]
    sample = scored_sample(y, {"shifted": noise[0] + 2 * group, "level": noise[1]}, **{known_by: known})
    rows = measured(sample).loc["all", "all", "shifted"]
    assert rows.at["auc_unadjusted", "estimate"] > 0.68
    assert rows.at["auc", "estimate"] == pytest.approx(0.5, abs=0.015)
    assert rows.at["r2", "estimate"] < 0.001
    assert Evaluator(sample, YARDSTICK).compare("shifted", "level").p_value > 0.05


def test_fitted_scores_are_judged_on_test_people_only():
    split = np.resize(["tuning", "ensemble", "test", "test"], 4000)
    accuracies = {"imported": 0.6, "ldpred2": 0.7, "eur/ldpred2": 0.5}
    settings = {"fitted": ["ldpred2", "eur/ldpred2"], "ancestry": np.repeat(["AFR", "EUR", "EUR", "unassigned"], 1000)}
    sample = graded_sample(np.random.default_rng(1), accuracies, split=split, **settings)
    rows = performance_table([sample], YARDSTICK).query("metric == 'auc'").set_index(["split", "discovery", "score"])
    assert set(rows["group"]) == {"all", "AFR", "EUR"}
    overall = rows[rows["group"] == "all"]
    on_test = {("test", "all", "imported"): 2000, ("test", "all", "ldpred2"): 2000, ("test", "eur", "ldpred2"): 2000}
    assert overall["n"].to_dict() == on_test | {("all", "all", "imported"): 4000}
    assert overall.at[("test", "all", "ldpred2"), "estimate"] == adjusted_auc(sample.held_out(), "ldpred2")
    external = graded_sample(np.random.default_rng(1), accuracies, split="test", **settings)
    assert set(performance_table([external], YARDSTICK).set_index(["split", "discovery", "score"]).index) == set(
        rows.index
    )


def test_pitfall_28_what_cannot_be_estimated_gets_a_note_and_the_rest_goes_on():
    y, ancestry = COHORT["y"].to_numpy(float), np.full(3000, "EUR")
    ancestry[np.flatnonzero(y == 0)[:50]] = "EAS"
    ancestry[-12:] = "SAS"
    scores = {
        "good": COHORT["prs1"],
        "flat": np.zeros(3000),
        "absent": np.full(3000, np.nan),
        "leak": y + COHORT["pc1"] / 99,
    }
    rows = measured(scored_sample(y, scores, ancestry=ancestry)).loc["all"]
    assert (rows["estimate"].isna() == rows["note"].str.startswith("not estimable")).all()
    assert rows.loc["all", "good"]["estimate"].notna().all()
    assert rows["ci_high"].max() < 100
    reasons = {
        ("EAS", "good"): "no cases",
        ("SAS", "good"): "too few",
        ("all", "flat"): "constant",
        ("all", "absent"): "nobody",
    }
    for key, reason in reasons.items():
        assert rows.loc[key]["note"].str.contains(reason).all()
    assert "separation" in rows.at[("all", "leak", "or_per_sd"), "note"]


def test_missing_values_cost_only_the_people_who_lack_them():
    y, partial, age = (
        COHORT["y"].mask(COHORT.index < 100),
        COHORT["prs2"][:2000],
        COHORT["age"].mask(COHORT.index > 2900),
    )
    sample = scored_sample(y, {"whole": COHORT["prs1"], "partial": partial}, age=age)
    rows = measured(sample).loc["all", "all"]
    assert set(rows.loc["whole", "n"]) == {2900} and set(rows.loc["partial", "n"]) == {1900}
    assert rows.at[("partial", "auc"), "estimate"] == pytest.approx(stats.auc(y[:2000], partial).estimate)
    assert Evaluator(sample, YARDSTICK).compare("whole", "partial").n == 1900
    assert performance_table([replace(sample, people=sample.people.assign(y=np.nan))], YARDSTICK).empty


@pytest.mark.parametrize(
    ("y", "resampled"), [(COHORT["y"], {"auc", "auc_unadjusted"}), (COHORT["y"] + COHORT["prs2"], {"r2"})]
)
def test_bootstrap_is_close_to_the_default_and_independent_of_jobs(y, resampled):
    sample = scored_sample(y, COHORT[["prs1"]], ancestry=COHORT["group"], prevalence=0.05)
    resampling = replace(YARDSTICK, interval="bootstrap")
    quick, serial = performance_table([sample], YARDSTICK), performance_table([sample], resampling)
    pd.testing.assert_frame_equal(serial, performance_table([sample], resampling, tasks=Tasks(jobs=2)))
    changed = serial["ci_low"] != quick["ci_low"]
    assert set(serial.loc[changed, "metric"]) == resampled
    assert ((serial["ci_low"] - quick["ci_low"]).abs() < 0.1 * (quick["ci_high"] - quick["ci_low"])).all()


def test_rank_normal_and_paired_r2_are_the_library_s():
    sample = scored_sample(COHORT["y"], COHORT[["prob"]], **COVARIATES)
    rows = measured(sample, replace(YARDSTICK, rank_normal=True, top_percents=[1, 2.5])).loc["all", "all", "prob"]
    assert rows.at["or_per_sd", "estimate"] == r_value("or_per_sd_rank_normal/prob/full", "or")
    assert {"or_top1", "or_top2.5"} < set(rows.index)
    sample = scored_sample(COHORT["quant"], COHORT[["prs1", "prs5"]], **COVARIATES)
    expected = stats.r2_difference(COHORT["quant"], COHORT["prs1"], COHORT["prs5"], pd.DataFrame(COVARIATES))
    assert interval(Evaluator(sample, YARDSTICK).compare("prs1", "prs5")) == pytest.approx(interval(expected))


def test_a_private_cohorts_top_odds_ratio_rests_on_its_smallest_cell_and_counts_are_kept():
    # From the top down, in tenths of 200 people: 55, 15, 40 and then 20 cases each.
    y = np.concatenate([np.arange(200) < cases for cases in (60, 15, 40, *[20] * 7)])
    sample = scored_sample(y, {"pgs": -np.arange(2000.0)})
    sample.people.loc[:4, "y"] = 0
    exact = performance_table([sample], replace(YARDSTICK, top_percents=[0.5, 10, 30]))
    assert exact[SMALLEST_CELL].dropna().tolist() == [5, 55, 110]
    shown = Gate().table(exact, rests_on=[SMALLEST_CELL])
    assert shown.loc[shown["estimate"].isna(), "metric"].tolist() == ["or_top0.5"]
    assert set(zip(shown["n"], shown["cases"], strict=True)) == {(2000, 250)}


def test_the_library_joins_tables_by_id_and_says_who_was_left_out():
    table = COHORT.set_axis("p" + COHORT.index.astype(str)).rename(columns=str.upper)
    covariates = table[["AGE", "PC1", "PC2", "PC3", "PC4"]].assign(sex=table["SEX"].map({0: "f", 1: "m"}))
    extra = pd.DataFrame({"PRS1": 0.0, "PRS2": 0.0}, ["x", "y"])
    result = prs.evaluate(pd.concat([extra, table[["PRS1", "PRS2"]]]), table["Y"][::-1], covariates.sample(frac=1))
    rows = result.table.set_index(["score", "metric"])
    assert rows.at[("PRS1", "or_per_sd"), "ci_high"] == r_value("or_per_sd/prs1/full", "upper")
    assert result.dropped == {"no outcome": 2} and "2 with no outcome" in repr(result)
    gain = result.compare("PRS1", "PRS2").estimate
    assert gain == pytest.approx(-result.headline["estimate"].diff().iloc[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": COHORT["y"] + 1}, "Code a disease as 1"),
        ({"outcome": COHORT["y"].map({0: "no", 1: "yes"})}, "column of numbers"),
        ({"outcome": COHORT["y"].to_numpy()}, "indexed by ID, not a ndarray"),
        ({"outcome": COHORT["y"].rename(str)}, "no ID in common"),
        ({"scores": COHORT[["prs1"]].assign(id="x")}, "make it the index"),
        ({"scores": COHORT[["prs1"]].rename(lambda row: row // 2)}, "two rows for one ID"),
        ({"prevalence": 5}, "between 0 and 1"),
        ({"weights": COHORT["pc1"]}, "zero or more"),
        ({"interval": "boostrap"}, "Did you mean 'bootstrap'"),
        ({"top_percents": [100]}, "between 0 and 100"),
    ],
)
def test_the_library_refuses_bad_input_and_names_the_cause(change, message):
    with pytest.raises(prs.InputError, match=message):
        prs.evaluate(**{"scores": COHORT[["prs1"]], "outcome": COHORT["y"]} | change)


@pytest.mark.parametrize(("stage", "function"), [("benchmark", prs.evaluate), ("ensemble", prs.ensemble)])
def test_a_notebooks_defaults_are_the_functions(stage, function):
    notebook, signature = find_stages(bundled("notebooks"))[stage].resolve({}), inspect.signature(function).parameters
    shared = notebook.keys() & signature.keys()
    assert len(shared) >= 5
    for name in shared:
        assert np.array_equal(notebook[name], signature[name].default), name
