import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support.ld_folders import write_prscs, write_sbayesrc
from support.methods import as_genotypes, linked_calls

import prsbook as prs
from analysis.genetics.ld.blocks import cheapest_cuts, find_blocks, has_genetic_map
from analysis.genetics.ld.panels import ld_from_matrices
from analysis.genetics.ld.store import LdStore
from analysis.runtime.errors import InputError

SIZES, PEOPLE = [70, 130, 300, 100], np.arange(600)
WINDOWS = {"window_cm": 3, "window_kb": 3000}


@pytest.fixture(scope="module")
def calls():
    return linked_calls(SIZES, len(PEOPLE), np.random.default_rng(1))


@pytest.fixture(scope="module")
def cohort(calls, tmp_path_factory):
    return as_genotypes(tmp_path_factory.mktemp("ld") / "cohort", calls)


@pytest.fixture(scope="module")
def store(cohort):
    return prs.ld(cohort[0], jobs=1)


def test_blocks_are_cut_where_ld_breaks_and_hold_the_correlations(store, calls):
    assert np.diff(store.bounds).tolist() == SIZES
    for block in store.blocks:
        assert store.matrix(block) == pytest.approx(np.corrcoef(calls[store.rows(block)]), abs=1e-5)
    rows = np.array([72, 75, 190])
    assert store.matrix(1, rows) == pytest.approx(np.corrcoef(calls[rows]), abs=1e-5)
    assert store.variants["alt_freq"].to_numpy() == pytest.approx(calls.mean(axis=1) / 2)


def test_ld_scores_are_free_of_sampling_noise(store):
    distance = np.abs(np.subtract.outer(np.arange(300), np.arange(300)))
    truth = (0.81**distance).sum(axis=1).mean()
    assert (store.matrix(2) ** 2).sum(axis=1).mean() - truth > 0.3
    assert store.variants["ld_score"][store.rows(2)].mean() == pytest.approx(truth, abs=0.2)


def test_missing_calls_and_few_people_leave_blocks_positive_semi_definite(calls, tmp_path):
    holed = np.where(np.random.default_rng(2).random(calls.shape) < 0.2, -1, calls).astype(np.int8)
    holed[5] = 2
    store = prs.ld(as_genotypes(tmp_path / "g", holed)[0], people=[f"p{i}" for i in range(60)])
    assert (store.n_people, store.dropped) == (60, {"a minor-allele frequency of 0.01 or less": 1})
    assert 5 not in store.variants["variant"].to_numpy()
    assert min(np.linalg.eigvalsh(store.matrix(block))[0] for block in store.blocks) > -1e-4


def test_the_store_does_not_depend_on_the_number_of_threads(store, cohort, tmp_path):
    prs.ld(cohort[0], folder=tmp_path, jobs=2)
    assert (tmp_path / "correlations.f32").read_bytes() == (store.folder / "correlations.f32").read_bytes()


def test_a_decomposition_is_stored_once_and_rebuilds_the_block(store, tmp_path):
    cached = pickle.loads(pickle.dumps(LdStore(store.folder, tmp_path)))
    values, vectors = cached.eigen(1)
    assert (np.diff(values) <= 0).all()
    assert vectors.T * values @ vectors == pytest.approx(store.matrix(1), abs=1e-4)
    [file] = tmp_path.iterdir()
    written = file.stat().st_mtime_ns
    assert np.array_equal(cached.eigen(1)[1], vectors)
    assert file.stat().st_mtime_ns == written


def test_no_block_exceeds_the_cap(cohort):
    assert np.bincount(find_blocks(*cohort, PEOPLE, **WINDOWS, max_block=90)).max() <= 90


def test_a_bed_file_sets_the_cuts_and_only_oversized_regions_are_cut_again(cohort):
    regions = pd.DataFrame({"chrom": "1", "start": [0, 500_000], "end": [500_000, 1_500_000]})
    assert np.bincount(find_blocks(*cohort, PEOPLE, **WINDOWS, max_block=500, regions=regions)).tolist() == [
        50,
        100,
        450,
    ]
    capped = np.bincount(find_blocks(*cohort, PEOPLE, **WINDOWS, max_block=400, regions=regions))
    assert capped.tolist() == [50, 100, 50, 300, 100]


def test_windows_are_in_centimorgans_only_where_there_is_a_map(cohort):
    genotypes, variants = cohort
    mapped = variants.assign(cm=variants["variant"] / 100 + 10 * (variants["variant"] >= 350))
    assert has_genetic_map(mapped)
    assert not has_genetic_map(variants)
    assert not has_genetic_map(variants.assign(cm=0.0))
    assert np.bincount(find_blocks(genotypes, mapped, PEOPLE, **WINDOWS, max_block=2000)).tolist() == [
        70,
        130,
        150,
        150,
        100,
    ]


def test_cuts_are_the_cheapest_of_all():
    loss = np.r_[0, np.random.default_rng(3).random(9), 0]

    def cost(cuts):
        sizes = np.diff([0, *cuts, 10])
        return loss[list(cuts)].sum() + 0.05 * (sizes**2).sum() if sizes.max() <= 4 else np.inf

    best = min((cuts for count in range(10) for cuts in combinations(range(1, 10), count)), key=cost)
    assert cheapest_cuts(loss, 4, 0.05).tolist() == [0, *best]


def test_a_panel_with_swapped_alleles_and_extra_variants_gives_the_cohorts_ld(calls, cohort, tmp_path):
    swapped = np.arange(len(calls)) % 3 == 0
    alleles = {"ref": np.where(swapped, "G", "A"), "alt": np.where(swapped, "A", "G")}
    panel, _ = as_genotypes(tmp_path / "panel", np.where(swapped[:, None], 2 - calls, calls), **alleles)
    variants = cohort[1].iloc[10::2]
    store = prs.ld(panel, variants=variants)
    ours = calls[store.variants["variant"]]
    assert store.variants["variant"].tolist() == variants["variant"].tolist()
    assert store.matrix(0) == pytest.approx(np.corrcoef(ours[store.rows(0)]), abs=1e-5)
    assert store.variants["alt_freq"].to_numpy() == pytest.approx(ours.mean(axis=1) / 2)


def test_ready_made_matrices_are_cut_down_and_turned_to_the_cohorts_alleles(calls, cohort, tmp_path):
    swapped, block = np.arange(len(calls)) % 3 == 0, np.repeat(range(4), SIZES)
    counted = np.where(swapped[:, None], 2 - calls, calls)
    variants = cohort[1].assign(block=block, alt_freq=0.4, sign=np.where(swapped, -1, 1))
    variants = variants.assign(within=variants.groupby("block").cumcount())[block != 1].iloc[::2]

    def read(number, within):
        return np.corrcoef(counted[block == number][within])

    store = ld_from_matrices(tmp_path / "same", variants, read, 600, source="")
    assert len(store.blocks) == 3
    assert store.matrix(1) == pytest.approx(np.corrcoef(calls[200:500:2]), abs=1e-5)

    moved = (variants["block"] == 2) | (variants["variant"] == 4)  # to another chromosome, in the cohort's build
    store = ld_from_matrices(tmp_path / "moved", variants.assign(chrom=np.where(moved, "9", "1")), read, 600, source="")
    assert store.variants.groupby("block")["chrom"].agg(set).tolist() == [{"1"}, {"1"}, {"9"}]
    assert set(variants["variant"]) - set(store.variants["variant"]) == {4}
    assert store.matrix(2) == pytest.approx(np.corrcoef(calls[200:500:2]), abs=1e-5)


@pytest.mark.parametrize("apart", [{"chrom": np.repeat(["1", "2"], [500, 100])}, {"pos": np.arange(1, 601) * 50_000}])
def test_a_mixed_panel_is_adjusted_for_ancestry_and_a_uniform_one_is_not(calls, tmp_path, apart):
    rng = np.random.default_rng(4)
    frequencies = rng.uniform(0.2, 0.8, (600, 2)).repeat([400, 200], axis=1)
    mixed, _ = as_genotypes(tmp_path / "mixed", rng.binomial(2, frequencies).astype(np.int8), **apart)
    adjusted, raw = prs.ld(mixed), prs.ld(mixed, covariates=pd.DataFrame())
    assert "adjusted for ancestry (axes: 1)" in repr(adjusted)
    assert adjusted.variants["ld_score"].mean() == pytest.approx(1, abs=0.05)
    assert raw.variants["ld_score"].mean() > 1.3
    assert prs.ld(as_genotypes(tmp_path / "uniform", calls, **apart)[0]).effective_people == 600


def test_a_panel_without_common_variants_is_refused(tmp_path):
    cohort = as_genotypes(tmp_path / "g", np.zeros((5, 60), np.int8))
    with pytest.raises(InputError, match=r"minor-allele frequency above 0\.01 in the LD reference"):
        prs.ld(cohort[0])


def test_a_temporary_store_is_removed_with_its_last_user(cohort):
    store = prs.ld(cohort[0])
    folder, copy = store.folder, replace(store)
    del store
    assert copy.matrix(0).shape == (70, 70)
    del copy
    assert not folder.exists()


def test_a_folder_of_format_1_opens(tmp_path):
    """These are the four files as the first release wrote them."""
    sites = {"variant": [7, 9], "chrom": "1", "pos": [10, 20], "rsid": ["rs1", "rs2"], "ref": "A", "alt": "G"}
    pd.DataFrame(sites | {"cm": np.nan, "alt_freq": 0.3, "block": 0, "ld_score": 1.2}).to_parquet(
        tmp_path / "variants.parquet"
    )
    np.save(tmp_path / "bounds.npy", np.array([0, 2]))
    np.array([1, 0.5, 0.5, 1], "<f4").tofile(tmp_path / "correlations.f32")
    (tmp_path / "description.json").write_text('{"n_people": 100, "source": "cohort a", "cuts": "BED file"}')
    store = prs.ld(tmp_path)
    assert repr(store) == "LD of 2 variants in 1 blocks, from 100 people"
    assert store.eigen(0)[0] == pytest.approx([1.5, 0.5])
    turned = prs.ld(tmp_path, variants=pd.DataFrame(sites | {"variant": [0, 1], "ref": ["G", "A"], "alt": ["A", "G"]}))
    assert turned.matrix(0).tolist() == [[1, -0.5], [-0.5, 1]]
    assert turned.variants["alt_freq"].tolist() == pytest.approx([0.7, 0.3])
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("write", [write_prscs, write_sbayesrc])
def test_another_programs_folder_gives_the_same_ld(store, tmp_path, write):
    read = prs.ld(write(tmp_path / "theirs", store))
    assert read.variants["rsid"].tolist() == store.variants["rsid"].tolist()
    assert read.matrix(1) == pytest.approx(store.matrix(1), abs=0.02)


def test_variants_that_look_the_same_on_both_strands_are_left_out_unless_vouched_for(calls, tmp_path):
    genotypes, _ = as_genotypes(tmp_path / "g", calls[:70], alt=np.resize(["G", "T"], 70))
    assert prs.ld(genotypes).dropped == {"A/T, C/G or not on an autosome": 35}
    assert len(prs.ld(genotypes, same_strand=True).variants) == 70


def test_unknown_ids_are_too_few_people(cohort):
    with pytest.raises(InputError, match="at least 50 people, and the LD reference gives 0"):
        prs.ld(cohort[0], people=range(600))
