from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.bayesian import simulate_populations, sparse_effects
from support.methods import DEFAULTS, fit_method

import prsbook as prs
from analysis.formats import read_sumstats
from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.harmonise import harmonise
from analysis.genetics.scoring.sums import weighted_sums
from analysis.methods.base import NotFitted, Problem
from analysis.methods.examples import toy_gwas
from analysis.methods.ld_check import check_against_ld
from analysis.methods.selection import best_of
from analysis.methods.tuning import Tuning

H2 = 0.3
SAMPLED = ["lassosum2", "ldpred2", "ldpred2_auto"]
OPTIONS = DEFAULTS | {"ldpred2_auto_chains": 4}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    european, african = simulate_populations(tmp_path_factory.mktemp("ld"), variants=1000, people=8000)
    rng = np.random.default_rng(1)
    effects = sparse_effects(np.full(len(european.variants), 0.03), rng)
    y = european.phenotypes(effects, H2, rng)
    return european, african, effects, Problem(european.gwas(y), H2, 1, tuning=european.tuning(y))


def fit_with(world, name, ld):
    european, _, effects, problem = world
    fit = fit_method(name, replace(problem, gwas=check_against_ld(problem.gwas.table, ld).gwas), OPTIONS)
    return fit, european.r2(fit.variants, fit.weights, effects, H2)


@pytest.mark.parametrize("name", SAMPLED)
def test_ld_from_400_people_costs_little_accuracy(world, name):
    full, small = (fit_with(world, name, world[0].ld(people))[1] for people in (2000, 400))
    assert full > 0.8 * H2
    assert small > 0.85 * full


def test_pitfall_18_ld_of_the_wrong_ancestry_is_noticed_and_costs_accuracy(world):
    european, african, _, problem = world
    right, wrong = (check_against_ld(problem.gwas.table, each.ld()).summary() for each in (european, african))
    assert (right["kept"], right["note"]) == (right["variants"], "")
    assert wrong["frequency_differs"] > 0.1 * wrong["variants"]
    assert "check its ancestry" in wrong["note"]
    for name in SAMPLED:
        assert 0 < fit_with(world, name, african.ld())[1] < fit_with(world, name, european.ld())[1]


def test_pitfall_07_variants_with_a_low_n_are_dropped_and_the_rest_keep_their_own(world):
    table = world[3].gwas.table
    share = np.select([table.index % 10 == 0, table.index % 10 == 1], [0.2, 0.8], 1)
    checked = check_against_ld(table.assign(n=table["n"] * share, se=table["se"] / np.sqrt(share)), world[0].ld())
    assert checked.table.index[checked.table["reason"] == "low_n"].tolist() == table.index[::10].tolist()
    assert set(checked.gwas.n) == {6400, 8000}
    assert checked.summary()["median_n_eff"] == 8000


def test_pitfall_19_the_check_drops_wrong_standard_errors_whatever_the_traits_unit(world):
    table = world[3].gwas.table.assign(beta=lambda t: 50 * t["beta"], se=lambda t: 50 * t["se"], eaf=np.nan)
    table.loc[[3, 4], "se"] *= [3, 0.3]
    table.loc[5, "variant"] = 10**6
    reasons = check_against_ld(table, world[0].ld()).table["reason"].dropna()
    assert reasons.to_dict() == {3: "sd_differs", 4: "sd_differs", 5: "not_in_ld"}


def test_pitfall_19_a_diverged_model_is_marked_and_cannot_win(world):
    _, _, effects, problem = world
    weights, grid = np.column_stack([effects, effects[::-1], effects * np.nan]), pd.DataFrame({"model": [0, 1, 2]})
    fit = best_of(problem.tuning, problem.gwas.variants, weights, grid, diverged=np.array([True, False, True]))
    assert fit.parameters == {"model": 1}
    assert fit.candidates["accuracy"].isna().tolist() == [True, False, True]
    assert fit.note == "2 of 3 models diverged and were left out"


@pytest.mark.parametrize("name", SAMPLED)
def test_pitfall_19_when_every_model_diverges_there_are_no_weights(world, name):
    contradiction = toy_gwas(np.array([0.3, -0.3]), [np.array([[1, 0.999], [0.999, 1]])], 100_000)
    options = OPTIONS | {"lassosum2_deltas": [0.001], "ldpred2_auto_sign_guard": False}
    with pytest.raises(NotFitted, match=r"all \d+ (models|chains) diverged") as failure:
        fit_method(name, replace(world[3], gwas=contradiction), options)
    assert failure.value.candidates["diverged"].all()


def test_only_tuning_free_methods_run_without_an_outcome(world):
    untuned = replace(world[3], tuning=None)
    assert fit_method("ldpred2_auto", untuned, OPTIONS).weights.any()
    for name in ("pt", "maxct", "sct", "lassosum2", "ldpred2"):
        with pytest.raises(NotFitted, match="needs people with the outcome"):
            fit_method(name, untuned, OPTIONS)


def test_real_ld_with_more_variants_than_people(reference):
    """There is no outcome, so one is made from P+T's strongest hits, which any sound fit must predict."""
    genotypes = open_genotypes(next((reference / "data/genotypes/1kg_eur_22regions").glob("*.22.bed")))
    variants, people = genotypes.variants.rename_axis("variant").reset_index(), np.arange(genotypes.n_people)
    ld = prs.ld(genotypes, variants=variants, max_block=1000)
    assert np.diff(ld.bounds).max() > ld.n_people
    statistics = read_sumstats(reference / "data/sumstats/paired/bolt.sumstats.txt.gz", n=327_209)
    gwas = check_against_ld(harmonise(statistics, variants, same_strand=True).kept, ld).gwas
    frequencies = np.nanmean(genotypes.dosages(variants["variant"].to_numpy()), axis=1) / 2
    top = gwas.table.nlargest(1, "neg_log10_p")
    y = weighted_sums(genotypes, top["variant"].to_numpy(), top[["beta"]].to_numpy(), frequencies[top["variant"]])[:, 0]
    problem = Problem(gwas, 0.01, 1, tuning=Tuning(genotypes, people, y, False, np.empty((len(y), 0)), frequencies))
    for name in SAMPLED:
        fit = fit_method(name, problem, OPTIONS)
        scores = problem.tuning.scores(fit.variants, fit.weights[:, None])
        assert problem.tuning.accuracy(scores)[0] > 0.1
        assert scores.var() < 100 * y.var()
        assert not (fit.candidates["diverged"] & fit.candidates["chosen"]).any()
