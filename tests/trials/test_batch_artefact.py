"""Whole studies in which an array batch moves both the outcome and a score that is otherwise noise."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from support.in_process import run_in_process
from support.populations import draw, write

import prsbook as prs
from analysis.evaluation.sample import sample_of
from analysis.genetics.covariates import encoded

LOG_ODDS = 0.5


def batched_people(rng, n):
    """Batches are numbered in no useful order, so that a straight line through their codes explains nothing."""
    batch = rng.integers(0, 12, n)
    shift, true = np.array([1, -1, -1, 1] * 3)[batch], rng.normal(size=n)
    people = pd.DataFrame({"id": [f"p{i}" for i in range(n)], "age": rng.uniform(40, 70, n), "batch": batch + 1})
    people["chd"] = rng.binomial(1, expit(LOG_ODDS * true + 0.6 * shift - 1.2))
    people["diet"] = rng.choice(["mixed", "vegetarian"], n)
    return people, pd.DataFrame({"id": people["id"], "true": true, "artefact": shift + rng.normal(size=n)}), shift


def study(folder, covariates, stage, *, public=True):
    people, scores, _ = batched_people(np.random.default_rng(0), 5000)
    people.to_csv(folder / "people.csv", index=False)
    scores.to_csv(folder / "scores.csv", index=False)
    cohorts = {"own": {"people": "people.csv", "public": public, "covariates": covariates}}
    traits = {"chd": {"kind": "binary", "column": "chd", "scores": ["scores.csv"]}}
    (folder / "study.yml").write_text(yaml.safe_dump({"name": "trial", "cohorts": cohorts, "traits": traits}))
    return run_in_process(folder / "study.yml", folder / "run", *stage) / "tables"


def in_everyone(tables, metric):
    table = pd.read_csv(tables / "performance.csv").query("split == 'all' and group == 'all'")
    return table[table["metric"] == metric].set_index("score")


def test_without_the_covariate_the_report_names_the_batch(tmp_path):
    tables = study(tmp_path, [], ["benchmark"])
    assert in_everyone(tables, "or_per_sd").loc["artefact", "ci_low"] > 1.2
    found = pd.read_csv(tables / "benchmark_confounders.csv")
    assert found[["column", "score"]].to_numpy().tolist() == [["batch", "artefact"]]


def test_with_the_covariate_the_artefact_predicts_nothing(tmp_path):
    tables = study(tmp_path, ["batch"], [], public=False)
    odds, auc = in_everyone(tables, "or_per_sd"), in_everyone(tables, "auc")
    assert odds.loc["artefact", "ci_low"] < 1 < odds.loc["artefact", "ci_high"]
    assert odds.loc["true", "ci_low"] < np.exp(LOG_ODDS) < odds.loc["true", "ci_high"]
    assert auc.loc["artefact", "ci_low"] < 0.5 < auc.loc["artefact", "ci_high"]
    assert abs(pd.read_csv(tables / "ensemble_shares.csv").set_index("score").loc["artefact", "share"]) < 0.25
    assert not (tables / "benchmark_confounders.csv").exists()
    associations = pd.read_csv(tables / "equivalence_associations.csv").query("score == 'artefact'").iloc[0]
    assert associations["ci_low"] < 1 < associations["ci_high"]

    sheets = pd.read_excel(tables / "paper.xlsx", None, engine="calamine")
    assert {"prs_rs_checklist", "table_1", "performance"} < set(sheets)
    assert set(sheets["pgs_catalog_metrics"].dropna(subset="Odds Ratio (OR)").iloc[:, 10]) == {"age, batch"}
    assert (sheets["phenotype_counts"]["cases"] % 10 == 0).all()

    pd.read_csv(tmp_path / "people.csv")[["id", "age"]][:5].to_csv(tmp_path / "new.csv", index=False)
    applied = prs.load_run(tmp_path / "run").apply(people=tmp_path / "new.csv", scores=tmp_path / "scores.csv")
    assert applied.risks["id"].nunique() == 5


@pytest.mark.parametrize("followed", [True, False])
def test_deciles_subgroups_and_hazard_ratios_are_adjusted_for_the_batch(tmp_path, followed):
    rng = np.random.default_rng(3)
    people, scores, shift = batched_people(rng, 5000)
    years = rng.exponential(size=5000) / (0.03 * np.exp(0.6 * shift))
    people = people.assign(chd=1 * (years < 10), entry_age=people["age"], exit_age=people["age"] + 10)
    people.assign(onset=(people["age"] + years).where(years < 10)).to_csv(tmp_path / "people.csv", index=False)
    scores[["id", "artefact"]].to_csv(tmp_path / "scores.csv", index=False)
    trait = {"kind": "binary", "column": "chd", "scores": ["scores.csv"], "subgroups": ["diet"]}
    trait |= {"onset_column": "onset"} if followed else {}
    traits = {"naive": trait, "adjusted": trait | {"covariates": ["batch"]}}
    (tmp_path / "study.yml").write_text(
        yaml.safe_dump({"cohorts": {"own": {"people": "people.csv"}}, "traits": traits})
    )
    tables = run_in_process(tmp_path / "study.yml", tmp_path / "run", "subgroups", "survival") / "tables"
    rows = [pd.read_csv(tables / "subgroups.csv"), pd.read_csv(tables / "deciles.csv").query("decile == '10'")]
    rows += [pd.read_csv(tables / "survival_leading.csv").query("metric == 'hr_per_sd'")] if followed else []
    rows = pd.concat(rows)
    assert set(rows["metric"]) == ({"hr_per_sd", "hazard_ratio"} if followed else {"or_per_sd", "odds_ratio"})
    assert (rows["ci_low"] > 1).tolist() == (rows["trait"] == "naive").tolist()


def test_stored_models_are_fitted_to_scores_without_the_batchs_part():
    people, scores, shift = batched_people(np.random.default_rng(0), 2000)
    covariates = pd.DataFrame(encoded("batch", people["batch"]))
    sample = sample_of(scores.drop(columns="id") + 3, people["chd"], covariates)
    adjusted = sample.beyond_covariates().z
    np.testing.assert_allclose(adjusted.groupby(people["batch"]).mean(), [sample.z.mean()] * 12)
    assert adjusted["artefact"].corr(scores["artefact"] - shift) > 0.99 and adjusted["true"].corr(scores["true"]) > 0.99


def test_a_gwas_adjusts_each_trait_for_its_own_covariates(tmp_path):
    rng, n = np.random.default_rng(1), 1500
    people, _, shift = batched_people(rng, n)
    frequencies = np.full((n, 1000), 0.5)
    frequencies[:, :20] += 0.1 * shift[:, None]  # The array miscalls these variants in half of the batches.
    write(tmp_path / "cohort", draw(rng, frequencies), ids=people["id"])
    people.assign(pc1=rng.normal(size=n)).to_csv(tmp_path / "people.csv", index=False)
    trait = {"kind": "binary", "column": "chd", "gwas": [{"cohort": "own"}]}
    cohorts = {"own": {"people": "people.csv", "genotypes": "cohort.bed", "public": True}}
    traits = {"naive": trait, "adjusted": trait | {"covariates": ["batch"]}}
    (tmp_path / "study.yml").write_text(yaml.safe_dump({"name": "trial", "cohorts": cohorts, "traits": traits}))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "meta_analysis")
    naive, adjusted = (prs.read_sumstats(run / f"tables/meta_analysis/{name}/all.tsv.gz")[:20] for name in traits)
    assert (naive["beta"] / naive["se"]).mean() > 1 and abs((adjusted["beta"] / adjusted["se"]).mean()) < 0.6


@pytest.mark.slow
def test_adjusted_odds_ratios_over_seeds():
    rows = []
    for seed in range(400):
        people, scores, _ = batched_people(np.random.default_rng(seed), 3000)
        result = prs.evaluate(scores.drop(columns="id"), people["chd"], pd.DataFrame(encoded("batch", people["batch"])))
        rows.append(result.table.query("metric == 'or_per_sd'"))
    table = pd.concat(rows)
    truth = table["score"].map({"true": np.exp(LOG_ODDS), "artefact": 1.0})
    covered = ((table["ci_low"] < truth) & (truth < table["ci_high"])).groupby(table["score"]).mean()
    bias = np.log(table["estimate"] / truth).groupby(table["score"]).agg(["mean", "sem"])
    print(covered.to_dict(), bias.round(4).to_dict("index"))
    assert covered.between(0.925, 0.975).all() and (bias["mean"].abs() < 0.015).all()
