"""Opens the stored models of a run, for reading alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.evaluation.diagnostic_test import Cutoffs
from analysis.evaluation.prediction import MeasurementModel
from analysis.evaluation.risk.models import Ladder
from analysis.evaluation.survival.absolute_risk import HorizonModel
from analysis.genetics.normalisation import Normalisation
from analysis.genetics.scoring.blending import Memberships
from analysis.genetics.scoring.stored import load_memberships, load_normalisations
from analysis.report.csv_files import Tables
from analysis.report.person_page import StudyFacts
from analysis.runtime.errors import InputError
from analysis.runtime.model_store import load_part
from analysis.runtime.run_folder import RunFolder
from analysis.study.context import Context
from analysis.study.model import Study
from analysis.study.steps.diagnostic_test import load_cutoffs
from analysis.study.steps.ensemble import FrozenEnsemble, load_ensembles
from analysis.study.steps.risk_models import load_inputs, load_ladders
from analysis.study.steps.subgroups import load_measurement_models
from analysis.study.steps.survival import load_horizon_models

_LATER_STAGES = ("ensemble", "risk_models", "survival", "diagnostic_test")


@dataclass(frozen=True)
class FinishedRun:
    """Everything here is as fitted for the development cohort. A stage that did not finish contributes nothing."""

    folder: RunFolder
    context: Context
    stages: dict[str, dict[str, Any]]  # the manifest's
    keys: dict[str, str]  # of the stages, when the run was opened

    @classmethod
    def open(cls, root: Path) -> FinishedRun:
        folder = RunFolder(root)
        folder.finish_swap()
        if not (folder.manifest.is_file() and folder.context.is_file()):
            raise InputError(
                f"{root}: not a whole run folder, as it lacks manifest.json or private/. Name a run's --output."
            )
        keys, manifest = folder.published_keys(), folder.read_manifest()
        try:
            run = cls(folder, Context.read(folder.context), manifest["stages"], keys)
        except (ValueError, KeyError) as error:
            raise InputError(
                f"{root}: its manifest.json or private/context.json is damaged. Run the study again."
            ) from error
        if not run.finished("scoring"):
            raise InputError(f"{root}: its scoring stage has not finished, so it has nothing to apply. Run the study.")
        return run

    @cached_property
    def study(self) -> Study:
        return self.context.study_with(self.folder.stage("data"))

    def finished(self, stage: str) -> bool:
        return self.stages.get(stage, {}).get("status") == "finished"

    @property
    def unfinished(self) -> list[str]:
        """List the stages with models to apply that this study could run, but has not."""
        stages = [*_LATER_STAGES, *["subgroups"] * any(each.kind != "binary" for each in self.study.traits.values())]
        possible = [name for name in stages if name in self.stages and "needs" not in self.stages[name]]
        return [name for name in possible if not self.finished(name)]

    def artefact(self, stage: str, name: str) -> Path:
        if self.folder.stage(stage).key != self.keys.get(stage):
            raise InputError(f"{self.folder.root}: a run replaced its models while they were being read. Try again.")
        return self.folder.stage(stage).artefacts / name

    @cached_property
    def scores(self) -> pd.DataFrame:
        """List the trait, discovery, score and origin of each score."""
        info = pd.read_parquet(
            self.artefact("scoring", "score_info.parquet"), columns=["trait", "discovery", "score", "origin"]
        )
        return info[[tuple(key) in self.normalisations for key in info.iloc[:, :3].to_numpy()]]

    @cached_property
    def normalisations(self) -> dict[tuple[str, ...], Normalisation]:
        return load_normalisations(self.artefact("scoring", "scoring_model")).get(self.study.development, {})

    @cached_property
    def memberships(self) -> Memberships:
        return load_memberships(self.artefact("scoring", "scoring_model"))[self.study.development]

    @cached_property
    def sex_0_is_unknown(self) -> bool:
        """Say whether the study coded sex as 1 and 2. A run of the first release did not record that."""
        folder = self.artefact("scoring", "scoring_model")
        return (folder / "people.json").exists() and load_part(folder, "people.json")["sex_0_is_unknown"]

    @cached_property
    def ensembles(self) -> dict[str, FrozenEnsemble]:
        return load_ensembles(self.artefact("ensemble", "ensemble_model")) if self.finished("ensemble") else {}

    @cached_property
    def ladders(self) -> dict[str, Ladder]:
        stored = load_ladders(self.artefact("risk_models", "risk_models")) if self.finished("risk_models") else []
        return {each.trait: each for each in stored if each.cohort == self.study.development}

    @cached_property
    def risk_inputs(self) -> dict[str, dict[str, Any]]:
        return load_inputs(self.artefact("risk_models", "risk_models"))

    @cached_property
    def horizon_models(self) -> dict[str, HorizonModel]:
        return load_horizon_models(self.artefact("survival", "horizon_models")) if self.finished("survival") else {}

    @cached_property
    def measurement_models(self) -> dict[str, MeasurementModel]:
        finished = self.finished("subgroups")
        return load_measurement_models(self.artefact("subgroups", "measurement_models")) if finished else {}

    @cached_property
    def cutoffs(self) -> dict[str, Cutoffs]:
        return load_cutoffs(self.artefact("diagnostic_test", "cutoffs")) if self.finished("diagnostic_test") else {}

    @cached_property
    def ancestry(self) -> pd.DataFrame:
        """List the labels that the study's people have, and where those and the PCs came from."""
        columns, own = ["ancestry", "labels_from", "pcs_from"], [("cohort", "==", self.study.development)]
        return pd.read_parquet(
            self.artefact("ancestry", "people.parquet"), columns=columns, filters=own
        ).drop_duplicates()

    @property
    def facts(self) -> StudyFacts:
        """Gather what a person's page says of the study."""
        study, weighted = self.study, (self.scores["origin"] != "table").any()
        variants = load_part(self.artefact("scoring", "scoring_model"), "scores.parquet") if weighted else None
        inputs = {trait: each.used for trait, each in self.ensembles.items()}
        labels, tables = {*self.ancestry["ancestry"]}, Tables(self.folder.root / "tables")
        h2 = {name: trait.heritability for name, trait in study.traits.items() if trait.heritability}
        return StudyFacts(study.name, study.development, labels, tables, inputs, variants, bool(study.simulate), h2)
