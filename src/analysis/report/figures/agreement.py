"""These figures show pairs of scores, the spread within a person, single people, and the tails."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.evaluation.sample import EVERYONE
from analysis.report.figures.common import as_percent, forest, forest_height, heat_map, histogram
from analysis.report.style import BLUE, GREY, PALETTE, WIDTH, colours, panels, shared_legend, shorten

_MOST_LABELS = 60
_UNNAMED: dict[str, Any] = {"color": BLUE, "alpha": 0.4, "label": "a trait"}
_SPREAD = {"mean": "Mean percentile", "sd": "SD of percentiles", "cv": "Coefficient of variation"}
_EXPLANATIONS = {
    "same_publication": "Publication",
    "earlier_year": "Year of the earlier score",
    "performance_gap": "Gap in AUC or R²",
}


def icc_and_kappa(measures: pd.DataFrame) -> Figure:
    """Draw each trait's ICC in everyone and in each ancestry, and its kappa at each threshold in everyone."""
    iccs = measures[measures["metric"] == "icc"]
    rows = iccs["trait"].nunique() * (1 + iccs["group"].nunique() // 3)
    figure, grid = panels(["ICC", "Kappa"], height=max(2.6, forest_height(rows)))
    forest(grid["ICC"], iccs, "trait", by="group")
    grid["ICC"].set(xlim=(min(0, iccs["ci_low"].min()), 1), xlabel="0 is chance, 1 is full agreement")
    kappas = measures[(measures["metric"] == "light_kappa") & (measures["group"] == EVERYONE)]
    _lines_by_trait(grid["Kappa"], kappas.sort_values("threshold", kind="stable"), "threshold", colours(iccs["trait"]))
    grid["Kappa"].set(ylim=(min(0, measures["estimate"].min()), 1), xlabel="Percentile from which a person is high")
    for axes in grid.values():
        if labels := {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}:
            axes.legend(labels.values(), labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, fontsize=7)
    return figure


def _lines_by_trait(axes: Axes, rows: pd.DataFrame, x: str, tints: dict[str, str]) -> None:
    for trait, line in rows.groupby("trait", sort=False):
        style = {"color": tints[str(trait)], "label": shorten(trait, 18)} if len(tints) <= len(PALETTE) else _UNNAMED
        axes.plot(line[x], line["estimate"], ".-", **style)


def concordance(pairs: pd.DataFrame, spreads: pd.DataFrame) -> Figure:
    """Draw the correlations of the trait with the most scores and, beside them, each trait's spread within a person."""
    largest = pairs["trait"].value_counts(sort=False).idxmax()
    own = pairs[pairs["trait"] == largest]
    labels = list(dict.fromkeys([*own["score"], *own["other"]]))[:_MOST_LABELS]
    half = own.pivot(index="score", columns="other", values="correlation").reindex(index=labels, columns=labels)
    matrix = half.fillna(half.T).mask(np.eye(len(labels), dtype=bool), 1.0)
    figure = Figure(figsize=(WIDTH, 6.2 if len(matrix) > 20 else 5))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[2.4, 1])[0]
    cells, negative = left.subplots(), bool((matrix < 0).any(axis=None))
    palest = max(0, round(matrix.min(axis=None) - 0.1, 1))
    image = heat_map(cells, matrix, limits=None if negative else (palest, 1), diverging=negative)
    left.colorbar(image, ax=cells, label="Pearson r", shrink=0.6, pad=0.02)
    cells.set_title(shorten(largest))
    traits = spreads["trait"].unique()[: len(PALETTE)]
    tints = colours(traits)
    for (name, label), axes in zip(_SPREAD.items(), right.subplots(3), strict=True):
        for trait in traits:
            bars = spreads[(spreads["trait"] == trait) & (spreads["measure"] == name)]
            histogram(axes, bars, color=tints[trait], label=shorten(trait, 16), fill=len(traits) < 3)
        axes.set(xlabel=label, yticks=[])
    if len(traits) > 1 and axes.get_legend_handles_labels()[0]:
        axes.legend()
    return figure


def people_profiles(profiles: pd.DataFrame) -> Figure:
    """Draw a row of percentiles for each person. A shaded band sets off every other year."""
    years = profiles.drop_duplicates("score").set_index("score")["year"]
    percentiles = profiles.pivot(index="person", columns="score", values="percentile")[years.index]
    figure = Figure(figsize=(WIDTH, 1.3 + 0.85 * len(percentiles)))
    grid = figure.subplots(len(percentiles), 2, squeeze=False, sharey=True, width_ratios=[12, 1])
    places = np.arange(percentiles.shape[1])
    bands = pd.Series(places).groupby(years.to_numpy()).agg(["min", "max"])
    for number, (values, (points, box)) in enumerate(zip(percentiles.to_numpy(), grid, strict=True), 1):
        points.scatter(places, values, s=14, color=BLUE, zorder=3)
        for first, last in bands.to_numpy()[::2]:
            points.axvspan(first - 0.5, last + 0.5, color=GREY, alpha=0.1, linewidth=0)
        points.set(xlim=(-0.5, len(places) - 0.5), ylim=(-8, 108), xticks=[], yticks=[0, 50, 100])
        points.set_ylabel(f"Person {number}")
        box.boxplot(values, whis=(0, 100), widths=0.5, medianprops={"color": BLUE})
        box.set_axis_off()
    if len(places) <= _MOST_LABELS:
        grid[-1, 0].set_xticks(places, [shorten(name, 20) for name in percentiles], rotation=90, fontsize=7)
    for year, (first, last) in bands.iterrows():
        crowded = (last - first + 1) < len(places) / 20
        grid[0, 0].text((first + last) / 2, 112, f"{year:.0f}", ha="center", fontsize=7, rotation=90 * crowded)
    return figure


def tails_by_number(growth: pd.DataFrame) -> Figure:
    """Draw a panel per size of tail, and a line per trait."""
    tails = {f"Top and bottom {top:g}%": rows for top, rows in growth.groupby("top")}
    figure, axes = panels(list(tails), height=2.6, sharey=True)
    tints = colours(growth["trait"])
    for name, rows in tails.items():
        _lines_by_trait(axes[name], rows, "n_scores", tints)
        chance = rows.groupby("n_scores")["if_independent"].first()
        axes[name].plot(chance, color=GREY, linestyle="--", marker="_" if len(chance) == 1 else "", label="independent")
        axes[name].set_xlabel("Number of scores")
        axes[name].xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
        axes[name].yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes[name].yaxis.set_major_formatter(as_percent)
    figure.axes[0].set_ylabel("People in both tails")
    shared_legend(figure)
    return figure


def pair_explanations(pairs: pd.DataFrame) -> Figure:
    """Each point is a pair of scores. There is a panel for each explanation that is known."""
    known = [name for name in _EXPLANATIONS if pairs[name].notna().any()]
    figure, axes = panels([_EXPLANATIONS[name] for name in known], height=2.8, sharey=True)
    tints, size = colours(pairs["trait"]), 10 if len(pairs) > 100 else 24
    for name, panel in zip(known, axes.values(), strict=True):
        for trait, rows in pairs.groupby("trait", sort=False):
            jitter = 0 if name == "performance_gap" else np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
            x, y, tint, label = rows[name] + jitter, rows["correlation"], tints[trait], shorten(trait, 18)
            panel.scatter(x, y, size, color=tint, alpha=0.6, linewidths=0, label=label, rasterized=len(rows) > 2000)
        _ticks(panel, name)
        panel.set(xlabel=_EXPLANATIONS[name])
        panel.set_title("")
    figure.axes[0].set_ylabel("Pearson r of the pair")
    if 1 < len(tints) <= len(PALETTE):
        shared_legend(figure)
    return figure


def _ticks(axes: Axes, explanation: str) -> None:
    if explanation == "same_publication":
        axes.set_xticks([0, 1], ["different", "same"])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=explanation == "earlier_year", min_n_ticks=1))
        axes.ticklabel_format(axis="x", useOffset=False)
