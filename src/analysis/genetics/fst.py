"""Weir and Cockerham's Fst between groups of people."""

from itertools import combinations

import numpy as np
import pandas as pd

from analysis.genetics.markers import MarkerSource
from analysis.runtime.tasks import SERIAL, Tasks


def weir_cockerham(first: np.ndarray, second: np.ndarray) -> float:
    """Return the variance between two groups over the total, each summed over markers, from `MarkerSource.counts`."""
    both = (first[0] > 0) & (second[0] > 0) & (first[0] + second[0] > 2)
    (n1, alt1, het1), (n2, alt2, het2) = first[:, both], second[:, both]
    total = n1 + n2
    n, effective = total / 2, total - (n1**2 + n2**2) / total
    p, het = (alt1 + alt2) / (2 * total), (het1 + het2) / total
    spread = (n1 * (alt1 / (2 * n1) - p) ** 2 + n2 * (alt2 / (2 * n2) - p) ** 2) / n
    inside = p * (1 - p) - spread / 2
    between_groups = n / effective * (spread - (inside - het / 4) / (n - 1))
    between_people = n / (n - 1) * (inside - (2 * n - 1) / (4 * n) * het)
    variance = (between_groups + between_people + het / 2).sum()
    return float(between_groups.sum() / variance) if variance > 0 else np.nan


def pairwise_fst(groups: dict[str, MarkerSource], tasks: Tasks = SERIAL) -> pd.DataFrame:
    """Return a row of first, second and fst for each pair of groups."""
    counts = dict(zip(groups, tasks.map(MarkerSource.counts, groups.values(), "Fst"), strict=True))
    rows = [(a, b, weir_cockerham(counts[a], counts[b])) for a, b in combinations(groups, 2)]
    return pd.DataFrame(rows, columns=["first", "second", "fst"])
