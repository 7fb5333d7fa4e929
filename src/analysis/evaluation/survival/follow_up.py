"""Who was free of a disease at entry, how their follow-up ended, and what is known of them at a horizon."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.evaluation.sample import Sample, aligned, sample_of
from analysis.runtime.errors import InputError
from analysis.runtime.settings import Kind
from analysis.stats import Estimate, proportion
from analysis.stats.results import on_logit_scale

CENSORED, DIAGNOSED, DIED = 0, 1, 2
COLUMNS = ["y", "onset_age", "entry_age", "exit_age", "died"]
BEING_A_CASE = "being a case"
_USUAL_HORIZON = 10
_STILL_FOLLOWED = 0.2  # the default horizon is no longer than this share of people would be followed
_PEOPLE_PER_AGE_GROUP, _MOST_AGE_GROUPS = 300, 5
_FEWEST_FOR_OWN_CENSORING = 100  # people of one ancestry
_INCIDENT = 0.2  # with a smaller share of its cases diagnosed after entry, a cohort is in effect a cross-section
_UNREACHED = "follow-up does not reach the horizon in every ancestry and at every age; set a shorter `horizon`"


@dataclass(frozen=True)
class Horizon:
    """`y` is 1 for a diagnosis within `years` of entry. `weights` are 0 for the censored, whom others stand for."""

    years: float
    y: np.ndarray
    weights: np.ndarray
    problem: str = ""

    @property
    def outcome(self) -> str:
        return f"a diagnosis within {self.years:g} year{'s' * (self.years != 1)}"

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

        That chance is Kaplan and Meier's, within each ancestry and up to five groups of age at entry. By default the
        horizon is 10 years, or the most whole years for which a fifth of each group would be followed.
        """
        if years is not None and not years > 0:
            raise InputError(f"horizon={years}: give a number of years above 0.")
        entry, exits, status = self.people[["entry", "exit", "status"]].to_numpy(float).T
        time, weights = (exits - entry).round(9), np.ones(len(entry)) if weights is None else weights
        members = list(_censored_alike(entry, self.people.reindex(columns=["ancestry"])["ancestry"]))
        curves = [_uncensored(time[rows], status[rows], weights[rows]) for rows in members]
        if years is None:
            reach = [times[chance[1:] < _STILL_FOLLOWED].min(initial=times[-1]) for times, chance in curves]
            years = max(1.0, np.floor(min([_USUAL_HORIZON, *reach])))
        inverse = np.zeros(len(time))
        for rows, (times, chance) in zip(members, curves, strict=True):
            inverse[rows] = 1 / np.maximum(chance[np.searchsorted(times, time[rows].clip(max=years))], 1e-12)
        known = (status != CENSORED) | (time >= years)
        reached = members and all((time[rows] >= years).any() for rows in members)
        y = ((status == DIAGNOSED) & (time <= years)).astype(float)
        return Horizon(float(years), y, weights * inverse * known, "" if reached else _UNREACHED)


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


def is_prospective(people: pd.DataFrame) -> bool:
    """Say whether enough of the cases arose in follow-up for censoring to decide who is one."""
    diagnosed = at_risk(people).people["status"].eq(DIAGNOSED).sum()
    return bool(diagnosed and diagnosed >= _INCIDENT * people["y"].sum())


def outcome_of(sample: Sample) -> pd.Series | pd.DataFrame:
    """Return a prospective sample's table of follow-up, and any other's outcome."""
    prospective = sample.kind == "binary" and is_prospective(sample.people)
    return sample.people.reindex(columns=[*COLUMNS, "age"]) if prospective else sample.outcome()


def weighted_sample(
    scores: pd.DataFrame | pd.Series,
    outcome: pd.DataFrame | pd.Series,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    weights: pd.Series | None = None,
    kind: Kind | None = None,
) -> Sample:
    """Join a user's tables as `sample_of` does, and add each person's `weight`. The outcome may be their follow-up."""
    dates = outcome if isinstance(outcome, pd.DataFrame) else None
    if dates is not None:
        if lacking := [name for name in ("entry_age", "exit_age", "onset_age") if name not in dates]:
            raise InputError(f"A table of follow-up needs entry_age, exit_age and onset_age; it lacks {lacking[0]}.")
        if text := [name for name in COLUMNS if name in dates and not pd.api.types.is_numeric_dtype(dates[name])]:
            raise InputError(f"The column {text[0]!r} of the table of follow-up does not hold numbers.")
        outcome, kind = dates["y"] if "y" in dates else dates["onset_age"].notna().astype(float), "binary"
    sample = sample_of(scores, outcome, covariates, groups, kind)
    people, ids = sample.people, sample.people.index
    if dates is not None:
        people = people.join(aligned(dates, ids, "follow_up").filter([*COLUMNS[1:], "age"]))
    people = people.assign(weight=1.0 if weights is None else aligned(weights, ids, "weights").astype(float))
    if not (people["weight"][people["y"].notna()] >= 0).all():
        raise InputError("weights: everyone with an outcome needs a sampling weight of 0 or more.")
    return replace(sample, people=people)


def analysable(sample: Sample) -> tuple[Sample, dict[str, int]]:
    """Keep those of a `weighted_sample` who have an outcome and a weight, and count the others by reason.

    With follow-up they are the people at risk, whose `y` is a diagnosis during it. Weights get a mean of 1.
    """
    if "exit_age" in sample.people:
        followed = at_risk(sample.people)
        people, dropped = followed.people.assign(y=1.0 * (followed.people["status"] == DIAGNOSED)), followed.set_apart
    else:
        people, dropped = sample.people.dropna(subset="y"), {"no outcome": int(sample.people["y"].isna().sum())}
    dropped, people = dropped | {"a weight of 0": int((people["weight"] == 0).sum())}, people[people["weight"] > 0]
    people = people.assign(weight=people["weight"] / people["weight"].mean() if people["weight"].nunique() > 1 else 1.0)
    kept = replace(sample.where(sample.people.index.isin(people.index)), people=people)
    return kept, {reason: count for reason, count in dropped.items() if count}


def rounding_of(ages: np.ndarray) -> float:
    """Return the years by which an exact age may exceed one of these, if they are the same moment."""
    return 1.0 if (np.nan_to_num(ages) % 1 == 0).all() else 0.1


def _censored_alike(entry: np.ndarray, ancestry: pd.Series) -> Iterator[np.ndarray]:
    """Yield the rows of each ancestry and band of age. A small ancestry goes with the largest."""
    codes = pd.factorize(ancestry, use_na_sentinel=False)[0]
    sizes = np.bincount(codes, minlength=1)
    codes = np.where(sizes[codes] >= _FEWEST_FOR_OWN_CENSORING, codes, sizes.argmax())
    for rows in (np.flatnonzero(codes == each) for each in np.unique(codes)):
        count = np.clip(len(rows) // _PEOPLE_PER_AGE_GROUP, 1, _MOST_AGE_GROUPS)
        band = np.searchsorted(np.quantile(entry[rows], np.arange(1, count) / count), entry[rows])
        yield from (rows[band == each] for each in np.unique(band))


def _uncensored(time: np.ndarray, status: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times, and the chance of not having been censored before each and after the last.

    At equal times, diagnoses and deaths come before censoring.
    """
    times, which = np.unique(time, return_inverse=True)
    leaving, censored = np.bincount(which, weights), np.bincount(which, weights * (status == CENSORED))
    remaining = np.cumsum(leaving[::-1])[::-1] - leaving + censored
    return times, np.append(1, np.cumprod(1 - censored / np.maximum(remaining, np.maximum(censored, 1e-300))))
