"""Whole studies on public data, from the study file to the report."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

from analysis.formats import read_weights


@pytest.fixture
def finished(tmp_path, run_study):
    def run(study):
        (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
        process, folder = run_study(tmp_path / "study.yml")
        assert process.returncode == 0, process.stderr
        assert "<strong>Question.</strong>" in (folder / "report" / "index.html").read_text()
        return folder

    return run


def r2_on_test_people(folder):
    rows = pd.read_csv(folder / "tables" / "performance.csv")
    return rows.query("metric == 'r2' and split == 'test' and group == 'all'").set_index("score")


def test_height_weights_give_the_same_scores_in_plink(reference, finished, needs_program, tmp_path):
    bed = reference / "data/genotypes/1kg_eur_chr22/1000G_eur_chr22.bed"
    gwas = {
        "file": str(reference / "data/sumstats/paired/ukb_height_chr22.fastGWA.gz"),
        "ancestry": "EUR",
        "build": "GRCh37",
    }
    folder = finished(
        {
            "cohorts": {"europeans": {"genotypes": str(bed), "build": "GRCh37", "public": True}},
            "traits": {"height": {"kind": "quantitative", "gwas": [gwas]}},
        }
    )
    scores = pd.read_parquet(folder / "private" / "scores")
    assert set(scores["score"]) == {"joint", "ldpred2_auto", "prscs", "sbayesrc"}
    for name, ours in scores.groupby("score", observed=True):
        weights = read_weights(folder / "weights" / "height" / "all" / f"{name}.txt.gz")
        weights[["rsid", "effect_allele", "weight"]].to_csv(tmp_path / "w.txt", sep="\t", index=False, header=False)
        command = [needs_program("plink2"), "--bfile", bed.with_suffix(""), "--out", tmp_path / "plink"]
        subprocess.run([*command, "--score", tmp_path / "w.txt", "cols=scoresums"], check=True, capture_output=True)
        theirs = pd.read_csv(tmp_path / "plink.sscore", sep="\t").rename(columns=lambda name: name.lstrip("#"))
        expected = theirs.set_index("IID")["SCORE1_SUM"][ours["id"].astype(str)]
        assert expected.std() > 0
        np.testing.assert_allclose(ours["raw"], expected, rtol=1e-5, atol=1e-5 * expected.std())


def test_mice_from_gwas_to_test_r2(reference, finished, tmp_path):
    bed = reference / "data/genotypes/mouse_hs1940/mouse_hs1940.bed"
    mice = pd.read_csv(bed.with_suffix(".fam"), sep=r"\s+", header=None, usecols=[1, 5], names=["IID", "cd8"])
    mice.to_csv(tmp_path / "mice.csv", index=False)
    folder = finished(
        {
            "cohorts": {"mice": {"genotypes": str(bed), "people": "mice.csv", "public": True}},
            "traits": {"cd8": {"kind": "quantitative", "column": "cd8", "gwas": [{"cohort": "mice"}]}},
            "parameters": {
                "ancestry": {"kinship_threshold": None},
                "gwas": {"min_people": 500},
                "methods": {"names": ["pt", "ldpred2", "ldpred2_auto"]},
            },
        }
    )
    assert (r2_on_test_people(folder).loc[["pt", "ldpred2", "ldpred2_auto"], "ci_low"] > 0).all()
    assert r2_on_test_people(folder).loc["ldpred2", "estimate"] > 0.15
    assert "kinship rule is off" in (folder / "report" / "02_ancestry.html").read_text()


def test_both_ldpred2_forms_match_bigsnpr_on_the_peer_benchmark(reference, finished):
    data = reference / "peer-benchmark"
    cohort = {"genotypes": str(data / "cohort.pgen"), "people": str(data / "people.csv"), "split_column": "split"}
    gwas = {"file": str(data / "gwas.tsv.gz"), "ancestry": "EUR", "build": "GRCh37"}
    folder = finished(
        {
            "cohorts": {"cohort": cohort | {"build": "GRCh37", "public": True}},
            "traits": {"y": {"kind": "quantitative", "column": "y", "gwas": [gwas]}},
            "parameters": {"methods": {"names": ["ldpred2", "ldpred2_auto"], "ldpred2_auto_chains": 4}},
        }
    )
    r2 = r2_on_test_people(folder)["estimate"]
    assert r2["ldpred2"] >= 0.262 - 0.01
    assert r2["ldpred2_auto"] >= 0.259 - 0.01
