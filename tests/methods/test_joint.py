from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import softmax
from support.methods import linked_calls

import prsbook as prs
from analysis.genetics.ld.store import write_ld_store
from analysis.methods import examples
from analysis.methods.base import Problem
from analysis.methods.joint import likelihood, method
from analysis.methods.joint.likelihood import likelihood_of, stretches
from analysis.methods.joint.prior import Prior, class_sizes
from analysis.methods.joint.sweep import WINDOW
from analysis.runtime.tasks import Tasks

SD = np.sqrt(0.5)  # of the toy GWAS's genotypes


def gwas_of(name, effects, blocks, n, rng):
    gwas = examples.toy_gwas(examples.noisy_marginal(effects, blocks, n, rng), blocks, n)
    return replace(gwas, ancestry=name)


def two_ancestries(correlation=0.8, seed=0, causal=None, sizes=(40_000, 3000), variants=1200):
    """The two have blocks of 100 and of 75 variants, so most of their edges differ."""
    rng = np.random.default_rng(seed)
    causal = rng.random(variants) < 0.03 if causal is None else causal
    covariance = 0.1 / causal.sum() * np.array([[1, correlation], [correlation, 1]])
    effects = causal * rng.multivariate_normal([0, 0], covariance, variants).T
    ld = [[examples.decaying_ld(size, r)] * (variants // size) for size, r in ((100, 0.9), (75, 0.6))]
    parts = tuple(gwas_of(*each, rng) for each in zip(("EUR", "AFR"), effects, ld, sizes, strict=True))
    return Problem(parts[0], 0.1, 1, parts), effects, [block_diag(*each) for each in ld]


def accuracy(fit, effects, ld):
    weights = np.bincount(fit.variants, fit.weights, len(effects))
    return (weights @ ld @ effects) ** 2 / (weights @ ld @ weights) / (effects @ ld @ effects)


def test_the_sampler_gives_the_exact_posterior_of_four_variants():
    """The second GWAS lacks a variant, the first has fewer people at one, and annotations favour one."""
    n, ld = np.array([4000.0, 1500.0]), [examples.decaying_ld(4, 0.95), examples.decaying_ld(4, 0.5)]
    z, share = np.array([[3.4, 3.9, 3.8, 3.3], [0.4, 2.5, 1.2, 2.0]]), np.array([[1, 0.7, 1, 1], [1, 1, 1, 1]])
    gwas = [examples.toy_gwas(z[k] / n[k] ** 0.5, [ld[k]], n[k] * share[k]) for k in range(2)]
    gwas[1] = gwas[1].where(np.arange(4) != 2)
    sizes, shares = class_sizes(2), np.full((2, len(class_sizes(2))), 1e-12)
    used, kinds = [0, 1, 2, 3, 10], np.array([0.2, 0.8])
    odds = np.array([[1, 0.12, 0.01, 0.002, 0.01], [1, 0.12, 0.05, 0.03, 0.02]])  # in two kinds of window
    shares[:, used] = kinds[:, None] * odds / odds.sum(axis=1, keepdims=True)
    correlations, annotation = np.array([[1, 0.7], [0.7, 1]]), np.float32([[0], [0], [1], [0]])
    prior = Prior(1 / 2000, shares, correlations, 0.0, np.array([0.7]))
    (stretch,) = stretches(gwas)
    sampler = method.StretchSampler(method.Schedule(24, 3000, 1), stretch, annotation)
    samples = [sampler.step(prior) for _ in range(3000)]

    seen = np.arange(8) != 6
    noise = [0.005 + 0.5 * max(0, (z[k] ** 2 * share[k]).max() - 4) / n[k] + 1 / share[k] - 1 for k in range(2)]
    error = block_diag(*(ld[k] + np.diag(noise[k]) for k in range(2)))[np.ix_(seen, seen)]
    design = block_diag(*(SD * n[k] ** 0.5 * ld[k] for k in range(2)))[seen]
    states, log_weights, means = np.array(list(product(range(len(used)), repeat=4))), [], []
    for state in states:
        classes = np.take(used, state)
        shapes = [correlations if c <= 6 else np.diag([0, 1]) for c in classes]
        covariance = sum(np.kron(shapes[j] * sizes[c] / 2000, np.diag(np.eye(4)[j])) for j, c in enumerate(classes))
        marginal = design @ covariance @ design.T + error
        log_prior = np.log(kinds @ (odds[:, state].prod(axis=1) / odds.sum(axis=1) ** WINDOW)) + 0.7 * (classes[2] > 0)
        log_weights.append(log_prior + stats.multivariate_normal.logpdf(z.ravel()[seen], cov=marginal))
        means.append(covariance @ design.T @ np.linalg.solve(marginal, z.ravel()[seen]))
    weights = softmax(log_weights)
    exact = (weights @ np.array(means)).reshape(2, 4).T
    assert np.abs(sampler.means - exact).max() < 0.02 * np.abs(exact).max()
    assert np.allclose(np.mean([each.nulls for each in samples], axis=0), weights @ (states == 0), atol=0.01)
    counts = [weights @ (states == at).sum(axis=1) for at in range(len(used))]
    assert np.allclose(np.mean([each.counts[used] for each in samples], axis=0), counts, atol=0.01)


def test_a_small_gwas_borrows_from_a_large_one_as_far_as_their_effects_agree():
    learnt = {}
    for correlation in (0.9, 0.0):
        problem, effects, ld = two_ancestries(correlation)
        together, alone = method.fit(problem), method.fit(Problem(problem.by_ancestry[1], 0.1, 1))
        gain = accuracy(together.by_ancestry["AFR"], effects[1], ld[1]) - accuracy(alone, effects[1], ld[1])
        assert gain > (0.1 if correlation else 0)
        assert together.parameters["h2"] == pytest.approx(effects[0] @ ld[0] @ effects[0], rel=0.1)
        learnt[correlation] = together.parameters["correlation"]
    assert learnt[0.9] > 0.75 and abs(learnt[0.0]) < 0.35


@pytest.mark.parametrize(("share", "tolerance"), [(0.03, 0.25), (0.3, 0.12)])
def test_the_draws_spread_as_far_as_the_weights_err(share, tolerance):
    """The tolerances are about two standard errors of the true error, which few causal variants make larger."""
    stated, true = np.zeros(2), np.zeros(2)
    for seed in range(5):
        causal = np.random.default_rng(seed + 99).random(1200) < share
        problem, effects, ld = two_ancestries(seed=seed, causal=causal, sizes=(8000, 1500))
        for k, fit in enumerate(method.fit(problem).by_ancestry.values()):
            spread, error = fit.draws - fit.weights[:, None], fit.weights - effects[k]
            stated[k] += np.mean(np.sum(spread * (ld[k] @ spread), axis=0))
            true[k] += error @ ld[k] @ error
    assert stated == pytest.approx(true, rel=tolerance)


def test_a_flipped_allele_is_left_out_and_a_clean_gwas_is_whole():
    problem, effects, ld = two_ancestries()
    gwas = problem.gwas
    strongest = gwas.table["beta"].abs().groupby(gwas.table["block"]).idxmax().iloc[:6]
    flipped = replace(
        gwas, table=gwas.table.assign(beta=gwas.table["beta"].mask(gwas.table.index.isin(strongest), lambda b: -b))
    )
    assert [likelihood_of(*stretches([each]))[2] for each in (gwas, flipped)] == [0, 6]
    clean, mended = (accuracy(method.fit(Problem(each, 0.1, 1)), effects[0], ld[0]) for each in (gwas, flipped))
    assert mended > clean - 0.03


def test_a_telling_annotation_helps_and_useless_ones_do_little_harm():
    rng = np.random.default_rng(3)
    marked = rng.random(2400) < 0.08
    problem, effects, ld = two_ancestries(causal=marked & (rng.random(2400) < 0.4), sizes=(5000, 1000), variants=2400)
    tables = None, pd.DataFrame({"coding": marked}), pd.DataFrame(rng.random((2400, 4)) < 0.2)
    fits = [method.fit(replace(problem, annotations=each)).by_ancestry["EUR"] for each in tables]
    plain, telling, useless = (accuracy(each, effects[0], ld[0]) for each in fits)
    assert telling > plain + 0.03 and useless > plain - 0.03


def test_annotations_do_not_wear_away_a_dense_trait_in_a_weak_gwas():
    rng = np.random.default_rng(2)
    marked = rng.random((1200, 2)) < 0.15
    causal = rng.random(1200) < np.where(marked.any(axis=1), 0.6, 0.1)
    problem, _, _ = two_ancestries(causal=causal, sizes=(7000, 1500))
    plain, annotated = (method.fit(replace(problem, annotations=each)) for each in (None, pd.DataFrame(marked)))
    assert annotated.parameters["h2"] == pytest.approx(plain.parameters["h2"], rel=0.12)


def test_the_genome_may_be_sampled_in_batches_and_on_any_number_of_threads(monkeypatch):
    problem, effects, ld = two_ancestries(variants=4500, sizes=(100_000, 20_000))
    whole = method.fit(problem, iterations=90)
    monkeypatch.setattr(likelihood, "_STRETCH", (500, 1000))
    monkeypatch.setattr(method, "_BATCH_VARIANTS", 2000)
    one, two = (method.fit(replace(problem, tasks=Tasks(jobs)), iterations=90) for jobs in (1, 2))
    assert np.array_equal(one.weights, two.weights) and not np.array_equal(one.weights, whole.weights)
    assert (
        accuracy(one.by_ancestry["AFR"], effects[1], ld[1])
        > accuracy(whole.by_ancestry["AFR"], effects[1], ld[1]) - 0.02
    )


def test_a_gwas_too_small_to_tell_keeps_borrowing():
    """Thousands of small effects, whose draws only repeat the prior, must not wear the correlation away."""
    causal = np.random.default_rng(1).random(2400) < 0.3
    problem, effects, ld = two_ancestries(causal=causal, sizes=(10_000, 200), variants=2400)
    fit = method.fit(problem)
    assert fit.parameters["correlation"] > 0.7
    own, borrowed = (accuracy(fit.by_ancestry[name], effects[1], ld[1]) for name in ("AFR", "EUR"))
    assert own > borrowed - 0.01


def dense_ancestries(low_rank):
    """Blocks of 700 to 1,700 variants have the LD of 150 people. A tenth lack statistics, and N varies."""
    rng, parts, matrices = np.random.default_rng(1), [], []
    effects = (rng.random(2400) < 0.01) * rng.normal(0, 0.06, 2400)
    for name, sizes, n in (("EUR", [1700, 700], 20_000), ("AFR", [1200, 1200], 4000)):
        calls = linked_calls(sizes, 150, rng, persistence=0.98)
        blocks = [np.corrcoef(part) for part in np.split(calls, sizes[:1])]
        matrices.append(block_diag(*blocks))
        z = (calls - calls.mean(axis=1, keepdims=True)) / calls.std(axis=1, keepdims=True)
        noise = np.concatenate([part @ rng.normal(size=150) for part in np.split(z, sizes[:1])]) / (150 * n) ** 0.5
        gwas = examples.toy_gwas(matrices[-1] @ effects + noise, blocks, n * rng.choice([1, 0.98], 2400))
        ld = write_ld_store(None, gwas.ld.variants, blocks, n, low_rank=low_rank)
        parts.append(replace(gwas, ld=ld, ancestry=name).where(np.arange(2400) % 10 != 3))
    return Problem(parts[0], 0.1, 1, tuple(parts)), effects, matrices


def test_low_rank_blocks_give_what_whole_matrices_do_and_show_flips_too():
    (whole, effects, ld), (low_rank, _, _) = dense_ancestries(False), dense_ancestries(True)
    assert [len(likelihood_of(*stretches(each.by_ancestry))[1]) for each in (whole, low_rank)] == [0, 3]
    fits = [method.fit(each) for each in (whole, low_rank)]
    assert fits[1].parameters["h2"] == pytest.approx(fits[0].parameters["h2"], rel=0.03)
    for name, matrix in zip(("EUR", "AFR"), ld, strict=True):
        exact, found = (accuracy(fit.by_ancestry[name], effects, matrix) for fit in fits)
        assert found > exact - 0.01 and found > 0.7

    table = low_rank.gwas.table
    worst = table["beta"].abs().groupby(table["pos"] // 400_000).idxmax().iloc[:4]
    flipped = replace(low_rank.gwas, table=table.assign(beta=table["beta"].mask(table.index.isin(worst), lambda b: -b)))
    assert [likelihood_of(*stretches([each]))[2] for each in (low_rank.gwas, flipped)] == [0, 4]


def test_six_ancestries_each_get_weights():
    rng = np.random.default_rng(1)
    effects, ld = 0.04 * (np.arange(200) % 40 == 7), [examples.decaying_ld(100, 0.7)] * 2
    parts = tuple(gwas_of(name, effects, ld, 2000, rng) for name in "ABCDEF")
    fit = method.fit(Problem(parts[0], 0.01, 1, parts))
    assert min(accuracy(fit.by_ancestry[name], effects, block_diag(*ld)) for name in "ABCDEF") > 0.6


def test_real_height_gwas_converge_with_small_ld_references(reference):
    genotypes, files = reference / "data/genotypes", reference / "data/sumstats/paired"
    british, diverse = (
        prs.open_genotypes(genotypes / each)
        for each in ("1kg_eur_chr22/1000G_eur_chr22.bed", "1kg_hgdp_chr22/ref.chr22.pgen")
    )
    labels = pd.read_csv(genotypes / "1kg_hgdp_chr22/ref.chr22.psam", sep="\t").rename(columns={"#IID": "IID"})
    groups = {name: labels.loc[labels["SuperPop"] == name, "IID"] for name in ("EUR", "EAS")}
    yengo = {name: prs.read_sumstats(files / f"yengo_2022_height_{name.lower()}.txt.gz") for name in groups}
    studies = [
        (british, prs.read_sumstats(files / "ukb_height_chr22.fastGWA.gz"), prs.ld(british), {"": slice(None)}),
        (diverse, yengo, {name: prs.ld(diverse, people=ids) for name, ids in groups.items()}, groups),
    ]
    for people, gwas, ld, members in studies:
        fits = [prs.fit(method.fit, gwas, ld=ld, seed=seed) for seed in (1, 2)]
        assert 0.0001 < fits[0].parameters["h2"] < 0.02
        for name, ids in members.items():
            first, second = (prs.score(people, each.by_ancestry.get(name, each).weights).loc[ids] for each in fits)
            assert first.iloc[:, 0].corr(second.iloc[:, 0]) > 0.99, name
