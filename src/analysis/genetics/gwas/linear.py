"""Least squares of quantitative traits on one variant at a time, with covariates."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.formats.genotypes.packing import pack
from analysis.genetics.centred import Centred
from analysis.runtime.kernels import kernel

COLLINEAR = 1e-4  # a variant with less than this share of its variance left after the covariates is not tested


@dataclass(frozen=True)
class Effects:
    """One trait's results at some variants, per ALT allele; NaN where a variant cannot be tested."""

    beta: np.ndarray
    se: np.ndarray
    z: np.ndarray  # the normal deviate that has the test's p value
    eaf: np.ndarray
    called: np.ndarray  # people with both the trait and a genotype


def covariate_basis(covariates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the intercept (first) and covariates of the `known` people, else 0."""
    centred = covariates[known] - covariates[known].mean(axis=0)
    varying = centred[:, np.ptp(centred, axis=0) > 0]
    varying /= np.linalg.norm(varying, axis=0)
    values, vectors = np.linalg.eigh(varying.T @ varying)
    independent = values > 1e-10
    basis = np.zeros((len(known), 1 + independent.sum()))
    basis[known, 0] = known.sum() ** -0.5
    basis[known, 1:] = varying @ (vectors[:, independent] / np.sqrt(values[independent]))
    return basis


def residuals_on(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return what is left of each column after the covariates, and 0 for the people whom the basis leaves out."""
    values = np.where(basis[:, :1] > 0, values, 0)
    return values - basis @ (basis.T @ values)


class LinearModel:
    """Traits (people x traits) that are known in the same people. A missing call drops that person at that variant."""

    def __init__(self, basis: np.ndarray, traits: np.ndarray) -> None:
        self._known = basis[:, 0] > 0
        self._covariates = basis.shape[1]
        self.residuals = residuals_on(basis, traits)
        self._lengths = np.linalg.norm(self.residuals, axis=0)
        self.columns = np.column_stack([basis, self.residuals / self._lengths]).astype(np.float32)
        self.weights = None if self._known.all() else self._known.astype(np.float32)

    def test(self, block: Centred, products: np.ndarray, squares: np.ndarray) -> list[Effects]:
        """`products` is the block times `columns`, and `squares` its sums of squares under `weights`."""
        called = block.called(self._known)
        genotype, shared, trait = _partial_out(
            np.ascontiguousarray(products), squares, self.columns, self._covariates, *block.missing
        )
        df = called - self._covariates - 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            genotype[(genotype <= COLLINEAR * squares) | (df < 1)] = np.nan
            beta = shared / genotype
            se = np.sqrt((trait - beta * shared) / (df * genotype))
            z = _normal_equivalent(beta / se, df)
            eaf = (block.mean + products[:, 0] * np.sqrt(self._known.sum()) / called) / 2
        return [Effects(beta[k] * unit, se[k] * unit, z[k], eaf, called) for k, unit in enumerate(self._lengths)]


def regress_each(calls: np.ndarray, y: np.ndarray, covariates: np.ndarray) -> Effects:
    """Regress one trait on each row of `calls` (variants x people, -1 for missing), which are already in memory."""
    block = Centred.of_packed(pack(calls), len(y))
    model = LinearModel(covariate_basis(covariates, np.ones(len(y), bool)), y[:, None])
    return model.test(block, block.times(model.columns), block.sum_squares)[0]


def _normal_equivalent(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Turn Student's t into a normal deviate, by a series in 1/df. Unlike the p value, it cannot underflow."""
    w = np.sqrt((df - 0.5) * special.log1p(t * t / df))
    return np.sign(t) * w * (1 + (w * w + 3) / (48 * (df - 0.5) ** 2))


@kernel
def _partial_out(
    products: np.ndarray, squares: np.ndarray, columns: np.ndarray, k: int, starts: np.ndarray, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return g'g, g'y and y'y after the first `k` columns are regressed out, over each variant's called people.

    The columns' own cross-products are the identity, less the share of the few people without a call.
    """
    variants, width = products.shape
    genotype = np.empty(variants)
    shared, trait = np.empty((width - k, variants)), np.empty((width - k, variants))
    lost, cross = np.empty((k + 1, width), np.float32), np.empty((k, width))
    with_genotype, diagonal = np.empty(width), np.empty(width)
    for v in range(variants):
        left = squares[v]
        for j in range(width):
            with_genotype[j], diagonal[j] = products[v, j], 1.0
        if starts[v] == starts[v + 1]:
            for i in range(k):
                left -= with_genotype[i] ** 2
        else:
            lost[:] = 0
            for entry in range(starts[v], starts[v + 1]):
                person = missing[entry]
                for i in range(k):
                    value = columns[person, i]
                    for j in range(width):
                        lost[i, j] += value * columns[person, j]
                for j in range(width):
                    lost[k, j] += columns[person, j] * columns[person, j]
            for j in range(width):
                diagonal[j] -= lost[k, j]
                for i in range(k):
                    cross[i, j] = (1.0 if i == j else 0.0) - lost[i, j]
            for i in range(k):
                if cross[i, i] < 1e-5:  # this covariate varies only among people without a call
                    continue
                left -= with_genotype[i] ** 2 / cross[i, i]
                for row in range(i + 1, width):
                    factor = cross[i, row] / cross[i, i]
                    with_genotype[row] -= factor * with_genotype[i]
                    diagonal[row] -= factor * cross[i, row]
                    if row < k:
                        for j in range(row, width):
                            cross[row, j] -= factor * cross[i, j]
        genotype[v] = left
        for j in range(k, width):
            shared[j - k, v], trait[j - k, v] = with_genotype[j], diagonal[j]
    return genotype, shared, trait
