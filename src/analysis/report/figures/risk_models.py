"""These figures show the risk models and the diagnostic test."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from analysis.evaluation.risk.added_value import GAINS
from analysis.evaluation.risk.models import LADDER_ORDER
from analysis.report.figures.common import forest, forest_height, heat_map
from analysis.report.figures.ensemble import with_every
from analysis.report.style import BLUE, GREY, INK, ORANGE, PALE, colours, panels, shared_legend, shorten

_MOST_SERIES = 4  # traits whose intervals fit side by side in one row
_MOST_SCORES = 20
_MODELS = {"full": INK, "covariates only": ORANGE, "score": BLUE}


def _by_trait(
    table: pd.DataFrame, height: float = 2.5, **shared: bool
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    traits = list(table["trait"].unique())
    many = len(traits) > 12
    figure, grid = panels(traits, columns=3, height=min(height, 1.7) if many else height, **shared)
    for axes in grid.values():
        axes.locator_params(nbins=4)
        axes.set_title(axes.get_title("left"), fontsize=7 if many else 10)
    return figure, [(axes, table[table["trait"] == trait]) for trait, axes in grid.items()]


def _finished(figure: Figure, x: str, y: str = "", legend: str | None = None) -> Figure:
    figure.supxlabel(x)
    if y:
        figure.supylabel(y)
    shared_legend(figure, legend)
    return figure


def _plain_logarithms(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def ladder_forests(ladder: pd.DataFrame) -> Figure:
    order = [name for name in LADDER_ORDER if name in set(ladder["model"])]
    figure, grid = _by_trait(ladder, forest_height(len(order)) + 0.5, sharey=True, sharex=True)
    for axes, rows in grid:
        forest(axes, with_every(rows, "cohort", ladder["cohort"], "model"), "model", by="cohort", order=order)
    return _finished(figure, "AUC on test people", legend="Cohort")


def gain_forests(gains: pd.DataFrame) -> Figure:
    """Draw a panel for each trait and measure, with a row for each score and a colour for each cohort."""
    parts = {f"{trait}: {GAINS[metric]}": rows for (trait, metric), rows in gains.groupby(["trait", "metric"])}
    longest = min(gains.groupby("trait")["score"].nunique().max(), _MOST_SCORES)
    figure, grid = panels(list(parts), columns=2, height=forest_height(longest) + 0.5)
    for axes, rows in zip(grid.values(), parts.values(), strict=True):
        own = gains[gains["trait"] == rows["trait"].iloc[0]]
        order = own.groupby("score")["estimate"].mean().nlargest(_MOST_SCORES).index
        forest(
            axes, with_every(rows, "cohort", gains["cohort"], "score"), "score", by="cohort", reference=0, order=order
        )
        axes.locator_params(axis="x", nbins=4)
    return _finished(figure, "Gain over the clinical score", legend="Cohort")


def importance_maps(importance: pd.DataFrame) -> Figure:
    titles = {"Share of the weight": "share", "AUC lost without it": "estimate"}
    traits, groups = importance["trait"].unique(), importance["features"].unique()
    figure, grid = panels(list(titles), height=1.1 + 0.25 * len(traits), sharey=True)
    for axes, column in zip(grid.values(), titles.values(), strict=True):
        matrix = importance.pivot(index="trait", columns="features", values=column).loc[traits, groups].astype(float)
        heat_map(axes, matrix, limits=(0, max(0.01, matrix.max().max())), digits=2 if column == "share" else 3)
    return figure


def calibration_panels(bins: pd.DataFrame) -> Figure:
    figure, grid = _by_trait(bins)
    palette = colours(bins["cohort"])
    for axes, rows in grid:
        for cohort, own in rows.groupby("cohort", sort=False):
            axes.plot(own["predicted"], own["observed"], "o-", markersize=3, color=palette[str(cohort)], label=cohort)
        axes.axline((0, 0), slope=1, color=PALE, linewidth=1, linestyle="--", zorder=0)
    return _finished(figure, "Predicted risk", "Share who are cases", "Cohort")


def calibration_forests(table: pd.DataFrame) -> Figure:
    """Draw a row per cohort and ancestry. With many traits, each is a dot without its interval."""
    rows = table.dropna(subset="estimate").assign(label=lambda rows: rows["cohort"] + ", " + rows["group"])
    order = [label for _, own in rows.groupby("cohort", sort=False) for label in own["label"].unique()]
    few = rows["trait"].nunique() <= _MOST_SERIES
    titles = {"Slope (below 1: too extreme)": ("slope", 1), "In the large (below 0: too high)": ("in_the_large", 0)}
    figure, grid = panels(list(titles), height=forest_height(len(order) * 3 // 2), sharey=True)
    for axes, (metric, perfect) in zip(grid.values(), titles.values(), strict=True):
        own = rows[rows["metric"] == metric]
        if few and len(own):
            forest(
                axes,
                with_every(own, "trait", rows["trait"], "label"),
                "label",
                by="trait",
                reference=perfect,
                order=order,
            )
        else:
            dots = own.assign(ci_low=own["estimate"], ci_high=own["estimate"])
            forest(axes, dots, "label", reference=perfect, order=order, one_colour=True)
    shared_legend(figure, "Trait")
    return figure


def absolute_risk_panels(risks: pd.DataFrame) -> Figure:
    risks = risks.assign(age=[f"{age:g}" if age == age else "their own" for age in risks["age"]])
    figure, grid = _by_trait(risks, sharex=True)
    palette = colours(risks["age"])
    for axes, rows in grid:
        for age, own in rows.groupby("age", sort=False):
            axes.plot(own["percentile"], own["risk"], color=palette[str(age)], label=age)
            axes.fill_between(
                own["percentile"], own["risk_low"], own["risk_high"], color=palette[str(age)], alpha=0.15, lw=0
            )
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(figure, "Percentile of the score", "Risk", "Age")


def decision_panels(curves: pd.DataFrame) -> Figure:
    figure, grid = _by_trait(curves)
    for axes, rows in grid:
        for model, own in rows.groupby("model", sort=False):
            axes.plot(own["threshold"], own["net_benefit"], ".-", markersize=3, color=_MODELS[str(model)], label=model)
        everyone = rows.dropna(subset="treat_all").sort_values("threshold")
        axes.plot(everyone["threshold"], everyone["treat_all"], color=GREY, linestyle=":", label="act on everyone")
        axes.axhline(0, color=PALE, linewidth=1, label="act on nobody")
        best = max(0.01, rows["net_benefit"].max())
        axes.set(ylim=(-0.2 * best, 1.15 * best), xscale="log")
        axes.set_xticks([0.003, 0.01, 0.03, 0.1, 0.3], ["0.3%", "1%", "3%", "10%", "30%"])
        axes.xaxis.set_minor_locator(NullLocator())
    return _finished(figure, "Risk from which one would act", "Net benefit per person")


def cutoff_panels(results: pd.DataFrame, target: float) -> Figure:
    """Draw the DOR of each model against the size of the top group, for everyone."""
    figure, grid = _by_trait(results, sharex=True, sharey=True)
    tops = sorted(results["top"].unique())
    for axes, rows in grid:
        for place, (model, tint) in enumerate(_MODELS.items()):
            if len(own := rows[rows["model"] == model]):
                x = own["top"].map(tops.index) + 0.16 * (place - 1)
                axes.vlines(x, own["ci_low"], own["ci_high"], color=tint, linewidth=0.8, alpha=0.6)
                axes.plot(x, own["estimate"], "o-", markersize=3, linewidth=1, color=tint, label=model)
        axes.axhline(target, color=PALE, linewidth=1, linestyle="--", zorder=0)
        axes.set_xticks(range(len(tops)), [f"{top:g}" for top in tops])
    grid[0][0].set_yscale("log")
    _plain_logarithms(grid[0][0].yaxis)
    return _finished(figure, "Top group, in percent", "Diagnostic odds ratio", "Model")


def ancestry_forests(chosen: pd.DataFrame, target: float) -> Figure:
    """Draw a panel per cohort, a row per trait with its top group, and a colour per ancestry."""
    rows = chosen.dropna(subset="estimate")
    by_cohort = chosen.drop_duplicates(["trait", "cohort"]).groupby("trait")["top"]
    tops = by_cohort.agg(lambda each: "/".join(f"{top:g}" for top in (each if each.nunique() > 1 else each[:1])))
    rows = rows.assign(label=[f"{shorten(trait, 25 - len(tops[trait]))}, {tops[trait]}%" for trait in rows["trait"]])
    order = list(rows["label"].unique())
    per_row = rows.groupby(["cohort", "trait"]).size().max()
    height = forest_height(len(order) * (1 + per_row) // 2) + 0.4
    figure, grid = panels(list(rows["cohort"].unique()), columns=4, height=height, sharex=True, sharey=True)
    for cohort, axes in grid.items():
        own = with_every(rows[rows["cohort"] == cohort], "group", rows["group"], "label")
        forest(axes, own, "label", by="group", reference=target, order=order)
        for row in range(0, len(order), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=BLUE, alpha=0.06, linewidth=0, zorder=0)
    axes.set_xscale("log")
    _plain_logarithms(axes.xaxis)
    return _finished(figure, "Diagnostic odds ratio on test people", legend="Ancestry")
