"""Which score to use for each trait and group, and why."""

from collections.abc import Collection, Iterable

import pandas as pd

from analysis.evaluation.ensemble import ENSEMBLE, starting_scores
from analysis.evaluation.sample import EVERYONE

_UNTUNED = "the most accurate of the fitted methods that need no tuning people, in general"


def recommended(
    traits: Iterable[str], scores: pd.DataFrame, leading: pd.DataFrame, predicted: Collection[str], files: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each trait's `all`, and one for each ancestry that has weights of its own.

    `scores` lists the scores that exist, so a failed fit is never offered. `leading` has the scores that outcomes
    chose, `predicted` the traits for which they are shown to predict, and `files` each ensemble's `trait`, `group` and
    `file`, with the score that it is the `same_as` if it keeps only one.
    """
    rows, files = [], files.reindex(columns=["trait", "group", "file", "same_as"])
    for trait in traits:
        own = scores[(scores["trait"] == trait) & (scores["discovery"] == EVERYONE)]
        own = own.reindex(columns=["score", "part_of", "for_ancestry"])
        whole, tested = own.loc[own["part_of"].isna(), "score"], leading[leading["trait"] == trait]
        start = starting_scores(own).get(EVERYONE, "").removesuffix(f"_{EVERYONE}")
        untested = "it is not shown to predict here" if len(tested) else "there is no outcome to test it on"
        if trait in predicted:
            name = tested["score"].iloc[0]
            how = "it was fitted" if name == ENSEMBLE else "it was chosen" if len(whole) > 1 else ""
            reason = (
                f"{how} on training people, and predicts in test people" if how else "the only score, and it predicts"
            )
            alone = files.loc[files["trait"] == trait, "same_as"].dropna().to_numpy()
            if name == ENSEMBLE and len(alone) and alone[0]:
                reason = f"it predicts in test people, with all its weight on {alone[0]}, as no other score helped"
        elif start:
            name, reason = start, f"{_UNTUNED}; {untested}"
        elif len(tested):
            name, reason = "", "no score is shown to predict"
        elif len(whole) == 1:
            name, reason = whole.item(), f"the only score; {untested}"
        else:
            name, reason = "", "there is no outcome to choose by" if len(whole) else "it has no score"
        parts = (
            files.loc[(files["trait"] == trait) & files["file"].notna(), "group"]
            if name == ENSEMBLE
            else own.loc[own["part_of"] == name, "for_ancestry"]
        )
        discovery = tested["discovery"].iloc[0] if trait in predicted else EVERYONE
        rows.append((trait, EVERYONE, discovery if name else "", name, reason))
        rows += [
            (trait, group, EVERYONE, f"{name}_{group}", f"the weights of {name} for this ancestry")
            for group in sorted({*parts} - {EVERYONE})
        ]
    return pd.DataFrame(rows, columns=["trait", "group", "discovery", "score", "reason"])
