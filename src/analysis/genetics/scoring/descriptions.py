"""Describes each score in one row, and refuses supplied scores that repeat a name or copy the outcome."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.score_tables import read_score_metadata
from analysis.genetics.scoring.blending import POOLED
from analysis.genetics.scoring.cohorts import is_outcome
from analysis.genetics.scoring.matching import KEYS, Key, ScoreInfo
from analysis.runtime.errors import InputError, suggestion


def fitted_scores(fits: pd.DataFrame) -> Iterator[tuple[ScoreInfo, str]]:
    """Describe each fit that has a file of weights. Those of a score that has parts become its part for `all`."""
    rows = fits[fits["file"].fillna("") != ""].astype(object).where(fits.notna(), None).to_dict("records")
    blended = {(fit["trait"], fit["discovery"], fit.get("part_of")) for fit in rows}
    for fit in rows:
        known = {name: fit.get(name) for name in (*KEYS, "overlap_declared", "part_of", "for_ancestry")}
        included = () if fit["includes_cohorts"] is None else tuple(fit["includes_cohorts"])
        info = ScoreInfo(**known, origin="fitted", includes_cohorts=included)
        if info.key in blended:
            info = replace(info, score=f"{info.score}_{POOLED}", part_of=info.score, for_ancestry=POOLED)
        yield info, fit["file"]


def score_rows(described: Iterable[ScoreInfo]) -> pd.DataFrame:
    """Give each score one row, however many cohorts supply it. Its overlap is declared only if all declare it."""
    rows = pd.DataFrame(map(asdict, described), columns=[field.name for field in fields(ScoreInfo)])
    info = rows.groupby(KEYS, sort=False, as_index=False).agg(
        origin=("origin", "first"),
        comparator=("comparator", "any"),
        publication=("publication", "first"),
        date=("date", "first"),
        includes_cohorts=("includes_cohorts", lambda lists: sorted(set().union(*lists))),
        overlap_declared=("overlap_declared", "all"),
        part_of=("part_of", "first"),
        for_ancestry=("for_ancestry", "first"),
    )
    return info.astype(
        {
            "publication": "str",
            "part_of": "str",
            "for_ancestry": "str",
            "date": "datetime64[us]",
            "comparator": bool,
            "overlap_declared": bool,
        }
    )


def with_annotations(info: pd.DataFrame, trait: str, comparators: Sequence[str], metadata: Path | None) -> pd.DataFrame:
    """Mark the comparators among a trait's imported scores, and give them the publications and dates of a file."""
    info = info.copy()
    imported = (info["trait"] == trait) & (info["origin"] != "fitted")
    scores = info.loc[imported, "score"]
    if unknown := [each for each in comparators if each not in set(scores)]:
        raise InputError(
            f"traits.{trait}.comparators: no imported score is named {unknown[0]!r}. {suggestion(unknown[0], scores)}"
        )
    info.loc[imported, "comparator"] |= scores.isin(comparators)
    if metadata and len(scores):
        listed = read_score_metadata(metadata, scores.tolist()).set_axis(scores.index)
        for column in ("publication", "date"):
            info[column] = listed[column].astype(info[column].dtype).reindex(info.index).fillna(info[column])
    return info


def refuse_outcome(scores: Mapping[str, np.ndarray], outcome: np.ndarray, trait: str) -> None:
    """Refuse a score that is a copy of the outcome."""
    if copies := [name for name, values in scores.items() if is_outcome(values, outcome)]:
        raise InputError(
            f"traits.{trait}.scores: the column {copies[0]!r} is the outcome itself, not a score. List the real "
            "scores in that entry's `columns`."
        )


def refuse_repeats(keys: Iterable[Key]) -> None:
    """Refuse two scores with the same cohort, trait, discovery set and name."""
    for (cohort, trait, _, score), times in Counter(keys).items():
        if times > 1:
            raise InputError(
                f"traits.{trait}: two scores of cohort {cohort!r} are named {score!r}. Give one of `weights` a `name`, "
                "or rename a table's column."
            )
