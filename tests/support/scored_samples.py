"""`Sample`s built directly, for testing evaluation code without a run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.evaluation.ensemble import ensemble, ensemble_inputs
from analysis.evaluation.performance import EvaluationSettings, Evaluator
from analysis.evaluation.sample import Sample
from analysis.runtime.seeds import stream

YARDSTICK = EvaluationSettings(
    pcs=4, min_cases=10, interval="delong", n_boot=1000, top_percents=[20], rank_normal=False, seed=1
)


def scored_sample(
    y, scores, *, fitted=(), trait="chd", cohort="biobank", role="development", prevalence=None, **people
):
    """`scores` maps labels to values; `people` are further columns, such as ancestry, split, age or pc1."""
    y, z = np.asarray(y, float), pd.DataFrame(scores)
    columns = {"id": np.arange(len(y)).astype(str), "y": y, "ancestry": "unassigned", "split": None} | people
    described = pd.DataFrame(
        {
            "score": [label.rpartition("/")[2] for label in z],
            "discovery": [label.rpartition("/")[0] or "all" for label in z],
            "origin": ["fitted" if label in fitted else "table" for label in z],
            "comparator": False,
        },
        index=z.columns,
    )
    kind = "binary" if np.isin(y[~np.isnan(y)], (0, 1)).all() else "quantitative"
    return Sample(trait, cohort, role, kind, prevalence, pd.DataFrame(columns), z, z, described)


def adjusted_auc(sample, label):
    return Evaluator(sample, YARDSTICK).measure(label, ["auc"])["auc"].estimate


def graded_sample(rng, accuracies, *, n=4000, binary=True, **settings):
    """Each score has the given correlation with a genetic value that sets 30% of the liability's variance."""
    genetic = rng.normal(size=n)
    liability = np.sqrt(0.3) * genetic + np.sqrt(0.7) * rng.normal(size=n)
    scores = {label: r * genetic + np.sqrt(1 - r**2) * rng.normal(size=n) for label, r in accuracies.items()}
    return scored_sample(liability > 1 if binary else liability, scores, **settings)


def fit_ensemble(sample, recipe, settings, jobs=1):
    """Fit on the ensemble split, as the notebook does."""
    training, grid = sample.split("ensemble").with_outcome(), recipe.grid
    fitted = ensemble(
        ensemble_inputs(training, recipe.methods, recipe.min_coverage),
        training.outcome(),
        training.pcs(settings.pcs),
        training.ancestry,
        min_cases=settings.min_cases,
        min_coverage=recipe.min_coverage,
        n_alphas=len(grid.alphas),
        n_penalties=len(grid.penalties),
        penalty_range=grid.penalties,
        folds=grid.folds,
        recalibrate=recipe.recalibrate,
        seed=stream(settings.seed, "ensemble", sample.trait),
        jobs=jobs,
    )
    return fitted if fitted.optimism is None else replace(fitted, optimism=fitted.optimism.rename(sample.people["id"]))
