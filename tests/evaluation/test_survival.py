import inspect

import numpy as np
import pandas as pd
import pytest

import prsbook as prs
from analysis.evaluation.sample import sample_of
from analysis.evaluation.survival.absolute_risk import fit_horizon_model
from analysis.evaluation.survival.association import Survival
from analysis.evaluation.survival.follow_up import AtRisk, at_risk
from analysis.runtime.errors import InputError
from analysis.study.model import Study
from analysis.study.registry import parameters
from analysis.study.steps.survival import onsets_within_follow_up


def cohort(n=4000, years=12, ratio=lambda age: 2.0):
    """A yearly chance of diagnosis of 2% at a score of 0, and three times that in group B, whose scores are shifted."""
    rng = np.random.default_rng(0)
    entry, z, b = rng.integers(40, 60, n), rng.normal(size=n), rng.random(n) < 0.4
    ages = entry[:, None] + np.arange(1, years + 1)
    hit = rng.exponential(size=ages.shape) < (0.02 * 3**b)[:, None] * ratio(ages) ** z[:, None]
    onset = np.where(hit.any(axis=1), entry + 1 + hit.argmax(axis=1), np.nan)
    people = pd.DataFrame({"entry_age": entry, "exit_age": entry + years, "onset_age": onset, "z": z})
    return people.assign(group=np.where(b, "B", "A"), shifted=rng.normal(size=n) + 2 * b)


def test_each_person_is_at_risk_or_set_apart_for_one_reason():
    rows = [
        (1, 55.5, 50, 60.5, 1),  # diagnosed, and died later
        (1, 60.54, 50, 60.5, 0),  # diagnosed at the exit, but for rounding
        (1, 63, 50, 60.5, 0),  # a record from after the exit
        (0, None, 50, 58.5, 1),
        (0, None, 50, 60.5, 0),
        (1, 50, 50, 60.5, 0),
        (1, None, 50, 60.5, 0),
        (0, None, 50, None, 0),
        (0, None, 50, 50, 0),
        (None, None, 50, 60.5, 0),
    ]
    followed = at_risk(pd.DataFrame(rows, columns=["y", "onset_age", "entry_age", "exit_age", "died"], dtype=float))
    assert followed.people["exit"].tolist() == [55.5, 60.5, 60.5, 58.5, 60.5]
    assert followed.people["status"].tolist() == [1, 1, 0, 2, 0]
    assert list(followed.set_apart.values()) == [1] * 5


@pytest.mark.parametrize("column", ["onset_age", "exit_age"])
def test_nobody_is_analysed_where_most_lack_their_dates(column):
    people = cohort(500).assign(y=lambda table: table["onset_age"].notna().astype(float))
    people.loc[100:, column] = np.nan
    assert at_risk(people).people.empty
    assert prs.survival(people["z"], people).table["estimate"].isna().all()


def test_the_default_horizon_is_one_that_follow_up_reaches():
    people = cohort(years=6)
    assert prs.survival(people["z"], people).horizon == 6
    auc = prs.survival(people["z"], people, horizon=10).table.set_index("metric").loc["auc_at_horizon"]
    assert np.isnan(auc["estimate"]) and "shorter `horizon`" in auc["note"]
    assert AtRisk(at_risk(cohort()).people, {}).at_horizon().years == 10


def test_a_score_that_only_tells_groups_apart_predicts_nothing():
    people = cohort()
    pooled, adjusted = (
        prs.survival(people["shifted"], people, groups=each).overall("shifted") for each in (None, people["group"])
    )
    assert (pooled["ci_low"] > [1, 0.5, 0.5]).all()
    assert ((adjusted["ci_low"] < [1, 0.5, 0.5]) & (adjusted["ci_high"] > [1, 0.5, 0.5])).all()


def test_bands_differences_and_a_ratio_that_falls_with_age():
    people = cohort(12_000, ratio=lambda age: 2 * 0.8 ** ((age - 55) / 10))
    scores = people[["z", "shifted"]].assign(partly=people["z"].mask(people.index < 2000), flat=1.0)
    result = prs.survival(scores, people, groups=people["group"], jobs=1)
    assert result.proportional_hazards("z")["estimate"] == pytest.approx(0.8, abs=0.05)
    bands = result.by_band("z").set_index("band")
    assert bands["n"].tolist() == [2400, 7200, 1800, 600]
    assert bands["estimate"].is_monotonic_increasing and bands.loc["20 to 80%", "estimate"] == 1
    assert result.compare("z", "shifted")["ci_low"] > 0.1
    assert (result.compare("z", "partly")["n"], result.compare("z", "partly")["estimate"]) == (10_000, 0)
    assert result.overall("flat")["note"].str.contains("adds nothing").all()
    pd.testing.assert_frame_equal(prs.survival(scores, people, groups=people["group"], jobs=2).table, result.table)


def test_without_pcs_or_deaths_the_risk_follows_the_labels_and_says_what_it_is():
    people = cohort(12_000)
    sample = sample_of(people["z"], people["onset_age"].notna().astype(float), groups=people["group"])
    sample.people[list(people)] = people.assign(onset_age=people["onset_age"] - 0.5)
    model = fit_horizon_model(sample, 10, pcs=4, min_cases=10)
    risks = model.predict(pd.DataFrame({"age": 50, "ancestry": ["A", "B"]}), np.zeros(2))
    assert risks["horizon_risk"].tolist() == pytest.approx(1 - np.exp([-0.2, -0.6]), rel=0.08)
    assert "no death is recorded" in model.basis


def test_an_ancestry_that_leaves_sooner_has_censoring_weights_of_its_own():
    people = cohort(12_000, ratio=lambda age: 1.0).rename(columns={"group": "ancestry"})
    b = (people["ancestry"] == "B").to_numpy()
    people["exit_age"] = people["entry_age"] + np.where(b & (people.index % 3 > 0), 2.5, 12)
    known = at_risk(people.assign(y=1.0 * (people["onset_age"] <= people["exit_age"]))).at_horizon(10)
    assert [known.risk(each).estimate for each in (~b, b)] == pytest.approx(1 - np.exp([-0.2, -0.6]), abs=0.025)


def test_pcs_that_do_not_matter_hardly_move_a_small_groups_risk():
    people = cohort(1200, ratio=lambda age: 1.0).query("group == 'A'")
    distant = np.eye(8)[np.arange(len(people)) % 40 % 8][:, :4] * (np.arange(len(people)) % 40 < 4)[:, None]
    pcs = pd.DataFrame(distant, people.index, ["pc1", "pc2", "pc3", "pc4"])
    sample = sample_of(people["z"], people["onset_age"].notna().astype(float), pcs)
    sample.people[list(people)] = people
    model = fit_horizon_model(sample, 10, pcs=4, min_cases=10)
    risks = model.predict(pcs[:5].assign(age=50), np.zeros(5))["horizon_risk"].to_numpy()
    assert np.abs(np.log(risks[:4] / risks[4])).max() < 0.2


def test_bad_follow_up_is_refused_with_its_column(tmp_path):
    people = cohort(50)
    with pytest.raises(InputError, match="lacks onset_age"):
        prs.survival(people["z"], people.drop(columns="onset_age"))
    with pytest.raises(InputError, match="exit_age is before entry_age"):
        prs.survival(people["z"], people.assign(exit_age=45))
    with pytest.raises(InputError, match="sampling weight of 0 or more"):
        prs.survival(people["z"], people, weights=people["z"])
    (tmp_path / "p.csv").write_text("id,entry_age,exit_age,chd,chd_age\na,50,60,1,55\nb,50,60,1,66\nc,50,60,0,\n")
    trait = {"kind": "binary", "column": "chd", "onset_column": "chd_age"}
    with pytest.raises(InputError, match="chd_age.*66.*after that person's exit age"):
        onsets_within_follow_up(Study(name="s", cohorts={"a": {"people": tmp_path / "p.csv"}}, traits={"chd": trait}))


def test_the_notebook_has_the_librarys_defaults():
    notebook = parameters(Study(name="s"), "survival")
    assert notebook["min_cases"] == inspect.signature(prs.survival).parameters["min_cases"].default
    assert tuple(notebook["bands"]) == inspect.signature(Survival.by_band).parameters["bands"].default
