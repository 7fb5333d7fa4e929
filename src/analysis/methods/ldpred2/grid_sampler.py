"""The Gibbs sampler of LDpred2's grid, for one block and all models at once."""

import numpy as np

from analysis.runtime.kernels import kernel

_PANEL = 16


@kernel
def vector_exp(x: float) -> np.float32:
    """Return exp(x), to four digits for |x| < 15, as the 128th power of a series that the compiler can vectorise."""
    one, t = np.float32(1), x * np.float32(1 / 128)
    value = one + t * (one + t * (np.float32(1 / 2) + t * (np.float32(1 / 6) + t * np.float32(1 / 24))))
    for _ in range(7):
        value *= value
    return value


@kernel
def slab(residual: float, n: float, variance: float, odds_against: float) -> tuple[np.float32, np.float32, np.float32]:
    """Return an effect's posterior mean and SD if it is not zero, and the probability of that, in float32."""
    one, signal = np.float32(1), n * variance
    kept = one / (one + signal)
    mean = signal * kept * residual
    decay = vector_exp(np.float32(-0.5) * min(n * mean * residual, np.float32(80)))
    return mean, np.sqrt(variance * kept), one / (one + odds_against * np.sqrt(one + signal) * decay)


@kernel
def sample_block(
    ld: np.ndarray,
    marginal: np.ndarray,
    n: np.ndarray,
    prior: np.ndarray,
    uniform: np.ndarray,
    normal: np.ndarray,
    burn_in: int,
    means: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Sample all the models side by side. Each reads the same random numbers from its own offset.

    Within a panel of variants, changes reach only the panel; the rest of the block is brought up to date after it.
    """
    size, models = means.shape
    beta, fitted = np.zeros((size, models), np.float32), np.zeros((models, size), np.float32)
    near, changes = np.zeros((_PANEL, models), np.float32), np.zeros((_PANEL, models), np.float32)
    expected, changed = np.zeros(models, np.float32), np.zeros(_PANEL, np.int64)
    for sweep in range(len(uniform)):
        for first in range(0, size, _PANEL):
            width = min(_PANEL, size - first)
            for model in range(models):
                source = fitted[model, first:]
                for a in range(width):
                    near[a, model] = source[a]
            for a in range(width):
                j, change = first + a, changes[a]
                _draw(
                    marginal[j], n[j], prior, uniform[sweep, j:], normal[sweep, j:], near[a], beta[j], change, expected
                )
                for b in range(a + 1, width):
                    r, later = ld[j, first + b], near[b]
                    for model in range(models):
                        later[model] += r * change[model]
                if sweep >= burn_in:
                    for model in range(models):
                        means[j, model] += expected[model]
            for model in range(models):
                count = 0
                for a in range(width):
                    changed[count] = a
                    count += changes[a, model] != 0
                if count:
                    _spread(ld, first, changed, count, changes, model, fitted)
        for j in range(size):
            for model in range(models):
                squares[sweep, model] += beta[j, model] * beta[j, model]


@kernel
def _draw(
    marginal: float,
    n: float,
    prior: np.ndarray,
    uniform: np.ndarray,
    normal: np.ndarray,
    fitted: np.ndarray,
    beta: np.ndarray,
    change: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Draw one variant's effect in every model, given the other variants' effects."""
    zero = np.float32(0)
    for model in range(len(beta)):
        mean, spread, included = slab(marginal - fitted[model] + beta[model], n, prior[0, model], prior[1, model])
        included = zero if included < prior[2, model] else included
        new = mean + spread * normal[model] if uniform[model] < included else zero
        change[model], beta[model], expected[model] = new - beta[model], new, included * mean


@kernel
def _spread(
    ld: np.ndarray, first: int, changed: np.ndarray, count: int, changes: np.ndarray, model: int, fitted: np.ndarray
) -> None:
    """Add the changed variants' rows of LD to one model's fitted effects, four rows to a pass where possible."""
    for at in range(0, count - 3, 4):
        a, b, c, d = changed[at], changed[at + 1], changed[at + 2], changed[at + 3]
        by_a, by_b, by_c, by_d = changes[a, model], changes[b, model], changes[c, model], changes[d, model]
        a, b, c, d = first + a, first + b, first + c, first + d
        for k in range(len(ld)):
            fitted[model, k] += by_a * ld[a, k] + by_b * ld[b, k] + by_c * ld[c, k] + by_d * ld[d, k]
    for at in range(count - count % 4, count):
        a, by_a = first + changed[at], changes[changed[at], model]
        for k in range(len(ld)):
            fitted[model, k] += by_a * ld[a, k]
