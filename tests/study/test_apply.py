"""The smoke study's stored models, applied to its own people's genotypes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.genotypes import COMPLEMENT, as_vcf

from analysis import stats
from analysis.formats import read_weights
from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.source import open_genotypes
from analysis.runtime.run_folder import RunFolder, files_under
from analysis.simulate.files import Biobank
from analysis.study.cli import main
from analysis.study.steps.ensemble import load_ensembles

KEYS = ["id", "trait", "discovery", "score"]


def apply(run, output, **files):
    options = [word for name, file in files.items() for word in (f"--{name}", str(file))]
    return main(["apply", str(run), "--output", str(output), "--format", "parquet", "--jobs", "1", *options])


def results(output):
    return [pd.read_parquet(output / f"{name}.parquet") for name in ("people", "scores", "risks")]


def state_of(run):
    return [(file, file.stat().st_mtime_ns) for file in files_under(run)]


@pytest.fixture(scope="module")
def own(smoke_run):
    files = Biobank(RunFolder(smoke_run).simulation)
    return {"genotypes": files.genotypes("diverse"), "people": files.people("diverse")}


@pytest.fixture(scope="module")
def batch(smoke_run, own, tmp_path_factory):
    output, before = tmp_path_factory.mktemp("applied"), state_of(smoke_run)
    assert apply(smoke_run, output, **own) == 0
    assert state_of(smoke_run) == before
    return results(output)


def test_the_runs_own_people_get_the_runs_numbers(smoke_run, batch):
    people, scores, risks = batch
    stored = pd.read_parquet(smoke_run / "private" / "people.parquet").query("cohort == 'diverse'").reset_index()
    assert people["ancestry"].tolist() == stored["ancestry"].tolist()
    numbers = [name for name in stored if name.startswith("prop_") or name[2:].isdigit()]
    assert people[numbers].to_numpy() == pytest.approx(stored[numbers].to_numpy(), abs=1e-5)
    expected = pd.read_parquet(smoke_run / "private" / "scores", filters=[("cohort", "==", "diverse")])
    both = expected.astype(dict.fromkeys(KEYS, str)).merge(scores, on=KEYS, validate="one_to_one")
    assert len(both) == len(expected) == len(scores)
    given = both[both["note"] == ""]
    assert np.abs(given[["raw_x", "z_x"]].to_numpy() - given[["raw_y", "z_y"]].to_numpy()).max() < 1e-5
    withheld = both[both["note"] != ""]  # the call is missing at a variant that carries much of the score
    assert len(withheld) < 0.01 * len(both) and not (withheld["share_of_variants"] == 1).any()

    outcomes = pd.read_parquet(next(smoke_run.glob("private/stages/phenotypes/artefacts/phenotypes.parquet")))
    test = stored.query("split == 'test'")[["id"]].merge(risks).merge(outcomes).dropna(subset=["risk", "y"])
    full = pd.read_csv(smoke_run / "tables" / "risk_ladder.csv").query(
        "cohort == 'diverse' and model != 'covariates only'"
    )
    for trait, row in full.groupby("trait").last().iterrows():
        rows = test[test["trait"] == trait]
        assert stats.auc(rows["y"], rows["risk"]).estimate == pytest.approx(row["estimate"], abs=5e-4)


def test_scoring_the_exported_file_reproduces_the_ensemble(smoke_run, own):
    genotypes = open_genotypes(own["genotypes"])
    calls = genotypes.calls(np.arange(genotypes.n_variants)).astype(float)
    complete = genotypes.people["id"][(calls >= 0).all(axis=0)]
    stored = (
        pd.read_parquet(smoke_run / "private" / "scores").query("discovery == 'all'").astype({"id": str, "score": str})
    )
    ensembles = load_ensembles(next(smoke_run.glob("private/stages/ensemble/artefacts/ensemble_model")))
    assert len(complete) > 20 and ensembles
    for trait, group, part in [(trait, *each) for trait, frozen in ensembles.items() for each in frozen.parts.items()]:
        name = "ensemble" if group == "all" else f"ensemble_{group}"
        weights = read_weights(smoke_run / "weights" / trait / "all" / f"{name}.txt.gz")
        inputs = stored[stored["trait"] == trait].pivot(index="id", columns="score", values="raw").loc[complete]
        sites = weights[["rsid", "effect_allele", "weight"]].merge(
            genotypes.variants.reset_index(names="at"), on="rsid"
        )
        counted = calls[sites["at"]][:, complete.index]
        sums = sites["weight"].to_numpy() @ np.where(
            (sites["effect_allele"] == sites["alt"]).to_numpy()[:, None], counted, 2 - counted
        )
        assert sums == pytest.approx(part.raw(inputs), abs=1e-4)


def test_one_person_alone_in_another_format_gets_what_the_batch_gave(smoke_run, own, batch, tmp_path):
    genotypes, table = open_genotypes(own["genotypes"]), pd.read_csv(own["people"])
    calls = genotypes.calls(np.arange(genotypes.n_variants), np.array([7]))
    turned = genotypes.variants.rename(columns={"ref": "alt", "alt": "ref"})
    vcf = as_vcf(tmp_path / "one.vcf", turned, np.where(calls < 0, calls, 2 - calls))
    table.iloc[[7]].assign(id="person0000").drop(columns=["chd", "chd_onset"]).to_csv(tmp_path / "one.csv", index=False)
    assert apply(smoke_run, tmp_path / "one", genotypes=vcf, people=tmp_path / "one.csv") == 0
    for alone, together in zip(results(tmp_path / "one")[1:], batch[1:], strict=True):
        expected = together[together["id"] == table["id"][7]].reset_index(drop=True)
        pd.testing.assert_frame_equal(alone.drop(columns="id"), expected.drop(columns="id"), rtol=0, atol=1e-3)


def test_strand_ambiguous_variants_are_left_out_of_a_file_with_flipped_ones(smoke_run, own, batch, tmp_path):
    genotypes = open_genotypes(own["genotypes"])
    flipped = genotypes.variants.assign(**{name: genotypes.variants[name].map(COMPLEMENT) for name in ("ref", "alt")})
    vcf = as_vcf(tmp_path / "flipped.vcf", flipped, genotypes.calls(np.arange(genotypes.n_variants), np.array([7])))
    assert main(["apply", str(smoke_run), "--genotypes", str(vcf), "--scores-only", "--output", str(tmp_path)]) == 0
    both = pd.read_csv(tmp_path / "scores.csv").assign(id=genotypes.people["id"][7]).merge(batch[1], on=KEYS)
    lost = both["share_of_variants_y"] - both["share_of_variants_x"]
    sparse = both["score"].str.match("pt|maxct")  # in a score of a dozen variants, one is already 8%
    assert 0 < lost[~sparse].max() < 0.05
    weights = pd.read_csv(smoke_run / "weights" / "ldl" / "african" / "pt.txt.gz", sep="\t", comment="#")
    ambiguous = (weights["effect_allele"].map(COMPLEMENT) == weights["other_allele"]).mean()
    own_row = (both["trait"] == "ldl") & (both["discovery"] == "african") & (both["score"] == "pt_all")
    assert lost[own_row].item() == pytest.approx(ambiguous)
    assert both.loc[lost == 0, "z_x"].tolist() == pytest.approx(both.loc[lost == 0, "z_y"].tolist(), abs=1e-3)


def test_missing_columns_and_variants_are_named(smoke_run, own, tmp_path, capsys):
    def refusal(**files):
        assert apply(smoke_run, tmp_path / "out", **files) == 2
        assert not (tmp_path / "out").exists()
        return capsys.readouterr().err

    genotypes, table = open_genotypes(own["genotypes"]), pd.read_csv(own["people"])[:5]
    table.to_csv(tmp_path / "few.csv", index=False)
    table.drop(columns="age").to_csv(tmp_path / "ageless.csv", index=False)
    assert "ageless.csv: it lacks the columns age, for the risk of" in refusal(
        **own | {"people": tmp_path / "ageless.csv"}
    )
    assert "give --genotypes" in refusal(people=own["people"])
    assert "chd" in refusal(**own, trait="cdh")
    kept = np.flatnonzero(np.arange(genotypes.n_variants) % 10 < 7)
    thin = write_bed(
        tmp_path / "thin", genotypes.variants.iloc[kept], table[["id"]], [genotypes.calls(kept, np.arange(5))]
    )
    assert "and 75% are needed" in refusal(genotypes=thin, people=tmp_path / "few.csv")


def test_neither_the_run_nor_earlier_results_nor_an_input_is_written_over(smoke_run, own, tmp_path, capsys):
    assert apply(smoke_run, smoke_run / "tables", **own) == 2
    assert "inside the run folder" in capsys.readouterr().err
    (tmp_path / "people.parquet").write_text("mine")
    assert apply(smoke_run, tmp_path, **own) == 2
    assert "--force" in capsys.readouterr().err
    assert apply(smoke_run, tmp_path, **own | {"people": tmp_path / "people.parquet"}) == 2
    assert "would replace this input" in capsys.readouterr().err
    assert (tmp_path / "people.parquet").read_text() == "mine"


def test_a_run_of_another_format_or_none_is_refused(smoke_run, own, tmp_path, capsys):
    assert apply(tmp_path / "run", tmp_path / "out", **own) == 2
    assert "not a whole run folder" in capsys.readouterr().err
    (tmp_path / "run" / "private").mkdir(parents=True)
    shutil.copy(RunFolder(smoke_run).context, tmp_path / "run" / "private")
    (tmp_path / "run" / "manifest.json").write_text(json.dumps({"format_version": 99}))
    assert apply(tmp_path / "run", tmp_path / "out", **own) == 2
    assert "it has format 99" in capsys.readouterr().err


def test_genotypes_on_another_build_are_found_by_rsid(smoke_run, own, batch, tmp_path):
    genotypes, table = open_genotypes(own["genotypes"]), pd.read_csv(own["people"])[:5]
    moved = genotypes.variants.assign(pos=genotypes.variants["pos"] + 12_345)
    calls = genotypes.calls(np.arange(genotypes.n_variants), np.arange(5))
    files = {"genotypes": write_bed(tmp_path / "moved", moved, table[["id"]], [calls]), "people": tmp_path / "few.csv"}
    table.to_csv(files["people"], index=False)
    assert apply(smoke_run, tmp_path / "unstated", **files) == 2
    assert apply(smoke_run, tmp_path / "out", **files, build="GRCh38") == 0
    for found, together in zip(results(tmp_path / "out")[1:], batch[1:], strict=True):
        expected = together[together["id"].isin(table["id"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-3)
