"""These figures show cases found, odds ratios by band, and risk by age."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from analysis.evaluation.incidence import BANDS, HIGH, INTERMEDIATE, LOW
from analysis.evaluation.rare_variants import CARRIERS, TOP
from analysis.report.figures.common import as_percent, forest
from analysis.report.style import BLUE, GREY, SKY, TEAL, VERMILION, panels, shared_legend

_GROUPS = {
    CARRIERS: ("Carriers", VERMILION),
    TOP: ("Top scores", BLUE),
    HIGH: ("High band", SKY),
    INTERMEDIATE: ("Intermediate band", GREY),
    LOW: ("Low band", TEAL),
}


def _by_cohort(table: pd.DataFrame, height: float) -> tuple[Figure, Iterator[tuple[pd.DataFrame, Axes]]]:
    parts = {f"{trait} in {cohort}": rows for (trait, cohort), rows in table.groupby(["trait", "cohort"], sort=False)}
    figure, axes = panels(list(parts), height=height)
    return figure, zip(parts.values(), axes.values(), strict=True)


def cases_found(found: pd.DataFrame) -> Figure:
    """Draw the share of cases that each test finds, under the ratio of the two."""
    figure, drawn = _by_cohort(found, 2.8)
    for rows, axes in drawn:
        rows, places = rows[::-1], np.arange(len(rows))
        for who, shift in ((CARRIERS, -0.2), (TOP, 0.2)):
            label, tint = _GROUPS[who]
            axes.bar(places + shift, rows[f"{who}_share"], 0.38, color=tint, label=label)
        tallest = rows[[f"{CARRIERS}_share", f"{TOP}_share"]].max(axis=1)
        for place, height, ratio in zip(places, tallest, rows["estimate"], strict=True):
            axes.annotate(f"{ratio:.1f}×", (place + 0.2, height), (0, 3), textcoords="offset points", ha="center")
        axes.set_xticks(places, rows["diagnosed"])
        margin = 0.6 + (len(places) == 1) / 2
        axes.set(xlabel="Diagnosed", ylabel="Share of cases found", xlim=(-margin, places[-1] + margin))
        axes.margins(y=0.15)
        axes.yaxis.set_major_formatter(as_percent)
    shared_legend(figure)
    return figure


def band_odds(odds: pd.DataFrame) -> Figure:
    """Draw carriers and non-carriers side by side in each band of the score."""
    figure, drawn = _by_cohort(odds, 2.4)
    for rows, axes in drawn:
        forest(axes, rows[:0], "band", reference=1, order=BANDS[::-1])
        for carrier, label, tint, shift in ((True, "Carriers", VERMILION, -0.15), (False, "Non-carriers", GREY, 0.15)):
            part = rows[rows["carrier"] == carrier]
            places = pd.Index(BANDS[::-1]).get_indexer(part["band"]) + shift
            axes.hlines(places, part["ci_low"], part["ci_high"], color=tint, linewidth=1.2)
            axes.scatter(part["estimate"], places, color=tint, s=18, zorder=3, label=label)
        axes.set(xscale="log", xlabel="Odds ratio", ylabel="Band of the score")
        wide = np.ptp(np.log10(axes.get_xlim())) > 2.2
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    shared_legend(figure)
    return figure


def incidence_curves(curves: pd.DataFrame) -> Figure:
    """Draw a line through each group's points, with intervals for the matched groups or else for the bands."""
    figure, drawn = _by_cohort(curves, 3.2 if curves["trait"].nunique() < 7 else 2)
    shaded = (CARRIERS, TOP) if curves["who"].isin([CARRIERS, TOP]).any() else BANDS
    for rows, axes in drawn:
        for who, (label, tint) in _GROUPS.items():
            line, main = rows[rows["who"] == who].sort_values("age"), who in shaded
            if len(line):
                axes.plot(
                    line["age"], line["estimate"], ".-", color=tint, label=label, lw=1 + 0.8 * main, zorder=2 + main
                )
            if main:
                axes.fill_between(line["age"], line["ci_low"], line["ci_high"], color=tint, alpha=0.12, linewidth=0)
            if main and len(line) == 1:
                axes.vlines(line["age"], line["ci_low"], line["ci_high"], color=tint, alpha=0.4)
        axes.set(xlabel="Age", ylabel="Cumulative incidence", ylim=(0, None))
        axes.yaxis.set_major_formatter(as_percent)
    shared_legend(figure)
    return figure
