"""How far several scores agree about each person: the ICC, Light's kappa, and the share of people in the tails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr

from analysis.evaluation.equivalence import unusable_scores
from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats import Test, icc, light_kappa, proportion
from analysis.stats.results import Z_95

IccKind = Literal["agreement", "consistency"]
INTERVAL = ["estimate", "ci_low", "ci_high"]
SET_COLUMNS = ["group", "score_set", "n_scores", "metric"]
MEASURE_COLUMNS = [*SET_COLUMNS, "threshold", *INTERVAL, "note", "n", "smallest_cell"]
TAIL_COLUMNS = [*SET_COLUMNS, "top", *INTERVAL, "if_independent", "flagged", "n", "note"]


@dataclass(frozen=True, repr=False)
class Agreement:
    """This is what `agreement` returns. Each table has a row for each `group` of people and `score_set`.

    `measures` holds the ICC, and Light's kappa at each `threshold`. `tails` holds the share of people who are in the
    `top` percent by any score, by all of them, and in the bottom as well. `dropped` says what was left out, and why.
    """

    measures: pd.DataFrame
    tails: pd.DataFrame
    dropped: pd.DataFrame

    @property
    def icc(self) -> pd.DataFrame:
        """Return the intraclass correlations."""
        return self.measures[self.measures["metric"] == "icc"].drop(columns=["metric", "threshold", "smallest_cell"])

    @property
    def kappa(self) -> pd.DataFrame:
        """Return Light's kappa at each threshold."""
        return self.measures[self.measures["metric"] == "light_kappa"].drop(columns=["metric", "smallest_cell"])

    def __repr__(self) -> str:
        lines = [
            f"{row.score_set}: {row.n_scores} scores in {row.n:,} people; "
            + (row.note or f"ICC {row.estimate:.3f} ({row.ci_low:.3f} to {row.ci_high:.3f})")
            for row in self.icc[self.icc["group"] == EVERYONE].itertuples()
        ]
        left_out = [f"Left out {what}: {reason}" for what, reason in self.dropped.to_numpy()]
        return "\n  ".join(["Agreement (see .icc, .kappa and .tails)", *lines, *left_out])


def agreement(
    scores: pd.DataFrame,
    *,
    scale: Literal["raw", "z", "percentile"] = "raw",
    groups: pd.Series | None = None,
    sets: Mapping[str, Sequence[str]] | None = None,
    thresholds: Sequence[float] = (99, 95, 90, 80, 70, 50),
    tails: Sequence[float] = (5, 10, 20),
    icc_kind: IccKind = "agreement",
    jobs: Jobs = None,
) -> Agreement:
    """Measure how far several scores agree about each person: the ICC, Light's kappa and the share in both tails.

    `scores` has a row for each person and a column for each score. Agreement is measured on percentiles. A `raw` score
    is ranked among these people, within each of `groups` if they are given; `z` scores go through the normal
    distribution; and values on the `percentile` scale, 0 to 100, are used as they are. Raw scores differ by ancestry,
    and would agree for that reason alone, so give `groups` or normalise them first.

    `groups` labels the people, by the same index, and each group also gets its own results. `sets` names subsets of
    the columns to compare; by default there is one, `all`. A person counts as high from each of the `thresholds`
    upwards, and `tails` are sizes of the top and bottom groups in percent. The ICC of `icc_kind` "consistency"
    forgives a constant gap between scores. Scores that are constant or that most people lack are left out, and then so
    are people who lack a score. The measures are those of "Evaluating Performance and Agreement of Coronary Heart
    Disease Polygenic Risk Scores".

    >>> rng = np.random.default_rng(1)
    >>> scores = pd.DataFrame(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    >>> result = agreement(scores.assign(flat=0.0), thresholds=[95])
    >>> result.icc["estimate"].round(1).tolist(), result.dropped.to_numpy().tolist()
    ([0.5], [['flat', 'it does not vary']])
    """
    sets = {EVERYONE: list(scores)} if sets is None else sets
    _check(scores, scale, sets, thresholds, tails)
    dropped = unusable_scores(scores) if len(scores) else {}
    usable = scores.drop(columns=list(dropped)).astype(float)
    complete = np.isfinite(usable).all(axis=1)
    labels = pd.Series(UNASSIGNED, scores.index) if groups is None else _aligned(groups, scores.index)
    percentiles = _percentiles(usable[complete], scale, labels[complete])
    sets = {name: tuple(label for label in own if label not in dropped) for name, own in sets.items()}
    if not complete.all():
        dropped[f"{(~complete).sum():,} people"] = "they lack a score"

    rows = group_rows(labels[complete])
    work = list(product(rows, dict.fromkeys(sets.values())))  # several sets often hold the same scores

    def measure(task: tuple[str, Sequence[str]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        values = percentiles[list(task[1])].to_numpy(float).T.take(rows[task[0]], axis=1).T
        return _measure_rows(values, thresholds, icc_kind), _tail_rows(values, tails)

    results = dict(zip(work, as_tasks(jobs).local().map(measure, work, "Agreement"), strict=True))
    measures, in_tails = [], []
    for group, (name, own) in product(rows, sets.items()):
        keys = {"group": group, "score_set": name, "n_scores": len(own), "n": len(rows[group])}
        measures += [keys | row for row in results[group, own][0]]
        in_tails += [keys | row for row in results[group, own][1]]
    return Agreement(
        pd.DataFrame(measures, columns=MEASURE_COLUMNS).astype(dict.fromkeys(["threshold", "smallest_cell"], float)),
        pd.DataFrame(in_tails, columns=TAIL_COLUMNS),
        pd.DataFrame(dropped.items(), columns=["what", "reason"]),
    )


def _check(
    scores: pd.DataFrame,
    scale: str,
    sets: Mapping[str, Sequence[str]],
    thresholds: Sequence[float],
    tails: Sequence[float],
) -> None:
    if len(text := scores.select_dtypes(exclude="number").columns):
        raise InputError(f"The column {text[0]!r} does not hold numbers. Put IDs in the index, and keep only scores.")
    if scores.columns.has_duplicates:
        raise InputError(f"Two scores are named {scores.columns[scores.columns.duplicated()][0]!r}. Rename one.")
    if unknown := [label for own in sets.values() for label in own if label not in scores]:
        raise InputError(f"sets: there is no score {unknown[0]!r}. {suggestion(str(unknown[0]), map(str, scores))}")
    if not (all(0 < each < 100 for each in thresholds) and all(0 < each < 50 for each in tails)):
        raise InputError("thresholds are percentiles between 0 and 100, and tails are percentages between 0 and 50.")
    if scale == "percentile" and ((scores < 0) | (scores > 100)).any(axis=None):
        raise InputError("Percentiles must lie from 0 to 100. Give scale='raw' or scale='z' for other values.")


def _aligned(groups: pd.Series, index: pd.Index) -> pd.Series:
    labels = groups if groups.index.equals(index) else groups.reindex(index)
    if len(labels) and labels.isna().all():
        raise InputError("groups labels none of these people. Give it the same index as the scores.")
    return labels.astype(object).fillna(UNASSIGNED)


def _percentiles(scores: pd.DataFrame, scale: str, groups: pd.Series) -> pd.DataFrame:
    if scale != "raw":
        return 100 * ndtr(scores) if scale == "z" else scores
    by_group = scores.groupby(groups.to_numpy())
    return 100 * (by_group.rank() - 0.5) / by_group.transform("count")


def group_rows(labels: pd.Series) -> dict[str, np.ndarray]:
    named = sorted(set(labels.dropna()) - {UNASSIGNED}) if labels.nunique() > 1 else []
    return {EVERYONE: np.arange(len(labels))} | {label: np.flatnonzero(labels == label) for label in named}


def robust_icc(values: np.ndarray, kind: IccKind) -> Test:
    """Return the ICC of people x scores, with an interval that also spans the one from each person's influence.

    The F interval alone takes all pairs of scores to be equally alike, and is too narrow where some are near-copies.
    """
    result = icc(values, kind)
    if not result.estimable:
        return result
    scores, centred = values.shape[1], values - values.mean(axis=0)
    between, within = scores * centred.mean(axis=1) ** 2, centred.var(axis=1, ddof=1)
    if not (total := between + (scores - 1) * within).any():
        return result
    influence = between - within - total * (between - within).mean() / total.mean()
    reach = float(Z_95 * influence.std() / total.mean() / np.sqrt(len(values)))
    low, high = max(result.estimate - reach, -1), min(result.estimate + reach, 1)
    return replace(result, ci_low=min(result.ci_low, low), ci_high=max(result.ci_high, high))


def _measure_rows(values: np.ndarray, thresholds: Sequence[float], kind: IccKind) -> list[dict[str, Any]]:
    """The kappa of two scores rests on their two-by-two table, so the table's `smallest_cell` is given with it."""
    rows = [{"metric": "icc"} | robust_icc(values, kind).row()]
    for threshold in dict.fromkeys(thresholds):
        row = {"metric": "light_kappa", "threshold": threshold} | light_kappa(values, threshold).row()
        if values.shape[1] == 2 and len(values):
            cells = np.bincount((values >= threshold) @ [1, 2])
            row["smallest_cell"] = cells[cells > 0].min()
        rows.append(row)
    return rows


def _tail_rows(values: np.ndarray, tails: Sequence[float]) -> list[dict[str, Any]]:
    people, scores = values.shape
    return [
        {"metric": metric, "top": tail, "if_independent": float(independent_rates(scores, tail)[metric])}
        | {"flagged": int(flags.sum())}
        | proportion(int(flags.sum()), people).row()
        for tail in (sorted(set(tails)) if scores > 1 else [])
        for metric, flags in tail_patterns(values, tail).items()
    ]


def tail_counts(percentiles: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Count each person's scores in the top `tail` percent, and in the bottom."""
    return (percentiles >= 100 - tail).sum(axis=1), (percentiles <= tail).sum(axis=1)


def tail_patterns(percentiles: np.ndarray, tail: float) -> dict[str, np.ndarray]:
    high, low = tail_counts(percentiles, tail)
    return {"any_top": high > 0, "all_top": high == percentiles.shape[1], "top_and_bottom": (high > 0) & (low > 0)}


def independent_rates(scores: int | np.ndarray, tail: float) -> dict[str, np.ndarray]:
    """Return the share of people with each pattern if the scores had nothing in common."""
    share = tail / 100
    never_top = np.power(1 - share, scores)
    both = 1 - 2 * never_top + np.power(1 - 2 * share, scores)
    return {"any_top": 1 - never_top, "all_top": np.power(share, scores), "top_and_bottom": both}


def both_tails_by_number(percentiles: np.ndarray, tail: float) -> np.ndarray:
    """Return the share of people in both tails with 1, 2, ... scores, averaged over every choice of that many."""
    people, scores = percentiles.shape
    high, low = tail_counts(percentiles, tail)
    marked, drawn = np.arange(scores + 1)[:, None], np.arange(scores)
    all_missed = np.cumprod(np.maximum(scores - marked - drawn, 0) / (scores - drawn), axis=1)
    none_high, none_low, neither = (
        np.bincount(count, minlength=scores + 1) @ all_missed / people for count in (high, low, high + low)
    )
    return (1 - none_high - none_low + neither).clip(min=0)
