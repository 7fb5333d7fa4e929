"""This loads the people of the risk models, and stores the models for later stages and `apply`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.ensemble import ENSEMBLE, as_if_unseen, with_leading_score
from analysis.evaluation.risk.models import FACTOR_PREFIX, Horizons, Ladder, RiskSample
from analysis.evaluation.risk.population import PopulationModel
from analysis.evaluation.sample import Sample
from analysis.evaluation.survival.tables import prospective_horizons
from analysis.evaluation.tuned_model import TunedModel
from analysis.runtime.model_store import load_part, save_model
from analysis.study.run import Run
from analysis.study.samples import evaluation_settings, load_samples
from analysis.study.steps.subgroups import named_columns

_LADDERS, _INPUTS = "ladders.json", "inputs.json"
_TUNED = "rungs", "without"


def disease_samples(run: Run) -> list[Sample]:
    """Load each disease's leading score in each cohort with outcomes. Risk factors are further columns of `people`."""
    diseases = [sample for sample in load_samples(run) if sample.kind == "binary"]
    leading = [each.beyond_covariates() for each in with_leading_score(diseases, evaluation_settings(run))]
    return [_with_risk_factors(run, sample) for sample in leading if sample.people["y"].notna().any()]


def horizons(run: Run, samples: Sequence[Sample]) -> Horizons:
    return prospective_horizons(samples, {name: trait.horizon for name, trait in run.study.traits.items()})


def unserved(run: Run, samples: Sequence[Sample]) -> pd.DataFrame:
    """List each disease and cohort that has no sample, although the disease has one elsewhere."""
    served = [(sample.trait, sample.cohort) for sample in samples]
    pairs = product(dict.fromkeys(sample.trait for sample in samples), run.study.evaluated_cohorts)
    return pd.DataFrame([pair for pair in pairs if pair not in served], columns=["trait", "cohort"])


def cross_fitted(run: Run, samples: Sequence[Sample]) -> list[Sample]:
    """Give whoever set an ensemble's weights the score of a fit that left them out."""

    def corrected(sample: Sample) -> Sample:
        if sample.role != "development" or ENSEMBLE not in sample.z or not run.has("ensemble_optimism"):
            return sample
        moved = run.load("ensemble_optimism", ["id", "optimism"], trait=sample.trait)
        return as_if_unseen(sample, moved.set_index("id")["optimism"])

    return list(map(corrected, samples))


def clinical_samples(run: Run) -> list[Sample]:
    """Load every main score of each disease that has a `clinical_score`, which becomes the column `clinical`."""
    names = {name: trait.clinical_score for name, trait in run.study.traits.items() if trait.clinical_score}
    main, samples = [each.main_scores() for each in load_samples(run, list(names))], []
    for sample in cross_fitted(run, [each.with_outcome().beyond_covariates() for each in main]):
        clinical = named_columns(run.study, sample, [names[sample.trait]]).iloc[:, 0]
        samples.append(replace(sample, people=sample.people.assign(clinical=clinical)))
    return samples


def _with_risk_factors(run: Run, sample: Sample) -> Sample:
    long = run.load("risk_factors", ["id", "factor", "value"], **sample.keys)
    wide = long.pivot(index="id", columns="factor", values="value").add_prefix(FACTOR_PREFIX)
    return replace(sample, people=sample.people.join(wide, on="id"))


def undated_factors(run: Run, ladders: Iterable[Ladder]) -> pd.DataFrame:
    """List the traits whose model uses a risk factor that may have followed the disease."""
    undated = run.load("risk_factors", ["trait", "cohort", "factor", "dated"]).query("not dated").drop_duplicates()
    features = {(each.trait, each.cohort): each.features for each in ladders}
    used = [FACTOR_PREFIX + row.factor in features.get((row.trait, row.cohort), ()) for row in undated.itertuples()]
    return undated.loc[np.array(used, bool), ["trait"]].drop_duplicates()


def save_ladders(run: Run, training: Sequence[RiskSample]) -> None:
    """Store each ladder and, to check new people against, what the training people's features looked like."""
    ladders: dict[str, dict[str, Any]] = {}
    inputs = {}
    for people in training:
        ladder = people.ladder
        ladders.setdefault(ladder.trait, {})[ladder.cohort] = ladder
        if ladder.cohort == run.study.development:
            ranges = {name: [values.min(), values.max()] for name, values in people.features.items()}
            levels = run.load("risk_factor_levels", ["factor", "level", "pooled_as"], **people.sample.keys)
            pooled = {name: dict(own[["level", "pooled_as"]].to_numpy()) for name, own in levels.groupby("factor")}
            categories = {name: sorted(own) for name, own in pooled.items()}
            inputs[ladder.trait] = {"ranges": ranges, "categories": categories, "pooled_as": pooled}
    save_model(run.folder("risk_models"), {_LADDERS: {"traits": ladders}, _INPUTS: {"traits": inputs}})


def load_ladders(folder: Path) -> list[Ladder]:
    def ladder(stored: dict[str, Any]) -> Ladder:
        tuned = {part: {name: TunedModel(**model) for name, model in stored[part].items()} for part in _TUNED}
        population = PopulationModel(**stored["population"]) if stored.get("population") else None
        parts: dict[str, Any] = {**stored, **tuned, "population": population}
        return Ladder(**parts)

    return [ladder(each) for by_cohort in load_part(folder, _LADDERS)["traits"].values() for each in by_cohort.values()]


def load_inputs(folder: Path) -> dict[str, dict[str, Any]]:
    return load_part(folder, _INPUTS)["traits"]
