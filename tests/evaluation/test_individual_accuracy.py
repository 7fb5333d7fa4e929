import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress
from support.genotypes import as_bed, make_calls, make_sites

from analysis.evaluation import individual_accuracy as individual
from analysis.evaluation.accuracy_calibration import calibrate, genetic_values
from analysis.evaluation.discovery_sets import Component, Composition
from analysis.evaluation.individual_accuracy import Accuracies, trend
from analysis.genetics import score_uncertainty
from analysis.genetics.score_uncertainty import ScoredDraws, ScoreSpread, score_draws, spread_of
from analysis.privacy.gate import Gate
from analysis.report.figures.individual_accuracy import accuracy_by_distance

ABOUT = {"cohort": "biobank", "split": "test"}


def accuracies(variance, distance, h2=0.5, discovery="all"):
    spread = ScoreSpread(np.zeros(len(variance)), np.repeat(variance[:, None], 20, axis=1))
    return Accuracies("ldl", discovery, "prscs", h2, spread, distance)


def sets_of(**sizes):
    return [Composition("ldl", name, frozenset([Component("s", None, "EUR", n)])) for name, n in sizes.items()]


def test_the_variance_is_the_plain_one_whichever_allele_is_counted_and_whoever_is_scored(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    sites, calls = make_sites(200, rng), make_calls(200, 50, rng)
    draws, p, everyone = rng.normal(size=(200, 70)).astype(np.float32), rng.uniform(0.1, 0.9, 200), np.arange(50)
    expected = (np.where(calls < 0, 0, calls - 2 * p[:, None]).T @ draws).var(axis=1, ddof=1)
    genotypes, turned = (
        as_bed(tmp_path / "a", sites, calls),
        as_bed(tmp_path / "b", sites, np.where(calls < 0, calls, 2 - calls)),
    )
    np.save(tmp_path / "draws.npy", draws)
    monkeypatch.setattr(score_uncertainty, "PEOPLE_PER_PASS", 16)
    for source, weights, frequencies, people in (
        (genotypes, np.load(tmp_path / "draws.npy", mmap_mode="r"), p, everyone),
        (turned, -draws, 1 - p, everyone),
        (genotypes, draws, p, everyone[7:8]),
    ):
        spread = spread_of(score_draws(source, np.arange(200), weights, frequencies, people))
        assert spread.variance == pytest.approx(expected[people], rel=1e-4)


def test_with_the_true_prior_each_persons_stated_accuracy_is_their_true_one(tmp_path):
    """People drift away from the discovery frequencies. Their true errors come from 2,000 repeats of the study."""
    rng, m, n, h2 = np.random.default_rng(2), 150, 1500, 0.4
    p = rng.beta(0.5, 2, m).clip(0.002)
    drift = np.linspace(0, 1, 120)
    calls = rng.binomial(2, np.outer(p, 1 - drift) + np.outer(rng.permutation(p), drift)).astype(np.int8)
    discovery, prior = rng.binomial(2, p, (n, m)) - 2 * p, h2 / np.sum(2 * p * (1 - p))
    covariance = np.linalg.inv(discovery.T @ discovery / (1 - h2) + np.eye(m) / prior)
    effects = rng.normal(0, np.sqrt(prior), (m, 2000))
    means = covariance @ discovery.T @ (discovery @ effects + rng.normal(0, np.sqrt(1 - h2), (n, 2000))) / (1 - h2)
    true = 1 - np.mean(((calls.T - 2 * p) @ (means - effects)) ** 2, axis=1) / h2

    draws = means[:, :1] + np.linalg.cholesky(covariance) @ rng.normal(size=(m, 2000))
    spread = spread_of(
        score_draws(as_bed(tmp_path / "a", make_sites(m, rng), calls), np.arange(m), draws, p, np.arange(120))
    )
    stated = individual.accuracy_from(spread.variance, h2)
    assert true[:10].mean() - true[-10:].mean() > 0.3
    assert (1 - stated) / (1 - true) == pytest.approx(1, abs=0.16)  # 3.5 SD of two variances of 2,000
    assert np.mean((1 - stated) / (1 - true)) == pytest.approx(1, abs=0.05)


def test_reliability_is_the_squared_correlation_with_a_truth_that_is_one_more_draw():
    common, own = np.random.default_rng(5).normal(size=(2, 20_000))
    spread, everyone = ScoreSpread(0.3 * common, np.full((20_000, 20), 0.4**2)), np.arange(20_000)
    true = np.corrcoef(common, 0.3 * common + 0.4 * own)[0, 1] ** 2
    assert spread.reliability(everyone) == pytest.approx(true, abs=0.015)


def test_the_line_is_that_of_least_squares():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 20, 3000)
    y = 0.9 - 0.01 * x + rng.normal(0, 0.05, 3000)
    ours, theirs = trend(x, np.repeat(y[:, None], 20, axis=1)), linregress(x, y)
    assert [test.estimate for test in ours.values()] == pytest.approx([theirs.slope, theirs.intercept, theirs.rvalue])
    assert [ours["slope"].se, ours["intercept"].se] == pytest.approx([theirs.stderr, theirs.intercept_stderr], rel=0.05)


def test_the_slopes_interval_carries_the_error_of_the_draws_that_everyone_shares():
    rng, covered, naive = np.random.default_rng(4), [], []
    for _ in range(200):
        x = rng.uniform(0, 1, 300)
        scores = np.outer(np.sqrt(x), rng.normal(size=100)) + 0.5 * rng.normal(size=(300, 100))
        by_batch = 1 - (scores**2).reshape(300, 20, 5).mean(axis=2)
        slope, plain = trend(x, by_batch)["slope"], linregress(x, by_batch.mean(axis=1))
        covered.append(slope.ci_low < -1 < slope.ci_high)
        naive.append(abs(plain.slope + 1) < 1.96 * plain.stderr)
    assert np.mean(covered) > 0.89
    assert np.mean(naive) < 0.4


@pytest.mark.parametrize("h2", [-0.02, 0, np.nan])
def test_pitfall_20_accuracy_is_undefined_without_a_positive_heritability(h2):
    x = np.linspace(0, 1, 100)
    lacking, sound = individual.min_max_scaled([accuracies(0.1 * x, x, h2), accuracies(0.1 + 0.1 * x, x)])
    assert np.isnan(lacking.shown).all()
    assert individual.trend_table([lacking], ABOUT)["estimate"].isna().all()
    assert individual.drawable([[lacking], [sound]]) == [[sound]]
    assert [sound.shown[0], sound.shown[-1], sound.raw[0]] == pytest.approx([1, 0, 0.8])


def test_two_slopes_are_compared_on_the_multi_ancestry_distance():
    x = np.linspace(0, 10, 100)
    pair = accuracies(0.02 * x, x[::-1], discovery="eur"), accuracies(0.005 * x, x)
    row = individual.slope_changes([pair], sets_of(eur=1, all=1), ABOUT).iloc[0]
    assert row[["single_slope", "multi_slope", "estimate"]].tolist() == pytest.approx([-0.04, -0.01, 0.03])


def test_a_private_figure_draws_no_single_person():
    x, ancestry = np.linspace(0, 10, 630), pd.Series(["EUR"] * 615 + ["AFR"] * 15)
    people = pd.DataFrame({"cohort": "biobank", "ancestry": ancestry})
    values, lines = individual.points_and_lines([[accuracies(0.02 * x, x)]], people)
    figure = accuracy_by_distance(
        Gate().points(values, "distance", "accuracy", ["trait", "discovery", "ancestry"]), lines
    )
    assert 0 < sum(len(dots.get_offsets()) for dots in figure.axes[0].collections) <= 615 // 21
    assert max(dots.get_offsets()[:, 0].max() for dots in figure.axes[0].collections) < x[615]


def posterior_scores(rng, reliabilities, draws=200):
    """Return scores whose draws have these reliabilities, and a genetic value that is one more draw."""
    common = np.sqrt(reliabilities) * rng.normal(size=len(reliabilities))
    drawn = common[:, None] + np.sqrt(1 - reliabilities)[:, None] * rng.normal(size=(len(common), draws + 1))
    return ScoredDraws(common, drawn[:, 1:]), drawn[:, 0]


def calibrated(scores, ancestry, outcome, studied=("EUR",), best=None, **missed):
    values = genetic_values(best or scores, ancestry, studied, pd.Series(outcome), ancestry.to_frame()[[]], missed)
    return calibrate(scores, values, np.full(len(ancestry), np.nan))


def test_a_group_without_a_gwas_is_judged_by_its_outcomes_and_gets_no_number_without_them():
    rng, sizes = np.random.default_rng(1), [8000, 8000, 20]
    ancestry = pd.Series(np.repeat(["EUR", "AFR", "tiny"], sizes))
    scores, genetic = posterior_scores(rng, np.repeat([0.6, 0.5, 0.5], sizes))
    y = 3 * (np.repeat([1, 0.7, 0.7], sizes) * genetic + 0.5 * rng.normal(size=len(genetic)))

    def means(outcome, *studied, **missed):
        accuracy = calibrated(scores, ancestry, outcome, *studied, **missed).by_batch().mean(axis=1)
        return pytest.approx(pd.Series(accuracy).groupby(ancestry, sort=False).mean().tolist(), abs=0.03, nan_ok=True)

    assert means(y) == [0.6, 0.7**2 * 0.5, np.nan]
    assert means(y, AFR=3**2) == [0.6, 0.7**2 * 0.5 / 2, np.nan]
    assert means(y * np.nan) == [0.6, np.nan, np.nan]
    assert means(y * np.nan, ["EUR", "AFR"]) == [0.6, 0.5, np.nan]
    assert means(y, ["EAS"]) == [np.nan] * 3


def test_a_score_is_held_to_the_genetic_variance_that_better_data_show():
    rng, ancestry = np.random.default_rng(3), pd.Series(["EUR"] * 8000)
    (scores, genetic), large = posterior_scores(rng, np.full(8000, 0.6)), rng.normal(size=8000)
    best = ScoredDraws(scores.mean + large, scores.draws + large[:, None])
    accuracy = calibrated(scores, ancestry, genetic * np.nan, best=best).by_batch().mean()
    assert accuracy == pytest.approx(np.corrcoef(scores.mean, genetic + large)[0, 1] ** 2, abs=0.02)


def test_few_draws_do_not_make_equal_people_differ_and_real_differences_stay():
    rng, ancestry = np.random.default_rng(4), pd.Series(["EUR"] * 4000)
    equal, unequal = (
        calibrated(posterior_scores(rng, np.resize(each, 4000), 48)[0], ancestry, np.full(4000, np.nan)).by_batch()
        for each in ([0.5], [0.2, 0.8])
    )
    assert equal.mean(axis=1).std() < 0.01
    assert unequal[1::2].mean() - unequal[::2].mean() > 0.25


def test_a_larger_gwas_of_the_same_ancestry_does_not_flatten_the_fall():
    rng, ancestry = np.random.default_rng(2), pd.Series(np.repeat(["EUR", "AFR"], 4000))
    distance, odds = np.repeat([0.0, 1.0], 4000), np.repeat([2.0, 0.8], 4000)
    pair = []
    for name, times in (("small", 1), ("large", 8)):
        scores, genetic = posterior_scores(rng, times * odds / (1 + times * odds))
        calibration = calibrated(scores, ancestry, genetic)
        pair.append(Accuracies("ldl", name, "joint", 1.0, scores.spread(), distance, "", calibration))
    fair, unfair = (individual.slope_changes([pair], sets_of(small=1, large=n), ABOUT).iloc[0] for n in (8, 1))
    assert fair["ci_low"] < 0 < fair["ci_high"] < unfair["ci_low"]
