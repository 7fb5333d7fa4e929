"""SBayesRC's Gibbs sampler, on the leading eigenvectors of each LD block and the standardised scale.

With R = U L U' cut to its leading components, Q = L^(1/2) U' and w = L^(-1/2) U' y, the model is w = Q beta + e.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING, PackedLd, pack
from analysis.methods.sbayesrc.prior import LEVELS, Prior, draw_latents, empty_sums, redraw, sharing, starting_prior
from analysis.methods.sbayesrc.sweep import State, sweep
from analysis.runtime.kernels import inlined, kernel
from analysis.runtime.progress import track

CLASS_VARIANCES = 0.01 * np.array([0.0, 0.001, 0.01, 0.1, 1.0])  # as shares of the genetic variance
_SMALLEST_H2 = 1e-5  # the classes' variances are shares of it, so a chain could never leave zero
_STARTING_H2 = 0.5
_REMOVAL_EVERY = 100
_REMOVAL_LIMITS = ((300, 4.0, 2.0), (600, 3.0, 1.5), (900, 2.0, 1.3), (math.inf, 1.5, 1.1))


class Likelihood(NamedTuple):
    marginal: np.ndarray  # y
    ld: PackedLd  # Q'Q
    projected: np.ndarray  # Q'w
    total_squares: np.ndarray  # w'w of each block
    rank: np.ndarray
    n: np.ndarray  # each block's mean


class Segment(NamedTuple):
    """A segment is whole blocks. Given h² and the prior, segments are independent, so threads sweep them at once."""

    data: Likelihood
    prior: Prior
    state: State
    error_variance: np.ndarray  # by block
    counts: np.ndarray  # of each class, after the last sweep
    latent_sums: np.ndarray


@dataclass(frozen=True)
class SbayesrcChain:
    mean: np.ndarray
    removed: np.ndarray
    h2: np.ndarray  # by sweep
    in_model: np.ndarray  # the number of non-zero effects, by sweep


def likelihood(
    marginal: np.ndarray, n: np.ndarray, parts: list[slice], eigen: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Likelihood:
    """`parts` are the blocks' variants; `eigen` yields each one's leading eigenvalues, and vectors as rows."""
    projected, total_squares, rank = np.zeros(len(marginal), np.float32), [], []

    def matrices() -> Iterator[np.ndarray]:
        for part, (values, vectors) in zip(parts, eigen, strict=True):
            rotated = vectors @ marginal[part].astype(np.float32)
            projected[part] = rotated @ vectors
            total_squares.append(np.sum(rotated**2 / values, dtype=float))
            rank.append(len(values))
            root = np.sqrt(values)[:, None] * vectors
            yield root.T @ root

    ld = pack([part.stop - part.start for part in parts], matrices())
    block_n = np.array([n[part].mean() for part in parts], float)
    return Likelihood(marginal, ld, projected, np.array(total_squares), np.array(rank), block_n)


def starting_state(data: Likelihood) -> State:
    size = len(data.projected)
    residual = np.pad(data.projected, (0, PADDING))
    return State(np.zeros(size, np.float32), residual, np.zeros(size, np.int8), np.zeros(size, bool), np.zeros(size))


def sample(
    data: list[Likelihood],
    annotations: np.ndarray,
    rng: np.random.Generator,
    *,
    sweeps: int,
    burn_in: int,
    rough_h2: float = 0.0,
    threads: int = 1,
) -> SbayesrcChain:
    """`data` holds consecutive segments of the genome. A chain that overflows stops, with a mean of NaN.

    The starting shares suit a million variants. With far fewer, so few effects enter at first that h², and with it
    every class's variance, can fall to zero for good. So the variances are shares of at least `rough_h2`.
    """
    segments, streams = _segments(data, annotations), rng.spawn(len(data))
    h2, in_model = np.append(_STARTING_H2, np.zeros(sweeps)), np.zeros(sweeps)
    large = np.quantile(np.abs(np.concatenate([each.marginal for each in data])), 0.8, method="lower")
    burnt, floor = np.zeros(len(annotations)), max(min(rough_h2, _STARTING_H2), _SMALLEST_H2)
    stretches = list(pairwise(sorted({*range(0, sweeps, _REMOVAL_EVERY), burn_in, sweeps})))
    with ThreadPoolExecutor(threads) as pool:
        for begin, done in track(stretches, "SBayesRC", len(stretches)):
            traces = floor, h2[begin : done + 1], in_model[begin:done]
            if len(segments) == 1:
                _advance_alone(segments[0], streams[0], *traces)
            else:
                _advance_together(segments, streams, pool.map if threads > 1 else map, *traces)
            totals = np.concatenate([each.state.totals for each in segments])
            if not np.isfinite(totals).all():
                return SbayesrcChain(np.full(len(totals), np.nan), np.zeros(len(totals), bool), h2[1:], in_model)
            if done % _REMOVAL_EVERY == 0 and done < sweeps:
                for each in segments:
                    _remove_runaways(each.data.marginal, each.state, large, done)
            if done == burn_in:
                burnt = totals
    removed = np.concatenate([each.state.removed for each in segments])
    return SbayesrcChain(np.where(removed, 0.0, (totals - burnt) / (sweeps - burn_in)), removed, h2[1:], in_model)


def _segments(data: list[Likelihood], annotations: np.ndarray) -> list[Segment]:
    prior, ends = starting_prior(annotations[:0]), np.cumsum([len(each.marginal) for each in data])
    priors = (sharing(prior, own) for own in np.split(annotations, ends[:-1]))
    return [
        Segment(each, own, starting_state(each), np.ones(len(each.n)), np.zeros(LEVELS + 1), empty_sums(prior))
        for each, own in zip(data, priors, strict=True)
    ]


def _remove_runaways(marginal: np.ndarray, state: State, large: float, done: int) -> None:
    """Fix at zero each large joint effect that is far from its marginal one. The limits tighten as the chain runs."""
    same_sign, opposite_sign = next(limits for until, *limits in _REMOVAL_LIMITS if done <= until)
    mean = state.totals / done
    limit = np.where((mean >= 0) == (marginal >= 0), same_sign, opposite_sign)
    state.removed[(np.abs(mean) > large) & (np.abs(mean - marginal) > limit * np.abs(marginal))] = True


def _advance_together(
    segments: list[Segment],
    streams: list[np.random.Generator],
    over: Callable[..., Iterator[float]],
    floor: float,
    h2: np.ndarray,
    in_model: np.ndarray,
) -> None:
    """Sweep once for each entry of `in_model`; `h2` starts with the value before the first."""
    for step in range(len(in_model)):
        h2[step + 1] = sum(over(_compiled_sweep, segments, streams, repeat(max(h2[step], floor))))
        counts = np.sum([each.counts for each in segments], axis=0)
        sums = np.sum([each.latent_sums for each in segments], axis=0)
        in_model[step] = np.sum(counts[1:])
        _compiled_redraw(segments[0].prior, counts, sums, streams[0])


@kernel
def _advance_alone(
    segment: Segment, rng: np.random.Generator, floor: float, h2: np.ndarray, in_model: np.ndarray
) -> None:
    """Do the same for a small genome, whose sweeps are too short to return to Python after each."""
    for step in range(len(in_model)):
        h2[step + 1] = _sweep_segment(segment, rng, max(h2[step], floor))
        in_model[step] = len(segment.state.beta) - segment.counts[0]
        redraw(segment.prior, segment.counts, segment.latent_sums, rng)


@inlined
def _sweep_segment(segment: Segment, rng: np.random.Generator, h2: float) -> float:
    """Return the variance that the segment explains.

    The error variance is 1, except in blocks whose effects cancel each other: a sign that the LD does not fit.
    """
    data, prior, state, error_variance, own_counts, latent_sums = segment
    counts, sums = sweep(data.ld, data.projected, data.n / error_variance, CLASS_VARIANCES * h2, prior, rng, state)
    for k in range(len(counts)):
        own_counts[k] = counts[k]
    if prior.design.shape[1] > 1:
        draw_latents(prior, state.classes, rng, latent_sums)
    total = 0.0
    for block in range(len(data.n)):
        explained, squares, fitted = sums[0, block], sums[1, block], sums[2, block]
        total += explained
        error_variance[block] = 1.0
        if min(explained, squares) >= 1e-8 and squares > 1.1 * explained:
            errors = data.n[block] * (data.total_squares[block] - 2 * fitted + explained)
            draw = (errors + 2) / (2 * rng.standard_gamma((data.rank[block] + 4) / 2))
            error_variance[block] = draw if draw > 0.7 else 1.0
    return total


_compiled_sweep, _compiled_redraw = kernel(_sweep_segment), kernel(redraw)
