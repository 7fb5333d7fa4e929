"""Non-negative weights of scores for each ancestry, which leave a trusted score only as far as the data support.

The pooled weights are drawn towards the starting score, and each group's towards the pooled ones. How freely each may
move is chosen by cross-validation. Of the settings within one standard error of the best, the least free is taken, so
that a few people leave the starting score as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular

from analysis.evaluation.sample import EVERYONE
from analysis.evaluation.tuned_model import TunedModel
from analysis.genetics.ancestry.columns import ADMIXED, UNASSIGNED
from analysis.stats import assign_folds, residualise

FREEDOMS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8)  # the prior SD of each weight, as a share of the SD of the weighted sum
_FEWEST_IN_GROUP = 50
_PRIOR_PEOPLE = 50  # the prior counts as at least so many people, which a lucky cross-validation cannot undo
_CLEARLY_REVERSED = -2  # standard errors


@dataclass(frozen=True)
class ShrunkWeights:
    """`models` has the pooled weights under `all`, and those of each group that differ from them.

    `optimism` is each training person's weighted sum in SDs, less that of a fit without them.
    """

    models: dict[str, TunedModel]
    pooled_freedom: float
    group_freedom: float
    optimism: np.ndarray


@dataclass(frozen=True)
class _Products:
    """These sums are all that least squares needs of some people."""

    xx: np.ndarray
    xy: np.ndarray
    n: int


def large_groups(labels: pd.Series) -> list[str]:
    """List the groups that have enough people for weights of their own, unless one holds everyone."""
    sizes = labels.value_counts().drop([ADMIXED, UNASSIGNED], errors="ignore")
    return list(sizes.index[sizes >= _FEWEST_IN_GROUP]) if labels.nunique() > 1 else []


def fit_shrunk(
    features: pd.DataFrame,
    y: np.ndarray,
    labels: pd.Series,
    start: Mapping[str, str],
    covariates: np.ndarray,
    folds: int,
    rng: np.random.Generator,
    pooled_freedoms: Sequence[float] = FREEDOMS,
) -> ShrunkWeights:
    """Fit on complete rows. `start` names the starting score of each group that has its own, and of `all`.

    A disease is fitted by least squares too, and its weights are then near log odds ratios. Only a score that clearly
    runs the wrong way, and is no starting score, may get a negative weight.
    """
    groups = [EVERYONE, *sorted({*large_groups(labels), *start} - {EVERYONE})]
    group = pd.Index(groups).get_indexer(labels).clip(0)
    starts = [list(features).index(start.get(name, start[EVERYONE])) for name in groups]
    terms = np.hstack([covariates, pd.get_dummies(group).to_numpy(float)])
    x, outcome = residualise(features.to_numpy(float), terms), residualise(y, terms)
    spreads, unit = np.where(x.any(axis=0), x.std(axis=0), 1), outcome.std() or 1
    turned = (x / spreads).T @ outcome / unit / np.sqrt(len(y)) < _CLEARLY_REVERSED
    turned[starts] = False
    scales = np.where(turned, -spreads, spreads)
    x, outcome = x / scales, outcome / unit

    def products(rows: np.ndarray) -> list[_Products]:
        parts = (rows & (group == code) for code in range(len(groups)))
        return [_Products(x[own].T @ x[own], x[own].T @ outcome[own], int(own.sum())) for own in parts]

    everyone = products(np.ones(len(y), bool))

    def standardised(weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        variances = np.array(
            [each @ own.xx @ each / max(own.n, 1) for each, own in zip(weights, everyone, strict=True)]
        )
        return np.einsum(
            "ij,ij->i", x[rows], (weights / np.sqrt(np.where(variances > 0, variances, 1))[:, None])[group[rows]]
        )

    binary = np.isin(y, (0, 1)).all()
    (fold,) = assign_folds(y if binary else y != np.median(y), folds=folds, repeats=1, rng=rng)
    settings = sorted(product(pooled_freedoms, FREEDOMS if len(groups) > 1 else [0.0]), key=sum)
    unseen = np.empty((len(settings), len(y)))
    for number in range(folds):
        rest = products(fold != number)
        for row, freedoms in enumerate(settings):
            unseen[row, fold == number] = standardised(_weights(rest, starts, *freedoms), fold == number)
    gains = unseen * outcome
    behind = gains[gains.mean(axis=1).argmax()] - gains
    chosen = int(np.argmax(behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(len(y))))

    weights, models = _weights(everyone, starts, *settings[chosen]), {}
    for name, own in zip(groups, weights, strict=True):
        if name == EVERYONE or not np.array_equal(own, weights[0]):
            coefficients = pd.Series(own / scales * unit / (y.var() if binary else 1) + 0.0, features.columns)
            sds, accuracy = dict(zip(features, spreads.tolist(), strict=True)), float(gains[chosen].mean())
            models[name] = TunedModel(0.0, coefficients.to_dict(), sds, 0.0, 0.0, accuracy, 1.0)
    return ShrunkWeights(models, *settings[chosen], standardised(weights) - unseen[chosen])


def around_model(
    model: TunedModel,
    optimism: np.ndarray,
    features: pd.DataFrame,
    y: np.ndarray,
    labels: pd.Series,
    covariates: np.ndarray,
    folds: int,
    rng: np.random.Generator,
) -> ShrunkWeights:
    """Keep a pooled model that these people trained, and draw each group's weights towards it.

    Its sum is the starting score, less each person's `optimism`, or it would seem better than it is.
    """
    total, name = model.weighted_sum(features), "+".join(map(str, features))  # a name that no score has
    unseen = total - optimism * residualise(total, covariates).std()
    shrunk = fit_shrunk(features.assign(**{name: unseen}), y, labels, {EVERYONE: name}, covariates, folds, rng, [0.0])
    models = {EVERYONE: model}
    for group, own in shrunk.models.items() if shrunk.group_freedom else ():
        added = own.coefficients
        coefficients = {label: added[label] + added[name] * value for label, value in model.coefficients.items()}
        models.setdefault(group, replace(model, intercept=0.0, coefficients=coefficients))
    return replace(shrunk, models=models, optimism=optimism + shrunk.optimism * (len(models) > 1))


def _weights(groups: list[_Products], starts: list[int], pooled_freedom: float, group_freedom: float) -> np.ndarray:
    """Return groups x scores. The pooled fit has one more feature, which is each person's own starting score."""
    count = len(groups[0].xy)
    views = [np.vstack([np.eye(count), np.eye(count)[start]]) for start in starts]
    pairs = list(zip(views, groups, strict=True))
    together = _Products(
        np.sum([view @ own.xx @ view.T for view, own in pairs], axis=0),
        np.sum([view @ own.xy for view, own in pairs], axis=0),
        sum(own.n for own in groups),
    )
    pooled = _drawn_towards(np.eye(count + 1)[-1], together, pooled_freedom)
    own_freedom = [0.0, *[group_freedom] * (len(groups) - 1)]  # the first row is the pooled weights themselves
    return np.array(
        [
            _drawn_towards(pooled @ view, own, freedom) if freedom and own.n else pooled @ view
            for (view, own), freedom in zip(pairs, own_freedom, strict=True)
        ]
    )


def _drawn_towards(prior: np.ndarray, people: _Products, freedom: float) -> np.ndarray:
    """Return non-negative ridge weights around the prior's, once those are scaled to these people."""
    from scipy.optimize import nnls

    variance = prior @ people.xx @ prior / people.n
    if not variance > 0:
        return prior
    signal = max(prior @ people.xy / people.n / np.sqrt(variance), people.n**-0.5)  # at least its own error
    centre = prior * signal / np.sqrt(variance)
    if not freedom:
        return centre
    penalty = max((freedom * signal) ** -2, _PRIOR_PEOPLE)
    root = cholesky(people.xx + penalty * np.eye(len(prior)))
    weights = nnls(root, solve_triangular(root, people.xy + penalty * centre, trans="T"), maxiter=100 * len(prior))[0]
    return weights if weights.any() else centre
