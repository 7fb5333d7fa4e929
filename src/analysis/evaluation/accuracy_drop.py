"""How much of its accuracy a score keeps in another ancestry, or in another cohort."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.evaluation.across_traits import mean_over_traits
from analysis.evaluation.ensemble import leading_rows
from analysis.evaluation.performance import SMALLEST_CELL, EvaluationSettings
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.stats import Test
from analysis.stats.results import Z_95, not_estimable_note

_SCORE = ["trait", "discovery", "score"]
_INTERVAL = ["estimate", "ci_low", "ci_high"]
_NO_EFFECT = {"auc": 0.5, "r": 0.0}
_COLUMNS = ["trait", "cohort", "split", "group", "score", "leading", "against", "metric", *_INTERVAL, "n", "cases"]
REFERENCE_SIZE = "reference_size"  # the cases, controls or people (the fewest) of the group that is compared with
MEDIANS = ["traits", "median", "lowest", "highest"]
_COLUMNS += ["note", REFERENCE_SIZE]


def accuracy_by_group(
    performance: pd.DataFrame, samples: Sequence[Sample], settings: EvaluationSettings
) -> pd.DataFrame:
    """Select each score's AUC, or R² and its signed root, from the benchmark's and the ensemble's rows.

    A trait's `leading` score is judged on people who did not choose it. Other imported scores use everyone.
    """
    rows = performance[performance["n"] > 0].drop(columns=SMALLEST_CELL).reset_index(drop=True)
    binary = rows["cases"].notna()
    rows = rows[(binary & (rows["metric"] == "auc")) | (~binary & rows["metric"].isin(["r2", "r"]))]
    rows = rows.assign(leading=rows.index.isin(leading_rows(rows, samples, settings).index))
    score = [rows[key] for key in (*_SCORE, "cohort")]
    wanted = rows["leading"] | ((rows["split"] == EVERYONE) & ~rows["leading"].groupby(score).transform("any"))
    return rows[wanted | ~wanted.groupby(score).transform("any")].reset_index(drop=True)


def with_enough_cases(accuracy: pd.DataFrame, min_cases: int | None) -> pd.DataFrame:
    """Leave out the groups with fewer cases or controls, or under twice as many people for a measurement."""
    return accuracy[_rarer_class(accuracy).fillna(accuracy["n"] / 2) >= (min_cases or 0)]


def ratio_interval(top: ArrayLike, top_se: ArrayLike, bottom: ArrayLike, bottom_se: ArrayLike) -> np.ndarray:
    """Return the ratio of two independent estimates with Fieller's 95% interval; NaN if the divisor may be 0.

    >>> ratio_interval(0.6, 0.02, 0.75, 0).round(3).tolist()
    [0.8, 0.748, 0.852]
    """
    top, top_se, bottom, bottom_se = (np.asarray(each, float) for each in (top, top_se, bottom, bottom_se))
    firm = bottom**2 - (Z_95 * bottom_se) ** 2
    firm = np.where(firm > 0, firm, np.nan)
    margin = Z_95 * np.sqrt(firm * top_se**2 + (top * bottom_se) ** 2)
    ratio = top / np.where(np.isnan(firm), np.nan, bottom)
    return np.array([ratio, (top * bottom - margin) / firm, (top * bottom + margin) / firm])


def drop_by_ancestry(accuracy: pd.DataFrame, european: str) -> pd.DataFrame:
    """Return the percent change from the group `european` of the same cohort, or else from its largest group."""
    rows = _main_rows(accuracy[accuracy["group"] != EVERYONE])
    first = rows.assign(named=rows["group"] == european).sort_values(["named", "n"], ascending=False, kind="stable")
    standard = rows["cohort"].map(first.drop_duplicates("cohort").set_index("cohort")["group"])
    rows = rows.assign(against=standard)
    return _changes(rows[rows["group"] != standard], rows[rows["group"] == standard], "cohort")


def drop_by_cohort(accuracy: pd.DataFrame, development: str) -> pd.DataFrame:
    """Return the percent change from the same group of the development cohort."""
    rows = _main_rows(accuracy).assign(against=development)
    return _changes(rows[rows["cohort"] != development], rows[rows["cohort"] == development], "group")


def _rarer_class(rows: pd.DataFrame) -> pd.Series:
    return np.minimum(rows["cases"], rows["n"] - rows["cases"]).astype(float)


def _main_rows(accuracy: pd.DataFrame) -> pd.DataFrame:
    rows = accuracy[(accuracy["discovery"] == EVERYONE) & accuracy["metric"].isin(_NO_EFFECT)]
    return rows.assign(
        se=(rows["ci_high"] - rows["ci_low"]) / (2 * Z_95), **{REFERENCE_SIZE: _rarer_class(rows).fillna(rows["n"])}
    )


def _changes(rows: pd.DataFrame, standards: pd.DataFrame, shared: str) -> pd.DataFrame:
    keys = [*_SCORE, shared]
    there = standards[[*keys, "estimate", "se", REFERENCE_SIZE]]
    rows = rows.drop(columns=REFERENCE_SIZE).merge(there, on=keys, how="left", suffixes=("", "_there"))
    ratio, low, high = ratio_interval(rows["estimate"], rows["se"], rows["estimate_there"], rows["se_there"])
    # The ratio of R² is found from the roots, which are near normal when R² is not.
    squared = np.array(
        [ratio**2, np.where(low * high < 0, 0, np.minimum(low**2, high**2)), np.maximum(low**2, high**2)]
    )
    percent = 100 * (np.where(rows["metric"] == "r", squared, [ratio, low, high]) - 1)
    predicts = (rows["estimate_there"] > rows["metric"].map(_NO_EFFECT).astype(float)) & ~np.isnan(ratio)
    notes = np.select(
        [rows["estimate"].isna(), rows["estimate_there"].isna(), ~predicts],
        [
            rows["note"].to_numpy(object),
            not_estimable_note("there is no estimate to compare with"),
            not_estimable_note("the score shows no accuracy to lose"),
        ],
        "",
    )
    changes = dict(zip(_INTERVAL, np.where(predicts, percent, np.nan), strict=True))
    return rows.assign(**changes, metric=rows["metric"].replace({"r": "r2"}), note=notes)[_COLUMNS]


def median_drops(drops: pd.DataFrame) -> pd.DataFrame:
    """Return the leading scores' median change over traits."""
    rows = drops[drops["leading"]].dropna(subset="estimate")
    groups = rows.groupby(["cohort", "group", "against", "metric"], sort=False)["estimate"]
    return groups.agg(traits="size", median="median", lowest="min", highest="max").round(1).reset_index()


def mean_auc_drop(drops: pd.DataFrame) -> tuple[Test, str]:
    """Return the leading scores' mean change in AUC, within ancestries so that their mix is no cause."""
    rows = drops[drops["leading"] & (drops["metric"] == "auc")].dropna(subset="ci_low")
    if (within := rows["group"] != EVERYONE).any():
        rows = rows[within]
    by_trait = rows.groupby("trait")["estimate"].mean()
    words = f"median {by_trait.median():+.1f}%, lower for {(by_trait < 0).sum()} of {len(by_trait)} diseases"
    return mean_over_traits(rows), words
