"""A paragraph of methods that describes only the analyses that gave a result."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from analysis.methods.names import METHOD_TITLES
from analysis.privacy.rounding import SMALL
from analysis.report.references import METHOD_SOURCES
from analysis.report.text import listed

Published = Callable[[str, str], pd.DataFrame | None]  # a stage and the name of one of its tables
_MOST_DESCRIBED = 6  # traits and cohorts whose sizes are given one by one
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
    ("ensemble", "ensemble_fits", "alpha"): "Scores were combined by a cross-validated elastic net (Zou 2005), "
    "fitted on people outside the test set.",
    ("portability", "portability_by_ancestry", "estimate"): "Accuracy was compared between ancestries.",
    ("portability", "portability_by_cohort", "estimate"): "Accuracy in outside cohorts was compared with that in the "
    "development cohort.",
    ("portability", "portability_comparisons", "estimate"): "Discovery sets and methods were compared by paired tests "
    "within each ancestry.",
    ("individual_accuracy", "individual_accuracy", "accuracy"): "Each person's accuracy was estimated from the spread "
    "of their score over posterior draws of the weights.",
    ("risk_models", "risk_ladder", "estimate"): "Logistic risk models were fitted by elastic net (Zou 2005), and "
    "judged on test people.",
    ("risk_models", "risk_gains", "estimate"): "Their AUCs were compared by paired tests (DeLong 1988).",
    ("risk_models", "risk_absolute", "risk"): "The chance of being a case came from a logistic model with sandwich "
    "intervals.",
    ("risk_models", "risk_incidence", "estimate"): "Cumulative incidence was estimated by band of the score.",
    ("risk_models", "risk_decisions", "net_benefit"): "Clinical use was judged by decision curves (Vickers 2006).",
    ("rare_variants", "rare_variants_cases_found", "estimate"): "A high score was compared with carrying a pathogenic "
    "variant.",
    ("equivalence", "equivalence_contrasts", "ci_low"): "Scores were compared by repeated cross-validation, with "
    "Bayesian regions of practical equivalence.",
    ("agreement", "agreement", "estimate"): "Agreement about individuals was measured by the intraclass correlation "
    "(Shrout 1979) and Light's kappa.",
}


def software_sentence(versions: Mapping[str, str], seed: int) -> str:
    libraries = ", ".join(f"{name} {versions[name]}" for name in _LIBRARIES_CITED if name in versions)
    program = f"prsbook {versions['prsbook']} on Python {versions['python']}"
    return f"The analysis used {program} ({libraries}), with random seed {seed}."


def methods_sentences(published: Published, *, adjusted_for: str = "", parts: Collection[str] = ()) -> Iterator[str]:
    """Yield a sentence for each analysis that has a result.

    `adjusted_for` names what stood for ancestry, and `parts` the fits that are one ancestry's weights of a method.
    """
    rows = partial(_rows, published)
    yield from _people(rows)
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
        yield "Heritability was estimated by LD score regression (Bulik-Sullivan 2015)."
    if len(fitted):
        cited = [
            METHOD_TITLES.get(name, name) + (f" ({METHOD_SOURCES[name]})" if name in METHOD_SOURCES else "")
            for name in fitted["score"].unique()
        ]
        yield f"Weights were fitted with {', '.join(cited)}."
    if fitted["accuracy"].notna().any():
        yield "Any tuning used people who were set aside for it."
    used = set(rows("scoring", "scoring_normalisation", "method")["method"])
    if ways := [words for method, words in _NORMALISATIONS.items() if method in used]:
        yield f"Scores were normalised by {' or '.join(ways)}."
    measured = rows("benchmark", "performance", "estimate", "metric")["metric"]
    names = {"auc": "the AUC for diseases", "r": "incremental R² for measured traits"}
    if metrics := [words for metric, words in names.items() if (measured == metric).any()]:
        yield f"Accuracy was measured by {listed(metrics)}{f', adjusted for {adjusted_for}' * bool(adjusted_for)}."
    characteristics = set(rows("phenotypes", "table_1", "characteristic")["characteristic"])
    if metrics and (others := [name for name in ("age", "sex") if name in characteristics]):
        yield f"Odds ratios and R² were also adjusted for {listed(others)}."
    yield from (sentence for evidence, sentence in _LATER_ANALYSES.items() if len(rows(*evidence)))
    yield from _follow_up(rows)
    yield from _clinical_use(rows)


def _rows(published: Published, stage: str, table: str, column: str, *others: str) -> Any:
    """Return these columns of a table, in the rows where the first has a value."""
    found = published(stage, table)
    return (pd.DataFrame() if found is None else found).reindex(columns=[column, *others]).dropna(subset=column)


def _count(people: float) -> str:
    """A published count of 20 may stand for fewer."""
    return f"{SMALL} or fewer" if 0 < people <= SMALL else f"{people:,.0f}"


def _people(rows: Callable[..., Any]) -> Iterator[str]:
    counts = rows("phenotypes", "phenotype_counts", "n", "trait", "cohort", "split", "group", "cases")
    parts = list(counts[counts["group"] == "all"].groupby(["trait", "cohort"], sort=False))
    for (trait, cohort), own in parts[:_MOST_DESCRIBED]:
        sizes = {
            row.split: _count(row.n) + " people" + (f" ({_count(row.cases)} cases)" if pd.notna(row.cases) else "")
            for row in own.itertuples()
        }
        tested = f", of whom {sizes['test']} were in the test set" if "test" in sizes else ""
        yield f"In {cohort}, {trait} was known for {sizes['all']}{tested}."
    if len(parts) > _MOST_DESCRIBED:
        yield "Table 1 has the numbers for the other traits and cohorts."


def _follow_up(rows: Callable[..., Any]) -> Iterator[str]:
    leading = rows("survival", "survival_leading", "estimate", "trait", "cohort", "metric", "horizon", "n", "cases")
    if len(ratios := leading[leading["metric"] == "hr_per_sd"]):
        sizes = [
            f"{_count(row.cases)} diagnoses of {row.trait} among {_count(row.n)} people of {row.cohort}"
            for row in ratios.itertuples()
        ]
        yield f"Test people who were free of the disease at entry were followed up, with {listed(sizes)}."
        yield (
            "Hazard ratios came from Cox models (Cox 1972) on the age scale with delayed entry, adjusted for ancestry, "
            "sex and any other covariates. Discrimination among people of one age was measured by the concordance "
            "index C (Harrell 1982)."
        )
    if len(rows("survival", "survival_proportional_hazards", "estimate")):
        yield "Proportional hazards were checked by a score test for a trend with age (Grambsch 1994)."
    if len(areas := leading[leading["metric"] == "auc_at_horizon"]):
        years = listed(f"{each:g}" for each in sorted(set(areas["horizon"])))
        yield (
            f"The AUC at {years} years and the cumulative incidence used inverse probability of censoring weights "
            "within ancestry and bands of age at entry (Blanche 2013)."
        )
    if len(risks := rows("survival", "survival_risks", "estimate", "note")):
        death = ", with death as a competing event" * bool(risks["note"].eq("death competes").any())
        yield f"Risks over that horizon came from piecewise exponential models of cause-specific hazards{death}."


def _clinical_use(rows: Callable[..., Any]) -> Iterator[str]:
    notes = rows("risk_models", "risk_model_features", "note")["note"].astype(str)
    if notes.str.contains("imputed").any():
        yield "A missing risk factor was replaced by its expected value, given the person's other features."
    weighting = set(rows("risk_models", "risk_absolute", "risk", "at")["at"]) - {"the cohort's own share of cases"}
    if weighting:
        yield f"People were weighted to the population by {listed(sorted(weighting))}."
    if len(added := rows("risk_models", "added_value", "estimate", "metric", "risk_of", "people_imputed")):
        gains = "AUC and C" if (added["metric"] == "c_gain").any() else "AUC"
        cuts = sorted(set(rows("risk_models", "added_value_moves", "threshold")["threshold"]))
        at = f", and at risks of {listed(f'{100 * each:g}%' for each in cuts)} by net reclassification and net benefit"
        yield (
            f"Logistic models of {listed(added['risk_of'].unique())}, with the clinical score alone and with each "
            f"polygenic score, were compared on test people by the gain in {gains} and the integrated discrimination "
            f"improvement (Pencina 2008){at * bool(cuts)}."
        )
        if added["people_imputed"].any():
            yield "A missing clinical score was imputed five times, and the results pooled (Rubin 1987)."
    if len(rows("subgroups", "deciles", "ci_low")):
        yield "Each decile of the score was compared with the middle two."
    if len(tests := rows("subgroups", "subgroup_interactions", "p_value", "factor")):
        yield (
            f"Interactions with {listed(tests['factor'].unique())} were judged by Wald tests across separate models, "
            "with control of the false discovery rate (Benjamini 1995)."
        )
    if len(rows("subgroups", "prediction_intervals", "width")):
        yield "Prediction intervals came from the ranks of leave-one-out residuals within each ancestry and sex."
    if len(tests := rows("diagnostic_test", "diagnostic_test", "estimate", "risk_of")):
        yield f"Diagnostic odds ratios for {listed(tests['risk_of'].unique())} were measured on test people."
