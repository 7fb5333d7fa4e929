"""Which variants serve discovery, and which may carry a weight."""

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.locate import ABSENT, join_variants
from analysis.genetics.qc import genotype_counts
from analysis.runtime.tasks import SERIAL, Tasks

_AUTOSOMES = [str(number) for number in range(1, 23)]
_QUALITY_BINS = 25
KEPT = "kept"


def check_variants(
    genotypes: Genotypes,
    rows: np.ndarray,
    *,
    min_maf: float,
    max_missing: float,
    fewest_people: int,
    min_info: float | None = None,
    genetic_map: pd.DataFrame | None = None,
    wanted: pd.DataFrame | None = None,
    same_build: bool = True,
    tasks: Tasks = SERIAL,
) -> pd.DataFrame:
    """Return every variant, with its frequency among these people, its place in cM and the verdict of the filters.

    Unless the map and the `wanted` list are on the `same_build` as the genotypes, only their rsIDs are compared. With
    fewer than `fewest_people`, neither frequency nor missingness is judged.
    """
    every = np.arange(genotypes.n_variants)
    variants = genotypes.variants.join(genotype_counts(genotypes, every, rows, tasks)[["alt_freq", "missing"]])
    variants.insert(0, "variant", every)
    if genetic_map is not None and same_build:
        variants["cm"] = centimorgans(variants, genetic_map)
    listed = every >= 0 if wanted is None else join_variants(variants, wanted, by_position=same_build) != ABSENT
    if len(rows) < fewest_people:
        min_maf, max_missing = 0, 1
    return filter_variants(variants, listed, min_maf=min_maf, max_missing=max_missing, min_info=min_info)


def filter_variants(
    variants: pd.DataFrame, listed: np.ndarray, *, min_maf: float, max_missing: float, min_info: float | None
) -> pd.DataFrame:
    """Add `keep` (for GWAS, LD and PCA), the first `reason` against it, and `scorable`.

    `variants` has chrom, alt_freq, missing and optionally info. Rarity, missingness and the variant list do not make a
    variant unscorable: a published weight needs no frequency to be estimated here, and a person's score must not
    depend on who else is in the batch.
    """
    frequency = variants["alt_freq"].to_numpy(float)
    info = variants.reindex(columns=["info"])["info"].to_numpy(float)
    poor = info < (min_info or 0)
    failures = {
        "not on an autosome": ~variants["chrom"].isin(_AUTOSOMES).to_numpy(),
        "low imputation quality": poor,
        "not in the variant list": ~listed,
        "too many missing calls": (variants["missing"].to_numpy() > max_missing) | np.isnan(frequency),
        "rare": np.minimum(frequency, 1 - frequency) < min_maf,
    }
    reason = np.select(list(failures.values()), list(failures), KEPT)
    return variants.assign(
        keep=reason == KEPT,
        reason=pd.Categorical(reason, [*failures, KEPT]),
        scorable=variants["chrom"].isin([*_AUTOSOMES, "X"]).to_numpy() & ~poor,
    )


def centimorgans(variants: pd.DataFrame, genetic_map: pd.DataFrame) -> np.ndarray:
    """Interpolate along the map (chrom, pos, cm), which is flat beyond its ends. Other chromosomes keep their `cm`."""
    cm = variants["cm"].to_numpy(float, copy=True)
    for chrom, points in genetic_map.sort_values("pos").groupby("chrom"):
        here = (variants["chrom"] == chrom).to_numpy()
        cm[here] = np.interp(variants["pos"].to_numpy(float)[here], points["pos"], points["cm"])
    return cm


def filter_counts(variants: pd.DataFrame) -> pd.DataFrame:
    """Count each cohort's variants, those lost to each filter in turn, and those kept."""
    table = pd.crosstab(variants["cohort"], variants["reason"], dropna=False).rename_axis(columns=None)
    table.insert(0, "variants", table.sum(axis=1))
    return table.reindex(variants["cohort"].unique()).reset_index()


def variant_notes(
    variants: pd.DataFrame, people: pd.DataFrame, *, fewest_people: int, min_info: float | None, development: str
) -> list[str]:
    """Say what the filters and later windows could not do as asked."""
    notes = []
    sizes = people.loc[people["row"] >= 0, "cohort"].value_counts()
    for cohort, part in variants.groupby("cohort", sort=False):
        if sizes.get(cohort, 0) < fewest_people:
            notes.append(f"{cohort} is too small to judge frequency or missingness, so neither filter was applied.")
        if min_info and part.reindex(columns=["info"])["info"].isna().all():
            notes.append(f"The genotypes of {cohort} record no imputation quality, so min_info removed nothing.")
        if gaps := _absent_chromosomes(part["chrom"]):
            notes.append(f"The genotypes of {cohort} lack human chromosome {gaps}. If a file is missing, supply it.")
        if not part["keep"].any():
            notes.append(f"No variant of {cohort} passes the filters; see the table for the reasons.")
        if cohort == development and part.loc[part["keep"], "cm"].isna().any():
            notes.append(
                f"Variants of {cohort} lack positions in cM, so LD windows are in base pairs. "
                "Name a variants.genetic_map that covers every chromosome to have them in cM."
            )
    return notes


def quality_bins(variants: pd.DataFrame, cohorts: pd.Series) -> pd.DataFrame:
    """Count variants by minor allele frequency and by missingness, whose last bin takes all above it."""
    measures = {
        "Minor allele frequency": (0.5 - (variants["alt_freq"] - 0.5).abs(), 0.5),
        "Share of calls missing": (variants["missing"], 0.1),
    }
    tables = [pd.DataFrame()]
    for measure, (values, highest) in measures.items():
        for cohort in cohorts:
            own = values[variants["cohort"] == cohort].dropna().clip(upper=highest)
            counts, edges = np.histogram(own, _QUALITY_BINS, (0, highest))
            keys = {"measure": measure, "cohort": cohort}
            tables.append(pd.DataFrame(keys | {"low": edges[:-1], "high": edges[1:], "variants": counts}))
    return pd.concat(tables, ignore_index=True)


def _absent_chromosomes(chromosomes: pd.Series) -> str:
    """List the gaps in a nearly whole genome: without one file of 22, a score still passes the floor on matches."""
    held = set(chromosomes.unique()) & set(_AUTOSOMES)
    if len(held) <= len(_AUTOSOMES) / 2:
        return ""
    return ", ".join(name for name in _AUTOSOMES if name not in held)
