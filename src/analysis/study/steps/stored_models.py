"""Models that are stored by trait."""

from pathlib import Path
from typing import Any

from analysis.runtime.model_store import load_part, save_model


def write_model(file: Path, by_trait: dict[str, Any]) -> None:
    save_model(file.parent, {file.name: {"traits": by_trait}})


def read_model(file: Path) -> dict[str, Any]:
    return load_part(file.parent, file.name)["traits"]
