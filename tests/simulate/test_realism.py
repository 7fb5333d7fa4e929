"""The study files' simulations beside the real data and the papers from which their settings come."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.chunks import standardised
from analysis.simulate.biobank import simulate
from analysis.study.loading import load_project
from analysis.study.stages import bundled

HAPMAP3 = 1_100_000


def study(name):
    return load_project(bundled("params") / f"{name}.yml")


def whole_genome_sizes(name):
    """Return the size of each cohort's GWAS in each group, as on a whole genome."""
    project = study(name)
    simulation, sizes = project.study.simulate, {}
    shares = {"discovery": 1, "development": project.parameters["ancestry"]["split_shares"]["discovery"], "external": 0}
    for key, cohort in simulation.cohorts.items():
        people = cohort.people * shares[cohort.role] * HAPMAP3 / simulation.genome.variants
        sizes |= {
            (key, group): people * part / sum(cohort.ancestries.values()) for group, part in cohort.ancestries.items()
        }
    return sizes


@pytest.mark.parametrize("name", ["demo", "all_of_us_paper"])
def test_each_variant_has_the_signal_of_uk_biobank_and_all_of_us(name):
    published = {("national", "EUR"): 407_810, ("diverse", "EUR"): 111_850, ("diverse", "AMR"): 33_330}
    sizes = whole_genome_sizes(name)
    assert {key: sizes[key] for key in published} == pytest.approx(published, rel=0.03)


def test_each_variant_has_the_signal_of_the_ensemble_papers_median_meta_analysis():
    assert sum(whole_genome_sizes("ensemble_paper").values()) == pytest.approx(42_768 + 821_539, rel=0.05)


def mean_ld_score(path):
    genotypes = open_genotypes(path)
    variants, n = genotypes.variants, genotypes.n_people
    values, scores = standardised(genotypes, np.arange(len(variants)), np.arange(n)), []
    place = variants["chrom"].astype(int).to_numpy() * 1e9 + variants["pos"].to_numpy()
    for start in range(0, len(values), 500):
        rows, near = slice(start, start + 500), slice(max(start - 700, 0), start + 1200)
        r2 = (values[rows] @ values[near].T / n) ** 2
        scores += [((r2 - (1 - r2) / (n - 2)) * (abs(place[rows, None] - place[near]) < 1e6)).sum(axis=1)]
    return np.concatenate(scores)[values.any(axis=1)].mean()


@pytest.mark.slow
def test_the_demos_ld_scores_are_those_of_hapmap3_variants(reference, tmp_path):
    genome, traits = study("demo").study.simulate.genome, {"y": {"kind": "quantitative"}}
    files = simulate(tmp_path, genome=genome, cohorts={"a": {"people": 378}}, traits=traits, gwas_n=None)
    real = mean_ld_score(next((reference / "data" / "genotypes" / "1kg_eur_chr22").glob("*.bed")))
    assert mean_ld_score(files.genotypes()) == pytest.approx(real, rel=0.15)


@pytest.mark.slow
def test_published_scores_are_as_accurate_and_as_correlated_as_real_ones(reference, tmp_path):
    simulation = study("agreement_paper").study.simulate
    keys = dict(simulation) | {"cohorts": {"primary": simulation.cohorts["primary"]}}
    files = simulate(tmp_path, **keys, gwas_n=None)
    people, scores = pd.read_csv(files.people()), pd.read_csv(files.scores("chd")).drop(columns="id")
    z = scores.groupby(people["ancestry"]).transform(lambda score: (score - score.mean()) / score.std())
    fits = [smf.logit("chd ~ z + age + sex", people.assign(z=z[name])).fit(disp=False) for name in z]
    odds = np.sort(np.exp([fit.params["z"] for fit in fits]))
    assert odds[1] < 1
    assert odds[[2, -1]] == pytest.approx([1.10, 1.46], abs=0.07)

    def median_correlation(table):
        return np.median(table.corr().to_numpy()[np.triu_indices(table.shape[1], 1)])

    real = pd.read_csv(reference / "data" / "agreement" / "CAD_ref_ntile.csv", index_col=0).select_dtypes("number")
    assert median_correlation(z) == pytest.approx(median_correlation(real), abs=0.04)
