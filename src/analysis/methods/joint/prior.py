"""The prior of `joint`, and how it is learnt from the chains.

A variant has no effect, effects in all the ancestries, or an effect in one alone. Each of these classes has a fixed
size. The classes' shares, the correlations between ancestries, the dependence on allele frequency and the weights of
annotations are learnt by stochastic EM.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from analysis.methods.joint.lanes import LANES
from analysis.methods.joint.likelihood import TYPICAL_HETEROZYGOSITY
from analysis.methods.joint.sweep import WINDOW

# A class's size is what it adds to the chi-square of a typical variant, in all the GWAS together.
SHARED_SIZES = (1.5, 6, 18, 54, 160, 500, 3000)
OWN_SIZES = (4, 20)
_CORRELATION, _EXPONENT = 0.8, -0.4  # where learning starts
_PRIOR_EFFECTS = 10  # the start of the correlations and of the exponent counts as this many effects seen
_ANNOTATION_SD = 0.5  # of the log enrichment per SD of an annotation
_LARGEST_LOG_ENRICHMENT = 5


class VariantPrior(NamedTuple):
    """The prior as the kernels take it. Variant j in class c has covariance `spread[j] * covariances[:, c]`."""

    covariances: np.ndarray
    shares: np.ndarray
    spread: np.ndarray
    enrichment: np.ndarray


@dataclass(frozen=True)
class Sample:
    """What one sweep over the learning variants found: class probabilities, and each chain's classes and effects."""

    probabilities: np.ndarray
    classes: np.ndarray
    effects: np.ndarray


@dataclass(frozen=True)
class Prior:
    unit: float  # the variance per allele of a class of size 1
    shares: np.ndarray
    correlations: np.ndarray
    exponent: float  # of heterozygosity, in the variance per allele
    annotation_weights: np.ndarray
    annotation_offset: float = 0.0  # keeps the share of variants with an effect as it is

    @classmethod
    def start(cls, ancestries: int, people: float, variants: int, h2: float, annotations: int) -> Prior:
        sizes = class_sizes(ancestries)[1:]
        part = np.where(np.arange(len(sizes)) < len(SHARED_SIZES), 0.2, 0.02)  # of the heritability
        shares = (part * h2 * people / variants / sizes).clip(max=0.5 / len(sizes))
        correlations = _CORRELATION + (1 - _CORRELATION) * np.eye(ancestries)
        unit = 1 / (people * TYPICAL_HETEROZYGOSITY)
        return cls(unit, np.append(1 - shares.sum(), shares), correlations, _EXPONENT, np.zeros(annotations))

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The classes' covariances and shares, with a lane for each."""
        sizes, identity = class_sizes(len(self.correlations)), np.eye(len(self.correlations))
        own = [np.diag(identity[at % len(identity)]) for at in range(len(sizes) - 1 - len(SHARED_SIZES))]
        shapes = np.stack([self.correlations] * (1 + len(SHARED_SIZES)) + own, axis=-1).reshape(-1, len(sizes))
        lanes = np.pad(np.vstack([shapes * self.unit * sizes, self.shares]), ((0, 0), (0, LANES - len(sizes))))
        return lanes[:-1].astype(np.float32, order="C"), lanes[-1].astype(np.float32)

    def of(self, log_heterozygosity: np.ndarray, annotations: np.ndarray) -> VariantPrior:
        """Return the prior of some variants, given their standardised annotations."""
        spread = np.exp(self.exponent * log_heterozygosity, dtype=np.float32)
        return VariantPrior(*self._classes, spread, self._enrichment(annotations))

    def _enrichment(self, annotations: np.ndarray) -> np.ndarray:
        log_odds = np.dot(annotations, self.annotation_weights.astype(np.float32))
        return np.exp(log_odds.clip(max=_LARGEST_LOG_ENRICHMENT) - self.annotation_offset)

    def learnt(self, sample: Sample, log_heterozygosity: np.ndarray, annotations: np.ndarray) -> Prior:
        """Return the prior after one step towards the sample."""
        sizes, chains = class_sizes(len(self.correlations)), len(sample.classes)
        counts = np.ones(len(sample.probabilities), np.float32) @ sample.probabilities
        counts = counts[: len(sizes)] + 0.03 * np.minimum(1, 40 / sizes.clip(min=1))  # so that no class dies out
        shares = counts / counts.sum()

        shared = (sample.classes > 0) & (sample.classes <= len(SHARED_SIZES))
        chain, variant = np.divmod(np.flatnonzero(shared), shared.shape[1])
        size, log_h = sizes[sample.classes[chain, variant]], log_heterozygosity[variant]
        effects = sample.effects[chain, variant] / np.sqrt(self.unit * size * np.exp(self.exponent * log_h))[:, None]
        known = size / (size + 5)  # the rest of a small effect's draw only repeats the prior
        excess = ((effects @ np.linalg.inv(self.correlations)) * effects).sum(axis=1) - effects.shape[1]
        slope = (known * excess) @ log_h / (2 * chains) - (self.exponent - _EXPONENT) * _PRIOR_EFFECTS / 4
        curvature = effects.shape[1] * known**2 @ log_h**2 / (2 * chains) + 2.5 * _PRIOR_EFFECTS
        moved = replace(
            self,
            shares=shares,
            correlations=self._correlations(effects * known[:, None] / chains**0.5),
            exponent=float(np.clip(self.exponent + slope / curvature, -1.5, 0.5)),
        )
        return moved._with_annotations(sample, annotations) if annotations.shape[1] else moved

    def _correlations(self, effects: np.ndarray) -> np.ndarray:
        """Return the effects' correlations, shrunk towards their common value and kept from being singular."""
        identity = np.eye(len(self.correlations))
        common = self.correlations[identity == 0].mean() if len(identity) > 1 else 0
        products = effects.T @ effects + _PRIOR_EFFECTS * (common + (1 - common) * identity)
        sd = np.sqrt(products.diagonal())
        return 0.998 * products / np.outer(sd, sd) + 0.002 * identity

    def _with_annotations(self, sample: Sample, annotations: np.ndarray) -> Prior:
        """Take a damped scoring step. Information is summed by window, as LD spreads one effect over its neighbours."""
        odds = self._enrichment(annotations) * (1 / self.shares[0] - 1)
        surplus = (1 / (1 + odds) - sample.probabilities[:, 0]).astype(np.float32)
        scores = np.add.reduceat(annotations * (surplus - surplus.mean())[:, None], np.arange(0, len(odds), WINDOW))
        information = scores.T @ scores + np.eye(annotations.shape[1]) / _ANNOTATION_SD**2
        step = np.linalg.solve(information, scores.sum(axis=0) - self.annotation_weights / _ANNOTATION_SD**2)
        moved = replace(self, annotation_weights=self.annotation_weights + 0.2 * step, annotation_offset=0.0)
        # Were the mean odds held and not the mean probability, the shares would shrink a little at every step.
        odds, rate = moved._enrichment(annotations) * (1 / self.shares[0] - 1), 1 - self.shares[0]
        offset = brentq(lambda shift: np.mean(odds / (odds + np.exp(shift)), dtype=float) - rate, -30, 30, xtol=1e-5)
        return replace(moved, annotation_offset=offset)


def class_sizes(ancestries: int) -> np.ndarray:
    """Return each class's size. With over four ancestries, there is room for one size of their own effects."""
    own = OWN_SIZES[: (LANES - 1 - len(SHARED_SIZES)) // ancestries] if ancestries > 1 else ()
    return np.array([0, *SHARED_SIZES, *np.repeat(own, ancestries)], float)
