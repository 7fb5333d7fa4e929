"""Risk models are judged on test people: discrimination, the worth of each feature, calibration and decisions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.diagnostic_test import TwoByTwoTables, tabulate
from analysis.evaluation.performance import EvaluationSettings
from analysis.evaluation.risk.models import AGE, COVARIATES, FULL, SCORE, Horizons, RiskSample, fit_weakly, group_of
from analysis.evaluation.risk.population import has_weights
from analysis.evaluation.sampling import z_at
from analysis.evaluation.tuned_model import TunedModel
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import Estimate, Test, auc, bootstrap_auc, calibration, delong_test, fdr, scaled_brier
from analysis.stats.inputs import class_problem, is_constant

_KEYS = ["trait", "cohort", "split"]
_INTERVAL = ["estimate", "ci_low", "ci_high"]
_GAIN = ["metric", *_INTERVAL, "p_value", "n", "cases", "note"]
SCORE_GAIN = "score, over the covariates"
_NEAR_YEARS, _FEWEST_NEAR = 5, 100  # people of about an age are those within five years, or else the nearest hundred
_FLAT = "the model gives everyone the same risk"


def ladder_table(samples: Sequence[RiskSample], settings: EvaluationSettings, tasks: Tasks = SERIAL) -> pd.DataFrame:
    """Return the AUC of each rung and of the covariates alone, all in the same people."""
    rows = [row for batch in tasks.local().map(partial(_ladder_rows, settings), samples) for row in batch]
    return pd.DataFrame(rows, columns=[*_KEYS, "model", *_INTERVAL, "n", "cases", "note"])


def _ladder_rows(settings: EvaluationSettings, people: RiskSample) -> list[dict[str, Any]]:
    ladder, rows = people.ladder, []
    for name, model in (ladder.rungs | ({COVARIATES: ladder.without[SCORE]} if ladder.without else {})).items():
        log_odds = people.log_odds(model)
        if problem := class_problem(people.y, settings.min_cases):
            area = Estimate.not_estimable(problem)
        elif is_constant(log_odds):
            area = Estimate(0.5, 0.5, 0.5, note=_FLAT)
        elif settings.interval == "bootstrap":
            area = bootstrap_auc(
                people.y, log_odds, settings.n_boot, stream(settings.seed, *people.keys.values(), name)
            )
        else:
            area = auc(people.y, log_odds)
        rows.append(people.keys | {"model": name} | people.counts | area.row())
    return rows


def gain_table(samples: Iterable[RiskSample], min_cases: int) -> pd.DataFrame:
    """Test each rung against the one before, and the full model against its covariates. The FDR is across traits."""
    rows = []
    for people in samples:
        ladder, rungs = people.ladder, list(people.ladder.rungs.items())
        pairs = {name: (model, before) for (_, before), (name, model) in zip(rungs, rungs[1:], strict=False)}
        pairs |= {SCORE_GAIN: (ladder.full, ladder.without[SCORE])} if ladder.without else {}
        rows += [{"step": name} | _gain(people, *pair, min_cases) for name, pair in pairs.items()]
    table = pd.DataFrame(rows, columns=[*_KEYS, "step", *_GAIN]).astype({"p_value": float})
    table.insert(
        table.columns.get_indexer(["n"])[0], "q_value", table.groupby(["cohort", "step"])["p_value"].transform(fdr)
    )
    return table


def _gain(people: RiskSample, model: TunedModel, before: TunedModel, min_cases: int) -> dict[str, Any]:
    a, b = people.log_odds(model), people.log_odds(before)
    if problem := class_problem(people.y, max(min_cases, 2)):
        gain = Test.not_estimable(problem)
    elif is_constant(a) or is_constant(b):  # a flat model's AUC is exactly one half
        first, second = (Estimate(0.5, se=0) if is_constant(each) else auc(people.y, each) for each in (a, b))
        gain = Test.wald(first.estimate - second.estimate, first.se + second.se)
    else:
        gain = delong_test(people.y, a, b)
    return people.keys | {"metric": "auc"} | people.counts | gain.row()


def feature_shares(samples: Iterable[RiskSample]) -> pd.DataFrame:
    """Return each feature's coefficient per SD, and its share of the full model's weight."""
    rows = [
        people.sample.keys | {"features": group_of(str(name)), "feature": name} | dict(row) | people.counts
        for people in samples
        for name, row in people.ladder.full.shares().iterrows()
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "features", "feature", "per_sd", "share", "n", "cases"])


def importance_table(samples: Sequence[RiskSample], min_cases: int) -> pd.DataFrame:
    """Give each group of features its `share` of the weight and, as `estimate`, the AUC lost without it."""
    rows = [
        {"features": group} | _gain(people, people.ladder.full, model, min_cases)
        for people in samples
        for group, model in people.ladder.without.items()
    ]
    shares = feature_shares(samples).assign(share=lambda table: table["share"].abs())
    shares = shares.groupby(["trait", "features"], sort=False, as_index=False)["share"].sum()
    table = pd.DataFrame(rows, columns=[*_KEYS, "features", *_GAIN]).merge(shares)
    return table[[*_KEYS, "features", "share", *_GAIN[1:]]]


def calibration_table(samples: Iterable[RiskSample], min_cases: int) -> pd.DataFrame:
    """Return the full model's calibration slope, calibration in the large and scaled Brier score, by ancestry."""
    rows = []
    for people in samples:
        for group, part in people.sample.groups():
            own = RiskSample(people.ladder, part, people.split)
            risk = own.risk(own.ladder.full)
            fit = calibration(own.y, risk)
            results = {"slope": fit.slope, "in_the_large": fit.in_the_large, "scaled_brier": scaled_brier(own.y, risk)}
            if problem := class_problem(own.y, min_cases):
                results = dict.fromkeys(results, Estimate.not_estimable(problem))
            keys = own.keys | {"group": group} | own.counts
            rows += [keys | {"metric": metric} | result.row() for metric, result in results.items()]
    return pd.DataFrame(rows, columns=[*_KEYS, "group", "metric", *_INTERVAL, "n", "cases", "note"])


def calibration_bins(samples: Iterable[RiskSample], bins: int, merge: Callable[..., np.ndarray]) -> pd.DataFrame:
    """Return the full model's predicted and observed risk in groups of equal size, from the lowest risks up.

    `merge(cases, controls, cohort=)` gives the merged group of each, so that thin groups can be joined.
    """
    rows = []
    for people in samples:
        risk = people.risk(people.ladder.full)
        group = np.searchsorted(np.quantile(risk, np.arange(1, bins) / bins), risk, "right")
        counts = np.bincount(group, people.y), np.bincount(group, 1 - people.y)
        group = merge(*counts, cohort=people.ladder.cohort)[group]
        for number, members in enumerate((group == each for each in np.unique(group)), 1):
            y = people.y[members]
            rows.append([*people.keys.values(), number, len(y), int(y.sum()), risk[members].mean(), y.mean()])
    return pd.DataFrame(rows, columns=[*_KEYS, "bin", "n", "cases", "predicted", "observed"])


def decision_tables(pairs: Iterable[tuple[RiskSample, RiskSample]], points: int, horizons: Horizons) -> TwoByTwoTables:
    """Tabulate the full model and the covariates alone, at population risks from 60% down to 0.2%.

    Each pair holds a ladder's training and test people. If both have a horizon, the thresholds are of the risk within
    it, so the two models are fitted again to that outcome.
    """
    thresholds, rows = [float(f"{each:.2g}") for each in np.geomspace(0.6, 0.002, points)], []
    for training, tested in pairs:
        models = {name: model for name, model in tested.ladder.contenders.items() if name in (FULL, COVARIATES)}
        if all((each.sample.trait, each.sample.cohort) in horizons for each in (training, tested)):
            training, tested = training.within(horizons), tested.within(horizons)
            if class_problem(training.y) or class_problem(tested.y):
                continue
            features = {FULL: training.features, COVARIATES: training.features.drop(columns=SCORE)}
            risks = {name: fit_weakly(features[name], training.sample).risks(tested.features)[:, 0] for name in models}
        else:
            risks = {name: tested.risk(model, in_population=True) for name, model in models.items()}
        rows += [
            tested.keys | {"model": name, "threshold": threshold} | tabulate(tested, risk >= threshold)
            for name, risk in risks.items()
            for threshold in thresholds
        ]
    return TwoByTwoTables.of(rows, [*_KEYS, "risk_of", "model", "threshold"])


def absolute_risks(
    samples: Iterable[RiskSample], percentiles: Sequence[float], ages: Sequence[float], min_cases: int
) -> pd.DataFrame:
    """Return the population's mean risk at each age and percentile of the score, in everyone and in each ancestry.

    The other features are those of people of about that age. Ages outside those of 98% of the people are left out;
    if none remains, people keep their own.
    """
    rows = []
    for people in samples:
        model, everyone = people.ladder.population, people.features.assign(weight=people.weights)
        levels = pd.DataFrame({SCORE: z_at(percentiles, everyone[SCORE].to_numpy(), people.weights)})
        low, high = everyone[AGE].quantile([0.01, 0.99]) if AGE in everyone else (np.nan, np.nan)
        within, at = [float(age) for age in ages if low <= age <= high] or [np.nan], _population_in_words(people)
        for (group, part), age in product(people.sample.groups(), within):
            near = _near(everyone.loc[part.people.index], age)
            problem = class_problem(part.y, min_cases) or "nobody is of about this age" * near.empty
            risks = [Estimate.not_estimable(problem or "the model is of an earlier format")] * len(levels)
            if model and not problem:
                given = levels if np.isnan(age) else levels.assign(**{AGE: age})
                risks = list(model.mean_risks(near, near["weight"].to_numpy(), given))
            keys = people.keys | {"group": group, "age": age, "at": at, "n": len(part.y), "cases": int(part.y.sum())}
            for percentile, risk in zip(percentiles, risks, strict=True):
                ends = {"risk": risk.estimate, "risk_low": risk.ci_low, "risk_high": risk.ci_high}
                rows.append(keys | ends | {"percentile": percentile, "note": risk.note})
    columns = [*_KEYS, "group", "age", "percentile", "risk", "risk_low", "risk_high", "at", "note", "n", "cases"]
    return pd.DataFrame(rows, columns=columns)


def _near(features: pd.DataFrame, age: float) -> pd.DataFrame:
    if np.isnan(age):
        return features
    gaps = (features[AGE] - age).abs()
    reach = max(_NEAR_YEARS, gaps.nsmallest(_FEWEST_NEAR).max()) if gaps.min() <= _NEAR_YEARS else -1
    return features[gaps <= reach]


def _population_in_words(people: RiskSample) -> str:
    prevalence = people.ladder.prevalence
    if has_weights(people.sample.people):
        return "the cohort's sampling weights"
    if isinstance(prevalence, Mapping):
        return "each group's prevalence"
    return f"a prevalence of {prevalence:g}" if prevalence else "the cohort's own share of cases"
