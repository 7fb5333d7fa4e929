"""One sweep of SBayesRC over the variants, on either form of LD.

With whole matrices the chain keeps Q'e, so a variant that stays out of the model costs no pass over its LD. With the
rows of Q for a subset of the variants, it keeps the errors e themselves.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from analysis.genetics.ld.packed import PADDING, STEPS
from analysis.methods.sbayesrc.prior import LEVELS, Prior, linear_predictor
from analysis.runtime.kernels import inlined

_BATCH = 4
_SMALLEST_PROBABILITY = 1e-16
_PER_STEP = np.float32(1 / STEPS)

# Whatever a class's variance, its Bayes factor is at most exp((z^2 - 1) / 2) / |z|. Entry i covers z^2 < (i + 1) / 4.
_EDGES = np.maximum(np.arange(1, 65) / 4, 1.0)
_LARGEST_BAYES_FACTOR = np.exp((_EDGES - 1) / 2) / np.sqrt(_EDGES)

# Tables to interpolate in, which is good to four or five digits and much quicker than the functions.
_PER_UNIT, _LEAST_LOG, _MOST_DEVIATE = 64, -64, 8
_EXP = np.exp(_LEAST_LOG + np.arange(-_LEAST_LOG * _PER_UNIT + 2) / _PER_UNIT).astype(np.float32)
_NORMAL_CDF = ndtr(-_MOST_DEVIATE + np.arange(8 * _MOST_DEVIATE * _PER_UNIT + 2) / (4 * _PER_UNIT))


class State(NamedTuple):
    beta: np.ndarray
    residual: np.ndarray  # Q'e, or e
    classes: np.ndarray
    removed: np.ndarray
    totals: np.ndarray  # of beta over all sweeps


class Subset(NamedTuple):
    """The `variants` whose rows of Q are in memory: all that had an effect, and each other one with its `chance`."""

    variants: np.ndarray
    chance: np.ndarray


@inlined
def sweep(
    data: Any,
    subset: Subset | None,
    precisions: np.ndarray,
    variances: np.ndarray,
    prior: Prior,
    rng: np.random.Generator,
    state: State,
) -> np.ndarray:
    """Redraw each variant's class and effect, given a `Likelihood` and each block's n / error variance.

    Returns, by block, the sums beta'Q'Q beta, beta'beta and beta'Q'w.
    """
    beta, residual, classes, removed, totals = state
    ld, projected, design, alpha, predictor = data.ld, data.projected, prior.design, prior.alpha, prior.predictor
    annotated, sums = design.shape[1] > 1, np.zeros((3, len(precisions)))
    onward = np.zeros(LEVELS + 1)  # written below, while other threads read the prior
    shrink, spread, sd, cumulative = np.zeros(LEVELS + 1), np.zeros(LEVELS + 1), np.zeros(LEVELS + 1), np.zeros(LEVELS)
    rows, steps = np.zeros(PADDING + _BATCH, np.int64), np.zeros(PADDING + _BATCH, np.float32)
    near, uniforms, first = np.zeros(PADDING, np.float32), np.zeros(ld.starts[-1]), 0
    for at in range(len(uniforms)):
        uniforms[at] = rng.random()

    def redraw_effect(j: Any, unexplained: float, uniform: float, chance: float, precision: float) -> np.float32:
        """Return the change in the effect, per step of LD. A subset holds a null variant only with its `chance`."""
        old, chosen = beta[j], 0
        estimate = np.float64(unexplained + old)
        z2 = precision * estimate * estimate
        entry = _normal_cdf(predictor[j]) if annotated else onward[0]
        null = chance * (1.0 - entry)
        if not removed[j] and not (
            z2 < 16 and uniform * (null + entry * _LARGEST_BAYES_FACTOR[np.uint32(4 * z2)]) < null
        ):
            total, reached = 0.0, entry
            for k in range(LEVELS):
                if k:
                    passing = _normal_cdf(linear_predictor(design, j, alpha, k)) if annotated else onward[k]
                    null, reached = reached * (1.0 - passing), reached * passing
                total += (null + _SMALLEST_PROBABILITY) * spread[k] * _exp(0.5 * z2 * (shrink[k] - shrink[LEVELS]))
                cumulative[k] = total
            total += (reached + _SMALLEST_PROBABILITY) * spread[LEVELS]
            for k in range(LEVELS):
                chosen += cumulative[k] <= uniform * total
        classes[j] = chosen
        beta[j] = shrink[chosen] * estimate + sd[chosen] * rng.standard_normal() if chosen else 0.0
        return (beta[j] - old) * _PER_STEP

    for block in range(len(precisions)):
        begin, size, precision = ld.starts[block], ld.starts[block + 1] - ld.starts[block], precisions[block]
        length = size if subset is None else data.rank[block]
        matrix = ld.values[ld.offsets[block] : ld.offsets[block + 1]].reshape(size, length + -length % PADDING)
        own, squares = residual[first:], np.float32(0.0)
        for k in range(LEVELS + 1):
            onward[k], shrink[k] = prior.onward[k], precision * variances[k] / (1.0 + precision * variances[k])
            spread[k], sd[k] = math.sqrt(1.0 - shrink[k]), math.sqrt(shrink[k] / precision)
        if subset is None:
            # A change reaches its neighbours at once, and the rest of the block in a batch, whose rows load together.
            waiting = 0
            for tile in range(0, size, PADDING):
                for i in range(PADDING):
                    near[i] = own[np.uint64(tile + i)]
                for at in range(waiting):
                    _subtract(matrix, rows[at], tile, PADDING, steps[at], near)
                for row in range(tile, min(tile + PADDING, size)):
                    j: Any = np.uint64(begin + row)
                    step = redraw_effect(j, near[np.uint64(row - tile)], uniforms[j], 1.0, precision)
                    if step != 0:
                        _subtract(matrix, row, tile, PADDING, step, near)
                        rows[waiting], steps[waiting] = row, step
                        waiting += 1
                while tile + PADDING >= size and waiting % _BATCH:
                    rows[waiting], steps[waiting] = rows[0], 0.0
                    waiting += 1
                while waiting >= _BATCH:
                    waiting -= _BATCH
                    _subtract_batch(matrix, rows, steps, waiting, own)
            explained = fitted = np.float32(0.0)
            for j in range(np.uint64(begin), np.uint64(begin + size)):
                totals[j] += beta[j]
                explained += beta[j] * (projected[j] - residual[j])
                squares += beta[j] * beta[j]
                fitted += beta[j] * projected[j]
        else:
            for row in range(size):
                j = subset.variants[begin + row]
                step = redraw_effect(
                    j,
                    _product(matrix, row, own) * _PER_STEP,
                    uniforms[begin + row],
                    subset.chance[begin + row],
                    precision,
                )
                if step != 0:
                    _subtract(matrix, row, 0, matrix.shape[1], step, own)
                    totals[j] += beta[j]
                    squares += beta[j] * beta[j]
            explained = fitted = np.float32(0.0)
            for c in range(first, first + length):
                explained += (projected[c] - residual[c]) ** 2
                fitted += (projected[c] - residual[c]) * projected[c]
        sums[0, block], sums[1, block], sums[2, block] = explained, squares, fitted
        first += length
    return sums


@inlined
def _product(matrix: np.ndarray, row: int, vector: np.ndarray) -> np.float32:
    total = np.float32(0.0)
    for c in range(matrix.shape[1]):
        total += np.float32(matrix[row, c]) * vector[c]
    return total


@inlined
def _subtract(matrix: np.ndarray, row: int, start: int, count: int, step: float, residual: np.ndarray) -> None:
    for c in range(count):
        residual[c] -= step * np.float32(matrix[row, np.uint64(start + c)])  # unsigned, so that it vectorises


@inlined
def _subtract_batch(matrix: np.ndarray, rows: np.ndarray, steps: np.ndarray, at: int, residual: np.ndarray) -> None:
    a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
    step_a, step_b, step_c, step_d = steps[at], steps[at + 1], steps[at + 2], steps[at + 3]
    for j in range(matrix.shape[1]):
        residual[j] -= (step_a * np.float32(matrix[a, j]) + step_b * np.float32(matrix[b, j])) + (
            step_c * np.float32(matrix[c, j]) + step_d * np.float32(matrix[d, j])
        )


@inlined
def _exp(x: float) -> float:
    """Return the exponential of a value of at most 0."""
    place = (x - _LEAST_LOG) * _PER_UNIT if x > _LEAST_LOG else 0.0
    below = np.int32(place)
    return _EXP[np.uint32(below)] + (place - below) * (_EXP[np.uint32(below + 1)] - _EXP[np.uint32(below)])


@inlined
def _normal_cdf(x: float) -> float:
    place = (min(x, _MOST_DEVIATE) + _MOST_DEVIATE) * (4 * _PER_UNIT) if x > -_MOST_DEVIATE else 0.0
    below = np.int32(place)
    low = _NORMAL_CDF[np.uint32(below)]
    return low + (place - below) * (_NORMAL_CDF[np.uint32(below + 1)] - low)
