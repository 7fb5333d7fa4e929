"""What is said and drawn of a GWAS's results: how they came about, their inflation and their plotted points."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri

from analysis.formats.sumstats import SumstatsReading
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.settings import Kind

GENOME_WIDE = -np.log10(5e-8)
_EVENLY_DRAWN = 20_000
_ALWAYS_DRAWN = 2  # -log10 p
_QUANTILES = 150


@dataclass(frozen=True, kw_only=True)
class ComputedReading(SumstatsReading):
    """How summary statistics were computed, and which variants were left out."""

    title: str

    @classmethod
    def of(cls, title: str, dropped: dict[str, int], *, n_kind: str, build: str | None = None, **more: Any) -> Self:
        dropped = {reason: count for reason, count in dropped.items() if count}
        known: dict[str, Any] = {"file": Path("gwas"), "mapping": {}, "convention": "computed here", "warnings": ()}
        return cls(title=title, dropped=dropped, n_kind=n_kind, build=build, **(known | more))

    def __str__(self) -> str:
        dropped = [f"Dropped {rows:,} variants: {reason}" for reason, rows in self.dropped.items()]
        return "\n".join([self.title, *dropped, *self.warnings])


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"kind cannot be {kind!r}. {suggestion(kind, get_args(Kind))}")


def inflation(z: np.ndarray) -> float:
    """Return the genomic-control lambda, which is the median chi-square over the null's."""
    return float(np.median(np.square(z)) / chdtri(1, 0.5))


def top_loci(table: pd.DataFrame, window_kb: float = 500) -> pd.DataFrame:
    """Return the lead variant of each genome-wide significant locus, with the share of `variance` that it explains.

    A variant leads unless a stronger lead lies within `window_kb`. Its share is 2p(1 - p)β² for a standardised trait,
    which equals z² / (n + z²) and so needs neither the frequency nor the trait's unit.
    """
    hits = table[table["neg_log10_p"].to_numpy() > GENOME_WIDE].dropna(subset=["chrom", "pos"])
    leads = []
    for _, own in hits.sort_values("neg_log10_p", ascending=False, kind="stable").groupby("chrom", observed=True):
        rows, positions = own.index.to_numpy(), own["pos"].to_numpy(float)
        while len(rows):
            leads.append(rows[0])
            apart = np.abs(positions - positions[0]) > 1000 * window_kb
            rows, positions = rows[apart], positions[apart]
    loci = hits.loc[leads]
    chi_square = (loci["beta"] / loci["se"]) ** 2
    return loci.assign(variance=chi_square / (loci["n"] + chi_square))


def manhattan_points(table: pd.DataFrame) -> pd.DataFrame:
    """Return an even sample of the variants and all the strong ones. Each `stands_for` the room of so many."""
    step, stands_for = len(table) // _EVENLY_DRAWN + 1, np.zeros(len(table), np.int32)
    stands_for[::step] = step
    drawn = (table["neg_log10_p"].to_numpy() > _ALWAYS_DRAWN) | (stands_for > 0)
    points = table.loc[drawn, ["chrom", "pos", "neg_log10_p", "n", "eaf"]].assign(stands_for=stands_for[drawn])
    return points.dropna(subset=["chrom", "pos", "neg_log10_p"])


def qq_points(table: pd.DataFrame) -> pd.DataFrame:
    """Return observed and expected -log10 p at some ranks, with the 95% band of independent null variants."""
    logs = np.sort(table["neg_log10_p"].to_numpy())[::-1]
    ranks = np.unique(np.geomspace(1, len(logs), _QUANTILES).round().astype(int))
    high, low = (-np.log10(betaincinv(ranks, len(logs) + 1 - ranks, share)) for share in (0.025, 0.975))
    expected = -np.log10((ranks - 0.5) / len(logs))
    return pd.DataFrame({"expected": expected, "observed": logs[ranks - 1], "band_low": low, "band_high": high})
