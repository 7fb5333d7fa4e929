import os
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.methods import DEFAULTS, as_genotypes, fit_method, linked_calls

from analysis.methods import lassosum2
from analysis.methods.base import Problem
from analysis.methods.clumping.grid import clump, wide_grid
from analysis.methods.examples import noisy_marginal, toy_gwas
from analysis.methods.ldpred2 import grid as ldpred2
from analysis.runtime.tasks import SERIAL
from analysis.stats.elastic_net import elastic_net_path

pytestmark = pytest.mark.slow

SCRIPT = """
library(bigsnpr); set.seed(1)
G <- snp_attach(snp_readBed("g.bed"))$genotypes
gwas <- read.csv("gwas.csv"); gwas$beta_se <- gwas$se; gwas$n_eff <- gwas$n
ld <- snp_cor(G, size = 1000); corr <- as_SFBM(ld)
keep <- function(name, x) write.table(as.matrix(x), name, row.names = FALSE, col.names = FALSE)
keep("ld", ld)
keep("lassosum2", snp_lassosum2(corr, gwas))
keep("ldpred2", snp_ldpred2_grid(corr, gwas, read.csv("grid.csv"), num_iter = 10000))
auto <- snp_ldpred2_auto(corr, gwas, 0.05, num_iter = 10000, shrink_corr = 0.95, allow_jump_sign = FALSE)[[1]]
keep("auto", c(auto$beta_est, auto$h2_est, auto$p_est))
clumps <- snp_grid_clumping(G, rep(1L, ncol(G)), gwas$pos, gwas$neg_log10_p, grid.base.size = c(2.13, 50))
keep("clumps", sapply(clumps[[1]], function(kept) 1 * (cols_along(G) %in% kept)))
net <- glmnet::glmnet(G[, 2:9], 3 * G[, 1], alpha = 0.4, lambda = c(0.5, 0.1), thresh = 1e-20, penalty.factor = 0:7)
keep("glmnet", coef(net))
"""
GRID = pd.DataFrame({"p": [0.03, 0.3, 0.03], "h2": 0.05, "sparse": [False, False, True]})


@pytest.fixture(scope="module")
def both(tmp_path_factory, needs_program):
    rscript = os.environ.get("PRSBOOK_RSCRIPT") or needs_program("Rscript")
    if subprocess.run([rscript, "-e", 'q(status = !all(c("bigsnpr", "glmnet") %in% dir(.libPaths())))']).returncode:
        pytest.skip("R lacks bigsnpr or glmnet")
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("bigsnpr")
    calls = linked_calls([120], 1000, rng, persistence=0.8)
    ld, effects = np.corrcoef(calls), rng.normal(0, 0.08, 120) * (np.arange(120) % 15 == 5)
    gwas = toy_gwas(noisy_marginal(effects, [ld], 5000, rng), [ld], rng.choice([4000, 5000], 120))
    as_genotypes(folder / "g", calls, pos=gwas.table["pos"])
    gwas.table.to_csv(folder / "gwas.csv")
    GRID.assign(sparse=np.where(GRID["sparse"], "TRUE", "FALSE")).to_csv(folder / "grid.csv", index=False)
    (folder / "peer.R").write_text(SCRIPT)
    subprocess.run([rscript, "peer.R"], cwd=folder, check=True)
    return gwas, calls, lambda name: np.genfromtxt(folder / name)


def test_ld_is_snp_cor(both):
    assert both[0].ld.matrix(0) == pytest.approx(both[2]("ld"), abs=1e-5)


def test_all_120_lassosum2_models_match(both):
    gwas, _, theirs = both
    ours, _ = lassosum2.fit_grid(gwas, lassosum2.penalty_grid(gwas, DEFAULTS["lassosum2_deltas"], 30, 0.01), SERIAL)
    assert np.abs(ours - theirs("lassosum2")).max() < 2e-4


def test_ldpred2_matches_dense_and_sparse(both):
    ours, _ = ldpred2.fit_grid(both[0], GRID, SERIAL, burn_in=50, iterations=10_000, seed=1)
    assert np.abs(ours - both[2]("ldpred2")).max() < 0.004


def test_ldpred2_auto_matches(both):
    options = DEFAULTS | {"ldpred2_auto_chains": 1, "ldpred2_auto_iterations": 10_000}
    fit, theirs = fit_method("ldpred2_auto", Problem(both[0], 0.05, 1), options), both[2]("auto")
    assert np.abs(fit.weights - theirs[:-2]).max() < 0.004
    assert [fit.parameters["h2"], fit.parameters["p"]] == pytest.approx(theirs[-2:], rel=0.1)


def test_the_clumping_grid_matches(both):
    gwas, _, theirs = both
    grid = replace(wide_grid(gwas, DEFAULTS["ct_r2"], [2.13, 50], 1), thresholds=np.zeros(1))
    [ours] = clump(gwas, grid, SERIAL)
    assert np.array_equal(ours.kept, theirs("clumps")[ours.variants] == 1)
    assert ours.kept.sum() == theirs("clumps").sum()


def test_the_linear_elastic_net_with_penalty_factors_is_glmnets(both):
    calls = both[1]
    path = elastic_net_path(calls[1:9].T, 3 * calls[0], [0.5, 0.1], alpha=0.4, logistic=False, penalty_factors=range(8))
    assert np.vstack([path.intercepts, path.coefficients.T]) == pytest.approx(both[2]("glmnet"), abs=1e-6)
