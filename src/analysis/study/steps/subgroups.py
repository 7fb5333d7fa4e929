"""This loads each trait's leading score, and the columns of the table of people that a trait names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from analysis.evaluation.ensemble import with_leading_score
from analysis.evaluation.phenotypes.sources import MOST_SUBGROUPS, OwnColumns
from analysis.evaluation.prediction import MeasurementModel
from analysis.evaluation.risk.added_value import fixes_outcome
from analysis.evaluation.sample import Sample
from analysis.formats.columns import require_column
from analysis.runtime.errors import InputError
from analysis.runtime.model_store import load_part, save_model
from analysis.study.model import Study
from analysis.study.people import people_table
from analysis.study.registry import input_check
from analysis.study.run import Run
from analysis.study.samples import evaluation_settings, load_samples

_STANDARD = ("age", "sex", "ancestry")


def leading_samples(run: Run, traits: Sequence[str] | None = None) -> list[Sample]:
    """Load each trait's leading score, in the people who had no part in making it or in choosing it from several."""
    samples = load_samples(run, traits)
    chosen = {sample.trait for sample in samples if len(sample.scores) > 1}
    return [
        each.split("test") if each.trait in chosen and (each.people["split"] == "test").any() else each.held_out()
        for each in with_leading_score(samples, evaluation_settings(run))
    ]


def named_columns(study: Study, sample: Sample, names: Sequence[str]) -> pd.DataFrame:
    """Return these columns of the cohort's table of people, on the sample's index. One that it lacks is blank."""
    table = sample.people.reindex(columns=list(names))
    if "sex" in names:
        table["sex"] = table["sex"].map({0: "female", 1: "male"})
    if others := [name for name in names if name not in _STANDARD]:
        own = OwnColumns(people_table(study, sample.cohort))
        found = {name: values for name in others if (values := own.factor_values(name, MOST_SUBGROUPS)) is not None}
        table = table.assign(
            **{name: sample.people["id"].map(values.set_axis(own.table["id"])) for name, values in found.items()}
        )
    return table


def save_measurement_models(run: Run, models: Mapping[str, MeasurementModel]) -> None:
    save_model(run.folder("measurement_models"), {"models.json": {"traits": models}})


def load_measurement_models(folder: Path) -> dict[str, MeasurementModel]:
    return {trait: MeasurementModel(**stored) for trait, stored in load_part(folder, "models.json")["traits"].items()}


@input_check
def column_problems(study: Study) -> Iterator[str]:
    for name, trait in study.traits.items():
        columns = [each for each in (*trait.subgroups, trait.clinical_score) if each and each not in _STANDARD]
        if (trait.subgroups or trait.clinical_score) and not trait.has_outcome:
            yield f"Trait {name!r} has `subgroups` or a `clinical_score`, which need an outcome."
        if (trait.clinical_score or trait.risk_thresholds) and not (trait.clinical_score and trait.kind == "binary"):
            yield f"Trait {name!r}: `clinical_score` needs a binary trait, and `risk_thresholds` a `clinical_score`."
        if trait.column in columns:
            yield f"Trait {name!r}: its own outcome is among its `subgroups`, or is its `clinical_score`; remove it."
        own = None
        with suppress(InputError, KeyError):  # The check of people reports it.
            own = OwnColumns(people_table(study, study.development)) if columns else None
        if own is None:
            continue
        for column in columns:
            require_column(own.table.columns, column, own.path)
            values, clinical = own.factor_values(column, MOST_SUBGROUPS), column == trait.clinical_score
            if clinical and not pd.api.types.is_numeric_dtype(values):
                yield f"{own.path}: the clinical score {column!r} does not hold numbers."
            elif clinical and own.find(trait.column) and fixes_outcome(values, own.outcome(name, trait)[0]):
                yield f"{own.path}: the clinical score {column!r} fixes the outcome; give one from before it."
