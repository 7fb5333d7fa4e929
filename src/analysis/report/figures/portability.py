"""Accuracy by discovery set and target ancestry, and its drop between ancestries and cohorts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from analysis.evaluation.sample import EVERYONE
from analysis.report.figures.common import forest, forest_height, heat_map
from analysis.report.style import INK, PALE, VERMILION, WIDTH, colours, panels, shared_legend, shorten

_METRICS = {"r2": "Incremental R²", "auc": "AUC"}
_NO_EFFECT = {"r2": 0.0, "auc": 0.5}
_MOST_WRITTEN_TRAITS = 16
_SIDE_BY_SIDE_TRAITS = 3


def _by_ancestry(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the pooled rows, unless there are no others."""
    within = rows[rows["group"] != EVERYONE]
    return (within if len(within) else rows).sort_values("group", kind="stable")


def _by_metric(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {metric: rows[rows["metric"] == metric] for metric in _METRICS if (rows["metric"] == metric).any()}


def _dots(axes: Axes, rows: pd.DataFrame, by: str, palette: dict[str, str], groups: pd.Index) -> None:
    """Draw a dot for each row and a bar at the median, with the values of `by` side by side in each group."""
    import seaborn

    where = {"x": "group", "y": "estimate", "hue": by, "order": list(groups), "hue_order": list(palette), "ax": axes}
    dots = where | {"dodge": True, "jitter": False, "palette": palette, "legend": False}
    seaborn.stripplot(rows, size=4.5, alpha=0.7, **dots)
    if "matched" in rows and rows["matched"].any():
        seaborn.stripplot(rows[rows["matched"]], size=5, edgecolor=INK, linewidth=0.9, **dots)
    width = 0.8 / len(palette)
    for number, (name, tint) in enumerate(palette.items()):
        medians = rows[rows[by] == name].groupby("group")["estimate"].median()
        x = groups.get_indexer(medians.index) + width * (number + 0.5) - 0.4
        axes.hlines(medians, x - 0.45 * width, x + 0.45 * width, color=tint, linewidth=2, label=shorten(name))
    axes.set(xlabel="", ylabel="")
    axes.set_xticks(range(len(groups)), [shorten(group, 14) for group in groups])
    axes.set_xticks(np.arange(len(groups) - 1) + 0.5, minor=True)
    axes.grid(axis="x", which="minor", color="#EEEEEE")
    axes.tick_params(axis="x", which="both", length=0)
    axes.set_xlim(-0.5, len(groups) - 0.5)


def accuracy_dots(accuracy: pd.DataFrame) -> Figure:
    """Draw a dot for each trait, by target ancestry and discovery set."""
    rows = _by_ancestry(accuracy)
    parts, palette = _by_metric(rows), colours(accuracy["discovery"])
    figure, grid = panels([_METRICS[metric] for metric in parts], columns=1, height=2.7)
    figure.set_figwidth(WIDTH)
    for (metric, part), axes in zip(parts.items(), grid.values(), strict=True):
        _dots(axes, part, "discovery", palette, pd.Index(rows["group"].unique()))
        axes.axhline(_NO_EFFECT[metric], color=PALE, linewidth=1, linestyle="--", zorder=0)
    figure.supxlabel("Ancestry of the test people")
    shared_legend(figure, "Discovery set")
    return figure


def method_map(accuracy: pd.DataFrame) -> Figure:
    """Draw the median accuracy of each set and method in each ancestry, over the traits with the most sets."""
    sets = accuracy.groupby(["metric", "trait"])["discovery"].transform("nunique")
    rows = accuracy[sets == sets.groupby(accuracy["metric"]).transform("max")]
    rows = rows.assign(label=rows["discovery"] + ", " + rows["score"])
    order, parts = rows["label"].unique(), _by_metric(_by_ancestry(rows))
    titles = [f"{_METRICS[metric]}, traits: {part['trait'].nunique()}" for metric, part in parts.items()]
    figure, grid = panels(titles, height=forest_height(len(order)))
    for part, axes in zip(parts.values(), grid.values(), strict=True):
        medians = part.pivot_table("estimate", "label", "group", aggfunc="median")
        heat_map(axes, medians.loc[[label for label in order if label in medians.index]], digits=3)
    figure.supxlabel("Ancestry of the test people")
    return figure


def best_set_maps(marked: pd.DataFrame) -> Figure:
    """Draw sets by traits for each ancestry. Colour is the share of the best set's gain over no score."""
    import seaborn

    rows = _by_ancestry(marked)
    sets, traits, groups = (
        list(table[name].unique()) for table, name in ((marked, "discovery"), (marked, "trait"), (rows, "group"))
    )
    columns = 3 if len(traits) <= _SIDE_BY_SIDE_TRAITS else 1
    figure, grid = panels(
        groups, columns=columns, height=0.5 + 0.21 * max(len(sets), 4), sharex=columns == 1, sharey=True
    )
    figure.set_size_inches(WIDTH, figure.get_figheight() + 0.8)
    for group, axes in grid.items():
        part = rows[rows["group"] == group]
        gain = (part["estimate"] - part["metric"].map(_NO_EFFECT)).clip(lower=0)
        part = part.assign(share=(gain / gain.groupby(part["trait"]).transform("max")).fillna(0))
        shares = part.pivot(index="discovery", columns="trait", values="share").reindex(index=sets, columns=traits)
        seaborn.heatmap(shares.to_numpy(float), cmap="Blues", vmin=0, vmax=2, cbar=False, ax=axes)
        for cell in part.to_dict("records"):
            x, y = traits.index(cell["trait"]) + 0.5, sets.index(cell["discovery"]) + 0.5
            value = f"{cell['estimate']:.3f}" if len(traits) <= _MOST_WRITTEN_TRAITS else ""
            axes.text(x, y, value + "*" * cell["better"], ha="center", va="center", fontsize=7).set_in_layout(False)
            if cell["share"] == 1:
                axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, edgecolor=VERMILION, clip_on=False))
        axes.set_xticks(
            np.arange(len(traits)) + 0.5, map(shorten, traits), rotation=30, ha="right", rotation_mode="anchor"
        )
        axes.set_yticks(np.arange(len(sets)) + 0.5, map(shorten, sets), rotation=0)
        axes.tick_params(length=0)
    return figure


def drop_forests(drops: pd.DataFrame) -> Figure:
    """Draw a panel for each cohort and metric, a row for each trait and a colour for each group."""
    rows = drops.dropna(subset="estimate").sort_values("group", kind="stable")
    titles = rows["cohort"] + ": " + rows["metric"].map({"auc": "AUC", "r2": "R²"}) + " against " + rows["against"]
    groups, longest = rows["group"].unique(), rows.groupby(titles)["trait"].nunique().max()
    figure, grid = panels(sorted(titles.unique()), columns=2, height=forest_height(longest * (1 + len(groups)) // 2))
    for title, axes in grid.items():
        part = rows[titles == title]
        order = list(part.sort_index()["trait"].unique())
        blanks = pd.DataFrame({"group": groups, "trait": order[0]})  # keep each group's colour and place
        forest(axes, pd.concat([blanks, part]), "trait", by="group", reference=0, order=order)
        axes.set_xlim(right=min(axes.get_xlim()[1], max(150, 1.2 * part["estimate"].max())))
    figure.supxlabel("Change, %")
    shared_legend(figure, "Group")
    return figure


def drop_dots(drops: pd.DataFrame) -> Figure:
    """Draw a dot for each score of each trait, by group and cohort."""
    rows = drops.dropna(subset="estimate").sort_values("group", kind="stable")
    parts, palette = _by_metric(rows), colours(drops["cohort"])
    figure, grid = panels([f"{_METRICS[metric]}: change, %" for metric in parts], height=2.8)
    for part, axes in zip(parts.values(), grid.values(), strict=True):
        _dots(axes, part, "cohort", palette, pd.Index(part["group"].unique()))
        axes.axhline(0, color=PALE, linewidth=1, linestyle="--", zorder=0)
    shared_legend(figure, "Cohort")
    return figure
