"""Discovery sets: the groups of GWAS that are combined."""

import pandas as pd

EVERYONE = "all"


def listed_once(sets: pd.DataFrame) -> pd.DataFrame:
    """Leave out the row that repeats a set of one ancestry."""
    rows = sets.groupby(["trait", "discovery"])["ancestry"].transform("size")
    return sets[(sets["ancestry"] == EVERYONE) | (rows > 2)]
