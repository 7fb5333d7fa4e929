"""One sweep of SBayesRC over the variants.

The chain keeps Q'e in place of the errors e, so a variant that stays out of the model costs no pass over its LD.
"""

import math
from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import STEPS, PackedLd
from analysis.methods.sbayesrc.prior import LEVELS, Prior, linear_predictor
from analysis.runtime.kernels import inlined

_BATCH = 4
_SMALLEST_PROBABILITY = 1e-16

# Whatever a class's variance, its Bayes factor is at most exp((z^2 - 1) / 2) / |z|. Entry i covers z^2 < (i + 1) / 4.
_EDGES = np.maximum(np.arange(1, 65) / 4, 1.0)
_LARGEST_BAYES_FACTOR = np.exp((_EDGES - 1) / 2) / np.sqrt(_EDGES)


class State(NamedTuple):
    beta: np.ndarray
    residual: np.ndarray  # Q'e
    classes: np.ndarray
    removed: np.ndarray
    totals: np.ndarray  # of beta over all sweeps


@inlined
def sweep(
    ld: PackedLd,
    projected: np.ndarray,
    precisions: np.ndarray,
    variances: np.ndarray,
    prior: Prior,
    rng: np.random.Generator,
    state: State,
) -> tuple[np.ndarray, np.ndarray]:
    """Redraw each variant's class and effect, given each block's n / error variance.

    Returns the size of each class and, by block, the sums beta'Q'Q beta, beta'beta and beta'Q'w.
    """
    beta, residual, classes, removed, totals = state
    design, alpha = prior.design, prior.alpha
    annotated = design.shape[1] > 1
    counts, block_sums = np.zeros(LEVELS + 1), np.zeros((3, len(precisions)))
    onward = prior.onward.copy()  # written below, while other threads read the prior
    shrink, spread, weights = np.zeros(LEVELS + 1), np.zeros(LEVELS + 1), np.zeros(LEVELS + 1)
    # Changes reach the residual a few at a time, which saves reading and writing it for each. Unused steps are 0.
    rows, steps, waiting = np.zeros(_BATCH, np.int64), np.zeros(_BATCH, np.float32), 0
    for block in range(len(precisions)):
        begin, end, precision = ld.starts[block], ld.starts[block + 1], precisions[block]
        matrix = ld.values[ld.offsets[block] : ld.offsets[block + 1]].reshape(end - begin, -1)
        block_residual = residual[begin:]
        for k in range(LEVELS + 1):
            shrink[k] = precision * variances[k] / (1.0 + precision * variances[k])
            spread[k] = math.sqrt(1.0 - shrink[k])
        for j in range(begin, end):
            estimate, chosen = np.float64(residual[j] + beta[j]), 0
            for at in range(_BATCH - 1):
                estimate -= steps[at] * np.float32(matrix[rows[at], j - begin])
            if not removed[j]:
                z2, uniform = precision * estimate * estimate, rng.random()
                if annotated:
                    onward[0] = _normal_cdf(linear_predictor(design, j, alpha, 0))
                if not _surely_null(z2, onward[0], uniform):
                    for level in range(1, LEVELS if annotated else 0):
                        onward[level] = _normal_cdf(linear_predictor(design, j, alpha, level))
                    chosen = _choose_class(z2, onward, shrink, spread, uniform, weights)
            classes[j] = chosen
            counts[chosen] += 1
            if chosen or beta[j] != 0:
                old, share = beta[j], shrink[chosen]
                beta[j] = share * estimate + math.sqrt(share / precision) * rng.standard_normal() if chosen else 0.0
                totals[j] += beta[j]
                rows[waiting], steps[waiting] = j - begin, (beta[j] - old) / STEPS
                waiting += 1
            if waiting == _BATCH or (waiting and j == end - 1):
                _subtract_rows(matrix, rows, steps, block_residual)
                waiting = 0
        _sum_block(beta[begin:end], projected[begin:end], block_residual, block, block_sums)
    return counts, block_sums


@inlined
def _subtract_rows(matrix: np.ndarray, rows: np.ndarray, steps: np.ndarray, residual: np.ndarray) -> None:
    """Apply the batch, and empty it."""
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    step_a, step_b, step_c, step_d = steps[0], steps[1], steps[2], steps[3]
    for j in range(matrix.shape[1]):
        residual[j] -= (step_a * np.float32(matrix[a, j]) + step_b * np.float32(matrix[b, j])) + (
            step_c * np.float32(matrix[c, j]) + step_d * np.float32(matrix[d, j])
        )
    for at in range(_BATCH):
        rows[at], steps[at] = 0, 0.0


@inlined
def _normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x * math.sqrt(0.5))


@inlined
def _surely_null(z2: float, entry: float, uniform: float) -> bool:
    """Say whether `_choose_class` would surely give class 0 for this uniform, without taking an exponential."""
    if not z2 < len(_LARGEST_BAYES_FACTOR) / 4:
        return False
    return uniform * (1.0 - entry + entry * _LARGEST_BAYES_FACTOR[int(4.0 * z2)]) < 1.0 - entry


@inlined
def _choose_class(
    z2: float, onward: np.ndarray, shrink: np.ndarray, spread: np.ndarray, uniform: float, cumulative: np.ndarray
) -> int:
    reached, total = 1.0, 0.0
    for k in range(LEVELS + 1):
        relative = math.exp(0.5 * z2 * (shrink[k] - shrink[LEVELS])) if k < LEVELS else 1.0
        total += (reached * (1.0 - onward[k]) + _SMALLEST_PROBABILITY) * spread[k] * relative
        cumulative[k] = total
        reached *= onward[k]
    chosen = 0
    for k in range(LEVELS):
        chosen += cumulative[k] <= uniform * total
    return chosen


@inlined
def _sum_block(beta: np.ndarray, projected: np.ndarray, residual: np.ndarray, block: int, sums: np.ndarray) -> None:
    explained = squares = fitted = np.float32(0.0)
    for j in range(len(beta)):
        explained += beta[j] * (projected[j] - residual[j])
        squares += beta[j] * beta[j]
        fitted += beta[j] * projected[j]
    sums[0, block], sums[1, block], sums[2, block] = explained, squares, fitted
