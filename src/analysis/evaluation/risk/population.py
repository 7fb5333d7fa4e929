"""Absolute risks in the population, with intervals, from a sample in which cases may be too common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from analysis.evaluation.sample import EVERYONE, Prevalence
from analysis.evaluation.sampling import sampling_weights
from analysis.stats import Estimate
from analysis.stats.results import Z_95
from analysis.stats.weighted import logistic_mode


@dataclass(frozen=True)
class PopulationModel:
    """This is a logistic model of the population's risk, with a weak prior in place of a tuned penalty.

    A penalty that is tuned for the AUC may shrink or drop any term, so no interval around such a model would hold.
    `coefficients` and `covariance` start with the intercept. Added to the log odds of being a case in the sample,
    `shifts` give those in the population, by ancestry. Unless the people were `weighted`, the two are the same.
    """

    features: list[str]
    coefficients: list[float]
    covariance: list[list[float]]
    shifts: dict[str, float]
    weighted: bool

    def risks(self, features: pd.DataFrame) -> np.ndarray:
        """Return people x 3: each risk and its 95% interval. No digit depends on who else is there."""
        terms = self._terms(features)
        log_odds = (terms * self.coefficients).sum(axis=1)
        variance = sum(terms[:, at] * (terms * row).sum(axis=1) for at, row in enumerate(self.covariance))
        return expit(log_odds[:, None] + Z_95 * np.outer(np.sqrt(variance), [0, -1, 1]))

    def mean_risks(self, features: pd.DataFrame, weights: np.ndarray, given: pd.DataFrame) -> Iterator[Estimate]:
        """Yield the mean risk of people like these whose features have the values in each row of `given`.

        The other features move with the given ones, along their regression on them: the young get the clinical scores
        of the young. The interval allows for the errors of the model and of that regression.
        """
        terms, shares = self._terms(features), weights / weights.sum()
        known = np.column_stack([np.ones(len(terms)), features[list(given)]])
        projection = np.linalg.pinv(known.T * weights @ known) @ (known.T * weights)
        slopes = projection @ terms
        for target in np.insert(given.to_numpy(float), 0, 1, axis=1):
            moved = terms + (target - known) @ slopes
            risk = float(shares @ (risks := expit(moved @ self.coefficients)))
            gradient = (shares * risks * (1 - risks)) @ moved
            se = np.sqrt(gradient @ self.covariance @ gradient + np.square(target @ projection * (risks - risk)).sum())
            low, high = expit(logit(risk) + Z_95 * se / (risk * (1 - risk)) * np.array([-1, 1])).tolist()
            yield Estimate(risk, low, high, float(se), len(terms))

    def _terms(self, features: pd.DataFrame) -> np.ndarray:
        return np.ascontiguousarray(np.column_stack([np.ones(len(features)), features[self.features].to_numpy(float)]))


def has_weights(people: pd.DataFrame) -> bool:
    """Return whether the cohort came with sampling weights of its own."""
    return "weight" in people and bool(people["weight"].notna().any())


def fit_population(
    features: pd.DataFrame, prior_sds: np.ndarray, people: pd.DataFrame, prevalence: Prevalence
) -> PopulationModel:
    """Fit the model to these people, whose outcome is `y`, with a normal prior of these SDs on the coefficients.

    The mean weights of cases and of controls become an offset, which costs no precision. What else varies among the
    weights stays a weight. The covariance is the sandwich, less the error in the share of cases if that is stated.
    """
    y, stated = people["y"].to_numpy(float), bool(prevalence) and not has_weights(people)
    weights = pd.Series(sampling_weights(people, y, prevalence))
    named = list(prevalence) if stated and isinstance(prevalence, Mapping) else []
    strata = np.where(people["ancestry"].isin(named), people["ancestry"], EVERYONE)
    means = weights.groupby([strata, y]).mean().unstack()
    shifts = {EVERYONE: float(np.log(weights[y == 1].mean() / weights[y == 0].mean()))}
    shifts |= np.log(means[1] / means[0]).dropna().to_dict()
    offset = -pd.Series(strata).map(shifts).fillna(shifts[EVERYONE]).to_numpy(float)
    rest = (weights / weights.groupby([strata, y]).transform("mean")).to_numpy()

    # In units of the prior, about the mean, the penalty is the sum of squares.
    centre = features.mean().to_numpy()
    terms = np.column_stack([np.ones(len(y)), (features.to_numpy(float) - centre) * prior_sds])
    prior = np.diag(np.arange(terms.shape[1]) > 0).astype(float)
    coefficients, inverse = logistic_mode(terms, y, rest, offset, np.diag(prior))
    slopes = pd.DataFrame(terms * (rest * (y - expit(terms @ coefficients + offset)))[:, None])
    slopes = (slopes - slopes.groupby([strata, y]).transform("mean") if stated else slopes).to_numpy()
    unscale = np.diag([1, *prior_sds])
    unscale[0, 1:] = -centre * prior_sds
    bread = unscale @ inverse
    covariance = bread @ (slopes.T @ slopes + prior) @ bread.T
    weighted = stated or has_weights(people)
    return PopulationModel(list(features), (unscale @ coefficients).tolist(), covariance.tolist(), shifts, weighted)
