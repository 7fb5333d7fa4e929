"""The picture of what a score does."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.report.style import BLUE, PALE, VERMILION, panels


def score_and_risk(score: np.ndarray, ill: np.ndarray) -> Figure:
    """Draw made-up scores of cases and controls, and the share of cases in each tenth of the score."""
    figure, axes = panels(["Scores of cases and controls", "Risk by tenth of the score"])
    overlap, risk = axes.values()
    for people, tint, label in ((~ill, BLUE, "controls"), (ill, VERMILION, "cases")):
        overlap.hist(score[people], 40, density=True, histtype="stepfilled", fc=(tint, 0.25), ec=tint, label=label)
    overlap.set(xlabel="Score (SD)", ylabel="Density")
    overlap.legend()
    percent = 100 * pd.Series(ill).groupby(pd.qcut(score, 10, labels=False) + 1).mean()
    risk.bar(percent.index, percent, color=BLUE)
    risk.axhline(100 * ill.mean(), color=PALE, linestyle="--", label="everyone")
    risk.set(xlabel="Tenth of the score", ylabel="Cases (%)", xticks=percent.index)
    risk.legend()
    return figure
