"""Each person's stated accuracy, and the consensus's interval, in whole studies of people of three ancestries.

A fifth of the variants are not typed. The accuracy is of the genetic value that the typed ones tag, and the consensus's
interval is for the whole of it.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtr, ndtri
from support.in_process import run_in_process
from support.populations import sites, write

VARIANTS, BLOCK, LARGE = 1000, 10, 505
TYPED = np.arange(VARIANTS) % 5 != 2
# People, drift from European frequencies, LD between neighbours, and the correlation of effects with European ones.
GROUPS = {"EUR": (2000, 1e-4, 0.8, 1.0), "AFR": (2000, 0.12, 0.55, 0.8), "EAS": (800, 0.08, 0.8, 0.9)}
# The variance of a variant that only African people carry, an African GWAS's size, and whether there are outcomes.
DESIGNS = {"european": (0, 0, True), "large_variant": (0.15, 0, True), "no_outcome": (0.15, 1500, False)}
SIZES = [1000, 2500, 6000, 15_000]  # of the European GWAS


def genotypes_of(rng, n, frequencies, ld):
    latent = rng.standard_normal((VARIANTS, 2 * n), np.float32)
    for at in range(VARIANTS):
        if at % BLOCK:
            latent[at] = ld * latent[at - 1] + np.sqrt(1 - ld**2) * latent[at]
    return (latent < ndtri(frequencies)[:, None]).reshape(VARIANTS, n, 2).sum(axis=2, dtype=np.int8)


def gwas_of(rng, calls, effects):
    centred = calls - calls.mean(axis=1, keepdims=True, dtype=np.float32)
    y, squares = effects @ centred + rng.normal(0, 0.8, calls.shape[1]), np.square(centred).sum(axis=1).clip(1e-9)
    table = sites(VARIANTS).rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    table = table.assign(
        beta=centred @ y / squares, se=y.std() / np.sqrt(squares), eaf=calls.mean(axis=1) / 2, n=len(y)
    )
    return table[TYPED & (table["eaf"] > 0.005)]


def tagged_effects(calls, effects):
    """Return the effects on typed variants that best stand for all of them."""
    tagged = np.zeros(VARIANTS, np.float32)
    for block in np.arange(VARIANTS).reshape(-1, BLOCK):
        covariance, typed = np.cov(calls[block]), TYPED[block]
        tagged[block[typed]] = np.linalg.lstsq(covariance[typed][:, typed], covariance[typed] @ effects[block])[0]
    return tagged


def run_study(folder, seed, sizes, methods, designs=DESIGNS):
    """Return the run, and each person's true genetic values. Each design has a trait for each European GWAS size."""
    rng = np.random.default_rng(seed)
    p, cohort, studied = rng.uniform(0.1, 0.9, VARIANTS), {}, {}
    for name, (n, drift, ld, _) in GROUPS.items():
        own = rng.beta(p * (1 - drift) / drift, (1 - p) * (1 - drift) / drift).clip(0.01, 0.99)
        own[LARGE] = 0.5 if name == "AFR" else 1e-4
        cohort[name] = genotypes_of(rng, n, own, ld)
        studied[name] = genotypes_of(rng, {"EUR": max(sizes), "AFR": 1500, "EAS": 1}[name], own, ld)
    people = pd.DataFrame({"ancestry": np.repeat(list(GROUPS), [each[0] for each in GROUPS.values()])})
    people.index = people.index.map("p{}".format).rename("id")
    write(folder / "cohort", np.hstack([*cohort.values()])[TYPED], sites(VARIANTS)[TYPED], people.index)

    traits, truth = {}, []
    for design, (number, size) in product(designs, enumerate(sizes)):
        large, african, outcome = DESIGNS[design]
        shared, *others = (rng.random(VARIANTS) < 0.2) * rng.normal(size=(4, VARIANTS))
        unit, name, effects = np.sqrt(0.3) / (shared @ cohort["EUR"]).std(), f"{design}-{number}", {}
        for (group, (*_, rg)), other in zip(GROUPS.items(), others, strict=True):
            effects[group] = np.float32(unit * (rg * shared + np.sqrt(1 - rg**2) * other))
            effects[group][LARGE] = np.sqrt(2 * large)
        genetic = np.concatenate([effects[group] @ calls for group, calls in cohort.items()])
        tagged = np.concatenate([tagged_effects(calls, effects[group]) @ calls for group, calls in cohort.items()])
        truth.append(people[["ancestry"]].assign(trait=name, genetic=genetic, tagged=tagged).reset_index())
        traits[name] = {"kind": "quantitative", "gwas": []}
        for group, n in {"EUR": size, "AFR": african}.items():
            if n:
                gwas_of(rng, studied[group][:, :n], effects[group]).to_parquet(folder / f"{name}{group}.parquet")
                traits[name]["gwas"].append({"file": f"{name}{group}.parquet", "ancestry": group})
        if african:
            traits[name]["discovery_sets"] = {"european": {"ancestries": ["EUR"]}}
        if outcome:
            people[name], traits[name]["column"] = genetic + rng.normal(0, 0.8, len(people)), name
    people.to_csv(folder / "people.csv")
    study = {"cohorts": {"own": {"people": "people.csv", "genotypes": "cohort.bed", "public": True}}, "traits": traits}
    study["parameters"] = {"methods": {"names": methods, "other_names": methods, "by_ancestry": []}}
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(
        folder / "study.yml",
        folder / "run",
        "scoring",
        "individual_accuracy",
        *["agreement"] * ("no_outcome" in designs),
    )
    return run, pd.concat(truth, ignore_index=True)


def accuracies(run, truth):
    """Return the report's accuracy for each trait, set and ancestry, and its error."""
    scores = pd.read_parquet(run / "private" / "scores").astype(
        dict.fromkeys(["id", "trait", "discovery", "score"], str)
    )
    groups = scores.merge(truth).rename(columns={"ancestry": "group"}).groupby(["trait", "discovery", "score", "group"])
    true = groups.apply(lambda each: each[["tagged", "genetic"]].corrwith(each["z"]) ** 2).reset_index()
    table = pd.read_csv(run / "tables" / "individual_accuracy.csv").merge(true)
    table = table.eval("error = accuracy - tagged").eval("against_whole = accuracy - genetic")
    return table.assign(design=table["trait"].str.partition("-")[0])


def consensus_covers(run, truth):
    within = truth.groupby(["trait", "ancestry"])["genetic"]
    truth = truth.assign(true=100 * ndtr((truth["genetic"] - within.transform("mean")) / within.transform("std")))
    people = pd.read_parquet(run / "private" / "consensus.parquet").astype({"id": str, "ancestry": str}).merge(truth)
    return people.dropna(subset="low").eval("covers = low <= true <= high")


def test_the_reports_accuracy_is_near_the_truth_in_each_ancestry_with_or_without_outcomes(tmp_path):
    run, truth = run_study(tmp_path, 0, [4000], ["joint"])
    table = accuracies(run, truth)
    print(table[["design", "discovery", "group", "accuracy", "tagged"]].round(2))
    unknowable = (table["design"] == "no_outcome") & (table["group"] == "EAS")
    assert len(table) == 12 and table["accuracy"].isna().equals(unknowable)
    # These are single traits; the median over many is held to 0.1 below. Without a GWAS of its own, a group's
    # accuracy rests on its outcomes, and 800 people give it a standard error of about 0.09.
    studied = (table["group"] == "EUR") | ((table["design"] == "no_outcome") & (table["discovery"] == "all"))
    assert table.loc[studied, "error"].abs().max() < 0.05
    assert table.loc[~studied, "error"].abs().max() < 0.27 and table["error"].abs().median() < 0.1

    stated = pd.read_csv(run / "tables" / "consensus_calibration.csv").dropna(subset="accuracy")
    assert set(stated["group"]) == {"AFR", "EUR"} and set(stated["r2_from"]) == {"joint's draws"}
    assert stated["note"].str.contains("errs wide").all()
    assert (consensus_covers(run, truth).groupby("ancestry")["covers"].mean() > 0.93).all()


@pytest.mark.slow
def test_the_median_over_traits_is_within_a_tenth_in_each_design_and_ancestry(tmp_path_factory):
    studies = [run_study(tmp_path_factory.mktemp("t"), seed, SIZES, ["joint"]) for seed in (1, 2, 3)]
    table = pd.concat(accuracies(*study) for study in studies).dropna(subset="error")
    errors = table.assign(size=table["error"].abs()).groupby(["design", "discovery", "group"])
    coverage = pd.concat(consensus_covers(*study) for study in studies).groupby("ancestry")["covers"].mean()
    print(errors[["error", "size", "against_whole"]].median().round(3), coverage.round(3).to_dict())
    assert len(errors) == 10 and (errors["size"].median() < 0.1).all()
    assert len(coverage) == 2 and (coverage > 0.93).all()


@pytest.mark.slow
def test_without_joint_the_draws_of_prscs_are_calibrated_too(tmp_path):
    table = accuracies(*run_study(tmp_path, 4, SIZES, ["prscs"], ["european", "large_variant"]))
    errors = table["error"].abs().groupby(table["group"]).median()
    print(errors.round(3).to_dict())
    assert len(errors) == 3 and (errors < 0.1).all()
