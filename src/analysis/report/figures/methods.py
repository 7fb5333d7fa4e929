"""Figures about the PRS methods: their priors, the check against LD, tuning and convergence."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.report.figures.common import forest_height
from analysis.report.style import BLUE, GREY, PALE, VERMILION, colour, panels, shared_legend, shorten

_FOLLOWED = {"h2": "h²", "phi": "log₁₀ φ"}
_MOST_CHAINS = 5


def plot_priors(draws: pd.DataFrame, rules: pd.DataFrame) -> Figure:
    """Both tables have a column per method: effects drawn from its prior, and its estimate for each z of the index."""
    figure, grid = panels(["What the method expects", "What it does to one z-score"], height=2.9)
    expects, does = grid.values()
    edges = np.linspace(-6, 6, 62)
    for name in draws:
        shares = np.histogram(draws[name], edges)[0] / len(draws)
        expects.stairs(np.log10(np.maximum(shares, 1e-6)), edges, baseline=None, color=colour(name), linewidth=1.4)
    expects.set(xlabel="True effect, in standard errors", ylabel="log₁₀ share of variants", ylim=(-4, 0.1))
    does.axline((0, 0), slope=1, color=PALE, linewidth=1, linestyle="--")
    for name in rules:
        does.plot(rules.index, rules[name], color=colour(name), label=name)
    does.set(xlabel="Observed z", ylabel="Weight, in standard errors")
    shared_legend(figure)
    return figure


def plot_ld_check(variants: pd.DataFrame) -> Figure:
    figure, grid = panels(variants["trait"].unique().tolist(), height=2.2, sharex=True, sharey=True)
    for trait, axes in grid.items():
        rows = variants[variants["trait"] == trait]
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        for label, tint, part in (
            ("kept", BLUE, rows[~rows["dropped"]]),
            ("dropped", VERMILION, rows[rows["dropped"]]),
        ):
            axes.plot(part["sd_reference"], part["sd_implied"], ".", ms=2.5, color=tint, label=label, rasterized=True)
        axes.set(xlim=(0, 0.75), ylim=(0, 1), xticks=[0, 0.3, 0.6], yticks=[0, 0.5, 1])
    figure.supxlabel("Genotype SD in the LD reference")
    figure.supylabel("SD implied by the GWAS")
    shared_legend(figure)
    return figure


def plot_accuracy(fits: pd.DataFrame, untuned: Collection[str]) -> Figure:
    """Draw a panel for each trait, with each method's accuracy on the tuning people."""
    order = list(fits["score"].unique())
    figure, grid = panels(list(fits["trait"].unique()), height=forest_height(len(order)), sharey=True)
    for trait, axes in grid.items():
        own = fits[fits["trait"] == trait]
        faces = [colour(name) if name in untuned else "white" for name in own["score"]]
        edges = list(map(colour, own["score"]))
        axes.scatter(own["accuracy"], own["score"].map(order.index), facecolors=faces, edgecolors=edges, s=22)
        axes.set_yticks(range(len(order)), list(map(shorten, order)))
        axes.set_xlabel("Adjusted AUC" if own["metric"].iloc[0] == "auc" else "Incremental R²")
        axes.set_ylim(len(order) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", color=PALE, linewidth=0.4)
        axes.set_axisbelow(True)
        axes.locator_params(axis="x", nbins=4)
    return figure


def plot_tuning(curves: pd.DataFrame, metrics: dict[str, str]) -> Figure:
    figure, grid = panels(curves["trait"].unique().tolist(), height=2.3, sharex=True)
    for (trait, score), curve in curves.groupby(["trait", "score"], sort=False):
        axes, best = grid[str(trait)], curve[curve["chosen"].astype(bool)]
        axes.plot(curve["place"], curve["accuracy"], color=colour(str(score)), label=score, linewidth=1.2)
        axes.plot(best["place"], best["accuracy"], "o", color=colour(str(score)), ms=4)
        axes.set(xticks=[0, 1], xticklabels=["sparsest", "densest"])
        axes.set_ylabel("Adjusted AUC" if metrics[str(trait)] == "auc" else "Incremental R²")
        axes.yaxis.set_major_locator(MaxNLocator(4))
    shared_legend(figure)
    return figure


def plot_convergence(traces: pd.DataFrame) -> Figure:
    """Draw a panel per sampler, and in it a colour per trait."""
    figure, grid = panels(traces["score"].unique().tolist(), height=2.4)
    traits = traces["trait"].unique().tolist()
    for score, axes in grid.items():
        _plot_chains(axes, traces[traces["score"] == score].dropna(axis=1, how="all"), traits)
    if len(traits) <= 12:
        shared_legend(figure)
    return figure


def _plot_chains(axes: Axes, traces: pd.DataFrame, traits: list[str]) -> None:
    name = next((name for name in _FOLLOWED if name in traces), traces.columns[-1])
    chains = traces["chain"].unique()
    traces = traces[traces["chain"].isin(chains[:: -(-len(chains) // _MOST_CHAINS)])]
    for trait, rows in traces.groupby("trait", sort=False):
        lines = rows.set_index(["iteration", "chain"])[name].unstack()
        values = np.log10(lines.to_numpy()) if name == "phi" else lines.to_numpy()
        drawn = axes.plot(lines.index, values, color=f"C{traits.index(str(trait))}", linewidth=0.6)
        drawn[0].set_label(trait)
    if name == "h2":  # a chain's first draws can be far too large, and would flatten the rest
        settled = traces.loc[traces["iteration"] > traces["iteration"].max() // 20, name].max()
        axes.set_ylim(0, 1.25 * settled if settled > 0 else None)
    axes.set(xlabel="Iteration", ylabel=_FOLLOWED.get(name, name))
    axes.xaxis.set_major_locator(MaxNLocator(3))
