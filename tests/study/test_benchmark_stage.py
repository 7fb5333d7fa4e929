from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.scored_samples import YARDSTICK, graded_sample

from analysis.evaluation.performance import REFITTED, performance_table
from analysis.genetics.meta.sets import set_without
from analysis.study.samples import _describe


@pytest.fixture(scope="module")
def performance(smoke_run):
    table = pd.read_csv(smoke_run / "tables" / "performance.csv")
    return table[table["score"] != "ensemble"]


def test_pitfall_28_every_row_has_an_interval_or_a_reason(performance):
    assert not performance.duplicated(["trait", "cohort", "split", "group", "discovery", "score", "metric"]).any()
    known = performance[performance["estimate"].notna()]
    assert known["estimate"].between(known["ci_low"], known["ci_high"]).all()
    assert performance.loc[performance["estimate"].isna(), "note"].notna().all()
    assert {"auc", "r2", "or_per_sd", "or_top20", "nagelkerke_r2"} <= set(known["metric"])


def test_published_auc_can_be_recomputed_from_the_test_people(smoke_run, performance):
    row = performance.query("metric == 'auc_unadjusted' and split == 'test' and group == 'all'").iloc[0]
    keys = [(name, "==", row[name]) for name in ("cohort", "trait", "discovery", "score")]
    scores = pd.read_parquet(smoke_run / "private" / "scores" / "scoring.parquet", columns=["id", "z"], filters=keys)
    outcomes = pd.read_parquet(next(smoke_run.glob("private/stages/*/artefacts/phenotypes.parquet")), filters=keys[:2])
    test = pd.read_parquet(smoke_run / "private" / "people.parquet", filters=[keys[0], ("split", "==", "test")])
    people = test[["id"]].merge(outcomes).merge(scores)
    assert row["n"] == len(people)
    assert row["estimate"] == pytest.approx(roc_auc_score(people["y"], people["z"]))


def test_each_winner_has_the_best_published_estimate(smoke_run, performance):
    winners = pd.read_csv(smoke_run / "tables" / "benchmark_winners.csv")
    contestants = performance.query("split == 'test' and group == 'all' and discovery == 'all'")
    best = contestants.groupby(["trait", "cohort", "metric"], as_index=False)["estimate"].max()
    both = winners.merge(best, on=["trait", "cohort", "metric"])
    assert len(both) == len(winners) > 0
    assert both["estimate_x"].tolist() == pytest.approx(both["estimate_y"].tolist())


def test_a_refit_without_an_outside_cohort_stands_in_there_and_says_so():
    refit = set_without("away")
    info = pd.DataFrame({"score": "prscs", "discovery": ["all", refit], "includes_cohorts": [["away"], []]})
    info, stored = info.assign(origin="fitted", comparator=False), pd.Index(["prscs", f"{refit}/prscs"])
    assert _describe(info, "home", stored).at["prscs", "stored_as"] == "prscs"
    away = _describe(info, "away", stored)
    assert away.loc["prscs", ["discovery", "stored_as"]].tolist() == ["all", f"{refit}/prscs"]
    sample = graded_sample(np.random.default_rng(1), dict.fromkeys(stored, 0.5), n=300, split="test")
    rows = performance_table([replace(sample, scores=away)], YARDSTICK).query("metric == 'auc'")
    assert rows.set_index("discovery")["note"].to_dict() == {"all": REFITTED, refit: ""}
