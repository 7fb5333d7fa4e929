import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.methods import DEFAULTS, as_genotypes, fit_method, linked_calls

from analysis import stats
from analysis.methods.base import NotFitted, Problem
from analysis.methods.clumping.grid import Grid, clump, grid_scores, wide_grid
from analysis.methods.clumping.stacking import Paths
from analysis.methods.examples import toy_gwas
from analysis.methods.selection import best_of
from analysis.methods.tuning import Tuning
from analysis.runtime.tasks import SERIAL
from analysis.stats.elastic_net import elastic_net_path

PEOPLE = 1000


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("clumping")
    calls = linked_calls([150], PEOPLE, rng)
    genetic = 0.4 * calls[[20, 70, 120]].sum(axis=0)
    studied, y = genetic + rng.normal(size=(2, PEOPLE))
    gwas = toy_gwas(np.corrcoef(studied, calls)[0, 1:], [np.corrcoef(calls)], PEOPLE)
    genotypes, _ = as_genotypes(folder / "g", calls, pos=gwas.table["pos"])
    tuning = Tuning(genotypes, np.arange(PEOPLE), y, False, np.empty((PEOPLE, 0)), calls.mean(axis=1) / 2)
    return Problem(gwas, 0.2, 1, tuning=tuning), calls, genetic, folder


@pytest.mark.parametrize(("r2", "kb"), [(0.1, 250), (0.6, 250), (0.1, 3)])
def test_clumps_match_plink(world, needs_program, r2, kb):
    """PLINK 1.9 takes r² from estimated haplotypes, so the thresholds avoid the r² of any distance here."""
    problem, _, _, folder = world
    table = problem.gwas.table
    listed = pd.DataFrame({"SNP": "rs" + table["variant"].astype(str), "P": 10 ** -table["neg_log10_p"]})
    listed.to_csv(folder / "p.txt", sep="\t", index=False)
    options = f"--bfile g --clump p.txt --clump-p1 0.001 --clump-p2 1 --clump-r2 {r2} --clump-kb {kb + 0.5} --out c"
    subprocess.run([needs_program("plink1.9"), *options.split()], cwd=folder, check=True, capture_output=True)
    theirs = pd.read_csv(folder / "c.clumped", sep=r"\s+")["SNP"]
    [ours] = clump(problem.gwas, Grid(np.array([r2]), np.array([kb + 0.5]), np.array([3.0])), SERIAL)
    assert {f"rs{j}" for j in ours.variants} == set(theirs)


def test_each_score_of_the_published_grid_is_that_of_its_weights(world):
    problem, calls, _, _ = world
    grid = wide_grid(problem.gwas, DEFAULTS["ct_r2"], DEFAULTS["ct_base_kb"], DEFAULTS["ct_thresholds"])
    [clumped] = clump(problem.gwas, grid, SERIAL, DEFAULTS["ct_max_p"])
    significance, models = problem.gwas.table["neg_log10_p"].to_numpy()[clumped.variants], grid.models()
    assert (len(models), models["window_kb"].max()) == (1400, 50_000)
    assert significance.min() > 1
    inside = clumped.kept.repeat(50, axis=1) & (significance[:, None] > models["neg_log10_p"].to_numpy())
    weights, centred = clumped.beta[:, None] * inside, calls - calls.mean(axis=1, keepdims=True)
    assert np.allclose(grid_scores(problem.tuning, 50, clumped), weights.T @ centred[clumped.variants], atol=1e-4)
    mix = np.random.default_rng(2).normal(size=1400)
    assert clumped.weights(mix.reshape(28, 50)) == pytest.approx(weights @ mix)


@pytest.mark.parametrize("logistic", [False, True])
def test_stacking_with_merged_copies_solves_the_elastic_net(logistic):
    rng, fold = np.random.default_rng(3), np.arange(600) % 2
    x = rng.normal(size=(600, 71)) + rng.normal(size=(600, 1))
    y = x[:, :4].sum(axis=1) + rng.normal(0, 4, 600)
    y = (y > 4).astype(float) if logistic else y
    for part in (fold == 0, fold == 1):  # so that a fold's own standardising changes nothing
        x[part] = (x[part] - x[part].mean(axis=0)) / x[part].std(axis=0)
        y[part] = y[part] if logistic else (y[part] - y[part].mean()) / y[part].std()
    paths = Paths(np.vstack([np.ones(600), x[:, 0]]), [x.T[1:]], np.r_[3, np.ones(69)], y, fold, [0.3], logistic)
    paths.largest_penalties()
    paths.minimise(np.full(2, 0.05), 1e-13)
    repeated, factors = np.column_stack([x, x[:, 1], x[:, 1]]), np.r_[0, np.ones(72)]
    exact = elastic_net_path(
        repeated[fold == 1],
        y[fold == 1],
        [0.05 * factors.mean()],
        alpha=0.3,
        logistic=logistic,
        penalty_factors=factors,
    ).coefficients[0]
    exact[1] += exact[71:].sum()
    assert paths.beta[0, 1:] == pytest.approx(exact[:71], abs=1e-3)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["pt", "maxct", "sct"])
def test_the_methods_find_the_genetic_value(world, name, binary):
    problem, calls, genetic, _ = world
    y = (problem.tuning.y > np.quantile(problem.tuning.y, 0.8)).astype(float) if binary else problem.tuning.y
    fit = fit_method(name, replace(problem, tuning=replace(problem.tuning, y=y, binary=binary)), DEFAULTS)
    assert np.corrcoef(fit.weights @ calls[fit.variants], genetic)[0, 1] > 0.85
    assert fit.candidates["chosen"].sum() == 1


def test_sct_says_when_it_took_only_some_people_or_has_too_few(world):
    assert "random part" in fit_method("sct", world[0], DEFAULTS | {"sct_max_people": 500}).note
    with pytest.raises(NotFitted, match="cannot fill 10 folds"):
        fit_method("sct", world[0], DEFAULTS | {"sct_max_people": 5})


@pytest.mark.parametrize("binary", [False, True])
def test_a_score_that_only_tells_ancestries_apart_does_not_win(world, binary):
    problem, calls, genetic, _ = world
    ancestry = calls[149].astype(float)
    y = problem.tuning.y + 2 * ancestry
    y = (y > np.median(y)).astype(float) if binary else y
    plain = replace(problem.tuning, y=y, binary=binary)
    adjusted = replace(plain, covariates=ancestry[:, None])
    weights, grid = (
        np.array([*[[0, 1, -3.0]] * 3, [1, 0, 0]]),
        pd.DataFrame({"model": ["ancestry", "genetic", "reversed"]}),
    )
    fits = [best_of(each, np.array([20, 70, 120, 149]), weights, grid) for each in (plain, adjusted)]
    assert [fit.parameters["model"] for fit in fits] == ["ancestry", "genetic"]
    measure = stats.adjusted_auc if binary else stats.incremental_r2
    assert fits[1].candidates["accuracy"][1] == pytest.approx(measure(y, genetic, ancestry).estimate, abs=2e-3)
