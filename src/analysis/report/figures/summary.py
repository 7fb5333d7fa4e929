"""The figure that the report opens on."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.evaluation.performance import NO_EFFECT
from analysis.evaluation.sample import EVERYONE
from analysis.report.figures.common import forest, forest_height
from analysis.report.style import GREY, PALE, colour, panels, shared_legend, shorten
from analysis.report.tables import with_interval

_MOST_PANELS = 9
_METRICS = {"auc": "AUC", "r2": "Incremental R²"}


def accuracy_by_ancestry(headline: pd.DataFrame, home: str) -> Figure:
    """Draw each trait's accuracy in everyone, in each ancestry of the cohort `home`, and in each other cohort."""
    rows = pd.concat(
        headline.dropna(subset=metric)
        .rename(columns={metric: "estimate", f"{metric}_low": "ci_low", f"{metric}_high": "ci_high"})
        .assign(metric=metric)
        for metric in _METRICS
        if metric in headline
    ).sort_index()
    outside, everyone = rows["cohort"] != home, rows["group"] == EVERYONE
    rows = rows.assign(label=rows["group"].mask(everyone, "everyone").mask(outside, rows["cohort"] + " (outside)"))
    rows = rows.assign(place=2 * outside + ~everyone)[everyone | ~outside]
    return _by_trait(rows) if rows["trait"].nunique() <= _MOST_PANELS else _by_metric(rows[rows["cohort"] == home])


def _by_trait(rows: pd.DataFrame) -> Figure:
    order = list(rows.sort_values("place", kind="stable")["label"].unique())
    figure, grid = panels(list(rows["trait"].unique()), height=forest_height(len(order)) - 0.2, sharey=True)
    figure.set_layout_engine("constrained", wspace=0.08)  # so that no number seems to label the next panel
    for trait, own in rows.groupby("trait"):
        axes, metric, y = grid[str(trait)], own["metric"].iloc[0], own["label"].map(order.index)
        tints = [GREY if row.place > 1 else colour(str(row.group)) for row in own.itertuples()]
        axes.hlines(y, own["ci_low"], own["ci_high"], colors=tints, linewidth=1.4)
        axes.scatter(own["estimate"], y, color=tints, s=18, zorder=3)
        axes.axvline(NO_EFFECT[metric], color=GREY, linewidth=0.6, linestyle="--", zorder=0)
        values = dict(
            zip(y, map(with_interval, own["estimate"], own["ci_low"], own["ci_high"], strict=True), strict=True)
        )
        for row in range(len(order)):
            value = values.get(row, "too few").partition(" (")[0]
            look = {"color": "black" if row in values else GREY, "fontsize": 8, "va": "center"}
            axes.text(1.02, row, value, look, transform=axes.get_yaxis_transform())
        axes.set_yticks(range(len(order)), [shorten(label, 22) for label in order])
        axes.set(xlabel=_METRICS[metric], ylim=(len(order) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="y", color=PALE, alpha=0.3)
        axes.locator_params(axis="x", nbins=4)
    return figure


def _by_metric(rows: pd.DataFrame) -> Figure:
    """Many traits share a panel, and only the estimate for everyone has its interval."""
    metrics = {_METRICS[str(metric)]: own for metric, own in rows.groupby("metric")}
    figure, grid = panels(list(metrics), height=forest_height(max(own["trait"].nunique() for own in metrics.values())))
    for title, own in metrics.items():
        overall = own[own["group"] == EVERYONE].sort_values("estimate", ascending=False)
        order = list(dict.fromkeys([*overall["trait"], *own["trait"]]))
        reference = NO_EFFECT[own["metric"].iloc[0]]
        forest(grid[title], overall, "trait", by="group", order=order, reference=reference)
        for group, points in own[own["group"] != EVERYONE].groupby("group"):
            y = points["trait"].map(order.index)
            grid[title].scatter(points["estimate"], y, color=colour(str(group)), marker="|", label=group, zorder=4)
    shared_legend(figure)
    return figure
