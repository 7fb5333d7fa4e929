"""The moves of `joint`'s Gibbs sampler over a stretch of the genome, for several chains at once.

Class 0 is no effect. Each chain's windows start at another offset, so that no edge of a window shows in the weights.
A covariance matrix has a row for each pair of ancestries, and a lane for each case: a class, or else a variant.
"""

from typing import Any, NamedTuple

import numpy as np

from analysis.genetics.ld.packed import STEPS
from analysis.methods.joint.lanes import LANES, exp, largest, load, scratch, sqrt, store, total
from analysis.runtime.kernels import inlined, kernel

PARTS = 4  # matrices that are worked on together, so that none waits for its last step
WINDOW = PARTS * LANES  # neighbouring variants that share a kind, and among which an effect may move
FIRST_CLUSTERED = 2  # the smallest effects, of class 1, neither cluster nor move


class Chains(NamedTuple):
    """Each chain's `classes`, its `effects` by variant and ancestry, and the evidence that they leave unexplained."""

    classes: np.ndarray
    effects: np.ndarray
    residuals: np.ndarray


class Tally(NamedTuple):
    """A sweep adds to these. The last two are summed over the chains."""

    means: np.ndarray  # each variant's expected effects given the others; with no rows, they are not worked out
    nulls: np.ndarray  # each variant's probability of no effect
    explained: np.ndarray  # b·P·b by chain and ancestry: the sample size times the variance that the effects explain
    classes: np.ndarray  # the expected number of variants in each class
    kinds: np.ndarray  # the same for each kind of window, from the classes as drawn


@inlined
def _take_in(covariances: np.ndarray, precisions: np.ndarray, factors: np.ndarray) -> None:
    """Condition the PARTS sets of covariances on each ancestry's data in turn, whose `precisions` are by part.

    The first row of `factors` becomes the root of the factor by which each determinant shrinks.
    """
    ancestries, one = len(precisions), np.float32(1)
    pairs, inverses, gains = ancestries * ancestries, factors[1], factors[2]
    for part in range(PARTS):
        store(factors, part, one)
    for seen in range(ancestries):
        for part in range(PARTS):
            precision = load(precisions, seen * PARTS + part)
            inverse = one / (one + precision * load(covariances, part * pairs + seen * ancestries + seen))
            store(inverses, part, inverse)
            store(gains, part, precision * inverse)
            store(factors, part, load(factors, part) * inverse)
        for k in range(ancestries):
            for other in range(k + 1):
                if k == seen or other == seen:
                    continue
                for part in range(PARTS):
                    at = part * pairs
                    shared = load(covariances, at + seen * ancestries + k) * load(gains, part)
                    left = load(covariances, at + k * ancestries + other)
                    left = left - shared * load(covariances, at + seen * ancestries + other)
                    store(covariances, at + k * ancestries + other, left)
                    store(covariances, at + other * ancestries + k, left)
        for k in range(ancestries):
            for part in range(PARTS):
                shrunk = load(covariances, part * pairs + seen * ancestries + k) * load(inverses, part)
                store(covariances, part * pairs + k * ancestries + seen, shrunk)
                store(covariances, part * pairs + seen * ancestries + k, shrunk)
    for part in range(PARTS):
        store(factors, part, sqrt(load(factors, part)))


@inlined
def _draw(
    posterior: np.ndarray, case: int, evidence: np.ndarray, at: int, factor: np.ndarray, new: np.ndarray, rng: Any
) -> None:
    """Draw a variant's effects from one case and one column of evidence, by a Cholesky factor that allows for zeros."""
    ancestries, zero = len(new), np.float32(0)
    for k in range(ancestries):
        mean = zero
        for other in range(ancestries):
            mean += posterior[k * ancestries + other, case] * evidence[other, at]
        new[k] = mean
    for k in range(ancestries):
        variance = left = posterior[k * ancestries + k, case]
        for before in range(k):
            left -= factor[k, before] * factor[k, before]
        inverse, noise = zero, zero
        if left > np.float32(1e-5) * variance:
            inverse, noise = np.float32(1) / np.sqrt(left), np.float32(rng.standard_normal())
        for later in range(k, ancestries):
            rest = posterior[later * ancestries + k, case]
            for before in range(k):
                rest -= factor[later, before] * factor[k, before]
            factor[later, k] = rest * inverse
            new[later] += factor[later, k] * noise


@inlined
def _set_effects(likelihood: Any, chains: Chains, chain: int, j: int, new: np.ndarray) -> None:
    rows, places, residuals, effects = likelihood.rows, likelihood.places, chains.residuals, chains.effects
    for k in range(len(new)):
        change, effects[chain, j, k] = new[k] - effects[chain, j, k], new[k]
        if change != 0:
            step = change * likelihood.units[j, k] * np.float32(1 / STEPS)
            start, first = places[j, k, 0], chain * (residuals.shape[1] // LANES) + places[j, k, 2]
            for i in range(places[j, k, 1]):
                store(residuals, first + i, load(residuals, first + i) - step * load(rows, start + i))


@inlined
def _choose(odds: np.ndarray, row: int, share: float) -> int:
    """Return the first case at which a row's running sum of odds passes `share`, or else the last possible one."""
    chosen = 0
    for case in range(odds.shape[1]):
        if odds[row, case] > 0:
            chosen, share = case, share - odds[row, case]
            if share < 0:
                break
    return chosen


@inlined
def _weigh_kinds(prior: Any, logs: np.ndarray, chain: int, kinds: np.ndarray, odds: np.ndarray) -> None:
    """Set the probability of each kind of window from a chain's `logs`, and the `odds` of each class that follow."""
    weights = exp(load(logs, chain) - largest(load(logs, chain)))
    store(kinds, 0, weights / total(weights))
    mixed = kinds[0] * load(prior.odds, 0)
    for kind in range(1, len(prior.odds)):
        mixed = mixed + kinds[kind] * load(prior.odds, kind)
    store(odds, chain, mixed)


@inlined
def _sweep(likelihood: Any, prior: Any, chains: Chains, start: int, stop: int, tally: Tally, rng: Any) -> None:
    """Redraw each variant's class and effects. The chains take each step in turn, so that none waits for its last."""
    (classes, effects, residuals), (number, variants, ancestries) = chains, chains.effects.shape
    places, diagonal, one = likelihood.places, likelihood.diagonal, np.float32(1)
    zero, each = np.float32(0), one / np.float32(number)
    posteriors, factor = scratch(zero, (PARTS, ancestries**2, LANES)), scratch(zero, (ancestries, ancestries))
    precisions, factors = scratch(zero, (ancestries, WINDOW)), scratch(zero, (3, WINDOW))
    fitted, evidence = scratch(zero, (ancestries, LANES)), scratch(zero, (ancestries, number))
    logs, odds = scratch(zero, (number, LANES)), scratch(zero, (number, LANES))
    weights, wholes, offsets = scratch(zero, (number, LANES)), scratch(zero, (number,)), scratch(number, (number,))
    kinds, held, null = scratch(zero, (LANES,)), scratch(zero, (LANES,)), scratch(zero, (LANES,))
    new = scratch(zero, (ancestries,))
    null[0], counts = 1, load(held, 0)
    for chain in range(number):
        offsets[chain] = chain * WINDOW // number

    for j in range(start, stop):
        turn = (j - start) & (PARTS - 1)
        if turn == 0:
            for part in range(PARTS):
                ahead = np.uint64(min(j + part, stop - 1))
                for pair in range(ancestries * ancestries):
                    store(posteriors[part], pair, prior.spread[ahead] * load(prior.covariances, pair))
                for k in range(ancestries):
                    store(precisions, k * PARTS + part, diagonal[ahead, k])
            _take_in(posteriors, precisions, factors)
        posterior = posteriors[turn]
        base = load(factors, turn) * (load(null, 0) + (one - load(null, 0)) * prior.enrichment[j])

        for chain in range(number):
            phase = (j + offsets[chain]) & (WINDOW - 1)
            if phase == 0 or j == start:
                store(held, 0, 0)
                window = load(prior.logs, 0)
                for near in range(max(0, j - phase), min(variants, j - phase + WINDOW)):
                    if classes[chain, near]:
                        held[classes[chain, near]] += one
                        window = window + load(prior.logs, classes[chain, near])
                store(logs, chain, window)
                _weigh_kinds(prior, logs, chain, kinds, odds)
                if phase == 0:
                    held[0] = WINDOW - total(load(held, 0))
                    for kind in range(len(prior.odds)):
                        store(tally.kinds, kind, load(tally.kinds, kind) + kinds[kind] * load(held, 0))
            if classes[chain, j] >= FIRST_CLUSTERED:
                store(logs, chain, load(logs, chain) - load(prior.logs, classes[chain, j]))
                _weigh_kinds(prior, logs, chain, kinds, odds)
        for k in range(ancestries):
            at, unit, own = np.uint64(places[j, k, 3]), likelihood.units[j, k], diagonal[j, k]
            for chain in range(number):
                evidence[k, chain] = unit * residuals[chain, at] + own * effects[chain, j, k]
                store(weights, chain, 0)
        for k in range(ancestries):
            for other in range(k + 1):
                entry = load(posterior, k * ancestries + other) * (np.float32(0.5) if other == k else one)
                for chain in range(number):
                    product = evidence[k, chain] * evidence[other, chain]
                    store(weights, chain, load(weights, chain) + product * entry)
        for chain in range(number):
            store(weights, chain, load(weights, chain) - largest(load(weights, chain)))
        for chain in range(number):
            store(weights, chain, base * load(odds, chain) * exp(load(weights, chain)))
        for chain in range(number):
            wholes[chain] = one / total(load(weights, chain))
        nulls = np.float32(0)
        for chain in range(number):
            shares = load(weights, chain) * wholes[chain]
            nulls, counts = nulls + weights[chain, 0] * wholes[chain], counts + shares
            store(weights, chain, shares)
        tally.nulls[j] = nulls * each
        if len(tally.means):
            for k in range(ancestries):
                weighted = load(weights, 0) * evidence[k, 0]
                for chain in range(1, number):
                    weighted = weighted + load(weights, chain) * evidence[k, chain]
                store(fitted, k, weighted)
            for k in range(ancestries):
                mean = load(posterior, k * ancestries) * load(fitted, 0)
                for other in range(1, ancestries):
                    mean = mean + load(posterior, k * ancestries + other) * load(fitted, other)
                tally.means[j, k] += total(mean) * each

        for chain in range(number):
            drawn = rng.random()
            if drawn >= weights[chain, 0] or classes[chain, j]:
                classes[chain, j] = chosen = _choose(weights, chain, drawn)
                if chosen >= FIRST_CLUSTERED:
                    store(logs, chain, load(logs, chain) + load(prior.logs, chosen))
                    _weigh_kinds(prior, logs, chain, kinds, odds)
                if chosen:
                    _draw(posterior, chosen, evidence, chain, factor, new, rng)
                else:
                    for k in range(ancestries):
                        new[k] = 0
                _set_effects(likelihood, chains, chain, j, new)
    store(tally.classes, 0, load(tally.classes, 0) + counts)


@inlined
def _relocate(likelihood: Any, prior: Any, chains: Chains, first: int, stop: int, rng: Any) -> None:
    """Take effects out one at a time, and put each back on any free variant of its window, by its probability there.

    A sweep alone cannot move a large effect between variants in strong LD, since both or neither fit far worse.
    """
    (classes, _, residuals), (number, _, ancestries) = chains, chains.effects.shape
    places, zero = likelihood.places, np.float32(0)
    posteriors, factor = scratch(zero, (PARTS, ancestries**2, LANES)), scratch(zero, (ancestries, ancestries))
    precisions, evidence = scratch(zero, (ancestries, WINDOW)), scratch(zero, (ancestries, WINDOW))
    odds, fit, spreads = scratch(zero, (1, WINDOW)), scratch(zero, (WINDOW,)), scratch(zero, (WINDOW,))
    found, new, factors = scratch(number, (WINDOW,)), scratch(zero, (ancestries,)), scratch(zero, (3, WINDOW))
    for chain in range(number):
        for edge in range(first - ((first + chain * WINDOW // number) & (WINDOW - 1)), stop, WINDOW):
            start, held = max(first, edge), 0
            size = min(stop, edge + WINDOW) - start
            for j in range(start, start + size):
                found[held] = j
                held += prior.moves[classes[chain, j]]
            for _ in range(held):
                which = int(rng.random() * held)
                c, classes[chain, found[which]] = classes[chain, found[which]], 0
                for k in range(ancestries):
                    new[k] = 0
                _set_effects(likelihood, chains, chain, found[which], new)
                for i in range(WINDOW):
                    at = np.uint64(start + min(i, size - 1))
                    free = i < size and classes[chain, at] == 0
                    spreads[i], odds[0, i] = (prior.spread[at], prior.enrichment[at]) if free else (zero, zero)
                for k in range(ancestries):
                    for i in range(size):
                        at = np.uint64(start + i)
                        precisions[k, i] = likelihood.diagonal[at, k]
                        evidence[k, i] = likelihood.units[at, k] * residuals[chain, np.uint64(places[at, k, 3])]
                for pair in range(ancestries * ancestries):
                    for part in range(PARTS):
                        store(posteriors[part], pair, prior.covariances[pair, c] * load(spreads, part))
                _take_in(posteriors, precisions, factors)
                best, whole = zero, zero
                for part in range(PARTS):
                    half = load(spreads, part) * zero
                    for k in range(ancestries):
                        for other in range(ancestries):
                            product = load(evidence, k * PARTS + part) * load(evidence, other * PARTS + part)
                            half = half + np.float32(0.5) * product * load(posteriors[part], k * ancestries + other)
                    store(fit, part, half)
                    best = max(best, largest(half))
                for part in range(PARTS):
                    store(odds, part, load(odds, part) * load(factors, part) * exp(load(fit, part) - best))
                    whole += total(load(odds, part))
                i = _choose(odds, 0, rng.random() * whole)
                found[which], classes[chain, start + i] = start + i, c
                _draw(posteriors[i // LANES], i % LANES, evidence, i, factor, new, rng)
                _set_effects(likelihood, chains, chain, start + i, new)


@kernel
def iterate(likelihood: Any, prior: Any, chains: Chains, start: int, stop: int, tally: Tally, rng: Any) -> None:
    """Make both moves among the variants from `start` to `stop`, and add to the tally."""
    _sweep(likelihood, prior, chains, start, stop, tally, rng)
    _relocate(likelihood, prior, chains, start, stop, rng)
    classes, effects, residuals = chains
    for chain in range(len(effects)):
        for j in range(start, stop):
            if classes[chain, j]:
                for k in range(effects.shape[2]):
                    at = likelihood.places[j, k, 3]
                    fitted = likelihood.evidence[at] - residuals[chain, at]
                    tally.explained[chain, k] += effects[chain, j, k] * likelihood.units[j, k] * fitted


# numba's counts of references to arrays stall the processor at each call of a helper, and nothing here needs them.
iterate.targetoptions["_nrt"] = False  # type: ignore[attr-defined]
