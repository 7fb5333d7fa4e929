"""What paired comparisons of single traits say when they are taken together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.stats import Test, sign_test
from analysis.stats.results import Z_95

TALLIES = ["traits", "wins", "losses", "clear_wins", "clear_losses"]  # the columns that count traits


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


def mean_gain(gains: pd.DataFrame) -> tuple[Test, str]:
    """Return the mean of these traits' paired gains in AUC (or in R², without a disease), and words about it.

    The interval takes the traits' errors to be independent.
    """
    known = gains.dropna(subset="ci_low")
    if known.empty:
        return Test.not_estimable("no trait has this comparison"), ""
    if (known["metric"] == "auc").any():
        known = known[known["metric"] == "auc"]
    errors = (known["ci_high"] - known["ci_low"]) / (2 * Z_95)
    mean = Test.wald(known["estimate"].mean(), np.sqrt((errors**2).sum()) / len(known), len(known))
    metric = "AUC" if known["metric"].iloc[0] == "auc" else "R²"
    return mean, f"{metric} higher for {(known['estimate'] > 0).sum()} of {len(known)} traits"
