import numpy as np
import pandas as pd
import pytest
from support.scored_samples import YARDSTICK, graded_sample, scored_sample

from analysis import stats
from analysis.evaluation import benchmark
from analysis.evaluation.ensemble import best_single
from analysis.evaluation.performance import performance_table
from analysis.evaluation.sample import MOST_LACK_IT, with_distinct_names
from analysis.report.figures.benchmark import accuracy_forests, best_score_dots, correlation_map

METHODS = ["sbayesrc", "ldpred2", "pt"]
ACCURACIES = {"clear": [0.9, 0.5, 0.3], "pair": [0.8, 0.8, 0.2], "level": [0.6, 0.6, 0.6], "height": [0.5, 0.9, 0.3]}


def contest(samples):
    ranking = benchmark.rank_scores(performance_table(samples, YARDSTICK), samples)
    comparisons = benchmark.compare_leaders(ranking, samples, YARDSTICK)
    return ranking, comparisons, benchmark.find_winners(ranking, comparisons, false_discovery_rate=0.05)


@pytest.fixture(scope="module")
def samples():
    rng, split = np.random.default_rng(1), np.resize(["tuning", "test", "test", "test"], 4000)
    return [
        graded_sample(
            rng,
            dict(zip(METHODS, each, strict=True)),
            trait=trait,
            binary=trait != "height",
            fitted=METHODS,
            split=split,
        )
        for trait, each in ACCURACIES.items()
    ]


def test_verdicts_follow_the_truth(samples):
    _, comparisons, winners = contest(samples)
    winners = winners.set_index("trait")
    assert winners["verdict"].tolist() == ["one winner", "two winners", "no clear winner", "one winner"]
    assert winners.loc[["clear", "height"], "best"].tolist() == ["sbayesrc", "ldpred2"]
    assert winners["q_one"].tolist() == pytest.approx(stats.fdr(winners["p_one"]))
    test = samples[0].held_out()
    closest = stats.delong_test(test.y, test.z["sbayesrc"], test.z["ldpred2"])
    assert np.log(winners.at["clear", "p_one"]) == pytest.approx(np.log(closest.p_value))
    assert (comparisons["estimate"] > 0).all() and len(comparisons) == 4 * 3


def test_equal_scores_seldom_give_a_winner_although_the_best_is_picked_from_the_data():
    rng, scores = np.random.default_rng(1), dict.fromkeys("abcd", 0.6)
    _, _, winners = contest([graded_sample(rng, scores, n=500, trait=str(trait)) for trait in range(60)])
    assert (winners["p_one"] < 0.05).mean() <= 0.05
    assert set(winners["verdict"]) <= {benchmark.UNDECIDED, benchmark.NO_SIGNAL}


def test_counts_claim_power_and_figures(samples):
    ranking, _, winners = contest(samples)
    marked = benchmark.mark_winners(ranking, winners)
    counts = benchmark.best_counts(marked).set_index("score").loc[METHODS]
    assert counts["best"].sum() == 4
    assert counts[["traits", "sole_winner", "one_of_two"]].to_numpy().tolist() == [[4, 1, 1], [4, 1, 1], [4, 0, 0]]
    fits = pd.DataFrame(
        [(trait, "all", name) for trait in ACCURACIES for name in METHODS], None, ["trait", "discovery", "score"]
    )
    assert benchmark.share_won(ranking, fits, "sbayesrc")[0].estimate == counts.at["sbayesrc", "best"] / 4
    assert not benchmark.share_won(ranking, fits, "prscs")[0].estimable
    failed = ranking[(ranking["score"] != "sbayesrc") | (ranking["trait"] == "clear")]
    won, words = benchmark.share_won(failed, fits, "sbayesrc")
    assert (won.estimate, words) == (0.25, "best for 1 of 4 traits, against ldpred2, pt; it failed for 3")
    assert (benchmark.power_table(ranking, alpha=0.05)["power"] > 0.99).tolist() == [True] * 3
    labels = [label.get_text() for label in accuracy_forests(marked).axes[0].get_yticklabels()]
    assert labels == ["sbayesrc *", "ldpred2", "pt"]
    assert len(best_score_dots(ranking).axes) == 2


def test_sign_test_of_23_wins_in_30_leaves_out_ties():
    first = pd.DataFrame(
        {"trait": range(32), "cohort": "c", "score": "b", "estimate": [0.7] * 23 + [0.5] * 7 + [0.6] * 2}
    )
    (row,) = benchmark.sign_tests(pd.concat([first, first.assign(score="a", estimate=0.6)])).itertuples()
    assert (row.score, row.other, row.wins, row.traits, round(row.p_value, 3)) == ("b", "a", 23, 30, 0.005)


def test_correlations_are_averaged_over_the_traits_that_have_both(samples):
    lone = graded_sample(np.random.default_rng(2), {"pt": 0.5, "PGS1": 0.5, "flat": 0.5}, trait="other")
    lone.z["flat"] = 0.0
    lone.z.loc[:10, "PGS1"] = np.nan
    pairs = benchmark.correlation_pairs([*samples, lone], METHODS)
    correlations = pairs.pivot(index="score", columns="other", values="correlation")
    assert correlations.at["sbayesrc", "ldpred2"] == pytest.approx(
        np.mean([a * b for a, b, _ in ACCURACIES.values()]), abs=0.02
    )
    assert correlations.at["pt", "PGS1"] == pytest.approx(lone.z["pt"].corr(lone.z["PGS1"]))
    assert sorted(pairs["n"]) == [3000, 3000, 3000, 3989]
    order = [label.get_text() for label in correlation_map(pairs).axes[1].get_yticklabels()]
    assert abs(order.index("sbayesrc") - order.index("ldpred2")) == 1


@pytest.mark.parametrize("binary", [True, False])
def test_pitfall_01_a_score_in_the_wrong_direction_is_named(binary):
    sample = graded_sample(np.random.default_rng(1), {"good": 0.6, "flipped": -0.6, "noise": 0}, binary=binary)
    assert benchmark.wrong_direction(performance_table([sample], YARDSTICK))["score"].tolist() == ["flipped"]


def test_one_score_no_estimate_and_no_outcome():
    noise = np.random.default_rng(1).normal(size=200)
    outcomes = {"single": noise > 0.5, "rare": noise > 2.2, "unknown": np.full(200, np.nan)}
    samples = [scored_sample(y, {"only": np.roll(noise, 1) + noise}, trait=trait) for trait, y in outcomes.items()]
    for chosen, verdicts in ((samples, [benchmark.UNOPPOSED]), (samples[1:], []), ([], [])):
        ranking, comparisons, winners = contest(chosen)
        assert winners["verdict"].tolist() == verdicts
        assert len(benchmark.power_table(ranking, alpha=0.05)) == len(verdicts)
        assert comparisons.empty and benchmark.sign_tests(ranking).empty
        assert benchmark.best_counts(benchmark.mark_winners(ranking, winners)).empty
        assert benchmark.correlation_pairs(chosen).empty


def test_a_score_that_most_people_lack_is_neither_ranked_nor_chosen():
    accuracies, split = {"patchy": 0.99, "weak": 0.1, "fair": 0.5}, np.resize(["ensemble", "test"], 4000)
    sample = graded_sample(np.random.default_rng(1), accuracies, split=split)
    sample.z.loc[1000:, "patchy"] = np.nan
    ranking, _, winners = contest([sample])
    assert winners["best"].item() == best_single(sample, YARDSTICK) == "fair"
    assert ranking.loc[ranking["rank"].isna(), ["score", "note"]].to_numpy().tolist() == [["patchy", MOST_LACK_IT]]


def test_a_reversed_score_cannot_win_on_r2():
    sample = graded_sample(np.random.default_rng(1), {"fair": 0.5, "flipped": -0.9}, binary=False)
    ranking, _, winners = contest([sample])
    assert (winners["best"].item(), ranking["note"].tolist()) == ("fair", ["", benchmark.REVERSED])


def test_imported_scores_of_two_traits_are_not_merged_by_name():
    rng, scores = np.random.default_rng(1), {"pt": 0.4, "published_01": 0.9}
    samples = [graded_sample(rng, scores, trait=trait, fitted=["pt"]) for trait in ("chd", "cancer")]
    ranking, _, winners = contest(samples)
    marked = benchmark.mark_winners(ranking, winners)
    apart, together = (
        benchmark.best_counts(with_distinct_names(marked, samples, each)) for each in ([], ["published_01"])
    )
    assert apart.set_index("score")["traits"].to_dict() == {
        "published_01 (chd)": 1,
        "published_01 (cancer)": 1,
        "pt": 2,
    }
    assert together.set_index("score")["best"].to_dict() == {"published_01": 2, "pt": 0}
    assert set(benchmark.correlation_pairs(samples)["other"]) == {"published_01 (chd)", "published_01 (cancer)"}
