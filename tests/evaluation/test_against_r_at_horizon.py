"""What is measured with follow-up, covariates or weights, against the packages that horizon.R calls."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import r_values

import prsbook as prs
from analysis.evaluation.diagnostic_test import TwoByTwoTables, tabulate
from analysis.evaluation.risk import added_value
from analysis.evaluation.sample import sample_of
from analysis.evaluation.survival.absolute_risk import fit_horizon_model
from analysis.evaluation.survival.follow_up import at_risk
from analysis.stats.concordance import Pairs
from analysis.stats.cox import RiskSets

R, DATA = json.loads((r_values.FOLDER / "horizon.json").read_text()), r_values.table("horizon")
PEOPLE = DATA.assign(exit_age=DATA["entry_age"] + DATA["time"], y=1.0 * (DATA["status"] == 1))
PEOPLE = PEOPLE.assign(onset_age=PEOPLE["exit_age"].where(PEOPLE["y"] == 1), died=1 * (DATA["status"] == 2))
RISKS = [
    expit(each).to_numpy()
    for each in (-1.2 + 0.6 * DATA["clinical"], -1.5 + 0.6 * DATA["clinical"] + 0.61371 * DATA["z"])
]
COMPETING, DEATH_CENSORS = (at_risk(each).at_horizon(8) for each in (PEOPLE, PEOPLE.drop(columns="died")))


def slopes(table, transform=np.log):
    errors = (transform(table["ci_high"]) - transform(table["ci_low"])) / (2 * 1.959964)
    return np.column_stack([transform(table["estimate"]), errors]).ravel().tolist()


def test_the_auc_at_the_horizon_and_its_gain_are_riskregressions():
    """Its errors allow for the estimation of the censoring weights, which makes them slightly smaller."""
    found = added_value.compare_risks(COMPETING.y, *RISKS, COMPETING.weights)
    found = [found[name] for name in ("auc_clinical", "auc_with_score", "auc_gain")]
    assert [each.estimate for each in found] == pytest.approx(R["auc"], rel=1e-7)
    assert [each.se for each in found] == pytest.approx(R["auc_se"], rel=0.01)
    table = prs.survival(PEOPLE["clinical"], PEOPLE, horizon=8).table.set_index("metric")
    assert table.at["auc_at_horizon", "estimate"] == pytest.approx(R["auc"][0], rel=1e-7)


def test_the_gain_in_c_is_survivals():
    found = added_value.compare_orders(Pairs(RiskSets(*PEOPLE.assign(at=0)[["at", "time", "y"]].to_numpy().T)), *RISKS)
    assert [found["c_clinical"].estimate, found["c_with_score"].estimate, found["c_gain"].se] == pytest.approx(R["c"])


def test_the_incidence_is_cmprsks_and_its_error_a_little_wider():
    risk = COMPETING.risk(np.ones(len(PEOPLE), bool))
    assert risk.estimate == pytest.approx(R["incidence"][0]) and 1 < risk.se / R["incidence"][1] < 1.08


def test_the_nri_is_nricenss_and_the_idi_survidinris():
    known = DEATH_CENSORS
    nri = next(added_value.move_rows(known.y, [RISKS], known.weights, [0.15, 0.3]))
    assert [nri[name] for name in ("estimate", *added_value.MOVES)] == pytest.approx(R["nri"])
    idi = added_value.compare_risks(known.y, *RISKS, known.weights)["idi"]
    assert [idi.estimate] == pytest.approx(R["idi"], abs=1e-4)  # it integrates on a grid


@pytest.mark.parametrize(
    ("name", "y", "weights", "tolerance"),
    [
        ("net_benefit", PEOPLE["y"].to_numpy(), np.ones(len(PEOPLE)), 1e-3),  # the share of cases keeps three digits
        ("net_benefit_at_horizon", COMPETING.y, COMPETING.weights, 5e-3),  # it models censoring among the positives
    ],
)
def test_net_benefit_is_dcurvess(name, y, weights, tolerance):
    table = pd.DataFrame({"ancestry": "EUR", "weight": weights[weights > 0]})
    people = SimpleNamespace(ladder=SimpleNamespace(prevalence=None), sample=SimpleNamespace(people=table), risk_of="")
    people.y, people.weights = y[weights > 0], weights[weights > 0]
    rows = [{"threshold": at} | tabulate(people, risk[weights > 0] >= at) for risk in RISKS for at in (0.15, 0.3)]
    tables = TwoByTwoTables.of(rows, ["threshold"])
    found = tables.net_benefit(tables.counts)["net_benefit"].to_numpy()
    assert found.tolist() == pytest.approx(R[name], abs=tolerance)
    gains = [row["estimate"] for row in added_value.move_rows(y, [RISKS], weights, [0.15, 0.3])][1:]
    assert gains == pytest.approx(found[2:] - found[:2], abs=1e-3)


@pytest.mark.parametrize(("kind", "weights"), [("plain", None), ("weighted", PEOPLE["w"])])
def test_hazard_ratios_by_subgroup_and_decile_are_coxphs(kind, weights):
    given = {"covariates": PEOPLE[["site"]], "weights": weights}
    effects = prs.subgroups(PEOPLE["z"], PEOPLE, PEOPLE[["sex"]], scale="z", **given).effects
    assert slopes(effects) == pytest.approx(R[f"{kind}_subgroups"], rel=1e-4)
    top = prs.deciles(PEOPLE["z"], PEOPLE, **given).iloc[[-1]]
    assert slopes(top) == pytest.approx(R[f"{kind}_top_decile"], rel=1e-4) and top["metric"].item() == "hazard_ratio"


@pytest.mark.parametrize(("outcome", "model", "scale"), [("y", "logistic", np.log), ("ldl", "linear", np.asarray)])
def test_weighted_subgroups_are_surveys(outcome, model, scale):
    """Our errors allow for leverage, and so are slightly larger."""
    result = prs.subgroups(
        PEOPLE["z"], PEOPLE[outcome], PEOPLE[["sex"]], PEOPLE[["site"]], weights=PEOPLE["w"], scale="z"
    )
    (slope, error), expected = slopes(result.effects[:1], scale), R[f"survey_{model}"]
    assert slope == pytest.approx(expected[0], rel=1e-5) and 1 < error / expected[1] < 1.02


def test_the_absolute_risk_is_near_that_of_cause_specific_cox_models():
    sample = sample_of(PEOPLE["z"], PEOPLE["y"])
    sample.people[list(PEOPLE)] = PEOPLE
    model = fit_horizon_model(sample, 8, pcs=0, min_cases=10)
    risks = [
        model.predict(pd.DataFrame({"age": PEOPLE["entry_age"], "sex": 1}), z + 0 * PEOPLE["z"]) for z in (-1, 0, 1)
    ]
    assert [each["horizon_risk"].mean() for each in risks] == pytest.approx(R["absolute_risk"], rel=0.06)
