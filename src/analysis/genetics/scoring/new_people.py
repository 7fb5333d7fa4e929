"""Gives new people a study's scores on the study's own scales, and withholds those that cannot be relied on.

A score is a table on the people's index, with raw, z, percentile, `called` and `note`. `called` is the share
of the score that the person has, relative to the study's people, and `note` says why a value cannot be a real score.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtr

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.normalisation import Normalisation, z_of
from analysis.genetics.scoring.blending import Blend
from analysis.genetics.scoring.matching import KEYS, Key
from analysis.genetics.scoring.model import ScoreModel
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import SERIAL, Tasks

MIN_CALLED = 0.9  # with a tenth of its variance missing, a z-score is out by about 0.3
_FURTHEST_Z = 5  # one in two million lies further out on the normal curve
_MISSING_CODES = (-9, -99, -999, -9999, 999, 9999)
_WIDEST_SPREAD, _NARROWEST_SPREAD = 3, 0.2  # of a table's scores, in the study's SDs
_NEXT_TO_ZERO = 0.005  # SDs
_SCORE_COLUMNS = ["id", *KEYS, "raw", "z", "percentile", "share_of_variants", "note"]
_NEARLY_ALL = 0.99


def from_genotypes(
    model: ScoreModel,
    columns: pd.DataFrame,
    normalisations: Mapping[Key, Normalisation],
    genotypes: Genotypes,
    located: pd.DataFrame,
    people: pd.DataFrame,
    tasks: Tasks = SERIAL,
) -> dict[Key, pd.DataFrame]:
    """Return each of the model's scores, with the `share_of_variants` that each person really has called.

    `columns` describes the scores. `people` has each person's `row` in the genotypes, `ancestry` and PCs.
    """
    genotyped = people[people["row"] >= 0]
    rows, scores = genotyped["row"].to_numpy(), {}
    sums = model.score(genotypes, located, rows, tasks)
    terms, variance = model.shares_called(genotypes, located, rows, tasks)
    shares = terms * model.share_of_variants(columns, model.at_home())
    called = (
        np.minimum(terms, variance)
        / columns.reindex(columns=["call_rate"])["call_rate"].fillna(1).clip(lower=0.01).to_numpy()
    )
    for at, key in enumerate(columns[KEYS].itertuples(index=False, name=None)):
        own = normalised(sums[:, at], normalisations[key], genotyped)
        own = own.assign(share_of_variants=shares[:, at], called=called[:, at]).reindex(people.index)
        scores[key] = own.fillna({"note": "no genotypes", "called": 1})
    return scores


def from_table(
    raw: np.ndarray, given_as: str, normalisation: Normalisation, people: pd.DataFrame, what: str
) -> pd.DataFrame:
    """Return a score that came in a table, and refuse a table whose values are on another scale."""
    scale = normalisation.method.removeprefix("given as ") if normalisation.method.startswith("given as ") else "raw"
    if given_as not in ("raw", scale):
        raise InputError(f"{what} is a z-score here, but the study had it on the scale {scale!r}. Give the same.")
    if scale == "percentile":
        return _from_percentiles(raw, people, what)
    score = _checked(raw, raw if scale == "z" else normalisation.z(raw, people), normalisation, people)
    coded = np.isin(raw, _MISSING_CODES)
    _check_scale(score[~coded].dropna(subset="z").drop_duplicates("raw"), normalisation.sd, what)
    return score.assign(note=score["note"].mask(coded, "the score looks like a code for missing"))


def _from_percentiles(raw: np.ndarray, people: pd.DataFrame, what: str) -> pd.DataFrame:
    if (outside := (raw < 0) | (raw > 100)).any():
        raise InputError(f"{what} has the value {raw[outside][0]:g}, but the study had percentiles, from 0 to 100.")
    if pd.Series(raw).nunique() > 2 and np.nanmax(raw) <= 1:
        raise InputError(f"{what} has no percentile above {np.nanmax(raw):g}. If these are fractions, multiply by 100.")
    z, ends = z_of(raw), np.isin(raw, (0, 100))
    z[ends] = z_of(raw[ends])  # whatever other people's are
    return pd.DataFrame({"raw": raw, "z": z, "percentile": raw, "called": 1.0, "note": ""}, people.index)


def _check_scale(distinct: pd.DataFrame, sd: float, what: str) -> None:
    """Refuse scores that are shifted, stretched or shrunk as no choice of people could make them."""
    fix = "Compute it as the study's was: over the same variants, and as a sum or an average alike."
    z, raw = distinct["z"], distinct.loc[distinct["raw"] != 0, "raw"] / sd
    if (typical := z.abs().median()) > _FURTHEST_Z + 1:
        raise InputError(f"{what} lies {typical:,.0f} SD from the mean of the study's people. {fix}")
    if (spread := z[z.abs() < z.abs().quantile(0.9)].std()) > _WIDEST_SPREAD:
        raise InputError(f"{what} is at least {spread:,.0f} times as spread out as among the study's people. {fix}")
    if len(raw) > 1 and (raw**2).mean() < _NARROWEST_SPREAD**2 and chdtr(len(raw), (raw**2).sum()) < 1e-5:
        raise InputError(f"{what} is about {(raw**2).mean() ** -0.5:,.0f} times smaller than the study's. {fix}")


def noting_shrunk(scores: Sequence[pd.DataFrame], normalisations: Sequence[Normalisation]) -> list[pd.DataFrame]:
    """Note each person all of whose scores are next to zero, as when averages are given for sums.

    One score alone cannot show this, since about one person in 250 really has such a value.
    """
    if len(scores) < 2:
        return list(scores)
    sizes = np.abs([score["raw"] / each.sd for score, each in zip(scores, normalisations, strict=True)])
    shrunk = ((sizes > 0) & (sizes < _NEXT_TO_ZERO)).all(axis=0)
    return [
        score.assign(note=score["note"].mask(shrunk, "every score is far smaller than the study's")) for score in scores
    ]


def normalised(raw: np.ndarray, normalisation: Normalisation, people: pd.DataFrame) -> pd.DataFrame:
    """Put raw scores on the study's scale."""
    return _checked(raw, normalisation.z(raw, people), normalisation, people)


def _checked(raw: np.ndarray, z: np.ndarray, normalisation: Normalisation, people: pd.DataFrame) -> pd.DataFrame:
    far = np.abs(z) > max(_FURTHEST_Z, normalisation.furthest_z + 1)
    note = np.where(far, "the score is far outside the study's scale", "")
    percentile = normalisation.percentiles_of(z, people)
    return pd.DataFrame({"raw": raw, "z": z, "percentile": percentile, "called": 1.0, "note": note}, people.index)


def inheriting(
    combined: pd.DataFrame, inputs: Mapping[str, pd.DataFrame], importance: Mapping[str, float]
) -> pd.DataFrame:
    """Give a sum of scores its inputs' first note, and the mean share called of those that came from genotypes.

    The mean is weighted by `importance`, so that a lost call in a minor score costs nobody their result.
    """
    note = combined["note"]
    for name, each in reversed(list(inputs.items())):
        note = (f"{name}: " + each["note"]).where(each["note"] != "", note)
    weights = {name: importance[name] for name, each in inputs.items() if "share_of_variants" in each}
    called = np.average([inputs[name]["called"] for name in weights], 0, [*weights.values()]) if weights else 1.0
    return combined.assign(called=called, note=note)


def blended(blend: Blend, parts: Mapping[str, pd.DataFrame], shares: pd.DataFrame) -> pd.DataFrame:
    """Blend a score's parts by each person's `shares`. Only the parts that a person has a share in can fault it."""
    table, note = pd.concat(parts, axis=1).swaplevel(axis=1), pd.Series("", shares.index)
    z, percentile = blend.z(table["z"], shares), blend.percentiles(table["percentile"], shares)
    for name, each in parts.items():
        note = note.mask((shares[name] > 0) & (each["note"] != ""), each["note"])
    means = {
        column: sum(shares[name] * each[column] for name, each in parts.items())
        for column in ("share_of_variants", "called")
    }
    return pd.DataFrame({"raw": z, "z": z, "percentile": percentile, **means, "note": note}, shares.index)


def withheld(score: pd.DataFrame, min_called: float) -> pd.DataFrame:
    """Blank the z-score and percentile of each person with a note or with too few calls, and the latter's raw sum."""
    few = score["called"] < min_called - 1e-9
    few |= score["raw"].isna() & (score["called"] < 1)  # a failed sample has no sum, whatever `min_called` is
    note = score["note"].mask(few, "too few calls")
    blank = {"raw": few, "z": note != "", "percentile": note != ""}
    return score.assign(**{name: score[name].mask(rows) for name, rows in blank.items()}, note=note)


def long_scores(scores: Mapping[Key, pd.DataFrame], ids: pd.Series) -> pd.DataFrame:
    """Stack the scores into one table, with a row for each person and score."""
    named = [values.assign(id=ids, **dict(zip(KEYS, key, strict=True))) for key, values in scores.items()]
    return pd.concat(named, ignore_index=True).reindex(columns=_SCORE_COLUMNS)


def score_warnings(people: pd.DataFrame, scores: pd.DataFrame, held: float) -> Iterator[str]:
    """Say what is doubtful in a table of `long_scores`, from genotypes that `held` this share of the variants."""
    if held < _NEARLY_ALL:
        yield f"the genotypes have {held:.0%} of the run's variants, and the rest count as missing calls."
    if noted := scores.loc[~scores["note"].str.endswith("no genotypes") & (scores["note"] != ""), "id"].nunique():
        yield f"{noted:,} of the people get no percentile for some score, and no risk from it: see `note`."
    if "ancestry_reason" in people and (doubtful := people["ancestry_reason"].notna().sum()):
        yield f"{doubtful:,} of the people have no ancestry label: see ancestry_reason before trusting their results."
