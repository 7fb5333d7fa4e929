"""PRS-CSx (Ruan et al. 2022): PRS-CS for several ancestries at once, which share each variant's shrinkage."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Problem, Values
from analysis.methods.prscs.method import choose_phi, describe, phi_values, posterior
from analysis.methods.tuning import Tuning, mixing_weights
from analysis.runtime.settings import Count, Positive


def fit(
    problem: Problem,
    *,
    phi: Values[Positive] = (),
    iterations: Count = 1000,
    thin: Count = 5,
    combine: Literal["tuning", "meta"] = "tuning",
    target_people: Count = 200,
) -> Fit:
    """The ancestries' effects are combined by regression on the tuning people, or else by posterior precision.

    An ancestry with an effective size of `target_people` among the tuning people also gets a regression of its own.
    """
    ancestries, values = problem.by_ancestry, phi_values(problem, phi)
    models = [posterior(problem, ancestries, value, iterations * len(ancestries), thin) for value in values]
    variants, tuning = np.unique(models[0].effects["variant"]), problem.tuning if combine == "tuning" else None
    if tuning is None:
        combined = [Fit(variants, _by_precision(model.effects)) for model in models]
    else:
        combined = [_by_regression(model.effects, problem, tuning, target_people) for model in models]
    chosen, best = choose_phi(problem, variants, np.column_stack([each.weights for each in combined]), values)

    parameters = describe(models[best], values[best]) | {"combine": "meta" if tuning is None else "tuning"}
    fell_back = "with no people to tune on, the ancestries were weighted by posterior precision"
    return replace(
        chosen,
        parameters=parameters | combined[best].parameters,
        trace=models[best].trace,
        note=fell_back if parameters["combine"] != combine else chosen.note,
        by_ancestry=combined[best].by_ancestry,
    )


def _by_precision(effects: pd.DataFrame) -> np.ndarray:
    position = np.unique(effects["variant"], return_inverse=True)[1]
    precision = 1 / effects["variance"]
    return np.bincount(position, effects["mean"] * precision) / np.bincount(position, precision)


def _by_regression(effects: pd.DataFrame, problem: Problem, tuning: Tuning, target_people: int) -> Fit:
    means = effects.set_index(["variant", "population"])["mean"].unstack(fill_value=0.0).sort_index()
    variants, weights = means.index.to_numpy(), means.to_numpy()
    scores = tuning.scores(variants, weights, problem.tasks)

    def mixed(mix: np.ndarray) -> Fit:
        named = {f"mix_{gwas.ancestry}": float(each) for gwas, each in zip(problem.by_ancestry, mix, strict=True)}
        return Fit(variants, weights @ mix, named)

    groups = tuning.groups(target_people)
    by_ancestry = {label: mixed(mixing_weights(tuning.where(mask), scores[mask])) for label, mask in groups.items()}
    return replace(mixed(mixing_weights(tuning, scores)), by_ancestry=by_ancestry)
