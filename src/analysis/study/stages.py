"""This module finds the notebooks of a study: what each needs and makes, and its parameters."""

import re
import sys
import typing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from analysis.methods import names as method_names
from analysis.runtime import settings
from analysis.runtime.errors import InputError
from analysis.runtime.notebook_file import NotebookFile
from analysis.runtime.source import PACKAGE, imported_modules
from prsbook import _HOMES

_NOTEBOOK_NAME = re.compile(r"(\d+[a-z]?)_(\w+)\.ipynb")
_TYPE_NAMES = (
    vars(settings) | vars(method_names) | {name: getattr(typing, name) for name in ("Literal", "Annotated", "Any")}
)


class Declaration(settings.Settings):
    """This is a notebook's `prsbook` metadata."""

    requires: list[str] = []
    needs: list[str] = []
    makes: list[str] = []
    ignores: list[Literal["traits", "weights"]] = []  # parts of the study that are hidden from it


@dataclass(frozen=True)
class Stage(NotebookFile):
    """A stage is a notebook that declares what it needs and makes."""

    type_names = _TYPE_NAMES

    @cached_property
    def declared(self) -> Declaration:
        try:
            return Declaration.model_validate(self.notebook["metadata"].get("prsbook", {}))
        except ValidationError:
            raise InputError(
                f"{self.path}: its prsbook metadata may hold the lists requires, needs, makes and ignores."
            ) from None

    @cached_property
    def modules(self) -> list[str]:
        """These are the package's modules that the notebook imports, itself or by a name of `prsbook`."""
        code = "\n".join(self.sources("code"))
        aliases = "|".join(["prsbook", *re.findall(r"import prsbook as (\w+)", code)])
        used = re.findall(rf"\b(?:{aliases})\.(\w+)|from prsbook import (\([^)]*\)|.*)", code)
        homes = [_HOMES[name] for name in re.findall(r"\w+", " ".join(map(" ".join, used))) if name in _HOMES]
        return sorted({*imported_modules(code), *(home.partition(":")[0] for home in homes)})


def bundled(name: str) -> Path:
    """Find the project's own `notebooks` or `params`: in the checkout, or inside an installed wheel."""
    installed = PACKAGE / "study" / "bundled" / name
    return installed if installed.is_dir() else PACKAGE.parents[1] / name


def notebook_folder(study_file: Path) -> Path:
    """Find the notebooks that `prsbook init` put beside the study file or one folder up; else the project's own."""
    for parent in study_file.parents[:2]:
        overview = parent / "notebooks" / "00_overview.ipynb"
        if overview.exists() and "papermill" not in Stage("overview", overview).notebook["metadata"]:
            return overview.parent
    return bundled("notebooks")


def find_stages(folder: Path) -> dict[str, Stage]:
    stages: dict[str, Stage] = {}
    for path in sorted(folder.glob("*.ipynb")):
        if match := _NOTEBOOK_NAME.fullmatch(path.name):
            stage = Stage(match.group(2), path)
            opened = re.search(r"""open_stage\(["'](\w+)["']\)""", "\n".join(stage.sources("code")))
            if opened and opened[1] != stage.name:
                print(f"Passed over {path}, which opens the stage {opened[1]!r} and so is a copy.", file=sys.stderr)
                continue
            if stage.name in stages:
                raise InputError(f"{path}: another notebook is also named {stage.name!r}. Rename one.")
            stages[stage.name] = stage
    return stages
