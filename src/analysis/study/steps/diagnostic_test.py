"""This stores the diagnostic tests' cut-offs, for `apply`."""

from collections.abc import Iterable
from pathlib import Path

from analysis.evaluation.diagnostic_test import Cutoffs
from analysis.runtime.model_store import load_part, save_model

_FILE = "cutoffs.json"


def save_cutoffs(folder: Path, cutoffs: Iterable[Cutoffs], cohort: str) -> None:
    save_model(folder, {_FILE: {"traits": {each.trait: each for each in cutoffs if each.cohort == cohort}}})


def load_cutoffs(folder: Path) -> dict[str, Cutoffs]:
    return {trait: Cutoffs(**stored) for trait, stored in load_part(folder, _FILE)["traits"].items()}
