"""The model behind the ensemble and the risk models: an elastic net, tuned by cross-validation, then recalibrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd

from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import assign_folds, fit_linear, fit_logistic
from analysis.stats.elastic_net import elastic_net_path, search_elastic_net
from analysis.stats.inputs import class_problem
from analysis.stats.regression import residualise


@dataclass(frozen=True)
class Grid:
    alphas: Sequence[float]
    penalties: Sequence[float]
    folds: int

    @classmethod
    def spanning(cls, n_alphas: int, n_penalties: int, penalty_range: Sequence[float], folds: int) -> Grid:
        """Space alphas evenly from 0 (ridge) to 1 (lasso), and penalties evenly in their logarithm."""
        penalties = np.geomspace(min(penalty_range), max(penalty_range), n_penalties)
        return cls(np.linspace(0, 1, n_alphas).tolist(), penalties.tolist(), folds)


@dataclass(frozen=True)
class TunedModel:
    """It holds plain numbers, to be stored as JSON. `spreads` are the features' SDs in the training people."""

    intercept: float
    coefficients: dict[str, float]
    spreads: dict[str, float]
    alpha: float
    penalty: float
    cv_accuracy: float
    slope: float  # by which recalibration multiplied the elastic net's coefficients

    @property
    def used(self) -> list[str]:
        return [name for name, value in self.coefficients.items() if value]

    def weighted_sum(self, features: pd.DataFrame) -> np.ndarray:
        """Return the sum without the intercept. It is missing for a person who lacks a feature that is used.

        Terms are added one by one, so that no digit of a person's value depends on who else is there.
        """
        known = features.reindex(columns=self.used)
        return sum((self.coefficients[name] * known[name].to_numpy(float) for name in known), np.zeros(len(known)))

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Predict the outcome, or its log odds."""
        return self.intercept + self.weighted_sum(features)

    def shares(self) -> pd.DataFrame:
        """Return each feature's coefficient, the same per SD, and its signed share of the total of their sizes."""
        per_sd = pd.Series(self.coefficients) * pd.Series(self.spreads)
        share = per_sd / (per_sd.abs().sum() or nan)
        return pd.DataFrame({"coefficient": pd.Series(self.coefficients), "per_sd": per_sd, "share": share})


def training_problem(y: np.ndarray, grid: Grid, *, binary: bool, min_cases: int) -> str:
    """Say why these training people cannot support a search, or nothing."""
    fewest = max(min_cases, grid.folds)
    if binary:
        return class_problem(y, fewest)
    if len(y) < 2 * fewest:
        return "too few people"
    return "the outcome hardly varies" if (y != np.median(y)).sum() < fewest else ""


def share_threads(tasks: Tasks, traits: int) -> tuple[Tasks, Tasks]:
    """Return the threads for the traits and those for a search's folds, which get them if traits are few."""
    return (tasks.local(), SERIAL) if traits >= 2 * tasks.jobs else (SERIAL, tasks.local())


def fit_tuned(
    features: pd.DataFrame,
    y: np.ndarray,
    grid: Grid,
    rng: np.random.Generator,
    *,
    binary: bool,
    recalibrate: bool,
    covariates: np.ndarray | None = None,
    tasks: Tasks = SERIAL,
) -> TunedModel:
    """Fit on complete rows. Covariates are adjusted for and then left out, so the intercept holds where they are 0.

    AUC ignores scale, so the search may settle on a model that is shrunk almost flat. Recalibration regresses the
    outcome on that model's weighted sum, which restores the scale and changes nobody's rank.
    """
    x, unit = features.to_numpy(float), 1.0 if binary else float(y.std())  # so that one grid suits any unit
    strata = y if binary else y != np.median(y)
    (folds,) = assign_folds(strata, folds=grid.folds, repeats=1, rng=rng)
    found = search_elastic_net(
        x,
        y / unit,
        folds,
        alphas=grid.alphas,
        penalties=grid.penalties,
        logistic=binary,
        covariates=covariates,
        map_folds=tasks.map,
    )
    intercept, weights, slope = unit * found.intercept, unit * found.coefficients, 1.0
    if recalibrate and weights.any():
        terms = np.column_stack([x @ weights, *([] if covariates is None else [covariates])])
        fit = fit_logistic(y, terms) if binary else fit_linear(y, terms)
        if not fit.problems[1] and fit.coefficients[1] > 0:
            intercept, slope = fit.coefficients[:2].tolist()
    coefficients = dict(zip(features, (slope * weights + 0.0).tolist(), strict=True))
    spreads = dict(zip(features, x.std(axis=0, ddof=1).tolist(), strict=True))
    return TunedModel(intercept, coefficients, spreads, found.alpha, found.penalty, float(found.accuracy.max()), slope)


def optimism(
    model: TunedModel,
    features: pd.DataFrame,
    y: np.ndarray,
    grid: Grid,
    rng: np.random.Generator,
    *,
    binary: bool,
    covariates: np.ndarray,
    tasks: Tasks = SERIAL,
) -> np.ndarray:
    """Return each training person's weighted sum in SDs, less that of the model fitted without them."""
    (folds,) = assign_folds(y if binary else y != np.median(y), folds=grid.folds, repeats=1, rng=rng)
    x, y = features.to_numpy(float), y if binary else y / y.std()
    terms, count = np.hstack([x, covariates]), x.shape[1]
    adjusted, penalised = residualise(x, covariates), np.arange(terms.shape[1]) < count

    def standardised(weights: np.ndarray) -> np.ndarray:
        sums = adjusted @ weights
        return sums / (sums.std() or 1)

    def without(fold: int) -> np.ndarray:
        rest = folds != fold
        path = elastic_net_path(
            terms[rest], y[rest], [model.penalty], alpha=model.alpha, logistic=binary, penalty_factors=penalised
        )
        return standardised(path.coefficients[0, :count])

    unseen = np.array(tasks.map(without, range(grid.folds)))[folds, np.arange(len(y))]
    return standardised(np.array(list(model.coefficients.values()))) - unseen
