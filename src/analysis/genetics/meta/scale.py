"""The units of a study's effects, read from its standard errors: se * sqrt(2 f (1 - f) n) is the trait's SD."""

from dataclasses import dataclass

import numpy as np

LOG_ODDS_SD = 2.0  # what a logistic model implies when n is the effective size
_LINEAR_BELOW = 1.2  # a 0/1 outcome implies at most 0.5, and a standardised one 1
_COMMON = 0.05
_SAMPLED_VARIANTS = 100_000


@dataclass(frozen=True)
class Rescaling:
    """Factors for a study's beta and SE, and for its N. `effect` is NaN if the study cannot be converted."""

    effect: float = 1.0
    n: float = 1.0
    note: str = ""


def implied_sd(beta: np.ndarray, se: np.ndarray, n: np.ndarray, frequency: np.ndarray) -> float:
    """Return the trait's SD, as the median over common variants. Without frequencies, the most precise are at 0.5."""
    every = slice(None, None, len(se) // _SAMPLED_VARIANTS + 1)
    ratio, frequency = np.sqrt(n[every] * se[every] ** 2 + beta[every] ** 2), frequency[every]
    common = np.abs(frequency - 0.5) < 0.5 - _COMMON
    if not common.any():
        return float(np.quantile(ratio, 0.1) * np.sqrt(0.5))
    return float(np.median(ratio[common] * np.sqrt(2 * frequency[common] * (1 - frequency[common]))))


def to_log_odds(sd: float, *, n_is_effective: bool, beside_log_odds: bool, tolerance: float) -> Rescaling:
    """Put a disease's GWAS in log odds, with an effective N. `beside_log_odds` says whether another GWAS is."""
    if is_linear(sd):
        if n_is_effective or not beside_log_odds:
            caveat = "" if n_is_effective else ", taking its N as effective (give `cases` and `controls` if it is not)"
            return Rescaling(effect=LOG_ODDS_SD / sd, note=f"linear effects were converted to log odds{caveat}")
        return Rescaling(
            np.nan, note="its effects are linear, not log odds; give `cases` and `controls` to convert them"
        )
    if not 1 / tolerance < sd / LOG_ODDS_SD < tolerance:
        factor = (LOG_ODDS_SD / sd) ** 2
        note = f"its N is not the effective size that its standard errors imply, and was multiplied by {factor:.2f}"
        return Rescaling(n=factor, note=note)
    return Rescaling()


def is_linear(sd: float) -> bool:
    return sd < _LINEAR_BELOW


def to_common_units(sd: float, reference_sd: float, *, tolerance: float) -> Rescaling:
    """Put a measurement in the reference's units, such as height in cm beside height in standard deviations."""
    if 1 / tolerance < sd / reference_sd < tolerance:
        return Rescaling()
    factor = reference_sd / sd
    return Rescaling(
        factor, note=f"its effects are in other units (or its N is wrong), and were multiplied by {factor:.3g}"
    )
