"""One sweep of SBayesRC over the variants, on either form of LD.

With whole matrices, each variant has a running sum of what the others leave unexplained, which starts afresh once it is
used. So only the variants with an effect cost a pass over their LD. With the rows of Q for a subset of the variants,
the chain keeps the errors e themselves.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from scipy.special import ndtr

from analysis.genetics.intrinsics import intrinsic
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
    residual: np.ndarray  # those running sums, or e
    classes: np.ndarray
    removed: np.ndarray
    totals: np.ndarray  # of beta over all sweeps
    counts: np.ndarray  # of each class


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
    beta, residual, classes, removed, totals, counts = state
    ld, projected, design, alpha, predictor = data.ld, data.projected, prior.design, prior.alpha, prior.predictor
    annotated, sums, seed = design.shape[1] > 1, np.zeros((3, len(precisions))), np.uint64(rng.random() * 2.0**53)
    shrink, spread, sd, cumulative = np.zeros(LEVELS + 1), np.zeros(LEVELS + 1), np.zeros(LEVELS + 1), np.zeros(LEVELS)
    near, steps, onward = np.zeros(PADDING, np.float32), np.zeros(PADDING + _BATCH, np.float32), prior.onward
    rows, first = np.zeros(PADDING + _BATCH, np.uint64), 0

    def new_effect(j: Any, unexplained: Any, entry: float, chance: float, precision: float) -> Any:
        """Draw a class and an effect. A subset holds a variant without an effect only with its `chance`."""
        estimate = np.float64(unexplained + beta[j])
        z2, uniform = precision * estimate * estimate, _uniform(seed, j)
        entry = _normal_cdf(predictor[j]) if annotated else entry
        stays, effect, classes[j] = chance * (1.0 - entry), np.float32(0.0), 0
        surely_null = z2 < 16 and uniform * (stays + entry * _LARGEST_BAYES_FACTOR[np.uint32(4 * z2)]) < stays
        if not surely_null and not removed[j]:
            total, reached, chosen = 0.0, entry, 0
            for k in range(LEVELS):
                if k:
                    passing = _normal_cdf(linear_predictor(design, j, alpha, k)) if annotated else onward[k]
                    stays, reached = reached * (1.0 - passing), reached * passing
                total += (stays + _SMALLEST_PROBABILITY) * spread[k] * _exp(0.5 * z2 * (shrink[k] - shrink[LEVELS]))
                cumulative[k] = total
            total += (reached + _SMALLEST_PROBABILITY) * spread[LEVELS]
            for k in range(LEVELS):
                chosen += cumulative[k] <= uniform * total
            if chosen:
                effect, classes[j] = np.float32(shrink[chosen] * estimate + sd[chosen] * rng.standard_normal()), chosen
                totals[j] += effect
                counts[chosen] += 1
        beta[j] = effect
        return effect

    for k in range(LEVELS + 1):
        counts[k] = 0
    for block in range(len(precisions)):
        begin, size, precision = ld.starts[block], ld.starts[block + 1] - ld.starts[block], precisions[block]
        length = size if subset is None else data.rank[block]
        matrix = ld.values[ld.offsets[block] : ld.offsets[block + 1]].reshape(size, length + -length % PADDING)
        own, entry, explained, squares, fitted = residual[first:], onward[0], 0.0, 0.0, 0.0
        for k in range(LEVELS + 1):
            shrink[k] = precision * variances[k] / (1.0 + precision * variances[k])
            spread[k], sd[k] = math.sqrt(1.0 - shrink[k]), math.sqrt(shrink[k] / precision)
        if subset is None:
            # An effect reaches its neighbours at once, and the whole block in a batch, whose rows load together.
            waiting = 0
            for tile in range(0, size, PADDING):
                for k in range(PADDING):
                    near[k] = own[np.uint64(tile + k)]
                for at in range(waiting):
                    _subtract(matrix, rows[at], tile, PADDING, steps[at], near)
                for row in range(np.uint64(tile), np.uint64(min(tile + PADDING, size))):
                    j, unexplained = np.uint64(begin) + row, near[row - np.uint64(tile)]
                    own[row] += projected[j] - unexplained  # what the batch still brings was counted in `near`
                    effect = new_effect(j, unexplained, entry, 1.0, precision)
                    if effect != 0:
                        for line in range(0, matrix.shape[1], PADDING):
                            _prefetch(matrix, row * np.uint64(matrix.shape[1]) + np.uint64(line))
                        _subtract(matrix, row, tile, PADDING, effect * _PER_STEP, near)
                        rows[waiting], steps[waiting] = row, effect * _PER_STEP
                        waiting += 1
                        explained -= effect * effect * matrix[row, row] * _PER_STEP
                        squares += effect * effect
                        fitted += effect * projected[j]
                while tile + PADDING >= size and waiting % _BATCH:
                    rows[waiting], steps[waiting] = rows[0], 0.0
                    waiting += 1
                while waiting >= _BATCH:
                    waiting -= _BATCH
                    _subtract_batch(matrix, rows, steps, waiting, own)
            for i in range(np.uint64(begin), np.uint64(begin + size)):  # each sum now holds the effects from its own on
                explained += 2 * beta[i] * (projected[i] - residual[i])
        else:
            for at in range(size):
                place, chance = subset.variants[begin + at], subset.chance[begin + at]
                old = beta[place]
                effect = new_effect(place, _product(matrix, at, own) * _PER_STEP, entry, chance, precision)
                if effect != old:
                    _subtract(matrix, at, 0, matrix.shape[1], (effect - old) * _PER_STEP, own)
                squares += effect * effect
            for c in range(first, first + length):
                explained += (projected[c] - residual[c]) ** 2
                fitted += (projected[c] - residual[c]) * projected[c]
        sums[0, block], sums[1, block], sums[2, block] = explained, squares, fitted
        first += length
    counts[0] = len(beta)
    for k in range(1, LEVELS + 1):
        counts[0] -= counts[k]
    return sums


@intrinsic
def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start to load the cache line of this entry of a contiguous array, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, arguments[1:])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        read, keep, data = word(0), word(3), word(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, read, keep, data]
        )

    return types.void(array, index), generate


@inlined
def _uniform(seed: np.uint64, place: int) -> float:
    """Return SplitMix64's number at this place in its stream, at a third of the cost of a call to NumPy's generator."""
    bits = seed + np.uint64(place) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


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
