"""PRS-CS, PRS-CSx and SBayesRC beside their reference programs, at equal iteration counts; NPS and PolyPred.

PRSBOOK_PRSCS and PRSBOOK_PRSCSX name PRScs.py and PRScsx.py, and PRSBOOK_PRSCS_PYTHON a Python with NumPy 1.26 for
them. PRSBOOK_SBAYESRC names the R library that holds SBayesRC. Both sides start from stored LD matrices, so SBayesRC's
time includes their eigendecomposition.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from peer_problem import PeerProblem, load

from analysis.genetics.ld.store import open_store
from analysis.methods.base import Problem
from analysis.methods.registry import METHODS

sys.path.append(str(harness.ROOT / "tests"))
from support import bayesian_peers
from support.methods import DEFAULTS, fit_method

WARM_UP = DEFAULTS | {"prscs_iterations": 2, "sbayesrc_iterations": 3, "sbayesrc_cutoffs": [0.995]}


def prscs(data: PeerProblem, folder: Path, iterations: int = 1000) -> tuple[harness.Timing, float | None]:
    return _compare("prscs", data, data.problem, folder / "prscs", (data.problem.gwas, iterations), iterations)


def prscsx(data: PeerProblem, folder: Path, iterations: int) -> tuple[harness.Timing, float | None]:
    """The benchmark has one ancestry, so it is given twice: the work is that of two, and the R² compares programs."""
    twice = tuple(replace(data.problem.gwas, ancestry=ancestry) for ancestry in ("EUR", "AFR"))
    problem = replace(data.problem, by_ancestry=twice, tuning=None)
    return _compare("prscsx", data, problem, folder / "prscsx", (twice, iterations), iterations)


def sbayesrc(data: PeerProblem, folder: Path, annotations: int = 0) -> tuple[harness.Timing, float | None]:
    """Annotations are random, each marking a tenth of the variants."""
    gwas, table = data.problem.gwas, None
    if annotations:
        marked = np.random.default_rng(1).random((len(gwas.table), annotations)) < 0.1
        table = pd.DataFrame(marked.astype(np.float32), gwas.variants)
    problem = replace(data.problem, annotations=table)
    return _compare("sbayesrc", data, problem, folder / f"sbayesrc{annotations}", (gwas, table, True))


def _ours(
    name: str, data: PeerProblem, problem: Problem, iterations: int | None = None
) -> tuple[harness.Timing, str, str]:
    """The timing, what was done, and the accuracy."""
    fit_method(name, problem, WARM_UP)
    if name == "sbayesrc":  # the store is opened afresh, without the eigenvectors of the warm-up
        problem = replace(problem, gwas=replace(problem.gwas, ld=open_store(problem.gwas.ld.folder)))
    timing = harness.timed(lambda: fit_method(name, problem, DEFAULTS | {"prscs_iterations": iterations or 1000}))
    work = f"{METHODS[name].title}, {len(problem.gwas.table):,} variants"
    work += "" if iterations is None else f", {iterations:,} iterations per ancestry"
    work += "" if problem.annotations is None else f", {problem.annotations.shape[1]} annotations"
    return timing, work, f"test R² {data.test_r2(timing.result.variants, timing.result.weights):.3f}"


def _compare(
    name: str, data: PeerProblem, problem: Problem, folder: Path, inputs: tuple, iterations: int | None = None
) -> tuple[harness.Timing, float | None]:
    (ours, work, note), title, peer_cpu = _ours(name, data, problem, iterations), METHODS[name].title, None
    if os.environ.get(bayesian_peers.VARIABLES[name]):
        command, read_weights = getattr(bayesian_peers, name)(folder, *inputs)
        peer_cpu = harness.timed_command(command).cpu
        if (folder / "cpu").exists():
            peer_cpu = float((folder / "cpu").read_text())
        weights = read_weights()
        note += f", peer {data.test_r2(weights.index.to_numpy(), weights.to_numpy()):.3f}"
    else:
        print(f"{title} was not found, so it is not timed: set {bayesian_peers.VARIABLES[name]} to an existing copy.")
    harness.report(work, ours, title, peer_cpu, note)
    return ours, peer_cpu


def _beside_our_sbayesrc(data: PeerProblem, baseline: harness.Timing) -> None:
    for name in ("nps", "polypred"):
        timing, work, note = _ours(name, data, data.problem)
        times = timing.cpu / baseline.cpu
        harness.report(work, timing, note=f"{note}; {times:.1f} times our SBayesRC's time in all")


def main(long: bool, segments: int | None) -> None:
    """bench_methods.py times PRS-CS. The program PRS-CSx is so slow that it gets a twelfth of the segments."""
    segments = segments or (46 if long else 6)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if (data := load(folder / "all", segments)) and (few := load(folder / "few", max(1, segments // 12))):
            _beside_our_sbayesrc(data, sbayesrc(data, folder)[0])
            sbayesrc(data, folder, annotations=96)
            prscsx(few, folder, 1000 if long else 125)


if __name__ == "__main__":
    harness.run(main, segments="how many of the benchmark's 46 independent segments to time")
