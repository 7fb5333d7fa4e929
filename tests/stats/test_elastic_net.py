import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression

from analysis.stats.elastic_net import elastic_net_path


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x = (rng.normal(size=(800, 6)) + rng.normal(size=(800, 1))) * [1, 10, 0.1, 1, 1, 3] + 5
    return x, x[:, 0] + 5 * x[:, 2] + rng.normal(0, 3, 800)


def test_logistic_coefficients_match_glmnet(reference):
    cohort = pd.read_csv(reference / "r-values" / "cohort.csv")
    expected = json.loads((reference / "r-values" / "expected.json").read_text())
    entries = [entry for key, entry in expected.items() if key.startswith("glmnet/")]
    assert len(entries) == 7
    for entry in entries:
        given = entry["args"]
        fit = elastic_net_path(
            cohort[given["predictors"]], cohort["y"], [1, given["lambda"]], alpha=given["alpha"], logistic=True
        )
        assert fit.converged.all()
        assert fit.coefficients[1] == pytest.approx(entry["value"]["coef"], abs=1e-6)
        assert fit.intercepts[1] == pytest.approx(entry["value"]["intercept"], abs=1e-6)


def test_a_linear_path_matches_scikit_learn_on_the_standardised_outcome(data):
    x, y = data
    path = elastic_net_path(x, y, [0.05, 1, 0.3], alpha=0.4, logistic=False)
    for penalty, predicted in zip([0.05, 1, 0.3], path.linear_predictors(x).T, strict=True):
        scaled = (x - x.mean(axis=0)) / x.std(axis=0)
        theirs = ElasticNet(penalty / y.std(), l1_ratio=0.4, tol=1e-12).fit(scaled, y / y.std())
        assert predicted == pytest.approx(y.std() * theirs.predict(scaled), abs=1e-6)


def test_a_factor_of_zero_leaves_a_covariate_unpenalised(data):
    x, y = data[0], data[1] > np.quantile(data[1], 0.8)
    fit = elastic_net_path(x, y, [10], alpha=0.5, logistic=True, penalty_factors=[0, 1, 1, 1, 1, 1])
    alone = LogisticRegression(alpha=0, tol=1e-10).fit(x[:, :1], y)
    assert fit.coefficients[0] == pytest.approx([alone.coef_[0, 0], 0, 0, 0, 0, 0], abs=1e-5)


def test_constant_and_separating_predictors_give_finite_fits():
    x = np.column_stack([np.arange(40.0), np.full(40, 0.1)])
    fit = elastic_net_path(x, np.arange(40) >= 20, [1e-4], alpha=0.5, logistic=True)
    assert fit.converged.all()
    assert 0 < fit.coefficients[0, 0] < 10
    assert fit.coefficients[0, 1] == 0
    with pytest.raises(ValueError, match="outcome that varies"):
        elastic_net_path(x, np.ones(40), [0.1], alpha=1, logistic=True)
