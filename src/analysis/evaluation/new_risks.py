"""Applies a stored risk model and its cut-off to new people, one at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from analysis.evaluation.diagnostic_test import Cutoffs
from analysis.evaluation.risk.models import FACTORS, FULL, POPULATION_RISK, SCORE, Ladder, feature_table, kind_of

RISK_COLUMNS = ["id", "trait", "score", "risk", *POPULATION_RISK, "top", "positive", "note"]


def new_risks(
    ladder: Ladder,
    cutoffs: Cutoffs | None,
    people: pd.DataFrame,
    score: pd.DataFrame,
    *,
    sex: str | None,
    ranges: Mapping[str, Sequence[float]],
    column_of: Callable[[str], str],
) -> pd.DataFrame:
    """Return each person's risk and test result, with a note on what is missing or outside the training `ranges`.

    `score` has `z`, and a `note` for each person whose score was withheld.
    `column_of` names the column that a feature came from. A model for one `sex` gives nobody else a risk.
    """
    features = feature_table(people, score["z"].to_numpy(), ladder.inputs)
    doubted = score["note"] != ""
    log_odds, notes = (
        np.where(doubted, np.nan, ladder.full.predict(features)),
        ("; " + score["note"]).where(doubted, ""),
    )
    for name, values in features.items():
        (low, high), column = ranges[str(name)], column_of(str(name))
        unsaid = ~notes.str.contains(f"{column} is", regex=False) & ~(doubted & (name == SCORE))
        notes += np.where(values.isna() & unsaid, f"; {column} is missing", "")
        if kind_of(str(name)) in ("age", FACTORS):
            notes += np.where(
                (values < low) | (values > high), f"; {column} is outside the training people's range", ""
            )
    if sex:
        eligible = people["sex"] == (sex == "male")
        log_odds = np.where(eligible, log_odds, np.nan)
        notes += np.where(eligible, "", f"; the model is for people of {sex} sex")
    positive = pd.Series(pd.NA, people.index, "boolean")
    if cutoffs and cutoffs.reached:
        positive = pd.Series(cutoffs.flags(FULL, log_odds), people.index, "boolean").mask(np.isnan(log_odds))
    elif cutoffs:
        notes += "; no cut-off reached the target DOR"
    population = ladder.population_risks(features, people["ancestry"])
    population.loc[np.isnan(log_odds)] = np.nan
    named = people[["id"]].assign(trait=ladder.trait, score=ladder.score, risk=expit(log_odds)).join(population)
    top = cutoffs.top if cutoffs and cutoffs.reached else np.nan
    return named.assign(top=top, positive=positive, note=notes.str.removeprefix("; "))
