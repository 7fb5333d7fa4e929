"""LD and the tuned PRS methods against bigsnpr: CPU time, and accuracy on three architectures.

Our times include scoring the tuning people and choosing a model; bigsnpr's do not. Its SCT is the stacking alone.
"""

import json
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import bench_bayesian
import harness
import numpy as np
import pandas as pd
import peer_problem

import prsbook as prs
from analysis.formats.genotypes.bed import write_bed
from analysis.formats.p_values import neg_log10_p
from analysis.genetics.ld.store import LdStore
from analysis.methods.base import Fit, NotFitted
from analysis.methods.ld_check import check_against_ld
from analysis.methods.registry import METHODS

sys.path.append(str(harness.ROOT / "tests"))
from support.methods import DEFAULTS, fit_method

COMPARED = ["lassosum2", "ldpred2", "ldpred2_auto", "maxct", "sct"]
PARAMETERS = DEFAULTS | {"ldpred2_auto_chains": 4}


@dataclass(frozen=True)
class Case:
    name: str
    data: peer_problem.PeerProblem


def simulated(name: str, data: peer_problem.PeerProblem, causal: int, h2: float, prevalence: float = 0) -> Case:
    """New effects on the same genotypes. The GWAS is of outcomes drawn apart from those that tune and test."""
    rng, problem = np.random.default_rng(causal), data.problem
    calls = data.genotypes.calls(problem.gwas.variants).astype(np.float32)
    calls -= calls.mean(axis=1, keepdims=True)
    genetic = rng.standard_normal(causal) @ calls[rng.choice(len(calls), causal, replace=False)]
    outcomes = genetic / genetic.std() * np.sqrt(h2) + rng.normal(0, np.sqrt(1 - h2), (2, len(genetic)))
    studied, y = (outcomes > np.quantile(outcomes, 1 - prevalence)).astype(float) if prevalence else outcomes
    n, variance = len(studied), calls.var(axis=1)
    beta = calls @ studied / (n * variance)
    se = np.sqrt((studied.var() / variance - beta**2) / (n - 2))
    unit, n_eff = (studied.var(), 4 * studied.var() * n) if prevalence else (1, n)
    table = problem.gwas.table.assign(
        beta=beta / unit, se=se / unit, n=float(n_eff), neg_log10_p=neg_log10_p(beta / se)
    )
    tuning = replace(problem.tuning, y=y[problem.tuning.people], binary=bool(prevalence))
    problem = replace(problem, gwas=replace(problem.gwas, table=table), h2=h2, tuning=tuning)
    return Case(name, replace(data, problem=problem, people=data.people.assign(y=y)))


def run_bigsnpr(folder: Path, cases: list[Case]) -> None:
    if not (rscript := harness.peer("Rscript", "PRSBOOK_RSCRIPT")):
        return
    first = cases[0].data
    variants, people = first.problem.gwas.variants, first.problem.tuning.people
    calls = first.genotypes.calls(variants, people)
    write_bed(folder / "tuning", first.genotypes.variants.iloc[variants], first.genotypes.people.iloc[people], [calls])
    for case in cases:
        problem = case.data.problem
        gwas = problem.gwas.table.rename(columns={"se": "beta_se", "n": "n_eff"})
        gwas.to_csv(folder / f"{case.name}.gwas.csv", index=False)
        given = {"y": problem.tuning.y.tolist(), "binary": problem.tuning.binary, "h2": problem.starting_h2}
        (folder / f"{case.name}.json").write_text(json.dumps(given | {"chains": PARAMETERS["ldpred2_auto_chains"]}))
    script = Path(__file__).with_name("bigsnpr_methods.R")
    harness.timed_command([rscript, script, folder, *(case.name for case in cases)])


def compare(case: Case, ld: LdStore, folder: Path) -> dict[str, tuple[harness.Timing, float | None]]:
    """Fit each method on our own blocks, and print its time and accuracy beside bigsnpr's."""
    given, times, rows = case.data.problem.gwas, peer_times(case, folder), {}
    problem = replace(case.data.problem, gwas=check_against_ld(given.table, ld).gwas)
    strongest = problem.gwas.where(problem.gwas.table["neg_log10_p"].rank(ascending=False) <= 50)
    for name in COMPARED:
        with suppress(NotFitted):
            fit_method(name, replace(problem, gwas=strongest), PARAMETERS)  # compiles
        ours = harness.timed(partial(fit_method, name, problem, PARAMETERS))
        fit: Fit = ours.result
        note = f"test R² {case.data.test_r2(fit.variants, fit.weights):.4f}"
        if times:
            theirs = pd.read_csv(folder / f"{case.name}.weights.csv")[name].to_numpy()
            note += f" against {case.data.test_r2(given.variants, theirs):.4f}"
            weights = pd.Series(fit.weights, fit.variants).reindex(given.variants, fill_value=0)
            note += f"; weights correlate {np.corrcoef(weights, theirs)[0, 1]:.3f}"
        harness.report(f"{METHODS[name].title}, {case.name}", ours, "bigsnpr", times.get(name), note)
        rows[name] = ours, times.get(name)
    return rows


def peer_times(case: Case, folder: Path) -> dict[str, float]:
    file = folder / f"{case.name}.times.json"
    return json.loads(file.read_text()) if file.exists() else {}


def build_ld(data: peer_problem.PeerProblem, folder: Path, variants: int | None = None) -> LdStore:
    rows = data.problem.gwas.ld.variants.drop(columns="block").iloc[:variants]
    people = data.genotypes.people["id"].iloc[data.problem.tuning.people]
    return prs.ld(data.genotypes, variants=rows, people=people, min_maf=0, folder=folder / "found", jobs=1)


def speed(data: peer_problem.PeerProblem, folder: Path) -> None:
    case = Case("benchmark", data)
    run_bigsnpr(folder, [case])
    build_ld(data, folder, 100)  # compiles
    ld, peer_ld = harness.timed(partial(build_ld, data, folder)), peer_times(case, folder).get("ld")
    harness.report(f"LD of {ld.result.bounds[-1]:,} variants, finding the blocks", ld, "bigsnpr", peer_ld)
    parts = [(ld, peer_ld), *(row for name, row in compare(case, ld.result, folder).items() if name != "ldpred2_auto")]
    parts += [bench_bayesian.prscs(data, folder), bench_bayesian.sbayesrc(data, folder)]
    ours = harness.Timing(sum(timing.wall for timing, _ in parts), sum(timing.cpu for timing, _ in parts))
    peers = [cpu for _, cpu in parts]
    harness.report("LD and the six methods", ours, "the peers", sum(peers) if all(peers) else None)


def other_architectures(data: peer_problem.PeerProblem, folder: Path) -> None:
    count = len(data.problem.gwas.table)
    cases = [
        simulated("sparse", data, causal=count // 400, h2=0.1),
        simulated("polygenic_disease", data, causal=count // 4, h2=0.3, prevalence=0.2),
    ]
    run_bigsnpr(folder, cases)
    ld = build_ld(data, folder)
    for case in cases:
        compare(case, ld, folder)


def main(long: bool, segments: int | None) -> None:
    """Quick: one of the benchmark's 46 segments. Long: all of them, and two more architectures on two segments."""
    cases = [(speed, segments), (other_architectures, 2)] if long else [(speed, segments or 1)]
    for work, blocks in cases:
        with tempfile.TemporaryDirectory() as scratch:
            if data := peer_problem.load(Path(scratch), blocks):
                work(data, Path(scratch))


if __name__ == "__main__":
    harness.run(main, segments="how many of the benchmark's 46 independent segments to time")
