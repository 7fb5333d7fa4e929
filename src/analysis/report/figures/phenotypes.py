"""Figures of the outcomes themselves."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.evaluation.phenotypes.outcome import Outcome
from analysis.report.people_plots import histogram_people
from analysis.report.style import BLUE, VERMILION, panels, shared_legend


def distributions(outcomes: list[Outcome], *, private: bool) -> Figure | None:
    """A panel for each trait, in its first cohort: its values, or for a disease the ages of cases and controls."""
    drawn = {}
    for each in outcomes:
        values, label = _described(each)
        if values.nunique() > 1 and each.trait not in drawn:
            drawn[each.trait] = each, values, label
    if not drawn:
        return None
    figure, grid = panels(list(drawn), height=2.1)
    for trait, (each, values, label) in drawn.items():
        axes = grid[trait]
        if each.kind == "binary":
            histogram_people(axes, values[each.y == 0], private=private, bins=16, color=BLUE, label="controls")
            histogram_people(axes, values[each.y == 1], private=private, bins=16, color=VERMILION, label="cases")
        else:
            histogram_people(axes, values, private=private, bins=16, color="grey")
        axes.set(xlabel=f"{label} ({each.cohort})", yticks=[])
        axes.spines["left"].set_visible(False)
    shared_legend(figure)
    return figure


def age_mistake(case: pd.Series, ages: dict[str, pd.Series]) -> Figure:
    """Made-up people's ages by status, under each way of assigning an age."""
    figure, grid = panels(list(ages), height=2.2, sharex=True, sharey=True)
    for name, age in ages.items():
        histogram_people(grid[name], age[~case], private=False, bins=15, color=BLUE, label="controls")
        histogram_people(grid[name], age[case], private=False, bins=15, color=VERMILION, label="cases")
        grid[name].set(xlabel="age given to the model", yticks=[])
    shared_legend(figure)
    return figure


def _described(outcome: Outcome) -> tuple[pd.Series, str]:
    if outcome.values["measurement"].notna().any():
        return outcome.values["measurement"], "measured value"
    return (outcome.of_people("age"), "age") if outcome.kind == "binary" else (outcome.y, "value")
