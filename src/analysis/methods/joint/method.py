"""Fitting `joint`: learn the prior on as much of the genome as fits in memory, then sample the rest with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Gwas, NotFitted, Problem, annotation_matrix, as_one_task
from analysis.methods.joint.lanes import LANES
from analysis.methods.joint.likelihood import TYPICAL_HETEROZYGOSITY, Stretch, likelihood_of, stretches, trait_sd
from analysis.methods.joint.prior import Prior, Sample
from analysis.methods.joint.sweep import Chains, explained, relocate, sweep
from analysis.runtime.seeds import stream
from analysis.runtime.settings import Count
from analysis.runtime.tasks import Tasks

_LEARNING_BYTES, _LEARNING_VARIANTS = 1.5e9, 200_000
_DRAWS = 48
_MOST_ANCESTRIES = 8  # each needs a class of its own
_RAREST = -4  # the log of relative heterozygosity, below which effects grow no further


@dataclass(frozen=True)
class Schedule:
    chains: int
    iterations: int
    seed: int

    @property
    def burn_in(self) -> int:
        return self.iterations // 3

    @cached_property
    def drawn_at(self) -> set[int]:
        return set(np.linspace(self.iterations - 1, self.burn_in, -(-_DRAWS // self.chains)).astype(int).tolist())


class Posterior(NamedTuple):
    """Effects of one stretch by variant and ancestry, and the variance explained by iteration, chain and ancestry."""

    means: np.ndarray
    draws: np.ndarray
    in_ld: np.ndarray
    explained: np.ndarray
    flipped: int


class StretchSampler:
    """The chains of one stretch, with what they have added up since the burn-in."""

    def __init__(self, schedule: Schedule, stretch: Stretch, annotations: np.ndarray) -> None:
        self.schedule, self.likelihood, self.annotations = schedule, likelihood_of(stretch), annotations
        self.log_heterozygosity = np.log(stretch.heterozygosity / TYPICAL_HETEROZYGOSITY, dtype=np.float32).clip(
            _RAREST
        )
        self._rng = stream(schedule.seed, "joint", stretch.variants[0])
        shape = (schedule.chains, *self.likelihood.diagonal.shape)
        residuals = np.tile(self.likelihood.evidence, (schedule.chains, 1))
        self.chains = Chains(np.zeros(shape[:2], np.int8), np.zeros(shape, np.float32), residuals)
        self._sums, self._draws = np.zeros(shape[1:], np.float32), list[np.ndarray]()
        self._explained: list[np.ndarray] = []

    def step(self, prior: Prior) -> np.ndarray:
        """Make one iteration, and return each variant's class probabilities."""
        own, means = prior.of(self.log_heterozygosity, self.annotations), np.empty_like(self._sums)
        probabilities, iteration = np.empty((len(means), LANES), np.float32), len(self._explained)
        sweep(self.likelihood, own, self.chains, means, probabilities, self._rng)
        relocate(self.likelihood, own, self.chains, self._rng)
        if iteration >= self.schedule.burn_in:
            self._sums += means
        if iteration in self.schedule.drawn_at:
            self._draws.append(self.chains.effects.copy())
        self._explained.append(explained(self.likelihood, self.chains))
        return probabilities

    def posterior(self) -> Posterior:
        means = self._sums / (len(self._explained) - self.schedule.burn_in)
        draws = np.concatenate(self._draws).transpose(1, 2, 0)
        return Posterior(means, draws, self.likelihood.diagonal > 0, np.array(self._explained), self.likelihood.flipped)


def fit(problem: Problem, *, chains: Count = 6, iterations: Count = 180) -> Fit:
    """Return weights for each ancestry, and their mean for people of any other. It needs no tuning people.

    A third of the iterations are burn-in.
    """
    ancestries = problem.by_ancestry or (problem.gwas,)
    if len(ancestries) > _MOST_ANCESTRIES:
        raise NotFitted(f"it takes at most {_MOST_ANCESTRIES} ancestries")
    schedule = Schedule(chains, iterations, problem.seed)
    return as_one_task(partial(_fit, ancestries, problem.annotations, problem.starting_h2, schedule), problem.tasks)


def _fit(
    ancestries: Sequence[Gwas], annotations: pd.DataFrame | None, h2: float, schedule: Schedule, tasks: Tasks
) -> Fit:
    parts = stretches(ancestries)
    variants = np.concatenate([each.variants for each in parts])
    matrix = annotation_matrix(annotations, variants)
    matrix -= matrix.mean(axis=0)
    matrix /= matrix.std(axis=0)
    work = list(zip(parts, np.split(matrix, np.cumsum([len(each.variants) for each in parts])[:-1]), strict=True))
    people = np.array([each.median_n for each in ancestries])
    every = int(
        np.ceil(max(4 * sum(each.entries for each in parts) / _LEARNING_BYTES, len(variants) / _LEARNING_VARIANTS))
    )

    start = Prior.start(len(ancestries), people.sum(), len(variants), h2, matrix.shape[1])
    priors, found = _learn(start, schedule, work[::every], tasks)
    rest = [each for at, each in enumerate(work) if at % every]
    sampled = iter(tasks.map(partial(_sample, priors, schedule), rest, "joint"))
    posteriors = [next(sampled) if at % every else found[at // every] for at in range(len(work))]
    return _as_fit(ancestries, variants, posteriors, priors[schedule.burn_in :], people)


def _learn(
    prior: Prior, schedule: Schedule, work: list[tuple[Stretch, np.ndarray]], tasks: Tasks
) -> tuple[list[Prior], list[Posterior]]:
    """Return the prior at each iteration, and the posterior of each of these stretches."""
    samplers = tasks.map(lambda each: StretchSampler(schedule, *each), work)
    log_heterozygosity = np.concatenate([each.log_heterozygosity for each in samplers])
    annotations, priors = np.concatenate([each.annotations for each in samplers]), [prior]
    for _ in range(schedule.iterations):
        probabilities = np.concatenate(tasks.map(partial(StretchSampler.step, prior=priors[-1]), samplers))
        classes, effects = (np.concatenate([each.chains[at] for each in samplers], axis=1) for at in (0, 1))
        priors.append(priors[-1].learnt(Sample(probabilities, classes, effects), log_heterozygosity, annotations))
    return priors[:-1], [each.posterior() for each in samplers]


def _sample(priors: list[Prior], schedule: Schedule, work: tuple[Stretch, np.ndarray]) -> Posterior:
    sampler = StretchSampler(schedule, *work)
    for prior in priors:
        sampler.step(prior)
    return sampler.posterior()


def _as_fit(
    ancestries: Sequence[Gwas],
    variants: np.ndarray,
    posteriors: list[Posterior],
    priors: list[Prior],
    people: np.ndarray,
) -> Fit:
    means, draws, in_ld = (np.concatenate([each[at] for each in posteriors]) for at in range(3))
    h2 = sum(each.explained for each in posteriors) / people
    by_ancestry = h2[-len(priors) :].mean(axis=(0, 1))
    if not (by_ancestry < 1.5).all():
        raise NotFitted("its effects explain more than all of the trait: check the GWAS's N, alleles and LD")
    units = np.array([trait_sd(each) for each in ancestries], np.float32)
    names, correlations = (
        [each.ancestry for each in ancestries],
        np.mean([each.correlations for each in priors], axis=0),
    )
    parameters = {
        "h2": float(by_ancestry[people.argmax()]),
        "p": float(np.mean([1 - each.shares[0] for each in priors])),
        "exponent": float(np.mean([each.exponent for each in priors])),
        "flipped": sum(each.flipped for each in posteriors),
    }
    if len(names) > 1:
        parameters["correlation"] = float(correlations[np.triu_indices(len(names), 1)].mean())
    trace = pd.DataFrame(h2[:, :, people.argmax()]).rename_axis(index="iteration", columns="chain").unstack()
    own = {
        name: Fit(variants[held], unit * means[held, k], {"h2": float(by_ancestry[k])}, draws=unit * draws[held, k])
        for k, (name, unit, held) in enumerate(zip(names, units, in_ld.T, strict=True))
        if len(names) > 1
    }
    mix = units / len(units)
    pooled = np.einsum("jkd,k->jd", draws, mix)
    return Fit(variants, means @ mix, parameters, trace=trace.reset_index(name="h2"), draws=pooled, by_ancestry=own)
