"""Fixed-effect meta-analysis by both of METAL's schemes, in one pass over the studies.

A study is a table of `variant` (a number shared by all studies), `beta`, `se`, `z`, `n` (effective) and `eaf`, all for
the same effect allele. `z` comes from the study's own p value, which need not be the Wald test's.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from analysis.genetics.gwas.signals import inflation
from analysis.runtime.kernels import kernel

STUDY_COLUMNS = ["variant", "beta", "se", "z", "n", "eaf"]
_MIN_OVERLAP_VARIANTS = 100
_CHUNK_ROWS = 8192  # widened to double precision within the processor's cache
_SUMS = _W, _WB, _WBB, _N, _ROOT_N_Z, _ZZ, _N_EAF, _N_WITH_EAF, _STUDIES = range(9)


def fixed_effects(
    studies: Iterable[pd.DataFrame],
    n_variants: int,
    *,
    overlaps: Mapping[tuple[int, int], float] | None = None,
    genomic_control: bool = False,
) -> pd.DataFrame:
    """Return a row for each variant that some study has. Only one study is held at a time.

    `beta`, `se` and Cochran's `q` are inverse-variance weighted (METAL's STDERR); `z` and `q_z` are weighted by the
    square root of N (SAMPLESIZE). `overlaps[i, j]`, for i < j, is the correlation of those studies' errors. It widens
    `se`, shrinks `z`, and lowers `n` to the size of one study that would be as precise.
    """
    overlaps = overlaps or {}
    sums = np.zeros((len(_SUMS), n_variants))
    covariance = np.zeros((2, n_variants))
    root_weights = {}
    for index, study in enumerate(studies):
        study = with_genomic_control(study) if genomic_control else study
        variant, *values = (study[column].to_numpy() for column in STUDY_COLUMNS)
        for start in range(0, len(study), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            _accumulate(sums, variant[rows].astype(np.int64), np.array([each[rows] for each in values], float))
        if any(index in pair for pair in overlaps):
            root_weights[index] = np.zeros((2, n_variants), np.float32)
            root_weights[index][:, variant] = 1 / study["se"], np.sqrt(study["n"])
    for (first, second), rho in overlaps.items():
        covariance += 2 * rho * root_weights[first] * root_weights[second]
    present = np.flatnonzero(sums[_STUDIES])
    names = ["beta", "se", "z", "n", "eaf", "q", "q_z"]
    columns = dict(zip(names, _combine(sums, covariance, present), strict=True))
    return pd.DataFrame(
        {"variant": present, **columns, "studies": sums[_STUDIES, present].astype(np.int16)}, copy=False
    )


@kernel
def _accumulate(sums: np.ndarray, variant: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(variant)):
        j = variant[row]
        beta, se, z, n, eaf = values[0, row], values[1, row], values[2, row], values[3, row], values[4, row]
        weight = 1 / (se * se)
        sums[_W, j] += weight
        sums[_WB, j] += weight * beta
        sums[_WBB, j] += weight * beta * beta
        sums[_N, j] += n
        sums[_ROOT_N_Z, j] += np.sqrt(n) * z
        sums[_ZZ, j] += z * z
        sums[_STUDIES, j] += 1
        if eaf == eaf:
            sums[_N_EAF, j] += n * eaf
            sums[_N_WITH_EAF, j] += n


@kernel
def _combine(sums: np.ndarray, covariance: np.ndarray, present: np.ndarray) -> np.ndarray:
    result = np.empty((7, len(present)))
    for row in range(len(present)):
        j = present[row]
        weight, n, several = sums[_W, j], sums[_N, j], sums[_STUDIES, j] > 1
        result[0, row] = sums[_WB, j] / weight
        result[1, row] = np.sqrt(weight + covariance[0, j]) / weight
        result[2, row] = sums[_ROOT_N_Z, j] / np.sqrt(n + covariance[1, j])
        result[3, row] = n * n / (n + covariance[1, j])
        result[4, row] = sums[_N_EAF, j] / sums[_N_WITH_EAF, j]
        result[5, row] = max(sums[_WBB, j] - sums[_WB, j] ** 2 / weight, 0.0) if several else 0.0
        result[6, row] = max(sums[_ZZ, j] - sums[_ROOT_N_Z, j] ** 2 / n, 0.0) if several else 0.0
    return result


def with_genomic_control(study: pd.DataFrame) -> pd.DataFrame:
    """Each scheme's statistic is deflated by its own lambda, if that is above 1."""
    wald, own = (np.sqrt(max(inflation(z.to_numpy()), 1)) for z in (study["beta"] / study["se"], study["z"]))
    return study.assign(se=study["se"] * wald, z=study["z"] / own)


def i_squared(q: np.ndarray, studies: np.ndarray) -> np.ndarray:
    """Return the percentage of the variation between studies that is beyond chance."""
    return 100 * np.maximum(q - (studies - 1), 0) / np.maximum(q, 1e-12)


def heterogeneity_p(q: np.ndarray, studies: np.ndarray) -> np.ndarray:
    return chdtrc(np.maximum(studies - 1, 1), q)


def overlap_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Estimate the correlation that shared people put between two studies' z scores, which may hold NaN.

    As in METAL, a bivariate normal is fitted to the variants with both |z| below 1, where true signal is weakest.
    The result is NaN if those are too few.
    """
    inside = (np.abs(first) < 1) & (np.abs(second) < 1)
    if inside.sum() < _MIN_OVERLAP_VARIANTS:
        return np.nan
    x, y = first[inside].astype(float), second[inside].astype(float)
    rho = np.arange(0, 0.9995, 0.0005)
    spread = np.sqrt(1 - rho**2)
    nodes, weights = np.polynomial.legendre.leggauss(64)
    means = np.outer(nodes, rho)
    in_square = (weights * np.exp(-(nodes**2) / 2)) @ (ndtr((1 - means) / spread) - ndtr((-1 - means) / spread))
    squares = (np.mean(x**2 + y**2) - 2 * rho * np.mean(x * y)) / spread**2
    return float(rho[np.argmin(squares / 2 + np.log(spread * in_square))])


def typical_n(n: np.ndarray) -> float:
    """Return a study's full size as the 90th percentile of its N, which a few variants with more cannot move."""
    return float(np.quantile(n[:: len(n) // 100_000 + 1], 0.9))
