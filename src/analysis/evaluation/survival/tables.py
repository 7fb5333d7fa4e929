"""Joins the time-to-event analysis to a study's samples, and gathers its results into tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from analysis.evaluation.sample import EVERYONE, Sample
from analysis.evaluation.survival.follow_up import at_risk, is_prospective


def followed_samples(samples: Iterable[Sample]) -> tuple[list[Sample], pd.DataFrame]:
    """Return the samples of diseases in which someone was followed, and the trait and cohort of the other diseases."""
    diseases = [sample for sample in samples if sample.kind == "binary" and sample.people["y"].notna().any()]
    followed = [len(at_risk(sample.people).people) > 0 for sample in diseases]
    others = [sample.keys for sample, has in zip(diseases, followed, strict=True) if not has]
    return [sample for sample, has in zip(diseases, followed, strict=True) if has], pd.DataFrame(others)


def horizons_of(samples: Iterable[Sample], stated: Mapping[str, float | None]) -> dict[str, float]:
    """Return each followed trait's horizon: the `stated` one, or else the default where it is developed."""
    years: dict[str, float] = {}
    for sample in sorted(samples, key=lambda sample: sample.role != "development"):
        if sample.trait not in years and len((followed := at_risk(sample.people)).people):
            years[sample.trait] = stated[sample.trait] or followed.at_horizon().years
    return years


def prospective_horizons(samples: Sequence[Sample], stated: Mapping[str, float | None]) -> dict[tuple[str, str], float]:
    """Return the horizon of each trait and cohort that `is_prospective`."""
    years = horizons_of(samples, stated)
    return {(each.trait, each.cohort): years[each.trait] for each in samples if is_prospective(each.people)}


def at_the_ends(curves: pd.DataFrame, horizons: Mapping[str, float]) -> pd.DataFrame:
    """Return each trait's incidence at its horizon in the highest and the lowest band that one cohort's curves have."""
    rows = []
    for trait, own in curves.groupby("trait", sort=False):
        if len(last := own[own["year"] == horizons[str(trait)]].to_dict("records")) > 1:
            ends = {"low": last[0], "high": last[-1]}
            row = {name: each["estimate"] for name, each in ends.items()} | {"trait": trait, "year": last[0]["year"]}
            rows.append(row | {f"{name}_band": each["band"].removesuffix("%") for name, each in ends.items()})
    return pd.DataFrame(rows)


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
