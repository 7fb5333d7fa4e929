"""Plots that several stages share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.report.style import BLUE, PALE, colour, colours, shorten

_MOST_ANNOTATED_CELLS = 150
_MOST_LARGE_POINTS = 300


def as_percent(share: float, _position: float | None = None) -> str:
    """Return a tick label with no more decimals than it needs."""
    return f"{100 * share:.3g}%"


def forest_height(rows: int) -> float:
    """Return the height, in inches, at which this many rows stay legible."""
    return 0.9 + 0.19 * max(rows, 3)


def forest(
    axes: Axes,
    table: pd.DataFrame,
    label: str,
    *,
    by: str | None = None,
    reference: float | None = None,
    order: Sequence[str] | None = None,
    one_colour: bool = False,
) -> None:
    """Draw `estimate`, `ci_low` and `ci_high` in a row for each `label`, with the series of `by` side by side."""
    rows = {name: position for position, name in enumerate(dict.fromkeys(table[label] if order is None else order))}
    table = table[table[label].isin(rows)]
    series = list(table.groupby(by, sort=False, observed=True)) if by else [(None, table)]
    palette = colours(str(name) for name, _ in series)
    for number, (name, part) in enumerate(series):
        y = np.array([rows[each] for each in part[label]]) + 0.7 * ((number + 0.5) / len(series) - 0.5)
        tint = [palette[str(name)] if by else BLUE if one_colour else colour(each) for each in part[label]]
        axes.hlines(y, part["ci_low"].astype(float), part["ci_high"].astype(float), colors=tint, linewidth=1.2)
        axes.scatter(part["estimate"].astype(float), y, color=tint, s=16, zorder=3, label=name)
    if reference is not None:
        axes.axvline(reference, color=PALE, linewidth=1, linestyle="--", zorder=0)
    axes.set_yticks(range(len(rows)), [shorten(name) for name in rows])
    axes.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def heat_map(
    axes: Axes,
    matrix: pd.DataFrame,
    *,
    label: str | None = None,
    limits: tuple[float, float] | None = None,
    diverging: bool = False,
    digits: int = 2,
) -> Any:
    """Draw a matrix, and return its mesh. Cells carry their values while they fit, and `label` adds a colour bar."""
    import seaborn

    values = matrix.to_numpy(float, na_value=np.nan)
    low, high = limits or ((-1, 1) if diverging else (None, None) if np.isfinite(values).any() else (0, 1))
    seaborn.heatmap(
        values,
        ax=axes,
        cmap="RdBu_r" if diverging else "Blues",
        vmin=low,
        vmax=high,
        annot=values.size <= _MOST_ANNOTATED_CELLS,
        fmt=f"z.{digits}f",
        annot_kws={"fontsize": 7, "in_layout": False},
        cbar=False,
        xticklabels=False,
        yticklabels=False,
    )
    size, names = 8 if max(values.shape) <= 30 else 6, [shorten(name, 20) for name in matrix.columns]
    upright = sum(map(len, names)) > 24
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90 if upright else 0, fontsize=size)
    axes.set_yticks(np.arange(len(matrix)) + 0.5, [shorten(name) for name in matrix.index], fontsize=size)
    axes.tick_params(length=0)
    if label:
        axes.figure.colorbar(axes.collections[-1], ax=axes, label=label, shrink=0.8)
    return axes.collections[-1]


def histogram(
    axes: Axes, bars: pd.DataFrame, *, color: str = BLUE, label: str | None = None, fill: bool = True
) -> None:
    """Draw the bars of one group from the gate's `histogram`."""
    if len(bars):
        edges = [*bars["left"], bars["right"].iloc[-1]]
        if fill:
            axes.stairs(bars["density"], edges, color=color, fill=True, alpha=0.25)
        axes.stairs(bars["density"], edges, color=color, label=label, linewidth=1 if fill else 1.4)


def scatter(axes: Axes, points: pd.DataFrame, x: str, y: str, by: str | None = None) -> None:
    """Draw the gate's `points`, with a colour for each value of `by`."""
    size, opacity = (22, 0.8) if len(points) <= _MOST_LARGE_POINTS else (5, 0.5)
    groups = {str(name): rows for name, rows in points.groupby(by, observed=True)} if by else {"": points}
    palette = colours(groups) if by else {"": BLUE}
    for name, rows in groups.items():
        look: dict[str, Any] = {"s": size, "alpha": opacity, "color": palette[name], "linewidths": 0}
        axes.scatter(rows[x], rows[y], label=name or None, rasterized=True, **look)
