"""Finds a method by its name, checks its options, and runs it so that a failure is a reason and never a silent zero."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from analysis.methods import lassosum2, nps
from analysis.methods.base import Fit, NotFitted, Problem
from analysis.methods.clumping import pt, sct
from analysis.methods.joint import method as joint
from analysis.methods.ldpred2 import auto as ldpred2_auto
from analysis.methods.ldpred2 import grid as ldpred2
from analysis.methods.names import METHOD_TITLES
from analysis.methods.polypred import method as polypred
from analysis.methods.prscs import method as prscs
from analysis.methods.prscs import prscsx
from analysis.methods.sbayesrc import method as sbayesrc
from analysis.runtime.errors import InputError, suggestion

MethodFunction = Callable[..., Fit | np.ndarray]


@dataclass(frozen=True)
class Method:
    """`fit(problem, **options)` returns a `Fit`, or a weight for each variant of the GWAS, or raises `NotFitted`."""

    title: str
    fit: MethodFunction
    needs_tuning: bool = False  # if not, it must also work when `problem.tuning` is None
    needs_ancestries: bool = False
    uses_ancestries: bool = False  # it reads `problem.by_ancestry` if that has any, and also works without
    holds: Literal["all", "block"] | None = "all"  # the LD matrices whose size limits it, at sequence density

    @property
    def one_gwas(self) -> bool:
        return not (self.needs_ancestries or self.uses_ancestries)

    def run(self, problem: Problem, **options: Any) -> Fit:
        """Fit the method, and raise `NotFitted` unless that gives usable weights."""
        options = checked_options(self.fit, options)
        if self.needs_tuning and problem.tuning is None:
            raise NotFitted("it needs people with the outcome to tune on")
        if self.needs_ancestries and len(problem.by_ancestry) < 2:
            raise NotFitted("it needs GWAS of at least two ancestries, each with its LD")
        if problem.gwas.table.empty:
            raise NotFitted("no variant passed the check against the LD reference")
        for gwas in (problem.gwas,) if self.one_gwas else problem.by_ancestry or (problem.gwas,):
            if self.holds and (
                reason := gwas.ld.too_dense(gwas.table["row"].to_numpy(), one_block=self.holds == "block")
            ):
                raise NotFitted(
                    f"{reason}: at this density use sbayesrc or joint, or keep fewer variants, such as HapMap3's"
                )
        result = self.fit(problem, **options)
        if not isinstance(result, Fit):
            result = Fit(problem.gwas.variants, np.asarray(result, float))
        if np.shape(result.weights) != np.shape(result.variants):
            raise InputError(
                f"{self.title} returned weights of shape {np.shape(result.weights)} for {len(result.variants)} "
                "variants. Return one weight for each row of problem.gwas.table."
            )
        if not np.isfinite(result.weights).all():
            raise NotFitted("it diverged", result.candidates)
        if not result.weights.any():
            raise NotFitted("every weight is zero", result.candidates)
        usable = {
            key: own
            for key, own in result.by_ancestry.items()
            if key != "all" and np.isfinite(own.weights).all() and own.weights.any()
        }
        return replace(result, by_ancestry=usable)


METHODS = {
    "pt": Method(METHOD_TITLES["pt"], pt.fit_pt, needs_tuning=True, holds="block"),
    "maxct": Method(METHOD_TITLES["maxct"], pt.fit_maxct, needs_tuning=True, holds="block"),
    "sct": Method(METHOD_TITLES["sct"], sct.fit, needs_tuning=True, holds="block"),
    "lassosum2": Method(METHOD_TITLES["lassosum2"], lassosum2.fit, needs_tuning=True),
    "ldpred2": Method(METHOD_TITLES["ldpred2"], ldpred2.fit, needs_tuning=True),
    "ldpred2_auto": Method(METHOD_TITLES["ldpred2_auto"], ldpred2_auto.fit),
    "prscs": Method(METHOD_TITLES["prscs"], prscs.fit),
    "prscsx": Method(METHOD_TITLES["prscsx"], prscsx.fit, needs_ancestries=True),
    "sbayesrc": Method(METHOD_TITLES["sbayesrc"], sbayesrc.fit, holds=None),
    "joint": Method(METHOD_TITLES["joint"], joint.fit, uses_ancestries=True, holds=None),
    "nps": Method(METHOD_TITLES["nps"], nps.fit, needs_tuning=True),
    "polypred": Method(METHOD_TITLES["polypred"], polypred.fit, needs_tuning=True),
}


def find_method(method: str | MethodFunction) -> Method:
    """Return the method of this name, or make one of a user's function."""
    if callable(method):
        return Method(
            getattr(method, "__name__", "A function of your own"), method, uses_ancestries=True, holds="block"
        )
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    return METHODS[method]


def option_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the arguments that a method's function takes after the problem, with their defaults."""
    arguments = list(inspect.signature(function).parameters.values())[1:]
    return {each.name: each.default for each in arguments if each.kind is not each.VAR_KEYWORD}


def checked_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Hold each option to the type and range that one of our own functions declares for it."""
    if not options or not getattr(function, "__module__", "").startswith("analysis."):
        return dict(options)
    kinds, checked = get_type_hints(function, include_extras=True), {}
    for name, value in options.items():
        try:
            checked[name] = TypeAdapter(kinds[name], config=ConfigDict(allow_inf_nan=False)).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name}={value!r}: {error.errors()[0]['msg']}.") from None
    return checked
