from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from support.bayesian import gwas_on, panel_ld

from analysis.genetics.ld.store import write_ld_store
from analysis.methods.base import annotation_matrix
from analysis.methods.examples import decaying_ld, noisy_marginal
from analysis.methods.sbayesrc.likelihood import Roots, likelihood
from analysis.methods.sbayesrc.method import preferred_cutoff, split_statistics
from analysis.methods.sbayesrc.prior import (
    draw_latents,
    empty_sums,
    predict,
    redraw,
    sharing,
    starting_prior,
    with_intercept,
)
from analysis.methods.sbayesrc.sampler import sample, starting_state
from analysis.methods.sbayesrc.statistics import imputed, leading_eigen, passing_qc
from analysis.methods.sbayesrc.sweep import sweep
from analysis.runtime.kernels import kernel

sweep, predict, draw_latents, redraw = map(kernel, (sweep, predict, draw_latents, redraw))


def one_block(y, ld, n):
    values, vectors = np.linalg.eigh(ld)
    return likelihood(y, np.full(len(y), n), [slice(0, len(y))], [(values, vectors.T)])


@pytest.mark.parametrize("low_rank", [False, True])
@pytest.mark.parametrize("annotated", [False, True])
def test_sweeps_match_the_exact_posterior(annotated, low_rank):
    """So they do when a low-rank block's variants without an effect are in memory only some of the time."""
    ld, y, n = np.array([[1, 0.6, 0.1], [0.6, 1, -0.3], [0.1, -0.3, 1]]), np.array([0.09, 0.07, -0.02]), 1000.0
    variances, annotations = np.array([0, 1e-4, 1e-3, 1e-2, 1e-1]), np.array([[1.0], [0], [-1]])[:, : int(annotated)]
    prior = starting_prior(with_intercept(annotations), np.array([0.6, 0.1, 0.1, 0.1, 0.1]))
    prior.alpha[:, 1:] = np.array([[0.8], [-0.5], [0.3], [0.6]])
    predict(prior)
    onward = np.column_stack([ndtr(prior.design @ prior.alpha.T), np.zeros(3)])
    shares = (1 - onward) * np.cumprod(np.column_stack([np.ones(3), onward[:, :-1]]), axis=1)
    classes = np.array(list(product(range(5), repeat=3)))
    covariances = ld / n + ld @ (variances[classes][:, :, None] * ld)
    solved = np.linalg.solve(covariances, y)
    weights = shares[range(3), classes].prod(axis=1) * np.exp(-solved @ y / 2) / np.sqrt(np.linalg.det(covariances))
    weights /= weights.sum()

    data, rng, seen = one_block(y, ld, n), np.random.default_rng(1), np.zeros((3, 5))
    if low_rank:
        sites = pd.DataFrame({"variant": range(3), "block": 0})
        store = write_ld_store(None, sites, [ld], 500, low_rank=True)
        data = likelihood(y, np.full(3, n), [slice(0, 3)], [store.eigen(0)], low_rank=True)
        roots = Roots(store, np.array([0]), np.array([0.5, 0.8, 0.3]))
    state, sweeps, subset = starting_state(data), 24_000 if low_rank else 15_000, None
    for step in range(sweeps):
        if low_rank and step % 3 == 0:
            held, subset = roots.draw(data.rank, state.classes, rng)
            data = data._replace(ld=held)
        sums = sweep(data, subset, data.n, variances, prior, rng, state)
        seen[range(3), state.classes] += 1 / sweeps
    np.testing.assert_allclose(seen, np.einsum("c,cjk->jk", weights, np.eye(5)[classes]), atol=0.02)
    np.testing.assert_allclose(state.totals / sweeps, weights @ (variances[classes] * (solved @ ld)), atol=0.002)
    assert state.counts.tolist() == np.bincount(state.classes, minlength=5).tolist()
    beta = state.beta
    np.testing.assert_allclose(sums[:, 0], [beta @ ld @ beta, beta @ beta, beta @ y], rtol=1e-2, atol=1e-6)


def test_annotation_effects_match_a_probit_regression():
    import statsmodels.api as sm

    rng = np.random.default_rng(1)
    prior = starting_prior(with_intercept(np.column_stack([rng.random(3000) < 0.3, rng.standard_normal(3000)])))
    passes = prior.design @ np.array([[-0.3, 0.8, 0.0], [0.2, 0.0, -0.5]]).T + rng.standard_normal((3000, 2)) > 0
    classes, draws = passes.cumprod(axis=1).sum(axis=1).astype(np.int8), []
    halves = [(sharing(prior, prior.design[k::2].copy()), classes[k::2].copy(), empty_sums(prior)) for k in (0, 1)]
    for _ in range(1500):
        for own, their_classes, sums in halves:
            predict(own)
            draw_latents(own, their_classes, rng, sums)
        prior.slope_variance[:2] = 100  # as good as flat, like the regression
        redraw(prior, np.zeros(5), halves[0][2] + halves[1][2], rng)
        draws.append(prior.alpha.copy())
    for level in (0, 1):
        fitted = sm.Probit(classes[classes >= level] > level, prior.design[classes >= level]).fit(disp=0)
        kept = np.array(draws)[200:, level]
        assert (np.abs(kept.mean(axis=0) - fitted.params) < 0.3 * fitted.bse).all()
        np.testing.assert_allclose(kept.std(axis=0), fitted.bse, rtol=0.15)
    empty = np.array(draws)[:, 3, 0]  # no variant reaches this level, so its intercept follows its prior
    assert [empty.mean(), empty.std()] == pytest.approx([0, 1], abs=0.1)


def test_variants_that_contradict_their_ld_are_removed():
    y = np.append([0.01, -0.01], np.random.default_rng(1).normal(0, 0.03, 300))
    ld = np.eye(302)
    ld[0, 1] = ld[1, 0] = 0.95
    chain = sample(
        [one_block(y, ld, 1e5)], with_intercept(np.empty((302, 0))), np.random.default_rng(1), sweeps=600, burn_in=200
    )
    assert np.flatnonzero(chain.removed).tolist() == [0, 1]
    assert not chain.mean[:2].any()
    assert np.corrcoef(chain.mean[2:], y[2:])[0, 1] > 0.98


@pytest.mark.parametrize("annotations", [0, 2])
def test_segments_sample_the_same_posterior_on_any_number_of_threads(annotations):
    rng, blocks = np.random.default_rng(1), [decaying_ld(100, 0.7)] * 4
    marks = with_intercept(rng.random((400, annotations)) < 0.2)
    y = noisy_marginal(rng.normal(0, 0.03, 400) * (rng.random(400) < 0.2), blocks, 20_000, rng)
    values, vectors = np.linalg.eigh(blocks[0])
    parts = [slice(at, at + 100) for at in range(0, 400, 100)]
    whole = [likelihood(y, np.full(400, 2e4), parts, [(values, vectors.T)] * 4)]
    apart = [one_block(y[part], blocks[0], 2e4) for part in parts]
    alone, one, two = (
        sample(data, marks, np.random.default_rng(1), sweeps=900, burn_in=300, threads=threads)
        for data, threads in ((whole, 1), (apart, 1), (apart, 2))
    )
    np.testing.assert_array_equal(one.mean, two.mean)
    assert np.corrcoef(alone.mean, one.mean)[0, 1] > 0.99
    assert one.h2[300:].mean() == pytest.approx(alone.h2[300:].mean(), rel=0.02)


def test_a_small_polygenic_problem_survives_the_sparse_start():
    rng, ld = np.random.default_rng(1), decaying_ld(400, 0.5)
    effects = rng.normal(0, np.sqrt(0.25 / 400), 400)
    data, marks = (
        [one_block(noisy_marginal(effects, [ld], 1500, rng), ld, 1500.0)],
        with_intercept(rng.random((400, 2)) < 0.2),
    )

    def h2(seed, rough_h2):
        chain = sample(data, marks, np.random.default_rng(seed), sweeps=1500, burn_in=1000, rough_h2=rough_h2)
        return chain.h2[1000:].mean()

    collapsing = next(seed for seed in range(4, 34) if h2(seed, 0.0) < 0.01)
    assert [h2(seed, 0.25) for seed in (0, 1, 2, collapsing)] == pytest.approx([effects @ ld @ effects] * 4, rel=0.35)


@pytest.fixture
def gwas(tmp_path):
    rng = np.random.default_rng(1)
    calls = (np.cumsum(rng.standard_normal((60, 2, 500)), axis=0) > 0).sum(axis=1)
    variants = pd.DataFrame({"variant": range(60), "pos": range(60), "block": np.arange(60) // 20})
    ld = panel_ld(tmp_path / "ld", variants.assign(chrom="1", rsid="", ref="A", alt="G", cm=0.0), calls)
    frequency = ld.variants["alt_freq"].to_numpy()
    se = 1 / np.sqrt(2 * frequency * (1 - frequency) * 10_000)
    return gwas_on(ld, se * rng.standard_normal(60), se, 10_000, frequency)


def test_each_quality_rule_drops_its_variant(gwas):
    gwas.table.loc[3, "eaf"] += 0.25
    gwas.table.loc[4, "eaf"] = np.nan
    gwas.table.loc[7, "n"] = 8000
    gwas.table.loc[9, "se"] *= 1.6
    assert set(gwas.variants) - set(passing_qc(gwas).variants) == {3, 7, 9}


@pytest.mark.parametrize("absent", [[2, 5, 11], list(range(3, 16))])
def test_imputation_is_the_published_ridge_prediction(gwas, absent):
    known = np.isin(np.arange(20), absent, invert=True)
    table = imputed(gwas.where(np.concatenate([known, np.zeros(20, bool), np.ones(20, bool)]))).table
    assert table.loc[table["imputed"], "variant"].tolist() == absent
    assert table["block"].unique().tolist() == [0, 2]
    values, vectors = leading_eigen(gwas.ld, 0, 0.995)
    ld, z = vectors.T * values @ vectors, (table["beta"] / table["se"]).to_numpy()[:20]
    expected = ld[~known][:, known] @ np.linalg.solve(ld[known][:, known] + 0.1 * np.eye(known.sum()), z[known])
    np.testing.assert_allclose(z[~known], expected, atol=1e-4)
    np.testing.assert_allclose(table["se"][absent], gwas.table["se"][absent], rtol=1e-3)


def test_pseudo_statistics_add_up_and_vary_as_a_subsample_would(gwas):
    rng = np.random.default_rng(1)
    training, validation = np.array([split_statistics(gwas, rng) for _ in range(150)]).transpose(1, 0, 2)
    np.testing.assert_allclose(0.9 * training[0] + 0.1 * validation[0], gwas.marginal)
    covariance = np.cov(training[:, :20].T) / (1 / 9000 - 1 / 10_000)
    assert np.abs(covariance - gwas.ld.matrix(0)).mean() < 0.15


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 1.2, 1.1], 0.995),
        ([1, 1.3, 1.1], 0.95),
        ([-2, 0.1, 0.2], 0.9),
        ([-2, -1, -3], 0.995),
        ([np.nan, 1, 0], 0.95),
    ],
)
def test_the_largest_cutoff_stays_unless_clearly_beaten(scores, expected):
    assert preferred_cutoff(dict(zip([0.995, 0.95, 0.9], scores, strict=True))) == expected


def test_unknown_annotations_are_zero_and_constant_ones_are_left_out():
    annotations = pd.DataFrame({"coding": [1, np.nan], "unused": [0, 0]}, index=[5, 2])
    assert annotation_matrix(annotations, np.array([2, 5, 7])).tolist() == [[0], [1], [0]]
