"""Polygenicity and the relation of effect size to frequency, from SBayesS's model by Gibbs sampling.

A per-allele effect is zero, or with probability `polygenicity` normal with variance proportional to [2 f (1 - f)]^S.
The chain works with standardised effects, whose exponent is S + 1, and a trait of variance 1.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit

from analysis.genetics.ld.packed import PADDING, STEPS, PackedLd, pack
from analysis.genetics.ld.store import LdStore
from analysis.runtime.kernels import kernel

PARAMETERS = ["h2", "polygenicity", "S"]
_PRIOR_DF = 4.0
_METROPOLIS_STEPS = 3
_SMALL_CHI2 = 4.0
_MODEL_ERROR = 0.3  # the SD of the error, in S and in the log of polygenicity, that trials show beyond the posterior's
HALF_OF_VARIANCE = 0.124  # the share of normal effects that carries half of their variance


def sample_architecture(
    ld: LdStore, rows: np.ndarray, z: np.ndarray, n: np.ndarray, *, iterations: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw `PARAMETERS`, after a burn-in of the first third. `z` and `n` are for ascending `rows` of the store.

    No draws are returned if the chain diverges, as it does when the LD does not fit the statistics.
    """
    members = np.split(rows, np.flatnonzero(np.diff(ld.variants["block"].to_numpy()[rows])) + 1)
    matrices = (ld.matrix(int(ld.variants["block"].iat[block[0]]), block) for block in members)
    packed = pack([len(block) for block in members], matrices)
    frequency = ld.variants["alt_freq"].to_numpy(float)[rows]
    log_heterozygosity = np.log(frequency * (1 - frequency))
    # Correlations from a panel miss the GWAS's own, which adds noise in proportion to the heritability.
    panel_noise = n / len(rows) * _sampling_variance(packed) / ld.n_people
    data = np.stack([z / np.sqrt(n + z**2), n, panel_noise, log_heterozygosity - log_heterozygosity.mean()])
    draws = _chain(packed, data, iterations, rng)
    return pd.DataFrame(draws[iterations // 3 :], columns=PARAMETERS)


def summarise_draws(draws: pd.DataFrame) -> pd.DataFrame:
    """Return each parameter's median and 95% interval, widened as for a new draw after its few independent ones.

    Polygenicity moves slowly where the data say little, and a chain that has seen part of the posterior looks too sure.
    """
    unbounded = draws.assign(polygenicity=logit(draws["polygenicity"]))
    limits = unbounded.quantile([0.5, 0.025, 0.975])
    count = unbounded.apply(_independent_draws)
    widening = stdtrit(count - 1, 0.975) * np.sqrt((count + 1) / (count - 1)) / ndtri(0.975)
    limits = limits.iloc[0] + (limits - limits.iloc[0]) * widening
    return limits.assign(h2=limits["h2"].clip(lower=0), polygenicity=expit(limits["polygenicity"])).T


def with_model_error(limits: pd.DataFrame) -> pd.DataFrame:
    """Widen the intervals of `summarise_draws` for untyped causal variants, and for effects that are not normal."""
    scaled = limits.T.assign(polygenicity=np.log(limits.T["polygenicity"]))
    errors = np.outer([0, -1, 1], [0, 1, 1]) * ndtri(0.975) * _MODEL_ERROR
    gaps = scaled - scaled.iloc[0]
    wider = scaled.iloc[0] + np.sign(gaps) * np.hypot(gaps, errors)
    return wider.assign(polygenicity=np.exp(wider["polygenicity"]).clip(upper=1)).T


def _independent_draws(chain: pd.Series) -> float:
    """Return the effective sample size, from the autocorrelations up to the first negative one. It is at least 2."""
    spectrum = np.abs(np.fft.rfft(chain - chain.mean(), 2 * len(chain))) ** 2
    covariances = np.fft.irfft(spectrum)[: len(chain)]
    positive = covariances[: np.argmax(covariances < 0)]
    return max(len(chain) * covariances[0] / (2 * positive.sum() - covariances[0]), 2.0) if len(positive) else 2.0


def _sampling_variance(ld: PackedLd) -> np.ndarray:
    """Return each variant's sum of (1 - r²)², which is its correlations' variance in a panel of one person."""
    blocks = zip(np.split(ld.values, ld.offsets[1:-1]), np.diff(ld.starts), strict=True)
    return np.concatenate(
        [
            ((1 - (values.reshape(size, -1)[:, :size] / np.float32(STEPS)) ** 2) ** 2).sum(axis=1)
            for values, size in blocks
        ]
    )


@kernel
def _chain(ld: PackedLd, data: np.ndarray, iterations: int, rng: np.random.Generator) -> np.ndarray:
    m = data.shape[1]
    effects, fitted, included = np.zeros(m), np.zeros(m + PADDING, np.float32), np.empty((2, m))
    draws = np.empty((iterations, 3))
    h2, share, exponent = 0.1, 0.05, 1.0
    variance = typical_variance = h2 / (share * m)
    for iteration in range(iterations):
        _sweep(ld, data, effects, fitted, h2, share, variance, exponent, rng)
        h2, squares, count = 0.0, 0.0, 0
        for j in range(m):
            if effects[j] != 0:
                h2 += effects[j] * fitted[j]
                squares += effects[j] ** 2
                included[0, count], included[1, count] = effects[j] ** 2, data[3, j]
                count += 1
        if not squares < 1 + 3 * h2 or h2 > 2:
            return draws[:0]
        h2 = max(h2, 0.0)
        share = rng.beta(1.0 + count, 1.0 + m - count)
        exponent, variance = _draw_slab(included, count, exponent, (_PRIOR_DF - 2) * typical_variance, rng)
        if iteration < iterations // 3:
            typical_variance += (variance - typical_variance) / min(iteration + 2, 50)
        draws[iteration, 0], draws[iteration, 1], draws[iteration, 2] = h2, share, exponent - 1
    return draws


@kernel
def _sweep(
    ld: PackedLd,
    data: np.ndarray,
    effects: np.ndarray,
    fitted: np.ndarray,
    h2: float,
    share: float,
    variance: float,
    exponent: float,
    rng: np.random.Generator,
) -> None:
    prior_odds = share / (1 - share)
    most_odds_if_small = prior_odds * np.exp(_SMALL_CHI2 / 2)
    for block in range(len(ld.starts) - 1):
        start, size = ld.starts[block], ld.starts[block + 1] - ld.starts[block]
        width = (ld.offsets[block + 1] - ld.offsets[block]) // size
        block_fitted = fitted[start : start + width]
        for j in range(start, start + size):
            precision = data[1, j] / (1 + h2 * data[2, j])
            residual = data[0, j] - fitted[j] + effects[j]
            chi2, uniform, effect = precision * residual**2, rng.random(), 0.0
            # Most variants are ruled out by this bound on their odds, without an exponential.
            if chi2 > _SMALL_CHI2 or uniform < (1 - uniform) * most_odds_if_small:
                gain = 1 + precision * variance * np.exp(exponent * data[3, j])
                shrinkage = 1 - 1 / gain
                if uniform * np.sqrt(gain) * np.exp(-chi2 * shrinkage / 2) < (1 - uniform) * prior_odds:
                    effect = shrinkage * residual + np.sqrt(shrinkage / precision) * rng.standard_normal()
            if effect != effects[j]:
                step = np.float32((effect - effects[j]) / STEPS)
                first = ld.offsets[block] + (j - start) * width
                correlations = ld.values[first : first + width]
                for k in range(width):
                    block_fitted[k] += step * np.float32(correlations[k])
                effects[j] = effect


@kernel
def _draw_slab(
    included: np.ndarray, count: int, exponent: float, prior_squares: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw S + 1 by Metropolis steps with the variance integrated out, under S ~ N(0, 1), and then the variance."""
    current, current_squares = -np.inf, 0.0
    for attempt in range(_METROPOLIS_STEPS + 1):
        proposal = exponent + (rng.standard_normal() * 4 / np.sqrt(count + 4.0) if attempt else 0.0)
        squares, log_scales = prior_squares, 0.0
        for k in range(count):
            squares += included[0, k] * np.exp(-proposal * included[1, k])
            log_scales += proposal * included[1, k]
        density = -((count + _PRIOR_DF) * np.log(squares) + log_scales + (proposal - 1) ** 2) / 2
        if density - current > np.log(rng.random()):
            exponent, current, current_squares = proposal, density, squares
    return exponent, current_squares / rng.chisquare(count + _PRIOR_DF)
