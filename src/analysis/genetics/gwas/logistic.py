"""Logistic regression of a disease on one variant at a time: by score test with Firth's correction, or in full."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from analysis.genetics.centred import Centred
from analysis.genetics.gwas.linear import COLLINEAR, Effects
from analysis.runtime.kernels import kernel
from analysis.stats.newton import maximise, probabilities

_MOST_STEPS, _MOST_FIRTH_STEPS = 15, 100
_SETTLED = 5e-4  # Newton's error after a step this small is about its square


@dataclass(frozen=True)
class LogisticFit:
    coefficients: np.ndarray
    eta: np.ndarray  # log odds
    information: np.ndarray


def fit_firth(design: np.ndarray, y: np.ndarray, offset: np.ndarray, start: np.ndarray) -> LogisticFit | None:
    """Maximise log likelihood + log |information| / 2, which has a maximum even if the cases are separated."""
    coefficients = start.copy()
    for _ in range(_MOST_FIRTH_STEPS):
        eta = offset + design @ coefficients
        risk = probabilities(eta)
        weighted = design * (risk * (1 - risk))[:, None]
        information = weighted.T @ design
        if np.linalg.cond(information) > 1e14:
            return None
        inverse = np.linalg.inv(information)
        leverage = np.vecdot(weighted @ inverse, design)
        gradient = (y - risk + leverage * (0.5 - risk)) @ design
        step = np.linalg.solve(information + (weighted * leverage[:, None]).T @ design, gradient)
        change = design @ step
        largest = np.abs(change).max()
        coefficients += step / max(1, largest / 2)
        if largest < _SETTLED:
            return LogisticFit(coefficients, eta + change, information)
    return None


def fit_covariates(basis: np.ndarray, y: np.ndarray, offset: np.ndarray) -> LogisticFit | None:
    """Fit the model without a variant to people whose `y` is known, by Firth's method if the cases are separated."""
    start = np.zeros(basis.shape[1])
    start[0] = (special.logit(y.mean()) - offset.mean()) / basis[0, 0]
    best = maximise(y, np.ascontiguousarray(basis.T), start, offset)
    if best.unbounded.any():
        return fit_firth(basis, y, offset, start)
    return LogisticFit(best.coefficients, offset + basis @ best.coefficients, np.linalg.inv(best.covariance))


class LogisticModel:
    """One disease with its covariates (`basis`) and `offset`. `y` is NaN for the people whom the basis leaves out.

    With `firth_above`, variants get the score test and those with a larger |z| an approximate Firth test; a missing
    call is the mean. Without it, each variant gets its own maximum-likelihood fit on the people with a call.
    """

    def __init__(
        self, basis: np.ndarray, y: np.ndarray, offset: np.ndarray, null: LogisticFit, firth_above: float | None
    ) -> None:
        self._known = known = basis[:, 0] > 0
        self._basis, self._offset, self._null, self._firth_above = basis[known], offset[known], null, firth_above
        self._y = y.astype(np.float32)
        self._eta = np.zeros(len(y), np.float32)
        self._eta[known] = null.eta
        risk = probabilities(null.eta)
        weights, self.residuals = np.zeros(len(y)), np.zeros((len(y), 1))
        weights[known], self.residuals[known, 0] = risk * (1 - risk), y[known] - risk
        whitened = basis @ np.linalg.inv(np.linalg.cholesky(null.information)).T  # orthonormal under the weights
        score = self.residuals - (whitened * weights[:, None]) @ (whitened.T @ self.residuals)
        self._covariates = whitened.astype(np.float32)
        self.columns = np.column_stack([known, score, whitened * weights[:, None]]).astype(np.float32)
        self.weights = weights.astype(np.float32)
        # The score's variance over what the test takes it to be. Many covariates or a noisy offset raise it above 1.
        leverage = weights * np.square(whitened).sum(axis=1)
        self.dispersion = np.square(score).sum() / (weights @ (1 - leverage))

    def test(self, block: Centred, products: np.ndarray, squares: np.ndarray) -> list[Effects]:
        total, score, on_covariates = products[:, 0], products[:, 1], products[:, 2:]
        called = block.called(self._known)
        information = squares - np.square(on_covariates).sum(axis=1)
        information[information <= COLLINEAR * squares] = np.nan
        beta, se = score / information, information**-0.5
        if self._firth_above is None:
            chosen = np.flatnonzero(np.isfinite(beta))
            beta[chosen], se[chosen] = self._full_fits(block.take(chosen), beta[chosen], on_covariates[chosen])
        else:
            for v in np.flatnonzero(np.abs(beta / se) > self._firth_above):
                adjusted = block.take(np.array([v])).dense()[0] - self._covariates @ on_covariates[v].astype(np.float32)
                beta[v], se[v] = self._approximate_firth(adjusted[self._known], beta[v])
        return [Effects(beta, se, beta / se, (block.mean + total / np.maximum(called, 1)) / 2, called)]

    @cached_property
    def _without_variant(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._y[self._known], self._eta[self._known], probabilities(self._null.eta).astype(np.float32)

    def _approximate_firth(self, genotype: np.ndarray, start: float) -> tuple[float, float]:
        """The SE is the one that gives the likelihood-ratio p value.

        The covariates keep their null effects. Penalising those too would add half a case for each, and so shrink
        every chi-square of a rare disease.
        """
        y, eta, risk = self._without_variant
        beta, information = _firth_slope(genotype, y, eta, start)
        shift = np.float32(beta) * genotype
        gain = (y * shift - np.log(1 - risk + risk * np.exp(shift))).sum(dtype=float)
        ratio = 2 * gain + np.log(information / (risk * (1 - risk) @ np.square(genotype)))
        return beta, abs(beta) / np.sqrt(ratio) if ratio > 1e-3 else information**-0.5

    def _full_fits(self, block: Centred, start: np.ndarray, on_covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take Newton steps for all the variants at once, from the score test's estimates."""
        start = start.clip(-1, 1)[:, None]
        estimates = np.hstack([-start * on_covariates, start])
        units = np.append(np.full(on_covariates.shape[1], self.weights.sum() ** -0.5), 1)  # to log odds
        se, active = np.full(len(block), np.nan), np.arange(len(block))
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            gradient, hessian = self._derivatives(block.take(active), estimates[active].astype(np.float32))
            inverse = np.linalg.inv(hessian + 1e-9 * np.eye(len(units)))
            step = np.einsum("vij,vj->vi", inverse, gradient)
            size = np.abs(step * units).max(axis=1)
            estimates[active] += step / np.maximum(size, 1)[:, None]
            settled = (size < _SETTLED) & (inverse[:, -1, -1] > 0)
            se[active[settled]] = np.sqrt(inverse[settled, -1, -1])
            active = active[~settled]
        for v in np.flatnonzero(~(se < 100)):
            estimates[v, -1], se[v] = self._full_firth(block.take(np.array([v])))
        return estimates[:, -1], se

    def _derivatives(self, block: Centred, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = self._covariates.shape[1]
        i, j = np.triu_indices(k)
        gradient, hessian = np.zeros((len(block), k + 1)), np.zeros((len(block), k + 1, k + 1))
        upper, own = np.zeros((len(block), len(i))), np.zeros((len(block), 2))
        for people, genotypes in block.tiles(missing=np.nan):
            covariates = self._covariates[people]
            residuals, weights = estimates[:, :k] @ covariates.T, np.empty_like(genotypes)
            _working_values(
                genotypes, estimates[:, k].copy(), self._eta[people], self._y[people], residuals, weights, own
            )
            gradient[:, :k] += residuals @ covariates
            hessian[:, k, :k] += genotypes @ covariates
            upper += weights @ (covariates.T[i] * covariates.T[j]).T
        hessian[:, i, j] = hessian[:, j, i] = upper
        hessian[:, :k, k] = hessian[:, k, :k]
        gradient[:, k], hessian[:, k, k] = own.T
        return gradient, hessian

    def _full_firth(self, variant: Centred) -> tuple[float, float]:
        genotype = next(variant.tiles(size=variant.n_people, missing=np.nan))[1][0, self._known]
        called = ~np.isnan(genotype)
        design, start = np.column_stack([self._basis, genotype])[called], np.append(self._null.coefficients, 0)
        fit = fit_firth(design, self._y[self._known][called], self._offset[called], start)
        return (fit.coefficients[-1], np.sqrt(np.linalg.inv(fit.information)[-1, -1])) if fit else (np.nan, np.nan)


@kernel
def _risk_and_weight(eta: float) -> tuple[float, float]:
    """Return the logistic function and its slope. `exp` would keep a loop from vectorising, so a series is used."""
    one, two = np.float32(1), np.float32(2)
    t = min(abs(eta), np.float32(24)) * np.float32(1 / 64)  # type: ignore[operator]
    tail = np.float32(1 / 24) + t * (np.float32(1 / 120) + t * np.float32(1 / 720))
    excess = t * (one + t * (np.float32(1 / 2) + t * (np.float32(1 / 6) + t * tail)))
    for _ in range(6):
        excess *= two + excess
    smaller = one / (two + excess)
    return smaller if eta < 0 else one - smaller, smaller * (one - smaller)


@kernel
def _working_values(
    genotypes: np.ndarray,
    beta: np.ndarray,
    offset: np.ndarray,
    y: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    own: np.ndarray,
) -> None:
    """`residuals` arrives as the covariates' log odds, and `genotypes` leaves weighted.

    `own` gains each variant's score and information. A NaN genotype or outcome counts for nothing.
    """
    zero = np.float32(0)
    for v in range(len(genotypes)):
        row, residual_row, weight_row, slope = genotypes[v], residuals[v], weights[v], beta[v]
        score = information = zero
        for i in range(len(row)):
            present = not np.isnan(row[i] + y[i])
            g = row[i] if present else zero
            risk, weight = _risk_and_weight(offset[i] + residual_row[i] + slope * g)
            residual = y[i] - risk
            residual, weight = residual if present else zero, weight if present else zero
            score += g * residual
            information += g * g * weight
            row[i], residual_row[i], weight_row[i] = g * weight, residual, weight
        own[v, 0] += score
        own[v, 1] += information


@kernel
def _firth_slope(genotype: np.ndarray, y: np.ndarray, offset: np.ndarray, start: float) -> tuple[float, float]:
    """Find the one slope that maximises log likelihood + log(information) / 2, and the information there."""
    beta, low, high = min(max(start, -1.0), 1.0), -np.inf, np.inf
    for _ in range(60):
        score = information = third = fourth = np.float32(0)
        slope = np.float32(beta)
        for i in range(len(y)):
            g = genotype[i]
            risk, weight = _risk_and_weight(offset[i] + slope * g)
            spread = weight * g * g
            score += g * (y[i] - risk)
            information += spread
            third += spread * g * (np.float32(1) - risk - risk)
            fourth += spread * g * g * (np.float32(1) - np.float32(6) * weight)
        gradient = score + 0.5 * third / information
        curvature = information - 0.5 * (fourth / information - (third / information) ** 2)
        step = min(max(float(gradient / np.maximum(curvature, 0.5 * information)), -1.0), 1.0)
        if abs(step) < 2e-5:
            return beta + step, float(information)
        low, high = (beta, high) if gradient > 0 else (low, beta)
        beta = beta + step if low < beta + step < high else (low + high) / 2
    return np.nan, np.nan
