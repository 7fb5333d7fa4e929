"""Verdicts on equivalence and agreement, and the consensus's intervals, in studies whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtr, ndtri
from sklearn.metrics import roc_auc_score
from support.in_process import run_in_process
from support.notebook_defaults import defaults
from support.scored_samples import scored_sample

import prsbook as prs
from analysis.evaluation import benchmark, consensus, equivalence
from analysis.evaluation.agreement.measures import robust_icc
from analysis.evaluation.agreement.sets import score_matrix
from analysis.evaluation.agreement.tables import agreement_table, judged_rows, over_traits
from analysis.report import findings
from analysis.report.claims import CLAIMS, UNTESTED, verdict
from analysis.runtime.run_folder import RunFolder
from analysis.stats import Estimate

CRITERIA = equivalence.Criteria(
    *defaults("equivalence", "rope_margins", "certainty", "posterior", "scale_brier").values()
)
INTERVAL = ["estimate", "ci_low", "ci_high"]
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


def table(folder, name):
    return pd.read_csv(folder / "run" / "tables" / f"{name}.csv")


def noise(rng, n):
    return cohort(rng, n)[0], pd.DataFrame(rng.normal(size=(n, 40))).add_prefix("s")


def run_study(folder, people, scores, **trait):
    people.drop(columns="genetic").to_csv(folder / "people.csv", index_label="id")
    scores.to_csv(folder / "scores.csv", index_label="id")
    trait |= {"kind": "binary", "column": "chd", "scores": ["scores.csv"]}
    (folder / "study.yml").write_text(
        yaml.safe_dump({"cohorts": {"home": {"people": "people.csv"}}, "traits": {"chd": trait}})
    )
    run = run_in_process(folder / "study.yml", folder / "run", "agreement")
    claims = [json.loads(RunFolder(run).stage(stage).claims.read_text()) for stage in ("equivalence", "agreement")]
    ends = {key: [claim[name] for name in INTERVAL] for own in claims for key, claim in own.items()}
    rows = table(folder, "agreement").query("score_set == 'headline' and metric == 'icc' and group == 'all'")
    return {key: verdict(CLAIMS[key], *numbers) for key, numbers in ends.items()}, rows.iloc[0]


def test_equally_good_scores_in_a_small_cohort_are_not_taken_for_near_copies(tmp_path):
    people, scores = cohort(np.random.default_rng(1), 2000)
    verdicts, icc = run_study(tmp_path, people, scores)
    assert icc["n_scores"] == 20 and icc["ci_low"] < TRUE_ICC < icc["ci_high"]
    assert verdicts["mostly_equivalent"] == verdicts["icc_poor"] == "inconclusive"

    called = verdicts_of(people, scores)  # as over many seeds
    assert [called[end] for end in INTERVAL] == pytest.approx(list(icc[INTERVAL]), abs=0.002)
    assert called["mostly_equivalent"] == called["icc_poor"] == "inconclusive"

    stated = table(tmp_path, "leading_scores").query("group == 'all' and metric == 'auc'").iloc[0]
    shares = table(tmp_path, "ensemble_shares").set_index("score")["share"]
    others, their_scores = cohort(np.random.default_rng(2), 50_000)
    true_auc = roc_auc_score(others["chd"], their_scores[shares.index] @ shares)
    assert stated["score"] == "ensemble"
    assert abs(stated["estimate"] - true_auc) < 0.8 * (stated["ci_high"] - stated["ci_low"])


def test_forty_scores_of_noise_give_no_best_score_no_verdict_and_no_interval(tmp_path):
    verdicts, _ = run_study(tmp_path, *noise(np.random.default_rng(1), 2000), prevalence=0.2, heritability=HERITABILITY)
    assert table(tmp_path, "benchmark_winners")["verdict"].item() == benchmark.NO_SIGNAL
    assert not (tmp_path / "run" / "tables" / "benchmark_power.csv").exists()
    assert findings.predicted_traits(table(tmp_path, "leading_scores").query("group == 'all'")).empty
    assert verdicts == dict.fromkeys(["mostly_equivalent", "icc_poor", "kappa_low", "both_tails"], UNTESTED)
    assert pd.read_parquet(tmp_path / "run" / "private" / "consensus.parquet")["low"].isna().all()


def test_a_disease_of_women_with_oversampled_cases_describes_the_population_of_women(tmp_path):
    rng = np.random.default_rng(1)
    people, scores = oversampled(rng, *cohort(rng, 60_000, prevalence=0.05), controls_kept=0.06)
    _, icc = run_study(tmp_path, people, scores, sex="female", prevalence=0.05, heritability=HERITABILITY)
    women = people[people["sex"] == "F"]
    assert icc["estimate"] == pytest.approx(TRUE_ICC, abs=0.03) and icc["n"] < len(women)
    assert pd.read_csv(tmp_path / "run/private/tables/equivalence_associations.csv")["n"].max() == len(women)
    result = pd.read_parquet(tmp_path / "run" / "private" / "consensus.parquet").astype({"id": int}).set_index("id")
    assert set(result.index) == set(women.index)
    weights = np.where(women["chd"] == 1, 0.06, 1)
    covered = (100 * ndtr(women["genetic"])).between(*(result.loc[women.index, end] for end in ("low", "high")))
    assert np.average(covered, weights=weights) == pytest.approx(0.95, abs=0.025)
    assert np.average(result.loc[women.index, "percentile"] >= 90, weights=weights) == pytest.approx(0.1, abs=0.015)


def sample_of(people, scores, **settings):
    return scored_sample(people["chd"], scores, age=people["age"], sex=1.0 * (people["sex"] == "M"), **settings)


def percentiles_of(scores):
    return 100 * ndtr((scores - scores.mean()) / scores.std())


def verdicts_of(people, scores):
    """Return the headline's ICC and the verdicts, from the functions that the notebooks call, with their defaults."""
    sample, alpha = sample_of(people, scores), defaults("equivalence")["alpha"]
    planned = defaults("equivalence", "sensitivity", "by_ancestry", "pcs", "min_cases")
    comparisons = equivalence.plan_comparisons([sample], **planned)
    fitted = equivalence.cross_validate(comparisons, seed=1, **defaults("equivalence", "folds", "repeats", "alpha"))
    contrasts = equivalence.contrast_table(fitted, CRITERIA)
    sets = equivalence.equivalent_sets(equivalence.association_table(fitted), contrasts, CRITERIA)
    sets = equivalence.with_verdicts(sets, fitted, contrasts, CRITERIA, alpha)
    if (sets["verdict"] == "").all():  # the whole study of noise shows that no claim is then judged
        return dict.fromkeys(["icc_poor", "mostly_equivalent"], UNTESTED)
    matrix = score_matrix(sample, percentiles_of(scores), sets.set_index("score"))
    judged = {name: labels for name, labels in matrix.sets.items() if name in ("headline", *matrix.judged_sets)}
    result = prs.agreement(matrix.percentiles, scale="percentile", sets=judged, thresholds=[], tails=[], jobs=1)
    claims = {
        "icc_poor": over_traits(judged_rows(agreement_table([(matrix, result)]), [matrix])),
        "mostly_equivalent": equivalence.share_equivalent(sets),
    }
    row = {key: verdict(CLAIMS[key], each.estimate, each.ci_low, each.ci_high) for key, each in claims.items()}
    return row | dict(result.icc.iloc[0]) | {"worse": (sets["verdict"] == equivalence.WORSE).mean()}


@pytest.mark.slow
def test_over_seeds_the_headline_icc_is_unbiased_and_no_verdict_is_wrong():
    rows = pd.DataFrame(verdicts_of(*cohort(np.random.default_rng(seed), 2000 + 30 * seed)) for seed in range(100))
    bias, wrong = rows["estimate"].mean() - TRUE_ICC, (rows[["icc_poor", "mostly_equivalent"]] == "disagrees").mean()
    whole = (rows["n_scores"] == 20).mean()
    print(f"ICC {TRUE_ICC:.3f}, bias {bias:.4f}, all kept {whole}, called worse {rows['worse'].mean():.4f}", wrong)
    assert abs(bias) < 0.005 and wrong.max() <= 0.05 and rows["worse"].mean() < 0.05 and whole >= 0.95


@pytest.mark.slow
def test_over_seeds_the_interval_of_the_icc_of_near_copies_covers():
    """The test above shows that the headline set is all twenty, and has too few seeds to tell 93% from 90%."""
    studies = (percentiles_of(cohort(np.random.default_rng(seed), 2000)[1]) for seed in range(1500))
    iccs = [robust_icc(each.to_numpy(), defaults("agreement")["icc_kind"]) for each in studies]
    covered = np.mean([each.ci_low < TRUE_ICC < each.ci_high for each in iccs])
    print(f"coverage {covered:.3f}")
    assert 0.93 <= covered <= 0.97


@pytest.mark.slow
def test_over_seeds_noise_seldom_gets_a_verdict():
    rows = pd.DataFrame(verdicts_of(*noise(np.random.default_rng(seed), 1500)) for seed in range(600))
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
        found = consensus.find_consensus(matrix, heritability, cutoff=95, **defaults("agreement", "pcs", "min_cases"))
        assert (found.calibration.dropna(subset="accuracy")["note"] == consensus.WIDER).all() == (most == 1)
        for group, own in found.people.dropna(subset="low").join(people[["genetic", "chd"]]).groupby("ancestry"):
            covered = (100 * ndtr(own["genetic"])).between(own["low"], own["high"])
            rows.append((group, np.average(covered, weights=np.where(own["chd"] == 1, 0.3, 1))))
    coverage = pd.DataFrame(rows).groupby(0)[1].mean()
    print(heritability.estimate, heritability.se, coverage.round(3).to_dict())
    assert len(coverage) == 3 and coverage.between(0.93, most).all()
