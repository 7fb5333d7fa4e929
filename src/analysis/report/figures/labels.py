"""Respells the names in a finished figure."""

from collections.abc import Callable

from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter


def respell(figure: Figure, words: Callable[[str], str]) -> None:
    """Pass each title, legend entry, annotation and named tick through `words`."""
    legends, texts = list(figure.legends), list(figure.texts)
    for axes in figure.axes:
        legends += filter(None, [axes.get_legend()])
        texts += [each for each in axes.get_children() if isinstance(each, Text)]
        texts += [axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), FixedFormatter | FuncFormatter | StrCategoryFormatter):
                ticks = axis.get_majorticklocs()
                labels = [str(label) for label in axis.get_major_formatter().format_ticks(list(ticks))]
                if labels != (respelled := list(map(words, labels))):
                    axis.set_ticks(ticks, respelled)
    for text in texts + [text for legend in legends for text in legend.get_texts()]:
        text.set_text(words(text.get_text()))
