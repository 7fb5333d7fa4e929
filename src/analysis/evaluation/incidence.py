"""The risk of a disease by age, in bands of a score or any other groups, by the best estimator that a cohort allows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.evaluation.sample import Prevalence, Sample
from analysis.evaluation.sampling import sampling_weights
from analysis.genetics.normalisation import percentile_of
from analysis.genetics.score_shape import fit_shapes, on_normal_curve
from analysis.stats import Estimate, aalen_johansen, proportion_diagnosed

Incidence = Literal["aalen_johansen", "share_diagnosed"]
BANDS = LOW, INTERMEDIATE, HIGH = "low", "intermediate", "high"
CURVE_COLUMNS = ["who", "age", "estimate", "ci_low", "ci_high", "note", "members", "diagnoses", "at_risk"]
_ENTERED_AT_START = 0.1  # a curve that began with the first few to enter would jump at their diagnoses
_FEWEST_AT_RISK = 10  # for a point of a curve


@dataclass(frozen=True)
class FollowUp:
    """`status` is 0 censored, 1 diagnosed, 2 died. People who cannot be placed in time have no `exit`."""

    basis: str
    exit: np.ndarray
    status: np.ndarray
    weights: np.ndarray
    entry: np.ndarray | None = None  # None: follow-up is unknown, and risk is the share diagnosed
    dated: bool = True  # whether most cases have an age at onset

    def risks(self, members: np.ndarray, ages: Sequence[float]) -> list[Estimate]:
        """Return the members' risk before each birthday, so that ages in whole years give what exact ages would."""
        exits, status, before = self.exit[members], self.status[members], np.nextafter(np.array(ages, float), 0)
        if self.entry is None:
            return proportion_diagnosed(exits, status, before, weights=self.weights[members])
        return aalen_johansen(exits, status, before, self.entry[members], weights=self.weights[members])

    def risk(self, members: np.ndarray, age: float) -> Estimate:
        """Return the members' risk before one birthday."""
        return self.risks(members, [age])[0]

    def diagnoses(self, members: np.ndarray, ages: Sequence[float]) -> np.ndarray:
        """Count the diagnoses that each of those risks rests on."""
        counted = members & (self.status == 1) & (True if self.entry is None else self.exit > self.entry)
        return np.searchsorted(np.sort(self.exit[counted]), ages)


def follow_up(
    people: pd.DataFrame,
    prevalence: Prevalence = None,
    *,
    incidence: Incidence = "aalen_johansen",
    delayed_entry: bool = True,
    start_age: float | None = None,
) -> FollowUp:
    """Choose the best estimator that the columns `y`, `onset_age`, `entry_age`, `exit_age` and `died` allow.

    People are weighted to the population, by their own weights or to the `prevalence`.
    """
    columns = people.reindex(columns=["y", "onset_age", "entry_age", "exit_age", "died"])
    y, onset, entry, last_seen, died = columns.to_numpy(float, na_value=np.nan).T
    cases = y == 1
    status, weights = cases.astype(float), sampling_weights(people, y, prevalence)
    if not _mostly_known(onset[cases]):
        return FollowUp("share ever diagnosed: no ages at onset", np.zeros(len(status)), status, weights, dated=False)
    if incidence == "share_diagnosed" or not _mostly_known(last_seen[~cases]):
        return FollowUp("share diagnosed, without censoring", np.where(cases, onset, 0), status, weights)
    exits = np.where(cases, onset, last_seen)
    status[~cases & (died == 1)] = 2
    if not (delayed_entry and _mostly_known(entry) and (onset > entry).any()):
        return FollowUp("Aalen-Johansen from birth", exits, status, weights, np.full(len(exits), -1.0))
    start = start_age or np.ceil(np.nanquantile(entry, _ENTERED_AT_START))
    return FollowUp(f"Aalen-Johansen from age {start:g}", exits, status, weights, np.maximum(entry, start))


def _mostly_known(values: np.ndarray) -> bool:
    return 2 * np.isfinite(values).sum() > len(values)


def score_bands(percentile: np.ndarray, band: float) -> dict[str, np.ndarray]:
    """Return who is in the middle of the scores, in the highest `band` percent, and in the lowest."""
    low, high = percentile < band, percentile >= 100 - band
    return {INTERMEDIATE: np.isfinite(percentile) & ~low & ~high, HIGH: high, LOW: low}


def curve_rows(followed: FollowUp, groups: Mapping[str, np.ndarray], ages: Sequence[float]) -> Iterator[dict[str, Any]]:
    """Yield each group's risk at each age, with the counts that it rests on. Without ages at onset there is none."""
    ages = sorted(set(ages))
    for name, members in sorted(groups.items()) if followed.dated else ():
        for age, risk, count in zip(
            ages, followed.risks(members, ages), followed.diagnoses(members, ages), strict=True
        ):
            if risk.estimable and risk.n >= _FEWEST_AT_RISK:
                counts = {"members": np.isfinite(followed.exit[members]).sum(), "diagnoses": count, "at_risk": risk.n}
                yield {"who": name, "age": age} | risk.row() | counts


def incidence_by_band(
    samples: Iterable[Sample], ages: Sequence[float], *, band: float, incidence: Incidence
) -> pd.DataFrame:
    """Return the risk by age in the low, intermediate and high bands of each sample's one score, in its test people."""
    rows = []
    for sample in samples:
        tested = sample.split("test").with_outcome()
        followed = follow_up(tested.people, sample.prevalence, incidence=incidence)
        z = tested.z.iloc[:, 0].to_numpy(float)
        shapes = fit_shapes(z, tested.ancestry, followed.weights)
        bands = score_bands(percentile_of(on_normal_curve(z, tested.ancestry, shapes)), band)
        rows += [
            sample.keys | {"split": "test", "risk": followed.basis} | row for row in curve_rows(followed, bands, ages)
        ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "split", "risk", *CURVE_COLUMNS])
