"""REGENIE's first step: a whole-genome prediction of each trait that leaves out one chromosome at a time.

Level 0 fits ridge regressions within blocks of variants; level 1 stacks their out-of-fold predictions by another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.centred import Centred, blocks_of
from analysis.genetics.gwas.linear import COLLINEAR, covariate_basis, residuals_on
from analysis.genetics.gwas.logistic import fit_covariates
from analysis.runtime.tasks import Tasks
from analysis.stats.newton import probabilities

FOLDS = 5
HERITABILITIES = np.array([0.01, 0.25, 0.5, 0.75, 0.99])  # the grid from which both levels' penalties follow
_PENALTIES = (1 - HERITABILITIES) / HERITABILITIES
_PEOPLE_PER_POOL = 50


@dataclass(frozen=True)
class _People:
    """The people are in random order, so that folds can be consecutive."""

    genotypes: Genotypes
    rows: np.ndarray
    covariates: np.ndarray
    basis: np.ndarray  # float32

    @property
    def folds(self) -> list[slice]:
        edges = [len(self.rows) * fold // FOLDS // 4 * 4 for fold in range(FOLDS)]
        return [slice(*pair) for pair in pairwise([*edges, len(self.rows)])]


@dataclass(frozen=True)
class _BlockFit:
    variants: np.ndarray
    weights: np.ndarray  # folds x variants x penalties, per allele, from the other folds
    through_covariates: np.ndarray  # folds x covariates x penalties: the part of the prediction to take away


def leave_one_chromosome_out(
    genotypes: Genotypes,
    by_chromosome: dict[str, np.ndarray],
    rows: np.ndarray,
    covariates: np.ndarray,
    traits: np.ndarray,
    binary: list[bool],
    rng: np.random.Generator,
    tasks: Tasks,
) -> dict[str, np.ndarray]:
    """Predict the traits (people x traits, in their units or log odds) from all the chromosomes but each one."""
    order = rng.permutation(len(rows))
    covariates, traits = covariates[order], traits[order]
    people = _People(
        genotypes, rows[order], covariates, covariate_basis(covariates, np.ones(len(rows), bool)).astype(np.float32)
    )
    n_variants = sum(map(len, by_chromosome.values()))
    size = int(np.clip(n_variants // 100, 100, 1000))
    blocks = [(k, block) for k, variants in enumerate(by_chromosome.values()) for block in blocks_of(variants, size)]
    adjusted = np.hstack([_adjusted(covariates, y) for y in traits.T]).astype(np.float32)
    level_0 = tasks.map(
        partial(_fit_block, people, adjusted, n_variants), [block for _, block in blocks], "Block ridge", cached=True
    )
    per_trait = [(traits[:, t], binary[t], [fits[t] for fits in level_0]) for t in range(len(binary))]
    stacking = partial(_stack_trait, people, np.array([k for k, _ in blocks]))
    parts = tasks.map(stacking, per_trait, "Whole-genome ridge", cached=True)
    totals, back = [part.sum(axis=0) for part in parts], np.argsort(order)
    return {
        chrom: np.column_stack([total - part[k] for total, part in zip(totals, parts, strict=True)])[back]
        for k, chrom in enumerate(by_chromosome)
    }


def _adjusted(covariates: np.ndarray, y: np.ndarray) -> np.ndarray:
    return residuals_on(covariate_basis(covariates, ~np.isnan(y)), y[:, None])


def _fit_block(people: _People, traits: np.ndarray, n_variants: int, variants: np.ndarray) -> list[_BlockFit]:
    from scipy.linalg import cho_factor, cho_solve

    block = Centred.read(people.genotypes, variants, people.rows)
    on_covariates = block.times(people.basis).astype(np.float32)
    grams, crosses = np.zeros((FOLDS, len(block), len(block))), np.zeros((FOLDS, len(block), traits.shape[1]))
    for fold, members in enumerate(people.folds):
        for some, tile in block.tiles(members.start, members.stop, size=2048):
            tile -= on_covariates @ people.basis[some].T
            grams[fold] += tile @ tile.T
            crosses[fold] += tile @ traits[some]
    gram, cross = grams.sum(axis=0), crosses.sum(axis=0)
    varies = gram.diagonal() > COLLINEAR * block.sum_squares + 1e-6
    variance = np.where(varies, gram.diagonal() / (len(people.rows) - people.basis.shape[1]), 1)
    weights = np.empty((traits.shape[1], FOLDS, len(block), len(_PENALTIES)), np.float32)
    for fold in range(FOLDS):
        for j, penalty in enumerate(n_variants * _PENALTIES):  # the penalty is that of standardised genotypes
            factor = cho_factor(gram - grams[fold] + np.diag(penalty * variance), check_finite=False)
            weights[:, fold, :, j] = cho_solve(factor, cross - crosses[fold], check_finite=False).T * varies
    return [_BlockFit(variants, each, on_covariates.T @ each) for each in weights]


def _stack_trait(
    people: _People, chromosomes: np.ndarray, trait: tuple[np.ndarray, bool, list[_BlockFit]]
) -> np.ndarray:
    """Return what each chromosome adds to the prediction, as chromosomes x people. Each block has its chromosome."""
    y, binary, fits = trait
    known = ~np.isnan(y)
    pools = _pools(chromosomes, int(known.sum()))
    chromosome_of = np.repeat([chromosomes[pool[0]] for pool in pools], len(_PENALTIES))
    predictors = np.empty((len(chromosome_of), len(y)), np.float32)
    for pool, out in zip(pools, np.split(predictors, len(pools)), strict=True):
        out[:] = sum(_out_of_fold(people, fits[block]) for block in pool)
        out -= out[:, known].mean(axis=1, keepdims=True)
        out *= known / np.maximum(out[:, known].std(axis=1, keepdims=True), 1e-30)
    offset = np.zeros(len(y))
    if not binary:
        y = _adjusted(people.covariates, y)[:, 0]
    elif null := fit_covariates(covariate_basis(people.covariates, known)[known], y[known], offset[known]):
        offset[known] = null.eta
    coefficients = stack(predictors, np.nan_to_num(y), known, offset, people.folds, binary=binary)
    membership = np.arange(chromosome_of.max() + 1)[:, None] == chromosome_of
    by_fold = zip(coefficients.astype(np.float32), people.folds, strict=True)
    return np.hstack([(membership * weights) @ predictors[:, members] for weights, members in by_fold])


def _pools(chromosomes: np.ndarray, people: int) -> list[np.ndarray]:
    """Group neighbouring blocks, whose predictions are added up before they are stacked, if the people are few.

    Level 1 learns from predictions that have seen the held-out fold. So about 0.6 x blocks / people of a person's own
    noise leaks into their prediction, which shrinks every effect and overstates the size of the study.
    """
    size = int(np.ceil(len(chromosomes) * _PEOPLE_PER_POOL / max(people, 1)))
    return [pool for each in np.unique(chromosomes) for pool in blocks_of(np.flatnonzero(chromosomes == each), size)]


def _out_of_fold(people: _People, fit: _BlockFit) -> np.ndarray:
    block = Centred.read(people.genotypes, fit.variants, people.rows)
    predictions = np.empty((len(_PENALTIES), len(people.rows)), np.float32)
    for weights, through, members in zip(fit.weights, fit.through_covariates, people.folds, strict=True):
        for some, tile in block.tiles(members.start, members.stop, size=2048):
            predictions[:, some] = weights.T @ tile - through.T @ people.basis[some].T
    return predictions


def stack(
    predictors: np.ndarray, y: np.ndarray, known: np.ndarray, offset: np.ndarray, folds: list[slice], *, binary: bool
) -> np.ndarray:
    """Fit a ridge without each fold (folds x predictors), at the penalty that predicts best out of fold.

    `predictors` (predictors x people) are 0 where the trait is not known.
    """
    penalties = np.tile(len(predictors) * _PENALTIES * (3 / np.pi**2 if binary else 1), FOLDS)
    held_out = np.zeros((FOLDS, len(y)), bool)
    for fold, members in enumerate(folds):
        held_out[fold, members] = True
    held_out = np.repeat(held_out, len(_PENALTIES), axis=0)
    root = np.sqrt(probabilities(offset) * probabilities(-offset) if binary else np.ones(len(y))).astype(np.float32)
    weighted = (predictors[:, members] * root[members] for members in folds)
    grams = np.array([part @ part.T for part in weighted], float)
    values, vectors = np.linalg.eigh(grams.sum(axis=0) - grams)
    shrunk = np.maximum(values, 0)[:, None, :] + penalties.reshape(FOLDS, -1, 1)

    def solve(gradients: np.ndarray) -> np.ndarray:
        return ((gradients.reshape(shrunk.shape) @ vectors / shrunk) @ vectors.mT).reshape(gradients.shape)

    training = (~held_out & known).astype(np.float32)
    if binary:
        coefficients = _logistic_ridge(predictors, y.astype(np.float32), training, offset, penalties, solve)
    else:
        coefficients = solve((training * y.astype(np.float32)) @ predictors.T)
    eta = offset + coefficients.astype(np.float32) @ predictors
    loss = np.logaddexp(0, eta) - y * eta if binary else (y - eta) ** 2
    best = loss.sum(axis=1, where=held_out & known).reshape(FOLDS, -1).sum(axis=0).argmin()
    return coefficients.reshape(shrunk.shape)[:, best]


def _logistic_ridge(
    predictors: np.ndarray,
    y: np.ndarray,
    training: np.ndarray,
    offset: np.ndarray,
    penalties: np.ndarray,
    solve: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Fit each row of `training`, by conjugate gradients preconditioned with the null model's curvature."""
    coefficients = np.zeros((len(training), len(predictors)))
    eta = np.tile(offset.astype(np.float32), (len(training), 1))
    direction, previous, decrement = np.zeros_like(coefficients), np.zeros_like(coefficients), np.inf
    for _ in range(50):
        risk = probabilities(eta)
        gradient = (training * (y - risk)) @ predictors.T - penalties[:, None] * coefficients
        newton = solve(gradient)
        momentum = np.maximum(np.vecdot(newton, gradient - previous) / decrement, 0)
        previous, decrement = gradient, np.maximum(np.vecdot(newton, gradient), 1e-30)
        if decrement.max() < 1e-2:  # in units of deviance
            break
        direction = newton + momentum[:, None] * direction
        change = direction.astype(np.float32) @ predictors
        curvature = np.vecdot(training * risk * (1 - risk), change * change) + penalties * np.vecdot(
            direction, direction
        )
        limit = 3 / np.maximum(np.abs(change).max(axis=1), 1e-30)
        step = np.clip(np.vecdot(gradient, direction) / np.maximum(curvature, 1e-30), -limit, limit)[:, None]
        coefficients += step * direction
        eta += step.astype(np.float32) * change
    return coefficients
