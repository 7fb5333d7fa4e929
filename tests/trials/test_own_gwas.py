"""Whole studies from a cohort's files to its GWAS and their meta-analysis, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from scipy.stats import chi2
from support.in_process import run_in_process
from support.populations import draw, drifted_frequencies, sites, with_missing, write

import prsbook as prs

VARIANTS = 3000


def cohort_of(folder, rng, shares, people):
    """Write the genotypes of people with these shares of the first of two ancestries. A tenth of sites are C/G."""
    first, second = drifted_frequencies(rng, VARIANTS, 2, 0.1).astype(np.float32)
    calls = draw(rng, np.outer(shares, first) + np.outer(1 - shares, second))
    variants = sites(VARIANTS).assign(ref=np.where(np.arange(VARIANTS) % 10, "A", "C"))
    write(folder / "cohort", with_missing(rng, calls, 0.01), variants, people["id"])
    return calls


def people_of(rng, n):
    return pd.DataFrame(
        {"id": [f"p{i}" for i in range(n)], "age": rng.uniform(40, 70, n), "sex": rng.choice(["F", "M"], n)}
    )


def with_holes(rng, people, share=0.04):
    return people.mask((rng.random(people.shape) < share) & (people.columns != "id"))


def run_study(folder, people, traits):
    people.to_csv(folder / "people.csv", index=False)
    traits = {name: {"column": name, "gwas": [{"cohort": "own"}]} | trait for name, trait in traits.items()}
    cohort = {"people": "people.csv", "genotypes": "cohort.bed", "public": True}
    (folder / "study.yml").write_text(yaml.safe_dump({"name": "trial", "cohorts": {"own": cohort}, "traits": traits}))
    return run_in_process(folder / "study.yml", folder / "run", "meta_analysis") / "tables"


def ancestry_alone(folder, seed, traits=1):
    """No variant has an effect. Risk runs from 12% to 50% with ancestry, and a third of the people are admixed."""
    rng, n = np.random.default_rng(seed), 2700
    group = np.arange(n) % 3
    shares = np.choose(group, [0, 1, rng.uniform(0.1, 0.9, n)])
    people = people_of(rng, n).assign(ancestry=np.array(["one", "two", "admixed"])[group])
    cohort_of(folder, rng, shares, people)
    names = [f"disease{k}" for k in range(traits)]
    for name in names:
        people[name] = rng.binomial(1, expit(2 * shares - 1.4 + 0.03 * (people["age"] - 55)))
    tables = run_study(folder, with_holes(rng, people), dict.fromkeys(names, {"kind": "binary"}))
    combined = pd.concat(prs.read_sumstats(tables / f"meta_analysis/{name}/all.tsv.gz") for name in names)
    return pd.read_csv(tables / "gwas_summary.csv"), combined


def test_a_trait_set_by_ancestry_alone_gives_no_finding_in_any_group(tmp_path):
    studies, combined = ancestry_alone(tmp_path, 0)
    assert {"admixed", "two"} <= set(studies["group"])
    assert studies["lambda_gc"].between(0.85, 1.15).all() and studies["significant"].sum() == 0
    assert 0.035 < (combined["neg_log10_p"] > -np.log10(0.05)).mean() < 0.065
    assert (combined["other_allele"] == "C").mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.slow
def test_ancestry_alone_over_seeds(tmp_path_factory):
    studies, combined = map(
        pd.concat, zip(*(ancestry_alone(tmp_path_factory.mktemp("t"), s, 4) for s in (1, 2, 3)), strict=True)
    )
    inflation, logs = studies.groupby("group")["lambda_gc"].mean(), combined["neg_log10_p"]
    rates = [(logs > -np.log10(level)).mean() for level in (0.05, 0.001)]
    print(
        f"lambda {inflation.round(3).to_dict()}; p < 0.05, 0.001: {rates}; significant {studies['significant'].sum()}"
    )
    assert inflation.between(0.95, 1.05).all() and studies["significant"].sum() == 0
    assert 0.04 < rates[0] < 0.056 and rates[1] < 0.0016


def of_one_sex(folder, seed, traits=1):
    """A disease of women with 20 causal variants. Men are recorded as controls, and 4% of every column is missing."""
    rng, n = np.random.default_rng(seed), 4000
    people = people_of(rng, n)
    calls = cohort_of(folder, rng, np.ones(n), people)
    effects = {f"disease{k}": np.zeros(VARIANTS) for k in range(traits)}
    for k, (name, own) in enumerate(effects.items()):
        own[k::150] = rng.choice([-0.15, 0.15], 20)
        genetic = own[k::150] @ calls[k::150]
        people[name] = rng.binomial(1, expit(genetic - genetic.mean() - 0.7) * (people["sex"] == "F"))
    people = with_holes(rng, people)
    tables, combined = run_study(folder, people, dict.fromkeys(effects, {"kind": "binary", "sex": "female"})), []
    for name, own in effects.items():
        found = prs.read_sumstats(tables / f"meta_analysis/{name}/all.tsv.gz")
        combined.append(found.assign(truth=own[found["rsid"].str[2:].astype(int) - 1]))
    return people, tables, pd.concat(combined)


def covers(table):
    return ((table["beta"] - table["truth"]) / table["se"]) ** 2 < chi2.ppf(0.95, 1)


def test_a_trait_of_one_sex_with_missing_values_everywhere(tmp_path):
    people, tables, combined = of_one_sex(tmp_path, 0)
    women = people[(people["sex"] == "F") & people["disease0"].notna()]
    total = pd.read_csv(tables / "phenotype_counts.csv").iloc[0]
    assert (total["n"], total["cases"]) == (len(women), women["disease0"].sum())
    one = pd.read_csv(tables / "table_1.csv").set_index("level")["everyone"]
    assert "male" not in one and one["unknown"].startswith(f"{women['age'].isna().sum()} (")
    (study,) = pd.read_csv(tables / "gwas_summary.csv").itertuples()
    assert study.n == pytest.approx(0.6 * women["age"].count(), rel=0.05)
    assert 0.93 < covers(combined).mean() < 0.97


@pytest.mark.slow
def test_one_sex_over_seeds(tmp_path_factory):
    combined = pd.concat(of_one_sex(tmp_path_factory.mktemp("t"), seed, 5)[2] for seed in (1, 2, 3))
    causal = combined[combined["truth"] != 0]
    error = (causal["beta"] - causal["truth"]) * np.sign(causal["truth"])
    print(f"bias {error.mean():.4f} (SE {error.sem():.4f}) in {len(causal)} causal variants")
    print(f"coverage {covers(combined).mean():.4f}, and {covers(causal).mean():.3f} of the causal")
    assert abs(error.mean()) < 2.5 * error.sem()
    assert 0.93 < covers(combined).mean() < 0.97 and covers(causal).mean() > 0.92
