"""Figures of the outcomes themselves."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import histogram
from analysis.report.style import BLUE, GREY, VERMILION, panels, shared_legend, shorten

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


def flow_diagram(flow: pd.DataFrame, splits: pd.DataFrame, count: Callable[[float], str]) -> Figure:
    """Draw each trait's people from the cohort down to the splits. `count` puts a number of people in words."""
    by_trait = flow.groupby("trait", sort=False)
    depth = int(by_trait.size().max()) + 1
    figure, grid = panels(list(by_trait.groups), height=0.62 * depth + 0.6, most_columns=3)
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": GREY}
    for trait, steps in by_trait:
        axes, parts = grid[trait], splits[splits["trait"] == trait]
        named = parts[parts["split"] != "all"] if len(parts) > 1 else parts.assign(split="analysed")
        texts = [f"{count(row.n)} {shorten(row.step, 40)}" for row in steps.itertuples()]
        texts += [
            "\n".join(
                f"{row.split}: {count(row.n)}" + ("" if pd.isna(row.cases) else f" ({count(row.cases)} cases)")
                for row in named.itertuples()
            )
        ]
        above = None
        for level, (text, excluded) in enumerate(zip(texts, [*steps["excluded"], 0], strict=True)):
            arrow: dict = (
                {"xy": (0.5, 0), "xycoords": above, "arrowprops": {"arrowstyle": "<-", "color": GREY}}
                if above
                else {"xy": (0.5, 0)}
            )
            above = axes.annotate(
                text, xytext=(0.5, -level), textcoords="data", ha="center", va="top", fontsize=8, bbox=box, **arrow
            )
            if excluded:
                axes.text(0.53, 0.35 - level, f"{count(excluded)} left out", va="center", fontsize=7.5, color=VERMILION)
        axes.set(xlim=(0, 1), ylim=(-depth - 0.1, 0.2))
        axes.set_axis_off()
    return figure
