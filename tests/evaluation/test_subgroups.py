"""The values from R 4.2.2 are of tests/data/r-values/cohort.csv, by the calls in the docstrings."""

import inspect

import numpy as np
import pandas as pd
import pytest
from support import r_values

import prsbook as prs
from analysis.study.stages import bundled, find_stages


def standard_errors(table, transform=np.log):
    return ((transform(table["ci_high"]) - transform(table["ci_low"])) / (2 * 1.959964)).tolist()


def test_the_effects_and_their_interaction_are_those_of_r():
    """glm(y ~ 0 + factor(sex) / (prs1 + age), binomial), and Wald's test of the two slopes."""
    data = r_values.table("cohort")
    result = prs.subgroups(data["prs1"], data["y"], data[["sex"]], data[["age"]], scale="z")
    assert np.log(result.effects["estimate"]).tolist() == pytest.approx([0.4644360324, 0.6553085149])
    assert standard_errors(result.effects) == pytest.approx([0.08215842767, 0.07883861531], rel=1e-3)
    assert result.interactions["p_value"].item() == pytest.approx(0.09368219228, rel=1e-3)


def test_the_deciles_are_those_of_r():
    """glm and lm of y and quant on age, sex and findInterval(prs1, qnorm(c(1:4, 6:9) / 10)), against the middle."""
    data = r_values.table("cohort")
    odds, means = (
        prs.deciles(data["prs1"], data[name], data[["age", "sex"]], scale="z", min_cases=5).iloc[[0, -1]]
        for name in ("y", "quant")
    )
    assert np.log(odds["estimate"]).tolist() == pytest.approx([-1.0285781736, 0.9326992303])
    assert standard_errors(odds) == pytest.approx([0.3883033786, 0.1707033397], rel=1e-3)
    assert means["estimate"].tolist() == pytest.approx([-2.035015613, 2.139553372])
    assert standard_errors(means, np.asarray) == pytest.approx([0.216693614, 0.153847392], rel=1e-3)


def test_numbers_are_banded_a_tiny_level_gets_a_note_and_a_blank_is_in_no_level():
    data = r_values.table("cohort")
    by = pd.DataFrame({"age": np.linspace(40, 70, 3000), "site": ["tiny"] * 12 + [None] * 88 + ["large"] * 2900})
    result = prs.subgroups(data["prs1"], data["y"], by)
    assert result.effects["level"].tolist() == ["under 50", "50 to 60", "60 or more", "large", "tiny"]
    assert result.effects["n"].tolist() == [1000, 1000, 1000, 2900, 12] and "not estimable" in result.effects["note"][4]
    assert result.interactions["levels"].tolist() == [3, 1] and "fewer than two levels" in repr(result)
    with pytest.raises(prs.InputError, match="'id' has over 50 categories"):
        prs.subgroups(data["prs1"], data["y"], data[["id"]].astype(str))


def test_the_notebooks_defaults_are_the_functions():
    chosen = find_stages(bundled("notebooks"))["subgroups"].resolve({})
    defaults = inspect.signature(prs.subgroups).parameters
    assert [chosen[name] for name in ("bands", "min_cases")] == [
        defaults[name].default for name in ("bands", "min_cases")
    ]
