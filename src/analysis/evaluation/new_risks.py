"""Reads new people's risk factors as a study read its own, and applies its stored risk model and cut-off to them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from analysis.evaluation.diagnostic_test import Cutoffs
from analysis.evaluation.phenotypes.outcome import Outcome, apply_threshold, baseline_age
from analysis.evaluation.phenotypes.rules import TraitDefinition, is_coded
from analysis.evaluation.phenotypes.sources import OwnColumns
from analysis.evaluation.risk.models import (
    FACTOR_PREFIX,
    FACTORS,
    FULL,
    LABELS,
    POPULATION_RISK,
    RISK_INTERVAL,
    SCORE,
    Ladder,
    feature_table,
    kind_of,
    with_imputed_factors,
)
from analysis.formats.cells import bad_value
from analysis.formats.codes import code_text
from analysis.formats.columns import listing
from analysis.runtime.errors import InputError

RISK_COLUMNS = ["id", "trait", "score", "risk", *RISK_INTERVAL, *POPULATION_RISK, "top", "positive", "note"]


def new_risks(
    ladder: Ladder,
    cutoffs: Cutoffs | None,
    people: pd.DataFrame,
    score: pd.DataFrame,
    *,
    traits: Mapping[str, TraitDefinition],
    ranges: Mapping[str, Sequence[float]],
) -> pd.DataFrame:
    """Return each person's risk and test result, with a note on what is missing or outside the training `ranges`.

    `score` has `z`, and a `note` for each person whose score was withheld. A missing risk factor is imputed, as in
    the study. A model for a trait of one sex gives nobody else a risk.
    """
    given = feature_table(people, score["z"].to_numpy(), ladder.all_features)
    features, doubted = with_imputed_factors(given, ladder.moments), score["note"] != ""
    log_odds, notes = (
        np.where(doubted, np.nan, ladder.full.predict(features)),
        ("; " + score["note"]).where(doubted, ""),
    )
    for name in ladder.inputs:
        (low, high), column, values = ranges[name], column_for(name, ladder.trait, traits), given[name]
        unsaid = ~notes.str.contains(f"{column} is", regex=False) & ~(doubted & (name == SCORE))
        instead = ", so its expected value stands in" * (kind_of(name) == FACTORS and name in ladder.moments)
        notes += np.where(values.isna() & unsaid, f"; {column} is missing{instead}", "")
        if kind_of(name) in ("age", FACTORS):
            notes += np.where(
                (values < low) | (values > high), f"; {column} is outside the training people's range", ""
            )
    if sex := traits[ladder.trait].sex:
        eligible = people["sex"] == (sex == "male")
        log_odds = np.where(eligible, log_odds, np.nan)
        notes += np.where(eligible, "", f"; the model is for people of {sex} sex")
    positive = pd.Series(pd.NA, people.index, "boolean")
    if cutoffs and cutoffs.reached:
        positive = pd.Series(cutoffs.flags(FULL, log_odds), people.index, "boolean").mask(np.isnan(log_odds))
    elif cutoffs:
        notes += "; no cut-off reached the target DOR"
    population = ladder.population_risks(features)
    population.loc[np.isnan(log_odds)] = np.nan
    named = people[["id"]].assign(trait=ladder.trait, score=ladder.score, risk=expit(log_odds))
    named = named.join(ladder.risk_interval(features, expit(log_odds))).join(population)
    top = cutoffs.top if cutoffs and cutoffs.reached else np.nan
    return named.assign(top=top, positive=positive, note=notes.str.removeprefix("; "))


def column_for(feature: str, trait: str, traits: Mapping[str, TraitDefinition]) -> str:
    """Name the column of the table of people from which a feature comes."""
    if kind_of(feature) != FACTORS:
        return "ancestry" if kind_of(feature) == LABELS else feature
    name = feature.removeprefix(FACTOR_PREFIX)
    named = max((each for each in traits[trait].risk_factors if name.startswith(each)), key=len)
    return (named in traits and traits[named].column) or named


def lacking_columns(people: pd.DataFrame, ladder: Ladder, traits: Mapping[str, TraitDefinition]) -> list[str]:
    """Name the columns that a ladder needs and these people lack altogether."""
    used = [name for name in ladder.inputs if name != SCORE] + (["sex"] if traits[ladder.trait].sex else [])
    held = [name for name in people if name not in ("age", "sex") or people[name].notna().any()]
    unmet = [name for name in used if ("ancestry" if kind_of(name) == LABELS else name) not in held]
    return list(dict.fromkeys(column_for(name, ladder.trait, traits) for name in unmet))


def read_risk_factors(
    own: OwnColumns,
    people: pd.DataFrame,
    ladder: Ladder,
    traits: Mapping[str, TraitDefinition],
    stored: Mapping[str, Any],
    *,
    ranked: bool,
) -> pd.DataFrame:
    """Read those of a ladder's features that are risk factors, as far as the table has them.

    `stored` has the study's `categories`, and what each was `pooled_as`. Its measured traits may have been `ranked`.
    """
    columns: dict[str, pd.Series] = {}
    categories, used = stored["categories"], ladder.features
    for name in traits[ladder.trait].risk_factors:
        feature = FACTOR_PREFIX + name
        if name in categories and (column := own.find(name)):
            text = code_text(own.table[column])
            if (unknown := text.notna() & ~text.isin(categories[name])).any():
                fix = f"a category that the study does not have; write one of {listing(categories[name])}"
                raise bad_value(own.path, own.table[column], unknown, fix)
            pooled = text.replace(stored.get("pooled_as", {}).get(name, {}))
            levels = [each for each in used if each.startswith(f"{feature}: ")]
            columns |= {each: (f"{feature}: " + pooled == each).astype(float).where(text.notna()) for each in levels}
        elif feature in used and name in traits and traits[name].has_outcome:
            unneeded = ranked and traits[name].kind == "quantitative" and feature not in ladder.inputs
            if not unneeded and (values := _other_trait(own, name, traits[name], people, ranked)) is not None:
                columns[feature] = values
        elif feature in used and (column := own.find(name)):
            if (values := own.factor_values(name)) is None or not pd.api.types.is_numeric_dtype(values):
                cells = own.table[column]
                raise bad_value(own.path, cells, cells.notna(), "but the study has numbers, or yes and no, there")
            columns[feature] = values
    return pd.DataFrame({name: values.to_numpy(float) for name, values in columns.items()}, people.index)


def _other_trait(
    own: OwnColumns, name: str, rules: TraitDefinition, people: pd.DataFrame, ranked: bool
) -> pd.Series | None:
    """Read the trait's `column` or, for one found in health records, a column of its name, if there is one."""
    rules = rules.model_copy(update={"column": own.find(rules.column) or own.find(name)})
    if rules.column is None:
        return None
    if rules.kind == "quantitative" and ranked:
        raise InputError(
            f"The risk factor {name!r} entered the study as its rank among the study's people, which a new person "
            "does not have. Add --scores-only, or run the study with phenotypes.inverse_normal false."
        )
    if (
        own.table.reading.plink
        and is_coded(rules)
        and not rules.case_codes
        and {*code_text(own.table[rules.column]).dropna()} == {"1"}
    ):
        raise InputError(
            f"{own.path}: in a PLINK file, {rules.column!r} of 1 may be a case or a control. Write yes or no."
        )
    y, onset = (values.set_axis(people.index) for values in own.outcome(name, rules))
    if rules.threshold is not None:
        outcome = Outcome.of(name, "", rules.kind, rules, people).with_values(y=y)
        y = apply_threshold(outcome).y.where(y.notna())
    return y.mask((y == 1) & (onset > baseline_age(people)), 0.0)
