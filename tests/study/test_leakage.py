"""Proof that the test people shape nothing, and that neither noise nor ancestry passes for prediction."""

import gzip

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process
from support.scored_samples import YARDSTICK, adjusted_auc, fit_ensemble, scored_sample

from analysis import stats
from analysis.evaluation.ensemble import CONSTANT, EnsembleSettings
from analysis.evaluation.tuned_model import Grid
from analysis.methods.names import METHOD_NAMES
from analysis.simulate.biobank import write_biobank
from analysis.simulate.files import Biobank
from analysis.simulate.settings import Simulation
from analysis.simulate.world import create_world

RECIPE = EnsembleSettings([], 0.8, Grid.spanning(11, 50, [1e-4, 10], 5), recalibrate=True)
OUTCOMES = ["ldl", "chd", "chd_onset", "entry_age", "exit_age", "died"]  # an onset lies within its own follow-up
SIMULATION = {
    "genome": {"variants": 300, "chromosomes": 2, "region_variants": 50},
    "reference": None,
    "cohorts": {
        "home": {"people": 3000, "ancestries": {"EUR": 2, "AFR": 1}},
        "away": {"role": "external", "people": 300},
    },
    "traits": {
        "ldl": {"kind": "quantitative", "gwas": False, "published": {"scores": 2}},
        "chd": {"kind": "binary", "prevalence": 0.3, "heritability": 0.7, "published": {"scores": 1}}
        | {"risk_factors": {"ldl": 0.2, "smoking": 0.2}},
    },
}
SHORT_CHAINS = {"ldpred2_auto_chains": 2, "prscs_iterations": 100, "sbayesrc_iterations": 150, "sct_penalties": 30}


def all_that_was_fitted(run):
    files = {file.relative_to(run): gzip.decompress(file.read_bytes()) for file in run.glob("weights/**/*.gz")}
    for pattern in ("*/artefacts/*_model*/*.json", "*/artefacts/cutoffs/*.json", "*/artefacts/scoring_model/*.parquet"):
        files |= {file.relative_to(run): file.read_bytes() for file in run.glob(f"private/stages/{pattern}")}
    return files


def test_shuffling_the_test_peoples_outcomes_changes_no_weight_coefficient_or_cutoff(tmp_path):
    simulation = Simulation.model_validate(SIMULATION)
    write_biobank(create_world(simulation, seed=2), tmp_path)
    parameters = {
        "ancestry": {"min_pca_variants": 20},
        "gwas": {"min_people": 300},
        "methods": {"names": list(METHOD_NAMES), "prscs_phi": [1e-4, 1e-2]} | SHORT_CHAINS,
        "architecture": {"sbayess_iterations": 150},
    }
    study = tmp_path / "study.yml"
    study.write_text(yaml.safe_dump(simulation.study_entries(tmp_path) | {"parameters": parameters}, sort_keys=False))
    first = run_in_process(study, tmp_path / "first", "diagnostic_test")

    test_ids = pd.read_parquet(first / "private" / "people.parquet").query("split == 'test'")["id"]
    for cohort in SIMULATION["cohorts"]:
        people = pd.read_csv(Biobank(tmp_path).people(cohort), dtype=str)
        tested = people["id"].isin(test_ids)
        people.loc[tested, OUTCOMES] = people.loc[tested, OUTCOMES].sample(frac=1, random_state=1).to_numpy()
        people.to_csv(Biobank(tmp_path).people(cohort), index=False)
    second = run_in_process(study, tmp_path / "second", "diagnostic_test")

    before, after = all_that_was_fitted(first), all_that_was_fitted(second)
    expected = {"normalisations", "ensembles", "ladders", "cutoffs", "ensemble", *METHOD_NAMES}
    assert expected <= {file.name.split(".")[0] for file in before}
    assert [file for file in before | after if before.get(file) != after.get(file)] == []
    assert b'"chd"' in next(content for file, content in before.items() if file.name == "cutoffs.json")
    headline_rows = "score == 'ensemble' and metric == 'auc' and group == 'all'"
    real, shuffled = (pd.read_csv(run / "tables" / "performance.csv").query(headline_rows) for run in (first, second))
    assert (real["ci_low"] > 0.6).tolist() == [True, True]
    assert (shuffled["ci_low"] < 0.55).all()


def null_trait(rng, groups):
    return rng.random(len(groups)) < 0.3, {f"noise{k}": rng.normal(size=len(groups)) for k in range(40)}


def trait_set_by_ancestry(rng, groups):
    scores = {f"shifted{k}": rng.normal(size=len(groups)) + rng.normal(0, 1.5, 3)[groups] for k in range(5)}
    return rng.random(len(groups)) < np.array([0.1, 0.3, 0.5])[groups], scores


def assert_chance(areas):
    """Their mean is within three of its standard errors of one half, and that error is small."""
    error = np.std(areas, ddof=1) / np.sqrt(len(areas))
    assert 0 < error < 0.005
    assert abs(np.mean(areas) - 0.5) < 3 * error


@pytest.mark.parametrize(
    ("draw", "known_by"), [(null_trait, "labels"), (trait_set_by_ancestry, "labels"), (trait_set_by_ancestry, "pcs")]
)
def test_across_seeds_the_headline_auc_averages_one_half(draw, known_by):
    honest, naive = [], []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        groups, split = rng.integers(3, size=4000), np.repeat(["ensemble", "test"], [300, 3700])
        pcs = {f"pc{k + 1}": (groups == k) + 0.02 * rng.normal(size=4000) for k in range(2)}
        ancestry = pcs if known_by == "pcs" else {"ancestry": np.array(["A", "B", "C"])[groups]}
        y, scores = draw(rng, groups)
        sample = scored_sample(y, scores, split=split, **ancestry)

        fitted = fit_ensemble(sample, RECIPE, YARDSTICK)
        if fitted.note == CONSTANT:
            honest.append(0.5)
        else:
            summed = scored_sample(y, {"ensemble": fitted.model.weighted_sum(sample.z)}, split=split, **ancestry)
            honest.append(adjusted_auc(summed.split("test"), "ensemble"))
        naive.append(stats.auc(y[:300], stats.fit_logistic(y[:300], sample.z[:300]).predict(sample.z[:300])).estimate)
    assert_chance(honest)
    assert np.mean(naive) > 0.65  # what pooling ancestries and judging on the training people would claim


@pytest.mark.slow
@pytest.mark.parametrize("draw", [null_trait, trait_set_by_ancestry])
def test_a_whole_study_reports_chance_across_seeds(draw, tmp_path):
    groups = np.random.default_rng(0).integers(3, size=3000)
    people = pd.DataFrame({"id": np.arange(3000), "ancestry": np.array(["A", "B", "C"])[groups]})
    traits = {}
    for seed in range(1, 21):
        people[f"ill{seed}"], scores = draw(np.random.default_rng(seed), groups)
        people[["id"]].assign(**scores).to_parquet(tmp_path / f"{seed}.parquet")
        traits[f"ill{seed}"] = {"kind": "binary", "column": f"ill{seed}", "scores": [f"{seed}.parquet"]}
    people.to_csv(tmp_path / "people.csv", index=False)
    study = {"cohorts": {"home": {"people": "people.csv", "public": True}}, "traits": traits}
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "ensemble")

    table = pd.read_csv(run / "tables" / "performance.csv")
    rows = table.query("score == 'ensemble' and metric == 'auc' and group == 'all' and split == 'test'")
    assert len(rows) == len(traits)
    areas = rows["estimate"].mask(rows["note"] == f"no ensemble: {CONSTANT}", 0.5)
    print(f"{draw.__name__}: mean test AUC {areas.mean():.4f}, SE {areas.sem():.4f}")
    assert_chance(areas.to_numpy())
