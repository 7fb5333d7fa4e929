"""SBayesRC's Gibbs sampler."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from analysis.genetics.ld.packed import PADDING
from analysis.methods.sbayesrc.likelihood import Likelihood, Roots
from analysis.methods.sbayesrc.prior import (
    LEVELS,
    Prior,
    draw_latents,
    empty_sums,
    predict,
    redraw,
    sharing,
    starting_prior,
)
from analysis.methods.sbayesrc.sweep import State, Subset, sweep
from analysis.runtime.kernels import kernel
from analysis.runtime.progress import track

CLASS_VARIANCES = 0.01 * np.array([0.0, 0.001, 0.01, 0.1, 1.0])  # as shares of the genetic variance
_SMALLEST_H2 = 1e-5  # the classes' variances are shares of it, so a chain could never leave zero
_STARTING_H2 = 0.5
_REMOVAL_EVERY, _SUBSET_EVERY = 100, 20
_REMOVAL_LIMITS = ((300, 4.0, 2.0), (600, 3.0, 1.5), (900, 2.0, 1.3), (math.inf, 1.5, 1.1))


class Segment(NamedTuple):
    """A segment is whole blocks. Given h² and the prior, segments are independent, so threads sweep them at once."""

    data: Likelihood
    prior: Prior
    state: State
    error_variance: np.ndarray  # by block
    latent_sums: np.ndarray


@dataclass(frozen=True)
class SbayesrcChain:
    mean: np.ndarray
    removed: np.ndarray
    h2: np.ndarray  # by sweep
    in_model: np.ndarray  # the number of non-zero effects, by sweep


def starting_state(data: Likelihood) -> State:
    size = len(data.marginal)
    residual = np.pad(data.projected, (0, PADDING))
    return State(
        np.zeros(size, np.float32),
        residual,
        np.zeros(size, np.int8),
        np.zeros(size, bool),
        np.zeros(size),
        np.zeros(LEVELS + 1),
    )


def sample(
    data: list[Likelihood],
    design: np.ndarray,
    rng: np.random.Generator,
    *,
    sweeps: int,
    burn_in: int,
    rough_h2: float = 0.0,
    threads: int = 1,
    roots: Sequence[Roots] = (),
) -> SbayesrcChain:
    """`data` holds consecutive segments of the genome, and `roots` their LD if that is low-rank.

    `design` is from `with_intercept`. A chain that overflows stops, with a mean of NaN.

    The starting shares suit a million variants. With far fewer, so few effects enter at first that h², and with it
    every class's variance, can fall to zero for good. So the variances are shares of at least `rough_h2`.
    """
    segments, streams = _segments(data, design), rng.spawn(len(data))
    subsets: list[Subset | None] = [None] * len(data)
    h2, in_model = np.append(_STARTING_H2, np.zeros(sweeps)), np.zeros(sweeps)
    large = np.quantile(np.abs(np.concatenate([each.marginal for each in data])), 0.8, method="lower")
    burnt, floor = np.zeros(len(design)), max(min(rough_h2, _STARTING_H2), _SMALLEST_H2)
    stretches = list(pairwise(sorted({*range(0, sweeps, _SUBSET_EVERY if roots else _REMOVAL_EVERY), burn_in, sweeps})))

    def draw_subset(at: int) -> None:
        ld, subsets[at] = roots[at].draw(data[at].rank, segments[at].state.classes, streams[at])
        segments[at] = segments[at]._replace(data=data[at]._replace(ld=ld))

    with ThreadPoolExecutor(threads) as pool:
        over: Callable[..., Iterator[Any]] = pool.map if threads > 1 else map
        for begin, done in track(stretches, "SBayesRC", len(stretches)):
            list(over(draw_subset, range(len(roots))))
            traces = floor, h2[begin : done + 1], in_model[begin:done]
            if len(segments) == 1:
                _advance(segments[0], subsets[0], streams[0], True, *traces)
            else:
                _advance_together(segments, subsets, streams, over, *traces)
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


def _segments(data: list[Likelihood], design: np.ndarray) -> list[Segment]:
    prior, ends = starting_prior(design[:0]), np.cumsum([len(each.marginal) for each in data])
    priors = (sharing(prior, own) for own in np.split(design, ends[:-1]))
    return [
        Segment(each, own, starting_state(each), np.ones(len(each.n)), empty_sums(prior))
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
    subsets: list[Subset | None],
    streams: list[np.random.Generator],
    over: Callable[..., Iterator[float]],
    floor: float,
    h2: np.ndarray,
    in_model: np.ndarray,
) -> None:
    """Sweep once for each entry of `in_model`; `h2` starts with the value before the first."""

    def explained(at: int) -> float:
        own = h2[step : step + 2].copy()
        _advance(segments[at], subsets[at], streams[at], False, floor, own, np.zeros(1))
        return own[1]

    for step in range(len(in_model)):
        h2[step + 1] = sum(over(explained, range(len(segments))))
        counts = np.sum([each.state.counts for each in segments], axis=0)
        sums = np.sum([each.latent_sums for each in segments], axis=0)
        in_model[step] = np.sum(counts[1:])
        _redraw(segments[0].prior, counts, sums, streams[0])


_redraw = kernel(redraw)


@kernel
def _advance(
    segment: Segment,
    subset: Subset | None,
    rng: np.random.Generator,
    alone: bool,
    floor: float,
    h2: np.ndarray,
    in_model: np.ndarray,
) -> None:
    """Sweep one segment. If it is `alone`, as in a small genome, the prior is redrawn without returning to Python.

    The error variance is 1, except in blocks whose effects cancel each other: a sign that the LD does not fit.
    """
    data, prior, state, error_variance, latent_sums = segment
    annotated, precisions, variances = prior.design.shape[1] > 1, np.zeros(len(data.n)), np.zeros(LEVELS + 1)
    for step in range(len(in_model)):
        for block in range(len(data.n)):
            precisions[block] = data.n[block] / error_variance[block]
        for k in range(LEVELS + 1):
            variances[k] = CLASS_VARIANCES[k] * max(h2[step], floor)
        if annotated:
            predict(prior)
        sums = sweep(data, subset, precisions, variances, prior, rng, state)
        if annotated:
            draw_latents(prior, state.classes, rng, latent_sums)
        h2[step + 1], in_model[step] = 0.0, len(state.beta) - state.counts[0]
        for block in range(len(data.n)):
            explained, squares, fitted = sums[0, block], sums[1, block], sums[2, block]
            h2[step + 1] += explained
            error_variance[block] = 1.0
            if min(explained, squares) >= 1e-8 and squares > 1.1 * explained:
                errors = data.n[block] * (data.total_squares[block] - 2 * fitted + explained)
                draw = (errors + 2) / (2 * rng.standard_gamma((data.rank[block] + 4) / 2))
                error_variance[block] = draw if draw > 0.7 else 1.0
        if alone:
            redraw(prior, state.counts, latent_sums, rng)
