"""LD at sequence density: more variants than people, in blocks that are kept as their eigenvectors."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process
from support.ld_folders import write_sbayesrc
from support.methods import as_genotypes, linked_calls

import prsbook as prs
from analysis.genetics.heritability.estimates import polygenicity
from analysis.genetics.heritability.popcorn import cross_scores
from analysis.genetics.ld.blocks import find_blocks, largest_block
from analysis.genetics.ld.low_rank import from_rows, needs_low_rank
from analysis.genetics.ld.store import compute_ld, write_ld_store
from analysis.methods.sbayesrc import likelihood
from analysis.runtime.errors import InputError

SIZES, PEOPLE = [2600, 100, 2300], np.arange(150)
REGIONS = pd.DataFrame({"chrom": "1", "start": [0, 1_040_000, 1_080_000], "end": [1_040_000, 1_080_000, 2_000_000]})


@pytest.fixture(scope="module")
def calls():
    return linked_calls(SIZES, len(PEOPLE), np.random.default_rng(1), persistence=0.995)


@pytest.fixture(scope="module")
def cohort(calls, tmp_path_factory):
    return as_genotypes(tmp_path_factory.mktemp("dense") / "cohort", calls, pos=400 * (np.arange(len(calls)) + 1))


@pytest.fixture(scope="module")
def store(cohort):
    return prs.ld(cohort[0], regions=REGIONS, jobs=1)


@pytest.fixture(scope="module")
def whole(cohort, store):
    return compute_ld(None, cohort[0], store.variants, PEOPLE, low_rank=False)


def test_dense_blocks_are_kept_whole_as_their_leading_components(store, whole, calls):
    assert store.low_rank
    assert np.diff(store.bounds).tolist() == SIZES
    assert (store.folder / "roots.i16").stat().st_size == 2 * store.ranks @ SIZES
    for block in store.blocks:
        scaled = calls[store.rows(block)] - calls[store.rows(block)].mean(axis=1, keepdims=True)
        vectors, roots, _ = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=1, keepdims=True), full_matrices=False)
        rank = np.argmax(np.cumsum(roots**2) >= 0.995 * SIZES[block]) + 1
        root, (values, own) = vectors[:, :rank] * roots[:rank], store.eigen(block)
        assert values == pytest.approx(roots[:rank] ** 2, rel=1e-3)
        np.testing.assert_allclose(own @ own.T, np.eye(rank), atol=2e-3)
        np.testing.assert_allclose(store.root(block)[::7] @ store.root(block).T, root[::7] @ root.T, atol=2e-4)
    rows = np.array([2705, 2710, 4000])
    np.testing.assert_allclose(store.matrix(2, rows), np.corrcoef(calls[rows]), atol=0.01)
    np.testing.assert_allclose(store.variants["ld_score"], whole.variants["ld_score"], rtol=1e-3)


def test_the_form_and_the_largest_block_follow_the_density():
    assert not needs_low_rank(np.full(550, 2000))
    assert needs_low_rank(np.full(3500, 2000))
    assert needs_low_rank(np.array([3000, 100]))
    assert needs_low_rank(np.array([9000, *[100] * 5000]))
    sites = pd.DataFrame({"chrom": "1", "pos": np.arange(10_000)})
    spaced = [largest_block(sites.assign(pos=sites["pos"] * gap)) for gap in (2500, 400, 10)]
    assert spaced == [2000, 12_501, 30_000]


def test_a_sample_of_dense_variants_finds_the_cuts(cohort):
    blocks = find_blocks(*cohort, PEOPLE, window_cm=3, window_kb=3000, max_block=None)
    cuts = np.flatnonzero(np.diff(blocks)) + 1
    assert min(np.abs(cuts - 2600).min(), np.abs(cuts - 2700).min()) <= 1
    assert np.bincount(blocks).max() > 2000


@pytest.mark.parametrize("outside", [False, True])
def test_stored_components_are_cut_down_and_turned(store, cohort, calls, tmp_path, outside):
    swapped = np.arange(len(calls)) % 3 == 0
    variants = cohort[1].assign(ref=np.where(swapped, "G", "A"), alt=np.where(swapped, "A", "G"))
    source = write_sbayesrc(tmp_path / "theirs", store) if outside else store.folder
    counted = np.where(swapped[:, None], 2 - calls, calls)
    for kept, low_rank in ((variants[variants["variant"] % 11 > 0], True), (variants.iloc[::10], False)):
        cut = prs.ld(source, variants=kept, folder=tmp_path / "cut")
        rows = np.arange(0, cut.bounds[1], 9)
        assert cut.low_rank == prs.ld(tmp_path / "cut").low_rank == low_rank
        assert (cut.folder / "roots.i16").exists() == low_rank
        np.testing.assert_allclose(cut.matrix(0, rows), np.corrcoef(counted[cut.variants["variant"][rows]]), atol=0.02)
        vectors = cut.eigen(0)[1][:20]
        np.testing.assert_allclose(vectors @ vectors.T, np.eye(20), atol=2e-3)


def test_cross_ancestry_scores_come_from_the_components(cohort, store, whole):
    others = [compute_ld(None, cohort[0], store.variants[::3], PEOPLE[:80], low_rank=form) for form in (True, False)]
    scores = [cross_scores(*pair, min_maf=0.05, target="effect") for pair in zip((store, whole), others, strict=True)]
    pd.testing.assert_frame_equal(*scores, rtol=0.003)


def test_a_truncated_store_is_refused(store, tmp_path):
    copy = prs.ld(store, folder=tmp_path)
    (tmp_path / "roots.i16").write_bytes(b"\0" * 100)
    with pytest.raises(InputError, match=r"roots\.i16 is missing or damaged"):
        copy.matrix(1)


@pytest.fixture(scope="module")
def trait(cohort, calls):
    """A GWAS whose LD is the panel's, with a twentieth of its variants absent, and the true genetic values."""
    rng, n = np.random.default_rng(2), 5000
    scaled = (calls - calls.mean(axis=1, keepdims=True)) / calls.std(axis=1, keepdims=True)
    effects, marginal = rng.normal(0, 0.03, len(calls)) * (rng.random(len(calls)) < 0.02), []
    for rows in np.split(np.arange(len(calls)), np.cumsum(SIZES)[:-1]):
        values = effects[rows] @ scaled[rows] + rng.standard_normal(len(PEOPLE)) * np.sqrt(len(PEOPLE) / n)
        marginal.append(scaled[rows] @ values / len(PEOPLE))
    sd = calls.std(axis=1)
    table = cohort[1].rename(columns={"alt": "effect_allele", "ref": "other_allele"}).drop(columns=["variant", "cm"])
    table = table.assign(beta=np.concatenate(marginal) / sd, se=1 / (sd * np.sqrt(n)), n=n, eaf=calls.mean(axis=1) / 2)
    return table[np.arange(len(table)) % 20 > 0], effects @ scaled


def test_sbayesrc_on_subsets_of_components_agrees_with_whole_matrices(store, whole, trait, calls, monkeypatch):
    monkeypatch.setattr(likelihood, "_FEWEST_HELD", 0)
    monkeypatch.setattr("analysis.methods.sbayesrc.method._SMALLEST_SEGMENT", 2000)
    marks = store.variants[["rsid"]].assign(mark=np.arange(store.bounds[-1]) % 2)
    settings = {"iterations": 600, "cutoffs": [0.995], "annotations": marks}
    monkeypatch.setitem(vars(whole), "eigen", store.eigen)  # the same components, which saves seconds
    one, two, matrices = (
        prs.fit("sbayesrc", trait[0], ld=ld, jobs=jobs, **settings) for ld, jobs in ((store, 1), (store, 2), (whole, 1))
    )
    pd.testing.assert_frame_equal(one.weights, two.weights)
    scores = [fit.weights["weight"] @ calls[fit.variants] for fit in (one, matrices)]
    assert np.corrcoef(*scores)[0, 1] > 0.995
    assert np.corrcoef(scores[0], trait[1])[0, 1] > 0.9
    assert one.parameters["h2"] == pytest.approx(matrices.parameters["h2"], rel=0.05)


def test_methods_that_need_whole_matrices_are_refused_before_any_is_read():
    size = 16_001
    sites = pd.DataFrame({"variant": range(size), "chrom": "1", "pos": range(1, size + 1), "ref": "A", "alt": "G"})
    sites = sites.assign(rsid=sites["variant"].map("rs{}".format), alt_freq=0.5, block=0)
    ld = write_ld_store(None, sites, [from_rows(np.ones((size, 1), np.float32))], 500, low_rank=True)
    gwas = sites[["variant"]].assign(beta=0.01, se=0.01, n=20_000)
    with pytest.raises(prs.NotFitted, match=r"a block has 16,001 variants.*use sbayesrc"):
        prs.fit("prscs", gwas, ld=ld, h2=0.1)
    assert polygenicity(gwas, ld=ld)["note"].str.contains("16,001 variants").all()
    assert not ld.too_dense(np.arange(0, size, 5))


def test_matrices_that_would_not_fit_in_memory_together_can_still_be_read_in_turn(store, monkeypatch):
    monkeypatch.setattr("analysis.genetics.ld.store.available_bytes", lambda: 20_000_000)
    assert "for these 5,000 variants" in store.too_dense(np.arange(5000))
    assert not store.too_dense(np.arange(5000), one_block=True)


def test_a_study_fits_sbayesrc_to_a_dense_folder_and_says_what_it_left_out(store, trait, tmp_path, monkeypatch):
    monkeypatch.setattr("analysis.genetics.ld.store.MOST_ENTRIES", 1e6)
    write_sbayesrc(tmp_path / "dense", store)
    trait[0].to_csv(tmp_path / "gwas.csv", index=False)
    study = {
        "name": "dense",
        "ld_references": {"all": {"sbayesrc": "dense"}},
        "traits": {"height": {"kind": "quantitative", "gwas": ["gwas.csv"]}},
        "parameters": {"methods": {"names": ["prscs", "sbayesrc"], "sbayesrc_iterations": 150}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "methods")
    fits = pd.read_csv(run / "tables/methods_fits.csv").set_index("score")
    assert fits["status"].to_dict() == {"prscs": "not fitted", "sbayesrc": "fitted"}
    assert "it needs whole LD matrices" in fits.loc["prscs", "note"]
    assert pd.read_csv(run / "tables/architecture.csv")["note"].str.contains("SBayesS was left out").all()
