"""The study at a glance."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.study.model import Study

_FILES_NAMED = 6


def describe_traits(study: Study) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "trait": name,
            "kind": trait.kind,
            "outcome": trait.has_outcome,
            "gwas": len(trait.gwas),
            "weight_files": len(trait.weights),
            "score_tables": len(trait.scores),
        }
        for name, trait in study.traits.items()
    )


def describe_stages(plan: pd.DataFrame) -> pd.DataFrame:
    needs = plan["needs"].str.replace("`", "")
    return plan[["stage", "question"]].assign(here=("needs " + needs).where(needs != "", "runs"))


def input_files(study: Study) -> pd.DataFrame:
    """List each part of the study file that names files, with the first few of them."""
    named = pd.DataFrame(
        _named_files(study.model_dump(exclude={"simulate", "parameters"}), ()), columns=["key", "file"]
    )
    parts = named["key"].str.extract(r"^((?:cohorts|traits|ld_references)\.[^.]+|[^.]+)")[0].rename("part")
    return named.groupby(parts, sort=False)["file"].agg(files="size", names=_first_few).reset_index()


def _first_few(names: pd.Series) -> str:
    return ", ".join([*names[:_FILES_NAMED], *(["…"] if len(names) > _FILES_NAMED else [])])


def _named_files(entry: Any, key: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(entry, Path):
        yield ".".join(key).removesuffix(".file"), entry.name
    elif isinstance(entry, dict):
        for name, value in entry.items():
            yield from _named_files(value, (*key, name))
    elif isinstance(entry, list):
        for value in entry:
            yield from _named_files(value, key)
