"""Fitting a method for one GWAS to each ancestry's own GWAS and LD."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.genetics.heritability.estimates import heritability
from analysis.methods.base import Fit, Gwas, NotFitted, Problem
from analysis.methods.registry import METHODS, Method
from analysis.methods.tuning import Tuning
from analysis.runtime.tasks import Tasks

_FEWEST_TO_TUNE, _FEWEST_TO_WEIGH = 200, 50
_SIGNIFICANT_CHI2 = 30
_OWN_SHARES = np.linspace(0, 1, 5)


def fit_each_ancestry(method: Method, problem: Problem, options: dict[str, Any]) -> Fit:
    """Return the fit to `problem.gwas` with one for each ancestry. If it fails, the largest one's stands for it."""
    if not method.one_gwas and method in METHODS.values():
        return method.run(problem, **options)
    fits, notes = dict[str, Fit](), []
    for gwas in sorted(problem.by_ancestry, key=lambda part: -part.median_n):
        if fits and method in METHODS.values() and not _shows_signal(gwas):
            notes.append(f"no fit to {gwas.ancestry} alone, as its GWAS is too small to show any heritability")
            continue
        h2 = heritability(gwas.table, ld=gwas.ld).h2
        seed = int(problem.rng("ancestry", gwas.ancestry).integers(2**63))
        tuning = _people_of(problem.tuning, gwas.ancestry, _FEWEST_TO_TUNE) or problem.tuning
        try:
            alone = replace(problem, gwas=gwas, h2=h2, seed=seed, by_ancestry=(), tuning=tuning)
            fits[gwas.ancestry] = replace(method.run(alone, **options), by_ancestry={})
        except NotFitted as failure:
            notes.append(f"no fit to {gwas.ancestry} alone, as {failure}")
    try:
        pooled = fits.get(problem.gwas.ancestry) or method.run(problem, **options)
    except NotFitted as failure:
        if not fits:
            raise
        largest, pooled = next(iter(fits.items()))
        notes.append(f"the fit to {largest} stands for the pooled one, as {failure}")
    if not any(pooled is own for own in fits.values()):
        people = {key: _people_of(problem.tuning, key, _FEWEST_TO_WEIGH) for key in fits}
        fits = {key: _averaged(own, pooled, people[key], problem.tasks) for key, own in fits.items()}
    return replace(pooled, by_ancestry=fits, note="; ".join(filter(None, [pooled.note, *notes])))


def _shows_signal(gwas: Gwas) -> bool:
    """Say whether chi-square is clearly raised, over the genome or at one variant."""
    return gwas.least_h2 > 0 or bool((gwas.n * gwas.marginal**2).max() > _SIGNIFICANT_CHI2)


def _people_of(tuning: Tuning | None, ancestry: str, fewest: int) -> Tuning | None:
    mask = tuning.groups(fewest).get(ancestry) if tuning else None
    return tuning.where(mask) if tuning and mask is not None else None


def _averaged(own: Fit, pooled: Fit, tuning: Tuning | None, tasks: Tasks) -> Fit:
    """Average the two fits, in the shares that the ancestry's tuning people choose, or else equally.

    A small GWAS alone predicts worse than the pooled one, even though that is fitted with another group's LD.
    """
    both = pd.concat([pd.Series(each.weights, each.variants) for each in (own, pooled)], axis=1).fillna(0.0)
    variants, weights, share = both.index.to_numpy(), both.to_numpy(), 0.5
    if tuning:
        scores = tuning.scores(variants, weights, tasks) @ np.array([_OWN_SHARES, 1 - _OWN_SHARES])
        share = float(_OWN_SHARES[np.argmax(np.nan_to_num(tuning.accuracy(scores), nan=-1))])
    return Fit(variants, weights @ [share, 1 - share], own.parameters | {"own_share": share}, note=own.note)
