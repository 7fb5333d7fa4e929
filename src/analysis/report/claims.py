"""The papers' main claims, what a run must measure to bear each one out, and its verdicts."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from analysis.report.tables import with_interval

UNTESTED = "cannot be tested here"
VERDICTS = ("agrees", "inconclusive", "disagrees", UNTESTED)


@dataclass(frozen=True)
class Claim:
    """The claim holds when `measure` lies between `low` and `high`."""

    paper: str
    statement: str
    published: str
    measure: str
    needs: str
    low: float = -math.inf
    high: float = math.inf


# fmt: off
CLAIMS = {
    "sbayesrc_best": Claim(
        "ensemble", "SBayesRC is the best single method for most traits", "21 of 30 traits",
        "share of traits where it is best",
        "SBayesRC and other methods, with outcomes", low=0.5),
    "ensemble_gain": Claim(
        "ensemble", "The ensemble beats the best single method", "23 of 30 traits, P = 0.005",
        "mean gain over traits",
        "an ensemble of several scores", low=0),
    "meta_analysis_gain": Claim(
        "ensemble", "Meta-analysis beats discovery in one biobank", "median AUC 0.669 against 0.629",
        "mean gain over traits",
        "a discovery set of one biobank, among several", low=0),
    "african_ancestry_drop": Claim(
        "ensemble", "Accuracy is lower in African than in European ancestry", "AUC 4.7% to 7.6% lower",
        "relative change in AUC, %",
        "enough cases of African and of European ancestry", high=0),
    "external_drop": Claim(
        "ensemble", "Accuracy falls by under 4% in outside cohorts", "median fall of at most 3.6%",
        "relative change in AUC, %",
        "an external cohort with enough cases", low=-4),
    "age_sex_gain": Claim(
        "ensemble", "Age and sex add to the score and ancestry", "median AUC gain 0.084",
        "mean gain in AUC",
        "a disease, with age or sex", low=0),
    "cases_found_ratio": Claim(
        "ensemble", "A high score finds more cases than pathogenic variants do", "55 to 80 times more",
        "ratio of cases found at equal risk, the median over diseases",
        "enough carriers with the disease", low=1),
    "dor_above_10": Claim(
        "ensemble", "Most risk models reach a diagnostic odds ratio of 10 in every ancestry group", "19 of 30 traits",
        "share of diseases above 10 in every group of test people",
        "a disease with enough cases", low=0.5),
    "heritability_differs": Claim(
        "all_of_us", "Heritability is lower in the more heterogeneous biobank", "0.075 against 0.165",
        "mean difference in h², development biobank minus the other",
        "GWAS of one trait in two biobanks", high=0),
    "matched_discovery_gain": Claim(
        "all_of_us", "Within one biobank, a matched GWAS serves African ancestry better than a European one",
        "median R² 0.007 against 0.003", "mean gain over traits",
        "African and European discovery sets from one biobank", low=0),
    "multi_ancestry_gain": Claim(
        "all_of_us", "Multi-ancestry discovery serves African ancestry better than the largest European GWAS",
        "significant for 6 of 14 traits", "mean gain over traits",
        "multi-ancestry and European discovery sets, and African test people", low=0),
    "prscsx_gain": Claim(
        "all_of_us", "PRS-CSx beats PRS-CS in African ancestry", "median R² gain 0.008",
        "mean gain over traits",
        "both methods, and African test people", low=0),
    "accuracy_decay": Claim(
        "all_of_us", "A person's accuracy falls with genetic distance from the discovery data",
        "negative slopes for all 6 traits", "mean correlation of accuracy with distance",
        "joint or PRS-CS, and PCs", high=0),
    "decay_flattened": Claim(
        "all_of_us", "Multi-ancestry discovery flattens that fall", "5 of 6 traits",
        "mean difference in slope, multi-ancestry minus single",
        "joint or PRS-CS on a multi-ancestry and a single-ancestry set", low=0),
    "mostly_equivalent": Claim(
        "agreement", "Most scores are practically equivalent in the population", "46 of 46 within 0.02",
        "share of associated scores shown to lie within the widest margin",
        "several scores, with an outcome", low=0.5),
    "icc_poor": Claim(
        "agreement", "Equivalent scores agree poorly about a person", "ICC 0.373 (0.372 to 0.375)",
        "ICC of the scores not shown to be worse (the imported ones alone, where there are several)",
        "several scores, with an outcome", high=0.5),
    "kappa_low": Claim(
        "agreement", "They agree no more than fairly on who is at high risk",
        "kappa at most 0.26 for its 46 scores, and 0.56 for any set",
        "their highest Light's kappa at any threshold",
        "several scores, with an outcome", high=0.6),
    "both_tails": Claim(
        "agreement", "Many people are in both the top and the bottom 5%",
        "20% of people: 0.24 times the share under 46 unrelated scores",
        "share of people, as a multiple of that under unrelated scores",
        "several scores with an outcome, and enough such people to report", low=0.1),
}
# fmt: on


def verdict(claim: Claim, estimate: float, ci_low: float, ci_high: float) -> str:
    """Judge a claim on the whole interval, or on the estimate where the measure has none."""
    if math.isnan(estimate):
        return UNTESTED
    if math.isnan(ci_low) or math.isnan(ci_high):
        ci_low = ci_high = estimate
    if claim.low < ci_low and ci_high < claim.high:
        return "agrees"
    return "disagrees" if ci_high <= claim.low or ci_low >= claim.high else "inconclusive"


def claims_table(measured: dict[str, dict[str, Any]]) -> pd.DataFrame:
    rows = []
    for key, claim in CLAIMS.items():
        found = measured.get(key, {})
        numbers = {name: found.get(name, math.nan) for name in ("estimate", "ci_low", "ci_high")}
        about = {"paper": claim.paper, "claim": claim.statement, "in_the_paper": claim.published}
        note = found.get("detail", f"Needs {claim.needs}.")
        judged = {"holds_if": _condition(claim), "verdict": verdict(claim, **numbers), "note": note}
        rows.append(about | {"measure": claim.measure} | numbers | judged)
    return pd.DataFrame(rows)


def for_reading(claims: pd.DataFrame, paper: str) -> pd.DataFrame:
    """Return one paper's claims, with this run's figure and interval in words."""
    rows = claims[claims["paper"] == paper]
    this_run = [_in_words(row) for row in rows.itertuples()]
    return rows[["claim", "verdict", "in_the_paper"]].assign(this_run=this_run)


def _condition(claim: Claim) -> str:
    return f"above {claim.low:g}" if math.isfinite(claim.low) else f"below {claim.high:g}"


def _in_words(row: Any) -> str:
    if math.isnan(row.estimate):
        return row.note
    value = with_interval(row.estimate, row.ci_low, row.ci_high)
    detail = f" {row.note[0].upper()}{row.note[1:].rstrip('.')}." if row.note else ""
    return f"{row.measure[0].upper()}{row.measure[1:]}: {value}.{detail}"
