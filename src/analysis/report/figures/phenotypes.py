"""Figures of the outcomes themselves."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import histogram
from analysis.report.style import BLUE, GREY, VERMILION, panels, shared_legend

_COLOURS = {"controls": BLUE, "cases": VERMILION}


def distributions(bars: pd.DataFrame) -> Figure:
    """Draw a panel for each trait, with the histogram of its `variable` for each `status`."""
    by_trait = bars.groupby("trait", sort=False)
    figure, grid = panels(list(by_trait.groups), height=2.1)
    for trait, rows in by_trait:
        for status, own in rows.groupby("status", sort=False):
            histogram(grid[trait], own, color=_COLOURS.get(status, GREY), label=status if status in _COLOURS else None)
        grid[trait].set(xlabel=f"{rows['variable'].iloc[0]} ({rows['cohort'].iloc[0]})", yticks=[])
        grid[trait].spines["left"].set_visible(False)
    shared_legend(figure)
    return figure


def age_mistake(case: pd.Series, ages: dict[str, pd.Series]) -> Figure:
    """Draw made-up people's ages by status, under each way of assigning an age."""
    figure, grid = panels(list(ages), height=2.2, sharex=True, sharey=True)
    for name, age in ages.items():
        for status, among in (("controls", ~case), ("cases", case)):
            grid[name].hist(age[among], 15, density=True, color=_COLOURS[status], alpha=0.4, label=status)
        grid[name].set(xlabel="age given to the model", yticks=[])
    shared_legend(figure)
    return figure
