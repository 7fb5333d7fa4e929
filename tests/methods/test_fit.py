"""`prs.fit` and `prs.heritability` as a user calls them: from files, with no study."""

import numpy as np
import pandas as pd
import pytest
from support.methods import as_genotypes

import prsbook as prs
from analysis.methods.base import refuse_collapsed
from analysis.methods.ld_check import check_against_ld


@pytest.fixture(scope="module")
def biobank():
    return prs.simulate(jobs=1)


@pytest.fixture(scope="module")
def genotypes(biobank):
    return prs.open_genotypes(biobank.genotypes())


@pytest.fixture(scope="module")
def europeans(biobank):
    return pd.read_csv(biobank.people(), index_col="id").query("ancestry == 'EUR'")


@pytest.fixture(scope="module")
def ld(genotypes, europeans):
    return prs.ld(genotypes, people=europeans.index)


@pytest.fixture(scope="module")
def gwas(biobank):
    return prs.read_sumstats(biobank.gwas("height"))


def by_allele(fit):
    weights = fit.weights.set_index("rsid")
    return weights["weight"].where(weights["effect_allele"] < weights["other_allele"], -weights["weight"]).sort_index()


def rewritten(genotypes, prefix):
    """The same people without the first 100 variants, and with every other variant counted by its other allele."""
    sites = genotypes.variants[100:]
    calls, swapped = genotypes.calls(sites.index.to_numpy()), sites.index % 2 == 0
    ref, alt = np.where(swapped, sites[["alt", "ref"]].T, sites[["ref", "alt"]].T)
    columns = {name: sites[name].to_numpy() for name in ("chrom", "pos", "rsid")}
    calls = np.where(swapped[:, None] & (calls >= 0), 2 - calls, calls).astype(np.int8)
    return as_genotypes(prefix, calls, ref=ref, alt=alt, **columns)[0]


def test_the_five_lines_give_a_score_that_predicts(genotypes, gwas, europeans):
    fit = prs.fit("sbayesrc", gwas, ld=prs.ld(genotypes))
    scores = prs.score(genotypes, fit.weights).iloc[:, 0]
    assert scores.corr(europeans["height"]) ** 2 > 0.25
    assert len(fit.dropped) + len(fit.checks["all"].gwas.table) == len(gwas)
    assert f"of {len(gwas)} variants" in repr(fit)


def test_alleles_row_order_build_and_threads_change_nothing(gwas, ld):
    turned = gwas.assign(effect_allele=gwas["other_allele"], other_allele=gwas["effect_allele"])
    turned = turned.assign(beta=-gwas["beta"], eaf=1 - gwas["eaf"], pos=gwas["pos"] + 7)[::-1]
    first, second = (prs.fit("prscs", each, ld=ld, iterations=50, jobs=jobs) for each, jobs in ((gwas, 1), (turned, 2)))
    pd.testing.assert_frame_equal(first.weights, second.weights)
    assert prs.heritability(turned, ld=ld).h2 == pytest.approx(prs.heritability(gwas, ld=ld).h2)


def test_z_scores_alone_give_the_effects_that_they_imply(gwas, ld):
    only_z = gwas.assign(z=gwas["beta"] / gwas["se"], beta=np.nan, se=np.nan, neg_log10_p=np.nan)
    first, second = (
        by_allele(prs.fit(lambda problem: problem.gwas.table["beta"], each, ld=ld)) for each in (gwas, only_z)
    )
    assert (second / first).median() == pytest.approx(1, abs=0.01)
    assert first.corr(second) > 0.999


def test_tuning_genotypes_may_have_other_variants_and_alleles_than_the_ld(genotypes, gwas, ld, europeans, tmp_path):
    other, kept = rewritten(genotypes, tmp_path / "other"), genotypes.variants["rsid"][100:]
    height = europeans["height"].reindex(genotypes.people["id"])
    same = prs.fit("pt", gwas[gwas["rsid"].isin(kept)], ld=ld, tuning=genotypes, outcome=height.iloc[::-1])
    moved = prs.fit("pt", gwas, ld=ld, tuning=other, outcome=height.set_axis(other.people["id"]))
    pd.testing.assert_series_equal(by_allele(moved), by_allele(same), check_index_type=False)
    assert moved.accuracy == pytest.approx(same.accuracy, abs=1e-4)
    assert (same.metric, same.accuracy > 0.15) == ("r2", True)


def test_each_ancestrys_ld_may_come_from_its_own_file(genotypes, gwas, ld, tmp_path):
    both, rest = {"EUR": gwas, "AFR": gwas}, genotypes.variants.rename_axis("variant").reset_index()[100:]
    stores = (
        prs.ld(genotypes, variants=rest[rest["rsid"].isin(prs.ld(genotypes).variants["rsid"])]),
        prs.ld(rewritten(genotypes, tmp_path / "g")),
    )
    first, second = (by_allele(prs.fit("prscsx", both, ld={"EUR": ld, "AFR": each}, iterations=200)) for each in stores)
    assert first.index.tolist() == second.index.tolist()
    assert first.corr(second) > 0.98


def test_a_function_is_a_method_with_options_of_its_own(gwas, ld):
    def top(problem, *, count=10):
        table = problem.gwas.table
        return table["beta"].where(table["neg_log10_p"].rank(method="first", ascending=False) <= count, 0)

    fit = prs.fit(top, gwas, ld=ld, count=3)
    strongest = gwas[~gwas["rsid"].isin(fit.dropped["rsid"])].nlargest(3, "neg_log10_p")
    assert sorted(fit.weights["rsid"]) == sorted(strongest["rsid"])
    with pytest.raises(TypeError, match="top has no option 'cuont'. Did you mean 'count'"):
        prs.fit(top, gwas, ld=ld, cuont=3)
    with pytest.raises(prs.NotFitted, match="every weight is zero"):
        prs.fit(top, gwas, ld=ld, count=0)
    with pytest.raises(prs.InputError, match="one weight for each row"):
        prs.fit(lambda problem: np.ones(3), gwas, ld=ld)


def test_annotations_reach_the_method_by_variant(biobank, gwas, ld):
    marked = pd.DataFrame({"rsid": ld.variants["rsid"][[20, 5]], "coding": [2.0, 1.0]})
    fit = prs.fit(
        lambda problem: problem.annotations["coding"].reindex(problem.gwas.variants, fill_value=0),
        gwas,
        ld=ld,
        annotations=marked,
    )
    assert fit.weights[["rsid", "weight"]].to_numpy().tolist() == marked[::-1].to_numpy().tolist()


@pytest.mark.parametrize(
    ("method", "keywords", "error", "message"),
    [
        ("sbayesr", {}, prs.InputError, "Did you mean 'sbayesrc'"),
        ("prscs", {"iteration": 5}, TypeError, "Did you mean 'iterations'"),
        ("prscs", {"anotations": None}, TypeError, "Did you mean 'annotations'"),
        ("prscs", {"iterations": 0}, prs.InputError, "iterations=0: .* greater than or equal to 1"),
        ("prscs", {"min_n_share": 2}, prs.InputError, "min_n_share=2"),
        ("prscs", {"ld": None}, prs.InputError, r"ld=prs\.ld"),
        ("pt", {}, prs.NotFitted, "needs people with the outcome"),
        ("pt", {"outcome": pd.Series([1.0])}, prs.InputError, "together"),
        ("prscsx", {}, prs.NotFitted, "two ancestries"),
    ],
)
def test_a_mistake_is_named(gwas, ld, method, keywords, error, message):
    with pytest.raises(error, match=message):
        prs.fit(method, gwas, **{"ld": ld} | keywords)


def test_bad_data_is_named(genotypes, gwas, ld, europeans):
    with pytest.raises(prs.InputError, match="indexed by the genotypes' IDs"):
        prs.fit("pt", gwas, ld=ld, tuning=genotypes, outcome=europeans["height"].reset_index(drop=True))
    with pytest.raises(prs.InputError, match="no sample size"):
        prs.fit("prscs", gwas.assign(n=np.nan), ld=ld)
    with pytest.raises(prs.InputError, match="another genome build"):
        prs.fit("prscs", gwas.assign(pos=gwas["pos"] + 7, rsid=None), ld=ld)
    with pytest.raises(prs.InputError, match="takes one GWAS"):
        prs.fit("prscs", {"a": gwas, "b": gwas}, ld={"a": ld, "b": ld})


def test_heritability_gives_the_liability_scale_and_counts_what_it_dropped(gwas, ld):
    result = prs.heritability(gwas, ld=ld, prevalence=0.1)
    assert result.ci_low < 0.45 < result.ci_high
    assert result.h2_liability == pytest.approx(result.h2 * 0.1**2 * 0.9**2 / 0.25 / 0.175498**2, rel=1e-4)
    assert result.variants + sum(result.dropped.values()) == len(gwas)
    assert np.isnan(prs.heritability(gwas[:20], ld=ld).h2)


def test_a_sampler_that_finds_far_less_than_the_gwas_shows_gives_no_weights(gwas, ld):
    checked = check_against_ld(gwas, ld).gwas
    assert 0.25 < checked.least_h2 < 0.6
    refuse_collapsed(0.1, checked)
    with pytest.raises(prs.NotFitted, match="collapsed"):
        refuse_collapsed(0.02, checked)
    with pytest.raises(prs.NotFitted, match="fell to zero"):
        refuse_collapsed(0.001, check_against_ld(gwas.assign(n=300), ld).gwas)
    noise = gwas.assign(beta=gwas["se"] * np.random.default_rng(1).standard_normal(len(gwas)))
    assert check_against_ld(noise, ld).gwas.least_h2 == 0


def test_each_ancestry_gets_the_fit_to_its_own_gwas_and_a_failure_is_named(gwas, ld):
    def marginal(problem):
        return problem.gwas.table["beta"]

    each = {"AFR": gwas.assign(beta=-gwas["beta"], n=5000), "EUR": gwas, "EAS": gwas.assign(beta=0.0, n=900)}
    fit = prs.fit(marginal, each, ld=dict.fromkeys(each, ld), by_ancestry=True)
    assert list(fit.by_ancestry) == ["EUR", "AFR"]
    assert by_allele(fit.by_ancestry["AFR"]).corr(by_allele(fit)) == pytest.approx(-1)
    assert fit.note == "no fit to EAS alone, as every weight is zero"

    pooled = prs.fit(
        marginal,
        each | {"all": gwas.assign(beta=1.2 * gwas["beta"])},
        ld=dict.fromkeys([*each, "all"], ld),
        by_ancestry=True,
    )
    assert (by_allele(pooled.by_ancestry["AFR"]) / by_allele(fit)).median() == pytest.approx((1.2 - 1) / 2)


def test_no_time_goes_on_an_ancestry_whose_gwas_is_noise(gwas, ld):
    noise = gwas.assign(beta=gwas["se"] * np.random.default_rng(1).standard_normal(len(gwas)), n=900)
    each = {"EUR": gwas, "AFR": gwas.assign(n=5000), "EAS": noise}
    fit = prs.fit("ldpred2_auto", each, ld=dict.fromkeys(each, ld), by_ancestry=True, chains=2, burn_in=50)
    assert list(fit.by_ancestry) == ["EUR", "AFR"] and "EAS alone, as its GWAS is too small" in fit.note


def test_an_ancestrys_tuning_people_choose_between_its_own_fit_and_the_pooled_one(genotypes, gwas, ld):
    def marginal(problem):
        return problem.gwas.table["beta"]

    other = gwas.assign(beta=gwas["se"] * np.random.default_rng(1).normal(0, 5, len(gwas)))
    outcome = prs.score(genotypes, prs.fit(marginal, gwas, ld=ld).weights).iloc[:, 0]
    ancestry = pd.Series(np.resize(["A", "B"], len(outcome)), outcome.index)
    for pooled, shares in ((gwas, {"B": 0}), (other, {"A": 1})):
        each, people = (
            {"all": pooled, "A": gwas, "B": other},
            {"tuning": genotypes, "outcome": outcome, "ancestry": ancestry},
        )
        fit = prs.fit(marginal, each, ld=dict.fromkeys(each, ld), by_ancestry=True, **people)
        assert {key: fit.by_ancestry[key].parameters["own_share"] for key in shares} == shares


def test_a_large_enough_ancestry_tunes_its_own_threshold_and_mix(genotypes, gwas, ld):
    """Group A's outcome follows the strongest variants of one GWAS, and B's all those of another."""
    ids, rng = genotypes.people["id"], np.random.default_rng(1)
    ancestry = pd.Series(np.repeat(["A", "B", "C"], [950, 950, 100]), ids)
    other = gwas.assign(beta=gwas["se"] * rng.standard_normal(len(gwas)), neg_log10_p=np.nan)
    given = {"tuning": genotypes, "ancestry": ancestry}

    def following(first, second):
        a, b = (prs.score(genotypes, each.weights).iloc[:, 0] for each in (first, second))
        return (a / a.std()).where(ancestry.reindex(a.index) == "A", b / b.std())

    any_outcome = pd.Series(rng.random(len(ids)), ids)
    ends = [prs.fit("pt", other, ld=ld, tuning=genotypes, outcome=any_outcome, thresholds=p) for p in (0.05, 1)]
    fit = prs.fit("pt", other, ld=ld, outcome=following(*ends), **given)
    chosen = {label: 10 ** -own.parameters["neg_log10_p"] for label, own in fit.by_ancestry.items()}
    assert chosen == pytest.approx({"A": 0.05, "B": 1})

    both = {"A": gwas, "B": other}
    outcome = following(*(prs.fit("prscs", each, ld=ld, iterations=100) for each in both.values()))
    fit = prs.fit("prscsx", both, ld={"A": ld, "B": ld}, outcome=outcome, iterations=100, **given)
    mix = {label: own.parameters for label, own in fit.by_ancestry.items()}
    assert mix["A"]["mix_A"] > 5 * abs(mix["B"]["mix_A"])
    assert mix["B"]["mix_B"] > 5 * abs(mix["A"]["mix_B"])
