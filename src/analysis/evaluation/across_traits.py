"""What paired comparisons of single traits say when they are taken together."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from analysis.stats import Test, sign_test
from analysis.stats.regression import with_t_distribution
from analysis.stats.results import Z_95

TALLIES = ["traits", "wins", "losses", "clear_wins", "clear_losses"]  # the columns that count traits
_MOST_NAMED = 6


def across_traits(gains: pd.DataFrame, by: Sequence[str], false_discovery_rate: float) -> pd.DataFrame:
    """Give each set of rows its median gain, the traits won and lost (and significantly so), and the sign test.

    A trait with several rivals is judged against the strongest. Ties are left out of the test.
    """
    rows = []
    for keys, contest in gains.dropna(subset="estimate").groupby(list(by), sort=False):
        hardest = contest.loc[contest.groupby("trait")["estimate"].idxmin()]
        won, lost, clear = hardest["estimate"] > 0, hardest["estimate"] < 0, hardest["q_value"] < false_discovery_rate
        tested = [(won & clear).sum(), (lost & clear).sum()] if hardest["q_value"].notna().any() else [None, None]
        p_value = sign_test(int(won.sum()), int((won | lost).sum())).p_value
        rows.append((*keys, len(hardest), hardest["estimate"].median(), won.sum(), lost.sum(), *tested, p_value))
    columns = [*by, "traits", "median_gain", "wins", "losses", "clear_wins", "clear_losses", "sign_test_p"]
    return pd.DataFrame(rows, columns=columns).astype({"clear_wins": "Int64", "clear_losses": "Int64"})


def mean_gain(gains: pd.DataFrame, expected: Collection[str] = ()) -> tuple[Test, str]:
    """Return the mean over traits of their paired gains in AUC or R², and words that count wins, losses and gaps.

    Where there are both, and rows have each score's `value` and `other_value`, an R² is put on the scale of the AUC.
    `expected` are the traits that should have had a row.
    """
    known = gains.dropna(subset="ci_low")
    if known.empty:
        return Test.not_estimable("no trait has this comparison"), ""
    measured = (known["metric"] == "r2").to_numpy()
    name = "R²" if measured.all() else "AUC"
    words = [f"{name} higher for {(known['estimate'] > 0).sum()} of {len(known)} traits"]
    if measured.any() and not measured.all():
        scale = np.where(measured, _auc_per_r2(known["value"], known["other_value"]), 1)
        known = known.assign(**{end: known[end] * scale for end in ("estimate", "ci_low", "ci_high")})
        words[0] += ", with R² as the AUC for a measurement's upper half"
    for side, clear in (("higher", known["ci_low"] > 0), ("lower", known["ci_high"] < 0)):
        if 0 < clear.sum() < len(known) or (side == "lower" and clear.any()):
            words.append(f"clearly {side} for {_named(known.loc[clear, 'trait'])}")
    if lacking := sorted({*expected, *gains["trait"]} - {*known["trait"]}):
        words.append(f"no comparison for {_named(lacking)}")
    return mean_over_traits(known), "; ".join(words)


def mean_over_traits(rows: pd.DataFrame) -> Test:
    """Average each trait's rows, and then the traits, with an interval that allows for how much the traits differ.

    It is Student's interval between traits, or the one from their own errors where that is wider. One trait has only
    its own error, so its interval says nothing of other traits.

    >>> rows = pd.DataFrame({"trait": list("abc"), "estimate": [0.06, 0.0, 0.0]})
    >>> mean = mean_over_traits(rows.assign(ci_low=rows["estimate"] - 0.01, ci_high=rows["estimate"] + 0.01))
    >>> round(mean.estimate, 2), mean.ci_low < 0
    (0.02, True)
    """
    rows = rows.dropna(subset="ci_low")
    if rows.empty:
        return Test.not_estimable("no trait has this comparison")
    variances = (((rows["ci_high"] - rows["ci_low"]) / (2 * Z_95)) ** 2).groupby(rows["trait"])
    means = rows.groupby("trait")["estimate"].mean()
    within = Test.wald(means.mean(), np.sqrt((variances.sum() / variances.size() ** 2).sum()) / len(means), len(means))
    if not means.std() > 0:
        return within
    between = with_t_distribution(Test.wald(means.mean(), means.sem(), len(means)), len(means) - 1)
    return within if within.ci_low < between.ci_low else between


def rivals_named(gains: pd.DataFrame) -> str:
    """Name each trait's rival, or the commonest rivals with their numbers of traits."""
    known = gains.dropna(subset="ci_low")
    if len(known) <= _MOST_NAMED:
        return ", ".join(known["other"] + " for " + known["trait"])
    counts = known["other"].value_counts()
    named = [f"{name} for {count}" for name, count in counts.head(_MOST_NAMED).items()]
    return ", ".join([*named, *[f"others for {counts[_MOST_NAMED:].sum()}"] * (len(counts) > _MOST_NAMED)])


def _named(traits: Collection[str]) -> str:
    return ", ".join(traits) if len(traits) <= _MOST_NAMED else f"{len(traits)} traits"


def _auc_per_r2(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return the slope between two R² of a normal score's AUC for telling a normal trait's halves apart."""
    low, high = np.minimum(first, second).to_numpy(float), np.maximum(first, second).to_numpy(float) + 1e-6
    return 2 / np.pi * (np.arcsin(np.sqrt(high / 2)) - np.arcsin(np.sqrt(low / 2))) / (high - low)
