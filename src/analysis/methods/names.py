"""This module names the methods, and keeps imported scores from taking those names.

It is apart from their code, so that a study file can be checked quickly.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from analysis.runtime.errors import InputError

METHOD_TITLES = {
    "pt": "P+T",
    "maxct": "maxCT",
    "sct": "SCT",
    "lassosum2": "lassosum2",
    "ldpred2": "LDpred2",
    "ldpred2_auto": "LDpred2-auto",
    "prscs": "PRS-CS",
    "prscsx": "PRS-CSx",
    "sbayesrc": "SBayesRC",
    "joint": "Joint",
    "nps": "NPS",
    "polypred": "PolyPred",
}
METHOD_NAMES = tuple(METHOD_TITLES)
MethodName = Literal[METHOD_NAMES]  # type: ignore[valid-type]
_RESERVED = (*METHOD_NAMES, "ensemble", "consensus")
RENAME_WEIGHTS = "Give that entry of `weights` another `name`."


def score_names(file: Path, name: str | None, found: list[str]) -> list[str]:
    """Name the scores that were found in a file of weights, after the `name` that its entry may give."""
    names = found if name is None else [name] if len(found) == 1 else [f"{name}_{each}" for each in found]
    refuse_reserved(names, file, RENAME_WEIGHTS)
    return names


def refuse_reserved(names: Iterable[str], file: Path, fix: str) -> None:
    """Refuse the names of methods, the ensemble and the consensus."""
    if taken := [name for name in names if name.casefold() in _RESERVED]:
        raise InputError(
            *(f"{file.name}: the name {name!r} is reserved for a score made here. {fix}" for name in taken)
        )
