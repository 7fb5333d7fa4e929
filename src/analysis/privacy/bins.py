"""People's values as histograms and points that each stand for more than a few of them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.privacy.rounding import SMALL, digits_for, rounded, significant

_MOST_MEANS = 120
_UNBIASED_BIN = 25  # 21 to 24 would be shown as 30, and bias a curve upwards
_SMOOTH_BAR = 45  # from this many people on, rounding moves a bar by a tenth at most
_BARS_WORTH_SMOOTHING = 8


def merged_bins(*counts: ArrayLike, fewest: int = _UNBIASED_BIN) -> np.ndarray:
    """Merge neighbouring bins until each holds enough of every kind of people, such as cases and controls.

    It takes each kind's count in each ordered bin, and returns the merged bin of each. One row per person works too.
    """
    running = np.cumsum(np.asarray(counts, float), axis=1)
    size = running.shape[1]
    merged, start, before = np.zeros(size, int), 0, np.zeros(len(counts))
    while size and (running[:, -1] - before >= fewest).all():
        merged[start:] = merged[start - 1] + 1 if start else 0
        end = max(int(np.searchsorted(kind, needed)) for kind, needed in zip(running, before + fewest, strict=True))
        start, before = end + 1, running[:, end]
    return merged


def histogram(values: np.ndarray, bins: int, *, private: bool) -> pd.DataFrame:
    """Return the bars of a density. For private people, thin bars are merged and the most extreme are left out."""
    values = np.sort(values[np.isfinite(values)])
    spare = SMALL // 2 if private else 0
    if len(values) <= 6 * spare or values[spare] == values[-1 - spare]:
        return pd.DataFrame(columns=["left", "right", "people", "density"], dtype=float)
    low, high = values[spare], values[-1 - spare]
    width = significant((high - low) / bins, 1).item()  # so that no edge is one person's value
    width = np.ceil(width) if (values % 1 == 0).all() else width
    edges = significant(np.arange(np.floor(low / width), np.floor(high / width) + 2) * width, 10)
    people, total = np.histogram(values, edges)[0], float(len(values))
    if private:
        fewest = _SMOOTH_BAR if len(values) >= _BARS_WORTH_SMOOTHING * _SMOOTH_BAR else _UNBIASED_BIN
        merged = merged_bins(people, fewest=fewest)
        edges = np.append(edges[np.unique(merged, return_index=True)[1]], edges[-1])
        people, total = rounded(np.bincount(merged, people)).astype(int), rounded(total).item()
    density = people / total / np.diff(edges)
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "people": people, "density": density})


def neighbourhood_means(points: np.ndarray, spread: np.ndarray, among: int) -> np.ndarray:
    """Return the means of neighbouring points, which are some of `among` in a plot whose axes have this spread."""
    fewest = max(SMALL + 1, among // _MOST_MEANS)
    if len(points) <= SMALL:
        return points[:0]
    if len(points) < 2 * fewest:
        return significant(points.mean(axis=0), digits_for(len(points)) + 1)[None]
    ordered = points[np.argsort(points[:, (points.std(axis=0) / spread).argmax()], kind="stable")]
    return np.vstack([neighbourhood_means(half, spread, among) for half in np.array_split(ordered, 2)])
