"""The simulated files, read back as any user's would be, against what was asked for."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.sumstats import read_sumstats
from analysis.formats.weights import read_weights
from analysis.runtime.tasks import Tasks
from analysis.simulate.biobank import simulate, write_biobank
from analysis.simulate.files import INDEX_DATE, Biobank
from analysis.simulate.settings import Simulation
from analysis.simulate.world import create_world

DISEASE = {"kind": "binary", "prevalence": 0.2}
SIMULATION = Simulation(
    genome={"variants": 1200, "chromosomes": 4, "region_variants": 40, "founders": 100},
    reference={"people": 200, "admixed": 0, "phased": True},
    cohorts={
        "main": {"people": 12_000, "ancestries": {"EUR": 6, "AFR": 3, "AMR": 1}, "relatives": 0.1},
        "noisy": {"role": "external", "people": 6000, "extra_noise": 1},
    },
    traits={
        "height": {"kind": "quantitative", "heritability": 0.5, "polygenicity": 0.5, "cross_ancestry_rg": 0.6}
        | {"age_effect": 0, "published": {"scores": 12, "gwas_n": (300, 20_000), "reversed": 2, "format": "table"}},
        "cells": {"kind": "quantitative", "heritability": 0, "large_variant": {"ancestry": "AFR", "variance": 0.2}},
        "heart": DISEASE
        | {"risk_factors": {"height": 0.4}, "rare_variants": {"carriers": 0.03}, "published": {"scores": 1}},
        "breast": DISEASE | {"sex": "female", "icd10": ["C50.9"], "icd9": ["174.9"]},
    },
)


@pytest.fixture(scope="module")
def world():
    return create_world(SIMULATION, seed=3)


@pytest.fixture(scope="module")
def files(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("biobank")
    write_biobank(world, folder)
    return Biobank(folder)


def truth(files, name):
    return pd.read_parquet(files.truth(name))


def people(files, cohort="main"):
    values = truth(files, "genetic_values").pivot(index="id", columns="trait", values="genetic_value")
    table = pd.read_csv(files.people(cohort)).merge(truth(files, "ancestry"))
    return table.join(values.add_prefix("true_"), on="id")


def dosages(files, cohort):
    genotypes = open_genotypes(files.genotypes(cohort))
    return genotypes.dosages(np.arange(genotypes.n_variants))


def panel(files, ancestry):
    return dosages(files, "reference")[:, pd.read_csv(files.people("reference"))["ancestry"] == ancestry]


@pytest.mark.parametrize(("cohort", "ancestry"), [("main", "EUR"), ("main", "AFR"), ("noisy", "EUR")])
def test_genetic_values_explain_the_stated_heritability(files, cohort, ancestry):
    group = people(files, cohort).query("ancestry == @ancestry")
    stated = truth(files, "heritability").set_index(["trait", "cohort", "ancestry"]).loc["height", cohort, ancestry]
    assert group["height"].corr(group["true_height"]) ** 2 == pytest.approx(stated["h2"], abs=0.03)
    if ancestry == "EUR":
        assert stated["h2"] == pytest.approx({"main": 0.5, "noisy": 0.25}[cohort], abs=1e-3)


def test_genotyped_variants_capture_the_stated_part_of_the_genetic_value(files):
    calls, value = dosages(files, "noisy").T, people(files, "noisy")["true_height"].to_numpy()
    centred = np.nan_to_num(calls - np.nanmean(calls, axis=0)).astype(float)
    weights = np.linalg.solve(centred.T @ centred + 1e-3 * np.eye(1200), centred.T @ value)
    unexplained = ((value - centred @ weights) ** 2).sum() / (len(value) - 1200) / value.var()
    stated = truth(files, "heritability").query("trait == 'height' and cohort == 'noisy'").iloc[0]
    assert stated["h2_snp"] < 0.99 * stated["h2"]
    assert 1 - unexplained == pytest.approx(stated["h2_snp"] / stated["h2"], abs=0.01)


def test_fst_is_ordered_as_between_continents(files):
    p = {name: panel(files, name).mean(axis=1) / 2 for name in ("AFR", "EAS", "EUR", "SAS")}
    hudson = {name: ((q - p["EUR"]) ** 2).sum() / (q + p["EUR"] - 2 * q * p["EUR"]).sum() for name, q in p.items()}
    assert 0.02 < hudson["SAS"] < 0.06 < hudson["EAS"] < hudson["AFR"] < 0.2


def test_ld_is_shortest_in_afr_and_falls_with_distance(files):
    def mean_r2(ancestry, lag):
        calls = panel(files, ancestry)
        return np.mean(np.diagonal(np.corrcoef(calls[np.abs(calls.mean(axis=1) - 1) < 0.8]), lag) ** 2)

    assert mean_r2("AFR", 1) < mean_r2("EUR", 1)
    assert mean_r2("AFR", 6) < 0.8 * mean_r2("EUR", 6)  # about 30 kb: the gap opens with distance
    assert mean_r2("EUR", 1) > 2 * mean_r2("EUR", 10) > 4 * mean_r2("EUR", 60)


def test_relatives_have_the_kinship_that_their_table_gives(files):
    pairs, calls = pd.read_csv(files.kinship("main")), dosages(files, "main")
    ids = pd.Index(people(files)["id"])
    first, second = (calls[:, ids.get_indexer(pairs[side])] for side in ("ID1", "ID2"))
    king = 0.5 - np.nansum((first - second) ** 2, axis=0) / (2 * ((first == 1).sum(axis=0) + (second == 1).sum(axis=0)))
    assert len(pairs) == 600
    assert pd.Series(king).groupby(pairs["Kinship"]).mean().to_dict() == pytest.approx(
        {0.125: 0.125, 0.25: 0.25}, abs=0.02
    )


def test_admixed_people_carry_the_alleles_of_their_true_sources(files):
    table, calls = people(files), dosages(files, "main")
    admixed = (table["ancestry"] == "AMR").to_numpy()
    sources = np.column_stack([panel(files, name).mean(axis=1) for name in ("AMR", "EUR", "AFR")])
    estimated = np.linalg.lstsq(sources, np.nan_to_num(calls[:, admixed]))[0]
    true = table.loc[admixed, ["prop_AMR", "prop_EUR", "prop_AFR"]]
    assert true.mean().tolist() == pytest.approx([0.5, 0.4, 0.1], abs=0.02)
    assert all(np.corrcoef(row, true[name])[0, 1] > 0.7 for row, name in zip(estimated, true, strict=True))


def test_tracts_cover_each_haplotype_and_give_the_true_proportions(files, world):
    tracts = truth(files, "tracts")
    starts = world.variants.groupby("region").first()
    covered = tracts.merge(starts, on="chrom").query("start <= pos <= end")
    assert (covered.groupby(["id", "haplotype"]).size() == len(starts)).all()
    share = (covered["ancestry"] == "EUR").groupby(covered["id"]).mean()
    assert np.allclose(share, people(files).set_index("id").loc[share.index, "prop_EUR"])


def test_effects_follow_the_architecture(files, world):
    effects = truth(files, "effects").query("trait == 'height'")
    assert len(effects) == len(world.variants) // 2
    assert effects["genotyped"].mean() == pytest.approx(0.8, abs=0.05)
    assert effects["effect_EUR"].corr(effects["effect_AFR"]) == pytest.approx(0.6, abs=0.08)
    causal = world.effects["height"].any(axis=1)
    assert causal[world.annotations["conserved"] == 1].mean() > 1.4 * causal.mean()


def test_few_of_the_causal_variants_carry_half_of_the_variance(files):
    traits = truth(files, "architecture").set_index("trait")
    assert traits.at["cells", "half_h2_variants"] <= 1
    # Equal normal effects would give 12%; unequal frequencies give fewer.
    assert 0.05 < traits.at["height", "half_h2_variants"] / traits.at["height", "causal_variants"] < 0.13


def test_the_large_variant_matters_in_one_ancestry(files):
    variance = people(files).groupby("ancestry")["true_cells"].var()
    assert variance["AFR"] == pytest.approx(0.2, abs=0.03)
    assert variance["EUR"] < 0.02


def test_a_disease_has_its_prevalence_and_starts_earlier_at_high_risk(files):
    for cohort in ("noisy", "main"):
        table = people(files, cohort)
        assert table["heart"].mean() == pytest.approx(0.2, abs=0.015)
    cases = table.query("heart == 1")
    assert cases["heart_onset"].between(0, cases["exit_age"]).all()
    assert table.query("heart == 0")["heart_onset"].isna().all()
    assert cases["heart_onset"].corr(cases["true_heart"]) < -0.1
    assert table["heart"].corr(table["height"]) > 0.2
    assert (table["exit_age"] > table["entry_age"]).all()
    assert table.groupby("died")["age"].mean().diff()[1] > 5


def test_a_coded_disease_of_one_sex_is_only_in_the_records(files):
    table = people(files).set_index("id")
    records = pd.read_csv(files.diagnoses("main"), dtype={"code": str}, parse_dates=["date"]).join(table, on="id")
    cases = records.query("code != 'Z00.0'")
    age = cases["age"] + (cases["date"] - pd.Timestamp(INDEX_DATE)).dt.days / 365.25
    assert "breast" not in table
    assert set(cases["sex"]) == {"female"}
    assert set(zip(cases["code"], cases["version"], strict=True)) == {("C50.9", 10), ("174.9", 9)}
    assert cases["id"].nunique() / (table["sex"] == "female").sum() == pytest.approx(0.2, abs=0.02)
    assert (age <= cases["exit_age"] + 1e-9).all()


def test_carriers_in_the_vcf_are_at_higher_risk(files):
    vcf = pd.read_csv(files.rare_genotypes("main"), sep="\t", skiprows=3, index_col="POS", dtype=str).iloc[:, 8:]
    listed = vcf.index.astype(int).isin(pd.read_csv(files.pathogenic_variants("heart"), sep="\t")["pos"])
    carrier, benign = ((vcf.to_numpy()[rows] != "0|0").any(axis=0) for rows in (listed, ~listed))
    disease = people(files)["heart"]
    assert carrier.mean() == pytest.approx(0.03, abs=0.005)
    assert disease[carrier].mean() > 0.4
    assert disease[benign].mean() < 0.3


def test_published_scores_improve_share_their_errors_and_may_be_reversed(files):
    value, scores = people(files, "noisy")["true_height"], pd.read_csv(files.scores("height", "noisy")).iloc[:, 1:]
    accuracy = scores.corrwith(value)
    assert (accuracy < 0).sum() == 2
    assert accuracy.abs().iloc[-4:].mean() > accuracy.abs().iloc[:4].mean() + 0.1
    errors = (scores * np.sign(accuracy)).apply(lambda score: score - value * score.cov(value) / value.var())
    assert errors.iloc[:, 0].corr(errors.iloc[:, 1]) > 0.2


def published_errors(published):
    """Return the scores of a trait with no genetic value, which are nothing but their GWAS' errors."""
    trait = {"kind": "quantitative", "heritability": 0, "published": published | {"per_publication": 1}}
    genome = {"variants": 400, "region_variants": 20, "founders": 20}
    return create_world(Simulation(genome=genome, cohorts={"a": {"people": 1}}, traits={"y": trait}), 1).published["y"]


def test_published_gwas_share_their_errors_as_far_as_they_overlap():
    def correlation(overlap):
        weights = published_errors({"scores": 12, "gwas_n": (1000, 1000), "coverage": (1, 1), "overlap": overlap})
        return np.corrcoef(weights.T)[np.triu_indices(12, 1)].mean()

    none, half, whole = map(correlation, (0, 0.5, 1))
    assert abs(none) < 0.05 < 0.2 * whole < half < 0.6 * whole


def test_a_published_score_has_a_variant_even_if_none_passes_its_threshold():
    assert np.count_nonzero(published_errors({"scores": 30, "coverage": (0.02, 0.02)}), axis=0).min() == 1


def test_a_published_weight_file_predicts_its_trait(files):
    weights = read_weights(files.weights("heart", "published_01"))
    variants = open_genotypes(files.genotypes("noisy")).variants.reset_index().merge(weights, on="rsid")
    score = variants["weight"].to_numpy() @ np.nan_to_num(dosages(files, "noisy")[variants["index"]])
    assert (variants["alt"] == variants["effect_allele"]).all()
    assert np.corrcoef(score, people(files, "noisy")["true_heart"])[0, 1] > 0.3


def test_calls_go_missing_at_the_stated_rate(files):
    assert np.isnan(dosages(files, "main")).mean() == pytest.approx(0.002, rel=0.3)


def test_plink_reads_the_phased_vcf_as_the_same_genotypes(files, needs_program, tmp_path):
    command = [needs_program("plink2"), "--vcf", files.haplotypes("reference"), "--make-bed", "--out", tmp_path / "x"]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "x.bed").read_bytes() == files.genotypes("reference").read_bytes()


def test_files_depend_on_the_seed_and_not_on_the_jobs(tmp_path):
    small = Simulation(
        genome={"variants": 80, "region_variants": 20, "founders": 20},
        reference={"people": 5},
        cohorts={"one": {"people": 60, "ancestries": {"EUR": 1, "AMR": 1}, "phased": True}},
        traits={"heart": SIMULATION.traits["heart"].model_copy(update={"risk_factors": {}})},
    )

    def written(seed, jobs):
        folder = tmp_path / f"{seed}-{jobs}"
        write_biobank(create_world(small, seed, Tasks(jobs)), folder, Tasks(jobs))
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}

    assert written(1, 1) == written(1, 3) != written(2, 1)


def test_the_outside_gwas_estimates_the_marginal_effects_with_its_stated_error(tmp_path):
    traits = {"null": {"kind": "quantitative", "heritability": 0}, "height": {"kind": "quantitative"}}
    genome = {"variants": 600, "region_variants": 20, "founders": 30}
    biobank = simulate(tmp_path, cohorts={"main": {"people": 8000}}, traits=traits, genome=genome, reference=None)
    assert read_sumstats(biobank.gwas("null")).eval("beta / se").std() == pytest.approx(1, abs=0.12)
    gwas, genotypes = read_sumstats(biobank.gwas("height")), open_genotypes(biobank.genotypes())
    calls = pd.DataFrame(genotypes.dosages(np.arange(600)).T, columns=genotypes.variants["rsid"])[gwas["rsid"]]
    height = pd.read_csv(biobank.people())["height"]
    z_in_cohort = calls.corrwith(height).to_numpy() * np.sqrt(20_000)
    assert np.polyfit(gwas.eval("beta / se"), z_in_cohort, 1)[0] == pytest.approx(1, abs=0.1)


def test_admixed_people_mix_african_and_european_alleles_and_environments(tmp_path):
    cohorts = {"main": {"people": 6000, "ancestries": {"admixed": 1}}}
    traits = {"y": {"kind": "quantitative", "polygenicity": 0.3, "age_effect": 0, "ancestry_effects": {"AFR": 1}}}
    genome = {"variants": 1200, "chromosomes": 4, "region_variants": 40, "founders": 50, "african_share": 0.7}
    files = simulate(tmp_path, cohorts=cohorts, traits=traits, genome=genome, gwas_n=None)
    table = people(files)
    assert table[["prop_AFR", "prop_EUR"]].mean().tolist() == pytest.approx([0.7, 0.3], abs=0.01)
    sources = np.column_stack([panel(files, name).mean(axis=1) for name in ("AFR", "EUR")])
    estimated = np.linalg.lstsq(sources, np.nan_to_num(dosages(files, "main")))[0][0]
    assert np.corrcoef(estimated, table["prop_AFR"])[0, 1] > 0.85
    assert table["true_y"].corr(table["prop_AFR"]) == pytest.approx(0, abs=1e-6)
    assert np.polyfit(table["prop_AFR"], table["y"], 1)[0] == pytest.approx(1, abs=0.2)
    assert table["true_y"].var() / (table["true_y"].var() + 0.6) == pytest.approx(
        truth(files, "heritability")["h2"].item(), abs=0.03
    )
    assert set(truth(files, "tracts")["ancestry"]) == {"AFR", "EUR"}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    cohort = {"people": 20_000, "sites": 4, "batches": 5, "faulty_variants": 0.2, "follow_up": (10, 12)}
    cohort |= {"age": (30, 55), "missing": {"smoking": 0.05, "bmi": 0.1}}
    traits = {
        "bmi": {"kind": "quantitative", "heritability": 0, "age_effect": 0, "site_effect": 0.3},
        "heart": DISEASE | {"male_effect": 0.4, "risk_factors": {"smoking": 0.3, "bmi": 0.2}, "clinical_score": "pce"},
    }
    genome = {"variants": 100, "region_variants": 20, "founders": 30}
    folder = tmp_path_factory.mktemp("clinic")
    return simulate(folder, cohorts={"main": cohort}, traits=traits, genome=genome, reference=None, gwas_n=None)


def test_a_faulty_batch_gives_false_associations_that_go_when_it_is_adjusted_for(clinic):
    table, calls = people(clinic), pd.DataFrame(dosages(clinic, "main").T)
    assert table.groupby("site")["bmi"].mean().std(ddof=0) == pytest.approx(0.3, abs=0.03)
    assert table["batch"].value_counts().to_dict() == dict.fromkeys(range(1, 6), 4000)
    within = calls - calls.groupby(table["batch"]).transform("mean")
    z, adjusted = (each.corrwith(table["bmi"]).abs() * np.sqrt(len(table)) for each in (calls, within))
    assert 0.05 < (z > 4).mean() < 0.3  # a fifth are faulty, and the rarer of them move little
    assert adjusted.max() < 4


def test_the_clinical_score_is_a_ten_year_risk_and_is_blank_without_its_factors(clinic):
    table = people(clinic)
    assert table[["smoking", "bmi"]].isna().mean().tolist() == pytest.approx([0.05, 0.1], abs=0.01)
    assert table["pce"].isna().equals(table[["smoking", "bmi"]].isna().any(axis=1))
    well = table.dropna(subset="pce").query("not heart_onset <= age")
    by_half = well.assign(onset=well["heart_onset"] <= well["age"] + 10).groupby(pd.qcut(well["pce"], 2))
    assert by_half["onset"].mean().tolist() == pytest.approx(by_half["pce"].mean().tolist(), rel=0.15)
