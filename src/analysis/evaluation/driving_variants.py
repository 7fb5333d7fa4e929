"""The associations that a multi-ancestry discovery set has and a single-ancestry one lacks."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from analysis.evaluation.discovery_sets import Composition
from analysis.evaluation.sample import EVERYONE
from analysis.genetics.gwas.signals import GENOME_WIDE

_PLOTTED = 2000  # weak variants per trait; all the strong ones are drawn
_STRONG = 3  # -log10 p
_LOCI = ["trait", "variant", "chrom", "pos", "ancestry", "frequency", "single_frequency"]
_LOCI += ["ancestry_log_p", "single_log_p", "multi_log_p", "in_score"]


def compare_associations(
    pairs: Sequence[tuple[Composition, Composition]],
    statistics: Callable[[Composition, str], pd.DataFrame],
    scored: Callable[[Composition], np.ndarray],
    *,
    window_kb: float,
    most: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return -log10 p in both sets of each pair, thinned for plotting, and the lead variants of added ancestries.

    Such a variant is genome-wide significant in an added ancestry, and stronger there than in the single one.
    `statistics` gives a set's meta-analysis in one ancestry or `all`, and `scored` the variants that have weights.
    """

    def read(composition: Composition, ancestry: str = EVERYONE) -> pd.DataFrame:
        table = pd.DataFrame(statistics(composition, ancestry)).set_index("variant")
        return table.assign(eaf=table["eaf"].astype(float).round(2))

    points, loci = [], []
    for single, multi in pairs:
        alone, together = read(single), read(multi)
        both = pd.DataFrame({"single_log_p": alone["neg_log10_p"], "multi_log_p": together["neg_log10_p"]})
        points.append(_thinned(both.dropna(subset="multi_log_p")).assign(trait=multi.trait))
        added = [name for name in multi.sizes if name not in (EVERYONE, *single.sizes)]
        hits = [read(multi, name).query(f"neg_log10_p > {GENOME_WIDE}").assign(ancestry=name) for name in added]
        if hits:
            found = pd.concat(hits).join(both).join(alone["eaf"].rename("single_frequency"))
            found = found.assign(trait=multi.trait, in_score=found.index.isin(scored(multi)))
            loci.append(lead_variants(found.reset_index(drop=True), window_kb, most))
    table = pd.concat(loci, ignore_index=True) if loci else pd.DataFrame()
    drawn = (
        pd.concat(points, ignore_index=True)
        if points
        else pd.DataFrame(columns=["trait", "single_log_p", "multi_log_p"])
    )
    return drawn, table.reindex(columns=_LOCI).round(dict.fromkeys(_LOCI[7:10], 1))


def lead_variants(hits: pd.DataFrame, window_kb: float, most: int) -> pd.DataFrame:
    """Return those that gain most on the single-ancestry GWAS, no two in one window. Untested counts as 0."""
    gain = hits["neg_log10_p"] - hits["single_log_p"].fillna(0)
    left = hits.loc[gain[gain > 0].sort_values(ascending=False, kind="stable").index]
    chosen: list[int] = []
    while len(left) and len(chosen) < most:
        lead = left.iloc[0]
        chosen.append(left.index[0])
        left = left[(left["chrom"] != lead["chrom"]) | ((left["pos"] - lead["pos"]).abs() > 1000 * window_kb)]
    leads = hits.loc[chosen].rename(columns={"neg_log10_p": "ancestry_log_p", "eaf": "frequency"})
    return leads.assign(variant=leads["rsid"].fillna(leads["chrom"].astype(str) + ":" + leads["pos"].astype(str)))


def _thinned(both: pd.DataFrame) -> pd.DataFrame:
    drawn = both.max(axis=1).to_numpy() > _STRONG
    drawn[:: len(both) // _PLOTTED + 1] = True
    return both[drawn]
