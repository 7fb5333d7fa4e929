"""This module gives one spelling for each chromosome."""

import pandas as pd

from analysis.formats.cells import by_distinct

# PLINK's numbers; its XY is the pseudo-autosomal part of X.
_SYNONYMS = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X", "26": "MT", "M": "MT"}


def normalise_chromosomes(values: pd.Series) -> pd.Series:
    """Respell chromosomes: `chr1`, `01` and `1.0` become `1`; `23` and `chrx` become `X`. Missing stays missing."""
    return by_distinct(pd.Series(values), _respelled)


def _respelled(names: pd.Series) -> pd.Series:
    text = names.astype("str").str.strip().str.upper().str.replace(r"^CHR(OM)?_?|\.0$", "", regex=True)
    return text.str.replace(r"^0+(\d)", r"\1", regex=True).replace(_SYNONYMS)
