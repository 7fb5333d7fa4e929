"""This module turns arguments into complete float arrays, and says when they cannot support an estimate."""

import numpy as np
from numpy.typing import ArrayLike


def as_columns(values: ArrayLike | None, rows: int) -> np.ndarray:
    """Return the values as rows x columns. A vector is one column, and None is no columns."""
    if values is None:
        return np.empty((rows, 0))
    array = np.asarray(values, float)
    return array[:, None] if array.ndim == 1 else array


def complete_rows(*values: ArrayLike) -> list[np.ndarray]:
    """Return the arrays as floats, without the rows where any of them is missing or infinite."""
    arrays = [np.asarray(each, float) for each in values]
    lengths = [len(each) for each in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"Every argument needs one row per person, but their lengths are {lengths}.")
    finite = [np.isfinite(each) for each in arrays]
    if all(each.all() for each in finite):
        return arrays
    keep = np.all([each if each.ndim == 1 else each.all(axis=1) for each in finite], axis=0)
    return [each[keep] for each in arrays]


def is_constant(values: np.ndarray) -> bool:
    return len(values) == 0 or bool(values.min() == values.max())


def class_problem(y: np.ndarray, fewest: int = 1) -> str:
    """Say why a 0/1 outcome is of no use, if it is not. The reason gives no count, so that it can be published."""
    cases, controls = np.count_nonzero(y == 1), np.count_nonzero(y == 0)
    if cases + controls < len(y):
        raise ValueError("The outcome must be 1 for a case and 0 for a control, but it has other values. Recode it.")
    if not len(y):
        return "nobody has complete data"
    if not cases or not controls:
        return f"one class only (no {'controls' if cases else 'cases'})"
    if min(cases, controls) < fewest:
        return f"too few {'cases' if cases <= controls else 'controls'}"
    return ""


def score_problem(*scores: np.ndarray) -> str:
    return "the score is constant" if any(map(is_constant, scores)) else ""
