"""PolyPred (Weissbrod et al. 2022): fine-mapped effects, which travel across ancestries, mixed with SBayesRC's."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Gwas, NotFitted, Problem, SomeValues, annotation_matrix
from analysis.methods.polypred.polyfun import causal_priors
from analysis.methods.polypred.susie import credible_sets, fine_map
from analysis.methods.sbayesrc.method import fit as fit_sbayesrc
from analysis.methods.tuning import mixing_weights
from analysis.runtime.settings import Count, Fraction


def fit(
    problem: Problem,
    *,
    effects: Count = 10,
    iterations: Count = 3000,
    cutoffs: SomeValues[Fraction] = (0.995, 0.99, 0.95, 0.9),
) -> Fit:
    """Fine-map up to `effects` causal variants in each block. `iterations` and `cutoffs` are SBayesRC's."""
    assert problem.tuning is not None
    try:
        sbayesrc = fit_sbayesrc(problem, iterations=iterations, cutoffs=cutoffs)
    except NotFitted as failure:
        raise NotFitted("it builds on sbayesrc, which could not be fitted") from failure
    gwas, tasks = problem.gwas, problem.tasks
    priors = causal_priors(gwas, annotation_matrix(problem.annotations, gwas.variants))
    pieces = Gwas(gwas.table.assign(prior=priors), gwas.ld).pieces()
    mapped = tasks.map(partial(_fine_mapped, effects), pieces, "Fine-mapping", cached=True)
    fine_mapped = pd.Series(np.concatenate([weights for weights, _ in mapped]), gwas.variants)
    both = pd.concat([fine_mapped, pd.Series(sbayesrc.weights, sbayesrc.variants)], axis=1).fillna(0.0)
    variants, weights = both.index.to_numpy(), both.to_numpy()
    mix = mixing_weights(problem.tuning, problem.tuning.scores(variants, weights, tasks), non_negative=True)
    parameters = {
        "mix_fine_mapped": float(mix[0]),
        "mix_sbayesrc": float(mix[1]),
        "credible_sets": sum(sets for _, sets in mapped),
    }
    return Fit(variants, weights @ mix, parameters)


def _fine_mapped(effects: int, gwas: Gwas) -> tuple[np.ndarray, int]:
    """Return the posterior mean effects per allele, and the number of 95% credible sets."""
    marginal, n, priors = gwas.marginal, gwas.n, gwas.table["prior"].to_numpy()
    joint, sets = np.empty(len(marginal)), 0
    for part, matrix in gwas.blocks():
        root_n = np.sqrt(n[part].mean())
        result = fine_map(marginal[part] * root_n, matrix, priors[part], effects)
        joint[part] = result.mean / root_n
        sets += len(credible_sets(result, matrix))
    return joint * gwas.scale, sets
