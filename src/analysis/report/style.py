"""Every figure has one look: a colour-blind-safe palette, with fixed colours for ancestries and methods."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from PIL import Image

from analysis.report.stacking import stacked

# Okabe and Ito's palette, then Paul Tol's muted one.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INDIGO, WINE, OLIVE, TEAL, ROSE = "#332288", "#882255", "#999933", "#44AA99", "#CC6677"
INK, GREY, PALE = "#222222", "#777777", "#BBBBBB"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, INDIGO, WINE, OLIVE, TEAL, ROSE)
WIDTH = 9.0  # inches: the report's column
_DPI = 130
_CSS_PIXELS_PER_INCH = 96

_FIXED = {
    "EUR": BLUE,
    "AFR": ORANGE,
    "EAS": GREEN,
    "AMR": VERMILION,
    "SAS": PURPLE,
    "CSA": PURPLE,
    "MID": SKY,
    "admixed": OLIVE,
    "all": INK,
    "unassigned": PALE,
    "ensemble": INK,
    "consensus": INK,
    "pt": GREY,
    "maxct": OLIVE,
    "sct": ORANGE,
    "lassosum2": PURPLE,
    "ldpred2": BLUE,
    "ldpred2_auto": SKY,
    "prscs": GREEN,
    "prscsx": TEAL,
    "sbayesrc": VERMILION,
    "joint": ROSE,
    "nps": INDIGO,
    "polypred": WINE,
}

# Set only while one of our figures is drawn, so that a student's own plots look as they do anywhere.
_LOOK: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=list(PALETTE)),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # left to itself, every drawing measures all the ticks to place a title
    "axes.edgecolor": GREY,
    "figure.constrained_layout.use": True,
    "figure.figsize": (WIDTH, 3.6),
    "figure.labelsize": 9,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "text.hinting": "no_hinting",
    "text.parse_math": False,  # a dollar sign in a user's name stays text
}


def colour(name: str) -> str:
    """Return the same colour for a name in every figure. `DISCOVERY/SCORE` takes its score's."""
    name = str(name).rpartition("/")[2]
    return _FIXED.get(name) or PALETTE[hashlib.sha256(name.encode()).digest()[0] % len(PALETTE)]


def colours(names: Iterable[str]) -> dict[str, str]:
    """Return fixed colours where names have them, and distinct ones for the rest."""
    names = list(dict.fromkeys(names))
    free = [each for each in PALETTE if each not in {_FIXED.get(name) for name in names}] or list(PALETTE)
    others = [name for name in names if name not in _FIXED]
    return {name: _FIXED.get(name) or free[others.index(name) % len(free)] for name in names}


@mpl.rc_context(_LOOK)
def canvas(height: float = 3.6, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots()


@mpl.rc_context(_LOOK)
def panels(
    names: Sequence[str],
    *,
    columns: int = 3,
    most_columns: int = 6,
    height: float = 2.6,
    sharex: bool = False,
    sharey: bool = False,
) -> tuple[Figure, dict[str, Axes]]:
    """Make a grid of titled panels, with one more column if they are many. `height` is of a row, in inches."""
    names = list(names)
    columns = max(1, min(columns + (len(names) > 12), most_columns, len(names)))
    rows = max(1, math.ceil(len(names) / columns))
    columns = max(1, math.ceil(len(names) / rows))
    figure = Figure(figsize=(WIDTH if columns > 1 else 0.7 * WIDTH, height * rows + 0.3))
    grid = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey).ravel()
    for name, axes in zip(names, grid, strict=False):
        axes.set_title(shorten(name, 100 // columns))
    for position in range(len(names), len(grid)):
        grid[position].set_visible(False)
        grid[position - columns].tick_params(labelbottom=True)
    return figure, dict(zip(names, grid, strict=False))


def shorten(name: object, length: int = 28) -> str:
    text = str(name)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2 - 1) :]}"


@mpl.rc_context(_LOOK)
def shared_legend(figure: Figure, title: str | None = None) -> None:
    """Draw one legend beside all the panels."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside right upper", title=title, alignment="left")


@mpl.rc_context(_LOOK)
def save_figure(
    draw: Callable[..., Figure] | Figure, png: IO[bytes], pdf: IO[bytes], *data: object
) -> tuple[int, list[list[int]]]:
    """Draw in our style, and write both forms reproducibly.

    Return the width at which to show it, in CSS pixels, and the pieces in which a phone stacks it.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    figure = draw(*data) if callable(draw) else draw
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() != "linear":  # these scales write their own tick labels as maths
                for label in axis.get_ticklabels(which="both"):
                    Text.set_parse_math(label, True)
    figure.set_dpi(_DPI)
    drawing = FigureCanvasAgg(figure)
    drawing.draw()
    picture = Image.frombuffer("RGBA", drawing.get_width_height(), drawing.buffer_rgba()).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "PNG")
    pieces = stacked(figure)
    figure.set_layout_engine("none")  # the layout just computed serves the PDF too
    figure.set_dpi(200)  # of any part that is not drawn as vectors
    FigureCanvasPdf(figure).print_pdf(pdf, metadata={"CreationDate": None})  # savefig would draw it twice
    return round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH), pieces
