"""Figures of the scoring stage."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import forest_height, histogram
from analysis.report.style import BLUE, ORANGE, PALE, canvas, colours, panels, shared_legend, shorten

MOST_ROWS = 25
_MOST_SHIFTED = 12
_STAGES = {"Before normalising": "before", "After": "after"}


def match_rates(matches: pd.DataFrame, floor: float) -> Figure:
    """Draw the share of variants and of weight that the genotypes hold, for the worst-matched scores."""
    rows = matches.nsmallest(MOST_ROWS, "share_of_variants")
    figure, axes = canvas(forest_height(len(rows)) + 0.3, 6)
    y = np.arange(len(rows))
    axes.barh(y - 0.2, 100 * rows["share_of_variants"], 0.4, color=BLUE, label="Variants")
    axes.barh(y + 0.2, 100 * rows["share_of_weight"], 0.4, color=ORANGE, label="Weight")
    axes.axvline(100 * floor, color="black", linestyle="--", linewidth=1, label="Floor")
    axes.set_yticks(y, [shorten(name, 40) for name in rows["trait"] + ": " + rows["score"]])
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xlabel="Matched (%)")
    shared_legend(figure)
    return figure


def ancestry_means(means: pd.DataFrame) -> Figure:
    """Draw a point for each ancestry's mean, for one cohort's scores that differ most between ancestries."""
    import seaborn as sns

    means = pd.DataFrame(means).assign(label=score_names(means))
    order = means.groupby("label")["mean_before"].agg(np.ptp).nlargest(_MOST_SHIFTED).index
    figure, axes_of = panels(list(_STAGES), height=forest_height(len(order)) + 0.3, sharex=True, sharey=True)
    palette = colours(sorted(means["group"].unique()))
    for title, axes in axes_of.items():
        dots = {"x": f"mean_{_STAGES[title]}", "y": "label", "hue": "group", "order": order, "hue_order": list(palette)}
        sns.stripplot(means, **dots, palette=palette, jitter=False, size=4.5, legend=axes is figure.axes[0], ax=axes)
        axes.grid(axis="y", color=PALE, alpha=0.3)
        axes.axvline(0, color=PALE, linewidth=1, zorder=0)
        axes.set_yticks(range(len(order)), [shorten(label, 36) for label in order])
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel="Mean of the ancestry (SD)", ylabel="")
    if legend := figure.axes[0].get_legend():
        legend.remove()
    shared_legend(figure)
    return figure


def distributions(bars: pd.DataFrame) -> Figure:
    """Draw one score's histogram in each ancestry, before and after normalising."""
    figure, axes_of = panels(list(_STAGES), height=2.8, sharex=True, sharey=True)
    palette = colours(sorted(bars["ancestry"].unique()))
    for title, axes in axes_of.items():
        for group, own in bars[bars["stage"] == _STAGES[title]].groupby("ancestry", observed=True):
            histogram(axes, own, color=palette[group], label=group, fill=False)
        axes.set_xlabel("Score (SD)")
    figure.axes[0].set_ylabel("Density")
    shared_legend(figure)
    return figure


def score_names(rows: pd.DataFrame) -> pd.Series:
    """Name each row's score in full, as in `chd: diverse_eur/prscs`."""
    return rows["trait"] + ": " + (rows["discovery"] + "/").mask(rows["discovery"] == "all", "") + rows["score"]
