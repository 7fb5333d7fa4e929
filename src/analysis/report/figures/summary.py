"""The figure that the report opens on."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import forest, forest_height
from analysis.report.style import panels

_SCORES_SHOWN = 12
_SCORES_SHOWN_WITH_MANY_TRAITS = 4
_METRICS = {"auc": "AUC", "r2": "Incremental R²"}


def best_scores(performance: pd.DataFrame) -> Figure:
    """Draw a forest of the most accurate scores for each trait."""
    traits = list(performance["trait"].unique())
    shown = _SCORES_SHOWN if len(traits) <= 9 else _SCORES_SHOWN_WITH_MANY_TRAITS
    leading = performance.sort_values("estimate", ascending=False, kind="stable").groupby("trait").head(shown)
    figure, axes = panels(traits, height=forest_height(int(leading["trait"].value_counts().max())))
    for trait, rows in leading.groupby("trait"):
        forest(axes[trait], rows, "score")
        axes[trait].set_xlabel(_METRICS[rows["metric"].iloc[0]])
        axes[trait].locator_params(axis="x", nbins=4)
    return figure
