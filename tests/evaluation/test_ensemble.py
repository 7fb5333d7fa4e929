import os
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import r_values
from support.scored_samples import YARDSTICK, fit_ensemble, graded_sample

import prsbook as prs
from analysis import stats
from analysis.evaluation import rivals
from analysis.evaluation.across_traits import mean_gain, rivals_named
from analysis.evaluation.ensemble import EnsembleSettings, best_single, input_scale
from analysis.evaluation.tuned_model import Grid, fit_tuned
from analysis.runtime.tasks import Tasks
from analysis.stats.elastic_net import elastic_net_path, search_elastic_net

GRID = Grid.spanning(11, 50, [1e-4, 10], 5)
RECIPE = EnsembleSettings(["ldpred2", "prscs"], 0.8, GRID, recalibrate=True)
SPLIT = np.resize(["ensemble", "test"], 4000)
WITH_COVARIATES = """
d <- read.csv(commandArgs(TRUE)[1])
x <- as.matrix(d[c(paste0("prs", 1:5), "pc1", "pc2")])
for (y in c("y", "quant")) {
  fit <- glmnet::glmnet(x, d[[y]], if (y == "y") "binomial" else "gaussian", alpha = 0.4, lambda = 0.02,
                        penalty.factor = c(1, 1, 1, 1, 1, 0, 0), thresh = 1e-20, maxit = 1e7)
  cat(format(as.vector(coef(fit)), digits = 15), "")
}
"""


@r_values.for_each("glmnet")
def test_coefficients_and_shares_are_glmnets(args, value, data):
    grid, y = Grid([args["alpha"]], [args["lambda"]], 5), data["y"].to_numpy(float)
    model = fit_tuned(data[args["predictors"]], y, grid, np.random.default_rng(1), binary=True, recalibrate=False)
    assert [model.intercept, *model.coefficients.values()] == pytest.approx(
        [value["intercept"], *value["coef"]], abs=1e-6
    )
    assert model.shares()["per_sd"].tolist() == pytest.approx(value["coef_times_sd"], abs=1e-6)
    if model.used:
        assert model.shares()["share"].abs().tolist() == pytest.approx(value["abs_share"], abs=1e-5)


@r_values.for_each("glmnet_cv_auc")
def test_the_cross_validated_auc_is_glmnets(args, value, data):
    setting = {"alphas": [args["alpha"]], "penalties": [args["lambda"]]}
    found = search_elastic_net(data[args["predictors"]], data["y"], data[args["folds"]], logistic=True, **setting)
    assert found.accuracy.item() == pytest.approx(value["mean_auc"], abs=1e-5)


@r_values.for_each("caret")
def test_the_search_finds_carets_best_auc(args, value, data):
    grid = {"alphas": GRID.alphas, "penalties": GRID.penalties}
    found = search_elastic_net(data[args["predictors"]], data["y"], data[args["folds"]], logistic=True, **grid)
    assert found.accuracy.shape == (11, 50)
    assert found.accuracy.max() == pytest.approx(value["best_mean_auc"], abs=1e-3)


@pytest.mark.skipif("PRSBOOK_RSCRIPT" not in os.environ, reason="PRSBOOK_RSCRIPT does not name an R with glmnet")
def test_unpenalised_covariates_and_a_measured_trait_match_glmnet(tmp_path):
    (tmp_path / "fit.R").write_text(WITH_COVARIATES)
    printed = subprocess.check_output(
        [os.environ["PRSBOOK_RSCRIPT"], tmp_path / "fit.R", r_values.FOLDER / "cohort.csv"]
    )
    data, ours = r_values.table("cohort"), []
    for y in ("y", "quant"):
        x, factors = data[["prs1", "prs2", "prs3", "prs4", "prs5", "pc1", "pc2"]], [1] * 5 + [0] * 2
        fit = elastic_net_path(x, data[y], [0.02], alpha=0.4, logistic=y == "y", penalty_factors=factors)
        ours += [*fit.intercepts, *fit.coefficients[0]]
    assert ours == pytest.approx([float(word) for word in printed.split()], abs=1e-6)


@pytest.mark.parametrize("gap", [1e-2, 1e-6, 0])
def test_nearly_identical_scores_reach_the_optimum(gap):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(600, 1)) + gap * rng.normal(size=(600, 4))
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), rng.logistic(size=600) < x[:, 0]
    for alpha in (0, 0.5, 1):
        path = elastic_net_path(x, y, [1e-4], alpha=alpha, logistic=True)
        weights, residuals = path.coefficients[0], y - 1 / (1 + np.exp(-path.linear_predictors(x)[:, 0]))
        pull = x.T @ residuals / 600 - 1e-4 * (1 - alpha) * weights
        assert path.converged.all()
        assert pull[weights != 0] == pytest.approx(1e-4 * alpha * np.sign(weights[weights != 0]), abs=1e-7)
        assert (np.abs(pull) < 1e-4 * alpha + 1e-7).all()


def test_recalibration_restores_the_scale_and_keeps_the_order():
    sample = graded_sample(np.random.default_rng(1), {"a": 0.8, "b": 0.7})
    flat, mended = (
        fit_tuned(sample.z, sample.y, Grid([0], [10], 5), np.random.default_rng(1), binary=True, recalibrate=choice)
        for choice in (False, True)
    )
    assert stats.fit_logistic(sample.y, flat.predict(sample.z)).coefficients[1] > 10
    assert stats.fit_logistic(sample.y, mended.predict(sample.z)).coefficients == pytest.approx([0, 1], abs=1e-6)
    assert mended.shares()["share"].tolist() == pytest.approx(flat.shares()["share"].tolist())


def test_threads_change_no_digit():
    sample = graded_sample(np.random.default_rng(1), {"a": 0.8, "b": 0.7}, split=SPLIT)
    assert fit_ensemble(sample, RECIPE, YARDSTICK, Tasks(jobs=3)) == fit_ensemble(sample, RECIPE, YARDSTICK)


def test_a_measured_traits_unit_changes_no_share():
    sample = graded_sample(np.random.default_rng(1), {"a": 0.8, "b": 0.7, "c": 0.1}, n=600, binary=False)
    small, large = (
        fit_tuned(sample.z, unit * sample.y, GRID, np.random.default_rng(1), binary=False, recalibrate=False)
        for unit in (1e-5, 1e5)
    )
    assert small.shares()["share"].tolist() == pytest.approx(large.shares()["share"].tolist())


def test_inputs_are_the_chosen_methods_and_imported_scores_and_a_reversed_one_is_turned_round():
    accuracies = {
        "ldpred2": 0.7,
        "prscs": 0.7,
        "maxct": 0.7,
        "eur/prscs": 0.7,
        "reversed": -0.7,
        "rival": 0.9,
        "rare": 0.9,
    }
    sample = graded_sample(np.random.default_rng(1), accuracies, fitted=list(accuracies)[:4], split=SPLIT)
    sample.scores.loc["rival", "comparator"] = True
    sample.z.loc[:2000, "rare"] = np.nan
    fitted = fit_ensemble(sample, RECIPE, YARDSTICK)
    assert np.sign(fitted.model.shares()["share"]).to_dict() == {"ldpred2": 1, "prscs": 1, "reversed": -1}
    assert (input_scale(sample, fitted.model.coefficients), fitted.note) == (
        "z",
        "left out, as too many people lack it: rare",
    )
    test = sample.split("test")
    assert stats.delong_test(test.y, fitted.model.weighted_sum(test.z), test.z["ldpred2"]).ci_low > 0
    assert best_single(sample.with_scores(["reversed", "prscs", "rival"]), YARDSTICK) == "prscs"


def test_a_trait_that_cannot_have_an_ensemble_gets_a_reason():
    sample = graded_sample(np.random.default_rng(1), {"a": 0.8, "b": 0.7}, split=SPLIT)
    assert fit_ensemble(sample.with_scores(["a"]), RECIPE, YARDSTICK).note == "fewer than two scores can enter it"
    assert "too few cases" in fit_ensemble(sample, RECIPE, replace(YARDSTICK, min_cases=1000)).note
    assert "nobody" in fit_ensemble(sample.split("test"), RECIPE, YARDSTICK).note


def test_comparisons_are_paired_on_test_people_and_counted_across_traits():
    samples = [
        graded_sample(np.random.default_rng(seed), {"ensemble": 0.9, "a": 0.5}, trait=f"t{seed}", split=SPLIT)
        for seed in range(6)
    ]
    comparisons = rivals.compare_rivals(samples, rivals.choose_rivals(samples, {}, [], YARDSTICK), YARDSTICK)
    gains, test = comparisons.query("metric == 'auc'"), samples[0].split("test")
    expected = stats.delong_test(test.y, test.z["ensemble"], test.z["a"])
    assert gains[["estimate", "p_value"]].iloc[0].tolist() == pytest.approx([expected.estimate, expected.p_value])
    assert gains["q_value"].to_numpy() == pytest.approx(stats.fdr(gains["p_value"]))
    summary = rivals.rival_summary(comparisons, 0.05).set_index("metric")
    assert summary["wins"].to_dict() == {"auc": 6, "or_per_sd": 6, "or_top20": 6}
    assert summary.loc["auc", ["clear_wins", "sign_test_p"]].tolist() == [6, pytest.approx(2 / 64)]
    assert pd.isna(summary.at["or_per_sd", "clear_wins"])


def test_the_library_fits_on_those_with_an_outcome_and_applies_to_anyone_alike():
    sample = graded_sample(np.random.default_rng(1), {"a": 0.8, "b": 0.7}, n=1000)
    scores, search = sample.z.assign(flat=1.0), {"n_alphas": 2, "n_penalties": 5}
    fitted = prs.ensemble(scores, sample.outcome()[:500], **search)
    assert fitted == prs.ensemble(scores[:500][::-1], sample.outcome(), **search)
    assert fitted.dropped == {"flat": "it does not vary"} and "Left out flat" in repr(fitted)
    assert fitted.apply(scores[700:701]).item() == fitted.apply(scores)[700]
    with pytest.raises(prs.InputError, match="uses the score 'b'"):
        fitted.apply(scores[["a"]])
    with pytest.raises(prs.InputError, match="no ensemble: fewer than two"):
        prs.ensemble(scores[["a"]], sample.outcome()).apply(scores)


def test_one_trait_cannot_carry_the_mean_gain_and_losses_gaps_and_rivals_are_named():
    rows = [("a", "auc", 0.66, 0.60), ("b", "auc", 0.601, 0.6), ("c", "auc", 0.6, 0.6), ("d", "r2", 0.08, 0.1)]
    gains = pd.DataFrame(rows, columns=["trait", "metric", "value", "other_value"]).eval(
        "estimate = value - other_value"
    )
    gains = gains.assign(ci_low=gains["estimate"] - 0.005, ci_high=gains["estimate"] + 0.005, other="pt")
    mean, words = mean_gain(gains, expected="abcde")
    score, rest = np.random.default_rng(1).normal(size=(2, 200_000))
    ours, theirs = (stats.auc(np.sqrt(r2) * score + np.sqrt(1 - r2) * rest > 0, score).estimate for r2 in (0.08, 0.1))
    assert mean.estimate == pytest.approx((0.061 + ours - theirs) / 4, abs=3e-4)
    assert mean.ci_low < 0 < mean.estimate
    assert words.endswith("clearly higher for a; clearly lower for d; no comparison for e")
    assert rivals_named(gains[:2]) == "pt for a, pt for b"
