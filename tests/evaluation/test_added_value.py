import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support import r_values

import prsbook as prs
from analysis import stats
from analysis.evaluation.risk import added_value
from analysis.privacy.gate import Gate


@pytest.fixture(scope="module")
def risks():
    data = r_values.table("cohort")
    before = -2 + 0.5 * data["prs1"].to_numpy()
    return data["y"].to_numpy(float), expit(before), expit(before + 0.4 * data["prs2"].to_numpy())


def test_the_idi_and_nri_are_those_of_hmisc(risks):
    """Hmisc 4.8-0: improveProb(before, after, y), and the same on findInterval(risk, c(0.075, 0.2)) / 2."""
    idi = added_value.compare_risks(*risks, np.ones(3000))["idi"]
    nri = next(added_value.move_rows(risks[0], [risks[1:]], np.ones(3000), [0.075, 0.2]))
    assert idi.estimate == pytest.approx(0.087905366543) and idi.se == pytest.approx(0.009527536511, rel=2e-3)
    assert nri["estimate"] == pytest.approx(0.17800011719)
    assert (nri["ci_high"] - nri["estimate"]) / 1.959964 == pytest.approx(0.03182559624)


def test_the_aucs_are_delongs_and_with_weights_scikit_learns(risks):
    y, before, after = risks
    gain, expected = added_value.compare_risks(*risks, np.ones(3000))["auc_gain"], stats.delong_test(y, after, before)
    assert gain.estimate == pytest.approx(expected.estimate) and gain.se == pytest.approx(expected.se, rel=2e-3)
    weights, tied = np.random.default_rng(1).uniform(0.2, 5, 3000), before.round(2)
    found = added_value.compare_risks(y, tied, after, weights)["auc_clinical"].estimate
    assert found == pytest.approx(roc_auc_score(y, tied, sample_weight=weights))


def test_the_gain_in_net_benefit_is_its_definition_and_a_private_one_follows_from_rounded_counts(risks):
    y, before, after = (np.tile(each, 7) for each in risks)  # so that over 20 people move each way
    moves = pd.DataFrame(added_value.move_rows(y, [(before, after)], np.ones(len(y)), [0.15]))
    assert moves["estimate"][1] == pytest.approx(
        np.mean((1.0 * (after >= 0.15) - (before >= 0.15)) * (y - (1 - y) * 0.15 / 0.85))
    )
    moves = moves.assign(n=len(y), cases=int(y.sum()), controls=int((1 - y).sum()))
    shown = Gate().table(moves, shares=added_value.MOVES | {"prevalence": "n"}, derived=added_value.net_moves).iloc[0]
    counts = [
        max(30, round(moves[name][0] * moves[whole][0] + 0.01, -1)) / shown[whole]
        for name, whole in added_value.MOVES.items()
    ]
    assert shown["estimate"] == pytest.approx(np.dot(counts, [1, -1, -1, 1]), abs=2e-4)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["clinical", "pgs"])
    return table.assign(y=1.0 * (rng.logistic(size=3000) < table.sum(axis=1) - 2))


def test_the_scale_of_the_clinical_score_does_not_matter_and_those_left_out_are_counted(people):
    y, clinical = people["y"].mask(people.index < 30), people["clinical"]
    points, percent = (prs.added_value(people["pgs"], y, each) for each in (clinical, 100 * expit(clinical - 2)))
    assert points.measures["estimate"].tolist() == pytest.approx(percent.measures["estimate"].tolist(), abs=2e-3)
    assert points.dropped == {"no outcome": 30} and "Left out 30 people" in repr(points)
    assert points.reclassification["people"].sum() == points.measures["n"][0] == 1485


def test_a_missing_clinical_score_costs_nobody_their_place_and_widens_its_own_interval(people):
    whole, patchy, none = (
        prs.added_value(people["pgs"], people["y"], people["clinical"].mask(people.index < count)).measures
        for count in (0, 1200, 3000)
    )
    assert patchy["n"].tolist() == whole["n"].tolist() and 550 < patchy["people_imputed"][0] < 650
    assert patchy["estimate"][:3].tolist() == pytest.approx(whole["estimate"][:3].tolist(), abs=0.025)
    assert (patchy["ci_high"] - patchy["ci_low"])[0] > 1.1 * (whole["ci_high"] - whole["ci_low"])[0]
    assert none["note"].tolist() == ["not estimable: nobody has the clinical score"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: {"clinical": table["y"]}, "'y' fixes the outcome"),
        (lambda table: {"clinical": table["clinical"].astype(str)}, "does not hold numbers"),
        (lambda table: {"thresholds": [7.5]}, "between 0 and 1"),
        (lambda table: {"weights": table["pgs"]}, "weight of 0 or more"),
        (lambda table: {"horizon": 10}, "horizon needs a table of follow-up"),
    ],
)
def test_bad_input_is_named(people, change, message):
    with pytest.raises(prs.InputError, match=message):
        prs.added_value(people["pgs"], people["y"], **{"clinical": people["clinical"]} | change(people))


def test_too_few_cases_get_a_note(people):
    result = prs.added_value(people["pgs"][:40], people["y"], people["clinical"])
    assert result.measures["note"].tolist() == ["not estimable: too few cases"] and result.moves.empty
