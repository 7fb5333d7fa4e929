"""Reads a notebook's cells, title and parameters without running it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, create_model

from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.parameter_cells import Parameter, read_parameters


@dataclass(frozen=True)
class NotebookFile:
    name: str
    path: Path
    type_names: ClassVar[dict[str, Any]] = {}  # the names that its parameters' annotations may use

    @cached_property
    def notebook(self) -> dict[str, Any]:
        try:
            return json.loads(self.path.read_bytes())
        except ValueError as error:
            raise InputError(f"{self.path}: not a notebook ({error}).") from None

    def sources(self, kind: str | None = None, tag: str | None = None) -> list[str]:
        cells = [cell for cell in self.notebook["cells"] if kind in (None, cell["cell_type"])]
        return ["".join(cell["source"]) for cell in cells if tag in (None, *cell["metadata"].get("tags", []))]

    @property
    def title(self) -> str:
        heading = re.search(r"^# (.+)", "\n".join(self.sources("markdown")), re.MULTILINE)
        return heading.group(1) if heading else self.name

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        try:
            return read_parameters("\n".join(self.sources("code", "parameters")), self.type_names)
        except (SyntaxError, ValueError, NameError, ArithmeticError, TypeError) as error:
            raise InputError(
                f"{self.path}: the parameters cell may hold only lines such as `pcs: int = 4` ({error})."
            ) from None

    @cached_property
    def parameter_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {name: each[:2] for name, each in self.parameters.items()}
        config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True, protected_namespaces=())
        return create_model(self.name, __config__=config, **fields)

    def resolve(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return every parameter as a JSON value. One item stands for a list of one."""
        lists = {name for name, each in self.parameters.items() if isinstance(each.default, list)}
        given = {name: [value] if name in lists and isinstance(value, str) else value for name, value in given.items()}
        return self.parameter_model.model_validate(given).model_dump(mode="json")


def parameter_listing(stages: Mapping[str, NotebookFile], names: Sequence[str]) -> str:
    """List the defaults as YAML, ready to paste into a study file."""
    lines = ["parameters:"]
    for name in names or stages:
        if name not in stages:
            raise InputError(f"No stage is named {name!r}. {suggestion(name, stages)}")
        defaults = stages[name].parameters
        lines += [f"  {name}:"] * bool(defaults)
        lines += [
            f"    {key}: {json.dumps(each.default)}  # {_in_yaml(each.comment)}" for key, each in defaults.items()
        ]
    return "\n".join(lines)


def _in_yaml(comment: str) -> str:
    """A notebook's comments spell values as Python does."""
    return re.sub(r"\b(True|False|None)\b", lambda word: "null" if word[0] == "None" else word[0].lower(), comment)
