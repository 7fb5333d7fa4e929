"""This module turns a study file and `--set` values into a checked study, and lists every problem at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import file_name
from analysis.runtime.named_files import Input
from analysis.runtime.run_folder import RunFolder
from analysis.runtime.validation import describe, validate
from analysis.runtime.yaml_text import MAX_BYTES, merged, parse_yaml, set_value
from analysis.simulate.settings import Simulation
from analysis.study.consistency import inconsistencies
from analysis.study.inputs import find_inputs
from analysis.study.model import Study
from analysis.study.stages import Stage, find_stages, notebook_folder


@dataclass(frozen=True)
class Project:
    """A project is a study, the notebooks that carry it out, and the folder that it is written to."""

    study: Study
    stages: dict[str, Stage]
    parameters: dict[str, dict[str, Any]]
    inputs: list[Input]
    folder: RunFolder
    file: Path

    @property
    def resolved(self) -> Study:
        """This is the study with every parameter filled in, from these notebooks' defaults."""
        return self.study.model_copy(update={"parameters": self.parameters})


def load_project(file: Path, output: Path | None = None, settings: Sequence[str] = ()) -> Project:
    raw = _read(file)
    base = file.resolve().parent
    stages = find_stages(notebook_folder(file.resolve()))
    overridden = [_apply_setting(raw, setting) for setting in settings]
    raw.setdefault("name", file.stem)
    folder = RunFolder((output or Path("outputs", file_name(str(raw["name"])))).resolve())

    parameters, problems = _resolve_parameters(raw.get("parameters"), stages)
    try:
        study, mistakes = validate(Study, _with_simulation(raw, folder), base)
    except ValidationError as error:
        study, mistakes = None, describe(error, Simulation, ("simulate",))
    inputs = find_inputs(study, folder.simulation) if study else []
    problems += mistakes + (list(inconsistencies(study)) if study else [])
    problems += [(each.key, f"{missing} does not exist.") for each in inputs for missing in each.missing[:3]]
    if problems or study is None:
        source = {
            key: "--set" if any(f"{key}.".startswith(f"{each}.") for each in overridden) else file
            for key, _ in problems
        }
        raise InputError(*(f"{source[key]}: {key}: {message}" for key, message in problems))
    return Project(study, stages, parameters, inputs, folder, file)


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"{file}: there is no such study file.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file}: a study file holds at most {MAX_BYTES:,} bytes. Is this a data file?")
    raw = parse_yaml(file.read_bytes(), str(file))
    if not isinstance(raw, dict):
        raise InputError(f"{file}: a study file holds keys such as `name:`, `cohorts:` and `traits:`.")
    # An empty `simulate:` is kept, so that its missing keys are named; any other empty section says nothing.
    return {
        key: value or {} if key == "simulate" else value
        for key, value in raw.items()
        if value is not None or key == "simulate"
    }


def _apply_setting(raw: dict[str, Any], setting: str) -> str:
    """Put `KEY=VALUE` into the study, and return the full key. `STAGE.NAME` is short for `parameters.STAGE.NAME`."""
    key, equals, text = setting.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {setting}: write KEY=VALUE, such as seed=2 or benchmark.pcs=10.")
    path = key.strip().split(".")
    if path[0] not in Study.model_fields and len(path) > 1:
        path = ["parameters", *path]
    set_value(raw, path, parse_yaml(text, f"--set {key}"), f"--set {setting}")
    return ".".join(path)


def _resolve_parameters(
    given: Any, stages: dict[str, Stage]
) -> tuple[dict[str, dict[str, Any]], list[tuple[str, str]]]:
    given = given if isinstance(given, dict) else {}
    problems = [
        (f"parameters.{name}", f"no stage has this name. {suggestion(name, stages)}")
        for name in given
        if name not in stages
    ]
    resolved = {}
    for name, stage in stages.items():
        try:
            resolved[name] = stage.resolve(given[name] if isinstance(given.get(name), dict) else {})
        except ValidationError as error:
            problems += describe(error, stage.parameter_model, ("parameters", name))
    return resolved, problems


def _with_simulation(raw: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    """A simulation describes its files as a user would; the study file's own keys go on top."""
    if raw.get("simulate") is None:
        return raw
    return merged(Simulation.model_validate(raw["simulate"]).study_entries(folder.simulation), raw)
