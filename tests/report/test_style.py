import io

import matplotlib as mpl
from matplotlib.figure import Figure

from analysis.report.style import canvas, save_figure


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
