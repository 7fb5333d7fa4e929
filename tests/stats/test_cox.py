"""Cox's model, concordance and the smooth hazard against R's survival package, with tied ages and delayed entry."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.evaluation.survival.follow_up import AtRisk
from analysis.stats.concordance import Pairs
from analysis.stats.cox import RiskSets, fit_cox, hazard_ratio
from analysis.stats.hazard import fit_hazard

FOLDER = Path(__file__).parents[1] / "data/r-values"
R, PEOPLE = json.loads((FOLDER / "cox.json").read_text()), pd.read_csv(FOLDER / "cox.csv")
TIMES = [column.to_numpy(float) for column in (PEOPLE["entry"], PEOPLE["exit"], PEOPLE["status"] == 1)]
both_kinds = pytest.mark.parametrize(
    ("kind", "weights"), [("plain", np.ones(600)), ("weighted", PEOPLE["w"].to_numpy())]
)


@both_kinds
def test_the_hazard_ratio_and_its_error_equal_coxph(kind, weights):
    result = hazard_ratio(*TIMES, PEOPLE["z"], PEOPLE["sex"], weights=weights)
    assert [np.log(result.estimate), result.se] == pytest.approx(R[f"{kind}_cox"], rel=1e-5)


def test_the_check_of_proportional_hazards_equals_cox_zph():
    fit = fit_cox(RiskSets(*TIMES), PEOPLE[["sex", "z"]].to_numpy())
    assert [fit.trend(-1).statistic ** 2] == pytest.approx(R["zph"], rel=1e-4)


@both_kinds
def test_c_and_its_paired_difference_equal_concordance(kind, weights):
    first, second = (Pairs(RiskSets(*TIMES, weights)).concordance(PEOPLE[name].to_numpy()) for name in ("z", "other"))
    gain = first.minus(second)
    assert [first.c, first.estimate.se, gain.estimate, gain.se] == pytest.approx(R[f"{kind}_concordance"], rel=1e-7)


@both_kinds
def test_the_smooth_hazard_equals_a_poisson_regression_on_person_years(kind, weights):
    coefficients, influence, _ = fit_hazard(*TIMES, PEOPLE[["z"]].to_numpy(), weights, [45, 60])
    assert [*coefficients, *np.linalg.norm(influence, axis=0)] == pytest.approx(R[f"{kind}_poisson"], rel=1e-4)


def test_censoring_weights_give_survfits_cumulative_incidence(monkeypatch):
    monkeypatch.setattr("analysis.evaluation.survival.follow_up._MOST_AGE_GROUPS", 1)
    known = AtRisk(PEOPLE, {}).at_horizon(8, PEOPLE["w"].to_numpy())
    assert [np.average(known.y, weights=known.weights)] == pytest.approx(R["incidence"], rel=1e-8)


def test_a_predictor_that_fixes_the_outcome_gets_no_ratio_and_a_site_without_events_does_no_harm():
    assert "fixes who is diagnosed" in hazard_ratio(*TIMES, TIMES[2] * (100 - TIMES[1])).note
    site = (PEOPLE["status"] == 0) & (PEOPLE.index % 5 == 0)
    without = hazard_ratio(*(each[~site] for each in TIMES), PEOPLE["z"][~site])
    assert hazard_ratio(*TIMES, PEOPLE["z"], site).estimate == pytest.approx(without.estimate, rel=1e-5)


def test_many_batches_among_few_events_neither_confound_nor_inflate_a_ratio():
    """With a free coefficient for each batch, the mean is 0.56."""
    found = []
    for rng in map(np.random.default_rng, range(60)):
        batch, true = rng.integers(60, size=320), rng.normal(size=320)
        shift = rng.normal(size=60)[batch]
        years = rng.exponential(size=320) / (0.008 * np.exp(0.45 * true + 0.4 * shift))
        found.append(hazard_ratio(0 * years, years.clip(max=10), years < 10, true + shift, np.eye(60)[batch]).estimate)
    assert np.log(found).mean() == pytest.approx(0.45, abs=0.06)
