from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from support.methods import DEFAULTS, fit_method, spike_and_slab_mean

from analysis.methods.base import Problem
from analysis.methods.examples import decaying_ld, noisy_marginal, toy_gwas
from analysis.methods.ldpred2 import auto as ldpred2_auto
from analysis.methods.ldpred2 import auto_sampler, grid_sampler
from analysis.methods.ldpred2 import grid as ldpred2
from analysis.runtime.tasks import SERIAL, Tasks

N, LD = 2000, decaying_ld(7, 0.7)
MARGINAL = noisy_marginal(np.array([0, 0.09, 0, 0, 0, -0.06, 0]), [LD], N, np.random.default_rng(1))
SHORT = DEFAULTS | {"ldpred2_auto_chains": 3, "ldpred2_auto_burn_in": 150, "ldpred2_auto_iterations": 100}


@pytest.fixture(scope="module")
def genome():
    rng, blocks = np.random.default_rng(2), [decaying_ld(100, 0.8)] * 40
    effects = rng.permutation(np.r_[rng.normal(size=80), np.zeros(3920)])
    effects *= np.sqrt(0.3) / np.linalg.norm(effects)
    return toy_gwas(noisy_marginal(effects, blocks, 30_000, rng), blocks, 30_000), effects


def test_the_default_grid_is_the_published_one():
    grid = ldpred2.prior_grid(0.2, *(DEFAULTS[f"ldpred2_{name}"] for name in ("p_values", "h2_factors", "sparse")))
    assert len(grid.drop_duplicates()) == 168
    assert grid["p"].unique()[[0, 1, 2, -1]].tolist() == [1e-5, 1.8e-5, 3.2e-5, 1]


@pytest.mark.parametrize("residual", [0, 0.01, 0.05, 0.1, 0.9])
def test_the_inclusion_probability_is_accurate_far_into_the_tail(residual):
    mean, spread, included = grid_sampler.slab(*np.float32([residual, N, 0.01, 1e5]))
    exact = 1 / (1 + 1e5 * np.sqrt(21) * np.exp(-N * 20 / 21 * residual**2 / 2))
    assert [mean, spread, included] == pytest.approx([20 / 21 * residual, np.sqrt(0.01 / 21), exact], rel=1e-3)


def test_the_grid_sampler_finds_the_exact_posterior_mean():
    grid = pd.DataFrame({"p": [0.02, 0.3, 1, 1], "h2": 0.01, "sparse": [False, False, False, True]})
    weights, _ = ldpred2.fit_grid(toy_gwas(MARGINAL, [LD], N), grid, SERIAL, burn_in=100, iterations=200_000, seed=1)
    for p, estimate in zip(grid["p"], weights.T, strict=True):
        assert estimate == pytest.approx(spike_and_slab_mean(MARGINAL, LD, N, p, 0.01 / (7 * p)), abs=1e-3)


def test_changes_reach_variants_beyond_their_panel():
    ld = decaying_ld(53, 0.9)
    marginal = noisy_marginal(np.random.default_rng(3).normal(0, 0.03, 53), [ld], N, np.random.default_rng(4))
    grid = pd.DataFrame({"p": [1.0], "h2": 0.05, "sparse": False})
    weights, _ = ldpred2.fit_grid(toy_gwas(marginal, [ld], N), grid, SERIAL, burn_in=100, iterations=40_000, seed=1)
    assert weights[:, 0] == pytest.approx(np.linalg.solve(ld + np.eye(53) * 53 / (N * 0.05), marginal), abs=1.5e-3)


def test_sparse_models_have_exact_zeros_and_threads_change_nothing(genome):
    grid = pd.DataFrame({"p": 0.02, "h2": 0.3, "sparse": [False, True]})
    serial, threaded = (
        ldpred2.fit_grid(genome[0], grid, tasks, burn_in=20, iterations=20, seed=1)[0] for tasks in (SERIAL, Tasks(2))
    )
    assert np.array_equal(serial, threaded)
    assert (serial[:, 0] == 0).mean() < 0.01 < 0.3 < (serial[:, 1] == 0).mean()


@pytest.mark.parametrize("shrinkage", [1.0, 0.8])
def test_the_auto_sweep_finds_the_exact_posterior_mean_under_a_fixed_prior(shrinkage):
    gwas, rng = toy_gwas(np.tile(MARGINAL, 100), [LD] * 100, N), np.random.default_rng(1)
    packed, state, variance = ldpred2_auto.load(gwas).ld, ldpred2_auto.starting_state(gwas), np.linspace(0.002, 0.02, 7)
    state.variance[:700] = np.tile(variance, 100)
    total = np.zeros(700)
    for at in range(1050):
        rng.random(dtype=np.float32, out=state.uniform)
        auto_sampler.sweep(packed, state, 0.2, shrinkage, False, rng, np.empty(700, np.int64))
        if at >= 50:
            auto_sampler.add_expected(state, 0.2, total)
    shrunk = shrinkage * LD + (1 - shrinkage) * np.eye(7)
    exact = spike_and_slab_mean(MARGINAL, shrunk, N, 0.2, variance)
    assert total.reshape(100, 7).mean(axis=0) / 1000 == pytest.approx(exact, abs=1e-3)


def test_the_vectorised_logarithm_and_random_numbers():
    @numba.njit
    def drawn(rng, values):
        auto_sampler.fill_uniform(rng, values)
        return np.array([auto_sampler.vector_log(each**-4) for each in values])

    values, rng = np.zeros((2, 50_000), np.float32), np.random.default_rng(1)
    logs = [drawn(rng, row) for row in values]
    assert np.allclose(logs, -4 * np.log(values), rtol=1e-5, atol=1e-6)
    assert stats.kstest(values.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef([*values, np.roll(values[0], 1)]) - np.eye(3)).max() < 0.015


@pytest.mark.parametrize(("power", "last"), [(0.7, 1e-4), (3, 1e-4), (0.2, 1e-6), (-2, 1e-2)])
def test_the_prior_is_the_likeliest_within_its_bounds(power, last):
    rng = np.random.default_rng(5)
    x = rng.normal(0, 0.7, 500).astype(np.float32)
    beta = rng.normal(0, 0.01 * np.exp(power * x / 2)).astype(np.float32)
    best = minimize(
        lambda at: np.mean(at[0] * x + at[1] + beta**2 * np.exp(-at[0] * x - at[1])),
        [0, np.log(last)],
        bounds=[(-0.5, 1.5), (np.log(last / 2), np.log(2 * last))],
    ).x
    found, variance = auto_sampler.likeliest_prior(beta, x, 0.0, last)
    assert [found, np.log(variance)] == pytest.approx(best, abs=5e-3)


def test_auto_recovers_the_architecture_from_a_negative_heritability(genome):
    gwas, effects = genome
    fit = fit_method("ldpred2_auto", Problem(gwas, h2=-0.05, seed=1), SHORT)
    assert fit.parameters["h2"] == pytest.approx(0.3, abs=0.03)
    assert 0.01 < fit.parameters["p"] < 0.04
    assert np.corrcoef(fit.weights, effects)[0, 1] > 0.95
    assert fit.trace.groupby("chain").size().tolist() == [250] * 3


def test_auto_weights_follow_the_unit_of_the_trait(genome):
    gwas = genome[0].where(slice(0, 1000))
    rescaled = replace(gwas, table=gwas.table.assign(beta=100 * gwas.table["beta"], se=100 * gwas.table["se"]))
    plain, scaled = (fit_method("ldpred2_auto", Problem(each, 0.1, 1), SHORT).weights for each in (gwas, rescaled))
    assert np.linalg.norm(scaled / 100 - plain) < 0.1 * np.linalg.norm(plain)
