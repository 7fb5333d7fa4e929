from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from statsmodels.stats.contingency_tables import Table2x2
from support.scored_samples import YARDSTICK, fit_ensemble, graded_sample, scored_sample

from analysis import stats
from analysis.evaluation import diagnostic_test
from analysis.evaluation.ensemble import EnsembleSettings, as_if_unseen
from analysis.evaluation.risk import validation
from analysis.evaluation.risk.models import (
    FULL,
    RiskSample,
    fit_ladders,
    held_out_samples,
    label_features,
    training_samples,
)
from analysis.evaluation.risk.population import fit_population
from analysis.evaluation.tuned_model import Grid
from analysis.privacy.gate import Gate

RECIPE = EnsembleSettings([], 0.8, Grid.spanning(2, 6, [1e-4, 10], 3), recalibrate=True)
TOPS = [1, 2, 3, 5, 10, 20]


def true_log_odds(z, age, smoking):
    return -2.5 + 0.8 * z + 0.06 * (age - 55) + 0.7 * smoking


def cohort(seed, n=30_000, **settings):
    rng = np.random.default_rng(seed)
    z, age, smoking = rng.normal(size=n), rng.uniform(35, 75, n), (rng.random(n) < 0.3) * 1.0
    people = {"age": age, "sex": rng.integers(2, size=n), "factor: smoking": smoking, "pc1": rng.normal(size=n)}
    people |= {"prop_AFR": rng.random(n), "split": np.resize(["ensemble", "test"], n)}
    people |= {"ancestry": rng.choice(["EUR", "AFR"], n)}
    return scored_sample(rng.logistic(size=n) < true_log_odds(z, age, smoking), {"pgs": z}, **people | settings)


def held_out_of(*samples):
    ladders, described = fit_ladders(samples, RECIPE, YARDSTICK, pcs=4)
    return held_out_samples(ladders, samples), described


@pytest.fixture(scope="module")
def sample():
    return cohort(1)


@pytest.fixture(scope="module")
def people(sample):
    return held_out_of(sample)[0][0]


def test_the_ladder_recovers_a_known_model(people, sample):
    found = people.ladder.full.coefficients
    assert list(people.ladder.rungs) == [
        "score",
        "plus PCs",
        "plus proportions",
        "plus age and sex",
        "plus risk factors",
    ]
    assert [found["score"], found["age"], found["factor: smoking"]] == pytest.approx([0.8, 0.06, 0.7], rel=0.2)
    areas = validation.ladder_table([people], YARDSTICK).set_index("model")["estimate"]
    truth = true_log_odds(*(people.features[name] for name in ("score", "age", "factor: smoking")))
    assert areas["plus risk factors"] == pytest.approx(roc_auc_score(people.y, truth), abs=0.003)
    covariates, training = people.ladder.features[1:], sample.split("ensemble")
    plain = LogisticRegression(alpha=0, solver="newton-cholesky").fit(training.people[covariates], training.y)
    expected = roc_auc_score(people.y, plain.decision_function(people.features[covariates]))
    assert areas["covariates only"] == pytest.approx(expected, abs=0.003)
    gains = validation.gain_table([people], 10).set_index("step")["estimate"]
    assert gains[:4].tolist() == pytest.approx(np.diff(areas[:5]))
    assert gains[validation.SCORE_GAIN] == pytest.approx(areas["plus risk factors"] - areas["covariates only"])


def test_only_the_features_that_matter_are_missed_when_dropped(people):
    table = validation.importance_table([people], 10).set_index("features")
    assert table.index[table["estimate"] > 0.003].tolist() == ["score", "age", "risk factors"]
    assert table["share"].sum() == pytest.approx(1)


def test_calibration_is_good_at_home_and_shows_a_cohort_with_half_the_controls(sample):
    away = cohort(2, cohort="away", role="external", split="test")
    held_out, _ = held_out_of(sample, away.where((away.y == 1) | (np.arange(len(away.y)) % 2 == 0)))
    table = validation.calibration_table(held_out, 10).query("metric != 'scaled_brier'")
    truth = np.where(table["metric"] == "slope", 1, np.log(2) * (table["cohort"] == "away"))
    errors = np.sqrt(2) * (table["ci_high"] - table["ci_low"]) / 3.92  # the training people's sampling error counts too
    assert len(table) == 12
    assert ((table["estimate"] - truth).abs() < 3 * errors).all()
    assert errors.max() < 0.08
    bins = validation.calibration_bins(held_out[:1], 10, Gate(private=False).bins)
    assert bins["n"].tolist() == [1500] * 10
    assert bins["observed"].to_numpy() == pytest.approx(bins["predicted"], abs=0.03)


def test_cross_fitting_keeps_an_ensembles_training_people_from_making_risks_too_extreme():
    recipe, slopes = replace(RECIPE, grid=Grid.spanning(3, 12, [1e-4, 10], 5)), []
    accuracies, split = {f"s{k}": 0.6 if k < 3 else 0.1 for k in range(40)}, ["ensemble"] * 600 + ["test"] * 6000
    for seed in range(20):
        inputs = graded_sample(np.random.default_rng(seed), accuracies, n=len(split), split=split)
        ensemble = fit_ensemble(inputs, recipe, YARDSTICK)
        sums = ensemble.model.weighted_sum(inputs.z)
        sample = scored_sample(inputs.y, {"ensemble": (sums - sums.mean()) / sums.std()}, split=split)
        for to_fit in (sample, as_if_unseen(sample, ensemble.optimism)):
            (ladder,), _ = fit_ladders([to_fit], recipe, YARDSTICK, pcs=4)
            people = RiskSample.of(ladder, sample)
            slopes.append(stats.calibration(people.y, people.risk(ladder.full)).slope.estimate)
    plain, cross_fitted = np.reshape(slopes, (-1, 2)).mean(axis=0)
    assert plain < 0.85 and cross_fitted == pytest.approx(1, abs=0.1)


def test_a_case_control_sample_gives_the_populations_absolute_risk(sample):
    enriched = sample.where((sample.y == 1) | (np.arange(len(sample.y)) % 5 == 0))
    (people,), _ = held_out_of(replace(enriched, prevalence=sample.y.mean()))
    risks = validation.absolute_risks([people], [10, 90], [45, 65, 99], 10).query("group == 'all'")
    z, smokers = ndtri(risks["percentile"] / 100), 0.3
    truth = sum(share * expit(true_log_odds(z, risks["age"], k)) for k, share in enumerate([1 - smokers, smokers]))
    assert risks["age"].tolist() == [45, 45, 65, 65]
    assert risks["risk"].tolist() == pytest.approx(truth.tolist(), rel=0.2)


def test_net_benefit_is_its_definition(people):
    tables = validation.decision_tables([(people, people)], 5, {})
    curve = tables.counts.join(tables.net_benefit(tables.counts)).query("model == 'full'")
    risk, y = people.risk(people.ladder.full), people.y
    for t, benefit, everyone in curve[["threshold", "net_benefit", "treat_all"]].to_numpy():
        assert benefit == pytest.approx(((risk >= t) * (y - (1 - y) * t / (1 - t))).mean())
        assert everyone == pytest.approx((y - (1 - y) * t / (1 - t)).mean())


def test_a_private_curve_has_steps_of_more_than_20(people):
    few = RiskSample.of(people.ladder, people.sample.where(people.sample.people.index < 3000))
    bins = validation.calibration_bins([few], 50, Gate().bins)
    assert 3 < len(bins) < 50 and bins["n"].sum() == 1500
    assert min(bins["cases"].min(), (bins["n"] - bins["cases"]).min()) > 20


def test_an_outside_cohort_is_served_without_what_it_does_not_share(sample):
    away = cohort(2, n=2000, cohort="away", role="external", split="test", **{"factor: smoking": np.nan})
    (_, outside), described = held_out_of(sample, away)
    assert outside.ladder.features == ["score", "prop_AFR", "age", "sex"]
    assert described["note"].tolist() == ["", "without PCs, smoking: this cohort does not share them"]
    assert len(outside.y) == 2000


def test_a_score_alone_and_too_few_cases(sample):
    bare = scored_sample(sample.y, sample.z, split=sample.people["split"])
    (people,), _ = held_out_of(bare)
    assert (list(people.ladder.contenders), len(validation.gain_table([people], 10))) == ([FULL], 0)
    assert validation.absolute_risks([people], [50], [55], 10)["age"].isna().tolist() == [True]
    held_out, described = held_out_of(bare.where(bare.people.index < 40))
    assert (held_out, described["note"].item()) == ([], "among the training people: too few cases")


def test_the_cutoff_is_the_largest_group_above_the_target_among_training_people(people, sample):
    (training,) = training_samples([people.ladder], [sample])
    risk = training.log_odds(people.ladder.full)
    tables = {top: confusion_matrix(training.y, risk >= np.quantile(risk, 1 - top / 100)) for top in TOPS}
    ratios = {top: Table2x2(table).oddsratio for top, table in tables.items()}
    target = (ratios[20] + ratios[5]) / 2
    chosen = diagnostic_test.choose_cutoffs(training, TOPS, target=target, min_flagged=10)
    assert (chosen.top, chosen.reached) == (max(top for top in TOPS if ratios[top] > target), True)
    assert chosen.top < 20
    assert not diagnostic_test.choose_cutoffs(training, TOPS, target=1000, min_flagged=10).reached

    cells = diagnostic_test.cell_tables([people], [chosen], {}, 50).counts.query(
        "model == 'full' and top == @chosen.top"
    )
    matrix = confusion_matrix(people.y, chosen.flags(FULL, people.log_odds(people.ladder.full)))
    everyone, *groups = cells[["tn", "fp", "fn", "tp"]].to_numpy().tolist()
    assert everyone == np.sum(groups, axis=0).tolist() == matrix.ravel().tolist()
    row = diagnostic_test.measures(cells[diagnostic_test.CELLS].iloc[0].to_dict(), people.y.mean())
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(Table2x2(matrix).oddsratio_confint())
    assert [row["specificity"], row["sensitivity"]] == pytest.approx(np.diag(matrix) / matrix.sum(axis=1))
    assert [row["npv"], row["ppv"]] == pytest.approx(np.diag(matrix) / matrix.sum(axis=0))
    unweighted = diagnostic_test.measures(cells[diagnostic_test.CELLS].iloc[0].to_dict(), None)
    assert [unweighted["npv"], unweighted["ppv"]] == pytest.approx([row["npv"], row["ppv"]])


def test_the_population_model_is_statsmodels_and_a_weight_column_undoes_any_sampling(sample):
    """Smokers and cases are each oversampled. Among so many people, only the prior on ancestry shows."""
    chance = np.where(sample.y == 1, 1, 0.4) * np.where(sample.people["factor: smoking"] * sample.y == 1, 1, 0.5)
    drawn = replace(sample, people=sample.people.assign(weight=1 / chance))
    drawn = drawn.where(np.random.default_rng(1).random(len(chance)) < chance)
    (plain,), (weighted,) = held_out_of(sample)[0], held_out_of(drawn)[0]
    training = training_samples([plain.ladder], [sample])[0]
    fit = sm.Logit(training.y, sm.add_constant(training.features)).fit(disp=False, cov_type="HC0")
    model = fit_population(training.features, np.full(6, 10.0), training.sample.people, None)
    assert model.coefficients == pytest.approx(fit.params.tolist(), abs=2e-3)
    assert np.sqrt(np.diag(model.covariance)) == pytest.approx(fit.bse.to_numpy(), rel=0.01)
    shares = (pd.Series(plain.ladder.population.coefficients, fit.params.index) / fit.params).round(2)
    assert shares.drop(["pc1", "prop_AFR"]).between(0.99, 1.01).all() and 0 < shares["prop_AFR"] < 0.95
    assert plain.ladder.population_risks(plain.features).isna().all(axis=None)

    risks = validation.absolute_risks([weighted], [50], [55], 10).iloc[0]
    in_everyone = validation.absolute_risks([plain], [50], [55], 10)["risk"][0]
    assert risks["risk_low"] < in_everyone < risks["risk_high"] < 1.3 * risks["risk_low"]
    cutoffs = diagnostic_test.choose_cutoffs(
        training_samples([weighted.ladder], [drawn])[0], [10], target=1, min_flagged=1
    )
    flagged = cutoffs.flags(FULL, plain.log_odds(weighted.ladder.full))
    tables = diagnostic_test.cell_tables([weighted], [cutoffs], {}, 50)
    assert flagged.mean() == pytest.approx(0.1, abs=0.01)
    assert tables.measures(tables.counts)["ppv"][0] == pytest.approx(plain.y[flagged].mean(), abs=0.03)


def test_a_missing_risk_factor_is_imputed_from_the_other_features_and_costs_nobody():
    rng = np.random.default_rng(1)
    z, age = rng.normal(size=20_000), rng.uniform(40, 70, 20_000)
    clinical = 0.1 * (age - 55) + 0.5 * rng.normal(size=20_000)
    given = {"factor: clinical": np.where((age < 50) & (rng.random(20_000) < 0.5), np.nan, clinical), "age": age}
    sample = scored_sample(
        rng.logistic(size=20_000) < 0.5 * z + clinical - 1.5,
        {"pgs": z},
        split=np.resize(["ensemble", "test"], 20_000),
        **given,
    )
    (people,), described = held_out_of(sample)
    assert len(people.y) == 10_000 and "imputed from the other features where missing: clinical" in described["note"][0]
    assert people.ladder.population.coefficients[1:] == pytest.approx([0.5, 0, 1], abs=0.1)
    assert abs(people.ladder.population.coefficients[2]) < 0.015  # the mean in their place would make age protective


def test_the_largest_group_is_the_baseline_and_a_tiny_one_shares_it():
    labels = np.repeat(["AFR", "EUR", "MID", "unassigned"], [300, 600, 13, 300])
    people = scored_sample(np.arange(len(labels)) % 5 == 0, {}, ancestry=labels).people
    assert label_features(people, 10) == ["ancestry: AFR"]


def test_a_disease_passes_only_if_every_group_does():
    dors = {"passes": [12, 11, 13], "one fails": [12, 15, 6], "withheld": [12, 15, np.nan], "no groups": [12]}
    rows = [(trait, FULL, *row) for trait, own in dors.items() for row in zip(["all", "EUR", "AFR"], own, strict=False)]
    share = diagnostic_test.share_above(pd.DataFrame(rows, columns=["trait", "model", "group", "estimate"]), 10)
    assert (share.estimate, share.ci_high) == (0.5, stats.proportion(3, 4).ci_high)
    assert share.note == (
        "2 of 4 diseases pass in every ancestry group, and 1 in some groups but not in others; "
        "1 undecided, as a group has no DOR"
    )


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ({"EUR": 90, "AFR": 60, "EAS": 50, "SAS": 70}, ["AFR", "EAS", "EUR", "SAS"]),
        ({"EUR": 90, "AFR": 60, "EAS": 20, "SAS": 40}, ["AFR", "EUR", "Asian"]),
        ({"EUR": 90, "AFR": 60, "EAS": 20, "SAS": 20, "unassigned": 3}, ["EUR", "non-EUR"]),
        ({"EUR": 90, "AFR": 6}, ["AFR", "EUR"]),
        ({"north": 20, "south": 90, "west": 30}, ["south", "non-south"]),
        ({"unassigned": 90}, []),
    ],
)
def test_small_groups_are_pooled_as_in_the_paper(cases, expected):
    labels = np.repeat(list(cases), list(cases.values()))
    people = scored_sample(np.ones(len(labels)), {}, ancestry=labels).people
    assert list(diagnostic_test.pooled_groups(people, {"Asian": ["EAS", "SAS"]}, 50)) == expected


def test_the_interval_of_a_ratio_of_dors_covers():
    def ratio(rng, n):
        age, score = rng.normal(size=(2, n))
        return diagnostic_test.dor_ratio(
            rng.logistic(size=n) < age + 0.5 * score - 2, age + 0.5 * score > 1.4, age > 1.25
        )

    rng = np.random.default_rng(1)
    truth = ratio(rng, 2_000_000).estimate
    covered = np.mean([(each := ratio(rng, 3000)).ci_low < truth < each.ci_high for _ in range(1000)])
    print(f"coverage {covered:.3f}")
    assert covered == pytest.approx(0.95, abs=0.02)
