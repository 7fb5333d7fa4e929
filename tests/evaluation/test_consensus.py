from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from support.score_matrices import simulated_matrix

from analysis.evaluation.consensus import coverage_table, find_consensus, weighted_probit
from analysis.stats import Estimate

TRUE = Estimate(0.4, se=0.0, note="study file")


def consensus_of(matrix, heritability=TRUE):
    return find_consensus(matrix, heritability, cutoff=95, pcs=4, min_cases=30)


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_the_interval_covers_the_true_genetic_value_and_the_range_does_not(prevalence):
    matrix, truth = simulated_matrix(np.random.default_rng(1), 40_000, prevalence=prevalence)
    consensus = consensus_of(matrix)
    coverage = coverage_table([consensus], truth).set_index("group")
    assert coverage["estimate"].between(0.93, 0.97).all() and len(coverage) == 3
    assert coverage["in_range"].max() < 0.7
    for row in consensus.calibration.itertuples():
        assert row.accuracy == pytest.approx(coverage.at[row.group, "true_accuracy"], abs=3 * row.accuracy_se)


def test_five_percent_lie_above_the_95th_percentile_and_the_probabilities_come_true():
    matrix, truth = simulated_matrix(np.random.default_rng(2), 60_000, prevalence=0.1)
    people = consensus_of(matrix).people.assign(truly_high=truth["genetic_value"] >= ndtri(0.95))
    for _, group in people.groupby("ancestry"):
        top = group[group["percentile"] >= 95]
        assert len(top) / len(group) == pytest.approx(0.05, abs=0.005)
        assert top["probability_high"].mean() == pytest.approx(top["truly_high"].mean(), abs=0.05)


def test_the_weighted_probit_is_that_of_copied_people():
    from statsmodels.discrete.discrete_model import Probit

    rng = np.random.default_rng(1)
    rows = np.vstack([np.ones(2000), rng.normal(size=(2, 2000))])
    y, copies = (rng.normal(size=2000) < [-1, 0.3, 0.5] @ rows).astype(float), rng.integers(1, 4, 2000)
    person = np.repeat(np.arange(2000), copies)
    clusters = {"groups": person, "use_correction": False}
    fit = Probit(y[person], rows.T[person]).fit(disp=False, cov_type="cluster", cov_kwds=clusters)
    assert weighted_probit(y, rows, copies) == pytest.approx((fit.params[-1], fit.bse[-1]), rel=1e-6)


def test_oversampling_cases_does_not_inflate_the_accuracy():
    everyone, _ = simulated_matrix(np.random.default_rng(3), 150_000, prevalence=0.05, names="ab")
    matched, _ = simulated_matrix(np.random.default_rng(3), 150_000, prevalence=0.05, names="ab", controls_kept=0.1)
    expected, found = (consensus_of(matrix).calibration["accuracy"].to_numpy() for matrix in (everyone, matched))
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("change", "heritability", "reason"),
    [
        (lambda sample: sample, None, "it needs a heritability"),
        (lambda sample: sample, Estimate(0.005, se=0, note=""), "more than the heritability allows"),
        (lambda sample: replace(sample, prevalence=None), TRUE, "it needs the disease's prevalence"),
        (lambda sample: replace(sample, people=sample.people.assign(y=np.nan)), TRUE, "it needs an outcome"),
        (lambda sample: replace(sample, z=-sample.z), TRUE, "not positively associated"),
    ],
)
def test_pitfall_20_without_a_sound_accuracy_there_is_only_the_range(change, heritability, reason):
    matrix, _ = simulated_matrix(np.random.default_rng(4), 8000, prevalence=0.2)
    consensus = consensus_of(replace(matrix, sample=change(matrix.sample)), heritability)
    assert consensus.calibration["note"].str.contains(reason).all()
    assert consensus.people[["low", "high", "probability_high"]].isna().all(axis=None)
    assert consensus.people["lowest"].equals(matrix.percentiles.min(axis=1))


def test_without_outcomes_the_draws_give_the_accuracy_and_outcomes_that_contradict_them_give_none():
    matrix, truth = simulated_matrix(np.random.default_rng(6), 20_000)
    sample, genetic = matrix.sample, truth["genetic_value"] / truth["genetic_value"].std()
    drawn = pd.DataFrame({"expected": genetic.to_numpy(), "h2": 0.4}, sample.people["id"])
    blind = replace(matrix, sample=replace(sample, people=sample.people.assign(y=np.nan)))
    consensus = find_consensus(blind, TRUE, drawn, cutoff=95, pcs=4, min_cases=30)
    assert set(consensus.calibration["r2_from"]) == {"joint's draws"}
    assert coverage_table([consensus], truth)["estimate"].between(0.93, 0.97).all()
    contrary = replace(matrix, sample=replace(sample, people=sample.people.assign(y=-sample.y)))
    assert find_consensus(contrary, TRUE, drawn, cutoff=95, pcs=4, min_cases=30).people["low"].isna().all()


@pytest.mark.slow
@pytest.mark.parametrize(("n", "prevalence"), [(1500, None), (3000, 0.15), (20_000, 0.03)])
def test_coverage_holds_on_average_in_small_studies(n, prevalence):
    matrices = (simulated_matrix(np.random.default_rng(seed), n, prevalence=prevalence) for seed in range(40))
    tables = [coverage_table([consensus_of(matrix)], truth) for matrix, truth in matrices]
    assert 0.93 < np.mean([table["estimate"].iloc[0] for table in tables]) < 0.97


def test_a_heritability_that_was_estimated_too_low_still_covers_and_says_that_it_errs_wide():
    matrix, truth = simulated_matrix(np.random.default_rng(5), 20_000)
    taken_as_known, estimated = (consensus_of(matrix, Estimate(0.22, se=se)) for se in (0, 0.01))
    assert coverage_table([taken_as_known], truth)["estimate"].min() < 0.8
    assert coverage_table([estimated], truth)["estimate"].between(0.93, 0.99).all()
    assert estimated.calibration["note"].str.contains("errs wide").all()
