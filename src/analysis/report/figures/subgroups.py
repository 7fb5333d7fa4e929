"""These figures show a score's effect by decile and by subgroup."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import forest, forest_height
from analysis.report.style import BLUE, PALE, panels, shorten

_EFFECTS = {"or_per_sd": "Odds ratio per SD", "hr_per_sd": "Hazard ratio per SD", "beta_per_sd": "Change per SD"}
_CONTRASTS = {"odds_ratio": "Odds ratio", "hazard_ratio": "Hazard ratio", "mean_difference": "Difference in means"}


def decile_panels(deciles: pd.DataFrame) -> Figure:
    """Draw a panel per trait, with each decile against the middle two."""
    figure, grid = panels(list(deciles["trait"].unique()), columns=3, height=2.4)
    for trait, axes in grid.items():
        rows = deciles[deciles["trait"] == trait]
        place, metric = rows["decile"].replace("5 and 6", "5.5").astype(float), rows["metric"].iloc[0]
        axes.vlines(place, rows["ci_low"], rows["ci_high"], color=BLUE, linewidth=1.2)
        axes.scatter(place, rows["estimate"], color=BLUE, s=16, zorder=3)
        axes.axhline(int(metric != "mean_difference"), color=PALE, linewidth=1, linestyle="--", zorder=0)
        axes.set(xticks=range(1, 11), xlim=(0.4, 10.6), ylabel=_CONTRASTS[metric])
    figure.supxlabel("Decile of the score")
    return figure


def subgroup_forests(effects: pd.DataFrame) -> Figure:
    """Draw a panel per trait, with a row for each level of each factor."""
    labels = [f"{shorten(row.factor, 11)}: {row.level}" for row in effects.itertuples()]
    height = forest_height(effects.groupby("trait").size().max())
    figure, grid = panels(list(effects["trait"].unique()), columns=2, height=height)
    for trait, axes in grid.items():
        rows = effects.assign(label=labels)[effects["trait"] == trait]
        forest(axes, rows, "label", reference=int(rows["metric"].iloc[0] != "beta_per_sd"), one_colour=True)
        axes.set_xlabel(_EFFECTS[rows["metric"].iloc[0]])
    return figure
