"""Who was free of a disease at entry, how their follow-up ended, and what is known of them at a horizon."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.runtime.errors import InputError
from analysis.stats import Estimate, proportion
from analysis.stats.results import on_logit_scale

CENSORED, DIAGNOSED, DIED = 0, 1, 2
COLUMNS = ["y", "onset_age", "entry_age", "exit_age", "died"]
_USUAL_HORIZON = 10
_STILL_FOLLOWED = 0.2  # the default horizon is no longer than this share of people would be followed
_PEOPLE_PER_AGE_GROUP, _MOST_AGE_GROUPS = 300, 5


@dataclass(frozen=True)
class Horizon:
    """`y` is 1 for a diagnosis within `years` of entry. `weights` are 0 for the censored, whom others stand for."""

    years: float
    y: np.ndarray
    weights: np.ndarray
    problem: str = ""

    def risk(self, members: np.ndarray) -> Estimate:
        """Return the members' share diagnosed, with an interval on the logit scale that takes the weights as given."""
        known = members & (self.weights > 0)
        y, weights = self.y[known], self.weights[known]
        if self.problem or not len(y):
            return Estimate.not_estimable(self.problem or "nobody's outcome is known")
        if y.min() == y.max():
            return proportion(int(y.sum()), len(y))
        share = np.average(y, weights=weights)
        return on_logit_scale(share, np.linalg.norm(weights * (y - share)) / weights.sum(), len(y))


@dataclass(frozen=True)
class AtRisk:
    """`people` have the ages `entry` and `exit`, and a `status`. `set_apart` counts the others, by reason."""

    people: pd.DataFrame
    set_apart: dict[str, int]

    def at_horizon(self, years: float | None = None, weights: np.ndarray | None = None) -> Horizon:
        """Weight those whose outcome is known at the horizon by the inverse chance of not being censored before.

        That chance is Kaplan and Meier's, within up to five groups of age at entry. By default the horizon is 10
        years, or the most whole years for which a fifth of each group would be followed.
        """
        entry, exits, status = self.people[["entry", "exit", "status"]].to_numpy(float).T
        time, weights = (exits - entry).round(9), np.ones(len(entry)) if weights is None else weights
        count = np.clip(len(entry) // _PEOPLE_PER_AGE_GROUP, 1, _MOST_AGE_GROUPS)
        group = np.searchsorted(np.quantile(entry, np.arange(1, count) / count), entry) if len(entry) else entry
        members = [group == each for each in np.unique(group)]
        curves = [_uncensored(time[rows], status[rows], weights[rows]) for rows in members]
        if years is None:
            reach = [times[chance[1:] < _STILL_FOLLOWED].min(initial=times[-1]) for times, chance in curves]
            years = max(1.0, np.floor(min([_USUAL_HORIZON, *reach])))
        inverse = np.zeros(len(time))
        for rows, (times, chance) in zip(members, curves, strict=True):
            inverse[rows] = 1 / np.maximum(chance[np.searchsorted(times, time[rows].clip(max=years))], 1e-12)
        known = (status != CENSORED) | (time >= years)
        reached = members and all((time[rows] >= years).any() for rows in members)
        problem = "" if reached else "follow-up does not reach the horizon at every age; set a shorter `horizon`"
        return Horizon(
            float(years), ((status == DIAGNOSED) & (time <= years)).astype(float), weights * inverse * known, problem
        )


def at_risk(people: pd.DataFrame) -> AtRisk:
    """Keep those followed while free of the disease, from `y`, `onset_age`, `entry_age`, `exit_age` and `died`.

    Without `y`, the cases are those with an onset. Without `entry_age`, follow-up starts at `age`. A diagnosis that was
    recorded after the exit, by more than the rounding of ages, does not count.
    """
    y, onset, entry, exits, died, age = people.reindex(columns=[*COLUMNS, "age"]).to_numpy(float, na_value=np.nan).T
    y = y if "y" in people else np.isfinite(onset).astype(float)
    if (early := exits < entry).any():
        raise InputError(f"exit_age is before entry_age in row {people.index[early][0]!r}. Correct one of them.")
    entry, cases = np.where(np.isnan(entry), age, entry), y == 1
    diagnosed = cases & ~(onset > exits + rounding_of(exits))
    exits = np.where(diagnosed, np.fmin(onset, exits), exits)
    reasons = {
        "no outcome": np.isnan(y),
        "no age at entry or exit": np.isnan(entry) | np.isnan(exits),
        "a case without an age at onset": cases & np.isnan(onset),
        "diagnosed before entry": cases & (onset <= entry),
        "never followed": exits <= entry,
    }
    # Where most cases have no date, or most others no exit, those who are left would give a wrong rate.
    undated, unfollowed = (reasons[name] for name in ("a case without an age at onset", "no age at entry or exit"))
    if 2 * undated.sum() > cases.sum() or 2 * (unfollowed & (y == 0)).sum() > (y == 0).sum():
        reasons["too few of the others have dates"] = np.ones(len(y), bool)
    first = np.select(list(reasons.values()), range(len(reasons)), len(reasons))
    counts, status = np.bincount(first, minlength=len(reasons)), np.select([diagnosed, died == 1], [DIAGNOSED, DIED])
    followed = people.assign(entry=entry, exit=exits, status=status)[first == len(reasons)]
    return AtRisk(followed, {reason: int(count) for reason, count in zip(reasons, counts, strict=False) if count})


def rounding_of(ages: np.ndarray) -> float:
    """Return the years by which an exact age may exceed one of these, if they are the same moment."""
    return 1.0 if (np.nan_to_num(ages) % 1 == 0).all() else 0.1


def _uncensored(time: np.ndarray, status: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and the chance of not having been censored before each and after the last.

    At equal times, diagnoses and deaths come before censoring.
    """
    times, which = np.unique(time, return_inverse=True)
    leaving, censored = np.bincount(which, weights), np.bincount(which, weights * (status == CENSORED))
    remaining = np.cumsum(leaving[::-1])[::-1] - leaving + censored
    return times, np.append(1, np.cumprod(1 - censored / np.maximum(remaining, np.maximum(censored, 1e-300))))
