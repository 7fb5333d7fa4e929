"""Describes the new people as the study's own were: by ancestry, age and sex."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.columns import find_column
from analysis.formats.genotypes.source import Genotypes
from analysis.formats.tables import table_columns, table_files
from analysis.genetics.ancestry.labels import UNASSIGNED
from analysis.genetics.ancestry.model import load_ancestry_model
from analysis.genetics.cohort_people import known_labels
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import GenotypeSource
from analysis.runtime.tasks import Tasks
from analysis.study.applying.finished_run import FinishedRun
from analysis.study.model import ScoreTable, Study
from analysis.study.people import cohort_people, sex_cells


@dataclass(frozen=True)
class NewFiles:
    """These are the files and options that describe the new people."""

    people: Path | None
    genotypes: GenotypeSource | None
    build: str | None
    id_column: str | None
    scores: dict[str, list[Path]]  # by trait


def study_of(run: FinishedRun, files: NewFiles) -> Study:
    """Put these files in place of the development cohort's, so that they are read by the same rules.

    The columns that the study names are used where the new tables have them.
    """
    study, name = run.study, run.study.development
    old = study.cohorts[name]
    header = table_columns(files.people) if files.people else []
    cohort = old.model_copy(
        update={
            "people": files.people,
            "genotypes": files.genotypes,
            "supplied_build": files.build or old.build,
            "impute": None,
            "split_column": None,
            "weight_column": None,
            "id_column": files.id_column or find_column(header, old.id_column or ""),
            "columns": {role: column for role, column in old.columns.items() if find_column(header, column or "")},
            "ancestry_proportions": [column for column in old.ancestry_proportions if find_column(header, column)],
        }
    )
    traits = {
        trait: settings.model_copy(
            update={"scores": [_entry(run, trait, file, files) for file in files.scores.get(trait, [])]}
        )
        for trait, settings in study.traits.items()
    }
    return study.model_copy(update={"cohorts": {name: cohort}, "traits": traits})


def _entry(run: FinishedRun, trait: str, file: Path, files: NewFiles) -> ScoreTable:
    header, usual = table_columns(table_files(file)[0]), [each.id_column for each in run.study.traits[trait].scores]
    id_column = find_column(
        header, *filter(None, [files.id_column, *usual, run.study.cohorts[run.study.development].id_column])
    )
    wanted = run.scores.loc[(run.scores["trait"] == trait) & (run.scores["origin"] == "table"), "score"]
    return ScoreTable(file=file, id_column=id_column, columns=[name for name in wanted if name in header])


def describe_people(run: FinishedRun, study: Study, genotypes: Genotypes | None, tasks: Tasks) -> pd.DataFrame:
    """Ancestry is placed by the run's model where the study's own was, and is otherwise read from the table."""
    name = study.development
    people = cohort_people(study, name, genotypes)
    if (zero := (cells := sex_cells(study)) == "0").any():  # read as the study's were, whoever else is in the table
        if not run.sex_0_is_unknown and (cells == "2").any():
            raise InputError(f"{study.cohorts[name].people}: sex has both 0 and 2, unlike the study's. Write M or F.")
        people.loc[zero.to_numpy(), "sex"] = np.nan if run.sex_0_is_unknown else 0
    folder, cohort = run.artefact("ancestry", "ancestry_model"), study.cohorts[name]
    from_model = {kind: (run.ancestry[f"{kind}_from"] == "model").any() for kind in ("labels", "pcs")}
    kinds = {"pc": from_model["pcs"], "prop_": not run.study.cohorts[name].ancestry_proportions}
    kinds |= dict.fromkeys(["ancestry", "most_similar"], from_model["labels"])
    modelled = tuple(start for start, is_modelled in kinds.items() if is_modelled)
    people = people.drop(columns=[column for column in people if column.startswith(modelled)])
    if "ancestry" in people and (run.ancestry["labels_from"] == "supplied").any():
        people["ancestry"] = known_labels(
            people["ancestry"], run.ancestry["ancestry"], cohort.people or cohort.genotypes
        )
    if genotypes is not None and (folder / "model.json").exists():
        rows = people.loc[people["row"] >= 0, "row"]
        model = load_ancestry_model(folder)
        if cohort.build == model.build:  # a gVCF has most markers in its reference blocks
            genotypes = genotypes.with_reference_sites(pd.concat([model.markers, model.local_markers]))
        placed = model.apply(genotypes, rows.to_numpy(), build=cohort.build, tasks=tasks)
        placed = placed.rename(columns={"reason": "ancestry_reason", "probability": "ancestry_probability"})
        people = people.join(placed.set_axis(rows.index)[[column for column in placed if column.startswith(modelled)]])
    if "ancestry" in people:
        people["ancestry"] = people["ancestry"].astype("str").fillna(UNASSIGNED)
    return people
