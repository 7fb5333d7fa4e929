"""The stated heritability and architecture of sparse, polygenic, confounded and null traits, and of admixed people."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process
from support.linked_people import Genome, phenotypes
from support.notebook_defaults import defaults

import prsbook as prs
from analysis.genetics.heritability.estimates import cross_ancestry_rg, polygenicity
from analysis.genetics.heritability.popcorn import cross_scores

H2 = 0.3


def stated(folder, gwas, **study):
    """The report's heritability for each of these GWAS."""
    for name, table in gwas.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    traits = {name: {"kind": "quantitative", "gwas": [f"{name}.csv"]} for name in gwas}
    (folder / "study.yml").write_text(yaml.safe_dump({"name": "h2", "traits": traits, **study}))
    run = run_in_process(folder / "study.yml", folder / "run", "architecture")
    return pd.read_csv(run / "tables/architecture_heritability.csv", index_col="trait")


def effective_share(effects, calls, typed):
    """Half of the variance of normal effects lies in 12.4% of them."""
    variances = np.sort(effects**2 * calls.var(axis=1))[::-1]
    return (variances.cumsum() - variances < variances.sum() / 2).sum() / 0.124 / typed


def confounded(gwas, rng):
    """Drift between strata adds 1 to the expected chi-square of each variant, whatever its LD."""
    return gwas.assign(beta=gwas["beta"] + gwas["se"] * rng.standard_normal(len(gwas)))


def test_a_study_states_each_traits_heritability(tmp_path):
    rng = np.random.default_rng(1)
    genome = Genome.draw(3000, rng)
    calls, panel = genome.calls(4000, rng), genome.write_bed(tmp_path / "panel", genome.calls(1000, rng))
    effects = np.hstack([genome.effects(calls, h2, causal, rng) for h2, causal in [(H2, 0.01), (H2, 0.3), (0, 1)]])
    y, h2 = phenotypes(calls, effects, rng)
    gwas = dict(zip(["sparse", "polygenic", "noise"], genome.gwas(calls, y), strict=True))
    gwas["confounded"] = confounded(gwas["polygenic"], rng)
    table = stated(tmp_path, gwas, ld_references={"all": {"genotypes": panel.name}}).loc[list(gwas)]
    assert pd.Series([*h2, h2[1]], table.index).between(table["ci_low"], table["ci_high"]).all()
    assert "intercept is significantly above 1" in table.loc["confounded", "note"]
    assert table.loc["confounded", "h2"] == pytest.approx(h2[1], abs=0.15)

    shares = pd.read_csv(tmp_path / "run/tables/architecture.csv", index_col="trait").query(
        "quantity == 'polygenicity'"
    )
    assert (
        shares.loc["sparse", "ci_low"] < effective_share(effects[:, 0], calls, 3000) < shares.loc["sparse", "ci_high"]
    )
    assert not shares.loc["polygenic", "ci_low"] > effective_share(effects[:, 1], calls, 3000)
    assert np.isnan(shares.loc["noise", "estimate"])


def test_admixture_is_not_taken_for_ld(tmp_path):
    """Each block of each haplotype comes from one of two ancestries, at odds that differ widely between people."""
    rng = np.random.default_rng(2)
    first = Genome.draw(3000, rng)
    second = replace(first, frequencies=(first.frequencies + rng.normal(0, 0.3, 3000)).clip(0.05, 0.95))

    def admixed(people):
        share = rng.beta(1, 1, people)
        from_first = (rng.random((100, 2 * people)) < share.repeat(2)).repeat(30, axis=0)
        haplotypes = np.where(from_first, first.haplotypes(2 * people, rng), second.haplotypes(2 * people, rng))
        return haplotypes.reshape(-1, people, 2).sum(axis=2, dtype=np.int8), np.column_stack([share**0, share])

    (calls, ancestry), cohort = admixed(4000), first.write_bed(tmp_path / "cohort", admixed(1000)[0])
    adjusted = (calls.T - ancestry @ np.linalg.lstsq(ancestry, calls.T)[0]).T.astype(np.float32)
    y, _ = phenotypes(adjusted, first.effects(adjusted, H2, 0.3, rng), rng)
    gwas = first.gwas(adjusted, y)[0].assign(eaf=calls.mean(axis=1) / 2)
    row = stated(tmp_path, {"t": gwas}, cohorts={"c": {"genotypes": cohort.name, "public": True}}).loc["t"]
    assert row["ci_low"] < H2 < row["ci_high"]

    ld_scores = [np.square(np.corrcoef(block)).sum(axis=1).mean() for block in np.split(adjusted, 100)]
    report = pd.read_csv(tmp_path / "run/tables/architecture_ld.csv")
    # Of so few variants, the nine components that are not ancestry take up some true LD.
    assert 0.9 < report["mean_ld_score"].item() / np.mean(ld_scores) < 1.02
    assert 0.9 < prs.ld(cohort, jobs=1).variants["ld_score"].mean() / np.mean(ld_scores) < 1.02
    unrelated = pd.DataFrame({"noise": rng.normal(size=1000)}, prs.open_genotypes(cohort).people["id"])
    assert prs.ld(cohort, covariates=unrelated, jobs=1).variants["ld_score"].mean() > 1.3 * np.mean(ld_scores)


@pytest.mark.slow
def test_over_seeds_the_intervals_cover_and_noise_is_rarely_heritable(tmp_path):
    rng, rows = np.random.default_rng(3), []
    genome = Genome.draw(3600, rng)
    calls = genome.calls(6000, rng)
    ld = prs.ld(genome.write_bed(tmp_path / "panel", genome.calls(3000, rng)), jobs=1)
    for name, h2, causal in [("sparse", H2, 0.01), ("polygenic", H2, 0.2), ("confounded", H2, 0.2), ("noise", 0, 1)]:
        y, own = phenotypes(calls, genome.effects(calls, h2, causal, rng, 300), rng)
        for gwas, own_h2 in zip(genome.gwas(calls, y), own, strict=True):
            gwas = (confounded(gwas, rng) if name == "confounded" else gwas).assign(variant=np.arange(3600))
            for intercept, variants in ({"default": 200_000, "free": 0} if h2 else {"default": 200_000}).items():
                fit = prs.heritability(gwas, ld=ld, free_intercept_variants=variants)
                covers = {"expected": fit.ci_low <= h2 <= fit.ci_high, "own": fit.ci_low <= own_h2 <= fit.ci_high}
                rows.append(
                    {"trait": name, "intercept": intercept, "error": fit.h2 - own_h2, "found": fit.ci_low > 0} | covers
                )
    table = pd.DataFrame(rows).groupby(["trait", "intercept"]).mean()
    print(table.round(3))
    assert (table[["expected", "own"]] >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / 300)).all(axis=None)
    assert table.loc["noise", "found"].item() <= 0.05
    assert table.xs("default", level="intercept")["error"].abs().max() < 0.02


@pytest.mark.slow
def test_over_seeds_polygenicity_and_s_cover_or_are_withheld(tmp_path):
    """Effects may be of mixed sizes, a third of the variants may be untyped, and the GWAS may be weak. S is -0.5."""
    rng, rows = np.random.default_rng(4), []
    genome = Genome.draw(1500, rng)
    genome = replace(genome, frequencies=rng.beta(0.8, 0.8, 1500).clip(0.03, 0.97))
    calls, panel = genome.calls(6000, rng), genome.write_bed(tmp_path / "panel", genome.calls(1500, rng))
    scale = (calls.var(axis=1) / calls.var(axis=1).mean())[:, None] ** 0.25
    mixtures = [[(0.3, 0.02)], [(0.3, 0.15)], [(0.2, 0.03), (0.1, 0.3)], [(0.22, 0.08), (0.08, 0.002)]]
    variants = prs.open_genotypes(panel).variants.assign(variant=np.arange(1500))
    for typed in (variants, variants[variants["variant"] % 3 > 0]):
        ld = prs.ld(panel, variants=typed, max_block=60, jobs=1)
        for mixture, n in product(mixtures, (1200, 6000)):
            effects = scale * sum(genome.effects(calls, h2, causal, rng, 13) for h2, causal in mixture)
            y, h2 = phenotypes(calls[:, :n], effects.astype(np.float32), rng)
            for own, own_h2, gwas in zip(effects.T, h2, genome.gwas(calls[:, :n], y), strict=True):
                gwas = gwas.assign(variant=np.arange(1500)).loc[typed.index]
                found = polygenicity(gwas, ld=ld, iterations=defaults("architecture")["sbayess_iterations"], seed=rng)
                truth = own_h2 if typed is variants else np.nan, effective_share(own, calls, len(typed)), -0.5
                rows.append(found.assign(truth=truth))
    table = pd.concat(rows)
    given = table.dropna(subset=["estimate", "truth"]).eval("covers = ci_low <= truth <= ci_high")
    given = given.groupby("quantity")["covers"]
    print(given.agg(["size", "mean"]).round(3), f"of {len(rows)}")
    assert given.size()["polygenicity"] > 0.7 * len(rows) and (given.mean() >= 0.93).all()


@pytest.mark.slow
def test_over_seeds_the_correlation_between_ancestries_covers_or_is_withheld(tmp_path):
    rng, rows, options = np.random.default_rng(5), [], defaults("architecture")
    first = Genome.draw(3000, rng)
    second = Genome((first.frequencies + rng.normal(0, 0.12, 3000)).clip(0.08, 0.92), first.persistence**1.5)
    calls = [each.calls(5000, rng) for each in (first, second)]
    panels = [each.write_bed(tmp_path / f"panel{k}", each.calls(2000, rng)) for k, each in enumerate((first, second))]
    stores = [prs.ld(panel, max_block=60, jobs=1) for panel in panels]
    scores = cross_scores(*stores, min_maf=options["cross_ancestry_maf"], target=options["cross_ancestry_target"])
    for n in (300, 1000, 5000):
        shared, own = (rng.random((3000, 150)) < 0.1) * rng.normal(0, np.sqrt(H2 / 300 / 0.4), (2, 3000, 150))
        effects, people = np.float32([shared, 0.8 * shared + 0.6 * own]), [calls[0], calls[1][:, :n]]
        both = [first.gwas(each, phenotypes(each, beta, rng)[0]) for each, beta in zip(people, effects, strict=True)]
        for pair in zip(*both, strict=True):
            rows.append(cross_ancestry_rg(*(each.assign(variant=np.arange(3000)) for each in pair), scores) | {"n": n})
    given = pd.DataFrame(rows).dropna(subset="estimate").eval("covers = ci_low <= 0.8 <= ci_high")
    print(given.groupby("n")[["estimate", "covers"]].agg(["size", "mean"]).round(3), given["covers"].mean())
    assert (given["n"] == 300).sum() < 15 and (given["n"] == 5000).sum() > 120
    assert 0.93 <= given["covers"].mean() <= 0.97
