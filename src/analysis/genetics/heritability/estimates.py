"""Heritability, polygenicity and cross-ancestry correlation of a GWAS, each with its interval or a reason for none."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from analysis.genetics.heritability import ldsc
from analysis.genetics.heritability.popcorn import cross_ancestry_correlation
from analysis.genetics.heritability.sbayess import PARAMETERS, sample_architecture, summarise_draws, with_model_error
from analysis.genetics.ld.alignment import align_gwas
from analysis.genetics.ld.store import LdStore
from analysis.runtime.errors import InputError
from analysis.stats import liability_factor

FEWEST_VARIANTS = 50
NO_LD = "too few of its variants have LD from its ancestry"
INTERVAL = ["estimate", "ci_low", "ci_high"]
HERITABILITY = ["h2", "se", "ci_low", "ci_high", "h2_liability", "intercept", "intercept_se", "mean_chi2", "variants"]
_CLEAR_Z = 3  # standard errors above zero, for a heritability that a correlation divides by
_MOST_POLYGENIC = 0.5  # a posterior that reaches beyond this mostly repeats its uniform prior
_SMALLEST_CHI2_GAIN = 10  # N times h2: below this, the data cannot say how the heritability is spread


@dataclass(frozen=True, repr=False)
class Heritability:
    """`h2` is on the scale of the statistics, and is not clipped: a negative one means that the GWAS is too small.

    `intercept` is always the freely fitted one. `variants` were used, and `dropped` counts the others by reason.
    """

    h2: float = np.nan
    se: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    h2_liability: float = np.nan
    intercept: float = np.nan
    intercept_se: float = np.nan
    mean_chi2: float = np.nan
    variants: int | None = None
    note: str = ""
    dropped: Mapping[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"h² {self.h2:.3f} (95% interval {self.ci_low:.3f} to {self.ci_high:.3f})"]
        if self.variants:
            lines += [f"{self.variants:,} variants; mean χ² {self.mean_chi2:.2f}; intercept {self.intercept:.2f}"]
        if np.isfinite(self.h2_liability):
            lines += [f"{self.h2_liability:.3f} on the liability scale"]
        lines += [f"dropped {count:,}: {reason}" for reason, count in self.dropped.items()]
        return "\n  ".join(filter(None, [*lines, self.note]))


def heritability(
    gwas: pd.DataFrame,
    *,
    ld: LdStore,
    prevalence: float | None = None,
    free_intercept_variants: int = 200000,
    intercept_chi2: float = 30,
) -> Heritability:
    """Estimate the share of a trait's variance that the variants capture, by LD score regression.

    `gwas` is a table from `read_sumstats`, and is harmonised to `ld`, which should be of the same ancestry. For a
    disease, `n` must be the effective size, and its `prevalence` gives `h2_liability`.

    With `free_intercept_variants` or more, an intercept takes up confounding, and is estimated from the variants below
    `intercept_chi2`. With fewer it would cost most of the precision, and is fixed at 1 unless a test rejects that.

    >>> import prsbook as prs
    >>> biobank = prs.simulate()
    >>> ld = prs.ld(prs.open_genotypes(biobank.genotypes()))
    >>> estimate = prs.heritability(prs.read_sumstats(biobank.gwas("height")), ld=ld)
    >>> estimate.ci_low < estimate.h2 < estimate.ci_high
    True
    """
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"prevalence={prevalence!r}: give a share between 0 and 1, such as 0.05.")
    aligned = align_gwas(gwas, ld)
    table, dropped = with_ld_scores(aligned.kept, ld), aligned.reasons()
    if absent := len(aligned.kept) - len(table):
        dropped["not in the LD reference"] = absent
    if len(table) < FEWEST_VARIANTS:
        return Heritability(note=NO_LD, dropped=dropped)
    z, n, ld_score, blocks = (table[name].to_numpy() for name in ("z", "n", "ld_score", "block"))
    regress = partial(ldsc.heritability, z, n, ld_score, variants_spanned(ld, table), ld_blocks=blocks)
    free = regress(intercept_chi2=intercept_chi2)
    few = len(table) < free_intercept_variants
    inflated = few and ldsc.is_inflated(z, n, ld_score, blocks)
    h2 = regress(intercept=1.0).h2 if few else free.h2
    if inflated:  # by chance, this picks out the free fits that are too low, so the fixed fit's upper limit stays
        h2 = replace(free.h2, ci_high=max(free.h2.ci_high, h2.ci_high))
    notes = {
        "the intercept is significantly above 1, so it was not fixed": inflated,
        "the estimate is not positive, so what divides by it is undefined": h2.estimate <= 0,
        "one LD block gives no standard error": np.isnan(h2.se),
    }
    return Heritability(
        h2.estimate,
        h2.se,
        h2.ci_low,
        h2.ci_high,
        h2.estimate * to_liability(prevalence),
        free.intercept.estimate,
        free.intercept.se,
        free.mean_chi2,
        len(table),
        "; ".join(note for note, applies in notes.items() if applies),
        dropped,
    )


def with_ld_scores(aligned: pd.DataFrame, ld: LdStore) -> pd.DataFrame:
    """Return the statistics of the store's variants, in its order, with `row`, `block`, `ld_score` and `z`."""
    panel = ld.variants[["variant", "block", "ld_score"]].reset_index(names="row")
    table = panel.merge(aligned[["variant", "beta", "se", "n"]], on="variant")
    return table.assign(z=table["beta"] / table["se"])


def variants_spanned(ld: LdStore, table: pd.DataFrame) -> int:
    """Count the variants that these statistics speak for: all those of the blocks that they reach."""
    return int(np.diff(ld.bounds)[table["block"].unique()].sum())


def to_liability(prevalence: float | None) -> float:
    """Return the factor to the liability scale, or NaN. An effective N means a case share of 0.5."""
    return liability_factor(prevalence, 0.5) if prevalence else np.nan


def polygenicity(
    gwas: pd.DataFrame, *, ld: LdStore, iterations: int = 3000, seed: int | np.random.Generator = 1
) -> pd.DataFrame:
    """Return SBayesS's posterior median and 95% interval of each `quantity`: h2, polygenicity and S."""
    table = with_ld_scores(align_gwas(gwas, ld).kept, ld)
    result = pd.DataFrame({"quantity": PARAMETERS, **dict.fromkeys(INTERVAL, np.nan), "note": ""})
    if len(table) < FEWEST_VARIANTS:
        return result.assign(note=NO_LD)
    rows, z, n = (table[name].to_numpy() for name in ("row", "z", "n"))
    if reason := ld.too_dense(rows):
        return result.assign(note=f"SBayesS was left out: {reason}")
    draws = sample_architecture(ld, rows, z, n, iterations=iterations, rng=np.random.default_rng(seed))
    if draws.empty:
        return result.assign(note="the sampler diverged: the LD does not fit these statistics")
    limits = summarise_draws(draws)
    result[INTERVAL] = with_model_error(limits).to_numpy()
    if limits.at["polygenicity", 0.975] > _MOST_POLYGENIC:
        result.loc[1, [*INTERVAL, "note"]] = [np.nan] * 3 + [
            "the GWAS cannot rule out that most variants have an effect"
        ]
    if draws["h2"].quantile(0.025) * np.median(n) < _SMALLEST_CHI2_GAIN:
        result.loc[1:, INTERVAL] = np.nan
        result.loc[1:, "note"] = "too little heritability was found to say how it is spread"
    return result


def cross_ancestry_rg(
    first: pd.DataFrame, second: pd.DataFrame, scores: pd.DataFrame, *, free_intercept_variants: int = 200000
) -> dict[str, object]:
    """Return the genetic correlation of two ancestries' aligned GWAS, given their `cross_scores`, as a table's row."""
    columns = ["variant", "beta", "se", "n"]
    table = scores.merge(first[columns], on="variant").merge(second[columns], on="variant", suffixes=("_1", "_2"))
    if len(table) < FEWEST_VARIANTS:
        return {"quantity": "cross-ancestry rg", "note": "too few variants are common in both ancestries"}
    beta, se, n = (paired(table, name) for name in columns[1:])
    fixed = len(table) < free_intercept_variants and not either_inflated(beta / se, n, paired(table, "score"), table)
    intercept = 1.0 if fixed else None
    fit = cross_ancestry_correlation(beta / se, n, table, len(scores), intercept=intercept)
    return {"quantity": "cross-ancestry rg"} | correlation_row(fit)


def either_inflated(z: np.ndarray, n: np.ndarray, ld_scores: np.ndarray, table: pd.DataFrame) -> bool:
    """Say whether either of two GWAS, whose variants have this table's `block`, needs a free intercept."""
    return any(ldsc.is_inflated(z[k], n[k], ld_scores[k], table["block"].to_numpy()) for k in (0, 1))


def paired(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the columns `NAME_1` and `NAME_2` as two rows."""
    return table[[f"{name}_1", f"{name}_2"]].to_numpy(float).T


def correlation_row(fit: ldsc.GeneticCorrelation) -> dict[str, object]:
    """Return rg, unless it divides by a heritability that may be zero: it is then too near 0, and too sure."""
    if all(h2.estimate > _CLEAR_Z * h2.se for h2 in fit.h2):
        return asdict(fit.rg) | {"note": ""}
    return {"note": "a GWAS is too small to show its heritability clearly"}
