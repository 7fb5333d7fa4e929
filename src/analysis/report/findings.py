"""A run's results set beside the papers' claims."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.performance import NO_EFFECT
from analysis.report.claims import CLAIMS, Claim

UNTESTED = "cannot be tested here"
_TRAITS_IN_SENTENCES = 3
_HEADLINES = {"auc": "AUC", "r2": "incremental R²"}


def headline_rows(performance: pd.DataFrame) -> pd.DataFrame:
    """Keep each trait's AUC or R², on the test split if it has one."""
    performance = performance.dropna(subset="estimate")
    diseases = performance.loc[performance["metric"] == "auc", "trait"]
    rows = performance[performance["metric"] == np.where(performance["trait"].isin(diseases), "auc", "r2")]
    tested = rows["trait"].isin(rows.loc[rows["split"] == "test", "trait"])
    return rows[~tested | (rows["split"] == "test")]


def predicted_traits(leading: pd.DataFrame) -> pd.Series:
    """Return the traits whose leading score has its whole interval above no effect."""
    signed = leading[leading["metric"].isin(["auc", "r"])]
    return signed.loc[signed["ci_low"] > signed["metric"].map(NO_EFFECT).astype(float), "trait"]


def accuracy_findings(leading: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield sentences, with their values, about the traits' leading scores, given all the metrics of each."""
    signed, shown = leading[leading["metric"].isin(["auc", "r"])], predicted_traits(leading)
    for metric, rows in headline_rows(leading[leading["trait"].isin(shown)]).groupby("metric"):
        name, ordered = _HEADLINES[str(metric)], rows.sort_values("estimate").to_dict("records")
        if len(rows) > _TRAITS_IN_SENTENCES:
            yield (
                "Over {traits} traits that are predicted, the leading score's {name} runs from **{low[estimate]:.3f}** "
                "({low[trait]}) to **{high[estimate]:.3f}** ({high[trait]}).",
                {"traits": len(rows), "name": name, "low": ordered[0], "high": ordered[-1]},
            )
        else:
            template = (
                "For {trait}, the leading score is {score}: {name} **{estimate:.3f}** ({ci_low:.3f} to {ci_high:.3f})."
            )
            yield from ((template, {**row, "name": name}) for _, row in rows.iterrows())
    if len(others := signed.loc[~signed["trait"].isin(shown) & signed["estimate"].notna(), "trait"]):
        yield "For {traits}, **the leading score is not shown to predict**.", {"traits": list(others)}
    if len(others := signed.loc[signed["estimate"].isna(), "trait"]):
        yield (
            "For {traits}, there is no estimate of accuracy: `tables/performance.csv` says why.",
            {"traits": list(others)},
        )


def agreement_findings(icc: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield one sentence about the headline sets' intraclass correlations, if there are any."""
    icc = icc.dropna(subset="estimate")
    if len(icc) > 1:
        yield (
            "How far a trait's headline scores agree about a person (ICC) runs from **{low:.2f}** to **{high:.2f}** "
            "over {traits} traits, where 1 is full agreement.",
            {"low": icc["estimate"].min(), "high": icc["estimate"].max(), "traits": len(icc)},
        )
    elif len(icc):
        template = "The {n_scores} headline scores for {trait} have an ICC of **{estimate:.3f}** (1 is full agreement)."
        yield template, dict(icc.iloc[0])


def dropped_findings(dropped: pd.DataFrame | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a sentence for each of the first few reasons why scores were dropped, and one for the rest."""
    if dropped is None:
        return
    where = dropped["trait"] + (" in " + dropped["cohort"]).where(dropped["cohort"] != "all", "")
    names = (dropped["score"] + " (" + where + ")").groupby(dropped["reason"].str.rstrip("."), sort=False).unique()
    for reason, scores in names.head(_TRAITS_IN_SENTENCES).items():
        yield "**Dropped:** {scores}: {reason}.", {"scores": list(scores), "reason": reason}
    if rest := [name for scores in names.iloc[_TRAITS_IN_SENTENCES:] for name in scores]:
        yield "**Also dropped:** {scores}. `tables/scoring_dropped.csv` says why.", {"scores": rest}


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
    return rows[["claim", "in_the_paper"]].assign(this_run=this_run, verdict=rows["verdict"])


def _condition(claim: Claim) -> str:
    return f"above {claim.low:g}" if math.isfinite(claim.low) else f"below {claim.high:g}"


def _in_words(row: Any) -> str:
    if math.isnan(row.estimate):
        return row.note
    interval = "" if math.isnan(row.ci_low) else f" ({row.ci_low:.3g} to {row.ci_high:.3g})"
    detail = f" {row.note[0].upper()}{row.note[1:].rstrip('.')}." if row.note else ""
    return f"{row.measure[0].upper()}{row.measure[1:]}: {row.estimate:.3g}{interval}.{detail}"
