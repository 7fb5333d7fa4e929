"""Verdicts on equivalence and agreement, and the consensus's intervals, in studies whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtr, ndtri
from support.in_process import run_in_process
from support.scored_samples import scored_sample

import prsbook as prs
from analysis.evaluation import consensus, equivalence
from analysis.evaluation.agreement.sets import score_matrix
from analysis.evaluation.agreement.tables import agreement_table, judged_rows, over_traits
from analysis.report.claims import CLAIMS, UNTESTED, verdict
from analysis.runtime.run_folder import RunFolder
from analysis.stats import Estimate

CRITERIA = equivalence.Criteria([0.02, 0.01, 0.005], 0.95, "corrected", scale_brier=True)
HERITABILITY, WITHIN, BETWEEN = 0.5, 0.96, 0.26  # the last two are correlations within and between sources
TRUE_ICC = np.average(6 / np.pi * np.arcsin(np.array([WITHIN, BETWEEN]) / 2), weights=[3, 16])  # of percentiles


def cohort(rng, n, accuracy=BETWEEN**0.5, prevalence=0.2):
    """Return people, and four scores from each of five sources. All twenty are equally accurate."""
    people = pd.DataFrame(
        {"genetic": rng.normal(size=n), "age": rng.uniform(40, 70, n).round(), "sex": rng.choice(["F", "M"], n)}
    )
    liability = HERITABILITY**0.5 * people["genetic"] + (1 - HERITABILITY) ** 0.5 * rng.normal(size=n)
    people["chd"] = 1 * (liability > ndtri(1 - prevalence))
    accuracy = np.broadcast_to(accuracy, n)[:, None]
    sources = accuracy * people[["genetic"]].to_numpy() + np.sqrt(WITHIN - accuracy**2) * rng.normal(size=(n, 5))
    scores = sources.repeat(4, axis=1) + (1 - WITHIN) ** 0.5 * rng.normal(size=(n, 20))
    return people, pd.DataFrame(scores).add_prefix("s")


def oversampled(rng, people, scores, controls_kept):
    kept = (people["chd"] == 1) | (rng.random(len(people)) < controls_kept)
    return people[kept].reset_index(drop=True), scores[kept].reset_index(drop=True)


def run_study(folder, people, scores, **trait):
    people.drop(columns="genetic").to_csv(folder / "people.csv", index_label="id")
    scores.to_csv(folder / "scores.csv", index_label="id")
    trait |= {"kind": "binary", "column": "chd", "scores": ["scores.csv"]}
    (folder / "study.yml").write_text(
        yaml.safe_dump({"cohorts": {"home": {"people": "people.csv"}}, "traits": {"chd": trait}})
    )
    run = run_in_process(folder / "study.yml", folder / "run", "agreement")
    claims = [json.loads(RunFolder(run).stage(stage).claims.read_text()) for stage in ("equivalence", "agreement")]
    ends = {
        key: [claim[name] for name in ("estimate", "ci_low", "ci_high")] for own in claims for key, claim in own.items()
    }
    table = pd.read_csv(run / "tables" / "agreement.csv").query(
        "score_set == 'headline' and metric == 'icc' and group == 'all'"
    )
    return {key: verdict(CLAIMS[key], *numbers) for key, numbers in ends.items()}, table.iloc[0]


def test_equally_good_scores_in_a_small_cohort_are_not_taken_for_near_copies(tmp_path):
    verdicts, icc = run_study(tmp_path, *cohort(np.random.default_rng(1), 2000))
    assert icc["n_scores"] == 20 and icc["estimate"] == pytest.approx(TRUE_ICC, abs=0.03)
    assert verdicts["mostly_equivalent"] == verdicts["icc_poor"] == "inconclusive"


def test_noise_gets_no_verdict_and_no_interval(tmp_path):
    people, scores = cohort(np.random.default_rng(1), 2000, accuracy=0)
    verdicts, _ = run_study(tmp_path, people, scores, prevalence=0.2, heritability=HERITABILITY)
    assert verdicts == dict.fromkeys(["mostly_equivalent", "icc_poor", "kappa_low", "both_tails"], UNTESTED)
    assert pd.read_parquet(tmp_path / "run" / "private" / "consensus.parquet")["low"].isna().all()


def test_a_disease_of_women_with_oversampled_cases_describes_the_population_of_women(tmp_path):
    rng = np.random.default_rng(1)
    people, scores = oversampled(rng, *cohort(rng, 60_000, prevalence=0.05), controls_kept=0.06)
    _, icc = run_study(tmp_path, people, scores, sex="female", prevalence=0.05, heritability=HERITABILITY)
    women = people[people["sex"] == "F"]
    assert icc["estimate"] == pytest.approx(TRUE_ICC, abs=0.03) and icc["n"] < len(women)
    result = pd.read_parquet(tmp_path / "run" / "private" / "consensus.parquet").astype({"id": int}).set_index("id")
    assert set(result.index) == set(women.index)
    weights = np.where(women["chd"] == 1, 0.06, 1)
    covered = (100 * ndtr(women["genetic"])).between(*(result.loc[women.index, end] for end in ("low", "high")))
    assert np.average(covered, weights=weights) == pytest.approx(0.95, abs=0.025)
    assert np.average(result.loc[women.index, "percentile"] >= 90, weights=weights) == pytest.approx(0.1, abs=0.015)


def sample_of(people, scores, **settings):
    return scored_sample(people["chd"], scores, age=people["age"], sex=1.0 * (people["sex"] == "M"), **settings)


def verdicts_of(people, scores):
    """Return the headline's ICC and the verdicts, from the functions that the notebooks call, with their defaults."""
    sample = sample_of(people, scores)
    comparisons = equivalence.plan_comparisons([sample], sensitivity=[], by_ancestry=False, pcs=5, min_cases=30)
    fitted = equivalence.cross_validate(comparisons, folds=10, repeats=6, alpha=0.05, seed=1)
    contrasts = equivalence.contrast_table(fitted, CRITERIA)
    sets = equivalence.equivalent_sets(equivalence.association_table(fitted), contrasts, CRITERIA)
    sets = equivalence.with_verdicts(sets, fitted, contrasts, CRITERIA, 0.05)
    matrix = score_matrix(sample, 100 * ndtr(scores), sets.set_index("score"))
    result = prs.agreement(matrix.percentiles, scale="percentile", sets=matrix.sets, thresholds=[], tails=[], jobs=1)
    table = agreement_table([(matrix, result)])
    claims = {
        "icc_poor": over_traits(judged_rows(table, [matrix])),
        "mostly_equivalent": equivalence.share_equivalent(sets),
    }
    row = {key: verdict(CLAIMS[key], each.estimate, each.ci_low, each.ci_high) for key, each in claims.items()}
    return row | dict(result.icc.iloc[0]) | {"worse": (sets["verdict"] == equivalence.WORSE).mean()}


@pytest.mark.slow
def test_over_seeds_the_headline_icc_is_unbiased_and_no_verdict_is_wrong():
    rows = pd.DataFrame(verdicts_of(*cohort(np.random.default_rng(seed), 2000 + 30 * seed)) for seed in range(100))
    bias, covered = rows["estimate"].mean() - TRUE_ICC, (rows["ci_low"] < TRUE_ICC) & (rows["ci_high"] > TRUE_ICC)
    wrong = (rows[["icc_poor", "mostly_equivalent"]] == "disagrees").mean()
    print(
        f"ICC {TRUE_ICC:.3f}, bias {bias:.4f}, coverage {covered.mean():.2f}, called worse {rows['worse'].mean():.4f}",
        wrong,
    )
    assert abs(bias) < 0.005 and covered.mean() >= 0.9 and wrong.max() <= 0.05 and rows["worse"].mean() < 0.05


@pytest.mark.slow
def test_over_seeds_noise_seldom_gets_a_verdict():
    def noise(rng):
        return cohort(rng, 1500)[0], pd.DataFrame(rng.normal(size=(1500, 40))).add_prefix("s")

    rows = pd.DataFrame(verdicts_of(*noise(np.random.default_rng(seed))) for seed in range(600))
    found = (rows[["icc_poor", "mostly_equivalent"]] != UNTESTED).any(axis=1).mean()
    print(f"a verdict in {found:.3f}")
    assert found <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("heritability", "most"),
    [(Estimate(HERITABILITY, se=0), 0.97), *((Estimate(share * HERITABILITY, se=0.03), 1) for share in (1, 0.75, 0.5))],
)
def test_over_seeds_the_consensus_covers_in_every_group(heritability, most):
    """An estimated heritability is up to half too low. Its intervals may be wider, and must say so."""
    rows, accuracies = [], {"EUR": 0.7, "AFR": 0.25, "EAS": 0.4}
    for rng in map(np.random.default_rng, range(100)):
        groups = pd.Series(rng.choice(list(accuracies), 12_000, p=[0.6, 0.32, 0.08]))
        people, scores = cohort(rng, 12_000, groups.map(accuracies).to_numpy(), prevalence=0.1)
        people, scores = oversampled(rng, people.assign(ancestry=groups), scores, controls_kept=0.3)
        sample = sample_of(people, scores, prevalence=0.1, ancestry=people["ancestry"])
        matrix = score_matrix(sample, 100 * ndtr(scores), None)
        found = consensus.find_consensus(matrix, heritability, cutoff=95, pcs=4, min_cases=30)
        assert (found.calibration.dropna(subset="accuracy")["note"] == consensus.WIDER).all() == (most == 1)
        for group, own in found.people.dropna(subset="low").join(people[["genetic", "chd"]]).groupby("ancestry"):
            covered = (100 * ndtr(own["genetic"])).between(own["low"], own["high"])
            rows.append((group, np.average(covered, weights=np.where(own["chd"] == 1, 0.3, 1))))
    coverage = pd.DataFrame(rows).groupby(0)[1].mean()
    print(heritability.estimate, heritability.se, coverage.round(3).to_dict())
    assert len(coverage) == 3 and coverage.between(0.93, most).all()
