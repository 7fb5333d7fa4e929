import inspect
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import r_values
from support.score_matrices import correlated_scores, matrix_of
from support.scored_samples import scored_sample

import prsbook as prs
from analysis.evaluation.agreement.measures import agreement, both_tails_by_number, independent_rates, tail_patterns
from analysis.evaluation.agreement.pairs import by_source_table, pair_table, pair_test, pair_tests
from analysis.evaluation.agreement.sets import contrary_scores, with_headline
from analysis.evaluation.agreement.spread import bootstrap_median, person_spread
from analysis.evaluation.agreement.tables import agreement_table, judged_rows, over_traits
from analysis.evaluation.equivalence import NEGATIVE
from analysis.privacy.gate import Gate
from analysis.study.stages import bundled, find_stages


def sample_of(names="abcdef", n=2000, seed=1, **people):
    rng = np.random.default_rng(seed)
    return scored_sample(np.full(n, np.nan), correlated_scores(rng, rng.normal(size=n), 0.4, names), **people)


def measured(matrices):
    options = {"scale": "percentile", "thresholds": [95], "tails": [5]}
    return [
        (each, prs.agreement(each.percentiles, groups=each.sample.people["ancestry"], sets=each.sets, **options))
        for each in matrices
    ]


@r_values.for_each("individual_spread")
def test_the_spread_within_a_person_is_that_of_r(args, value, data):
    medians = person_spread(data.to_numpy()).median()
    assert medians.tolist() == r_values.agrees(value, "median_mean", "median_sd", "median_cv")


@r_values.for_each("individual_tails")
def test_the_shares_in_the_tails_are_those_of_r(args, value, data):
    patterns = tail_patterns(data.to_numpy(), args["tail"])
    assert {name: flags.mean() for name, flags in patterns.items()} == pytest.approx(value)


@pytest.mark.parametrize("n", [8, 101])
def test_the_medians_bootstrap_is_that_of_resampling_people(n):
    rng = np.random.default_rng(1)
    values = rng.exponential(size=n)
    resampled = np.median(rng.choice(values, (40_000, n)), axis=1)
    result = bootstrap_median(values, n_boot=40_000, rng=rng)
    assert result.se == pytest.approx(resampled.std(), rel=0.02)
    for end, share in ((result.ci_low, 0.025), (result.ci_high, 0.975)):
        assert (resampled < end - 1e-12).mean() - 0.004 < share < (resampled <= end + 1e-12).mean() + 0.004


def test_the_share_in_both_tails_is_averaged_over_every_choice_of_scores():
    values = matrix_of(sample_of(n=400)).percentiles.to_numpy()
    expected = [
        np.mean([tail_patterns(values[:, each], 20)["top_and_bottom"] for each in choices])
        for choices in (combinations(range(6), size) for size in range(1, 7))
    ]
    assert both_tails_by_number(values, 20) == pytest.approx(expected)


def test_independent_scores_meet_the_rates_for_independence():
    patterns = tail_patterns(np.random.default_rng(1).uniform(0, 100, (100_000, 3)), 20)
    for name, rate in independent_rates(3, 20).items():
        assert patterns[name].mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / 100_000))


def test_pitfall_01_a_minority_of_reversed_scores_is_named():
    z = sample_of().z
    assert contrary_scores(z) == []
    assert set(contrary_scores(z * [1, -1, 1, 1, -1, 1])) == {"b", "e"}
    assert contrary_scores(z[["a", "b"]] * [1, -1]) == []


@pytest.mark.parametrize(
    ("verdicts", "headline"), [("eeuwww", "abc"), ("euuuww", "abcd"), ("ewwwww", "a"), ("------", "abcde")]
)
def test_the_headline_set_is_the_scores_not_shown_to_be_worse(verdicts, headline):
    sample, words = sample_of(), {"e": "equivalent", "u": "undecided", "w": "worse", "-": ""}
    sample.z["f"] *= -1
    columns = {"associated": True, "accuracy": 0.6, "note": "", "verdict": [words[each] for each in verdicts]}
    matrix = matrix_of(sample, pd.DataFrame(columns, sample.z.columns))
    assert (matrix.headline, matrix.sets["all"]) == (list(headline), list("abcdef"))
    judged = judged_rows(agreement_table(measured([matrix])), [matrix])
    assert over_traits(judged[judged["metric"] == "icc"]).estimable == ("u" in verdicts)


@pytest.mark.parametrize(("twin", "poor"), [("undecided", False), ("worse", True)])
def test_agreement_is_shown_to_be_poor_only_if_no_undecided_score_could_change_that(twin, poor):
    rng = np.random.default_rng(1)
    scores = dict(zip("abc", rng.normal(size=(3, 2000)), strict=True))
    sample = scored_sample(np.full(2000, np.nan), scores | {"twin": scores["a"] + 0.1 * rng.normal(size=2000)})
    columns = {
        "associated": True,
        "accuracy": 0.6,
        "note": "",
        "verdict": ["equivalent", "undecided", "undecided", twin],
    }
    matrix = matrix_of(sample, pd.DataFrame(columns, sample.z.columns))
    table = agreement_table(measured([matrix]))
    result = over_traits(judged_rows(table[table["metric"] == "icc"], [matrix]))
    assert result.estimate < 0.2 and (result.ci_high < 0.5) == poor


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_scores_that_run_against_the_outcome_make_no_consensus_even_as_a_majority(names):
    sample = sample_of(names)
    sample.z[list(names[1:])] *= -1
    right = sample.z.columns == "a"
    verdicts = {"associated": right, "accuracy": 0.6, "note": np.where(right, "", NEGATIVE)}
    verdicts["verdict"] = np.where(right, "equivalent", "worse")
    matrix = matrix_of(sample, pd.DataFrame(verdicts, sample.z.columns))
    assert (matrix.headline, matrix.contrary) == (["a"], list(names[1:]))
    assert with_headline([matrix]) == []


def test_one_score_or_a_tiny_group_gets_a_note():
    ancestry = np.where(np.arange(2000) < 2, "MID", "EUR")
    matrices = [matrix_of(sample_of("a", trait="alone")), matrix_of(sample_of(ancestry=ancestry))]
    table = agreement_table(measured(matrices))
    assert set(table.loc[table["trait"] == "alone", "note"]) == {"not estimable: agreement needs two scores or more"}
    assert set(table.loc[table["group"] == "MID", "note"]) == {"not estimable: too few people"}
    assert table.loc[table["group"] == "EUR", "estimate"].between(0.1, 0.7).all()


def test_scores_of_one_publication_are_found_to_agree_more():
    rng, sample = np.random.default_rng(2), sample_of("abcdefgh")
    for first, second in ("ab", "cd", "ef", "gh"):
        sample.z[second] = 0.8 * sample.z[first] + 0.4 * rng.normal(size=2000)
    dates = pd.to_datetime(["2015-01-01"] * 4 + ["2020-06-01"] * 3 + [None])
    matrix = matrix_of(sample, publication=list("PPQQRRSS"), date=dates)
    pairs = pair_table([matrix])
    tests = pair_tests(pairs, test="permutation", permutations=1999, seed=1).set_index("explanation")
    # Eight scores can be paired in 105 ways, and this is the most extreme one.
    assert tests.at["same_publication", "p_value"] == pytest.approx(1 / 105, abs=0.007)
    assert tests.at["same_publication", "rho"] == pytest.approx(
        pairs["correlation"].rank().corr(pairs["same_publication"].rank())
    )
    assert tests.at["earlier_year", "pairs"] == 21
    assert "fewer than 4 scores" in tests.at["performance_gap", "note"]
    sources = by_source_table([matrix], kind="agreement").set_index(["selection", "source"])
    assert sources.loc["since year", "n_scores"].to_dict() == {"2015": 7, "2020": 3}
    assert sources.loc["publication", "estimate"].min() > sources.loc["in year", "estimate"].max()


def test_permuting_scores_keeps_the_false_positive_rate_and_independent_pairs_do_not():
    rng, (first, second) = np.random.default_rng(1), np.triu_indices(16, 1)
    rejected = {"permutation": 0, "independent_pairs": 0}
    for _ in range(150):
        quality, years = rng.uniform(0.2, 0.9, 16), rng.integers(2012, 2024, 16)
        pairs = pd.DataFrame({"score": first, "other": second, "correlation": quality[first] * quality[second]})
        pairs["earlier_year"] = np.minimum(years[first], years[second])
        for test in rejected:
            rejected[test] += pair_test(pairs, "earlier_year", test, 99, rng).p_value <= 0.05
    assert rejected["permutation"] <= 15 < 45 < rejected["independent_pairs"]


def test_pitfall_29_the_kappa_of_two_scores_is_withheld_if_few_people_divide_them():
    sample = sample_of("ab")
    sample.z["b"] = sample.z["a"].copy()
    sample.z.loc[sample.z["a"].nlargest(5).index, "b"] = 0  # five people alone are in the top by just one score
    table = agreement_table(measured([matrix_of(sample)]))
    shown = Gate().table(table, numbers=["n_scores"], rests_on=["smallest_cell"])
    assert shown.groupby("metric")["estimate"].count().to_dict() == {"icc": 2, "light_kappa": 0}


def test_raw_scores_are_ranked_within_groups_and_what_is_left_out_is_named():
    rng = np.random.default_rng(1)
    groups = pd.Series(rng.choice(["AFR", "EUR"], 4000), [f"p{k}" for k in range(4000)])
    scores = pd.DataFrame(rng.normal(size=(4000, 3)), groups.index, list("abc")).add(5 * (groups == "AFR"), axis=0)
    scores.iloc[:7, 0] = np.nan
    pooled, within = prs.agreement(scores), prs.agreement(scores.assign(flat=1), groups=groups[::-1], jobs=2)
    assert pooled.icc["estimate"].item() == pytest.approx(0.75, abs=0.02)
    assert within.icc["group"].tolist() == ["all", "AFR", "EUR"] and within.icc["estimate"].abs().max() < 0.04
    assert within.dropped["what"].tolist() == ["flat", "7 people"] and "3 scores in 3,993 people" in repr(within)
    assert within.measures.equals(prs.agreement(scores, groups=groups, jobs=1).measures)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"id": "p"}, {}, "'id' does not hold numbers"),
        ({}, {"scale": "percentile"}, "from 0 to 100"),
        ({}, {"scale": "rank"}, "scale cannot be 'rank'"),
        ({}, {"sets": {"mine": ["a", "x"]}}, "no score 'x'"),
        ({}, {"thresholds": [100]}, "between 0 and 100"),
        ({}, {"groups": pd.Series({"stranger": "EUR"})}, "labels none of these people"),
    ],
)
def test_bad_input_to_agreement_is_named(columns, options, message):
    with pytest.raises(prs.InputError, match=message):
        prs.agreement(sample_of(n=50).z.assign(**columns), **options)


def test_the_notebooks_defaults_are_the_functions():
    stage, signature = (
        find_stages(bundled("notebooks"))["agreement"].resolve({}),
        inspect.signature(agreement),
    )
    for name in ("thresholds", "tails", "icc_kind"):
        assert np.array_equal(stage[name], signature.parameters[name].default)
