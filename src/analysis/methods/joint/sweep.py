"""The moves of `joint`'s Gibbs sampler over a stretch of the genome, for several chains at once.

Class 0 is no effect. Each chain's windows start at another offset, so that no edge of a window shows in the weights.
A covariance matrix has a row for each pair of ancestries, and a lane for each case: a class, or else a variant.
"""

from typing import Any, NamedTuple

import numpy as np

from analysis.methods.joint.lanes import LANES, exp, largest, load, sqrt, store, total
from analysis.runtime.kernels import kernel

WINDOW = 4 * LANES  # neighbouring variants that share a rate of effects, and among which an effect may move
FIRST_CLUSTERED = 2  # the smallest effects, of class 1, neither cluster nor move
CLUSTERING = 0.3  # the shape of the beta distribution of a window's rate: the smaller, the more clustered


class Chains(NamedTuple):
    """Each chain's `classes`, its `effects` by variant and ancestry, and the evidence that they leave unexplained."""

    classes: np.ndarray
    effects: np.ndarray
    residuals: np.ndarray


@kernel
def _take_in(covariances: np.ndarray, ancestries: int, seen: int, precision: Any) -> Any:
    """Condition the covariances on one ancestry's data, and return the factor by which the determinants grow."""
    ratio = 1 + precision * load(covariances, seen * ancestries + seen)
    inverse = 1 / ratio
    for k in range(ancestries):
        if k != seen:
            gain = precision * inverse * load(covariances, k * ancestries + seen)
            for other in range(ancestries):
                if other != seen:
                    at = k * ancestries + other
                    store(covariances, at, load(covariances, at) - gain * load(covariances, seen * ancestries + other))
    for k in range(ancestries):
        shrunk = load(covariances, k * ancestries + seen) * inverse
        store(covariances, k * ancestries + seen, shrunk)
        store(covariances, seen * ancestries + k, shrunk)
    return ratio


@kernel
def _draw(
    posterior: np.ndarray, case: int, evidence: np.ndarray, factor: np.ndarray, new: np.ndarray, rng: Any
) -> None:
    """Draw a variant's effects from one case, by a Cholesky factor that allows for variances of zero."""
    ancestries = len(new)
    for k in range(ancestries):
        new[k] = 0
        for other in range(ancestries):
            new[k] += posterior[k * ancestries + other, case] * evidence[other]
    for k in range(ancestries):
        variance = left = posterior[k * ancestries + k, case]
        for before in range(k):
            left -= factor[k, before] ** 2
        root = np.sqrt(left) if left > 1e-5 * variance else 0.0
        noise = rng.standard_normal() if root > 0 else 0.0
        for later in range(k, ancestries):
            rest = posterior[later * ancestries + k, case]
            for before in range(k):
                rest -= factor[later, before] * factor[k, before]
            factor[later, k] = rest / root if root > 0 else 0.0
            new[later] += factor[later, k] * noise


@kernel
def _set_effects(likelihood: Any, chains: Chains, chain: int, j: int, new: np.ndarray) -> None:
    rows, places, residuals, effects = likelihood.rows, likelihood.places, chains.residuals, chains.effects
    for k in range(len(new)):
        change, effects[chain, j, k] = new[k] - effects[chain, j, k], new[k]
        if change != 0:
            start, first = np.uint64(places[j, k, 0]), np.uint64(places[j, k, 2])  # unsigned, so that it vectorises
            for i in range(np.uint64(places[j, k, 1])):
                residuals[chain, first + i] -= change * rows[start + i]


@kernel
def _choose(odds: np.ndarray, share: float) -> int:
    """Return the first case at which the running sum of odds passes `share`, or else the last possible one."""
    chosen = 0
    for case in range(len(odds)):
        if odds[case] > 0:
            chosen, share = case, share - odds[case]
            if share < 0:
                break
    return chosen


@kernel
def sweep(likelihood: Any, prior: Any, chains: Chains, means: np.ndarray, probabilities: np.ndarray, rng: Any) -> None:
    """Redraw each variant's class and effects, and set its conditional `means` and `probabilities`, over the chains."""
    (classes, effects, residuals), (covariances, shares, spread, enrichment) = chains, prior
    places, diagonal, (number, variants, ancestries) = likelihood.places, likelihood.diagonal, effects.shape
    posterior, fitted = np.zeros((ancestries**2, LANES), np.float32), np.zeros((ancestries, LANES), np.float32)
    evidence, new, odds = (
        np.empty(ancestries, np.float32),
        np.empty(ancestries, np.float32),
        np.empty(LANES, np.float32),
    )
    factor, neighbours = np.zeros((ancestries, ancestries), np.float32), np.zeros(number, np.int64)
    offsets, null = np.arange(number) * WINDOW // number, np.zeros(LANES, np.float32)
    # A window's rate is beta distributed, so the odds of one more effect depend on the number that it has.
    crowding, rate, null[0] = np.ones((WINDOW, LANES), np.float32), shares[FIRST_CLUSTERED:].sum(), 1
    for held in range(WINDOW):
        for c in range(FIRST_CLUSTERED, LANES):
            crowding[held, c] = (CLUSTERING + held) / (CLUSTERING + (WINDOW - 1 - held) * rate / (1 - rate))

    for j in range(variants):
        for pair in range(ancestries**2):
            store(posterior, pair, spread[j] * load(covariances, pair))
        base = load(shares, 0) * (load(null, 0) + (1 - load(null, 0)) * enrichment[j])
        for k in range(ancestries):
            base = base / sqrt(_take_in(posterior, ancestries, k, diagonal[j, k]))
            store(fitted, k, 0)
        store(probabilities, j, 0)
        for chain in range(number):
            phase = (j + offsets[chain]) & (WINDOW - 1)
            if phase == 0 or j == 0:
                neighbours[chain] = 0
                for ahead in range(j, min(variants, j + WINDOW - phase)):
                    neighbours[chain] += classes[chain, ahead] >= FIRST_CLUSTERED
            neighbours[chain] -= classes[chain, j] >= FIRST_CLUSTERED

            fit = load(posterior, 0) * 0
            for k in range(ancestries):
                evidence[k] = residuals[chain, places[j, k, 3]] + diagonal[j, k] * effects[chain, j, k]
                mean = load(posterior, k * ancestries + k) * 0.5 * evidence[k]
                for other in range(k):
                    mean = mean + load(posterior, k * ancestries + other) * evidence[other]
                fit = fit + mean * evidence[k]
            weights = base * load(crowding, neighbours[chain]) * exp(fit - largest(fit))
            whole = total(weights)
            share = weights * (np.float32(1) / (whole * np.float32(number)))
            store(probabilities, j, load(probabilities, j) + share)
            for k in range(ancestries):
                store(fitted, k, load(fitted, k) + share * evidence[k])

            store(odds, 0, weights)
            drawn = rng.random() * whole
            if drawn >= odds[0] or classes[chain, j]:
                classes[chain, j] = chosen = _choose(odds, drawn)
                neighbours[chain] += chosen >= FIRST_CLUSTERED
                _draw(posterior, chosen, evidence, factor, new, rng)
                _set_effects(likelihood, chains, chain, j, new)
        for k in range(ancestries):
            mean = load(posterior, k * ancestries) * load(fitted, 0)
            for other in range(1, ancestries):
                mean = mean + load(posterior, k * ancestries + other) * load(fitted, other)
            means[j, k] = total(mean)


@kernel
def relocate(likelihood: Any, prior: Any, chains: Chains, rng: Any) -> None:
    """Take effects out one at a time, and put each back on any free variant of its window, by its probability there.

    A sweep alone cannot move a large effect between variants in strong LD, since both or neither fit far worse.
    """
    (classes, effects, residuals), (covariances, _, spread, enrichment) = chains, prior
    places, diagonal, (number, variants, ancestries) = likelihood.places, likelihood.diagonal, effects.shape
    parts = WINDOW // LANES
    posterior = np.zeros((parts, ancestries**2, LANES), np.float32)
    precisions, evidence = np.zeros((ancestries, WINDOW), np.float32), np.zeros((ancestries, WINDOW), np.float32)
    odds, fit, spreads = np.zeros(WINDOW, np.float32), np.zeros(WINDOW, np.float32), np.zeros(WINDOW, np.float32)
    new, factor = np.zeros(ancestries, np.float32), np.zeros((ancestries, ancestries), np.float32)
    own, found = np.zeros(ancestries, np.float32), np.zeros(WINDOW, np.int64)
    for chain in range(number):
        for edge in range(-(chain * WINDOW // number), variants, WINDOW):
            start, held = max(0, edge), 0
            size = min(variants, edge + WINDOW) - start
            for j in range(start, start + size):
                found[held] = j
                held += classes[chain, j] >= FIRST_CLUSTERED
            for _ in range(held):
                which = int(rng.random() * held)
                c, classes[chain, found[which]] = classes[chain, found[which]], 0
                for k in range(ancestries):
                    new[k] = 0
                _set_effects(likelihood, chains, chain, found[which], new)
                for i in range(WINDOW):
                    free, j = i < size and classes[chain, start + i] == 0, start + min(i, size - 1)
                    spreads[i], odds[i] = (spread[j], enrichment[j]) if free else (np.float32(0), np.float32(0))
                    for k in range(ancestries):
                        precisions[k, i], evidence[k, i] = diagonal[j, k], residuals[chain, places[j, k, 3]]
                best, whole = np.float32(0), np.float32(0)
                for part in range(parts):
                    matrices = posterior[part]
                    for pair in range(ancestries**2):
                        store(matrices, pair, covariances[pair, c] * load(spreads, part))
                    base, twice = load(odds, part), load(odds, part) * 0
                    for k in range(ancestries):
                        base = base / sqrt(_take_in(matrices, ancestries, k, load(precisions, k * parts + part)))
                    for k in range(ancestries):
                        for other in range(ancestries):
                            product = load(evidence, k * parts + part) * load(evidence, other * parts + part)
                            twice = twice + product * load(matrices, k * ancestries + other)
                    store(odds, part, base)
                    store(fit, part, twice * 0.5)
                    best = max(best, largest(twice * 0.5))
                for part in range(parts):
                    store(odds, part, load(odds, part) * exp(load(fit, part) - best))
                    whole += total(load(odds, part))
                i = _choose(odds, rng.random() * whole)
                found[which], classes[chain, start + i] = start + i, c
                for k in range(ancestries):
                    own[k] = evidence[k, i]
                _draw(posterior[i // LANES], i % LANES, own, factor, new, rng)
                _set_effects(likelihood, chains, chain, start + i, new)


@kernel
def explained(likelihood: Any, chains: Chains) -> np.ndarray:
    """Return b·P·b by chain and ancestry: the sample size times the variance that the effects explain."""
    (classes, effects, residuals), places, evidence = chains, likelihood.places, likelihood.evidence
    sums = np.zeros((len(effects), effects.shape[2]))
    for chain in range(len(effects)):
        for j in range(classes.shape[1]):
            for k in range(effects.shape[2] if classes[chain, j] else 0):
                sums[chain, k] += effects[chain, j, k] * (evidence[places[j, k, 3]] - residuals[chain, places[j, k, 3]])
    return sums
