"""A person's accuracy on the scale of the truth: the squared correlation of their score with their genetic value.

The draws from all of a trait's discovery data say what each person's genetic value may be. That gives the accuracy of
any score in each group, without a heritability. A score's own draws then say who in the group is served better.

For an ancestry that has a GWAS of its own, that is all. Of any other the draws know too little: effects and tagging
differ, so that a unit of the score moves the trait only c times as much, and a large variant may be common there alone.
Outcomes measure both, and without them such a group gets no accuracy.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.gwas.association import PEOPLE_PER_TERM, gwas
from analysis.genetics.gwas.signals import GENOME_WIDE
from analysis.genetics.score_uncertainty import ScoredDraws
from analysis.runtime.settings import Kind
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import residualise
from analysis.stats.inputs import is_constant

FEWEST_PEOPLE = 30
_SD_BETWEEN_GROUPS = 0.1  # of c, before any outcome is seen: a small group borrows from the others
_LARGEST_ERROR = 0.3  # of c, for an accuracy to be given
_LARGE = 0.01  # the share of the outcome's variance from which a variant counts as one that the draws have missed
_COMMON = 0.05


@dataclass(frozen=True)
class GeneticValues:
    """In units of its group's genetic SD, a person's expected genetic value is `mean` times the root of `scale`.

    `scale` is groups x replicates: all the data, and then without each batch, which is a share of both the draws and
    the people. It is NaN for a group that can have no accuracy.
    """

    group: np.ndarray  # each person's row of `scale`, and place in `labels`
    labels: pd.Index
    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray  # of each group's genetic values, in the units of `mean`

    @property
    def expected(self) -> np.ndarray:
        return self.mean * np.sqrt(self.scale[self.group, 0])

    def heritabilities(self, known: Mapping[str, float]) -> np.ndarray:
        """Return the heritability in each person's group. One that is not `known` follows from its genetic variance."""
        given = self.labels.map(known).to_numpy(float)
        anchors = np.flatnonzero(np.isfinite(given + self.variance))
        if not len(anchors):
            return given[self.group]
        anchor = anchors[np.bincount(self.group)[anchors].argmax()]
        genetic = given[anchor] * self.variance / self.variance[anchor]
        return np.where(np.isfinite(given), given, genetic / (genetic + 1 - given[anchor]))[self.group]


@dataclass(frozen=True)
class Calibration:
    """A person's accuracy is `retained` x V / (V + v). V is `signal`, and both are groups x replicates."""

    group: np.ndarray  # each person's row of those
    signal: np.ndarray
    retained: np.ndarray
    noise: np.ndarray  # people x batches, whose mean is v

    def by_batch(self, size_ratio: float = 1.0) -> np.ndarray:
        """Return people x batches of jackknife pseudo-values, whose mean is each person's accuracy.

        V / v grows in proportion to the discovery sample, so `size_ratio` stands for a GWAS so many times as large.
        """
        signal = size_ratio * self.signal[self.group]
        with np.errstate(invalid="ignore"):
            replicates = self.retained[self.group] * signal / (signal + _replicates(self.noise))
        without = replicates[:, 1:]
        return replicates[:, :1] - (without.shape[1] - 1) * (without - without.mean(axis=1, keepdims=True))


def genetic_values(
    scores: ScoredDraws,
    ancestry: pd.Series,
    studied: Collection[str],
    outcome: pd.Series,
    covariates: pd.DataFrame,
    missed: Mapping[str, float],
) -> GeneticValues:
    """Sum up what the draws, and these people's outcomes, say of their genetic values.

    `studied` are the ancestries whose effects were drawn. `missed` is from `missed_variance`.
    """
    group, labels = pd.factorize(ancestry)
    spread, y = scores.spread(group), outcome.to_numpy(float)
    kept, own = _kept(len(group), spread.by_batch.shape[1]), np.asarray(labels.isin(studied))
    variance = _group_means(spread.mean[:, None] ** 2 + _replicates(spread.by_batch), group, kept)
    variance[~own] *= scores.dilution
    slopes, errors = np.full(variance.shape, np.nan), np.full((len(labels), 1), np.nan)
    for code in np.flatnonzero(np.isfinite(variance[:, 0])):
        members = group == code
        slopes[code], errors[code] = _slope(spread.mean[members], y[members], covariates[members], kept[members])
    c, standard = _retained(slopes, errors, own)
    if np.isfinite(standard):
        variance += np.array([missed.get(label, 0.0) for label in labels])[:, None] / standard**2
    scale = np.divide(c**2, variance, out=np.full(c.shape, np.nan), where=variance > 0)
    return GeneticValues(group, labels, spread.mean, scale, variance[:, 0])


def missed_variance(
    genotypes: Genotypes, score: np.ndarray, outcome: pd.Series, covariates: pd.DataFrame, tasks: Tasks = SERIAL
) -> float:
    """Return the variance that large variants add to a score in one group, whose outcomes and covariates are by ID.

    They are found by a GWAS of these people that adjusts for the score, and each chromosome's strongest counts.
    """
    known = outcome.notna().to_numpy()
    y, terms = outcome[known], _filled(covariates.assign(score=score)[known])
    if len(y) < FEWEST_PEOPLE + PEOPLE_PER_TERM * terms.shape[1] or is_constant(y.to_numpy()):
        return 0.0
    disease = bool(y.isin((0, 1)).all())
    kind: Kind = "binary" if disease else "quantitative"
    found = gwas(genotypes, y, terms, kind=kind, method="plain", min_maf=_COMMON, inverse_normal=False, jobs=tasks)
    hits = pd.DataFrame(found).query(f"neg_log10_p > {GENOME_WIDE}").sort_values("neg_log10_p")
    leads = hits.drop_duplicates("chrom", keep="last")
    variances = 2 * leads["eaf"] * (1 - leads["eaf"]) * (leads["beta"] ** 2 - leads["se"] ** 2)
    return float(variances[variances > _LARGE * (1 / y.var() if disease else y.var())].sum())


def calibrate(scores: ScoredDraws, values: GeneticValues, distance: np.ndarray) -> Calibration:
    """Give a score its accuracy in each group, and share that out among the people by the spread of its own draws."""
    group, spread = values.group, scores.spread(values.group)
    kept, noise = _kept(len(group), spread.by_batch.shape[1]), _steadied(spread.by_batch, group, distance)
    signal, usual = (_group_means(each, group, kept) for each in (spread.mean[:, None] ** 2, _replicates(noise)))
    shared = _group_means((spread.mean * values.mean)[:, None], group, kept)
    with np.errstate(invalid="ignore", divide="ignore"):
        accuracy = np.minimum(shared.clip(min=0) ** 2 / signal * values.scale, 0.999)
        reliability = np.maximum(signal / (signal + usual), accuracy)
        return Calibration(group, usual * reliability / (1 - reliability), accuracy / reliability, noise)


def _kept(people: int, batches: int) -> np.ndarray:
    """Return who is in each replicate, as people x replicates."""
    return np.arange(people)[:, None] % batches != np.arange(-1, batches)


def _replicates(by_batch: np.ndarray) -> np.ndarray:
    batches, total = by_batch.shape[1], by_batch.sum(axis=1, keepdims=True)
    return np.hstack([total / batches, (total - by_batch) / (batches - 1)])


def _group_means(values: np.ndarray, group: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return groups x replicates, with NaN for a tiny group."""
    sums, sizes = (pd.DataFrame(each).groupby(group).sum() for each in (values * kept, kept))
    return (sums / sizes).where(sizes[0] >= FEWEST_PEOPLE, axis=0).to_numpy(float, copy=True)


def _steadied(noise: np.ndarray, group: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Draw each person's variance towards their group's line on distance, by the share that is the draws' chance."""
    steadied = noise.copy()
    for code in np.flatnonzero(np.bincount(group) >= FEWEST_PEOPLE):
        members = group == code
        left = residualise(noise[members], _filled(pd.DataFrame(distance[members])))
        chance, total = left.var(axis=1, ddof=1).mean() / noise.shape[1], left.mean(axis=1).var()
        steadied[members] -= left * (chance / total if chance < total else 1)
    return steadied.clip(min=0)


def _filled(covariates: pd.DataFrame) -> pd.DataFrame:
    terms = covariates.astype(float).dropna(axis=1, how="all")
    return terms.fillna(terms.mean())


def _slope(
    score: np.ndarray, y: np.ndarray, covariates: pd.DataFrame, kept: np.ndarray
) -> tuple[np.ndarray | float, float]:
    """Return the outcome's slope on the score in each replicate, and its error. A disease's is about its log odds'."""
    known = np.isfinite(y)
    terms, y = _filled(covariates[known]), y[known]
    if len(y) < FEWEST_PEOPLE + terms.shape[1] or is_constant(y):
        return np.nan, np.nan
    unit = y.var() if np.isin(y, (0, 1)).all() else 1.0
    x, y = residualise(np.column_stack([score[known], y / unit]), terms).T
    if not x.any():
        return np.nan, np.nan
    slopes = (x * y) @ kept[known] / (x**2 @ kept[known])
    return slopes, float((y - slopes[0] * x).std() / np.sqrt(x @ x))


def _retained(slopes: np.ndarray, errors: np.ndarray, studied: np.ndarray) -> tuple[np.ndarray, float]:
    """Return c, and the studied ancestries' slope that it is a share of. A group's is drawn towards the others'."""

    def pooled(groups: np.ndarray) -> tuple[np.ndarray, float]:
        precision = errors[groups] ** -2
        return (precision * slopes[groups]).sum(axis=0) / precision.sum(), precision.sum() ** -0.5

    unknown, measured = np.where(studied[:, None], np.ones(slopes.shape), np.nan), errors[:, 0] > 0
    if not ((measured & studied).any() and (measured & ~studied).any()):
        return unknown, np.nan
    (standard, error), (usual, usual_error) = pooled(measured & studied), pooled(measured & ~studied)
    if max(error, usual_error) > _LARGEST_ERROR * standard[0]:
        return unknown, np.nan
    own_weight = 1 / (1 + (errors / (_SD_BETWEEN_GROUPS * standard[0])) ** 2)
    shrunk = usual + np.nan_to_num(own_weight * (slopes - usual))
    return np.where(studied[:, None], 1, np.clip(shrunk / standard, 0, 1)), standard[0]
