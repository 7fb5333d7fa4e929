"""Do a GWAS and an LD reference describe the same variants in the same kind of people?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.genetics.ld.alignment import align_gwas
from analysis.genetics.ld.store import LdStore
from analysis.methods.base import Gwas
from analysis.runtime.settings import Positive, Share

REASONS = ("not_in_ld", "low_n", "frequency_differs", "sd_differs")
_MOSTLY = 0.8
_PLOTTED = 1500


@dataclass(frozen=True)
class LdCheck:
    """`gwas` has the variants that passed, and the other two tables account for all that were given."""

    gwas: Gwas
    table: pd.DataFrame  # each harmonised variant: variant, rsid, sd_implied, sd_reference, and a `reason` if dropped
    unmatched: pd.DataFrame  # the rows that could not be harmonised, with a `reason`

    def summary(self) -> dict[str, object]:
        """Count the variants dropped for each reason, with a `note` if they are many."""
        counts = {reason: int((self.table["reason"] == reason).sum()) for reason in REASONS}
        counts["not_in_ld"] += len(self.unmatched)
        given = len(self.table) + len(self.unmatched)
        kept, shared = len(self.gwas.table), given - counts["not_in_ld"]
        note = ""
        if kept < _MOSTLY * (shared - counts["low_n"]):
            note = "many variants disagree with the LD reference: check its ancestry, and the GWAS's N and alleles"
        elif shared < len(self.table) / 2:
            note = "most variants are absent from the LD reference, or rare in it"
        elif len(self.unmatched) and shared < min(given, len(self.gwas.ld.variants)) / 2:
            note = "the GWAS and the LD reference share under half of the variants of either"
        median_n = round(self.gwas.median_n) if kept else np.nan
        return {"variants": given, **counts, "kept": kept, "median_n_eff": median_n, "note": note}

    def sample(self) -> pd.DataFrame:
        """Return both SDs of an even sample of the kept variants, and of as many that were `dropped`, to plot."""
        table = self.table.dropna(subset="sd_reference").assign(dropped=lambda rows: rows["reason"].notna())
        parts = (table[~table["dropped"]], table[table["dropped"]])
        thinned = pd.concat(part.iloc[:: len(part) // _PLOTTED + 1] for part in parts)
        return thinned[["sd_implied", "sd_reference", "dropped"]]


def check_against_ld(
    sumstats: pd.DataFrame,
    ld: LdStore,
    ancestry: str = "all",
    *,
    min_n_share: Share = 0.6,
    max_frequency_gap: Share = 0.2,
    min_sd_ratio: Share = 0.5,
    max_sd_excess: Positive = 0.1,
) -> LdCheck:
    """Harmonise the statistics to the reference, and keep the variants whose statistics are consistent with it.

    A standard error implies a genotype SD, sd(trait) / sqrt(N se² + beta²), to set against the reference's
    sqrt(2f(1 - f)). The trait's SD is taken to be that which makes the two agree for the median variant.
    """
    aligned = align_gwas(sumstats, ld)
    reference = ld.variants[["variant", "chrom", "pos", "block", "alt_freq"]].rename_axis("row").reset_index()
    statistics = aligned.kept.reindex(columns=["variant", "rsid", "beta", "se", "neg_log10_p", "n", "eaf"])
    table = statistics.merge(reference, on="variant", how="left", validate="one_to_one")
    sd_reference = np.sqrt(2 * table["alt_freq"] * (1 - table["alt_freq"]))
    scale = np.sqrt(table["n"] * table["se"] ** 2 + table["beta"] ** 2)
    sd_implied = (sd_reference * scale).median() / scale
    failures = [
        table["row"].isna(),
        ~(table["n"] >= min_n_share * table["n"].quantile(0.9)),
        (table["eaf"] - table["alt_freq"]).abs() > max_frequency_gap,
        ~sd_implied.between(min_sd_ratio * sd_reference, sd_reference + max_sd_excess),
    ]
    reason = pd.Categorical.from_codes(np.select(failures, range(len(REASONS)), -1), pd.Index(REASONS))
    kept = table[reason.isna()].drop(columns="rsid").astype({"row": int, "pos": int, "block": int, "chrom": "category"})
    verdicts = table[["variant", "rsid"]].assign(sd_implied=sd_implied, sd_reference=sd_reference, reason=reason)
    return LdCheck(Gwas(kept.sort_values("row", ignore_index=True), ld, ancestry), verdicts, aligned.dropped)
