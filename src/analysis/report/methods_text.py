"""A paragraph of methods that describes only the analyses that gave a result."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import pandas as pd

from analysis.report.text import listed

Published = Callable[[str, str], pd.DataFrame | None]  # a stage and the name of one of its tables
_LIBRARIES_CITED = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "papermill")
_NORMALISATIONS = {
    "mean and variance on PCs": "regressing their mean and variance on principal components",
    "mean on PCs": "regressing their mean on principal components",
    "within ancestry": "standardising within ancestry",
    "one mean and SD": "standardising with one mean and standard deviation",
}
# A sentence is used if its stage published that table with a value in that column.
_LATER_ANALYSES = {
    ("ensemble", "ensemble_fits", "start"): "Scores were combined by non-negative regression, by ancestry where that "
    "helped, with cross-validated shrinkage towards an untuned method, on people outside the test set.",
    ("ensemble", "ensemble_fits", "alpha"): "Scores were combined by a cross-validated elastic net, fitted on "
    "people outside the test set.",
    ("portability", "portability_by_ancestry", "estimate"): "Accuracy was compared between ancestries.",
    ("portability", "portability_by_cohort", "estimate"): "Accuracy in outside cohorts was compared with that in the "
    "development cohort.",
    ("portability", "portability_comparisons", "estimate"): "Discovery sets and methods were compared by paired tests "
    "within each ancestry.",
    ("individual_accuracy", "individual_accuracy", "accuracy"): "Each person's accuracy was estimated from the spread "
    "of their score over PRS-CS's posterior draws.",
    ("risk_models", "risk_ladder", "estimate"): "Risk models were fitted by elastic net, and judged on test people.",
    ("survival", "survival_leading", "estimate"): "In people free of the disease at entry, hazard ratios came from Cox "
    "models on the age scale with delayed entry, and discrimination was measured by Harrell's C.",
    ("survival", "survival_risks", "estimate"): "Absolute risks came from piecewise exponential models of "
    "cause-specific hazards, and their calibration was judged with inverse probability of censoring weights.",
    ("risk_models", "risk_absolute", "risk"): "Absolute risks came from a logistic model with sandwich intervals.",
    ("risk_models", "risk_incidence", "estimate"): "Cumulative incidence was estimated by band of the score.",
    ("risk_models", "added_value", "estimate"): "Added value over the clinical score was measured on test people by "
    "the gain in AUC, NRI, IDI and net benefit.",
    ("subgroups", "subgroup_interactions", "p_value"): "Subgroups were compared by Wald tests of interaction.",
    ("rare_variants", "rare_variants_cases_found", "estimate"): "A high score was compared with carrying a pathogenic "
    "variant.",
    ("diagnostic_test", "diagnostic_test", "estimate"): "Diagnostic odds ratios were measured on test people.",
    ("equivalence", "equivalence_contrasts", "ci_low"): "Scores were compared by repeated cross-validation, with "
    "Bayesian regions of practical equivalence.",
    ("agreement", "agreement", "estimate"): "Agreement about individuals was measured by the intraclass correlation "
    "and Light's kappa.",
}


def software_sentence(versions: Mapping[str, str], seed: int) -> str:
    libraries = ", ".join(f"{name} {versions[name]}" for name in _LIBRARIES_CITED if name in versions)
    program = f"prsbook {versions['prsbook']} on Python {versions['python']}"
    return f"The analysis used {program} ({libraries}), with random seed {seed}."


def methods_sentences(published: Published, *, adjusted_for: str = "", parts: Collection[str] = ()) -> Iterator[str]:
    """Yield a sentence for each analysis that has a result.

    `adjusted_for` names what stood for ancestry, and `parts` the fits that are one ancestry's weights of a method.
    """

    def rows(stage: str, table: str, column: str, *others: str) -> Any:
        found = published(stage, table)
        return (pd.DataFrame() if found is None else found).reindex(columns=[column, *others]).dropna(subset=column)

    fitted = rows("methods", "methods_fits", "status", "score", "accuracy").query("status == 'fitted'")
    fitted = fitted[~fitted["score"].isin(parts)]
    splits = set(rows("ancestry", "ancestry_splits", "split")["split"])
    trained = len(rows("ensemble", "ensemble_fits", "scores_used")) or len(
        rows("risk_models", "risk_ladder", "estimate")
    )
    if "test" in splits and (len(fitted) or trained):
        yield "Test people were set aside before any fitting."
    if len(rows("gwas", "gwas_summary", "lambda_gc")):
        yield "Association tests were run within each biobank and ancestry, on discovery people alone."
    if len(sets := rows("meta_analysis", "meta_sets", "export", "studies")):
        combined = " and combined by fixed-effect meta-analysis" * bool(
            sets["studies"].astype(str).str.contains(", ").any()
        )
        yield f"Summary statistics were harmonised{combined}."
    if len(rows("architecture", "architecture_heritability", "h2")):
        yield "Heritability was estimated by LD score regression."
    if len(fitted):
        yield f"Weights were fitted with {', '.join(fitted['score'].unique())}."
    if fitted["accuracy"].notna().any():
        yield "Any tuning used people who were set aside for it."
    used = set(rows("scoring", "scoring_normalisation", "method")["method"])
    if ways := [words for method, words in _NORMALISATIONS.items() if method in used]:
        yield f"Scores were normalised by {' or '.join(ways)}."
    measured = rows("benchmark", "performance", "estimate", "metric")["metric"]
    names = {"auc": "the AUC for diseases", "r": "incremental R² for measured traits"}
    if metrics := [words for metric, words in names.items() if (measured == metric).any()]:
        yield f"Accuracy was measured by {listed(metrics)}{f', adjusted for {adjusted_for}' * bool(adjusted_for)}."
    yield from (sentence for evidence, sentence in _LATER_ANALYSES.items() if len(rows(*evidence)))
