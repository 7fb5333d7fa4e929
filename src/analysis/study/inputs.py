"""The files that a study names."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from analysis.runtime.input_files import GenotypeFiles, genotype_files
from analysis.study.model import Study

_CATALOG_ID = re.compile(r"PGS\d{6}")
_GENOTYPE_KEYS = ("genotypes", "rare_genotypes", "panel")


@dataclass(frozen=True)
class Input:
    key: str
    files: list[Path]

    @property
    def labelled(self) -> dict[str, Path]:
        """Each file is labelled by its key and name. Names that repeat, as with `{chrom}` folders, are numbered."""
        seen: Counter[str] = Counter()
        labelled = {}
        for file in self.files:
            seen[file.name] += 1
            labelled[f"{self.key}: {file.name}" + (f" #{seen[file.name]}" if seen[file.name] > 1 else "")] = file
        return labelled

    @property
    def missing(self) -> list[Path]:
        return [file for file in self.files if not file.exists()]


def find_inputs(study: Study, simulation: Path) -> list[Input]:
    """List every file of the user's, with its companions, but no simulated file or PGS Catalog ID."""
    inputs = []
    for key, path in _paths(study, ()):
        if not path.is_relative_to(simulation) and not (_CATALOG_ID.fullmatch(path.name) and not path.exists()):
            files = genotype_files(path) if key[-1] in _GENOTYPE_KEYS or "{chrom}" in str(path) else [path]
            inputs.append(Input(".".join(key), files or [path]))
    return inputs


def _paths(value: Any, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Path]]:
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, GenotypeFiles):
        yield from (((*key, str(number), key[-1]), path) for number, path in enumerate(value.paths))
    elif isinstance(value, BaseModel | dict | list):
        for name, part in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _paths(part, (*key, str(name)))
