"""Each person's accuracy against their genetic distance from the discovery data, and against a simulation's truth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.accuracy_calibration import FEWEST_PEOPLE, Calibration
from analysis.evaluation.discovery_sets import Composition
from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.genetics.jackknife import summarise
from analysis.genetics.score_uncertainty import ScoreSpread
from analysis.stats import Test, incremental_r2
from analysis.stats.inputs import is_constant

NOT_CALIBRATED = "no accuracy in a tiny group, or in one that has no GWAS and too few outcomes"
CALIBRATED, AS_PUBLISHED = "calibrated", "as published"
NO_HERITABILITY = "undefined: the heritability estimate is missing or not positive"
NO_PCS = "no distance: the people have no principal components"
NO_CENTRE = "no distance: nobody with principal components has the ancestry of one of its GWAS"
_PEOPLE_PER_BIN, _MOST_BINS = 300, 4  # of each ancestry, for the check against the truth
_INTERVAL = ["estimate", "ci_low", "ci_high"]


def held_out_people(people: pd.DataFrame, cohort: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return a cohort's genotyped test people, or all where nothing was split, and the labels that say who they are."""
    own = people[people["cohort"] == cohort]
    split = "test" if own["split"].notna().any() else EVERYONE
    chosen = (own["row"] >= 0) & (own["split"].isin([split]) | (split == EVERYONE))
    return own[chosen].sort_values("row", ignore_index=True), {"cohort": cohort, "split": split}


def genetic_distance(pcs: pd.DataFrame, centre: np.ndarray) -> tuple[np.ndarray, str]:
    """Return each person's Euclidean distance from the centre, and the reason if it is unknown."""
    if not len(centre):
        return np.full(len(pcs), np.nan), NO_PCS
    return np.linalg.norm(pcs.to_numpy(float) - centre, axis=1), NO_CENTRE if np.isnan(centre).any() else ""


def accuracy_from(variance: np.ndarray, h2: float) -> np.ndarray:
    """Return the paper's 1 - posterior variance / h2, for scores in SD of the trait; NaN unless h2 is positive.

    >>> accuracy_from(np.array([0.1, 0.5]), 0.4).round(2).tolist()
    [0.75, -0.25]
    """
    return 1 - variance / h2 if h2 > 0 else np.full(np.shape(variance), np.nan)


@dataclass(frozen=True)
class Accuracies:
    """These are the held-out people's values under one discovery set: calibrated, or else as published."""

    trait: str
    discovery: str
    score: str  # the method whose draws these are
    h2: float
    spread: ScoreSpread
    distance: np.ndarray  # from the centre of this set's people; NaN where it is unknown
    distance_note: str = ""
    calibration: Calibration | None = None
    limits: tuple[float, float] = (0.0, 1.0)  # the accuracies that are shown as 0 and 1

    @property
    def keys(self) -> dict[str, str]:
        return {"trait": self.trait, "discovery": self.discovery}

    @property
    def note(self) -> str:
        if self.calibration:
            lacking = NOT_CALIBRATED * bool(np.isnan(self.raw).any())
        else:
            lacking = "" if self.h2 > 0 else NO_HERITABILITY
        return "; ".join(filter(None, [lacking, self.distance_note]))

    @cached_property
    def raw(self) -> np.ndarray:
        return (
            self.calibration.by_batch().mean(axis=1)
            if self.calibration
            else accuracy_from(self.spread.variance, self.h2)
        )

    @property
    def by_batch(self) -> np.ndarray:
        return self.at_size(1)

    def at_size(self, ratio: float) -> np.ndarray:
        """Return people x batches of accuracies for a GWAS so many times as large, which needs a calibration."""
        low, high = self.limits
        batches = self.calibration.by_batch(ratio) if self.calibration else accuracy_from(self.spread.by_batch, self.h2)
        return (batches - low) / (high - low)

    @property
    def shown(self) -> np.ndarray:
        low, high = self.limits
        return (self.raw - low) / (high - low)


Pair = tuple[Accuracies, Accuracies]  # a single-ancestry set and a multi-ancestry one, of one trait


def paired(results: Sequence[Accuracies], pairs: Sequence[tuple[Composition, Composition]]) -> list[Pair]:
    found = {(each.trait, each.discovery): each for each in results}
    return [(found[one.trait, one.name], found[many.trait, many.name]) for one, many in pairs if found]


def with_one_heritability(results: Sequence[Accuracies], pairs: Sequence[Pair]) -> list[Accuracies]:
    """Give every set of a trait the heritability of its single-ancestry set."""
    shared = {single.trait: single.h2 for single, _ in pairs}
    return [replace(each, h2=shared.get(each.trait, each.h2)) for each in results]


def min_max_scaled(results: Sequence[Accuracies]) -> list[Accuracies]:
    """Put all these traits and sets on one scale, from the least accurate person to the most."""
    known = [each.raw for each in results if np.isfinite(each.raw).any()]
    low, high = min(map(np.nanmin, known), default=0), max(map(np.nanmax, known), default=0)
    return [replace(each, limits=(low, high)) if high > low else each for each in results]


def trend(distance: np.ndarray, by_batch: np.ndarray) -> dict[str, Test]:
    """Return the slope and intercept of accuracy on distance, and Pearson's r.

    Errors add those of the sample of people and of the draws. Everyone shares the draws, so the second does not
    shrink with more people; a jackknife over batches of draws measures it, with that of any calibration.
    """
    known = np.isfinite(distance) & np.isfinite(by_batch).all(axis=1)
    x, batches, n = distance[known], by_batch[known], int(known.sum())
    if n < FEWEST_PEOPLE or is_constant(x) or is_constant(batches.mean(axis=1)):
        reason = "too few people" if n < FEWEST_PEOPLE else "accuracy or distance does not vary"
        return dict.fromkeys(("slope", "intercept", "r"), Test.not_estimable(reason, n))
    total = batches.sum(axis=1, keepdims=True)
    y = np.hstack([total / batches.shape[1], (total - batches) / (batches.shape[1] - 1)])
    u, v = x - x.mean(), y - y.mean(axis=0)
    slope = u @ v / (u @ u)
    r = slope * x.std() / y.std(axis=0)
    residual, zu, zv = v[:, 0] - slope[0] * u, u / x.std(), v[:, 0] / v[:, 0].std()
    replicates_and_influence = {
        "slope": (slope, u * residual / x.var()),
        "intercept": (y.mean(axis=0) - slope * x.mean(), residual * (1 - x.mean() * u / x.var())),
        "r": (r, zu * zv - r[0] / 2 * (zu**2 + zv**2)),
    }
    tests = {
        name: Test.wald(replicates[0], np.sqrt(summarise(replicates).se ** 2 + influence.var() / n), n)
        for name, (replicates, influence) in replicates_and_influence.items()
    }
    return tests | {"r": replace(tests["r"], ci_low=max(tests["r"].ci_low, -1), ci_high=min(tests["r"].ci_high, 1))}


def trend_table(results: Sequence[Accuracies], about: dict[str, str]) -> pd.DataFrame:
    """Fit each set's line against the distance from its own centre. `about` names the cohort and split."""
    rows = [
        each.keys | about | {"metric": name} | _row(test, each.note)
        for each in results
        for name, test in trend(each.distance, each.by_batch).items()
    ]
    return pd.DataFrame(rows, columns=["trait", *about, "discovery", "metric", *_INTERVAL, "p_value", "n", "note"])


def decay_rows(trends: pd.DataFrame, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Return one correlation for each trait: that of its pair's single-ancestry set, or else of `all`."""
    chosen = dict.fromkeys(trends["trait"], EVERYONE) | {single.trait: single.discovery for single, _ in pairs}
    return trends[(trends["metric"] == "r") & (trends["discovery"] == [chosen[trait] for trait in trends["trait"]])]


def slope_changes(pairs: Sequence[Pair], sets: Sequence[Composition], about: dict[str, str]) -> pd.DataFrame:
    """Return the multi-ancestry slope minus the single-ancestry one, on the distance from the former's centre.

    A larger GWAS changes the slope whatever its ancestries, so calibrated accuracies of the single-ancestry set are
    first carried to the size of the other, which is `size_ratio` times as large. The published formula cannot be.
    """
    rows, sizes = [], {(each.trait, each.name): each.n_eff for each in sets}
    for single, multi in pairs:
        ratio = sizes[multi.trait, multi.discovery] / sizes[single.trait, single.discovery]
        one, many = single.at_size(ratio), multi.by_batch
        distance = np.where(np.isfinite(one + many).all(axis=1), multi.distance, np.nan)
        names = {"trait": multi.trait, **about, "single": single.discovery, "multi": multi.discovery}
        slopes = {
            f"{name}_slope": trend(distance, each)["slope"].estimate
            for name, each in (("single", one), ("multi", many))
        }
        change = _row(trend(distance, many - one)["slope"], multi.note or single.note)
        rows.append(names | {"size_ratio": round(ratio, 1)} | slopes | change)
    columns = ["trait", *about, "single", "multi", "size_ratio", "single_slope", "multi_slope", *_INTERVAL]
    return pd.DataFrame(rows, columns=[*columns, "p_value", "n", "note"])


def _row(test: Test, note: str) -> dict[str, Any]:
    return test.row() | {"n": test.n} | ({"note": note} if note else {})


def by_group(results: Sequence[Accuracies], ancestry: pd.Series, about: dict[str, str]) -> pd.DataFrame:
    """Return the mean accuracy and distance, for everyone and each ancestry. Reliability is within ancestry."""
    rows = []
    for each in results:
        offsets = pd.Series(each.spread.mean).groupby(ancestry.to_numpy()).transform("mean").to_numpy()
        within = replace(each.spread, mean=each.spread.mean - offsets)
        people = pd.DataFrame({"variance": each.spread.variance, "accuracy": each.shown, "distance": each.distance})
        for group, members in _groups(ancestry):
            means = people[members].mean().to_dict() | {"reliability": within.reliability(members)}
            note = each.note if people["accuracy"][members].isna().any() else each.distance_note
            keys = each.keys | about | {"score": each.score, "group": group}
            rows.append(keys | {"n": members.sum(), "h2": each.h2, **means, "note": note})
    measures = ["h2", "variance", "accuracy", "reliability", "distance"]
    return pd.DataFrame(rows, columns=["trait", *about, "discovery", "score", "group", "n", *measures, "note"])


def medians_over_traits(groups: pd.DataFrame, main: Sequence[Accuracies]) -> pd.Series:
    """Return each ancestry's median accuracy under the `main` sets, highest first, from the table of `by_group`."""
    sets = {each.trait: each.discovery for each in main}
    rows = groups[groups["trait"].map(sets).astype(object) == groups["discovery"]]
    medians = rows.groupby("group")["accuracy"].median().dropna().sort_values(ascending=False)
    return medians.drop(EVERYONE, errors="ignore") if len(medians) > 1 else medians


def _groups(ancestry: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    yield EVERYONE, np.ones(len(ancestry), bool)
    for label in sorted(set(ancestry) - {UNASSIGNED}) if ancestry.nunique() > 1 else ():
        yield label, (ancestry == label).to_numpy()


def against_truth(
    results: Sequence[Accuracies], ancestry: pd.Series, genetic_values: pd.DataFrame, about: dict[str, str]
) -> pd.DataFrame:
    """Set the mean `stated` accuracy beside the `true` one, in bins of distance within each ancestry.

    The true accuracy is the squared correlation of the score with the genetic value, which has a column for each trait.
    """
    rows = []
    for each in results:
        for group, number, people in _bins(ancestry, each.distance) if each.trait in genetic_values else ():
            true = incremental_r2(genetic_values[each.trait].to_numpy(float)[people], each.spread.mean[people])
            interval = true.estimate, true.ci_low, true.ci_high
            means = pd.DataFrame(np.column_stack([each.distance, each.raw])[people]).mean()
            keys = each.trait, each.discovery, each.score, CALIBRATED if each.calibration else AS_PUBLISHED
            rows.append((*keys, group, number, len(people), *means, *interval))
    measures = ["group", "bin", "n", "distance", "stated", "true", "ci_low", "ci_high"]
    return pd.DataFrame(rows, columns=["trait", "discovery", "score", "formula", *measures]).assign(**about)


def _bins(ancestry: pd.Series, distance: np.ndarray) -> Iterator[tuple[str, int, np.ndarray]]:
    for group in sorted(set(ancestry)):
        members = np.flatnonzero(ancestry == group)
        if len(members) >= FEWEST_PEOPLE:
            ordered = members[np.argsort(distance[members], kind="stable")]
            parts = np.array_split(ordered, np.clip(len(ordered) // _PEOPLE_PER_BIN, 1, _MOST_BINS))
            yield from ((group, number, people) for number, people in enumerate(parts, 1))


def private_table(each: Accuracies, people: pd.DataFrame) -> pd.DataFrame:
    values = {"variance": each.spread.variance, "accuracy": each.raw, "scaled": each.shown, "distance": each.distance}
    return people[["cohort", "id"]].assign(**each.keys, **values)


def drawable(rows: Iterable[Sequence[Accuracies]]) -> list[Sequence[Accuracies]]:
    """Keep the rows of sets whose accuracies all have a line against the last one's distance."""
    return [row for row in rows if all(trend(row[-1].distance, each.by_batch)["slope"].estimable for each in row)]


def points_and_lines(rows: Sequence[Sequence[Accuracies]], people: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each person's values and each set's line. A row's sets share the distance from the last one's centre."""
    points, lines = [], []
    for row in rows:
        for each in row:
            values = {"distance": row[-1].distance, "accuracy": each.shown}
            points.append(people[["cohort", "ancestry"]].assign(**each.keys, **values))
            line = {name: test.estimate for name, test in trend(row[-1].distance, each.by_batch).items()}
            lines.append(each.keys | line | {"cohort": people["cohort"].iloc[0], "n": len(people)})
    nobody = pd.DataFrame(columns=["cohort", "ancestry", "trait", "discovery", "distance", "accuracy"])
    return pd.concat(points or [nobody], ignore_index=True), pd.DataFrame(lines)
