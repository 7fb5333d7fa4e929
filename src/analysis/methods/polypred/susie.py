"""Fine-mapping of one LD block as a sum of single effects (SuSiE; Wang et al. 2020), from z scores."""

from dataclasses import dataclass

import numpy as np

# An effect's prior variance on the z scale is chosen among these by its marginal likelihood.
_PRIOR_VARIANCES = np.append(0.0, 2.0 ** np.arange(-2, 17))
_SHRINKAGES = _PRIOR_VARIANCES / (1 + _PRIOR_VARIANCES)
_MAX_ROUNDS = 100
_TOLERANCE = 1e-2


@dataclass(frozen=True)
class FineMap:
    inclusion: np.ndarray  # effects x variants: where each effect is; an effect that is not needed has no row
    mean: np.ndarray  # the joint effects' posterior mean, on the z scale

    @property
    def pip(self) -> np.ndarray:
        """This is each variant's posterior probability of being causal."""
        return 1 - np.prod(1 - self.inclusion, axis=0)


def fine_map(z: np.ndarray, ld: np.ndarray, prior: np.ndarray, effects: int) -> FineMap:
    """Refit each effect to what the others leave, until none moves. `prior` is proportional to P(causal)."""
    log_prior = np.log(prior / prior.sum())
    inclusion, means, tagged = np.zeros((3, effects, len(z)))
    residual = z.astype(float)
    for _ in range(_MAX_ROUNDS):
        before, found_nothing = residual.copy(), False
        for effect in range(effects):
            if found_nothing and not means[effect].any():
                continue
            residual += tagged[effect]
            inclusion[effect], shrinkage = _single_effect(residual, log_prior)
            means[effect] = inclusion[effect] * shrinkage * residual
            # Probabilities too small for float32 would be denormal, which slows the product severalfold.
            means[effect, np.abs(means[effect]) < 1e-20] = 0
            tagged[effect] = ld @ means[effect].astype(ld.dtype)
            residual -= tagged[effect]
            found_nothing = shrinkage == 0
        if np.abs(residual - before).max() < _TOLERANCE:
            break
    return FineMap(inclusion[means.any(axis=1)], means.sum(axis=0))


def _single_effect(z: np.ndarray, log_prior: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the probability that each variant carries the effect, and the effect's shrinkage."""
    halves = 0.5 * z**2
    top = halves.max()
    weights = np.exp(np.maximum(np.outer(_SHRINKAGES, halves - top), -200) + log_prior)
    totals = weights.sum(axis=1)
    best = np.argmax(np.log(totals) + _SHRINKAGES * top + 0.5 * np.log1p(-_SHRINKAGES))
    return weights[best] / totals[best], _SHRINKAGES[best]


def credible_sets(result: FineMap, ld: np.ndarray, coverage: float = 0.95, purity: float = 0.5) -> list[np.ndarray]:
    """List the fewest variants that hold each effect with this probability, if all are correlated by `purity`."""
    sets: list[np.ndarray] = []
    for inclusion in result.inclusion:
        order = np.argsort(-inclusion, kind="stable")
        members = np.sort(order[: np.searchsorted(np.cumsum(inclusion[order]), coverage) + 1])
        is_pure = (
            np.abs(ld[members[0], members]).min() >= purity and np.abs(ld[np.ix_(members, members)]).min() >= purity
        )
        if is_pure and not any(np.array_equal(members, other) for other in sets):
            sets.append(members)
    return sets
