"""Which of a cohort's variants guide an imputation, and how its results are joined to what was measured."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.chunks import variant_chunks
from analysis.genetics.harmonise import SITE_COLUMNS, harmonise
from analysis.genetics.locate import ABSENT
from analysis.genetics.variant_matching import REASONS, MatchStatus
from analysis.runtime.errors import InputError

MATCHED, NOT_IN_PANEL, OTHER_ALLELES = "matched to the panel", "kept: not in the panel", "kept: alleles differ"
UNSURE = "imputed anew: strand or allele order unknown"
POOR = "imputed anew: badly called or imputed"
REPEATED = "dropped: repeated or multi-allelic"
OTHER_FATES = (NOT_IN_PANEL, OTHER_ALLELES, UNSURE, POOR, REPEATED)
_FATES = {
    REASONS[MatchStatus.ABSENT]: NOT_IN_PANEL,
    REASONS[MatchStatus.OTHER_ALLELES]: OTHER_ALLELES,
    REASONS[MatchStatus.PALINDROMIC]: UNSURE,
}
_MOST_DIFFERING, _FEWEST_DIFFERING = 0.25, 20  # at unrelated positions, about half of the allele pairs differ
_LONGEST_GAP, _FLANK = 10_000_000, 1_000_000
_FEWEST_GUIDES = 5


def match_to_panel(typed: pd.DataFrame, panel: pd.DataFrame, *, same_strand: bool, name: str) -> pd.DataFrame:
    """Give `typed` (the site columns, and `poor`) a `fate`, `swapped` and `strand_flipped`.

    Those that match take the panel's position and alleles.
    """
    table = typed[SITE_COLUMNS].rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    result = harmonise(table.assign(own=typed.index), panel, same_strand=same_strand, name=name)
    kept = result.kept.set_index("own").rename(columns={"effect_allele": "alt", "other_allele": "ref"})
    fates = result.dropped["reason"].map(_FATES).fillna(REPEATED).reindex(typed.index, fill_value=MATCHED)
    differing = (fates == OTHER_ALLELES).sum()
    if differing >= max(_FEWEST_DIFFERING, _MOST_DIFFERING * (differing + len(kept))):
        raise InputError(
            f"{name}: {differing:,} variants have other alleles than the imputation panel at the same position, and "
            f"only {len(kept):,} agree. Check the cohort's `build` and `impute.build`."
        )
    matched = typed.assign(
        **{flag: kept[flag].reindex(typed.index, fill_value=False) for flag in ("swapped", "strand_flipped")}
    )
    matched.loc[kept.index, SITE_COLUMNS] = kept[SITE_COLUMNS]
    # A/AT and AT/A are an insertion and a deletion, so an indel with its alleles in the other order proves nothing.
    fates[matched["swapped"] & is_indel(matched)] = UNSURE
    fates[(fates == MATCHED) & matched["poor"]] = POOR
    return matched.assign(fate=fates).sort_values("pos", kind="stable")


def is_indel(variants: pd.DataFrame) -> pd.Series:
    return variants["ref"].str.len() != variants["alt"].str.len()


def stretches(positions: np.ndarray) -> list[tuple[int, int]]:
    """Return the ranges that these ascending positions cover. Beagle stops at a window without any of them."""
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > _LONGEST_GAP) + 1)
    return [(max(1, run[0] - _FLANK), run[-1] + _FLANK) for run in runs if len(np.unique(run)) >= _FEWEST_GUIDES]


def merge_with_imputed(typed: pd.DataFrame, imputed: pd.DataFrame, min_r2: float) -> pd.DataFrame:
    """Return the result's variants, each with its `variant` in the cohort and its `guess` among the imputed.

    A measured variant keeps its own `info`. One that was only imputed needs an estimated r2 of `min_r2`, and a
    variant that was to be replaced stays if nothing so good came of it.
    """
    guesses = imputed.reindex(columns=[*SITE_COLUMNS, "info"]).assign(guess=np.arange(len(imputed)))
    replaced = typed["fate"].isin([UNSURE, POOR]) & typed["pos"].isin(guesses.loc[guesses["info"] >= min_r2, "pos"])
    own, site = typed[~replaced & (typed["fate"] != REPEATED)], ["chrom", "pos", "ref", "alt"]
    joined = own.merge(guesses.drop_duplicates(site), "outer", site, suffixes=("", "_imputed"))
    measured = joined["variant"].notna()
    joined = joined.assign(
        rsid=joined["rsid"].fillna(joined["rsid_imputed"]),
        info=joined["info"].where(measured, joined["info_imputed"]),
        **{flag: joined[flag].eq(True) for flag in ("swapped", "hidden")},
    )
    joined = joined[measured | (joined["info"] >= min_r2)].fillna({"variant": ABSENT, "guess": ABSENT})
    return joined.astype({"variant": int, "guess": int, "pos": int}).sort_values("pos", kind="stable")


def measured_dosages(genotypes: Genotypes, variants: pd.DataFrame) -> np.ndarray:
    """Return the measured dosages, counting the panel's ALT allele."""
    dosages, swapped = genotypes.dosages(variants["variant"].to_numpy()), variants["swapped"].to_numpy(bool)
    dosages[swapped] = 2 - dosages[swapped]
    return dosages


def in_chunks(variants: pd.DataFrame, n_people: int) -> Iterator[pd.DataFrame]:
    return (variants.iloc[rows] for rows in variant_chunks(np.arange(len(variants)), n_people))


def joined_dosages(genotypes: Genotypes, imputed: Genotypes | None, variants: pd.DataFrame) -> Iterator[np.ndarray]:
    """What was measured stands, and imputation fills in the rest."""
    for chunk in in_chunks(variants, genotypes.n_people):
        dosages = np.full((len(chunk), genotypes.n_people), np.nan, np.float32)
        guessed, measured = (chunk[["guess", "variant"]] != ABSENT).to_numpy().T
        if imputed is not None:
            dosages[guessed] = imputed.dosages(chunk["guess"].to_numpy()[guessed])
        own = measured_dosages(genotypes, chunk[measured])
        dosages[measured] = np.where(np.isnan(own), dosages[measured], own)
        yield dosages


def check_hidden(genotypes: Genotypes, imputed: Genotypes | None, variants: pd.DataFrame) -> pd.DataFrame:
    """Return maf, the true r2 and the `estimated_r2` of the measured variants that the imputation did not see."""
    hidden, rows = variants[variants["hidden"] & (variants["guess"] != ABSENT)], [np.empty((0, 3))]
    for chunk in in_chunks(hidden, genotypes.n_people):
        assert imputed is not None
        truth = pd.DataFrame(measured_dosages(genotypes, chunk).T, dtype=float)
        guess = pd.DataFrame(imputed.dosages(chunk["guess"].to_numpy()).T, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            r2 = truth.corrwith(guess).fillna(0) ** 2 if genotypes.n_people > 1 else np.zeros(len(chunk))
        found = np.column_stack([0.5 - (truth.mean() / 2 - 0.5).abs(), r2, chunk["info_imputed"]])
        rows.append(found[truth.std() > 0])
    return pd.DataFrame(np.vstack(rows), columns=["maf", "r2", "estimated_r2"])
