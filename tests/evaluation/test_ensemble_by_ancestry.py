import numpy as np
import pandas as pd
import pytest

import prsbook as prs
from analysis.evaluation.ensemble import starting_scores
from analysis.evaluation.recommendation import recommended

PARTS = pd.DataFrame(
    [("pt", None, None), ("sbayesrc", None, None), ("joint", None, None)]
    + [(f"joint_{group}", "joint", group) for group in ("all", "AFR")],
    columns=["score", "part_of", "for_ancestry"],
).assign(trait="ldl", discovery="all")


def population(rng, n, accuracies):
    """Each score has a correlation with the genetic value in EUR and in AFR. That value sets 30% of the variance."""
    groups, genetic = pd.Series(np.resize(["EUR", "EUR", "AFR"], n)), pd.Series(rng.normal(size=n))
    r = {name: np.where(groups == "EUR", *pair) for name, pair in accuracies.items()}
    shared = rng.normal(size=n)
    errors = {name: 0.8 * shared + 0.6 * rng.normal(size=n) for name in r}
    scores = pd.DataFrame({name: each * genetic + np.sqrt(1 - each**2) * errors[name] for name, each in r.items()})
    return scores, np.sqrt(0.3) * genetic + np.sqrt(0.7) * rng.normal(size=n), groups, genetic


@pytest.mark.parametrize("binary", [False, True])
def test_each_group_gets_the_score_that_suits_it(binary):
    accuracies = {"european": (0.8, 0.3), "african": (0.3, 0.7), "noise": (0, 0), "reversed": (-0.5, -0.3)}
    scores, y, groups, genetic = population(np.random.default_rng(1), 24_000, accuracies)
    fitted = prs.ensemble(scores, (y > 0.5 if binary else y)[:6000], groups=groups, start="european")
    for group, best in {"EUR": 0.8, "AFR": 0.7}.items():
        assert fitted.apply(scores[6000:], group).corr(genetic[groups == group]) > best - 0.01
    assert fitted.weights["coefficient"].drop("reversed").min() >= 0 >= fitted.weights.at["reversed", "coefficient"]


@pytest.mark.parametrize("binary", [False, True])
def test_without_a_starting_score_groups_leave_the_elastic_net_only_for_a_reason(binary):
    def fitted(accuracies, **options):
        scores, y, groups, genetic = population(np.random.default_rng(1), 16_000, accuracies)
        outcome = (y > 0.5 if binary else y)[:4000]
        model = prs.ensemble(scores, outcome, groups=groups, n_alphas=2, n_penalties=8, **options)
        return model, model.apply(scores[4000:], "AFR").corr(genetic[groups == "AFR"])

    differing = {"european": (0.8, 0.3), "african": (0.3, 0.7), "noise": (0, 0)}
    (own, by_group), (pooled, together) = fitted(differing), fitted(differing, by_ancestry=False)
    assert by_group > max(0.69, together + 0.03) and own.model == pooled.model and not pooled.by_group
    alike = {"first": (0.7, 0.5), "second": (0.7, 0.5)} | {f"noise{k}": (0, 0) for k in range(10)}
    assert fitted(alike)[1] > fitted(alike, by_ancestry=False)[1] - 0.005


def test_a_hundred_people_do_not_spoil_a_good_starting_score():
    accuracies, lost = {"good": (0.8, 0.6)} | {f"other{k}": (0.7, 0.45) for k in range(9)}, []
    for seed in range(20):
        scores, y, groups, genetic = population(np.random.default_rng(seed), 3000, accuracies)
        fitted = prs.ensemble(scores, y[:100], groups=groups, start="good")
        european = genetic[groups == "EUR"]
        lost.append(scores["good"].corr(european) ** 2 - fitted.apply(scores, "EUR").corr(european) ** 2)
    assert np.mean(lost) < 0.01


def test_the_starting_score_is_the_best_untuned_one_and_must_exist():
    assert starting_scores(PARTS) == {"all": "joint_all", "AFR": "joint_AFR"}
    assert starting_scores(PARTS[:2]) == {"all": "sbayesrc"} and starting_scores(PARTS[:1]) == {}
    scores, y, *_ = population(np.random.default_rng(1), 100, {"first": (1, 1), "second": (0, 0)})
    with pytest.raises(prs.InputError, match="Did you mean 'first'"):
        prs.ensemble(scores, y, start="frist")


def test_the_recommendation_follows_the_evidence():
    leading = pd.DataFrame({"trait": ["ldl"], "discovery": "all", "score": "ensemble"})
    files = pd.DataFrame({"trait": "ldl", "group": ["all", "EAS"], "file": "ensemble.txt.gz"})

    def advice(scores, leading, predicted):
        return recommended(["ldl"], scores, leading, predicted, files).set_index("group")["score"].to_dict()

    assert advice(PARTS, leading, {"ldl"}) == {"all": "ensemble", "EAS": "ensemble_EAS"}
    assert advice(PARTS, leading[:0], ()) == advice(PARTS, leading, ()) == {"all": "joint", "AFR": "joint_AFR"}
    assert advice(PARTS[:1], leading[:0], ()) == {"all": "pt"}
    assert advice(PARTS[:1], leading, ()) == advice(PARTS[:0], leading[:0], ()) == {"all": ""}
    files["same_as"] = "joint"
    assert "all its weight on joint" in recommended(["ldl"], PARTS, leading, {"ldl"}, files)["reason"][0]


def test_an_ensemble_that_keeps_its_starting_scores_says_so():
    accuracies = {"joint_all": (0.8, 0.3), "joint_AFR": (0.3, 0.7), "pt": (0, 0)}
    scores, y, groups, _ = population(np.random.default_rng(1), 3000, accuracies)
    kept, left = (prs.ensemble(scores, y, groups=groups, start=each) for each in (starting_scores(PARTS), "pt"))
    assert [each.same_as(PARTS.set_index("score")) for each in (kept, left)] == ["joint", ""]
