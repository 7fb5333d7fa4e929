"""Gives new people a study's scores, on the study's own scales. Nothing is fitted to them."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.normalisation import Normalisation, percentile_of, z_of
from analysis.genetics.scoring.matching import KEYS, Key
from analysis.genetics.scoring.model import ScoreModel
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import SERIAL, Tasks

_FEWEST_FOR_STRAND = 50  # variants, to show that a file is on the study's strand
_IMPOSSIBLE_Z = 6  # for the middle person, or for the only one


def locate_by_strand(sites: pd.DataFrame, variants: pd.DataFrame, find: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Call `find(same_strand=)`, and keep the A/T and C/G variants if no other variant is on the opposite strand."""
    located = find(same_strand=False)
    ours, theirs = sites[["ref", "alt"]].to_numpy()[located["row"]], variants["ref"].to_numpy()[located["variant"]]
    if len(located) == len(sites) or len(located) < _FEWEST_FOR_STRAND or not (theirs == ours.T).any(axis=0).all():
        return located
    return find(same_strand=True)


def from_genotypes(
    model: ScoreModel,
    columns: pd.DataFrame,
    normalisations: Mapping[Key, Normalisation],
    genotypes: Genotypes,
    located: pd.DataFrame,
    people: pd.DataFrame,
    *,
    min_match: float,
    tasks: Tasks = SERIAL,
) -> dict[Key, pd.DataFrame]:
    """Return each score's raw, z, percentile and share_of_variants, on the index of `people`.

    `columns` describes the model's scores. `people` has each person's `row` in the genotypes, `ancestry` and PCs.
    """
    genotyped = people[people["row"] >= 0]
    shares = model.terms_held(located) / columns["variants"].clip(lower=1).to_numpy()
    sums = np.where(shares >= min_match, model.score(genotypes, located, genotyped["row"].to_numpy(), tasks), np.nan)
    return {
        key: normalised(raw, normalisations[key], genotyped).assign(share_of_variants=share).reindex(people.index)
        for key, raw, share in zip(columns[KEYS].itertuples(index=False, name=None), sums.T, shares, strict=True)
    }


def from_table(
    raw: np.ndarray, given_as: str, normalisation: Normalisation, people: pd.DataFrame, what: str
) -> pd.DataFrame:
    """Return raw, z and percentile for a score that came in a table, and refuse one that is on another scale."""
    scale = normalisation.method.removeprefix("given as ") if normalisation.method.startswith("given as ") else "raw"
    if given_as not in ("raw", scale):
        raise InputError(f"{what} is a z-score here, but the study had it on the scale {scale!r}. Give the same.")
    if scale == "percentile":
        if (outside := (raw < 0) | (raw > 100)).any():
            raise InputError(f"{what} has the value {raw[outside][0]:g}, but the study had percentiles, from 0 to 100.")
        z, ends = z_of(raw), np.isin(raw, (0, 100))
        z[ends] = z_of(raw[ends])  # whatever other people's are
        return pd.DataFrame({"raw": raw, "z": z, "percentile": raw}, people.index)
    z = raw if scale == "z" else normalisation.z(raw, people)
    if (typical := pd.Series(np.abs(z)).median()) > _IMPOSSIBLE_Z:
        raise InputError(
            f"{what} lies {typical:,.0f} SD from the mean of the study's people. Compute it as theirs was: over the "
            "same variants, and as a sum or an average alike."
        )
    return pd.DataFrame({"raw": raw, "z": z, "percentile": percentile_of(z)}, people.index)


def normalised(raw: np.ndarray, normalisation: Normalisation, people: pd.DataFrame) -> pd.DataFrame:
    """Return raw, z and percentile, on the index of `people`."""
    z = normalisation.z(raw, people)
    return pd.DataFrame({"raw": raw, "z": z, "percentile": percentile_of(z)}, people.index)
