"""Do two GWAS of a trait agree on which allele raises it? If not, which of them is mislabelled?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from analysis.runtime.kernels import kernel

Verdict = Literal["agree", "opposite", "unrelated", "perhaps opposite", "too little signal"]

_CONFLICTS = ("opposite", "unrelated")
_BLAME = {"opposite": 2, "unrelated": 2, "perhaps opposite": 1, "too little signal": 0, "agree": -2}
_NOMINAL, _STRONG, _GENOME_WIDE = 1.96, 4.0, 5.45  # |z| at p = 0.05, 6e-5 and 5e-8
_REGION_BP = 1_000_000
_MIN_REGIONS = 10
_DECISIVE, _SUGGESTIVE = 3.9, 2.3  # normal scores that chance passes once in 20,000 and once in 100 times
# LD that differs between ancestries reverses or hides some true associations, so these limits are generous.
_MAX_REVERSED_SHARE = 0.15
_MIN_REPLICATION = 0.15


@dataclass(frozen=True)
class Signal:
    """A study's z score for every variant (NaN where it has none), and those where p < 0.05."""

    z: np.ndarray
    nominal: np.ndarray
    hits: np.ndarray  # genome-wide significant
    n: float


@dataclass(frozen=True)
class DirectionCheck:
    variants: int  # nominally significant in both studies
    correlation: float
    verdict: Verdict


def signal(variant: np.ndarray, z: np.ndarray, n: float, n_variants: int) -> Signal:
    dense = np.full(n_variants, np.nan, np.float32)
    dense[variant] = z
    nominal = variant[np.abs(z) > _NOMINAL].astype(np.int64)
    return Signal(dense, nominal, nominal[np.abs(dense[nominal]) > _GENOME_WIDE], n)


def megabase_regions(variants: pd.DataFrame) -> np.ndarray:
    """Number each variant's megabase, the unit taken as independent. Variants without a position share one."""
    chromosome = pd.factorize(variants["chrom"])[0] + 1
    return pd.factorize(chromosome << 32 | variants["pos"].fillna(0).to_numpy(np.int64).clip(0) // _REGION_BP)[0]


def compare_directions(first: Signal, second: Signal, regions: np.ndarray) -> DirectionCheck:
    """Correlate z scores over the variants with p < 0.05 in both. A conflict is declared only on strong evidence."""
    both = first.nominal[np.abs(second.z[first.nominal]) > _NOMINAL]
    x, y = first.z[both].astype(float), second.z[both].astype(float)
    correlation = float(x @ y / np.sqrt((x @ x) * (y @ y))) if len(both) else np.nan
    support = max(_replication(first, second, regions), _replication(second, first, regions), key=abs)
    verdict: Verdict = "too little signal"
    if support < -_DECISIVE and correlation < 0:
        verdict = "opposite"
    elif _often_reversed(x, y, regions[both]) or _fails_to_replicate(first, second, regions):
        verdict = "unrelated"
    elif support < -_SUGGESTIVE and correlation < 0:
        verdict = "perhaps opposite"
    elif support > _SUGGESTIVE and correlation > 0:
        verdict = "agree"
    return DirectionCheck(len(both), correlation, verdict)


def _replication(source: Signal, target: Signal, regions: np.ndarray) -> float:
    """Pool the target's z scores at the source's best variant of each region. Noise gives a standard normal."""
    leads, replicated = _region_leads(source.nominal, source.z, target.z, regions)
    return float(leads @ replicated / np.linalg.norm(leads)) if leads.any() else 0.0


@kernel
def _region_leads(variants: np.ndarray, source: np.ndarray, target: np.ndarray, regions: np.ndarray) -> np.ndarray:
    count = 0
    for j in variants:
        count = max(count, regions[j] + 1)
    leads = np.zeros((2, count))
    for j in variants:
        if abs(source[j]) > abs(leads[0, regions[j]]) and target[j] == target[j]:
            leads[0, regions[j]], leads[1, regions[j]] = source[j], target[j]
    return leads


def _often_reversed(x: np.ndarray, y: np.ndarray, regions: np.ndarray) -> bool:
    """Taking the minor allele for the effect allele reverses many of the signals that are strong in both studies."""
    strong = np.minimum(abs(x), abs(y)) > _STRONG
    return _range_over_regions((x * y < 0)[strong], regions[strong])[0] > _MAX_REVERSED_SHARE


def _fails_to_replicate(first: Signal, second: Signal, regions: np.ndarray) -> bool:
    """Say whether one study shows nothing at the other's hits, although it is large enough to."""
    for source, target in ((first, second), (second, first)):
        hits = source.hits[np.isfinite(target.z[source.hits])]
        expected = source.z[hits] * np.sqrt(target.n / source.n)
        if _range_over_regions(target.z[hits] / expected, regions[hits])[1] < _MIN_REPLICATION:
            return True
    return False


def _range_over_regions(values: np.ndarray, regions: np.ndarray) -> tuple[float, float]:
    """Return the mean of the regions' means, less and plus three standard errors."""
    _, region, sizes = np.unique(regions, return_inverse=True, return_counts=True)
    if len(sizes) < _MIN_REGIONS:
        return -np.inf, np.inf
    means = np.bincount(region, values) / sizes
    margin = 3 * means.std(ddof=1) / np.sqrt(len(means))
    return means.mean() - margin, means.mean() + margin


def mislabelled(verdicts: Mapping[tuple[int, int], str], trust: Mapping[int, int]) -> set[int]:
    """Choose the studies to leave out so that no conflict remains: the least trusted, then the most outvoted.

    Studies that nothing tells apart go together, since keeping either could reverse the score.
    """
    removed: set[int] = set()
    while True:
        remaining = {pair: verdict for pair, verdict in verdicts.items() if not removed.intersection(pair)}
        involved = {study for pair, verdict in remaining.items() if verdict in _CONFLICTS for study in pair}
        if not involved:
            return removed
        suspicion = {
            study: (-trust[study], sum(_BLAME[verdict] for pair, verdict in remaining.items() if study in pair))
            for study in involved
        }
        removed |= {study for study in suspicion if suspicion[study] == max(suspicion.values())}
