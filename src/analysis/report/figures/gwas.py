"""Manhattan, QQ and forest plots of GWAS and their meta-analyses."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.genetics.gwas.signals import GENOME_WIDE
from analysis.report.figures.common import forest, forest_height
from analysis.report.style import BLUE, GREY, INK, PALE, SKY, VERMILION, colours, panels, shared_legend, shorten

_LINEAR_UP_TO = 10
_LABEL = "−log₁₀ p"


def manhattan(axes: Axes, table: pd.DataFrame) -> None:
    """Draw chrom, pos and neg_log10_p, with variants in order and evenly spaced. Hidden points are left out.

    In a table that was thinned, `stands_for` counts the variants whose room each row takes.
    """
    codes, names = pd.factorize(table["chrom"].astype(str).str.zfill(3), sort=True)
    order = np.lexsort((table["pos"].to_numpy(float), codes))
    room = table["stands_for"].to_numpy()[order] if "stands_for" in table else np.ones(len(order))
    chromosome, x = codes[order], np.cumsum(room) / max(room.sum(), 1)
    y = table["neg_log10_p"].to_numpy(float)[order]
    drawn = ~pd.DataFrame({"x": np.round(x * 400), "y": np.round(y * 8)}).duplicated().to_numpy()
    for parity, tint in enumerate((BLUE, SKY)):
        own = drawn & (chromosome % 2 == parity)
        axes.plot(x[own], y[own], ".", markersize=2.5, color=tint, rasterized=True)
    axes.axhline(GENOME_WIDE, color=VERMILION, linewidth=0.8, linestyle="--")
    step = 1 if len(names) <= 12 else 3
    middles = pd.Series(x).groupby(chromosome).agg(["min", "max"]).mean(axis=1).to_numpy()
    axes.set_xticks(middles[::step], names.str.lstrip("0")[::step])
    axes.set_xlim(-0.01, 1.01)
    _p_value_axis(axes, np.nanmax(y, initial=GENOME_WIDE))


def _p_value_axis(axes: Axes, highest: float) -> None:
    """One strong locus would flatten all the others, so the top of the axis is logarithmic."""
    if highest > 3 * _LINEAR_UP_TO:
        axes.set_yscale("symlog", linthresh=_LINEAR_UP_TO)
        upper = (20, 30, 50, 100) if highest < 150 else (30, 100, 300, 1000, 3000, 10_000)
        ticks = [tick for tick in (0, 5, 10, *upper) if tick <= 1.1 * highest]
        axes.set_yticks(ticks, [str(tick) for tick in ticks])
    axes.set_ylim(0, 1.1 * highest)


def manhattan_plots(points: pd.DataFrame) -> Figure:
    """Draw a panel for each trait's `manhattan_points`, and name their cohort and ancestry if they have one."""
    by_trait = points.groupby("trait", sort=False)
    figure, grid = panels(list(by_trait.groups), height=2.1, most_columns=3 if by_trait.ngroups == 3 else 2)
    for trait, rows in by_trait:
        manhattan(grid[trait], rows)
        if "cohort" in rows:
            grid[trait].set_title(_group_name(rows), loc="right", fontweight="normal", fontsize=8)
    figure.supxlabel("Chromosome")
    figure.supylabel(_LABEL)
    return figure


def qq_plots(points: pd.DataFrame) -> Figure:
    """Draw a panel for each trait, with a line for the `qq_points` of each cohort and ancestry."""
    points = points.dropna(subset="observed")
    by_trait = points.groupby("trait", sort=False)
    figure, grid = panels(list(by_trait.groups), height=2.4)
    palette, dashes = colours(points["ancestry"]), dict(zip(points["cohort"].unique(), cycle(["-", "--", ":", "-."])))
    for trait, rows in by_trait:
        axes, groups = grid[trait], list(rows.groupby(["cohort", "ancestry"], sort=False))
        first = groups[0][1]
        axes.fill_between(first["expected"], first["band_low"], first["band_high"], color=PALE, alpha=0.5, linewidth=0)
        axes.plot(first["expected"], first["expected"], color=GREY, linewidth=0.8)
        for (cohort, ancestry), line in groups:
            style: dict[str, Any] = {
                "label": _group_name(line),
                "color": palette[ancestry],
                "linestyle": dashes[cohort],
            }
            axes.plot(line["expected"], line["observed"], linewidth=1.2, **style)
        _p_value_axis(axes, max(rows["observed"].max(), first["expected"].max() + 0.7))
    figure.supxlabel(f"Expected {_LABEL}")
    figure.supylabel(f"Observed {_LABEL}")
    shared_legend(figure)
    return figure


def lead_variants(estimates: pd.DataFrame) -> Figure:
    """Draw a forest plot for each trait, of each `study` at one `variant`. The last row is their meta-analysis."""
    by_trait = estimates.groupby("trait", sort=False)
    figure, grid = panels(list(by_trait.groups), height=forest_height(int(by_trait.size().max())))
    for trait, rows in by_trait:
        forest(grid[trait], rows, "study", reference=0, one_colour=True)
        pooled = rows.iloc[-1]
        grid[trait].hlines(len(rows) - 1, pooled["ci_low"], pooled["ci_high"], INK, linewidth=1.6, zorder=4)
        grid[trait].scatter(pooled["estimate"], len(rows) - 1, color=INK, marker="D", s=26, zorder=5)
        grid[trait].set_xlabel(f"Effect of {shorten(rows['variant'].iloc[0])}")
    return figure


def _group_name(rows: pd.DataFrame) -> str:
    return shorten(f"{rows['cohort'].iloc[0]} ({rows['ancestry'].iloc[0]})")
