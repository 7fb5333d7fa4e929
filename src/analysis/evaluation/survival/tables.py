"""Joins the time-to-event analysis to a study's samples, and gathers its results into tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from analysis.evaluation.sample import EVERYONE, Sample
from analysis.evaluation.survival.follow_up import at_risk


def followed_samples(samples: Iterable[Sample]) -> tuple[list[Sample], pd.DataFrame]:
    """Return the samples of diseases in which someone was followed, and the trait and cohort of the other diseases."""
    diseases = [sample for sample in samples if sample.kind == "binary" and sample.people["y"].notna().any()]
    followed = [len(at_risk(sample.people).people) > 0 for sample in diseases]
    others = [sample.keys for sample, has in zip(diseases, followed, strict=True) if not has]
    return [sample for sample, has in zip(diseases, followed, strict=True) if has], pd.DataFrame(others)


def unseen_split(sample: Sample) -> str:
    """Name the people who had no part in making or choosing any score."""
    return "test" if sample.people["split"].notna().any() else EVERYONE


def stacked(
    parts: Iterable[tuple[dict[str, Any], pd.DataFrame | dict[str, Any]]], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Stack tables or single rows, each behind its keys. With none, the result has just `columns`."""
    tables = []
    for keys, part in parts:
        table = part if isinstance(part, pd.DataFrame) else pd.DataFrame([part])
        tables += [table.assign(**keys)[[*keys, *table.columns]]] if len(table) else []
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*columns, "estimate"])
