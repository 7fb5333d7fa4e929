"""SBayesRC's prior probabilities of the five effect-size classes, as four probit steps from each class to the next."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from analysis.runtime.kernels import inlined

STARTING_SHARES = np.array([0.990, 0.005, 0.003, 0.001, 0.001])
LEVELS = len(STARTING_SHARES) - 1
_INTERCEPT_PRIOR_MEANS = ndtri(np.array([4 / 5, 3 / 4, 2 / 3, 1 / 2]))  # as under the Dirichlet prior of a plain fit
_SLOPE_PRIOR_DF = 4.0
_SLOPE_PRIOR_SCALE = 0.05  # under the program's 1, a weak GWAS cannot learn that an annotation is useless


class Prior(NamedTuple):
    """P(class > k | class >= k) is Phi(design[j] . alpha[k]); without annotations, `onward[k]` for every variant."""

    onward: np.ndarray  # by class, so the last is 0
    design: np.ndarray  # float32, variants x (1 + annotations)
    alpha: np.ndarray  # float32, levels x (1 + annotations)
    slope_variance: np.ndarray
    gram: np.ndarray  # of the design, which the first level always uses whole
    predictor: np.ndarray  # design . alpha[0], as of the last `predict`


def with_intercept(annotations: np.ndarray) -> np.ndarray:
    """Return the design of variants x any number of annotations."""
    design = np.ones((len(annotations), 1 + annotations.shape[1]), np.float32)
    design[:, 1:] = annotations
    return design


def starting_prior(design: np.ndarray, shares: np.ndarray = STARTING_SHARES) -> Prior:
    at_least, alpha = np.cumsum(shares[::-1])[::-1], np.zeros((LEVELS, design.shape[1]), np.float32)
    onward = np.append(at_least[1:] / at_least[:-1], 0.0)
    alpha[:, 0] = ndtri(onward[:LEVELS])
    return Prior(onward, design, alpha, np.ones(LEVELS), design.T @ design, design @ alpha[0])


def sharing(prior: Prior, design: np.ndarray) -> Prior:
    """Return a prior for other variants that shares these parameters, so that one `redraw` changes both."""
    return prior._replace(design=design, gram=design.T @ design, predictor=design @ prior.alpha[0])


def empty_sums(prior: Prior) -> np.ndarray:
    width = prior.design.shape[1]
    return np.zeros((LEVELS, width + 1, width), np.float32)


@inlined
def redraw(prior: Prior, counts: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> None:
    """Redraw the prior from the classes' sizes or, with annotations, the sums of `draw_latents` over all variants."""
    width = prior.design.shape[1]
    if width > 1:
        for level in range(LEVELS):
            gram, products = sums[level, :width], sums[level, width]
            squares = _redraw_coefficients(
                gram, products, _INTERCEPT_PRIOR_MEANS[level], prior.slope_variance[level], rng, prior.alpha[level]
            )
            chi2 = 2 * rng.standard_gamma((_SLOPE_PRIOR_DF + width - 1) / 2)
            prior.slope_variance[level] = (squares + _SLOPE_PRIOR_DF * _SLOPE_PRIOR_SCALE) / chi2
        return
    above = rng.standard_gamma(counts[LEVELS] + 1.0)  # a Dirichlet draw of the shares, from the last class down
    for level in range(LEVELS - 1, -1, -1):
        at_least = above + rng.standard_gamma(counts[level] + 1.0)
        prior.onward[level], above = above / at_least, at_least


@inlined
def linear_predictor(design: np.ndarray, j: int, alpha: np.ndarray, level: int) -> float:
    total = np.float32(0.0)
    for a in range(design.shape[1]):
        total += design[j, a] * alpha[level, a]
    return np.float64(total)


@inlined
def predict(prior: Prior) -> None:
    """Bring the first level's `predictor`, which every variant needs twice in a sweep, up to date."""
    design, alpha, predictor = prior.design, prior.alpha, prior.predictor
    for j in range(len(design)):
        predictor[j] = linear_predictor(design, j, alpha, 0)


@inlined
def draw_latents(prior: Prior, classes: np.ndarray, rng: np.random.Generator, sums: np.ndarray) -> None:
    """Draw each level's latent normals, and keep only their `sums`: design' design, then design' residual."""
    design, alpha, predictor, width = prior.design, prior.alpha, prior.predictor, prior.design.shape[1]
    for level in range(LEVELS):
        gram, products = sums[level, :width], sums[level, width]
        for a in range(width):
            products[a] = 0
            for b in range(width):
                gram[a, b] = 0 if level else prior.gram[a, b]
        for j in range(len(classes)):
            if classes[j] < level:
                continue
            side = 1.0 if classes[j] > level else -1.0
            floor = -side * (linear_predictor(design, j, alpha, level) if level else predictor[j])
            if floor < 0.0:
                draw = rng.standard_normal()
                while draw < floor:
                    draw = rng.standard_normal()
            else:
                rate = 0.5 * (floor + math.sqrt(floor * floor + 4.0))  # of the best exponential envelope of the tail
                draw = floor + rng.standard_exponential() / rate
                while 0.5 * (draw - rate) ** 2 > rng.standard_exponential():
                    draw = floor + rng.standard_exponential() / rate
            residual = np.float32(side * draw)
            for a in range(width):
                products[a] += design[j, a] * residual
            if level:
                _add_outer_product(design, j, gram)


@inlined
def _add_outer_product(design: np.ndarray, j: int, gram: np.ndarray) -> None:
    for a in range(len(gram)):
        value = design[j, a]
        if value != 0:
            for b in range(len(gram)):
                gram[a, b] += value * design[j, b]


@inlined
def _redraw_coefficients(
    gram: np.ndarray,
    products: np.ndarray,
    intercept_mean: float,
    slope_variance: float,
    rng: np.random.Generator,
    alpha: np.ndarray,
) -> float:
    """Return the sum of the squared slopes.

    The intercept's prior is normal with variance 1. Under the program's flat prior, it drifts without bound once no
    variant takes the step, and the larger classes are lost for good.
    """
    squares = 0.0
    for a in range(len(alpha)):
        precision = gram[a, a] + (1.0 / slope_variance if a else 1.0)
        mean = (products[a] + gram[a, a] * alpha[a] + (0.0 if a else intercept_mean)) / precision
        new = mean + rng.standard_normal() / math.sqrt(precision)
        for b in range(len(alpha)):
            products[b] -= gram[a, b] * (new - alpha[a])
        alpha[a] = new
        squares += new * new if a else 0.0
    return squares
