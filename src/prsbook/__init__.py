"""Polygenic risk scores: read GWAS and genotypes, fit weights, score people and compare scores.

Each name is imported when it is first used, so `import prsbook` is quick.
"""

from importlib import import_module
from typing import Any

from analysis.runtime.errors import suggestion
from prsbook.options import naming_misspelt_options

_HOMES = {
    "open_genotypes": "analysis.formats.genotypes.source:open_genotypes",
    "read_sumstats": "analysis.formats.sumstats:read_sumstats",
    "read_weights": "analysis.formats.weights:read_weights",
    "write_weights": "analysis.formats.weights:write_weights",
    "harmonise": "analysis.genetics.harmonise:harmonise",
    "pca": "analysis.genetics.ancestry.fitting:pca",
    "gwas": "analysis.genetics.gwas.association:gwas",
    "meta_analyse": "analysis.genetics.meta.combination:meta_analyse",
    "ld": "analysis.genetics.ld.panels:ld",
    "heritability": "analysis.genetics.heritability.estimates:heritability",
    "fit": "analysis.methods.fitting:fit",
    "score": "analysis.genetics.scoring.model:score",
    "normalise": "analysis.genetics.normalisation:normalise",
    "evaluate": "analysis.evaluation.performance:evaluate",
    "ensemble": "analysis.evaluation.ensemble:ensemble",
    "agreement": "analysis.evaluation.agreement.measures:agreement",
    "survival": "analysis.evaluation.survival.association:survival",
    "added_value": "analysis.evaluation.risk.added_value:added_value",
    "subgroups": "analysis.evaluation.subgroups:subgroups",
    "deciles": "analysis.evaluation.subgroups:deciles",
    "prediction_intervals": "analysis.evaluation.prediction:prediction_intervals",
    "simulate": "analysis.simulate.biobank:simulate",
    "load_run": "analysis.study.stored_run:load_run",
    "stats": "analysis.stats",
    "InputError": "analysis.runtime.errors:InputError",
    "NotFitted": "analysis.methods.base:NotFitted",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"prsbook has no {name!r}. {suggestion(name, _HOMES)}")
    module, _, member = _HOMES[name].partition(":")
    found = import_module(module)
    globals()[name] = naming_misspelt_options(getattr(found, member)) if member else found
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
