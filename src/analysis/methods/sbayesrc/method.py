"""SBayesRC (Zheng et al. 2024): a mixture of five effect sizes, whose shares may depend on annotations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.genetics.ld.low_rank import KEPT_VARIANCE
from analysis.genetics.ld.store import within_memory
from analysis.methods.base import (
    Fit,
    Gwas,
    NotFitted,
    Problem,
    SomeValues,
    annotation_matrix,
    as_one_task,
    refuse_collapsed,
    runs,
)
from analysis.methods.sbayesrc.likelihood import Likelihood, Roots, chances, held_share, likelihood
from analysis.methods.sbayesrc.prior import with_intercept
from analysis.methods.sbayesrc.sampler import CLASS_VARIANCES, SbayesrcChain, sample
from analysis.methods.sbayesrc.statistics import eigen_blocks, imputed, leading_eigen, passing_qc
from analysis.runtime.settings import Count, Fraction
from analysis.runtime.tasks import SERIAL, Tasks

WIDER_CUTOFFS = (0.8, 0.7, 0.6)
_TRAINING_SHARE = 0.9
_TUNING_SWEEPS, _TUNING_BURN_IN = 150, 100
_GAIN_TO_SWITCH = 1.25
_VISIBLE_CHI2 = 2  # what the largest class adds at least; were it less, a small GWAS could not tell the classes apart
_LOW_COVERAGE = 0.7
_SMALLEST_SEGMENT, _MOST_SEGMENTS = 40_000, 24  # a smaller one is swept in less time than a thread takes to start it


def fit(problem: Problem, *, iterations: Count = 3000, cutoffs: SomeValues[Fraction] = (0.995, 0.99, 0.95, 0.9)) -> Fit:
    """It needs no people: the eigenvalue cut-off is tuned on pseudo-statistics made from the GWAS itself."""
    observed = passing_qc(problem.gwas)
    if observed.table.empty:
        raise NotFitted("no variant passed its checks of frequency, sample size and standard error")
    rough_h2 = max(problem.starting_h2, _VISIBLE_CHI2 / CLASS_VARIANCES[-1] / observed.median_n)
    chain = partial(
        _fit_passing, observed, problem.annotations, rough_h2, iterations, sorted(set(cutoffs), reverse=True)
    )
    return as_one_task(partial(chain, problem.rng("sbayesrc")), problem.tasks)


def _fit_passing(
    observed: Gwas,
    annotations: pd.DataFrame | None,
    rough_h2: float,
    sweeps: int,
    cutoffs: list[float],
    rng: np.random.Generator,
    threads: Tasks,
) -> Fit:
    ld, burn_in = observed.ld, sweeps // 3
    loaders = within_memory(threads, np.diff(ld.bounds).max(), ld.ranks.max()) if ld.low_rank else threads
    gwas = imputed(observed, loaders)
    chain_of = partial(_chain, gwas, loaders, rng=rng, rough_h2=rough_h2, threads=threads.jobs)
    candidates = _tune_cutoff(gwas, cutoffs, chain_of, rng, loaders) if len(cutoffs) > 1 else None
    cutoff = cutoffs[0] if candidates is None else candidates.loc[candidates["chosen"], "cutoff"].item()
    design = with_intercept(annotation_matrix(annotations, gwas.variants))
    chain = chain_of(gwas.marginal, gwas.n, cutoff, design, sweeps=sweeps, burn_in=burn_in)
    h2 = float(chain.h2[burn_in:].mean())
    if np.isfinite(chain.mean).all():
        refuse_collapsed(h2, observed, candidates)
    if _diverged(chain, gwas):
        raise NotFitted("it diverged: the LD reference may not match the GWAS", candidates)
    parameters = {
        "cutoff": float(cutoff),
        "h2": h2,
        "annotations": design.shape[1] - 1,
        "variants_imputed": int(gwas.table["imputed"].sum()),
        "variants_removed": int(chain.removed.sum()),
    }
    trace = pd.DataFrame(
        {"chain": 0, "iteration": np.arange(1, sweeps + 1), "h2": chain.h2, "p": chain.in_model / len(chain.mean)}
    )
    coverage = len(observed.table) / len(gwas.ld.variants)
    note = (
        f"only {coverage:.0%} of the LD reference's variants had usable statistics" if coverage < _LOW_COVERAGE else ""
    )
    return Fit(gwas.variants, chain.mean * gwas.scale, parameters, candidates, trace, note=note)


def _chain(
    gwas: Gwas, loaders: Tasks, marginal: np.ndarray, n: np.ndarray, cutoff: float, design: np.ndarray, **settings: Any
) -> SbayesrcChain:
    """Sample given these statistics in place of the GWAS's own. `settings` are those of `sample`."""

    def likelihood_of(piece: Gwas) -> Likelihood:
        eigen = ((values, vectors) for _, values, vectors in eigen_blocks(piece, cutoff))
        parts = runs(piece.table["block"].to_numpy())
        return likelihood(np.array(piece.table["y"]), np.array(piece.n), parts, eigen, gwas.ld.low_rank)

    def roots_of(piece: Gwas) -> Roots:
        blocks = piece.table["block"].to_numpy()
        return Roots(gwas.ld, np.unique(blocks), chances(np.array(piece.table["y"]), runs(blocks), held_share(gwas.ld)))

    given = Gwas(gwas.table[["block"]].assign(y=marginal, n=n), gwas.ld)
    pieces = given.pieces(max(_SMALLEST_SEGMENT, len(marginal) // _MOST_SEGMENTS + 1))
    roots = [roots_of(piece) for piece in pieces if gwas.ld.low_rank]
    return sample(loaders.map(likelihood_of, pieces, "SBayesRC's LD"), design, roots=roots, **settings)


def _diverged(chain: SbayesrcChain, gwas: Gwas) -> bool:
    return not np.sum(chain.mean**2) <= gwas.divergence_limit


def _tune_cutoff(
    gwas: Gwas, cutoffs: list[float], chain_of: Callable[..., SbayesrcChain], rng: np.random.Generator, threads: Tasks
) -> pd.DataFrame:
    """Return `Fit.candidates` for descending `cutoffs`. Where the smallest wins, smaller ones are tried as well."""
    training, validation = split_statistics(gwas, rng, threads)
    intercept, n = with_intercept(np.empty((len(training), 0))), _TRAINING_SHARE * gwas.n

    def accuracy(cutoff: float) -> float:
        chain = chain_of(training, n, cutoff, intercept, sweeps=_TUNING_SWEEPS, burn_in=_TUNING_BURN_IN)
        if _diverged(chain, gwas):
            return np.nan
        return float(chain.mean @ validation / np.linalg.norm(chain.mean)) if chain.mean.any() else 0.0

    scores = {cutoff: accuracy(cutoff) for cutoff in cutoffs}
    if preferred_cutoff(scores) == cutoffs[-1]:
        scores |= {cutoff: accuracy(cutoff) for cutoff in WIDER_CUTOFFS if cutoff < cutoffs[-1]}
    table = pd.DataFrame({"cutoff": list(scores), "accuracy": list(scores.values())})
    return table.assign(diverged=table["accuracy"].isna(), chosen=table["cutoff"] == preferred_cutoff(scores))


def preferred_cutoff(scores: dict[float, float]) -> float:
    """Return the largest cut-off, unless another scores clearly better. A diverged one scores NaN."""
    ranked = pd.Series(scores).fillna(-np.inf)
    largest, best = max(scores), ranked.idxmax()
    switch = ranked[best] > max(_GAIN_TO_SWITCH * ranked[largest], 0) or np.isneginf(ranked[largest])
    return float(best) if switch else largest


def split_statistics(gwas: Gwas, rng: np.random.Generator, threads: Tasks = SERIAL) -> tuple[np.ndarray, np.ndarray]:
    """Return marginal effects as if from nine tenths of the GWAS's people, and from the other tenth."""
    normal, blocks = rng.standard_normal(len(gwas.table), np.float32), gwas.table["block"].to_numpy()

    def correlated(part: slice) -> np.ndarray:
        values, vectors = leading_eigen(gwas.ld, int(blocks[part.start]), KEPT_VARIANCE)
        return (np.sqrt(values) * normal[part][: len(values)]) @ vectors

    noise = np.concatenate(threads.map(correlated, runs(blocks), "Decomposing LD"))
    training = gwas.marginal + np.sqrt((1 / _TRAINING_SHARE - 1) / gwas.n) * noise
    return training, (gwas.marginal - _TRAINING_SHARE * training) / (1 - _TRAINING_SHARE)
