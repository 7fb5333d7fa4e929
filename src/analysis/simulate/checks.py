"""What the analysis finds in a simulated biobank, set beside the truth."""

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.ancestry.columns import ADMIXED, UNASSIGNED
from analysis.genetics.ancestry.fitting import AncestryFit
from analysis.genetics.chunks import standardised
from analysis.genetics.qc import alt_frequencies
from analysis.runtime.tasks import SERIAL, Tasks

_MOST_PEOPLE, _MOST_VARIANTS, _DRAWN_VARIANTS = 1000, 750, 90
_COMMON = 0.05
_DISTANCES_KB = np.array([0, 5, 10, 20, 40, 70, 100, 150, 200, 300])
_MOST_PAINTED = 300


def ld_by_true_ancestry(genotypes: Genotypes, people: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return mean r2 by distance in each ancestry of `people` (row, ancestry), and r2 by pair in the two largest.

    Both are measured on the first variants of chromosome 1, and each row has the `n` people that it rests on.
    """
    pos = genotypes.variants.query("chrom == '1'")["pos"].to_numpy()[:_MOST_VARIANTS]
    first, kb = np.arange(len(pos)), (pos - pos[:, None]) / 1000
    decay, squared = [], []
    for ancestry in people["ancestry"].value_counts().index:
        rows = people.loc[people["ancestry"] == ancestry, "row"].to_numpy()[:_MOST_PEOPLE]
        values = standardised(genotypes, first, rows)
        r2 = (values @ values.T / len(rows)) ** 2
        common = np.abs(alt_frequencies(genotypes, first, rows) - 0.5) < 0.5 - _COMMON
        near = (kb > 0) & (kb < _DISTANCES_KB[-1]) & common & common[:, None]
        pairs = pd.DataFrame({"kb": kb[near], "r2": r2[near] - 1 / len(rows)})  # less what sampling alone gives
        decay.append(pairs.groupby(np.digitize(pairs["kb"], _DISTANCES_KB)).mean().assign(group=ancestry, n=len(rows)))
        drawn = pd.DataFrame(r2[:_DRAWN_VARIANTS, :_DRAWN_VARIANTS]).stack().rename_axis(["first", "second"])
        squared.append(drawn.rename("r2").reset_index().assign(group=ancestry, n=len(rows)))
    return pd.concat(decay, ignore_index=True), pd.concat(squared[:2], ignore_index=True)


def labels_against_truth(people: pd.DataFrame, truth: pd.DataFrame, min_proportion: float | None) -> pd.DataFrame:
    """Return one row: the `n` inferred labels, the share that are `right`, and the mean `error` of the proportions.

    An admixed person's right label is that of a source that truly makes up `min_proportion` of them, if there is one.
    """
    for label in ("AFR", "EUR"):
        mostly = (truth["ancestry"] == ADMIXED) & (truth[f"prop_{label}"] >= (min_proportion or 0.5))
        truth = truth.assign(ancestry=truth["ancestry"].mask(mostly, label))
    inferred = people[people["labels_from"] == "model"]
    both = inferred.merge(truth.astype({"cohort": "str"}), on=["cohort", "id"], suffixes=("", "_true"))
    labelled = both[both["ancestry"] != UNASSIGNED]
    shares = [name for name in people if name.startswith("prop_") and name in truth]
    errors = pd.Series([(both[name] - both[f"{name}_true"]).abs().mean() for name in shares], dtype=float)
    right = (labelled["ancestry"] == labelled["ancestry_true"].astype("str")).mean()
    return pd.DataFrame({"n": [len(labelled)], "right": right, "error": errors.mean()}).query("n > 0")


def paint_admixed(
    fit: AncestryFit, people: pd.DataFrame, tracts: pd.DataFrame, truth: pd.DataFrame, tasks: Tasks = SERIAL
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one admixed person's windows, and how well each method's proportions agree with the truth.

    `people` are of one cohort. The windows have chrom, pos, ancestry, and the `true` and `inferred` copies. Both tables
    are empty without a model of local ancestry, or without admixed people.
    """
    model, admixed = fit.model, people[people["id"].isin(tracts["id"])].head(_MOST_PAINTED)
    if model is None or model.local is None or fit.local_markers is None or len(admixed) < 3:
        return pd.DataFrame(columns=["inferred"]), pd.DataFrame()
    cohort = admixed["cohort"].iloc[0]
    rows, names = admixed["row"].to_numpy(), [f"prop_{label}" for label in model.local.labels]
    source = fit.local_markers.cohorts[cohort].of_people(rows)
    overall = model.place(fit.markers.cohorts[cohort].of_people(rows), tasks)[names].fillna(0).to_numpy()
    known = truth.set_index("id").loc[admixed["id"], names].to_numpy()
    estimates = {"global": overall, "local": model.local.proportions(source, overall, tasks)}
    agreement = pd.DataFrame(
        {"cohort": cohort, "ancestry": label, "n": len(rows)}
        | {f"r_{way}": np.corrcoef(shares[:, k], known[:, k])[0, 1] for way, shares in estimates.items()}
        | {f"error_{way}": np.abs(shares[:, k] - known[:, k]).mean() for way, shares in estimates.items()}
        for k, label in enumerate(model.local.labels)
        if known[:, k].std() > 0
    )
    windows = fit.local_markers.table.iloc[(model.local.edges[:-1] + model.local.edges[1:]) // 2][["chrom", "pos"]]
    inferred = model.local.paint(source.first(1), overall[:1])[:, :, 0]
    copies = windows.merge(pd.DataFrame({"ancestry": model.local.labels}), how="cross")
    copies["inferred"] = inferred.ravel()
    spans = copies.reset_index().merge(tracts[tracts["id"] == admixed["id"].iloc[0]], on=["chrom", "ancestry"])
    inside = spans.loc[spans["pos"].between(spans["start"], spans["end"]), "index"]
    return copies.assign(true=np.bincount(inside, minlength=len(copies)).astype(float), cohort=cohort, n=1), agreement
