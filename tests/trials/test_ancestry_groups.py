"""Admixed people and a tiny group, in whole studies whose genotypes follow the Balding-Nichols model."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process
from support.notebook_defaults import defaults
from support.populations import draw, drifted_frequencies, sites, write

import prsbook as prs

VARIANTS = 2000
SOURCES = ["AFR", "EUR", "EAS", "Indigenous"]  # the panel has the last only within its admixed AMR people
ADMIXED_COHORT = {"EUR": 600, "AFR": 300, "AMR": 300, "half AFR": 600, "mostly AFR": 300}
TINY_GROUP_COHORT = {"EUR": 900, "AFR": 400, "EAS": 13}


def true_shares(rng, kind, n):
    if kind == "AMR":
        return rng.dirichlet([1, 4, 1e-3, 5], n)
    if kind in SOURCES:
        return np.eye(4)[[SOURCES.index(kind)] * n]
    african = rng.uniform(*{"half AFR": (0.4, 0.6), "mostly AFR": (0.7, 0.8)}[kind], n)
    return np.column_stack([african, 1 - african, np.zeros((n, 2))])


def make_study(folder, seed, sizes, *, public=True, trait=None):
    """The score is the whole genetic value, and the environment follows African ancestry by one SD."""
    rng = np.random.default_rng(seed)
    frequencies = drifted_frequencies(rng, VARIANTS, 4, 0.12)
    labels = np.repeat(["AFR", "AMR", "EAS", "EUR"], 100)
    panel = write(
        folder / "panel", draw(rng, np.vstack([true_shares(rng, k, 100) for k in labels[::100]]) @ frequencies)
    )
    panel.people[["id"]].assign(group=labels).to_csv(folder / "panel.csv", index=False)

    shares = np.vstack([true_shares(rng, kind, n) for kind, n in sizes.items()])
    calls, effects = draw(rng, shares @ frequencies), rng.normal(0, np.sqrt(1 / VARIANTS), VARIANTS)
    people = write(folder / "cohort", calls).people[["id"]]
    people.assign(y=effects @ calls + shares[:, 0] + rng.normal(size=len(people))).to_csv(folder / "y.csv", index=False)
    weights = sites(VARIANTS).rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    weights.assign(weight=effects).to_csv(folder / "exact.tsv", sep="\t", index=False)
    trait = trait or {"weights": [{"file": "exact.tsv", "includes_cohorts": []}]}
    study = {
        "name": "trial",
        "cohorts": {"main": {"people": "y.csv", "genotypes": "cohort.bed", "public": public}},
        "reference": {"genotypes": "panel.bed", "people": "panel.csv", "label_column": "group", "public": True},
        "traits": {"y": {"kind": "quantitative", "column": "y"} | trait},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    truth = people.assign(kind=np.repeat(list(sizes), list(sizes.values())), african=shares[:, 0])
    own = shares @ frequencies
    known = {"own": own, "heterozygosity": 2 * own * (1 - own), "calls": calls, "effects": effects}
    return SimpleNamespace(file=folder / "study.yml", truth=truth, **known)


def run_study(folder, seed, sizes, stage, **options):
    folder.mkdir(exist_ok=True)
    study = make_study(folder, seed, sizes, **options)
    run = run_in_process(study.file, folder / "run", stage)
    study.people = study.truth.merge(pd.read_parquet(run / "private/people.parquet"), on="id")
    study.table = lambda name: pd.read_csv(run / f"{name}.csv")
    return study


def label_shares(people):
    return pd.crosstab(people["kind"], people["ancestry"], normalize="index").reindex(
        columns=["AFR", "AMR", "EUR", "admixed", "unassigned"], fill_value=0
    )


def true_r(study, effects):
    """In each labelled group: the root of the share of variance that the score adds to ancestry."""
    within = pd.Series(study.heterozygosity @ effects**2).groupby(study.people["ancestry"]).mean()
    between = (2 * (study.own @ effects) + study.people["african"]).groupby(study.people["ancestry"]).var()
    return np.sqrt(within / (within + between + 1)).rename("truth")


def accuracy(study):
    stated = study.table("tables/performance").query("score == 'exact' and metric == 'r' and split == 'test'")
    return stated.join(true_r(study, study.effects), on="group", how="inner")


def fst_error(study):
    first, second = (study.own[study.people["ancestry"] == label].mean(axis=0) for label in ("AFR", "EUR"))
    truth = ((first - second) ** 2).sum() / (first + second - 2 * first * second).sum()
    return study.table("tables/ancestry_fst").set_index(["first", "second"])["fst"]["AFR, main", "EUR, main"] - truth


def test_admixed_people_are_kept_under_labels_that_agree_with_their_ancestry(tmp_path):
    study = run_study(tmp_path, 0, ADMIXED_COHORT, "benchmark")
    shares = label_shares(study.people)
    assert shares.loc["half AFR", "admixed"] > 0.95
    assert shares.loc["half AFR", "AMR"] < 0.01
    assert shares.loc["mostly AFR", "AFR"] > 0.9
    assert min(shares.loc[label, label] for label in ("AFR", "AMR", "EUR")) > 0.95
    assert shares["unassigned"].max() < 0.005
    groups = study.table("tables/ancestry_groups").set_index("group")
    assert groups["n"].sum() == sum(ADMIXED_COHORT.values())
    assert groups.loc["admixed", "prop_AFR"] == pytest.approx(0.5, abs=0.02)
    stated = accuracy(study).set_index("group")
    assert set(stated.index) == {"AFR", "AMR", "EUR", "admixed"}
    assert (abs(stated["estimate"] - stated["truth"]) < 0.8 * (stated["ci_high"] - stated["ci_low"])).all()


@pytest.mark.slow
def test_admixed_people_get_a_gwas_and_ld_of_their_own(tmp_path):
    sizes = {"EUR": 400, "half AFR": 8800}  # a GWAS needs 5,000 discovery people
    study = run_study(tmp_path, 1, sizes, "architecture", trait={"gwas": [{"cohort": "main"}]})
    (gwas,) = study.table("tables/gwas_summary").itertuples()
    assert (gwas.group, gwas.n) == ("admixed", pytest.approx(0.6 * 8800, rel=0.02))
    ld = study.table("tables/architecture_ld").set_index("ld")
    assert ld.loc["admixed", "mean_ld_score"] == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_over_seeds_labels_agree_and_intervals_cover_in_every_group(tmp_path):
    """Each study's labels and PCs also serve for new traits, each with its true score."""
    people, fst, measured = [], [], []
    for seed in range(12):
        study = run_study(tmp_path / str(seed), seed, ADMIXED_COHORT, "ancestry")
        people.append(study.people)
        fst.append(fst_error(study))
        pcs, labels = (
            study.people[[f"pc{k + 1}" for k in range(defaults("benchmark")["pcs"])]],
            study.people["ancestry"],
        )
        rng = np.random.default_rng([seed, 1])
        traits = rng.normal(0, np.sqrt(1 / VARIANTS), (100, VARIANTS))
        for effects, values in zip(traits, traits @ study.calls, strict=True):
            score = pd.Series(values, name="true")
            y = score + study.people["african"] + rng.normal(size=len(labels))
            table = prs.evaluate(score, y, pcs, labels, jobs=1).table.query("metric == 'r'")
            measured.append(table.join(true_r(study, effects), on="group", how="inner"))
    people, measured = pd.concat(people, ignore_index=True), pd.concat(measured, ignore_index=True)
    shares, half = label_shares(people), people.query("kind == 'half AFR'")
    errors = measured.assign(bias=measured["estimate"] - measured["truth"]).eval("covers = ci_low <= truth <= ci_high")
    by_group = errors.groupby("group")[["bias", "covers"]].mean()
    print(shares.round(3), by_group.round(3), sep="\n")
    print(f"prop_AFR bias {(half['prop_AFR'] - half['african']).mean():.4f}; Fst bias {np.mean(fst):.4f}")
    assert shares.loc["half AFR", "AMR"] < 0.01
    assert shares["unassigned"].max() < 0.002
    assert shares.loc["mostly AFR", "AFR"] > 0.9
    assert min(shares.loc[label, label] for label in ("AFR", "AMR", "EUR")) > 0.95
    # Shares cannot be negative, so noise at 2,000 markers gives a little to the sources that a person lacks.
    assert -0.025 < (half["prop_AFR"] - half["african"]).mean() < 0
    assert np.mean(fst) == pytest.approx(0, abs=0.005)
    assert by_group["covers"].between(0.93, 0.97).all()


def test_a_tiny_group_is_labelled_but_neither_named_nor_judged_in_a_private_report(tmp_path):
    study = run_study(tmp_path, 2, TINY_GROUP_COHORT, "benchmark", public=False)
    exact = study.table("private/tables/ancestry_groups").set_index("group")["n"]
    assert exact.to_dict() == TINY_GROUP_COHORT
    shared = study.table("tables/ancestry_groups").set_index("group")
    assert shared["n"].to_dict() == {"AFR": "400", "EUR": "900", "other (rare)": "≤20"}
    assert shared.loc["other (rare)"].filter(like="prop_").isna().all()
    for name in ("ancestry_splits", "ancestry_fst", "ancestry_hardy_weinberg", "performance"):
        assert "EAS" not in study.table(f"tables/{name}").to_csv()
    assert set(study.table("tables/performance").dropna(subset="estimate")["group"]) == {"all", "AFR", "EUR"}
    stated = accuracy(study)
    assert len(stated) == 2
    assert (abs(stated["estimate"] - stated["truth"]) < 0.8 * (stated["ci_high"] - stated["ci_low"])).all()
