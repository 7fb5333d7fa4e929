"""One chain of LDpred2-auto."""

from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING, STEPS, PackedLd
from analysis.methods.ldpred2.grid_sampler import slab, vector_exp
from analysis.runtime.kernels import kernel


class State(NamedTuple):
    """Each array has a value for each variant, and `PADDING` spare ones."""

    marginal: np.ndarray
    n: np.ndarray
    variance: np.ndarray  # of the effect's prior, if it has an effect
    uniform: np.ndarray  # this sweep's random numbers
    beta: np.ndarray
    fitted: np.ndarray  # R beta
    expected: np.ndarray  # the effect's mean, given all the others


@kernel
def sample(
    ld: PackedLd,
    state: State,
    mean_ld_score: float,
    limit: float,
    log_variance: np.ndarray,
    h2: float,
    p: float,
    shrinkage: float,
    sign_guard: bool,
    burn_in: int,
    rng: np.random.Generator,
    trace: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `trace` until the chain ends or diverges, and add up expected and fitted effects after the burn-in."""
    count = len(log_variance)
    causal, effects, their_variance = (
        np.empty(count, np.int64),
        np.empty_like(log_variance),
        np.empty_like(log_variance),
    )
    power, variance = np.float64(0), h2 / (count * p)
    for at in range(len(trace)):
        for j in range(count):
            state.variance[j] = np.float32(variance) * vector_exp(np.float32(power) * log_variance[j])
        for j in range(count):
            state.uniform[j] = rng.random()
        found, squares, explained = sweep(ld, state, p, shrinkage, sign_guard, rng, causal)
        if not squares <= limit:
            return
        # Variants in LD are not separate trials, so the counts are divided by the mean LD score.
        p = max(rng.beta(1 + found / mean_ld_score, 1 + (count - found) / mean_ld_score), 1e-5)
        for k in range(found):  # a bootstrap sample lets the prior vary as if it were drawn
            j = causal[int(rng.random() * found)]
            effects[k], their_variance[k] = state.beta[j], log_variance[j]
        if found:
            power, variance = likeliest_prior(effects[:found], their_variance[:found], power, variance)
        trace[at, 0], trace[at, 1], trace[at, 2] = max(explained, 1e-3), p, power - 1
        if at >= burn_in:
            for j in range(count):
                sums[0, j] += state.expected[j]
                sums[1, j] += state.fitted[j]


@kernel
def sweep(
    ld: PackedLd,
    state: State,
    p: float,
    shrinkage: float,
    sign_guard: bool,
    rng: np.random.Generator,
    causal: np.ndarray,
) -> tuple[int, float, float]:
    """Draw every effect once, with LD shrunk towards the identity.

    Most visits leave a zero at zero. So the next few variants are weighed together, and again after each that moves.
    Returns the number of non-zero effects, which `causal` lists, their sum of squares, and the variance explained.
    """
    marginal, n, variance, uniform, beta, fitted, expected = state
    values, odds, weight = ld.values, np.float32((1 - p) / p), np.float32(shrinkage)
    means, chances = np.empty(PADDING, np.float32), np.empty(PADDING, np.float32)
    found, squares, explained = 0, 0.0, 0.0
    for block in range(len(ld.starts) - 1):
        j, first, stop = ld.starts[block], ld.starts[block], ld.starts[block + 1]
        width = stop - first + (first - stop) % PADDING
        while j < stop:
            for a in range(PADDING):
                k = np.uint64(j + a)  # an unsigned index needs no test for counting from the end
                means[a], _, chances[a] = slab(marginal[k] - fitted[k] + beta[k], n[k], variance[k], odds)
            ahead = min(PADDING, stop - j)
            for a in range(ahead):
                k = np.uint64(j + a)
                expected[k] = chances[a] * means[a]
                if uniform[k] < chances[a] or beta[k] != 0:
                    break
            else:
                j += ahead
                continue
            j, new = j + a, np.float32(0)
            if uniform[j] < chances[a]:
                spread = np.sqrt(variance[j] / (1 + n[j] * variance[j]))
                new = np.float32(means[a] + spread * rng.standard_normal())
                if sign_guard and new * beta[j] < 0:
                    new = np.float32(0)
                else:
                    causal[found] = j
                    found += 1
            change, row = new - beta[j], ld.offsets[block] + (j - first) * width
            step = change * weight / np.float32(STEPS)
            for b in range(width):
                fitted[np.uint64(first + b)] += step * np.float32(values[np.uint64(row + b)])
            beta[j], fitted[j] = new, fitted[j] + (1 - weight) * change
            j += 1
    for j in causal[:found]:
        squares, explained = squares + beta[j] * beta[j], explained + beta[j] * fitted[j]
    return found, squares, explained


@kernel
def likeliest_prior(beta: np.ndarray, log_variance: np.ndarray, power: float, last: float) -> tuple[float, float]:
    """Fit var(effect) = variance x exp(power x log_variance) to these effects, by maximum likelihood.

    The power, alpha + 1, stays in [-0.5, 1.5], and the variance within a factor of 2 of the `last`.
    """
    low, high, variance, count = -0.5, 1.5, last, len(beta)
    for _ in range(30):
        total, first, second, plain = 0.0, 0.0, 0.0, 0.0
        for j in range(count):
            x = log_variance[j]
            term = beta[j] * beta[j] * vector_exp(np.float32(-power) * x)
            total, first, second, plain = total + term, first + term * x, second + term * x * x, plain + x
        variance = min(max(total / count, last / 2), 2 * last)
        slope = plain - first / variance
        curvature = (second - (first * first / total if last / 2 < variance < 2 * last else 0.0)) / variance
        proposal = min(max(power - slope / max(curvature, 1e-3), -0.5), 1.5)
        low, high = (low, power) if slope > 0 else (power, high)
        if abs(proposal - power) < 1e-3 or high - low < 1e-3:
            break
        power = proposal if low <= proposal <= high else (low + high) / 2
    return power, variance
