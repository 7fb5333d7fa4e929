"""Draws from the generalised inverse Gaussian law, with density proportional to x^(order-1) exp(-(rho x + chi/x)/2)."""

import math

import numpy as np

from analysis.runtime.kernels import kernel


@kernel
def draw_gig(rng: np.random.Generator, orders: np.ndarray, rho: np.ndarray, chi: np.ndarray, out: np.ndarray) -> None:
    """Draw once for each entry; `rho` and `chi` are positive.

    Each is scaled from the law with rho = chi = omega, where a change in the order's sign takes the reciprocal.
    """
    for j in range(len(out)):
        order, omega = abs(orders[j]), math.sqrt(rho[j] * chi[j])
        if order == 0.5:
            unit = _reciprocal_inverse_gaussian(rng.standard_normal(), rng.random(), omega)
        else:
            curvature = math.sqrt(omega * omega + order * order)
            alpha = omega * omega / (curvature + order)
            left, left_tail, right, right_tail = _envelope(order, alpha)
            while True:
                t, drop = left - left_tail + rng.random() * (left_tail + right - left + right_tail), 0.0
                if t < left or t > right:
                    drop = rng.standard_exponential()
                    t = left - drop * left_tail if t < left else right + drop * right_tail
                exp_t = math.exp(t)
                rejected = _log_density(t, exp_t, order, alpha) + drop < -rng.standard_exponential()
                if not rejected:  # so a NaN argument ends the loop too, and reaches the caller
                    break
            unit = exp_t * (curvature + order) / omega
        out[j] = (unit if orders[j] >= 0 else 1.0 / unit) * omega / rho[j]


@kernel
def _reciprocal_inverse_gaussian(normal: float, uniform: float, shape: float) -> float:
    """The two roots of the chi-squared transformation are reciprocal, and the larger is free of cancellation."""
    half = normal * normal / (2.0 * shape)
    larger = 1.0 + half + math.sqrt(half * (half + 2.0))
    return larger if uniform * (1.0 + larger) <= larger else 1.0 / larger


@kernel
def _log_density(t: float, exp_t: float, order: float, alpha: float) -> float:
    """Return the log density of t = log(x / mode), less its peak. It is concave, so tangents lie above it."""
    return -alpha * (0.5 * (exp_t + 1.0 / exp_t) - 1.0) - order * (exp_t - t - 1.0)


@kernel
def _envelope(order: float, alpha: float) -> tuple[float, float, float, float]:
    """The envelope is flat at the peak, then follows the tangents where the log density has fallen by about 1."""
    right, right_tail = _tangent(1.0 + (1.0 + math.sqrt(1.0 + 2.0 * (alpha + order))) / (alpha + order), order, alpha)
    if order == 0:
        return -right, right_tail, right, right_tail
    reach = min(1.0 + (1.0 + math.sqrt(1.0 + 2.0 * alpha)) / alpha, math.exp(1.0 + 1.0 / order))
    left, left_tail = _tangent(1.0 / reach, order, alpha)
    return left, left_tail, right, right_tail


@kernel
def _tangent(exp_t: float, order: float, alpha: float) -> tuple[float, float]:
    """Return where the tangent at t reaches the height of the peak, and the run over which it falls by 1."""
    t = math.log(exp_t)
    slope = -0.5 * alpha * (exp_t - 1.0 / exp_t) - order * (exp_t - 1.0)
    return t - _log_density(t, exp_t, order, alpha) / slope, 1.0 / abs(slope)
