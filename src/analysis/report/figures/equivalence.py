"""These figures show associations, ROC and calibration curves, and gaps to the reference score."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.evaluation.equivalence import COVARIATES_ALONE
from analysis.report.figures.common import forest, forest_height
from analysis.report.style import BLUE, GREY, INK, PALE, panels, shared_legend, shorten

_MOST_SCORES = 50
_METRICS = {"auc": "AUC", "scaled_brier": "Scaled Brier", "brier": "Brier", "r2": "R²"}


def association_forests(associations: pd.DataFrame) -> Figure:
    """Draw a panel per trait, strongest score on top, with the cohorts side by side."""
    figure, drawn = _forests(associations, "cohort", ascending=False)
    for rows, axes in drawn:
        disease = rows["metric"].iloc[0] == "or_per_sd"
        axes.axvline(1 if disease else 0, color=PALE, linewidth=1, linestyle="--", zorder=0)
        axes.set_xlabel("Odds ratio per SD" if disease else "SD of the trait per SD")
    shared_legend(figure, "Cohort")
    return figure


def contrast_forests(contrasts: pd.DataFrame, margins: Sequence[float]) -> Figure:
    """Draw each score's shortfall from the reference, over shaded regions of practical equivalence."""
    figure, drawn = _forests(contrasts.assign(metric=contrasts["metric"].map(_METRICS)), "metric", ascending=True)
    for _, axes in drawn:
        for margin in margins:
            axes.axvspan(-margin, margin, color=GREY, alpha=0.12, linewidth=0, zorder=0)
        axes.set_xlabel("Shortfall from the reference")
    shared_legend(figure, "Metric")
    return figure


def _forests(table: pd.DataFrame, by: str, *, ascending: bool) -> tuple[Figure, list[tuple[pd.DataFrame, Axes]]]:
    traits = dict(list(table.groupby("trait", sort=False)))
    longest = min(_MOST_SCORES, max(rows["score"].nunique() for rows in traits.values()))
    figure, axes = panels(list(traits), height=forest_height(longest), most_columns=3)
    for trait, rows in traits.items():
        first = rows[rows[by] == rows[by].iloc[0]].sort_values("estimate", ascending=ascending)
        order = list(dict.fromkeys([*first["score"], *rows["score"]]))[:_MOST_SCORES]
        # An empty row for each series keeps its colour the same in every panel.
        every_series = pd.DataFrame({by: table[by].unique(), "score": order[0]})
        forest(axes[trait], pd.concat([every_series, rows], ignore_index=True), "score", by=by, order=order)
        axes[trait].xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    return figure, [(rows, axes[trait]) for trait, rows in traits.items()]


def roc_and_calibration(curves: pd.DataFrame) -> Figure:
    """Draw two panels per disease, with a line per score."""
    traits = dict(list(curves.groupby("trait", sort=False)))
    names = [f"{trait}: {kind}" for trait in traits for kind in ("ROC", "calibration")]
    figure, axes = panels(names, columns=4 if 1 < len(traits) <= 6 else 3, height=2.4 if len(traits) > 1 else 3.4)
    for trait, rows in traits.items():
        roc, calibration = axes[f"{trait}: ROC"], axes[f"{trait}: calibration"]
        for curve, style in _styled(rows):
            roc.plot([0, *curve["false_positive_rate"]], [0, *curve["true_positive_rate"]], **style)
            calibration.plot(curve["predicted"], curve["observed"], **style)
        roc.set_title(shorten(trait, 20))
        calibration.set_title("calibration", fontweight="normal")
        roc.set(xlabel="False positive rate", ylabel="True positive rate")
        calibration.set(xlabel="Predicted risk", ylabel="Observed risk")
        for panel in (roc, calibration):
            panel.axline((0, 0), slope=1, color=PALE, linewidth=1, linestyle=":", zorder=0)
    return figure


def _styled(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict]]:
    for score, curve in rows.groupby("score", sort=False):
        alone = {"color": INK, "linestyle": "--", "zorder": 3}
        yield curve, {"linewidth": 1} | (alone if score == COVARIATES_ALONE else {"color": BLUE, "alpha": 0.4})
