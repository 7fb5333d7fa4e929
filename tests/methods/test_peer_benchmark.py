import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.methods import DEFAULTS, fit_method

import prsbook as prs
from analysis.formats import read_sumstats
from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.harmonise import harmonise
from analysis.genetics.heritability.ldsc import heritability
from analysis.genetics.qc import alt_frequencies
from analysis.methods.base import Problem
from analysis.methods.ld_check import check_against_ld
from analysis.methods.tuning import Tuning

# Test R² of the reference programs, from the benchmark's README.
PEERS = {
    "maxct": 0.231,
    "sct": 0.247,
    "lassosum2": 0.252,
    "ldpred2": 0.262,
    "ldpred2_auto": 0.259,
    "prscs": 0.239,
    "sbayesrc": 0.259,
}
PEER_WITH_RANDOM_ANNOTATIONS = 0.256


@pytest.mark.slow
def test_accuracy_on_the_peer_benchmark(reference):
    folder = reference / "peer-benchmark"
    genotypes, people = open_genotypes(folder / "cohort.pgen"), pd.read_csv(folder / "people.csv")
    variants = genotypes.variants.rename_axis("variant").reset_index()
    tuned_on, tested_on = (np.flatnonzero(people["split"] == name) for name in ("tuning", "test"))
    frequencies = alt_frequencies(genotypes, variants["variant"].to_numpy(), tuned_on)
    tuning, test = (
        Tuning(genotypes, rows, people["y"].to_numpy()[rows], False, np.empty((len(rows), 0)), frequencies)
        for rows in (tuned_on, tested_on)
    )
    ld = prs.ld(genotypes, variants=variants, people=genotypes.people["id"].iloc[tuned_on])
    gwas = check_against_ld(harmonise(read_sumstats(folder / "gwas.tsv.gz"), variants).kept, ld).gwas
    z, ld_score = gwas.table["beta"] / gwas.table["se"], ld.variants["ld_score"].to_numpy()[gwas.table["row"]]
    problem = Problem(gwas, heritability(z.to_numpy(), gwas.n, ld_score).h2.estimate, 1, tuning=tuning)

    def r2(name, problem):
        started = time.process_time()
        fit = fit_method(name, problem, DEFAULTS | {"ldpred2_auto_chains": 4})
        [result] = test.accuracy(test.scores(fit.variants, fit.weights[:, None]))
        print(f"{name}: test R² {result:.4f}, {time.process_time() - started:.1f} CPU s")
        return result

    ours = {name: r2(name, problem) for name in [*PEERS, "pt", "nps", "polypred"]}
    marks = np.random.default_rng(1).random((len(variants), 96)) < 0.1
    annotated = r2("sbayesrc", replace(problem, annotations=pd.DataFrame(marks.astype(np.float32))))
    assert [name for name, theirs in PEERS.items() if ours[name] < theirs - 0.01] == []
    assert annotated > PEER_WITH_RANDOM_ANNOTATIONS - 0.01
    assert ours["nps"] > ours["pt"]
    assert ours["polypred"] > ours["sbayesrc"] - 0.01
