"""Fitting `joint`: sample as much of the genome at a time as fits in memory, learning the prior along the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from analysis.methods.base import Fit, Gwas, NotFitted, Problem, annotation_matrix, as_one_task
from analysis.methods.joint.lanes import LANES
from analysis.methods.joint.likelihood import TILE, TYPICAL_HETEROZYGOSITY, Stretch, likelihood_of, stretches, trait_sd
from analysis.methods.joint.prior import Evidence, Prior, Sample
from analysis.methods.joint.sweep import Chains, Tally, iterate
from analysis.runtime.progress import track
from analysis.runtime.seeds import stream
from analysis.runtime.settings import Count
from analysis.runtime.tasks import Tasks

_BATCH_BYTES, _BATCH_VARIANTS = 1.5e9, 200_000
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
    def drawn_at(self) -> list[int]:
        spaced = np.linspace(self.iterations - 1, self.burn_in, -(-_DRAWS // self.chains))
        return np.unique(spaced.astype(int)).tolist()


class StretchSampler:
    """The chains of one stretch, with the `means` and `draws` of their effects, and the variance that they explain."""

    def __init__(self, schedule: Schedule, stretch: Stretch, annotations: np.ndarray) -> None:
        self.schedule, self.annotations = schedule, annotations
        self.likelihood, self._large, self.flipped = likelihood_of(stretch)
        relative = stretch.heterozygosity / TYPICAL_HETEROZYGOSITY
        self.log_heterozygosity = np.log(relative, dtype=np.float32).clip(_RAREST)
        self._rng = stream(schedule.seed, "joint", stretch.variants[0])
        shape = (schedule.chains, *self.likelihood.diagonal.shape)
        residuals = np.tile(self.likelihood.evidence, (schedule.chains, 1))
        self.chains = Chains(np.zeros(shape[:2], np.int8), np.zeros(shape, np.float32), residuals)
        self._projections = [np.zeros((schedule.chains, each.root.shape[1]), np.float32) for each in self._large]
        self._sums, self.draws, self.explained = np.zeros(shape[1:], np.float32), list[np.ndarray](), list[np.ndarray]()

    @property
    def means(self) -> np.ndarray:
        return self._sums / (len(self.explained) - self.schedule.burn_in)

    def step(self, prior: Prior) -> Sample:
        """Make one iteration."""
        own = prior.of(self.log_heterozygosity, self.annotations)
        chains, variants, ancestries = self.chains.effects.shape
        iteration, counts = len(self.explained), np.zeros((1 + len(own.odds), LANES), np.float32)
        sums = self._sums if iteration >= self.schedule.burn_in else self._sums[:0]
        tally = Tally(sums, np.empty(variants, np.float32), np.zeros((chains, ancestries)), counts[0], counts[1:])
        if self._large:
            for tile, start in enumerate(range(0, variants, TILE)):
                stop = min(start + TILE, variants)
                before = self._bring_in(tile, start, stop)
                iterate(self.likelihood, own, self.chains, start, stop, tally, self._rng)
                self._pass_on(tile, start, self.chains.effects[:, start:stop] - before)
        else:
            iterate(self.likelihood, own, self.chains, 0, variants, tally, self._rng)
        if iteration in self.schedule.drawn_at:
            self.draws.append(self.chains.effects.copy())
        self.explained.append(tally.explained)
        held = np.flatnonzero(self.chains.classes != 0)
        found = self.chains.classes.take(held), held % variants, self.chains.effects.reshape(-1, ancestries)[held]
        return Sample(counts[0] / chains, counts[1:] / chains, tally.nulls, *found, chains)

    def _bring_in(self, tile: int, start: int, stop: int) -> np.ndarray:
        """Set a tile's residuals from the effects of its whole blocks, and return its effects as they stand."""
        for block, projection in zip(self._large, self._projections, strict=True):
            if tile in block.tiles:
                rows, places = block.tiles[tile]
                at = self.likelihood.places[places, block.ancestry, 3]
                self.chains.residuals[:, at] = self.likelihood.evidence[at] - projection @ block.root[rows].T
        return self.chains.effects[:, start:stop].copy()

    def _pass_on(self, tile: int, start: int, changes: np.ndarray) -> None:
        for block, projection in zip(self._large, self._projections, strict=True):
            if tile in block.tiles:
                rows, places = block.tiles[tile]
                steps = changes[:, places - start, block.ancestry] * self.likelihood.units[places, block.ancestry]
                moved = np.flatnonzero(steps.any(axis=0))
                projection += steps[:, moved] @ block.root[rows][moved]


def fit(problem: Problem, *, chains: Annotated[int, Field(ge=1, le=1000)] = 6, iterations: Count = 180) -> Fit:
    """Return weights for each ancestry, and their mean for people of any other. It needs no tuning people.

    A third of the iterations are burn-in.
    """
    ancestries = problem.by_ancestry or (problem.gwas,)
    if len(ancestries) > _MOST_ANCESTRIES:
        raise NotFitted(f"it takes at most {_MOST_ANCESTRIES} ancestries")
    schedule = Schedule(chains, iterations, problem.seed)
    return as_one_task(partial(_fit, ancestries, problem.annotations, problem.starting_h2, schedule), problem.tasks)


class _Posterior:
    """Gathers the stretches' effects by ancestry and ascending variant, on the scale of each GWAS."""

    def __init__(self, ancestries: Sequence[Gwas], parts: list[Stretch], schedule: Schedule) -> None:
        self.units = np.array([trait_sd(each) for each in ancestries], np.float32)
        held = [[part.variants[part.tables[k]["place"]] for part in parts] for k in range(len(ancestries))]
        pooled = [[part.variants for part in parts]] * (len(ancestries) > 1)
        self.variants = [np.sort(np.concatenate(each)) for each in held + pooled]
        draws = schedule.chains * len(schedule.drawn_at)
        self.weights = [np.zeros(len(each)) for each in self.variants]
        self.draws = [np.zeros((len(each), draws), np.float32) for each in self.variants]
        self.explained, self.flipped = np.zeros((schedule.iterations, schedule.chains, len(ancestries))), 0

    def add(self, stretch: Stretch, sampler: StretchSampler) -> None:
        means, draws = sampler.means * self.units, np.concatenate(sampler.draws) * self.units
        for k, variants in enumerate(self.variants):
            if k < len(self.units):
                places = np.flatnonzero(sampler.likelihood.units[:, k])
                found = means[places, k], draws[:, places, k].T
            else:
                places, found = np.arange(len(means)), (means.mean(axis=1), draws.mean(axis=2).T)
            rows = variants.searchsorted(stretch.variants[places])
            self.weights[k][rows], self.draws[k][rows] = found
        self.explained += sampler.explained
        self.flipped += sampler.flipped

    def fit(self, k: int, parameters: dict[str, float], **more: object) -> Fit:
        return Fit(self.variants[k], self.weights[k], parameters, draws=self.draws[k], **more)  # type: ignore[arg-type]


def _fit(
    ancestries: Sequence[Gwas], annotations: pd.DataFrame | None, h2: float, schedule: Schedule, tasks: Tasks
) -> Fit:
    parts, people = stretches(ancestries), np.array([each.median_n for each in ancestries])
    posterior = _Posterior(ancestries, parts, schedule)
    matrix = annotation_matrix(annotations, np.concatenate([each.variants for each in parts]))
    matrix -= matrix.mean(axis=0, dtype=float).astype(np.float32)
    matrix /= np.sqrt(np.einsum("ij,ij->j", matrix, matrix, dtype=float) / len(matrix)).astype(np.float32)
    work = list(zip(parts, np.split(matrix, np.cumsum([len(each.variants) for each in parts])[:-1]), strict=True))
    needed = max(sum(each.bytes for each in parts) / _BATCH_BYTES, len(matrix) / _BATCH_VARIANTS)
    batches = min(int(np.ceil(needed)), len(parts))

    prior, evidence = Prior.start(len(ancestries), people.sum(), len(matrix), h2, matrix.shape[1])
    for batch in track(range(batches), "Joint", batches) if batches > 1 else [0]:
        priors, evidence = _sample(work[batch::batches], prior, evidence, schedule, posterior, tasks)
        prior = priors[-1]
    return _as_fit(ancestries, posterior, priors[schedule.burn_in :], posterior.explained / people)


def _sample(
    work: list[tuple[Stretch, np.ndarray]],
    prior: Prior,
    before: Evidence,
    schedule: Schedule,
    posterior: _Posterior,
    tasks: Tasks,
) -> tuple[list[Prior], Evidence]:
    """Add these stretches to the posterior. Return the prior after each iteration, and the evidence for the last."""
    samplers = tasks.map(lambda each: StretchSampler(schedule, *each), work)
    log_heterozygosity = np.concatenate([each.log_heterozygosity for each in samplers])
    annotations, priors = np.concatenate([each.annotations for each in samplers]), []
    for _ in range(schedule.iterations):
        sample = Sample.joined(tasks.map(partial(StretchSampler.step, prior=prior), samplers))
        prior, evidence = prior.learnt(sample, before, log_heterozygosity, annotations)
        priors.append(prior)
    for (stretch, _), sampler in zip(work, samplers, strict=True):
        posterior.add(stretch, sampler)
    return priors, evidence


def _as_fit(ancestries: Sequence[Gwas], posterior: _Posterior, priors: list[Prior], h2: np.ndarray) -> Fit:
    by_ancestry, largest = h2[-len(priors) :].mean(axis=(0, 1)), int(np.argmax([each.median_n for each in ancestries]))
    if not (by_ancestry < 1.5).all():
        raise NotFitted("its effects explain more than all of the trait: check the GWAS's N, alleles and LD")
    if by_ancestry[largest] < ancestries[largest].least_h2 / 10:
        raise NotFitted("it collapsed: it found under a tenth of the genetic variance that the GWAS shows")
    parameters = {
        "h2": float(by_ancestry[largest]),
        "p": float(np.mean([each.rate for each in priors])),
        "exponent": float(np.mean([each.exponent for each in priors])),
        "flipped": posterior.flipped,
    }
    own = {}
    if len(ancestries) > 1:
        correlations = np.mean([each.correlations for each in priors], axis=0)
        parameters["correlation"] = float(correlations[np.triu_indices(len(ancestries), 1)].mean())
        own = {each.ancestry: posterior.fit(k, {"h2": float(by_ancestry[k])}) for k, each in enumerate(ancestries)}
    trace = pd.DataFrame(h2[:, :, largest]).rename_axis(index="iteration", columns="chain").unstack()
    return posterior.fit(-1, parameters, trace=trace.reset_index(name="h2"), by_ancestry=own)
