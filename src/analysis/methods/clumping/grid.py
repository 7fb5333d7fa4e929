"""Clumping and thresholding on a grid: what P+T, maxCT and SCT share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from analysis.methods.base import Fit, Gwas, NotFitted
from analysis.methods.selection import choose
from analysis.methods.tuning import Tuning
from analysis.runtime.kernels import kernel
from analysis.runtime.tasks import Tasks

R2, BASE_KB = (0.01, 0.05, 0.1, 0.2, 0.5, 0.8, 0.95), (50, 100, 200, 500)  # the published grid of maxCT and SCT
_DOSAGES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Grid:
    """A model is a clumping (`r2`, `window_kb`) at a threshold, and a variant enters when its -log10 p is above it."""

    r2: np.ndarray
    window_kb: np.ndarray
    thresholds: np.ndarray  # of -log10 p, descending, so that each score adds variants to the one before

    def models(self) -> pd.DataFrame:
        count = len(self.thresholds)
        clumpings = {"r2": self.r2.repeat(count), "window_kb": self.window_kb.repeat(count)}
        return pd.DataFrame({**clumpings, "neg_log10_p": np.tile(self.thresholds, len(self.r2))})


@dataclass(frozen=True)
class Clumped:
    """These are the variants of one chromosome that some model of the grid uses."""

    variants: np.ndarray
    beta: np.ndarray
    kept: np.ndarray  # variants x clumpings
    entry: np.ndarray  # the first threshold that each variant passes

    def weights(self, coefficients: np.ndarray) -> np.ndarray:
        """Return per-allele weights of a sum of the grid's scores, with `coefficients` as clumpings x thresholds."""
        from_entry_on = np.cumsum(coefficients[:, ::-1], axis=1)[:, ::-1]
        return self.beta * np.sum(self.kept * from_entry_on.T[self.entry], axis=1)


def wide_grid(gwas: Gwas, r2: Sequence[float], base_kb: Sequence[float], thresholds: int) -> Grid:
    """Make the grid of maxCT and SCT: windows widen as r² falls, and thresholds are even in log(-log10 p)."""
    significance = gwas.table["neg_log10_p"]
    least = max(0.1, significance.min())
    levels = 0.9999 * np.geomspace(max(significance.max(), least), least, thresholds)
    each_r2 = np.repeat(np.asarray(r2, float), len(base_kb))
    return Grid(each_r2, np.tile(base_kb, len(r2)) / each_r2, levels)


def clump(gwas: Gwas, grid: Grid, tasks: Tasks, max_p: float = 1) -> list[Clumped]:
    significance = gwas.table["neg_log10_p"]
    eligible = gwas.where(significance > max(grid.thresholds[-1], -np.log10(max_p) if max_p < 1 else -np.inf))
    if eligible.table.empty:
        raise NotFitted("no variant passes the loosest p-value threshold")
    return tasks.map(partial(_clump_chromosome, grid), eligible.chromosomes(), "Clumping")


def _clump_chromosome(grid: Grid, gwas: Gwas) -> Clumped:
    table = gwas.table
    significance, position = table["neg_log10_p"].to_numpy(float), table["pos"].to_numpy(float, copy=True)
    kept = np.zeros((len(table), len(grid.r2)), bool)
    for part, ld in gwas.blocks():
        order = np.argsort(-significance[part], kind="stable")
        _clump_block(ld, position[part], order, grid.r2, 1000.0 * grid.window_kb, kept[part])
    used = np.flatnonzero(kept.any(axis=1))
    used = used[np.argsort(gwas.variants[used])]
    entry = np.searchsorted(-grid.thresholds, -significance[used], side="right")
    return Clumped(gwas.variants[used], table["beta"].to_numpy(float)[used], kept[used], entry)


@kernel
def _clump_block(
    ld: np.ndarray, position: np.ndarray, order: np.ndarray, r2: np.ndarray, window: np.ndarray, kept: np.ndarray
) -> None:
    for clumping in range(len(r2)):
        removed = np.zeros(len(order), np.bool_)
        limit, reach = r2[clumping], window[clumping]
        for j in order:
            if not removed[j]:
                kept[j, clumping] = True
                here = position[j]
                for k in range(len(order)):
                    removed[k] |= (ld[j, k] * ld[j, k] > limit) & (abs(position[k] - here) <= reach)


def grid_scores(tuning: Tuning, thresholds: int, clumped: Clumped) -> np.ndarray:
    """Return one chromosome's part of every model's centred score, as models x tuning people, in float32."""
    scores = np.zeros((clumped.kept.shape[1], thresholds, len(tuning.people)), np.float32)
    step = max(1, _DOSAGES_AT_ONCE // len(tuning.people))
    for start in range(0, len(clumped.variants), step):
        part = slice(start, start + step)
        dosages = np.ascontiguousarray(tuning.genotypes.dosages(clumped.variants[part], tuning.people))
        means = (2 * tuning.frequencies[clumped.variants[part]]).astype(np.float32)
        _add_variants(dosages, means, clumped.beta[part], clumped.kept[part], clumped.entry[part], scores)
    for threshold in range(1, thresholds):
        scores[:, threshold] += scores[:, threshold - 1]
    return scores.reshape(-1, len(tuning.people))


@kernel
def _add_variants(
    dosages: np.ndarray, means: np.ndarray, beta: np.ndarray, kept: np.ndarray, entry: np.ndarray, scores: np.ndarray
) -> None:
    for j in range(len(dosages)):
        row, mean, effect = dosages[j], means[j], np.float32(beta[j])
        for i in range(len(row)):
            row[i] = (row[i] - mean) * effect if row[i] == row[i] else np.float32(0)
        for clumping in range(kept.shape[1]):
            if kept[j, clumping]:
                score = scores[clumping, entry[j]]
                for i in range(len(row)):
                    score[i] += row[i]


def best_model(
    tuning: Tuning, grid: Grid, chromosomes: list[Clumped], tasks: Tasks, groups: Mapping[str, np.ndarray] | None = None
) -> Fit:
    """Return the one model of the grid whose genome-wide score predicts best, in everyone and in each of `groups`."""
    models = grid.models()
    scores = np.zeros((len(models), len(tuning.people)), np.float32)
    for part in tasks.stream(partial(grid_scores, tuning, len(grid.thresholds)), chromosomes, "Scoring the grid"):
        scores += part
    variants = np.concatenate([each.variants for each in chromosomes])

    def best_of(accuracy: np.ndarray) -> Fit:
        best, candidates = choose(models, accuracy)
        coefficients = (np.arange(len(models)) == best).reshape(len(grid.r2), -1).astype(float)
        weights = np.concatenate([each.weights(coefficients) for each in chromosomes])
        return Fit(variants, weights, models.iloc[best].to_dict(), candidates)

    accuracies = {label: tuning.where(mask).accuracy(scores.T[mask]) for label, mask in (groups or {}).items()}
    by_ancestry = {label: best_of(accuracy) for label, accuracy in accuracies.items() if np.isfinite(accuracy).any()}
    return replace(best_of(tuning.accuracy(scores.T)), by_ancestry=by_ancestry)
