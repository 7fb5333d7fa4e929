"""Each person's stated accuracy against the truth, with a GWAS of one ancestry and people of three."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtri
from support.in_process import run_in_process
from support.populations import sites, write

import prsbook as prs
from analysis.evaluation.accuracy_calibration import calibrate_draws
from analysis.genetics.score_uncertainty import score_draws

VARIANTS, BLOCK = 1000, 10
# People, drift from the GWAS's frequencies, LD between neighbours, and the correlation of effects with the GWAS's.
GROUPS = {"EUR": (2000, 1e-4, 0.8, 1.0), "AFR": (1200, 0.12, 0.55, 0.8), "EAS": (600, 0.08, 0.8, 0.9)}


def genotypes_of(rng, n, frequencies, ld):
    latent = rng.standard_normal((VARIANTS, 2 * n), np.float32)
    for at in range(VARIANTS):
        if at % BLOCK:
            latent[at] = ld * latent[at - 1] + np.sqrt(1 - ld**2) * latent[at]
    return (latent < ndtri(frequencies)[:, None]).reshape(VARIANTS, n, 2).sum(axis=2, dtype=np.int8)


def biobank(folder, rng, gwas_n):
    """Write the cohort's genotypes, and return its people and a GWAS of other European people."""
    p = rng.uniform(0.1, 0.9, VARIANTS)
    effects, others = (rng.random(VARIANTS) < 0.2) * rng.normal(size=(2, VARIANTS))
    discovery = genotypes_of(rng, gwas_n, p, 0.8).astype(np.float32)
    unit = np.sqrt(0.35) / (effects @ discovery).std()
    y = unit * effects @ discovery + rng.normal(0, np.sqrt(0.65), gwas_n)
    centred = discovery - discovery.mean(axis=1, keepdims=True)
    squares = np.square(centred).sum(axis=1)
    beta = centred @ (y - y.mean()) / squares
    gwas = sites(VARIANTS).rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    gwas = gwas.assign(beta=beta, se=y.std() / np.sqrt(squares), eaf=discovery.mean(axis=1) / 2, n=gwas_n)
    calls, people = [], []
    for name, (n, drift, ld, rg) in GROUPS.items():
        own = rng.beta(p * (1 - drift) / drift, (1 - p) * (1 - drift) / drift).clip(0.01, 0.99)
        calls.append(genotypes_of(rng, n, own, ld))
        genetic = unit * (rg * effects + np.sqrt(1 - rg**2) * others) @ calls[-1]
        people.append(pd.DataFrame({"ancestry": name, "genetic": genetic, "ldl": genetic + rng.normal(0, 0.8, n)}))
    people = pd.concat(people, ignore_index=True).assign(id=lambda table: [f"p{k}" for k in table.index])
    return write(folder / "cohort", np.hstack(calls), ids=people["id"]), people, gwas


def true_accuracy(people, score):
    return people.assign(score=score).groupby("ancestry").apply(lambda each: each["score"].corr(each["genetic"]) ** 2)


def test_the_reports_accuracy_is_near_the_truth_in_each_ancestry(tmp_path):
    _, people, gwas = biobank(tmp_path, np.random.default_rng(0), 4000)
    people[["id", "ancestry", "ldl"]].to_csv(tmp_path / "people.csv", index=False)
    gwas.to_csv(tmp_path / "gwas.tsv", sep="\t", index=False)
    trait = {"kind": "quantitative", "column": "ldl", "gwas": [{"file": "gwas.tsv", "ancestry": "EUR"}]}
    study = {"cohorts": {"own": {"people": "people.csv", "genotypes": "cohort.bed", "public": True}}}
    study |= {"traits": {"ldl": trait}, "parameters": {"methods": {"names": ["prscs"]}}}
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "scoring", "individual_accuracy")
    stated = pd.read_csv(run / "tables" / "individual_accuracy.csv").set_index("group")["accuracy"]
    scores = pd.read_parquet(run / "private" / "scores").astype({"id": str}).set_index("id")["raw"]
    errors = stated[list(GROUPS)] - true_accuracy(people, scores[people["id"]].to_numpy())
    print(errors.round(3).to_dict())
    assert (errors.abs() < 0.15).all()  # of one trait; the median over many is held to 0.1 below


@pytest.mark.slow
def test_the_median_over_traits_is_within_a_tenth_in_each_ancestry(tmp_path):
    errors = []
    for seed, gwas_n in enumerate([1000, 2500, 6000, 15_000] * 4):
        genotypes, people, gwas = biobank(tmp_path, np.random.default_rng(seed), gwas_n)
        gwas.to_csv(tmp_path / "gwas.tsv", sep="\t", index=False)
        ld = prs.ld(genotypes, people=people["id"][people["ancestry"] == "EUR"], jobs=1)
        fitted = prs.fit("prscs", prs.read_sumstats(tmp_path / "gwas.tsv"), ld=ld, jobs=1)
        rows = pd.Index(gwas["rsid"]).get_indexer(fitted.weights["rsid"])
        scores = score_draws(genotypes, rows, fitted.draws, gwas["eaf"].to_numpy(float)[rows], people.index.to_numpy())
        calibration = calibrate_draws(scores, people["ancestry"], "EUR", people["ldl"].to_numpy(), people[[]])
        stated = {"calibrated": calibration.by_batch().mean(axis=1), "as published": 1 - scores.var(axis=1) / 0.35}
        means = pd.DataFrame(stated).groupby(people["ancestry"]).mean()
        errors.append(means.sub(true_accuracy(people, scores.mean(axis=1)), axis=0))
    by_group = pd.concat(errors).abs().groupby("ancestry").median()
    print(by_group.round(3), pd.concat(errors).groupby("ancestry").median().round(3))
    assert (by_group["calibrated"] < 0.1).all() and (by_group["as published"] > 0.1).all()
