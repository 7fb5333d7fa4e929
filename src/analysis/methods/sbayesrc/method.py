"""SBayesRC (Zheng et al. 2024): a mixture of five effect sizes, whose shares may depend on annotations."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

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
from analysis.methods.sbayesrc.sampler import CLASS_VARIANCES, Likelihood, SbayesrcChain, likelihood, sample
from analysis.methods.sbayesrc.statistics import FULL_CUTOFF, eigen_blocks, imputed, leading_eigen, passing_qc
from analysis.runtime.settings import Count, Fraction
from analysis.runtime.tasks import SERIAL, Tasks

WIDER_CUTOFFS = (0.8, 0.7, 0.6)
_TRAINING_SHARE = 0.9
_TUNING_SWEEPS, _TUNING_BURN_IN = 150, 100
_GAIN_TO_SWITCH = 1.25
_VISIBLE_CHI2 = 2  # what the largest class adds at least; were it less, a small GWAS could not tell the classes apart
_LOW_COVERAGE = 0.7
_SMALLEST_SEGMENT, _MOST_SEGMENTS = 15_000, 24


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
    gwas = imputed(observed, threads)
    chain_of = partial(sample, rng=rng, rough_h2=rough_h2, threads=threads.jobs)
    candidates = _tune_cutoff(gwas, cutoffs, chain_of, rng, threads) if len(cutoffs) > 1 else None
    cutoff = cutoffs[0] if candidates is None else candidates.loc[candidates["chosen"], "cutoff"].item()
    matrix, burn_in = annotation_matrix(annotations, gwas.variants), sweeps // 3
    chain = chain_of(_segments(gwas, gwas.marginal, gwas.n, cutoff, threads), matrix, sweeps=sweeps, burn_in=burn_in)
    h2 = float(chain.h2[burn_in:].mean())
    if np.isfinite(chain.mean).all():
        refuse_collapsed(h2, observed, candidates)
    if _diverged(chain, gwas):
        raise NotFitted("it diverged: the LD reference may not match the GWAS", candidates)
    parameters = {
        "cutoff": float(cutoff),
        "h2": h2,
        "annotations": matrix.shape[1],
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


def _segments(gwas: Gwas, marginal: np.ndarray, n: np.ndarray, cutoff: float, threads: Tasks) -> list[Likelihood]:
    def of(piece: Gwas) -> Likelihood:
        eigen = ((values, vectors) for _, values, vectors in eigen_blocks(piece, cutoff))
        table = piece.table
        return likelihood(np.array(table["y"]), np.array(piece.n), runs(table["block"].to_numpy()), eigen)

    given = Gwas(gwas.table[["block"]].assign(y=marginal, n=n), gwas.ld)
    pieces = given.pieces(max(_SMALLEST_SEGMENT, len(marginal) // _MOST_SEGMENTS + 1))
    return threads.map(of, pieces, "SBayesRC's LD")


def _diverged(chain: SbayesrcChain, gwas: Gwas) -> bool:
    return not np.sum(chain.mean**2) <= gwas.divergence_limit


def _tune_cutoff(
    gwas: Gwas, cutoffs: list[float], chain_of: Callable[..., SbayesrcChain], rng: np.random.Generator, threads: Tasks
) -> pd.DataFrame:
    """Return `Fit.candidates` for descending `cutoffs`. Where the smallest wins, smaller ones are tried as well."""
    training, validation = split_statistics(gwas, rng, threads)
    no_annotations, n = annotation_matrix(None, gwas.variants), _TRAINING_SHARE * gwas.n

    def accuracy(cutoff: float) -> float:
        data = _segments(gwas, training, n, cutoff, threads)
        chain = chain_of(data, no_annotations, sweeps=_TUNING_SWEEPS, burn_in=_TUNING_BURN_IN)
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
        values, vectors = leading_eigen(gwas.ld, int(blocks[part.start]), FULL_CUTOFF)
        return (np.sqrt(values) * normal[part][: len(values)]) @ vectors

    noise = np.concatenate(threads.map(correlated, runs(blocks), "Decomposing LD"))
    training = gwas.marginal + np.sqrt((1 / _TRAINING_SHARE - 1) / gwas.n) * noise
    return training, (gwas.marginal - _TRAINING_SHARE * training) / (1 - _TRAINING_SHARE)
