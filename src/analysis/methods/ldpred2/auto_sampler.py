"""One chain of LDpred2-auto."""

from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING, STEPS, PackedLd
from analysis.methods.ldpred2.grid_sampler import slab, vector_exp
from analysis.runtime.kernels import inlined, kernel


class State(NamedTuple):
    """Each array has a value for each variant, and `PADDING` spare ones."""

    marginal: np.ndarray
    n: np.ndarray
    variance: np.ndarray  # of the effect's prior, if it has an effect
    uniform: np.ndarray  # this sweep's random numbers
    beta: np.ndarray
    fitted: np.ndarray  # R beta
    residual: np.ndarray  # what the others left of the marginal effect, at the last visit
    threshold: np.ndarray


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
        fill_uniform(rng, state.uniform)
        found, squares, explained = sweep(ld, state, p, shrinkage, sign_guard, rng, causal)
        if not squares <= limit:
            return
        if at >= burn_in:
            add_expected(state, p, sums[0])
            for j in range(count):
                sums[1, j] += state.fitted[j]
        # Variants in LD are not separate trials, so the counts are divided by the mean LD score.
        p = max(rng.beta(1 + found / mean_ld_score, 1 + (count - found) / mean_ld_score), 1e-5)
        for k in range(found):  # a bootstrap sample lets the prior vary as if it were drawn
            j = causal[int(rng.random() * found)]
            effects[k], their_variance[k] = state.beta[j], log_variance[j]
        if found:
            power, variance = likeliest_prior(effects[:found], their_variance[:found], power, variance)
        trace[at, 0], trace[at, 1], trace[at, 2] = max(explained, 1e-3), p, power - 1


@inlined
def _mixed(word: np.uint32) -> np.uint32:
    """Scramble 32 bits, by Wellons's lowbias32."""
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(16))) * np.uint32(0x7FEB352D))
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(word ^ (word >> np.uint32(16)))


@inlined
def fill_uniform(rng: np.random.Generator, values: np.ndarray) -> None:
    """Fill with numbers strictly between 0 and 1. They are hashes of a counter, which vectorise as `rng` cannot."""
    first, second = np.uint32(rng.random() * 2.0**32), np.uint32(rng.random() * 2.0**32)
    for j in range(len(values)):
        word = _mixed(np.uint32(_mixed(np.uint32(np.uint32(j) + first)) ^ second))
        values[j] = (np.float32(np.int32(word >> np.uint32(9))) + np.float32(0.5)) * np.float32(2.0**-23)


@inlined
def vector_log(x: np.float32) -> np.float32:
    """Return log(x) to six digits, by a series that the compiler can vectorise."""
    bits = np.float32(x).view(np.int32)
    twos = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))  # leaves a factor within √2 of 1
    rest = np.int32(bits - np.int32(twos << np.int32(23))).view(np.float32)
    t = (rest - np.float32(1)) / (rest + np.float32(1))
    series = np.float32(2) + t * t * (np.float32(2 / 3) + t * t * (np.float32(2 / 5) + t * t * np.float32(2 / 7)))
    return np.float32(twos) * np.float32(np.log(2)) + t * series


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

    Most visits leave a zero at zero. So each random number is first turned into the squared residual above which its
    variant has an effect, and a visit is then one comparison.
    Returns the number of non-zero effects, which `causal` lists, their sum of squares, and the variance explained.
    """
    marginal, n, variance, uniform, beta, fitted, residual, threshold = state
    values, odds, weight, one = ld.values, np.float32((1 - p) / p), np.float32(shrinkage), np.float32(1)
    for j in range(len(threshold) - PADDING):
        signal, against = n[j] * variance[j], odds * uniform[j] / (one - uniform[j])
        threshold[j] = vector_log(against * np.sqrt(one + signal)) * np.float32(2) * (one + signal) / (n[j] * signal)
    found, squares, explained = 0, 0.0, 0.0
    for block in range(len(ld.starts) - 1):
        first, stop, offset = np.uint64(ld.starts[block]), np.uint64(ld.starts[block + 1]), np.uint64(ld.offsets[block])
        width = np.uint64(ld.offsets[block + 1] - ld.offsets[block]) // (stop - first)
        for j in range(first, stop):  # an unsigned index needs no test for counting from the end
            residual[j] = unexplained = marginal[j] - fitted[j] + beta[j]
            included, new = unexplained * unexplained > threshold[j], np.float32(0)
            if not (included | (beta[j] != 0)):
                continue
            if included:
                left = variance[j] / (one + n[j] * variance[j])
                new = n[j] * left * unexplained + np.sqrt(left) * np.float32(rng.standard_normal())
                if sign_guard and new * beta[j] < 0:
                    new = np.float32(0)
                else:
                    causal[found] = j
                    found += 1
            change, row = new - beta[j], offset + (j - first) * width
            step = change * weight * np.float32(1 / STEPS)
            for b in range(width):
                fitted[first + b] += step * np.float32(values[row + b])
            beta[j], fitted[j] = new, fitted[j] + (one - weight) * change
    for k in causal[:found]:
        squares, explained = squares + beta[k] * beta[k], explained + beta[k] * fitted[k]
    return found, squares, explained


@kernel
def add_expected(state: State, p: float, sums: np.ndarray) -> None:
    """Add each effect's mean, given all the others as they stood at its visit."""
    residual, n, variance, odds = state.residual, state.n, state.variance, np.float32((1 - p) / p)
    for j in range(len(sums)):
        mean, _, chance = slab(residual[j], n[j], variance[j], odds)
        sums[j] += chance * mean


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
