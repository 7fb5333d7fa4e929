"""This module estimates the variance that a score explains beyond covariates: the full model's R² minus their own.

With `n_boot` of 0, intervals come from the delta method; otherwise they are percentiles over resampled people.
Either way they are found for a signed quantity and then folded, so that the interval of a useless score reaches 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from analysis.stats.added_score import AddedScore, add_scores
from analysis.stats.design import Design
from analysis.stats.inputs import as_columns, class_problem, complete_rows, is_constant
from analysis.stats.newton import log_likelihoods
from analysis.stats.results import Z_95, Estimate, Test

Seed = np.random.Generator | int | None
_CELLS = 2**21  # of a temporary matrix


@dataclass(frozen=True)
class _Gain:
    """A gain is an R² with the sign of the score's effect, and each person's influence on its size."""

    signed: float
    influence: np.ndarray


def incremental_r2(
    y: ArrayLike, score: ArrayLike, covariates: ArrayLike | None = None, *, n_boot: int = 0, rng: Seed = None
) -> Estimate:
    """Estimate the R² of the linear model with the score, minus the R² without it.

    >>> round(incremental_r2([1, 3, 4, 8, 6], [0, 1, 2, 3, 4]).estimate, 3)
    0.771
    """
    return linear_r2_of(*add_scores(y, covariates, score), n_boot=n_boot, rng=rng)


def nagelkerke_r2(
    y: ArrayLike, score: ArrayLike, covariates: ArrayLike | None = None, *, n_boot: int = 0, rng: Seed = None
) -> Estimate:
    """Estimate Nagelkerke's R² of the logistic model with the score, minus that without it.

    >>> round(nagelkerke_r2([1] * 6 + [0] * 4 + [1] * 2 + [0] * 8, [1] * 10 + [0] * 10).estimate, 3)
    0.214
    """
    return nagelkerke_r2_of(*add_scores(y, covariates, score), n_boot=n_boot, rng=rng)


def liability_r2(
    y: ArrayLike,
    score: ArrayLike,
    covariates: ArrayLike | None = None,
    *,
    prevalence: float,
    n_boot: int = 0,
    rng: Seed = None,
) -> Estimate:
    """Estimate the incremental R² of a 0/1 outcome on the liability scale, allowing for oversampled cases.

    >>> y, score = [1] * 6 + [0] * 4 + [1] * 2 + [0] * 8, [1] * 10 + [0] * 10
    >>> round(liability_r2(y, score, prevalence=0.1).estimate, 3)
    0.197
    """
    (added,) = add_scores(y, covariates, score)
    if problem := class_problem(added.baseline.y, fewest=2):
        return Estimate.not_estimable(problem, added.n)
    observed = linear_r2_of(added, n_boot=n_boot, rng=rng)
    return on_liability_scale(observed, prevalence, float(added.baseline.y.mean()))


def r2_difference(
    y: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    covariates: ArrayLike | None = None,
    *,
    n_boot: int = 0,
    rng: Seed = None,
) -> Test:
    """Test the incremental R² of `score_a` minus that of `score_b`, in the same people (and the same resamples).

    >>> signal, noise, other = np.random.default_rng(1).normal(size=(3, 500))
    >>> r2_difference(signal + noise, signal, signal + other).p_value < 0.001
    True
    """
    a, b = add_scores(y, covariates, score_a, score_b)
    if problem := a.linear_problem or b.linear_problem:
        return Test.not_estimable(problem, a.n)
    gain_a, gain_b = _linear_gain(a), _linear_gain(b)
    difference = abs(gain_a.signed) - abs(gain_b.signed)
    if abs(difference) < 1e-12 and np.allclose(gain_a.influence, gain_b.influence):  # one score on two scales
        return Test.wald(0, 0, a.n)
    if not n_boot:
        return Test.wald(difference, np.std(gain_a.influence - gain_b.influence, ddof=1) / np.sqrt(a.n), a.n)
    replicates = np.abs(_linear_replicates([a, b], n_boot, np.random.default_rng(rng))) @ [1, -1]
    low, high = np.quantile(replicates, [0.025, 0.975]).tolist()
    rarer_side = min(np.count_nonzero(replicates <= 0), np.count_nonzero(replicates >= 0))
    p_value = min(1.0, 2 * float(rarer_side + 1) / (n_boot + 1))
    return replace(Test.wald(difference, replicates.std(ddof=1), a.n), ci_low=low, ci_high=high, p_value=p_value)


def incremental_r2_columns(
    y: ArrayLike, scores: ArrayLike, covariates: ArrayLike | None = None, *, signed: bool = False
) -> np.ndarray:
    """Return the incremental R² of each column of people x scores, without intervals, for tuning.

    A constant column gets 0, and one with a missing value NaN. `signed` negates scores that run against the outcome.

    >>> scores = np.array([[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [1, 1, 1, 1, 1]]).T
    >>> incremental_r2_columns([1, 3, 4, 8, 6], scores, signed=True).round(3).tolist()
    [0.771, -0.771, 0.0]
    """
    y, scores = np.asarray(y, float), np.asarray(scores)
    people, y, columns = complete_rows(np.arange(len(scores)), y, as_columns(covariates, len(y)))
    gains = np.full(scores.shape[1], np.nan)
    if is_constant(y):
        return gains
    design, width = Design.of(columns), max(1, _CELLS // len(y))
    outcome = design.residuals(y) / np.sqrt(len(y) * y.var())
    for start in range(0, len(gains), width):
        with np.errstate(invalid="ignore"):
            left = design.residuals(scores[people.astype(int), start : start + width].astype(float))
        products, squares = outcome @ left, np.einsum("ij,ij->j", left, left)
        gains[start : start + width] = products * np.abs(products) / np.where(squares == 0, 1, squares)
    return gains if signed else np.abs(gains)


def liability_factor(prevalence: float, case_fraction: float) -> float:
    """Return the factor that takes a small R², or a heritability, from the observed 0/1 scale to that of liability.

    >>> round(liability_factor(0.01, 0.5), 3)
    0.552
    """
    if not 0 < prevalence < 1:
        raise ValueError(f"The prevalence must lie between 0 and 1, not {prevalence}.")
    return (prevalence * (1 - prevalence) / _density_at(prevalence)) ** 2 / (case_fraction * (1 - case_fraction))


def on_liability_scale(observed: Estimate, prevalence: float, case_fraction: float) -> Estimate:
    """Apply C R² / (1 + C θ R²) to an estimate and its interval, where θ allows for the oversampling of cases.

    >>> round(on_liability_scale(Estimate(0.05, 0.04, 0.06), 0.01, 0.5).estimate, 4)
    0.0286
    """
    if not observed.estimable:
        return observed
    factor = liability_factor(prevalence, case_fraction)
    shift = _density_at(prevalence) / prevalence * (case_fraction - prevalence) / (1 - prevalence)
    curvature = factor * shift * (shift + float(ndtri(prevalence)))

    def convert(r2: float) -> float:
        return factor * r2 / (1 + curvature * r2) if 1 + curvature * r2 > 0 else np.inf

    if convert(observed.estimate) > 1:
        return Estimate.not_estimable("the liability model does not fit (R² above 1)", observed.n)
    se = observed.se * factor / (1 + curvature * observed.estimate) ** 2
    low, high = (min(convert(end), 1.0) for end in (observed.ci_low, observed.ci_high))
    return Estimate(convert(observed.estimate), low, high, se, observed.n)


def linear_r2_of(added: AddedScore, *, n_boot: int = 0, rng: Seed = None) -> Estimate:
    if added.linear_problem:
        return Estimate.not_estimable(added.linear_problem, added.n)
    return _with_interval(_linear_gain(added), n_boot, rng, lambda rng: _linear_replicates([added], n_boot, rng)[:, 0])


def correlation_of(added: AddedScore) -> Estimate:
    """Return the root of the incremental R², with the sign of the score's effect."""
    if added.linear_problem:
        return Estimate.not_estimable(added.linear_problem, added.n)
    r, influence = _semipartial_correlation(added)
    se = float(influence.std(ddof=1) / np.sqrt(added.n))
    return Estimate(r, max(r - Z_95 * se, -1.0), min(r + Z_95 * se, 1.0), se, added.n)


def nagelkerke_r2_of(added: AddedScore, *, n_boot: int = 0, rng: Seed = None) -> Estimate:
    if added.logistic_problem:
        return Estimate.not_estimable(added.logistic_problem, added.n)
    return _with_interval(_nagelkerke_gain(added), n_boot, rng, lambda rng: _nagelkerke_replicates(added, n_boot, rng))


def _density_at(prevalence: float) -> float:
    return float(np.exp(-(ndtri(prevalence) ** 2) / 2) / np.sqrt(2 * np.pi))


def _with_interval(gain: _Gain, n_boot: int, rng: Seed, resample: Callable[..., np.ndarray]) -> Estimate:
    r2, n = abs(gain.signed), len(gain.influence)
    if n_boot:
        replicates = resample(np.random.default_rng(rng))
        if len(replicates) < max(2, n_boot / 2):
            return Estimate.not_estimable("too few resamples could be fitted", n)
        ends, se = np.quantile(replicates, [0.025, 0.975]), np.abs(replicates).std(ddof=1)
    else:
        se = gain.influence.std(ddof=1) / np.sqrt(n)
        root_se = se / (2 * np.sqrt(r2)) if r2 and se else 1 / np.sqrt(n)
        roots = np.sqrt(r2) + Z_95 * root_se * np.array([-1, 1])
        ends = roots * np.abs(roots)
    low = 0 if ends[0] <= 0 <= ends[1] else np.abs(ends).min()
    return Estimate(r2, float(low), float(min(np.abs(ends).max(), 1)), float(se), n)


def _semipartial_correlation(added: AddedScore) -> tuple[float, np.ndarray]:
    """Return the correlation of the outcome with the score's residuals, and each person's influence on it."""
    y = added.baseline.y
    score, outcome, spread = added.residuals / added.residuals.std(), y - y.mean(), y.std()
    products = score * added.baseline.residuals / spread
    r = float(products.mean())
    return r, products - r / 2 * (score**2 + (outcome / spread) ** 2)


def _linear_gain(added: AddedScore) -> _Gain:
    r, influence = _semipartial_correlation(added)
    return _Gain(r * abs(r), 2 * r * influence)


def _nagelkerke_gain(added: AddedScore) -> _Gain:
    y, coefficients = added.baseline.y, added.logistic.coefficients
    null = y * np.log(y.mean()) + (1 - y) * np.log1p(-y.mean())
    base, full = added.baseline.log_likelihoods, log_likelihoods(y, coefficients @ added.rows)
    ceiling = -np.expm1(2 * null.mean())
    left_by_base, left_by_full = (np.exp(2 * (null.mean() - model.mean())) for model in (base, full))
    r2 = max((left_by_base - left_by_full) / ceiling, 0)
    influence = 2 * (left_by_full * full - left_by_base * base + r2 * null) / ceiling
    return _Gain(float(np.copysign(r2, coefficients[-1])), influence)


def _linear_replicates(scores: list[AddedScore], n_boot: int, rng: np.random.Generator) -> np.ndarray:
    """Return replicates x scores.

    A resample's models need only its sums of products, which are counts times products.
    """
    baseline, n = scores[0].baseline, scores[0].n
    terms = len(baseline.design.rows)
    rows = np.vstack([baseline.design.rows, baseline.y - baseline.y.mean(), *(added.rows[-1] for added in scores)])
    first, second = np.triu_indices(len(rows))
    products, sums = rows[first] * rows[second], np.empty((n_boot, len(rows), len(rows)))
    batch = max(8, _CELLS // n)
    for start in range(0, n_boot, batch):
        block = sums[start : start + batch]
        counts = np.array([np.bincount(rng.integers(n, size=n), minlength=n) for _ in block], float)
        block[:, first, second] = block[:, second, first] = counts @ products.T
    cross = sums[:, :terms, terms:]
    explained = cross.mT @ np.linalg.pinv(sums[:, :terms, :terms], rcond=1e-12, hermitian=True) @ cross
    left = sums[:, terms:, terms:] - explained
    total = sums[:, terms, terms] - sums[:, 0, terms] ** 2 / n
    covariances, scales = left[:, 0, 1:], np.einsum("bjj->bj", left)[:, 1:] * total[:, None]
    varies = scales > 1e-12 * n**2 * baseline.y.var()
    return np.where(varies, covariances * np.abs(covariances), 0) / np.where(varies, scales, 1)


def _nagelkerke_replicates(added: AddedScore, n_boot: int, rng: np.random.Generator) -> np.ndarray:
    gains = []
    for _ in range(n_boot):
        people = rng.integers(added.n, size=added.n)
        (resampled,) = add_scores(added.baseline.y[people], added.baseline.covariates[people], added.score[people])
        if not resampled.logistic_problem:
            gains.append(_nagelkerke_gain(resampled).signed)
    return np.array(gains)
