"""Finds, labels and changes the paths within nested settings."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from analysis.runtime.input_files import GenotypeFiles


@dataclass(frozen=True)
class Input:
    """These are the files behind one key."""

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


def paths_in(value: Any, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Path]]:
    """Yield each path within these settings, with the keys that lead to it."""
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, GenotypeFiles):
        yield from (((*key, str(number), key[-1]), path) for number, path in enumerate(value.paths))
    elif isinstance(value, BaseModel | dict | list):
        for name, part in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from paths_in(part, (*key, str(name)))


def with_paths(value: Any, change: Callable[[Path], Any]) -> Any:
    """Return dumped settings with each of their paths changed."""
    if isinstance(value, dict):
        return {key: with_paths(part, change) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [with_paths(part, change) for part in value]
    return change(value) if isinstance(value, Path) else value
