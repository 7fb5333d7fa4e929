"""How counts and statistics of private people are rounded."""

import numpy as np
from numpy.typing import ArrayLike

SMALL = 20  # the largest count that may not be published; among rounded counts it stands for any of 1 to 20
SMALL_TEXT = f"≤{SMALL}"
MOST_DIGITS = 4
_LARGEST_EXACT_POWER = 22  # of ten, in a double


class DisclosureError(RuntimeError):
    """A notebook tried to publish something that could describe a few people."""


def is_small(counts: ArrayLike) -> np.ndarray:
    """Return whether each count is from 1 to 20."""
    whole = np.abs(np.round(np.asarray(counts, float)))
    return (whole > 0) & (whole <= SMALL)


def rounded(counts: ArrayLike) -> np.ndarray:
    """Return each count to the nearest ten, but not below 30. Zero stays zero, and 1 to 20 become `SMALL`."""
    whole = np.round(np.asarray(counts, float))
    size = np.where(np.abs(whole) <= SMALL, SMALL, np.maximum(SMALL + 10, (np.abs(whole) + 5) // 10 * 10))
    return np.sign(whole) * size


def digits_for(people: ArrayLike) -> np.ndarray:
    """Return the significant digits that a statistic of this many people keeps.

    They are as many as the count has, so a step in the last digit is at least one part in n, and n cannot show through.
    """
    counts = np.nan_to_num(np.asarray(people, float), nan=np.inf).clip(10, 10 ** (MOST_DIGITS - 1))
    return np.floor(np.log10(counts)) + 1


def decimals_for(values: ArrayLike, digits: ArrayLike) -> np.ndarray:
    """Return the decimal places at which each value has this many significant digits."""
    size = np.abs(np.asarray(values, float))
    return np.asarray(digits) - 1 - np.floor(np.log10(np.where(np.isfinite(size) & (size > 0), size, 1)))


def to_decimals(values: ArrayLike, decimals: ArrayLike) -> np.ndarray:
    """Round each value to its own number of decimal places, which may be negative."""
    numbers, places = np.broadcast_arrays(np.atleast_1d(np.asarray(values, float)), np.asarray(decimals, float))
    power = 10.0 ** np.abs(places).clip(max=_LARGEST_EXACT_POWER)
    with np.errstate(over="ignore"):
        result = np.where(places >= 0, np.round(numbers * power) / power, np.round(numbers / power) * power)
    extreme = np.flatnonzero(np.abs(places) > _LARGEST_EXACT_POWER)
    result[extreme] = [round(float(numbers[at]), int(places[at])) for at in extreme]
    return result


def significant(values: ArrayLike, digits: ArrayLike = MOST_DIGITS) -> np.ndarray:
    """Round each value to this many significant digits."""
    return to_decimals(values, decimals_for(values, digits))
