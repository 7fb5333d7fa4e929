"""A study's own covariates, such as sites and array batches, from a column of a table to the terms of a model.

A table of people holds each under one of two prefixes: as a number, or as the numbers of its levels, which name none.
"""

import numpy as np
import pandas as pd

NUMBER, LEVELS = "covariate: ", "levels of: "
MOST_LEVELS = 1000
_PEOPLE_PER_LEVEL = 10  # Rarer levels are pooled, and a column with fewer people to a level on average has no levels.


def has_levels(values: pd.Series) -> bool:
    """Say whether a column is a category: text or whole numbers, with few values for so many people."""
    known = values.dropna()
    if pd.api.types.is_float_dtype(known) and (known % 1 != 0).any():
        return False
    return known.nunique() <= max(2, min(MOST_LEVELS, len(known) // _PEOPLE_PER_LEVEL))


def level_numbers(values: pd.Series) -> pd.Series:
    """Number the levels from 1. Unknown is a level, and the rare ones share 0."""
    codes = pd.Series(pd.factorize(values, sort=True, use_na_sentinel=False)[0] + 1.0, values.index)
    return codes.where(codes.map(codes.value_counts()) >= _PEOPLE_PER_LEVEL, 0.0)


def encoded(name: str, values: pd.Series) -> dict[str, pd.Series]:
    """Return a covariate's columns, which have no gaps. A missing number takes the median, and gets an indicator."""
    if has_levels(values):
        return {LEVELS + name: level_numbers(values)}
    gaps = {f"{NUMBER}{name} is missing": values.isna().astype(float)} if values.hasnans else {}
    return {NUMBER + name: values.fillna(values.median()).astype(float), **gaps}


def covariate_columns(people: pd.DataFrame) -> list[str]:
    """Name the columns of own covariates that apply to any of these people."""
    return [name for name in people if str(name).startswith((NUMBER, LEVELS)) and people[name].notna().any()]


def own_covariates(people: pd.DataFrame) -> pd.DataFrame:
    """Return a model's terms for these people: each number, and an indicator of each level but the commonest."""
    terms: dict[str, pd.Series] = {}
    for name in covariate_columns(people):
        values = people[name]
        if name.startswith(LEVELS):
            levels = values.value_counts().sort_index().sort_values(kind="stable").index[:-1]
            terms |= {f"{name} {level:g}": (values == level).to_numpy(float) for level in np.sort(levels)}
        elif values.nunique() > 1:
            terms[name] = values.fillna(values.mean()).to_numpy(float)
    return pd.DataFrame(terms, people.index)
