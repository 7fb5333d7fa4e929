"""Lays out frozen weights and their normalisations as the parts of a stored model, and loads them again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.genetics.normalisation import Normalisation
from analysis.genetics.scoring.blending import Blend, Memberships
from analysis.genetics.scoring.cohorts import CohortScore, FrozenScores
from analysis.genetics.scoring.matching import KEYS, Key
from analysis.genetics.scoring.model import ScoreModel
from analysis.runtime.model_store import load_part


def scale_parts(scored: Sequence[CohortScore], memberships: Mapping[str, Memberships]) -> dict[str, Any]:
    """Return the parts that put a raw score on each cohort's scale."""
    names = (*KEYS, "cohort", "fitted_on")
    normalisations = [
        {name: getattr(each, name) for name in names} | {"model": each.stored_normalisation, "blend": each.blend}
        for each in scored
    ]
    return {"normalisations.json": normalisations, "memberships.json": {"cohorts": memberships}}


def weight_parts(frozen: FrozenScores, missing: pd.Series) -> dict[str, Any]:
    """Return the parts that give raw scores. `missing` is the share of missing calls at each home variant."""
    model = frozen.model
    return {
        "variants.parquet": model.variants,
        "scores.parquet": frozen.scores.assign(constant=model.constants, call_rate=model.call_rates(missing)),
        "by_genotype.parquet": model.by_genotype,
        "weights.npz": model.weights,
    }


def load_model(folder: Path) -> tuple[ScoreModel, pd.DataFrame]:
    """Load the frozen weights, and the trait, discovery and score of each of their columns."""
    variants, scores, by_genotype = (
        load_part(folder, f"{name}.parquet") for name in ("variants", "scores", "by_genotype")
    )
    return ScoreModel(variants, load_part(folder, "weights.npz"), scores["constant"].to_numpy(), by_genotype), scores


def load_memberships(folder: Path) -> dict[str, Memberships]:
    """Load each cohort's memberships of the ancestry groups."""
    return {name: Memberships(**each) for name, each in load_part(folder, "memberships.json")["cohorts"].items()}


def load_blends(folder: Path, cohort: str) -> dict[Key, Blend]:
    """Load the scores that are blends of parts in one cohort."""
    stored = [
        each for each in load_part(folder, "normalisations.json") if each["cohort"] == cohort and each.get("blend")
    ]
    return {tuple(each[key] for key in KEYS): Blend(**each["blend"]) for each in stored}


def load_normalisations(folder: Path) -> dict[str, dict[Key, Normalisation]]:
    """Load the normalisations by cohort, and then by trait, discovery and score."""
    cohorts: dict[str, dict[Key, Normalisation]] = {}
    for each in load_part(folder, "normalisations.json"):
        cohorts.setdefault(each["cohort"], {})[tuple(each[key] for key in KEYS)] = Normalisation(**each["model"])
    return cohorts
