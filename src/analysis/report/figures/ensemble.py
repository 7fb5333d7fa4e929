"""Figures of the ensemble: its accuracy, its weights, and its gains over its rivals."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import forest, forest_height, heat_map
from analysis.report.style import canvas, panels, shared_legend

_MOST_SCORES = 30


def share_map(shares: pd.DataFrame, column: str = "score") -> Figure:
    """Draw traits by the values of `column`, the weightiest first."""
    order = shares["share"].abs().groupby(shares[column]).sum().nlargest(_MOST_SCORES).index
    matrix = shares.pivot(index="trait", columns=column, values="share").loc[shares["trait"].unique(), order]
    figure, axes = canvas(max(2.8, 1.3 + 0.26 * len(matrix)))
    heat_map(axes, matrix, label="Share of the weight", diverging=True)
    return figure


def with_every(rows: pd.DataFrame, by: str, series: pd.Series, label: str) -> pd.DataFrame:
    """Put a blank row for each series first, so that it keeps its colour and place in every panel's forest."""
    return pd.concat([pd.DataFrame({by: series.unique(), label: rows[label].iloc[0]}), rows])


def accuracy_forests(performance: pd.DataFrame) -> Figure:
    """Draw a panel for each trait, and in it each group's accuracy by the ensemble and by the best single score."""
    rows = performance.assign(
        which=performance["score"].where(performance["score"] == "ensemble", "best single score"),
        label=performance["group"].astype("str").replace("all", "everyone"),
    ).sort_values("which", ascending=False, kind="stable")
    order = sorted(rows["label"].unique(), key=lambda label: (label != "everyone", label))
    figure, grid = panels(list(performance["trait"].unique()), height=forest_height(len(order)), sharey=True)
    for trait, axes in grid.items():
        own = rows[rows["trait"] == trait]
        disease = own["metric"].iloc[0] == "auc"
        forest(axes, own, "label", by="which", reference=0.5 if disease else 0, order=order)
        axes.set_xlabel("AUC" if disease else "Incremental R²")
        axes.locator_params(axis="x", nbins=4)
    shared_legend(figure)
    return figure


def gain_forests(comparisons: pd.DataFrame) -> Figure:
    """Draw a panel for each comparison, a row for each trait, and a colour for each cohort."""
    rows = comparisons.dropna(subset="ci_low")
    rows = rows.loc[rows.groupby(["trait", "cohort", "comparison"], sort=False)["estimate"].idxmin()]
    rows = rows.assign(label=rows["trait"].where(rows["metric"] == "auc", rows["trait"] + " (R²)"))
    order = list(rows["label"].unique())
    height = forest_height(len(order) * (1 + rows["cohort"].nunique()) // 2) + 0.3
    figure, grid = panels(list(rows["comparison"].unique()), columns=5, height=height, sharey=True)
    for name, axes in grid.items():
        own = with_every(rows[rows["comparison"] == name], "cohort", rows["cohort"], "label")
        forest(axes, own, "label", by="cohort", reference=0, order=order)
        axes.locator_params(axis="x", nbins=3)
    figure.supxlabel("Gain in AUC (or R²) on test people")
    shared_legend(figure, "Cohort")
    return figure
