import inspect
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from support.bayesian import panel_ld
from support.in_process import run_in_process
from support.ld_folders import write_prscs, write_sbayesrc
from support.methods import DEFAULTS, NOTEBOOK, options_by_method

import prsbook as prs
from analysis import stats
from analysis.evaluation.sample import ancestry_covariates
from analysis.formats import read_weights
from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.heritability.estimates import cross_ancestry_rg, polygenicity
from analysis.methods import tables
from analysis.methods.draws import load_draws
from analysis.methods.ld_check import check_against_ld
from analysis.methods.names import METHOD_NAMES
from analysis.methods.registry import METHODS, option_defaults
from analysis.methods.tuning import Tuning, tuning_outcome
from analysis.privacy.gate import Gate
from analysis.study.model import Study
from analysis.study.stages import Stage
from analysis.study.steps.architecture import check_ld_files, ld_people, listed_in


def table(run, name):
    return pd.read_csv(run / "tables" / f"{name}.csv")


def artefact(run, stage, name):
    return run / "private" / "stages" / stage / "artefacts" / name


def test_ld_people_are_of_the_ancestry_and_never_tested():
    people = pd.DataFrame(
        {
            "row": [4, 0, 1, 2, -1, 3],
            "ancestry": list("EEEAEE"),
            "split": ["tuning", "test", "excluded", *["tuning"] * 2, None],
        }
    ).eval("id = row")
    assert sorted(ld_people(people, "E")) == [3, 4]
    assert sorted(ld_people(people, "all")) == [2, 3, 4]
    assert sorted(ld_people(people.assign(ancestry="unassigned", split=None), "E")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("cases_are", ["above", "below"])
def test_a_score_that_finds_the_cases_tunes_well_on_either_side_of_a_threshold(cases_are):
    measurement = np.random.default_rng(1).normal(size=200)
    cases = measurement < -1 if "below" in cases_are else measurement > 1
    y = tuning_outcome(
        pd.DataFrame({"y": cases, "measurement": measurement}), binary=True, cases_below="below" in cases_are
    )
    tuning = Tuning(None, np.arange(200), y.to_numpy(), False, np.empty((200, 0)), None)
    assert y.abs().tolist() == np.abs(measurement).tolist()
    assert tuning.accuracy(cases[:, None].astype(float))[0] > 0.3


def test_a_transformed_measurement_is_tuned_as_it_is_evaluated():
    outcomes = pd.DataFrame({"y": [-1.0, 0, 1], "measurement": [1.0, 2, 900]})
    assert tuning_outcome(outcomes, binary=False).tolist() == [-1, 0, 1]


def test_a_private_tuning_auc_does_not_give_away_the_number_of_cases():
    cases, auc = {"rare": 20, "common": 21}, 4321 / (21 * 279)
    tunings = {
        name: Tuning(None, None, 1.0 * (np.arange(300) < count), True, None, None) for name, count in cases.items()
    }
    exact = tables.with_tuning_counts(pd.DataFrame({"trait": list(cases), "accuracy": auc}), tunings)
    private = Gate().table(exact, rests_on=tables.TUNING_COUNTS)
    assert private.columns.tolist() == ["trait", "accuracy", "note"]
    assert np.isnan(private["accuracy"][0])
    assert private["accuracy"][1] in (0.74, 0.737)
    assert Gate(private=False).table(exact, rests_on=tables.TUNING_COUNTS)["accuracy"].tolist() == [auc, auc]


def test_bad_ld_inputs_are_all_listed_before_the_run(tmp_path):
    (tmp_path / "blocks.bed").write_text("1\t500\t100\n")
    given = {
        "name": "x",
        "variants": {"ld_blocks": {"all": tmp_path / "blocks.bed"}},
        "ld_references": {"EUR": {"prscs": tmp_path}},
    }
    first, second = check_ld_files(Study.model_validate(given))
    assert "blocks.bed" in first
    assert tmp_path.name in second


def test_pitfall_18_each_gwas_has_its_own_ancestrys_ld_and_a_mixed_one_its_largest_groups(smoke_run):
    used = table(smoke_run, "methods_ld_check").set_index(["trait", "discovery", "ancestry"])["ld"]["ldl"]
    assert [used["all", "all"], used["all", "AFR"], used["african", "all"]] == ["EUR", "AFR", "AFR"]


def test_every_set_is_fitted_and_exported(smoke_run):
    fits = pd.read_parquet(artefact(smoke_run, "methods", "fits.parquet")).set_index(["trait", "discovery", "score"])
    assert len(fits.xs(("chd", "all"), level=[0, 1])) >= 9
    assert fits.xs(("ldl", "african"), level=[0, 1]).query("part_of.isna()").index.tolist() == ["pt", "prscs", "joint"]
    assert fits.loc[("ldl", "all", "ldpred2_auto_AFR"), ["part_of", "for_ancestry"]].tolist() == ["ldpred2_auto", "AFR"]
    assert "all" not in set(fits["for_ancestry"])
    assert (fits["status"] == "fitted").all()
    for file in fits["file"]:
        stored = pd.read_parquet(artefact(smoke_run, "methods", "fitted_weights") / file)
        exported = read_weights(smoke_run / "weights" / file.replace(".parquet", ".txt.gz"))
        assert exported["weight"].to_numpy() == pytest.approx(stored["weight"].to_numpy())
        assert exported["effect_allele"].tolist() == stored["effect_allele"].tolist()
    prscs = fits.loc["ldl", "all", "prscs"]
    draws = load_draws(artefact(smoke_run, "methods", "fitted_weights") / prscs["draws_file"])
    weights = pd.read_parquet(artefact(smoke_run, "methods", "fitted_weights") / prscs["file"])["weight"]
    assert draws.mean(axis=1) == pytest.approx(weights.to_numpy(), abs=float(np.abs(draws).max()) / 1000)


def test_the_tuning_accuracy_is_the_adjusted_auc_of_the_tuning_split(smoke_run):
    people = pd.read_parquet(smoke_run / "private" / "people.parquet").query(
        "cohort == 'diverse' and split == 'tuning'"
    )
    outcomes = pd.read_parquet(artefact(smoke_run, "phenotypes", "phenotypes.parquet")).query("trait == 'chd'")
    scores = pd.read_parquet(artefact(smoke_run, "scoring", "scores.parquet")).query(
        "trait == 'chd' and score == 'ldpred2'"
    )
    joined = people.merge(outcomes, on=["cohort", "id"]).merge(scores, on=["cohort", "id"])
    reported = (
        table(smoke_run, "methods_fits").set_index(["trait", "score"])["accuracy"].loc[[("chd", "ldpred2")]].item()
    )
    assert reported == pytest.approx(
        stats.adjusted_auc(joined["y"], joined["raw"], ancestry_covariates(joined, 10)).estimate, abs=1e-3
    )


def other_allele_ld(bed, folder):
    """The listed variants' LD, with every third counted by the allele that the cohort does not count."""
    genotypes = open_genotypes(bed)
    variants = genotypes.variants[genotypes.variants["rsid"].isin((folder / "snps.txt").read_text().split())]
    calls, swapped = genotypes.calls(variants.index.to_numpy()), np.arange(len(variants)) % 3 == 0
    ref, alt = np.where(swapped, variants[["alt", "ref"]].T, variants[["ref", "alt"]].T)
    variants = variants.assign(variant=variants.index, ref=ref, alt=alt, block=np.arange(len(variants)) // 500)
    return panel_ld(folder / "ld", variants.reset_index(drop=True), np.where(swapped[:, None], 2 - calls, calls))


def test_outside_references_a_rare_ancestry_and_no_outcome(reference, run_study, tmp_path):
    data = reference / "data"
    bed = data / "genotypes/1kg_eur_chr22/1000G_eur_chr22.bed"
    ids = pd.read_csv(bed.with_suffix(".fam"), sep=r"\s+", header=None)[1]
    pd.DataFrame({"IID": ids, "ancestry": np.where(ids.index < 5, "AFR", "EUR")}).to_csv(
        tmp_path / "people.csv", index=False
    )
    ids[:200].to_csv(tmp_path / "keep.txt", index=False, header=False)
    pd.read_csv(data / "sumstats/prscsx_test/test.bim", sep="\t", header=None)[1].to_csv(
        tmp_path / "snps.txt", index=False, header=False
    )
    write_sbayesrc(tmp_path / "sbrc", other_allele_ld(bed, tmp_path))
    gwas = {
        "file": str(data / "sumstats/prscsx_test/sumstats_se.txt"),
        "n": 200_000,
        "columns": {"effect_allele": "A1", "other_allele": "A2"},
    }
    study = {
        "name": "outside",
        "lessons": False,
        "cohorts": {"kg": {"genotypes": str(bed), "people": "people.csv", "id_column": "IID", "build": "GRCh37"}},
        "variants": {"keep": "snps.txt"},
        "ld_references": {
            "panel": {"genotypes": str(bed), "keep": "keep.txt", "build": "GRCh38"},
            "folder": {"prscs": str(data / "reference/prscs_ld_example")},
            "eigen": {"sbayesrc": "sbrc"},
        },
        "traits": {
            name: {"kind": "quantitative", "gwas": [gwas | source]}
            for name, source in {
                "own": {"ancestry": "EUR"},
                "panel": {"ancestry": "EUR", "ld": "panel"},
                "folder": {"ancestry": "EUR", "ld": "folder"},
                "eigen": {"ancestry": "EUR", "ld": "eigen"},
                "rare": {"ancestry": "AFR"},
            }.items()
        },
        "parameters": {"methods": {"names": ["pt", "ldpred2_auto", "prscs", "prscsx"], "ldpred2_auto_chains": 3}},
    }
    groups = {"a": {"ancestry": "EUR"}, "b": {"ancestry": "EAS", "ld": "panel"}, "c": {"ancestry": "AFR"}}
    copies = [
        gwas | source | {"name": name, "file": shutil.copy(gwas["file"], f"{tmp_path / name}.txt"), "n": n}
        for (name, source), n in zip(groups.items(), (200_000, 100_000, 50_000), strict=True)
    ]
    study["traits"]["mixed"] = {"kind": "quantitative", "gwas": copies}
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    finished, run = run_study(tmp_path / "study.yml", "--only", "methods")
    assert finished.returncode == 0, finished.stderr

    fits = table(run, "methods_fits").set_index(["trait", "score"])
    assert "needs people with the outcome" in fits.loc[("own", "pt"), "note"]
    assert "no LD for AFR" in fits.loc[("rare", "ldpred2_auto"), "note"]
    assert "only methods that need no tuning" in (run / "notebooks" / "07_methods.ipynb").read_text(encoding="utf-8")
    assert json.loads(artefact(run, "architecture", "ld/panel/description.json").read_text())["n_people"] == 200
    assert "without AFR" in fits.loc[("mixed", "prscsx"), "note"]
    sources = ["own", "panel", "folder", "eigen"]
    assert (fits.xs("prscs", level="score").loc[sources, "status"] == "fitted").all()
    files = {name: run / "weights" / name / "all" / "ldpred2_auto.txt.gz" for name in sources}
    weights = pd.DataFrame({name: read_weights(file).set_index("rsid")["weight"] for name, file in files.items()})
    assert (weights.corr()["own"] > 0.9).all()


@pytest.mark.parametrize("text", ["3\n4\n5\n", "1 3\n2 4\n6 5\n", "FID IID\n1 3\n1 4\n2 5\n", "3 EUR\n4 EUR\n5 EUR\n"])
def test_a_family_id_in_a_keep_list_admits_nobody(tmp_path, text):
    (tmp_path / "keep.txt").write_text(text)
    ids = pd.Series(list("1234567"))
    assert ids[listed_in(tmp_path / "keep.txt", ids)].tolist() == ["3", "4", "5"]


def test_the_notebooks_defaults_are_those_of_the_signatures():
    given = options_by_method(DEFAULTS)
    assert list(given) == list(METHODS) == list(METHOD_NAMES)
    for name, method in METHODS.items():
        own = option_defaults(method.fit)
        assert given[name] == {key: list(value) if isinstance(value, tuple) else value for key, value in own.items()}
    assert check_against_ld.__kwdefaults__.items() <= DEFAULTS.items()

    parameters = Stage("architecture", NOTEBOOK.path.with_name("06_architecture.ipynb")).resolve({})
    functions = [inspect.unwrap(prs.ld), inspect.unwrap(prs.heritability), cross_ancestry_rg]
    shared = [(name, value) for each in functions for name, value in each.__kwdefaults__.items() if name in parameters]
    assert len(shared) == 9
    assert [(name, parameters[name]) for name, _ in shared] == shared
    assert parameters["sbayess_iterations"] == polygenicity.__kwdefaults__["iterations"]


@pytest.fixture(scope="module")
def biobank():
    return prs.simulate(jobs=1)


def test_a_study_of_gwas_and_ld_references_alone_writes_weights(biobank, tmp_path):
    genotypes, people = prs.open_genotypes(biobank.genotypes()), pd.read_csv(biobank.people())
    ld = prs.ld(genotypes, people=people.query("ancestry == 'EUR'")["id"])
    write_prscs(tmp_path / "ldblk", ld)
    other = pd.read_csv(biobank.gwas("height"), sep="\t").drop(columns="neg_log_10_p_value")
    noise = other["standard_error"] * np.random.default_rng(1).normal(size=len(other))
    other.assign(beta=other["beta"] + noise, standard_error=other["standard_error"] * 2**0.5, n=10_000).to_csv(
        tmp_path / "other.csv", index=False
    )
    files = [str(biobank.gwas("height")), "other.csv"]
    gwas = [{"file": file, "ancestry": name, "name": name} for file, name in zip(files, ("EUR", "AFR"), strict=True)]
    study = {
        "name": "weights",
        "ld_references": {"EUR": {"prscs": "ldblk"}, "AFR": {"genotypes": str(biobank.genotypes("reference"))}},
        "traits": {"height": {"kind": "quantitative", "gwas": gwas[:1]}, "two": {"kind": "quantitative", "gwas": gwas}},
        "parameters": {"methods": {"names": ["pt", "prscs", "prscsx"], "prscs_iterations": 200}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run")
    assert table(run, "methods_fits").query("status == 'fitted'")["score"].tolist() == ["prscs", "prscs", "prscsx"]
    ours = read_weights(run / "weights/height/all/prscs.txt.gz").set_index("rsid")["weight"]
    direct = prs.fit("prscs", prs.read_sumstats(biobank.gwas("height")), ld=ld).weights.set_index("rsid")["weight"]
    assert ours.corr(direct) > 0.98


def test_a_function_in_the_notebook_joins_the_benchmark(biobank, tmp_path):
    study = {
        "name": "own",
        "cohorts": {"c": {"genotypes": str(biobank.genotypes()), "people": str(biobank.people()), "public": True}},
        "traits": {
            "height": {
                "kind": "quantitative",
                "column": "height",
                "gwas": [{"file": str(biobank.gwas("height")), "ancestry": "EUR"}],
            }
        },
        "parameters": {"methods": {"names": ["pt"], "own_names": ["ldpred_inf"]}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "benchmark")
    r2 = table(run, "performance").query("group == 'EUR' and score == 'ldpred_inf' and metric.str.contains('r2')")
    assert r2["estimate"].min() > 0.2
    assert (run / "weights/height/all/ldpred_inf.txt.gz").exists()
