"""The elastic net on thousands of scores, by cross-model selection and averaging.

Each fold's model follows its own path of penalties until its loss on the fold stops falling, and the folds' best
models are averaged. All paths advance together, so that a pass over the scores is a few matrix products.
"""

from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import Tasks
from analysis.stats.elastic_net import descend
from analysis.stats.newton import probabilities

_WIDTH = 64
_FEWEST_PENALTIES, _PATIENCE = 50, 10
_MAX_PASSES = 1000
_WORTH_TWO_THREADS = 20_000_000  # predictors x people. Halving the models makes the products less efficient


@dataclass(frozen=True)
class Stack:
    coefficients: np.ndarray
    alpha: float
    losses: pd.DataFrame  # alpha, and the folds' mean loss at their best penalties


@dataclass(frozen=True)
class _Panel:
    """A panel is a few adjacent predictors, with their mean products over each fold's training people."""

    values: np.ndarray
    curvature: np.ndarray
    part: slice


class Paths:
    """Each pair of alpha and fold has a model. Predictors are rows of unit variance; `covariates` go unpenalised.

    A predictor that stands for several identical ones has that many `copies`, which divides its ridge penalty.
    """

    def __init__(
        self,
        covariates: np.ndarray,
        predictors: list[np.ndarray],
        copies: np.ndarray,
        y: np.ndarray,
        fold_of_person: np.ndarray,
        alphas: list[float],
        logistic: bool,
    ) -> None:
        folds = fold_of_person.max() + 1
        held_out = fold_of_person == np.arange(folds)[:, None]
        self._panels = _panels([covariates, *predictors], held_out)
        self._logistic = logistic
        self._y = (y if logistic else (y - y.mean()) / y.std()).astype(np.float32)
        self._l1 = np.concatenate([np.zeros(len(covariates)), np.ones(len(copies))])
        self._l2 = np.concatenate([np.zeros(len(covariates)), 1 / copies])
        self.fold, self.alpha = np.tile(np.arange(folds), len(alphas)), np.repeat(np.asarray(alphas, float), folds)
        self._weight = (~held_out / (~held_out).sum(axis=1, keepdims=True)).astype(np.float32)[self.fold]
        self.beta = np.zeros((len(self.fold), len(self._l1)))
        self._fitted = np.zeros((len(self.fold), len(y)), np.float32)
        self._free_panels = self._panels[: -(-len(covariates) // _WIDTH)]

    def largest_penalties(self) -> np.ndarray:
        """Fit the covariates alone, and return the penalty at which each model is about to take a predictor."""
        for _ in range(_MAX_PASSES):
            if self._pass(self._free_panels, np.zeros(len(self.fold))) < 1e-12:
                break
        residual = self._residual()[0]
        slopes = [np.abs(residual @ panel.values.T).max(axis=1) for panel in self._panels[len(self._free_panels) :]]
        return np.max(slopes, axis=0) / self.alpha

    def minimise(self, penalties: np.ndarray, tolerance: float) -> None:
        """Descend until no step explains more than `tolerance` of the outcome's variance."""
        for _ in range(_MAX_PASSES):
            if self._pass(self._panels, penalties) < tolerance * self._y.var():
                break

    def held_out_loss(self) -> np.ndarray:
        model, person = np.nonzero(self._weight == 0)
        fitted, y = self._fitted[model, person].astype(float), self._y[person]
        loss = np.logaddexp(0, fitted) - y * fitted if self._logistic else (y - fitted) ** 2 / 2
        return np.bincount(model, loss) / np.bincount(model)

    def only(self, models: np.ndarray) -> Paths:
        """Return these models' paths, on the same predictors."""
        part = copy(self)
        part.fold, part.alpha, part.beta = self.fold[models], self.alpha[models], self.beta[models]
        part._weight, part._fitted = self._weight[models], self._fitted[models]
        return part

    @property
    def size(self) -> int:
        return sum(panel.values.size for panel in self._panels)

    def _residual(self) -> tuple[np.ndarray, np.ndarray]:
        """Return weighted residuals, and each model's bound on a person's curvature, so that no step overshoots."""
        if not self._logistic:
            return self._weight * (self._y - self._fitted), np.ones(len(self.fold))
        risk = probabilities(self._fitted)
        highest = np.minimum(risk.max(axis=1), 0.5).astype(float)
        return self._weight * (self._y - risk), np.maximum(highest * (1 - highest), 1e-4)

    def _pass(self, panels: list[_Panel], penalties: np.ndarray) -> float:
        largest = 0.0
        l1, l2 = penalties * self.alpha, penalties * (1 - self.alpha)
        residual, bound = self._residual()
        for panel in panels:
            step = residual @ panel.values.T
            factors = self._l1[panel.part], self._l2[panel.part]
            size = _step(panel.curvature, self.fold, bound, self.beta, panel.part.start, *factors, l1, l2, step)
            if size > 0:
                self._fitted += step @ panel.values  # SciPy's sgemm would add in place, but it holds the GIL
                residual, bound = self._residual()
            largest = max(largest, size)
        return largest


def _panels(groups: list[np.ndarray], held_out: np.ndarray) -> list[_Panel]:
    panels, at = [], 0
    for group in groups:
        for start in range(0, len(group), _WIDTH):
            values = np.ascontiguousarray(group[start : start + _WIDTH], np.float32)
            within = np.array([part @ part.T for part in (values[:, fold].astype(float) for fold in held_out)])
            curvature = (within.sum(axis=0) - within) / (~held_out).sum(axis=1)[:, None, None]
            panels.append(_Panel(values, curvature, slice(at, at + len(values))))
            at += len(values)
    return panels


@kernel
def _step(
    curvature: np.ndarray,
    fold: np.ndarray,
    bound: np.ndarray,
    beta: np.ndarray,
    first: int,
    l1_factor: np.ndarray,
    l2_factor: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    step: np.ndarray,
) -> float:
    """Sweep a panel once for every model. `step` comes in as the slopes and leaves as the changes."""
    width, largest = step.shape[1], 0.0
    slope, own, own_l1, own_l2 = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    for model in range(len(fold)):
        for j in range(width):
            slope[j], own[j] = step[model, j] / bound[model], beta[model, first + j]
            own_l1[j], own_l2[j] = l1[model] * l1_factor[j] / bound[model], l2[model] * l2_factor[j] / bound[model]
        change = descend(curvature[fold[model]], slope, own, own_l1, own_l2, 0.0, 1)
        largest = max(largest, (bound[model] * change) ** 2)
        for j in range(width):
            step[model, j], beta[model, first + j] = own[j] - beta[model, first + j], own[j]
    return largest


def select_and_average(paths: Paths, threads: Tasks, *, penalties: int, smallest_ratio: float) -> Stack:
    """Return the coefficients of covariates, then predictors, for the alpha whose folds reach the lowest mean loss."""
    count = 2 if paths.size > _WORTH_TWO_THREADS else 1
    groups = [paths.only(paths.fold % count == group) for group in range(count)]
    found = threads.map(partial(_best_on_paths, np.geomspace(1, smallest_ratio, penalties)), groups, "Stacking")
    alpha, best_loss, best_beta = map(np.concatenate, zip(*found, strict=True))
    losses = pd.DataFrame({"alpha": alpha, "loss": best_loss}).groupby("alpha", as_index=False, sort=False).mean()
    chosen = float(losses["alpha"].to_numpy()[losses["loss"].argmin()])
    return Stack(best_beta[alpha == chosen].mean(axis=0), chosen, losses)


def _best_on_paths(ratios: np.ndarray, paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each model's alpha, its lowest loss, and the coefficients that gave it."""
    alpha, largest = paths.alpha, paths.largest_penalties()
    best_loss, best_beta, best_at = paths.held_out_loss(), paths.beta.copy(), np.zeros(len(alpha), int)
    running = np.arange(len(alpha))
    for at, ratio in enumerate(ratios[1:], 1):
        paths.minimise(ratio * largest[running], tolerance=1e-5)
        loss = paths.held_out_loss()
        better = loss < best_loss[running]
        best_loss[running[better]], best_beta[running[better]] = loss[better], paths.beta[better]
        best_at[running[better]] = at
        going_on = (at + 1 < _FEWEST_PENALTIES) | (at - best_at[running] < _PATIENCE)
        if not going_on.any():
            break
        if not going_on.all():
            paths, running = paths.only(going_on), running[going_on]
    return alpha, best_loss, best_beta
