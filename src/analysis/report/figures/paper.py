"""This figure shows how much of a journal's checklist a run fills in."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import forest_height
from analysis.report.paper import FILLED, IN_PART, OPEN
from analysis.report.style import BLUE, GREY, ORANGE, panels

_STATUSES = {FILLED: BLUE, IN_PART: ORANGE, OPEN: GREY}


def checklist_dots(checklist: pd.DataFrame) -> Figure:
    """Draw a row for each item that applies, with a dot under its status."""
    rows = checklist[checklist["status"].isin(_STATUSES)]
    figure, grid = panels([""], height=forest_height(len(rows)))
    axes = grid[""]
    axes.scatter(rows["status"].map(list(_STATUSES).index), range(len(rows)), color=rows["status"].map(_STATUSES))
    axes.set_xticks(range(len(_STATUSES)), _STATUSES)
    axes.set_yticks(range(len(rows)), rows["item"])
    axes.set(xlim=(-0.5, len(_STATUSES) - 0.5), ylim=(len(rows) - 0.4, -0.6), axisbelow=True)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.grid(axis="y", linewidth=0.4)
    axes.spines[:].set_visible(False)
    return figure
