"""Figures that describe the data."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.style import GREY, colour, colours, panels, shared_legend


def variant_quality(bins: pd.DataFrame, limits: dict[str, float]) -> Figure:
    """Draw a panel per `measure`, with a line per cohort and the filter's limit."""
    figure, grid = panels(list(limits), height=2.7)
    palette = colours(bins["cohort"])
    for (measure, cohort), part in bins.groupby(["measure", "cohort"], sort=False):
        edges = [*part["low"], part["high"].iloc[-1]]
        grid[measure].stairs(part["variants"], edges, color=palette[cohort], label=cohort, linewidth=1.3)
    for measure, axes in grid.items():
        axes.axvline(limits[measure], color=GREY, linestyle="--", linewidth=1, label="limit")
        axes.set_ylabel("Variants")
        axes.set_ylim(bottom=0)
    shared_legend(figure)
    return figure


def true_ld(decay: pd.DataFrame, pairs: pd.DataFrame) -> Figure:
    """Draw mean r2 against distance, and then the r2 of one stretch of variants in each group of `pairs`."""
    groups = pairs.groupby("group", sort=False)
    squared = {str(group): own.pivot(index="first", columns="second", values="r2") for group, own in groups}
    figure, grid = panels(["Decay of LD", *squared], height=2.7)
    lines, *maps = grid.values()
    for ancestry, part in decay.groupby("group"):
        lines.plot(part["kb"], part["r2"], color=colour(ancestry), label=ancestry)
    lines.set(xlabel="Distance (kb)", ylabel="Mean r²", ylim=(0, None))
    lines.legend()
    for axes, matrix in zip(maps, squared.values(), strict=True):
        image = axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xlabel="Variant", ylabel="Variant")
    if maps:
        figure.colorbar(image, ax=maps, label="r²", shrink=0.8)
    return figure
