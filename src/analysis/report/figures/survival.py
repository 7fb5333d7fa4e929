"""Hazard ratios, incidence by band of a score, and the calibration of absolute risks."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.report.figures.common import as_percent, forest, forest_height
from analysis.report.style import BLUE, GREY, ORANGE, PALE, PALETTE, VERMILION, panels, shared_legend


def _panel_each(table: pd.DataFrame, height: float = 2.6) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    parts = {f"{trait}, {cohort}": rows for (trait, cohort), rows in table.groupby(["trait", "cohort"], sort=False)}
    figure, axes = panels(list(parts), height=height)
    return figure, [(axes[name], rows) for name, rows in parts.items()]


def hazard_forests(ratios: pd.DataFrame, most: int = 15) -> Figure:
    """Draw a panel for each trait and cohort, with its `most` largest hazard ratios."""
    longest = ratios.groupby(["trait", "cohort"]).size().max()
    figure, parts = _panel_each(ratios, forest_height(min(longest, most)))
    for axes, rows in parts:
        forest(axes, rows.nlargest(most, "estimate"), "score", reference=1, one_colour=True)
    figure.supxlabel("Hazard ratio per SD")
    return figure


def incidence_curves(curves: pd.DataFrame) -> Figure:
    """Draw a panel for each trait and cohort, with a line and an interval for each band."""
    bands = sorted(set(curves["band"]), key=lambda name: float(name.split()[0]))
    palette = dict(
        zip(bands, (BLUE, GREY, ORANGE, VERMILION) if len(bands) <= 4 else PALETTE * len(bands), strict=False)
    )
    figure, parts = _panel_each(curves)
    for axes, rows in parts:
        for band in (band for band in bands if band in set(rows["band"])):
            own = rows[rows["band"] == band]
            axes.plot(own["year"], own["estimate"], ".-", color=palette[band], label=band)
            axes.fill_between(own["year"], own["ci_low"], own["ci_high"], color=palette[band], alpha=0.12, lw=0)
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(as_percent)
    figure.supxlabel("Years from entry")
    figure.supylabel("Diagnosed")
    shared_legend(figure, "Percentile")
    return figure


def calibration_points(bins: pd.DataFrame) -> Figure:
    """Draw observed against predicted risk, in a panel for each trait and cohort."""
    figure, parts = _panel_each(bins)
    for axes, rows in parts:
        axes.axline((0, 0), slope=1, color=PALE, linestyle="--", linewidth=1)
        axes.vlines(rows["predicted"], rows["ci_low"], rows["ci_high"], color=BLUE, linewidth=1.2)
        axes.plot(rows["predicted"], rows["estimate"], "o", color=BLUE, markersize=4)
        top = 1.05 * rows[["predicted", "ci_high"]].to_numpy(float).max()
        axes.set(xlim=(0, top), ylim=(0, top))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_formatter=as_percent, major_locator=MaxNLocator(4))
    figure.supxlabel("Predicted risk")
    figure.supylabel("Observed risk")
    return figure
