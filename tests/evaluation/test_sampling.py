import numpy as np
import pandas as pd
import pytest

from analysis.evaluation.sampling import reference_weights, sampling_weights

PEOPLE = pd.DataFrame({"ancestry": np.repeat(["EUR", "AFR", "SAS"], 100)})
Y = np.concatenate([np.arange(100) < cases for cases in (40, 60, 50)]).astype(float)


def shares(weights):
    return [np.average(Y[rows], weights=weights[rows]) for rows in np.split(np.arange(300), 3)]


def test_one_prevalence_is_the_whole_populations_and_keeps_the_odds_ratio_between_groups():
    weights = sampling_weights(PEOPLE, Y, 0.02)
    eur, afr, _ = shares(weights)
    assert (weights.mean(), np.average(Y, weights=weights)) == pytest.approx((1, 0.02))
    assert afr / (1 - afr) / (eur / (1 - eur)) == pytest.approx(1.5**2)


def test_each_group_gets_its_own_prevalence_and_the_rest_that_of_all_or_the_same_sampling():
    by_group = {"EUR": 0.04, "AFR": 0.16}
    assert shares(sampling_weights(PEOPLE, Y, by_group | {"all": 0.3})) == pytest.approx([0.04, 0.16, 0.3])
    assert shares(sampling_weights(PEOPLE, Y, by_group)) == pytest.approx([0.04, 0.16, 0.1])
    assert (sampling_weights(PEOPLE, Y, {"EAS": 0.1}) == 1).all()


def test_reference_weights_owe_nothing_to_test_outcomes_and_keep_an_ancestry_without_outcomes():
    fitting, y = np.arange(300) % 2 == 0, np.where((PEOPLE["ancestry"] == "SAS") | (PEOPLE.index < 4), np.nan, Y)
    weights = reference_weights(PEOPLE, fitting, y, 0.1)
    assert (weights == reference_weights(PEOPLE, fitting, np.where(fitting, y, 1), 0.1))[fitting].all()
    assert (weights[:4] == 0).all() and (weights[200:] == 1).all()


def test_a_column_of_weights_decides_and_people_without_a_basis_count_for_nothing():
    given = pd.DataFrame({"weight": [2, 6, np.nan]})
    assert sampling_weights(given, np.array([1, 0, 0]), 0.5).tolist() == [0.5, 1.5, 0]
    assert sampling_weights(given.assign(weight=np.nan), np.array([1, 0, np.nan]), 0.25).tolist() == [0.5, 1.5, 0]
    assert sampling_weights(PEOPLE, Y).tolist() == [1] * 300
