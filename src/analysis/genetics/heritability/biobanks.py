"""Is a trait the same thing in two biobanks? Its effects, heritability and distribution, side by side."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from analysis.genetics.heritability.estimates import (
    FEWEST_VARIANTS,
    INTERVAL,
    correlation_row,
    either_inflated,
    paired,
    variants_spanned,
    with_ld_scores,
)
from analysis.genetics.heritability.ldsc import GeneticCorrelation, genetic_correlation
from analysis.genetics.jackknife import Jackknifed, jackknife_blocks, summarise
from analysis.genetics.ld.store import LdStore
from analysis.stats import sign_test
from analysis.stats.results import Z_95

H2_DIFFERENCE = "h2 difference"
_GENOME_WIDE_Z = 5.45
_FEWEST_LOCI = 3
_ESTIMATES = ["quantity", *INTERVAL, "se", "note"]


@dataclass(frozen=True)
class GwasComparison:
    estimates: pd.DataFrame  # a row for each `quantity`, with its interval
    leads: pd.DataFrame  # the standardised effects, `first` and `second`, of each significant block's lead variant


def compare_gwas(
    first: pd.DataFrame,
    second: pd.DataFrame,
    *,
    ld: LdStore,
    disjoint: bool = False,
    scale: float = 1,
    free_intercept_variants: int = 200000,
    intercept_chi2: float = 30,
) -> GwasComparison:
    """Compare two aligned GWAS of one ancestry: their genetic correlation, heritabilities and lead effects.

    Unless they are known to be `disjoint` they may share people, and every intercept is free, since freeing only that
    of z1 z2 would bias the ratio. `scale` multiplies the difference in heritability; NaN leaves it as observed.
    """
    tables = [with_ld_scores(each, ld) for each in (first, second)]
    table = tables[0].merge(tables[1], on=["row", "variant", "block", "ld_score"], suffixes=("_1", "_2"))
    if len(table) < FEWEST_VARIANTS:
        return GwasComparison(pd.DataFrame(columns=_ESTIMATES), pd.DataFrame(columns=["first", "second"]))
    z, n, ld_score = paired(table, "z"), paired(table, "n"), table["ld_score"].to_numpy()
    m, blocks = variants_spanned(ld, table), table["block"].to_numpy()
    regress = partial(genetic_correlation, z, n, ld_score, m, ld_blocks=blocks)
    if not (disjoint and len(table) < free_intercept_variants):
        fit = regress(intercept_chi2=intercept_chi2)
    else:
        fit = regress(intercept=1.0, cross_intercept=0)
        if either_inflated(z, n, np.tile(ld_score, (2, 1)), table):
            fit = _spanning(regress(intercept_chi2=intercept_chi2), fit)
    leads = _lead_effects(table)
    difference = {name: value * np.nan_to_num(scale, nan=1) for name, value in asdict(fit.h2_difference).items()}
    rows = [
        {"quantity": "rg"} | correlation_row(fit),
        {"quantity": H2_DIFFERENCE, "note": "observed scale" if np.isnan(scale) else ""} | difference,
        {"quantity": "ratio of effects", "note": ""} | _effect_ratio(leads),
    ]
    return GwasComparison(pd.DataFrame(rows, columns=_ESTIMATES), leads)


def _spanning(free: GeneticCorrelation, fixed: GeneticCorrelation) -> GeneticCorrelation:
    """By chance, the test of the intercept picks out free fits that are too low, so the fixed fit's interval stays."""
    first, second = free.h2_difference, fixed.h2_difference
    low, high = min(first.ci_low, second.ci_low), max(first.ci_high, second.ci_high)
    return replace(free, h2_difference=Jackknifed(first.estimate, (high - low) / (2 * Z_95), low, high))


def biobank_pairs(studies: pd.DataFrame, development: str) -> list[tuple[Any, Any]]:
    """Pick the rows of each trait's two GWAS of one ancestry that compare best, the development cohort's first."""
    return [pair for _, rows in studies.groupby("trait", sort=False) if (pair := _best_pair(rows, development))]


def stack_comparisons(pairs: list[tuple[Any, Any]], comparisons: Iterable[GwasComparison]) -> GwasComparison:
    """Label each comparison with its trait, its ancestry, its two studies and the smaller one's `n_eff`."""
    estimates, leads = [], []
    for (first, second), each in zip(pairs, comparisons, strict=True):
        about = {"trait": first.trait, "ancestry": first.ancestry, "n_eff": min(first.n_eff, second.n_eff)}
        estimates += each.estimates.assign(**about, first=first.study, second=second.study).to_dict("records")
        leads += each.leads.assign(**about, first_study=first.study, second_study=second.study).to_dict("records")
    return GwasComparison(
        pd.DataFrame(estimates, columns=["trait", "ancestry", "first", "second", *_ESTIMATES, "n_eff"]),
        pd.DataFrame(leads, columns=["trait", "first", "second", "first_study", "second_study", "n_eff"]),
    )


def _best_pair(studies: pd.DataFrame, development: str) -> tuple[Any, Any] | None:
    ordered = list(studies.sort_values("n_eff", ascending=False, kind="stable").itertuples())
    pairs = [
        (first, second)
        for first in ordered
        for second in ordered
        if first.ancestry == second.ancestry and first.study != second.study and second.cohort != development
    ]
    return max(pairs, key=lambda p: (p[0].cohort == development, min(p[0].n_eff, p[1].n_eff)), default=None)


def _lead_effects(table: pd.DataFrame) -> pd.DataFrame:
    """Leads are chosen on both studies pooled, so that the winner's curse falls on neither more than the other."""
    z, n = paired(table, "z"), paired(table, "n")
    pooled = pd.Series((np.sqrt(n) * z).sum(axis=0) / np.sqrt(n.sum(axis=0)))
    best = pooled.abs().groupby(table["block"]).idxmax().to_numpy()
    leads = best[np.abs(pooled[best]) > _GENOME_WIDE_Z]
    first, second = (z / np.sqrt(n + z**2))[:, leads] * np.sign(pooled[leads].to_numpy())
    return pd.DataFrame({"first": first, "second": second})


def _effect_ratio(leads: pd.DataFrame) -> dict:
    if len(leads) < _FEWEST_LOCI:
        return {"note": f"fewer than {_FEWEST_LOCI} LD blocks reach genome-wide significance"}
    sums = leads.groupby(jackknife_blocks(len(leads))).sum().to_numpy()
    first, second = np.vstack([sums.sum(axis=0), sums.sum(axis=0) - sums]).T
    return asdict(summarise(first / second))


def heritability_gap(estimates: pd.DataFrame, studies: pd.DataFrame, development: str) -> pd.DataFrame:
    """Return the mean over traits of the development cohort's heritability less the other biobank's, in one row.

    `lower` of its `traits` have a negative difference, and `p` is the sign test of that. With no trait there is no row.
    The interval comes from the variation between traits, and is never narrower than their own errors allow.
    """
    own = studies.loc[studies["cohort"] == development, ["trait", "study"]].drop_duplicates()
    rows = estimates[estimates["quantity"] == H2_DIFFERENCE].merge(own.rename(columns={"study": "first"}))
    rows = rows.dropna(subset="estimate")
    if rows.empty:
        return pd.DataFrame(columns=[*INTERVAL, "lower", "traits", "p"])
    mean, margin = rows["estimate"].mean(), 1.96 * np.sqrt((rows["se"] ** 2).mean(skipna=False) / len(rows))
    if len(rows) > 1:
        margin = np.fmax(margin, stdtrit(len(rows) - 1, 0.975) * rows["estimate"].sem())
    lower = int((rows["estimate"] < 0).sum())
    interval = {"estimate": mean, "ci_low": mean - margin, "ci_high": mean + margin}
    return pd.DataFrame([interval | {"lower": lower, "traits": len(rows), "p": sign_test(lower, len(rows)).p_value}])


def outcomes_by_cohort(phenotypes: pd.DataFrame, diseases: Collection[str], development: str) -> pd.DataFrame:
    """Summarise `y` by trait and cohort. `difference` is from the development cohort's mean, in that cohort's SD."""
    table = phenotypes.groupby(["trait", "cohort"], observed=True, sort=False)["y"].agg(["size", "sum", "mean", "std"])
    table = table.set_axis(["n", "cases", "mean", "sd"], axis=1).reset_index().astype({"trait": "str", "cohort": "str"})
    binary = table["trait"].isin(diseases)
    measured = table.assign(mean=table["mean"].mask(binary), sd=table["sd"].mask(binary))
    own = measured[measured["cohort"] == development].set_index("trait").reindex(table["trait"])
    return measured.assign(
        cases=table["cases"].where(binary).astype("Int64"),
        prevalence=table["mean"].where(binary),
        difference=(measured["mean"] - own["mean"].to_numpy()) / own["sd"].to_numpy(),
    )
