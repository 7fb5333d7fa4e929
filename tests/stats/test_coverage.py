"""On a known truth, 95% intervals cover it 95% of the time; so tests of a true null reject 5% of the time."""

import numpy as np
import pytest
from scipy.special import expit, ndtr, ndtri
from scipy.stats import multivariate_normal

from analysis import stats

N = 800


def binormal(rng, gap=0.6, scores=1):
    y = rng.random(N) < 0.25
    return y, *(gap * y + (rng.normal(size=N) + rng.normal(size=(scores, N))) / np.sqrt(2))


def logistic(rng, n=N):
    score, age = rng.normal(size=(2, n))
    risk = expit(-1 + 0.5 * score + 0.7 * age)
    return rng.random(n) < risk, score, age, risk


def linear(rng):
    """The genetic value explains 20% of the variance and age 30%; each score has half of the genetic part."""
    genetic, age, noise, *errors = rng.normal(size=(5, N))
    return np.sqrt([0.2, 0.3, 0.5]) @ [genetic, age, noise], *(genetic + errors + age), age


def ancestry_alone(rng):
    group = rng.random(N) < 0.3
    return stats.adjusted_auc(rng.random(N) < 0.15 + 0.15 * group, rng.normal(size=N) + 2 * group, group)


def liability(rng):
    score, rest = rng.normal(size=(2, 20 * N))
    y = np.sqrt(0.08) * score + np.sqrt(0.92) * rest > ndtri(0.95)
    sampled = y | (rng.random(20 * N) < 0.06)
    return stats.liability_r2(y[sampled], score[sampled], prevalence=0.05)


def raters(rng):
    return np.sqrt(0.4) * rng.normal(size=(N, 1)) + np.sqrt(0.6) * rng.normal(size=(N, 5))


def incidence(rng):
    """From age 40, diagnosis at rate 0.02 and death at 0.01, with late entry and censoring."""
    onset, death = 40 + rng.exponential([[50], [100]], (2, N))
    entry = np.maximum(40, rng.uniform(30, 60, N))
    exits = np.minimum.reduce([onset, death, entry + rng.uniform(5, 30, N)])
    return stats.aalen_johansen(exits, (exits == onset) + 2 * (exits == death), [65], entry)[0]


def risks(rng):
    risk = rng.random(N)
    return rng.random(N) < risk, risk


def without(position, values):
    return values[:position] + values[position + 1 :]


AUC = ndtr(0.6 / np.sqrt(2))
BOTH_HIGH = multivariate_normal(cov=[[1, 0.4], [0.4, 1]], seed=1).cdf([ndtri(0.2)] * 2)
NAGELKERKE = stats.nagelkerke_r2(*logistic(np.random.default_rng(0), 400_000)[:3]).estimate
CASES = {
    "auc": (AUC, lambda rng: stats.auc(*binormal(rng))),
    "bootstrap_auc": (AUC, lambda rng: stats.bootstrap_auc(*binormal(rng), n_boot=400, rng=rng)),
    "adjusted_auc": (0.5, ancestry_alone),
    "paired_delong": (0, lambda rng: stats.delong_test(*binormal(rng, scores=2))),
    "unpaired_delong": (0, lambda rng: stats.delong_test_unpaired(*binormal(rng), *binormal(rng))),
    "odds_ratio": (np.exp(0.5), lambda rng: stats.odds_ratio_per_sd(*logistic(rng)[:3])),
    "dor": (6, lambda rng: stats.diagnostic_odds_ratio(*rng.multinomial(N, [0.12, 0.16, 0.08, 0.64]))),
    "r2": (0.1, lambda rng: stats.incremental_r2(*without(2, linear(rng)))),
    "r2_difference": (0, lambda rng: stats.r2_difference(*linear(rng))),
    "nagelkerke_r2": (NAGELKERKE, lambda rng: stats.nagelkerke_r2(*logistic(rng)[:3])),
    "liability_r2": (0.08, liability),
    "null_r2": (0, lambda rng: stats.incremental_r2(*rng.normal(size=(3, N)))),
    "brier": (1 / 6, lambda rng: stats.brier(*risks(rng))),
    "scaled_brier": (1 / 3, lambda rng: stats.scaled_brier(*risks(rng))),
    "calibration_slope": (1, lambda rng: stats.calibration(*risks(rng)).slope),
    "icc": (0.4, lambda rng: stats.icc(raters(rng))),
    "kappa": ((BOTH_HIGH - 0.04) / 0.16, lambda rng: stats.light_kappa(raters(rng), ndtri(0.8))),
    "signed_rank": (0, lambda rng: stats.signed_rank_test(rng.standard_t(3, 30))),
    "incidence": (2 / 3 * (1 - np.exp(-0.75)), incidence),
}
SLOW_CASES = {
    "r2_bootstrap": (0.1, lambda rng: stats.incremental_r2(*without(2, linear(rng)), n_boot=300, rng=rng)),
    "r2_difference_bootstrap": (0, lambda rng: stats.r2_difference(*linear(rng), n_boot=300, rng=rng)),
}


def coverage(truth, simulate, studies):
    rng = np.random.default_rng(2024)
    return np.mean([result.ci_low <= truth <= result.ci_high for result in (simulate(rng) for _ in range(studies))])


@pytest.mark.parametrize(("truth", "simulate"), CASES.values(), ids=CASES)
def test_intervals_cover(truth, simulate):
    assert coverage(truth, simulate, 400) == pytest.approx(0.95, abs=0.035)  # three standard errors


@pytest.mark.slow
@pytest.mark.parametrize(("truth", "simulate"), (CASES | SLOW_CASES).values(), ids=CASES | SLOW_CASES)
def test_intervals_cover_closely(truth, simulate):
    covered = coverage(truth, simulate, 2000)
    print(f"coverage {covered:.3f}")
    assert covered == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("studies", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_only_the_corrected_posterior_holds_its_false_positive_rate(studies):
    rng, excluded = np.random.default_rng(1), {"corrected": 0, "by_resample": 0}
    for _ in range(studies):
        y, *scores = binormal(rng, scores=2)
        validate = stats.CrossValidation(y, stats.assign_folds(y, folds=10, repeats=6, rng=rng))
        metrics = np.stack([validate(score).auc for score in scores], axis=2)
        for design in excluded:
            contrasts = stats.bayesian_anova(metrics, 0, design)
            excluded[design] += not contrasts.ci_low[1] <= 0 <= contrasts.ci_high[1]
    print(excluded)
    assert excluded["corrected"] / studies <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / studies)
    assert excluded["by_resample"] / studies > 0.25


@pytest.mark.parametrize("seeds", [30, pytest.param(400, marks=pytest.mark.slow)])
def test_a_covariate_with_two_cases_to_a_level_does_not_inflate_an_odds_ratio(seeds):
    found = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        batch, score = rng.integers(50, size=600), rng.normal(size=600)
        y = rng.logistic(size=600) < score / score.std(ddof=1) - 2 + 0.5 * rng.normal(size=50)[batch]
        test = stats.odds_ratio_per_sd(y, score, np.eye(50)[batch])
        found.append([np.log(test.estimate), test.ci_low < np.e < test.ci_high])
    estimates, covered = np.transpose(found)
    print(estimates.mean(), covered.mean())
    assert abs(estimates.mean() - 1) < 3 * estimates.std() / np.sqrt(seeds)
    assert covered.mean() > 0.93
