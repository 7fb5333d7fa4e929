"""How far one person's percentiles spread over the scores."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from analysis.evaluation.agreement.measures import INTERVAL
from analysis.evaluation.agreement.sets import ScoreMatrix, publication_years, with_headline
from analysis.evaluation.sample import EVERYONE
from analysis.runtime.seeds import stream
from analysis.stats import Estimate

_KEYS = ["trait", "cohort", "split", "group"]


def person_spread(percentiles: np.ndarray) -> pd.DataFrame:
    """Return each person's mean, standard deviation and coefficient of variation over the scores."""
    spread = pd.DataFrame({"mean": percentiles.mean(axis=1), "sd": percentiles.std(axis=1, ddof=1)})
    return spread.assign(cv=spread["sd"] / spread["mean"])


def spreads_by_person(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """Return a row for each trait, person and `measure` of `person_spread`, to draw histograms from."""
    tables = [
        person_spread(matrix.ratings(matrix.headline)).melt(var_name="measure").assign(**matrix.sample.keys)
        for matrix in matrices
    ]
    return pd.concat(tables) if tables else pd.DataFrame(columns=["measure", "value", "trait", "cohort"])


def profile_table(matrix: ScoreMatrix, people: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the percentiles of a few people, picked at random, on every headline score in order of publication."""
    scores = matrix.sample.scores.loc[matrix.headline].sort_values("date", kind="stable")
    chosen = rng.choice(len(matrix.percentiles), min(people, len(matrix.percentiles)), replace=False)
    table = matrix.percentiles.iloc[chosen][scores.index].set_axis(range(1, len(chosen) + 1)).rename_axis("person")
    table = table.melt(var_name="score", value_name="percentile", ignore_index=False).reset_index()
    return table.assign(year=table["score"].map(publication_years(scores)), cohort=matrix.sample.cohort)


def bootstrap_median(values: np.ndarray, *, n_boot: int, rng: np.random.Generator) -> Estimate:
    """Return the median with its percentile bootstrap interval.

    A resample's median is set by its middle ranks alone. Those are order statistics of uniform draws, which follow
    beta distributions, so they are drawn directly instead of resampling everyone.
    """
    ordered = np.sort(values[np.isfinite(values)])
    n = len(ordered)
    if n < 2:
        return Estimate.not_estimable("too few people", n)
    middle = (n + 1) // 2
    lower = rng.beta(middle, n - middle + 1, n_boot)
    upper = lower if n % 2 else lower + (1 - lower) * rng.beta(1, n - middle, n_boot)
    medians = ordered[np.minimum(n * np.array([lower, upper]), n - 1).astype(int)].mean(axis=0)
    low, high = np.quantile(medians, [0.025, 0.975])
    return Estimate(float(np.median(ordered)), float(low), float(high), float(medians.std()), n)


def spread_table(matrices: Iterable[ScoreMatrix], *, n_boot: int, seed: int) -> pd.DataFrame:
    """Return the median person's mean, SD and CV over the headline scores."""
    rows = []
    for matrix in with_headline(matrices):
        spread = person_spread(matrix.ratings(matrix.headline))
        for group, members in matrix.groups.items():
            keys = matrix.keys | {"group": group, "n_scores": len(matrix.headline), "n": len(members)}
            for name in spread:
                rng = stream(seed, "spread", *matrix.keys.values(), group, name)
                median = bootstrap_median(spread[name].to_numpy()[members], n_boot=n_boot, rng=rng)
                rows.append(keys | {"metric": f"median_{name}"} | median.row())
    return pd.DataFrame(rows, columns=[*_KEYS, "n_scores", "metric", *INTERVAL, "n", "note"])


def median_person(spread: pd.DataFrame) -> pd.DataFrame:
    """Return a row per trait and cohort, and a column of text for each median with its interval."""
    rows = spread[spread["group"] == EVERYONE].dropna(subset="estimate")
    digits = np.where(rows["metric"] == "median_cv", 3, 1)
    cells = [
        f"{x:.{d}f} ({low:.{d}f} to {high:.{d}f})"
        for d, (x, low, high) in zip(digits, rows[INTERVAL].values, strict=True)
    ]
    return rows.assign(cell=cells).set_index(["trait", "cohort", "metric"])["cell"].unstack(sort=False).reset_index()
