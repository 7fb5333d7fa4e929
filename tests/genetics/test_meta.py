import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

from analysis.formats import read_sumstats
from analysis.formats.p_values import absolute_z, neg_log10_p
from analysis.genetics.harmonise import SITE_COLUMNS
from analysis.genetics.locate import annotate_rsids
from analysis.genetics.meta.alignment import add_variants
from analysis.genetics.meta.direction import compare_directions, megabase_regions, mislabelled, signal
from analysis.genetics.meta.fixed_effects import fixed_effects, heterogeneity_p, i_squared, overlap_correlation
from analysis.genetics.meta.scale import implied_sd, to_common_units, to_log_odds

GLUCOSE = {"DGI_three_regions.txt": None, "MAGIC_FUSION_Results.txt.gz": None, "magic_SARDINIA.tbl": 4106}


def study_of(z, n=1000.0):
    se = 1 / np.sqrt(n)
    return pd.DataFrame({"variant": np.arange(len(z)), "beta": z * se, "se": se, "z": z, "n": n, "eaf": 0.5})


def overlapping(rho, variants, seed=0):
    rng = np.random.default_rng(seed)
    return np.sqrt(rho) * rng.standard_normal(variants) + np.sqrt(1 - rho) * rng.standard_normal((2, variants))


@pytest.fixture(scope="module")
def glucose(reference):
    variants, studies = pd.DataFrame(columns=SITE_COLUMNS), []
    for file, n in GLUCOSE.items():
        table = read_sumstats(reference / "data/sumstats/metal_glucose" / file, n=n)
        match, variants = add_variants(table, variants, same_strand=True)
        studies.append(match.kept.assign(z=np.copysign(absolute_z(match.kept["neg_log10_p"]), match.kept["beta"])))
    return studies, variants


def beside_metal(reference, glucose, expected, **options):
    studies, variants = glucose
    ours = fixed_effects(studies, len(variants), **options).join(variants, on="variant")
    theirs = pd.read_csv(reference / f"data/sumstats/metal_glucose/expected/{expected}.TBL", sep="\t")
    both = theirs.merge(ours, left_on="MarkerName", right_on="rsid", validate="one_to_one")
    assert len(both) == len(theirs) == len(ours) == 2495
    assert (both["studies"] == both["Direction"].str.count("[-+0]")).all()
    same, swapped = (both["Allele1"].str.upper() == both[allele] for allele in ("alt", "ref"))
    assert (same ^ swapped).all()
    return both.assign(beta=both["beta"].where(same, -both["beta"]), z=both["z"].where(same, -both["z"]))


@pytest.mark.parametrize(("expected", "digits"), [("stderr_12digits", 12), ("stderr_het", 4), ("stderr_gc", 4)])
def test_inverse_variance_scheme_matches_metal(reference, glucose, expected, digits):
    both = beside_metal(reference, glucose, expected, genomic_control=expected.endswith("gc"))
    np.testing.assert_allclose(both[["beta", "se"]], both[["Effect", "StdErr"]], rtol=0, atol=0.501 * 10.0**-digits)
    np.testing.assert_allclose(10 ** -neg_log10_p(both["beta"] / both["se"]), both["P-value"], rtol=6e-4)


@pytest.mark.parametrize("expected", ["samplesize_het", "samplesize_gc"])
def test_sample_size_scheme_matches_metal(reference, glucose, expected):
    both = beside_metal(reference, glucose, expected, genomic_control=expected.endswith("gc"))
    np.testing.assert_allclose(both[["z", "n"]], both[["Zscore", "Weight"]], rtol=0, atol=0.000501)


@pytest.mark.parametrize(("expected", "q"), [("stderr_het", "q"), ("samplesize_het", "q_z")])
def test_heterogeneity_matches_metal(reference, glucose, expected, q):
    both = beside_metal(reference, glucose, expected)
    np.testing.assert_allclose(both[q], both["HetChiSq"], rtol=0, atol=0.000501)
    np.testing.assert_allclose(i_squared(both[q], both["studies"]), both["HetISq"], rtol=0, atol=0.0501)
    np.testing.assert_allclose(heterogeneity_p(both[q], both["studies"]), both["HetPVal"], rtol=6e-4)


def test_matches_metafor(reference):
    table = pd.read_csv(reference / "r-values/meta.csv")
    expected = json.loads((reference / "r-values/expected.json").read_text())
    number, names = pd.factorize(table["variant"])
    table = table.assign(variant=number, z=table["beta"] / table["se"], n=1, eaf=0.5)
    ours = fixed_effects([rows for _, rows in table.groupby("study")], len(names)).set_axis(names)
    for name, row in ours.iterrows():
        theirs = expected[f"meta_fixed/{name}"]["value"]
        assert [row["beta"], row["se"], row["q"]] == pytest.approx(
            [theirs["beta"], theirs["se"], theirs["Q"]], abs=1e-9
        )


def test_p_values_far_below_the_smallest_float_survive():
    study = study_of(absolute_z(np.array([400.0, 5000.0])))
    assert neg_log10_p(fixed_effects([study], 2)["z"]).tolist() == pytest.approx([400, 5000])
    assert neg_log10_p(fixed_effects([study, study], 2)["z"]).tolist() == pytest.approx([798.5, 9998], abs=0.5)


@pytest.mark.parametrize("rho", [0, 0.3, 0.9])
def test_overlap_correction_calibrates_z_and_se_and_n(rho):
    z = overlapping(rho, 100_000)
    estimated = overlap_correlation(*z)
    assert estimated == pytest.approx(rho, abs=0.04)
    result = fixed_effects([study_of(z[0], 1000), study_of(z[1], 1000)], len(z[0]), overlaps={(0, 1): estimated})
    assert [result["z"].std(), (result["beta"] / result["se"]).std()] == pytest.approx([1, 1], abs=0.025)
    np.testing.assert_allclose(result["n"], 1 / result["se"] ** 2, rtol=1e-6)


def test_overlap_spares_variants_that_one_study_lacks():
    result = fixed_effects([study_of(np.ones(2)), study_of(np.ones(1))], 3, overlaps={(0, 1): 0.5})
    assert result["n"].tolist() == pytest.approx([4000 / 3, 1000])
    assert np.isnan(overlap_correlation(np.zeros(20), np.zeros(20)))


def test_overlap_correction_matches_metal(tmp_path, needs_program):
    metal = os.environ.get("PRSBOOK_METAL") or needs_program("metal")
    z = overlapping(0.4, 5000)
    for number, n in enumerate((3000, 1200)):
        columns = {"MARKER": range(5000), "ALLELE1": "A", "ALLELE2": "G", "EFFECT": z[number], "N": n}
        pd.DataFrame(columns | {"PVALUE": 10 ** -neg_log10_p(z[number])}).to_csv(
            tmp_path / f"{number}.txt", sep=" ", index=False
        )
    (tmp_path / "script").write_text("OVERLAP ON\nPROCESS 0.txt\nPROCESS 1.txt\nANALYZE\n")
    subprocess.run([metal, "script"], cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "METAANALYSIS1.TBL", sep="\t").sort_values("MarkerName")
    ours = fixed_effects([study_of(z[0], 3000), study_of(z[1], 1200)], 5000, overlaps={(0, 1): overlap_correlation(*z)})
    np.testing.assert_allclose(ours["z"], theirs["Zscore"], atol=0.002)


def verdict(first, second, per_region=20):
    variants = np.arange(len(first))
    signals = [signal(variants, z, 1000, len(z)) for z in (first, second)]
    return compare_directions(*signals, variants // per_region).verdict


def test_direction_check_tells_reversal_from_noise():
    rng = np.random.default_rng(1)
    true = rng.normal(0, 6, 4000) * (rng.random(4000) < 0.05)
    first, second = true + rng.standard_normal((2, 4000))
    assert verdict(first, second) == "agree"
    assert verdict(first, -second) == "opposite"
    assert verdict(first, np.where(rng.random(4000) < 0.4, -second, second)) == "unrelated"
    assert verdict(first, rng.permutation(second)) == "unrelated"


def test_direction_check_spares_null_traits_in_strong_ld():
    rng = np.random.default_rng(2)
    verdicts = {verdict(*rng.standard_normal((2, 200)).repeat(10, axis=1)) for _ in range(300)}
    assert not verdicts & {"opposite", "unrelated"}


@pytest.mark.parametrize(("wrong", "blamed"), [(None, set()), (0, set()), (1, {1}), (2, {2})])
def test_a_reversed_glucose_study_never_passes_silently(glucose, wrong, blamed):
    studies, variants = glucose
    signals = [
        signal(each["variant"].to_numpy(), each["z"].to_numpy() * (-1 if i == wrong else 1), 1000, len(variants))
        for i, each in enumerate(studies)
    ]
    regions = megabase_regions(variants)
    verdicts = {
        (i, j): compare_directions(signals[i], signals[j], regions).verdict for i, j in [(0, 1), (0, 2), (1, 2)]
    }
    assert mislabelled(verdicts, dict.fromkeys(range(3), 0)) == blamed
    # The first study has too little signal to be left out, but enough to be doubted.
    assert any("opposite" in each for each in verdicts.values()) == (wrong is not None)


def test_blame_falls_on_the_outvoted_or_the_less_trusted_or_on_both():
    conflicts = {(0, 1): "opposite", (0, 2): "opposite", (1, 2): "agree"}
    assert mislabelled(conflicts, {0: 0, 1: 0, 2: 0}) == {0}
    assert mislabelled(conflicts, {0: 2, 1: 0, 2: 0}) == {1, 2}
    assert mislabelled({(0, 1): "opposite"}, {0: 0, 1: 0}) == {0, 1}


def test_implied_sd_with_and_without_frequencies():
    frequency = np.random.default_rng(0).uniform(0.01, 0.99, 2000)
    n = np.full(2000, 5000.0)
    se = 6.5 / np.sqrt(2 * frequency * (1 - frequency) * n)
    assert implied_sd(0 * se, se, n, frequency) == pytest.approx(6.5)
    assert implied_sd(0 * se, se, n, frequency * np.nan) == pytest.approx(6.5, rel=0.02)


def test_scales():
    share = 0.1 * 0.9
    options = {"beside_log_odds": True, "tolerance": 1.35}
    assert to_log_odds(2 * share, n_is_effective=True, **options).effect == pytest.approx(1 / share)
    assert np.isnan(to_log_odds(np.sqrt(share), n_is_effective=False, **options).effect)
    assert to_log_odds(2.1, n_is_effective=True, **options).note == ""
    assert to_common_units(6.5, 1, tolerance=1.35).effect == pytest.approx(1 / 6.5)
    assert to_common_units(0.9, 1, tolerance=1.35).effect == 1


def test_rsids_and_places_are_filled_only_where_unique():
    known = pd.DataFrame({"chrom": "1", "pos": [10, 20, 20, 30], "rsid": ["rs1", "rs2", "rs3", "rs4"]})
    table = pd.DataFrame(
        {
            "chrom": ["1", "1", None, "1"],
            "pos": pd.array([10, 20, None, 30], "Int64"),
            "rsid": ["1:10", None, "rs2", "rs9"],
        }
    )
    named = annotate_rsids(table, known)
    assert named["rsid"].fillna("").tolist() == ["rs1", "", "rs2", "rs9"]
    assert named["pos"].tolist() == [10, 20, 20, 30]
    assert table["rsid"][0] == "1:10"
