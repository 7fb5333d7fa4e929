"""The names of the methods, apart from their code so that a study file can be checked quickly."""

from typing import Literal, get_args

from analysis.runtime.settings import OneOrMore as OneOrMore

MethodName = Literal[
    "pt",
    "maxct",
    "sct",
    "lassosum2",
    "ldpred2",
    "ldpred2_auto",
    "prscs",
    "prscsx",
    "sbayesrc",
    "nps",
    "polypred",
]
METHOD_NAMES: tuple[str, ...] = get_args(MethodName)
