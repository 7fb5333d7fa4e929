"""Cross-validated models are compared by Bayesian posteriors, in closed form."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from analysis.stats.results import not_estimable_note

AnovaDesign = Literal["corrected", "by_resample", "by_repeat"]


@dataclass(frozen=True)
class Contrasts:
    """The posterior of the reference's mean metric minus each model's own is `estimate` + `scale` x t(`df`)."""

    estimate: np.ndarray
    scale: np.ndarray
    df: int
    notes: tuple[str, ...]

    @property
    def ci_low(self) -> np.ndarray:
        return self.estimate - stdtrit(self.df, 0.975) * self.scale

    @property
    def ci_high(self) -> np.ndarray:
        return self.estimate + stdtrit(self.df, 0.975) * self.scale

    @property
    def probability_positive(self) -> np.ndarray:
        """Return the chance that the reference has the higher metric, which is one half for the reference itself."""
        return 1 - self._below(0)

    def probability_above(self, margin: float) -> np.ndarray:
        """Return the chance that the reference is ahead by more than the margin."""
        return 1 - self._below(margin)

    def probability_within(self, margin: float) -> np.ndarray:
        """Return the chance that the difference lies in the region of practical equivalence, -margin to margin."""
        return self._below(margin) - self._below(-margin)

    def _below(self, value: float) -> np.ndarray:
        gap = value - self.estimate
        with np.errstate(divide="ignore", invalid="ignore"):
            return stdtr(self.df, np.where(gap == 0, 0, gap / self.scale))


def bayesian_anova(metrics: ArrayLike, reference: int, design: AnovaDesign = "corrected") -> Contrasts:
    """Compare repeats x folds x models of a held-out metric with the model at index `reference`, under flat priors.

    `by_resample` and `by_repeat` are the analysis of variance with an intercept for each resample, or each repeat.
    Both treat folds of the same people as independent, so they are too sure. `corrected` takes each model's paired
    differences, with Nadeau and Bengio's variance: s² (1 / resamples + 1 / (folds - 1)).

    >>> auc = np.array([[[0.70, 0.69], [0.72, 0.70], [0.68, 0.68], [0.71, 0.70]]])
    >>> contrasts = bayesian_anova(auc, reference=0)
    >>> contrasts.estimate.round(3).tolist(), contrasts.probability_within(0.02).round(2).tolist()
    ([0.0, 0.01], [1.0, 0.89])
    """
    values = np.asarray(metrics, float)
    if values.ndim != 3 or values.shape[1] < 2:
        raise ValueError(f"Expected repeats x folds x models, with two folds or more, not shape {values.shape}.")
    repeats, folds, models = values.shape
    differences = (values[:, :, [reference]] - values).reshape(-1, models)
    usable = np.isfinite(differences).all(axis=0)
    notes = tuple("" if each else not_estimable_note("some resamples have no value") for each in usable)
    if design == "corrected":
        df = repeats * folds - 1
        variance = differences.var(axis=0, ddof=1) * (1 / (repeats * folds) + 1 / (folds - 1))
    elif design in ("by_resample", "by_repeat"):
        residual, df = _residual_variance(values[:, :, usable], by_repeat=design == "by_repeat")
        variance = np.where(usable, 2 * residual / (repeats * folds), np.nan)
        variance[reference] *= 0
    else:
        raise ValueError(f"The design must be corrected, by_resample or by_repeat, not {design!r}.")
    return Contrasts(differences.mean(axis=0), np.sqrt(variance), df, notes)


def _residual_variance(values: np.ndarray, by_repeat: bool) -> tuple[float, int]:
    repeats, folds, models = values.shape
    if models < 2:
        return 0.0, repeats * folds - 1
    within_blocks = values - values.mean(axis=(1, 2) if by_repeat else 2, keepdims=True)
    residuals = within_blocks - within_blocks.mean(axis=(0, 1))
    df = values.size - (repeats if by_repeat else repeats * folds) - (models - 1)
    return float(np.square(residuals).sum() / df), df
