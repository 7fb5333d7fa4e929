"""A study of two imported scores, each of which suits one ancestry."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process

import prsbook as prs

BEST = {"EUR": 0.8, "AFR": 0.7}


def test_each_ancestry_gets_the_score_that_suits_it_in_the_study_and_from_apply(tmp_path):
    rng, n = np.random.default_rng(1), 6000
    people = pd.DataFrame({"IID": [f"p{k}" for k in range(n)], "ancestry": np.resize(["EUR", "EUR", "AFR"], n)})
    genetic, scores = rng.normal(size=n), people[["IID"]].copy()
    for group, best in BEST.items():
        r = np.where(people["ancestry"] == group, best, 0.1)
        scores[f"for_{group}"] = r * genetic + np.sqrt(1 - r**2) * rng.normal(size=n)
    people.assign(y=genetic + rng.normal(size=n)).to_csv(tmp_path / "people.csv", index=False)
    scores.to_csv(tmp_path / "scores.csv", index=False)
    trait = {"kind": "quantitative", "column": "y", "scores": ["scores.csv"]}
    study = {"cohorts": {"main": {"people": "people.csv"}}, "traits": {"y": trait}}
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run_in_process(tmp_path / "study.yml", tmp_path / "run", "ensemble")

    stored = pd.read_parquet(tmp_path / "run/private/scores").query("score == 'ensemble'")
    z = stored.astype({"id": str}).set_index("id")["z"][people["IID"]].to_numpy()
    for group, best in BEST.items():
        members = people["ancestry"] == group
        assert np.corrcoef(z[members], genetic[members])[0, 1] > best - 0.03
        assert z[members].std() == pytest.approx(1, abs=0.1)
    files = {"people": tmp_path / "people.csv", "scores": tmp_path / "scores.csv"}
    applied = prs.load_run(tmp_path / "run").apply(**files, scores_only=True)
    again = applied.scores.query("score == 'ensemble'").astype({"id": str}).set_index("id")["z"][people["IID"]]
    assert again.to_numpy() == pytest.approx(z, abs=1e-4)
