"""Non-parametric shrinkage (Chun et al. 2020): the tuning people say how far each kind of effect can be trusted.

Significant peaks are set aside. The rest of the signal is rotated onto each LD block's eigenvectors,
the rotated effects are partitioned by eigenvalue and by size, and each partition's score gets its own weight.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from analysis.methods.base import Fit, Gwas, NotFitted, Problem, SomeValues
from analysis.methods.sbayesrc.statistics import eigen_blocks, heterozygosity, imputed
from analysis.methods.selection import choose
from analysis.methods.tuning import Tuning, mixing_weights
from analysis.runtime.settings import Count, Fraction
from analysis.runtime.tasks import Tasks

_PEAKS_PER_BLOCK = 5
_SAME_PEAK_R = 0.3
_NOISE_DEVIATIONS = 5
_SMALLEST_EIGENVALUE = 0.5
_TRACY_WIDOM_5_PERCENT = 0.9794


@dataclass(frozen=True)
class Rotated:
    """One block's signal is split into its peaks and its rotated effects."""

    peaks: np.ndarray  # by variant: a peak's z, and 0 elsewhere
    values: np.ndarray  # by component
    effects: np.ndarray


def fit(problem: Problem, *, peak_p: SomeValues[Fraction] = (5e-8, 1e-6, 1e-4), partitions: Count = 10) -> Fit:
    """The paper has a `peak_p` of 5e-8 alone. Among several, the tuning people choose, each left out in turn."""
    tasks = problem.tasks
    tuning, gwas = problem.tuning, imputed(problem.gwas, tasks)
    assert tuning is not None
    pieces, models, weights, left_out = gwas.pieces(), [], [], []
    for threshold in peak_p:
        rotated = tasks.map(partial(_rotate, -ndtri(threshold / 2)), pieces, "NPS eigenloci", cached=True)
        columns = _partitioned_weights(pieces, rotated, partitions, tasks)
        shrinkage, score = _shrinkage(tuning, tuning.scores(gwas.variants, columns, tasks))
        models.append({"peak_p": threshold, "peaks": int(np.count_nonzero(columns[:, -1]))})
        weights.append(columns @ shrinkage.astype(np.float32))
        left_out.append(score)
    best, candidates = choose(pd.DataFrame(models), tuning.accuracy(np.column_stack(left_out)))
    return Fit(gwas.variants, weights[best].astype(float), models[best], candidates)


def _partitioned_weights(pieces: list[Gwas], rotated: list[list[Rotated]], count: int, tasks: Tasks) -> np.ndarray:
    blocks = [block for piece in rotated for block in piece]
    values, effects = (
        np.concatenate([each.values for each in blocks]),
        np.concatenate([each.effects for each in blocks]),
    )
    if not len(values):
        raise NotFitted("no LD block has an eigenvalue that stands out from noise")
    ends = np.cumsum([sum(len(block.values) for block in piece) for piece in rotated])
    labels = np.split(partition(values, np.abs(effects), count), ends[:-1])
    return np.vstack(tasks.map(partial(_columns, count**2), zip(pieces, rotated, labels, strict=True)))


def _rotate(peak_z: float, gwas: Gwas) -> list[Rotated]:
    z, root_n = np.array(gwas.table["beta"] / gwas.table["se"], float), np.sqrt(gwas.n)
    observed, noise, blocks = ~gwas.table["imputed"].to_numpy(), _NOISE_DEVIATIONS / np.sqrt(gwas.ld.n_people), []
    for (part, values, vectors), (_, matrix) in zip(eigen_blocks(gwas, 1.0), gwas.blocks(), strict=True):
        peaks, rest = take_peaks(z[part], root_n[part], matrix, observed[part], peak_z, noise)
        kept = significant_components(values, len(rest))
        blocks.append(Rotated(peaks, values[:kept], vectors[:kept] @ rest / np.sqrt(values[:kept])))
    return blocks


def take_peaks(
    z: np.ndarray, root_n: np.ndarray, ld: np.ndarray, eligible: np.ndarray, peak_z: float, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each peak's z given the stronger ones, and every z less what they explain. LD below `noise` is 0."""
    peaks, rest, eligible = np.zeros(len(z)), z.copy(), eligible.copy()
    for _ in range(_PEAKS_PER_BLOCK):
        top = np.argmax(np.abs(rest) * eligible)
        if not eligible[top] or abs(rest[top]) <= peak_z:
            break
        tagging = np.where(np.abs(ld[top]) < min(noise, _SAME_PEAK_R), 0.0, ld[top])
        peaks[top] = rest[top]
        rest -= tagging * root_n / root_n[top] * peaks[top]
        eligible &= np.abs(tagging) <= _SAME_PEAK_R
    return peaks, rest


def significant_components(values: np.ndarray, size: int) -> int:
    """Count the descending eigenvalues that are at least 0.5 and stand out from those after them (Tracy-Widom)."""
    large = int(np.sum(values >= _SMALLEST_EIGENVALUE))
    tested = max(min(large, size - 2), 0)
    later = np.pad(values.astype(float), (0, size - len(values)))[: size - 1][::-1]
    total, squares = np.cumsum(later)[::-1][:tested], np.cumsum(later**2)[::-1][:tested]
    left = size - 1 - np.arange(tested)
    with np.errstate(divide="ignore", invalid="ignore"):  # equal eigenvalues: nothing stands out
        people = (left + 2) * total**2 / (left * squares - total**2)
        reach = np.sqrt(people - 1) + np.sqrt(left)
        spread = reach / people * np.cbrt(1 / np.sqrt(people - 1) + 1 / np.sqrt(left))
        stands_out = (left * values[:tested] / total - reach**2 / people) / spread >= _TRACY_WIDOM_5_PERCENT
    return large if stands_out.all() else int(np.argmin(stands_out))


def partition(values: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Cut the eigenvalues into `count` equal totals, and each of those into equal totals of squared effect."""
    labels = count * _equal_shares(values, count)
    for members in [np.flatnonzero(labels == label) for label in np.unique(labels)]:
        labels[members] += _equal_shares(sizes[members] ** 2, count)
    return labels


def _equal_shares(amounts: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(amounts, kind="stable")
    running = np.cumsum(amounts[order], dtype=float)
    labels = np.empty(len(amounts), int)
    labels[order] = np.searchsorted(running[-1] * np.arange(1, count) / count, running)
    return labels


def _columns(count: int, item: tuple[Gwas, list[Rotated], np.ndarray]) -> np.ndarray:
    """Return the weights per allele of each partition's score, and last of the peaks' score."""
    gwas, blocks, labels = item
    columns = np.zeros((len(gwas.table), count + 1), np.float32)
    for (part, _, vectors), block in zip(eigen_blocks(gwas, 1.0), blocks, strict=True):
        kept = len(block.values)
        loadings = np.zeros((kept, count), np.float32)
        loadings[np.arange(kept), labels[:kept]] = block.effects
        columns[part, :count], columns[part, count], labels = vectors[:kept].T @ loadings, block.peaks, labels[kept:]
    return columns / np.sqrt(heterozygosity(gwas.table["alt_freq"])).astype(np.float32)[:, None]


def _shrinkage(tuning: Tuning, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Partitions are uncorrelated, so each gets its own slope. Their sum is then weighted against the peaks.

    For that, each person's sum uses the slopes of everyone else: a hundred slopes flatter the people they came from.
    Returns each column's weight, and the people's scores by those left-out slopes.
    """
    adjusted, y = tuning.adjusted(scores[:, :-1].astype(float)), tuning.adjusted(tuning.y.astype(float))
    products, squares = adjusted * y[:, None], adjusted**2
    total_products, total_squares = products.sum(axis=0), np.where(squares.any(axis=0), squares.sum(axis=0), np.inf)
    left_out = np.einsum("ij,ij->i", adjusted, (total_products - products) / (total_squares - squares))
    polygenic, peaks = mixing_weights(tuning, np.column_stack([left_out, scores[:, -1]]), non_negative=True)
    return np.append(polygenic * total_products / total_squares, peaks), polygenic * left_out + peaks * scores[:, -1]
