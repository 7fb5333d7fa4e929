import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from analysis.genetics.normalisation import Normalisation
from analysis.genetics.scoring.blending import fit_blend, fit_memberships
from analysis.genetics.scoring.cohorts import CohortScore, ScoredCohort, blended_scores, cohort_memberships
from analysis.genetics.scoring.matching import ScoreInfo

RNG = np.random.default_rng(1)
CENTRES = pd.DataFrame([[0, 0, 0], [30, 5, 0], [4, 20, 0]], ["EUR", "AFR", "EAS"], ["pc1", "pc2", "pc3"])
LABELS = np.repeat(CENTRES.index, [3000, 300, 20])
PEOPLE = (CENTRES.loc[LABELS] + RNG.normal(size=(len(LABELS), 3))).reset_index(names="ancestry")


def between(shares):
    pcs = np.outer(shares, CENTRES.loc["AFR"])
    labels = np.select([shares > 2 / 3, shares < 1 / 3], ["AFR", "EUR"], "admixed")
    return pd.DataFrame(pcs, columns=CENTRES.columns).assign(ancestry=labels)


def test_shares_follow_admixture_without_a_jump_and_other_groups_go_to_the_pooled_weights():
    memberships, truth = fit_memberships(PEOPLE), np.linspace(0, 1, 101)
    shares = memberships.of(between(truth), ["EUR", "AFR"])
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(shares["AFR"], truth, atol=0.08)  # shares move towards 0 and 1 by the allowance for noise
    assert shares["AFR"][50] == pytest.approx(0.5, abs=0.01) and shares["AFR"].diff().abs().max() < 0.012
    means = memberships.of(PEOPLE, ["EUR", "AFR"]).groupby(PEOPLE["ancestry"]).mean()
    assert_allclose(means.loc[["EUR", "AFR", "EAS"]], np.eye(3), atol=0.02)
    assert_allclose(memberships.of(between(truth)[40:41], ["EUR", "AFR"]), shares[40:41])


def test_a_score_with_parts_is_blended_in_each_cohort_from_the_parts_that_it_has():
    people = PEOPLE.assign(split="ensemble", labels_from="supplied")
    cohorts = {name: ScoredCohort(name, people, True) for name in ("home", "away")}
    parts = [ScoreInfo("t", "all", f"joint_{g}", "fitted", part_of="joint", for_ancestry=g) for g in ("all", "AFR")]
    z = RNG.normal(size=(2, len(people)))
    held = [(0, "home"), (1, "home"), (0, "away")]
    scored = [CohortScore(*parts[k].key, name, z[k], z[k], Normalisation("none")) for k, name in held]
    (info, home), (_, away) = blended_scores(scored, parts, cohorts, cohort_memberships(cohorts, None))
    assert (info.score, info.part_of) == ("joint", None)
    assert np.corrcoef(home.z, np.where(people["ancestry"] == "AFR", z[1], z[0]))[0, 1] > 0.999
    assert_allclose(away.z, z[0])


def test_labels_decide_without_pcs_and_for_a_group_too_small_to_place():
    people = pd.DataFrame({"ancestry": ["AFR", "SAS", "admixed"], "pc1": [np.nan, 0, np.nan], "pc2": 0, "pc3": 0})
    for fitted_on in (PEOPLE, PEOPLE[["ancestry"]]):
        assert_allclose(fit_memberships(fitted_on).of(people, ["AFR", "SAS"]), np.eye(3))


def test_a_blend_is_each_groups_own_part_and_has_an_sd_of_one_in_admixed_people():
    z = pd.DataFrame(RNG.multivariate_normal([0] * 3, 0.5 + 0.5 * np.eye(3), 20_000), columns=["e", "a", "pooled"])
    blend, memberships = fit_blend(z, {"all": "pooled", "EUR": "e", "AFR": "a"}), fit_memberships(PEOPLE)
    african, mixed = (blend.shares(memberships, between(np.full(20_000, share))) for share in (1, 0.5))
    assert_allclose(blend.z(z.assign(e=np.nan), african), z["a"])
    assert blend.z(z, mixed).std() == pytest.approx(1, abs=0.02)
