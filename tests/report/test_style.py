import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from analysis.report.style import canvas, panels, save_figure, shared_legend


def test_our_style_holds_for_our_figures_and_not_for_a_students():
    drawn = []

    def draw():
        figure, axes = canvas()
        drawn.append(axes.set_xlabel(r"A user's $\name$"))
        return figure

    save_figure(draw, io.BytesIO(), io.BytesIO())
    assert not drawn[0].get_parse_math() and drawn[0].get_fontsize() == 9

    own = Figure().subplots()
    own.loglog([1e-3, 1], [1e-3, 1])
    assert all(label.get_parse_math() for label in own.get_xticklabels())
    assert all(mpl.rcParams[name] == mpl.rcParamsDefault[name] for name in ("font.size", "axes.spines.top"))


@pytest.mark.parametrize("shared", [False, True])
def test_the_pieces_for_a_phone_hold_all_of_a_figure_and_give_each_panel_its_ticks(shared):
    def draw():
        figure, grid = panels(list("abcde"), sharex=shared, sharey=shared)
        for axes in grid.values():
            axes.plot([0, 1000], ["a long name", "another"], label="line")
        figure.supxlabel("Across")
        figure.supylabel("Up")
        shared_legend(figure)
        return figure

    png = io.BytesIO()
    _, pieces = save_figure(draw, png, io.BytesIO())
    ink = np.array(Image.open(png).convert("L")) < 200
    for left, top, width, height, *_ in pieces:
        ink[max(top, 0) : top + height, max(left, 0) : left + width] = False
    assert not ink.any()
    assert max(piece[2] + piece[4] for piece in pieces) < 0.45 * ink.shape[1]
    borrowed = 3 + 2 if shared else 0  # three panels lack ticks at their left, and two below
    assert len(pieces) == 5 + 5 + 2 + borrowed
