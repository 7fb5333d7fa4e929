"""People in the space of principal components, and distances between groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.common import heat_map, scatter
from analysis.report.style import canvas, colours, panels, shared_legend


def pc_map(points: pd.DataFrame, *, same_axes: bool) -> Figure:
    """Draw a panel for each cohort, from rows of cohort, ancestry, pc1 and pc2."""
    figure, axes = panels(list(points["cohort"].unique()), columns=4, height=2.7, sharex=same_axes, sharey=same_axes)
    for name, own in points.groupby("cohort"):
        scatter(axes[str(name)], own, "pc1", "pc2", "ancestry")
        axes[str(name)].locator_params(nbins=4)
    figure.supxlabel("PC 1")
    figure.supylabel("PC 2")
    shared_legend(figure)
    for dot in (handle for legend in figure.legends for handle in legend.legend_handles if handle):
        dot.set(sizes=[30], alpha=1)
    return figure


def painted_chromosomes(copies: pd.DataFrame) -> Figure:
    """Draw a bar per chromosome, from rows of chrom, pos, ancestry, and the `true` and `inferred` copies."""
    chromosomes, palette = sorted(set(copies["chrom"]), key=int), colours(copies["ancestry"])
    columns = {"True": "true", "Inferred from unphased genotypes": "inferred"}
    figure, grid = panels(list(columns), height=0.8 + 0.33 * max(len(chromosomes), 3), sharex=True, sharey=True)
    for axes, column in zip(grid.values(), columns.values(), strict=True):
        for row, chrom in enumerate(chromosomes):
            wide = copies[copies["chrom"] == chrom].pivot_table(column, "pos", "ancestry")
            mb, top = wide.index.to_numpy() / 1e6, np.full(len(wide), row - 0.38)
            edges = np.concatenate([mb[:1], (mb[1:] + mb[:-1]) / 2, mb[-1:]])
            for ancestry, count in wide.items():
                bottom, top = top, top + 0.38 * count.to_numpy()
                axes.stairs(top, edges, baseline=bottom, fill=True, color=palette[ancestry], label=ancestry, lw=0)
        axes.set(xlabel="Position (Mb)", ylim=(len(chromosomes) - 0.5, -0.5))
        axes.set_yticks(range(len(chromosomes)), chromosomes)
    figure.supylabel("Chromosome")
    shared_legend(figure)
    return figure


def fst_map(fst: pd.DataFrame) -> Figure:
    """Draw the lower triangle, from rows of first, second and fst."""
    matrix = fst.pivot(index="second", columns="first", values="fst")
    figure, axes = canvas(1.9 + 0.22 * len(matrix), min(9, 3.5 + 0.45 * len(matrix)))
    heat_map(axes, matrix.clip(lower=0), label="Fst", digits=3)
    return figure
