"""What a polygenic score adds to a clinical score: discrimination, calibration, reclassification and net benefit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from analysis.evaluation.ensemble import training_people
from analysis.evaluation.risk.population import fit_population
from analysis.evaluation.sample import Sample, aligned, ancestry_covariates, demographics, pc_columns
from analysis.evaluation.survival.follow_up import BEING_A_CASE, DIED, AtRisk, analysable, outcome_of, weighted_sample
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats import Estimate, Test
from analysis.stats.concordance import Pairs
from analysis.stats.cox import RiskSets, as_ratio
from analysis.stats.design import Design
from analysis.stats.inputs import class_problem, is_constant
from analysis.stats.regression import with_t_distribution
from analysis.stats.weighted import weighted_slopes

MOVES = {"cases_up": "cases", "cases_down": "cases", "controls_up": "controls", "controls_down": "controls"}
GAINS = {"c_gain": "C", "auc_gain": "AUC"}
_RESULT = ["estimate", "ci_low", "ci_high"]
_COLUMNS = {
    "measures": ["score", "metric", *_RESULT, "n", "cases", "people_imputed", "note"],
    "moves": ["score", "metric", "threshold", *_RESULT, *MOVES, "prevalence", "n", "cases", "controls"],
    "reclassification": ["score", "outcome", "clinical", "with_score", "people"],
}
_OUTCOMES = ("cases", "controls", "censored")
_LEVELS = (np.arange(100) + 0.5) / 100
_PRIOR_SDS = np.array([2, 0.1, 2])  # of the clinical score, its square and the PRS: only many cases can bend the curve
_IMPUTATIONS = 5

Rows = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class AddedValue:
    """This is what `added_value` returns. All of it describes the people who did not train the models.

    `measures` holds each model's AUC and calibration, the gain in AUC, the IDI, and with follow-up each model's C and
    the gain in it. `moves` holds the NRI and the gain in net benefit at each threshold, with the shares of cases and
    of controls who move up and down. `reclassification` counts people by their category of risk under each model.
    `risk_of` says what the models predict, and `dropped` who was left out.
    """

    measures: pd.DataFrame
    moves: pd.DataFrame
    reclassification: pd.DataFrame
    risk_of: str
    dropped: dict[str, int]

    def __repr__(self) -> str:
        lines = [
            f"{row.score}: "
            + (row.note or f"{GAINS[row.metric]} {row.estimate:+.3f} ({row.ci_low:+.3f} to {row.ci_high:+.3f})")
            for row in self.measures[self.measures["metric"].isin(GAINS)].itertuples()
        ]
        lines += [f"Left out {count:,} people: {reason}" for reason, count in self.dropped.items()]
        heading = f"Added to the clinical score, for {self.risk_of} (see .measures, .moves and .reclassification)"
        return "\n  ".join([heading, *lines])


def added_value(
    scores: pd.DataFrame | pd.Series,
    outcome: pd.Series | pd.DataFrame,
    clinical: pd.Series,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    *,
    horizon: float | None = None,
    training: pd.Series | None = None,
    weights: pd.Series | None = None,
    thresholds: Sequence[float] = (0.075, 0.2),
    min_cases: int = 10,
    seed: int | np.random.Generator = 1,
    jobs: Jobs = None,
) -> AddedValue:
    """Measure what each score adds to a clinical score, in predicting a disease.

    All the tables are indexed by ID. `outcome` is 1 or 0, or a table of follow-up as for `survival`: the risk is then
    of a diagnosis within `horizon` years, and allows for censoring within each of the `groups`. Two logistic models are
    fitted to the people for whom `training` is true, or else to a random half: the `clinical` score alone, and with
    the polygenic score. They are compared on everyone else. The clinical score may be a risk, a percentage or points,
    as only its ranks are used. Where it is missing it is imputed five times, from the polygenic score, the outcome,
    the groups and the `covariates`, such as age and sex. The results are pooled by Rubin's rules.

    `thresholds` are the risks at which one would act. They give the categories of the net reclassification improvement
    (NRI), and the points at which net benefit is compared. The integrated discrimination improvement (IDI) is the gain
    in the gap between the mean risks of cases and controls. Give sampling `weights` if cases were oversampled, or the
    risks will be too high. The intervals are for these two fitted models.

    >>> rng = np.random.default_rng(1)
    >>> table = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["clinical", "useful", "noise"])
    >>> ill = 1.0 * (rng.logistic(size=4000) < table["clinical"] + table["useful"] - 2)
    >>> result = added_value(table[["useful", "noise"]], ill, table["clinical"])
    >>> (result.measures.query("metric == 'auc_gain'")["ci_low"] > 0).tolist()
    [True, False]
    """
    if not all(0 < each < 1 for each in thresholds):
        raise InputError(f"thresholds are risks between 0 and 1, such as 0.075, not {list(thresholds)}.")
    if not pd.api.types.is_numeric_dtype(clinical):
        raise InputError(f"The clinical score {clinical.name!r} does not hold numbers.")
    if horizon is not None and not isinstance(outcome, pd.DataFrame):
        raise InputError("horizon needs a table of follow-up as the outcome: entry_age, exit_age and onset_age.")
    sample, dropped = analysable(weighted_sample(scores, outcome, covariates, groups, weights, "binary"))
    people, rng, ids = sample.people, np.random.default_rng(seed), sample.people.index
    given = aligned(clinical, ids, "clinical").astype(float)
    people = people.assign(clinical=given.where(np.isfinite(given)))
    halves = rng.permutation(len(ids)) % 2 == 0
    people["training"] = halves if training is None else aligned(training, ids, "training").isin([True])
    if fixes_outcome(people["clinical"], people["y"]):
        raise InputError(f"The clinical score {clinical.name!r} fixes the outcome. Give one from before the disease.")
    known = ancestry_covariates(people, len(pc_columns(people))).join(people[[*sample.other_covariates, "y", "weight"]])
    risk_of, problem = BEING_A_CASE, ""
    if "status" in people:
        at = AtRisk(people, dropped).at_horizon(horizon, people["weight"].to_numpy())
        time, risk_of, problem = (people["exit"] - people["entry"]).round(9), at.outcome, at.problem
        known = known.assign(time=time, died=people["status"] == DIED)
        people = people.assign(time=time, diagnosed=people["y"], sampled=people["weight"], y=at.y, weight=at.weights)
    known = known.astype(float).pipe(lambda table: table.fillna(table.mean()).fillna(0))

    judge = partial(_judge, people, known, sorted(set(thresholds)), min_cases, problem, int(rng.integers(2**32)))
    results = as_tasks(jobs).local().map(judge, [z for _, z in sample.z.items()], "Added value")
    measures, moves, cells = (
        pd.DataFrame(
            [{"score": label} | row for label, own in zip(sample.z, results, strict=True) for row in own[at]],
            columns=names,
        )
        for at, names in enumerate(_COLUMNS.values())
    )
    return AddedValue(measures, moves, cells, risk_of, dropped)


def fixes_outcome(clinical: pd.Series, y: pd.Series) -> bool:
    """Say whether every case lies on one side of every control, among enough of each for that to be no accident."""
    groups = clinical.groupby(y).agg(["min", "max", "count"])
    return bool(len(groups) == 2 and groups["count"].min() >= 10 and groups["min"].max() > groups["max"].min())


def arguments_for(sample: Sample, horizon: float | None) -> dict[str, Any]:
    """Return what `added_value` takes of a study's sample with the column `clinical`.

    The ensemble's training people fit the models and test people judge them; a cohort without the former is halved.
    """
    people, outcome, training = sample.people, outcome_of(sample), training_people(sample).people.index
    used = people.index.isin(training) | people["split"].isin(["test"])
    given = {"scores": sample.z[used], "outcome": outcome, "clinical": people["clinical"].astype(float)}
    given |= {"covariates": demographics(people), "groups": sample.ancestry}
    given |= {"horizon": horizon if isinstance(outcome, pd.DataFrame) else None}
    given |= {"training": pd.Series(True, training) if len(training) else None}
    return given | {"weights": pd.Series(sample.weights, people.index)}


def stacked(results: Sequence[tuple[dict[str, str], AddedValue]], name: str) -> pd.DataFrame:
    """Put the tables of one name from several results into one, each after its trait, cohort and `risk_of`."""
    rows = [
        keys | {"risk_of": result.risk_of} | row
        for keys, result in results
        for row in getattr(result, name).to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "risk_of", *_COLUMNS[name]])


def crossed(cells: pd.DataFrame) -> pd.DataFrame:
    """Lay out one score's `reclassification` with a column for each category of the model with the score."""
    table = cells.pivot_table("people", ["cohort", "outcome", "clinical"], "with_score", "sum", sort=False)
    return table.rename_axis(columns=None).reset_index()


def _judge(
    people: pd.DataFrame,
    known: pd.DataFrame,
    thresholds: list[float],
    min_cases: int,
    problem: str,
    seed: int,
    z: pd.Series,
) -> tuple[Rows, Rows, Rows]:
    people, rng = people.assign(z=z)[np.isfinite(z)], np.random.default_rng(seed)
    trained, tested = people[people["training"]], people[~people["training"]]
    y, weights, imputed = tested["y"].to_numpy(), tested["weight"].to_numpy(), int(tested["clinical"].isna().sum())
    counts = {"n": len(y), "cases": int(y.sum()), "people_imputed": imputed}
    if problem := problem or _problem(trained, min_cases) or _problem(tested, min_cases):
        return [{"metric": "auc_gain"} | counts | Estimate.not_estimable(problem).row()], [], []
    # A curve in the clinical score's normal scores, so that a poor choice of scale leaves nothing for the PRS to mend.
    knots, first, ties = np.unique(np.nanquantile(trained["clinical"], _LEVELS), return_index=True, return_counts=True)
    places = ndtri(_LEVELS[first] + (ties - 1) / 2 / len(_LEVELS))

    def completed(part: pd.DataFrame, times: int) -> Iterator[np.ndarray]:
        normal, score = np.interp(part["clinical"], knots, places), part["z"].to_numpy() / trained["z"].std()
        for each in _imputations(normal, np.column_stack([score, known.loc[part.index]]), times, rng):
            yield np.column_stack([np.ones(len(each)), each, each**2, score])

    terms = pd.DataFrame(next(completed(trained, 1))[:, 1:])
    alone, both = (fit_population(terms.iloc[:, :k], _PRIOR_SDS[:k], trained, None).coefficients for k in (2, 3))
    draws = [  # summed row by row, so that people with one clinical score stay tied
        (expit((each[:, :3] * alone).sum(axis=1)), expit((each * both).sum(axis=1)))
        for each in completed(tested, _IMPUTATIONS)
    ]
    results = _pooled([compare_risks(y, *risks, weights) | _calibration(y, *risks, weights) for risks in draws])
    rows = [
        {"metric": name} | counts | Estimate.row(as_ratio(each) if name.startswith("observed") else each)
        for name, each in results.items()
    ]
    if "time" in tested:
        pairs = Pairs(RiskSets(np.zeros(len(y)), *tested[["time", "diagnosed", "sampled"]].to_numpy(float).T))
        results, cases = _pooled([compare_orders(pairs, *risks) for risks in draws]), int(tested["diagnosed"].sum())
        rows += [{"metric": name} | counts | {"cases": cases} | Estimate.row(each) for name, each in results.items()]
    counts["controls"] = int(((y == 0) & (weights > 0)).sum())
    moves = [row | counts for row in move_rows(y, draws, weights, thresholds)]
    return rows, moves, list(_cells(np.where(weights > 0, 1 - y, 2), *draws[0], thresholds))


def _problem(part: pd.DataFrame, min_cases: int) -> str:
    known = part[part["clinical"].notna() & (part["weight"] > 0)]
    if len(part) and part["clinical"].isna().all():
        return "nobody has the clinical score"
    flat = is_constant(known["z"].to_numpy()) or is_constant(known["clinical"].to_numpy())
    return class_problem(known["y"].to_numpy(), min_cases) or "a score is constant" * flat


def _imputations(
    values: np.ndarray, predictors: np.ndarray, times: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the values with their gaps drawn from a Bayesian linear regression, or just once if they have none.

    The outcome must be a predictor: without it, the clinical score would look weaker than it is, and the PRS stronger.
    """
    if not (gaps := np.isnan(values)).any():
        yield values
        return
    design = Design.of(predictors[~gaps])
    fitted, terms = design.least_squares(values[~gaps]), np.insert(predictors[gaps], 0, 1, axis=1) @ design.unscale
    squares, df = np.square(values[~gaps] - fitted @ design.rows).sum(), max((~gaps).sum() - len(fitted), 1)
    for spread in np.sqrt(squares / rng.chisquare(df, times)):
        slopes = fitted + spread * np.linalg.cholesky(design.inverse_products) @ rng.normal(size=len(fitted))
        drawn = values.copy()
        drawn[gaps] = (terms @ slopes + spread * rng.normal(size=len(terms))).clip(np.nanmin(values), np.nanmax(values))
        yield drawn


def _pooled[Key](draws: Sequence[Mapping[Key, Test]]) -> dict[Key, Test]:
    """Pool each result over the imputations, by Rubin's rules."""
    results, count = {}, len(draws)
    for name, first in draws[0].items():
        estimates, errors = np.array([(each[name].estimate, each[name].se) for each in draws]).T
        if count == 1 or not np.ptp(estimates) > 0:
            results[name] = first
            continue
        within, between = np.mean(errors**2), (1 + 1 / count) * estimates.var(ddof=1)
        wald = Test.wald(estimates.mean(), np.sqrt(within + between), first.n)
        results[name] = with_t_distribution(wald, (count - 1) * (1 + within / between) ** 2)
    return results


def _contrast(y: np.ndarray, weights: np.ndarray, values: np.ndarray, factors: tuple[float, float] = (1, -1)) -> Test:
    """Add up the weighted means of the cases' and of the controls' values, each times its factor."""
    means, errors = np.array([_mean(weights[members], values[members]) for members in (y == 1, y == 0)]).T
    return Test.wald(means @ factors, np.linalg.norm(errors * factors), len(y))


def compare_risks(y: np.ndarray, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> dict[str, Test]:
    """Return two models' weighted AUCs, their difference with DeLong's variance, and the IDI."""

    def placements(risk: np.ndarray) -> np.ndarray:
        """Return each person's share of the other class whom the risk ranks rightly against them."""
        _, level = np.unique(risk, return_inverse=True)
        cases, controls = (np.bincount(level, weights * members) / (weights @ members) for members in (y, 1 - y))
        return np.where(y == 1, (controls.cumsum() - controls / 2)[level], 1 - (cases.cumsum() - cases / 2)[level])

    old, new = placements(before), placements(after)
    results = {}
    for name, values in {"auc_clinical": old, "auc_with_score": new, "auc_gain": new - old}.items():
        both = _contrast(y, weights, values, (1, 1))  # each class's mean is the AUC, and their variances add up
        results[name] = Test.wald(both.estimate / 2, both.se) if both.estimable else both
    return results | {"idi": _contrast(y, weights, after - before)}


def compare_orders(pairs: Pairs, before: np.ndarray, after: np.ndarray) -> dict[str, Test]:
    """Return two models' Harrell's C over the whole of follow-up, and their paired difference."""
    old, new = pairs.concordance(before), pairs.concordance(after)
    both = {"c_clinical": old, "c_with_score": new}
    return {name: Test.wald(each.c, each.estimate.se) for name, each in both.items()} | {"c_gain": new.minus(old)}


def _calibration(y: np.ndarray, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> dict[str, Test]:
    """Return each model's calibration slope, and the logarithm of its ratio of observed to expected cases."""
    results = {}
    for name, risk in {"clinical": before, "with_score": after}.items():
        results[f"slope_{name}"] = weighted_slopes(y, logit(risk)[:, None], None, weights, logistic=True)[0]
        ratio = (weights @ y) / (weights @ risk)
        error = np.linalg.norm(weights * (y - ratio * risk)) / (weights @ y)
        results[f"observed_over_expected_{name}"] = Test.wald(np.log(ratio), error)
    return results


def move_rows(
    y: np.ndarray, draws: Sequence[Sequence[np.ndarray]], weights: np.ndarray, thresholds: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """Yield the NRI over the categories that the thresholds make, and then the gain in net benefit at each.

    `draws` holds the risks before and after, once for each imputation.
    """
    share = float(np.average(y, weights=weights))
    questions = [("nri", np.nan, thresholds)] * bool(thresholds) + [("net_benefit_gain", at, [at]) for at in thresholds]
    for metric, at, cuts in questions:
        moved = np.array([np.sign(np.digitize(after, cuts) - np.digitize(before, cuts)) for before, after in draws])
        shares = [
            np.average((moved == way).mean(axis=0), weights=weights * members)
            for members in (y, 1 - y)
            for way in (1, -1)
        ]
        if metric == "nri":
            tests = [_contrast(y, weights, each) for each in moved]
        else:  # one mean over everyone, so that the error in the share of cases counts too
            tests = [Test.wald(*_mean(weights, each * (y - at) / (1 - at))) for each in moved]
        row = {"metric": metric, "threshold": at, "prevalence": share} | dict(zip(MOVES, shares, strict=True))
        yield row | _pooled([{metric: each} for each in tests])[metric].row()


def _mean(weights: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Return a weighted mean and its standard error."""
    mean = np.average(values, weights=weights)
    return mean, np.linalg.norm(weights * (values - mean)) / weights.sum()


def net_moves(moves: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the estimates of a table of moves as they follow from its shares, with the intervals moved to match."""
    cases, controls = (moves[f"{name}_up"] - moves[f"{name}_down"] for name in ("cases", "controls"))
    share, at = moves["prevalence"], moves["threshold"]
    net = (share * cases - (1 - share) * at / (1 - at) * controls).where(at.notna(), cases - controls)
    return {name: net + (moves[name] - moves["estimate"]) for name in _RESULT}


def _cells(outcome: np.ndarray, before: np.ndarray, after: np.ndarray, thresholds: list[float]) -> Iterator[dict]:
    names = [f"{100 * low:g}% to {100 * high:g}%" for low, high in pairwise((0, *thresholds, 1))]
    counts = np.zeros((int(outcome.max()) + 1, len(names), len(names)), int)
    np.add.at(counts, (outcome.astype(int), np.digitize(before, thresholds), np.digitize(after, thresholds)), 1)
    for (kind, old, new), people in np.ndenumerate(counts) if thresholds else ():
        yield {"outcome": _OUTCOMES[kind], "clinical": names[old], "with_score": names[new], "people": people}
