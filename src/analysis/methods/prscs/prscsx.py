"""PRS-CSx (Ruan et al. 2022): PRS-CS for several ancestries at once, which share each variant's shrinkage."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Problem, Values
from analysis.methods.prscs.method import choose_phi, describe, phi_values, posterior
from analysis.methods.tuning import Tuning, mixing_weights
from analysis.runtime.settings import Count, Positive
from analysis.runtime.tasks import Tasks


def fit(
    problem: Problem,
    *,
    phi: Values[Positive] = (),
    iterations: Count = 1000,
    thin: Count = 5,
    combine: Literal["tuning", "meta"] = "tuning",
) -> Fit:
    """The ancestries' effects are combined by regression on the tuning people, or else by posterior precision."""
    ancestries, values = problem.by_ancestry, phi_values(problem, phi)
    models = [posterior(problem, ancestries, value, iterations * len(ancestries), thin) for value in values]
    variants = np.unique(models[0].effects["variant"])
    tuning = problem.tuning if combine == "tuning" else None
    if tuning is None:
        columns, mixes = [_by_precision(model.effects) for model in models], []
    else:
        columns, mixes = map(
            list, zip(*(_by_regression(model.effects, tuning, problem.tasks) for model in models), strict=True)
        )
    chosen, best = choose_phi(problem, variants, np.column_stack(columns), values)

    parameters = describe(models[best], values[best]) | {"combine": "meta" if tuning is None else "tuning"}
    if mixes:
        parameters |= {f"mix_{gwas.ancestry}": float(mix) for gwas, mix in zip(ancestries, mixes[best], strict=True)}
    fell_back = parameters["combine"] != combine
    note = (
        "with no people to tune on, the ancestries were weighted by posterior precision" if fell_back else chosen.note
    )
    return replace(chosen, parameters=parameters, trace=models[best].trace, note=note)


def _by_precision(effects: pd.DataFrame) -> np.ndarray:
    position = np.unique(effects["variant"], return_inverse=True)[1]
    precision = 1 / effects["variance"]
    return np.bincount(position, effects["mean"] * precision) / np.bincount(position, precision)


def _by_regression(effects: pd.DataFrame, tuning: Tuning, tasks: Tasks) -> tuple[np.ndarray, np.ndarray]:
    """Return the combined weights, and each ancestry's coefficient."""
    means = effects.set_index(["variant", "population"])["mean"].unstack(fill_value=0.0).sort_index()
    mix = mixing_weights(tuning, tuning.scores(means.index.to_numpy(), means.to_numpy(), tasks))
    return means.to_numpy() @ mix, mix
