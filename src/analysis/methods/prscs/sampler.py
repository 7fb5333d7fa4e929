"""The Gibbs sampler of PRS-CS (one population) and PRS-CSx (several), for one chromosome.

beta_kj ~ N(0, sigma_k^2 psi_j / n_k), psi_j ~ Gamma(1, rate delta_j), delta_j ~ Gamma(1/2, rate phi), on the
standardised scale. Population k has its own effects, LD and sample size; psi is shared.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING, STEPS, PackedLd
from analysis.methods.prscs.gig import draw_gig
from analysis.runtime.kernels import kernel

PSI_CAP = 1.0
_TINY = 1e-30


class Statistics(NamedTuple):
    """The populations' variants lie end to end, in the order of the packed LD."""

    marginal: np.ndarray  # z / sqrt(n)
    shared: np.ndarray  # each one's place in the union of the populations' variants
    first_block: np.ndarray  # population k holds blocks first_block[k]:first_block[k + 1]
    n: np.ndarray


@dataclass(frozen=True)
class PrscsChain:
    mean: np.ndarray
    variance: np.ndarray
    draws: np.ndarray  # kept draws x variants; no rows unless asked for
    phi: np.ndarray  # by iteration
    explained: np.ndarray  # beta' R beta, iterations x populations


def sample(
    statistics: Statistics,
    ld: PackedLd,
    rng: np.random.Generator,
    *,
    phi: float | None,
    iterations: int,
    thin: int,
    keep_draws: bool,
    psi_cap: float = PSI_CAP,
) -> PrscsChain:
    """The first half is burn-in. `phi=None` learns the global shrinkage, starting from 1."""
    steps = np.arange(iterations)
    kept = (steps >= iterations // 2) & ((iterations - 1 - steps) % thin == 0)
    size, n_kept = len(statistics.marginal), int(kept.sum())
    sums, draws = np.zeros((2, size)), np.empty((n_kept * keep_draws, size), np.float32)
    orders = 1.0 - 0.5 * np.bincount(statistics.shared)
    phis, explained = _run(statistics, ld, orders, rng, float(phi or 1.0), phi is None, psi_cap, kept, sums, draws)
    mean = sums[0] / n_kept
    return PrscsChain(mean, np.maximum(sums[1] / n_kept - mean**2, _TINY), draws, phis, explained)


@kernel
def _run(
    statistics: Statistics,
    ld: PackedLd,
    orders: np.ndarray,
    rng: np.random.Generator,
    phi: float,
    learn_phi: bool,
    psi_cap: float,
    kept: np.ndarray,
    sums: np.ndarray,
    draws: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    marginal, shared, first_block, n = statistics
    beta = np.zeros(len(marginal) + PADDING, np.float32)
    psi, rho, chi = np.ones(len(orders)), np.zeros(len(orders)), np.zeros(len(orders))
    sigma2, quadratic = np.ones(len(n)), np.zeros(len(n))
    phis, explained = np.zeros(len(kept)), np.zeros((len(kept), len(n)))
    visits = np.zeros(len(marginal), np.int64)
    n_drawn = 0
    for iteration in range(len(kept)):
        for k in range(len(n)):
            for block in range(first_block[k], first_block[k + 1]):
                quadratic[k] += _draw_block(statistics, ld, block, psi, sigma2[k] / n[k], rng, visits, beta)
            begin, end = ld.starts[first_block[k]], ld.starts[first_block[k + 1]]
            fitted, penalty = 0.0, 0.0
            for j in range(begin, end):
                fitted += beta[j] * marginal[j]
                penalty += beta[j] * (beta[j] / psi[shared[j]])
            error = max(1.0 - 2.0 * fitted + quadratic[k], 0.0) + penalty
            sigma2[k] = 0.5 * n[k] * error / rng.standard_gamma(0.5 * (n[k] + end - begin))
            for j in range(begin, end):
                chi[shared[j]] += n[k] / sigma2[k] * beta[j] * beta[j]
            explained[iteration, k] = quadratic[k]
        total_delta = _draw_scales(orders, rho, chi, phi, psi_cap, rng, psi)
        if learn_phi:
            phi = rng.standard_gamma(0.5 * (len(psi) + 1)) / (total_delta + rng.standard_exponential() / (phi + 1.0))
        phis[iteration] = phi
        if kept[iteration]:
            for j in range(len(marginal)):
                effect = np.float64(beta[j])
                sums[0, j] += effect
                sums[1, j] += effect * effect
                if len(draws):
                    draws[n_drawn, j] = effect
            n_drawn += 1
    return phis, explained


@kernel
def _draw_block(
    statistics: Statistics,
    ld: PackedLd,
    block: int,
    psi: np.ndarray,
    noise: float,
    rng: np.random.Generator,
    visits: np.ndarray,
    all_beta: np.ndarray,
) -> float:
    """Redraw each effect given the others, and return the change in beta' R beta.

    With psi <= 1 the prior holds at least half of each conditional precision, so a sweep in random order forgets
    the last draw about as fast however strong the LD is. No factorisation is needed.
    """
    begin, size = ld.starts[block], ld.starts[block + 1] - ld.starts[block]
    beta, marginal, shared = all_beta[begin:], statistics.marginal[begin:], statistics.shared[begin:]
    matrix = ld.values[ld.offsets[block] : ld.offsets[block + 1]].reshape(size, -1)
    for i in range(size):
        other = int(rng.random() * (i + 1))
        visits[i] = visits[other]
        visits[other] = i
    change = 0.0
    for i in range(size):
        j = visits[i]
        total = np.float32(0.0)
        for other in range(matrix.shape[1]):
            total += np.float32(matrix[j, other]) * beta[other]
        tagged, old = total / STEPS, np.float64(beta[j])
        shrink = psi[shared[j]] / (1.0 + psi[shared[j]])
        beta[j] = shrink * (marginal[j] - tagged + old) + math.sqrt(shrink * noise) * rng.standard_normal()
        step = beta[j] - old
        change += step * (2.0 * tagged + step)
    return change


@kernel
def _draw_scales(
    orders: np.ndarray,
    rho: np.ndarray,
    chi: np.ndarray,
    phi: float,
    psi_cap: float,
    rng: np.random.Generator,
    psi: np.ndarray,
) -> float:
    """Redraw delta (held as rho = 2 delta) and psi, empty `chi` and return the sum of delta."""
    total_delta = 0.0
    for j in range(len(psi)):
        normal = rng.standard_normal()
        delta = (rng.standard_exponential() + 0.5 * normal * normal) / (psi[j] + phi)  # Gamma(3/2)
        total_delta += delta
        rho[j], chi[j] = 2.0 * delta, chi[j] + _TINY
    draw_gig(rng, orders, rho, chi, psi)
    for j in range(len(psi)):
        psi[j], chi[j] = min(max(psi[j], _TINY), psi_cap), 0.0
    return total_delta
