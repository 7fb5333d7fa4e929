"""One Gibbs sweep of `joint` over a stretch of the genome, for several chains at once."""

import numpy as np

from analysis.runtime.kernels import kernel

_NEGLIGIBLE = np.float32(-16)  # the logarithm of a probability that no sweep would ever draw


@kernel
def _conditional_covariances(covariances, spread, precision, posterior, determinants):  # type: ignore[no-untyped-def]
    """Set each class's covariance of one variant's effects given its data, taking in one ancestry at a time."""
    ancestries, _, classes = covariances.shape
    for k in range(ancestries):
        for other in range(ancestries):
            for c in range(classes):
                posterior[k, other, c] = spread * covariances[k, other, c]
    determinants[:] = 1
    for seen in range(ancestries):
        d = precision[seen]
        if d > 0:
            for c in range(classes):
                ratio = 1 + d * posterior[seen, seen, c]
                determinants[c] *= ratio
                posterior[ancestries, 0, c] = 1 / ratio
            for k in range(ancestries):
                for other in range(ancestries):
                    if k != seen and other != seen:
                        for c in range(classes):
                            gain = d * posterior[ancestries, 0, c]
                            posterior[k, other, c] -= gain * posterior[k, seen, c] * posterior[other, seen, c]
            for k in range(ancestries):
                for c in range(classes):
                    posterior[k, seen, c] *= posterior[ancestries, 0, c]
                    posterior[seen, k, c] = posterior[k, seen, c]


@kernel
def _draw(posterior, c, evidence, factor, effect, rng):  # type: ignore[no-untyped-def]
    """Draw a variant's effects from one class, by a Cholesky factor that allows for variances of zero."""
    ancestries = len(effect)
    for k in range(ancestries):
        effect[k] = 0
        for other in range(ancestries):
            effect[k] += posterior[k, other, c] * evidence[other]
    for k in range(ancestries):
        left = posterior[k, k, c]
        for before in range(k):
            left -= factor[k, before] ** 2
        root = np.sqrt(left) if left > 1e-5 * posterior[k, k, c] else 0.0
        noise = rng.standard_normal() if root > 0 else 0.0
        for later in range(k, ancestries):
            rest = posterior[later, k, c]
            for before in range(k):
                rest -= factor[later, before] * factor[k, before]
            factor[later, k] = rest / root if root > 0 else 0.0
            effect[later] += factor[later, k] * noise


@kernel
def sweep(rows, places, diagonal, covariances, shares, spread, enrichment, residuals, effects, classes, sums, counts, rng):  # type: ignore[no-untyped-def]
    """Redraw every variant's class and effects in every chain, and add their conditional means to `sums`.

    For variant j and ancestry k, `places[j, k]` holds where its row of the precision matrix starts in `rows`, the
    row's length, and where its block starts and where it stands itself in a chain's `residuals`. Class 0 is no effect.
    `counts[j]` gets the probability of each class, summed over the chains.
    """
    chains, variants, ancestries = effects.shape
    size = len(shares)
    posterior = np.zeros((ancestries + 1, ancestries, size), np.float32)
    base, odds, determinants = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
    weighted = np.empty((ancestries, size), np.float32)
    evidence, effect = np.empty(ancestries, np.float32), np.empty(ancestries, np.float32)
    factor = np.zeros((ancestries, ancestries), np.float32)
    for j in range(variants):
        _conditional_covariances(covariances, spread[j], diagonal[j], posterior, determinants)
        for c in range(size):
            base[c] = enrichment[j] * shares[c] / np.sqrt(determinants[c])
            counts[j, c] = 0
        base[0] = shares[0]
        weighted[:] = 0
        for chain in range(chains):
            for k in range(ancestries):
                evidence[k] = residuals[chain, places[j, k, 3]] + diagonal[j, k] * effects[chain, j, k]
            for c in range(size):
                odds[c] = 0
            for k in range(ancestries):
                for other in range(k + 1):
                    product = evidence[k] * evidence[other] * np.float32(0.5 if other == k else 1)
                    for c in range(size):
                        odds[c] += product * posterior[k, other, c]
            largest = np.float32(0)
            for c in range(size):
                largest = max(largest, odds[c])
            total = np.float32(0)
            for c in range(size):
                odds[c] = base[c] * np.exp(odds[c] - largest)
                total += odds[c]
            for c in range(size):
                odds[c] /= total
                counts[j, c] += odds[c]
            for k in range(ancestries):
                for c in range(size):
                    weighted[k, c] += odds[c] * evidence[k]

            left, chosen = rng.random() - odds[0], 0
            while left > 0 and chosen < size - 1:
                chosen += 1
                left -= odds[chosen]
            if chosen == 0 and classes[chain, j] == 0:
                continue
            classes[chain, j] = chosen
            _draw(posterior, chosen, evidence, factor, effect, rng)
            for k in range(ancestries):
                change = effect[k] - effects[chain, j, k]
                effects[chain, j, k] = effect[k]
                if change != 0:
                    start, length, first = places[j, k, 0], places[j, k, 1], places[j, k, 2]
                    row, block = rows[start : start + length], residuals[chain, first : first + length]
                    for i in range(length):
                        block[i] -= change * row[i]
        for k in range(ancestries):
            mean = np.float32(0)
            for other in range(ancestries):
                for c in range(size):
                    mean += posterior[k, other, c] * weighted[other, c]
            sums[j, k] += mean
