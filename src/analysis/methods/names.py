"""The names of the methods, apart from their code so that a study file can be checked quickly."""

from typing import Literal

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
