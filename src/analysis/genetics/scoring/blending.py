"""Blends scores that were made for different ancestries, so that each person's follows their own without a jump."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from analysis.genetics.ancestry.columns import ADMIXED, UNASSIGNED, pc_columns

POOLED = "all"  # stands for the groups that have no score of their own
_FEWEST_IN_GROUP = 10
_MOST_PCS = 10
_MOST_NOISE = 0.2


@dataclass(frozen=True)
class Memberships:
    """A person's share in each of `groups` is linear in their `pcs`, as admixture is. Without PCs, labels decide."""

    groups: Sequence[str] = ()
    pcs: Sequence[str] = ()
    coefficients: Sequence[Sequence[float]] = ()  # the intercept and then each PC, by group

    def of(self, people: pd.DataFrame, groups: Sequence[str]) -> pd.DataFrame:
        """Return each person's share in each of these groups, and in `all` what is left, so that rows sum to 1.

        Someone without PCs, or of a group that was too small to place, belongs wholly to their label's group.
        """
        labels, groups = people["ancestry"].astype("str"), [group for group in groups if group != POOLED]
        shares = pd.DataFrame({group: (labels == group).astype(float) for group in groups}, people.index)
        if self.pcs:
            design = np.column_stack([np.ones(len(people)), people.reindex(columns=self.pcs).to_numpy(float)])
            linear = np.maximum(design @ np.asarray(self.coefficients), 0)
            found = pd.DataFrame(linear / linear.sum(axis=1, keepdims=True), people.index, self.groups)
            placed = found.notna().all(axis=1) & (labels.isin([*self.groups, ADMIXED, UNASSIGNED]) | labels.isna())
            shares = shares.mask(placed, found.reindex(columns=groups, fill_value=0.0), axis=0)
        return shares.assign(**{POOLED: (1 - shares.sum(axis=1)).round(12).clip(lower=0)})


def fit_memberships(people: pd.DataFrame) -> Memberships:
    """Regress the indicators of the ancestry labels on the PCs, with each group counting equally.

    A person halfway between two groups' centres then has half of each. Each share is lowered by what noise in the
    PCs gives to people of other groups. No outcome is used.
    """
    pcs = pc_columns(people, _MOST_PCS)
    known = people.dropna(subset=[*pcs, "ancestry"])
    sizes = known["ancestry"].astype("str").value_counts().drop([ADMIXED, UNASSIGNED], errors="ignore")
    groups = sorted(sizes.index[sizes >= _FEWEST_IN_GROUP])
    if not pcs or len(groups) < 2:
        return Memberships()
    known = known[known["ancestry"].isin(groups)]
    labels = known["ancestry"].to_numpy(str)[:, None]
    root = sizes[labels[:, 0]].to_numpy()[:, None] ** -0.5
    design = np.column_stack([np.ones(len(known)), known[pcs].to_numpy(float)])
    coefficients = np.linalg.lstsq(root * design, root * (labels == groups))[0]
    linear = pd.DataFrame(design @ coefficients, columns=groups)
    usual = linear.groupby(labels[:, 0]).quantile(0.9).mask(np.eye(len(groups), dtype=bool)).max(axis=None)
    coefficients[0] -= np.clip(usual, 0, min(_MOST_NOISE, 0.9 / len(groups)))  # under 1 / groups, so a share remains
    return Memberships(groups, pcs, coefficients.tolist())


@dataclass(frozen=True)
class Blend:
    """A score has `parts`, named by group, with the pooled weights under `all`. `correlation` is of their z-scores."""

    parts: Mapping[str, str]
    correlation: Sequence[Sequence[float]]

    def shares(self, memberships: Memberships, people: pd.DataFrame) -> pd.DataFrame:
        """Return each person's share of each part, with a column for each part's name."""
        return memberships.of(people, list(self.parts))[list(self.parts)].rename(columns=self.parts)

    def z(self, z: pd.DataFrame, shares: pd.DataFrame) -> np.ndarray:
        """Return the mean of the parts' z-scores by these shares, rescaled so that admixed people's SD is 1 too."""
        weights = shares.to_numpy()
        total = np.where(weights > 0, weights * z[shares.columns].to_numpy(), 0).sum(axis=1)
        return total / np.sqrt(((weights @ np.asarray(self.correlation)) * weights).sum(axis=1))

    def percentiles(self, percentiles: pd.DataFrame, shares: pd.DataFrame) -> np.ndarray:
        """Blend the parts' percentiles, each as its point on the normal curve."""
        return 100 * ndtr(self.z(ndtri(percentiles / 100), shares))


def fit_blend(z: pd.DataFrame, parts: Mapping[str, str]) -> Blend:
    """Measure how the parts' z-scores go together. Parts that cannot be compared are taken to agree."""
    return Blend(dict(parts), z[list(parts.values())].corr().fillna(1).clip(lower=0).to_numpy().tolist())
