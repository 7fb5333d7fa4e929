"""The methods notebook's defaults, and exact answers for tiny problems."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.source import open_genotypes
from analysis.methods.registry import METHODS
from analysis.runtime.tasks import SERIAL
from analysis.study.stages import Stage

NOTEBOOK = Stage("methods", Path(__file__).parents[2] / "notebooks" / "07_methods.ipynb")
DEFAULTS = NOTEBOOK.resolve({})


def options_by_method(parameters):
    """What the notebook passes to each method, given these parameters."""
    names = dict(parameters)
    exec("\n".join(NOTEBOOK.sources("code", "options")), names)
    return {name: names["options_of"](name) for name in METHODS}


def fit_method(name, problem, parameters=DEFAULTS, tasks=SERIAL):
    return METHODS[name].run(replace(problem, tasks=tasks), **options_by_method(parameters)[name])


def spike_and_slab_mean(marginal, ld, n, p, variance):
    """The posterior mean, summed over every set of causal variants. `variance` may differ by variant."""
    variance, means, log_weights = np.broadcast_to(variance, len(ld)), [], []
    for included in map(np.array, product([0, 1], repeat=len(ld))):
        prior = np.diag(included * variance)
        covariance = ld @ prior @ ld + ld / n
        solved = np.linalg.solve(covariance, marginal)
        means.append(prior @ ld @ solved)
        log_prior = np.log(np.where(included, p, 1 - p + 1e-300)).sum()
        log_weights.append(log_prior - (np.linalg.slogdet(covariance)[1] + marginal @ solved) / 2)
    return np.average(means, axis=0, weights=np.exp(log_weights - np.max(log_weights)))


def linked_calls(sizes, people, rng, persistence=0.9):
    """Independent blocks, in which each haplotype copies the variant before with this probability."""
    haplotypes = rng.random((sum(sizes), 2 * people)) < 0.4
    for j in np.setdiff1d(np.arange(sum(sizes)), np.cumsum([0, *sizes])):
        haplotypes[j] = np.where(rng.random(2 * people) < persistence, haplotypes[j - 1], haplotypes[j])
    return haplotypes.reshape(-1, people, 2).sum(axis=2).astype(np.int8)


def as_genotypes(prefix, calls, **columns):
    """The calls on disk, 10 kb apart on one chromosome unless `columns` say otherwise, and their variant table."""
    row = np.arange(len(calls))
    variants = pd.DataFrame({"variant": row, "chrom": "1", "pos": 10_000 * (row + 1), "rsid": [f"rs{j}" for j in row]})
    variants = variants.assign(**{"ref": "A", "alt": "G", "cm": np.nan} | columns)
    people = pd.DataFrame({"id": [f"p{i}" for i in range(calls.shape[1])]})
    return open_genotypes(write_bed(prefix, variants, people, [calls])), variants
