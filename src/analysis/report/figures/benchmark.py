"""The benchmark's figures: accuracy by trait, accuracy by score, and how alike the scores are."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.evaluation.benchmark import ONE_WINNER, TWO_WINNERS
from analysis.report.figures.common import forest, forest_height, heat_map
from analysis.report.figures.ensemble import with_every
from analysis.report.style import BLUE, PALE, WIDTH, colours, panels, shared_legend, shorten
from analysis.stats import cluster_correlations

_AXIS = {"auc": "AUC, adjusted for ancestry", "r2": "Incremental R²"}
_NO_EFFECT = {"auc": 0.5, "r2": 0.0}
_MARKS = {ONE_WINNER: " *", TWO_WINNERS: " †"}
_MOST_SCORES = 60
_MOST_COLOURS = 12


def accuracy_forests(marked: pd.DataFrame) -> Figure:
    """Draw a panel for each trait, best score on top. Order and marks are those of its first cohort."""
    traits = dict(list(marked.groupby("trait", sort=False)))
    cohorts = colours(marked["cohort"])
    longest = min(_MOST_SCORES, max(rows["score"].nunique() for rows in traits.values()))
    height = forest_height(round(longest * (0.7 + 0.3 * len(cohorts))))
    figure, axes = panels(list(traits), height=height, most_columns=3)
    for trait, rows in traits.items():
        first = rows[rows["cohort"] == rows["cohort"].iloc[0]].sort_values("rank")
        order = list(dict.fromkeys([*first["score"], *rows["score"]]))[:_MOST_SCORES]
        marks = dict(zip(first["score"], first["verdict"].map(_MARKS).fillna(""), strict=True))
        metric, by = rows["metric"].iloc[0], "cohort" if len(cohorts) > 1 else None
        panel, plain = axes[trait], longest > _MOST_COLOURS
        forest(
            panel, with_every(rows, "cohort", marked["cohort"], "score"), "score", by=by, order=order, one_colour=plain
        )
        panel.axvline(_NO_EFFECT[metric], color=PALE, linewidth=1, linestyle="--", zorder=0)
        panel.set_yticks(range(len(order)), [shorten(score, 22) + marks.get(score, "") for score in order])
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        panel.set_xlabel(_AXIS[metric])
    if len(cohorts) > 1:
        shared_legend(figure, "Cohort")
    return figure


def best_score_dots(ranking: pd.DataFrame) -> Figure:
    """Draw a row for each score and a dot for each trait of the first cohort, dark where that score is best."""
    import seaborn

    rows = ranking[ranking["rank"].notna()]
    rows = rows[rows["cohort"] == rows["cohort"].iloc[0]].assign(best=lambda rows: rows["rank"].isin([1]))
    by_score = rows.groupby("score", sort=False).agg(wins=("best", "sum"), place=("rank", "mean"))
    order = list(by_score.sort_values(["wins", "place"], ascending=[False, True]).index[:_MOST_SCORES])
    metrics = [metric for metric in _AXIS if metric in set(rows["metric"])]
    figure, axes = panels([_AXIS[metric] for metric in metrics], height=forest_height(len(order)), sharey=True)
    for metric, panel in zip(metrics, axes.values(), strict=True):
        part = rows[rows["metric"] == metric].sort_values("best")
        look = {"palette": {True: BLUE, False: PALE}, "jitter": False, "legend": False}
        seaborn.stripplot(part, x="estimate", y="score", hue="best", order=order, ax=panel, **look)
        panel.set(xlabel="", ylabel="", axisbelow=True)
        panel.set_yticks(range(len(order)), [f"{shorten(score)} ({by_score.at[score, 'wins']})" for score in order])
        panel.grid(axis="y", color="#EEEEEE")
        panel.tick_params(axis="y", length=0)
    return figure


def correlation_map(pairs: pd.DataFrame) -> Figure:
    """Draw the heat map in the order of its dendrogram. Scores that share no trait are clustered as if uncorrelated."""
    from seaborn.matrix import dendrogram

    half = pairs.pivot(index="score", columns="other", values="correlation")
    correlations = half.combine_first(half.T)
    common = correlations.count().nlargest(_MOST_SCORES).index
    matrix = correlations.loc[common, common].mask(np.eye(len(common), dtype=bool), 1)
    side = min(WIDTH - 1.5, 2.4 + 0.3 * len(matrix))
    figure = Figure(figsize=(side + 1.5, side + 0.6))
    above, cells = figure.subplots(2, height_ratios=[1, 5])
    tree = dendrogram(matrix, linkage=cluster_correlations(matrix.fillna(0)), label=False, ax=above)
    ordered = matrix.iloc[tree.reordered_ind, tree.reordered_ind]
    negative = bool((ordered < 0).any(axis=None))
    image = heat_map(cells, ordered, limits=None if negative else (0, 1), diverging=negative)
    figure.colorbar(image, ax=[above, cells], label="Mean Pearson r", shrink=0.6)
    return figure
