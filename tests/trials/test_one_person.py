"""`apply` must give a person the same result alone as in any batch, and none that their data cannot support."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from support.genotypes import as_vcf, as_weights, make_sites
from support.in_process import run_in_process

from analysis.formats.weights import write_weights
from analysis.runtime.errors import InputError
from analysis.study.stored_run import load_run

RNG = np.random.default_rng(1)
SITES, FREQUENCY, WEIGHT = make_sites(400, RNG), RNG.uniform(0.1, 0.9, 400), RNG.normal(size=400)
SD = np.sqrt(2 * FREQUENCY * (1 - FREQUENCY) @ WEIGHT**2)
pytestmark = pytest.mark.filterwarnings("ignore:.*(get no percentile|the genotypes have|no ancestry label)")


def draw(seed, n):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, FREQUENCY[:, None], (400, n)).astype(np.int8)
    people = pd.DataFrame({"id": [f"person{k:04}" for k in range(n)], "sex": rng.integers(1, 3, n), "ancestry": "EUR"})
    people = people.assign(true_z=WEIGHT @ (calls - 2 * FREQUENCY[:, None]) / SD, age=rng.uniform(40, 70, n).round(1))
    people[["first", "second"]] = rng.normal(size=(n, 2))
    log_odds = people.eval("0.6 * (true_z + first + second) - (sex == 2) + (age - 55) / 15")
    return people.assign(chd=(rng.random(n) < expit(log_odds)).astype(int)), calls


def write(folder, people, calls, sites=SITES):
    folder.mkdir(exist_ok=True)
    people[["id", "sex", "age", "ancestry", "chd"]].to_csv(folder / "people.csv", index=False)
    people[["id", "first", "second"]].to_csv(folder / "scores.csv", index=False)
    return {"genotypes": as_vcf(folder / "calls.vcf", sites, calls)} | {
        name: folder / f"{name}.csv" for name in ("people", "scores")
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write(folder, *draw(0, 2000))
    write_weights(folder / "pgs.txt", as_weights(SITES, WEIGHT), {"genome_build": "GRCh37"})
    cohort = {"people": "people.csv", "genotypes": "calls.vcf", "build": "GRCh37", "public": True}
    trait = {"kind": "binary", "column": "chd", "prevalence": 0.4, "weights": ["pgs.txt"], "scores": ["scores.csv"]}
    (folder / "study.yml").write_text(yaml.safe_dump({"cohorts": {"home": cohort}, "traits": {"chd": trait}}))
    return load_run(run_in_process(folder / "study.yml", folder / "run", "diagnostic_test"))


def damaged(seed, n=12):
    """The first person lacks a fifth of the calls, the next two have impossible scores, and the fourth has sex 0."""
    people, calls = draw(seed, n)
    calls[::5, 0], calls[seed % 400, 4] = -1, -1
    people.loc[[1, 2], "first"], people.loc[[3, 4], "sex"] = [999, -9], [0, 2]
    return people, calls


def alone(run, folder, people, calls, row, sites=SITES):
    """Return the person's scores and risk, or nothing if the files are refused."""
    try:
        applied = run.apply(**write(folder, people.iloc[[row]].assign(id="person0000"), calls[:, [row]], sites), jobs=1)
    except InputError:
        return None
    return [table.drop(columns="id") for table in (applied.scores, applied.risks)]


def assert_same_alone(run, folder, people, calls, batch, rows):
    for row in rows:
        own = [table[table["id"] == people["id"][row]].drop(columns="id") for table in (batch.scores, batch.risks)]
        if (found := alone(run, folder, people, calls, row)) is None:
            assert own[1]["risk"].isna().all()
        for one, together in zip(found or [], own, strict=False):
            pd.testing.assert_frame_equal(one, together.reset_index(drop=True), atol=1e-4, check_dtype=False)


def test_damaged_people_get_a_reason_and_no_result_and_nobody_depends_on_the_batch(run, tmp_path):
    people, calls = damaged(1)
    with pytest.warns(UserWarning, match="3 of the people get no percentile"):
        batch = run.apply(**write(tmp_path, people, calls), jobs=1)
    pgs, risks = batch.scores.query("score == 'pgs'").reset_index(), batch.risks
    assert pgs["share_of_variants"][[0, 1, 4]].tolist() == pytest.approx([0.8, 1, 399 / 400])
    assert pgs["percentile"].isna().tolist() == [True] + [False] * 11
    assert (pgs["z"] - people["true_z"]).abs().max() < 0.25
    coded = "first: the score looks like a code for missing"
    assert risks["note"].str.split(";").str[0][:4].tolist() == ["too few calls", coded, coded, "sex is missing"]
    assert risks[["risk", "population_risk", "positive"]][:4].isna().all(axis=None)
    assert risks[["risk", "population_risk"]][4:].notna().all(axis=None)
    assert_same_alone(run, tmp_path / "one", people, calls, batch, range(6))
    lenient = run.apply(**write(tmp_path, people, calls), min_called=0.5, jobs=1)
    assert lenient.risks["risk"].notna()[0]


def test_a_variant_that_the_file_lacks_counts_as_a_missing_call(run, tmp_path):
    people, calls = draw(2, 1)
    held = np.arange(400) % 25 > 0
    missing = alone(run, tmp_path, people, np.where(held[:, None], calls, -1), 0)
    for one, other in zip(missing, alone(run, tmp_path, people, calls[held], 0, SITES[held]), strict=True):
        pd.testing.assert_frame_equal(one, other, atol=1e-4)
    assert missing[0].query("score == 'pgs'")["share_of_variants"].item() == pytest.approx(0.96)


@pytest.mark.parametrize(("factor", "message"), [(1e-3, "times smaller"), (5, "times as spread out")])
def test_a_table_on_another_scale_is_refused(run, tmp_path, factor, message):
    people, calls = draw(3, 30)
    with pytest.raises(InputError, match=f"'first' of trait 'chd' .*{message}"):
        run.apply(**write(tmp_path, people.assign(first=factor * people["first"]), calls), jobs=1)


@pytest.mark.parametrize(("n", "values", "note"), [(1, [8e-4, -1e-3], "far smaller"), (5, [7, 1], "far outside")])
def test_one_persons_scores_on_another_scale_give_no_risk(run, tmp_path, n, values, note):
    people, calls = draw(4, n)
    people.loc[0, ["first", "second"]] = values
    risks = run.apply(**write(tmp_path, people, calls), jobs=1).risks
    assert risks["risk"].isna().tolist() == [True] + [False] * (n - 1) and note in risks["note"][0]


@pytest.mark.slow
def test_over_seeds_no_result_depends_on_the_batch_and_none_is_lost_or_far_out(run, tmp_path):
    for seed in range(10, 30):
        people, calls = damaged(seed)
        batch = run.apply(**write(tmp_path, people, calls), jobs=1)
        assert batch.risks["risk"].isna().tolist() == [True] * 4 + [False] * 8
        assert_same_alone(run, tmp_path / "one", people, calls, batch, [seed % 4, 4])
    people, calls = draw(5, 4000)
    rates = np.resize([0, 0.01, 0.07, 0.2], 4000)
    calls[np.random.default_rng(6).random(calls.shape) < rates] = -1
    z = run.apply(**write(tmp_path, people, calls), jobs=1).scores.query("score == 'pgs'")["z"].to_numpy()
    errors = (z - people["true_z"]).groupby(rates)
    summary = pd.DataFrame({"answered": errors.count() / 1000, "bias": errors.mean(), "sd": errors.std()})
    print(summary)
    assert summary["answered"][[0, 0.01, 0.2]].tolist() == pytest.approx([1, 1, 0], abs=0.002)
    assert summary["sd"].max() < 0.32
