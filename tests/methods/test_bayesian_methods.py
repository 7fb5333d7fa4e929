"""PRS-CS, PRS-CSx, SBayesRC, NPS and PolyPred on simulated people, whose true effects are known."""

import os
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import bayesian_peers
from support.bayesian import gwas_on, panel_ld, simulate_populations, sparse_effects
from support.methods import DEFAULTS, fit_method

from analysis.formats.genotypes.source import open_genotypes
from analysis.methods.base import NotFitted, Problem
from analysis.runtime.cache import TaskCache
from analysis.runtime.digests import Digests
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import SERIAL, Tasks

H2 = 0.3
SHORT = {"prscs_iterations": 200, "sbayesrc_iterations": 600}


@pytest.fixture(scope="module")
def populations(tmp_path_factory):
    return simulate_populations(tmp_path_factory.mktemp("populations"), variants=2000, people=8000)


class Trait:
    def __init__(self, population, seed=1, causal=0.05, h2=H2, binary=False):
        rng = np.random.default_rng(seed)
        self.population, self.h2 = population, h2
        self.effects = sparse_effects(np.broadcast_to(causal, len(population.variants)), rng)
        self.y = population.phenotypes(self.effects, h2, rng)
        if binary:
            self.y = (self.y > 0.85).astype(float)

    def problem(self, n=None, ld=None, **changes):
        return replace(Problem(self.population.gwas(self.y, n, ld), self.h2, seed=1), **changes)

    def r2(self, result):
        return self.population.r2(result.variants, result.weights, self.effects, self.h2)


def fit(name, problem, tasks=SERIAL, **options):
    return fit_method(name, problem, DEFAULTS | SHORT | options, tasks)


@pytest.mark.parametrize("binary", [False, True])
def test_every_method_predicts_far_better_than_the_marginal_effects(populations, binary):
    trait = Trait(populations[0], binary=binary)
    problem = trait.problem(tuning=populations[0].tuning(trait.y))
    marginal = populations[0].r2(problem.gwas.variants, problem.gwas.table["beta"].to_numpy(), trait.effects, H2)
    fits = {}
    for name in ("prscs", "sbayesrc", "nps", "polypred"):
        fits[name] = fit(name, problem)
        assert trait.r2(fits[name]) > 1.15 * marginal, name
    assert trait.r2(fits["polypred"]) > trait.r2(fits["sbayesrc"]) - 0.01
    if not binary:
        assert fits["sbayesrc"].parameters["h2"] == pytest.approx(H2, abs=0.04)


def test_prscs_keeps_100_draws_whose_mean_is_the_weights(populations):
    result = fit("prscs", Trait(populations[0]).problem(), prscs_iterations=1000)
    assert result.draws.shape == (len(result.weights), 100)
    np.testing.assert_allclose(result.draws.mean(axis=1), result.weights, atol=1e-6)


def test_several_values_of_phi_are_tuned_or_refused(populations):
    trait, values = Trait(populations[0]), [1e-10, 1e-2]
    result = fit("prscs", trait.problem(tuning=populations[0].tuning(trait.y)), prscs_phi=values)
    assert result.candidates["chosen"].tolist() == [False, True]
    np.testing.assert_array_equal(result.draws, fit("prscs", trait.problem(), prscs_phi=[1e-2]).draws)
    with pytest.raises(NotFitted, match="several values of phi"):
        fit("prscs", trait.problem(), prscs_phi=values)


@pytest.mark.parametrize(("name", "option"), [("sbayesrc", "sbayesrc_cutoffs"), ("nps", "nps_peak_p")])
def test_an_empty_grid_is_refused_by_name(populations, name, option):
    trait = Trait(populations[0])
    with pytest.raises(InputError, match=rf"{option.partition('_')[2]}=\[\]: .*at least 1"):
        fit(name, trait.problem(tuning=populations[0].tuning(trait.y)), **{option: []})


def two_ancestries(populations, seed):
    """The same effects, a large European GWAS and a small African one; the target is African."""
    european, african = (Trait(population, seed) for population in populations)
    small = african.problem(n=1000)
    both = (european.problem().gwas, small.gwas)
    return african, small, replace(small, by_ancestry=both, tuning=populations[1].tuning(african.y))


@pytest.mark.parametrize("combine", ["tuning", "meta"])
def test_prscsx_beats_prscs_for_the_ancestry_with_the_small_gwas(populations, combine):
    african, small, both = two_ancestries(populations, seed=2)
    assert african.r2(fit("prscsx", both, prscsx_combine=combine)) > african.r2(fit("prscs", small)) + 0.05


def test_prscsx_covers_the_union_of_variants_and_needs_no_people(populations):
    _, _, both = two_ancestries(populations, seed=2)
    large, small = both.by_ancestry
    parts = (large.where(large.table["chrom"] == "2"), small.where(small.table["variant"] % 2 == 0))
    result = fit("prscsx", replace(both, by_ancestry=parts, tuning=None), prscs_iterations=20)
    assert set(result.variants) == {*parts[0].variants, *parts[1].variants}
    assert "posterior precision" in result.note


def test_results_do_not_depend_on_the_number_of_jobs(populations):
    _, _, problem = two_ancestries(populations, seed=2)
    for name in ("prscs", "prscsx", "sbayesrc", "nps", "polypred"):
        one, two = (fit(name, problem, Tasks(jobs), prscs_iterations=20, sbayesrc_iterations=300) for jobs in (1, 2))
        np.testing.assert_array_equal(one.weights, two.weights)


@pytest.mark.parametrize(
    ("name", "long_work"),
    [
        ("sct", "clumping.sct.select_and_average"),
        ("lassosum2", "lassosum2._solve_block"),
        ("ldpred2", "ldpred2.grid.sample_block"),
        ("ldpred2_auto", "ldpred2.auto.sample"),
        ("prscs", "prscs.method.sample"),
        ("sbayesrc", "sbayesrc.method.sample"),
    ],
)
def test_a_finished_fit_is_not_repeated_after_an_interruption(populations, tmp_path, monkeypatch, name, long_work):
    def interrupt(*_, **__):
        raise InterruptedError

    trait, cache = Trait(populations[0]), TaskCache(tmp_path / "cache", Digests(tmp_path / "digests.json"))
    problem = trait.problem(tuning=populations[0].tuning(trait.y))
    first = fit(name, problem, Tasks(1, cache=cache), ldpred2_auto_chains=2)
    monkeypatch.setattr(f"analysis.methods.{long_work}", interrupt)
    again = fit(name, problem, Tasks(2, cache=cache), ldpred2_auto_chains=2)
    np.testing.assert_array_equal(again.weights, first.weights)
    other = replace(problem.gwas, table=problem.gwas.table.assign(beta=lambda table: 1.1 * table["beta"]))
    with pytest.raises(InterruptedError):
        fit(name, replace(problem, gwas=other), Tasks(1, cache=cache), ldpred2_auto_chains=2)


def annotation_gains(population, seed, **options):
    """In R², from five annotations of which one marks the causal variants, and from five random ones."""
    marks = np.random.default_rng([seed, 1]).random((len(population.variants), 6)) < 0.1
    trait = Trait(population, seed, causal=np.where(marks[:, 0], 0.5, 0.002))
    choices = (None, pd.DataFrame(marks[:, :5]), pd.DataFrame(marks[:, 1:]))
    r2 = [trait.r2(fit("sbayesrc", trait.problem(n=2000, annotations=each), **options)) for each in choices]
    return np.subtract(r2[1:], r2[0])


def test_informative_annotations_help_and_random_ones_do_not_hurt(populations):
    informative, random = annotation_gains(populations[0], 3, sbayesrc_iterations=1500)
    assert informative > 0.02
    assert random > -0.01


def test_sbayesrc_imputes_missing_statistics(populations):
    trait = Trait(populations[0])
    whole = trait.problem()
    known = np.arange(len(whole.gwas.table)) % 3 > 0
    result = fit("sbayesrc", replace(whole, gwas=whole.gwas.where(known)))
    assert result.parameters["variants_imputed"] == np.sum(~known)
    assert "only 67% of the LD reference's variants" in result.note
    assert trait.r2(result) > 0.75 * trait.r2(fit("sbayesrc", whole))


@pytest.mark.parametrize("name", ["prscs", "sbayesrc"])
def test_pitfall_18_poor_ld_costs_accuracy_but_still_predicts(populations, name):
    trait = Trait(populations[0])
    panels = (populations[0].ld(), populations[0].ld(400), populations[1].ld())
    right, small, wrong = (trait.r2(fit(name, trait.problem(ld=ld))) for ld in panels)
    assert small > right - 0.02
    assert 0.3 * right < wrong < right


def test_pitfall_19_sbayesrc_gives_a_reason_when_it_cannot_fit(populations):
    problem = Trait(populations[0]).problem()
    for change, reason in (({"beta": 0.0, "n": 1e6}, "too little signal"), ({"eaf": 2.0}, "no variant passed")):
        gwas = replace(problem.gwas, table=problem.gwas.table.assign(**change))
        with pytest.raises(NotFitted, match=reason):
            fit("sbayesrc", replace(problem, gwas=gwas), sbayesrc_iterations=3000)


@pytest.mark.parametrize("name", ["prscs", "sbayesrc"])
def test_real_ld_with_more_variants_than_people(reference, tmp_path, name):
    genotypes = open_genotypes(reference / "data/genotypes/1kg_eur_22regions/1000G.subset.{chrom}.bed")
    index = np.flatnonzero(genotypes.variants["chrom"].isin(["1", "2"]))
    calls = genotypes.calls(index)
    common = np.abs(calls.mean(axis=1) - 1) < 0.9
    variants, calls = genotypes.variants.iloc[index[common]].reset_index(drop=True), calls[common]
    ld = panel_ld(tmp_path / "ld", variants.assign(variant=variants.index, block=variants["chrom"]), calls)
    assert np.diff(ld.bounds).min() > ld.n_people

    rng, n, sd = np.random.default_rng(1), 20_000, calls.std(axis=1)
    unit = (calls - calls.mean(axis=1, keepdims=True)) / (sd[:, None] * np.sqrt(ld.n_people))
    effects = 0.03 * sparse_effects(np.full(len(unit), 0.02), rng)
    marginal = np.concatenate(
        [
            rows @ (effects[part] @ rows + rng.standard_normal(ld.n_people) / np.sqrt(n))
            for part in map(ld.rows, ld.blocks)
            for rows in [unit[part]]
        ]
    )
    gwas = gwas_on(ld, marginal / sd, 1 / (sd * np.sqrt(n)), n, calls.mean(axis=1) / 2)
    result = fit(name, Problem(gwas, 0.05, seed=1))
    assert np.corrcoef(result.weights @ calls[result.variants], effects @ unit)[0, 1] > 0.85


ARCHITECTURES = {"sparse": {"causal": 0.01, "h2": 0.15}, "polygenic": {"causal": 0.5}, "disease": {"binary": True}}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", ["prscs", "prscsx", "sbayesrc"])
def test_as_accurate_as_the_reference_program(populations, tmp_path, name, architecture):
    if not os.environ.get(bayesian_peers.VARIABLES[name]):
        pytest.skip(f"{bayesian_peers.VARIABLES[name]} does not name a copy of the program")
    trait, other = (Trait(population, 4, **ARCHITECTURES[architecture]) for population in populations)
    problem = trait.problem()
    if name == "prscsx":  # the program takes minutes for more than a few blocks
        both = tuple(gwas.where(gwas.table["block"] < 5) for gwas in (problem.gwas, other.problem(n=2000).gwas))
        problem = replace(problem, by_ancestry=both)
    command, read_weights = getattr(bayesian_peers, name)(tmp_path, problem.by_ancestry or problem.gwas)
    subprocess.run(command, check=True, capture_output=True)
    ours = fit_method(name, problem, DEFAULTS)
    theirs = replace(ours, weights=read_weights()[ours.variants].to_numpy())
    scores = np.array([ours.weights, theirs.weights]) @ populations[0].calls[ours.variants, :2000]
    agreement, scale = np.corrcoef(scores)[0, 1], scores[0].std() / scores[1].std()
    print(
        f"{name} {architecture}: R² {trait.r2(ours):.4f}, peer {trait.r2(theirs):.4f}; r {agreement:.4f}, {scale:.3f}"
    )
    assert trait.r2(ours) > trait.r2(theirs) - 0.01
    assert agreement > 0.98
    assert scale == pytest.approx(1, abs=0.05)
