"""A study's tables of genetic architecture: which GWAS each estimate comes from, and the estimates side by side.

`gwas` has a row for each GWAS or discovery set, with its `trait`, `ancestry`, `n_eff`, the `file` of its statistics,
the key of its `ld`, whether it is `binary`, and `scale`: the factor to the liability scale, which is 1 for a
measurement and NaN for a disease of unknown prevalence.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from analysis.genetics.heritability.estimates import HERITABILITY, INTERVAL, NO_LD, Heritability
from analysis.genetics.heritability.sbayess import HALF_OF_VARIANCE

_KEYS = ("trait", "discovery", "study", "cohort", "ancestry", "ld")


def heritability_table(gwas: pd.DataFrame, estimates: Mapping[tuple[str, str], Heritability]) -> pd.DataFrame:
    """Return a row for each GWAS, from the estimates for each `file` and `ld`."""
    found = [estimates.get(key, Heritability(note=NO_LD)) for key in zip(gwas["file"], gwas["ld"], strict=True)]
    table = pd.DataFrame(map(asdict, found), gwas.index, [*HERITABILITY, "note"]).astype(
        dict.fromkeys(HERITABILITY, float)
    )
    liability = (table["h2"] * gwas["scale"]).where(gwas["binary"])
    table = table.assign(h2_liability=liability, variants=table["variants"].astype("Int64"))
    return gwas[[name for name in _KEYS if name in gwas]].join(table)


def of_one_ancestry(sets: pd.DataFrame) -> pd.DataFrame:
    """Keep each set's single ancestries. Pooled statistics fit no one's LD, so their h² only starts a method."""
    rows = sets.groupby(["trait", "discovery"])["ancestry"].transform("size")
    return sets[(sets["ancestry"] != "all") | (rows == 1)]


def on_common_scale(table: pd.DataFrame, gwas: pd.DataFrame) -> pd.DataFrame:
    """Return each GWAS's heritability and interval, on the liability scale where the prevalence is known."""
    scaled = table[["h2", "ci_low", "ci_high"]].mul(gwas["scale"].fillna(1), axis=0).set_axis(INTERVAL, axis=1)
    about = gwas[["trait", "cohort", "ancestry", "n_eff"]].astype({"cohort": "str"})
    names = gwas["study"] + " (" + gwas["ancestry"] + ")"
    return about.join(scaled).assign(gwas=names, observed_scale=gwas["scale"].isna()).dropna(subset="estimate")


def single_ancestries(sets: pd.DataFrame) -> pd.DataFrame:
    """Return each trait's set `all` by ancestry, largest first, or the whole set where no ancestry is named."""
    rows = sets[sets["discovery"] == "all"]
    alone = ~rows["trait"].duplicated(keep=False)
    return rows[(rows["ancestry"] != "all") | alone].sort_values("n_eff", ascending=False, kind="stable")


def best_studied(sets: pd.DataFrame) -> pd.DataFrame:
    """Return the row of each trait's largest single ancestry."""
    return single_ancestries(sets).drop_duplicates("trait").sort_index()


def ancestry_pairs(sets: pd.DataFrame) -> list[tuple[Any, Any]]:
    """Pair the row of each trait's largest ancestry with that of each other ancestry that has LD of its own."""
    by_trait = (list(rows.itertuples()) for _, rows in single_ancestries(sets).groupby("trait", sort=False))
    return [(first, second) for first, *others in by_trait for second in others if second.ld != first.ld]


def architecture_table(
    largest: pd.DataFrame, spreads: Iterable[pd.DataFrame], pairs: list[tuple[Any, Any]], correlations: Iterable[dict]
) -> pd.DataFrame:
    """Stack the `polygenicity` of each of `largest`, and the `cross_ancestry_rg` of each of `pairs`."""
    rows = [
        estimate | {"trait": row.trait, "ancestry": row.ancestry, "n_eff": row.n_eff}
        for row, spread in zip(largest.itertuples(), spreads, strict=True)
        for estimate in spread.to_dict("records")
    ]
    rows += [
        estimate | {"trait": first.trait, "ancestry": f"{first.ancestry}-{second.ancestry}", "n_eff": second.n_eff}
        for (first, second), estimate in zip(pairs, correlations, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["trait", "quantity", "ancestry", *INTERVAL, "note", "n_eff"])
    return table.astype(dict.fromkeys([*INTERVAL, "n_eff"], float))


def with_true_architecture(table: pd.DataFrame, truth: pd.DataFrame | None, variants: pd.Series) -> pd.DataFrame:
    """Put a simulation's truth beside the estimates of polygenicity, S and cross-ancestry correlation.

    The true polygenicity is the effective number of causal variants, over the `variants` analysed for each trait.
    """
    if truth is None:
        return table
    named = truth.rename(columns={"cross_ancestry_rg": "cross-ancestry rg"})
    named["polygenicity"] = truth["half_h2_variants"] / HALF_OF_VARIANCE / truth["trait"].map(variants).astype(float)
    return table.merge(named.melt("trait", ["polygenicity", "S", "cross-ancestry rg"], "quantity", "truth"), how="left")


def with_true_heritability(table: pd.DataFrame, truth: pd.DataFrame | None) -> pd.DataFrame:
    """Add the share of variance that a simulation's genotyped variants capture, which has no observed-scale value."""
    if truth is None:
        return table
    table = table.merge(truth[["trait", "cohort", "ancestry"]].assign(truth=truth["h2_snp"]), how="left")
    return table.assign(truth=table["truth"].mask(table["observed_scale"]))


def coverage(*tables: pd.DataFrame) -> pd.DataFrame:
    """Count the intervals with a `truth` beside them, and those that cover it, in one row; or none if there is none."""
    rows = pd.concat([table.reindex(columns=["truth", "ci_low", "ci_high"]) for table in tables]).dropna()
    covered = np.sum(rows["truth"].between(rows["ci_low"], rows["ci_high"]))
    return pd.DataFrame({"covered": [covered], "total": len(rows)}).query("total > 0")
