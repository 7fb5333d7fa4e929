"""Matrices of scores that share part of their error, with the true genetic values behind them."""

import numpy as np
import pandas as pd
from scipy.special import ndtr
from support.scored_samples import scored_sample

from analysis.evaluation.agreement.sets import score_matrix


def matrix_of(sample, verdicts=None, **about_scores):
    for name, values in ({"publication": None, "date": pd.NaT} | about_scores).items():
        sample.scores[name] = values
    return score_matrix(sample, 100 * ndtr(sample.z), verdicts)


def correlated_scores(rng, genetic, accuracy, names):
    """`accuracy` is one number, or one per person. Half of each score's error is common to all."""
    shared = rng.normal(size=len(genetic))
    errors = {name: (shared + rng.normal(size=len(genetic))) / np.sqrt(2) for name in names}
    return {name: accuracy * genetic + np.sqrt(1 - accuracy**2) * error for name, error in errors.items()}


def simulated_matrix(rng, n, *, heritability=0.4, prevalence=None, names="abcdef", controls_kept=1):
    """Scores are less accurate in AFR. Age adds to the liability. Returns the matrix and the table of truth."""
    genetic, age, african = rng.normal(size=n), rng.uniform(30, 80, n), rng.random(n) < 0.3
    y = np.sqrt(heritability) * genetic + np.sqrt(1 - heritability) * rng.normal(size=n) + 0.03 * age
    keep = np.ones(n, bool)
    if prevalence:
        y = y > np.quantile(y, 1 - prevalence)
        keep = y | (rng.random(n) < controls_kept)
    scores = correlated_scores(rng, genetic[keep], np.where(african[keep], 0.3, 0.6), names)
    people = {"age": age[keep], "ancestry": np.where(african[keep], "AFR", "EUR")}
    sample = scored_sample(y[keep], scores, prevalence=prevalence, **people)
    return matrix_of(sample), sample.people[["id"]].assign(**sample.keys, genetic_value=genetic[keep])
