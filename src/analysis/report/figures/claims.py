"""The picture of a run's verdicts on the papers' claims."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.claims import VERDICTS
from analysis.report.names import heading
from analysis.report.style import BLUE, GREY, ORANGE, PALE, VERMILION, canvas

_LOOKS = dict(zip(VERDICTS, [(BLUE, "o"), (ORANGE, "s"), (VERMILION, "X"), (PALE, ".")], strict=True))


def verdicts(claims: pd.DataFrame) -> Figure:
    """Draw a row for each claim, under its paper, with a mark in the column of its verdict."""
    figure, axes = canvas(0.6 + 0.29 * (len(claims) + claims["paper"].nunique()), 6.6)
    labels: list[str] = []
    papers = []
    for paper, rows in claims.groupby("paper", sort=False):
        papers.append(len(labels))
        labels.append(f"{heading(str(paper))} paper")
        for claim, verdict in zip(rows["claim"], rows["verdict"], strict=True):
            tint, marker = _LOOKS[verdict]
            axes.axhline(len(labels), color=PALE, linewidth=0.4, zorder=0)
            axes.plot(VERDICTS.index(verdict), len(labels), marker, color=tint, markersize=8)
            labels.append(textwrap.fill(claim, 56))
    axes.set_yticks(range(len(labels)), labels)
    for row in papers:
        axes.get_yticklabels()[row].set(fontweight="bold", fontsize=9, color=GREY)
    axes.set_xticks(range(len(VERDICTS)), [textwrap.fill(name, 12) for name in VERDICTS])
    axes.set(xlim=(-0.5, len(VERDICTS) - 0.5), ylim=(len(labels) - 0.5, -0.2))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure
