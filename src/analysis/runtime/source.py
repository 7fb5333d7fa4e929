"""Hashes of the package's own code decide when compiled kernels, cached tasks and stages are stale."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^\s*(?:from (analysis[\w.]*) import (\([^)]*\)|.*)|import (analysis[\w.]*))", re.MULTILINE)


def _module_file(module: str) -> Path | None:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def imported_modules(code: str) -> set[str]:
    """List the package's modules that this code imports."""
    names: set[str] = set()
    for parent, members, plain in _IMPORT.findall(code):
        names.add(parent or plain)
        names.update(f"{parent}.{member}" for member in re.findall(r"\w+", members))
    return {name for name in names if _module_file(name)}


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    file = _module_file(module)
    code = file.read_text(encoding="utf-8") if file else ""
    imports = imported_modules(code)
    if module == "analysis.formats":  # its public names are imported lazily
        imports |= {f"{module}.{name}" for name in re.findall(r'": "(\w+)"', code)}
    return hashlib.sha256(code.encode()).hexdigest(), frozenset(imports)


def reached_modules(modules: Iterable[str]) -> set[str]:
    """List these modules and every module of the package that they reach by import."""
    reached, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) not in reached:
            reached.add(module)
            pending.extend(_read(module)[1])
    return reached


def source_hash(modules: Iterable[str]) -> str:
    """Hash these modules and every module of the package that they reach by import."""
    digests = [(module, _read(module)[0]) for module in sorted(reached_modules(modules))]
    return hashlib.sha256(repr(digests).encode()).hexdigest()
