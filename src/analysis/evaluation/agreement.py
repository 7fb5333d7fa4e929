"""Do several scores say the same about one person?

This chooses the sets of scores, and measures their ICC and kappa, the spread within a person, the tails and the pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr

from analysis.evaluation.equivalence import ASSOCIATED, EQUIVALENT, INSIGNIFICANT, NEGATIVE, UNDECIDED, unusable_scores
from analysis.evaluation.sample import EVERYONE, UNASSIGNED, Sample
from analysis.evaluation.sampling import sampling_weights
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats import Estimate, Test, icc, light_kappa, proportion
from analysis.stats.results import Z_95

HEADLINE = "headline"
EXTREMES = "most_alike", "least_alike"
NOT_WORSE = "not shown to be worse than the best"
NO_PREDICTION = "no score is shown to predict the trait, so all that do not run against the rest"
_UNEQUAL = 2  # the ratio of sampling weights from which people are thinned
_MOST_NAMED = 6
IccKind = Literal["agreement", "consistency"]
_RESULT = ["estimate", "ci_low", "ci_high", "note", "split", "n"]
_KEYS = ["trait", "cohort", "split", "group"]
_INTERVAL = ["estimate", "ci_low", "ci_high"]
_SET = ["group", "score_set", "n_scores", "metric"]
_MEASURES = [*_SET, "threshold", *_INTERVAL, "note", "n", "smallest_cell"]
_TAILS = [*_SET, "top", *_INTERVAL, "if_independent", "flagged", "n", "note"]
PairTest = Literal["permutation", "independent_pairs"]
_FEWEST_SCORES = 4
_COMBINE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "same_publication": lambda first, second: (first == second).astype(float),
    "earlier_year": np.minimum,
    "performance_gap": lambda first, second: np.abs(first - second),
}


@dataclass(frozen=True)
class ScoreMatrix:
    """These people have every score. `percentiles` has the shape of the sample's `z`, and `sets` hold its labels."""

    sample: Sample
    percentiles: pd.DataFrame
    sets: dict[str, list[str]]
    basis: str = ""  # how the headline set was chosen
    contrary: Sequence[str] = ()
    accuracy: pd.Series | None = None  # cross-validated, by label

    @property
    def keys(self) -> dict[str, Any]:
        return self.sample.keys | {"split": self.sample.held_out_split}

    @property
    def headline(self) -> list[str]:
        return self.sets.get(HEADLINE, [])

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """Return the row numbers of everyone, and then of each ancestry."""
        return _group_rows(self.sample.people["ancestry"])

    def ratings(self, labels: Sequence[str]) -> np.ndarray:
        """Return people x scores, stored score by score."""
        return self.percentiles[list(labels)].to_numpy(float)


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

    rows = _group_rows(labels[complete])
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
        pd.DataFrame(measures, columns=_MEASURES).astype(dict.fromkeys(["threshold", "smallest_cell"], float)),
        pd.DataFrame(in_tails, columns=_TAILS),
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


def _group_rows(labels: pd.Series) -> dict[str, np.ndarray]:
    named = sorted(set(labels.dropna()) - {UNASSIGNED}) if labels.nunique() > 1 else []
    return {EVERYONE: np.arange(len(labels))} | {label: np.flatnonzero(labels == label) for label in named}


def _measure_rows(values: np.ndarray, thresholds: Sequence[float], kind: IccKind) -> list[dict[str, Any]]:
    """The kappa of two scores rests on their two-by-two table, so the table's `smallest_cell` is given with it."""
    rows = [{"metric": "icc"} | icc(values, kind).row()]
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


def contrary_scores(z: pd.DataFrame) -> list[str]:
    """Name the scores whose correlation with the sum of the others is clearly negative, the most contrary first.

    They are taken out one at a time, and only while they are a minority: half against half has no answer.
    """
    if len(z) < 4 or not (z.max() > z.min()).all():
        return []
    correlations = np.atleast_2d(np.corrcoef(z.to_numpy(float), rowvar=False))
    contrary: list[str] = []
    kept = list(range(z.shape[1]))
    while 2 * (len(contrary) + 1) < z.shape[1]:
        among = correlations[np.ix_(kept, kept)]
        with_others = among.sum(axis=1) - 1
        against_rest = with_others / np.sqrt(np.maximum(among.sum() - 2 * with_others - 1, 1e-12))
        if against_rest.min() > -Z_95 / np.sqrt(len(z)):
            break
        contrary.append(z.columns[kept.pop(int(against_rest.argmin()))])
    return contrary


def score_matrix(sample: Sample, percentiles: pd.DataFrame, verdicts: pd.DataFrame | None) -> ScoreMatrix:
    """Choose the sets. `verdicts` are this trait and cohort's rows of the equivalence analysis, by label, if any.

    The headline set is the scores that are not shown to be worse than the best. Those shown to be equivalent would not
    do: in a small cohort they are the near-copies of the best, which agree for that reason alone. Without verdicts it
    is the scores that do not run against the rest, or against the outcome.
    """
    labels, contrary = list(sample.z.columns), contrary_scores(sample.z)
    sets: dict[str, list[str]] = {}
    basis, accuracy = "all that do not run against the rest", None
    if verdicts is not None and len(verdicts := verdicts[verdicts.index.isin(labels)]):
        accuracy = verdicts["accuracy"]
        if verdicts[ASSOCIATED].any():
            sets = {name: list(verdicts.index[verdicts[name]]) for name in verdicts.select_dtypes(bool)}
        if (verdicts["verdict"] != "").any():
            basis, contrary = NOT_WORSE, list(verdicts.index[verdicts["note"] == NEGATIVE]) or contrary
            headline = list(verdicts.index[verdicts["verdict"].isin([EQUIVALENT, UNDECIDED])])
            sure = list(verdicts.index[verdicts["verdict"] == EQUIVALENT]) or [accuracy[headline].idxmax()]
            sets = {HEADLINE: headline, EVERYONE: labels, **sets, **_extreme_sets(sample.z[headline], sure)}
            return ScoreMatrix(sample, percentiles, sets, basis, contrary, accuracy)
        if verdicts[ASSOCIATED].any() or verdicts["note"].isin([NEGATIVE, INSIGNIFICANT]).any():
            basis = NO_PREDICTION
    sets = {HEADLINE: [label for label in labels if label not in contrary], EVERYONE: labels, **sets}
    return ScoreMatrix(sample, percentiles, sets, basis, contrary, accuracy)


def _extreme_sets(z: pd.DataFrame, sure: Sequence[str]) -> dict[str, list[str]]:
    """Return the sets that would agree most and least, of those that hold the `sure` scores and any of the others.

    The others join one at a time, in order of their correlation with the set so far.
    """
    if len(sure) == z.shape[1]:
        return {}
    sets, correlations = {}, np.corrcoef(z.to_numpy(float), rowvar=False)
    for name, sign in zip(EXTREMES, (1, -1), strict=True):
        order = list(z.columns.get_indexer(sure))
        while len(order) < z.shape[1]:
            fit = sign * correlations[order].sum(axis=0)
            fit[order] = -np.inf
            order.append(int(fit.argmax()))
        sizes = range(max(2, len(sure)), len(order) + 1)
        means = [(correlations[np.ix_(order[:k], order[:k])].sum() - k) / (k * (k - 1)) for k in sizes]
        sets[name] = list(z.columns[sorted(order[: sizes[int(np.argmax(sign * np.array(means)))]])])
    return sets


def as_population(matrix: ScoreMatrix, rng: np.random.Generator) -> ScoreMatrix:
    """Keep each person with a chance in proportion to their sampling weight, if the weights differ much.

    Oversampled cases are high on every score at once, which would pass for agreement.
    """
    sample = matrix.sample
    weights = sampling_weights(sample.people, sample.y, sample.prevalence)
    if not weights.any() or weights.max() < _UNEQUAL * weights[weights > 0].min():
        return matrix
    kept = rng.random(len(weights)) < weights / weights.max()
    return replace(matrix, sample=sample.where(kept), percentiles=matrix.percentiles[kept])


def with_headline(matrices: Iterable[ScoreMatrix], fewest: int = 2) -> list[ScoreMatrix]:
    """Keep the matrices that have several scores, of which at least `fewest` are in the headline set."""
    return [
        each
        for each in matrices
        if len(each.headline) >= fewest and each.percentiles.shape[1] > 1 and len(each.percentiles) > 2
    ]


def headline_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    rows = [
        [*matrix.sample.keys.values(), len(matrix.sets[EVERYONE]), len(matrix.headline), matrix.basis, matrix.headline]
        for matrix in with_headline(matrices, fewest=1)
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "n_scores", "in_headline", "basis", "scores"])


def contrary_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """List the scores that run against the rest, and say what became of them."""
    rows = []
    for matrix in filter(lambda each: each.contrary, matrices):
        kept = ", ".join(label for label in matrix.contrary if label in matrix.headline)
        fate = f"The outcome keeps {kept} in the headline set." if kept else "They are not in the headline set."
        rows.append(matrix.sample.keys | {"scores": matrix.contrary, "fate": fate})
    return pd.DataFrame(rows)


def agreement_table(results: Iterable[tuple[ScoreMatrix, Agreement]]) -> pd.DataFrame:
    """Put the ICCs and kappas of several traits and cohorts into one table."""
    rows = [matrix.keys | row for matrix, result in results for row in result.measures.to_dict("records")]
    return pd.DataFrame(rows, columns=["trait", "cohort", *_SET, "threshold", *_RESULT, "smallest_cell"])


def tails_table(results: Iterable[tuple[ScoreMatrix, Agreement]]) -> pd.DataFrame:
    """Put the shares in the tails of several traits and cohorts into one table, set by set."""
    rows = [
        matrix.keys | row
        for matrix, result in results
        if with_headline([matrix])
        for _, own in result.tails.groupby(["score_set", "top"], sort=False)
        for row in own.to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "split", *_TAILS])


def headline_rows(table: pd.DataFrame, cohort: str) -> pd.DataFrame:
    """Keep the rows about the headline set in everyone of one cohort."""
    return table[(table["score_set"] == HEADLINE) & (table["group"] == EVERYONE) & (table["cohort"] == cohort)]


def judged(table: pd.DataFrame, matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """Keep the rows that a verdict may rest on: the headline and extreme sets of a trait that some score predicts."""
    predicted = [(*each.sample.keys.values(),) for each in with_headline(matrices) if each.basis == NOT_WORSE]
    rows = table[table["score_set"].isin([HEADLINE, *EXTREMES]) & (table["group"] == EVERYONE)]
    return rows[np.array([key in predicted for key in zip(rows["trait"], rows["cohort"], strict=True)], bool)]


def over_traits(rows: pd.DataFrame) -> Estimate:
    """Return the headline set's result, or its mean over traits, from `judged` rows. Several rows give their highest.

    The interval spans those of every trait, and of the extreme sets, so it holds whatever the undecided scores turn
    out to be. A set whose result is withheld could lie anywhere.
    """
    results = rows.groupby(["trait", "score_set"], sort=False)[["n_scores", *_INTERVAL]].max().reset_index()
    headline = results[results["score_set"] == HEADLINE].dropna(subset="estimate")
    if headline.empty:
        return Estimate(note="Needs two scores that are not worse than the best, which is shown to predict the trait.")
    note = ", ".join(f"{row.estimate:.2g} for {row.n_scores} scores of {row.trait}" for row in headline.itertuples())
    if len(headline) > _MOST_NAMED:
        note = f"{len(headline)} traits, from {headline['estimate'].min():.2g} to {headline['estimate'].max():.2g}"
    undecided = bool(results["score_set"].isin(EXTREMES).any())
    spans = ["every trait"] * (len(headline) > 1) + ["the undecided scores"] * undecided
    note += f"; the range allows for {' and '.join(spans)}" if spans else ""
    low, high = results["ci_low"].fillna(0).min(), results["ci_high"].fillna(1).max()
    return Estimate(headline["estimate"].mean(), low, high, note=note)


def against_chance(tails: pd.DataFrame) -> pd.DataFrame:
    """Divide the shares of a table of tails by those of independent scores, which grow with their number."""
    return tails.assign(**{name: tails[name] / tails["if_independent"] for name in _INTERVAL})


def concordance_table(measures: pd.DataFrame) -> pd.DataFrame:
    """Lay the results out as the paper does: a row per set, with the ICC and a column of kappa per threshold."""
    keys = ["trait", "cohort", "score_set", "n_scores"]
    rows = measures[measures["group"] == EVERYONE]
    table = rows.loc[rows["metric"] == "icc", [*keys, "estimate", "ci_low", "ci_high"]]
    for threshold, kappas in rows.groupby("threshold", sort=False):
        table = table.merge(kappas[keys].assign(**{f"kappa_{threshold:g}": kappas["estimate"]}), how="left")
    return table.rename(columns={"estimate": "icc"})


def by_source_table(matrices: Iterable[ScoreMatrix], *, kind: IccKind) -> pd.DataFrame:
    """Return the ICC of the headline scores of one publication, of one year, and of each year onwards."""
    rows = [
        matrix.keys
        | {"selection": selection, "source": source, "n_scores": len(labels), "n": len(matrix.percentiles)}
        | icc(matrix.ratings(labels), kind).row()
        for matrix in with_headline(matrices)
        for selection, source, labels in _sources(matrix.sample.scores.loc[matrix.headline])
        if len(labels) > 1
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "selection", "source", "n_scores", *_RESULT])


def publication_years(scores: pd.DataFrame) -> pd.Series:
    """Return each score's year by label, or NaN where the date is unknown."""
    return pd.to_datetime(scores["date"]).dt.year.astype(float)


def _sources(scores: pd.DataFrame) -> Iterator[tuple[str, str, list[str]]]:
    years = publication_years(scores)
    for year in sorted(years.dropna().unique()):
        yield "since year", f"{year:.0f}", list(years.index[years >= year])
    for year, members in years.groupby(years):
        yield "in year", f"{year:.0f}", list(members.index)
    for publication, members in scores.groupby("publication", observed=True):
        yield "publication", str(publication), list(members.index)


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
    return pd.DataFrame(rows, columns=[*_KEYS, "n_scores", "metric", *_INTERVAL, "n", "note"])


def median_person(spread: pd.DataFrame) -> pd.DataFrame:
    """Return a row per trait and cohort, and a column of text for each median with its interval."""
    rows = spread[spread["group"] == EVERYONE].dropna(subset="estimate")
    digits = np.where(rows["metric"] == "median_cv", 3, 1)
    cells = [
        f"{x:.{d}f} ({low:.{d}f} to {high:.{d}f})"
        for d, (x, low, high) in zip(digits, rows[_INTERVAL].values, strict=True)
    ]
    return rows.assign(cell=cells).set_index(["trait", "cohort", "metric"])["cell"].unstack(sort=False).reset_index()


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


def growth_table(matrices: Iterable[ScoreMatrix], tails: Sequence[float]) -> pd.DataFrame:
    """Show how the share in both tails grows with the number of headline scores."""
    rows = []
    for matrix in with_headline(matrices):
        values = matrix.ratings(matrix.headline)
        for tail in sorted(set(tails)):
            numbers = np.arange(2, values.shape[1] + 1)
            shares = both_tails_by_number(values, tail)[1:], independent_rates(numbers, tail)["top_and_bottom"]
            rows += [[*matrix.keys.values(), tail, *row, len(values)] for row in zip(numbers, *shares, strict=True)]
    columns = ["trait", "cohort", "split", "top", "n_scores", "estimate", "if_independent", "n"]
    return pd.DataFrame(rows, columns=columns)


def correlation_matrix(matrix: ScoreMatrix) -> pd.DataFrame:
    """Return Pearson's r between the headline scores' percentiles."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return pd.DataFrame(
            np.corrcoef(matrix.ratings(matrix.headline), rowvar=False), matrix.headline, matrix.headline
        )


def pair_table(matrices: Iterable[ScoreMatrix]) -> pd.DataFrame:
    """Return a row for each pair of headline scores, with its correlation and what might explain it."""
    tables = []
    for matrix in with_headline(matrices):
        labels, (first, second) = np.array(matrix.headline, object), np.triu_indices(len(matrix.headline), 1)
        pairs = {"score": labels[first], "other": labels[second]}
        pairs["correlation"] = correlation_matrix(matrix).to_numpy()[first, second]
        for name, values in _attributes(matrix).items():
            unknown = np.isnan(values[first] + values[second])
            pairs[name] = np.where(unknown, np.nan, _COMBINE[name](values[first], values[second]))
        tables.append(pd.DataFrame(matrix.keys | pairs | {"n": len(matrix.percentiles)}))
    columns = ["trait", "cohort", "split", "score", "other", "correlation", *_COMBINE, "n"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _attributes(matrix: ScoreMatrix) -> dict[str, np.ndarray]:
    scores = matrix.sample.scores.loc[matrix.headline]
    publications = pd.factorize(scores["publication"])[0]
    accuracy = pd.Series(dtype=float) if matrix.accuracy is None else matrix.accuracy
    return {
        "same_publication": np.where(publications < 0, np.nan, publications),
        "earlier_year": publication_years(scores).to_numpy(),
        "performance_gap": accuracy.reindex(matrix.headline).to_numpy(float),
    }


def pair_tests(pairs: pd.DataFrame, *, test: PairTest, permutations: int, seed: int) -> pd.DataFrame:
    """Return Spearman's correlation, over pairs, between their agreement and each explanation."""
    rows: list[dict[str, Any]] = []
    for (trait, cohort), table in pairs.groupby(["trait", "cohort"], sort=False):
        for name in _COMBINE:
            known = table.dropna(subset=["correlation", name])
            result = pair_test(known, name, test, permutations, stream(seed, "pairs", trait, cohort, name))
            row = {"trait": trait, "cohort": cohort, "explanation": name, "pairs": len(known), "rho": result.estimate}
            row["n"] = table["n"].iloc[0]
            if name == "same_publication":
                medians = known.groupby(name)["correlation"].median()
                row |= {"median_r_same": medians.get(1.0), "median_r_different": medians.get(0.0)}
            rows.append(row | {"p_value": result.p_value, "note": result.note})
    numbers = dict.fromkeys(["rho", "p_value", "median_r_same", "median_r_different"], float)
    return pd.DataFrame(rows, columns=["trait", "cohort", "explanation", "pairs", *numbers, "note", "n"]).astype(
        numbers
    )


def pair_test(pairs: pd.DataFrame, name: str, test: PairTest, permutations: int, rng: np.random.Generator) -> Test:
    """`pairs` holds every pair of some scores. Pairs that share a score are dependent, so scores are permuted."""
    places, labels = pd.factorize(pd.concat([pairs["score"], pairs["other"]]))
    if len(labels) < _FEWEST_SCORES:
        return Test.not_estimable(f"it is known for fewer than {_FEWEST_SCORES} scores")
    ranks = pairs[["correlation", name]].rank().to_numpy().T
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    if not ranks.any(axis=1).all():
        return Test.not_estimable("all pairs are alike")
    agreement, explanation = ranks / np.linalg.norm(ranks, axis=1, keepdims=True)
    rho = float(agreement @ explanation)
    if test == "independent_pairs":
        return Test(rho, p_value=_p_if_independent(pairs["correlation"], pairs[name], name == "same_publication"))
    first, second = places.reshape(2, -1)
    square = np.zeros((len(labels), len(labels)))
    square[first, second] = square[second, first] = explanation
    orders = (rng.permutation(len(labels)) for _ in range(permutations))
    as_extreme = sum(abs(agreement @ square[order[first], order[second]]) >= abs(rho) - 1e-12 for order in orders)
    return Test(rho, p_value=(1 + as_extreme) / (1 + permutations))


def _p_if_independent(correlations: pd.Series, explanation: pd.Series, two_groups: bool) -> float:
    from scipy.stats import mannwhitneyu, spearmanr

    if two_groups:
        return float(mannwhitneyu(correlations[explanation == 1], correlations[explanation == 0]).pvalue)
    return float(spearmanr(correlations, explanation).pvalue)
