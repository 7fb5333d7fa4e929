"""The ancestry columns of a table of people. Every stage reads them, so this module imports only pandas."""

import re

import pandas as pd

UNASSIGNED = "unassigned"
ADMIXED = "admixed"


def pc_columns(people: pd.DataFrame, count: int | None = None) -> list[str]:
    """Return the names of the leading principal components that these people have."""
    present = [name for name in people.columns if re.fullmatch(r"pc\d+", name) and people[name].notna().any()]
    return sorted(present, key=lambda name: int(name[2:]))[:count]


def ancestry_groups(people: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the people of each label. If nobody has a label, everyone forms one group."""
    labelled = people[people["ancestry"] != UNASSIGNED]
    return {str(label): members for label, members in (labelled if len(labelled) else people).groupby("ancestry")}
