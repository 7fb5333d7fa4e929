from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import ndtri
from support.carrier_cohort import TRUE_TOP, cohort, match, true_risk
from support.scored_samples import scored_sample

from analysis import stats
from analysis.evaluation import rare_variants
from analysis.evaluation.incidence import follow_up, incidence_by_band
from analysis.privacy.gate import Gate


@pytest.fixture(scope="module")
def matched():
    return match(cohort(1))


def test_the_curves_and_the_match_recover_the_truth(matched):
    assert matched.top.ci_low < TRUE_TOP < matched.top.ci_high < 2.5 * matched.top.ci_low
    at_70 = rare_variants.incidence_table([matched], [50, 60], band=25).query("age == 70").set_index("who")
    for who, truth in {
        "carriers": true_risk(effect=2.5),
        "high": true_risk(25),
        "top": true_risk(matched.used),
    }.items():
        assert at_70.at[who, "ci_low"] < truth < at_70.at[who, "ci_high"]


def test_the_share_diagnosed_is_the_papers_and_runs_low():
    screening = cohort(1, incidence="share_diagnosed")
    (risk,) = screening.follow_up.risks(screening.carriers, [70])
    assert risk.estimate == pytest.approx((screening.people.query("carrier == 1")["onset_age"] < 70).mean())
    assert risk.ci_high < true_risk(effect=2.5)


def test_cases_found_are_counted_as_shares_of_the_cases_that_each_test_could_find(matched):
    found = rare_variants.cases_found([matched], [50, 65]).set_index("diagnosed")
    people = matched.cohort.people
    early = people[people["onset_age"] < 50]
    scored = early.dropna(subset="percentile")
    top = ((scored["percentile"] >= 100 - matched.used) & (scored["carrier"] == 0)).mean()
    assert found.at["under 50", "estimate"] == pytest.approx(top / early["carrier"].mean())
    everyone = found.loc["at any age"]
    assert everyone["carriers_per_100"] == pytest.approx(100 * people.query("carrier == 1")["y"].mean())
    assert everyone["top_per_100"] == pytest.approx(everyone["carriers_per_100"], rel=0.15)
    assert everyone["ci_low"] < TRUE_TOP * 0.98 / 2 < everyone["ci_high"]


def test_odds_ratios_are_statsmodels(matched):
    ours = rare_variants.band_odds([matched.cohort], band=25, pcs=4, min_cases=5).set_index(["carrier", "band"])
    people = matched.cohort.people.dropna(subset="percentile")
    band = pd.cut(people["percentile"], [0, 25, 75, 100], labels=["low", "intermediate", "high"])
    terms = [((people["carrier"] == carrier) & (band == name)) for carrier, name in ours.index[1:]]
    fit = sm.Logit(people["y"], np.column_stack([*terms, people["age"], np.ones(len(people))])).fit(disp=0)
    assert ours["estimate"].tolist() == pytest.approx([1, *np.exp(fit.params[:5])])
    assert ours[["ci_low", "ci_high"]][1:].to_numpy() == pytest.approx(np.exp(fit.conf_int()[:5].to_numpy()))


@pytest.mark.parametrize(
    ("changes", "basis"),
    [
        ({"entry_age": np.nan}, "Aalen-Johansen from birth"),
        ({"entry_age": 100.0}, "Aalen-Johansen from birth"),
        ({"exit_age": np.nan}, "share diagnosed, without censoring"),
        ({"onset_age": np.nan}, "share ever diagnosed: no ages at onset"),
    ],
)
def test_a_cohort_without_a_column_still_gets_a_match(changes, basis):
    result = match(cohort(2, n=20_000, **changes))
    assert result.cohort.follow_up.basis == basis
    assert result.top.ci_low <= TRUE_TOP <= result.top.ci_high
    dated = "onset_age" not in changes
    assert len(rare_variants.cases_found([result], [50, 65])) == (3 if dated else 1)
    assert rare_variants.incidence_table([result], [60], band=25).empty != dated


@pytest.mark.parametrize(
    ("settings", "note", "used"),
    [
        ({"effect": 0.4}, "not shown to be at higher risk", None),
        ({"effect": 30}, "even the top 1%", 1),
        ({"effect": 8}, "too few diagnoses to be sure", None),
        ({"carrier": 0.0}, "too few carriers", None),
    ],
)
def test_where_no_group_matches_the_note_says_why(settings, note, used):
    result = match(cohort(3, n=20_000, **settings))
    assert not result.top.estimable and note in result.top.note and result.used == used


def test_a_private_cohorts_rates_come_from_rounded_counts(matched):
    exact = rare_variants.cases_found([matched], [40.5])
    shown = Gate().table(
        exact, derived=partial(rare_variants.found_rates, exact=exact), rests_on=rare_variants.FOUND_COUNTS
    )
    counts = (exact.loc[0, rare_variants.FOUND_COUNTS] + 5) // 10 * 10
    shares = [counts[f"{name}_found"] / counts[f"{name}_cases"] for name in ("top", "carriers")]
    assert shown.loc[0, ["top_share", "carriers_share", "estimate"]].tolist() == pytest.approx(
        [*shares, shares[0] / shares[1]], rel=1e-3
    )
    assert exact.at[1, "carriers_found"] <= 20 and shown.loc[1, "top_percent":"ci_high"].isna().all()


def oversampled(everyone, rng):
    people = everyone.people[everyone.cases | (rng.random(len(everyone.cases)) < 0.2)]
    return replace(everyone, people=people, follow_up=follow_up(people, everyone.cases.mean(), start_age=40))


def test_oversampled_cases_give_the_populations_risks_and_rates(matched):
    result = match(oversampled(matched.cohort, np.random.default_rng(1)))
    at_70 = rare_variants.incidence_table([result], [], band=25).set_index("who")
    assert at_70.loc[["carriers", "high"], "estimate"].tolist() == pytest.approx(
        [true_risk(effect=2.5), true_risk(25)], rel=0.12
    )
    assert rare_variants.carrier_table([result.cohort])["estimate"].item() == pytest.approx(0.02, rel=0.1)
    found, expected = (rare_variants.cases_found([each], []).iloc[0] for each in (result, matched))
    assert found["carriers_per_100"] == pytest.approx(expected["carriers_per_100"], rel=0.1)


def test_weights_count_as_copies_and_the_weighted_variance_is_the_jackknifes():
    followed, rng = cohort(4, n=600).follow_up, np.random.default_rng(1)
    columns, weights = (followed.exit, followed.status, followed.entry), rng.integers(1, 4, len(followed.exit))

    def risk(exits, status, entry, **options):
        return stats.aalen_johansen(exits, status, [65], entry, **options)[0]

    weighted = risk(*columns, weights=weights)
    assert weighted.estimate == pytest.approx(risk(*(each.repeat(weights) for each in columns)).estimate)
    nudged = [risk(*columns, weights=weights * (1 + 1e-6 * one)).estimate for one in np.eye(len(weights))]
    assert weighted.se == pytest.approx(1e6 * np.linalg.norm(np.array(nudged) - weighted.estimate), rel=1e-4)


def test_every_disease_with_ages_at_onset_has_its_risk_by_band():
    people = cohort(1).people.dropna(subset="percentile").reset_index(drop=True)
    sample = scored_sample(people.pop("y"), {"pgs": ndtri(people["percentile"] / 100)}, split="test", **people)
    high = incidence_by_band([sample], [70], band=25, incidence="aalen_johansen").set_index("who").loc["high"]
    assert high["ci_low"] < 0.98 * true_risk(25) + 0.02 * true_risk(25, effect=2.5) < high["ci_high"]


def test_the_claim_names_every_disease_and_spans_their_intervals():
    found = pd.DataFrame({"trait": ["chd", "breast"], "estimate": [8.2, 0.66], "ci_low": [3, 0.2], "ci_high": [20, 2]})
    ratio = rare_variants.ratio_over_traits(found, ["chd", "breast", "bowel"])
    assert (ratio.ci_low, ratio.ci_high) == (0.2, 20) and "8.2 for chd, 0.66 for breast, none for bowel" in ratio.note


@pytest.mark.slow
def test_with_oversampled_cases_the_intervals_of_risks_cover_or_err_wide():
    risks = []
    for seed in range(300):
        drawn = oversampled(cohort(seed, n=10_000), np.random.default_rng([1, seed]))
        risks.append(drawn.follow_up.risk(drawn.top(25), 70))
    bias = np.mean([each.estimate for each in risks]) / true_risk(25) - 1
    covered = np.mean([each.ci_low < true_risk(25) < each.ci_high for each in risks])
    print(f"bias {bias:.3f}, coverage {covered:.3f}")
    assert abs(bias) < 0.02 and covered > 0.93


@pytest.mark.slow
def test_the_intervals_cover_the_truth():
    tops, ratios = [], []
    huge = cohort(0, n=2_000_000)
    true_ratio = rare_variants.cases_found(
        [rare_variants.RiskMatch(huge, 70, match(cohort(1)).top, TRUE_TOP)], []
    ).iloc[0]
    for seed in range(200):
        result = match(cohort(seed, n=10_000))
        if result.top.estimable:
            ratio = rare_variants.cases_found([result], []).iloc[0]
            tops.append(result.top.ci_low <= TRUE_TOP <= result.top.ci_high)
            ratios.append(ratio["ci_low"] <= true_ratio["estimate"] <= ratio["ci_high"])
    print(f"{len(tops)} matched; coverage of the top percent {np.mean(tops):.3f}, of the ratio {np.mean(ratios):.3f}")
    assert len(tops) > 190 and 0.91 < np.mean(tops) < 0.99 and np.mean(ratios) > 0.93
