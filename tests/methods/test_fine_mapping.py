"""The parts of PolyPred and NPS."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from support.bayesian import gwas_on

from analysis.genetics.ld.store import write_ld_store
from analysis.methods.nps import partition, significant_components, take_peaks
from analysis.methods.polypred.polyfun import causal_priors
from analysis.methods.polypred.susie import credible_sets, fine_map


def decaying(size, r):
    return r ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def test_one_effect_has_its_exact_posterior():
    z, prior = np.array([5.0, 4.5, 1.0]), np.array([1.0, 4.0, 1.0])
    ld = decaying(3, 0.8)

    def joint_densities(variance):
        return prior * [multivariate_normal.pdf(z, cov=ld + variance * np.outer(row, row)) for row in ld]

    variance = max(2.0 ** np.arange(8), key=lambda each: joint_densities(each).sum())
    result = fine_map(z, ld, prior, effects=1)
    np.testing.assert_allclose(result.pip, joint_densities(variance) / joint_densities(variance).sum())
    np.testing.assert_allclose(result.mean, result.pip * z * variance / (1 + variance))


def test_no_signal_gives_no_effect():
    assert not fine_map(np.full(30, 0.1), decaying(30, 0.5), np.ones(30), effects=10).mean.any()


def test_credible_sets_have_their_stated_coverage():
    rng, ld = np.random.default_rng(1), decaying(100, 0.95)
    root, covered, calibration = np.linalg.cholesky(ld), [], []
    for _ in range(600):
        causal = rng.choice(100, rng.integers(1, 4), replace=False)
        z = ld[:, causal] @ rng.normal(0, 6, len(causal)) + root @ rng.standard_normal(100)
        result = fine_map(z, ld, np.ones(100), effects=10)
        covered += [np.isin(members, causal).any() for members in credible_sets(result, ld)]
        calibration += list(np.isin(np.flatnonzero(result.pip > 0.9), causal))
    assert len(covered) > 500
    assert np.mean(covered) > 0.95 - 2 * np.sqrt(0.95 * 0.05 / len(covered))
    assert np.mean(calibration) > 0.9


def test_priors_find_the_informative_annotation_and_never_use_a_variants_own_statistic(tmp_path):
    rng, size = np.random.default_rng(1), 8000
    matrices = [decaying(40, r) for r in rng.uniform(0, 0.9, size // 40)]
    variants = pd.DataFrame({"variant": range(size), "pos": range(size), "block": np.arange(size) // 40})
    ld = write_ld_store(
        tmp_path, variants.assign(chrom="1", rsid="", ref="A", alt="G", cm=0, alt_freq=0.5), matrices, 10**5
    )
    marks = (rng.random((size, 8)) < 0.1).astype(np.float32)
    effects = (rng.standard_normal(size) * np.where(marks[:, 0], 2.0, 0.3)).reshape(-1, 40)
    z = np.concatenate(
        [r @ b + np.linalg.cholesky(r) @ rng.standard_normal(40) for r, b in zip(matrices, effects, strict=True)]
    )

    def priors(z, annotations):
        return causal_priors(gwas_on(ld, z / 100, 0.01, 20_000, 0.5), annotations)

    found = priors(z, marks)
    assert np.median(found[marks[:, 0] == 1]) > 10 * np.median(found[marks[:, 0] == 0])
    assert found.max() / found.min() <= 100
    np.testing.assert_allclose(priors(np.append(rng.normal(0, 3, 40), z[40:]), marks)[:40], found[:40], rtol=0.05)
    assert (priors(z, marks[:, :0]) == 1).all()


def test_a_peak_takes_the_signal_that_it_tags():
    ld = decaying(60, 0.8)
    peaks, rest = take_peaks(9 * ld[10] - 7 * ld[50] + 3 * ld[30], np.ones(60), ld, np.ones(60, bool), 5.45, noise=0)
    assert np.flatnonzero(peaks).tolist() == [10, 50]
    np.testing.assert_allclose(peaks[[10, 50]], [9, -7], atol=0.05)
    np.testing.assert_allclose(rest, 3 * ld[30], atol=0.05)


@pytest.mark.parametrize("factors", [0, 3])
def test_only_eigenvalues_that_stand_out_are_kept(factors):
    rng = np.random.default_rng(1)
    data = rng.standard_normal((80, 1000)) + rng.standard_normal((80, factors)) @ rng.standard_normal((factors, 1000))
    values = np.linalg.eigvalsh(np.cov(data))[::-1]
    assert significant_components(values, 80) == factors


def test_partitions_hold_equal_shares():
    rng = np.random.default_rng(1)
    values, sizes = rng.exponential(size=50_000), np.abs(rng.standard_normal(50_000))
    labels = partition(values, sizes, 4)
    np.testing.assert_allclose(np.bincount(labels // 4, values), values.sum() / 4, rtol=0.01)
    by_size = np.bincount(labels, sizes**2).reshape(4, 4)
    np.testing.assert_allclose(by_size / by_size.sum(axis=1, keepdims=True), 0.25, atol=0.01)
