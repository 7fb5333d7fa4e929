"""LDpred2-auto: LDpred2's sampler, learning p, h² and how effects depend on frequency. It needs no tuning people."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from analysis.genetics.ld.packed import PADDING, STEPS, PackedLd, pack
from analysis.methods.base import Fit, Gwas, NotFitted, Problem, refuse_collapsed
from analysis.methods.ldpred2.auto_sampler import State, sample
from analysis.runtime.settings import Count, CountOrZero, Share

_TRACED = ["h2", "p", "alpha"]


@dataclass(frozen=True)
class PackedGwas:
    """Every sweep visits the whole genome, so all blocks are held at once: in 16 bits, and shared by the chains."""

    gwas: Gwas
    ld: PackedLd = field(compare=False)
    mean_ld_score: float


@dataclass(frozen=True)
class AutoChain:
    effects: np.ndarray  # posterior means, standardised
    trace: np.ndarray  # sweeps x (h2, p, alpha), NaN once the chain has diverged
    span: float  # the range of its fitted marginal effects; NaN if it diverged


def fit(
    problem: Problem,
    *,
    chains: Count = 30,
    burn_in: CountOrZero = 500,
    iterations: Count = 200,
    shrinkage: Share = 0.95,
    sign_guard: bool = True,
) -> Fit:
    """Run chains from different shares of causal variants, and average those whose fitted effects range widest."""
    gwas, starts = problem.gwas, np.geomspace(1e-4, 0.2, chains)
    work = partial(_run_chain, load(gwas), problem.starting_h2, burn_in, iterations, shrinkage, sign_guard)
    items = [(float(p), problem.rng("ldpred2_auto", number)) for number, p in enumerate(starts)]
    results = problem.tasks.local().map(work, items, "LDpred2-auto", cached=True)

    span, traces = np.array([chain.span for chain in results]), np.array([chain.trace for chain in results])
    learnt = pd.DataFrame(traces[:, burn_in:].mean(axis=1), columns=_TRACED)
    candidates = learnt.assign(starting_p=starts, accuracy=np.nan, diverged=np.isnan(span), chosen=False)
    if candidates["diverged"].all():
        raise NotFitted(f"all {chains} chains diverged: the LD reference may not match the GWAS", candidates)
    kept = span >= 0.95 * np.nanquantile(span, 0.95)
    effects = np.mean([chain.effects for chain, good in zip(results, kept, strict=True) if good], axis=0, dtype=float)
    steps = pd.MultiIndex.from_product([range(chains), range(1, traces.shape[1] + 1)], names=["chain", "iteration"])
    trace = pd.DataFrame(traces.reshape(-1, len(_TRACED)), steps, _TRACED).reset_index()
    parameters = {**learnt[kept].mean().to_dict(), "chains_kept": int(kept.sum())}
    refuse_collapsed(parameters["h2"], gwas, candidates)
    failed = int(candidates["diverged"].sum())
    note = f"{failed} of {chains} chains diverged and were left out" if failed else ""
    return Fit(gwas.variants, effects * gwas.scale, parameters, candidates.assign(chosen=kept), trace, note=note)


def load(gwas: Gwas) -> PackedGwas:
    sizes = np.unique(gwas.table["block"], return_counts=True)[1].tolist()
    ld = pack(sizes, (matrix for _, matrix in gwas.blocks()))
    squares = sum(np.square(block, dtype=float).sum() for block in np.split(ld.values, ld.offsets[1:-1]))
    return PackedGwas(gwas, ld, float(squares) / STEPS**2 / len(gwas.table))


def _run_chain(
    genome: PackedGwas,
    h2: float,
    burn_in: int,
    iterations: int,
    shrinkage: float,
    sign_guard: bool,
    start: tuple[float, np.random.Generator],
) -> AutoChain:
    gwas, (p, rng) = genome.gwas, start
    log_variance = -2 * np.log(gwas.scale)
    log_variance = (log_variance - log_variance.mean()).astype(np.float32)  # centred, so the trait's unit is no matter
    trace, sums = np.full((burn_in + iterations, len(_TRACED)), np.nan), np.zeros((2, len(gwas.table)), np.float32)
    about = (genome.mean_ld_score, gwas.divergence_limit, log_variance)
    sample(genome.ld, starting_state(gwas), *about, h2, p, float(shrinkage), sign_guard, burn_in, rng, trace, sums)
    effects, fitted = sums / iterations
    return AutoChain(effects, trace, np.nan if np.isnan(trace[-1, 0]) else float(np.ptp(fitted)))


def starting_state(gwas: Gwas) -> State:
    state = State(*np.zeros((len(State._fields), len(gwas.table) + PADDING), np.float32))
    state.marginal[:-PADDING], state.n[:-PADDING] = gwas.marginal, gwas.n
    return state
