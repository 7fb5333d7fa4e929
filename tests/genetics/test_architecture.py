import os
import subprocess
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from support.architecture import correlated_effects, coverage, simulate_groups

import prsbook as prs
from analysis.genetics.heritability.ldsc import genetic_correlation, heritability
from analysis.genetics.heritability.popcorn import cross_ancestry_correlation, cross_scores
from analysis.genetics.heritability.sbayess import sample_architecture, summarise_draws
from analysis.genetics.jackknife import fit_line, jackknife_blocks, summarise, summarise_skewed
from analysis.genetics.ld.decay import ld_decay
from analysis.genetics.ld.store import write_ld_store


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    return simulate_groups(tmp_path_factory.mktemp("ld"), variants=1200, people=8000, panel=2000)


def model_z(m=5000, h2=0.3, intercept=1.2):
    rng = np.random.default_rng(0)
    ld_score, n = rng.gamma(2, 10, m) + 0.9, rng.uniform(1500, 2500, m)
    return rng.normal(0, np.sqrt(intercept + n * h2 * ld_score / m)), n, ld_score


def test_jackknife_equals_refitting_without_each_block():
    x, y, weights = np.random.default_rng(0).random((3, 60))
    blocks = np.arange(60) // 10
    refits = [np.polyfit(x[blocks != b], y[blocks != b], 1, w=np.sqrt(weights[blocks != b])) for b in range(-1, 6)]
    intercepts, slopes = fit_line(x, y, weights, blocks)
    np.testing.assert_allclose(np.column_stack([slopes, intercepts]), refits)
    means = np.array([y.mean(), *(np.delete(y, i).mean() for i in range(60))])
    assert summarise(means).se == pytest.approx(y.std(ddof=1) / np.sqrt(60))


def test_the_interval_of_a_skewed_mean_covers_where_students_does_not():
    samples = np.random.default_rng(0).chisquare(0.3, (1000, 40))
    replicates = np.column_stack([samples.mean(axis=1), (samples.sum(axis=1)[:, None] - samples) / 39])
    plain, skewed = (coverage([asdict(of(each)) for each in replicates], 0.3) for of in (summarise, summarise_skewed))
    assert plain < 0.9 < 0.93 < skewed < 0.98


def test_a_slow_chain_gets_a_wider_interval_and_a_quick_one_its_quantiles():
    noise = np.random.default_rng(0).standard_normal((2000, 2))
    draws = pd.DataFrame({"h2": 0.3 + 0.01 * noise[:, 0], "polygenicity": 0.1, "S": 0.01 * noise[:, 1].cumsum()})
    draws["polygenicity"] += 0.01 * noise[:, 1]
    widening = summarise_draws(draws).diff(axis=1)[0.975] / draws.quantile([0.025, 0.975]).diff().iloc[1]
    assert widening[["h2", "polygenicity"]].tolist() == pytest.approx([1, 1], abs=0.01)
    assert widening["S"] > 1.3


def test_jackknife_blocks_keep_ld_blocks_whole():
    ld_blocks = np.arange(7000) // 7
    blocks = jackknife_blocks(7000, ld_blocks)
    assert blocks.max() == 199
    assert (pd.Series(blocks).groupby(ld_blocks).nunique() == 1).all()


def test_ldsc_estimates_match_bigsnpr(tmp_path, needs_program):
    rscript = os.environ.get("PRSBOOK_RSCRIPT") or needs_program("Rscript")
    z, n, ld_score = model_z()
    pd.DataFrame({"chi2": z**2, "n": n, "l": ld_score}).to_csv(tmp_path / "z.csv")
    script = """if (!requireNamespace("bigsnpr", quietly = TRUE)) quit()
        d <- read.csv("z.csv")
        fit <- function(...) bigsnpr::snp_ldsc(d$l, nrow(d), d$chi2, d$n, blocks = NULL, ...)
        cat(format(c(fit(), fit(intercept = 1)), digits = 10))"""
    printed = subprocess.check_output([rscript, "-e", script], cwd=tmp_path, text=True)
    if not printed:
        pytest.skip("bigsnpr is not installed")
    fits = heritability(z, n, ld_score, intercept_chi2=30), heritability(z, n, ld_score, intercept=1)
    ours = [part.estimate for fit in fits for part in (fit.intercept, fit.h2)]
    assert ours == pytest.approx([float(number) for number in printed.split()], rel=1e-5)


def test_ldsc_matches_the_original_program():
    """The expected values are from `Hsq` and `RG` of LDSC 1.0.1, with fixed intercepts and with `twostep=30`."""
    rng, m = np.random.RandomState(0), 20_000  # this generator's stream never changes
    ld_score = rng.gamma(2, 10, m) + 0.9
    n = 3 * np.stack([rng.uniform(1500, 2500, m), rng.uniform(3000, 4000, m)])
    shared, *own = rng.standard_normal((3, m))
    effects = np.sqrt(0.6) * shared + np.sqrt(0.4) * np.stack(own)
    z = np.sqrt(n * 0.3 * ld_score / m) * effects + 1.05 * rng.standard_normal((2, m))

    h2 = heritability(z[0], n[0], ld_score, intercept=1).h2
    rg = genetic_correlation(z, n, ld_score, intercept=1, cross_intercept=0).rg
    assert [h2.estimate, h2.se, rg.estimate, rg.se] == pytest.approx(
        [0.336927, 0.0067723, 0.552755, 0.0120217], rel=1e-4
    )

    # The original reweights twice rather than to convergence, and carries the intercept's error on its first weights.
    free = heritability(z[0], n[0], ld_score, intercept_chi2=30)
    rg = genetic_correlation(z, n, ld_score, intercept_chi2=30).rg
    assert [free.h2.estimate, free.intercept.estimate] == pytest.approx([0.274417, 1.231902], rel=1e-3)
    assert rg.estimate == pytest.approx(0.588587, abs=0.003)
    assert [free.h2.se, free.intercept.se, rg.se] == pytest.approx([0.011901, 0.050514, 0.034027], rel=0.1)


def test_ldsc_separates_confounding_from_heritability():
    fit = heritability(*model_z(m=200_000, h2=0.5))
    assert fit.h2.ci_low < 0.5 < fit.h2.ci_high < 0.7
    assert 1 < fit.intercept.ci_low < 1.2 < fit.intercept.ci_high


def test_pitfall_20_negative_heritability_is_raw_and_makes_rg_undefined():
    z, n, ld_score = model_z(h2=0, intercept=0.9)
    fit = heritability(z, n, ld_score, intercept=1)
    assert fit.h2.estimate < 0 < fit.h2.se
    assert np.isnan(genetic_correlation(np.stack([z, z]), np.stack([n, n]), ld_score, intercept=1).rg.estimate)


def test_pitfall_20_the_result_shows_a_negative_estimate_and_says_what_follows(groups):
    ld = groups[0].ld
    result = prs.heritability(ld.variants[["variant"]].assign(beta=0.009, se=0.01, n=5000), ld=ld)
    assert result.h2 < 0 < result.se
    assert result.note == "the estimate is not positive, so what divides by it is undefined"


def test_a_gwas_correlates_perfectly_with_itself_and_its_overlap_is_the_intercept():
    z, n, ld_score = model_z()
    fit = genetic_correlation(np.stack([z, -z]), np.stack([n, n]), ld_score)
    assert fit.rg.estimate == pytest.approx(-1)
    assert fit.intercept.estimate == pytest.approx(-heritability(z, n, ld_score).intercept.estimate)


def test_cross_scores_equal_the_obvious_sums_whatever_the_blocks_and_order(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"chrom": "1", "pos": np.arange(6), "rsid": "", "ref": "A", "alt": "G", "cm": 0.0}
    variants = pd.DataFrame({"variant": np.arange(6), **columns, "alt_freq": [0.3, 0.5, 0.01, 0.2, 0.4, 0.1]})
    r1, r2 = (np.corrcoef(rng.standard_normal((6, 8))) for _ in range(2))
    first = write_ld_store(tmp_path / "1", variants.assign(block=[0, 0, 0, 0, 1, 1]), [r1[:4, :4], r1[4:, 4:]], 100)
    second = write_ld_store(tmp_path / "2", variants[::-1].assign(block=0), [r2[::-1, ::-1]], 100)
    common = np.ix_(*[[0, 1, 3, 4, 5]] * 2)
    r1[:4, 4:] = r1[4:, :4] = 0
    scores = cross_scores(first, second, min_maf=0.05, target="impact")
    np.testing.assert_allclose(scores["cross_score"], (r1 * r2)[common].sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(scores["score_2"], (r2**2 - (1 - r2**2) / 98)[common].sum(axis=1), rtol=1e-5)


def test_ld_fades_with_distance_and_sooner_in_african_ancestry(groups):
    european, african = (ld_decay(group.ld)["r2"] for group in groups)
    assert european.iloc[0] > 10 * european.iloc[-1]
    assert (european[:5] > african[:5]).all()


def replicates(groups, seeds, *, polygenicity, s, exact_h2=True):
    """Z scores by name, for h2 = 0.3 and rg = 0.7. `half` and `other half` are GWAS of different Europeans.

    Unless `exact_h2`, 0.3 is the mean over seeds, and each trait has the heritability that its effects give it.
    """
    european, african = groups
    rng = np.random.default_rng(seeds)
    effects = correlated_effects(len(european.genotypes), seeds, rng, polygenicity=polygenicity, correlation=0.7)
    first, second = (each * european.heterozygosity[:, None] ** (s / 2) for each in effects)
    variance = np.ones(seeds) if exact_h2 else (european.genotypes.T @ first.astype(np.float32)).var(axis=0)
    trait = european.phenotypes(first, 0.3 * variance / variance.mean(), rng)
    return {
        "european": european.gwas(trait),
        "half": european.gwas(trait, slice(0, None, 2)),
        "other half": european.gwas(european.phenotypes(second, 0.3, rng), slice(1, None, 2)),
        "african": african.gwas(african.phenotypes(second, 0.3, rng)),
    }


def regressions(groups, z, intercept):
    european, african = groups
    n = np.full((2, len(european.genotypes)), european.genotypes.shape[1])
    options = {"ld_blocks": european.ld_blocks, "intercept": intercept, "intercept_chi2": np.inf if intercept else 30}
    cross_intercept = 0 if intercept else None
    scores = cross_scores(european.ld, african.ld, min_maf=0.05, target="effect")
    common = scores["variant"].to_numpy()
    return {
        "h2": [heritability(each, n[0], european.ld_scores, **options).h2 for each in z["european"]],
        "rg": [
            genetic_correlation(pair, n / 2, european.ld_scores, cross_intercept=cross_intercept, **options).rg
            for pair in np.stack([z["half"], z["other half"]], axis=1)
        ],
        "cross-ancestry rg": [
            cross_ancestry_correlation(pair[:, common], n[:, common], scores, len(scores), intercept=intercept).rg
            for pair in np.stack([z["european"], z["african"]], axis=1)
        ],
    }


def posterior(group, z, seed, iterations):
    rows, n = np.arange(len(z)), np.full(len(z), float(group.genotypes.shape[1]))
    return sample_architecture(group.ld, rows, z, n, iterations=iterations, rng=np.random.default_rng(seed))


def test_regressions_recover_the_truth_on_average(groups):
    fits = regressions(groups, replicates(groups, 20, polygenicity=0.2, s=-1), intercept=1)
    means = {name: np.mean([fit.estimate for fit in each]) for name, each in fits.items()}
    assert means == pytest.approx({"h2": 0.3, "rg": 0.7, "cross-ancestry rg": 0.7}, rel=0.1)


@pytest.mark.parametrize(("polygenicity", "s"), [(0.03, 0), (0.2, -1)])
def test_sbayess_recovers_the_truth_on_average(groups, polygenicity, s):
    z = replicates(groups, 8, polygenicity=polygenicity, s=s)["european"]
    medians = pd.DataFrame(posterior(groups[0], each, seed, 900).median() for seed, each in enumerate(z)).mean()
    assert medians["h2"] == pytest.approx(0.3, abs=0.02)
    assert medians["polygenicity"] == pytest.approx(polygenicity, rel=0.25)
    assert medians["S"] == pytest.approx(s, abs=0.35)


def test_sbayess_gives_no_draws_when_half_the_alleles_are_reversed(groups):
    z = replicates(groups, 1, polygenicity=0.05, s=-1)["european"][0]
    assert posterior(groups[0], 3 * z * np.random.default_rng(0).choice([-1, 1], len(z)), 0, 600).empty


@pytest.mark.slow
def test_intervals_cover_the_truth_at_about_their_stated_rate(tmp_path):
    groups = simulate_groups(tmp_path, variants=6000, people=10_000, panel=3000)
    rates = []
    for polygenicity, s in [(0.01, -1), (0.05, -0.5), (0.2, 0)]:
        z = replicates(groups, 100, polygenicity=polygenicity, s=s)
        varying, row = replicates(groups, 100, polygenicity=polygenicity, s=s, exact_h2=False), {}
        for intercept in (1, None):
            fits = regressions(groups, varying, intercept)["h2"]
            row[f"expected h2, intercept {intercept or 'free'}"] = coverage(fits, 0.3)
            for name, fits in regressions(groups, z, intercept).items():
                defined = [asdict(fit) for fit in fits if np.isfinite(fit.se)]
                row[f"{name}, intercept {intercept or 'free'}"] = coverage(defined, 0.3 if name == "h2" else 0.7)
        rates.append(pd.Series(row, name=f"polygenicity {polygenicity}, S {s}"))
    table = pd.concat(rates, axis=1)
    print(table.assign(mean=table.mean(axis=1)).round(2).to_string())
    assert (table.mean(axis=1) >= 0.88).all()
    assert (table.filter(like="expected h2", axis=0).mean(axis=1) >= 0.93).all()
