"""Figures of LD, heritability, polygenicity and the comparison of biobanks."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.report.figures.common import forest, forest_height, heat_map, histogram
from analysis.report.style import INK, PALE, colour, colours, panels, shared_legend, shorten

_QUANTITIES = {
    "polygenicity": ("Share of variants with an effect", None),
    "S": ("S", 0),
    "cross-ancestry rg": ("rg", 1),
}
_EFFECTS = "Effects at significant loci"


def ld_by_ancestry(decay: pd.DataFrame, squares: pd.DataFrame) -> Figure:
    """Draw the mean r² against distance in each store, then the r² of one stretch of variants in some of them."""
    by_store = squares.groupby("ld", sort=False)
    figure, grid = panels(["Decay of LD", *squares["ld"].unique()], height=2.7)
    lines, *maps = grid.values()
    for key, part in decay.groupby("ld"):
        lines.plot(part["kb"], part["r2"], color=colour(str(key)), label=key)
    lines.set(xlabel="Distance (kb)", ylabel="Mean r²", ylim=(0, None))
    lines.legend()
    for axes, (_, pairs) in zip(maps, by_store, strict=True):
        matrix = pairs.pivot_table("r2", "first", "second").rename(index=str, columns=str)
        heat_map(axes, matrix, limits=(0, 1), label="r²" if axes is maps[-1] else None).set_rasterized(True)
        axes.set(xlabel="Variant", ylabel="Variant", xticks=[], yticks=[])
    return figure


def heritability_by_gwas(table: pd.DataFrame) -> Figure:
    """Draw a panel per trait and a row per `gwas`, with `truth` where the table has it."""
    by_trait = table.groupby("trait", sort=False)
    figure, grid = panels(list(by_trait.groups), height=forest_height(int(by_trait.size().max())))
    for trait, rows in by_trait:
        _estimates(grid[trait], rows, "gwas", reference=0)
        grid[trait].set_xlabel("h², observed scale" if rows["observed_scale"].any() else "h²")
    shared_legend(figure)
    return figure


def architecture_by_trait(table: pd.DataFrame) -> Figure:
    """Draw a panel per `quantity`: polygenicity, S and the correlation between ancestries."""
    table = table[table["quantity"].isin(_QUANTITIES)]
    by_quantity = table.assign(label=table["trait"] + ", " + table["ancestry"]).groupby("quantity", sort=False)
    figure, grid = panels(list(by_quantity.groups), height=forest_height(int(by_quantity.size().max())))
    for quantity, rows in by_quantity:
        label, reference = _QUANTITIES[quantity]
        _estimates(grid[quantity], rows, "label", reference=reference)
        grid[quantity].set_xlabel(label)
        if quantity == "cross-ancestry rg":  # a ratio of noisy estimates can have an enormous interval
            low, high = grid[quantity].get_xlim()
            grid[quantity].set_xlim(max(low, -1.1), min(high, 2.1))
    shared_legend(figure)
    return figure


def _estimates(axes: Axes, rows: pd.DataFrame, label: str, reference: float | None) -> None:
    forest(axes, rows, label, reference=reference, one_colour=True)
    if "truth" in rows and rows["truth"].notna().any():
        axes.scatter(rows["truth"], pd.factorize(rows[label])[0], marker="|", s=90, color=INK, zorder=4, label="truth")


def biobanks(hits: pd.DataFrame, measurements: pd.DataFrame) -> Figure:
    """Draw effects in the `first` biobank against the `second`, then each measurement's histogram by cohort."""
    by_trait = measurements.groupby("trait", sort=False, observed=True)
    figure, grid = panels([*([_EFFECTS] if len(hits) else []), *by_trait.groups], height=2.8)
    if len(hits):
        axes, palette = grid[_EFFECTS], colours(hits["trait"])
        for trait, rows in hits.groupby("trait", sort=False):
            axes.scatter(rows["second"], rows["first"], s=12, color=palette[trait], label=shorten(trait, 16))
        axes.axline((0, 0), slope=1, color=PALE, linestyle="--", linewidth=1, zorder=0)
        for side, label in (("first", axes.set_ylabel), ("second", axes.set_xlabel)):
            studies = hits[f"{side}_study"].unique()
            label(f"Standardised effect in {shorten(studies[0], 16) if len(studies) == 1 else f'the {side} GWAS'}")
        if len(palette) <= 8:
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=8, handletextpad=0)
    palette = colours(measurements["cohort"])
    for trait, rows in by_trait:
        for cohort, bars in rows.groupby("cohort", sort=False, observed=True):
            histogram(grid[trait], bars, color=palette[cohort], label=shorten(cohort), fill=False)
        grid[trait].set(xlabel="Value", ylabel="Density")
        if grid[trait].has_data():
            grid[trait].legend()
    return figure
