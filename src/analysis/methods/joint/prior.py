"""The prior of `joint`, and how it is learnt from the chains.

A variant has no effect, effects in all the ancestries, or an effect in one alone. Each of these classes has a fixed
size. A window of neighbouring variants is of one of a few kinds, from quiet to crowded, since several variants stand in
for a causal one that was not typed. The classes' shares in each kind, the correlations between ancestries, the
dependence on allele frequency and the weights of annotations are learnt by stochastic EM.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from analysis.methods.joint.lanes import LANES
from analysis.methods.joint.likelihood import TYPICAL_HETEROZYGOSITY
from analysis.methods.joint.sweep import FIRST_CLUSTERED, WINDOW

# A class's size is what it adds to the chi-square of a typical variant, in all the GWAS together.
SHARED_SIZES = (1.5, 6, 30, 150, 750, 4000)
OWN_SIZES = SHARED_SIZES[
    1:4
]  # were they other sizes, an effect might be taken for an ancestry's own for its size alone
_KINDS = np.array([0.6, 0.28, 0.09, 0.03])  # the shares of the kinds of window, where learning starts
_CROWDING = (0.7, 0.25)  # each kind has exp(a + b log size) times as many effects of a class as the last, at the start
_CORRELATION, _EXPONENT = 0.8, -0.4  # where learning starts
_PRIOR_EFFECTS = 10  # each start counts as this many effects seen
_OWN_VARIANCE = 0.25  # what a class of one ancestry's own effects may carry, as a share of all the classes' variance
_LEAST_EIGENVALUE = 0.01  # of the correlations
_ANNOTATION_SD = 0.5  # of the log enrichment per SD of an annotation
_LARGEST_LOG_ENRICHMENT = 5
_SMALLEST_MOVED = 10  # a smaller effect passes between variants in a plain sweep


class VariantPrior(NamedTuple):
    """The prior as the kernels take it. Variant j in class c has covariance `spread[j] * covariances[:, c]`.

    `odds` are of each class against no effect, by kind of window. `logs` has a lane for each kind: row 0 has the log
    probability of a window without effects, and row c what an effect of class c adds to that.
    """

    covariances: np.ndarray
    odds: np.ndarray
    logs: np.ndarray
    moves: np.ndarray
    spread: np.ndarray
    enrichment: np.ndarray


@dataclass(frozen=True)
class Sample:
    """What one sweep over some variants found. The counts are means over the chains."""

    counts: np.ndarray  # of variants by class
    kinds: np.ndarray  # of variants by kind of window and class
    nulls: np.ndarray  # each variant's probability of no effect
    classes: np.ndarray  # of each effect that any chain holds
    variants: np.ndarray
    effects: np.ndarray
    chains: int

    @classmethod
    def joined(cls, parts: Sequence[Sample]) -> Sample:
        """Return the sample of these parts' variants, laid end to end."""
        starts = np.cumsum([0, *(len(each.nulls) for each in parts[:-1])])
        return cls(
            np.sum([each.counts for each in parts], axis=0, dtype=float),
            np.sum([each.kinds for each in parts], axis=0, dtype=float),
            np.concatenate([each.nulls for each in parts]),
            np.concatenate([each.classes for each in parts]),
            np.concatenate([each.variants + start for each, start in zip(parts, starts, strict=True)]),
            np.concatenate([each.effects for each in parts]),
            parts[0].chains,
        )


@dataclass(frozen=True)
class Evidence:
    """What the variants seen so far say about the prior. For a parameter, that is a centre and its information."""

    counts: np.ndarray
    kinds: np.ndarray
    products: np.ndarray  # of effects, by pair of ancestries
    exponent: tuple[float, float]
    annotations: tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Prior:
    unit: float  # the variance per allele of a class of size 1
    shares: np.ndarray  # of all the variants, by kind of window and class
    correlations: np.ndarray
    exponent: float  # of heterozygosity, in the variance per allele
    annotation_weights: np.ndarray
    annotation_offset: float = 0.0  # keeps the share of variants with an effect as it is

    @classmethod
    def start(
        cls, ancestries: int, people: float, variants: int, h2: float, annotations: int
    ) -> tuple[Prior, Evidence]:
        """Return where learning starts, and what that counts for."""
        sizes = class_sizes(ancestries)
        part = np.where(np.arange(1, len(sizes)) <= len(SHARED_SIZES), 0.2, 0.02)  # of the heritability
        shares = (part * h2 * people / variants / sizes[1:]).clip(max=0.5 / len(part))
        slopes = (_CROWDING[0] + _CROWDING[1] * np.log(sizes.clip(min=1))) * (np.arange(len(sizes)) >= FIRST_CLUSTERED)
        kinds = _KINDS[:, None] * np.exp(np.outer(np.arange(len(_KINDS)), slopes))
        kinds *= _PRIOR_EFFECTS / kinds.sum(axis=0)
        kinds[:, 0] *= WINDOW
        correlations, weights = _CORRELATION + (1 - _CORRELATION) * np.eye(ancestries), np.zeros(annotations)
        unit, table = 1 / (people * TYPICAL_HETEROZYGOSITY), _by_kind(np.append(1 - shares.sum(), shares), kinds)
        information = np.eye(annotations) / _ANNOTATION_SD**2
        evidence = (
            np.zeros(len(sizes)),
            kinds,
            _PRIOR_EFFECTS * correlations,
            (_EXPONENT, _PRIOR_EFFECTS / 4),
            (weights, information),
        )
        return cls(unit, table, correlations, _EXPONENT, weights), Evidence(*evidence)

    @property
    def rate(self) -> float:
        """The share of variants that have an effect."""
        return float(self.shares[:, 1:].sum())

    @cached_property
    def _classes(self) -> tuple[np.ndarray, ...]:
        """The parts of a `VariantPrior` that all variants share."""
        sizes, ancestries = class_sizes(len(self.correlations)), len(self.correlations)
        covariances = np.zeros((ancestries, ancestries, LANES), np.float32)
        shared, own = 1 + len(SHARED_SIZES), np.arange(len(sizes) - 1 - len(SHARED_SIZES))
        covariances[:, :, :shared] = self.correlations[:, :, None] * self.unit * sizes[:shared]
        covariances[own % ancestries, own % ancestries, shared + own] = self.unit * sizes[shared:]
        odds, (kinds, classes) = self.shares / self.shares[:, :1], self.shares.shape
        odds[:, 1:FIRST_CLUSTERED] = self.shares[:, 1:FIRST_CLUSTERED].sum(axis=0) / self.shares[:, 0].sum()
        lanes, logs = np.zeros((kinds, LANES), np.float32), np.zeros((LANES, LANES), np.float32)
        lanes[:, :classes], logs[0] = odds, -1e6
        logs[0, :kinds] = np.log(self.shares.sum(axis=1)) - WINDOW * np.log(odds.sum(axis=1))
        logs[FIRST_CLUSTERED:classes, :kinds] = np.log(odds.T[FIRST_CLUSTERED:])
        moves = sizes >= _SMALLEST_MOVED
        return covariances.reshape(-1, LANES), lanes, logs, moves

    def of(self, log_heterozygosity: np.ndarray, annotations: np.ndarray) -> VariantPrior:
        """Return the prior of some variants, given their standardised annotations."""
        spread = np.exp(self.exponent * log_heterozygosity, dtype=np.float32)
        return VariantPrior(*self._classes, spread, self._enrichment(annotations))  # type: ignore[call-arg]

    def _enrichment(self, annotations: np.ndarray) -> np.ndarray:
        if not annotations.shape[1]:
            return np.ones(len(annotations), np.float32)
        log_odds = np.dot(annotations, self.annotation_weights.astype(np.float32))
        return np.exp(log_odds.clip(max=_LARGEST_LOG_ENRICHMENT) - self.annotation_offset)

    def learnt(
        self, sample: Sample, before: Evidence, log_heterozygosity: np.ndarray, annotations: np.ndarray
    ) -> tuple[Prior, Evidence]:
        """Return the prior after one step towards the sample and the evidence of other variants, and their sum."""
        sizes = class_sizes(len(self.correlations))
        known = sizes / (sizes + 5)  # the rest of a small effect's draw only repeats the prior
        present = sample.counts[: len(sizes)]
        # Earlier counts of small effects mostly repeat an earlier prior, and would hold the shares there.
        counts = present + known**2 * before.counts + 0.03 * np.minimum(1, 40 / sizes.clip(min=1))  # no class dies out
        shares = counts / (present.sum() + known**2 * before.counts.sum())
        # A small GWAS alone cannot tell its own effects from chance, so their variance has an exponential prior.
        own = slice(1 + len(SHARED_SIZES), None)
        shares[own] /= 1 + sizes[own] / (_OWN_VARIANCE * (counts + (1 - known**2) * before.counts) @ sizes)
        shares[0] = max(1 - shares[1:].sum(), 0.05)
        kinds = before.kinds + sample.kinds[:, : len(sizes)]

        shared = sample.classes <= len(SHARED_SIZES)
        classes, log_h = sample.classes[shared], log_heterozygosity[sample.variants[shared]]
        effects = sample.effects[shared] / np.sqrt(self.unit * sizes[classes] * np.exp(self.exponent * log_h))[:, None]
        excess = ((effects @ np.linalg.inv(self.correlations)) * effects).sum(axis=1) - effects.shape[1]
        (centre, information), weights = before.exponent, known[classes]
        slope = (weights * excess) @ log_h / (2 * sample.chains) - (self.exponent - centre) * information
        curvature = effects.shape[1] * weights**2 @ log_h**2 / (2 * sample.chains) + information
        exponent = float(np.clip(self.exponent + slope / (curvature + 2 * _PRIOR_EFFECTS), -1.5, 0.5))
        products = before.products + effects.T @ (effects * weights[:, None] ** 2) / sample.chains

        table = _by_kind(shares / shares.sum(), kinds)
        moved = replace(self, shares=table, correlations=self._correlations(products), exponent=exponent)
        seen = Evidence(before.counts + present, kinds, products, (exponent, curvature), before.annotations)
        return moved._with_annotations(sample.nulls, seen, annotations) if annotations.shape[1] else (moved, seen)

    def _correlations(self, products: np.ndarray) -> np.ndarray:
        """Return the effects' correlations, shrunk towards their common value and kept from being singular."""
        identity = np.eye(len(self.correlations))
        common = self.correlations[identity == 0].mean() if len(identity) > 1 else 0
        products = products + _PRIOR_EFFECTS * (common + (1 - common) * identity)
        sd = np.sqrt(products.diagonal())
        correlations = products / np.outer(sd, sd)
        lacking = max(0, _LEAST_EIGENVALUE - np.linalg.eigvalsh(correlations)[0])
        return (correlations + lacking * identity) / (1 + lacking)

    def _with_annotations(self, nulls: np.ndarray, seen: Evidence, annotations: np.ndarray) -> tuple[Prior, Evidence]:
        """Take a damped scoring step. Information is summed by window, as LD spreads one effect over its neighbours."""
        usual, (centre, before) = self.rate / (1 - self.rate), seen.annotations
        surplus = 1 / (1 + self._enrichment(annotations) * usual) - nulls
        scores = np.add.reduceat(annotations * (surplus - surplus.mean())[:, None], np.arange(0, len(nulls), WINDOW))
        information = scores.T @ scores + before
        step = np.linalg.solve(information, scores.sum(axis=0) - before @ (self.annotation_weights - centre))
        moved = replace(self, annotation_weights=self.annotation_weights + 0.2 * step, annotation_offset=0.0)
        # Were the mean odds held and not the mean probability, the shares would shrink a little at every step.
        odds, rate = moved._enrichment(annotations) * usual, self.rate
        offset = brentq(lambda shift: np.mean(odds / (odds + np.exp(shift)), dtype=float) - rate, -30, 30, xtol=1e-4)
        return replace(moved, annotation_offset=offset), replace(
            seen, annotations=(moved.annotation_weights, information)
        )


def _by_kind(shares: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Share out each class among the kinds of window, in proportion to these counts."""
    return shares * kinds / kinds.sum(axis=0)


def class_sizes(ancestries: int) -> np.ndarray:
    """Return each class's size. With over three ancestries, there is room only for the larger of their own sizes."""
    own = OWN_SIZES[-((LANES - 1 - len(SHARED_SIZES)) // ancestries) :] if ancestries > 1 else ()
    return np.array([0, *SHARED_SIZES, *np.repeat(own, ancestries)], float)
