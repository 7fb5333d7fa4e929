from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import r_values
from support.scored_samples import graded_sample, scored_sample

from analysis.evaluation import equivalence
from analysis.evaluation.equivalence import (
    CrossValidated,
    ScoreFit,
    comparable,
    cross_validate,
    curve_table,
    held_out_r2,
    left_out_table,
    model_covariates,
    plan_comparisons,
)
from analysis.privacy.gate import Gate
from analysis.runtime.cache import TaskCache
from analysis.runtime.digests import Digests
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Test, assign_folds

CRITERIA = equivalence.Criteria([0.005, 0.02], certainty=0.95, design="corrected", scale_brier=True)


def plan(*samples, sensitivity=(), by_ancestry=False):
    return plan_comparisons(samples, sensitivity=sensitivity, by_ancestry=by_ancestry, pcs=5, min_cases=30)


def fit(*samples, tasks=SERIAL, **options):
    return cross_validate(plan(*samples, **options), folds=10, repeats=2, alpha=0.05, seed=1, tasks=tasks)


def sets_of(fitted, criteria=CRITERIA):
    contrasts = equivalence.contrast_table(fitted, criteria)
    sets = equivalence.equivalent_sets(equivalence.association_table(fitted), contrasts, criteria)
    return equivalence.with_verdicts(sets, fitted, contrasts, criteria, 0.05)


def members(sets, name):
    return set(sets.loc[sets[name], "score"])


def graded(binary=True, **settings):
    rng = np.random.default_rng(3)
    accuracies = {"best": 0.9, "weak": 0.4, "noise": 0.0, "reversed": -0.8}
    sample = graded_sample(rng, accuracies, n=6000, binary=binary)
    twin = sample.z["best"] + 0.01 * rng.normal(size=6000)
    return scored_sample(sample.y, dict(sample.z) | {"twin": twin}, **settings)


@pytest.mark.parametrize("binary", [True, False])
def test_the_sets_follow_the_scores_true_quality(binary):
    fitted = fit(graded(binary))
    sets, notes = sets_of(fitted), equivalence.association_table(fitted).set_index("score")["note"]
    assert members(sets, "associated") == {"best", "twin", "weak"}
    assert members(sets, "rope_0.02") == members(sets, "rope_0.005") == members(sets, "statistical") == {"best", "twin"}
    assert sets["verdict"].tolist() == ["equivalent", "worse", "worse", "worse", "equivalent"]
    assert notes["noise"] == "excluded: no significant association"
    assert notes["reversed"] == "excluded: negative association"


def test_a_small_cohort_leaves_a_slightly_weaker_score_undecided():
    sample = graded_sample(np.random.default_rng(1), {"best": 0.7, "near": 0.62, "other": 0.62}, n=1000)
    sets = sets_of(fit(sample))
    assert sorted(sets["verdict"]) == ["equivalent", "undecided", "undecided"]
    share = equivalence.share_equivalent(sets)
    assert (share.ci_low, share.ci_high) == pytest.approx((1 / 3, 1))


def test_a_plain_brier_margin_passes_a_score_that_the_scaled_one_fails():
    fitted = fit(graded())
    plain, scaled = (
        equivalence.contrast_table(fitted, replace(CRITERIA, scale_brier=scale)).set_index(["metric", "score"])
        for scale in (False, True)
    )
    assert plain.loc["brier", "mean"].idxmin() == plain.loc["brier", "reference"].iloc[0]
    assert plain.at[("brier", "weak"), "probability_rope_0.02"] > 0.95
    assert scaled.at[("scaled_brier", "weak"), "probability_rope_0.02"] < 0.05


def test_the_published_design_gives_the_contrasts_of_rstanarm():
    names = [f"prs{number}" for number in range(1, 6)]
    tables = {metric: r_values.table(f"resamples_{metric}").sort_values(["id", "id2"]) for metric in ("auc", "brier")}
    repeats = tables["auc"]["id"].nunique()
    metrics = {name: {key: t[name].to_numpy().reshape(repeats, -1) for key, t in tables.items()} for name in names}
    fitted = CrossValidated(plan(graded())[0], {name: ScoreFit(Test(), "", metrics[name]) for name in names})
    table = equivalence.contrast_table([fitted], equivalence.Criteria([0.02], 0.95, "by_repeat", False))
    for metric, sign in (("auc", 1), ("brier", -1)):
        rows = table[table["metric"] == metric].set_index("score")
        for name, expected in r_values.entries()[f"bayes_anova/{metric}/by_repeat"]["value"]["contrasts"].items():
            assert rows.at[name, "estimate"] == pytest.approx(sign * expected["mean"], abs=0.1 * expected["sd"])
            worse = expected["p_positive"] if sign > 0 else 1 - expected["p_positive"]
            assert rows.at[name, "probability_worse"] == pytest.approx(worse, abs=0.03)


def test_held_out_r2_is_that_of_scikit_learn():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_score

    rng = np.random.default_rng(1)
    predictors = rng.normal(size=(300, 3))
    y = 50 + predictors @ [1, 0.5, 0] + rng.normal(size=300)
    folds = assign_folds(y, folds=5, repeats=2, rng=rng)
    expected = [cross_val_score(LinearRegression(), predictors, y, cv=PredefinedSplit(each)) for each in folds]
    assert held_out_r2(y, np.vstack([np.ones(300), predictors.T]), folds) == pytest.approx(np.array(expected))


def test_pitfall_27_fitted_scores_meet_only_test_people_and_imported_ones_everyone_too():
    split = np.where(np.arange(6000) % 4, "tuning", "test")
    primary, imported = plan(graded(fitted=["best"], split=split))
    assert set(primary.sample.people["split"]) == {"test"} and "best" in primary.sample.z
    assert (imported.keys["split"], imported.counts["n"]) == ("all", 6000) and "best" not in imported.sample.z
    assert [each.counts["n"] for each in plan(graded(split=split))] == [6000]


def test_a_rare_or_constant_score_does_not_cost_the_others_their_people():
    sample = graded()
    scores = dict(sample.z) | {"flat": np.zeros(6000), "rare": sample.z["best"].where(sample.z.index < 100)}
    scores["twin"] = scores["twin"].where(sample.z.index >= 10)
    sample = scored_sample(sample.y, scores)
    assert comparable(sample).z.shape == (5990, 5)
    assert dict(left_out_table([sample])[["score", "note"]].to_numpy()) == {
        "rare": "most people lack it",
        "flat": "it does not vary",
    }


def test_each_sensitivity_model_has_its_terms():
    people = pd.DataFrame({"age": [35, 45, np.nan, 61], "sex": [0, 1, 1, 0], "pc1": [1, 2, 3, 5], "ancestry": "EUR"})
    expected = {
        "primary": ["age", "sex"],
        "pcs": ["age", "sex", "pc1"],
        "age_by_sex": ["age", "sex", "age_by_sex"],
        "age_bands": ["sex", "decade_4.0", "decade_6.0"],
        "no_covariates": [],
    }
    for model, terms in expected.items():
        covariates, lacking = model_covariates(people, model, 5)
        assert (list(covariates), lacking, covariates.isna().any(axis=None)) == (terms, "", False)


def test_pitfall_28_a_small_group_or_an_impossible_model_gets_a_note():
    ancestry = np.where(np.arange(6000) < 60, "EAS", "EUR")
    fitted = fit(graded(ancestry=ancestry).with_scores(["best", "weak"]), sensitivity=["age_bands"], by_ancestry=True)
    notes = equivalence.association_table(fitted).groupby(["group", "model"])["note"].first()
    assert notes["EAS", "primary"] == "not estimable: too few cases"
    assert notes["all", "age_bands"] == "not estimable: the model needs age"
    repeated = equivalence.replication(sets_of(fitted), "biobank", CRITERIA)
    assert set(repeated["group"]) == {"EUR"} and repeated["same"].all()


def test_a_second_run_reads_the_cache_whatever_the_number_of_jobs(tmp_path, monkeypatch):
    sample, cache = graded().with_scores(["best", "weak"]), TaskCache(tmp_path, Digests(tmp_path / "digests.json"))
    first = sets_of(fit(sample, tasks=Tasks(2, cache=cache)))
    monkeypatch.setattr("analysis.evaluation.equivalence.CrossValidation", None)
    again = sets_of(fit(sample, tasks=Tasks(1, cache=cache)), replace(CRITERIA, margins=[0.5]))
    assert again["accuracy"].tolist() == first["accuracy"].tolist() and again["rope_0.5"].all()


def test_pitfall_29_each_step_of_a_curve_holds_more_than_20_cases_and_controls():
    sample = graded().with_scores(["best"])
    curve = curve_table(fit(sample), Gate(private=False).bins)
    assert set(curve["score"]) == {"best"}  # without age or sex, the covariates' curve is one bin
    for rate, people in (("true_positive_rate", sample.y.sum()), ("false_positive_rate", (1 - sample.y).sum())):
        assert (np.diff(curve[rate], prepend=0) * people).round().min() > 20
    area = np.trapezoid([0, *curve["true_positive_rate"]], [0, *curve["false_positive_rate"]])
    assert area == pytest.approx(sets_of(fit(sample))["accuracy"].item(), abs=0.01)
    assert np.abs(curve["observed"] - curve["predicted"]).max() < 0.07


def test_a_private_curve_does_not_give_away_the_number_of_cases():
    sample = graded().with_scores(["best"])
    cases = sample.y.sum()
    assert cases % 10

    def in_whole_people(private, total):
        curve, gate = curve_table(fit(sample), Gate().bins), Gate(private=private)
        shown = gate.table(curve, derived=equivalence.curve_rates, rests_on=["cases", "controls"])
        found = shown["true_positive_rate"] * total
        return np.abs(found - found.round()).max() < total * 1e-4

    assert in_whole_people(False, cases) and not in_whole_people(True, cases)
    assert in_whole_people(True, ((curve_table(fit(sample), Gate().bins)["cases"] + 5) // 10).clip(lower=3).sum())


def test_the_overview_puts_each_sets_overlap_in_its_own_cell():
    rows = [
        ("chd", cohort, "all", "all", "primary", name, *counts)
        for cohort, name, counts in [
            ("west", "rope_0.02", (5, 6, 4)),
            ("west", "associated", (9, 9, 9)),
            ("east", "rope_0.02", (5, 3, 3)),
            ("east", "associated", (9, 8, 8)),
        ]
    ]
    repeated = pd.DataFrame(rows, columns=[*equivalence.KEYS, "score_set", "in_primary", "here", "in_both"])
    overview = equivalence.replication_overview(repeated)[["cohort", "rope_0.02", "associated"]]
    assert overview.to_numpy().tolist() == [["west", "4/5 +2", "9/9"], ["east", "3/5", "8/9"]]
