"""This module builds the design matrix that every regression here works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A column is redundant when those before it leave less than this share of its variance.
REDUNDANT = 1e-10


@dataclass(frozen=True)
class Design:
    """`rows` is terms x people: ones, then each predictor that adds something, standardised.

    `kept` marks those among the intercept and the predictors, and `unscale` takes their coefficients to the
    predictors' own units.
    """

    rows: np.ndarray
    kept: np.ndarray
    unscale: np.ndarray

    @classmethod
    def of(cls, predictors: np.ndarray) -> Design:
        people, count = predictors.shape
        rows = np.ones((count + 1, people))
        rows[1:] = predictors.T
        kept = np.r_[True, (rows[1:] != rows[1:, :1]).any(axis=1)]
        means = rows[1:].sum(axis=1) / max(people, 1)
        rows[1:] -= means[:, None]
        products = rows @ rows.T / max(people, 1)
        scales = np.where(kept & (people > 0), np.sqrt(np.diag(products)), 1)
        rows /= scales[:, None]
        remainder = products / np.outer(scales, scales)
        for term in range(1, count + 1):
            kept[term] &= remainder[term, term] > REDUNDANT
            if kept[term]:
                remainder -= np.outer(remainder[term], remainder[term]) / remainder[term, term]
        unscale = np.diag(1 / scales)
        unscale[0, 1:] = -means / scales[1:]
        return cls(rows if kept.all() else rows[kept], kept, unscale[:, kept])

    @cached_property
    def inverse_products(self) -> np.ndarray:
        return np.linalg.inv(self.rows @ self.rows.T)

    def least_squares(self, values: np.ndarray) -> np.ndarray:
        return self.inverse_products @ (self.rows @ values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what the terms leave of a vector, or of each column.

        It is exactly zero where they explain all of it.
        """
        centred = values - values.mean(axis=0)
        coefficients = self.least_squares(centred)
        left = centred - (combine(coefficients, self.rows) if values.ndim == 1 else self.rows.T @ coefficients)
        before, after = (np.einsum("i...,i...->...", each, each) for each in (centred, left))
        return left * ((after > REDUNDANT * before) & (values != values[0]).any(axis=0))


def combine(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the linear predictor.

    BLAS may round equal people differently, which would break their tie in a ranking.
    """
    total = coefficients[0] * rows[0]
    for coefficient, row in zip(coefficients[1:], rows[1:], strict=True):
        total += coefficient * row
    return total
