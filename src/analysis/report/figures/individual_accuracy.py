"""People's accuracy against genetic distance, against the truth, and the variants behind a difference."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.report.figures.common import scatter
from analysis.report.style import BLUE, GREY, INK, PALE, VERMILION, WIDTH, colours, panels, shared_legend, shorten

_MOST_PANELS = 24
_NAMED = 3


def accuracy_by_distance(points: pd.DataFrame, lines: pd.DataFrame, *, scaled: bool = False) -> Figure:
    """Draw a panel for each trait and set. The sets of a trait share a y axis."""
    lines = lines.head(_MOST_PANELS)
    columns = 3 if lines["trait"].is_unique else 2 if len(lines) < 6 else 4
    grid_rows = -(-len(lines) // columns)
    first: dict[str, Axes] = {}
    figure = Figure(figsize=(WIDTH, 2.3 * grid_rows + 0.4))
    for place, line in enumerate(lines.to_dict("records"), 1):
        axes = figure.add_subplot(grid_rows, min(columns, len(lines)), place, sharey=first.get(line["trait"]))
        first.setdefault(line["trait"], axes)
        own = points[(points["trait"] == line["trait"]) & (points["discovery"] == line["discovery"])]
        scatter(axes, own, "distance", "accuracy", by="ancestry")
        ends = pd.Series(axes.get_xlim())
        axes.plot(ends, line["intercept"] + line["slope"] * ends, color=INK, linewidth=1)
        axes.set_xlim(*ends)
        title = f"{shorten(line['trait'], 22)}\n{shorten(line['discovery'], 14)}: r = {line['r']:.2f}"
        axes.set_title(title, fontsize=8)
    figure.supxlabel("Genetic distance")
    figure.supylabel("Accuracy, min-max scaled" if scaled else "Accuracy")
    shared_legend(figure, "Ancestry")
    return figure


def truth_dots(bins: pd.DataFrame) -> Figure:
    """Draw a panel for each formula, and a dot for each bin of people under each trait and discovery set."""
    palette = colours(sorted(bins["group"].unique()))
    figure, grid = panels(list(bins["formula"].unique()), height=3.2, sharey=True)
    for formula, axes in grid.items():
        for group, part in bins[bins["formula"] == formula].groupby("group"):
            tint = palette[str(group)]
            axes.vlines(part["stated"], part["ci_low"], part["ci_high"], color=tint, linewidth=0.6, alpha=0.3)
            axes.scatter(part["stated"], part["true"], s=14, color=tint, label=group)
        axes.plot([0, 1], [0, 1], color=PALE, linewidth=1, linestyle="--", zorder=0)
    figure.supxlabel("Mean stated accuracy")
    figure.supylabel("True accuracy")
    shared_legend(figure, "True ancestry")
    return figure


def association_scatter(points: pd.DataFrame, loci: pd.DataFrame) -> Figure:
    """Draw -log10 p in the two sets. A variant that the single-ancestry GWAS did not test is drawn at 0."""
    figure, grid = panels(list(points["trait"].unique())[:_MOST_PANELS], height=2.5)
    for trait, axes in grid.items():
        part = points[points["trait"] == trait].fillna({"single_log_p": 0})
        axes.scatter(part["single_log_p"], part["multi_log_p"], s=5, color=BLUE, linewidths=0, rasterized=True)
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--")
        leads = loci[loci["trait"] == trait].dropna(subset="multi_log_p").fillna({"single_log_p": 0})
        axes.scatter(leads["single_log_p"], leads["multi_log_p"], s=18, color=VERMILION)
        for lead in leads.head(_NAMED).to_dict("records"):
            place = lead["single_log_p"], lead["multi_log_p"]
            name = f"{shorten(lead['variant'], 16)} ({lead['ancestry']})"
            axes.annotate(name, place, (4, -2), textcoords="offset points", fontsize=7).set_in_layout(False)
    figure.supxlabel("−log₁₀ p, one ancestry")
    figure.supylabel("−log₁₀ p, several")
    return figure
