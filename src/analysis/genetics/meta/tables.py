"""The tables that account for the meta-analyses of all a study's traits."""

from collections.abc import Mapping

import pandas as pd

from analysis.genetics.meta.alignment import EVERYONE
from analysis.genetics.meta.combination import SUMMARY, MetaAnalysis
from analysis.genetics.meta.sets import Members, listed_once


def by_trait(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack a table of each trait, with `trait` as the first column."""
    parts = [table.assign(trait=trait)[["trait", *table]] for trait, table in tables.items()]
    return pd.concat([part for part in parts if len(part)] or parts or [pd.DataFrame()], ignore_index=True)


def variant_flow(analyses: Mapping[str, MetaAnalysis]) -> pd.DataFrame:
    """Count each GWAS's rows, those dropped for each reason, and those kept."""
    table = by_trait({trait: meta.variant_flow for trait, meta in analyses.items()}).fillna(0)
    return table[[*table.columns.drop("kept"), "kept"]]


def described_sets(plan: pd.DataFrame, summaries: Mapping[tuple[str, Members], dict]) -> pd.DataFrame:
    """Join each row of the plan to the summary of its members, with their `file`."""
    keys = zip(plan["trait"], plan["members"], strict=True)
    rows = [summaries.get(key, {"note": "no GWAS is left in this set"}) for key in keys]
    return plan.drop(columns="members").join(pd.DataFrame(rows, plan.index, [*SUMMARY, "file"]))


def trait_screen(
    plan: pd.DataFrame, described: pd.DataFrame, loci: Mapping[tuple[str, Members], pd.DataFrame]
) -> pd.DataFrame:
    """Compare the variance that the `top_loci` of all a trait's GWAS explain with that of its largest ancestry's."""
    rows = []
    for trait, sets in described[described["discovery"] == EVERYONE].groupby("trait", sort=False):
        ancestries = sets[sets["ancestry"] != EVERYONE]
        if len(ancestries) > 1:
            pair = sets.loc[[sets["ancestry"].eq(EVERYONE).idxmax(), ancestries["n_eff"].astype(float).idxmax()]]
            whole, alone = (loci[trait, members]["variance"] for members in plan["members"][pair.index])
            sizes = pair["n_eff"].astype(float).round()
            row = (len(whole), len(alone), whole.sum(), alone.sum(), whole.sum() > alone.sum())
            rows.append((trait, pair["ancestry"].iloc[1], *sizes, *row))
    paired = [f"{name}_{of}" for name in ("n_eff", "loci", "share") for of in ("all", "largest")]
    return pd.DataFrame(rows, columns=["trait", "largest", *paired, "passes"])


def set_table(described: pd.DataFrame, analyses: Mapping[str, MetaAnalysis]) -> pd.DataFrame:
    """Return the discovery sets with the columns that a reader needs."""
    table = listed_once(described.dropna(subset="discovery")).reset_index(drop=True)
    builds = [analyses[trait].alignment.build for trait in table["trait"]]
    table = table.assign(n_eff=table["n_eff"].astype(float).round(), build=builds)
    counts = dict.fromkeys(["n_eff", "variants", "low_n", "significant"], "Int64")
    return table.drop(columns=["study", "cohort", "file", "overlap_declared"]).astype(counts)
