import numpy as np
import pandas as pd
import pytest
from support.scored_samples import YARDSTICK, scored_sample

from analysis import stats
from analysis.evaluation import accuracy_drop as drop
from analysis.evaluation import portability
from analysis.evaluation.discovery_sets import Component, Composition, best_powered_single, single_and_multi
from analysis.evaluation.performance import performance_table
from analysis.report.figures import portability as figures

METHODS = ["prscs", "prscsx"]
BIG_EUR, EUR, AFR = (
    Component("big", "big", "EUR", 9000),
    Component("mixed", "mixed", "EUR", 2000),
    Component("mixed", None, "AFR", 900),
)
PARTS = {"all": [BIG_EUR, EUR, AFR], "big": [BIG_EUR], "eur": [EUR], "afr": [AFR], "mixed": [EUR, AFR]}


def sets_of(trait, names=PARTS):
    return [Composition(trait, name, frozenset(PARTS[name])) for name in names]


def two_groups(rng, accuracies, *, n=6000, binary=False, labels=("EUR", "AFR"), **settings):
    """Each score has a correlation with the genetic value in each group; that value sets half the variance."""
    second, genetic = np.arange(n) % 3 == 0, rng.normal(size=n)
    trait = np.sqrt(0.5) * (genetic + rng.normal(size=n))
    r = {label: np.where(second, pair[1], pair[0]) for label, pair in accuracies.items()}
    scores = {label: each * genetic + np.sqrt(1 - each**2) * rng.normal(size=n) for label, each in r.items()}
    ancestry = np.where(second, labels[1], labels[0])
    return scored_sample(trait > 1 if binary else trait, scores, ancestry=ancestry, **settings)


def accuracy_of(*samples, min_cases=50):
    accuracy = drop.accuracy_by_group(performance_table(samples, YARDSTICK), samples, YARDSTICK)
    return drop.with_enough_cases(accuracy, min_cases)


def test_the_pair_of_sets_differs_only_by_the_added_ancestries():
    assert best_powered_single(sets_of("t")).name == "big"
    assert [each.name for each in single_and_multi(sets_of("t"))] == ["eur", "mixed"]
    assert [each.name for each in single_and_multi(sets_of("t", ["all", "big", "afr"]))] == ["big", "all"]
    assert single_and_multi(sets_of("t", ["all"])) is None
    assert best_powered_single([Composition("t", "all", frozenset([Component("file", None, "all", 1e6)]))]) is None


def test_fiellers_interval_covers_the_true_ratio_and_is_absent_where_the_divisor_may_be_zero():
    rng = np.random.default_rng(1)
    _, low, high = drop.ratio_interval(rng.normal(0.1, 0.03, 20_000), 0.03, rng.normal(0.2, 0.03, 20_000), 0.03)
    assert np.mean((low < 0.5) & (high > 0.5)) == pytest.approx(0.95, abs=0.006)
    assert np.isnan(drop.ratio_interval(0.1, 0.01, 0.05, 0.03)).all()


def test_the_drop_in_r2_is_the_simulated_one():
    sample = two_groups(np.random.default_rng(2), {"pgs": (0.8, 0.4)}, n=30_000)
    [row] = drop.drop_by_ancestry(accuracy_of(sample), "EUR").to_dict("records")
    assert (row["group"], row["against"], row["metric"], row["leading"]) == ("AFR", "EUR", "r2", True)
    assert row["ci_low"] < -75 < row["ci_high"] < row["ci_low"] + 12


def test_the_drop_in_auc_is_relative_and_falls_back_on_the_largest_group():
    sample = two_groups(np.random.default_rng(3), {"pgs": (0.8, 0.4)}, binary=True, labels=("White", "Black"))
    areas = {name: stats.auc(part.y, part.z["pgs"]).estimate for name, part in sample.groups()}
    [row] = drop.drop_by_ancestry(accuracy_of(sample), "EUR").to_dict("records")
    assert row["against"] == "White"
    assert row["estimate"] == pytest.approx(100 * (areas["Black"] / areas["White"] - 1))


def test_a_group_needs_its_cases_and_a_reversed_score_has_nothing_to_lose():
    sample = two_groups(np.random.default_rng(4), {"pgs": (0.8, 0.4), "turned": (-0.8, -0.4)}, binary=True)
    cases = int(sample.y[sample.people["ancestry"] == "AFR"].sum())
    enough, few = (drop.drop_by_ancestry(accuracy_of(sample, min_cases=k), "EUR") for k in (cases, cases + 1))
    assert enough.set_index("score")["note"].to_dict() == {
        "pgs": "",
        "turned": "not estimable: the score shows no accuracy to lose",
    }
    assert few.empty


def test_a_small_group_has_the_benchmarks_answer():
    sample = two_groups(np.random.default_rng(4), {"pgs": (0.8, 0.4)}, binary=True, n=600)
    ours, benchmarks = (
        table.query("group == 'AFR' and metric == 'auc'")
        for table in (accuracy_of(sample, min_cases=None), performance_table([sample], YARDSTICK))
    )
    assert ours["cases"].item() < 50 and ours["estimate"].item() == benchmarks["estimate"].item()


def test_another_mix_of_ancestries_is_no_drop_between_cohorts():
    rng = np.random.default_rng(5)
    home = two_groups(rng, {"pgs": (0.9, 0.1)}, n=30_000, binary=True)
    away = two_groups(
        rng, {"pgs": (0.1, 0.9)}, n=30_000, binary=True, labels=("AFR", "EUR"), cohort="away", role="external"
    )
    drops = drop.drop_by_cohort(accuracy_of(home, away), "biobank")
    assert drops.set_index("group").at["all", "ci_high"] < -5
    mean, _ = drop.mean_auc_drop(drops)
    assert mean.ci_low < 0 < mean.ci_high


def test_the_chosen_score_is_judged_on_test_people_and_other_imported_ones_on_everyone():
    splits = np.where(np.arange(6000) < 2400, "ensemble", "test")
    accuracy = accuracy_of(two_groups(np.random.default_rng(6), {"weak": (0.3, 0.2), "good": (0.8, 0.4)}, split=splits))
    assert set(accuracy[["score", "split", "leading"]].itertuples(index=False, name=None)) == {
        ("weak", "all", False),
        ("good", "test", True),
    }


def test_one_score_without_labels_gives_empty_tables():
    sample = scored_sample(np.arange(400) % 2, {"pgs": np.random.default_rng(7).normal(size=400)})
    accuracy, comparisons = accuracy_of(sample), portability.compare_sets([sample], [], METHODS, "EUR", YARDSTICK)
    drops = drop.drop_by_ancestry(accuracy, "EUR"), drop.drop_by_cohort(accuracy, "biobank")
    assert all(table.empty for table in (*drops, comparisons, portability.summarise(comparisons, 0.05)))
    assert portability.comparable_sets([], accuracy, METHODS).empty
    assert not drop.mean_auc_drop(drops[0])[0].estimable
    assert portability.claimed_gains(comparisons, [], "biobank", "EUR", "AFR") == {}


@pytest.fixture(scope="module")
def designed():
    """Six traits in which the true correlation of each score in EUR and in AFR is known."""
    truth = {"prscs": (0.9, 0.7), "big/prscs": (0.9, 0.4), "eur/prscs": (0.7, 0.3), "afr/prscs": (0.2, 0.6)}
    truth |= {"mixed/prscs": (0.7, 0.6), "mixed/prscsx": (0.7, 0.8)}
    rng, traits = np.random.default_rng(8), list("abcdef")
    samples = [two_groups(rng, truth, trait=trait, fitted=list(truth), split="test") for trait in traits]
    sets = [each for trait in traits for each in sets_of(trait)]
    return samples, sets, portability.compare_sets(samples, sets, METHODS, "EUR", YARDSTICK)


def test_each_claim_measures_its_own_true_gain(designed):
    _, sets, comparisons = designed
    gains = portability.claimed_gains(comparisons, sets, "biobank", "EUR", "AFR")
    truth = {"matched_discovery_gain": (0.6, 0.3), "multi_ancestry_gain": (0.7, 0.4), "prscsx_gain": (0.8, 0.6)}
    for key, (ours, theirs) in truth.items():
        gain, detail = gains[key]
        assert gain.estimate == pytest.approx(0.5 * (ours**2 - theirs**2), abs=3 * gain.se)
        assert detail == "R² higher for 6 of 6 traits"
    matched = portability.summarise(comparisons, 0.05).query("comparison == @portability.MATCHED")
    assert matched[["group", "other_discovery", "signed_rank_p"]].to_numpy().tolist() == [["AFR", "eur", 2 / 2**6]]


def test_stars_go_to_the_sets_that_truly_beat_the_best_powered_one(designed):
    samples, sets, comparisons = designed
    rows = portability.comparable_sets(sets, accuracy_of(*samples), METHODS).query("score == 'prscs'")
    marked = portability.against_baseline(rows, comparisons, 0.05, "q_value").query("group != 'all'")
    starred = marked[marked["better"]].groupby(["group", "discovery"]).size()
    assert starred.to_dict() == {("AFR", "afr"): 6, ("AFR", "all"): 6, ("AFR", "mixed"): 6}
    assert set(marked.query("matched")[["group", "discovery"]].sum(axis=1)) == {"AFRafr", "EURbig", "EUReur"}
    written = pd.Series([text.get_text() for axes in figures.best_set_maps(marked).axes for text in axes.texts])
    assert written.str.endswith("*").sum() == 18
