"""What a polygenic score adds to a clinical score: discrimination, calibration, reclassification and net benefit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from analysis.evaluation.ensemble import training_people
from analysis.evaluation.risk.population import fit_population
from analysis.evaluation.sample import Sample, aligned, sample_of
from analysis.evaluation.survival.follow_up import DIAGNOSED, at_risk
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats import Estimate, Test, auc
from analysis.stats.inputs import class_problem, is_constant
from analysis.stats.results import Z_95

MOVES = {"cases_up": "cases", "cases_down": "cases", "controls_up": "controls", "controls_down": "controls"}
_RESULT = ["estimate", "ci_low", "ci_high"]
_COLUMNS = {
    "measures": ["score", "metric", *_RESULT, "n", "cases", "note"],
    "moves": ["score", "metric", "threshold", *_RESULT, *MOVES, "prevalence", "n", "cases", "controls"],
    "reclassification": ["score", "outcome", "clinical", "with_score", "people"],
}
_LEVELS = (np.arange(100) + 0.5) / 100
_PRIOR_SDS = np.array([2, 0.1, 2])  # of the clinical score, its square and the PRS: only many cases can bend the curve

Rows = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class AddedValue:
    """This is what `added_value` returns. All of it describes the people who did not train the models.

    `measures` holds each model's AUC and calibration, the gain in AUC, and the IDI. `moves` holds the NRI and the gain
    in net benefit at each threshold, with the shares of cases and of controls who move up and down. `reclassification`
    counts people by their category of risk under each model, and `dropped` says who was left out.
    """

    measures: pd.DataFrame
    moves: pd.DataFrame
    reclassification: pd.DataFrame
    dropped: dict[str, int]

    def __repr__(self) -> str:
        lines = [
            f"{row.score}: " + (row.note or f"AUC {row.estimate:+.3f} ({row.ci_low:+.3f} to {row.ci_high:+.3f})")
            for row in self.measures[self.measures["metric"] == "auc_gain"].itertuples()
        ]
        lines += [f"Left out {count:,} people: {reason}" for reason, count in self.dropped.items()]
        return "\n  ".join(["Added to the clinical score (see .measures, .moves and .reclassification)", *lines])


def added_value(
    scores: pd.DataFrame | pd.Series,
    outcome: pd.Series,
    clinical: pd.Series,
    *,
    training: pd.Series | None = None,
    weights: pd.Series | None = None,
    thresholds: Sequence[float] = (0.075, 0.2),
    min_cases: int = 10,
    seed: int | np.random.Generator = 1,
    jobs: Jobs = None,
) -> AddedValue:
    """Measure what each score adds to a clinical score, in predicting a disease.

    All the tables are indexed by ID, and `outcome` is 1 or 0. Two logistic models are fitted to the people for whom
    `training` is true, or else to a random half: the `clinical` score alone, and with the polygenic score. They are
    compared on everyone else. The clinical score may be a risk, a percentage or points, as only its ranks are used.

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
    sample = sample_of(scores, outcome, kind="binary")
    ids = sample.z.index
    people = sample.people[["y", "ancestry"]].assign(clinical=aligned(clinical, ids, "clinical").astype(float))
    people["weight"] = 1.0 if weights is None else aligned(weights, ids, "weights").astype(float)
    if (people["weight"] < 0).any():
        raise InputError("weights cannot be negative.")
    halves = np.random.default_rng(seed).permutation(len(ids)) % 2 == 0
    people["training"] = halves if training is None else aligned(training, ids, "training").isin([True])
    dropped = {}
    for reason, lacking in {
        "no outcome": people["y"].isna(),
        "no clinical score": ~np.isfinite(people["clinical"]),
        "no weight": ~(people["weight"] > 0),
    }.items():
        dropped[reason], people = int(lacking[people.index].sum()), people[~lacking[people.index]]
    if not class_problem(people["y"].to_numpy(), min_cases) and auc(people["y"], people["clinical"]).estimate in (0, 1):
        raise InputError(f"The clinical score {clinical.name!r} fixes the outcome. Give one from before the disease.")

    judge = partial(_judge, people, sorted(set(thresholds)), min_cases)
    results = as_tasks(jobs).local().map(judge, [z for _, z in sample.z.loc[people.index].items()], "Added value")
    measures, moves, cells = (
        pd.DataFrame(
            [{"score": label} | row for label, own in zip(sample.z, results, strict=True) for row in own[at]],
            columns=names,
        )
        for at, names in enumerate(_COLUMNS.values())
    )
    return AddedValue(measures, moves, cells, {reason: count for reason, count in dropped.items() if count})


def question_of(sample: Sample, horizon: float | None) -> tuple[dict[str, Any], str]:
    """Return the arguments of `added_value` for a sample with the column `clinical`, and what the risk is of.

    With follow-up it is the risk within the horizon, of those who were well at entry, weighted for censoring. The
    ensemble's training people fit the models and test people judge them; a cohort without the former is halved.
    """
    people, outcome = sample.people.assign(weight=sample.weights), "being a case"
    if len((followed := at_risk(people)).people) and followed.people["status"].eq(DIAGNOSED).any():
        at = followed.at_horizon(horizon, followed.people["weight"].to_numpy())
        people = followed.people.assign(y=np.nan if at.problem else at.y, weight=at.weights)
        outcome = at.problem or f"a diagnosis within {at.years:g} years"
    training = training_people(sample).people.index
    people = people[people.index.isin(training) | people["split"].isin(["test"])]
    arguments = {"outcome": people["y"], "clinical": people["clinical"], "weights": people["weight"]}
    arguments["training"] = pd.Series(True, training) if people.index.isin(training).any() else None
    return {"scores": sample.z.loc[people.index], **arguments}, outcome


def stacked(results: Sequence[tuple[dict[str, str], AddedValue]], name: str) -> pd.DataFrame:
    """Put the tables of one name from several results into one, each after its trait, cohort and `risk_of`."""
    rows = [keys | row for keys, result in results for row in getattr(result, name).to_dict("records")]
    return pd.DataFrame(rows, columns=["trait", "cohort", "risk_of", *_COLUMNS[name]])


def _judge(people: pd.DataFrame, thresholds: list[float], min_cases: int, z: pd.Series) -> tuple[Rows, Rows, Rows]:
    people = people.assign(z=z)[np.isfinite(z)]
    trained, tested = people[people["training"]], people[~people["training"]]
    y, weights = tested["y"].to_numpy(), tested["weight"].to_numpy()
    counts = {"n": len(y), "cases": int(y.sum())}
    problem = class_problem(trained["y"].to_numpy(), min_cases) or class_problem(y, min_cases)
    if problem or is_constant(trained["z"].to_numpy()) or is_constant(trained["clinical"].to_numpy()):
        return (
            [{"metric": "auc_gain"} | counts | Estimate.not_estimable(problem or "a score is constant").row()],
            [],
            [],
        )
    # A curve in the clinical score's normal scores, so that a poor choice of scale leaves nothing for the PRS to mend.
    knots, first, ties = np.unique(np.quantile(trained["clinical"], _LEVELS), return_index=True, return_counts=True)
    normal = np.interp(people["clinical"], knots, ndtri(_LEVELS[first] + (ties - 1) / 2 / len(_LEVELS)))
    terms = pd.DataFrame({"normal": normal, "square": normal**2, "z": people["z"] / trained["z"].std()}, people.index)
    before, after = (
        fit_population(own.loc[trained.index], _PRIOR_SDS[: own.shape[1]], trained, None).risks(own.loc[tested.index])[
            :, 0
        ]
        for own in (terms.drop(columns="z"), terms)
    )
    measures = compare_risks(y, before, after, weights) | _calibration(tested, clinical=before, with_score=after)
    counts_too = counts | {"controls": len(y) - counts["cases"]}
    return (
        [{"metric": name} | counts | Estimate.row(result) for name, result in measures.items()],
        [row | counts_too for row in move_rows(y, before, after, weights, thresholds)],
        list(_cells(y, before, after, thresholds)),
    )


def _contrast(y: np.ndarray, weights: np.ndarray, values: np.ndarray, factors: tuple[float, float] = (1, -1)) -> Test:
    """Add up the weighted means of the cases' and of the controls' values, each times its factor."""
    total, variance = 0.0, 0.0
    for factor, members in zip(factors, (y == 1, y == 0), strict=True):
        own = weights[members] / weights[members].sum()
        mean = own @ values[members]
        total, variance = total + factor * mean, variance + np.square(factor * own * (values[members] - mean)).sum()
    return Test.wald(total, np.sqrt(variance), len(y))


def compare_risks(y: np.ndarray, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> dict[str, Estimate]:
    """Return two models' weighted AUCs, their difference with DeLong's variance, and the IDI."""

    def placements(risk: np.ndarray) -> np.ndarray:
        """Return each person's share of the other class whom the risk ranks rightly against them."""
        _, level = np.unique(risk, return_inverse=True)
        cases, controls = (np.bincount(level, weights * members) / (weights @ members) for members in (y, 1 - y))
        return np.where(y == 1, (controls.cumsum() - controls / 2)[level], 1 - (cases.cumsum() - cases / 2)[level])

    old, new = placements(before), placements(after)
    results: dict[str, Estimate] = {}
    for name, values in {"auc_clinical": old, "auc_with_score": new, "auc_gain": new - old}.items():
        both = _contrast(y, weights, values, (1, 1))  # each class's mean is the AUC, and their variances add up
        results[name] = Test.wald(both.estimate / 2, both.se) if both.estimable else both
    return results | {"idi": _contrast(y, weights, after - before)}


def _calibration(tested: pd.DataFrame, **risks: np.ndarray) -> dict[str, Estimate]:
    y, weights = tested["y"].to_numpy(), tested["weight"].to_numpy()
    results: dict[str, Estimate] = {}
    for name, risk in risks.items():
        fit = fit_population(pd.DataFrame({"log_odds": logit(risk)}), np.array([100.0]), tested, None)
        results[f"slope_{name}"] = Test.wald(fit.coefficients[1], np.sqrt(fit.covariance[1][1]))
        ratio = (weights @ y) / (weights @ risk)
        spread = np.exp(Z_95 * np.linalg.norm(weights * (y - ratio * risk)) / (weights @ y))
        results[f"observed_over_expected_{name}"] = Estimate(ratio, ratio / spread, ratio * spread)
    return results


def move_rows(
    y: np.ndarray, before: np.ndarray, after: np.ndarray, weights: np.ndarray, thresholds: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """Yield the NRI over the categories that the thresholds make, and then the gain in net benefit at each."""
    share = float(np.average(y, weights=weights))
    questions = [("nri", np.nan, thresholds)] * bool(thresholds) + [("net_benefit_gain", at, [at]) for at in thresholds]
    for metric, at, cuts in questions:
        moved = np.sign(np.digitize(after, cuts) - np.digitize(before, cuts))
        factors = (1, -1) if metric == "nri" else (share, -(1 - share) * at / (1 - at))
        shares = [np.average(moved == way, weights=weights * members) for members in (y, 1 - y) for way in (1, -1)]
        row = {"metric": metric, "threshold": at, "prevalence": share} | dict(zip(MOVES, shares, strict=True))
        yield row | _contrast(y, weights, moved, factors).row()


def net_moves(moves: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the estimates of a table of moves as they follow from its shares, with the intervals moved to match."""
    cases, controls = (moves[f"{name}_up"] - moves[f"{name}_down"] for name in ("cases", "controls"))
    share, at = moves["prevalence"], moves["threshold"]
    net = (share * cases - (1 - share) * at / (1 - at) * controls).where(at.notna(), cases - controls)
    return {name: net + (moves[name] - moves["estimate"]) for name in _RESULT}


def _cells(y: np.ndarray, before: np.ndarray, after: np.ndarray, thresholds: list[float]) -> Iterator[dict[str, Any]]:
    edges = [f"{100 * each:g}%" for each in (0, *thresholds, 1)]
    names = [f"{low} to {high}" for low, high in zip(edges, edges[1:], strict=False)]
    counts = np.zeros((2, len(names), len(names)), int)
    np.add.at(counts, (1 - y.astype(int), np.digitize(before, thresholds), np.digitize(after, thresholds)), 1)
    for (outcome, old, new), people in np.ndenumerate(counts) if thresholds else ():
        yield {
            "outcome": ("cases", "controls")[outcome],
            "clinical": names[old],
            "with_score": names[new],
            "people": people,
        }
