"""Combines new people's scores with a frozen ensemble."""

from collections.abc import Mapping

import pandas as pd

from analysis.evaluation.ensemble import FrozenEnsemble
from analysis.evaluation.sample import EVERYONE
from analysis.genetics.normalisation import Normalisation
from analysis.genetics.scoring.blending import Blend, Memberships
from analysis.genetics.scoring.matching import Key
from analysis.genetics.scoring.new_people import blended, inheriting, normalised


def new_ensemble(
    frozen: FrozenEnsemble,
    trait: str,
    scores: Mapping[Key, pd.DataFrame],
    normalisations: Mapping[Key, Normalisation],
    memberships: Memberships | None,
    people: pd.DataFrame,
) -> pd.DataFrame:
    """Return a trait's ensemble. It and `scores` are tables like those of `genetics.scoring.new_people`.

    An ensemble that was fitted by group is blended by the `memberships`. Any other takes None.
    """

    def summed(part: FrozenEnsemble) -> pd.DataFrame:
        inputs = {name: scores[trait, EVERYONE, name] for name in part.model.used}
        raw = part.raw(pd.DataFrame({name: each[part.scale] for name, each in inputs.items()}))
        sds = {name: normalisations[trait, EVERYONE, name].sd if part.scale == "raw" else 1 for name in inputs}
        importance = {name: abs(part.model.coefficients[name]) * sd for name, sd in sds.items()}
        return inheriting(normalised(raw, part.normalisation, people), inputs, importance)

    parts = {group: summed(part) for group, part in frozen.parts.items()}
    if memberships is None:
        return parts[EVERYONE]
    blend = Blend({group: group for group in parts}, frozen.correlation)
    parts = {group: each.assign(share_of_variants=float("nan")) for group, each in parts.items()}
    return blended(blend, parts, blend.shares(memberships, people)).drop(columns="share_of_variants")
