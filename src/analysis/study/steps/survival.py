"""Checks the ages at onset, and stores the models of absolute risk for `apply`."""

from collections.abc import Mapping
from pathlib import Path

from analysis.evaluation.phenotypes.sources import OwnColumns
from analysis.evaluation.survival.absolute_risk import HorizonModel
from analysis.evaluation.survival.follow_up import rounding_of
from analysis.formats.cells import bad_value
from analysis.runtime.model_store import load_part, save_model
from analysis.study.model import Study
from analysis.study.people import people_table
from analysis.study.registry import input_check
from analysis.study.run import Run

_FILE = "models.json"


@input_check
def onsets_within_follow_up(study: Study) -> None:
    dated = {name: trait for name, trait in study.traits.items() if trait.onset_column}
    for cohort in study.evaluated_cohorts if dated else ():
        own = OwnColumns(people_table(study, cohort))
        for name, trait in dated.items():
            if "exit_age" in own.table and own.find(trait.column) and (column := own.find(trait.onset_column)):
                (y, onset), exits = own.outcome(name, trait), own.table["exit_age"]
                if (late := (y == 1) & (onset > exits + rounding_of(exits.to_numpy()))).any():
                    fix = "an onset after that person's exit age; correct one of them, or make the person a control"
                    raise bad_value(own.path, own.table[column], late, fix)


def save_horizon_models(run: Run, models: Mapping[str, HorizonModel]) -> None:
    save_model(run.folder("horizon_models"), {_FILE: {"traits": models}})


def load_horizon_models(folder: Path) -> dict[str, HorizonModel]:
    return {trait: HorizonModel.from_dict(stored) for trait, stored in load_part(folder, _FILE)["traits"].items()}
