"""The modules of `steps` register here their checks and summaries of the inputs, and the columns of artefacts."""

import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import Any

from analysis.runtime.errors import InputError
from analysis.study import steps
from analysis.study.model import Study
from analysis.study.stages import bundled, find_stages

DROPPED = "would be dropped"  # `--check` counts the lines of a summary that say this of a score

Question = Callable[[Study], Iterable[str] | None]

_checks: list[Question] = []
_summaries: list[Question] = []
_columns: dict[str, tuple[Sequence[str], Sequence[str]]] = {}


def input_check[Registered: Question](function: Registered) -> Registered:
    """Register a check that runs before any stage. It returns or yields problems, or raises an InputError."""
    _checks.append(function)
    return function


def input_summary[Registered: Question](function: Registered) -> Registered:
    """Register a function whose lines `--check` prints, once the checks have found no problem."""
    _summaries.append(function)
    return function


def declare(artefact: str, columns: Sequence[str], optional: Sequence[str] = ()) -> None:
    """Declare the columns that a table always has, and those that it may have, for which `pc*` is a pattern."""
    _columns[artefact] = (columns, optional)


def parameters(study: Study, stage: str) -> dict[str, Any]:
    """Return every parameter of one of the project's notebooks as this study sets it, for a check that needs one."""
    notebook = find_stages(bundled("notebooks"))[stage]
    given = study.parameters.get(stage, {})
    return notebook.resolve({name: value for name, value in given.items() if name in notebook.parameters})


def check_inputs(study: Study) -> None:
    """Raise one InputError with the problems of every check."""
    if problems := [problem for check in _registered(_checks) for problem in _problems(check, study)]:
        raise InputError(*dict.fromkeys(problems))


def summarise_inputs(study: Study) -> list[str]:
    return [line for summary in _registered(_summaries) for line in _answer(summary, study)]


def _problems(check: Question, study: Study) -> Sequence[str]:
    try:
        return _answer(check, study)
    except InputError as error:
        return error.problems


def _answer(question: Question, study: Study) -> list[str]:
    try:
        return list(question(study) or [])
    except InputError:
        raise
    except Exception as error:  # such as a library's own error for a damaged file
        stage = question.__module__.rpartition(".")[2]
        raise InputError(
            f"The inputs of the stage {stage!r} cannot be read ({type(error).__name__}: {error})."
        ) from error


def check_columns(stage: str, artefact: str, found: Iterable[str]) -> None:
    """Refuse a table that departs from its declaration. A user's own stage need not declare its tables."""
    if stage in _step_names():
        import_module(f"{steps.__name__}.{stage}")
    if artefact not in _columns:
        return
    (required, optional), found = _columns[artefact], list(found)
    missing = [name for name in required if name not in found]
    extra = [name for name in found if name not in required and not any(fnmatchcase(name, each) for each in optional)]
    if missing or extra:
        raise ValueError(f"The table {artefact!r} departs from its declared columns: missing {missing}, extra {extra}.")


def _step_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(steps.__path__)]


def _registered(functions: list[Question]) -> list[Question]:
    """The steps are slow to import, so they are imported only here, and only those that register something."""
    for file in sorted(Path(steps.__path__[0]).glob("*.py")):
        if re.search(r"\binput_(check|summary)\b", file.read_text(encoding="utf-8")):
            import_module(f"{steps.__name__}.{file.stem}")
    return sorted(functions, key=lambda function: function.__module__)
