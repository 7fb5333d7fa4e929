"""The context is what the runner tells the kernels: the study, the plan, and where each stage's results are."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from analysis.runtime.named_files import with_paths
from analysis.runtime.run_folder import SIMULATION, RunFolder, StageFolder
from analysis.study.model import Study

RUN_VARIABLE = "PRSBOOK_RUN"


class _WithoutTraits(Study):
    needed_splits: dict[str, float]

    @property
    def split_shares(self) -> dict[str, float]:
        return self.needed_splits


class StagePlan(BaseModel):
    title: str
    needs: list[str]
    makes: list[str]
    upstream: list[str]  # the stages that run and that this one depends on, directly or not
    lacks: str  # why the stage does not run; empty if it does
    parameters: dict[str, Any]
    ignores: list[str] = []

    def visible(self, study: Study) -> Study:
        """Return the study without the parts that this stage ignores, which therefore cannot make it stale."""
        # A cohort with neither people nor genotypes takes its people from the traits' tables of scores.
        if "traits" in self.ignores and all(cohort.people or cohort.genotypes for cohort in study.cohorts.values()):
            fields: dict[str, Any] = dict(study) | {"traits": {}, "needed_splits": study.split_shares}
            return _WithoutTraits.model_construct(**fields)
        if "weights" in self.ignores:
            unset: dict[str, Any] = {"weights": [], "score_metadata": None, "comparators": []}
            traits = {name: trait.model_copy(update=unset) for name, trait in study.traits.items()}
            return study.model_copy(update={"traits": traits})
        return study


class Context(BaseModel):
    study: Study
    stages: dict[str, StagePlan]
    local_folders: list[Path]  # never published
    jobs: int
    scheduler: str | None
    keys: dict[str, str] = {}  # of results that may not be published yet
    lab_arguments: list[str] = []  # with which a lesson has the stages that it needs prepared

    @classmethod
    def read(cls, file: Path) -> Context:
        return cls.model_validate_json(file.read_bytes())

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_unset=True)

    def place(self, folder: RunFolder, stage: str) -> StageFolder:
        return folder.find(stage, self.keys[stage]) if stage in self.keys else folder.stage(stage)

    def study_with(self, data: StageFolder) -> Study:
        """Return the study with its simulated files in this folder, as they move with the stage that wrote them."""
        if self.study.simulate is None:
            return self.study

        def moved(path: Path) -> Path:
            inner = simulated_file(path)
            return data.artefacts / SIMULATION.name / inner if inner else path

        return Study.model_validate(with_paths(self.study.model_dump(by_alias=True, exclude_unset=True), moved))


def simulated_file(path: Path) -> str:
    """Return a path's place within a run's simulated files, or nothing if it is not one of them."""
    return path.as_posix().partition(f"/{SIMULATION.as_posix()}/")[2]
